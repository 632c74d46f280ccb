//! `objects`: a list of Kubernetes objects with the unusual ones first, or one object in full.

use std::collections::{BTreeMap, BTreeSet};

use super::{MESSAGE_WIDTH, does_harm, located, open, service, tally};
use crate::view::{Scope, View, Writer};
use cairn_core::entity::{Entity, EntityKind};
use cairn_core::facts::{Examined, Facts, ObjectLine, Signal};
use cairn_core::finding::{Finding, Rule};
use cairn_core::graph::Relation;
use cairn_core::text;
use cairn_kube::{Cluster, Object};

const TOOL: &str = "objects";
/// How many objects of one relation the text names, and how many the facts list for the screen.
const NAMED: usize = 5;
const LISTED: usize = 200;

#[derive(Debug, Clone, Copy, Default)]
pub struct ObjectFilter<'a> {
    /// As the API spells it, in any case.
    pub kind: Option<&'a str>,
    /// A whole name, or else a part of one.
    pub name: Option<&'a str>,
    pub namespace: Option<&'a str>,
}

impl ObjectFilter<'_> {
    /// A namespace does not exclude what lies outside all namespaces, if that is asked for by kind.
    fn admits(&self, object: &Object) -> bool {
        self.kind.is_none_or(|kind| object.kind().eq_ignore_ascii_case(kind))
            && match (self.namespace, object.namespace()) {
                (Some(wanted), Some(own)) => wanted == own,
                (Some(_), None) => self.kind.is_some(),
                (None, _) => true,
            }
    }
}

pub fn objects(scope: &Scope<'_>, filter: ObjectFilter<'_>) -> View {
    let state = State::of(scope.cluster);
    let candidates: Vec<_> =
        scope.cluster.objects().iter().filter(|object| filter.admits(object)).collect();
    let Some(name) = filter.name else { return list(scope, &state, candidates) };
    let named = |matches: &dyn Fn(&str) -> bool| -> Vec<_> {
        candidates.iter().copied().filter(|object| matches(object.name())).collect()
    };
    match (named(&|own| own == name), named(&|own| own.contains(name))) {
        (exact, _) if exact.len() == 1 => one(scope, &state, exact[0]),
        (_, partial) if partial.is_empty() => absent(scope, &state, name, &candidates),
        (exact, partial) => list(scope, &state, if exact.is_empty() { partial } else { exact }),
    }
}

/// The cluster with its findings, which decide what is unusual.
struct State<'c> {
    cluster: &'c Cluster,
    findings: Vec<Finding>,
    /// The position of the first harmful finding about each entity.
    ranks: BTreeMap<Entity, usize>,
}

impl<'c> State<'c> {
    fn of(cluster: &'c Cluster) -> Self {
        let findings = cluster.findings();
        let harmful = findings.iter().enumerate().filter(|(_, finding)| does_harm(finding));
        let ranks = harmful.rev().map(|(rank, finding)| (finding.entity.clone(), rank)).collect();
        Self { cluster, findings, ranks }
    }

    /// Sorts objects with findings first, then other unhealthy ones, then workloads.
    fn order(&self, object: &Object) -> (usize, bool, bool) {
        let entity = object.entity();
        let rank = self.ranks.get(&entity).copied().unwrap_or(usize::MAX);
        (rank, !object.is_unusual(), entity.kind != EntityKind::Workload)
    }

    fn line(&self, object: &Object, relation: Option<&str>) -> ObjectLine {
        let label = self.ranks.get(&object.entity()).map(|&rank| self.findings[rank].label());
        let status = object.status();
        let parts = [status.as_str()].into_iter().filter(|status| !status.is_empty()).chain(label);
        ObjectLine {
            relation: relation.map(str::to_owned),
            object: object.reference(),
            text: text::one_line(&Vec::from_iter(parts).join(", "), MESSAGE_WIDTH),
            troubled: label.is_some() || object.is_unusual(),
        }
    }

    /// The findings that are about the object or name one of its fields, or that it suffers from.
    fn findings_on(&self, object: &Object) -> Vec<&Finding> {
        let names = [object.entity(), object.reference()];
        let involves = |finding: &&Finding| {
            let others = finding.violation().into_iter().flat_map(|violation| {
                let settings = violation.conflict.iter().chain([&violation.setting]);
                settings.map(|setting| &setting.object).chain(&violation.affected)
            });
            others.chain([&finding.entity]).any(|entity| names.contains(entity))
        };
        self.findings.iter().filter(involves).collect()
    }

