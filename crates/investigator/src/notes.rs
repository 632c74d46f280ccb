//! The note on a result: its coverage, and as data whatever a later step needs of it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::calls::{self, call};
use super::case::Case;
use cairn_context::{Contents, Exchange};
use cairn_core::facts::{Examined, Gap, Observation, Signal};
use cairn_core::text;
use cairn_core::time::Nanos;
use cairn_session::{Call, ResultId, ToolResult};
use cairn_tools::host::NoteArgs;

/// The quotes kept of a view of all services, which an undetermined verdict cites. Any other gives one.
const QUOTES: usize = 3;
/// The most that the names of services take in a note, and the most that gaps do.
const LIST_BYTES: usize = 2_500;
const REASON_CHARS: usize = 160;

pub struct Note {
    /// The call, as [`calls::key`] gives it.
    pub about: String,
    /// Absent where the call failed.
    pub result: Option<ResultId>,
    text: String,
    pub kept: Kept,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Kept {
    #[serde(flatten)]
    pub case: Option<Case>,
    /// Quotes that show a change.
    pub changed: Vec<String>,
    /// Where nothing changed, quotes of the errors that there are.
    pub seen: Vec<String>,
    pub services: Vec<String>,
    /// There are more services than the note holds.
    pub more_services: bool,
    pub absent: Vec<Signal>,
    /// Where the data ends.
    pub until: Option<Nanos>,
    pub gaps: Vec<String>,
    pub observation: Option<Box<Observation>>,
}

impl Note {
    /// A note of its own from an earlier step. Those of a model or an earlier release have no data.
    pub fn read(call: &Call) -> Option<Self> {
        let NoteArgs { text, results, about, kept, .. } =
            serde_json::from_str(&call.arguments).ok()?;
        let result = results.first().and_then(|pointer| pointer.parse().ok());
        Some(Self { about: about?, result, text, kept: serde_json::from_value(kept.into()).ok()? })
    }

    /// `known` holds the gaps that earlier notes keep.
    pub fn on((call, outcome): &Exchange, contents: &Contents, known: &[String]) -> Self {
        let (about, label) = (calls::key(call), call.label());
        match outcome {
            Ok(result) => {
                let text = format!("{label}: {}", result.facts.headline);
                let mut kept = Kept::of(result, known);
                if let Some(diagnosis) = &result.facts.diagnosis {
                    kept.case = Some(Case::of(diagnosis, &contents.question));
                    kept.changed = Case::quotes(diagnosis, result);
                }
                Self { about, result: Some(result.id), text, kept }
            }
            Err(reason) => {
                let gap = format!("{label} failed: {}", text::one_line(reason, REASON_CHARS));
                let kept = Kept { gaps: vec![gap], ..Kept::default() };
                Self { about, result: None, text: format!("{label}: no result"), kept }
            }
        }
    }

    pub fn on_evidence(result: &ToolResult) -> Self {
        let observation = result.facts.observation.clone().unwrap_or_default();
        let text = format!("The operator added {}: {}", result.label, observation.quote);
        let kept = Kept { observation: Some(observation), ..Kept::default() };
        Self { about: result.id.to_string(), result: Some(result.id), text, kept }
    }

    pub fn call(&self) -> Call {
        let mut kept = serde_json::json!(self.kept).as_object().cloned().unwrap_or_default();
        kept.retain(|_, value| match value {
            Value::Null | Value::Bool(false) => false,
            Value::Array(items) => !items.is_empty(),
            _ => true,
        });
        let results = self.result.iter().map(ToString::to_string).collect();
        let (text, about) = (self.text.clone(), Some(self.about.clone()));
        call("note", NoteArgs { text, results, about, kept, supersedes: None })
    }
}

impl Kept {
    fn of(result: &ToolResult, known_gaps: &[String]) -> Self {
        let facts = &result.facts;
        let is_shown = |words: &&String| result.shown.contains(*words);
        let is_of_all_logs = facts.looked == [Examined { signal: Signal::Logs, service: None }];
        let most = if is_of_all_logs { QUOTES } else { 1 };
        let quotes = |is_change: bool| {
            let alike = facts.highlights.iter().filter(|one| one.is_change == is_change);
            alike.map(|one| &one.quote).filter(is_shown).take(most).cloned().collect::<Vec<_>>()
        };
        let changed = quotes(true);
        let services = bounded(facts.services.iter().filter(is_shown).cloned());
        let gap = |Gap { source, reason }: &Gap| {
            format!("{source}: {}", text::one_line(reason, REASON_CHARS))
        };
        let gaps = facts.gaps.iter().map(gap).filter(|gap| !known_gaps.contains(gap));
        Self {
            case: None,
            observation: None,
            seen: if changed.is_empty() { quotes(false) } else { Vec::new() },
            changed,
            more_services: services.len() < facts.services.len(),
            until: facts.range.filter(|_| !services.is_empty()).map(|range| range.to),
            services,
            absent: facts.absent.clone(),
            // Every view repeats the gaps, so a list that overflows one note must not fill the next.
            gaps: bounded(known_gaps.iter().cloned().chain(gaps))
                .into_iter()
                .skip(known_gaps.len())
                .collect(),
        }
    }

    pub fn quotes(&self) -> impl Iterator<Item = &String> {
        self.changed.iter().chain(&self.seen)
    }
}

fn bounded(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut bytes = 0;
    let fits = |item: &String| {
        bytes += item.len() + 2;
        bytes <= LIST_BYTES
    };
    items.take_while(fits).collect()
}
