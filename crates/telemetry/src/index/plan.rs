//! Decides which rows go into which segment, from little more than a sample of their times.
//!
//! A segment owns the rows of one stretch of time. A trace that reaches into other segments is
//! completed with *guests* from them, so that each segment can be linked by itself.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

use super::row::Row;
use super::spool::{SAMPLED, Sighting, Spool};

/// 16 MiB in memory.
pub const SEGMENT_ROWS: usize = 1 << 18;
/// The traces that cross a segment's ends may have so many times its rows.
pub const MOST_CROSSING: usize = 4;
/// Crossing traces are searched for among so many sightings at a time, but in few passes.
const PASS_SIGHTINGS: usize = 1 << 18;
const MOST_PASSES: usize = 32;

/// A time, a spool and a position in it: the order of all rows.
type Boundary = (i64, u32, u32);
/// Some rows of one spool.
type Stretch = (usize, Range<usize>);

/// The rows of all files.
#[derive(Default)]
pub struct Spools {
    /// Each with the position of its file.
    all: Vec<(u32, Spool)>,
}

#[derive(Default)]
pub struct Plan {
    /// In order.
    own: Vec<Stretch>,
    /// The hashes of the traces that have guests, and the rows among which those lie.
    crossing: HashSet<u64>,
    elsewhere: Vec<Stretch>,
    /// The positions of the files from which it takes rows. The segment knows a file by its place
    /// in this list, which stays the same when other files come and go.
    pub files: Vec<u32>,
    /// How many traces start in it for whose guests there is no room.
    pub cut: u64,
}

impl Plan {
    pub fn place_of(&self, file: u32) -> usize {
        self.files.partition_point(|&other| other < file)
    }
}

/// Where in one spool the rows of another segment begin, and that segment.
#[derive(Default)]
struct Owners(Vec<(usize, usize)>);

impl Owners {
    fn of(&self, position: u32) -> usize {
        self.0[self.0.partition_point(|&(start, _)| start <= position as usize) - 1].1
    }
}

/// A trace with rows in several segments.
#[derive(Default)]
struct Crossing {
    rows: usize,
    stretches: Vec<Stretch>,
    segments: Vec<usize>,
}

impl Spools {
    pub fn add(&mut self, file: u32, spool: Spool) {
        self.all.push((file, spool));
    }

    pub fn is_damaged(&self) -> bool {
        self.all.iter().any(|(_, spool)| spool.rows.is_damaged())
    }

    /// In time order. Rows that are appended change only the last.
    pub fn plan(&self, segment_rows: usize) -> Vec<Plan> {
        let boundaries = self.boundaries(segment_rows);
        let mut plans: Vec<Plan> = (0..=boundaries.len()).map(|_| Plan::default()).collect();
        let owners: Vec<_> =
            (0..self.all.len()).into_par_iter().map(|n| self.owners(n, &boundaries)).collect();
        for (number, (Owners(owners), (_, spool))) in owners.iter().zip(&self.all).enumerate() {
            let ends = owners.iter().skip(1).map(|&(start, _)| start).chain([spool.rows.len()]);
            for (&(start, segment), end) in owners.iter().zip(ends) {
                plans[segment].own.push((number, start..end));
            }
        }
        let mut crossing = if plans.len() > 1 { self.crossing(&owners) } else { Vec::new() };
        crossing.sort_unstable_by_key(|(trace, crossing)| (crossing.rows, *trace));
        let mut rooms = vec![MOST_CROSSING * segment_rows; plans.len()];
        for (trace, Crossing { rows, stretches, segments }) in crossing {
            if segments.iter().any(|&segment| rooms[segment] < rows) {
                plans[segments[0]].cut += 1;
                continue;
            }
            for segment in segments {
                rooms[segment] -= rows;
                plans[segment].crossing.insert(trace);
                plans[segment].elsewhere.extend(stretches.iter().cloned());
            }
        }
        plans.retain(|plan| !plan.own.is_empty());
        for plan in &mut plans {
            plan.elsewhere = without(&mut plan.elsewhere, &plan.own);
            let stretches = plan.own.iter().chain(&plan.elsewhere);
            let files: BTreeSet<_> = stretches.map(|(number, _)| self.all[*number].0).collect();
            plan.files = Vec::from_iter(files);
        }
        plans
    }

    fn boundaries(&self, segment_rows: usize) -> Vec<Boundary> {
        let mut samples = Vec::new();
        for ((_, spool), number) in self.all.iter().zip(0..) {
            for batch in &spool.batches {
                let sampled = batch.times.iter().zip(batch.rows.clone().step_by(SAMPLED));
                samples.extend(sampled.map(|(&time, position)| (time, number, position as u32)));
            }
        }
        samples.sort();
        samples.into_iter().step_by(segment_rows.div_ceil(SAMPLED)).skip(1).collect()
    }

    fn owners(&self, number: usize, boundaries: &[Boundary]) -> Owners {
        let (Spool { rows, batches, .. }, mut owners) = (&self.all[number].1, Vec::new());
        let order = |time: i64, position: usize| (time, number as u32, position as u32);
        let segment = |row: Boundary| boundaries.partition_point(|&boundary| boundary <= row);
        for batch in batches {
            let Range { mut start, end } = batch.rows;
            let last = segment(order(batch.last_time, end - 1));
            let mut owner = segment(order(batch.times[0], start));
            while owner < last && start < end {
                owners.push((start, owner));
                let (time, spool, position) = boundaries[owner];
                let [at, after] = [i64::lt, i64::le].map(|is_before| {
                    rows.partition_point(start..end, |row| is_before(&row.time, &time))
                });
                let next = match (number as u32).cmp(&spool) {
                    std::cmp::Ordering::Less => after,
                    std::cmp::Ordering::Equal => (position as usize).min(after).max(at),
                    std::cmp::Ordering::Greater => at,
                };
                start = next.clamp(start + 1, end);
                owner = segment(order(rows.get(start.min(end - 1)).time, start));
            }
            owners.extend((start < end).then_some((start, last)));
        }
        owners.dedup_by_key(|&mut (_, owner)| owner);
        Owners(owners)
    }

