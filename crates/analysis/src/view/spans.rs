//! `span_patterns`: the operations of all traces as one call tree, with their latencies.

use foldhash::HashMap;
use rayon::prelude::*;

use super::outcomes::Outcomes;
use super::values::Values;
use super::writer::{Writer, cost};
use super::{Grouping, Scope, View, edges, tree, words};
use crate::detect::Timeline;
use cairn_core::facts::{ErrorType, Facts, Highlight, Lead, Signal};
use cairn_core::text;
use cairn_telemetry::index::traffic::Timing;
use cairn_telemetry::index::{Entry, ServiceId, Template, TemplateId};

/// An outlier takes this many times its template's median,
const OUTLIER_FACTOR: f64 = 8.0;
/// and this much longer.
const OUTLIER_MILLIS: f64 = 100.0;
const MOST_OUTLIERS: usize = 3;
const NAME_WIDTH: usize = 100;

struct Operation<'a> {
    template: &'a Template,
    outcomes: Outcomes<'a>,
    self_median: f64,
    self_total: f64,
    /// How many of its spans start a trace, and how many of those failed.
    roots: u64,
    failed_roots: u64,
    enters_service: bool,
}

impl<'a> Operation<'a> {
    fn of(scope: &Scope<'a>, template: &'a Template, timeline: &Timeline) -> Option<Self> {
        let all = scope.index.traffic().spans.get(&template.id)?.trials();
        let (spans, outcomes) =
            (all.within(scope.period), Outcomes::of(scope.index, &all, timeline, scope.period));
        Some(Self {
            template,
            outcomes: outcomes.counted(scope.index, template, scope.period),
            self_median: spans.spread(Timing::Own).quantile(0.5),
            self_total: spans.sum(Timing::Own),
            roots: spans.count(|span| span.is_root) as u64,
            failed_roots: spans.count(|span| span.is_root && span.failed) as u64,
            enters_service: spans.count(|span| span.enters_service) > 0,
        })
    }

    fn is_sampled(&self) -> bool {
        self.outcomes.total.value > self.outcomes.count as f64
    }

    /// Where nothing went wrong, what takes the most time matters most.
    fn score(&self) -> f64 {
        self.outcomes.score() + self.self_total.ln_1p().min(19.0)
    }

    fn name(&self, scope: &Scope<'_>, shared: Option<ServiceId>) -> String {
        let name = text::one_line(&self.template.text, NAME_WIDTH);
        format!("{}{name}", scope.label(self.template.service, shared))
    }

    fn error_type(&self) -> Option<&'a str> {
        self.outcomes.failure()?.error_type()
    }

    fn line(&self, scope: &Scope<'_>, shared: Option<ServiceId>) -> String {
        let Self { template, outcomes, .. } = self;
        let mut latency = outcomes.latency();
        if self.self_median < 0.9 * outcomes.median {
            let about = if self.is_sampled() { "~" } else { "" };
            latency += &format!(", self {about}{}", text::millis(self.self_median));
        }
        let mut notes: Vec<String> = outcomes.failures().into_iter().chain([latency]).collect();
        let example = outcomes.failure().filter(|_| outcomes.is_failing()).or(outcomes.slowest);
        notes.extend(example.and_then(|span| scope.unanswered(span)));
        notes.extend(outcomes.findings(self.error_type(), scope.clock(Signal::Traces)));
        let (count, name) = (words::count(outcomes.total), self.name(scope, shared));
        format!("{} ×{count} {name} | {}", template.id, notes.join("; "))
    }

    fn lead(&self, scope: &Scope<'_>) -> Option<Lead> {
        let service = scope.index.name(self.template.service).to_owned();
        let (key, what) = match &self.outcomes.slow {
            _ if self.outcomes.is_failing() => (self.error_type(), self.outcomes.failures()?),
            slow => (None, format!("slowed to {}", text::millis(slow.as_ref()?.level))),
        };
        let text = format!(
            "{service} {} {what}",
            key.map_or_else(|| text::one_line(&self.template.text, 40), str::to_owned)
        );
        Some(Lead { key: key.unwrap_or(&service).to_owned(), service: Some(service), text })
    }

    /// Its slowest span, if that stands out and the operation is not slow as a whole.
    fn outlier(&self) -> Option<Entry<'a>> {
        let (span, median) = (self.outcomes.slowest?, self.outcomes.median);
        let stands_out = span.millis() >= (OUTLIER_FACTOR * median).max(median + OUTLIER_MILLIS);
        // Only the span with the self time is an outlier, not its waiting ancestors.
        let spent_it = span.self_millis() * 2.0 > span.millis();
        (stands_out && spent_it && self.outcomes.slow.is_none() && !self.outcomes.is_failing())
            .then_some(span)
    }
}

