//! Traces cut into requests and calls, so that like is compared with like.
//!
//! A request is one entry span of a service with the spans and log entries below it in the same
//! service. Where a service has no spans, its log entries with one trace id stand in.

use std::collections::BTreeMap;

use cairn_core::time::Nanos;
use cairn_telemetry::index::{Entry, Index, ServiceId, TemplateId, Trace};
use cairn_telemetry::record::Role;

use crate::detect::{self, Episode, Timeline};

/// Past this many records only every nth trace is read, and counts become estimates.
const MOST_RECORDS: usize = 1_000_000;

/// A position in `Traffic::requests`.
pub type RequestId = usize;

pub struct Request<'a> {
    pub service: ServiceId,
    pub time: Nanos,
    /// The number of its trace.
    pub trace: usize,
    /// The request that called this one.
    pub parent: Option<RequestId>,
    /// The entry span, or else the first log entry; then the rest.
    pub records: Vec<Entry<'a>>,
    /// Each call with the span that measures it.
    pub calls: Vec<(ServiceId, Entry<'a>)>,
}

impl<'a> Request<'a> {
    pub fn first(&self) -> Entry<'a> {
        self.records[0]
    }

    pub fn callees(&self) -> impl Iterator<Item = ServiceId> {
        self.calls.iter().map(|&(callee, _)| callee)
    }

    /// The time during which it had no call open. A sum of self times would also count the spans
    /// that run beside a call and only wait for it, as in a reactive gateway.
    pub fn own_millis(&self) -> f64 {
        let whole = self.first().millis();
        let wait = |(_, span): &(ServiceId, Entry)| {
            let start = self.time.seconds_until(span.time()?) * 1e3;
            Some((start, start + span.millis()))
        };
        let mut waits: Vec<_> = self.calls.iter().filter_map(wait).collect();
        waits.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut own, mut reached) = (0.0, 0.0_f64);
        for (start, end) in waits.into_iter().chain([(whole, whole)]) {
            own += (start.min(whole) - reached).max(0.0);
            reached = reached.max(end);
        }
        own
    }

    pub fn is_traced(&self) -> bool {
        self.first().is_span()
    }
}

/// One call from a request to another service.
pub struct Hop<'a> {
    pub time: Nanos,
    pub from: RequestId,
    /// Absent if the callee never answered or is not traced.
    pub to: Option<RequestId>,
    /// The span that measures the call.
    pub span: Entry<'a>,
    pub failed: bool,
    /// The part of the caller's wait that no span of the callee accounts for, where it is known.
    pub gap_millis: Option<f64>,
}

/// A caller and a callee.
pub type Edge = (ServiceId, ServiceId);

#[derive(Default)]
pub struct Traffic<'a> {
    /// One trace in this many is read.
    pub stride: usize,
    pub requests: Vec<Request<'a>>,
    /// The requests of each operation, in time order.
    pub endpoints: BTreeMap<TemplateId, Vec<RequestId>>,
    /// The calls along each edge, in time order.
    pub hops: BTreeMap<Edge, Vec<Hop<'a>>>,
}

impl<'a> Traffic<'a> {
    pub fn of(index: &'a Index) -> Self {
        let named = rpc_callees(index);
        let records: usize = index.traces().map(|trace| trace.entries().len()).sum();
        let stride = records.div_ceil(MOST_RECORDS).max(1);
        let mut traffic = Self { stride, ..Self::default() };
        for (number, trace) in index.traces().enumerate().step_by(stride) {
            let first = traffic.requests.len();
            traffic.add_spans(number, trace, &named);
            traffic.add_loose_logs(number, trace, first);
        }
        for (id, request) in traffic.requests.iter().enumerate() {
            // Without a span, the first or the last statement says which operation it was. Either
            // may be the one that goes missing, so the request is filed under both.
            let first = request.first().template().id;
            let last = request.records.last().map(|entry| entry.template().id);
            let last = last.filter(|&last| !request.is_traced() && last != first);
            for endpoint in last.into_iter().chain([first]) {
                traffic.endpoints.entry(endpoint).or_default().push(id);
            }
        }
        for requests in traffic.endpoints.values_mut() {
            requests.sort_by_key(|&id| traffic.requests[id].time);
        }
        traffic.hops.values_mut().for_each(|hops| hops.sort_by_key(|hop| hop.time));
        traffic
    }

