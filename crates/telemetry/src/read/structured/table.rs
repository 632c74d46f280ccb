//! CSV and TSV exports: of logs, of flattened spans, or of metrics with a column for each series.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Read};

use csv::{ReaderBuilder, StringRecord};

use super::cells::{self, Decimal};
use super::entry::Entry;
use super::lines::Lines;
use super::names::{self, Folded, Meaning};
use super::out::Out;
use super::series::{instant, labelled};
use super::stream::is_fence;
use crate::read::decode::Blocks;
use crate::record::{Place, Series, Sink};
use crate::time::{self, Calendar, Style};
use cairn_core::time::Nanos;

const SEPARATORS: [u8; 4] = [b',', b'\t', b';', b'|'];
/// A title, a date range and some empty rows may stand above the header.
const MAX_LINES_ABOVE: usize = 10;
/// The rows that are looked at to tell what a table holds.
const SAMPLE_ROWS: usize = 20;
/// A column with fewer numbers for each other cell holds ids or codes, and no metric.
const NUMBERS_PER_STRAY: usize = 4;

/// A spreadsheet counts days from 1900. These are the years 2000 to 2099, and 1970.
const SERIAL_DATES: std::ops::Range<f64> = 36_526.0..73_051.0;
const SERIAL_EPOCH: f64 = 25_569.0;

/// How a table is laid out.
#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    separator: u8,
    decimal: Decimal,
    calendar: Calendar,
    header_line: u64,
    columns: Vec<String>,
    /// The columns of a day and of a time of day, where a table splits the two.
    split_time: Option<(usize, usize)>,
    holds_metrics: bool,
    dates: DateOrder,
}

/// How to read `01/04/2024`. One `25/03/2024` or `03/25/2024` in the table settles it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum DateOrder {
    DayFirst,
    MonthFirst,
    Unsettled,
}

impl Table {
    pub fn sniff(head: &str, calendar: Calendar) -> Option<Self> {
        let starts = [0].into_iter().chain(head.match_indices('\n').map(|(at, _)| at + 1));
        starts.take(MAX_LINES_ABOVE + 1).zip(1..).find_map(|(start, line)| {
            SEPARATORS
                .iter()
                .find_map(|&separator| Self::with(&head[start..], line, separator, calendar))
        })
    }

    /// The table whose header is the first line of `text`, if that is one.
    fn with(text: &str, header_line: u64, separator: u8, calendar: Calendar) -> Option<Self> {
        let header =
            text.split(['\r', '\n']).next().filter(|line| line.contains(char::from(separator)))?;
        let columns: Vec<_> = rows(header, separator).next()?.iter().map(str::to_owned).collect();
        let has = |wanted: &[Meaning]| {
            // A piece of JSON or logfmt, such as `{"log":"`, is no column's name.
            let plain = columns.iter().filter(|name| !name.contains(['"', '{', '[', ':', '=']));
            plain.filter_map(|name| meaning(name)).any(|meaning| wanted.contains(&meaning))
        };
        let is_header = columns.iter().filter(|name| !name.is_empty()).count() > 1
            && has(&[Meaning::Time, Meaning::Message, Meaning::Line])
            && !columns.iter().any(|name| calendar.parse(name).is_some());
        if !is_header {
            return None;
        }
        let mut sample: Vec<_> = rows(text, separator).skip(1).take(SAMPLE_ROWS).collect();
        if sample.iter().filter(|row| row.len() == columns.len()).count() * 2 < sample.len() {
            return None;
        }
        let column = |name: &[u8]| columns.iter().position(|column| *Folded::new(column) == *name);
        let split_time = column(b"date").zip(column(b"time"));
        let dates = date_order(&columns, rows(text, separator));
        let decimal = Decimal::of(sample.iter().flatten(), separator);
        let mut table = Self {
            separator,
            decimal,
            calendar,
            header_line,
            columns,
            split_time,
            holds_metrics: false,
            dates,
        };
        sample.retain(table.data_rows());
        table.holds_metrics = table.are_samples(&sample);
        Some(table)
    }

    /// Tells of one row after another whether it is data: not empty, and not the header, the units
    /// right below a header, or the totals.
    fn data_rows(&self) -> impl FnMut(&StringRecord) -> bool {
        let time = self.columns.iter().position(|name| meaning(name) == Some(Meaning::Time));
        let mut below_header = true;
        move |row| {
            if is_empty(row) {
                return false;
            }
            let is_header = row.iter().eq(self.columns.iter().map(String::as_str));
            let may_be_units = std::mem::replace(&mut below_header, is_header);
            // Where there is no time to miss, a word alone may well be a message.
            let is_aside = time.and_then(|time| row.get(time)).is_some_and(|time| {
                cells::is_summary(time) || (may_be_units && row.iter().all(cells::is_unit))
            });
            !is_header && !is_aside
        }
    }

