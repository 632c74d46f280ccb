//! A selection of trials in time order. What the rollups can answer of it is never read.

use std::ops::Range;

use super::history::{Block, Class, History, Run, Stored};
use crate::index::{EntryId, Spread};
use cairn_core::finding::Proportion;
use cairn_core::time::{Nanos, TimeRange};

/// The quantiles of up to so many trials are exact. Those of more come from a [`Spread`].
const EXACT_QUANTILES: usize = 10_000;

/// One request, call, span or log entry.
#[derive(Debug, Clone, Copy)]
pub struct Trial {
    /// The start of all time for a span that has none.
    pub time: Nanos,
    /// Among the selection that gave it.
    pub position: usize,
    pub record: EntryId,
    /// A hash of its trace's id.
    pub trace: u32,
    pub millis: [f32; 2],
}

#[derive(Debug, Clone, Copy)]
pub enum Timing {
    /// From start to end.
    Whole,
    /// The part that nothing further down accounts for: a span's self time, the time in which a
    /// request had no call open, or the gap between a call and its answer.
    Own,
}

impl Trial {
    #[inline]
    pub fn millis(&self, timing: Timing) -> f64 {
        self.millis[timing as usize].into()
    }
}

/// Each trial has a label of the type `L`.
pub struct Trials<'a, L> {
    parts: Vec<Part<'a, L>>,
}

/// The selected trials of one run.
struct Part<'a, L> {
    block: &'a Block,
    run: &'a Run<L>,
    rows: Range<usize>,
    /// How many of each class.
    counts: Vec<usize>,
    /// The rows that are left out although others of their class are not.
    except: Vec<usize>,
}

impl<L> Clone for Part<'_, L> {
    fn clone(&self) -> Self {
        let (rows, counts, except) = (self.rows.clone(), self.counts.clone(), self.except.clone());
        Self { rows, counts, except, ..*self }
    }
}

impl<'a, L> Part<'a, L> {
    fn len(&self) -> usize {
        self.counts.iter().sum()
    }

    fn classes(&self) -> impl Iterator<Item = (&'a Class<L>, usize)> {
        self.run.classes.iter().zip(self.counts.iter().copied()).filter(|&(_, count)| count > 0)
    }

    /// It has all or none of each class, so their rollups hold.
    fn is_whole(&self) -> bool {
        self.classes().all(|(class, count)| count == class.count)
    }

    /// Its trials, each after its row.
    fn read(&self) -> impl Iterator<Item = (usize, Stored)> {
        let all = self.block.table.range(self.rows.clone()).enumerate();
        let all = all.map(|(passed, trial)| (self.rows.start + passed, trial));
        all.filter(|(row, trial)| {
            self.counts[trial.class as usize] > 0 && self.except.binary_search(row).is_err()
        })
    }

    /// Its trials with their classes, numbered from `start`.
    fn trials(&self, start: usize) -> impl Iterator<Item = (usize, Trial)> {
        let all = self.read().enumerate();
        all.map(move |(passed, (_, stored))| self.trial(stored, start + passed))
    }

    #[inline]
    fn trial(&self, stored: Stored, position: usize) -> (usize, Trial) {
        let Stored { time, record, trace, class, millis } = stored;
        let record = EntryId(self.block.first_id + record);
        (class as usize, Trial { time: Nanos(time), position, record, trace, millis })
    }

    fn add_to(&self, spread: &mut Spread, timing: Timing) {
        let rolled_up = self.classes().map(|(class, _)| class.spreads.as_deref());
        match rolled_up.collect::<Option<Vec<_>>>().filter(|_| self.is_whole()) {
            Some(all) => all.iter().for_each(|own| spread.merge(&own[timing as usize])),
            None => self.trials(0).for_each(|(_, trial)| spread.add(trial.millis(timing))),
        }
    }

    fn narrowed(&self, rows: Range<usize>) -> Self {
        let mut part = Self { rows, ..self.clone() };
        if part.rows != self.rows {
            let mut counts = vec![0; self.counts.len()];
            part.read().for_each(|(_, trial)| counts[trial.class as usize] += 1);
            part.counts = counts;
        }
        part
    }

