//! The one ranking: from findings to a diagnosis.
//!
//! Trouble travels from a dependency to those who use it, so the loudest entity is seldom the
//! cause. `links` ties each finding to the one that accounts for it. `suspects` scores each entity
//! by what is left of its findings. `story` walks the links from the symptom to the root.

mod calls;
mod confidence;
mod links;
mod preceding;
mod story;
mod suspects;

use cairn_core::diagnosis::{Diagnosis, Effect};
use cairn_core::entity::Entity;
use cairn_core::finding::{Problem, ProblemKind};
use cairn_core::graph::{Graph, Relation};
pub use calls::{Calls, calls};
use links::Link;

use crate::analyzers::{self, Observation};
use crate::evidence::Evidence;
use crate::thresholds::{EXPLAINED, WEAK};

/// How many effects, and how many findings that accuse nobody, a diagnosis keeps.
const MOST_OTHERS: usize = 5;

/// All observations, each with the one that accounts for it. They are known by their positions.
struct Causality<'e, 'a> {
    evidence: &'e Evidence<'a>,
    graph: &'e Graph,
    all: &'e [Observation<'a>],
    links: Vec<Option<Link>>,
}

pub fn diagnose(evidence: &Evidence) -> Diagnosis {
    let all = analyzers::observe(evidence);
    // The errors that name a callee add calls that nothing else shows.
    let mut graph = evidence.graph.clone();
    for one in all.iter().filter(|one| !one.claims.is_empty()) {
        if let Problem::NamedInErrors { caller, .. } = &one.finding.problem {
            graph.add(caller.clone(), Relation::Calls, one.entity().clone());
        }
    }
    let links = links::explain(evidence, &graph, &all);
    let causality = Causality { evidence, graph: &graph, all: &all, links };
    let ranked = causality.rank();
    let mut diagnosis = causality.diagnosis(&ranked);
    causality.add_remaining_findings(&mut diagnosis);
    diagnosis
}

impl Causality<'_, '_> {
    fn link(&self, effect: usize) -> Option<Link> {
        self.links[effect].filter(|link| link.share > EXPLAINED)
    }

    /// From an observation through those that account for it.
    fn path_to_root(&self, effect: usize) -> Vec<usize> {
        std::iter::successors(Some(effect), |&n| Some(self.link(n)?.cause)).collect()
    }

    fn root_entity(&self, effect: usize) -> &Entity {
        self.all[self.path_to_root(effect).pop().unwrap_or(effect)].entity()
    }

    /// Adds the worst findings that the suspects account for, and the worst that accuse nobody.
    fn add_remaining_findings(&self, diagnosis: &mut Diagnosis) {
        let mut rest: Vec<_> = (0..self.all.len()).collect();
        // People suspect the last deploy first, so they should hear that it was weighed. Retries
        // are told because they make an incident worse.
        let is_wanted =
            |n: usize| matches!(self.all[n].kind(), ProblemKind::Changed | ProblemKind::Retries);
        let merit = |n: usize| self.all[n].severity() + f64::from(is_wanted(n));
        rest.sort_by(|&a, &b| merit(b).total_cmp(&merit(a)));
        let is_suspect =
            |entity: &Entity| diagnosis.suspects.iter().any(|one| one.entity == *entity);
        let mut told = std::collections::BTreeSet::new();
        for n in rest {
            let (one, cause) = (&self.all[n], self.root_entity(n));
            // Without a culprit even everyday errors are worth quoting.
            let is_lead = diagnosis.culprit().is_none()
                && one.finding.error().is_some()
                && cause == one.entity();
            let is_notable =
                one.severity() >= WEAK || is_lead || is_wanted(n) && one.severity() > WEAK / 4.0;
            if !is_notable
                || one.kind() == ProblemKind::NamedInErrors
                || diagnosis.chain.contains(&one.finding)
                || !told.insert((one.entity(), cause, is_wanted(n)))
            {
                continue;
            }
            match (cause == one.entity(), is_suspect(cause)) {
                (true, false) => diagnosis.unexplained.push(one.finding.clone()),
                // Errors that accuse a healthy callee would otherwise be told nowhere.
                (false, false)
                    if diagnosis.culprit().is_none() && one.finding.error().is_some() =>
                {
                    diagnosis.unexplained.push(one.finding.clone());
                }
                (false, true) => diagnosis
                    .explained
                    .push(Effect { finding: one.finding.clone(), cause: cause.clone() }),
                _ => {}
            }
        }
        diagnosis.explained.truncate(MOST_OTHERS);
        diagnosis.unexplained.truncate(MOST_OTHERS);
    }
}
