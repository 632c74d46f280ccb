//! What a note keeps of a result: one sentence, and the few lines that a verdict may need to quote.

use super::case::Case;
use super::look::{Look, View};
use cairn_analysis::compare::Kind;
use cairn_analysis::view::changes::{Line, Tag};
use cairn_core::text;

/// Starts each line that a note copies from a result.
pub const KEPT: &str = "> ";
pub const UNREAD: &str = "could not be read";
pub const SERVICES: &str = "Services: ";

const LINES: usize = 3;
const TEXT_BYTES: usize = 170;
/// With this much of its lists, a note stays within the host's limit.
const LIST_BYTES: usize = 2_500;
/// The words by which views mark a change.
const FLAGS: [&str; 11] =
    ["NEW", "BURST", "UP", "GONE", "FAILING", "FAILED", "SLOW", "ROSE", "FELL", "GROWING", "SPIKE"];

pub fn of(look: &Look, result: &str) -> String {
    let (head, body) = result.split_once('\n').unwrap_or((result, ""));
    let coverage = text::one_line(head.split_once(": ").map_or(head, |(_, rest)| rest), 120);
    let lines = || body.lines().filter(|line| !line.starts_with("Folded"));
    let (gist, kept): (String, Vec<String>) = match look {
        Look::Overview => (coverage, overview(body)),
        Look::Changes => changes(body),
        Look::Reread(_, service) => {
            let is_about = |line: &Line| {
                matches!(line.tag, Tag::Symptom | Tag::Effect | Tag::Aside)
                    && line.about().0 == service
            };
            let about = result.lines().filter_map(Line::parse).filter(is_about).map(brief);
            counted(about.take(LINES).collect(), "no change is listed")
        }
        Look::View(View::Events, _) => {
            let events: Vec<_> = lines().filter(|line| line.contains(" | ")).collect();
            counted(worst_first(events).take(LINES).map(excerpt).collect(), "there are none")
        }
        Look::View(view, service) => {
            let is_error = |line: &str| service.is_none() && *view == View::Logs && is_severe(line);
            let notable = lines().filter(|line| is_flagged(line) || is_error(line)).collect();
            let most = if *view == View::Edges { 2 * LINES } else { LINES };
            let none =
                if coverage.starts_with("no ") { "there are none" } else { "nothing changed" };
            counted(worst_first(notable).take(most).map(excerpt).collect(), none)
        }
        Look::Trace(_) => trace(body, coverage),
        Look::Records(..) => (coverage, record(body)),
        Look::Runbook(_) => ("loaded, and followed from here on".to_owned(), Vec::new()),
        Look::Pointer(_) => {
            ("shown to the operator".to_owned(), result.lines().take(4 * LINES).map(cut).collect())
        }
    };
    kept.iter().fold(format!("{gist}."), |note, line| format!("{note}\n{KEPT}{line}"))
}

pub fn unread(reason: &str) -> String {
    format!("{UNREAD} ({})", text::one_line(reason, 160))
}

fn counted(lines: Vec<String>, none: &str) -> (String, Vec<String>) {
    (if lines.is_empty() { none } else { "what stands out" }.to_owned(), lines)
}

/// The gaps, for the verdict, and the services' names, to know them when the operator says one.
fn overview(body: &str) -> Vec<String> {
    let within = |items: Vec<String>| {
        let mut bytes = 0;
        let fits = move |item: &String| {
            bytes += item.len();
            bytes <= LIST_BYTES
        };
        items.into_iter().take_while(fits).collect::<Vec<_>>()
    };
    let gaps = body.lines().filter(|line| line.starts_with("Gap: ")).map(cut);
    let listed = body.lines().filter_map(|line| Some(line.strip_prefix("  ")?.split_once(": ")?.0));
    let folded = body.lines().filter_map(|line| line.strip_prefix("Folded: ")?.split_once(": "));
    let folded = folded.flat_map(|(_, names)| names.split(';').take(1).flat_map(|n| n.split(", ")));
    let names = within(listed.chain(folded).map(str::to_owned).collect());
    let mut kept = within(gaps.collect());
    kept.extend((!names.is_empty()).then(|| format!("{SERVICES}{}", names.join(", "))));
    kept
}

/// The frame, the first suspect with its signs and edges, and the best sign of each runner-up.
fn changes(body: &str) -> (String, Vec<String>) {
    let (mut suspects, mut signs, mut kept) = (0, 0, Vec::new());
    for line in body.lines().filter_map(Line::parse) {
        match line.tag {
            Tag::Suspect | Tag::Lead => (suspects, signs) = (suspects + 1, 0),
            Tag::Sign => signs += 1,
            _ => {}
        }
        match line.tag {
            Tag::Suspect | Tag::Lead | Tag::Sign if suspects > LINES => {}
            Tag::Sign if suspects == 1 && signs <= LINES => kept.push(line.to_string()),
            Tag::Sign if signs > if suspects == 1 { 5 } else { 1 } => {}
            Tag::Effect if line.kind() != Some(Kind::Retries) => {}
            Tag::Aside if line.kind() != Some(Kind::Deploy) => {}
            Tag::Edge => kept.push(line.to_string()),
            Tag::Symptom if suspects == 0 => kept.push(line.to_string()),
            _ => kept.push(brief(line)),
        }
    }
    let case = Case::of(kept.iter().map(String::as_str));
    let gist = match case.suspects.first() {
        Some(first) if first.is_strong => format!("the blame falls on {}", first.service),
        Some(first) => format!("no clear cause; {} is only a weak lead", first.service),
        None if case.was_compared() => "nothing stands out".to_owned(),
        None => format!("{UNREAD} as a comparison"),
    };
    (gist, kept)
}

