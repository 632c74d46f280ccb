//! What one fetch wrote: ordinary files that the readers know, and what is missing from them.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;
use tempfile::{NamedTempFile, TempPath};

use cairn_telemetry::index::{Census, Sampling};

/// Collects what one source gives for one range. It outlives a fetch that fails or times out, so
/// what came before the failure is kept.
#[derive(Debug)]
pub struct FetchResult {
    folder: PathBuf,
    /// The start of each file's name.
    stem: String,
    files: Vec<OpenFile>,
    /// The files of samples, by name. There may be more than a process can have open.
    closed: Vec<(String, TempPath)>,
    /// By the name of a file.
    samplings: BTreeMap<String, Sampling>,
    /// What the source counted of the records that the files only have exemplars of.
    pub census: Census,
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
    file: NamedTempFile,
}

impl FetchResult {
    pub fn new(folder: PathBuf, stem: String) -> Self {
        Self {
            folder,
            stem,
            files: Vec::new(),
            closed: Vec::new(),
            samplings: BTreeMap::new(),
            census: Census::default(),
            records: 0,
            gaps: Vec::new(),
            coverage: None,
            has_failed: false,
        }
    }

    /// The name of the file for `part`.
    pub fn file(&self, part: &str) -> String {
        format!("{}.{part}.jsonl", self.stem)
    }

    pub fn set_sampling(&mut self, part: &str, sampling: Sampling) {
        self.samplings.insert(self.file(part), sampling);
    }

    /// Keeps lines that were drawn at a rate of their own in a file of their own, and names it.
    pub fn write_sample(
        &mut self,
        part: &str,
        lines: &str,
        sampling: Sampling,
    ) -> io::Result<String> {
        let name = self.file(&format!("{part}.{}", self.closed.len() + 1));
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(lines.as_bytes())?;
        file.as_file().sync_all()?;
        self.closed.push((name.clone(), file.into_temp_path()));
        self.samplings.insert(name.clone(), sampling);
        Ok(name)
    }

    /// Adds a line of JSON to the file for `part`, which holds one kind of thing.
    pub fn write(&mut self, part: &str, value: &impl Serialize) -> io::Result<()> {
        self.write_lines(part, &(serde_json::to_string(value)? + "\n"))
    }

    pub fn write_lines(&mut self, part: &str, lines: &str) -> io::Result<()> {
        self.append(self.file(part), lines)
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
                self.files.push(OpenFile { name, file });
                self.files.len() - 1
            }
        };
        self.files[index].file.write_all(lines.as_bytes())
    }

    /// A gap that makes the records a part of the whole, which every view then states.
    pub fn partial(&mut self, coverage: String, reason: String) {
        let earlier = self.coverage.take().map(|earlier| earlier + " and ");
        self.coverage = Some(earlier.unwrap_or_default() + &coverage);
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
        for OpenFile { name, file } in self.files.drain(..) {
            file.as_file().sync_all()?;
            self.closed.push((name, file.into_temp_path()));
        }
        let mut samples = Vec::new();
        for (name, path) in self.closed.drain(..) {
            path.persist(self.folder.join(&name))?;
            let sampling = self.samplings.remove(&name).filter(|&it| it != Sampling::WHOLE);
            samples.extend(sampling.map(|sampling| (name, sampling)));
        }
        Ok(samples)
    }
}

/// A dot file, which is not indexed with its folder. Only a hexadecimal id gives a name.
pub fn exemplar_file(id: &str) -> Option<String> {
    Some(format!(".trace-{:032x}.jsonl", u128::from_str_radix(id.trim(), 16).ok()?))
}
