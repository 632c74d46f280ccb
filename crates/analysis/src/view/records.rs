//! `records`: raw records in time order, each with its own pointer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::pattern::Style;
use super::words;
use super::writer::cost;
use super::{Scope, View, Writer};
use cairn_core::error_words::is_alarming;
use cairn_core::facts::{Examined, Highlight, Matches, Signal};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::{
    Count, Entry, Gone, Original, Pointer, ServiceId, Template, TemplateId, Trace,
};
use cairn_telemetry::record::Level;

/// What a record may take in a list, at the least. Its pointer opens the whole of it.
const LEAST_RECORD_TOKENS: usize = 110;
const LARGEST_COUNTS: usize = 5;
const CONTINUATION_WIDTH: usize = 200;
/// Generous, since lines are measured in tokens afterwards.
const CHARACTERS_PER_TOKEN: usize = 4;
/// Bounds on the line of fields that all records share, and the repeats it must save to be worth it.
const MAX_COMMON_FIELDS: usize = 24;
const COMMON_FIELD_BYTES: usize = 80;
const MIN_REPEATS_SAVED: usize = 8;

/// Which records to list, within the scope.
#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    pub signal: Option<Signal>,
    pub template: Option<TemplateId>,
    /// The lowest level to list.
    pub level: Option<Level>,
    pub trace: Option<Trace<'a>>,
    pub contains: Option<&'a str>,
    /// Each must stand somewhere in the record; a number must stand there whole.
    pub words: &'a [String],
}

#[derive(Debug, Clone, Copy)]
pub struct Page {
    pub offset: usize,
    pub limit: usize,
}

