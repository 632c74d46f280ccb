//! `log_patterns`: every log record, as templates with counts, bursts and values.

use std::ops::Range;

use foldhash::{HashMap, HashMapExt};

use super::axis::{BARS, sparkline};
use super::pattern::{self, Pattern, Style};
use super::writer::{Writer, cost};
use super::{Grouping, Scope, View, records, values, words};
use cairn_core::error_words::is_alarming;
use cairn_core::facts::{Curve, Facts, Figure, Highlight, Signal};
use cairn_core::text;
use cairn_telemetry::index::{Entry, Template, TemplateId};
use cairn_telemetry::record::Level;

const TOOL: &str = "log_patterns";
/// Beyond this many records, raw lines are never the shorter form.
const RAW_RECORDS: usize = 40;
/// The characters of a template's text: few where there are many templates or little room.
const WIDTHS: Range<usize> = 160..600;
/// The commonest templates show what the service does, so they rank above rare harmless ones.
const COMMONEST: usize = 3;
const COMMONEST_SCORE: f64 = 19.0;
/// The difference in score between an error that changed and one that is always there.
const CLEAR_LEAD: f64 = 18.0;
const MOST_CURVES: usize = 4;
const CURVE_POINTS: usize = 96;

/// The templates of one line, strongest first. Only `Grouping::Broad` puts several together.
type Group<'p, 'a> = Vec<&'p Pattern<'a>>;

pub fn log_patterns(scope: &Scope<'_>, grouping: Grouping, only: Option<TemplateId>) -> View {
    let scope = &scope.about(only);
    let signal = only.map_or(Signal::Logs, |id| scope.index.template(id).signal);
    let templates: Vec<&Template> =
        scope.templates(signal).filter(|t| only.is_none_or(|id| id == t.id)).collect();
    if templates.is_empty() {
        return scope.nothing(TOOL, signal, "records");
    }
    let patterns = pattern::judge(scope, signal, &templates);
    let groups = group(&patterns, grouping);
    let total = count(&patterns);
    let headline = format!(
        "{} → {}",
        scope.volume(signal, only.map(|_| &templates[..]), "record"),
        text::plural(groups.len() as u64, "template")
    );
    let style = Style {
        shared: scope.shared(templates.iter().map(|template| template.service)),
        clock: scope.clock(signal),
        bars: scope.axis(signal, BARS),
        width: (scope.tokens * 2 / groups.len())
            .clamp(WIDTHS.start, WIDTHS.end)
            .min(scope.tokens / 4),
    };
    let (mut writer, facts) = scope.open(TOOL, signal, style.shared, headline);

    let (mut body, mut shown) = match only {
        Some(_) => (drill(scope, &patterns[0], &style, writer.room()), 1),
        None => list(scope, &groups, &templates, grouping, &style, writer.room()),
    };
    let is_few =
        total <= RAW_RECORDS && scope.count(templates.iter().copied()).value <= total as f64;
    let raw = (only.is_none() && is_few).then(|| raw_lines(scope, &patterns, &style));
    // Where lines hardly repeat, templates save no room and lose the order of events.
    let hardly_repeats = templates.len() * 4 >= total * 3;
    let size = |lines: &[String]| lines.iter().map(|line| cost(line)).sum::<usize>();
    if let Some(raw) =
        raw.filter(|raw| size(raw) <= if hardly_repeats { writer.room() } else { size(&body) })
    {
        (body, shown) = (raw, groups.len());
    }
    body.iter().for_each(|block| writer.line(block));
    let (shown, folded) = groups.split_at(shown);
    fold(scope, &mut writer, folded, &style);

    let shown = || shown.iter().flatten();
    writer.finish(Facts {
        leads: shown().flat_map(|pattern| pattern.leads(scope)).collect(),
        errors: shown().flat_map(|pattern| pattern.errors(scope)).collect(),
        figures: curves(scope, signal, shown().copied()).into_iter().collect(),
        highlights: shown().flat_map(|pattern| highlights(pattern, &body)).collect(),
        ..facts
    })
}

