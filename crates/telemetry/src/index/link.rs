//! Joins the rows of one trace into a tree.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Index;
use super::row::{NONE, Row, Stream};
use crate::record::Role;
use cairn_core::facts::Signal;

/// In a larger trace, a log that names no span stays at the top: the search would be quadratic.
const SEARCHED_SPANS: usize = 500;

/// What linking learns about the streams of a segment.
#[derive(Default, Serialize, Deserialize)]
pub struct Links {
    /// How often a span of the first had a parent of the second.
    parents: HashMap<(u32, u32), u64>,
    /// For each, whether any of its spans got no answer.
    pub unanswered: Vec<bool>,
}

pub struct Linker<'a> {
    streams: &'a [Stream],
    links: Links,
    /// The hash of each span's id, and its row.
    spans: Vec<(u32, u32)>,
    /// The rows by parent, then time.
    members: Vec<u32>,
    /// The rows level by level, each with the final position of its parent.
    levels: Vec<(u32, u32)>,
}

impl<'a> Linker<'a> {
    pub fn new(streams: &'a [Stream]) -> Self {
        let links = Links { unanswered: vec![false; streams.len()], ..Links::default() };
        Self { streams, links, spans: Vec::new(), members: Vec::new(), levels: Vec::new() }
    }

    pub fn finish(self) -> Links {
        self.links
    }

    /// Gives `keep` the rows of a trace level by level, numbered from `start`. So the roots come
    /// first, and the children of each span lie together, in time order. Each follows the position
    /// that it was given with.
    pub fn link(&mut self, rows: &mut [Row], start: u32, mut keep: impl FnMut(u32, Row)) {
        rows.sort_by_key(|row| (row.time, self.stream(row).file, row.line, row.item));
        self.find_parents(rows);
        self.place_loose_logs(rows);
        self.cut_cycles(rows);
        self.spans.iter().for_each(|&(_, span)| set_self_time(&mut rows[span as usize], 0));
        let mut members = std::mem::take(&mut self.members);
        members.clear();
        members.extend(0..rows.len() as u32);
        members.sort_unstable_by_key(|&n| (rows[n as usize].parent, n));
        let mut rest = &*members;
        while let Some(siblings) =
            rest.chunk_by(|&a, &b| rows[a as usize].parent == rows[b as usize].parent).next()
        {
            self.adopt(rows, siblings);
            rest = &rest[siblings.len()..];
        }

        let rows = &*rows;
        let under = |parent: u32| {
            let first = members.partition_point(|&row| rows[row as usize].parent < parent);
            members[first..].iter().take_while(move |&&row| rows[row as usize].parent == parent)
        };
        self.levels.clear();
        self.levels.extend(under(NONE).map(|&root| (root, NONE)));
        let mut position = start;
        while let Some(&(row, parent)) = self.levels.get((position - start) as usize) {
            self.levels.extend(under(row).map(|&child| (child, position)));
            let row = rows[row as usize];
            keep(row.position, Row { parent, position, ..row });
            position += 1;
        }
        self.members = members;
    }