    fn sightings(&self) -> impl Iterator<Item = (usize, Sighting)> {
        self.all.iter().enumerate().flat_map(|(number, (_, Spool { sightings, .. }))| {
            sightings.scan(0..sightings.len()).map(move |sighting| (number, sighting))
        })
    }

    fn crossing(&self, owners: &[Owners]) -> Vec<(u64, Crossing)> {
        let segments = |(number, sighting): &(usize, Sighting)| {
            owners[*number].of(sighting.first)..=owners[*number].of(sighting.last)
        };
        let count: usize = self.all.iter().map(|(_, spool)| spool.sightings.len()).sum();
        let passes = count.div_ceil(PASS_SIGHTINGS).next_power_of_two().min(MOST_PASSES) as u64;
        let pass = |pass: u64| {
            let (mut homes, mut crossing) = (HashMap::<u64, u32>::default(), Vec::new());
            self.sightings().filter(|seen| seen.1.trace & (passes - 1) == pass).for_each(|seen| {
                let (first, last) = segments(&seen).into_inner();
                if *homes.entry(seen.1.trace).or_insert(first as u32) != first as u32
                    || last != first
                {
                    crossing.push(seen.1.trace);
                }
            });
            crossing
        };
        let traces = (0..passes).into_par_iter().flat_map_iter(pass);
        let mut all: HashMap<u64, Crossing> = traces.map(|id| (id, Crossing::default())).collect();
        self.sightings().for_each(|seen| {
            let (number, Sighting { trace, first, last, count }) = seen;
            if let Some(crossing) = all.get_mut(&trace) {
                crossing.rows += count as usize;
                crossing.stretches.push((number, first as usize..last as usize + 1));
                for segment in segments(&seen) {
                    if let Err(position) = crossing.segments.binary_search(&segment) {
                        crossing.segments.insert(position, segment);
                    }
                }
            }
        });
        all.into_iter().collect()
    }

    /// The same for the same rows, and otherwise not.
    pub fn key(&self, plan: &Plan) -> u128 {
        let mut hasher = Xxh3::new();
        for stretches in [&plan.own, &plan.elsewhere] {
            hasher.update(&stretches.len().to_le_bytes());
            for (number, rows) in stretches {
                let (file, spool) = &self.all[*number];
                hasher.update(&plan.place_of(*file).to_le_bytes());
                spool
                    .rows
                    .checksums(rows.clone())
                    .for_each(|sum| hasher.update(&sum.to_le_bytes()));
            }
        }
        hasher.update(&plan.crossing.iter().fold(0, |all, trace| all ^ trace).to_le_bytes());
        hasher.digest128()
    }

    /// A segment's own rows in the order of the files, and then its guests. `stream` is given each
    /// row's file and its stream there, and says which stream the row is to have.
    pub fn gather(&self, plan: &Plan, mut stream: impl FnMut(u32, u32) -> u32) -> Vec<Row> {
        let mut guests = Vec::new();
        for (number, rows) in &plan.elsewhere {
            let (file, spool) = &self.all[*number];
            let is_guest = |row: &Row| row.is_traced() && plan.crossing.contains(&row.trace_hash());
            guests.extend(spool.rows.scan(rows.clone()).filter(is_guest).map(|row| (*file, row)));
        }
        let own_rows: usize = plan.own.iter().map(|(_, rows)| rows.len()).sum();
        let mut all = Vec::with_capacity(own_rows + guests.len());
        for (number, rows) in &plan.own {
            let (file, spool) = &self.all[*number];
            let own = |row: Row| all.push(Row { stream: stream(*file, row.stream), ..row });
            spool.rows.scan(rows.clone()).for_each(own);
        }
        all.extend(guests.into_iter().map(|(file, row)| Row {
            stream: stream(file, row.stream),
            bits: row.bits | Row::GUEST,
            ..row
        }));
        all
    }
}

/// The rows of `stretches`, in order and each once, but for those that are among the sorted `own`.
fn without(stretches: &mut [Stretch], own: &[Stretch]) -> Vec<Stretch> {
    stretches.sort_unstable_by_key(|(number, rows)| (*number, rows.start));
    let (mut left, mut reached) = (Vec::<Stretch>::new(), (0, 0));
    for (number, rows) in stretches.iter().cloned() {
        let mut start = if reached.0 == number { rows.start.max(reached.1) } else { rows.start };
        let first = own.partition_point(|(spool, own)| (*spool, own.end) <= (number, start));
        let inside =
            own[first..].iter().take_while(|(of, own)| *of == number && own.start < rows.end);
        for taken in inside.map(|(_, own)| own.clone()).chain(std::iter::once(rows.end..rows.end)) {
            match left.last_mut() {
                _ if start >= taken.start => {}
                Some((of, last)) if *of == number && last.end == start => last.end = taken.start,
                _ => left.push((number, start..taken.start)),
            }
            start = start.max(taken.end);
        }
        reached = (number, start);
    }
    left
}