    fn add_spans(&mut self, number: usize, trace: Trace<'a>, named: &[Option<ServiceId>]) {
        let mut pending: Vec<_> =
            trace.top().filter(|entry| entry.is_span()).map(|span| (span, None)).collect();
        while let Some((entry, above)) = pending.pop() {
            let Some(time) = entry.time() else { continue };
            let id = match above {
                Some(id) if !entry.is_entry_span() => id,
                _ => self.open(entry.service(), time, number, above),
            };
            self.requests[id].records.push(entry);
            if !entry.is_span() {
                continue;
            }
            if let Some((call, from)) = entry.incoming().zip(above) {
                // A message may rest in its queue for any time, and nobody waits for it.
                let waits = |client: &Entry| {
                    client.role() != Role::Producer && entry.role() != Role::Consumer
                };
                let gap = |client: Entry| (client.millis() - entry.millis()).max(0.0);
                let gap_millis = call.client.filter(waits).map(gap);

                let (span, failed) = (call.span, call.failed());
                self.link(call.callee, Hop { time, from, to: Some(id), span, failed, gap_millis });
            }
            let is_leaf = || !entry.is_entry_span() && entry.children().next().is_none();
            let by_name = named[entry.template().id.position()].filter(|_| is_leaf());
            if let Some(callee) = entry.unanswered().map(|call| call.callee).or(by_name) {
                let (failed, gap_millis) = (entry.failed(), Some(entry.self_millis()));
                self.link(
                    callee,
                    Hop { time, from: id, to: None, span: entry, failed, gap_millis },
                );
            }
            pending.extend(entry.inside().map(|inner| (inner, Some(id))));
        }
    }

    /// Gives each log entry that names no span to the request of its service that began last.
    fn add_loose_logs(&mut self, number: usize, trace: Trace<'a>, first: RequestId) {
        let mut logs = trace.top().filter(|entry| !entry.is_span()).peekable();
        if logs.peek().is_none() {
            return;
        }
        let key = |id: RequestId| ((self.requests[id].service, self.requests[id].time), id);
        let mut begun: BTreeMap<_, _> = (first..self.requests.len()).map(key).collect();
        for log in logs {
            let (service, Some(time)) = (log.service(), log.time()) else { continue };
            let (start, end) = ((service, Nanos(i64::MIN)), (service, Nanos(i64::MAX)));
            let before = begun.range(start..=(service, time)).next_back();
            let known = before.or_else(|| begun.range(start..=end).next()).map(|(_, &id)| id);
            let id = known.unwrap_or_else(|| {
                let id = self.open(service, time, number, None);
                begun.insert((service, time), id);
                id
            });
            self.requests[id].records.push(log);
        }
    }

    fn open(
        &mut self,
        service: ServiceId,
        time: Nanos,
        trace: usize,
        parent: Option<RequestId>,
    ) -> RequestId {
        let (records, calls) = (Vec::new(), Vec::new());
        let request = Request { service, time, trace, parent, records, calls };
        self.requests.push(request);
        self.requests.len() - 1
    }

    fn link(&mut self, callee: ServiceId, hop: Hop<'a>) {
        let request = &mut self.requests[hop.from];
        if request.service != callee {
            request.calls.push((callee, hop.span));
            self.hops.entry((request.service, callee)).or_default().push(hop);
        }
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
        detect::proportion(timeline, &self.times(requests), &hits)
    }

    /// The number of different traces among some requests.
    pub fn traces(&self, requests: &[RequestId]) -> usize {
        let mut traces: Vec<_> = requests.iter().map(|&id| self.requests[id].trace).collect();
        traces.sort_unstable();
        traces.dedup();
        traces.len()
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
