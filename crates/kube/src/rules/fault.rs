//! A violation while it is being written, and the commands that would mend one.

use std::collections::BTreeSet;
use std::fmt::Display;

use cairn_core::entity::{Entity, EntityKind};
use cairn_core::finding::{Basis, Finding, Impact, Pointers, Problem, Rule, Setting, Violation};
use cairn_core::text::one_line;
use cairn_core::time::{Interval, TimeRange};
use serde_json::{Value, json};

use crate::kinds;
use crate::object::Object;
use crate::pod::Health;
use crate::state::State;
use crate::workload::Workload;

const STATEMENT_CHARS: usize = 400;
const REPORTED_CHARS: usize = 500;

pub struct Fault {
    pub entity: Entity,
    pub violation: Violation,
    /// It is in a node or a cluster component, on which workloads depend without saying so.
    pub is_platform: bool,
    /// What is at fault instead, if several workloads turn out to have this same fault.
    pub shared: Option<Setting>,
}

pub fn setting(object: &Entity, field: &str, value: impl Display) -> Setting {
    let object = Entity { name: one_line(&object.name, 253), ..object.clone() };
    Setting { object, field: one_line(field, 200), value: one_line(&value.to_string(), 200) }
}

impl Workload<'_> {
    /// A fault in one of its own fields, with the harm that its state shows.
    pub(super) fn fault(
        &self,
        rule: Rule,
        field: &str,
        value: impl Display,
        statement: String,
    ) -> Fault {
        Fault::new(rule, self.entity.clone(), setting(&self.reference, field, value), statement)
            .impact(self.impact())
    }

    /// Only the named fields change, as lists of containers and ports are merged by name.
    pub(super) fn patch_pod(&self, spec: Value) -> Option<String> {
        let EntityKind::Object(kind) = &self.reference.kind else { return None };
        let path = kinds::template_path(kind).rsplit('/').filter(|key| !key.is_empty());
        let change = path.fold(json!({ "spec": spec }), |inner, key| json!({ key: inner }));
        patch(&self.reference, "strategic", &change)
            .filter(|_| kinds::is_controller(kind) && kind != "Job")
    }

    pub(super) fn patch_container(&self, name: &str, mut change: Value) -> Option<String> {
        let is_main = self.spec()?.containers.iter().any(|container| container.name == name);
        change["name"] = name.into();
        let list = if is_main { "containers" } else { "initContainers" };
        self.patch_pod(json!({ list: [change] }))
    }

    pub(super) fn edit(&self) -> Option<String> {
        kubectl(&["edit"], &self.reference, &[])
    }
}

impl Object {
    /// A latent fault in one of its fields.
    pub(super) fn fault(
        &self,
        rule: Rule,
        field: &str,
        value: impl Display,
        statement: String,
    ) -> Fault {
        Fault::new(rule, self.entity(), setting(&self.reference, field, value), statement)
    }

    pub(super) fn edit(&self) -> Option<String> {
        kubectl(&["edit"], &self.reference, &[])
    }
}

impl Fault {
    pub fn new(rule: Rule, entity: Entity, setting: Setting, statement: String) -> Self {
        let violation = Violation {
            rule,
            impact: Impact::Latent,
            setting,
            conflict: None,
            statement,
            reported: None,
            affected: Vec::new(),
            fix: None,
        };
        Self { entity, violation, is_platform: false, shared: None }
    }

    pub fn impact(mut self, impact: Impact) -> Self {
        self.violation.impact = impact;
        self
    }

    pub fn latent_unless(self, harm_shows: bool) -> Self {
        if harm_shows { self } else { self.impact(Impact::Latent) }
    }

    pub fn conflict(mut self, object: &Entity, field: &str, value: impl Display) -> Self {
        self.violation.conflict = Some(setting(object, field, value));
        self
    }

    /// The conflicting setting is the cause, if other workloads conflict with it too.
    pub fn shareable(mut self) -> Self {
        self.shared = self.violation.conflict.clone();
        self
    }

    pub fn platform(mut self) -> Self {
        self.is_platform = true;
        self
    }

