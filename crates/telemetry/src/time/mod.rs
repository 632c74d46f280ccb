//! Timestamps as programs spell them.
//!
//! Every line of a log passes through here, and nobody names its format, so one forgiving grammar
//! reads them all instead of trying a list of patterns. A time without a zone is UTC, unless the
//! [`Calendar`] says otherwise: the zone of the machine that reads a file says nothing about the
//! machine that wrote it.

mod spelling;

use jiff::Timestamp;
use jiff::civil::Date;

use cairn_core::time::Nanos;

pub use spelling::{Zone, ZoneName};

pub(crate) const SECOND: i64 = 1_000_000_000;
const DAY_SECONDS: i64 = 86_400;
pub(crate) const DAY: i64 = DAY_SECONDS * SECOND;
/// The day, long before any log, on which a time of day waits for its date.
const UNDATED_MIDNIGHT: i64 = midnight(1900, 1, 1);

/// What a reader reports where nothing settles the order of day and month.
pub const READ_MONTH_FIRST: &str = "dates such as 01/02/2024 were read month first; \
                                    if the day comes first, write them as 2024-02-01";

/// Supplies what a timestamp leaves out: the year, the date, the zone, the order of day and month.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Calendar {
    /// When the text was last written.
    pub written: Nanos,
    /// The start of that day, in seconds.
    midnight: i64,
    year: i64,
    /// Whether `01/02/2024` is in February.
    pub day_first: bool,
    /// Seconds east of UTC, for a time without a zone. It also picks among the meanings of `CST`.
    pub zone: i32,
    /// A time of day alone stays [undated](is_undated), for a reader that dates it by its position.
    pub defers_dates: bool,
}

/// A timestamp at the start of some text.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stamp {
    pub time: Nanos,
    /// Its length in bytes.
    pub len: usize,
    pub style: Style,
    pub zone: Zone,
    pub has_year: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Dated,
    /// `01/02/2024`, which names another day if read the other way round.
    Ambiguous,
    /// `Nov  3 09:23:38`
    Syslog,
    /// A time of day alone.
    Clock,
    /// A count of seconds, or of their thousandths, millionths or billionths.
    Epoch,
}

impl Calendar {
    pub fn written_at(time: Timestamp) -> Self {
        let year = jiff::tz::Offset::UTC.to_datetime(time).year().into();
        let second = time.as_second();
        Self {
            written: time.into(),
            midnight: second - second.rem_euclid(DAY_SECONDS),
            year,
            ..Self::ANY
        }
    }

    pub fn today() -> Self {
        Self::written_at(Timestamp::now())
    }

    /// All that decides how a timestamp is completed.
    pub(crate) fn day_and_zone(&self) -> (i64, i32) {
        (self.midnight, self.zone)
    }

    /// For callers that ask where a timestamp ends, and not when it is.
    pub const ANY: Self = Self {
        written: Nanos(midnight(2099, 12, 31) * SECOND),
        midnight: midnight(2099, 12, 31),
        year: 2099,
        day_first: false,
        zone: 0,
        defers_dates: false,
    };

    /// The timestamp with which `text` starts.
    #[inline]
    pub fn stamp(&self, text: &[u8]) -> Option<Stamp> {
        // Every spelling opens with a digit, or with the capital of a day or a month.
        let [b'0'..=b'9' | b'A' | b'D' | b'F' | b'J' | b'M'..=b'O' | b'S' | b'T' | b'W', ..] = text
        else {
            return None;
        };
        spelling::read(text, self)
    }

    /// A value that is a timestamp and nothing else: any usual spelling, a date, or an epoch number.
    pub fn parse(&self, text: &str) -> Option<Nanos> {
        // Some exports encode a number as a JSON string twice.
        let text = text.trim().trim_matches(['"', '\'']);
        let is_whole = |stamp: &Stamp| {
            stamp.len == text.len() && (stamp.style != Style::Clock || self.defers_dates)
        };
        let whole = self.stamp(text.as_bytes()).filter(is_whole).map(|stamp| stamp.time);
        whole
            .or_else(|| from_epoch(text.parse().ok()?))
            .or_else(|| Some(text.parse::<Timestamp>().ok()?.into()))
            .or_else(|| {
                let date = text.parse::<Date>().ok().filter(|date| date.year() > 0)?;
                midnight(date.year().into(), date.month().into(), date.day().into())
                    .checked_mul(SECOND)
                    .map(Nanos)
            })
    }
}

/// Whether this is a time of day that a calendar which defers dates has read.
pub(crate) fn is_undated(time: Nanos) -> bool {
    time.0.abs_diff(UNDATED_MIDNIGHT * SECOND) < 2 * DAY.unsigned_abs()
}

/// A time that somebody gives now. A reader asks the [`Calendar`] of its file instead.
pub fn parse(text: &str) -> Option<Nanos> {
    Calendar::today().parse(text)
}

/// An epoch number whose size tells its unit, which holds for any time after March 1973.
pub fn from_epoch(number: f64) -> Option<Nanos> {
    let unit = match number {
        0.0..1e11 => SECOND,
        1e11..1e14 => 1_000_000,
        1e14..1e17 => 1_000,
        1e17..9e18 => 1,
        _ => return None,
    };
    // A float holds today's time to a quarter of a microsecond; the digits below that are noise.
    let micros = (number.fract() * unit as f64 / 1e3).round() as i64;
    (number as i64).checked_mul(unit)?.checked_add(micros * 1_000).map(Nanos)
}

