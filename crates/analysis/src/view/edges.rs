//! `service_edges`: who calls whom, how often it fails, and how long it takes.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::outcomes::{Outcomes, Worse};
use super::{Scope, View, Writer, words};
use cairn_core::facts::{Edge, ErrorType, Facts, Highlight, Lead, Signal};
use cairn_core::text;
use cairn_telemetry::index::{Entry, Index, ServiceId};

type Pair = (ServiceId, ServiceId);

/// The calls from one service to another.
pub struct Measured<'a> {
    pub caller: ServiceId,
    pub callee: ServiceId,
    unanswered: u64,
    /// Over all time. If it is zero, the callee is probably not traced.
    answered: u64,
    outcomes: Outcomes<'a>,
}

/// The wanted edges that touch the scope's service, worst first, then busiest first.
pub fn measure<'a>(scope: &Scope<'a>, wanted: impl Fn(Pair) -> bool + Sync) -> Vec<Measured<'a>> {
    let wanted = |pair: Pair| {
        scope.service.is_none_or(|service| service == pair.0 || service == pair.1) && wanted(pair)
    };
    let (index, timeline) = (scope.index, scope.timeline());
    let edges = index.traffic().calls.par_iter().filter(|&(&pair, _)| wanted(pair));
    let measured = edges.map(|(&(caller, callee), calls)| {
        let calls = calls.trials();
        let unanswered = calls.within(scope.period).count(|call| call.is_unanswered) as u64;
        let answered = calls.count(|call| !call.is_unanswered) as u64;
        let outcomes = Outcomes::of(index, &calls, &timeline, scope.period);
        Measured { caller, callee, unanswered, answered, outcomes }
    });
    let mut measured: Vec<_> = measured.filter(|edge| edge.outcomes.count > 0).collect();
    measured.sort_by(|a, b| {
        let (a, b) = (&a.outcomes, &b.outcomes);
        b.score().total_cmp(&a.score()).then(b.count.cmp(&a.count))
    });
    measured
}

impl Measured<'_> {
    pub fn fact(&self, index: &Index) -> Edge {
        Edge {
            caller: index.name(self.caller).to_owned(),
            callee: index.name(self.callee).to_owned(),
            calls: self.outcomes.count,
            errors: self.outcomes.failed,
            median_ms: self.outcomes.median,
            troubled: self.outcomes.is_failing() || self.outcomes.slow.is_some(),
        }
    }

    /// The error as the caller saw it, or else as the callee did.
    fn error_type(&self, index: &Index) -> Option<ErrorType> {
        let failure = self.outcomes.failure()?;
        let mut spans = std::iter::once(failure).chain(failure.children());
        spans.find_map(|span: Entry<'_>| {
            let name = span.error_type()?.to_owned();
            Some(ErrorType { service: index.name(span.service()).to_owned(), name })
        })
    }

    fn name(&self, index: &Index) -> String {
        format!("{} → {}", index.name(self.caller), index.name(self.callee))
    }

    fn line(&self, scope: &Scope<'_>) -> String {
        let mut notes = vec![words::count_of(self.outcomes.total, "call")];
        notes.extend(self.outcomes.failures());
        if self.unanswered > 0 && (self.answered > 0 || self.outcomes.failed == self.unanswered) {
            let weighted =
                self.unanswered as f64 * (self.outcomes.total.value / self.outcomes.count as f64);
            notes.push(format!("{} unanswered", words::estimate(self.unanswered, weighted)));
        }
        notes.push(self.outcomes.latency());
        let error_type = self.error_type(scope.index).map(|error| error.name);
        notes.extend(self.outcomes.findings(error_type.as_deref(), scope.clock(Signal::Traces)));
        let between = |slow: &Worse<'_>| {
            let span = slow.example;
            span.service() == self.caller
                && self.unanswered == 0
                && span.self_millis() * 2.0 > span.millis()
        };
        if self.outcomes.slow.as_ref().is_some_and(between) {
            notes.push("most of the slowest call passed outside the callee".to_owned());
        }
        format!("{} | {}", self.name(scope.index), notes.join("; "))
    }

    fn lead(&self, index: &Index) -> Option<Lead> {
        let what = match &self.outcomes.slow {
            _ if self.outcomes.is_failing() => self.outcomes.failures()?,
            slow => format!("slowed to {}", text::millis(slow.as_ref()?.level)),
        };
        let callee = index.name(self.callee).to_owned();
        Some(Lead {
            service: Some(callee.clone()),
            key: callee,
            text: format!("{} {what}", self.name(index)),
        })
    }
}

