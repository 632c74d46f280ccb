//! Data for charts. It travels with a result, so a replay or a report draws without the sources.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::entity::Entity;

/// A picture of a result. The service map has no entry: it is drawn from the result's edges.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    Curves(Vec<Curve>),
    Waterfall(Vec<Bar>),
    Timeline(Vec<Moment>),
}

/// A metric or a count over time, thinned to about a hundred finite points.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub name: String,
    /// Unix seconds and value.
    pub points: Vec<(f64, f64)>,
}

/// One span of a trace, or several like siblings folded into one. Bars come in tree order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bar {
    pub depth: u32,
    pub service: String,
    pub name: String,
    /// From the start of the trace.
    pub start_ms: f64,
    pub duration_ms: f64,
    pub count: u64,
    pub failed: bool,
    pub pointer: String,
}

/// A Kubernetes object in a result. The screen opens it from here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ObjectLine {
    /// How it relates to the last object above it that has no relation: `runs on`.
    pub relation: Option<String>,
    pub object: Entity,
    /// Its status, or what is wrong with it.
    pub text: String,
    pub troubled: bool,
}

/// Something that happened in the incident.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub at: Timestamp,
    pub service: String,
    pub text: String,
    pub pointer: Option<String>,
}
