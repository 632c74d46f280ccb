//! `problems`: what is broken in the cluster now, grouped under the root of each problem.

use super::{MESSAGE_WIDTH, does_harm, located, open, reference, service};
use crate::view::{Scope, View, Writer};
use cairn_core::facts::{Examined, Facts, Highlight, Lead, ObjectLine, Signal};
use cairn_core::finding::{Finding, Impact, Rule, Violation};
use cairn_core::text;
use cairn_kube::Cluster;

/// How many affected objects, and how many dependent findings, are named under a root.
const NAMED: usize = 4;

/// A finding that no other explains, and the findings that it explains.
struct Group {
    root: Finding,
    effects: Vec<Finding>,
}

/// With a `namespace`, the problems that lie in it or harm something in it.
pub fn problems(scope: &Scope<'_>, namespace: Option<&str>) -> View {
    let cluster = scope.cluster;
    let mut groups = group(cluster);
    groups.retain(|group| namespace.is_none_or(|namespace| group.touches(namespace)));
    groups.sort_by_key(|group| !does_harm(&group.root));
    let harmful = groups.iter().filter(|group| does_harm(&group.root)).count();
    let objects = cluster.objects().iter();
    let checked = objects.filter(|one| namespace.is_none_or(|name| one.namespace() == Some(name)));
    let mut headline = format!(
        "{} in {}",
        if harmful == 0 {
            "nothing broken".into()
        } else {
            text::plural(harmful as u64, "problem")
        },
        scope.all(checked.count() as u64, "object"),
    );
    if harmful < groups.len() {
        headline += &format!(", {} with no harm seen", groups.len() - harmful);
    }
    let (mut writer, mut facts) = open(scope, "problems", headline);
    let blocks = groups.iter().enumerate().map(|(rank, group)| group.block(rank + 1, cluster));
    let mut blocks = Writer::within(writer.room(), blocks);
    if blocks.is_empty() {
        // The first problem is shown even if it must be cut.
        blocks.extend(groups.first().map(|group| group.block(1, cluster)));
    }
    blocks.iter().for_each(|block| writer.line(block));
    let (shown, folded) = groups.split_at(blocks.len());
    if !folded.is_empty() {
        let names = folded.iter().map(|group| located(&reference(cluster, &group.root.entity)));
        writer.line(&format!(
            "Folded: {}: {}; objects opens each",
            text::plural(folded.len() as u64, "problem"),
            text::some(names, 2)
        ));
    }
    shown.iter().for_each(|group| group.add_facts(cluster, &mut facts));
    writer.finish(facts)
}

/// The number of roots that do harm.
pub(super) fn count(cluster: &Cluster) -> usize {
    group(cluster).iter().filter(|group| does_harm(&group.root)).count()
}

/// Findings come with the most root-like first, so each is only compared with the roots before it.
fn group(cluster: &Cluster) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for finding in cluster.findings() {
        let is_symptom = finding.violation().is_some_and(|violation| violation.rule == Rule::Ready);
        let reach = is_symptom.then(|| cluster.graph().reach(&finding.entity));
        let explains = |group: &&mut Group| {
            let Finding { entity, .. } = &group.root;
            let affected = group.root.violation().map_or(&[][..], |one| &one.affected);
            does_harm(&group.root)
                && (*entity == finding.entity
                    || affected.contains(&finding.entity)
                    || reach.as_ref().is_some_and(|reach| reach.contains(entity)))
        };
        match groups.iter_mut().find(explains) {
            Some(group) => group.effects.push(finding),
            None => groups.push(Group { root: finding, effects: Vec::new() }),
        }
    }
    groups
}

impl Group {
    fn touches(&self, namespace: &str) -> bool {
        let affected = self.root.violation().into_iter().flat_map(|one| &one.affected);
        let findings = self.effects.iter().chain([&self.root]).map(|finding| &finding.entity);
        affected.chain(findings).any(|entity| entity.namespace.as_deref() == Some(namespace))
    }

    fn block(&self, rank: usize, cluster: &Cluster) -> String {
        let (root, violation) = (&self.root, self.root.violation());
        let impact = match violation.map(|violation| violation.impact) {
            Some(Impact::Outage) => ", outage",
            Some(Impact::Degraded) => ", degraded",
            Some(Impact::Latent) => ", no harm seen",
            None => "",
        };
        let object = located(&reference(cluster, &root.entity));
        let mut lines =
            vec![format!("{rank}. {object} | {}{impact}", root.label()), root.to_string()];
        if let Some(Violation { reported, affected, fix, .. }) = violation {
            let reported = reported.as_ref().map(|said| text::one_line(said, MESSAGE_WIDTH));
            lines.extend(reported.map(|said| format!("reported: {said}")));
            if !affected.is_empty() {
                let names = affected.iter().map(|entity| reference(cluster, entity).to_string());
                lines.push(format!("affects: {}", text::some(names, NAMED)));
            }
            lines.extend(fix.as_ref().map(|fix| format!("fix (not run): {fix}")));
        }
        lines.extend(self.effects.iter().take(NAMED).map(|effect| format!("also: {effect}")));
        if self.effects.len() > NAMED {
            lines.push(format!("and {} more", text::count((self.effects.len() - NAMED) as u64)));
        }
        lines.join("\n  ")
    }

    fn add_facts(&self, cluster: &Cluster, facts: &mut Facts) {
        let root = &self.root;
        let (object, troubled) = (reference(cluster, &root.entity), does_harm(root));
        if troubled {
            let service = Some(service(cluster, &root.entity));
            let text = format!("{object}: {}", root.label());
            facts.highlights.push(Highlight::new(&root.to_string(), true));
            facts.looked.push(Examined { signal: Signal::Events, service: service.clone() });
            facts.leads.push(Lead { service, key: object.name.clone(), text });
        }
        facts.objects.push(ObjectLine { relation: None, object, text: root.to_string(), troubled });
        for entity in root.violation().iter().flat_map(|one| &one.affected).take(NAMED) {
            facts.objects.push(ObjectLine {
                relation: Some("affects".to_owned()),
                object: reference(cluster, entity),
                text: cluster.object(entity).map(|object| object.status()).unwrap_or_default(),
                troubled: true,
            });
        }
    }
}
