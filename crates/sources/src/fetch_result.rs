//! What one fetch wrote: ordinary files that the readers know, and what is missing from them.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;
use tempfile::NamedTempFile;

use cairn_telemetry::index::Sampling;

/// Collects what one source gives for one range. It outlives a fetch that fails or times out, so
/// what came before the failure is kept.
#[derive(Debug)]
pub struct FetchResult {
    folder: PathBuf,
    /// The start of each file's name.
    stem: String,
    files: Vec<OpenFile>,
    /// One for each stratum: a class of records that is sampled at its own rate.
    strata: Vec<Sampling>,
    /// Lines, spans, series or objects.
    pub records: u64,
    /// What could not be had.
    pub gaps: Vec<String>,
    /// How much of the records it holds, where that is not all: `200,000 of 3.1M`.
    pub coverage: Option<String>,
    /// The source failed before it gave anything, so a retry duplicates nothing.
    pub has_failed: bool,
}

/// It gets its name at the end, so an abandoned fetch leaves nothing behind.
#[derive(Debug)]
struct OpenFile {
    name: String,
    stratum: usize,
    file: NamedTempFile,
}

impl FetchResult {
    pub fn new(folder: PathBuf, stem: String) -> Self {
        Self {
            folder,
            stem,
            files: Vec::new(),
            strata: vec![Sampling::WHOLE],
            records: 0,
            gaps: Vec::new(),
            coverage: None,
            has_failed: false,
        }
    }

    /// What is written from now on goes to files of its own, with this sampling.
    pub fn begin_stratum(&mut self, sampling: Sampling) {
        self.strata.push(sampling);
    }

    /// Corrects the sampling of the current stratum.
    pub fn set_sampling(&mut self, sampling: Sampling) {
        let current = self.strata.len() - 1;
        self.strata[current] = sampling;
    }

    /// Adds a line of JSON to the file for `part`, which holds one kind of thing.
    pub fn write(&mut self, part: &str, value: &impl Serialize) -> io::Result<()> {
        self.write_lines(part, &(serde_json::to_string(value)? + "\n"))
    }

    pub fn write_lines(&mut self, part: &str, lines: &str) -> io::Result<()> {
        let name = match self.strata.len() - 1 {
            0 => format!("{}.{part}.jsonl", self.stem),
            stratum => format!("{}.{part}.{stratum}.jsonl", self.stem),
        };
        self.append(name, lines)
    }

    /// Keeps a trace that was picked because it failed. In the index it would raise error rates.
    pub fn write_exemplar(&mut self, id: &str, trace: &impl Serialize) -> io::Result<()> {
        let Some(name) = exemplar_file(id) else { return Ok(()) };
        self.append(name, &(serde_json::to_string(trace)? + "\n"))
    }

    /// The lines that earlier fetches into the same folder wrote for `part`.
    pub fn earlier(&self, part: &str) -> io::Result<String> {
        let (ending, mut lines) = (format!(".{part}.jsonl"), String::new());
        for entry in std::fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if path.to_string_lossy().ends_with(&ending) {
                lines += &std::fs::read_to_string(path)?;
            }
        }
        Ok(lines)
    }

    fn append(&mut self, name: String, lines: &str) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let index = match self.files.iter().position(|open| open.name == name) {
            Some(index) => index,
            None => {
                let file = NamedTempFile::new_in(&self.folder)?;
                self.files.push(OpenFile { name, stratum: self.strata.len() - 1, file });
                self.files.len() - 1
            }
        };
        self.files[index].file.write_all(lines.as_bytes())
    }

    /// A gap that makes the records a part of the whole, which every view then states.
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

    /// Makes the files durable, since pointers will lead into them. It gives the names of those
    /// that are not whole.
    pub fn persist(&mut self) -> io::Result<Vec<(String, Sampling)>> {
        let mut samples = Vec::new();
        for OpenFile { name, stratum, file } in self.files.drain(..) {
            file.as_file().sync_all()?;
            file.persist(self.folder.join(&name))?;
            let sampling = self.strata[stratum];
            samples.extend((sampling != Sampling::WHOLE).then_some((name, sampling)));
        }
        Ok(samples)
    }
}

/// A dot file, which is not indexed with its folder. Only a hexadecimal id gives a name.
pub fn exemplar_file(id: &str) -> Option<String> {
    Some(format!(".trace-{:032x}.jsonl", u128::from_str_radix(id.trim(), 16).ok()?))
}
