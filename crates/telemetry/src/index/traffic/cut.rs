//! Cuts one trace after another into its requests and calls.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use super::history::{Draft, Run, Stored};
use super::{Answer, Carrier, Edge, Hop, Outcome, Route, Runs, Step};
use crate::cache::Store;
use crate::index::row::Row;
use crate::index::segment::Segment;
use crate::index::table::{Table, Writer};
use crate::index::trace::Tree;
use crate::index::{Call, Entry, Index, ServiceId, TemplateId};
use crate::record::Role;
use cairn_core::facts::Signal;
use cairn_core::time::Nanos;

/// A request of the trace that is being cut. Records are known by their positions in the tree.
#[derive(Default)]
struct Open {
    time: i64,
    is_root: bool,
    /// The entry span, or else the first log entry; then the rest.
    records: Vec<usize>,
    /// Each callee, with the start and the duration of the span that measures the call.
    calls: Vec<(ServiceId, Option<Nanos>, f64)>,
}

#[derive(Default)]
struct Cutter<'a> {
    first_id: u32,
    /// By the position of a template.
    rpc_callees: &'a [Option<ServiceId>],
    requests: HashMap<TemplateId, Draft<Route>>,
    hops: HashMap<Edge, Draft<Hop>>,
    lines: HashMap<TemplateId, Draft<Carrier>>,
    calls: HashMap<Edge, Draft<Outcome>>,
    /// Where this trace starts in the sources, which orders the trials of one instant.
    order: u64,
    /// The first `opened` are of this trace. The others are kept for their memory.
    open: Vec<Open>,
    opened: usize,
    pending: Vec<(usize, Option<usize>)>,
    spare: (Vec<Step>, Vec<ServiceId>),
}

/// Of a trace that crosses segments, each keeps the trials whose time is that of a row of its own.
pub(super) fn segment(
    index: &Index,
    segment: &Segment,
    rpc_callees: &[Option<ServiceId>],
    store: Arc<Store>,
) -> (Table<Stored>, Runs) {
    let mut cutter = Cutter { first_id: segment.first_id, rpc_callees, ..Cutter::default() };
    index.for_each_trace(segment, |tree| cutter.cut(tree));
    let (mut writer, mut spans) = (Writer::new(store), Vec::new());
    for rollup in &segment.rollups.templates {
        let stream = &index.streams[segment.streams[rollup.stream as usize] as usize];
        if stream.signal == Signal::Traces {
            let rows = rollup.rows.start as usize..rollup.rows.end as usize;
            let rows = segment.rows.scan(rows.clone()).zip(rows);
            let all = cutter.list(rows.map(|(row, at)| Entry::new(index, segment, at, row)));
            spans.extend(all.write(&mut writer).map(|run| (stream.template, run)));
        }
    }
    let runs = Runs {
        requests: write(cutter.requests, &mut writer),
        hops: write(cutter.hops, &mut writer),
        lines: write(cutter.lines, &mut writer),
        calls: write(cutter.calls, &mut writer),
        spans,
    };
    (writer.finish(), runs)
}

fn write<K, L: Clone + Hash + Eq>(
    drafts: HashMap<K, Draft<L>>,
    writer: &mut Writer<Stored>,
) -> Vec<(K, Run<L>)> {
    drafts.into_iter().filter_map(|(key, draft)| Some((key, draft.write(writer)?))).collect()
}

fn is_own(entry: &Entry<'_>) -> bool {
    !entry.row().is(Row::GUEST)
}