/// `Broad` keeps only the spans that enter a service. `Detailed`, or one template, adds attributes.
pub fn span_patterns(scope: &Scope<'_>, grouping: Grouping, only: Option<TemplateId>) -> View {
    let timeline = scope.timeline();
    let wanted = |template: &&Template| {
        only.is_none_or(|id| id == template.id || Some(id) == template.parent)
    };
    let templates: Vec<&Template> = scope.templates(Signal::Traces).filter(wanted).collect();
    let operations: Vec<_> = templates
        .par_iter()
        .filter_map(|template| Operation::of(scope, template, &timeline))
        .collect();
    if operations.is_empty() {
        return scope.nothing("span_patterns", Signal::Traces, "spans");
    }
    let headline = format!(
        "{} → {}",
        scope.volume(Signal::Traces, only.map(|_| &templates[..]), "span"),
        text::plural(operations.len() as u64, "template")
    );
    let shared = scope.shared(templates.iter().map(|template| template.service));
    let scope = &scope.about(only);
    let (mut writer, facts) = scope.open("span_patterns", Signal::Traces, shared, headline);
    if let Some(rollup) = rollup(&operations) {
        writer.offer(&rollup);
    }

    let outliers = outliers(scope, &operations, shared, writer.room() / 5);
    let listed = operations
        .iter()
        .filter(|operation| grouping != Grouping::Broad || operation.enters_service);
    let (listed, nodes) = arrange(scope, listed.collect(), only);
    let value_room = writer.room() / 2;
    let has_values = |t: &&Template| grouping == Grouping::Detailed || only == Some(t.id);
    let valued: Vec<&Template> = templates.iter().copied().filter(has_values).collect();
    let values: HashMap<_, _> =
        valued.iter().map(|t| t.id).zip(Values::of(scope, &valued)).collect();
    let line = |position: usize| {
        let operation: &Operation<'_> = listed[position];
        let mut lines = vec![operation.line(scope, shared)];
        match values.get(&operation.template.id) {
            Some(values) if only == Some(operation.template.id) => {
                lines.extend(values.in_full(value_room))
            }
            values => lines.extend(values.and_then(|values| values.in_brief(&[]))),
        }
        lines.join("\n")
    };
    let room = writer.room().saturating_sub(outliers.iter().map(|line| cost(line)).sum());
    let shown = tree::write(&mut writer, room, &nodes, line);
    let mut shown: Vec<&Operation<'_>> =
        shown.iter().map(|&(position, _)| listed[position]).collect();
    outliers.iter().for_each(|line| _ = writer.offer(line));
    fold(scope, &mut writer, &operations, &shown, shared);
    shown.sort_by(|a, b| b.score().total_cmp(&a.score()));
    let troubled = shown.iter().filter(|operation| operation.lead(scope).is_some());
    let highlights = troubled.map(|op| Highlight::new(&op.line(scope, shared), true)).collect();
    writer.finish(findings(scope, &shown, Facts { highlights, ..facts }))
}