pub fn records(scope: &Scope<'_>, tool: &str, selection: Selection<'_>, page: Page) -> View {
    let (index, scope) = (scope.index, &scope.about(selection.template));
    let signals = [Signal::Logs, Signal::Traces, Signal::Events].into_iter();
    let signals = signals.filter(|&signal| selection.signal.is_none_or(|only| only == signal));
    let templates = signals.flat_map(|signal| scope.templates(signal));
    let templates: Vec<&Template> = templates
        .filter(|t| selection.template.is_none_or(|id| id == t.id))
        .filter(|t| selection.level.is_none_or(|least| worst_level(t) >= least))
        .collect();
    let phrase = selection.contains.map(|text| index.search(text, &templates));
    let words = selection.words.iter().map(|word| index.search_word(word, &templates));
    let searches: Vec<_> = words.chain(phrase).collect();
    let wanted = |entry: &Entry<'_>| {
        searches.iter().all(|found| found.has(*entry))
            && (selection.level < Some(Level::Warn) || !entry.is_span() || entry.failed())
            && selection
                .trace
                .is_none_or(|trace| entry.trace().is_some_and(|own| own.id() == trace.id()))
    };
    let filtered = !searches.is_empty() || selection.trace.is_some() || selection.level.is_some();

    let end = page.offset.saturating_add(page.limit.min(scope.tokens / 10));
    let (mut total, mut first, mut last) = (0, Vec::new(), None);
    let mut counts = BTreeMap::<_, Count>::new();
    for template in &templates {
        let entries = scope.entries(template);
        let count = if filtered { entries.clone().filter(wanted).count() } else { entries.len() };
        total += count;
        let held = match index.is_partial() {
            // Any record that was not read may match, or not.
            true => Count {
                value: entries.clone().filter(wanted).map(Entry::weight).sum(),
                is_exact: scope.count([*template]) == Count::exact(entries.len() as u64),
            },
            false => Count::exact(count as u64),
        };
        let sum = counts.entry((template.service, template.signal)).or_default();
        *sum = *sum + held;
        last = last.max(entries.timed().rfind(wanted).and_then(|entry| entry.time()));
        first.extend(entries.filter(wanted).take(end));
        if first.len() > end.saturating_mul(4).max(4096) {
            first.select_nth_unstable_by_key(end, |entry| entry.order());
            first.truncate(end);
        }
    }
    first.sort_unstable_by_key(|entry| entry.order());
    let entries = first.get(page.offset..end.min(first.len())).unwrap_or_default();
    let Some(signal) = entries.first().map(|entry| entry.template().signal) else {
        let signal =
            selection.signal.or(templates.first().map(|t| t.signal)).unwrap_or(Signal::Logs);
        let what = match total {
            0 if !searches.is_empty() => "records with this text".to_owned(),
            0 if selection.level.is_some() => "records at this level".to_owned(),
            0 => "records".to_owned(),
            _ => format!("records past the last of {}", text::count(total as u64)),
        };
        return scope.nothing(tool, signal, &what);
    };

    let shared = scope.shared(entries.iter().map(|entry| entry.service()));
    // The heading counts what fits, so its room is set aside first.
    let room = scope
        .open(tool, signal, shared, "1,000 of 10,000,000 records from 1,000,000".to_owned())
        .0
        .room();
    let each = (room / entries.len()).max(LEAST_RECORD_TOKENS).min(room);
    let mut originals = index.read(entries);
    let common = take_common_fields(&mut originals);
    let room = room.saturating_sub(common.as_deref().map_or(0, cost));
    let blocks =
        Writer::within(room, blocks_of(scope, entries, originals, shared, each).into_iter());
    let (shown, next) = (&entries[..blocks.len()], page.offset + blocks.len());
    let headline = match shown.len() {
        all if all == total => scope.all(total as u64, "record"),
        some => format!("{some} of {}", text::plural(total as u64, "record")),
    };
    let period =
        shown.iter().filter_map(|entry| entry.time()).map(TimeRange::at).reduce(TimeRange::join);
    let narrowed = Scope {
        period: period.filter(|_| shown.iter().all(|e| e.time().is_some())).unwrap_or(scope.period),
        ..*scope
    };
    let (mut writer, mut facts) = narrowed.open(tool, signal, shared, headline);
    common.iter().chain(&blocks).for_each(|line| writer.line(line));
    if next < total {
        let later = text::plural((total - next) as u64, "later record");
        writer.line(&format!(
            "Folded: {later}; add \"offset\":{next} for the next, or narrow with from"
        ));
    }
    if index.is_partial() && searches.is_empty() && selection.trace.is_none() {
        for (&(service, signal), count) in &mut counts {
            let least = selection.level.unwrap_or_default();
            *count = match selection.template.map(|id| index.template(id)) {
                Some(_) if signal == Signal::Traces && least >= Level::Warn => *count,
                Some(template) => scope.count([template]),
                None => index.volume(signal, Some(service), least, scope.period),
            };
        }
    }
    let estimated = counts.values().any(|count| !count.is_exact);
    let counts = counts.into_iter().map(|(key, count)| (key, count.rounded()));
    let counts = counts.filter(|&(_, count)| count > 0);
    let mut largest: Vec<_> =
        counts.map(|((id, signal), count)| (index.name(id).to_owned(), signal, count)).collect();
    largest.sort_by_key(|&(.., count)| Reverse(count));
    let mut counts = BTreeMap::new();
    largest.iter().for_each(|&(_, signal, count)| *counts.entry(signal).or_default() += count);
    largest.truncate(LARGEST_COUNTS);
    let earliest = first.iter().find_map(|entry| entry.time());
    let range = earliest.zip(last).map(|(from, to)| TimeRange { from, to });
    facts.matches = Some(Matches { counts, range, largest, estimated });
    facts.highlights = blocks.iter().take(1).map(|block| Highlight::new(block, false)).collect();
    for signal in shown.iter().map(|entry| entry.template().signal) {
        let look = Examined { signal, service: scope.service.map(|id| index.name(id).to_owned()) };
        facts.looked.extend(Some(look).filter(|look| !facts.looked.contains(look)));
    }
    writer.finish(facts)
}

