//! Means and shares of a few runs, with 95% intervals.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The 97.5th percentile of the normal distribution.
const Z: f64 = 1.96;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub mean: f64,
    /// One run has none.
    pub interval: Option<(f64, f64)>,
}

pub fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1) as f64;
    values.fold(0.0, |sum, value| sum + value) / count
}

impl Estimate {
    /// Student's interval of a mean.
    pub fn of(values: &[f64]) -> Self {
        let (mean, count) = (mean(values.iter().copied()), values.len());
        let interval = (count > 1).then(|| {
            let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
            let margin = student(count - 1) * (squares / ((count - 1) * count) as f64).sqrt();
            (mean - margin, mean + margin)
        });
        Self { mean, interval }
    }

    /// Wilson's interval of a share, from zeros and ones. Unlike the normal one, it has a width
    /// when all runs agree.
    pub fn of_share(values: &[f64]) -> Self {
        let (mean, count) = (mean(values.iter().copied()), values.len() as f64);
        let interval = (values.len() > 1).then(|| {
            let correction = Z * Z / count;
            let centre = (mean + correction / 2.0) / (1.0 + correction);
            let margin =
                Z * ((mean * (1.0 - mean) + correction / 4.0) / count).sqrt() / (1.0 + correction);
            ((centre - margin).max(0.0), (centre + margin).min(1.0))
        });
        Self { mean, interval }
    }
}

/// The 97.5th percentile of Student's t.
fn student(freedom: usize) -> f64 {
    StudentsT::new(0.0, 1.0, freedom as f64).map_or(Z, |t| t.inverse_cdf(0.975))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounded(estimate: Estimate) -> String {
        format!("{:.2?}", estimate.interval)
    }

    #[test]
    fn intervals_match_the_textbook() {
        assert_eq!(rounded(Estimate::of(&[1.0, 2.0, 3.0, 4.0, 5.0])), "Some((1.04, 4.96))");
        assert_eq!(rounded(Estimate::of_share(&[1.0; 10])), "Some((0.72, 1.00))");
        assert_eq!(rounded(Estimate::of(&[7.0])), "None");
        assert!((student(10) - 2.228).abs() < 0.01 && (student(30) - 2.042).abs() < 0.01);
    }
}
