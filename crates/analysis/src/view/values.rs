//! What the values in a template's records say: their distributions, and the few that stand out.

use super::activity::Backdrop;
use super::words::Clock;
use super::{Scope, Writer};
use cairn_core::error_words::is_alarming;
use cairn_core::text;
use cairn_telemetry::index::{Slot, Tally, Template};
use cairn_telemetry::mine::ValueKind;

/// A value is rare in at most one record of this many.
const RARITY: u64 = 50;
/// With more rare values than this, a slot has a long tail, and none of them is news.
const LONG_TAIL: usize = 3;
/// The largest number stands out at this many times the 99th percentile.
const OUTLIER_FACTOR: f64 = 10.0;
/// What a view has room to say of each of many templates.
const BRIEF_SLOTS: usize = 3;
const BRIEF_VALUES: usize = 3;
const VALUE_WIDTH: usize = 60;
const CONSTANT_WIDTH: usize = 100;

/// Whether a slot says how a record was written rather than what happened.
fn is_plumbing(slot: &Slot) -> bool {
    const NAMES: [&str; 13] = [
        "logger",
        "logger_name",
        "thread",
        "thread_name",
        "caller",
        "context",
        "pid",
        "tid",
        "stream",
        "trace_id",
        "span_id",
        "HTTP/",
        "exception",
    ];
    NAMES.iter().any(|name| slot.name.eq_ignore_ascii_case(name))
}

/// A value that a reader should see even if the template is otherwise dull.
pub struct Standout<'a> {
    slot: &'a Slot,
    pub tally: &'a Tally,
    pub reason: Reason,
    pub alarming: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Rare,
    Largest,
    New,
}

impl Standout<'_> {
    /// `error=signature_mismatch`
    pub fn pair(&self) -> String {
        pair(self.slot, self.tally, CONSTANT_WIDTH)
    }

    pub fn line(&self, of: usize, clock: Clock) -> String {
        let share =
            format!("×{} of {}", text::count(self.tally.seen.count), text::count(of as u64));
        let first = self.tally.seen.period().map(|period| clock.second(period.from));
        let (word, note) = match (self.reason, first) {
            (Reason::Largest, _) => ("largest", format!("p99 is {}", measured(self.slot, 0.99))),
            (Reason::New, Some(first)) => ("new", format!("{share}; since {first}")),
            (_, Some(first)) => ("rare", format!("{share}; at {first}")),
            (_, None) => ("rare", share),
        };
        format!("    {word} {} | {note}; {}", self.pair(), self.tally.seen.pointer)
    }
}

/// The alarming ones come first.
pub fn standouts<'a>(
    scope: &Scope<'_>,
    template: &'a Template,
    backdrop: &Backdrop<'_>,
    is_new: bool,
) -> Vec<Standout<'a>> {
    let records = template.count();
    let mut found = Vec::new();
    for slot in template.slots.iter().filter(|slot| records >= RARITY && !is_plumbing(slot)) {
        let is_rare = |tally: &Tally| tally.seen.count * RARITY <= records;
        let settled =
            slot.is_complete() && (slot.largest.is_none() || slot.tallies.len() <= LONG_TAIL);
        let short_tail = slot.tallies.iter().filter(|tally| is_rare(tally)).count() <= LONG_TAIL;
        // Under a name like `error`, the usual value is a harmless one, and any other is not.
        let is_usual = |tally: &Tally| tally.seen.count * 2 > records;
        for tally in slot.tallies.iter().filter(|tally| {
            (settled || is_rare(tally)) && !is_usual(tally) && tally.seen.touches(scope.period)
        }) {
            let alarming = is_alarming(&tally.value)
                || is_server_error(slot, tally)
                || (settled && is_alarming(&slot.name));
            let late = |first| backdrop.is_late(first, tally.seen.count as f64 / 4.0, false);
            let names_something = !matches!(
                slot.kind,
                ValueKind::Number | ValueKind::Id | ValueKind::Time | ValueKind::Object
            );
            let reason = if settled
                && !is_new
                && (alarming || names_something)
                && tally.seen.period().is_some_and(|period| late(period.from))
            {
                Reason::New
            } else if is_rare(tally) && (alarming || (settled && short_tail && names_something)) {
                Reason::Rare
            } else {
                continue;
            };
            found.push(Standout { slot, tally, reason, alarming });
        }
        let stands_out = slot.numbers.max() > OUTLIER_FACTOR * slot.numbers.quantile(0.99).max(1.0);
        let largest = slot
            .largest
            .as_ref()
            .filter(|tally| stands_out && !settled && tally.seen.touches(scope.period));
        found.extend(largest.map(|tally| Standout {
            slot,
            tally,
            reason: Reason::Largest,
            alarming: false,
        }));
    }
    found.sort_by_key(|standout| {
        (!standout.alarming, standout.reason != Reason::New, standout.tally.seen.count)
    });
    found
}

