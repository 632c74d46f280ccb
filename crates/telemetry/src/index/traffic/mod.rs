//! Spans and traces as *trials*: requests, calls and spans in time order, so that like is compared
//! with like.
//!
//! A request is one entry span of a service with the spans and log entries below it in the same
//! service. Where a service has no spans, its log entries with one trace id stand in.

mod cut;
mod history;
mod labels;
mod renumber;
mod trials;

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

pub use history::History;
use history::{Block, Run};
pub use labels::{Answer, Carrier, Hop, Outcome, Route, Step};
use renumber::{Ids, Renumber, Renumbering};
pub use trials::{Timing, Trial, Trials};

use super::numbering::Numbering;
use super::row::Stream;
use super::segment::{MOST_THREADS, Segment};
use super::table::Table;
use super::{Index, ServiceId, TemplateId};
use crate::order;

/// A caller and a callee.
pub type Edge = (ServiceId, ServiceId);

#[derive(Default)]
pub struct Traffic {
    /// The requests of each operation. A trial's record is its request's first.
    pub requests: BTreeMap<TemplateId, History<Route>>,
    /// The calls that requests made. A trial's record is the callee's span, or else the caller's.
    pub hops: BTreeMap<Edge, History<Hop>>,
    /// The log entries that lie in a request. A trial's record is that request's first.
    pub lines: BTreeMap<TemplateId, History<Carrier>>,
    pub spans: BTreeMap<TemplateId, History<Outcome>>,
    /// The calls that spans state, in a trace or not. A trial's record is the span that measures it.
    pub calls: BTreeMap<Edge, History<Outcome>>,
    blocks: Vec<Arc<Block>>,
}

/// The same for one segment.
#[derive(Serialize, Deserialize)]
struct Runs {
    requests: Vec<(TemplateId, Run<Route>)>,
    hops: Vec<(Edge, Run<Hop>)>,
    lines: Vec<(TemplateId, Run<Carrier>)>,
    spans: Vec<(TemplateId, Run<Outcome>)>,
    calls: Vec<(Edge, Run<Outcome>)>,
}

impl Index {
    /// The first call works it out, for the segments of which the cache does not have it.
    pub fn traffic(&self) -> &Traffic {
        self.traffic.get_or_init(|| {
            let (mut traffic, rpc_callees) = (Traffic::default(), cut::rpc_callees(self));
            let (mut routes, mut hops, mut carriers, mut outcomes) = Default::default();
            let of = |(position, segment)| self.traffic_of(position, segment, &rpc_callees);
            let segments = self.segments.iter().enumerate().collect();
            order::each(segments, MOST_THREADS, of, |(block, runs): (Block, Runs)| {
                let block = Arc::new(block);
                extend(&mut traffic.requests, &block, runs.requests, &mut routes);
                extend(&mut traffic.hops, &block, runs.hops, &mut hops);
                extend(&mut traffic.lines, &block, runs.lines, &mut carriers);
                extend(&mut traffic.spans, &block, runs.spans, &mut outcomes);
                extend(&mut traffic.calls, &block, runs.calls, &mut outcomes);
                traffic.blocks.push(block);
            });
            traffic
        })
    }

    fn traffic_of(
        &self,
        position: usize,
        segment: &Segment,
        rpc_callees: &[Option<ServiceId>],
    ) -> (Block, Runs) {
        let (shelf, first_id) = (&self.shelf, segment.first_id);
        let (mut templates, mut services) = (Numbering::default(), Numbering::default());
        let describe = |&number: &u32| {
            let Stream { template, service, peer, error_type, .. } = self.streams[number as usize];
            let named = [Some(service), peer, rpc_callees[template.position()]];
            (
                templates.number(template),
                named.map(|id| Some(services.number(id?))),
                error_type != 0,
            )
        };
        let streams: Vec<_> = segment.streams.iter().map(describe).collect();
        let ids = Ids { templates: templates.into_vec(), services: services.into_vec() };
        let content = (segment.key, segment.rollups.grouping, streams);
        let address = shelf.address(&("traffic", position), &content);
        if let Some(((earlier, mut runs, layout), store)) =
            address.as_ref().and_then(|at| shelf.cache.open::<(Ids, Runs, _)>(at))
            && let Some(table) = Table::open(&store, layout)
        {
            if earlier != ids {
                runs.renumber(&Renumbering::between(earlier, ids));
            }
            return (Block { table, first_id }, runs);
        }
        let (store, draft) = shelf.draft();
        let (table, runs) = cut::segment(self, segment, rpc_callees, store);
        if let (Some(address), Some(draft), Some(layout)) = (address, draft, table.layout())
            && !self.reading.is_damaged
            && !segment.rows.is_damaged()
        {
            shelf.cache.publish(draft, &address, &(&ids, &runs, layout));
        }
        (Block { table, first_id }, runs)
    }
}

fn extend<K: Ord, L: Hash + Eq>(
    histories: &mut BTreeMap<K, History<L>>,
    block: &Arc<Block>,
    runs: Vec<(K, Run<L>)>,
    labels: &mut HashSet<Arc<L>>,
) {
    runs.into_iter()
        .for_each(|(key, run)| histories.entry(key).or_default().add(block, run, labels));
}

impl Traffic {
    pub(super) fn is_damaged(&self) -> bool {
        self.blocks.iter().any(|block| block.table.is_damaged())
    }
}