    fn first_row_that_is_not(&self, is_early: impl Fn(i64) -> bool) -> usize {
        match (is_early(self.run.first), is_early(self.run.last)) {
            (false, _) => self.rows.start,
            (_, true) => self.rows.end,
            _ => self.block.table.partition_point(self.rows.clone(), |trial| is_early(trial.time)),
        }
    }

    /// The row of its trial at `position`, or the end.
    fn row(&self, position: usize) -> usize {
        match position {
            0 => self.rows.start,
            _ if position >= self.len() => self.rows.end,
            _ => self.read().nth(position).map_or(self.rows.end, |(row, _)| row),
        }
    }
}

impl<L> History<L> {
    pub fn trials(&self) -> Trials<'_, L> {
        let parts = self.runs.iter().map(|(block, run)| {
            let counts = run.classes.iter().map(|class| class.count).collect();
            Part { block, run, rows: run.rows.clone(), counts, except: Vec::new() }
        });
        Trials { parts: parts.collect() }
    }
}

impl<'a, L> Trials<'a, L> {
    pub fn len(&self) -> usize {
        self.parts.iter().map(Part::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    fn of(parts: impl Iterator<Item = Part<'a, L>>) -> Self {
        Self { parts: parts.filter(|part| part.len() > 0).collect() }
    }

    /// Each part after the position of its first trial.
    fn numbered(&self) -> impl Iterator<Item = (usize, &Part<'a, L>)> {
        self.parts
            .iter()
            .scan(0, |start, part| Some((std::mem::replace(start, *start + part.len()), part)))
    }

    pub fn filter(&self, keeps: impl Fn(&L) -> bool) -> Self {
        Self::of(self.parts.iter().cloned().map(|mut part| {
            let counts = part.run.classes.iter().zip(&mut part.counts);
            counts.filter(|(class, _)| !keeps(&class.label)).for_each(|(_, count)| *count = 0);
            part
        }))
    }

    /// Unlike [`Self::filter`], it reads every trial.
    pub fn filter_each(&self, keeps: impl Fn(&Trial) -> bool) -> Self {
        Self::of(self.numbered().map(|(start, part)| {
            let mut kept = part.clone();
            for ((row, stored), position) in part.read().zip(start..) {
                let (class, trial) = part.trial(stored, position);
                if !keeps(&trial) {
                    kept.counts[class] = kept.counts[class].saturating_sub(1);
                    kept.except.push(row);
                }
            }
            kept.except.sort_unstable();
            kept
        }))
    }

    pub fn within(&self, period: TimeRange) -> Self {
        Self::of(self.parts.iter().map(|part| {
            let start = part.first_row_that_is_not(|time| time < period.from.0);
            part.narrowed(start..part.first_row_that_is_not(|time| time <= period.to.0).max(start))
        }))
    }

    pub fn at(&self, positions: Range<usize>) -> Self {
        Self::of(self.numbered().map(|(start, part)| {
            let row = |position: usize| part.row(position.saturating_sub(start));
            part.narrowed(row(positions.start)..row(positions.end))
        }))
    }

    /// Their labels, each with a number of trials. A label may come several times.
    pub fn labels(&self) -> impl Iterator<Item = (&'a L, usize)> {
        self.parts.iter().flat_map(Part::classes).map(|(class, count)| (&*class.label, count))
    }

    pub fn count(&self, counts: impl Fn(&L) -> bool) -> usize {
        self.labels().filter(|(label, _)| counts(label)).map(|(_, count)| count).sum()
    }

    pub fn share(&self, counts: impl Fn(&L) -> bool) -> Proportion {
        Proportion { hits: self.count(counts), trials: self.len() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a L, Trial)> {
        self.numbered().flat_map(|(start, part)| {
            part.trials(start).map(|(class, trial)| (&*part.run.classes[class].label, trial))
        })
    }

    /// It reads only the runs that have one.
    fn of_classes(&self, is_wanted: impl Fn(&Class<L>) -> bool) -> impl Iterator<Item = Trial> {
        self.numbered().flat_map(move |(start, part)| {
            let classes = part.run.classes.iter().zip(&part.counts);
            let wanted: Vec<_> =
                classes.map(|(class, &count)| count > 0 && is_wanted(class)).collect();
            let trials = wanted.contains(&true).then(|| part.trials(start)).into_iter().flatten();
            trials.filter(move |&(class, _)| wanted[class]).map(|(_, trial)| trial)
        })
    }

    pub fn having(&self, is_wanted: impl Fn(&L) -> bool) -> impl Iterator<Item = Trial> {
        self.of_classes(move |class| is_wanted(&class.label))
    }

    /// As [`Self::having`], of several selections that are numbered as one list. In it, the trials
    /// of one instant go by their selection.
    pub fn having_in_all(all: &[Self], is_wanted: impl Fn(&L) -> bool) -> Vec<Trial> {
        let of = |(own, trials): (usize, &Self)| {
            Vec::from_iter(
                trials.having(&is_wanted).map(|hit| ((hit.time, own, hit.position), hit)),
            )
        };
        let mut hits: Vec<_> = all.iter().enumerate().flat_map(of).collect();
        hits.sort_by_key(|&(order, _)| order);
        // How many trials lie before each hit, from the one before it on.
        let mut between = vec![0; hits.len() + 1];
        for (own, trials) in all.iter().enumerate() {
            let next = |time, position| hits.partition_point(|hit| hit.0 <= (time, own, position));
            for (start, part) in trials.numbered() {
                let first = next(Nanos(part.run.first), start);
                if first == next(Nanos(part.run.last), start + part.len() - 1) {
                    between[first] += part.len();
                } else {
                    part.trials(start)
                        .for_each(|(_, one)| between[next(one.time, one.position)] += 1);
                }
            }
        }
        let mut position = 0;
        let place = |((_, hit), before)| {
            position += before;
            Trial { position, ..hit }
        };
        hits.into_iter().zip(between).map(place).collect()
    }

    /// Those whose duration is long. Any longer one must be so too.
    pub fn long(
        &self,
        timing: Timing,
        is_long: impl Fn(f64) -> bool + Copy,
    ) -> impl Iterator<Item = Trial> {
        let may_be = self.of_classes(move |class| is_long(class.most[timing as usize].into()));
        may_be.filter(move |trial| is_long(trial.millis(timing)))
    }

    /// No duration lies outside these two.
    pub fn bounds(&self, timing: Timing) -> (f64, f64) {
        let classes = self.parts.iter().flat_map(Part::classes);
        classes.fold((f64::INFINITY, f64::NEG_INFINITY), |(least, most), (class, _)| {
            let (own_least, own_most) = (class.least[timing as usize], class.most[timing as usize]);
            (least.min(own_least.into()), most.max(own_most.into()))
        })
    }

    pub fn sum(&self, timing: Timing) -> f64 {
        let sum = |part: &Part<'a, L>| match part.is_whole() {
            true => part.classes().map(|(class, _)| class.sum[timing as usize]).sum::<f64>(),
            false => part.trials(0).map(|(_, trial)| trial.millis(timing)).sum(),
        };
        self.parts.iter().map(sum).sum()
    }

    pub fn spread(&self, timing: Timing) -> Spread {
        let mut spread = Spread::default();
        self.parts.iter().for_each(|part| part.add_to(&mut spread, timing));
        spread
    }

    /// Segment by segment.
    pub fn spreads(&self, timing: Timing) -> impl ExactSizeIterator<Item = Spread> {
        self.parts.iter().map(move |part| {
            let mut spread = Spread::default();
            part.add_to(&mut spread, timing);
            spread
        })
    }

    /// For each of `shares`, the duration below which that share of them lie; 0 if there are none.
    pub fn quantiles<const N: usize>(&self, timing: Timing, shares: [f64; N]) -> [f64; N] {
        if self.len() > EXACT_QUANTILES {
            let spread = self.spread(timing);
            return shares.map(|share| spread.quantile(share));
        }
        let mut all: Vec<_> = self.iter().map(|(_, trial)| trial.millis(timing)).collect();
        let Some(last) = all.len().checked_sub(1) else { return [0.0; N] };
        shares.map(|share| {
            *all.select_nth_unstable_by((last as f64 * share) as usize, f64::total_cmp).1
        })
    }

    pub fn median(&self, timing: Timing) -> f64 {
        self.quantiles(timing, [0.5])[0]
    }
}