/// The most telling values in one line, leaving out the pairs that the view has said once for all.
pub fn in_brief(scope: &Scope<'_>, template: &Template, said: &[String]) -> Option<String> {
    let telling = |slot: &&Slot| match slot.tallies.as_slice() {
        [only] if slot.is_complete() => {
            !template.shown_text().contains(&*only.value)
                && !said.contains(&pair(slot, only, CONSTANT_WIDTH))
        }
        [top, ..] if top.seen.count * 5 >= slot.total && slot.total > slot.tallies.len() as u64 => {
            true
        }
        _ => slot.largest.is_some() && slot.kind != ValueKind::Number,
    };
    let mut slots: Vec<&Slot> =
        template.slots.iter().filter(|slot| !is_plumbing(slot)).filter(telling).collect();
    slots.sort_by_key(|slot| {
        (
            !is_alarming(&slot.name),
            slot.is_field,
            matches!(slot.kind, ValueKind::Number | ValueKind::Id | ValueKind::Time),
        )
    });
    let parts: Vec<String> = slots
        .iter()
        .filter_map(|slot| distribution(scope, template, slot, BRIEF_VALUES))
        .take(BRIEF_SLOTS)
        .collect();
    (!parts.is_empty()).then(|| format!("    {}", parts.join("; ")))
}

/// A line for each slot, as many as fit in `room`.
pub fn in_full(scope: &Scope<'_>, template: &Template, room: usize) -> Vec<String> {
    /// About what one value with its count costs.
    const VALUE_TOKENS: usize = 16;
    let most = (room / VALUE_TOKENS / template.slots.len().max(1)).clamp(BRIEF_VALUES, 30);
    let mut slots: Vec<&Slot> = template.slots.iter().collect();
    slots.sort_by_key(|slot| (!is_alarming(&slot.name), slot.is_field));
    let all: Vec<String> = slots
        .iter()
        .filter_map(|slot| distribution(scope, template, slot, most))
        .map(|line| format!("    {line}"))
        .collect();
    let mut lines = Writer::within(room.saturating_sub(VALUE_TOKENS), all.iter().cloned());
    if lines.len() < all.len() || template.lost_values {
        lines.push("    more values are in the records".to_owned());
    }
    lines
}

/// The pairs that every record of every one of the templates has.
pub fn common(templates: &[&Template]) -> Vec<String> {
    let constants = |template: &Template| -> Vec<String> {
        let constant = |slot: &Slot| match slot.tallies.as_slice() {
            [only]
                if slot.is_field && !is_plumbing(slot) && only.seen.count == template.count() =>
            {
                Some(pair(slot, only, CONSTANT_WIDTH))
            }
            _ => None,
        };
        template.slots.iter().filter_map(constant).collect()
    };
    let [first, others @ ..] = templates else { return Vec::new() };
    let mut common = constants(first);
    for template in others {
        if common.is_empty() {
            break;
        }
        let own = constants(template);
        common.retain(|pair| own.contains(pair));
    }
    common
}

fn is_server_error(slot: &Slot, tally: &Tally) -> bool {
    slot.kind == ValueKind::Status && matches!(tally.value.parse(), Ok(500..600))
}

fn pair(slot: &Slot, tally: &Tally, width: usize) -> String {
    format!("{}={}", text::one_line(&slot.name, 40), text::one_line(&tally.value, width))
}

fn measured(slot: &Slot, share: f64) -> String {
    let value = slot.numbers.quantile(share);
    let has_unit =
        slot.largest.as_ref().is_some_and(|tally| tally.value.ends_with(char::is_alphabetic));
    match slot.kind {
        ValueKind::Duration if has_unit => text::millis(value),
        ValueKind::Size if has_unit => text::size(value as u64),
        _ => text::number(value),
    }
}

fn distribution(
    scope: &Scope<'_>,
    template: &Template,
    slot: &Slot,
    most: usize,
) -> Option<String> {
    let name = text::one_line(&slot.name, 40);
    let few = slot.is_complete() && slot.tallies.len() <= most.min(8);
    if let Some(largest) =
        slot.largest.as_ref().filter(|_| !few && slot.numbers.count() * 2 > slot.total)
    {
        let largest = text::one_line(&largest.value, VALUE_WIDTH);
        return Some(match slot.numbers.min() {
            least @ ..0.0 => format!("{name}: {}..{largest}", text::number(least)),
            _ => format!(
                "{name}: median {}, p99 {}, max {largest}",
                measured(slot, 0.5),
                measured(slot, 0.99)
            ),
        });
    }
    let tallies: Vec<&Tally> =
        slot.tallies.iter().filter(|tally| tally.seen.touches(scope.period)).collect();
    let values = |count: usize| {
        tallies
            .iter()
            .take(count)
            .map(|tally| (text::one_line(&tally.value, VALUE_WIDTH), tally.seen.count))
    };
    let top = tallies.first()?;
    if top.seen.count == template.count() {
        return Some(pair(slot, top, CONSTANT_WIDTH));
    }
    if top.seen.count == 1 && tallies.len() > BRIEF_VALUES && slot.kind == ValueKind::Id
        || !slot.is_complete() && top.seen.count * 20 < slot.total
    {
        return Some(format!(
            "{name}: many values, like {}",
            text::one_line(&top.value, VALUE_WIDTH)
        ));
    }
    let mut parts: Vec<String> =
        values(most).map(|(value, count)| format!("{value} ({})", text::count(count))).collect();
    match tallies.len().saturating_sub(most) {
        _ if !slot.is_complete() => parts.push("many more".to_owned()),
        0 => {}
        more => parts.push(format!("{more} more")),
    }
    Some(format!("{name}: {}", parts.join(", ")))
}