impl Cutter<'_> {
    /// The spans of one template. Their calls that got no answer need no trace, and are added too.
    fn list<'e>(&mut self, spans: impl Iterator<Item = Entry<'e>>) -> Draft<Outcome> {
        let mut all = Draft::default();
        for span in spans {
            let (is_root, enters_service) = (!span.has_parent(), span.is_entry_span());
            let outcome =
                Outcome { failed: span.failed(), is_root, enters_service, is_unanswered: false };
            all.push(
                &outcome,
                0,
                Stored::of(&span, self.first_id, [span.millis(), span.self_millis()]),
            );
            span.unanswered().inspect(|call| self.add_call(call));
        }
        all
    }

    fn add_call(&mut self, call: &Call<'_>) {
        let (span, is_unanswered) = (&call.span, call.server.is_none());
        if is_own(span) {
            let outcome = Outcome { failed: call.failed(), is_unanswered, ..Outcome::default() };
            let trial = Stored::of(span, self.first_id, [span.millis(), span.self_millis()]);
            let calls = self.calls.entry((call.caller, call.callee)).or_default();
            calls.push(&outcome, span.reading_order(), trial);
        }
    }

    fn cut(&mut self, tree: &Tree<'_>) {
        let entries = tree.entries();
        self.order = entries.iter().map(Entry::reading_order).min().unwrap_or_default();
        self.opened = 0;
        self.add_spans(tree);
        self.add_loose_logs(tree);
        (0..self.opened).for_each(|request| self.close(entries, request));
        for span in 0..entries.len() {
            tree.incoming(span).inspect(|call| self.add_call(call));
        }
    }

    fn open(&mut self, time: Nanos, is_root: bool) -> usize {
        if self.opened == self.open.len() {
            self.open.push(Open::default());
        }
        let request = &mut self.open[self.opened];
        (request.time, request.is_root) = (time.0, is_root);
        request.records.clear();
        request.calls.clear();
        self.opened += 1;
        self.opened - 1
    }

    fn add_spans(&mut self, tree: &Tree<'_>) {
        let entries = tree.entries();
        self.pending.extend(tree.top().filter(|&n| entries[n].is_span()).map(|span| (span, None)));
        while let Some((position, above)) = self.pending.pop() {
            let entry = &entries[position];
            let Some(time) = entry.time() else { continue };
            let request = match above {
                Some(request) if !entry.is_entry_span() => request,
                _ => self.open(time, above.is_none()),
            };
            self.open[request].records.push(position);
            if !entry.is_span() {
                continue;
            }
            if let Some((call, from)) = tree.incoming(position).zip(above) {
                // A message may rest in its queue for any time, and nobody waits for it.
                let waits = |client: &Entry| {
                    client.role() != Role::Producer && entry.role() != Role::Consumer
                };
                let gap = |client: Entry| (client.millis() - entry.millis()).max(0.0);
                self.add_hop(entries, from, &call, call.client.filter(waits).map(gap));
            }
            let inside = tree.inside(position);
            let is_leaf =
                || !entry.is_entry_span() && !inside.clone().any(|n| entries[n].is_span());
            let by_name =
                self.rpc_callees[entry.stream().template.position()].filter(|_| is_leaf());
            if let Some(call) = entry.unanswered().or_else(|| Some(entry.call_to(by_name?))) {
                self.add_hop(entries, request, &call, Some(entry.self_millis()));
            }
            self.pending.extend(inside.map(|inner| (inner, Some(request))));
        }
    }

    fn add_hop(&mut self, entries: &[Entry], from: usize, call: &Call<'_>, gap: Option<f64>) {
        let (request, Call { callee, span, server, .. }) = (&mut self.open[from], call);
        let (caller, record) =
            (entries[request.records[0]].service(), server.as_ref().unwrap_or(span));
        if caller == *callee {
            return;
        }
        request.calls.push((*callee, span.time(), span.millis()));
        let answer = match server {
            Some(server) if server.failed() => Answer::Failure,
            Some(_) => Answer::Success,
            None => Answer::Missing(span.stream().template),
        };
        if is_own(record) {
            let hop = Hop { failed: call.failed(), answer, has_gap: gap.is_some() };
            let trial = Stored::of(record, self.first_id, [span.millis(), gap.unwrap_or_default()]);
            self.hops.entry((caller, *callee)).or_default().push(&hop, self.order, trial);
        }
    }

    /// Gives each log entry that names no span to the request of its service that began last.
    fn add_loose_logs(&mut self, tree: &Tree<'_>) {
        let entries = tree.entries();
        let mut logs = tree.top().filter(|&n| !entries[n].is_span()).peekable();
        if logs.peek().is_none() {
            return;
        }
        let key = |(n, request): (usize, &Open)| {
            ((entries[request.records[0]].service(), Nanos(request.time)), n)
        };
        let mut begun: BTreeMap<_, _> =
            self.open[..self.opened].iter().enumerate().map(key).collect();
        for log in logs {
            let (service, Some(time)) = (entries[log].service(), entries[log].time()) else {
                continue;
            };
            let (start, end) = ((service, Nanos(i64::MIN)), (service, Nanos(i64::MAX)));
            let before = begun.range(start..=(service, time)).next_back();
            let known = before.or_else(|| begun.range(start..=end).next()).map(|(_, &n)| n);
            let request = known.unwrap_or_else(|| {
                let request = self.open(time, true);
                begun.insert((service, time), request);
                request
            });
            self.open[request].records.push(log);
        }
    }

    fn close(&mut self, entries: &[Entry<'_>], request: usize) {
        let request = &mut self.open[request];
        let first = &entries[request.records[0]];
        let records = || request.records.iter().map(|&n| &entries[n]);
        let (operation, is_traced) = (first.stream().template, first.is_span());
        for line in records().filter(|&entry| !entry.is_span() && is_own(entry)) {
            let trial =
                Stored { time: line.row().time, ..Stored::of(first, self.first_id, [0.0; 2]) };
            let lines = self.lines.entry(line.stream().template).or_default();
            lines.push(&Carrier { operation, is_traced }, self.order, trial);
        }
        if !is_own(first) {
            return;
        }

        // Without a span, the last statement may say as well as the first which operation it was.
        // Either may be the one that goes missing, so the request is filed under both.
        let last = records().next_back().map(|entry| entry.stream().template);
        let last = last.filter(|&last| !is_traced && last != operation);
        let has_failed_span = records().any(|entry| entry.is_span() && entry.failed());
        let (steps, callees) = std::mem::take(&mut self.spare);
        let mut route = Route {
            operation,
            is_traced,
            is_root: request.is_root,
            has_failed_span,
            ends_in_an_error: has_failed_span
                || records().any(|entry| entry.failed() && entry.error_type().is_some()),
            steps,
            callees,
        };
        request.list_steps(entries, &mut route);
        let millis = [first.millis(), request.own_millis(first.millis())];
        let trial = Stored::of(first, self.first_id, millis);
        for endpoint in last.into_iter().chain([operation]) {
            self.requests.entry(endpoint).or_default().push(&route, self.order, trial);
        }
        self.spare = (route.steps, route.callees);
    }
}

