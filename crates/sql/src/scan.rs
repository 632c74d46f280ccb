//! Finds the rows of a plan, in time order.
//!
//! The engine runs the inner side of a join once for each outer row, so what a scan builds to look
//! rows up is kept for the next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use rusqlite::types::Value;
use rusqlite::{Error, Result};

use crate::plan::{Plan, Step};
use crate::row::{Kept, Row, Rows, group_heads};
use crate::schema::{Column, Table};
use crate::text::MAX_BATCH;
use crate::{Run, lock, time};
use cairn_core::facts::Examined;
use cairn_core::time::TimeRange;
use cairn_telemetry::read::structured::ids;

/// An index for a join takes 32 bytes for each row.
const MAX_JOINED_ROWS: usize = 4_000_000;
/// Fewer records are read sooner one by one than their files are searched.
const LEAST_SEARCHED_ROWS: usize = 5_000;

/// Rows by the hash of some of their columns, sorted by it.
type HashIndex<'a> = Vec<(u64, Kept<'a>)>;
type Filter<'a> = Rc<dyn Fn(&Row<'a>) -> bool + 'a>;

pub struct Scanner<'a> {
    run: &'a Run,
    table: Table,
    groups: HashMap<Vec<Column>, HashIndex<'a>>,
    joins: HashMap<Vec<Column>, HashIndex<'a>>,
    searches: HashMap<String, Filter<'a>>,
}

/// Columns, and the values that they must have.
#[derive(Default)]
struct Equalities<'v>(Vec<Column>, Vec<&'v Value>);

impl<'a> Scanner<'a> {
    pub fn new(run: &'a Run, table: Table) -> Self {
        let (groups, joins, searches) = Default::default();
        Self { run, table, groups, joins, searches }
    }

