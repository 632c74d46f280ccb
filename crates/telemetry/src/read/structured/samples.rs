//! Tables of metrics: wide, with a column for each series, or long, with a row for each sample.

use std::collections::{BTreeMap, BTreeSet};

use csv::StringRecord;

use super::cells::{self, Unit};
use super::legend::{self, measure_words};
use super::names::{self, Folded, Meaning};
use super::origin::Origin;
use super::out::Out;
use super::table::{Table, meaning};
use crate::record::{Kind, Place, Record, Sink};
use cairn_core::time::Nanos;

/// A column with fewer numbers for each other cell holds ids or codes, and no metric.
const NUMBERS_PER_STRAY: usize = 4;
/// Scrapes are late by less than this share of their interval.
const JITTER: f64 = 0.2;

/// What a column of a table of metrics holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The time of the values to its right.
    Time,
    Value,
    /// The name or the legend of the row's series.
    Metric,
    /// A label that says where the row comes from, such as `pod`.
    Origin,
    /// Any other label, a state or a note.
    Text,
    /// A row number, or the time in another spelling.
    Ignored,
}

/// The role of each column, if these rows are samples of metrics and not records.
pub fn roles(table: &Table, rows: &[StringRecord]) -> Option<Vec<Role>> {
    let times = table.columns.iter().enumerate();
    let times = times.filter(|(_, name)| meaning(name) == Some(Meaning::Time));
    let rank = |name: &str| names::meaning(name).map(|(_, rank)| rank);
    let (clock, clock_name) = times.min_by_key(|(_, name)| rank(name).unwrap_or(u8::MAX))?;
    let role = |(column, name): (usize, &String)| {
        let filled = rows.iter().filter_map(|row| row.get(column));
        let filled: Vec<&str> = filled.filter(|cell| !cells::is_blank(cell)).collect();
        let numbers = filled.iter().filter(|cell| table.decimal.quantity(cell).is_some()).count();
        let is_numeric = (filled.len() - numbers) * NUMBERS_PER_STRAY <= numbers;
        Some(match (meaning(name), &*Folded::new(name)) {
            (Some(Meaning::Time), _) if name == clock_name || rank(name).is_none() => Role::Time,
            (Some(Meaning::Time), _) if !is_numeric || filled.iter().all(|cell| cell.len() > 9) => {
                Role::Ignored
            }
            (Some(Meaning::Time), _) => Role::Value,
            _ if name.is_empty() || name.starts_with("Unnamed: ") => Role::Ignored,
            _ if names::is_origin(name) => Role::Origin,
            (_, b"metric" | b"metricname" | b"kpi" | b"kpiname" | b"name" | b"series")
            | (_, b"measure" | b"variable" | b"field") => Role::Metric,
            (Some(Meaning::Status), _) | (_, b"code" | b"le" | b"quantile" | b"id" | b"port") => {
                Role::Text
            }
            // A message on few of the rows is a note beside the numbers.
            (Some(_), _) => return (filled.len() * 2 < rows.len()).then_some(Role::Text),
            (None, b"note" | b"notes" | b"comment" | b"annotation") => Role::Text,
            (None, _) if is_numeric => Role::Value,
            (None, _) => Role::Text,
        })
    };
    let roles: Vec<Role> = table.columns.iter().enumerate().map(role).collect::<Option<_>>()?;
    let is_metrics = roles.contains(&Role::Value)
        && (!roles.contains(&Role::Text) || are_sampled(table, rows, &roles, clock));
    is_metrics.then_some(roles)
}

