//! A template's records across the segments: one run in each, and together in time order.

use std::ops::Range;

use bytemuck::Pod;

use super::row::{Row, UNTIMED};
use super::segment::{Activity, Segment};
use super::table::{Items, Table};
use super::{Entry, Index, ServiceId, TemplateId};
use cairn_core::time::{Nanos, TimeRange};

pub struct Run {
    segment: u32,
    /// Where it starts among the segment's rows.
    row: u32,
    /// Where it lies among the template's records.
    positions: Range<u32>,
    activity: Activity,
}

impl Index {
    /// Takes the segments in time order, each with its streams.
    pub(super) fn attach(&mut self, mut segments: Vec<Segment>) {
        self.runs = self.templates.iter().map(|_| Vec::new()).collect();
        self.templates.iter_mut().for_each(|template| (template.count, template.failed) = (0, 0));
        self.activities = vec![Vec::new(); self.services.len()];
        let mut next_id = 0;
        for (segment, number) in segments.iter_mut().zip(0..) {
            segment.first_id = next_id;
            next_id += (segment.rows.len() + segment.traced.len()) as u32;
            let stream = |own: u32| &self.streams[segment.streams[own as usize] as usize];
            for &(own, activity) in &segment.rollups.services {
                self.activities[stream(own).service.position()].push(activity);
            }
            for rollup in &segment.rollups.templates {
                let stream = stream(rollup.stream);
                let template = &mut self.templates[stream.template.position()];
                let positions = template.count..template.count + rollup.rows.len() as u32;
                template.count = positions.end;
                template.failed += u64::from(rollup.failed);
                let (row, activity) = (rollup.rows.start, rollup.activity);
                let run = Run { segment: number, row, positions, activity };
                self.runs[stream.template.position()].push(run);
            }
        }
        self.segments = segments;
    }

    /// A template's records in time order. `Entries::within` narrows them to a period.
    pub fn entries(&self, id: TemplateId) -> Entries<'_> {
        let positions = 0..self.template(id).count as usize;
        Entries(Cursor { index: self, runs: &self.runs[id.position()], positions, page: None })
    }

    /// When a template's records were written, segment by segment. Records with no time are at
    /// the start of all time.
    pub fn activity(&self, id: TemplateId) -> impl Iterator<Item = Activity> {
        self.runs[id.position()].iter().map(|run| run.activity)
    }

    /// The same for those of a service's logs and spans that have a time.
    pub fn activity_of(&self, service: ServiceId) -> impl Iterator<Item = Activity> {
        // A service that is only ever called is added after the segments.
        self.activities.get(service.position()).into_iter().flatten().copied()
    }
}

/// What a segment has one of for each of its rows.
trait Column: Pod + Send + Sync {
    fn of(segment: &Segment) -> &Table<Self>;
}

impl Column for Row {
    fn of(segment: &Segment) -> &Table<Self> {
        &segment.rows
    }
}

impl Column for i64 {
    fn of(segment: &Segment) -> &Table<Self> {
        &segment.times
    }
}

#[derive(Clone)]
struct Cursor<'a, T> {
    index: &'a Index,
    runs: &'a [Run],
    positions: Range<usize>,
    page: Option<Page<'a, T>>,
}

/// The page that was read last.
#[derive(Clone)]
struct Page<'a, T> {
    segment: &'a Segment,
    items: Items<T>,
    /// The template's records in it, and the row of the first of them.
    positions: Range<usize>,
    row: usize,
}

impl<'a, T: Column> Cursor<'a, T> {
    fn over<U>(&self, positions: Range<usize>) -> Cursor<'a, U> {
        Cursor { index: self.index, runs: self.runs, positions, page: None }
    }

    /// An item with its segment and its row there.
    #[inline]
    fn at(&mut self, position: usize) -> (&'a Segment, usize, T) {
        let page = match &mut self.page {
            Some(page) if page.positions.contains(&position) => page,
            other => other.insert(Self::page(self.index, self.runs, position)),
        };
        let row = page.row + (position - page.positions.start);
        (page.segment, row, page.items[row % Table::<T>::PAGE])
    }

    fn page(index: &'a Index, runs: &[Run], position: usize) -> Page<'a, T> {
        let run = &runs[runs.partition_point(|run| run.positions.end as usize <= position)];
        let (segment, size) = (&index.segments[run.segment as usize], Table::<T>::PAGE);
        let (first, start) = (run.row as usize, run.positions.start as usize);
        let number = (first + position - start) / size;
        let rows = first.max(number * size)..(first + run.positions.len()).min((number + 1) * size);
        let positions = start + rows.start - first..start + rows.end - first;
        Page { segment, items: T::of(segment).page(number), positions, row: rows.start }
    }
}

