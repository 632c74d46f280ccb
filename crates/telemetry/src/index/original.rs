//! Reads records again from their sources, and makes sure that they are the same records.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use foldhash::{HashMap, HashSet};
use regex::{Regex, RegexBuilder};

use super::row::Row;
use super::segment::Segment;
use super::table::Table;
use super::{Entry, Index, Pointer, Template};
use crate::read::{self, Dialect, Input};
use crate::record::{Place, Record, Series, Sink};

/// A file as it was read.
pub struct Source {
    pub input: Input,
    pub dialect: Option<Dialect>,
    /// It was read to its end.
    pub is_whole: bool,
    pub records: usize,
}

/// A record as its source has it.
#[derive(Debug, Clone, Default)]
pub struct Original {
    pub raw: String,
    pub message: String,
    pub detail: String,
    pub fields: Vec<(String, String)>,
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("gone: its file was changed or deleted, or is not among the sources")]
pub struct Gone;

impl Original {
    fn parse(raw: String, place: Place, dialect: &Dialect) -> Self {
        let mut original = Self { message: raw.clone(), ..Self::default() };
        dialect.reread(&raw, place, &mut original);
        Self { raw, ..original }
    }

    /// The message, and the fields that it does not repeat.
    pub fn summary(&self) -> String {
        let fields = self
            .fields
            .iter()
            .filter(|(_, value)| value.len() < 4 || !self.message.starts_with(value));
        let pairs = fields.map(|(key, value)| format!("{key}={value}"));
        let pairs = pairs.filter(|pair| !self.message.contains(pair));
        std::iter::once(self.message.clone()).chain(pairs).collect::<Vec<_>>().join(" ")
    }

    /// What it says of its error, beside its message.
    pub fn error_message(&self) -> Option<&str> {
        const FIELDS: [&str; 6] = [
            "exception.message",
            "error.message",
            "err.message",
            "error",
            "err",
            "otel.status_description",
        ];
        let field = |name| self.fields.iter().find(|(key, value)| key == name && value != "true");
        let in_detail =
            || self.detail.lines().rfind(|line| !line.is_empty() && !line.starts_with([' ', '\t']));
        FIELDS.into_iter().find_map(field).map(|(_, value)| value.as_str()).or_else(in_detail)
    }
}

impl Sink for Original {
    fn record(&mut self, record: &Record<'_>) {
        (self.message, self.detail) = (record.message.to_owned(), record.detail.to_owned());
        self.fields =
            record.fields.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    }

    fn series(&mut self, _: Series) {}

    /// It was reported when the file was indexed.
    fn problem(&mut self, _: Place, _: &str) {}
}

impl Index {
    /// Each file's number in pointers, and its name.
    pub fn files(&self) -> impl ExactSizeIterator<Item = (u32, &str)> {
        let inputs = self.sources.iter().map(|source| &source.input).enumerate();
        inputs.map(|(position, input)| (input.number.unwrap_or(position as u32) + 1, &*input.name))
    }

    pub fn file_of(&self, entry: Entry<'_>) -> &str {
        &self.sources[entry.stream().file as usize].input.name
    }