    fn stream(&self, row: &Row) -> &'a Stream {
        &self.streams[row.stream as usize]
    }

    fn is_span(&self, row: &Row) -> bool {
        self.stream(row).signal == Signal::Traces
    }

    /// Turns each parent's id into its row, and leaves the trace's spans in `spans`.
    fn find_parents(&mut self, rows: &mut [Row]) {
        let mut spans = std::mem::take(&mut self.spans);
        spans.clear();
        let found = rows.iter().zip(0..).filter(|(row, _)| self.is_span(row));
        spans.extend(found.map(|(row, number)| (row.own, number)));
        spans.sort_unstable();
        for row in rows {
            row.parent = match spans.get(spans.partition_point(|&(id, _)| id < row.parent)) {
                Some(&(id, parent)) if id == row.parent && id != NONE => parent,
                _ => NONE,
            };
        }
        self.spans = spans;
    }

    /// Many logs name their trace but not their span. Each goes to the innermost span of its
    /// service that was running, or else to the nearest, since a log's clock is often coarser.
    fn place_loose_logs(&self, rows: &mut [Row]) {
        for member in (0..rows.len()).filter(|_| self.spans.len() <= SEARCHED_SPANS) {
            let log = &rows[member];
            if log.parent != NONE || self.is_span(log) {
                continue;
            }
            let candidates = self.spans.iter().map(|&(_, span)| (span, &rows[span as usize]));
            let own = candidates.filter(|(_, span)| {
                let Stream { service, role, .. } = *self.stream(span);
                service == self.stream(log).service && role != Role::Client
            });
            let nearest = own.min_by_key(|(_, span)| {
                (log.time.clamp(span.time, end(span)).abs_diff(log.time), span.millis.to_bits())
            });
            rows[member].parent = nearest.map_or(NONE, |(span, _)| span);
        }
    }

    /// Broken or colliding ids can make a span its own ancestor. Such a span becomes a root.
    fn cut_cycles(&self, rows: &mut [Row]) {
        // The ids are no longer needed, so `own` holds the span from which a walk reached this one.
        self.spans.iter().for_each(|&(_, span)| rows[span as usize].own = NONE);
        for &(_, start) in &self.spans {
            let mut span = start;
            while span != NONE && rows[span as usize].own == NONE {
                rows[span as usize].own = start;
                let parent = rows[span as usize].parent;
                if parent != NONE && rows[parent as usize].own == start {
                    rows[span as usize].parent = NONE;
                }
                span = rows[span as usize].parent;
            }
        }
    }

    /// Works out what the rows under one parent say about it, and about the calls that it made.
    fn adopt(&mut self, rows: &mut [Row], siblings: &[u32]) {
        let parent = rows[siblings[0] as usize].parent as usize;
        let Some(caller) = rows.get(parent).map(|parent| self.stream(parent)) else { return };
        let children = siblings.iter().map(|&n| &rows[n as usize]).filter(|row| self.is_span(row));
        let wraps = match caller.role {
            Role::Client => true,
            Role::Unknown => rows[parent].parent != NONE && children.clone().count() == 1,
            _ => false,
        };
        let covered = covered(&rows[parent], children);
        set_self_time(&mut rows[parent], covered);
        for &child in siblings {
            let callee = self.stream(&rows[child as usize]);
            if callee.signal != Signal::Traces {
                continue;
            }
            if !rows[child as usize].is(Row::GUEST) {
                let streams = (rows[child as usize].stream, rows[parent].stream);
                *self.links.parents.entry(streams).or_default() += 1;
            }
            if callee.service == caller.service {
                // A client span inside another is the same call, seen by two libraries.
                if callee.address != 0 {
                    rows[parent].bits |= Row::ANSWERED;
                }
                continue;
            }
            rows[child as usize].bits |= Row::CALLED | if wraps { Row::WRAPPED } else { 0 };
            rows[parent].bits |= Row::ANSWERED;
        }
    }
}

impl Index {
    /// Sums up what the segments have learnt about the system as a whole.
    pub(super) fn apply_links(&mut self) {
        let (mut parents, mut answers) = (BTreeMap::new(), BTreeMap::new());
        let mut unanswered = vec![false; self.streams.len()];
        for segment in &self.segments {
            let (links, numbers) = (&segment.rollups.links, &segment.streams);
            for (&(child, parent), &count) in &links.parents {
                let [callee, caller] =
                    [child, parent].map(|own| &self.streams[numbers[own as usize] as usize]);
                *parents.entry((callee.template, caller.template)).or_insert(0) += count;
                if callee.service == caller.service {
                    continue;
                }
                self.templates[callee.template.position()]
                    .add_edge((caller.service, callee.service));
                // What a producer names is the broker, and not the consumer that answers.
                if caller.address != 0 && caller.role != Role::Producer {
                    *answers.entry((caller.address, callee.service)).or_insert(0) += count;
                }
            }
            for (&number, &is_unanswered) in numbers.iter().zip(&links.unanswered) {
                unanswered[number as usize] |= is_unanswered;
            }
        }
        for (child, parent) in rarest_first(parents).filter(|(child, parent)| child != parent) {
            self.templates[child.position()].parent = Some(parent);
        }
        self.resolve_addresses(rarest_first(answers), &unanswered);
    }
}

fn rarest_first<K>(counts: BTreeMap<K, u64>) -> impl Iterator<Item = K> {
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| count);
    counts.into_iter().map(|(key, _)| key)
}

fn set_self_time(span: &mut Row, covered_nanos: i64) {
    span.own = (span.millis - covered_nanos as f32 / 1e6).max(0.0).to_bits();
}

fn end(span: &Row) -> i64 {
    span.time.saturating_add((f64::from(span.millis) * 1e6) as i64)
}

/// The nanoseconds of a span in which a child ran. Children come in time order and may overlap.
fn covered<'a>(parent: &Row, children: impl Iterator<Item = &'a Row>) -> i64 {
    let (mut covered, mut reached) = (0_i64, i64::MIN);
    // A child that starts before its parent shows a skewed clock, so its start is not clipped.
    for child in children {
        let stop = end(child).min(end(parent));
        covered = covered.saturating_add(stop.saturating_sub(child.time.max(reached)).max(0));
        reached = reached.max(stop);
    }
    covered
}
