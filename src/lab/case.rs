//! An incident to run on, with the answer where that is known.

use std::fs::File;
use std::io;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, bail, ensure};
use serde::Serialize;

use cairn_core::text;
use cairn_scenario::Scenario;
use cairn_session::Task;
use cairn_telemetry::time;

/// What is asked where no question is given. It does not presume that anything is wrong.
pub const OPEN_QUESTION: &str = "Something may be wrong with the site. What is the cause?";

#[derive(Clone)]
pub struct Case {
    pub name: String,
    /// The scenario, or the kind of fault, by which an evaluation groups its cases.
    pub kind: String,
    /// Its settings are for the run to fill in.
    pub task: Task,
    pub expected: Expected,
    /// Generated files, deleted when the case is dropped.
    _files: Option<Rc<tempfile::TempDir>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Expected {
    Unknown,
    /// Nothing is wrong, so the right verdict is undetermined.
    Nothing,
    Service(String),
}

impl From<Option<String>> for Expected {
    fn from(culprit: Option<String>) -> Self {
        culprit.map_or(Self::Nothing, Self::Service)
    }
}

impl Expected {
    /// A service's name, or `none`.
    pub fn labelled(label: &str) -> Self {
        Self::from((!label.eq_ignore_ascii_case("none")).then(|| label.to_owned()))
    }
}

impl Case {
    pub fn new(name: &str, task: Task, expected: Expected) -> Self {
        Self { name: name.to_owned(), kind: name.to_owned(), task, expected, _files: None }
    }

    /// The folder's name is random, so that a path in a view does not give the scenario away.
    pub fn generated(scenario: Scenario, seed: u64) -> io::Result<Self> {
        let files = tempfile::Builder::new().prefix("incident-").tempdir()?;
        let truth = scenario.write(seed, files.path())?;
        let paths = vec![files.path().to_owned()];
        Ok(Self {
            name: format!("{scenario}, seed {seed}"),
            kind: scenario.to_string(),
            task: Task { question: truth.question, at: Some(truth.at), paths, ..Task::default() },
            expected: truth.culprit.into(),
            _files: Some(Rc::new(files)),
        })
    }

    /// The cases that `labels.tsv` lists in a folder.
    pub fn labelled(folder: &Path) -> anyhow::Result<Vec<Self>> {
        let path = folder.join("labels.tsv");
        let read = || {
            let table = text::read(File::open(&path)?)?;
            parse_labels(&std::path::absolute(folder)?, &table)
        };
        read().with_context(|| {
            format!(
                "cannot use {}, which needs the columns case (a folder beside it) and service (a name, or none)",
                path.display()
            )
        })
    }
}

fn parse_labels(folder: &Path, table: &str) -> anyhow::Result<Vec<Case>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(b'\t').has_headers(false).flexible(true).trim(csv::Trim::All);
    let rows: Vec<_> = reader.from_reader(table.as_bytes()).records().collect::<Result<_, _>>()?;
    let column =
        |row: &csv::StringRecord, name| row.iter().position(|cell| cell.eq_ignore_ascii_case(name));
    // A title may stand above the header.
    let mut rows =
        rows.iter().skip_while(|row| column(row, "case").and(column(row, "service")).is_none());
    let Some(header) = rows.next() else { bail!("no line has these names, separated by tabs") };

    let mut cases = Vec::new();
    for row in rows.filter(|row| row.iter().any(|cell| !cell.is_empty())) {
        let cell = |name| row.get(column(header, name)?).filter(|cell| !cell.is_empty());
        let line = row.position().map_or(0, csv::Position::line);
        let (Some(name), Some(service)) = (cell("case"), cell("service")) else {
            bail!("line {line} lacks a case or a service");
        };
        let path = folder.join(name);
        ensure!(path.exists(), "line {line} names {}, which does not exist", path.display());
        let at = cell("at")
            .map(|at| time::parse(at).with_context(|| format!("{at:?} on line {line} is no time")));
        let task = Task {
            question: cell("question").unwrap_or(OPEN_QUESTION).to_owned(),
            at: at.transpose()?.map(Into::into),
            paths: vec![path],
            ..Task::default()
        };
        let kind = cell("fault").unwrap_or("labelled").to_owned();
        cases.push(Case { kind, ..Case::new(name, task, Expected::labelled(service)) });
    }
    ensure!(!cases.is_empty(), "it lists no case");
    Ok(cases)
}
