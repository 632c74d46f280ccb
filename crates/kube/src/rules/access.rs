//! A workload's ServiceAccount is allowed what it asks of the API.

use cairn_core::entity::Entity;
use cairn_core::finding::Rule;

use super::fault::{Fault, setting};
use crate::pod::{self, Health};
use crate::state::State;
use crate::workload::Workload;
use crate::{Fields, pattern, text};

pub fn check(state: &State) -> Vec<Fault> {
    let mut faults: Vec<_> = state.workloads.iter().filter_map(forbidden).collect();
    for binding in
        ["RoleBinding", "ClusterRoleBinding"].into_iter().flat_map(|kind| state.store.all(kind))
    {
        let (kind, role) =
            (binding.field("/roleRef/kind").text(), binding.field("/roleRef/name").text());
        if !state.store.lacks(kind, binding.namespace(), role) {
            continue;
        }
        let accounts = binding
            .field("/subjects")
            .list()
            .iter()
            .filter(|subject| subject["kind"] == "ServiceAccount");
        let users = accounts.flat_map(|account| {
            let all = state.within(account["namespace"].as_str().or(binding.namespace())).iter();
            all.filter(|workload| {
                workload
                    .spec()
                    .is_some_and(|spec| account["name"] == text(&spec.service_account_name))
            })
        });
        let crashing = users
            .filter(|workload| workload.pods_in(Health::Failing).any(|pod| pod.restarts() > 0));
        let statement = format!(
            "{} refers to {kind}/{role}, which does not exist, so RBAC grants its subjects no permission",
            binding.reference
        );
        faults.push(binding.fault(Rule::Resolves, "roleRef", role, statement).breaks(crashing));
    }
    faults
}

/// The API server's refusal, as a container's last words or a probe's output quote it.
fn forbidden(workload: &Workload) -> Option<Fault> {
    let refusal = pattern!(
        r#"system:serviceaccount:([\w-]+):([\w.-]+)\\?" cannot (\w+) resource \\?"([\w./-]+)"#
    );
    workload.pods_in(Health::Failing).find_map(|pod| {
        let last_words = pod.statuses().filter_map(pod::last_end).map(|end| text(&end.message));
        let mut messages =
            last_words.chain(pod.object.warnings().map(|event| event.message.as_str()));
        let message = messages.find(|message| refusal.is_match(message))?;
        let (_, [namespace, name, verb, resource]) = refusal.captures(message)?.extract();
        let account = Entity::object("ServiceAccount", Some(namespace), name);
        let statement = format!(
            "{} runs as {account}, which no RBAC role gives permission to {verb} {resource}",
            workload.reference
        );
        let fault = Fault::new(
            Rule::Fits,
            workload.entity.clone(),
            setting(&account, "permissions", format!("cannot {verb} {resource}")),
            statement,
        );
        Some(fault.impact(workload.impact()).reported(message))
    })
}
