//! Reads the operator's evidence: its most telling line, whose it is, and what error it names.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::Telemetry;
use cairn_core::error_words::is_alarming;
use cairn_core::facts::{Highlight, Observation};
use cairn_core::finding::Condition;
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::Entry;

/// An error is named near the start of its line.
const LINE_BYTES: usize = 1_000;
/// A stack trace says whose it is near its start.
const OPENING_LINES: usize = 200;
const ERROR_TYPES: usize = 4;

static ERROR_TYPE: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(
        r"(?-u)\b(?:[A-Z]\w+(?:Exception|Error)|OOMKilled|\w+BackOff|ECONN[A-Z]+|ETIMEDOUT)\b",
    )
});

/// An indexed record, given as the `text` that the evidence has after its pointer.
pub fn record(tools: &Telemetry, entry: Entry<'_>, text: &str) -> Observation {
    let service = tools.index.name(entry.service()).to_owned();
    let mut observation = read(Some(tools), text);
    let peer = entry.peer().map(|peer| tools.index.name(peer).to_owned());
    let named = || services_in(tools, &observation.quote).into_iter().find(|name| *name != service);
    let callee = peer.or(observation.callee.clone()).or_else(named);
    if observation.errors.is_empty() {
        observation.errors.extend(entry.error_type().map(str::to_owned));
    }
    Observation {
        quote: Highlight::new(&format!("{} {text}", entry.pointer()), false).quote,
        callee: callee.filter(|callee| *callee != service),
        service: Some(service),
        ..observation
    }
}

/// Any text: a stack trace, a file, what a command printed.
pub fn text(tools: Option<&Telemetry>, text: &str, when: Option<TimeRange>) -> Observation {
    let mut observation = Observation { when, ..read(tools, text) };
    let Some(tools) = tools else { return observation };
    let writers = |text: &str| {
        let mut named = services_in(tools, text);
        named.retain(|name| Some(name) != observation.callee.as_ref());
        named
    };
    let only = |names: BTreeSet<String>| names.first().cloned().filter(|_| names.len() == 1);
    let index = &tools.index;
    let error = observation.errors.first().map_or("", String::as_str);
    let logged = index.templates().iter().filter_map(|template| {
        let (period, _) = template.error_record(error)?;
        Some((index.name(template.service), period))
    });
    let opening = text.lines().take(OPENING_LINES).map(|line| text::prefix(line, LINE_BYTES));
    let service = (writers(&observation.quote).into_iter().next())
        .or_else(|| only(opening.flat_map(writers).collect()))
        .or_else(|| only(logged.clone().map(|(service, _)| service.to_owned()).collect()));
    // One type, such as IOException, stands for many errors, so its history says nothing of a specific one.
    let is_specific = observation.condition.is_some_and(Condition::is_definite);
    let own = logged.filter(|(name, _)| Some(*name) == service.as_deref() && !is_specific);
    observation.recurs = own.map(|(_, period)| period).reduce(TimeRange::join);
    Observation { service, ..observation }
}

/// What a text says by itself. Its most telling line names a reason, or else an error type.
fn read(tools: Option<&Telemetry>, text: &str) -> Observation {
    let lines = text.lines().map(|line| text::prefix(line.trim(), LINE_BYTES));
    let lines = lines.filter(|line| line.len() > 2);
    let troubled: Vec<_> = lines.clone().filter(|line| reports_trouble(line)).collect();
    let strength = |line: &&str| {
        let condition = Condition::of(line);
        (condition.map(Condition::is_definite), ERROR_TYPE.is_match(line))
    };
    let Some(lead) = troubled.iter().copied().rev().max_by_key(strength) else {
        let quote = Highlight::new(lines.clone().next().unwrap_or_default(), false).quote;
        return Observation { quote, ..Observation::default() };
    };
    let mut errors: Vec<String> = Vec::new();
    for found in [lead].iter().chain(&troubled).flat_map(|line| ERROR_TYPE.find_iter(line)) {
        if errors.len() < ERROR_TYPES && !errors.iter().any(|known| known == found.as_str()) {
            errors.push(found.as_str().to_owned());
        }
    }
    let callee = cairn_analysis::address(&lead.to_lowercase()).map(|address| {
        let known =
            tools.and_then(|tools| Some(tools.index.name(tools.index.service_at(&address.host)?)));
        known.map_or_else(|| address.entity().name, str::to_owned)
    });
    let (quote, condition) = (Highlight::new(lead, false).quote, Condition::of(lead));
    Observation { quote, is_error: true, callee, errors, condition, ..Observation::default() }
}

/// A frame of a stack, a setting such as `timeout: 30` and a line of level INFO report none.
fn reports_trouble(line: &str) -> bool {
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        text::pattern(r#"(?-u)^(?:at |File ")|\b(?:INFO|DEBUG)\b|level"?[=:] ?"?(?:info|debug)"#)
    });
    static SETTING: LazyLock<Regex> =
        LazyLock::new(|| text::pattern(r#"(?-u)[\w.-]+["']? ?[:=] ?["']?\d"#));
    (is_alarming(line) || Condition::of(line).is_some())
        && !HARMLESS.is_match(line)
        && (ERROR_TYPE.is_match(line) || {
            let rest = SETTING.replace_all(line, "");
            is_alarming(&rest) || Condition::of(&rest).is_some()
        })
}

/// The known services that a line names, also through a pod's name, in the line's order.
fn services_in(tools: &Telemetry, line: &str) -> Vec<String> {
    let inventory = &tools.inventory;
    let is_known = |name: &str| {
        inventory.services.contains_key(name) || inventory.objects.values().any(|own| own == name)
    };
    let service = |word: &str| {
        // `cart-5d8f7c9b6d-x2k4q` is a pod of cart, but `cart-db` is not cart.
        let stems = word.rmatch_indices('-').map(|(at, _)| word.split_at(at));
        let is_generated = |suffix: &str| {
            suffix.split('-').nth(1).is_some_and(|part| part.contains(|c: char| c.is_ascii_digit()))
        };
        let stems = stems.filter(|(_, suffix)| is_generated(suffix)).map(|(stem, _)| stem);
        [word].into_iter().chain(stems).find(|name| is_known(name)).map(str::to_owned)
    };
    let words = line.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_');
    words.filter(|word| !word.is_empty()).filter_map(service).collect()
}
