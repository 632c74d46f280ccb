//! The records of all templates merged by time, and those of them that pass a filter.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, HashMap};
use std::sync::{Arc, Weak};

use super::{Browse, Histogram, LogFilter, pattern};
use crate::ToolError;
use crate::telemetry::{Filter, Telemetry, resolve};
use cairn_core::error_words::is_alarming;
use cairn_core::facts::Signal;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::{Entry, Index, ServiceId, Template};
use cairn_telemetry::record::Level;

/// More than a screen has columns.
const BINS: usize = 480;

/// A record, as the position of its template and its position among that template's records.
type Slot = (u32, u32);

#[derive(Default)]
pub struct Cache {
    /// Weak, so that an index that has been replaced is freed.
    index: Weak<Index>,
    all: Vec<Slot>,
    /// For each text in use, which of `all` have it. Finding that out reads every file.
    found: HashMap<String, Vec<bool>>,
    filtered: Option<Filtered>,
}

struct Filtered {
    filter: LogFilter,
    /// Positions in `Cache::all`.
    rows: Vec<u32>,
    errors: Vec<u32>,
    histogram: Histogram,
    search: Option<String>,
    matches: Vec<u32>,
}

/// The records that pass a filter.
pub struct Listing<'a> {
    index: &'a Index,
    all: &'a [Slot],
    rows: &'a [u32],
    /// Rows, in order.
    pub errors: &'a [u32],
    pub matches: &'a [u32],
    pub histogram: &'a Histogram,
}

impl<'a> Listing<'a> {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn entry(&self, row: usize) -> Option<Entry<'a>> {
        entry(self.index, self.all[*self.rows.get(row)? as usize])
    }

    pub fn is_error(&self, row: usize) -> bool {
        self.errors.binary_search(&(row as u32)).is_ok()
    }

    /// The first row whose record is not `before`.
    pub fn partition_point(&self, before: impl Fn(Entry<'a>) -> bool) -> usize {
        self.rows
            .partition_point(|&at| entry(self.index, self.all[at as usize]).is_some_and(&before))
    }
}

impl Cache {
    pub fn is_of(&self, tools: &Telemetry) -> bool {
        std::ptr::eq(self.index.as_ptr(), Arc::as_ptr(&tools.index))
    }

    /// Works out only what differs from the request before.
    pub fn list<'a>(
        &'a mut self,
        tools: &'a Telemetry,
        Browse { filter, search, .. }: &Browse,
    ) -> Result<Listing<'a>, ToolError> {
        let index = &*tools.index;
        if !self.is_of(tools) {
            *self = Self { index: Arc::downgrade(&tools.index), ..Self::default() };
            self.all = merge(index);
        }
        let texts: Vec<_> = filter.only.iter().chain(&filter.hidden).chain(search).collect();
        for &text in &texts {
            if !self.found.contains_key(text) {
                self.found.retain(|text, _| texts.contains(&text));
                self.found.insert(text.clone(), scan(index, &self.all, text)?);
            }
        }
        let mut filtered = match self.filtered.take().filter(|last| last.filter == *filter) {
            Some(same) => same,
            None => self.filter(tools, filter)?,
        };
        if filtered.search != *search {
            let found = search.as_ref().and_then(|text| self.found.get(text));
            let has = |at: u32| found.is_some_and(|found| found[at as usize]);
            let rows = (0..).zip(&filtered.rows).filter(|(_, at)| has(**at));
            filtered.matches = rows.map(|(row, _)| row).collect();
            filtered.search.clone_from(search);
        }
        let Filtered { rows, errors, matches, histogram, .. } = &*self.filtered.insert(filtered);
        Ok(Listing { index, all: &self.all, rows, errors, matches, histogram })
    }

    fn filter(&self, tools: &Telemetry, filter: &LogFilter) -> Result<Filtered, ToolError> {
        let index = &*tools.index;
        let times = Filter { service: None, from: filter.from.clone(), to: filter.to.clone() };
        let period = resolve::exact_scope(tools.whole(), &times, Signal::Logs)?.period;
        let levels = shown_templates(tools, filter)?;
        let found = |texts: &[String]| -> Vec<&Vec<bool>> {
            texts.iter().filter_map(|text| self.found.get(text)).collect()
        };
        let (only, hidden) = (found(&filter.only), found(&filter.hidden));
        let (mut rows, mut errors, mut times) = (Vec::new(), Vec::new(), Vec::new());
        for (at, &slot) in self.all.iter().enumerate() {
            let Some((level, entry)) = levels[slot.0 as usize].zip(entry(index, slot)) else {
                continue;
            };
            let level = if entry.failed() { level.max(Level::Error) } else { level };
            if Some(level) >= filter.level
                && entry.is_in(period)
                && only.iter().all(|found| found[at])
                && !hidden.iter().any(|found| found[at])
            {
                let is_error = level >= Level::Error;
                errors.extend(is_error.then_some(rows.len() as u32));
                rows.push(at as u32);
                times.extend(entry.time().map(|time| (time, is_error)));
            }
        }
        let range = times.first().zip(times.last()).map(|(a, b)| TimeRange { from: a.0, to: b.0 });
        let mut histogram = Histogram { range, records: vec![0; BINS], errors: vec![0; BINS] };
        for (time, is_error) in times {
            let share = range.map_or(0.0, |range| range.from.seconds_until(time) / range.seconds());
            let bin = ((share * BINS as f64) as usize).min(BINS - 1);
            histogram.records[bin] += 1;
            histogram.errors[bin] += u32::from(is_error);
        }
        let (filter, search, matches) = (filter.clone(), None, Vec::new());
        Ok(Filtered { filter, rows, errors, histogram, search, matches })
    }
}