/// The edges in the scope that a table or a metric's labels declare, and no span measures.
fn declared(scope: &Scope<'_>) -> Vec<Edge> {
    let index = scope.index;
    let traced: BTreeSet<&Pair> = index.templates().iter().flat_map(|t| &t.edges).collect();
    let wanted = |pair: &&Pair| {
        scope.service.is_none_or(|service| service == pair.0 || service == pair.1)
            && !traced.contains(pair)
    };
    let edge = |&(caller, callee): &Pair| Edge {
        caller: index.name(caller).to_owned(),
        callee: index.name(callee).to_owned(),
        ..Edge::default()
    };
    index.declared_calls().iter().filter(wanted).map(edge).collect()
}

/// Every edge in the index. One that is only declared has no calls.
pub fn all(index: &Index) -> Vec<Edge> {
    let scope = Scope::whole(index, None, 0);
    measure(&scope, |_| true).iter().map(|edge| edge.fact(index)).chain(declared(&scope)).collect()
}

/// Writes a line for each caller while there is room, and returns the edges that were written.
fn list_declared(writer: &mut Writer, edges: &[Edge]) -> Vec<Edge> {
    let mut shown = 0;
    for calls in edges.chunk_by(|a, b| a.caller == b.caller) {
        let callees: Vec<&str> = calls.iter().map(|edge| &*edge.callee).collect();
        if !writer.offer(&format!("{} → {} | declared", calls[0].caller, callees.join(", "))) {
            writer.line(&format!(
                "Folded: {}; service_edges {{\"service\":{:?}}} opens the next",
                text::plural((edges.len() - shown) as u64, "declared edge"),
                calls[0].callee,
            ));
            break;
        }
        shown += calls.len();
    }
    edges[..shown].to_vec()
}

pub fn service_edges(scope: &Scope<'_>) -> View {
    let index = scope.index;
    let (edges, declared) = (measure(scope, |_| true), declared(scope));
    if edges.is_empty() && declared.is_empty() {
        return scope.nothing("service_edges", Signal::Traces, "calls between services");
    }
    let calls = edges.iter().map(|edge| edge.outcomes.count).sum();
    let traced = (!edges.is_empty()).then(|| {
        format!("{} → {}", scope.all(calls, "call"), text::plural(edges.len() as u64, "edge"))
    });
    let untraced = (!declared.is_empty()).then(|| {
        format!("{} that no span measures", text::plural(declared.len() as u64, "declared edge"))
    });
    let headline = traced.into_iter().chain(untraced).collect::<Vec<_>>().join(", and ");
    let (mut writer, facts) = scope.open("service_edges", Signal::Traces, scope.service, headline);
    let shown = edges.iter().take_while(|edge| writer.offer(&edge.line(scope))).count();
    let (shown, folded) = edges.split_at(shown);
    if let Some(next) = folded.first() {
        let failing = folded.iter().filter(|edge| edge.outcomes.failed > 0).count();
        let other = if scope.service == Some(next.callee) { next.caller } else { next.callee };
        writer.line(&format!(
            "Folded: {}, {failing} with failures; service_edges {{\"service\":{:?}}} opens the next",
            text::plural(folded.len() as u64, "edge"),
            index.name(other),
        ));
    }
    let declared =
        if folded.is_empty() { list_declared(&mut writer, &declared) } else { Vec::new() };
    let failing = shown.iter().filter(|edge| edge.outcomes.is_failing());
    let troubled = shown.iter().filter(|edge| edge.fact(index).troubled);
    writer.finish(Facts {
        highlights: troubled.map(|edge| Highlight::new(&edge.line(scope), true)).collect(),
        edges: shown.iter().map(|edge| edge.fact(index)).chain(declared).collect(),
        leads: shown.iter().filter_map(|edge| edge.lead(index)).collect(),
        errors: failing.filter_map(|edge| edge.error_type(index)).collect(),
        ..facts
    })
}
