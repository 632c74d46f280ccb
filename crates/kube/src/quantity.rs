//! Resource quantities (`250m`, `1.5Gi`) and the ages that kubectl prints (`2m12s`).

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

pub type Resources = Option<BTreeMap<String, Quantity>>;

/// In cores, bytes or pieces.
pub fn parse(quantity: &str) -> Option<f64> {
    let digits = quantity.trim().trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let scale = match &quantity.trim()[digits.len()..] {
        "" => 1.0,
        "n" => 1e-9,
        "u" => 1e-6,
        "m" => 1e-3,
        suffix => {
            let power = "KMGTPE".find(suffix.chars().next()?.to_ascii_uppercase())? as i32 + 1;
            (if suffix.ends_with('i') { 1024_f64 } else { 1000.0 }).powi(power)
        }
    };
    Some(digits.parse::<f64>().ok()? * scale)
}

pub fn written<'r>(resources: &'r Resources, name: &str) -> Option<&'r str> {
    Some(&resources.as_ref()?.get(name)?.0)
}

pub fn amount(resources: &Resources, name: &str) -> Option<f64> {
    parse(written(resources, name)?)
}

/// As one would write it in a manifest, rounded to the unit.
pub fn format(resource: &str, amount: f64) -> String {
    const MEBI: f64 = 1024.0 * 1024.0;
    let in_bytes = ["memory", "storage", "hugepages"].iter().any(|unit| resource.contains(unit));
    match amount {
        _ if in_bytes && amount > 0.0 && amount % (1024.0 * MEBI) == 0.0 => {
            format!("{}Gi", amount / MEBI / 1024.0)
        }
        _ if in_bytes && amount >= MEBI => format!("{:.0}Mi", amount / MEBI),
        _ if (amount * 1e3).round() % 1e3 != 0.0 => format!("{:.0}m", amount * 1e3),
        _ => format!("{amount:.0}"),
    }
}

pub fn age_seconds(age: &str) -> Option<u64> {
    let parts = age.split_inclusive(|c: char| c.is_ascii_alphabetic()).map(|part| {
        let (digits, unit) = part.split_at_checked(part.len() - 1)?;
        let units = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400), ("y", 31_536_000)];
        let scale: u64 = units.iter().find(|known| known.0 == unit)?.1;
        Some(u64::from(digits.parse::<u32>().ok()?) * scale)
    });
    parts.reduce(|a, b| a?.checked_add(b?))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_and_ages_are_read_in_every_unit() {
        let read = ["250m", "2", "1.5Gi", "1G", "1e3", "12k", "lots", ""].map(parse);
        let amounts = [0.25, 2.0, 1_610_612_736.0, 1e9, 1e3, 12e3].map(Some);
        assert_eq!((&read[..6], &read[6..]), (&amounts[..], &[None, None][..]));
        assert_eq!(
            [format("cpu", 0.25), format("limits.memory", 3145728.0), format("pods", 11.0)],
            ["250m", "3Mi", "11"]
        );
        let ages = ["2m12s", "3d7h", "<unknown>", ""].map(age_seconds);
        assert_eq!(ages, [Some(132), Some(284_400), None, None]);
    }
}