/// The line of a notable template among `blocks`, and the innermost error of its stack trace.
fn highlights(pattern: &Pattern<'_>, blocks: &[String]) -> Vec<Highlight> {
    let head = format!("{} ×", pattern.template.id);
    let is_change = pattern.activity.grew() || pattern.activity.gone.is_some();
    let block = blocks.iter().find(|block| block.starts_with(&head));
    let Some(block) = block.filter(|_| is_change || pattern.is_severe()) else { return Vec::new() };
    let innermost = pattern.template.stack.iter().rfind(|line| is_alarming(line));
    let innermost = innermost.map(|line| text::one_line(line, 200));
    let lines = [Some(block), innermost.as_ref().filter(|line| block.contains(*line))];
    lines.into_iter().flatten().map(|line| Highlight::new(line, is_change)).collect()
}

fn count<'p, 'a: 'p>(patterns: impl IntoIterator<Item = &'p Pattern<'a>>) -> usize {
    patterns.into_iter().map(|pattern| pattern.entries.len()).sum()
}

fn group<'p, 'a>(patterns: &'p [Pattern<'a>], grouping: Grouping) -> Vec<Group<'p, 'a>> {
    let (mut groups, mut positions) = (Vec::<Group<'p, 'a>>::new(), HashMap::new());
    for pattern in patterns {
        let Template { id, family, level, .. } = pattern.template;
        let key = if grouping == Grouping::Broad {
            (family.number, *level)
        } else {
            (id.position(), *level)
        };
        match *positions.entry(key).or_insert(groups.len()) {
            known if known < groups.len() => groups[known].push(pattern),
            _ => groups.push(vec![pattern]),
        }
    }
    let size = |group: &Group<'_, '_>| {
        group.iter().map(|pattern| pattern.entries.estimate() as u64).sum::<u64>()
    };
    let mut counts: Vec<u64> = groups.iter().map(size).collect();
    counts.sort_unstable();
    // Templates that tie with the next one down get no bonus.
    let common = counts.iter().rev().nth(COMMONEST).copied().unwrap_or(0);
    let score = |group: &Group<'_, '_>| {
        group[0].score.max(if size(group) > common { COMMONEST_SCORE } else { 0.0 })
    };
    groups.sort_by(|a, b| score(b).total_cmp(&score(a)));
    groups
}

/// The blocks of as many groups as fit, and their number. Values take at most half of the room
/// while any template is still folded.
fn list(
    scope: &Scope<'_>,
    groups: &[Group<'_, '_>],
    templates: &[&Template],
    grouping: Grouping,
    style: &Style,
    room: usize,
) -> (Vec<String>, usize) {
    let heads = |room| Writer::within(room, groups.iter().map(|group| head(scope, group, style)));
    let mut blocks = heads(room);
    let mut left = room - blocks.iter().map(|block| cost(block)).sum::<usize>();
    let said = if groups.len() > 1 { values::common(templates) } else { Vec::new() };
    let mut for_values = left.max(room / 2);
    let mut position = 0;
    while let Some(group) = groups.get(position).filter(|_| position < blocks.len()) {
        let details =
            if group.len() == 1 { details(scope, group[0], grouping, &said) } else { Vec::new() };
        for line in details {
            let needed = cost(&line);
            // The values of a notable template displace templates with a much lower score.
            let outranks = |last: &Group<'_, '_>| {
                group[0].is_notable() && group[0].score > last[0].score + CLEAR_LEAD
            };
            while needed <= for_values && left < needed && outranks(&groups[blocks.len() - 1]) {
                left += blocks.pop().map_or(0, |block| cost(&block));
            }
            if needed <= left.min(for_values) {
                (left, for_values) = (left - needed, for_values - needed);
                blocks[position] += &format!("\n{line}");
            }
        }
        position += 1;
    }
    let shown = blocks.len();
    let labels = (!said.is_empty()).then(|| format!("On all: {}", words::some(&said, 6)));
    blocks.extend(labels.filter(|line| cost(line) <= left));
    (blocks, shown)
}

fn head(scope: &Scope<'_>, group: &Group<'_, '_>, style: &Style) -> String {
    let strongest = group[0];
    if group.len() == 1 {
        return strongest.lines(scope, style);
    }
    let mut counts = vec![0.0; BARS];
    for pattern in group {
        counts
            .iter_mut()
            .zip(style.bars.counts(scope.index, pattern.template))
            .for_each(|(sum, count)| *sum += count);
    }
    let members = group.iter().map(|pattern| {
        let Template { id, service, .. } = pattern.template;
        let count = words::count(scope.count([pattern.template]));
        format!("{}{id} ×{count}", scope.label(*service, style.shared))
    });
    let mut lines = vec![format!(
        "{}+{} ×{} {} {}{} | in {}: {}",
        strongest.template.id,
        group.len() - 1,
        words::count(scope.count(group.iter().map(|pattern| pattern.template))),
        sparkline(&counts),
        words::level(strongest.template.level),
        text::one_line(&strongest.template.family.text, style.width),
        strongest.template.id,
        strongest.notes(style.clock).join("; "),
    )];
    lines.push(format!("    of {}", words::some(members, 4)));
    lines.extend(strongest.standouts.iter().map(|standout| standout.line.clone()));
    lines.join("\n")
}

