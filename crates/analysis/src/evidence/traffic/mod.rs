//! Traces cut into requests and calls, so that like is compared with like.
//!
//! A request is one entry span of a service with the spans and log entries below it in the same
//! service. Where a service has no spans, its log entries with one trace id stand in.
//!
//! There may be millions, so a request and a call take 32 bytes each. What a request did is its
//! route, which it shares with most others of its operation.

mod cut;

use std::collections::BTreeMap;

use cairn_core::time::Nanos;
use cairn_telemetry::index::{Entry, EntryId, Index, ServiceId, Template, TemplateId};
use foldhash::HashMap;
use rayon::prelude::*;

use crate::detect::{self, Episode, Timeline};

/// Past this many requests only every nth trace is read, and counts become estimates.
const MOST_REQUESTS: usize = 6_000_000;
const NONE: u32 = u32::MAX;

/// A position in `Traffic::requests`.
pub type RequestId = usize;

pub struct Request {
    pub time: Nanos,
    /// The entry span, or else the first log entry.
    first: EntryId,
    trace: u32,
    parent: u32,
    route: u32,
    millis: f32,
    own_millis: f32,
}

impl Request {
    /// The request that called this one.
    pub fn parent(&self) -> Option<RequestId> {
        (self.parent != NONE).then_some(self.parent as RequestId)
    }

    pub fn millis(&self) -> f64 {
        self.millis.into()
    }

    /// The time during which it had no call open. A sum of self times would also count the spans
    /// that run beside a call and only wait for it, as in a reactive gateway.
    pub fn own_millis(&self) -> f64 {
        self.own_millis.into()
    }
}

/// What a request did, apart from when and for how long.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Route {
    pub service: ServiceId,
    /// The template of its first record.
    pub operation: TemplateId,
    /// Without a span, the last statement may say as well as the first which operation it was.
    last: Option<TemplateId>,
    pub is_traced: bool,
    /// Its first record failed.
    pub failed: bool,
    pub has_failed_span: bool,
    /// A span failed, or an error with a type was logged.
    pub ends_in_an_error: bool,
    /// Sorted, each once.
    pub steps: Vec<Step>,
    /// Sorted, once for each call.
    pub callees: Vec<ServiceId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Span(TemplateId),
    Line(TemplateId),
    Call(ServiceId),
    /// One line right after another. Two statements with like words share a template, and then
    /// only this shows that one of them is gone.
    Sequence(TemplateId, TemplateId),
}

impl Route {
    pub fn takes(&self, step: Step) -> bool {
        self.steps.binary_search(&step).is_ok()
    }
}

/// One call from a request to another service.
pub struct Hop {
    pub time: Nanos,
    /// The span that measures the call.
    pub span: EntryId,
    pub failed: bool,
    is_answered: bool,
    from: u32,
    /// The request that answered, or else the position of the span's template.
    to: u32,
    millis: f32,
    /// Not a number where it is not known.
    gap_millis: f32,
}

const _: () = assert!(size_of::<Request>() == 32 && size_of::<Hop>() == 32);

impl Hop {
    pub fn caller(&self) -> RequestId {
        self.from as RequestId
    }

    /// Absent if the callee never answered or is not traced.
    pub fn answer(&self) -> Option<RequestId> {
        self.is_answered.then_some(self.to as RequestId)
    }

    /// For a call with no answer, a number that calls of the same operation share.
    pub fn unanswered_operation(&self) -> Option<u32> {
        (!self.is_answered).then_some(self.to)
    }

    pub fn millis(&self) -> f64 {
        self.millis.into()
    }

    /// The part of the caller's wait that no span of the callee accounts for, where it is known.
    pub fn gap_millis(&self) -> Option<f64> {
        (!self.gap_millis.is_nan()).then_some(self.gap_millis.into())
    }
}

/// A caller and a callee.
pub type Edge = (ServiceId, ServiceId);

pub struct Traffic<'a> {
    index: &'a Index,
    /// One trace in this many is read.
    pub stride: usize,
    pub requests: Vec<Request>,
    routes: Vec<Route>,
    /// The requests of each operation, in time order.
    pub endpoints: BTreeMap<TemplateId, Vec<RequestId>>,
    /// The calls along each edge, in time order.
    pub hops: BTreeMap<Edge, Vec<Hop>>,
    /// For each log template that was asked for, the request and the time of each of its lines.
    pub lines: HashMap<TemplateId, Vec<(RequestId, Nanos)>>,
    /// The first failed span of each request that has one, in the order of the requests.
    failures: Vec<(u32, EntryId)>,
    /// Where each trace starts in the sources, which orders the requests of one instant.
    trace_order: Vec<u64>,
}