/// A failed span is an error, and so is a line without a level that reads like one.
fn worst_level(template: &Template) -> Level {
    match (template.signal, template.level) {
        (Signal::Traces, _) if template.failed > 0 => Level::Error,
        (Signal::Logs, Level::Unknown) if is_alarming(&template.text) => Level::Error,
        (_, level) => level,
    }
}

/// Takes out the fields that are the same in every record, and gives one line that states them.
fn take_common_fields(originals: &mut [Result<Original, Gone>]) -> Option<String> {
    let [Ok(first), others @ ..] = &*originals else { return None };
    let is_common = |field: &&(String, String)| {
        others.iter().all(|other| other.as_ref().is_ok_and(|other| other.fields.contains(field)))
    };
    let short =
        first.fields.iter().filter(|(key, value)| key.len() + value.len() <= COMMON_FIELD_BYTES);
    let common: Vec<_> = short.filter(is_common).take(MAX_COMMON_FIELDS).cloned().collect();
    if common.len() * others.len() < MIN_REPEATS_SAVED {
        return None;
    }
    for original in originals.iter_mut().flatten() {
        original.fields.retain(|field| !common.contains(field));
    }
    let pairs: Vec<_> = common.iter().map(|(key, value)| format!("{key}={value}")).collect();
    Some(format!("In every record: {}", text::one_line(&pairs.join(" "), usize::MAX)))
}

/// Where in a long record to start: at a byte, or at the first place from there that has a text.
#[derive(Debug, Clone, Copy, Default)]
pub struct Start<'t> {
    pub offset: usize,
    pub contains: Option<&'t str>,
}

/// One record exactly as its file has it, between its neighbours in that file.
pub fn open_record(
    scope: &Scope<'_>,
    pointer: Pointer,
    around: usize,
    start: Start,
) -> Result<View, Gone> {
    let entry = scope.index.find(pointer).ok_or(Gone)?;
    let original = scope.index.read(&[entry]).pop().ok_or(Gone)??;
    let (template, time) = (entry.template(), entry.time());
    let period = time.map_or(TimeRange::ALL, TimeRange::at);
    let scope = &Scope { service: Some(entry.service()), period, ..*scope };
    let file = text::one_line(scope.index.file_of(entry), 120);
    let (mut writer, facts) = scope.open(
        "records",
        template.signal,
        None,
        format!("{pointer} ({}) in {file}", template.id),
    );

    let (before, after) = scope.index.neighbours(entry, around.min(scope.tokens / 20));
    let room = if around == 0 { writer.room() } else { writer.room() * 3 / 5 };
    let own = raw_page(&original.raw, start, room);
    let side = writer.room().saturating_sub(own.iter().map(|line| cost(line)).sum()) / 2;
    let nearest = |entries: &[Entry<'_>]| {
        let blocks = blocks(scope, entries, scope.service, LEAST_RECORD_TOKENS.min(side));
        Writer::within(side, blocks.into_iter())
    };
    let (earlier, later) = (nearest(&before), nearest(&after));
    earlier.iter().rev().chain(&own).chain(&later).for_each(|line| writer.line(line));
    let folded = before.len() + after.len() - earlier.len() - later.len();
    if folded > 0 {
        writer.line(&format!(
            "Folded: {}; open the outermost pointer to go on",
            text::plural(folded as u64, "neighbour")
        ));
    }
    Ok(writer.finish(facts))
}

