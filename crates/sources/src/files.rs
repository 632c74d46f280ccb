//! Telemetry in files and folders.

use std::path::PathBuf;

use anyhow::bail;

use cairn_core::facts::Gap;
use cairn_core::text;
use cairn_telemetry::index::Index;
use cairn_telemetry::read::{self, Cause};

/// What to index. Files are numbered in the order of the paths, and within a folder by name.
#[derive(Debug, Clone, Default)]
pub struct Files {
    pub paths: Vec<PathBuf>,
    /// Sources that failed before these files were written.
    pub gaps: Vec<Gap>,
    /// How much of the sources the files hold, where that is not all: `200,000 of 3.1M`.
    pub coverage: Option<String>,
    /// More may come, so it is no error if there is nothing yet.
    pub may_be_empty: bool,
}

impl Files {
    /// Reads everything. A file that fails is a gap, but a path that is missing is a mistake, and
    /// so is finding nothing at all.
    pub fn index(mut self) -> anyhow::Result<Index> {
        let (inputs, errors) = read::inputs(&self.paths);
        for error in errors {
            match error.cause {
                Cause::Missing => return Err(error.into()),
                Cause::EmptyFolder if self.may_be_empty => {}
                _ => self.gaps.push(Gap::from(&error)),
            }
        }
        let index = Index::build(inputs, self.gaps, self.coverage);
        if index.records() == 0 && index.metrics().is_empty() && !self.may_be_empty {
            let paths = text::some(self.paths.iter().map(|path| path.to_string_lossy()), 3);
            match index.gaps() {
                [] => bail!(
                    "{paths} holds no records; name files with logs, traces, metrics or events"
                ),
                gaps => bail!(
                    "nothing could be read from {paths}. {}",
                    text::some(gaps.iter().map(Gap::to_string), 3)
                ),
            }
        }
        Ok(index)
    }
}
