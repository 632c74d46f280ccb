//! The folder in which a session keeps what its live sources gave.
//!
//! Files are only ever added, under rising numbers, so a pointer into one outlives the backend's
//! retention. A manifest beside them says which periods they cover and what is missing, so that a
//! resumed session asks again only for what failed.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::config::{Kind, SourceConfig};
use super::fetch_result::{FetchResult, exemplar_file};
use super::files::Files;
use super::piped::Piped;
use super::prometheus::Prometheus;
use super::seconds::WholeSeconds;
use super::source::Source;
use cairn_core::facts::Gap;
use cairn_core::time::TimeRange;
use cairn_platform::sync_folder;
use cairn_telemetry::index::{Census, Sampling};
use cairn_telemetry::read::is_stdin;

const STANDARD_INPUT: &str = "stdin.log";
/// A dot file, which is not read as telemetry.
const MANIFEST: &str = ".fetched.json";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Manifest {
    /// The ranges that were fetched. The first is the window of the investigation.
    periods: Vec<StoredRange>,
    queries: Vec<(String, StoredRange)>,
    gaps: Vec<Gap>,
    /// The coverage of each fetch that gave only a part.
    coverage: Vec<String>,
    /// The holes in `periods`.
    failures: Vec<Failed>,
    /// The gaps of each query that failed, until it succeeds.
    failed_queries: BTreeMap<String, Vec<Gap>>,
    /// The files that are not whole, by name.
    samples: BTreeMap<String, Sampling>,
    census: Census,
    /// The number in the name of the newest files.
    #[serde(rename = "hauls")]
    fetches: u32,
}

/// A source that gave nothing for a range, and the gaps that say why.
#[derive(Debug, Serialize, Deserialize)]
struct Failed {
    source: String,
    period: StoredRange,
    gaps: Vec<Gap>,
}

/// A range as the manifest spells it: Unix seconds, the end exclusive.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct StoredRange {
    from: i64,
    to: i64,
}

impl From<TimeRange> for StoredRange {
    fn from(range: TimeRange) -> Self {
        Self { from: range.start_second(), to: range.end_second() }
    }
}

impl StoredRange {
    fn range(&self) -> TimeRange {
        TimeRange::from_seconds(self.from, self.to)
    }
}

#[derive(Debug)]
pub struct Fetched {
    folder: PathBuf,
    /// Holds `folder` where there is no session to keep it in.
    scratch: Option<TempDir>,
    sources: Vec<Source>,
    manifest: Manifest,
    piped: Piped,
}

impl Fetched {
    pub fn open(kept: Option<PathBuf>, mut sources: Vec<Source>) -> io::Result<Self> {
        let manifest =
            match kept.as_ref().map(|folder| folder.join(MANIFEST)).filter(|path| path.exists()) {
                Some(path) => serde_json::from_slice(&std::fs::read(path)?)?,
                None => Manifest::default(),
            };
        let scratch = (kept.is_none() && !sources.is_empty()).then(TempDir::new).transpose()?;
        let folder = kept.or_else(|| Some(scratch.as_ref()?.path().to_owned())).unwrap_or_default();
        // A log store has the logs of the pods already.
        let has_logs = sources.iter().any(|source| {
            matches!(source.config.kind, Kind::Loki(_) | Kind::OpenSearch(_) | Kind::ClickHouse(_))
        });
        for source in &mut sources {
            if let Kind::Kubernetes(cluster) = &mut source.config.kind {
                cluster.logs.get_or_insert(!has_logs);
            }
        }
        Ok(Self { folder, scratch, sources, manifest, piped: Piped::default() })
    }

    /// The range that was fetched first.
    pub fn window(&self) -> Option<TimeRange> {
        self.manifest.periods.first().map(StoredRange::range)
    }

    /// What to index: the operator's own files, then what is kept here.
    pub fn files(&self, own: &[PathBuf]) -> Files {
        let kept = Some(&self.folder).filter(|folder| folder.exists());
        let failures = self.manifest.failures.iter().flat_map(|failed| &failed.gaps);
        let failures = failures.chain(self.manifest.failed_queries.values().flatten());
        let samples = self.manifest.samples.iter();
        Files {
            samples: samples.map(|(name, &sampling)| (self.folder.join(name), sampling)).collect(),
            paths: own.iter().filter(|path| !self.has_kept(path)).chain(kept).cloned().collect(),
            gaps: failures.chain(&self.manifest.gaps).cloned().chain(self.piped.gap()).collect(),
            coverage: Some(self.manifest.coverage.join(", ")).filter(|text| !text.is_empty()),
            census: self.manifest.census.clone(),
            may_be_empty: self.window().is_some(),
        }
    }