/// As much of a record as fits in `room`, under a heading, and with the way to the rest.
pub(super) fn raw_page(raw: &str, start: Start, room: usize) -> Vec<String> {
    /// For the heading and the last line.
    const FRAME_TOKENS: usize = 40;
    /// What leads up to a match is shown too.
    const LEAD_BYTES: usize = 200;
    let room = room.saturating_sub(FRAME_TOKENS).max(FRAME_TOKENS);
    let quoted = |part: &str| {
        part.lines().map(|line| format!("    > {}", text::sanitize(line))).collect::<Vec<_>>()
    };
    let fits = |part: &str| {
        part.len() <= room * CHARACTERS_PER_TOKEN * 2 && cost(&quoted(part).join("\n")) <= room
    };
    let mut heading = format!("Raw: {}", text::size(raw.len() as u64));
    let mut from = if fits(raw) { 0 } else { raw.floor_char_boundary(start.offset) };
    if let Some(sought) = start.contains.filter(|_| !fits(raw)) {
        match raw[from..].to_ascii_lowercase().find(&sought.to_ascii_lowercase()) {
            Some(at) => {
                from = raw.floor_char_boundary(from + at.saturating_sub(LEAD_BYTES.min(room)))
            }
            None => heading += &format!(", without {:?}", text::one_line(sought, 30)),
        }
    }
    let mut part = &raw[from..];
    while !fits(part) {
        part = text::prefix(part, part.len() * 7 / 8);
    }
    if from > 0 {
        heading += &format!(", from byte {from}");
    }
    let next = from + part.len();
    let rest = (next < raw.len()).then(|| {
        let left = text::size((raw.len() - next) as u64);
        format!("Folded: {left}; add \"offset\":{next} for the next")
    });
    [heading].into_iter().chain(quoted(part)).chain(rest).collect()
}

/// The points of metrics as they are, for `--raw`.
pub fn samples(scope: &Scope<'_>, query: Option<&str>, offset: usize) -> View {
    let clock = scope.clock(Signal::Metrics);
    let metrics = super::metrics::select(scope, query);
    let total: usize = metrics.iter().map(|metric| metric.within(scope.period).len()).sum();
    let headline = format!("{} from offset {offset}", text::plural(total as u64, "point"));
    let (mut writer, facts) = scope.open("metrics", Signal::Metrics, None, headline);
    let points = metrics.iter().flat_map(|metric| {
        metric.within(scope.period).iter().enumerate().map(move |point| (metric, point))
    });
    let lines =
        points.skip(offset).enumerate().map(|(shown, (metric, (position, &(time, value))))| {
            let point = format!("  {} {value}", clock.second(time));
            if shown > 0 && position > 0 {
                return point;
            }
            let labels: Vec<String> =
                metric.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
            format!(
                "{}\n{point}",
                text::one_line(&format!("{}{{{}}}", metric.name, labels.join(", ")), 300)
            )
        });
    let next = offset.saturating_add(lines.take_while(|line| writer.offer(line)).count());
    if next < total {
        writer.line(&format!(
            "Folded: {}; add \"offset\":{next} for the next",
            text::plural((total - next) as u64, "point")
        ));
    }
    writer.finish(facts)
}

