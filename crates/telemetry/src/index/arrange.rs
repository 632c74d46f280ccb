//! Makes a segment: links its traces, and puts its rows in order by template and time.

use std::sync::Arc;

use super::link::{Linker, Links};
use super::numbering::Numbering;
use super::plan::{Plan, Spools};
use super::row::{NONE, Row, Stream, UNTIMED};
use super::segment::{Activity, Rollups, Segment, Shelf, TemplateRollup, grouping};
use super::table::{Table, Writer};
use super::trace::Listing;
use crate::cache::Store;
use cairn_core::facts::Signal;

const MINUTE: i64 = 60_000_000_000;

pub struct Arranger<'a> {
    pub spools: &'a Spools,
    pub streams: &'a [Stream],
    /// For each file, the index's number for each of its streams.
    pub numbers: &'a [Vec<u32>],
    pub shelf: &'a Shelf,
}

impl Arranger<'_> {
    /// The segment at `position`, and whether it had to be made.
    pub fn segment(&self, position: usize, plan: &Plan) -> (Segment, bool) {
        let key = if self.shelf.cache.is_on() { self.spools.key(plan) } else { 0 };
        let still_holds = |segment: Segment| {
            let numbers = self.numbers_of(&plan.files, &segment.rollups.origins)?;
            segment.with_streams(numbers, self.streams)
        };
        if let Some(segment) = Segment::load(self.shelf, position, key).and_then(still_holds) {
            return (segment, false);
        }
        let (store, draft) = self.shelf.draft();
        let segment = self.arrange(plan, key, &store);
        if let Some(draft) = draft.filter(|_| !self.spools.is_damaged()) {
            segment.save(self.shelf, position, draft);
        }
        (segment, true)
    }

    fn numbers_of(&self, files: &[u32], origins: &[(u32, u32)]) -> Option<Vec<u32>> {
        let number = |&(file, own): &(u32, u32)| {
            self.numbers[*files.get(file as usize)? as usize].get(own as usize)
        };
        origins.iter().map(|origin| number(origin).copied()).collect()
    }

    fn arrange(&self, plan: &Plan, key: u128, store: &Arc<Store>) -> Segment {
        let (mut origins, mut known) = (Vec::new(), vec![Vec::new(); self.numbers.len()]);
        let mut rows = self.spools.gather(plan, |file, stream| {
            let known = &mut known[file as usize];
            if known.is_empty() {
                known.resize(self.numbers[file as usize].len(), NONE);
            }
            if known[stream as usize] == NONE {
                known[stream as usize] = origins.len() as u32;
                origins.push((plan.place_of(file) as u32, stream));
            }
            known[stream as usize]
        });
        let numbers = self.numbers_of(&plan.files, &origins).unwrap_or_default();
        let streams: Vec<_> = numbers.iter().map(|&number| self.streams[number as usize]).collect();
        let (traced, directory, links) = link(&mut rows, &streams, store);
        rows.truncate(rows.partition_point(|row| !row.is(Row::GUEST)));

        // The rows lie in runs that are in order, which a stable sort only has to merge.
        let mut by_time: Vec<Timed> = (rows.iter().zip(0..))
            .map(|(row, position)| Timed { time: row.time, stream: row.stream, position })
            .collect();
        by_time.sort_by_key(|row| row.time);
        let grouping = grouping(streams.iter().copied());
        let mut rollups = Rollups { origins, grouping, links, ..over_time(&by_time, &streams) };
        let (rows, times) = by_template(&rows, &by_time, &streams, &mut rollups, store);
        Segment { key, rows, times, traced, directory, rollups, streams: numbers, first_id: 0 }
    }
}

struct Timed {
    time: i64,
    stream: u32,
    position: u32,
}

/// Links the rows of each trace, in `rows` too, and writes them trace by trace.
fn link(
    rows: &mut [Row],
    streams: &[Stream],
    store: &Arc<Store>,
) -> (Table<Row>, Table<Listing>, Links) {
    let (mut numbers, mut members) = (Numbering::default(), Vec::new());
    let mut start = 0;
    for run in rows.chunk_by(|a, b| a.trace == b.trace) {
        let end = start + run.len() as u32;
        if run[0].is_traced() {
            let number = numbers.number(run[0].trace);
            members.extend((start..end).map(|position| (number, position)));
        }
        start = end;
    }
    let members = Groups::of(members.iter().copied(), numbers.len());

    let (mut linker, mut traced) = (Linker::new(streams), Writer::new(store.clone()));
    let (mut trace, mut listings) = (Vec::new(), Vec::with_capacity(numbers.len()));
    for number in 0..numbers.len() as u32 {
        trace.clear();
        let member = |&position: &u32| Row { position, ..rows[position as usize] };
        trace.extend(members.get(number).iter().map(member));
        let start = traced.len() as u32;
        linker.link(&mut trace, start, |given, row| {
            if row.position == start && !row.is(Row::GUEST) {
                listings.push(Listing { trace: row.trace, position: start });
            }
            rows[given as usize] = row;
            traced.push(row);
        });
    }
    listings.sort_unstable_by_key(Listing::id);
    let mut directory = Writer::new(store.clone());
    listings.into_iter().for_each(|listing| directory.push(listing));
    (traced.finish(), directory.finish(), linker.finish())
}

