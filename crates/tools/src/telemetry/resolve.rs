//! From the names and times that a model wrote to what the index holds. A miss says what is near.

use jiff::civil::Time;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::args::Filter;
use crate::ToolError;
use cairn_analysis::view::{Scope, words};
use cairn_core::facts::Signal;
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::{Index, ServiceId, Template, TemplateId, Trace};
use cairn_telemetry::record::{Level, TraceId};

const SUGGESTIONS: usize = 5;
/// A shorter start of a trace's id is likelier a slip than an abbreviation.
const LEAST_TRACE_DIGITS: usize = 6;
const AROUND_A_MOMENT_SECONDS: i64 = 300;
const SECOND: i64 = 1_000_000_000;

/// Models fill optional arguments with an empty text or a star, and mean nothing by it.
pub fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().map(str::trim).filter(|text| !text.is_empty() && *text != "*")
}

/// Narrows a scope by a call's filter. Small models give the time of the trouble as both `from`
/// and `to`. No change shows within one second, so that is taken as the minutes around it.
pub fn scope<'a>(
    whole: Scope<'a>,
    filter: &Filter,
    signal: Signal,
) -> Result<Scope<'a>, ToolError> {
    let scope = exact_scope(whole, filter, signal)?;
    let is_moment = given(&filter.from).is_some() && given(&filter.from) == given(&filter.to);
    let (at, margin) = (scope.period.from.0, AROUND_A_MOMENT_SECONDS * SECOND);
    let around =
        TimeRange { from: Nanos(at.saturating_sub(margin)), to: Nanos(at.saturating_add(margin)) };
    Ok(if is_moment { Scope { period: around, ..scope } } else { scope })
}

/// Bare times are read against the time that `signal` covers.
pub fn exact_scope<'a>(
    whole: Scope<'a>,
    filter: &Filter,
    signal: Signal,
) -> Result<Scope<'a>, ToolError> {
    let service = given(&filter.service).map(|name| recorded(&whole, name)).transpose()?;
    let instant = |text| time(&whole, signal, text);
    let from = given(&filter.from)
        .map(instant)
        .transpose()?
        .map_or(TimeRange::ALL.from, |named| named.from);
    let to =
        given(&filter.to).map(instant).transpose()?.map_or(TimeRange::ALL.to, |named| named.to);
    if from > to {
        let (from, to) = (Timestamp::from(from), Timestamp::from(to));
        return Err(ToolError(format!(
            "from ({from}) is after to ({to}). Swap them, or give their dates"
        )));
    }
    Ok(Scope { service, period: TimeRange { from, to }, ..whole })
}

/// The instants that a time names. Views cut times to the second, so `to` takes in all of its second.
pub fn time(scope: &Scope<'_>, signal: Signal, text: &str) -> Result<TimeRange, ToolError> {
    let bare = text.trim_end_matches(['Z', 'z']).trim_end_matches("UTC").trim_end();
    let padded =
        if bare.as_bytes().get(1) == Some(&b':') { format!("0{bare}") } else { bare.to_owned() };
    let time_of_day = padded
        .parse::<Time>()
        .ok()
        .filter(|_| padded.as_bytes().get(2) == Some(&b':') && !padded.contains(['+', '-']));
    let from = match time_of_day {
        Some(time) => on_the_day(scope, signal, time),
        None => cairn_telemetry::time::parse(text),
    };
    let from = from.ok_or_else(|| {
        let data = scope
            .index
            .period()
            .map_or("has no times".to_owned(), |data| format!("covers {}", words::dated(data)));
        ToolError(format!(
            "{:?} is no time. Write 14:02:11 or 2025-03-04T14:02:11Z; the data {data}",
            text::one_line(text, 40)
        ))
    })?;
    let unit = [SECOND, SECOND / 1000, 1].into_iter().find(|unit| from.0 % unit == 0).unwrap_or(1);
    Ok(TimeRange { from, to: Nanos(from.0.saturating_add(unit - 1)) })
}

/// Of the days around the trouble, or around the end of the data, the one that puts `time` nearest.
fn on_the_day(scope: &Scope<'_>, signal: Signal, time: Time) -> Option<Nanos> {
    let data = scope.index.period_of(signal).or(scope.index.period())?;
    let reference = scope.at.filter(|&at| data.contains(at)).unwrap_or(data.to);
    let same_day = Offset::UTC
        .to_timestamp(Offset::UTC.to_datetime(reference.into()).date().to_datetime(time))
        .ok()?;
    if data.is_one_day() {
        return Some(same_day.into());
    }
    let days = [-24, 0, 24]
        .into_iter()
        .filter_map(|hours| same_day.checked_add(SignedDuration::from_hours(hours)).ok());
    days.map(Nanos::from).min_by_key(|time| time.0.abs_diff(reference.0))
}

pub fn level(name: &str) -> Result<Level, ToolError> {
    let advice = "give debug, info, warn, error or fatal";
    Level::from_value(name).ok_or_else(|| unknown("level", name, Vec::new(), advice))
}

