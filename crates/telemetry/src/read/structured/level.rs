//! The level in a field: a word, a letter, or a number on the scale that the field's name implies.

use super::names::{Folded, Meaning, meaning};
use super::span::is_server_error;
use crate::record::Level::{self, Debug, Error, Fatal, Info, Warn};

/// The lowest number of each level on a scale, and the highest number of all.
struct Scale([(u32, Level); 5], u32);

const OPEN_TELEMETRY: Scale =
    Scale([(1, Debug), (9, Info), (13, Warn), (17, Error), (21, Fatal)], 24);
const PYTHON: Scale = Scale([(1, Debug), (20, Info), (30, Warn), (40, Error), (50, Fatal)], 50);
/// pino and bunyan.
const PINO: Scale = Scale([(10, Debug), (30, Info), (40, Warn), (50, Error), (60, Fatal)], 60);
const MONOLOG: Scale =
    Scale([(100, Debug), (200, Info), (300, Warn), (400, Error), (500, Fatal)], 600);
const GOOGLE_CLOUD: Scale =
    Scale([(100, Debug), (200, Info), (400, Warn), (500, Error), (600, Fatal)], 800);
/// Logback and Log4j 1.
const LOGBACK: Scale = Scale(
    [(5_000, Debug), (20_000, Info), (30_000, Warn), (40_000, Error), (50_000, Fatal)],
    50_000,
);
const APPLICATION_INSIGHTS: Scale =
    Scale([(0, Debug), (1, Info), (2, Warn), (3, Error), (4, Fatal)], 4);

impl Scale {
    fn level(&self, number: u32) -> Option<Level> {
        let step = self.0.iter().rfind(|&&(lowest, _)| (lowest..=self.1).contains(&number));
        step.map(|&(_, level)| level)
    }
}

pub fn of(key: &str, value: &str) -> Option<Level> {
    match value.strip_suffix(".0").unwrap_or(value).parse() {
        Ok(number) => from_number(key, number),
        Err(_) => from_name(value),
    }
}

fn from_number(key: &str, number: u32) -> Option<Level> {
    let syslog = |highest: u32| (number <= highest).then(|| Level::from_syslog(number as u8 % 8));
    match &*Folded::new(key.rsplit_once('.').map_or(key, |(_, last)| last)) {
        b"s" => None,
        b"severitynumber" => OPEN_TELEMETRY.level(number),
        b"levelno" => PYTHON.level(number),
        b"severitylevel" => APPLICATION_INSIGHTS.level(number),
        // The facility times eight, plus the severity.
        b"pri" | b"syslogpri" => syslog(191),
        b"priority" => syslog(7),
        b"severity" => syslog(7)
            .or(OPEN_TELEMETRY.level(number))
            .or(GOOGLE_CLOUD.level(number))
            .or(PINO.level(number)),
        _ => syslog(7).or([PINO, MONOLOG, LOGBACK].iter().find_map(|scale| scale.level(number))),
    }
}

fn from_name(name: &str) -> Option<Level> {
    match name.as_bytes() {
        // MongoDB numbers its debug levels.
        [letter] | [letter @ b'D', b'1'..=b'5'] => Level::from_letter(*letter),
        _ => Level::from_value(&cairn_core::text::sanitize(name)).or_else(|| {
            // OpenTelemetry's `SEVERITY_NUMBER_WARN2` and `<SeverityNumber.WARN: 13>`.
            let rest =
                name.strip_prefix("SEVERITY_NUMBER_").or(name.strip_prefix("<SeverityNumber."));
            Level::from_word(rest.unwrap_or(name).trim_end_matches(|c: char| !c.is_alphabetic()))
        }),
    }
}

/// Whether a key names the status of an HTTP response.
pub fn is_status(key: &str) -> bool {
    matches!(meaning(key), Some((Meaning::Status, _)))
}

/// The level of a record that states none but has this status.
pub fn of_status(status: &str) -> Option<Level> {
    is_server_error(status).then_some(Error)
}