/// Tells samples with a text column from a log with a numeric one. Samples come at a steady
/// interval and once for each set of labels, and requests come when they come.
fn are_sampled(table: &Table, rows: &[StringRecord], roles: &[Role], clock: usize) -> bool {
    let mut series = BTreeMap::<Vec<&str>, BTreeSet<Nanos>>::new();
    for (row, time) in rows.iter().filter_map(|row| Some((row, table.time(row, clock)?))) {
        if !series.entry(labels(row, roles).collect()).or_default().insert(time) {
            return false;
        }
    }
    let times: BTreeSet<Nanos> = series.values().flatten().copied().collect();
    let is_request = |name: &String| {
        matches!(&*Folded::new(name), b"method" | b"path" | b"url" | b"uri" | b"query" | b"client")
    };
    let mut values = table.columns.iter().zip(roles).filter(|(_, role)| **role == Role::Value);
    let has_measure = values.any(|(name, _)| measure_words(name).any(|is_measure| is_measure));
    let share_times = times.len() * 2 <= rows.len();
    // A log can be written at steady times too, but has as many changing texts as numbers.
    let changes_often = |&column: &usize| {
        let changes = rows.windows(2).filter(|pair| pair[0].get(column) != pair[1].get(column));
        roles[column] == Role::Text && changes.count() * 2 > rows.len()
    };
    let is_mostly_numbers = roles.iter().filter(|role| **role == Role::Value).count()
        > (0..roles.len()).filter(changes_often).count();
    let is_steady =
        is_steady(series.values()) || (is_mostly_numbers && is_steady([&times].into_iter()));
    match table.columns.iter().any(is_request) {
        true => is_steady && share_times && series.len() * 2 <= rows.len(),
        false => is_steady || (has_measure && share_times),
    }
}

fn is_steady<'a>(series: impl Iterator<Item = &'a BTreeSet<Nanos>>) -> bool {
    let steps = series.flat_map(|times| times.iter().zip(times.iter().skip(1)));
    let mut steps: Vec<f64> = steps.map(|(from, to)| from.seconds_until(*to)).collect();
    steps.sort_by(f64::total_cmp);
    let Some(&usual) = steps.get(steps.len() / 2).filter(|_| steps.len() > 1) else { return false };
    let odd = steps.iter().filter(|&&step| (step - usual).abs() > usual * JITTER).count();
    odd * NUMBERS_PER_STRAY <= steps.len() - odd
}

fn is_label(role: Role) -> bool {
    matches!(role, Role::Metric | Role::Origin | Role::Text)
}

fn labels<'a>(row: &'a StringRecord, roles: &[Role]) -> impl Iterator<Item = &'a str> {
    let columns = roles.iter().enumerate().filter(|(_, role)| is_label(**role));
    columns.map(|(column, _)| row.get(column).unwrap_or_default())
}

type Points = Vec<(Nanos, f64)>;

/// The rows that agree in all their labels.
#[derive(Default)]
struct Group {
    times: Vec<Nanos>,
    /// The unit and the points of each column.
    values: BTreeMap<usize, (&'static str, Points)>,
    /// The earliest row.
    first: (Option<Nanos>, Place, String),
}

/// Collects the rows of a table, since only all of them show which columns tell series apart.
pub struct Samples<'a> {
    table: &'a Table,
    columns: Vec<(String, Role)>,
    roles: &'a [Role],
    groups: BTreeMap<Vec<String>, Group>,
}

impl<'a> Samples<'a> {
    /// A header can be longer than the head of the file from which `table` was learnt.
    pub fn new(table: &'a Table, roles: &'a [Role], header: &StringRecord) -> Self {
        let mut columns: Vec<_> = table.columns.iter().cloned().zip(roles.to_vec()).collect();
        if header.len() > columns.len() {
            columns.pop();
            let rest = header.iter().skip(columns.len());
            columns.extend(rest.map(|name| (name.to_owned(), Role::Value)));
        }
        Self { table, columns, roles, groups: BTreeMap::new() }
    }

    /// Adds the numbers of a row, and tells whether that was all that it holds.
    pub fn add(&mut self, row: &StringRecord, text: &str, place: Place) -> bool {
        let mut clocks = self.roles.iter().enumerate().filter(|(_, role)| **role == Role::Time);
        let Some(mut time) = clocks.find_map(|(column, _)| self.table.time(row, column)) else {
            return false;
        };
        let key = labels(row, self.roles).map(str::to_owned).collect();
        let group = self.groups.entry(key).or_default();
        group.times.push(time);
        if group.first.0.is_none_or(|first| time < first) {
            group.first = (Some(time), place, text.to_owned());
        }
        let mut is_clean = row.iter().skip(self.columns.len()).all(str::is_empty);
        for (column, ((name, role), cell)) in self.columns.iter().zip(row).enumerate() {
            match role {
                Role::Time => time = self.table.time(row, column).unwrap_or(time),
                Role::Value => match self.table.decimal.quantity(cell) {
                    Some((number, unit)) if number.is_finite() => {
                        let unit = in_terms_of(name, unit);
                        let (base, points) = group.values.entry(column).or_default();
                        *base = unit.base.max(base);
                        points.push((time, number * unit.factor));
                    }
                    quantity => is_clean &= quantity.is_some() || cells::is_blank(cell),
                },
                _ => {}
            }
        }
        is_clean
    }

