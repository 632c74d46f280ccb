//! Times as text, compared as instants.
//!
//! As plain text, `2025-03-04T14:00:00.000Z` would sort after the `2025-03-04 15:00:00` that
//! SQLite's own `datetime` gives, and a query would be wrong in silence.

use std::cmp::Ordering;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::Offset;

use cairn_core::time::{Nanos, TimeRange};

pub const COLLATION: &str = "instant";
/// What [`write`] drops of a time is less than this.
pub const PRECISION_SECONDS: f64 = 1e-3;
const DAY_SECONDS: f64 = 86_400.0;

pub fn write(time: Nanos) -> String {
    format!("{:.3}", Timestamp::from(time))
}

/// A time without a zone is in UTC. A time of day is on the last day of the `data` that has it.
pub fn read(text: &str, data: Option<TimeRange>) -> Option<Nanos> {
    let in_utc = |time: DateTime| Offset::UTC.to_timestamp(time).ok().map(Nanos::from);
    let of_day = || {
        let (time, data) = (text.parse::<Time>().ok().filter(|_| text.contains(':'))?, data?);
        let last = in_utc(Offset::UTC.to_datetime(data.to.into()).date().to_datetime(time))?;
        let is_before = last > data.to && !data.is_one_day();
        Some(if is_before { last.plus(-DAY_SECONDS) } else { last })
    };
    let zoned = text.parse::<Timestamp>().ok().map(Nanos::from);
    zoned.or_else(|| in_utc(text.trim_end_matches('Z').parse().ok()?)).or_else(of_day)
}

/// Text that is no time sorts before every time.
pub fn compare(a: &str, b: &str, data: Option<TimeRange>) -> Ordering {
    let is_written = |text: &str| {
        matches!(
            text.as_bytes(),
            [_, _, _, _, b'-', _, _, b'-', _, _, b'T', .., b'.', _, _, _, b'Z']
        )
    };
    if is_written(a) && is_written(b) {
        return a.cmp(b);
    }
    match (read(a, data), read(b, data)) {
        (None, None) => a.cmp(b),
        (a, b) => a.cmp(&b),
    }
}
