//! The work behind the log view: every record in time order, filtered, searched and read by the page.
//!
//! A request is complete in itself and names its place by pointer or time, so it can be answered
//! from a newer index than the one before it.

mod line;
mod listing;
mod selection;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use tokio::sync::Mutex;

pub use line::Line;
use listing::{Cache, Listing};

use super::{Telemetry, resolve};
use crate::ToolError;
use cairn_core::facts::Signal;
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};
use cairn_session::Exhibit;
use cairn_telemetry::index::{Entry, Gone, Pointer};
use cairn_telemetry::record::Level;

/// The records that a page holds on each side of its cursor. A page of a compressed file costs a
/// pass over it, so this is many screens.
pub const PAGE_RADIUS: usize = 300;

/// Which records to show. Each part narrows the others.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LogFilter {
    /// Any of these; all if it is empty.
    pub services: Vec<String>,
    /// The lowest level to show.
    pub level: Option<Level>,
    pub from: Option<String>,
    pub to: Option<String>,
    pub template: Option<String>,
    pub hidden_templates: Vec<String>,
    /// Texts, as [`pattern`] takes them.
    pub only: Vec<String>,
    pub hidden: Vec<String>,
    pub hides_spans: bool,
}

/// A place among the records. Where the filter hides it, the next record stands in.
#[derive(Debug, Clone, PartialEq)]
pub enum Place {
    Row(usize),
    /// The time serves if the record is gone.
    Record(Pointer, Option<Nanos>),
    Time(String),
    End,
}

/// A move from a place by so many matches or errors; backwards if negative. Zero stays on one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Jump {
    Matches(isize),
    Errors(isize),
}

/// A request for a page.
#[derive(Debug, Clone, PartialEq)]
pub struct Browse {
    pub filter: LogFilter,
    pub search: Option<String>,
    pub place: Place,
    pub jump: Option<Jump>,
}

impl Browse {
    pub fn at(place: Place) -> Self {
        Self { filter: LogFilter::default(), search: None, place, jump: None }
    }

    /// The first record that has this text.
    pub fn searching(text: &str) -> Self {
        let (search, jump) = (Some(text.to_owned()), Some(Jump::Matches(0)));
        Self { search, jump, ..Self::at(Place::Row(0)) }
    }
}

/// The records around a cursor. Rows count from 0, among the records that pass the filter.
#[derive(Debug, Clone, Default)]
pub struct Page {
    pub lines: Vec<Line>,
    pub first_row: usize,
    pub cursor: usize,
    pub rows: usize,
    /// With those that the filter hides.
    pub records: usize,
    pub matches: usize,
    /// The jump found nothing to go to.
    pub missed: bool,
    /// The length of the longest name of a service, or 0 if all records are of one.
    pub service_width: usize,
    pub histogram: Histogram,
}

impl Page {
    pub fn line(&self, row: usize) -> Option<&Line> {
        self.lines.get(row.checked_sub(self.first_row)?)
    }
}

/// Counts in equal steps of time.
#[derive(Debug, Clone, Default)]
pub struct Histogram {
    /// Absent if no record has a time.
    pub range: Option<TimeRange>,
    pub records: Vec<u32>,
    pub errors: Vec<u32>,
}

/// What a search or a filter looks for, in any letter case: plain text, or after `~` a regular expression.
pub fn pattern(sought: &str) -> Result<Regex, ToolError> {
    let source = sought.strip_prefix('~').map_or_else(|| regex::escape(sought), str::to_owned);
    RegexBuilder::new(&source).case_insensitive(true).build().map_err(|error| {
        let reason = error.to_string();
        let reason = reason.rsplit("error: ").next().unwrap_or_default();
        let sought = text::one_line(sought, 40);
        ToolError(format!(
            "{sought} is no regular expression: {reason}. Without ~ it is plain text"
        ))
    })
}

/// Keeps the order of the records and the last searches between requests. A clone shares them.
#[derive(Clone, Default)]
pub struct Browser(Arc<Mutex<Cache>>);

impl Browser {
    /// Requests run one at a time. Dropping the future of one that still waits withdraws it.
    pub async fn page(&self, tools: Telemetry, browse: Browse) -> Result<Page, ToolError> {
        self.work(move |cache| page(&cache.list(&tools, &browse)?, &tools, &browse)).await
    }