    /// They have only times, labels and numbers, but for a stray cell in a column of numbers.
    fn are_samples(&self, rows: &[StringRecord]) -> bool {
        let fits = |(index, name): (usize, &String)| match meaning(name) {
            Some(meaning) => meaning == Meaning::Time || names::is_origin(name),
            None if names_metric(name) => true,
            None => {
                let filled = rows.iter().filter_map(|row| row.get(index));
                let (numbers, others): (Vec<_>, Vec<_>) = filled
                    .filter(|cell| !cells::is_blank(cell))
                    .partition(|cell| self.decimal.number(cell).is_some());
                others.len() * NUMBERS_PER_STRAY <= numbers.len()
            }
        };
        !rows.is_empty()
            && self.columns.iter().any(|name| holds_values(name))
            && self.columns.iter().enumerate().all(fits)
    }

    pub fn read(&self, input: &mut Blocks<impl Read>, sink: &mut dyn Sink) -> io::Result<()> {
        let mut lines = Lines::new(input);
        let mut metrics = BTreeMap::new();
        let (mut splitter, mut is_data) = (Splitter::new(self.separator), self.data_rows());
        while let Some((place, text)) = lines.next_row(self.separator)? {
            let row = splitter.split(text);
            if place.line == self.header_line && self.dates == DateOrder::Unsettled {
                sink.problem(place, time::READ_MONTH_FIRST);
            }
            if place.line <= self.header_line || !is_data(row) {
                continue;
            }
            let mut out = Out::new(sink, text, place, self.calendar);
            if self.holds_metrics {
                if self.add_samples(row, &mut metrics).is_some() {
                    continue;
                }
                out.problem(
                    0..text.len(),
                    "a row of metrics lacks its time, or has text for a number",
                );
            }
            self.emit(text, row, &mut out);
        }
        metrics.into_values().for_each(|series| sink.series(series));
        Ok(())
    }

    pub fn reread(&self, text: &str, place: Place, sink: &mut dyn Sink) {
        self.emit(
            text,
            Splitter::new(self.separator).split(text),
            &mut Out::new(sink, text, place, self.calendar),
        );
    }

    fn emit(&self, text: &str, row: &StringRecord, out: &mut Out<'_>) {
        let range = 0..text.len();
        if row.iter().skip(self.columns.len()).any(|cell| !cell.is_empty()) {
            out.problem(range.clone(), "a row has more cells than the header");
            return out.text(range);
        }
        let mut entry = Entry::new(self.calendar);
        for (name, cell) in self.cells(row).filter(|(_, cell)| !cell.is_empty()) {
            if names::meaning(name) == Some((Meaning::Time, 0))
                && self.calendar.parse(&cell).is_none()
            {
                out.problem(range.clone(), "a time is ambiguous or unknown; write it as RFC 3339");
            }
            entry.add(name.into(), cell);
        }
        entry.emit(range, out);
    }