impl<'a> Traffic<'a> {
    /// `wants_lines` picks the log templates whose lines are listed.
    pub fn of(index: &'a Index, wants_lines: impl Fn(&Template) -> bool) -> Self {
        let stride = index.requests().div_ceil(MOST_REQUESTS).max(1);
        let (routes, endpoints, hops, lines, failures, trace_order) = Default::default();
        let requests = Vec::with_capacity(index.requests() / stride);
        let mut traffic =
            Self { index, stride, requests, routes, endpoints, hops, lines, failures, trace_order };
        cut::all(&mut traffic, wants_lines);

        let mut of_template = vec![Vec::new(); index.templates().len()];
        for id in 0..traffic.requests.len() {
            // Either statement may be the one that goes missing, so the request is filed under both.
            let Route { operation, last, .. } = *traffic.route(id);
            last.into_iter().chain([operation]).for_each(|at| of_template[at.position()].push(id));
        }
        of_template.par_iter_mut().for_each(|ids| traffic.sort(ids));
        let endpoints = index.templates().iter().map(|template| template.id).zip(of_template);
        traffic.endpoints = endpoints.filter(|(_, ids)| !ids.is_empty()).collect();
        let mut hops = std::mem::take(&mut traffic.hops);
        hops.par_iter_mut().for_each(|(_, hops)| {
            let tie = |hop: &Hop| (traffic.tie(hop.caller()), hop.to);
            hops.sort_unstable_by(|a, b| a.time.cmp(&b.time).then_with(|| tie(a).cmp(&tie(b))));
        });
        Self { hops, ..traffic }
    }

    /// Puts requests in time order.
    pub fn sort(&self, ids: &mut [RequestId]) {
        let mut timed: Vec<_> = ids.iter().map(|&id| (self.requests[id].time, id)).collect();
        timed
            .sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| self.tie(a.1).cmp(&self.tie(b.1))));
        ids.iter_mut().zip(timed).for_each(|(id, (_, sorted))| *id = sorted);
    }

    fn tie(&self, id: RequestId) -> (u64, RequestId) {
        (self.trace_order[self.requests[id].trace as usize], id)
    }

    #[inline]
    pub fn route(&self, id: RequestId) -> &Route {
        &self.routes[self.requests[id].route as usize]
    }

    /// The routes that some requests took, each with how many did.
    pub fn routes(&self, ids: &[RequestId]) -> impl Iterator<Item = (&Route, usize)> + use<'_, 'a> {
        let mut counts = HashMap::<u32, usize>::default();
        ids.iter().for_each(|&id| *counts.entry(self.requests[id].route).or_default() += 1);
        counts.into_iter().map(|(route, count)| (&self.routes[route as usize], count))
    }

    /// A request's entry span, or else its first log entry.
    pub fn first(&self, id: RequestId) -> Entry<'a> {
        self.index.entry(self.requests[id].first)
    }

    pub fn failed_span(&self, id: RequestId) -> Option<Entry<'a>> {
        let found = self.failures.binary_search_by_key(&(id as u32), |&(id, _)| id).ok()?;
        Some(self.index.entry(self.failures[found].1))
    }

    pub fn times(&self, requests: &[RequestId]) -> Vec<Nanos> {
        requests.iter().map(|&id| self.requests[id].time).collect()
    }

    /// The best episode among requests, which are in time order.
    pub fn episode(
        &self,
        timeline: &Timeline,
        requests: &[RequestId],
        has: impl Fn(RequestId) -> bool,
    ) -> Option<Episode> {
        let hits: Vec<_> = (0..requests.len()).filter(|&n| has(requests[n])).collect();
        (!hits.is_empty()).then(|| detect::proportion(timeline, &self.times(requests), &hits))?
    }

    /// The number of different traces among some requests.
    pub fn traces(&self, requests: &[RequestId]) -> usize {
        let mut traces: Vec<_> = requests.iter().map(|&id| self.requests[id].trace).collect();
        traces.sort_unstable();
        traces.dedup();
        traces.len()
    }
}
