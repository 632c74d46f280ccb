//! Evidence that the operator adds in mid-session, made ready to become a result.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::telemetry::browse::{Browser, LogFilter};
use crate::telemetry::{self, Telemetry, observe};
use crate::{Output, ToolError, commands};
use cairn_core::facts::{Facts, Lead, Observation};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_session::{Exhibit, Settings};
use cairn_telemetry::index::Pointer;

/// A larger file belongs among the sources, where it is indexed and not copied.
pub(crate) const MOST_BYTES: usize = 16 << 20;
/// Text without times is taken for a log from this many lines on, and for prose below.
const LOG_LINES: usize = 200;
const LABEL_CHARS: usize = 120;

/// What the operator points at.
#[derive(Debug, Clone, PartialEq)]
pub enum Offer {
    /// The records from one to another that pass a filter.
    Lines(Box<LogFilter>, [Pointer; 2]),
    /// What a tool gave when the operator asked it.
    Seen {
        tool: &'static str,
        asked: String,
        body: String,
        facts: Box<Facts>,
    },
    Paste(String),
    File(PathBuf),
    Command(Vec<String>),
}

/// Without `tools`, no name in the evidence can be tied to a service. When `stop` is ready, a command
/// ends with what it has written.
pub async fn prepare(
    offer: Offer,
    tools: Option<Telemetry>,
    browser: &Browser,
    stop: impl Future<Output = ()>,
) -> Result<Exhibit, ToolError> {
    let tokens = tools.as_ref().map_or(Settings::default().view_tokens(), |it| it.options.tokens);
    let (heading, exhibit) = match offer {
        Offer::Lines(filter, ends) => {
            let tools = tools.ok_or(ToolError("This session has no records".to_owned()))?;
            return browser.selection(tools, *filter, ends).await;
        }
        Offer::Seen { tool, asked, body, facts } => {
            let exhibit = Exhibit { label: label(tool, &asked), body, view: None, facts: *facts };
            (format!("The operator ran {tool}: {asked}"), exhibit)
        }
        Offer::Paste(pasted) => {
            let lines = text::plural(pasted.lines().count() as u64, "line");
            let exhibit = blocking(move || Ok(of_text("paste", &lines, pasted, tokens))).await?;
            ("The operator pasted this".to_owned(), exhibit)
        }
        Offer::File(path) => {
            let name = path.display().to_string();
            let heading = format!("The operator added the file {name}");
            (heading, blocking(move || Ok(of_text("file", &name, read(&path)?, tokens))).await?)
        }
        Offer::Command(argv) => {
            let shown = argv.iter().map(|word| match word.contains(char::is_whitespace) {
                true => format!("{word:?}"),
                false => word.clone(),
            });
            let shown = shown.collect::<Vec<_>>().join(" ");
            let Output { body, view, mut facts, .. } =
                commands::run_for_operator(argv, stop).await?;
            // The verdict never relied on it, so a mistyped command must not lower the confidence.
            facts.gaps.clear();
            let exhibit = Exhibit { label: label("command", &shown), body, view, facts };
            (format!("The operator ran: {shown}"), exhibit)
        }
    };
    blocking(move || {
        let quotable = exhibit.facts.quotable.as_ref().map(|parts| parts.join("\n"));
        let text = quotable.as_ref().unwrap_or(&exhibit.body);
        let observation = observe::text(tools.as_ref(), text, exhibit.facts.range);
        Ok(headed(&heading, observation, exhibit))
    })
    .await
}

async fn blocking(
    work: impl FnOnce() -> Result<Exhibit, ToolError> + Send + 'static,
) -> Result<Exhibit, ToolError> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| ToolError(format!("reading the evidence failed: {error}")))?
}

fn label(kind: &str, about: &str) -> String {
    format!("{kind}({})", text::one_line(about, LABEL_CHARS))
}

fn read(path: &Path) -> Result<String, ToolError> {
    let refuse = |reason: &str| ToolError(format!("{} was not added: {reason}", path.display()));
    let failed = |error: std::io::Error| refuse(&error.to_string());
    // Opening a pipe would wait for its writer.
    if !path.metadata().map_err(failed)?.is_file() {
        return Err(refuse(
            "it is not a file. Name one file, or start cairn with --from for a folder",
        ));
    }
    let mut bytes = Vec::new();
    let decoded = File::open(path).and_then(cairn_telemetry::read::decoded).map_err(failed)?;
    decoded.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
    match () {
        () if bytes.len() > MOST_BYTES => {
            Err(refuse("it is over 16 MiB. Start cairn with --from for it"))
        }
        () if bytes.contains(&0) => Err(refuse("it is not text")),
        () if bytes.trim_ascii().is_empty() => Err(refuse("it is empty")),
        () => Ok(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

fn of_text(kind: &str, about: &str, body: String, tokens: usize) -> Exhibit {
    let body = crate::masking::masked(&body);
    let (view, range) = compressed(kind, &body, tokens);
    let headline = format!("{} from the operator", text::size(body.len() as u64));
    let facts = Facts { headline, range, ..Facts::default() };
    Exhibit { label: label(kind, about), body, view, facts }
}

/// A view of a text that is too long to be read as it is, and the time that the text covers.
pub(crate) fn compressed(
    name: &str,
    body: &str,
    tokens: usize,
) -> (Option<String>, Option<TimeRange>) {
    let Some(digest) = telemetry::digest(name, body.as_bytes().into(), tokens) else {
        return (None, None);
    };
    let is_log = digest.facts.range.is_some() || body.lines().count() >= LOG_LINES;
    ((is_log && text::tokens(body) > tokens).then_some(digest.text), digest.facts.range)
}

/// Says in the first line where the evidence comes from, and adds what it shows to its facts.
pub(crate) fn headed(heading: &str, observation: Observation, mut exhibit: Exhibit) -> Exhibit {
    let heading = text::one_line(heading, 2_000);
    for text in exhibit.view.iter_mut().chain([&mut exhibit.body]) {
        text.insert_str(0, &format!("{heading}\n"));
    }
    let lead = |error: &String| Lead {
        service: observation.service.clone(),
        key: error.clone(),
        text: format!("{error} in the operator's evidence"),
    };
    exhibit.facts.leads.extend(observation.errors.first().map(lead));
    exhibit.facts.observation = Some(Box::new(observation));
    exhibit
}
