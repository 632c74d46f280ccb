//! The little statistics that the views share.

use std::ops::Range;

/// The run of values with the greatest positive sum.
pub fn best_run(values: impl Iterator<Item = f64>) -> Option<Range<usize>> {
    let (mut best, mut best_sum) = (None, 0.0);
    let (mut start, mut sum) = (0, 0.0);
    for (position, value) in values.enumerate() {
        if sum <= 0.0 {
            (start, sum) = (position, 0.0);
        }
        sum += value;
        if sum > best_sum {
            (best, best_sum) = (Some(start..position + 1), sum);
        }
    }
    best
}

/// A sum over so many observations: failures in calls, or records in cells of time.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Ratio {
    pub sum: f64,
    pub of: f64,
}

impl Ratio {
    pub fn mean(self) -> f64 {
        if self.of > 0.0 { self.sum / self.of } else { 0.0 }
    }

    fn total<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let add = |all: Self, part: &Self| Self { sum: all.sum + part.sum, of: all.of + part.of };
        parts.into_iter().fold(Self::default(), add)
    }
}

/// The run of cells whose mean stands out most above that of the others.
#[derive(Debug, Clone, PartialEq)]
pub struct Excess {
    pub cells: Range<usize>,
    pub inside: Ratio,
    pub outside: Ratio,
}

impl Excess {
    pub fn find(cells: &[Ratio]) -> Option<Self> {
        let rough = Self::above(cells, Ratio::total(cells).mean())?;
        // Cutting halfway between the two levels places the edges better than the overall mean.
        Self::above(cells, rough.inside.mean().midpoint(rough.outside.mean()))
    }

    fn above(cells: &[Ratio], level: f64) -> Option<Self> {
        let run = best_run(cells.iter().map(|cell| cell.sum - level * cell.of))?;
        let inside = Ratio::total(&cells[run.clone()]);
        let outside = Ratio::total(cells[..run.start].iter().chain(&cells[run.end..]));
        (outside.of > 0.0).then_some(Self { cells: run, inside, outside })
    }

    /// The G statistic for "both parts have one rate of events". Chance seldom takes it past 20.
    pub fn surprise(&self) -> f64 {
        let rate = Ratio::total([&self.inside, &self.outside]).mean();
        let term = |part: Ratio| {
            if part.sum > 0.0 { part.sum * (part.mean() / rate).ln() } else { 0.0 }
        };
        2.0 * (term(self.inside) + term(self.outside))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excess_spans_a_dip_and_leaves_out_the_background() {
        let failures = [1.0, 0.0, 2.0, 40.0, 9.0, 38.0, 41.0, 1.0];
        let excess = Excess::find(&failures.map(|sum| Ratio { sum, of: 100.0 })).unwrap();
        assert_eq!((excess.cells.clone(), excess.outside.mean()), (3..7, 0.01));
        assert!(excess.surprise() > 100.0);
    }

    #[test]
    fn level_cells_have_no_excess() {
        assert_eq!(Excess::find(&[Ratio { sum: 4.0, of: 8.0 }; 6]), None);
    }
}
