//! The measurements that findings hold.

use serde::{Deserialize, Serialize};

use super::Condition;

/// How many of some trials had a property.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proportion {
    pub hits: usize,
    pub trials: usize,
}

impl Proportion {
    pub fn rate(self) -> f64 {
        self.hits as f64 / self.trials.max(1) as f64
    }

    pub fn misses(self) -> usize {
        self.trials - self.hits
    }
}

/// How often something happened. A baseline is absent where there is nothing to compare with.
/// `estimated` figures were scaled up from a sample.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occurrences {
    /// Among requests or calls.
    Share { during: Proportion, baseline: Option<Proportion>, estimated: bool },
    /// In time. The baseline is the most that any equally long time held before.
    Count {
        count: u64,
        seconds: f64,
        baseline: Option<u64>,
        #[serde(default)]
        estimated: bool,
    },
}

impl Occurrences {
    pub const ONCE: Self = Self::Count { count: 1, seconds: 0.0, baseline: None, estimated: false };
}

/// An error as one of its records words it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorText {
    pub message: String,
    /// The innermost error, where the record has one beside its message.
    pub reason: Option<String>,
    /// Such as `ConnectException` or `OOMKilled`.
    pub error_type: Option<String>,
    pub condition: Option<Condition>,
}

/// Some of a set of durations are long.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Slowdown {
    pub slow: Proportion,
    /// The counts were scaled up from a sample.
    pub estimated: bool,
    /// The median of the slow ones.
    pub millis: f64,
    pub usual_millis: Option<f64>,
}

impl Slowdown {
    pub fn added_millis(&self) -> f64 {
        self.millis - self.usual_millis.unwrap_or(0.0)
    }
}

/// Something that a request does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Span(String),
    Line(String),
    LineAfter { line: String, after: String },
    Call(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MetricShift {
    pub name: String,
    pub measure: Measure,
    /// The instance, node or zone whose series it is, where peers were compared.
    pub member: Option<String>,
    pub level: f64,
    pub usual: Option<f64>,
    /// The series is a counter, and the values are its growth per second.
    pub per_second: bool,
    pub samples: usize,
}

/// What a metric measures.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Measure {
    #[strum(to_string = "CPU")]
    Cpu,
    Memory,
    Disk,
    /// Sockets, threads, pools and queues.
    Saturation,
    Restarts,
    /// Whether instances are up or ready.
    Readiness,
    /// The share of requests that succeed.
    Availability,
    #[strum(to_string = "error rate")]
    Errors,
    Latency,
    Traffic,
    #[strum(to_string = "metric")]
    Other,
}

impl Measure {
    /// What callers and users feel.
    pub fn is_symptom(self) -> bool {
        matches!(self, Self::Availability | Self::Errors | Self::Latency)
    }

    /// Whether a shift can be harmful in either direction, or not at all.
    pub fn is_neutral(self) -> bool {
        matches!(self, Self::Traffic | Self::Other)
    }

    /// Something wrong in the entity itself, as against a symptom or a neutral measure.
    pub fn is_fault(self) -> bool {
        !self.is_symptom() && !self.is_neutral()
    }

    /// A resource is used by the entity itself. The other measures also move in its callers.
    pub fn is_resource(self) -> bool {
        matches!(self, Self::Cpu | Self::Memory | Self::Disk | Self::Saturation)
    }
}
