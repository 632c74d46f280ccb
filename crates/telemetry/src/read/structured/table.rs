//! CSV and TSV exports: of logs, of flattened spans, or of metrics with a column for each series.

use std::borrow::Cow;
use std::io::{self, Read};

use csv::{ReaderBuilder, StringRecord};

use super::cells::{self, Decimal};
use super::entry::Entry;
use super::lines::Lines;
use super::names::{self, Folded, Meaning};
use super::out::Out;
use super::samples::{self, Role, Samples};
use super::series::instant;
use super::stream::is_fence;
use crate::read::decode::Blocks;
use crate::record::{Place, Sink};
use crate::time::{self, Calendar, Style};
use cairn_core::time::Nanos;

pub(super) const SEPARATORS: [u8; 4] = [b',', b'\t', b';', b'|'];
/// A title, a date range and some empty rows may stand above the header.
pub(super) const MAX_LINES_ABOVE: usize = 10;
/// The rows that are looked at to tell what a table holds.
const SAMPLE_ROWS: usize = 100;
const EPOCH_DIGITS: usize = 10;

/// A spreadsheet counts days from 1900. These are the years 2000 to 2099, and 1970.
const SERIAL_DATES: std::ops::Range<f64> = 36_526.0..73_051.0;
const SERIAL_EPOCH: f64 = 25_569.0;

