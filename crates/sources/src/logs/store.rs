//! What a log store must be able to do: count a class of lines, and draw from it.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;

use super::Pattern;
use crate::http::Failure;
use cairn_core::error_words::ERROR_WORDS;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::Histogram;
use cairn_telemetry::record::Level;

/// A field, label or column, and its value if the line has one.
pub type Label = (String, Option<String>);

/// The lines that meet all of these conditions. The default is every line.
#[derive(Debug, Clone, Copy, Default)]
pub struct Class<'a> {
    pub labels: &'a [Label],
    /// Whether they read like errors. It is asked only of lines that have no level.
    pub errors: Option<bool>,
    pub like: Option<&'a Pattern>,
    pub unlike: &'a [Pattern],
}

impl Class<'_> {
    /// Its conditions on the text: whether a line must match each regular expression, or must not.
    pub fn regexes(&self) -> Vec<(bool, String)> {
        let words = self.errors.map(|wanted| (wanted, format!("(?i){}", ERROR_WORDS.join("|"))));
        let like = self.like.map(|pattern| (true, pattern.regex()));
        let unlike = self.unlike.iter().map(|pattern| (false, pattern.regex()));
        words.into_iter().chain(like).chain(unlike).collect()
    }
}

/// The lines of one service at one level, as far as the store knows either.
#[derive(Debug, Clone, Default)]
pub struct Group {
    pub labels: Vec<Label>,
    pub errors: Option<bool>,
    pub service: Option<String>,
    pub level: Option<Level>,
    pub lines: u64,
}

impl Group {
    pub fn class(&self) -> Class<'_> {
        Class { labels: &self.labels, errors: self.errors, ..Class::default() }
    }

    pub fn holds_errors(&self) -> bool {
        self.level >= Some(Level::Error) || self.errors == Some(true)
    }

    pub fn is_severe(&self) -> bool {
        self.holds_errors() || self.level == Some(Level::Warn)
    }
}

/// The level in a label. OpenTelemetry has `ERROR2` to `ERROR4`, and the same for the others.
pub fn level(label: &str) -> Option<Level> {
    Level::from_value(label.trim_end_matches(['2', '3', '4']))
}

#[derive(Debug, Default)]
pub struct Page {
    /// The lines as they are kept, in a format that the readers know.
    pub file: String,
    /// In the same order.
    pub lines: Vec<Line>,
}

#[derive(Debug)]
pub struct Line {
    /// In Unix time.
    pub second: i64,
    /// What the store matches a pattern against.
    pub text: String,
}

impl Page {
    pub fn append(&mut self, other: Self) {
        self.file += &other.file;
        self.lines.extend(other.lines);
    }
}

pub type Keep<'a> = dyn FnMut(Page) -> io::Result<()> + Send + 'a;

/// The reasons why a store's replies so far may lack lines.
#[derive(Debug, Default)]
pub struct Doubts(Mutex<BTreeSet<String>>);

impl Doubts {
    pub fn add(&self, reason: impl Into<String>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(reason.into());
    }

    pub fn all(&self) -> BTreeSet<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[async_trait]
pub trait LogStore: Sync {
    fn doubts(&self) -> &Doubts;

    /// Whether one query can hold all of these.
    fn has_room(&self, patterns: &[Pattern]) -> bool;

    async fn count(&self, class: Class<'_>, range: TimeRange) -> Result<u64, Failure>;

    /// Groups that between them hold each line once. It may stop once it has over `most`.
    async fn groups(&self, range: TimeRange, most: usize) -> Result<Vec<Group>, Failure>;

    /// Counts the class into an empty histogram.
    async fn histogram(&self, class: Class<'_>, counts: &mut Histogram) -> Result<(), Failure>;

    /// Gives lines in time order, each with this probability, until it has given `limit` or all.
    async fn read(
        &self,
        class: Class<'_>,
        probability: f64,
        range: TimeRange,
        limit: u64,
        keep: &mut Keep<'_>,
    ) -> Result<(), Failure>;

    /// For a store that matches only a pattern's phrases: the lines most likely to say more.
    async fn longest(&self, _: Class<'_>, _: TimeRange) -> Result<Page, Failure> {
        Ok(Page::default())
    }
}