    pub fn scan(&mut self, plan: &Plan, arguments: &[Value]) -> Result<Rows<'a>> {
        let (mut period, mut trace) = (TimeRange::ALL, None);
        let (mut group, mut join) = (Equalities::default(), Equalities::default());
        for (&step, value) in plan.steps.iter().zip(arguments) {
            match (step, value) {
                (_, Value::Null) => return Ok(Box::new(std::iter::empty())),
                (Step::Trace, _) => trace = Some(value),
                (Step::Group(column), _) => group.add(column, value),
                (Step::Join(column), _) => join.add(column, value),
                (Step::From | Step::To | Step::At, _) => {
                    period = self.narrow(period, step, value)?
                }
            }
        }
        let mut rows = match trace {
            Some(id) => self.of_trace(id),
            None if !join.0.is_empty() => self.joined(&join)?,
            None => return self.of_groups(plan, &group, period),
        };
        rows.sort_by_key(|row| row.order());
        if plan.newest_first {
            rows.reverse();
        }
        if !rows.is_empty() {
            self.note(None, period);
        }
        Ok(Box::new(rows.into_iter()))
    }

    fn narrow(&self, mut period: TimeRange, step: Step, value: &Value) -> Result<TimeRange> {
        let time = match value {
            Value::Text(text) => time::read(text, self.run.database.index.period()),
            _ => None,
        };
        let advice = "compare time with text such as '2025-03-04T14:02:11Z' or '14:02'";
        let time = time.ok_or_else(|| Error::ModuleError(advice.to_owned()))?;
        if step != Step::To {
            period.from = period.from.max(time);
        }
        if step != Step::From {
            period.to = period.to.min(time.plus(time::PRECISION_SECONDS));
        }
        Ok(period)
    }

    fn of_trace(&self, id: &Value) -> Vec<Row<'a>> {
        let (index, signal) = (&self.run.database.index, self.table.signal());
        let Value::Text(id) = id else { return Vec::new() };
        let trace = ids::trace_id(id).and_then(|id| index.trace(id));
        let entries = trace.into_iter().flat_map(|trace| trace.entries());
        entries.filter(|entry| Some(entry.template().signal) == signal).map(Row::Record).collect()
    }

    fn joined(&mut self, wanted: &Equalities<'_>) -> Result<Vec<Row<'a>>> {
        let (run, columns) = (self.run, &wanted.0);
        if !self.joins.contains_key(columns) {
            let heads = group_heads(&run.database, self.table);
            let rows = heads.flat_map(|head| head.group(&run.database.index, TimeRange::ALL));
            self.joins.insert(columns.clone(), hash_index(run, rows, columns)?);
        }
        Ok(wanted.find_in(run, &self.joins[columns]))
    }

    fn of_groups(
        &mut self,
        plan: &Plan,
        wanted: &Equalities<'_>,
        period: TimeRange,
    ) -> Result<Rows<'a>> {
        let (run, columns) = (self.run, &wanted.0);
        let index = &*run.database.index;
        if !self.groups.contains_key(columns) {
            let heads = group_heads(&run.database, self.table);
            self.groups.insert(columns.clone(), hash_index(run, heads, columns)?);
        }
        let mut heads = wanted.find_in(run, &self.groups[columns]);
        heads.retain(|head| head.group(index, period).next().is_some());
        let services = heads.iter().filter(|_| plan.is_aimed).filter_map(|&head| run.service(head));
        let services: HashSet<_> = services.collect();
        if !plan.is_aimed && !heads.is_empty() {
            self.note(None, period);
        }
        services.into_iter().for_each(|service| self.note(Some(service), period));

        let groups = heads.iter().map(|head| head.group(index, period));
        let size: usize = groups.clone().map(|group| group.size_hint().0).sum();
        let rows = match plan.newest_first {
            true => merge(groups.map(|group| Box::new(group.rev()) as Rows<'a>), |row| row.order()),
            false => merge(groups.map(|group| group as Rows<'a>), |row| Reverse(row.order())),
        };
        let Some(text) = plan.search.as_ref().filter(|_| size >= LEAST_SEARCHED_ROWS) else {
            return Ok(rows);
        };
        let holds = self.search(text);
        Ok(Box::new(rows.filter(move |row| holds(row))))
    }

    /// Searches the table's files in one pass, which is far sooner than reading each record.
    fn search(&mut self, text: &str) -> Filter<'a> {
        let (database, table) = (&self.run.database, self.table);
        let filter = self.searches.entry(text.to_owned()).or_insert_with(|| {
            let heads = group_heads(database, table).filter_map(Row::entry);
            let templates: Vec<_> = heads.map(|entry| entry.template()).collect();
            let matches = database.index.search(text, &templates);
            Rc::new(move |row: &Row<'a>| row.entry().is_none_or(|entry| matches.has(entry)))
        });
        Rc::clone(filter)
    }

    fn note(&self, service: Option<String>, period: TimeRange) {
        let Some(signal) = self.table.signal() else { return };
        let (mut coverage, look) = (lock(&self.run.coverage), Examined { signal, service });
        if !coverage.looked.contains(&look) {
            coverage.looked.push(look);
        }
        let covered = self.run.database.index.period_of(signal);
        let covered = covered.and_then(|data| data.intersection(period));
        coverage.range = coverage.range.into_iter().chain(covered).reduce(TimeRange::join);
    }
}

impl<'v> Equalities<'v> {
    fn add(&mut self, column: Column, value: &'v Value) {
        self.0.push(column);
        self.1.push(value);
    }

    fn find_in<'a>(&self, run: &'a Run, index: &HashIndex<'a>) -> Vec<Row<'a>> {
        let wanted = self.1.iter().fold(0, |hash, value| extend_hash(hash, value));
        let rest = &index[index.partition_point(|(hash, _)| *hash < wanted)..];
        rest.iter()
            .take_while(|(hash, _)| *hash == wanted)
            .map(|(_, kept)| kept.row(&run.database.index))
            .collect()
    }
}

fn hash_index<'a>(
    run: &Run,
    mut rows: impl Iterator<Item = Row<'a>>,
    columns: &[Column],
) -> Result<HashIndex<'a>> {
    let mut index = Vec::new();
    loop {
        let batch: Vec<_> = rows.by_ref().take(MAX_BATCH).collect();
        if batch.is_empty() {
            index.sort_by_key(|(hash, _)| *hash);
            return Ok(index);
        }
        if index.len() + batch.len() > MAX_JOINED_ROWS || run.is_late() {
            let advice = "the table is too large for this join. Filter it in a MATERIALIZED CTE";
            return Err(Error::ModuleError(advice.to_owned()));
        }
        let needs_text = columns.iter().any(|column| column.needs_text());
        let texts = if needs_text { run.read(&batch) } else { Vec::new() };
        index.extend(batch.iter().enumerate().map(|(position, &row)| {
            let text = texts.get(position).and_then(Option::as_ref);
            let cells = columns.iter().map(|&column| run.cell(row, column, text));
            (cells.fold(0, |hash, cell| extend_hash(hash, &cell)), Kept::new(row))
        }));
    }
}

/// Values that SQLite may take for equal hash alike: `5`, `5.0` and `'5'`, or `'a'` and `'A'`.
fn extend_hash(hash: u64, value: &Value) -> u64 {
    let (number, text) = match value {
        Value::Integer(number) => (Some(*number as f64), None),
        Value::Real(number) => (Some(*number), None),
        Value::Text(text) => match text.trim().parse::<f64>() {
            Ok(number) => (Some(number), None),
            Err(_) => (None, Some(text.to_ascii_lowercase())),
        },
        Value::Null | Value::Blob(_) => (None, None),
    };
    FixedState::default().hash_one((hash, number.map(|number| (number + 0.0).to_bits()), text))
}

/// Merges groups that are each sorted by falling `rank`.
fn merge<'a, K: Ord + 'a>(
    groups: impl Iterator<Item = Rows<'a>>,
    rank: impl Fn(Row<'a>) -> K + 'a,
) -> Rows<'a> {
    let mut groups: Vec<_> = groups.map(Iterator::peekable).collect();
    let heads = groups.iter_mut().enumerate();
    let mut next: BinaryHeap<_> =
        heads.filter_map(|(at, group)| Some((rank(*group.peek()?), Reverse(at)))).collect();
    Box::new(std::iter::from_fn(move || {
        let (_, Reverse(at)) = next.pop()?;
        let row = groups[at].next();
        next.extend(groups[at].peek().map(|&after| (rank(after), Reverse(at))));
        row
    }))
}
