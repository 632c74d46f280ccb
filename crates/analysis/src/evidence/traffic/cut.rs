//! Cuts one trace after another into its requests and calls.

use std::collections::BTreeMap;

use cairn_core::facts::Signal;
use cairn_core::time::Nanos;
use cairn_telemetry::index::{Entry, Index, ServiceId, Template, Tree};
use cairn_telemetry::record::Role;
use foldhash::HashMap;

use super::{Edge, Hop, NONE, Request, Route, Step, Traffic};

/// A request of the trace that is being cut. Records are known by their positions in the tree.
#[derive(Default)]
struct Open {
    time: i64,
    parent: u32,
    /// The entry span, or else the first log entry; then the rest.
    records: Vec<usize>,
    /// Each callee, with the start and the duration of the span that measures the call.
    calls: Vec<(ServiceId, Option<Nanos>, f64)>,
}

struct Cutter<'t, 'a> {
    traffic: &'t mut Traffic<'a>,
    /// These two go by the position of a template.
    rpc_callees: Vec<Option<ServiceId>>,
    wants_lines: Vec<bool>,
    routes: HashMap<Route, u32>,
    hops: HashMap<Edge, Vec<Hop>>,
    /// The first `opened` are of this trace. The others are kept for their memory.
    open: Vec<Open>,
    opened: usize,
    pending: Vec<(usize, Option<usize>)>,
    spare: (Vec<Step>, Vec<ServiceId>),
}

pub fn all(traffic: &mut Traffic<'_>, wants_lines: impl Fn(&Template) -> bool) {
    let (index, stride) = (traffic.index, traffic.stride);
    let is_wanted = |template: &Template| template.signal == Signal::Logs && wants_lines(template);
    if index.requests() == 0 {
        return;
    }
    let (rpc_callees, wants_lines) =
        (rpc_callees(index), index.templates().iter().map(is_wanted).collect());
    let (routes, hops, open, opened, pending, spare) = Default::default();
    let mut cutter =
        Cutter { traffic, rpc_callees, wants_lines, routes, hops, open, opened, pending, spare };
    let mut passed = 0_usize;
    index.for_each_trace(|tree| {
        if passed.is_multiple_of(stride) {
            cutter.cut(tree);
        }
        passed += 1;
    });
    cutter.traffic.hops = cutter.hops.into_iter().collect();
}

