//! The distribution of any number of values, in bounded memory and a few instructions a value.

use serde::{Deserialize, Serialize};

/// Up to this many values are kept as they are, so small sets have exact quantiles.
const EXACT: usize = 128;
/// A bin is the top bits of an `f32`: 32 bins for each doubling, so a quantile is within 1.6%.
const BIN_SHIFT: u32 = 18;
/// Smaller values share the lowest bin, and larger ones the highest.
const SMALLEST: f32 = 1e-4;
const LARGEST: f32 = 1e15;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Spread {
    count: u64,
    min: f32,
    max: f32,
    exact: Vec<f32>,
    /// Counts, from the bin `first_bin` on.
    bins: Vec<u32>,
    first_bin: u32,
}

impl Spread {
    #[inline]
    pub fn add(&mut self, value: f64) {
        let value = value as f32;
        self.widen(value, value, 1);
        match self.bins.get_mut(bin(value).wrapping_sub(self.first_bin) as usize) {
            Some(count) => *count += 1,
            None => self.add_outside_bins(value),
        }
    }

    fn add_outside_bins(&mut self, value: f32) {
        if self.bins.is_empty() && self.exact.len() < EXACT {
            self.exact.push(value);
        } else {
            self.spill();
            self.fill(bin(value), 1);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.exact.iter().for_each(|&value| self.add(value.into()));
        if !other.bins.is_empty() {
            self.widen(other.min, other.max, other.count);
            self.spill();
            (other.first_bin..).zip(&other.bins).for_each(|(bin, &count)| self.fill(bin, count));
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn min(&self) -> f64 {
        self.min.into()
    }

    pub fn max(&self) -> f64 {
        self.max.into()
    }

    /// The smallest value that `share` of all values do not exceed; 0 if there are none.
    pub fn quantile(&self, share: f64) -> f64 {
        let rank = ((self.count as f64 * share).ceil() as u64).max(1);
        if self.bins.is_empty() {
            let mut values = self.exact.clone();
            values.sort_unstable_by(f32::total_cmp);
            return values.get(rank as usize - 1).map_or(0.0, |&value| value.into());
        }
        let mut seen = 0;
        let below = self.bins.iter().take_while(|&&count| {
            seen += u64::from(count);
            seen < rank
        });
        let found = self.first_bin + below.count() as u32;
        let middle = f32::from_bits(found << BIN_SHIFT | 1 << (BIN_SHIFT - 1));
        let value = if found == bin(SMALLEST) { 0.0 } else { middle };
        value.max(self.min).min(self.max).into()
    }

    /// How many values exceed `limit`. Those in its own bin are taken not to.
    pub fn count_above(&self, limit: f64) -> u64 {
        let limit = bin(limit as f32);
        let binned = (self.first_bin..).zip(&self.bins).filter(|&(bin, _)| bin > limit);
        let exact = self.exact.iter().filter(|&&value| bin(value) > limit).count();
        binned.map(|(_, &count)| u64::from(count)).sum::<u64>() + exact as u64
    }

    /// About the memory that it holds. Not by capacities, which differ once it has been stored.
    pub fn bytes(&self) -> usize {
        6 * (self.exact.len() + self.bins.len())
    }

    fn widen(&mut self, min: f32, max: f32, count: u64) {
        let first = self.count == 0;
        self.min = if first || min < self.min { min } else { self.min };
        self.max = if first || max > self.max { max } else { self.max };
        self.count += count;
    }

    fn spill(&mut self) {
        if !self.exact.is_empty() {
            std::mem::take(&mut self.exact).into_iter().for_each(|value| self.fill(bin(value), 1));
        }
    }

    fn fill(&mut self, bin: u32, count: u32) {
        if self.bins.is_empty() {
            self.first_bin = bin;
        } else if bin < self.first_bin {
            self.bins.splice(..0, (bin..self.first_bin).map(|_| 0));
            self.first_bin = bin;
        }
        let position = (bin - self.first_bin) as usize;
        if position >= self.bins.len() {
            self.bins.resize(position + 1, 0);
        }
        self.bins[position] += count;
    }
}

fn bin(value: f32) -> u32 {
    (if value > SMALLEST { value.min(LARGEST) } else { SMALLEST }).to_bits() >> BIN_SHIFT
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spread(values: impl Iterator<Item = u32>) -> Spread {
        let mut spread = Spread::default();
        values.for_each(|value| spread.add(value.into()));
        spread
    }

    #[test]
    fn small_sets_are_exact() {
        let spread = spread([30, 10, 1000].into_iter());
        assert_eq!([0.0, 0.5, 0.99].map(|share| spread.quantile(share)), [10.0, 30.0, 1000.0]);
    }

    #[test]
    fn merged_quantiles_are_within_two_percent() {
        let mut all = spread(99_991..=100_000);
        all.merge(&spread((1..=50_000).rev()));
        all.merge(&spread(50_001..=99_990));
        assert_eq!((all.count(), all.min(), all.max()), (100_000, 1.0, 100_000.0));
        for share in [0.01, 0.5, 0.99] {
            assert!((all.quantile(share) / (share * 1e5) - 1.0).abs() < 0.02, "{share}");
        }
    }
}