/// Each record in at most `tokens`, its pointer first.
pub fn blocks(
    scope: &Scope<'_>,
    entries: &[Entry<'_>],
    shared: Option<ServiceId>,
    tokens: usize,
) -> Vec<String> {
    blocks_of(scope, entries, scope.index.read(entries), shared, tokens)
}

fn blocks_of(
    scope: &Scope<'_>,
    entries: &[Entry<'_>],
    originals: Vec<Result<Original, Gone>>,
    shared: Option<ServiceId>,
    tokens: usize,
) -> Vec<String> {
    let block = |(entry, original): (&Entry<'_>, Result<Original, Gone>)| {
        let template = entry.template();
        let time =
            entry.time().map(|time| format!("{} ", scope.clock(template.signal).milli(time)));
        let level = words::level(template.level);
        let label = scope.label(template.service, shared);
        let head = format!(
            "{} {}{} {level}{label}",
            entry.pointer(),
            time.unwrap_or_default(),
            template.id
        );
        let Ok(original) = original else { return format!("{head}({Gone})") };
        let mut notes = Vec::new();
        notes.extend(entry.is_span().then(|| text::millis(entry.millis())));
        notes.extend((entry.is_span() && entry.failed()).then(|| "FAILED".to_owned()));
        notes.extend(
            entry
                .trace()
                .filter(|_| entry.failed() || entry.is_span())
                .map(|trace| format!("trace {}", trace.name())),
        );
        let notes =
            if notes.is_empty() { String::new() } else { format!(" | {}", notes.join("; ")) };
        let left = tokens.saturating_sub(cost(&head) + cost(&notes));
        let body =
            fit(&original.summary(), if original.detail.is_empty() { left } else { left / 2 });
        let detail = quote(&original.detail, left.saturating_sub(cost(&body)));
        std::iter::once(format!("{head}{body}{notes}")).chain(detail).collect::<Vec<_>>().join("\n")
    };
    entries.iter().zip(originals).map(block).collect()
}

/// Each record in the form of a template's line, so that a view of few records reads like any other.
pub fn as_templates(scope: &Scope<'_>, entries: &[Entry<'_>], style: &Style) -> Vec<String> {
    let line = |(entry, original): (&Entry<'_>, Result<Original, Gone>)| {
        let template = entry.template();
        let time =
            entry.time().map(|time| format!("{} ", style.clock.milli(time))).unwrap_or_default();
        let text = original.map_or_else(
            |gone| format!("{} ({gone})", template.text),
            |original| original.summary(),
        );
        let (level, label) =
            (words::level(template.level), scope.label(template.service, style.shared));
        let error_type =
            entry.error_type().map(|name| format!("type {name}; ")).unwrap_or_default();
        let text = text::one_line(&text, style.width);
        let head = format!(
            "{} ×1 {time}{level}{label}{text} | {error_type}{}",
            template.id,
            entry.pointer()
        );
        std::iter::once(head)
            .chain(template.stack.iter().map(|line| continuation(line)))
            .collect::<Vec<_>>()
            .join("\n")
    };
    entries.iter().zip(scope.index.read(entries)).map(line).collect()
}

/// A further line of a record, marked so that it cannot pass for a line of the view.
pub fn continuation(line: &str) -> String {
    format!("    > {}", text::one_line(line, CONTINUATION_WIDTH))
}

/// The lines of `text` in at most `tokens`. A stack trace loses its frames before its messages.
fn quote(text: &str, tokens: usize) -> Vec<String> {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let mut order: Vec<usize> = (0..lines.len()).collect();
    let is_frame = |position: usize| lines[position].starts_with([' ', '\t']);
    order.sort_by_key(|&position| {
        u8::from(is_frame(position))
            + u8::from(position > 0 && is_frame(position) && is_frame(position - 1))
    });
    let (mut left, mut kept) = (tokens.saturating_sub(12), Vec::new());
    for position in order {
        let line = text::sanitize(text::prefix(
            lines[position].trim(),
            CONTINUATION_WIDTH.min(tokens * CHARACTERS_PER_TOKEN * 2),
        ));
        let line = format!("    > {line}");
        if cost(&line) > left {
            kept.extend(
                (kept.is_empty() && left > 8)
                    .then(|| (position, format!("    > {}", fit(lines[position], left - 4)))),
            );
            break;
        }
        left -= cost(&line);
        kept.push((position, line));
    }
    kept.sort_unstable();
    let more = (kept.len() < lines.len()).then(|| {
        format!("    and {}", text::plural((lines.len() - kept.len()) as u64, "more line"))
    });
    kept.into_iter().map(|(_, line)| line).chain(more).collect()
}

/// Outside text as one line of at most `tokens`.
fn fit(text: &str, tokens: usize) -> String {
    let mut width = tokens * CHARACTERS_PER_TOKEN * 2;
    loop {
        let line = text::one_line(text, width);
        if text::tokens(&line) <= tokens || width == 0 {
            return line;
        }
        width = width.min(line.len()) * 9 / 10;
    }
}
