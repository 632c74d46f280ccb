//! The numbers in a line of configuration or in an error, with their units.

use std::sync::LazyLock;

use regex::Regex;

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
    /// The unit follows the number, or ends the name before it: `timeout_ms = 5`, `from_secs(5)`.
    pub fn all_in(line: &'a str) -> Vec<Self> {
        static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
            text::pattern(
                r#"(?x) (?: (?<name> [A-Z]?[a-z]+ | [A-Z]+ ) ["']? \s* [=:(] \s* ["']? )?
                (?<written> (?<digits> [0-9][0-9_]* (?:\.[0-9]+)? )
                    (?: (?: \ ? | \ ?\*\ ?time\. ) (?<unit> [A-Za-z]+ ) )? )"#,
            )
        });
        let quantity = |found: regex::Captures<'a>| {
            let scale_of = |part| scale(&found.name(part)?.as_str().to_lowercase());
            let number: f64 = found["digits"].replace('_', "").parse().ok()?;
            let unit = scale_of("unit");
            let written = found.name(if unit.is_some() { "written" } else { "digits" })?.as_str();
            Some(Self {
                written,
                number,
                scaled: unit.or(scale_of("name")).map(|one| number * one),
            })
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
