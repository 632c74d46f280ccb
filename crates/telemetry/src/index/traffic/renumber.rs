//! One new template in a file shifts the ids of all that follow it. The traffic that was cut under
//! the old ids is kept, and given the new ones.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::history::Run;
use super::{Answer, Carrier, Edge, Hop, Outcome, Route, Runs, Step};
use crate::index::{ServiceId, TemplateId};

/// Those of one segment, in the order in which its streams name them.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Ids {
    pub templates: Vec<TemplateId>,
    pub services: Vec<ServiceId>,
}

pub struct Renumbering {
    templates: HashMap<TemplateId, TemplateId>,
    services: HashMap<ServiceId, ServiceId>,
}

impl Renumbering {
    pub fn between(old: Ids, new: Ids) -> Self {
        Self {
            templates: old.templates.into_iter().zip(new.templates).collect(),
            services: old.services.into_iter().zip(new.services).collect(),
        }
    }
}

pub trait Renumber {
    fn renumber(&mut self, new: &Renumbering);
}

impl Renumber for Runs {
    fn renumber(&mut self, new: &Renumbering) {
        let Self { requests, hops, lines, spans, calls } = self;
        each(requests, new);
        each(hops, new);
        each(lines, new);
        each(spans, new);
        each(calls, new);
    }
}

fn each<K: Renumber, L: Renumber + Clone>(runs: &mut [(K, Run<L>)], new: &Renumbering) {
    for (key, run) in runs {
        key.renumber(new);
        run.classes.iter_mut().for_each(|class| Arc::make_mut(&mut class.label).renumber(new));
    }
}

impl Renumber for TemplateId {
    fn renumber(&mut self, new: &Renumbering) {
        *self = *new.templates.get(self).unwrap_or(self);
    }
}

impl Renumber for ServiceId {
    fn renumber(&mut self, new: &Renumbering) {
        *self = *new.services.get(self).unwrap_or(self);
    }
}

impl Renumber for Edge {
    fn renumber(&mut self, new: &Renumbering) {
        self.0.renumber(new);
        self.1.renumber(new);
    }
}

impl Renumber for Route {
    fn renumber(&mut self, new: &Renumbering) {
        self.operation.renumber(new);
        for step in &mut self.steps {
            match step {
                Step::Span(id) | Step::Line(id) => id.renumber(new),
                Step::Call(callee) => callee.renumber(new),
                Step::Sequence(first, next) => {
                    first.renumber(new);
                    next.renumber(new);
                }
            }
        }
        self.callees.iter_mut().for_each(|callee| callee.renumber(new));
        self.steps.sort_unstable();
        self.callees.sort_unstable();
    }
}

impl Renumber for Hop {
    fn renumber(&mut self, new: &Renumbering) {
        if let Answer::Missing(operation) = &mut self.answer {
            operation.renumber(new);
        }
    }
}

impl Renumber for Carrier {
    fn renumber(&mut self, new: &Renumbering) {
        self.operation.renumber(new);
    }
}

impl Renumber for Outcome {
    fn renumber(&mut self, _: &Renumbering) {}
}
