//! `events`: deploys, restarts and changes of readiness, in time order.

use super::axis::BARS;
use super::pattern::{self, Pattern, Style};
use super::{Scope, View, Writer, error_lead, records};
use cairn_core::facts::{ErrorType, Facts, Figure, Highlight, Moment, Signal};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::{Entry, Template};
use cairn_telemetry::record::Level;

const TOOL: &str = "events";
/// An event that repeats more often is shown as its template.
const LISTED_REPEATS: usize = 4;
/// No line is shorter, which bounds how many events are read again.
const LEAST_LINE_TOKENS: usize = 20;

/// One event, or the template of one that repeats.
struct Item<'p, 'a> {
    pattern: &'p Pattern<'a>,
    first: Entry<'a>,
    count: usize,
    score: f64,
}

/// `query` keeps the events that contain it.
pub fn events(scope: &Scope<'_>, query: Option<&str>) -> View {
    let index = scope.index;
    let templates: Vec<&Template> = scope.templates(Signal::Events).collect();
    let patterns = pattern::judge(scope, Signal::Events, &templates);
    let matches = query.map(|query| index.search(query, &templates));
    let mut items = Vec::new();
    for pattern in &patterns {
        let found: Vec<Entry<'_>> = pattern
            .entries
            .clone()
            .filter(|&e| matches.as_ref().is_none_or(|m| m.has(e)))
            .collect();
        let score = |first: Entry<'_>| pattern.score + nearness(scope, first);
        match found[..] {
            [first, ..] if found.len() > LISTED_REPEATS && found.len() == pattern.entries.len() => {
                let first = pattern.example().unwrap_or(first);
                items.push(Item { pattern, first, count: found.len(), score: score(first) });
            }
            _ => items.extend(found.iter().map(|&first| Item {
                pattern,
                first,
                count: 1,
                score: score(first),
            })),
        }
    }
    if items.is_empty() {
        return scope.nothing(
            TOOL,
            Signal::Events,
            if query.is_some() { "events with this text" } else { "events" },
        );
    }
    items.sort_by(|a, b| b.score.total_cmp(&a.score));
    let style = Style {
        shared: scope.shared(items.iter().map(|item| item.first.service())),
        clock: scope.clock(Signal::Events),
        bars: scope.axis(Signal::Events, BARS),
        width: (scope.tokens / 4).min(240),
    };
    let total = |items: &[Item<'_, '_>]| items.iter().map(|item| item.count as u64).sum::<u64>();
    let (mut writer, facts) =
        scope.open(TOOL, Signal::Events, style.shared, scope.all(total(&items), "event"));

    let candidates = &items[..items.len().min(scope.tokens / LEAST_LINE_TOKENS)];
    let firsts: Vec<Entry<'_>> = candidates.iter().map(|item| item.first).collect();
    let lines = candidates.iter().zip(records::as_templates(scope, &firsts, &style));
    let lines = lines
        .map(|(item, raw)| if item.count > 1 { item.pattern.lines(scope, &style) } else { raw });
    let mut shown: Vec<(&Item<'_, '_>, String)> =
        items.iter().zip(Writer::within(writer.room(), lines)).collect();
    let (strongest, folded) = items.split_at(shown.len());
    let highlights = shown.iter().map(|(_, line)| Highlight::new(line, true)).collect();
    shown.sort_by_key(|(item, _)| item.first.order());
    shown.iter().for_each(|(_, line)| writer.line(line));
    if let Some(next) = folded.first() {
        let severe =
            folded.iter().filter(|item| item.pattern.template.level >= Level::Warn).count();
        let opener = scope.opener(
            if style.shared.is_some() { "records" } else { TOOL },
            next.pattern.template,
            style.shared,
        );
        writer.line(&format!(
            "Folded: {}, {severe} WARN or worse; {opener} opens the next",
            text::plural(total(folded), "event")
        ));
    }

    let moments = shown.iter().filter_map(|(item, _)| {
        Some(Moment {
            at: item.first.time()?.into(),
            service: index.name(item.first.service()).to_owned(),
            text: text::one_line(item.pattern.template.shown_text(), 120),
            pointer: Some(item.first.pointer().to_string()),
        })
    });
    let mut errors: Vec<ErrorType> = Vec::new();
    for item in strongest.iter().filter(|item| item.count == 1 || item.pattern.activity.grew()) {
        let service = index.name(item.first.service()).to_owned();
        let error =
            item.first.error_type().map(|name| ErrorType { service, name: name.to_owned() });
        errors.extend(error.filter(|error| {
            !errors.contains(error) && (scope.at.is_none() || nearness(scope, item.first) > 5.0)
        }));
    }
    let leads = errors.iter().map(error_lead).collect();
    writer.finish(Facts {
        highlights,
        leads,
        errors,
        figures: vec![Figure::Timeline(moments.collect())],
        ..facts
    })
}

/// A bonus for events near the time of the question, where even a routine deploy matters.
fn nearness(scope: &Scope<'_>, event: Entry<'_>) -> f64 {
    const HALVED_AT_SECONDS: f64 = 900.0;
    let reference = scope.at.or(scope.index.period_of(Signal::Events).map(|period| period.to));
    let Some((from, to)) = event.time().zip(reference) else { return 0.0 };
    40.0 / (1.0 + TimeRange { from, to }.seconds().abs() / HALVED_AT_SECONDS)
}
