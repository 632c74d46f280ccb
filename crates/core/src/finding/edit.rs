//! A changed line of a commit, a rollout or a Helm revision, and what ties it to the trouble.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    /// The change that made it: `commit 3fa9c2e1b7d0 "Tune the client"`.
    pub change: String,
    pub file: String,
    pub before: Option<String>,
    pub after: Option<String>,
    pub ties: Vec<Tie>,
    /// A command that would undo the change. cairn never runs it.
    pub undo: Option<String>,
}

/// A reason to think that a changed line brought the trouble about. Being recent is none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tie {
    /// It moves a setting of the sort that the trouble is about, such as a timeout.
    Setting(String),
    /// It adds or removes a name that the findings quote.
    Name(String),
    /// The findings quote its new value.
    Value(String),
    /// It belongs to a service that the trouble passes through.
    Service(String),
    /// It shares a word with the findings.
    Word(String),
}

impl fmt::Display for Tie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting(sort) => write!(f, "it changes a {sort} setting"),
            Self::Name(name) | Self::Value(name) => write!(f, "the evidence quotes {name}"),
            Self::Service(service) => write!(f, "it concerns {service}"),
            Self::Word(word) => write!(f, "it shares the word \"{word}\" with the evidence"),
        }
    }
}

impl Edit {
    pub fn reasons(&self) -> String {
        self.ties.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    }

    /// What was done, as it follows the change's name.
    pub fn action(&self) -> String {
        let action = match (&self.before, &self.after) {
            (Some(before), Some(after)) => format!("changed `{before}` to `{after}`"),
            (None, Some(after)) => format!("added `{after}`"),
            (before, None) => format!("removed `{}`", before.as_deref().unwrap_or_default()),
        };
        format!("{action} in {}", self.file)
    }
}