fn entry(index: &Index, (template, position): Slot) -> Option<Entry<'_>> {
    index.entries(index.templates()[template as usize].id).get(position as usize)
}

/// Each template's records are in time order already, so this is a merge and not a sort.
fn merge(index: &Index) -> Vec<Slot> {
    let head = |slot: Slot| Some(Reverse((entry(index, slot)?.order(), slot)));
    let firsts = (0..index.templates().len() as u32).filter_map(|template| head((template, 0)));
    let (mut heads, mut all) = (BinaryHeap::from_iter(firsts), Vec::with_capacity(index.records()));
    while let Some(mut earliest) = heads.peek_mut() {
        let (template, position) = earliest.0.1;
        all.push((template, position));
        match head((template, position + 1)) {
            Some(next) => *earliest = next,
            None => _ = PeekMut::pop(earliest),
        }
    }
    all
}

fn scan(index: &Index, all: &[Slot], text: &str) -> Result<Vec<bool>, ToolError> {
    let templates: Vec<_> = index.templates().iter().collect();
    let found = index.search_pattern(pattern(text)?.as_str(), &templates);
    Ok(all.iter().map(|&slot| entry(index, slot).is_some_and(|entry| found.has(entry))).collect())
}

/// For each template that the filter may show, the level of its records that have not failed.
fn shown_templates(tools: &Telemetry, filter: &LogFilter) -> Result<Vec<Option<Level>>, ToolError> {
    let (index, whole) = (&*tools.index, tools.whole());
    let services = filter.services.iter().map(|name| service(index, name));
    let services = services.collect::<Result<Vec<_>, _>>()?;
    let template = |name: &String| resolve::template(&whole, name);
    let only = filter.template.as_ref().map(template).transpose()?;
    let hidden = filter.hidden_templates.iter().map(template).collect::<Result<Vec<_>, _>>()?;
    let is_shown = |template: &Template| {
        (services.is_empty() || services.contains(&template.service))
            && only.is_none_or(|id| id == template.id)
            && !hidden.contains(&template.id)
            && !(filter.hides_spans && template.signal == Signal::Traces)
    };
    let level = |template: &Template| match (template.signal, template.level) {
        (Signal::Logs, Level::Unknown) if is_alarming(&template.text) => Level::Error,
        (Signal::Traces, _) | (_, Level::Unknown) => Level::Info,
        (_, level) => level,
    };
    Ok(index.templates().iter().map(|one| is_shown(one).then(|| level(one))).collect())
}

/// By its name, or by a part that only its name has.
fn service(index: &Index, name: &str) -> Result<ServiceId, ToolError> {
    resolve::service(index, name).or_else(|_| {
        let part = name.to_lowercase();
        let mut fitting =
            index.services().filter(|&id| index.name(id).to_lowercase().contains(&part));
        fitting.next().filter(|_| fitting.next().is_none()).ok_or_else(|| {
            let near = resolve::nearest(name, index.services().map(|id| index.name(id).to_owned()));
            resolve::unknown("service", name, near, "type one of these")
        })
    })
}
