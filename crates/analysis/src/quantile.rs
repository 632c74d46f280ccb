//! Exact quantiles of values that are at hand, for views and comparisons alike.

/// The value below which `part` of the values lie; 0 if there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, part: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((last as f64 * part) as usize, f64::total_cmp).1
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// The median of values that each come with how often they occur.
pub fn median_of_counts(values: impl Iterator<Item = (u64, usize)>) -> u64 {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    let (all, mut seen) = (values.iter().map(|&(_, count)| count).sum::<usize>(), 0);
    let middle = values.into_iter().find(|&(_, count)| {
        seen += count;
        2 * seen >= all
    });
    middle.map_or(0, |(value, _)| value)
}
