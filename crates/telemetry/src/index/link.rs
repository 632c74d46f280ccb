//! Joins the rows of each trace into a tree, once all of them are read.

use foldhash::HashMap;

use super::row::{NONE, Row};
use super::{Entry, Index, ServiceId, TemplateId};
use crate::record::Role;

/// In a larger trace, a log that names no span stays at the top: the search would be quadratic.
const SEARCHED_SPANS: usize = 500;

/// What linking learns about the system as a whole.
#[derive(Default)]
struct Links {
    /// How often a span of the first template had a parent of the second.
    parents: HashMap<(TemplateId, TemplateId), u64>,
    /// How often a call to an address was answered by a service.
    answers: HashMap<(u32, ServiceId), u64>,
}

impl Index {
    pub(super) fn link(&mut self) {
        self.group_by_trace();
        let mut by_trace = std::mem::take(&mut self.by_trace);
        let (mut links, mut spans) = (Links::default(), Vec::new());
        for trace in 0..self.trace_ids.len() {
            let (start, end) = (self.trace_starts[trace], self.trace_starts[trace + 1]);
            let members = &mut by_trace[start as usize..end as usize];
            self.find_parents(members, &mut spans);
            self.place_loose_logs(members, &spans);
            self.cut_cycles(&spans);
            spans.iter().for_each(|&(_, span)| self.set_self_time(span, 0));
            members.sort_unstable_by_key(|&row| (self.row(row).parent, self.row(row).time, row));
            let mut rest = &*members;
            while let Some(siblings) =
                rest.chunk_by(|&a, &b| self.row(a).parent == self.row(b).parent).next()
            {
                self.adopt(siblings, &mut links);
                rest = &rest[siblings.len()..];
            }
        }
        self.by_trace = by_trace;
        self.choose_parent_templates(&links);
        self.resolve_addresses(&links.answers);
    }

    fn row(&self, row: u32) -> &Row {
        &self.rows[row as usize]
    }

    /// A counting sort of the rows by trace.
    fn group_by_trace(&mut self) {
        let mut ends = vec![0_u32; self.trace_ids.len() + 1];
        let traced = self.rows.iter().zip(0..u32::MAX).filter(|(row, _)| row.trace != NONE);
        traced.clone().for_each(|(row, _)| ends[row.trace as usize] += 1);
        for trace in 1..ends.len() {
            ends[trace] += ends[trace - 1];
        }
        self.by_trace = vec![0; ends[self.trace_ids.len()] as usize];
        for (row, number) in traced {
            ends[row.trace as usize] -= 1;
            self.by_trace[ends[row.trace as usize] as usize] = number;
        }
        self.trace_starts = ends;
    }

    /// Turns each parent's id into its row, and leaves the trace's spans in `spans`.
    fn find_parents(&mut self, members: &[u32], spans: &mut Vec<(u32, u32)>) {
        spans.clear();
        let found = members.iter().filter(|&&row| Entry::new(self, row).is_span());
        spans.extend(found.map(|&row| (self.row(row).own, row)));
        spans.sort_unstable();
        for &member in members {
            let row = &mut self.rows[member as usize];
            let parent = spans.get(spans.partition_point(|&(id, _)| id < row.parent));
            row.parent = match parent {
                Some(&(id, parent)) if id == row.parent && id != NONE => parent,
                _ => NONE,
            };
        }
    }

    /// Many logs name their trace but not their span. Each goes to the innermost span of its
    /// service that was running, or else to the nearest, since a log's clock is often coarser.
    fn place_loose_logs(&mut self, members: &[u32], spans: &[(u32, u32)]) {
        for &member in members.iter().filter(|_| spans.len() <= SEARCHED_SPANS) {
            let log = Entry::new(self, member);
            if log.parent().is_some() || log.is_span() {
                continue;
            }
            let candidates = spans.iter().map(|&(_, span)| (span, Entry::new(self, span)));
            let own = candidates
                .filter(|(_, span)| span.service() == log.service() && span.role() != Role::Client);
            let nearest = own.min_by_key(|(_, span)| {
                let (time, span) = (log.row().time, span.row());
                (time.clamp(span.time, end(span)).abs_diff(time), span.millis.to_bits())
            });
            self.rows[member as usize].parent = nearest.map_or(NONE, |(span, _)| span);
        }
    }

    /// Broken or colliding ids can make a span its own ancestor. Such a span becomes a root.
    fn cut_cycles(&mut self, spans: &[(u32, u32)]) {
        // The ids are no longer needed, so `own` holds the span from which a walk reached this one.
        spans.iter().for_each(|&(_, span)| self.rows[span as usize].own = NONE);
        for &(_, start) in spans {
            let mut span = start;
            while span != NONE && self.row(span).own == NONE {
                self.rows[span as usize].own = start;
                let parent = self.row(span).parent;
                if parent != NONE && self.row(parent).own == start {
                    self.rows[span as usize].parent = NONE;
                }
                span = self.row(span).parent;
            }
        }
    }

    /// Works out what the rows under one parent say about it, and about the calls that it made.
    fn adopt(&mut self, siblings: &[u32], links: &mut Links) {
        let Some(parent) = Entry::new(self, siblings[0]).parent() else { return };
        let (parent_row, caller) = (self.row(siblings[0]).parent, *parent.stream());
        let children = siblings.iter().map(|&row| Entry::new(self, row)).filter(|e| e.is_span());
        let wraps = match caller.role {
            Role::Client => true,
            Role::Unknown => parent.parent().is_some() && children.clone().count() == 1,
            _ => false,
        };
        let covered = covered(parent.row(), children.map(Entry::row));
        self.set_self_time(parent_row, covered);
        for &child in siblings {
            let (entry, callee) = (Entry::new(self, child), *Entry::new(self, child).stream());
            if !entry.is_span() {
                continue;
            }
            *links.parents.entry((callee.template, caller.template)).or_default() += 1;
            if callee.service == caller.service {
                // A client span inside another is the same call, seen by two libraries.
                if callee.address != 0 {
                    self.rows[parent_row as usize].bits |= Row::ANSWERED;
                }
                continue;
            }
            self.rows[child as usize].bits |= Row::CALLED | if wraps { Row::WRAPPED } else { 0 };
            self.rows[parent_row as usize].bits |= Row::ANSWERED;
            self.templates[callee.template.position()].add_edge((caller.service, callee.service));
            // What a producer names is the broker, and not the consumer that answers.
            if caller.address != 0 && caller.role != Role::Producer {
                *links.answers.entry((caller.address, callee.service)).or_default() += 1;
            }
        }
    }

    fn set_self_time(&mut self, span: u32, covered_nanos: i64) {
        let row = &mut self.rows[span as usize];
        row.own = (row.millis - covered_nanos as f32 / 1e6).max(0.0).to_bits();
    }

    fn choose_parent_templates(&mut self, links: &Links) {
        let mut pairs: Vec<_> = links.parents.iter().map(|(&pair, &count)| (count, pair)).collect();
        pairs.sort_unstable();
        for (_, (child, parent)) in pairs.into_iter().filter(|(_, pair)| pair.0 != pair.1) {
            self.templates[child.position()].parent = Some(parent);
        }
    }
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