impl Open {
    /// Leaves only its lines as its records.
    fn list_steps(
        &mut self,
        entries: &[Entry],
        Route { operation, steps, callees, .. }: &mut Route,
    ) {
        let id = |&n: &usize| entries[n].stream().template;
        steps.clear();
        let spans = self.records.extract_if(.., |&mut n| entries[n].is_span());
        steps.extend(spans.map(|span| Step::Span(id(&span))));
        self.records.sort_by_key(|&line| entries[line].order());
        steps.extend(self.records.iter().map(id).map(Step::Line));
        // Lines without spans may hold several visits of one trace, whose order means nothing.
        let pairs = self.records.windows(2).filter(|pair| id(&pair[1]) != *operation);
        steps.extend(pairs.map(|pair| Step::Sequence(id(&pair[0]), id(&pair[1]))));
        callees.clear();
        callees.extend(self.calls.iter().map(|&(callee, ..)| callee));
        callees.sort_unstable();
        steps.extend(callees.iter().copied().map(Step::Call));
        steps.sort_unstable();
        steps.dedup();
    }

    /// The time during which it had no call open. A sum of self times would also count the spans
    /// that run beside a call and only wait for it, as in a reactive gateway.
    fn own_millis(&mut self, whole: f64) -> f64 {
        self.calls.sort_by_key(|&(_, start, _)| start);
        let waits = self.calls.iter().filter_map(|&(_, start, millis)| {
            let start = Nanos(self.time).seconds_until(start?) * 1e3;
            Some((start, start + millis))
        });
        let (mut own, mut reached) = (0.0, 0.0_f64);
        for (start, end) in waits.chain([(whole, whole)]) {
            own += (start.min(whole) - reached).max(0.0);
            reached = reached.max(end);
        }
        own
    }
}

/// For each template, the other service that it names in gRPC's form, `shop.CartService/GetCart`.
/// Without this, the wait for a callee that is not traced would count as the caller's own time.
pub(super) fn rpc_callees(index: &Index) -> Vec<Option<ServiceId>> {
    let by_interface = index.by_interface();
    let callee = |name: &str| {
        let (path, _method) = name.trim_start_matches('/').split_once('/')?;
        let (_package, service) = path.rsplit_once('.').filter(|_| !path.contains(' '))?;
        by_interface(service)
    };
    (index.templates().iter())
        .map(|template| callee(&template.text).filter(|&callee| callee != template.service))
        .collect()
}
