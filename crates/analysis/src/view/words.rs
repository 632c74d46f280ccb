//! How views spell times, figures and calls, so that all of them read alike.

use jiff::Timestamp;

use cairn_core::text;
pub use cairn_core::text::some;
use cairn_core::time::{Interval, Nanos, TimeRange};
use cairn_telemetry::index::Count;
use cairn_telemetry::record::Level;

/// Writes times in UTC, and with their date only where the data spans several days.
#[derive(Clone, Copy)]
pub struct Clock {
    dated: bool,
}

impl Clock {
    pub fn new(data: Option<TimeRange>) -> Self {
        Self { dated: data.is_some_and(|period| !period.is_one_day()) }
    }

    /// `14:06:11`
    pub fn second(self, time: Nanos) -> String {
        self.write(time, "%H:%M:%S")
    }

    /// `14:06:11.120`
    pub fn milli(self, time: Nanos) -> String {
        self.write(time, "%H:%M:%S%.3f")
    }

    /// `14:06:11..14:09:00`
    pub fn period(self, period: TimeRange) -> String {
        format!("{}..{}", self.second(period.from), self.second(period.to))
    }

    /// `since 14:06:11`, or `14:06:11..14:09:00` for something that ended.
    pub fn interval(self, Interval { range, ongoing }: Interval) -> String {
        match range {
            _ if ongoing => format!("since {}", self.second(range.from)),
            TimeRange { from, to } if from == to => format!("at {}", self.second(from)),
            _ => self.period(range),
        }
    }

    fn write(self, time: Nanos, format: &str) -> String {
        let time = Timestamp::from(time);
        if self.dated {
            format!("{}T{}Z", time.strftime("%Y-%m-%d"), time.strftime(format))
        } else {
            time.strftime(format).to_string()
        }
    }
}

/// `2026-01-05 14:02:00..14:20:00 UTC`
pub fn dated(period: TimeRange) -> String {
    let clock = Clock::new(Some(period));
    if clock.dated {
        return clock.period(period);
    }
    format!("{} {} UTC", Timestamp::from(period.from).strftime("%Y-%m-%d"), clock.period(period))
}

/// The level and a space, or nothing where the record has none.
pub fn level(level: Level) -> &'static str {
    match level {
        Level::Unknown => "",
        Level::Debug => "DEBUG ",
        Level::Info => "INFO ",
        Level::Warn => "WARN ",
        Level::Error => "ERROR ",
        Level::Fatal => "FATAL ",
    }
}

/// `12,345`, or an estimate to three digits: `~12,300`.
pub fn count(count: Count) -> String {
    if count.is_exact {
        return text::count(count.rounded());
    }
    let unit = 10_f64.powf((count.value.log10().floor() - 2.0).max(0.0));
    format!("~{}", text::count(((count.value / unit).round() * unit) as u64))
}

/// As [`count`], with a noun: `1 call`, `~12,300 calls`.
pub fn count_of(number: Count, noun: &str) -> String {
    match number.is_exact {
        true => text::plural(number.rounded(), noun),
        false => format!("{} {noun}s", count(number)),
    }
}

/// The count that was `read`, or for a sample its `weighted` sum.
pub fn estimate(read: u64, weighted: f64) -> String {
    count(Count { value: weighted.max(read as f64), is_exact: weighted <= read as f64 })
}
