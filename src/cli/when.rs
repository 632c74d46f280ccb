//! `--at`: a time as a person types it.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;

use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp};

use cairn_core::time::Nanos;
use cairn_telemetry::read;
use cairn_telemetry::record::{Place, Record, Series, Sink};
use cairn_telemetry::time;

/// A time of day this soon after the files end is still on their day.
const AFTER_THE_FILES: SignedDuration = SignedDuration::from_hours(6);

#[derive(Debug, Clone, PartialEq)]
pub enum When {
    Instant(Timestamp),
    /// It needs a day.
    Clock(Time, TimeZone),
}

#[derive(Debug, thiserror::Error)]
#[error("write it as `20m ago`, `14:05`, `14:05Z`, `2025-03-04 14:05` or `2025-03-04T14:05:00Z`")]
pub struct NotATime;

impl std::str::FromStr for When {
    type Err = NotATime;

    fn from_str(text: &str) -> Result<Self, NotATime> {
        Self::parse(text.trim(), Timestamp::now(), TimeZone::system()).ok_or(NotATime)
    }
}

impl When {
    /// A time without a zone is on the operator's own clock.
    fn parse(text: &str, now: Timestamp, own: TimeZone) -> Option<Self> {
        let lower = text.to_ascii_lowercase();
        if lower == "now" {
            return Some(Self::Instant(now));
        }
        if lower.ends_with("ago") {
            let back: Span = lower.parse().ok()?;
            return Some(Self::Instant(
                now.to_zoned_datetime(own).checked_add(back).ok()?.timestamp(),
            ));
        }
        if matches!(text.find(':'), Some(1 | 2)) {
            return clock(text, own);
        }
        let has_no_zone = |pieces: jiff::fmt::temporal::Pieces<'_>| pieces.offset().is_none();
        if text.contains('-') && DateTimeParser::new().parse_pieces(text).is_ok_and(has_no_zone) {
            return own.to_timestamp(text.parse::<DateTime>().ok()?).ok().map(Self::Instant);
        }
        // A small number is a slip, not a moment in 1970.
        let stamped =
            time::parse(text).map(Timestamp::from).filter(|time| time.as_second() > 1 << 29);
        text.parse().ok().or(stamped).map(Self::Instant)
    }

    /// A time of day is the last such time: in the files if there are any, and never in the future.
    pub fn resolve(&self, paths: &[PathBuf], now: Timestamp) -> Timestamp {
        match self {
            Self::Instant(instant) => *instant,
            Self::Clock(time, zone) => {
                let end = latest(paths).and_then(|end| end.checked_add(AFTER_THE_FILES).ok());
                last_before(end.map_or(now, |end| end.min(now)), *time, zone).unwrap_or(now)
            }
        }
    }
}

fn clock(text: &str, own: TimeZone) -> Option<When> {
    let text = if text.find(':') == Some(1) { format!("0{text}") } else { text.to_owned() };
    let text = text.to_ascii_uppercase().replace("UTC", "Z").replace(' ', "");
    let dated = format!("2000-01-01T{text}");
    let pieces = DateTimeParser::new().parse_pieces(&dated).ok()?;
    Some(When::Clock(pieces.time()?, pieces.to_numeric_offset().map_or(own, TimeZone::fixed)))
}

fn last_before(limit: Timestamp, time: Time, zone: &TimeZone) -> Option<Timestamp> {
    let today = zone.to_datetime(limit).date();
    let on = |day: jiff::civil::Date| zone.to_timestamp(day.to_datetime(time)).ok();
    on(today).filter(|&instant| instant <= limit).or_else(|| on(today.yesterday().ok()?))
}

/// The time of the last record or sample in the files. A stream can be read only once, and is left alone.
fn latest(paths: &[PathBuf]) -> Option<Timestamp> {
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
    let stored: Vec<_> =
        paths.iter().filter(|path| path.is_file() || path.is_dir()).cloned().collect();
    let mut latest = None;
    for input in read::inputs(&stored).0 {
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
        let when = When::parse(text, now, TimeZone::fixed(jiff::tz::offset(2)))?;
        Some(when.resolve(&[], now).to_string())
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        for (text, expected) in [
            ("20m ago", "2025-03-04T12:40:00Z"),
            ("1 hour 5 minutes AGO", "2025-03-04T11:55:00Z"),
            ("2d ago", "2025-03-02T13:00:00Z"),
            ("14:05", "2025-03-04T12:05:00Z"),
            ("9:05:30", "2025-03-04T07:05:30Z"),
            ("23:50", "2025-03-03T21:50:00Z"),
            ("12:05Z", "2025-03-04T12:05:00Z"),
            ("12:05 utc", "2025-03-04T12:05:00Z"),
            ("07:05-05:00", "2025-03-04T12:05:00Z"),
            ("2025-03-01 14:05", "2025-03-01T12:05:00Z"),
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