fn details(
    scope: &Scope<'_>,
    pattern: &Pattern<'_>,
    grouping: Grouping,
    said: &[String],
) -> Vec<String> {
    let template = pattern.template;
    let stack: Vec<String> =
        template.stack.iter().map(|line| records::continuation(line)).collect();
    let mut lines: Vec<String> =
        Some(stack.join("\n")).filter(|_| !stack.is_empty()).into_iter().collect();
    lines.extend(pattern.values.in_brief(said));
    if grouping == Grouping::Detailed {
        lines.extend(variants(scope, pattern));
    }
    lines
}

fn variants(scope: &Scope<'_>, pattern: &Pattern<'_>) -> Vec<String> {
    const MOST_VARIANTS: usize = 8;
    let variants = scope.index.variants(pattern.entries.clone());
    let weight = pattern.entries.estimate() / pattern.entries.len() as f64;
    let line = |&(text, count): &(&str, u64)| {
        let count = words::estimate(count, count as f64 * weight);
        format!("    variant ×{count} {}", text::one_line(text, 160))
    };
    variants.iter().filter(|_| variants.len() > 1).take(MOST_VARIANTS).map(line).collect()
}

/// One template with all its values, its variants, and its first and last record.
fn drill(scope: &Scope<'_>, pattern: &Pattern<'_>, style: &Style, room: usize) -> Vec<String> {
    let mut lines = vec![pattern.lines(scope, style)];
    lines.extend(pattern.values.in_full(room / 2));
    let mut examples: Vec<Entry<'_>> =
        pattern.example().into_iter().chain(pattern.entries.clone().next_back()).collect();
    examples.dedup_by_key(|entry| entry.pointer());
    lines.extend(records::blocks(scope, &examples, style.shared, room / 5));
    lines.extend(variants(scope, pattern));
    Writer::within(room.saturating_sub(10), lines.into_iter())
}

fn raw_lines(scope: &Scope<'_>, patterns: &[Pattern<'_>], style: &Style) -> Vec<String> {
    let mut entries: Vec<Entry<'_>> =
        patterns.iter().flat_map(|pattern| pattern.entries.clone()).collect();
    entries.sort_by_key(|entry| entry.order());
    records::as_templates(scope, &entries, style)
}

fn fold(scope: &Scope<'_>, writer: &mut Writer, folded: &[Group<'_, '_>], style: &Style) {
    let Some(next) = folded.first() else { return };
    let patterns = || folded.iter().flatten().copied();
    let severe = folded.iter().filter(|group| group[0].template.level >= Level::Warn).count();
    let changed = folded.iter().filter(|group| group[0].activity.grew()).count();
    writer.line(&format!(
        "Folded: {} with {}, {severe} WARN or worse, {changed} new or up; {} opens the next",
        text::plural(folded.len() as u64, "template"),
        words::count_of(scope.count(patterns().map(|pattern| pattern.template)), "record"),
        scope.opener(TOOL, next[0].template, style.shared),
    ));
}

/// The counts over time of the strongest templates.
fn curves<'p, 'a: 'p>(
    scope: &Scope<'_>,
    signal: Signal,
    patterns: impl Iterator<Item = &'p Pattern<'a>>,
) -> Option<Figure> {
    let axis = scope.axis(signal, CURVE_POINTS);
    let curve = |pattern: &Pattern<'_>| {
        let Template { id, service, text, .. } = pattern.template;
        let times = axis.starts().iter().map(|start| start.0 as f64 / 1e9);
        let name = format!("{id} {}: {}", scope.index.name(*service), text::one_line(text, 60));
        Curve { name, points: times.zip(axis.counts(scope.index, pattern.template)).collect() }
    };
    (axis.seconds() > 0.0).then(|| Figure::Curves(patterns.take(MOST_CURVES).map(curve).collect()))
}
