//! `trace`: one trace as a tree, with like siblings folded into one line.

use std::collections::{BTreeMap, BTreeSet};

use super::words;
use super::{Scope, View, Writer, error_lead, records, tree};
use crate::detect::CallStats;
use cairn_core::facts::{Bar, Edge, ErrorType, Examined, Facts, Figure, Highlight, Signal};
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::{Call, Entry, Index, Original, ServiceId, Trace};
use cairn_telemetry::record::Level;

const NAME_WIDTH: usize = 160;

/// Siblings of one template and one outcome, in time order. It is never empty.
struct Fold<'a>(Vec<Entry<'a>>);

impl<'a> Fold<'a> {
    fn first(&self) -> Entry<'a> {
        self.0[0]
    }

    fn slowest(&self) -> Entry<'a> {
        let slower = |kept: Entry<'a>, &other: &Entry<'a>| {
            if other.millis() > kept.millis() { other } else { kept }
        };
        self.0.iter().fold(self.first(), slower)
    }

    fn millis(&self) -> f64 {
        self.0.iter().map(|span| span.millis()).sum()
    }

    fn self_millis(&self) -> f64 {
        self.0.iter().map(|span| span.self_millis()).sum()
    }

    fn start_millis(&self, whole: TimeRange) -> f64 {
        self.first().time().map_or(0.0, |to| TimeRange { to, ..whole }.seconds() * 1e3)
    }

    /// Failures first, then warnings, then where the time went.
    fn score(&self, scope: &Scope<'_>, whole: TimeRange) -> f64 {
        let first = self.first();
        let time_share = (self.self_millis() / (whole.seconds() * 1e3).max(1e-3)).min(1.0);
        let score = match first.template().level {
            _ if first.failed() => 200.0,
            Level::Warn => 60.0,
            _ if first.is_span() => 2.0 + 100.0 * time_share.sqrt(),
            _ => 1.0,
        };
        let in_period =
            self.0.iter().any(|entry| entry.time().is_none_or(|time| scope.period.contains(time)));
        let in_focus = in_period && scope.service.is_none_or(|service| service == first.service());
        if in_focus { score } else { score / 1e3 }
    }

    fn line(&self, scope: &Scope<'_>, whole: TimeRange, original: Option<&Original>) -> String {
        let (first, template) = (self.first(), self.first().template());
        let many = self.0.len() > 1;
        let count =
            if many { format!("×{} ", text::count(self.0.len() as u64)) } else { String::new() };
        let text = original
            .filter(|_| !first.is_span())
            .map_or(template.shown_text(), |original| &original.message);
        let name =
            format!("{}{}", scope.label(template.service, None), text::one_line(text, NAME_WIDTH));
        let mut notes = Vec::new();
        if first.is_span() {
            let mut time = text::millis(self.millis());
            if many {
                time += &format!(" in all, longest {}", text::millis(self.slowest().millis()));
            }
            if self.self_millis() < 0.9 * self.millis() {
                time += &format!(", self {}", text::millis(self.self_millis()));
            }
            notes.extend([format!("at +{}", text::millis(self.start_millis(whole))), time]);
            notes.extend(first.failed().then(|| "FAILED".to_owned()));
        }
        notes.extend(first.error_type().map(|name| format!("type {name}")));
        notes.extend(scope.unanswered(first));
        notes.push(self.slowest().pointer().to_string());
        let kind = if first.is_span() {
            String::new()
        } else {
            format!("log {}", words::level(template.level))
        };
        let said = original
            .and_then(Original::error_message)
            .map(|said| format!("\n{}", records::continuation(said)));
        format!("{count}{kind}{name} | {}{}", notes.join("; "), said.unwrap_or_default())
    }

    fn bar(&self, index: &Index, depth: usize, whole: TimeRange) -> Bar {
        let (start_ms, first) = (self.start_millis(whole), self.first());
        Bar {
            depth: depth as u32,
            service: index.name(first.service()).to_owned(),
            name: text::one_line(&first.template().text, NAME_WIDTH),
            start_ms,
            duration_ms: extent(self.0.iter().copied())
                .map_or(first.millis(), |period| period.seconds() * 1e3),
            count: self.0.len() as u64,
            failed: first.failed(),
            pointer: self.slowest().pointer().to_string(),
        }
    }
}

