//! `--at`: a time as a person types it.
//!
//! People copy the time from a log, so one without a zone is read as such a log's is: in UTC, or in
//! the zone that the files beside that log supplied. The operator's own zone plays no part.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;

use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::Offset;
use jiff::{SignedDuration, Span, Timestamp};

use cairn_core::time::Nanos;
use cairn_telemetry::read::{self, Assumption, Input};
use cairn_telemetry::record::{Place, Record, Series, Sink};
use cairn_telemetry::time::{self, Calendar, Zone};

/// A time of day this soon after the files end is still on their day.
const AFTER_THE_FILES: SignedDuration = SignedDuration::from_hours(6);

#[derive(Debug, Clone, PartialEq)]
pub enum When {
    Instant(Timestamp),
    /// It needs a zone.
    Civil(DateTime),
    /// It needs a day, and perhaps a zone.
    Clock(Time, Option<Offset>),
}

#[derive(Debug, thiserror::Error)]
#[error("write it as `20m ago`, `14:05`, `14:05Z`, `2025-03-04 14:05` or `2025-03-04T14:05:00Z`")]
pub struct NotATime;

impl std::str::FromStr for When {
    type Err = NotATime;

    fn from_str(text: &str) -> Result<Self, NotATime> {
        Self::parse(text.trim(), Timestamp::now()).ok_or(NotATime)
    }
}

impl When {
    fn parse(text: &str, now: Timestamp) -> Option<Self> {
        let lower = text.to_ascii_lowercase();
        if lower == "now" {
            return Some(Self::Instant(now));
        }
        if lower.ends_with("ago") {
            let then =
                Offset::UTC.to_datetime(now).checked_add(lower.parse::<Span>().ok()?).ok()?;
            return Offset::UTC.to_timestamp(then).ok().map(Self::Instant);
        }
        if matches!(text.find(':'), Some(1 | 2)) {
            return clock(text);
        }
        // A small number is a typing error, not a moment in 1970.
        let time =
            time::parse(text).map(Timestamp::from).filter(|time| time.as_second() > 1 << 29)?;
        let stamp = Calendar::today().stamp(text.as_bytes());
        let has_no_zone =
            stamp.is_some_and(|stamp| stamp.zone == Zone::Unstated && stamp.len == text.len());
        Some(if has_no_zone {
            Self::Civil(Offset::UTC.to_datetime(time))
        } else {
            Self::Instant(time)
        })
    }

    /// A time of day is the last such time: in the files if there are any, and never in the future.
    pub fn resolve(&self, paths: &[PathBuf], now: Timestamp) -> Timestamp {
        // A stream can be read only once, and is left alone.
        let stored = paths.iter().filter(|path| path.is_file() || path.is_dir());
        let inputs = || read::inputs(&stored.clone().cloned().collect::<Vec<_>>()).0;
        match *self {
            Self::Instant(instant) => instant,
            Self::Civil(time) => zone_of_logs(&inputs()).to_timestamp(time).unwrap_or(now),
            Self::Clock(time, zone) => {
                let inputs = inputs();
                let end = latest(&inputs).and_then(|end| end.checked_add(AFTER_THE_FILES).ok());
                let zone = zone.unwrap_or_else(|| zone_of_logs(&inputs));
                last_before(end.map_or(now, |end| end.min(now)), time, zone).unwrap_or(now)
            }
        }
    }
}

fn clock(text: &str) -> Option<When> {
    let text = if text.find(':') == Some(1) { format!("0{text}") } else { text.to_owned() };
    let text = text.to_ascii_uppercase().replace("UTC", "Z").replace(' ', "");
    let dated = format!("2000-01-01T{text}");
    let pieces = DateTimeParser::new().parse_pieces(&dated).ok()?;
    Some(When::Clock(pieces.time()?, pieces.to_numeric_offset()))
}

fn last_before(limit: Timestamp, time: Time, zone: Offset) -> Option<Timestamp> {
    let today = zone.to_datetime(limit).date();
    let on = |day: jiff::civil::Date| zone.to_timestamp(day.to_datetime(time)).ok();
    on(today).filter(|&instant| instant <= limit).or_else(|| on(today.yesterday().ok()?))
}

/// The zone in which the logs that name none are read.
fn zone_of_logs(inputs: &[Input]) -> Offset {
    let mut assumptions = inputs.iter().flat_map(|input| &input.assumptions);
    let zone = assumptions.find_map(|assumption| match *assumption {
        Assumption::Zone(offset) => Some(offset),
        _ => None,
    });
    zone.unwrap_or(Offset::UTC)
}

/// The time of the last record or sample.
fn latest(inputs: &[Input]) -> Option<Timestamp> {
    #[derive(Default)]
    struct Latest(Option<Nanos>);
    impl Sink for Latest {
        fn record(&mut self, record: &Record<'_>) {
            self.0 = self.0.max(record.time);
        }
        fn series(&mut self, series: Series) {
            self.0 = self.0.max(series.points.iter().map(|point| point.0).max());
        }
        fn problem(&mut self, _: Place, _: &str) {}
    }
    let mut latest = None;
    for input in inputs {
        // What cannot be read is reported when the files are indexed.
        let _ = input.read(&AtomicU64::new(0), Latest::default, |part| latest = latest.max(part.0));
    }
    latest.map(Timestamp::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Option<String> {
        let now = "2025-03-04T13:00:00Z".parse().unwrap();
        let when = When::parse(text, now)?;
        Some(when.resolve(&[], now).to_string())
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        for (text, expected) in [
            ("20m ago", "2025-03-04T12:40:00Z"),
            ("1 hour 5 minutes AGO", "2025-03-04T11:55:00Z"),
            ("2d ago", "2025-03-02T13:00:00Z"),
            ("12:05", "2025-03-04T12:05:00Z"),
            ("9:05:30", "2025-03-04T09:05:30Z"),
            ("23:50", "2025-03-03T23:50:00Z"),
            ("12:05Z", "2025-03-04T12:05:00Z"),
            ("12:05 utc", "2025-03-04T12:05:00Z"),
            ("07:05-05:00", "2025-03-04T12:05:00Z"),
            ("2025-03-01 14:05", "2025-03-01T14:05:00Z"),
            ("2025-03-01T14:05:00+01:00", "2025-03-01T13:05:00Z"),
            ("1741093200", "2025-03-04T13:00:00Z"),
        ] {
            assert_eq!(at(text).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn what_is_no_time_is_refused() {
        for text in ["", "soon", "20m", "1405", "25:00", "ago", "99999999999h ago"] {
            assert_eq!(at(text), None, "{text}");
        }
    }
}
