//! The folder in which a session keeps what its live sources gave.
//!
//! Files are only ever added, under rising numbers, so a pointer into one outlives the backend's
//! retention. A ledger beside them says which periods they cover and what is missing, so that a
//! resumed session asks again only for what failed.

use std::io::{self, Write};
use std::path::PathBuf;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::config::Kind;
use super::files::Files;
use super::haul::Haul;
use super::period::Period;
use super::source::Source;
use cairn_core::facts::Gap;
use cairn_platform::sync_folder;
use cairn_telemetry::read::is_stdin;

const STANDARD_INPUT: &str = "stdin.log";
/// A dot file, which is not read as telemetry.
const LEDGER: &str = ".fetched.json";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Ledger {
    /// The first is the window of the investigation.
    periods: Vec<Period>,
    queries: Vec<(String, Period)>,
    gaps: Vec<Gap>,
    /// Of each fetch that gave only a part.
    coverage: Vec<String>,
    /// The holes in `periods`.
    failures: Vec<Failed>,
    hauls: u32,
}

/// A source that gave nothing for a period, and the gaps that say why.
#[derive(Debug, Serialize, Deserialize)]
struct Failed {
    source: String,
    period: Period,
    gaps: Vec<Gap>,
}

#[derive(Debug)]
pub struct Fetched {
    folder: PathBuf,
    /// Holds `folder` where there is no session to keep it in.
    scratch: Option<TempDir>,
    sources: Vec<Source>,
    ledger: Ledger,
}

impl Fetched {
    pub fn open(kept: Option<PathBuf>, mut sources: Vec<Source>) -> io::Result<Self> {
        let ledger =
            match kept.as_ref().map(|folder| folder.join(LEDGER)).filter(|path| path.exists()) {
                Some(path) => serde_json::from_slice(&std::fs::read(path)?)?,
                None => Ledger::default(),
            };
        let scratch = (kept.is_none() && !sources.is_empty()).then(TempDir::new).transpose()?;
        let folder = kept.or_else(|| Some(scratch.as_ref()?.path().to_owned())).unwrap_or_default();
        // A log store has the logs of the pods already.
        let has_logs = sources
            .iter()
            .any(|source| matches!(source.config.kind, Kind::Loki | Kind::OpenSearch));
        for source in &mut sources {
            source.config.logs.get_or_insert(!has_logs);
        }
        Ok(Self { folder, scratch, sources, ledger })
    }

    /// The period that was fetched first.
    pub fn window(&self) -> Option<Period> {
        self.ledger.periods.first().copied()
    }

    /// What to index: the operator's own files, then what is kept here.
    pub fn files(&self, own: &[PathBuf]) -> Files {
        let kept = Some(&self.folder).filter(|folder| folder.exists());
        let failures = self.ledger.failures.iter().flat_map(|failed| &failed.gaps);
        Files {
            paths: own.iter().filter(|path| !self.has_kept(path)).chain(kept).cloned().collect(),
            gaps: failures.chain(&self.ledger.gaps).cloned().collect(),
            coverage: Some(self.ledger.coverage.join(", ")).filter(|text| !text.is_empty()),
            may_be_empty: self.window().is_some(),
        }
    }

    /// Standard input can be read only once, so a session that is given it keeps a copy.
    pub fn keep_standard_input(&self, own: &[PathBuf]) -> std::io::Result<()> {
        if own.iter().any(|path| is_stdin(path) && !self.has_kept(path)) {
            std::fs::create_dir_all(&self.folder)?;
            let mut copy = tempfile::NamedTempFile::new_in(&self.folder)?;
            std::io::copy(&mut std::io::stdin(), &mut copy)?;
            copy.persist(self.folder.join(STANDARD_INPUT))?.sync_all()?;
            self.sync_names()?;
        }
        Ok(())
    }

    fn has_kept(&self, path: &std::path::Path) -> bool {
        is_stdin(path) && self.folder.join(STANDARD_INPUT).exists()
    }

    /// It rises with each fetch.
    pub fn revision(&self) -> u32 {
        self.ledger.hauls
    }

    /// The sources that [`Self::retry`] would ask.
    pub fn failed_sources(&self) -> Vec<String> {
        self.ledger.failures.iter().map(|failed| failed.source.clone()).collect()
    }

    pub fn takes_promql(&self) -> bool {
        self.sources.iter().any(|source| source.config.kind == Kind::Prometheus)
    }

    /// The seconds of `period` that have not been fetched.
    pub fn lacks(&self, period: Period) -> i64 {
        period.without(&self.ledger.periods).into_iter().map(Period::seconds).sum()
    }

