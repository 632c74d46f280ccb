//! What a request, a call or a span did, apart from when and for how long. Most share their label
//! with many others, so a question about labels is answered without reading a trial.

use serde::{Deserialize, Serialize};

use crate::index::{ServiceId, TemplateId};

/// The label of a request.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Route {
    /// The template of its first record.
    pub operation: TemplateId,
    /// It has spans, and not only log entries.
    pub is_traced: bool,
    /// No other request called it.
    pub is_root: bool,
    pub has_failed_span: bool,
    /// A span failed, or an error with a type was logged.
    pub ends_in_an_error: bool,
    /// Sorted, each once.
    pub steps: Vec<Step>,
    /// Sorted, once for each call.
    pub callees: Vec<ServiceId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Step {
    Span(TemplateId),
    Line(TemplateId),
    Call(ServiceId),
    /// One line right after another. Two statements with like words share a template, and then
    /// only this shows that one of them is gone.
    Sequence(TemplateId, TemplateId),
}

impl Route {
    pub fn takes(&self, step: Step) -> bool {
        self.steps.binary_search(&step).is_ok()
    }
}

/// The label of a call from a request to another service.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hop {
    pub failed: bool,
    pub answer: Answer,
    /// It is known how much of the caller's wait no span of the callee accounts for.
    pub has_gap: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Answer {
    Success,
    Failure,
    /// The callee never answered a span of this template, or is not traced.
    Missing(TemplateId),
}

impl Hop {
    pub fn unanswered_operation(&self) -> Option<TemplateId> {
        match self.answer {
            Answer::Missing(operation) => Some(operation),
            Answer::Success | Answer::Failure => None,
        }
    }
}

/// The label of a span, or of the call that it measures.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Outcome {
    pub failed: bool,
    /// The span has no parent.
    pub is_root: bool,
    /// A request enters its service by the span.
    pub enters_service: bool,
    /// No span of the callee came back to the call.
    pub is_unanswered: bool,
}

/// The label of a log entry: the request in which it was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Carrier {
    pub operation: TemplateId,
    pub is_traced: bool,
}