    /// A failed trace that is kept apart from the sample.
    pub fn exemplar(&self, trace: &str) -> Option<Files> {
        let path = self.folder.join(exemplar_file(trace)?);
        path.exists().then(|| Files { paths: vec![path], ..Files::default() })
    }

    /// Standard input can be read only once, so a session that is given it keeps a copy. If
    /// it `follows`, the copy goes on growing.
    pub fn keep_standard_input(&mut self, own: &[PathBuf], follows: bool) -> std::io::Result<()> {
        if own.iter().any(|path| is_stdin(path) && !self.has_kept(path)) {
            std::fs::create_dir_all(&self.folder)?;
            let mut copy = tempfile::NamedTempFile::new_in(&self.folder)?;
            if follows {
                self.piped = Piped::start(copy.persist(self.folder.join(STANDARD_INPUT))?)?;
            } else {
                std::io::copy(&mut std::io::stdin(), &mut copy)?;
                copy.persist(self.folder.join(STANDARD_INPUT))?.sync_all()?;
            }
            self.sync_names()?;
        }
        Ok(())
    }

    fn has_kept(&self, path: &std::path::Path) -> bool {
        is_stdin(path) && self.folder.join(STANDARD_INPUT).exists()
    }

    /// It rises with each fetch.
    pub fn revision(&self) -> u32 {
        self.manifest.fetches
    }

    /// The sources that [`Self::retry`] would ask.
    pub fn failed_sources(&self) -> Vec<String> {
        self.manifest.failures.iter().map(|failed| failed.source.clone()).collect()
    }

    pub fn has_sources(&self) -> bool {
        !self.sources.is_empty()
    }

    pub fn takes_promql(&self) -> bool {
        self.sources.iter().any(|source| matches!(source.config.kind, Kind::Prometheus(_)))
    }

    /// The seconds of `range` that have not been fetched.
    pub fn lacks(&self, range: TimeRange) -> i64 {
        self.missing(range).into_iter().map(TimeRange::length).sum()
    }

    fn missing(&self, range: TimeRange) -> Vec<TimeRange> {
        range.without(self.manifest.periods.iter().map(StoredRange::range))
    }

    /// Fetches what is still missing of `range` from all sources at once.
    pub async fn cover(&mut self, range: TimeRange) -> io::Result<()> {
        for range in self.missing(range) {
            self.fetch((0..self.sources.len()).map(|source| (source, range)).collect()).await?;
            self.manifest.periods.push(range.into());
            self.save()?;
        }
        Ok(())
    }

    /// Asks each source again for the periods for which it failed.
    pub async fn retry(&mut self) -> io::Result<()> {
        let wanted = self.manifest.failures.iter().filter_map(|failed| {
            Some((
                self.sources.iter().position(|source| source.name == failed.source)?,
                failed.period.range(),
            ))
        });
        let wanted: Vec<_> = wanted.collect();
        if wanted.is_empty() {
            return Ok(());
        }
        self.fetch(wanted).await?;
        self.save()
    }

    /// Fetches a range from each of these sources, all at once.
    async fn fetch(&mut self, wanted: Vec<(usize, TimeRange)>) -> io::Result<()> {
        let mut results =
            wanted.iter().map(|&(source, _)| self.begin(source)).collect::<io::Result<Vec<_>>>()?;
        let pairs = wanted.iter().zip(&mut results);
        join_all(pairs.map(|(&(source, range), result)| self.sources[source].fetch(range, result)))
            .await;
        for ((source, range), result) in wanted.into_iter().zip(results) {
            let when = self
                .window()
                .filter(|&window| window != range)
                .map(|_| format!("for {}", range.label()));
            let has_failed = result.has_failed;
            let gaps = self.add(source, result, when.as_deref())?;
            let source = self.sources[source].name.clone();
            self.manifest
                .failures
                .retain(|old| (&old.source, old.period.range()) != (&source, range));
            if has_failed {
                self.manifest.failures.push(Failed { source, period: range.into(), gaps });
            } else {
                self.note(gaps);
            }
        }
        Ok(())
    }