    /// Fetches what is still missing of `period` from all sources at once.
    pub async fn cover(&mut self, period: Period) -> io::Result<()> {
        for period in period.without(&self.ledger.periods) {
            self.fetch((0..self.sources.len()).map(|source| (source, period)).collect()).await?;
            self.ledger.periods.push(period);
            self.save()?;
        }
        Ok(())
    }

    /// Asks each source again for the periods for which it failed.
    pub async fn retry(&mut self) -> io::Result<()> {
        let wanted = self.ledger.failures.iter().filter_map(|failed| {
            Some((
                self.sources.iter().position(|source| source.name == failed.source)?,
                failed.period,
            ))
        });
        let wanted: Vec<_> = wanted.collect();
        if wanted.is_empty() {
            return Ok(());
        }
        self.fetch(wanted).await?;
        self.save()
    }

    /// Fetches a period from each of these sources, all at once.
    async fn fetch(&mut self, wanted: Vec<(usize, Period)>) -> io::Result<()> {
        let mut hauls =
            wanted.iter().map(|&(source, _)| self.haul(source)).collect::<io::Result<Vec<_>>>()?;
        let pairs = wanted.iter().zip(&mut hauls);
        join_all(pairs.map(|(&(source, period), haul)| self.sources[source].fetch(period, haul)))
            .await;
        for ((source, period), haul) in wanted.into_iter().zip(hauls) {
            let when =
                self.window().filter(|&window| window != period).map(|_| format!("for {period}"));
            let has_failed = haul.has_failed;
            let gaps = self.add(source, haul, when.as_deref())?;
            let source = self.sources[source].name.clone();
            self.ledger.failures.retain(|old| (&old.source, old.period) != (&source, period));
            if has_failed {
                self.ledger.failures.push(Failed { source, period, gaps });
            } else {
                self.note(gaps);
            }
        }
        Ok(())
    }

    /// Fetches the result of PromQL from each source of metrics. A query that a server finds wrong
    /// is the caller's error; any other failure is a gap, and the query may be tried again.
    pub async fn query(&mut self, promql: &str, period: Period) -> anyhow::Result<()> {
        let asked = self.ledger.queries.iter().filter(|(query, _)| query == promql);
        for period in period.without(&asked.map(|&(_, period)| period).collect::<Vec<_>>()) {
            let mut is_done = true;
            for index in 0..self.sources.len() {
                if self.sources[index].config.kind != Kind::Prometheus {
                    continue;
                }
                let mut haul = self.haul(index)?;
                if let Err(failure) = self.sources[index].query(promql, period, &mut haul).await {
                    if matches!(failure.status().map(u16::from), Some(400 | 422)) {
                        anyhow::bail!("{} refuses the query. {failure}", self.sources[index].name);
                    }
                    haul.gap(failure.to_string());
                    is_done = false;
                }
                let gaps = self.add(index, haul, Some("for a query"))?;
                self.note(gaps);
            }
            self.ledger.queries.extend(is_done.then(|| (promql.to_owned(), period)));
            self.save()?;
        }
        Ok(())
    }

    fn haul(&mut self, source: usize) -> io::Result<Haul> {
        std::fs::create_dir_all(&self.folder)?;
        self.ledger.hauls += 1;
        let name = self.sources[source].name.replace(|c: char| !c.is_alphanumeric(), "-");
        Ok(Haul::new(self.folder.join(format!("{:04}-{name}", self.ledger.hauls))))
    }

    /// Keeps the haul's files, and gives its gaps.
    fn add(&mut self, source: usize, haul: Haul, when: Option<&str>) -> io::Result<Vec<Gap>> {
        let name = &self.sources[source].name;
        self.ledger
            .coverage
            .extend(haul.coverage.as_ref().map(|coverage| format!("{coverage} from {name}")));
        let gap = |reason: String| {
            let reason = when.map_or(reason.clone(), |when| format!("{when}: {reason}"));
            Gap { source: name.clone(), reason }
        };
        Ok(haul.finish()?.into_iter().map(gap).collect())
    }

    fn note(&mut self, gaps: Vec<Gap>) {
        for gap in gaps {
            if !self.ledger.gaps.contains(&gap) {
                self.ledger.gaps.push(gap);
            }
        }
    }

    fn save(&self) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&serde_json::to_vec(&self.ledger)?)?;
        file.as_file().sync_all()?;
        // The ledger must never outlive a file that it vouches for.
        self.sync_names()?;
        file.persist(self.folder.join(LEDGER))?;
        sync_folder(&self.folder)
    }

    /// Makes the names of the files durable, and that of the folder in a session's own.
    fn sync_names(&self) -> io::Result<()> {
        sync_folder(&self.folder)?;
        self.folder.parent().filter(|_| self.scratch.is_none()).map_or(Ok(()), sync_folder)
    }
}