/// Records of one template, in time order. `len`, `nth` and `next_back` skip those in between.
#[derive(Clone)]
pub struct Entries<'a>(Cursor<'a, Row>);

impl<'a> Entries<'a> {
    pub fn within(&self, period: TimeRange) -> Self {
        let start = self.first_that_is_not(|time| time < period.from.0);
        Self(self.0.over(start..self.first_that_is_not(|time| time <= period.to.0).max(start)))
    }

    pub(super) fn is_weighted(&self) -> bool {
        self.0.index.is_weighted()
    }

    pub fn since(&self, from: Nanos) -> Self {
        self.within(TimeRange { from, ..TimeRange::ALL })
    }

    fn first_that_is_not(&self, is_early: impl Fn(i64) -> bool) -> usize {
        let Cursor { index, runs, ref positions, .. } = self.0;
        let found = match runs.get(runs.partition_point(|run| is_early(run.activity.last))) {
            None => positions.end,
            Some(run) if !is_early(run.activity.first) => run.positions.start as usize,
            Some(run) => {
                let rows = run.row as usize..run.row as usize + run.positions.len();
                let times = &index.segments[run.segment as usize].times;
                let row = times.partition_point(rows.clone(), |&time| is_early(time));
                run.positions.start as usize + (row - rows.start)
            }
        };
        found.min(positions.end).max(positions.start)
    }

    /// Without the records that have no time.
    pub fn timed(&self) -> Self {
        self.since(Nanos(UNTIMED + 1))
    }

    /// The times of the records that have one. It reads far less than the entries would.
    pub fn times(&self) -> Instants<'a> {
        Instants(self.0.over(self.timed().0.positions))
    }

    pub fn get(&self, position: usize) -> Option<Entry<'a>> {
        self.clone().nth(position)
    }

    /// From the first time to the last.
    pub fn period(&self) -> Option<TimeRange> {
        let mut times = self.times();
        let (first, last) = self.0.runs.first().zip(self.0.runs.last())?;
        if times.len() == last.positions.end as usize {
            return Some(first.activity.period().join(last.activity.period()));
        }
        let from = times.next()?;
        Some(TimeRange { from, to: times.next_back().unwrap_or(from) })
    }

    #[inline]
    fn at(&mut self, position: usize) -> Entry<'a> {
        let (segment, position, row) = self.0.at(position);
        Entry::new(self.0.index, segment, position, row)
    }
}

/// In order. `len`, `nth` and `next_back` skip those in between.
pub struct Instants<'a>(Cursor<'a, i64>);

impl Instants<'_> {
    #[inline]
    fn at(&mut self, position: usize) -> Nanos {
        Nanos(self.0.at(position).2)
    }
}

macro_rules! iterate_by_position {
    ($cursor:ident, $item:ty) => {
        impl<'a> Iterator for $cursor<'a> {
            type Item = $item;

            #[inline]
            fn next(&mut self) -> Option<$item> {
                self.0.positions.next().map(|position| self.at(position))
            }

            #[inline]
            fn nth(&mut self, n: usize) -> Option<$item> {
                self.0.positions.nth(n).map(|position| self.at(position))
            }

            fn size_hint(&self) -> (usize, Option<usize>) {
                self.0.positions.size_hint()
            }
        }

        impl<'a> DoubleEndedIterator for $cursor<'a> {
            fn next_back(&mut self) -> Option<$item> {
                self.0.positions.next_back().map(|position| self.at(position))
            }
        }

        impl ExactSizeIterator for $cursor<'_> {}
    };
}

iterate_by_position!(Entries, Entry<'a>);
iterate_by_position!(Instants, Nanos);