    /// Fetches the result of PromQL from each source of metrics. A query that a server finds wrong
    /// is the caller's error; any other failure is a gap, and the query may be tried again.
    pub async fn query(&mut self, promql: &str, range: TimeRange) -> anyhow::Result<()> {
        let asked = self.manifest.queries.iter().filter(|(query, _)| query == promql);
        for range in range.without(asked.map(|(_, stored)| stored.range())) {
            let mut failures = Vec::new();
            for index in 0..self.sources.len() {
                let config = self.sources[index].config.clone();
                let SourceConfig { connection, kind: Kind::Prometheus(settings), .. } = &config
                else {
                    continue;
                };
                let mut result = self.begin(index)?;
                let query = async {
                    Prometheus::open(connection, settings)?
                        .query(promql, promql, range, &mut result)
                        .await
                };
                if let Err(failure) = config.with_timeout(query).await {
                    if matches!(failure.status().map(u16::from), Some(400 | 422)) {
                        anyhow::bail!("{} refuses the query. {failure}", self.sources[index].name);
                    }
                    let source = self.sources[index].name.clone();
                    failures.push(Gap { source, reason: format!("for a query: {failure}") });
                }
                let gaps = self.add(index, result, Some("for a query"))?;
                self.note(gaps);
            }
            self.manifest
                .queries
                .extend(failures.is_empty().then(|| (promql.to_owned(), range.into())));
            self.manifest.failed_queries.insert(promql.to_owned(), failures);
            self.save()?;
        }
        Ok(())
    }

    fn begin(&mut self, source: usize) -> io::Result<FetchResult> {
        std::fs::create_dir_all(&self.folder)?;
        self.manifest.fetches += 1;
        let name = self.sources[source].name.replace(|c: char| !c.is_alphanumeric(), "-");
        Ok(FetchResult::new(self.folder.clone(), format!("{:04}-{name}", self.manifest.fetches)))
    }

    /// Keeps the result's files, and gives its gaps.
    fn add(
        &mut self,
        source: usize,
        mut result: FetchResult,
        when: Option<&str>,
    ) -> io::Result<Vec<Gap>> {
        let name = &self.sources[source].name;
        self.manifest
            .coverage
            .extend(result.coverage.as_ref().map(|coverage| format!("{coverage} from {name}")));
        let gap = |reason: String| {
            let reason = when.map_or(reason.clone(), |when| format!("{when}: {reason}"));
            Gap { source: name.clone(), reason }
        };
        self.manifest.samples.extend(result.persist()?);
        self.manifest.census.strata.append(&mut result.census.strata);
        // A source that gave nothing is asked again.
        self.manifest.census.is_incomplete |= result.census.is_incomplete && !result.has_failed;
        Ok(result.gaps.into_iter().map(gap).collect())
    }

    fn note(&mut self, gaps: Vec<Gap>) {
        for gap in gaps {
            if !self.manifest.gaps.contains(&gap) {
                self.manifest.gaps.push(gap);
            }
        }
    }

    fn save(&self) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&serde_json::to_vec(&self.manifest)?)?;
        file.as_file().sync_all()?;
        // After a crash, the manifest must not name a file that was lost.
        self.sync_names()?;
        file.persist(self.folder.join(MANIFEST))?;
        sync_folder(&self.folder)
    }

    /// Syncs the folder, and the session's folder that holds it.
    fn sync_names(&self) -> io::Result<()> {
        sync_folder(&self.folder)?;
        self.folder.parent().filter(|_| self.scratch.is_none()).map_or(Ok(()), sync_folder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_form_of_the_manifest_is_read() {
        let folder = TempDir::new().unwrap();
        let manifest = r#"{"periods": [{"from": 100, "to": 200}], "queries": [["up", {"from": 100, "to": 200}]],
            "gaps": [], "coverage": ["5 of 9 from logs"], "hauls": 2,
            "failures": [{"source": "tempo", "period": {"from": 100, "to": 200}, "gaps": []}]}"#;
        std::fs::write(folder.path().join(MANIFEST), manifest).unwrap();
        let fetched = Fetched::open(Some(folder.path().to_owned()), Vec::new()).unwrap();
        assert_eq!(fetched.window(), Some(TimeRange::from_seconds(100, 200)));
        assert_eq!(fetched.lacks(TimeRange::from_seconds(150, 230)), 30);
        assert_eq!((fetched.revision(), fetched.failed_sources()), (2, vec!["tempo".to_owned()]));
    }
}