/// The rollups that take the rows of several templates in time order.
fn over_time(rows: &[Timed], streams: &[Stream]) -> Rollups {
    let mut rollups = Rollups { last_times: vec![UNTIMED; streams.len()], ..Rollups::default() };
    let mut services = Numbering::default();
    let service_of: Vec<_> = streams.iter().map(|stream| services.number(stream.service)).collect();
    let mut activities = vec![None; streams.len()];
    for &Timed { time, stream, .. } in rows.iter().filter(|row| row.time != UNTIMED) {
        rollups.last_times[stream as usize] = time;
        let minutes = match streams[stream as usize].signal {
            Signal::Logs => &mut rollups.minutes[0],
            Signal::Traces => &mut rollups.minutes[1],
            Signal::Events | Signal::Metrics => continue,
        };
        match minutes.last_mut() {
            Some((first, last)) if first.div_euclid(MINUTE) == time.div_euclid(MINUTE) => {
                *last = time;
            }
            _ => minutes.push((time, time)),
        }
        let service = &mut activities[service_of[stream as usize] as usize];
        service.get_or_insert((stream, Activity::at(time))).1.add(time);
    }
    Rollups { services: activities.into_iter().flatten().collect(), ..rollups }
}

fn by_template(
    rows: &[Row],
    by_time: &[Timed],
    streams: &[Stream],
    rollups: &mut Rollups,
    store: &Arc<Store>,
) -> (Table<Row>, Table<i64>) {
    let mut templates = Numbering::default();
    let template_of: Vec<_> = streams.iter().map(|one| templates.number(one.template)).collect();
    let members = by_time.iter().map(|row| (template_of[row.stream as usize], row.position));
    let members = Groups::of(members, streams.len());
    let (mut sorted, mut times) = (Writer::new(store.clone()), Writer::new(store.clone()));
    for members in (0..streams.len() as u32).map(|template| members.get(template)) {
        let Some(first) = members.first().map(|&position| &rows[position as usize]) else {
            continue;
        };
        let (start, mut failed, mut activity) = (sorted.len() as u32, 0, Activity::at(first.time));
        // Copying the scattered rows first lets their cache misses overlap.
        let gather = |some: &[u32]| Vec::from_iter(some.iter().map(|&at| rows[at as usize]));
        for row in members.chunks(Table::<Row>::PAGE).flat_map(gather) {
            failed += u32::from(row.is(Row::FAILED));
            activity.add(row.time);
            rollups.links.unanswered[row.stream as usize] |= !row.is(Row::ANSWERED);
            match rollups.lines.get_mut(sorted.len() / Table::<Row>::PAGE) {
                Some((low, high)) => (*low, *high) = (row.line.min(*low), row.line.max(*high)),
                None => rollups.lines.push((row.line, row.line)),
            }
            sorted.push(row);
            times.push(row.time);
        }
        let (stream, rows) = (first.stream, start..sorted.len() as u32);
        rollups.templates.push(TemplateRollup { stream, rows, failed, activity });
    }
    (sorted.finish(), times.finish())
}

/// Positions sorted into numbered groups, within which they keep their order.
struct Groups {
    positions: Vec<u32>,
    ends: Vec<u32>,
}

impl Groups {
    /// Takes each position after the number of its group.
    fn of(members: impl ExactSizeIterator<Item = (u32, u32)> + Clone, groups: usize) -> Self {
        let (mut positions, mut ends) = (vec![0; members.len()], vec![0; groups + 1]);
        members.clone().for_each(|(group, _)| ends[group as usize + 1] += 1);
        (1..ends.len()).for_each(|group| ends[group] += ends[group - 1]);
        for (group, position) in members {
            positions[ends[group as usize] as usize] = position;
            ends[group as usize] += 1;
        }
        Self { positions, ends }
    }

    fn get(&self, group: u32) -> &[u32] {
        let start = group.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.positions[start as usize..self.ends[group as usize] as usize]
    }
}
