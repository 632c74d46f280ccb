//! A rule that must hold among configured objects, and does not.

use serde::{Deserialize, Serialize};

use crate::entity::Entity;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Violation {
    pub rule: Rule,
    pub impact: Impact,
    /// The setting to change.
    pub setting: Setting,
    /// The setting that it conflicts with.
    pub conflict: Option<Setting>,
    /// What is wrong, as one sentence without a full stop that names both settings and values.
    pub statement: String,
    /// The platform's own words, from an event or a status.
    pub reported: Option<String>,
    /// The other entities that are known to fail because of it, the worst first.
    pub affected: Vec<Entity>,
    /// A command that would mend it. cairn never runs it.
    pub fix: Option<String>,
}

/// A field of an object, with its value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub object: Entity,
    pub field: String,
    pub value: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// Every reference resolves.
    Resolves,
    /// Every selector selects.
    Selects,
    /// Ports and protocols agree along a path.
    Agrees,
    /// What is asked for fits what is offered or allowed.
    Fits,
    /// Every controller and node agent is doing its work.
    Operates,
    /// What is desired is ready. Alone among the rules, this one does not say why.
    Ready,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Impact {
    /// The state shows no harm. It is a cause only if errors elsewhere lead to it.
    Latent,
    /// Something that is wanted is missing, but some replicas still serve.
    Degraded,
    /// Something that is wanted is not running or cannot be reached.
    Outage,
}
