//! What a fetch brought in: ordinary files that the readers know, and what is missing from them.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;
use tempfile::NamedTempFile;

/// Takes what one source gives for one period. It outlives a fetch that fails or times out, so
/// what came before the failure is kept.
#[derive(Debug)]
pub struct FetchResult {
    /// A file's path without its part and extension.
    stem: PathBuf,
    /// Each gets its name at the end, so a fetch that is abandoned leaves nothing behind.
    open: Vec<(PathBuf, NamedTempFile)>,
    /// Lines, spans, series or objects.
    pub records: u64,
    /// What could not be had.
    pub gaps: Vec<String>,
    /// How much of the records it holds, where that is not all: `200,000 of 3.1M`.
    pub coverage: Option<String>,
    /// The source failed before it gave anything, so asking again brings nothing twice.
    pub has_failed: bool,
}

impl FetchResult {
    pub fn new(stem: PathBuf) -> Self {
        Self {
            stem,
            open: Vec::new(),
            records: 0,
            gaps: Vec::new(),
            coverage: None,
            has_failed: false,
        }
    }

    /// Adds a line of JSON to the file for `part`, which holds one kind of thing.
    pub fn write(&mut self, part: &str, value: &impl Serialize) -> io::Result<()> {
        self.write_lines(part, &(serde_json::to_string(value)? + "\n"))
    }

    pub fn write_lines(&mut self, part: &str, lines: &str) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let path = self.stem.with_added_extension(format!("{part}.jsonl"));
        let index = match self.open.iter().position(|(open, _)| *open == path) {
            Some(index) => index,
            None => {
                let file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
                self.open.push((path, file));
                self.open.len() - 1
            }
        };
        self.open[index].1.write_all(lines.as_bytes())
    }

    /// A gap that leaves the counts in every view short.
    pub fn partial(&mut self, coverage: String, reason: String) {
        self.coverage = Some(coverage);
        self.gap(reason);
    }

    pub fn gap(&mut self, reason: impl Into<String>) {
        let reason = reason.into();
        if !self.gaps.contains(&reason) {
            self.gaps.push(reason);
        }
    }

    /// Makes the files durable, since pointers will lead into them, and gives the gaps.
    pub fn finish(self) -> io::Result<Vec<String>> {
        for (path, file) in self.open {
            file.as_file().sync_all()?;
            file.persist(path)?;
        }
        Ok(self.gaps)
    }
}