impl<'a> Cutter<'_, 'a> {
    fn cut(&mut self, tree: &Tree<'a>) {
        self.opened = 0;
        self.add_spans(tree);
        self.add_loose_logs(tree);
        (0..self.opened).for_each(|request| self.close(tree.entries(), request));
        let first = tree.entries().iter().map(|entry| entry.reading_order()).min();
        self.traffic.trace_order.push(first.unwrap_or_default());
    }

    /// The id that an open request will have.
    fn id(&self, request: usize) -> u32 {
        (self.traffic.requests.len() + request) as u32
    }

    fn open(&mut self, time: Nanos, parent: Option<usize>) -> usize {
        if self.opened == self.open.len() {
            self.open.push(Open::default());
        }
        let parent = parent.map_or(NONE, |parent| self.id(parent));
        let request = &mut self.open[self.opened];
        (request.time, request.parent) = (time.0, parent);
        request.records.clear();
        request.calls.clear();
        self.opened += 1;
        self.opened - 1
    }

    fn add_spans(&mut self, tree: &Tree<'a>) {
        let entries = tree.entries();
        self.pending.extend(tree.top().filter(|&n| entries[n].is_span()).map(|span| (span, None)));
        while let Some((position, above)) = self.pending.pop() {
            let entry = entries[position];
            let Some(time) = entry.time() else { continue };
            let request = match above {
                Some(request) if !entry.is_entry_span() => request,
                _ => self.open(time, above),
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
                let gap = call.client.filter(waits).map_or(f64::NAN, gap);
                let (to, failed) = (self.id(request), call.failed());
                let hop =
                    Hop { is_answered: true, to, failed, ..self.hop(time, from, call.span, gap) };
                self.link(entries, (from, call.callee), call.span, hop);
            }
            let inside = tree.inside(position);
            let is_leaf =
                || !entry.is_entry_span() && !inside.clone().any(|n| entries[n].is_span());
            let by_name = self.rpc_callees[entry.template().id.position()].filter(|_| is_leaf());
            if let Some(callee) = entry.unanswered().map(|call| call.callee).or(by_name) {
                let hop = self.hop(time, request, entry, entry.self_millis());
                self.link(entries, (request, callee), entry, hop);
            }
            self.pending.extend(inside.map(|inner| (inner, Some(request))));
        }
    }

    /// A call that got no answer.
    fn hop(&self, time: Nanos, from: usize, span: Entry<'_>, gap_millis: f64) -> Hop {
        Hop {
            time,
            span: span.id(),
            failed: span.failed(),
            is_answered: false,
            from: self.id(from),
            to: span.template().id.position() as u32,
            millis: span.millis() as f32,
            gap_millis: gap_millis as f32,
        }
    }

    fn link(
        &mut self,
        entries: &[Entry],
        (from, callee): (usize, ServiceId),
        span: Entry,
        hop: Hop,
    ) {
        let request = &mut self.open[from];
        let caller = entries[request.records[0]].service();
        if caller != callee {
            request.calls.push((callee, span.time(), span.millis()));
            self.hops.entry((caller, callee)).or_default().push(hop);
        }
    }

    /// Gives each log entry that names no span to the request of its service that began last.
    fn add_loose_logs(&mut self, tree: &Tree<'a>) {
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
                let request = self.open(time, None);
                begun.insert((service, time), request);
                request
            });
            self.open[request].records.push(log);
        }
    }

    fn close(&mut self, entries: &[Entry<'a>], request: usize) {
        let (request, traffic) = (&mut self.open[request], &mut *self.traffic);
        let (id, first) = (traffic.requests.len(), entries[request.records[0]]);
        let records = || request.records.iter().map(|&n| &entries[n]);
        let failure = records().find(|entry| entry.is_span() && entry.failed());
        traffic.failures.extend(failure.map(|span| (id as u32, span.id())));
        for line in records().filter(|entry| self.wants_lines[entry.template().id.position()]) {
            let lines = traffic.lines.entry(line.template().id).or_default();
            lines.extend(line.time().map(|time| (id, time)));
        }

        let (operation, (steps, callees)) = (first.template().id, std::mem::take(&mut self.spare));
        let last = records().next_back().map(|entry| entry.template().id);
        let mut route = Route {
            service: first.service(),
            operation,
            last: last.filter(|&last| !first.is_span() && last != operation),
            is_traced: first.is_span(),
            failed: first.failed(),
            has_failed_span: failure.is_some(),
            ends_in_an_error: failure.is_some()
                || records().any(|entry| entry.failed() && entry.error_type().is_some()),
            steps,
            callees,
        };
        request.list_steps(entries, &mut route);
        let number = self.routes.get(&route).copied().unwrap_or_else(|| {
            self.routes.insert(route.clone(), traffic.routes.len() as u32);
            traffic.routes.push(route.clone());
            traffic.routes.len() as u32 - 1
        });
        self.spare = (route.steps, route.callees);
        traffic.requests.push(Request {
            time: Nanos(request.time),
            first: first.id(),
            trace: traffic.trace_order.len() as u32,
            parent: request.parent,
            route: number,
            millis: first.millis() as f32,
            own_millis: request.own_millis(first.millis()) as f32,
        });
    }
}

impl Open {
    /// Leaves only its lines as its records.
    fn list_steps(
        &mut self,
        entries: &[Entry],
        Route { operation, steps, callees, .. }: &mut Route,
    ) {
        let id = |&n: &usize| entries[n].template().id;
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
fn rpc_callees(index: &Index) -> Vec<Option<ServiceId>> {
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