    /// Each cell with its column's name, and a split time as one cell.
    fn cells<'a>(&'a self, row: &'a StringRecord) -> impl Iterator<Item = (&'a str, Cow<'a, str>)> {
        let joined = self.split_time.and_then(|(day, clock)| {
            let text = format!("{} {}", row.get(day)?, row.get(clock)?);
            Some((
                "timestamp",
                self.spreadsheet_time(&text)
                    .or_else(|| self.calendar.parse(&text))?
                    .to_string()
                    .into(),
            ))
        });
        let used = self.split_time.filter(|_| joined.is_some());
        let cells = self.columns.iter().zip(row).enumerate();
        let rest =
            cells.filter(move |(index, _)| used.is_none_or(|(a, b)| ![a, b].contains(index)));
        joined.into_iter().chain(rest.map(|(_, (name, cell))| {
            let time = (meaning(name) == Some(Meaning::Time))
                .then(|| self.spreadsheet_time(cell))
                .flatten();
            (name.as_str(), time.map_or(cell.into(), |time| time.to_string().into()))
        }))
    }

    /// The spellings that only a table has: a date with the day first, and a serial date.
    fn spreadsheet_time(&self, cell: &str) -> Option<Nanos> {
        if let Some(days) = self.decimal.number(cell).filter(|days| SERIAL_DATES.contains(days)) {
            let millis = ((days - SERIAL_EPOCH) * 86_400_000.0).round();
            return Some(instant(millis, 1e3));
        }
        let mut calendar = self.calendar;
        calendar.day_first = self.dates == DateOrder::DayFirst;
        let stamp = calendar.stamp(cell.as_bytes()).filter(|stamp| stamp.style == Style::Ambiguous);
        stamp.map(|stamp| stamp.time)
    }

    /// Adds the numbers of a row. Nothing if it holds more than those, so that it must be a record.
    fn add_samples(
        &self,
        row: &StringRecord,
        metrics: &mut BTreeMap<Vec<String>, Series>,
    ) -> Option<()> {
        let is_time = |name: &str| meaning(name) == Some(Meaning::Time);
        let time = self
            .cells(row)
            .find_map(|(name, cell)| is_time(name).then(|| self.calendar.parse(&cell))?);
        let time = time?;
        let labels: Vec<_> = self.cells(row).filter(|(name, _)| names::is_origin(name)).collect();
        let metric = self.cells(row).find(|(name, _)| names_metric(name)).map(|(_, cell)| cell);
        let mut has_text = false;
        for (column, cell) in self.cells(row).filter(|(name, _)| holds_values(name)) {
            let value = self.decimal.number(&cell);
            has_text |= value.is_none() && !cells::is_blank(&cell);
            let Some(value) = value.filter(|value| value.is_finite()) else { continue };
            let name = match &metric {
                Some(metric) if column.eq_ignore_ascii_case("value") => metric.to_string(),
                Some(metric) => format!("{metric}_{column}"),
                None => column.to_owned(),
            };
            let key = labels.iter().map(|(_, value)| value.to_string()).chain([name.clone()]);
            let labels = labels.iter().map(|(key, value)| ((*key).into(), value.clone()));
            let series = metrics.entry(key.collect()).or_insert_with(|| labelled(name, labels));
            series.points.push((time, value));
        }
        (!has_text).then_some(())
    }
}

fn date_order(columns: &[String], rows: impl Iterator<Item = StringRecord>) -> DateOrder {
    let is_time: Vec<_> = columns.iter().map(|name| meaning(name) == Some(Meaning::Time)).collect();
    let mut order = DateOrder::MonthFirst;
    for row in rows {
        for (cell, _) in row.iter().zip(&is_time).filter(|(_, is_time)| **is_time) {
            let mut numbers = cell.splitn(3, '/').map(|part| part.parse::<u8>().ok());
            match (numbers.next().flatten(), numbers.next().flatten()) {
                (Some(13..), Some(_)) => return DateOrder::DayFirst,
                (Some(_), Some(13..)) => return DateOrder::MonthFirst,
                (Some(first), Some(second)) if first != second => order = DateOrder::Unsettled,
                _ => {}
            }
        }
    }
    order
}

fn meaning(column: &str) -> Option<Meaning> {
    names::meaning(column).map(|(meaning, _)| meaning)
}

fn holds_values(column: &str) -> bool {
    meaning(column).is_none() && !names_metric(column)
}

fn names_metric(column: &str) -> bool {
    matches!(&*Folded::new(column), b"metric" | b"metricname" | b"kpiname") || column == "__name__"
}

fn is_empty(row: &StringRecord) -> bool {
    row.iter().all(|cell| cell.is_empty() || is_fence(cell))
}

fn builder(separator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    builder
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let rows = builder(separator).from_reader(text.as_bytes()).into_records();
    rows.flatten().filter(|row| !is_empty(row))
}

/// Splits one row after another with one reader, since making a reader costs more than a row.
struct Splitter {
    reader: csv::Reader<io::Cursor<Vec<u8>>>,
    row: StringRecord,
}

impl Splitter {
    fn new(separator: u8) -> Self {
        Self {
            reader: builder(separator).from_reader(io::Cursor::default()),
            row: StringRecord::new(),
        }
    }

    fn split(&mut self, text: &str) -> &StringRecord {
        let bytes = self.reader.get_mut().get_mut();
        bytes.clear();
        bytes.extend(text.as_bytes());
        let rewound = self.reader.seek_raw(io::SeekFrom::Start(0), csv::Position::new());
        if !matches!(rewound.and_then(|()| self.reader.read_record(&mut self.row)), Ok(true)) {
            self.row.clear();
        }
        &self.row
    }
}
