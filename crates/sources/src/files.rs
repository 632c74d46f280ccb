//! Telemetry in files and folders.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::bail;

use super::captures;
use cairn_core::catalog::Catalog;
use cairn_core::facts::Gap;
use cairn_core::text;
use cairn_kube::Cluster;
use cairn_telemetry::cache::Cache;
use cairn_telemetry::index::{Census, Index, Sampling, number_files};
use cairn_telemetry::read::{self, Cause, Input};

/// What to index. Files are numbered in the order of the paths, and within a folder by name.
#[derive(Debug, Clone, Default)]
pub struct Files {
    pub paths: Vec<PathBuf>,
    /// Sources that failed before these files were written.
    pub gaps: Vec<Gap>,
    /// How much of the sources the files hold, where that is not all: `200,000 of 3.1M`.
    pub coverage: Option<String>,
    /// The files that hold only a part of their source.
    pub samples: BTreeMap<PathBuf, Sampling>,
    /// What the sources counted of the records that are not in the files.
    pub census: Census,
    /// More may come, so it is no error if there is nothing yet.
    pub may_be_empty: bool,
}

impl Files {
    /// Reads everything, numbered as in `catalog`, which is brought up to date. A file that fails
    /// is a gap. On the first read a missing path is an error, and so is finding nothing at all;
    /// later, the catalog records what has gone.
    pub fn index(mut self, catalog: &mut Catalog) -> anyhow::Result<(Index, Cluster)> {
        let (inputs, cache) = self.inputs(catalog, &Cache::default())?;
        self.read(inputs, catalog, &cache)
    }

    /// The first half of [`Self::index`]: the files as they are now, and the cache to use for them.
    pub fn inputs(
        &mut self,
        catalog: &mut Catalog,
        cache: &Cache,
    ) -> anyhow::Result<(Vec<Input>, Cache)> {
        let is_first_read = catalog.is_empty();
        self.may_be_empty |= !is_first_read;
        let (mut inputs, errors) = read::inputs(&self.paths);
        for error in errors {
            match error.cause {
                Cause::Missing if is_first_read => return Err(error.into()),
                Cause::Missing => {}
                Cause::EmptyFolder if self.may_be_empty => {}
                _ => self.gaps.push(Gap::from(&error)),
            }
        }
        let cache = cache.for_inputs(&inputs);
        read::pin(&mut inputs, &cache);
        number_files(&mut inputs, &self.paths, &mut catalog.files);
        Ok((inputs, cache))
    }

    /// The second half.
    pub fn read(
        mut self,
        mut inputs: Vec<Input>,
        catalog: &mut Catalog,
        cache: &Cache,
    ) -> anyhow::Result<(Index, Cluster)> {
        let cluster = captures::extract(&mut inputs, &mut self.gaps);
        let mut index = Index::open(inputs, self.gaps, self.coverage, cache, &self.paths);
        index.set_sampling(|path| self.samples.get(path).copied());
        index.number_templates(catalog);
        index.set_census(self.census);
        let has_state = !cluster.is_empty() || cluster.events().next().is_some();
        let is_empty = index.records() + index.metrics().len() + index.documents().len() == 0;
        if is_empty && !has_state && !self.may_be_empty {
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
        Ok((index, cluster))
    }
}