    pub fn reported<'m>(mut self, message: impl Into<Option<&'m str>>) -> Self {
        let message = message.into().filter(|message| !message.is_empty());
        self.violation.reported = message.map(|message| one_line(message, REPORTED_CHARS));
        self
    }

    pub fn affects(mut self, entities: impl IntoIterator<Item = Entity>) -> Self {
        self.violation.affected.extend(entities);
        self
    }

    /// These workloads fail because of it, so it does at least the harm that they show.
    pub fn breaks<'w>(mut self, workloads: impl IntoIterator<Item = &'w Workload<'w>>) -> Self {
        let mut workloads: Vec<_> = workloads.into_iter().collect();
        workloads.dedup_by(|a, b| a.entity == b.entity);
        workloads.sort_by_cached_key(|workload| std::cmp::Reverse(workload.impact()));
        let worst = workloads.first().map_or(Impact::Latent, |worst| worst.impact());
        self.violation.impact = self.violation.impact.max(worst);
        self.affects(workloads.into_iter().map(|workload| workload.entity.clone()))
    }

    pub fn fix(mut self, command: Option<String>) -> Self {
        self.violation.fix = command;
        self
    }

    /// Takes in another fault of the same cause.
    pub fn absorb(&mut self, other: Self) {
        if other.entity != self.entity
            && let Some(shared) = self.shared.take()
        {
            let first = std::mem::replace(&mut self.entity, shared.object.clone());
            self.violation.affected.insert(0, first);
            self.violation.statement.push_str("; other workloads fail in the same way");
            if shared != self.violation.setting {
                self.violation.conflict =
                    Some(std::mem::replace(&mut self.violation.setting, shared));
            }
        }
        self.violation.impact = self.violation.impact.max(other.violation.impact);
        self.violation.affected.push(other.entity);
        self.violation.affected.extend(other.violation.affected);
    }

    pub fn into_finding(self, state: &State) -> Finding {
        let Self { entity, mut violation, .. } = self;
        let mut seen = BTreeSet::from([entity.clone()]);
        violation.affected.retain(|other| seen.insert(other.clone()));
        violation.statement = one_line(&violation.statement, STATEMENT_CHARS);
        let own = state
            .workload(entity.namespace.as_deref(), &entity.name)
            .filter(|own| own.entity == entity);
        let failing = own.into_iter().flat_map(|workload| workload.pods_in(Health::Failing));
        let since =
            failing.flat_map(|pod| pod.object.warnings()).filter_map(|event| event.first).min();
        let when = since.zip(state.store.now).filter(|_| violation.impact > Impact::Latent);
        Finding {
            entity,
            problem: Problem::Violation(Box::new(violation)),
            basis: Basis::Invariant,
            when: when.map(|(from, to)| Interval { range: TimeRange { from, to }, ongoing: true }),
            pointers: Pointers::default(),
        }
    }
}

/// A command for a POSIX shell. Words come from the cluster, so each is quoted.
pub fn command(words: &[&str]) -> Option<String> {
    let is_safe = |word: &&str| !word.contains('\n') && cairn_core::text::sanitize(word) == **word;
    shlex::try_join(words.iter().copied()).ok().filter(|_| words.iter().all(is_safe))
}

/// `kubectl -n NAMESPACE VERB kind/name ARGUMENTS`. The kind keeps a name from being read as a flag.
pub fn kubectl(verb: &[&str], object: &Entity, arguments: &[&str]) -> Option<String> {
    let EntityKind::Object(kind) = &object.kind else { return None };
    let target = format!("{}/{}", kind.to_lowercase(), object.name);
    let namespace = object.namespace.iter().flat_map(|namespace| ["-n", namespace]);
    let words: Vec<_> =
        ["kubectl"].into_iter().chain(namespace).chain(verb.iter().copied()).collect();
    command(&[&words, &[target.as_str()][..], arguments].concat())
        .filter(|_| !target.starts_with('-'))
}

pub fn patch(object: &Entity, strategy: &str, change: &Value) -> Option<String> {
    kubectl(&["patch"], object, &["--type", strategy, "-p", &change.to_string()])
}

/// `a`, `a and b`, `a, b, c and 4 more`
pub fn names<T: Display>(all: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 3;
    let mut all: Vec<_> = all.into_iter().map(|name| name.to_string()).collect();
    all.dedup();
    let last = match all.len() {
        0 | 1 => return all.pop().unwrap_or_else(|| "none".into()),
        count if count > SHOWN + 1 => format!("{} more", all.drain(SHOWN..).count()),
        _ => all.pop().unwrap_or_default(),
    };
    format!("{} and {last}", all.join(", "))
}