/// The scope's service and period say what to keep when the whole trace does not fit.
pub fn trace(scope: &Scope<'_>, trace: Trace<'_>) -> View {
    let index = scope.index;
    let extent = extent(trace.entries());
    let whole = extent.unwrap_or(TimeRange { from: Nanos(0), to: Nanos(0) });
    let spans = trace.entries().filter(|entry| entry.is_span()).count() as u64;
    let services: BTreeSet<ServiceId> = trace.entries().map(Entry::service).collect();
    let headline = format!(
        "{} {} and {} in {}",
        if trace.is_whole() { "all" } else { "too large to link whole; a piece with" },
        text::plural(spans, "span"),
        text::plural(trace.entries().count() as u64 - spans, "log"),
        text::plural(services.len() as u64, "service"),
    );
    let mut writer = Writer::new(scope.tokens);
    let when = extent
        .map(|whole| format!(", {}, {}", text::duration(whole.seconds()), words::dated(whole)));
    writer.line(&format!("trace {}: {headline}{}", trace.name(), when.unwrap_or_default()));
    scope.write_gaps(&mut writer);

    let (folds, nodes) = fold(scope, trace, whole);
    let originals = errors_in_full(index, &folds);
    let room = writer.room();
    let shown = tree::write(&mut writer, room, &nodes, |position| {
        folds[position].line(scope, whole, originals.get(&position))
    });
    let is_folded =
        |position: &usize| shown.binary_search_by_key(position, |shown| shown.0).is_err();
    let folded: Vec<usize> = (0..folds.len()).filter(is_folded).collect();
    if let Some(&next) = folded.iter().max_by(|&&a, &&b| nodes[a].score.total_cmp(&nodes[b].score))
    {
        let entries = folded.iter().flat_map(|&position| &folds[position].0);
        writer.line(&format!(
            "Folded: {}, {} failed; add \"service\":{:?}, or from and to, to open them",
            text::plural(entries.clone().count() as u64, "record"),
            entries.filter(|entry| entry.failed()).count(),
            index.name(folds[next].first().service()),
        ));
    }

    let firsts = || shown.iter().map(|&(position, _)| folds[position].first());
    let errors: Vec<ErrorType> = (firsts().rev())
        .filter_map(|entry| {
            Some(ErrorType {
                service: index.name(entry.service()).to_owned(),
                name: entry.error_type()?.to_owned(),
            })
        })
        .collect();
    let leads = errors.iter().map(error_lead);
    let bars = shown.iter().filter(|&&(position, _)| folds[position].first().is_span());
    let bars = bars.map(|&(position, depth)| folds[position].bar(index, depth, whole)).collect();
    // The deepest span that failed, or else the one that spent the most time itself.
    let spans = shown.iter().filter(|&&(position, _)| folds[position].first().is_span());
    let origin = spans.max_by_key(|&&(position, depth)| {
        let fold = &folds[position];
        (fold.first().failed().then_some(depth), fold.self_millis() as u64)
    });
    let origin = origin.map(|&(position, _)| folds[position].line(scope, whole, None));
    writer.finish(Facts {
        highlights: Vec::from_iter(origin.map(|line| Highlight::new(&line, true))),
        headline,
        range: extent,
        looked: vec![Examined { signal: Signal::Traces, service: None }],
        edges: edges(
            index,
            shown.iter().flat_map(|&(position, _)| folds[position].0.iter().copied()),
        ),
        leads: leads.collect(),
        errors,
        gaps: index.gaps().to_vec(),
        figures: vec![Figure::Waterfall(bars)],
        ..Facts::default()
    })
}

/// The warnings and errors that were logged, and the spans in which a failure began, by position.
fn errors_in_full(index: &Index, folds: &[Fold<'_>]) -> BTreeMap<usize, Original> {
    const MOST_READ: usize = 12;
    let tells = |entry: &Entry<'_>| {
        entry.template().level >= Level::Warn
            || (entry.failed() && !entry.children().any(Entry::failed))
    };
    let firsts = folds.iter().map(Fold::first).enumerate().filter(|(_, entry)| tells(entry));
    let (positions, entries): (Vec<usize>, Vec<Entry<'_>>) = firsts.take(MOST_READ).unzip();
    let read = positions.into_iter().zip(index.read(&entries));
    read.filter_map(|(position, original)| Some((position, original.ok()?))).collect()
}

/// From the first start to the last end.
fn extent<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Option<TimeRange> {
    let period = |entry: Entry<'_>| {
        let from = entry.time()?;
        Some(TimeRange { from, to: Nanos(from.0.saturating_add((entry.millis() * 1e6) as i64)) })
    };
    entries.filter_map(period).reduce(TimeRange::join)
}

/// The children of a fold are those of all its spans, folded in turn. A stack in place of
/// recursion lets a trace be as deep as it likes.
fn fold<'a>(
    scope: &Scope<'_>,
    trace: Trace<'a>,
    whole: TimeRange,
) -> (Vec<Fold<'a>>, Vec<tree::Node>) {
    let (mut folds, mut nodes) = (Vec::new(), Vec::new());
    let mut stack: Vec<_> = alike(trace.top()).into_iter().rev().map(|fold| (fold, None)).collect();
    while let Some((fold, parent)) = stack.pop() {
        let inside = alike(fold.0.iter().flat_map(|entry| entry.inside()));
        stack.extend(inside.into_iter().rev().map(|child| (child, Some(folds.len()))));
        nodes.push(tree::Node { parent, score: fold.score(scope, whole) });
        folds.push(fold);
    }
    (folds, nodes)
}

fn alike<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Vec<Fold<'a>> {
    let mut groups = BTreeMap::<_, Vec<Entry<'a>>>::new();
    for entry in entries {
        groups.entry((entry.template().id, entry.failed(), entry.peer())).or_default().push(entry);
    }
    groups.values_mut().for_each(|group| group.sort_by_key(|entry| entry.time()));
    let mut folds: Vec<Fold<'a>> = groups.into_values().map(Fold).collect();
    folds.sort_by_key(|fold| fold.first().time());
    folds
}

fn edges<'a>(index: &Index, spans: impl Iterator<Item = Entry<'a>>) -> Vec<Edge> {
    let mut pairs = BTreeMap::<_, Vec<Call<'a>>>::new();
    for call in spans.flat_map(|span| span.incoming().into_iter().chain(span.unanswered())) {
        pairs.entry((call.caller, call.callee)).or_default().push(call);
    }
    let edge = |((caller, callee), calls): ((ServiceId, ServiceId), Vec<Call<'_>>)| {
        let stats = CallStats::of(calls.iter().map(|call| (call.failed(), call.span.millis())));
        Edge {
            caller: index.name(caller).to_owned(),
            callee: index.name(callee).to_owned(),
            calls: calls.len() as u64,
            errors: stats.failed.hits as u64,
            median_ms: stats.median_millis,
            // One trace has no baseline.
            troubled: stats.is_troubled(&CallStats::of([].into_iter())),
        }
    };
    pairs.into_iter().map(edge).collect()
}
