//! The numbers in a line of configuration or in an error, with their units.

use std::sync::LazyLock;

use regex::Regex;

use super::ties::words;
use cairn_core::text;

/// An error reports the time that passed, which is a little over the limit.
const OVERSHOOT: f64 = 1.1;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Quantity<'a> {
    pub written: &'a str,
    number: f64,
    /// In milliseconds or bytes, where a unit is given.
    scaled: Option<f64>,
}

impl<'a> Quantity<'a> {
    /// A number without a unit takes the one in its line: `timeout_ms = 5`, `from_secs(5)`.
    pub fn all_in(line: &'a str) -> Vec<Self> {
        static NUMBER: LazyLock<Regex> =
            LazyLock::new(|| text::pattern(r"([0-9][0-9_]*(?:\.[0-9]+)?)( ?[A-Za-z]+)?"));
        let of_line = words(line).iter().filter(|word| word.len() > 1).find_map(|word| scale(word));
        let quantity = |found: regex::Captures<'a>| {
            let digits = found.get(1)?;
            let number: f64 = digits.as_str().replace('_', "").parse().ok()?;
            let own = found.get(2).and_then(|unit| scale(&unit.as_str().trim().to_lowercase()));
            let written = if own.is_some() { found.get_match() } else { digits }.as_str();
            Some(Self { written, number, scaled: own.or(of_line).map(|scale| number * scale) })
        };
        NUMBER.captures_iter(line).filter_map(quantity).collect()
    }

    pub fn has_unit(self) -> bool {
        self.scaled.is_some()
    }

    pub fn compare(self, other: Self) -> std::cmp::Ordering {
        let (own, other) = self.scaled.zip(other.scaled).unwrap_or((self.number, other.number));
        own.total_cmp(&other)
    }

    /// Whether an error that reports this speaks of a setting with that value.
    pub fn reports(self, setting: Self) -> bool {
        let Some(reported) = self.scaled else { return self.number == setting.number };
        // A setting without a unit is in milliseconds or in seconds.
        let readings =
            setting.scaled.map_or([setting.number, setting.number * 1e3], |one| [one; 2]);
        readings.iter().any(|&limit| (limit..=limit * OVERSHOOT).contains(&reported))
    }
}

/// `m` is minutes, millicores or megabytes, so it is left as no unit.
fn scale(unit: &str) -> Option<f64> {
    Some(match unit {
        "ms" | "millis" | "millisecond" | "milliseconds" => 1.0,
        "s" | "sec" | "secs" | "second" | "seconds" => 1e3,
        "minute" | "minutes" => 6e4,
        "ki" | "kb" => 1024.0,
        "mi" | "mb" => 1024.0 * 1024.0,
        "gi" | "gb" => 1024.0 * 1024.0 * 1024.0,
        _ => return None,
    })
}