    /// The object's neighbours in the graph, by relation, the unusual ones first.
    fn related(&self, object: &Object) -> BTreeMap<String, Vec<ObjectLine>> {
        let (graph, entity) = (self.cluster.graph(), object.entity());
        // The graph also joins a broken selector to the workload that it was meant for.
        let misses = |how: Relation, subject: &Entity| {
            let about = self.findings.iter().filter(|finding| finding.entity == *subject);
            let mut rules = about.filter_map(Finding::violation).map(|violation| violation.rule);
            how == Relation::Selects && rules.any(|rule| rule == Rule::Selects)
        };
        let outgoing = graph.outgoing(&entity).map(|(how, other)| {
            (if misses(*how, &entity) { "meant for".to_owned() } else { how.to_string() }, other)
        });
        let incoming = graph.incoming(&entity).map(|(how, other)| {
            (if misses(*how, other) { "missed by" } else { passive(*how) }.to_owned(), other)
        });
        let mut related = BTreeMap::<String, Vec<ObjectLine>>::new();
        for (relation, other) in outgoing.chain(incoming) {
            let line = match self.cluster.object(other) {
                Some(other) => self.line(other, Some(&relation)),
                None => ObjectLine {
                    relation: Some(relation.clone()),
                    object: other.clone(),
                    text: "not among the objects read".to_owned(),
                    troubled: self.ranks.contains_key(other),
                },
            };
            related.entry(relation).or_default().push(line);
        }
        related.values_mut().for_each(|lines| lines.sort_by_key(|line| !line.troubled));
        related
    }
}

/// A relation as it reads from its object's side.
fn passive(relation: Relation) -> &'static str {
    match relation {
        Relation::Calls => "called by",
        Relation::Owns => "owned by",
        Relation::Selects => "selected by",
        Relation::RunsOn => "runs",
        Relation::Mounts => "mounted by",
        Relation::RefersTo => "used by",
        Relation::Limits => "limited by",
    }
}

fn list(scope: &Scope<'_>, state: &State<'_>, mut objects: Vec<&Object>) -> View {
    objects.sort_by_cached_key(|object| state.order(object));
    let lines: Vec<_> = objects.iter().map(|object| state.line(object, None)).collect();
    let unusual = lines.iter().filter(|line| line.troubled).count() as u64;
    let headline =
        format!("{}, {} unusual", scope.all(lines.len() as u64, "object"), text::count(unusual));
    let (mut writer, facts) = open(scope, TOOL, headline);
    let row = |line: &ObjectLine| {
        let mark = if line.troubled { "! " } else { "" };
        let status = if line.text.is_empty() { String::new() } else { format!(": {}", line.text) };
        format!("{mark}{}{status}", located(&line.object))
    };
    let rows = Writer::within(writer.room(), lines.iter().map(row));
    rows.iter().for_each(|row| writer.line(row));
    let folded = &objects[rows.len()..];
    if !folded.is_empty() {
        let kinds = text::some(tally(folded.iter().map(|object| object.kind())), 4);
        writer.line(&format!("Folded: {kinds}; kind, name or namespace opens them"));
    }
    writer.finish(Facts { objects: lines.into_iter().take(LISTED).collect(), ..facts })
}

fn one(scope: &Scope<'_>, state: &State<'_>, object: &Object) -> View {
    let (own, findings) = (state.line(object, None), state.findings_on(object));
    let (mut writer, mut facts) = open(scope, TOOL, located(&own.object));
    if !own.text.is_empty() {
        writer.line(&format!("State: {}", own.text));
    }
    let problems = findings.iter().map(|finding| format!("Problem: {finding}"));
    Writer::within(writer.room() / 2, problems).iter().for_each(|line| writer.line(line));
    let related = state.related(object);
    let relations = related.iter().map(|(relation, lines)| {
        let name = |line: &ObjectLine| match line.troubled {
            true => format!("{} ({})", line.object, line.text),
            false => line.object.to_string(),
        };
        text::one_line(&format!("{relation}: {}", text::some(lines.iter().map(name), NAMED)), 600)
    });
    Writer::within(writer.room() / 3, relations).iter().for_each(|line| writer.line(line));
    let summary = object.summary();
    let shown = Writer::within(writer.room(), summary.lines().map(str::to_owned));
    shown.iter().for_each(|line| writer.line(line));
    if let folded @ 1.. = summary.lines().count() - shown.len() {
        writer.line(&format!("Folded: its last {}", text::plural(folded as u64, "line")));
    }

    let service = Some(service(scope.cluster, &object.entity()));
    facts.looked.push(Examined { signal: Signal::Events, service });
    facts.objects.push(own);
    facts.objects.extend(findings.iter().take(NAMED).map(|finding| ObjectLine {
        relation: Some("problem".to_owned()),
        object: super::reference(scope.cluster, &finding.entity),
        text: finding.to_string(),
        troubled: does_harm(finding),
    }));
    facts.objects.extend(related.into_values().flat_map(|lines| lines.into_iter().take(LISTED)));
    writer.finish(facts)
}

/// An object that does not exist may be the fault, so the findings that name it are shown.
fn absent(scope: &Scope<'_>, state: &State<'_>, name: &str, candidates: &[&Object]) -> View {
    let headline = format!("none named {:?} among the objects read", text::one_line(name, 80));
    let (mut writer, facts) = open(scope, TOOL, headline);
    let names_it = |finding: &&Finding| {
        finding.entity.name == name || finding.violation().is_some_and(|v| v.setting.value == name)
    };
    let problems = state.findings.iter().filter(names_it).map(|one| format!("Problem: {one}"));
    Writer::within(writer.room() / 2, problems).iter().for_each(|line| writer.line(line));
    let others: BTreeSet<_> = candidates.iter().map(|one| one.reference().to_string()).collect();
    if !others.is_empty() {
        writer.line(&format!("There are {}", text::one_line(&text::some(others, 12), 600)));
    }
    writer.finish(facts)
}