fn rollup(operations: &[Operation<'_>]) -> Option<String> {
    let traces: u64 = operations.iter().map(|operation| operation.roots).sum();
    let failed: u64 = operations.iter().map(|operation| operation.failed_roots).sum();
    let starts = operations.iter().filter(|operation| operation.roots > 0).count() as u64;
    let (starts, failed) = (text::plural(starts, "template"), text::count(failed));
    let which = if operations.iter().any(Operation::is_sampled) { " read" } else { "" };
    (traces > 0).then(|| {
        format!("Traces{which}: {} start in {starts}; {failed} failed", text::count(traces))
    })
}

fn outliers(
    scope: &Scope<'_>,
    operations: &[Operation<'_>],
    shared: Option<ServiceId>,
    room: usize,
) -> Vec<String> {
    let mut found: Vec<_> = operations.iter().filter_map(|op| Some((op.outlier()?, op))).collect();
    found.sort_by(|a, b| b.0.millis().total_cmp(&a.0.millis()));
    let lines = found.into_iter().filter_map(|(span, operation)| {
        Some(format!(
            "Outlier: {} {} | {} against a median of {}; trace {}",
            operation.template.id,
            operation.name(scope, shared),
            text::millis(span.millis()),
            text::millis(operation.outcomes.median),
            span.trace()?.name(),
        ))
    });
    Writer::within(room, lines.take(MOST_OUTLIERS))
}

/// Puts each operation under its commonest ancestor among the others, strongest first.
fn arrange<'o, 'a>(
    scope: &Scope<'_>,
    mut operations: Vec<&'o Operation<'a>>,
    only: Option<TemplateId>,
) -> (Vec<&'o Operation<'a>>, Vec<tree::Node>) {
    /// Templates can be each other's commonest parent, so the search for one must end.
    const FURTHEST_ANCESTOR: usize = 8;
    operations.sort_by(|a, b| b.score().total_cmp(&a.score()));
    let positions: HashMap<TemplateId, usize> = operations
        .iter()
        .zip(0..)
        .map(|(operation, position)| (operation.template.id, position))
        .collect();
    let mut children = vec![Vec::new(); operations.len()];
    let mut starts = Vec::new();
    for (position, operation) in operations.iter().enumerate() {
        let ancestors =
            std::iter::successors(operation.template.parent, |&id| scope.index.template(id).parent);
        let parent = ancestors.take(FURTHEST_ANCESTOR).find_map(|id| positions.get(&id));
        match parent.filter(|_| operation.roots * 2 <= operation.outcomes.count) {
            Some(&parent) => children[parent].push(position),
            None => starts.push(position),
        }
    }
    let (mut order, mut nodes, mut placed) =
        (Vec::new(), Vec::new(), vec![false; operations.len()]);
    let mut stack: Vec<(usize, Option<usize>)> =
        starts.into_iter().chain(0..operations.len()).rev().map(|start| (start, None)).collect();
    while let Some((position, parent)) = stack.pop() {
        if !std::mem::replace(&mut placed[position], true) {
            let operation = operations[position];
            stack.extend(children[position].iter().rev().map(|&child| (child, Some(nodes.len()))));
            let score =
                if only == Some(operation.template.id) { f64::MAX } else { operation.score() };
            nodes.push(tree::Node { parent, score });
            order.push(operation);
        }
    }
    (order, nodes)
}

fn fold(
    scope: &Scope<'_>,
    writer: &mut Writer,
    all: &[Operation<'_>],
    shown: &[&Operation<'_>],
    shared: Option<ServiceId>,
) {
    let is_folded =
        |operation: &&Operation<'_>| shown.iter().all(|s| s.template.id != operation.template.id);
    let folded: Vec<_> = all.iter().filter(is_folded).collect();
    let Some(next) = folded.iter().max_by(|a, b| a.score().total_cmp(&b.score())) else { return };
    writer.line(&format!(
        "Folded: {} with {}, {} failed; {} opens the next",
        text::plural(folded.len() as u64, "template"),
        words::count_of(folded.iter().map(|operation| operation.outcomes.total).sum(), "span"),
        words::count(folded.iter().map(|operation| operation.outcomes.total_failed).sum()),
        scope.opener("span_patterns", next.template, shared),
    ));
}

fn findings(scope: &Scope<'_>, shown: &[&Operation<'_>], facts: Facts) -> Facts {
    let index = scope.index;
    // An edge counts where the view has a span that answers one of its calls, or gets no answer.
    let is_shown = |pair| shown.iter().any(|operation| operation.template.edges.contains(&pair));
    let edges = edges::measure(scope, |pair| scope.service.is_some() || is_shown(pair));
    let errors =
        shown.iter().filter(|operation| operation.outcomes.is_failing()).filter_map(|operation| {
            let service = index.name(operation.template.service).to_owned();
            Some(ErrorType { service, name: operation.error_type()?.to_owned() })
        });
    Facts {
        edges: edges.iter().map(|edge| edge.fact(index)).collect(),
        leads: shown.iter().filter_map(|operation| operation.lead(scope)).collect(),
        errors: errors.collect(),
        ..facts
    }
}
