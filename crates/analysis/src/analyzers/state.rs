//! The rules that a cluster's objects break, as `cairn_kube` finds them.

use cairn_core::finding::{Impact, Rule};

use super::{Observation, Role};
use crate::evidence::Evidence;
use crate::thresholds::{CONCLUSIVE, FAINT, MODERATE, STRONG};

pub fn analyze<'a>(evidence: &Evidence<'a>, _: &[Observation<'a>]) -> Vec<Observation<'a>> {
    let findings = evidence.cluster.findings().into_iter();
    let observations = findings.filter_map(|finding| {
        let violation = finding.violation()?;
        let (role, effect) = match (violation.rule, violation.impact) {
            // The state shows no harm, but the operator reports it.
            (rule, Impact::Latent)
                if rule != Rule::Ready && evidence.question.reports_failure_of(&finding.entity) =>
            {
                (Role::Fault, MODERATE)
            }
            (_, Impact::Latent) => (Role::Trigger, FAINT),
            // It says that a workload is down, and not why.
            (Rule::Ready, _) => (Role::Symptom, MODERATE),
            (_, Impact::Degraded) => (Role::Symptom, f64::midpoint(STRONG, CONCLUSIVE)),
            (_, Impact::Outage) => (Role::Symptom, CONCLUSIVE),
        };
        let (entity, problem) = (finding.entity.clone(), finding.problem.clone());
        Some(Observation { finding, ..Observation::new(entity, problem, None, role, effect) })
    });
    observations.collect()
}
