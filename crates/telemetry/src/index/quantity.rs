//! The number in a value, in a unit that makes it comparable.

use crate::mine::ValueKind;

/// In milliseconds or bytes, if it has such a unit.
pub fn quantity(value: &str, kind: ValueKind) -> Option<f64> {
    if !matches!(kind, ValueKind::Number | ValueKind::Duration | ValueKind::Size) {
        return None;
    }
    if let Ok(count) = value.parse::<u32>() {
        return Some(count.into());
    }
    let digits = value.bytes().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-')).count();
    let (number, unit) = value.split_at(digits);
    let scale = match (kind, unit.trim_ascii_start()) {
        (_, "" | "%") | (ValueKind::Duration, "ms" | "msec" | "millis" | "milliseconds") => 1.0,
        (ValueKind::Duration, "ns") => 1e-6,
        (ValueKind::Duration, "us" | "µs" | "μs") => 1e-3,
        (ValueKind::Duration, "s" | "sec" | "secs" | "second" | "seconds") => 1e3,
        (ValueKind::Duration, "m" | "min" | "minutes") => 6e4,
        (ValueKind::Duration, _) => {
            value.parse::<jiff::SignedDuration>().ok()?.as_secs_f64() * 1e3
                / number.parse::<f64>().ok()?
        }
        (ValueKind::Size, unit) => {
            let power = "bkmgt".find(unit.chars().next()?.to_ascii_lowercase())?;
            if unit.contains('i') { 1024_f64 } else { 1000_f64 }.powi(power as i32)
        }
        _ => return None,
    };
    let number = number.parse::<u32>().map(f64::from).or_else(|_| number.parse::<f64>()).ok()?;
    Some(number * scale).filter(|number| number.abs() < f32::MAX.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_made_comparable() {
        let millis =
            ["250ms", "1.5s", "1m30s", "800µs"].map(|value| quantity(value, ValueKind::Duration));
        assert_eq!(millis, [250.0, 1500.0, 90_000.0, 0.8].map(Some));
        let bytes = ["512B", "2 KiB", "3MB"].map(|value| quantity(value, ValueKind::Size));
        assert_eq!(bytes, [512.0, 2048.0, 3e6].map(Some));
        assert_eq!(quantity("0.15.Test", ValueKind::Number), None);
    }
}
