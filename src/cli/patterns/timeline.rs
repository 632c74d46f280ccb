//! Counts over time in a fixed space, for a stream whose first and last time are not yet known.

use cairn_core::text::BARS;
use cairn_core::time::Nanos;

/// At least half of them are in use, which is finer than any sparkline.
const BUCKETS: usize = 64;

#[derive(Debug, Default)]
pub struct Timeline(Option<Box<Buckets>>);

/// A ring of buckets that are each `2^shift` nanoseconds long, and double when the times need more.
#[derive(Debug)]
struct Buckets {
    first: i64,
    last: i64,
    shift: u32,
    counts: [u32; BUCKETS],
}

impl Buckets {
    fn slot(bucket: i64) -> usize {
        bucket.rem_euclid(BUCKETS as i64) as usize
    }

    fn used(&self) -> impl Iterator<Item = (i64, u32)> {
        let buckets = self.first >> self.shift..=self.last >> self.shift;
        buckets.map(|bucket| (bucket, self.counts[Self::slot(bucket)]))
    }

    fn cover(&mut self, time: i64) {
        let (first, last, mut shift) = (self.first.min(time), self.last.max(time), self.shift);
        while (last >> shift).abs_diff(first >> shift) >= BUCKETS as u64 {
            shift += 1;
        }
        if shift > self.shift {
            let mut counts = [0_u32; BUCKETS];
            for (bucket, count) in self.used() {
                let wider = &mut counts[Self::slot(bucket >> (shift - self.shift))];
                *wider = wider.saturating_add(count);
            }
            (self.counts, self.shift) = (counts, shift);
        }
        (self.first, self.last) = (first, last);
    }
}

impl Timeline {
    pub fn add(&mut self, Nanos(time): Nanos) {
        let new = || Box::new(Buckets { first: time, last: time, shift: 0, counts: [0; BUCKETS] });
        let buckets = self.0.get_or_insert_with(new);
        if !(buckets.first..=buckets.last).contains(&time) {
            buckets.cover(time);
        }
        let count = &mut buckets.counts[Buckets::slot(time >> buckets.shift)];
        *count = count.saturating_add(1);
    }
}

/// The first and the last time in any of them.
pub fn period<'a>(timelines: impl IntoIterator<Item = &'a Timeline>) -> Option<(Nanos, Nanos)> {
    let periods = timelines.into_iter().filter_map(|timeline| timeline.0.as_ref());
    let periods = periods.map(|buckets| (Nanos(buckets.first), Nanos(buckets.last)));
    periods.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// Their sum as `width` bars over a period. A column without a record is blank.
pub fn sparkline(timelines: &[&Timeline], (from, to): (Nanos, Nanos), width: usize) -> String {
    let length = to.0.abs_diff(from.0) as f64 + 1.0;
    let column = |time: i64| time.abs_diff(from.0) as f64 / length * width as f64;
    let mut columns = vec![0.0; width];
    for buckets in timelines.iter().filter_map(|timeline| timeline.0.as_ref()) {
        for (bucket, count) in buckets.used().filter(|&(_, count)| count > 0) {
            let start = bucket << buckets.shift;
            let left = column(start.max(buckets.first));
            let right = column((start | ((1 << buckets.shift) - 1)).min(buckets.last));
            // A bucket that straddles two columns is shared, or a steady rate would show stripes.
            let (near, far) = ((left as usize).min(width - 1), (right as usize).min(width - 1));
            let beyond = if far > near { (right - far as f64) / (right - left) } else { 0.0 };
            let beyond = (beyond * f64::from(count)).round();
            columns[near] += f64::from(count) - beyond;
            columns[far] += beyond;
        }
    }
    let peak = columns.iter().copied().fold(0.0, f64::max);
    let bar = |count: f64| BARS[(count / peak * (BARS.len() - 1) as f64).round() as usize];
    columns.into_iter().map(|count| if count > 0.0 { bar(count) } else { ' ' }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(times: impl IntoIterator<Item = i64>) -> Timeline {
        let mut timeline = Timeline::default();
        times.into_iter().for_each(|time| timeline.add(Nanos(time)));
        timeline
    }

    #[test]
    fn a_steady_rate_is_flat_and_a_burst_stands_where_it_was() {
        let (steady, burst) = (of((0..10_000).rev().map(|n| n * 1_000)), of(6_100_000..6_100_028));
        let whole = period([&steady, &burst]).unwrap();
        assert_eq!(whole, (Nanos(0), Nanos(9_999_000)));
        assert_eq!(sparkline(&[&steady], whole, 10), "██████████");
        assert_eq!(sparkline(&[&burst], whole, 10), "      █   ");
    }

    #[test]
    fn the_extremes_of_time_do_not_overflow() {
        let wide = of([0, i64::MAX, i64::MIN]);
        assert_eq!(sparkline(&[&wide], period([&wide]).unwrap(), 5), "█ █ █");
    }
}
