//! What can be opened, and how its name is recognized in text. Telemetry may contain text
//! that looks like a pointer; that is harmless, since opening one changes nothing.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::keys::Scope;
use super::sheets::Topic;
use cairn_core::entity::{Entity, EntityKind};
use cairn_core::text;
use cairn_session::{ResultId, State};
use cairn_telemetry::index::Pointer;
use cairn_tools::telemetry::ObjectsArgs;
use cairn_tools::telemetry::browse::Browse;

/// Matches a record's pointer, the id of a result, note or template, or a trace id.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(r"(?-u)\b(?:[a-z]\d+:[\d.]+~[a-z0-9]+|[rnt]\d{1,9}|[0-9a-f]{32}|[0-9a-f]{16})\b")
});

#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    /// `find` is a quote or a search that the view starts at.
    Result {
        id: ResultId,
        find: Option<String>,
    },
    /// A record's pointer. It opens in the log view.
    Record(String),
    /// A pointer that the log view does not have: a line of a document, or a record that is gone.
    Raw(String),
    /// One record, whole.
    Details(Pointer),
    Logs(Box<Browse>),
    Sql(String),
    /// A template's values.
    Template(String),
    Trace(String),
    /// A service's log templates.
    Service(String),
    /// A list of Kubernetes objects, or one with its related ones.
    Objects(ObjectsArgs),
    Topic(Topic),
    /// The keys of these scopes.
    Keys(Vec<Scope>),
    /// How a comparison came out.
    Outcome {
        summary: String,
        scorecard: String,
    },
    Text {
        title: String,
        text: String,
    },
}

impl Target {
    pub fn result(id: ResultId) -> Self {
        Self::Result { id, find: None }
    }

    pub fn entity(entity: &Entity) -> Self {
        let Entity { kind, namespace, name } = entity.clone();
        match kind {
            EntityKind::Object(kind) => {
                Self::Objects(ObjectsArgs { kind: Some(kind), name: Some(name), namespace })
            }
            EntityKind::Workload | EntityKind::Host => Self::Service(name),
        }
    }

    /// What `text` names, if the whole of it is one name.
    pub fn parse(text: &str) -> Option<Self> {
        let name = text.trim().trim_matches(['[', ']']).to_ascii_lowercase();
        let found = NAME.find(&name)?;
        (found.len() == name.len()).then(|| Self::named(&name))
    }

    fn named(name: &str) -> Self {
        match (name.parse(), name.parse()) {
            (Ok(result), _) => Self::result(result),
            (_, Ok(note)) => Self::Topic(Topic::Note(note)),
            _ if name.contains('~') => Self::Record(name.to_owned()),
            _ if name.starts_with('t') => Self::Template(name.to_owned()),
            _ => Self::Trace(name.to_owned()),
        }
    }

    /// An error message, if the session has no such result or note.
    pub fn missing(&self, state: &State) -> Option<String> {
        let (name, kind, letter, count) = match self {
            Self::Result { id, .. } if state.result(*id).is_none() => {
                (id.to_string(), "result", 'r', state.next_result().0 as usize - 1)
            }
            Self::Topic(Topic::Note(id)) if state.note(*id).is_none() => {
                (id.to_string(), "note", 'n', state.notes.len())
            }
            _ => return None,
        };
        Some(match count {
            0 => format!("There is no {name}: there are no {kind}s yet."),
            _ => format!("There is no {name}: the last {kind} so far is {letter}{count}."),
        })
    }
}

/// The names in `text` that can be opened, with their places.
pub fn links(text: &str, state: &State) -> Vec<(Range<usize>, Target)> {
    let found = NAME.find_iter(text);
    let targets = found.map(|found| (found.range(), Target::named(found.as_str())));
    targets.filter(|(_, target)| target.missing(state).is_none()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_name_is_a_pointer() {
        assert_eq!(Target::parse(" [R3] "), Some(Target::result(ResultId(3))));
        assert_eq!(Target::parse("f2:7.3~k3x9a"), Some(Target::Record("f2:7.3~k3x9a".into())));
        assert_eq!(Target::parse("t12"), Some(Target::Template("t12".into())));
        assert_eq!(Target::parse("r3 looks wrong"), None);
    }
}