/// A service that has records. A workload that only the cluster knows is no slip of spelling.
fn recorded(scope: &Scope<'_>, name: &str) -> Result<ServiceId, ToolError> {
    service(scope.index, name).map_err(|error| {
        match scope.cluster.objects().iter().any(|object| object.name() == name) {
            true => ToolError(format!("{name} has no records; objects shows its state and events")),
            false => error,
        }
    })
}

pub fn service(index: &Index, name: &str) -> Result<ServiceId, ToolError> {
    let same_letters =
        || index.services().find(|&service| index.name(service).eq_ignore_ascii_case(name));
    index.service(name).or_else(same_letters).or_else(|| index.service_at(name)).ok_or_else(|| {
        let names = index.services().map(|service| index.name(service).to_owned());
        unknown("service", name, nearest(name, names), "overview lists them all")
    })
}

/// A template by its id, or by text that only one template has.
pub fn template(scope: &Scope<'_>, name: &str) -> Result<TemplateId, ToolError> {
    let templates = scope.index.templates();
    // A broad line is headed `t12+3`.
    let number = name
        .trim_start_matches(['t', 'T'])
        .split('+')
        .next()
        .and_then(|digits| digits.parse::<u32>().ok());
    if let Some(number) = number {
        let template = scope.index.template_numbered(number).map_err(|why| {
            ToolError(format!(
                "t{number} {why}. log_patterns and span_patterns give the present ids"
            ))
        })?;
        if let Some(asked) = scope.service.filter(|asked| *asked != template.service) {
            let (owner, asked) = (scope.index.name(template.service), scope.index.name(asked));
            return Err(ToolError(format!(
                "{name} belongs to {owner}, not to {asked}. Leave out template or service"
            )));
        }
        return Ok(template.id);
    }
    let candidates = || {
        templates
            .iter()
            .filter(|template| scope.service.is_none_or(|service| service == template.service))
    };
    let describe =
        |template: &Template| format!("{} {}", template.id, text::one_line(&template.text, 50));
    let found: Vec<&Template> =
        candidates().filter(|template| template.text.contains(name)).collect();
    let near = match found[..] {
        [only] => return Ok(only.id),
        [] => nearest(name, candidates().map(describe)),
        _ => found.into_iter().take(SUGGESTIONS).map(describe).collect(),
    };
    Err(unknown("template", name, near, "give an id like t12, or use records with contains"))
}

/// A trace by its id, or by the start of its id.
pub fn trace<'a>(index: &'a Index, name: &str) -> Result<Trace<'a>, ToolError> {
    let digits = name.trim().trim_end_matches(['…', '.']).replace('-', "").to_lowercase();
    let id = u128::from_str_radix(&digits, 16).ok();
    if let Some(trace) = id.and_then(|id| index.trace(TraceId(id))) {
        return Ok(trace);
    }
    let starts_with = |length: usize| {
        let start = digits.get(..length).and_then(|start| u128::from_str_radix(start, 16).ok());
        let with_digits = move |width: usize| {
            let (start, open_bits) = start.zip(width.checked_sub(length).map(|rest| 4 * rest))?;
            let least = start << open_bits;
            // An id whose high half is zero is written with 16 digits.
            let ids = TraceId(if width == 32 { least.max(1 << 64) } else { least });
            Some(index.traces_within(ids..=TraceId(least | ((1 << open_bits) - 1))))
        };
        [32, 16].into_iter().filter_map(with_digits).flatten()
    };
    let mut found = starts_with(digits.len());
    // A trace that is linked in pieces comes once for each.
    match found.next().filter(|first| found.all(|other| other.id() == first.id())) {
        Some(only) if digits.len() >= LEAST_TRACE_DIGITS => Ok(only),
        _ => {
            let near = (1..=digits.len().min(8))
                .rev()
                .map(|length| starts_with(length).take(3).map(Trace::name).collect::<Vec<_>>());
            let advice = match index.traces().next() {
                None => "the sources hold no trace ids",
                _ => "span_patterns and service_edges give ids",
            };
            Err(unknown(
                "trace",
                name,
                near.into_iter().find(|near| !near.is_empty()).unwrap_or_default(),
                advice,
            ))
        }
    }
}

pub fn nearest(wanted: &str, names: impl Iterator<Item = String>) -> Vec<String> {
    let wanted = text::one_line(wanted, 60).to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        strsim::sorensen_dice(&wanted, &name)
            + f64::from(name.contains(&wanted) || wanted.contains(&name))
    };
    let mut names: Vec<(f64, String)> = names.map(|name| (likeness(&name), name)).collect();
    names.sort_by(|a, b| b.0.total_cmp(&a.0));
    names.into_iter().take(SUGGESTIONS).map(|(_, name)| name).collect()
}

pub fn unknown(what: &str, name: &str, near: Vec<String>, advice: &str) -> ToolError {
    let near =
        if near.is_empty() { String::new() } else { format!(". Nearest: {}", near.join(", ")) };
    ToolError(format!("there is no {what} {:?}{near}; {advice}", text::one_line(name, 60)))
}