    /// The records from one pointer to another that pass `filter`, as evidence.
    pub(crate) async fn selection(
        &self,
        tools: Telemetry,
        filter: LogFilter,
        ends: [Pointer; 2],
    ) -> Result<Exhibit, ToolError> {
        self.work(move |cache| {
            let listing = cache.list(&tools, &Browse { filter, ..Browse::at(Place::End) })?;
            let [a, b] = ends.map(|end| row_of(&listing, &tools, &Place::Record(end, None)));
            let (a, b) = (a?, b?);
            selection::exhibit(&tools, &listing, a.min(b)..(a.max(b) + 1).min(listing.len()))
        })
        .await
    }

    /// One record whole, with where it comes from.
    pub async fn record(&self, tools: Telemetry, pointer: Pointer) -> Result<String, ToolError> {
        self.work(move |_| line::whole(&tools, find(&tools, pointer)?)).await
    }

    /// Whether `tools` have another index than the last page came from.
    pub fn is_behind(&self, tools: &Telemetry) -> bool {
        self.0.try_lock().is_ok_and(|cache| !cache.is_of(tools))
    }

    async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Cache) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let mut cache = Arc::clone(&self.0).lock_owned().await;
        let done = tokio::task::spawn_blocking(move || work(&mut cache)).await;
        done.map_err(|error| ToolError(format!("reading the records failed: {error}")))?
    }
}

fn find(tools: &Telemetry, pointer: Pointer) -> Result<Entry<'_>, ToolError> {
    tools.index.find(pointer).ok_or_else(|| ToolError(format!("{pointer} is {Gone}")))
}

fn page(listing: &Listing<'_>, tools: &Telemetry, browse: &Browse) -> Result<Page, ToolError> {
    let from = row_of(listing, tools, &browse.place)?;
    let landed = browse.jump.map(|jump| match jump {
        Jump::Matches(count) => land(listing.matches, from, count, true),
        Jump::Errors(count) => land(listing.errors, from, count, false),
    });
    let cursor = landed.flatten().unwrap_or(from);
    let rows = cursor.saturating_sub(PAGE_RADIUS)..(cursor + PAGE_RADIUS + 1).min(listing.len());
    let search = browse.search.as_deref().map(pattern).transpose()?;
    let index = &tools.index;
    let names = index.templates().iter().map(|template| index.name(template.service));
    let has_several = names.clone().min() != names.clone().max();
    Ok(Page {
        first_row: rows.start,
        lines: line::read(tools, listing, rows, search.as_ref()),
        cursor,
        rows: listing.len(),
        records: index.records(),
        matches: listing.matches.len(),
        missed: landed == Some(None),
        service_width: names.map(str::len).max().filter(|_| has_several).unwrap_or(0),
        histogram: listing.histogram.clone(),
    })
}

fn row_of(listing: &Listing<'_>, tools: &Telemetry, place: &Place) -> Result<usize, ToolError> {
    let at = |time: Nanos| listing.partition_point(|entry| entry.time() < Some(time));
    let row = match place {
        Place::Row(row) => *row,
        Place::End => usize::MAX,
        Place::Time(text) => at(resolve::time(&tools.whole(), Signal::Logs, text)?.from),
        Place::Record(pointer, time) => match (find(tools, *pointer), time) {
            (Ok(record), _) => listing.partition_point(|entry| entry.order() < record.order()),
            (Err(_), Some(time)) => at(*time),
            (Err(gone), None) => return Err(gone),
        },
    };
    Ok(row.min(listing.len().saturating_sub(1)))
}

/// The row that lies `count` of the `stops` away from row `from`.
fn land(stops: &[u32], from: usize, count: isize, wraps: bool) -> Option<usize> {
    let (total, before) = (stops.len() as isize, stops.partition_point(|&row| row < from as u32));
    let is_on_one = stops.get(before) == Some(&(from as u32));
    let wanted = before as isize + count - isize::from(count > 0 && !is_on_one);
    let number = match wraps {
        _ if stops.is_empty() => return None,
        true => wanted.rem_euclid(total),
        false => wanted.clamp(0, total - 1),
    };
    let row = stops[number as usize] as usize;
    (wraps || row.cmp(&from) == count.cmp(&0)).then_some(row)
}