    /// Gives the series, and an event where a state or a note first takes a new value.
    pub fn finish(self, sink: &mut dyn Sink) {
        let columns: Vec<_> = self.columns.iter().filter(|(_, role)| is_label(*role)).collect();
        let mut identity: Vec<usize> = (0..columns.len()).collect();
        for label in (0..columns.len()).rev().filter(|&label| columns[label].1 == Role::Text) {
            let others: Vec<usize> = identity.iter().copied().filter(|&l| l != label).collect();
            if !self.tells_apart(label, &others) {
                identity = others;
            }
        }
        for mut groups in self.grouped(&identity) {
            groups.sort_by_key(|(_, group)| group.first.0);
            let key = groups[0].0;
            let (fixed, changing): (Vec<_>, Vec<_>) = (0..columns.len())
                .partition(|&label| groups.iter().all(|(other, _)| other[label] == key[label]));
            let (names, labels): (Vec<_>, Vec<_>) = (fixed.into_iter())
                .filter(|&label| !key[label].is_empty())
                .partition(|&label| columns[label].1 == Role::Metric);
            let labels = labels.iter().map(|&l| (columns[l].0.as_str(), key[l].as_str()));
            for (column, (unit, points)) in groups.iter().flat_map(|(_, group)| &group.values) {
                let own = Some(&*self.columns[*column].0);
                let own = own.filter(|own| names.is_empty() || *Folded::new(own) != *b"value");
                let legend: Vec<&str> = names.iter().map(|&l| &*key[l]).chain(own).collect();
                let (legend, labels) = (legend.join("_"), labels.clone());
                let mut series = legend::series(&legend, labels.map(|(k, v)| (k.into(), v.into())));
                (series.unit, series.points) = (unit, points.clone());
                sink.series(series);
            }
            let origin = Origin::of(labels.map(|(key, value)| (key, value.into())));
            for (key, Group { first: (time, place, text), .. }) in &groups[1..] {
                let changes = changing.iter().filter(|&&label| !key[label].is_empty());
                let changes: Vec<_> =
                    changes.map(|&l| format!("{}: {}", columns[l].0, key[l])).collect();
                let event = Record {
                    kind: Kind::Event,
                    time: *time,
                    service: origin.service(),
                    namespace: origin.namespace(),
                    message: &changes.join(", "),
                    ..Record::default()
                };
                if !changes.is_empty() {
                    Out::new(sink, text, *place, self.table.calendar).record(0..text.len(), event);
                }
            }
        }
    }

    /// The groups, put together where they agree in these labels.
    fn grouped(&self, labels: &[usize]) -> impl Iterator<Item = Vec<(&Vec<String>, &Group)>> {
        let mut grouped = BTreeMap::<Vec<&str>, Vec<_>>::new();
        for (key, group) in &self.groups {
            let shared = labels.iter().map(|&label| &*key[label]).collect();
            grouped.entry(shared).or_default().push((key, group));
        }
        grouped.into_values()
    }

    /// The values of a label run side by side in time, and those of a state follow each other. To
    /// take a state for a label would cut a series in two just where it changes.
    fn tells_apart(&self, label: usize, others: &[usize]) -> bool {
        self.grouped(others).any(|groups| {
            let rows = groups.iter().flat_map(|(key, group)| {
                group.times.iter().map(move |&time| (time, key[label].as_str()))
            });
            let mut rows: Vec<_> = rows.collect();
            rows.sort_unstable();
            let switches = || rows.windows(2).filter(|pair| pair[0].1 != pair[1].1);
            let alternate =
                switches().count() * 3 > rows.len() * 2 && groups.len() * 2 < rows.len();
            alternate || switches().any(|pair| pair[0].0 == pair[1].0)
        })
    }
}

/// A column whose title names a unit, as `latency_ms` does, is kept in that unit.
fn in_terms_of(title: &str, unit: Unit) -> Unit {
    if unit.base.is_empty() {
        return unit;
    }
    let words = title.split(|c: char| !c.is_alphanumeric() && c != '%');
    let titled = words.filter_map(cells::unit).find(|titled| titled.base == unit.base);
    titled.map_or(unit, |titled| Unit { base: "", factor: unit.factor / titled.factor })
}
