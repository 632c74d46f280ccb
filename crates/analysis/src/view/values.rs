//! What the values in a template's records say: their distributions, and the few that stand out.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::activity::Baseline;
use super::words::{self, Clock};
use super::{Scope, Writer};
use cairn_core::error_words::is_alarming;
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::{Accuracy, Count, Entries, Occurrences, Slot, Tally, Template};
use cairn_telemetry::mine::ValueKind;

/// A value is rare in at most one record of this many,
const RARITY: u64 = 50;
/// and if the slot's typical value is this many times as common.
const BESIDE_TYPICAL: u64 = 10;
/// With more rare or new values than this, a slot has a long tail, and none of them stands out.
const LONG_TAIL: usize = 3;
/// The largest number stands out at this many times the 99th percentile.
const OUTLIER_FACTOR: f64 = 10.0;
/// What a view has room to say of each of many templates.
const BRIEF_SLOTS: usize = 3;
const BRIEF_VALUES: usize = 3;
const MANY_VALUES: usize = 64;
const VALUE_WIDTH: usize = 60;
const CONSTANT_WIDTH: usize = 100;

/// Whether a slot describes the logger or the thread, and not what happened.
fn is_logger_metadata(slot: &Slot) -> bool {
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

/// The values of one template.
pub struct Values<'a> {
    template: &'a Template,
    /// Over all time, which decides what is rare or new.
    overall: Cow<'a, [Slot]>,
    /// In the scope's period, if that leaves out some records.
    narrowed: Option<Vec<Slot>>,
    /// The records in the period that were read, and those that the sources hold.
    records: u64,
    total: Count,
    /// The times of the records that were read whole, amid a sample, because they are unusual.
    unusual: BTreeSet<Nanos>,
}

/// A rare, new or extreme value, which is shown even under a routine template.
pub struct Standout {
    pub value: String,
    /// `error=signature_mismatch`
    pub pair: String,
    /// In the scope's period.
    pub count: String,
    pub reason: Reason,
    pub alarming: bool,
    pub line: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    New,
    Rare,
    Largest,
}

fn read_whole(entries: &Entries<'_>) -> BTreeSet<Nanos> {
    let sampled = entries.clone().filter(|entry| entry.weight() > 1.0);
    let sampled = sampled.filter_map(|entry| entry.time().map(TimeRange::at));
    let amid = (entries.max_weight() > 1.0).then(|| sampled.reduce(TimeRange::join)).flatten();
    let whole = amid.into_iter().flat_map(|amid| entries.within(amid));
    whole.filter(|entry| entry.weight() == 1.0).filter_map(|entry| entry.time()).collect()
}