/// A line of `changes` without its pointers.
fn brief(mut line: Line) -> String {
    let pointers = ["template ", "record ", "trace "];
    line.remarks.retain(|remark| !pointers.iter().any(|word| remark.starts_with(word)));
    line.to_string()
}

/// The deepest span that failed, or else the one that spent the most time itself.
fn trace(body: &str, coverage: String) -> (String, Vec<String>) {
    let depth = |line: &&str| line.len() - line.trim_start().len();
    let own_seconds = |line: &&str| {
        let (_, own) = remarks(line).split_once("self ")?;
        let (number, unit) = own.split(';').next()?.split_once(' ')?;
        let units = [("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("min", 60.0)];
        Some(number.parse::<f64>().ok()? * units.iter().find(|known| known.0 == unit)?.1)
    };
    let timed = body.lines().filter_map(|line| Some((own_seconds(&line)?, line)));
    let slowest = timed.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, line)| line);
    match (body.lines().filter(|line| is_flagged(line)).max_by_key(depth), slowest) {
        (Some(failed), _) => ("the deepest span that failed".to_owned(), vec![excerpt(failed)]),
        (_, Some(slow)) => ("the span with the most self time".to_owned(), vec![excerpt(slow)]),
        _ => (coverage, Vec::new()),
    }
}

/// The first record, and the innermost cause in its stack trace.
fn record(body: &str) -> Vec<String> {
    let mut lines = body.lines().skip_while(|line| !line.starts_with('f'));
    let Some((_pointer, first)) = lines.next().and_then(|line| line.split_once(' ')) else {
        return Vec::new();
    };
    let detail = lines.map_while(|line| line.trim_start().strip_prefix('>')).map(str::trim);
    let is_cause = |line: &&str| {
        let name = line.trim_start_matches("Caused by: ").split([':', ' ']).next();
        name.is_some_and(|name| {
            ["Exception", "Error", "panic"].iter().any(|end| name.ends_with(end))
        })
    };
    [first].into_iter().chain(detail.filter(is_cause).last()).map(cut).collect()
}

/// What a view says of a line, as against the outside text before it.
pub fn remarks(line: &str) -> &str {
    line.rsplit_once(" | ").map_or("", |(_, remarks)| remarks)
}

pub fn is_flagged(line: &str) -> bool {
    remarks(line).split([' ', ';']).any(|word| FLAGS.contains(&word))
}

fn is_severe(line: &str) -> bool {
    line.split(' ').take(5).any(|word| matches!(word, "ERROR" | "FATAL"))
}

/// The view's own order, but errors and warnings before the rest.
fn worst_first(mut lines: Vec<&str>) -> impl Iterator<Item = &str> {
    let is_warning = |line: &str| line.split(' ').take(5).any(|word| word == "WARN");
    lines.sort_by_key(|line| (!is_severe(line), !is_warning(line)));
    lines.into_iter()
}

/// A view's line without the pointers at its end. Up to any `…` it is still an exact quote.
fn excerpt(line: &str) -> String {
    let (text, remarks) = line.trim().rsplit_once(" | ").unwrap_or((line.trim(), ""));
    let is_pointer = |remark: &&str| remark.starts_with("trace ") || remark.contains('~');
    let remarks: Vec<_> = remarks.split_terminator("; ").take_while(|r| !is_pointer(r)).collect();
    if remarks.is_empty() { cut(text) } else { format!("{} | {}", cut(text), remarks.join("; ")) }
}

fn cut(text: &str) -> String {
    let head = text::prefix(text, TEXT_BYTES);
    if head.len() == text.len() { head.to_owned() } else { format!("{head}…") }
}

/// The part of a kept line that stands in its result exactly so.
pub fn quote(kept: &str) -> &str {
    let whole = kept.split_once("… | ").map_or(kept, |(text, _)| text);
    whole.trim_end_matches('…').trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_from_a_note_stands_in_the_result() {
        let long = "é".repeat(200);
        let result = format!(
            "log_patterns: all\nt1 ×9 INFO fine | steady\n\
             t2 ×4 ERROR {long} | NEW since 14:06:11; type Oops; first f1:2~aaaaa\n\
             t3 ×2 WARN short | UP 5× since 14:06:12; first f1:3~bbbbb\n"
        );
        let note = of(&View::Logs.of("cart"), &result);
        let kept: Vec<_> = note.lines().filter_map(|line| line.strip_prefix(KEPT)).collect();
        assert_eq!(kept.len(), 2);
        assert!(kept.iter().all(|line| result.contains(quote(line))), "{kept:?}");
        assert!(note.contains("type Oops") && !note.contains("f1:"));
    }

    #[test]
    fn a_message_that_shouts_a_flag_is_not_a_change() {
        assert!(!is_flagged("t1 ×9 INFO x | NEW since 14:00:00 | steady"));
    }
}