/// Seconds from the epoch to the start of a day. Years are counted from March, which puts the
/// leap day last, and from a whole cycle before year 0, which keeps every term positive.
const fn midnight(year: i64, month: i64, day: i64) -> i64 {
    const DAYS_TO_EPOCH: i64 = 719_468 + 146_097;
    let (year, month) = if month > 2 { (year + 400, month - 3) } else { (year + 399, month + 9) };
    let (year, month) = (year as u32, month as u32);
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5;
    (days as i64 + day - 1 - DAYS_TO_EPOCH) * DAY_SECONDS
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str) -> Option<String> {
        let calendar = Calendar::written_at("2025-01-10T08:00:00Z".parse().unwrap());
        let stamp = calendar.stamp(format!("{text} rest").as_bytes())?;
        assert_eq!(stamp.len, text.len(), "{text}");
        Some(stamp.time.to_string())
    }

    #[test]
    fn the_usual_spellings_name_the_same_instant() {
        for text in [
            "2024-03-25T14:22:01Z",
            "2024-03-25t14:22:01z",
            "2024-03-25 14:22:01",
            "2024-03-25T17:22:01+03:00",
            "2024-03-25T11:22:01-03",
            "2024-03-25 19:52:01 +0530",
            "2024-03-25 14:22:01 +0000 UTC",
            "2024-03-25 07:22:01 PDT",
            "2024/03/25 14:22:01",
            "2024-03-25-14.22.01",
            "20240325T142201Z",
            "20240325-14:22:1",
            "20240325142201",
            "240325 142201",
            "24/03/25 14:22:01",
            "03/25/2024 2:22:01 PM",
            "25/03/2024 14:22:01",
            "25.03.2024 14:22:01",
            "25/Mar/2024:07:22:01 -0700",
            "25-MAR-2024 14:22:01",
            "Mon, 25 Mar 2024 14:22:01 GMT",
            "Mon Mar 25 14:22:01 2024",
            "Mon Mar 25 15:22:01 CET 2024",
            "Mon Mar 25 2024 16:22:01 GMT+0200",
            "March 25, 2024 2:22:01 PM",
            "Mar 25, 2024 @ 14:22:01",
            "Mar 25 14:22:01",
            "03-25 14:22:01",
            "1711376521",
            "1711376521000",
            "1711376521000000000",
        ] {
            assert_eq!(read(text).as_deref(), Some("2024-03-25T14:22:01Z"), "{text}");
        }
    }

    #[test]
    fn fractions_keep_their_digits() {
        assert_eq!(read("2024-03-25 14:22:01,05").unwrap(), "2024-03-25T14:22:01.05Z");
        assert_eq!(read("20240325-14:22:01:7").unwrap(), "2024-03-25T14:22:01.007Z");
        assert_eq!(read("1711376521.123456789").unwrap(), "2024-03-25T14:22:01.123456789Z");
        assert_eq!(from_epoch(1711376521.613).unwrap().to_string(), "2024-03-25T14:22:01.613Z");
    }

    #[test]
    fn a_missing_year_is_the_last_one_that_is_not_in_the_future() {
        assert_eq!(read("Dec 31 23:59:59").unwrap(), "2024-12-31T23:59:59Z");
        assert_eq!(read("Jan  1 00:00:01").unwrap(), "2025-01-01T00:00:01Z");
        assert_eq!(read("Feb 29 00:00:01").unwrap(), "2024-02-29T00:00:01Z");
    }

    #[test]
    fn what_only_looks_like_a_time_is_none() {
        for text in ["2024-02-30 10:00:00", "2024-03-25 25:00:00", "10.0.0.1", "May 5", "123456"] {
            assert_eq!(read(text), None, "{text}");
        }
        assert_eq!([parse("soon"), parse("14:22:01"), parse("NaN"), parse("-5")], [None; 4]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_instant_in_any_zone_reads_back(nanos in 0..4_000_000_000 * SECOND, quarters in -48..56) {
            let offset = jiff::tz::Offset::from_seconds(quarters * 900).unwrap();
            let text = Timestamp::from(Nanos(nanos)).display_with_offset(offset).to_string();
            prop_assert_eq!(parse(&text), Some(Nanos(nanos)));
        }

        #[test]
        fn any_second_in_any_spelling_reads_back(
            second in 1_000_000_000..2_200_000_000_i64,
            spelling in prop::sample::select(&[
                "%F %T", "%Y/%m/%d %T", "%Y%m%dT%H%M%SZ", "%F-%H.%M.%S", "%d.%m.%Y %T", "%m/%d/%Y %-I:%M:%S %p",
                "%d/%b/%Y:%T +0000", "%a, %d %b %Y %T GMT", "%a %b %e %T %Y", "%B %-d, %Y %-I:%M:%S %p", "%s", "%s000",
            ][..]),
        ) {
            let text = Timestamp::from_second(second).unwrap().strftime(spelling).to_string();
            let stamp = Calendar::ANY.stamp(text.as_bytes()).map(|stamp| (stamp.time, stamp.len));
            prop_assert_eq!(stamp, Some((Nanos(second * SECOND), text.len())), "{}", text);
        }

        #[test]
        fn a_stamp_ends_inside_its_text(text in "([0-9]{1,20}|[-/:.,TZ +é]|Mar|Mon|PM){0,16}") {
            if let Some(stamp) = Calendar::ANY.stamp(text.as_bytes()) {
                prop_assert!(text.is_char_boundary(stamp.len));
            }
        }
    }
}