impl<'a> Values<'a> {
    /// The values of each template. A lone one is counted again if it had more than the index keeps.
    pub fn of(scope: &Scope<'a>, templates: &[&'a Template]) -> Vec<Self> {
        let is_cut = |template: &Template| {
            !template.slots.is_empty() && (scope.entries(template).len() as u64) < template.count()
        };
        let cut: Vec<&Template> = templates.iter().copied().filter(|t| is_cut(t)).collect();
        let mut narrowed = scope.index.recount(&cut, scope.period).into_iter();
        let values = |&template: &&'a Template| {
            let overflowed = template.slots.iter().any(|s| s.holds_names() && !s.is_complete());
            let overall = match templates.len() == 1 && overflowed {
                true => scope.index.recount(&[template], TimeRange::ALL).concat().into(),
                false => Cow::from(&template.slots[..]),
            };
            let entries = scope.entries(template);
            let (records, narrowed) =
                (entries.len() as u64, is_cut(template).then(|| narrowed.next()));
            let (total, unusual) = (scope.count([template]), read_whole(&entries));
            Self { template, overall, narrowed: narrowed.flatten(), records, total, unusual }
        };
        templates.iter().map(values).collect()
    }

    fn slots(&self) -> &[Slot] {
        self.narrowed.as_deref().unwrap_or(&self.overall)
    }

    /// `412`, or `~412` for an estimate.
    fn count(&self, slot: &Slot, seen: &Occurrences) -> String {
        let (count, is_whole) = (seen.count, |time: Nanos| self.unusual.contains(&time));
        let weight = self.total.value / self.records as f64;
        let is_unusual = count <= self.unusual.len() as u64
            && seen.period().is_some_and(|seen| is_whole(seen.from) && is_whole(seen.to));
        match slot.accuracy {
            _ if is_unusual => format!("~{}", text::count(count)),
            _ if weight > 1.0 => words::estimate(count, count as f64 * weight),
            Accuracy::Exact => text::count(count),
            Accuracy::Approximate | Accuracy::Scaled => format!("~{}", text::count(count)),
        }
    }

    /// The alarming ones come first. In a template that is itself new, no value is.
    pub fn standouts(&self, baseline: &Baseline, is_new: bool, clock: Clock) -> Vec<Standout> {
        let slots = self
            .overall
            .iter()
            .filter(|slot| self.template.count() >= RARITY && !is_logger_metadata(slot));
        let mut found = Vec::new();
        for overall in slots {
            let Some(slot) = overall.among(self.slots()) else { continue };
            for (unusual, reason, alarming) in self.unusual(overall, baseline, is_new) {
                let tally = slot.tallies.iter().find(|tally| tally.value == unusual.value);
                found.extend(tally.map(|tally| {
                    (tally.seen.count, self.standout(slot, tally, reason, alarming, clock))
                }));
            }
            let is_outlier = slot.numbers.max()
                > OUTLIER_FACTOR * slot.numbers.quantile(0.99).max(1.0)
                && slot.tallies.len() > LONG_TAIL
                && slot.accuracy != Accuracy::Scaled;
            let largest = slot.largest.as_ref().filter(|_| is_outlier);
            found.extend(
                largest.map(|tally| (1, self.standout(slot, tally, Reason::Largest, false, clock))),
            );
        }
        found.sort_by_key(|(count, standout)| (!standout.alarming, standout.reason, *count));
        found.into_iter().map(|(_, standout)| standout).collect()
    }

    /// The rare and the new values of a slot, each with whether it is alarming.
    fn unusual<'s>(
        &self,
        slot: &'s Slot,
        baseline: &Baseline,
        is_new: bool,
    ) -> Vec<(&'s Tally, Reason, bool)> {
        let records = self.template.count();
        let mut below_half = slot.total / 2;
        let typical = slot.tallies.iter().map(|tally| tally.seen.count).find(|&count| {
            below_half = below_half.saturating_sub(count);
            below_half == 0
        });
        let is_scarce = |tally: &Tally| tally.seen.count * RARITY <= records;
        let is_rare = |tally: &Tally| {
            is_scarce(tally)
                && typical.is_some_and(|count| tally.seen.count * BESIDE_TYPICAL <= count)
        };
        let is_late = |tally: &Tally| {
            // One request writes a value several times, so not each record is a trial of its own.
            let trials = tally.seen.count as usize / 4;
            !is_new
                && tally
                    .seen
                    .period()
                    .is_some_and(|seen| baseline.is_late(seen.from, trials, false))
        };
        let few = |test: &dyn Fn(&Tally) -> bool| {
            slot.is_complete()
                && slot.tallies.iter().filter(|tally| test(tally)).nth(LONG_TAIL).is_none()
        };
        let (few_rare, few_late) = (few(&is_rare), few(&is_late));
        let is_category =
            slot.is_complete() && (slot.largest.is_none() || slot.tallies.len() <= LONG_TAIL);
        let is_name = slot.holds_names() || (is_category && slot.kind != ValueKind::Number);
        let judge = |tally: &'s Tally| {
            // Under a name like `error`, the usual value is a harmless one, and any other is not.
            let alarming = is_alarming(&tally.value)
                || is_server_error(slot, tally)
                || (is_category && typical > Some(1) && is_alarming(&slot.name));
            let is_odd_form = (slot.tallies.len() > 2 * LONG_TAIL || !slot.is_complete())
                && slot.like(tally).is_some_and(|mut like| like.nth(LONG_TAIL).is_none());
            let reason = if is_category && is_late(tally) && (alarming || (is_name && few_late)) {
                Reason::New
            } else if is_scarce(tally)
                && (alarming || is_odd_form || (is_name && few_rare && is_rare(tally)))
            {
                Reason::Rare
            } else {
                return None;
            };
            Some((tally, reason, alarming))
        };
        let minority = slot.tallies.iter().filter(|tally| tally.seen.count * 2 <= records);
        minority.rev().filter_map(judge).take(RARITY as usize).collect()
    }

    fn standout(
        &self,
        slot: &Slot,
        tally: &Tally,
        reason: Reason,
        alarming: bool,
        clock: Clock,
    ) -> Standout {
        let (pair, count) = (pair(slot, tally, CONSTANT_WIDTH), self.count(slot, &tally.seen));
        let of = words::count(self.total);
        let first = tally.seen.period().map(|period| clock.second(period.from));
        let (word, note) = match (reason, first) {
            (Reason::Largest, _) => ("largest", format!("p99 is {}", measured(slot, 0.99))),
            (Reason::New, Some(first)) => ("new", format!("×{count} of {of}; first at {first}")),
            (_, Some(first)) => ("rare", format!("×{count} of {of}; at {first}")),
            (_, None) => ("rare", format!("×{count} of {of}")),
        };
        let line = format!("    {word} {pair} | {note}; {}", tally.seen.pointer);
        Standout {
            value: text::one_line(&tally.value, VALUE_WIDTH),
            pair,
            count,
            reason,
            alarming,
            line,
        }
    }

    /// The most informative values in one line, without the pairs that the view has `said` for all.
    pub fn in_brief(&self, said: &[String]) -> Option<String> {
        let is_informative = |slot: &&Slot| match slot.tallies.as_slice() {
            [only] if slot.is_complete() => {
                !self.template.shown_text().contains(&*only.value)
                    && !said.contains(&pair(slot, only, CONSTANT_WIDTH))
            }
            [top, ..]
                if top.seen.count * 5 >= slot.total && slot.total > slot.tallies.len() as u64 =>
            {
                true
            }
            _ => slot.largest.is_some() && slot.kind != ValueKind::Number,
        };
        let mut slots: Vec<&Slot> = self
            .slots()
            .iter()
            .filter(|slot| !is_logger_metadata(slot))
            .filter(is_informative)
            .collect();
        slots.sort_by_key(|slot| {
            let is_opaque =
                matches!(slot.kind, ValueKind::Number | ValueKind::Id | ValueKind::Time);
            (!is_alarming(&slot.name), slot.is_field, is_opaque)
        });
        let parts = slots.iter().filter_map(|slot| self.distribution(slot, BRIEF_VALUES));
        let parts: Vec<String> = parts.take(BRIEF_SLOTS).collect();
        (!parts.is_empty()).then(|| format!("    {}", parts.join("; ")))
    }

    /// A line for each slot, as many as fit in `room`.
    pub fn in_full(&self, room: usize) -> Vec<String> {
        /// About what one value with its count costs.
        const VALUE_TOKENS: usize = 16;
        let mut slots: Vec<&Slot> = self.slots().iter().collect();
        let most = (room / VALUE_TOKENS / slots.len().max(1)).clamp(BRIEF_VALUES, 30);
        slots.sort_by_key(|slot| (!is_alarming(&slot.name), slot.is_field));
        let all = slots.iter().filter_map(|slot| self.distribution(slot, most));
        let all: Vec<String> = all.map(|line| format!("    {line}")).collect();
        let mut lines = Writer::within(room.saturating_sub(VALUE_TOKENS), all.iter().cloned());
        if lines.len() < all.len() || self.template.lost_values {
            lines.push("    more values are in the records".to_owned());
        }
        lines
    }

    fn distribution(&self, slot: &Slot, most: usize) -> Option<String> {
        let name = text::one_line(&slot.name, 40);
        let few = slot.is_complete() && slot.tallies.len() <= most.min(8);
        let is_numeric = !few && slot.numbers.count() * 2 > slot.total;
        if let Some(largest) = slot.largest.as_ref().filter(|_| is_numeric) {
            let largest = text::one_line(&largest.value, VALUE_WIDTH);
            let name =
                if slot.accuracy == Accuracy::Scaled { name + " over all time" } else { name };
            let (median, p99) = (measured(slot, 0.5), measured(slot, 0.99));
            return Some(match slot.numbers.min() {
                least @ ..0.0 => format!("{name}: {}..{largest}", text::number(least)),
                _ => format!("{name}: median {median}, p99 {p99}, max {largest}"),
            });
        }
        let top = slot.tallies.first()?;
        if top.seen.count == self.records {
            return Some(pair(slot, top, CONSTANT_WIDTH));
        }
        let are_ids =
            top.seen.count == 1 && slot.tallies.len() > BRIEF_VALUES && slot.kind == ValueKind::Id;
        let are_many = !slot.is_complete() || slot.tallies.len() > MANY_VALUES;
        if are_ids || (are_many && top.seen.count * 20 < slot.total) {
            return Some(format!(
                "{name}: many values, like {}",
                text::one_line(&top.value, VALUE_WIDTH)
            ));
        }
        let counted = |Tally { value, seen, .. }: &Tally| {
            format!("{} ({})", text::one_line(value, VALUE_WIDTH), self.count(slot, seen))
        };
        let mut parts: Vec<String> = slot.tallies.iter().take(most).map(counted).collect();
        match slot.tallies.len().saturating_sub(most) {
            _ if are_many => parts.push("many more".to_owned()),
            0 => {}
            more => parts.push(format!("{more} more")),
        }
        Some(format!("{name}: {}", parts.join(", ")))
    }
}

/// The pairs that every record of every one of the templates has.
pub fn common(templates: &[&Template]) -> Vec<String> {
    let constants = |template: &Template| -> Vec<String> {
        let fields =
            template.slots.iter().filter(|slot| slot.is_field && !is_logger_metadata(slot));
        let constant = |slot: &Slot| {
            let only = slot.tallies.first().filter(|top| top.seen.count == template.count())?;
            Some(pair(slot, only, CONSTANT_WIDTH))
        };
        fields.filter_map(constant).collect()
    };
    let [first, others @ ..] = templates else { return Vec::new() };
    let mut common = constants(first);
    common.retain(|pair| others.iter().all(|template| constants(template).contains(pair)));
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