    /// The record of a pointer. After a rotation it has the same line in another file.
    pub fn find(&self, pointer: Pointer) -> Option<Entry<'_>> {
        let same = |row: &Row| {
            (row.line, row.item, row.bits & Row::CHECK)
                == (pointer.line, pointer.item, pointer.check)
        };
        let pages = self.pages().filter(|&(_, (low, high))| (low..=high).contains(&pointer.line));
        let found = pages.flat_map(|(page, _)| self.page(page)).filter(|entry| same(entry.row()));
        found.min_by_key(|entry| entry.pointer().file != pointer.file)
    }

    /// Up to `count` records before and after one in its file, nearest first.
    pub fn neighbours(&self, entry: Entry<'_>, count: usize) -> (Vec<Entry<'_>>, Vec<Entry<'_>>) {
        let position = |line: u32, item: u32| u64::from(line) << 32 | u64::from(item);
        let (here, file) = (position(entry.row().line, entry.row().item), entry.stream().file);
        let side = |is_after: bool| {
            let distance =
                |to: u64| if is_after { to.checked_sub(here) } else { here.checked_sub(to) };
            let pages = self.pages().filter_map(|(page, (low, high))| {
                let [first, last] = [position(low, 0), position(high, u32::MAX)].map(distance);
                Some((first.or(last).and(first.min(last).or(Some(0)))?, page))
            });
            let (mut pages, mut nearest): (Vec<_>, Vec<(u64, Entry<'_>)>) =
                (pages.collect(), vec![]);
            pages.sort_by_key(|&(least, _)| least);
            for (least, page) in pages {
                if nearest.len() == count && nearest.last().is_none_or(|last| last.0 < least) {
                    break;
                }
                let others = self.page(page).filter(|other| other.stream().file == file);
                nearest.extend(others.filter_map(|other| {
                    let distance = distance(position(other.row().line, other.row().item));
                    Some((distance.filter(|&distance| distance > 0)?, other))
                }));
                nearest.sort_by_key(|&(distance, _)| distance);
                nearest.truncate(count);
            }
            nearest.into_iter().map(|(_, entry)| entry).collect()
        };
        (side(false), side(true))
    }

    /// Each page of rows, with its lowest and highest line.
    fn pages(&self) -> impl Iterator<Item = ((&Segment, usize), (u32, u32))> {
        self.segments.iter().flat_map(|segment| {
            let lines = segment.rollups.lines.iter().enumerate();
            lines.map(move |(number, &lines)| ((segment, number), lines))
        })
    }

    /// The records in one page of rows, which may be of several templates.
    fn page<'a>(
        &'a self,
        (segment, number): (&'a Segment, usize),
    ) -> impl Iterator<Item = Entry<'a>> {
        let start = number * Table::<Row>::PAGE;
        let rows = segment.rows.range(start..segment.rows.len().min(start + Table::<Row>::PAGE));
        rows.zip(start..).map(move |(row, position)| Entry::new(self, segment, position, row))
    }

    /// Reads the records again, each file once.
    pub fn read(&self, entries: &[Entry<'_>]) -> Vec<Result<Original, Gone>> {
        let mut by_file = HashMap::<u32, Vec<usize>>::default();
        entries.iter().enumerate().for_each(|(position, entry)| {
            by_file.entry(entry.stream().file).or_default().push(position)
        });
        let mut originals = vec![Err(Gone); entries.len()];
        for (file, mut missing) in by_file {
            let source = &self.sources[file as usize];
            let Some(dialect) = &source.dialect else { continue };
            let rotated = std::iter::once_with(|| source.rotations()).flatten();
            let mut inputs = std::iter::once(source.input.clone()).chain(rotated);
            while !missing.is_empty()
                && let Some(input) = inputs.next()
            {
                let places: Vec<Place> =
                    missing.iter().map(|&position| entries[position].row().place()).collect();
                for ((&position, place), raw) in missing
                    .iter()
                    .zip(&places)
                    .zip(input.fetch(dialect, &places).unwrap_or_default())
                {
                    if let Some(raw) =
                        raw.filter(|raw| Row::check(raw) == entries[position].pointer().check)
                    {
                        originals[position] = Ok(Original::parse(raw, *place, dialect));
                    }
                }
                missing.retain(|&position| originals[position].is_err());
            }
        }
        originals
    }

    /// Reads the files of these templates through, for records that contain `text` in any case.
    pub fn search(&self, text: &str, templates: &[&Template]) -> Matches {
        self.search_pattern(&regex::escape(text), templates)
    }

    /// As `search`, but a number must stand whole: `500` is not in `1500`, `0.500` or `a500f`.
    pub fn search_word(&self, word: &str, templates: &[&Template]) -> Matches {
        if word.bytes().all(|byte| byte.is_ascii_digit()) {
            let pattern = format!(r"(?:^|[^\w.,/-]|\D[.,]){word}(?:$|[^\w.,/]|[.,](?:\D|$))");
            return self.search_pattern(&pattern, templates);
        }
        self.search(word, templates)
    }

    /// As `search`, for a regular expression. One that is not valid finds nothing.
    pub fn search_pattern(&self, pattern: &str, templates: &[&Template]) -> Matches {
        let wanted: HashSet<_> = templates.iter().map(|template| template.id).collect();
        let streams = self.streams.iter().filter(|stream| wanted.contains(&stream.template));
        let files: HashSet<u32> = streams.map(|stream| stream.file).collect();
        let mut matches = Matches::default();
        let Ok(pattern) = RegexBuilder::new(pattern).case_insensitive(true).build() else {
            return matches;
        };
        for file in files {
            let found = matches.0.entry(file).or_default();
            let search = || Search { pattern: pattern.clone(), found: Vec::new() };
            let merge =
                |search: Search| search.found.into_iter().for_each(|place| found.insert(place));
            // A file that failed is already a gap, and what could be read of it is searched.
            let _ = self.sources[file as usize].input.read(&AtomicU64::new(0), search, merge);
        }
        matches
    }
}

impl Source {
    /// The files beside it that a rotation may have made of it.
    fn rotations(&self) -> Vec<Input> {
        let path = Path::new(".").join(&self.input.name);
        let (Some(folder), Some(name)) = (path.parent(), path.file_prefix()) else {
            return Vec::new();
        };
        let beside =
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_kin = |other: &PathBuf| {
            let other_name = other.file_name().unwrap_or_default().as_encoded_bytes();
            other_name.starts_with(name.as_encoded_bytes()) && *other != path && other.is_file()
        };
        read::inputs(&beside.filter(is_kin).collect::<Vec<_>>()).0
    }
}

/// The records that a search found, by file.
#[derive(Default)]
pub struct Matches(HashMap<u32, Found>);

/// A word can be in every line, so a whole line takes one bit.
#[derive(Default)]
struct Found {
    lines: Vec<u64>,
    items: HashSet<(u64, u32)>,
}

impl Found {
    fn insert(&mut self, Place { line, item, .. }: Place) {
        if item > 0 {
            self.items.insert((line, item));
        } else {
            let word = (line / 64) as usize;
            self.lines.resize(self.lines.len().max(word + 1), 0);
            self.lines[word] |= 1 << (line % 64);
        }
    }
}

impl Matches {
    pub fn has(&self, entry: Entry<'_>) -> bool {
        let Place { line, item, .. } = entry.row().place();
        self.0.get(&entry.stream().file).is_some_and(|found| match item {
            0 => found
                .lines
                .get((line / 64) as usize)
                .is_some_and(|word| word >> (line % 64) & 1 == 1),
            _ => found.items.contains(&(line, item)),
        })
    }
}

struct Search {
    pattern: Regex,
    found: Vec<Place>,
}

impl Sink for Search {
    /// The raw text has the header, and the parsed text has no escapes; a user may quote either.
    fn record(&mut self, record: &Record<'_>) {
        let in_pair = |(key, value): &(_, _)| self.pattern.is_match(&format!("{key}={value}"));
        let found = [record.raw, record.message, record.detail]
            .iter()
            .any(|text| self.pattern.is_match(text))
            || (self.pattern.as_str().contains('=') && record.fields.iter().any(in_pair));
        self.found.extend(found.then_some(record.place));
    }

    fn series(&mut self, _: Series) {}

    /// It was reported when the file was indexed.
    fn problem(&mut self, _: Place, _: &str) {}
}