/// How a table is laid out.
#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    separator: u8,
    pub(super) decimal: Decimal,
    pub(super) calendar: Calendar,
    header_line: u64,
    pub(super) columns: Vec<String>,
    /// The columns of a day and of a time of day, where a table splits the two.
    split_time: Option<(usize, usize)>,
    /// What each column holds, in a table of metrics.
    metrics: Option<Vec<Role>>,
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
            let with = |&separator| Self::with(head.split_at(start), line, separator, calendar);
            SEPARATORS.iter().find_map(with)
        })
    }

    /// The table whose header is the first line of `text`, if that is one.
    fn with(
        (above, text): (&str, &str),
        header_line: u64,
        separator: u8,
        calendar: Calendar,
    ) -> Option<Self> {
        let header =
            text.split(['\r', '\n']).next().filter(|line| line.contains(char::from(separator)))?;
        let second = text[header.len()..].lines().find(|line| !line.is_empty());
        let header = row(header, separator)?;
        let titles = full_labels(above, separator).filter(|full| full.len() == header.len());
        let mut columns: Vec<_> = titles.unwrap_or(header).iter().map(str::to_owned).collect();
        // A small number would read as a time in 1970, but is a title such as a status code.
        let is_time = |cell: &str| calendar.parse(cell).is_some() && cell.parse::<u16>().is_err();
        if columns.len() < 2 || columns.iter().any(|name| is_time(name)) {
            return None;
        }
        // A piece of JSON or logfmt, such as `{"log":"`, is no column's name.
        let plain = columns.iter().filter(|name| !name.contains(['"', '{', '[', ':', '=']));
        let is_named = plain
            .filter_map(|name| meaning(name))
            .any(|meaning| matches!(meaning, Meaning::Time | Meaning::Message | Meaning::Line));
        // CloudWatch and pandas put the times first, under `Label` or under no title.
        let opens_with_time = |row: &StringRecord| {
            row.get(0).is_some_and(|cell| cell.len() >= EPOCH_DIGITS && is_time(cell))
        };
        // Every line near the top of a log is tried as a header, so most tries must end here.
        let second = second.filter(|line| !is_named && !line.contains(['"', '\r']));
        if second.and_then(|line| row(line, separator)).is_some_and(|row| !opens_with_time(&row)) {
            return None;
        }
        let mut sample: Vec<_> = rows(text, separator).skip(1).take(SAMPLE_ROWS).collect();
        // The head of a file ends anywhere, and may hold only a row or two of a wide table.
        sample.pop_if(|last| !text.ends_with('\n') && last.len() < columns.len());
        if sample.iter().filter(|row| row.len() == columns.len()).count() * 2 < sample.len() {
            return None;
        }
        if !is_named && !sample.is_empty() && sample.iter().all(opens_with_time) {
            "time".clone_into(&mut columns[0]);
        } else if !is_named || columns.iter().filter(|name| !name.is_empty()).count() < 2 {
            return None;
        }
        let column = |name: &[u8]| columns.iter().position(|column| *Folded::new(column) == *name);
        let mut table = Self {
            separator,
            decimal: Decimal::of(sample.iter().flatten(), separator),
            calendar,
            header_line,
            split_time: column(b"date").zip(column(b"time")),
            dates: date_order(&columns, rows(text, separator)),
            columns,
            metrics: None,
        };
        sample.retain(table.data_rows());
        table.metrics = samples::roles(&table, &sample);
        (is_named || table.metrics.is_some()).then_some(table)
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

    pub fn read(&self, input: &mut Blocks<impl Read>, sink: &mut dyn Sink) -> io::Result<()> {
        let mut lines = Lines::new(input);
        let mut samples = None;
        let (mut splitter, mut is_data) = (Splitter::new(self.separator), self.data_rows());
        while let Some((place, text)) = lines.next_row(self.separator)? {
            let row = splitter.split(text);
            if place.line == self.header_line {
                if self.dates == DateOrder::Unsettled {
                    sink.problem(place, time::READ_MONTH_FIRST);
                }
                samples = self.metrics.as_ref().map(|roles| Samples::new(self, roles, row));
            }
            if place.line < self.header_line && is_incomplete(row) {
                sink.problem(place, "CloudWatch returned some of these series only in part");
            }
            if place.line <= self.header_line || !is_data(row) {
                continue;
            }
            let mut out = Out::new(sink, text, place, self.calendar);
            if let Some(samples) = &mut samples {
                if samples.add(row, text, place) {
                    continue;
                }
                out.problem(
                    0..text.len(),
                    "a row of metrics lacks its time, or has text for a number",
                );
            }
            self.emit(text, row, &mut out);
        }
        if let Some(samples) = samples {
            samples.finish(sink);
        }
        Ok(())
    }

    /// The time in a column, which for a day includes the column with its time of day.
    pub(super) fn time(&self, row: &StringRecord, column: usize) -> Option<Nanos> {
        let parse = |text: &str| self.spreadsheet_time(text).or_else(|| self.calendar.parse(text));
        let split = self.split_time.filter(|&(day, clock)| column == day || column == clock);
        split
            .and_then(|(day, clock)| parse(&format!("{} {}", row.get(day)?, row.get(clock)?)))
            .or_else(|| parse(row.get(column)?))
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
        let joined = self
            .split_time
            .and_then(|(day, _)| Some(("timestamp", self.time(row, day)?.to_string().into())));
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

/// A time column that is repeated has a number after its name: `time.1`, `Time 2`.
pub(super) fn meaning(column: &str) -> Option<Meaning> {
    let known = |name| names::meaning(name).map(|(meaning, _)| meaning);
    known(column).or_else(|| {
        let (name, number) = column.rsplit_once(['.', ' ', '_'])?;
        known(name).filter(|&meaning| meaning == Meaning::Time && number.parse::<u8>().is_ok())
    })
}

/// The titles in the row `Full label`, which CloudWatch writes above its header with the
/// dimensions that the header's own titles leave out.
fn full_labels(above: &str, separator: u8) -> Option<StringRecord> {
    const TITLE: &str = "Full label";
    above.contains(TITLE).then(|| rows(above, separator).find(|row| row.get(0) == Some(TITLE)))?
}

fn is_incomplete(row: &StringRecord) -> bool {
    row.get(0) == Some("StatusCode") && row.iter().skip(1).any(|status| status != "Complete")
}

fn is_empty(row: &StringRecord) -> bool {
    row.iter().all(|cell| cell.is_empty() || is_fence(cell))
}

fn builder(separator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    builder
}

pub(super) fn rows(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let rows = builder(separator).from_reader(text.as_bytes()).into_records();
    rows.flatten().filter(|row| !is_empty(row))
}

/// One line, unless it is empty. Making a reader takes far longer than splitting a plain line.
fn row(line: &str, separator: u8) -> Option<StringRecord> {
    if line.contains(['"', '\u{feff}']) {
        return rows(line, separator).next();
    }
    Some(line.split(char::from(separator)).map(str::trim).collect()).filter(|row| !is_empty(row))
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
