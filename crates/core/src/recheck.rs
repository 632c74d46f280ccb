//! Whether a fix worked: a verdict's findings, checked against fresh data.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::facts::Inventory;
use crate::finding::Finding;
use crate::time::Nanos;

/// What is to be checked again.
#[derive(Debug, Clone, Default)]
pub struct Claims {
    /// From the cause to the symptom.
    pub findings: Vec<Finding>,
    /// What the sources held when the verdict was given.
    pub seen: Inventory,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recheck {
    /// Where the data behind the verdict ended.
    pub since: Option<Nanos>,
    pub findings: Vec<Checked>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub entity: String,
    pub finding: String,
    pub status: Status,
    /// The figures, or why there are none.
    pub reason: String,
    /// False for what no fix can undo, such as a deploy. It does not count for the outcome.
    pub counts: bool,
}

/// From the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Gone,
    CannotTell,
    StillThere,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Fixed,
    NotFixed,
    CannotTell,
}

impl Recheck {
    pub fn outcome(&self) -> Outcome {
        match self.statuses().max() {
            Some(Status::Gone) => Outcome::Fixed,
            Some(Status::StillThere) => Outcome::NotFixed,
            Some(Status::CannotTell) | None => Outcome::CannotTell,
        }
    }

    /// `Not fixed: 1 gone, 2 still there`
    pub fn headline(&self) -> String {
        let counts = [Status::Gone, Status::StillThere, Status::CannotTell].map(|status| {
            let count = self.statuses().filter(|&own| own == status).count();
            let words = if status == Status::CannotTell { "unknown" } else { status.words() };
            (count > 0).then(|| format!("{count} {words}"))
        });
        let counts: Vec<_> = counts.into_iter().flatten().collect();
        let outcome = match self.outcome() {
            Outcome::Fixed => "Fixed",
            Outcome::NotFixed => "Not fixed",
            Outcome::CannotTell => "Cannot tell",
        };
        if counts.is_empty() {
            outcome.to_owned()
        } else {
            format!("{outcome}: {}", counts.join(", "))
        }
    }

    fn statuses(&self) -> impl Iterator<Item = Status> {
        self.findings.iter().filter(|checked| checked.counts).map(|checked| checked.status)
    }
}

impl Status {
    pub fn words(self) -> &'static str {
        match self {
            Self::Gone => "gone",
            Self::CannotTell => "cannot tell",
            Self::StillThere => "still there",
        }
    }
}

impl fmt::Display for Recheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "recheck: {}", self.headline())?;
        if let Some(since) = self.since {
            write!(f, "; the verdict's data ended at {since:.0}")?;
        }
        for Checked { entity, finding, status, reason, .. } in &self.findings {
            write!(f, "\n{} {entity}: {finding}\n    {reason}", status.words().to_uppercase())?;
        }
        writeln!(f)
    }
}
