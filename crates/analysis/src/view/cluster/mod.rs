//! Views of a Kubernetes cluster's state.

mod objects;
mod problems;

pub use objects::{ObjectFilter, objects};
pub use problems::problems;

use std::collections::BTreeMap;

use super::{Scope, View, Writer};
use cairn_core::entity::{Entity, EntityKind};
use cairn_core::facts::{Examined, Facts, Highlight, Signal};
use cairn_core::finding::{Finding, Impact};
use cairn_core::text;
use cairn_kube::{Cluster, Event, Object};

/// The longest text of an event or a status in a view.
const MESSAGE_WIDTH: usize = 300;

/// Writes the heading, and fills the facts that every view of the cluster has.
fn open(scope: &Scope<'_>, tool: &str, headline: String) -> (Writer, Facts) {
    let mut writer = Writer::new(scope.tokens);
    let when = scope.cluster.captured_at().map(jiff::Timestamp::from);
    let when = when.map(|time| format!(", as of {} UTC", time.strftime("%F %T")));
    writer.line(&format!("{tool}: {headline}{}", when.unwrap_or_default()));
    scope.write_gaps(&mut writer);
    (writer, Facts { headline, gaps: scope.index.gaps().to_vec(), ..Facts::default() })
}

/// `Deployment/cart` for a workload that the cluster runs; any other entity as it is.
fn reference(cluster: &Cluster, entity: &Entity) -> Entity {
    cluster.object(entity).map_or_else(|| entity.clone(), Object::reference)
}

/// `Service/cart in shop`
fn located(object: &Entity) -> String {
    let namespace = object.namespace.as_ref().map(|namespace| format!(" in {namespace}"));
    text::one_line(&format!("{object}{}", namespace.unwrap_or_default()), MESSAGE_WIDTH)
}

/// The workload that an entity belongs to, or else its own name.
fn service(cluster: &Cluster, entity: &Entity) -> String {
    cluster.workload_of(entity).map_or_else(|| entity.name.clone(), |workload| workload.name)
}

fn does_harm(finding: &Finding) -> bool {
    finding.violation().is_none_or(|violation| violation.impact > Impact::Latent)
}

pub(super) fn workloads(cluster: &Cluster) -> impl Iterator<Item = Entity> {
    let entities = cluster.objects().iter().map(Object::entity);
    entities.filter(|entity| entity.kind == EntityKind::Workload)
}

/// Each object that a verdict may name, with its service. Objects that a controller generates are
/// left out: there may be thousands, and the thing to change is their owner.
pub(super) fn suspects(cluster: &Cluster) -> BTreeMap<String, String> {
    let is_generated = |object: &&Object| {
        ["Pod", "ReplicaSet", "Endpoints", "EndpointSlice", "Lease"].contains(&object.kind())
            && object.entity().kind != EntityKind::Workload
    };
    let objects = cluster.objects().iter().filter(|object| !is_generated(object));
    objects.map(|one| (one.reference().to_string(), service(cluster, &one.entity()))).collect()
}

/// The cluster's line in the overview.
pub(super) fn summary(cluster: &Cluster) -> String {
    let namespaces = tally(cluster.objects().iter().filter_map(Object::namespace));
    let broken = problems::count(cluster);
    format!(
        "cluster: {} ({}); namespaces {} | {}; problems lists them",
        text::plural(cluster.objects().len() as u64, "object"),
        text::some(tally(cluster.objects().iter().map(Object::kind)), 6),
        text::some(namespaces, 4),
        text::plural(broken as u64, "problem"),
    )
}

/// Each name with its count, the commonest first: `Pod 12`.
fn tally<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut counts = BTreeMap::<&str, u64>::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let entry = |(name, count)| format!("{} {}", text::one_line(name, 63), text::count(count));
    counts.into_iter().map(entry).collect()
}

/// `events` for captures such as `kubectl describe`, whose events are not records of the index.
/// `wanted` is a workload or an object's name. Warnings come first, the newest first.
pub fn cluster_events(scope: &Scope<'_>, wanted: Option<&str>, query: Option<&str>) -> View {
    let query = query.map(str::to_lowercase);
    let line = |event: &Event| {
        let level = if event.warning { "WARN " } else { "" };
        let said = text::one_line(&format!("{}: {}", event.reason, event.message), MESSAGE_WIDTH);
        let count = (event.count > 1).then(|| format!(" | ×{}", text::count(event.count)));
        format!("{level}{}: {said}{}", located(&event.object), count.unwrap_or_default())
    };
    let is_wanted = |event: &&Event| {
        wanted.is_none_or(|name| {
            event.object.name == name || service(scope.cluster, &event.object) == name
        }) && query.as_ref().is_none_or(|query| line(event).to_lowercase().contains(query))
    };
    let mut found: Vec<_> = scope.cluster.events().filter(is_wanted).collect();
    found.sort_by_key(|event| std::cmp::Reverse((event.warning, event.last)));
    let headline = format!("{} of any time in the capture", scope.all(found.len() as u64, "event"));
    let (mut writer, facts) = open(scope, "events", headline);
    let lines = Writer::within(writer.room(), found.iter().map(|event| line(event)));
    lines.iter().for_each(|line| writer.line(line));
    if lines.len() < found.len() {
        let folded = text::plural((found.len() - lines.len()) as u64, "event");
        writer
            .line(&format!("Folded: {folded}; query narrows them, and objects shows an object's"));
    }
    let warnings = found.iter().zip(&lines).filter(|(event, _)| event.warning);
    let looked = Examined { signal: Signal::Events, service: wanted.map(str::to_owned) };
    writer.finish(Facts {
        looked: Vec::from_iter((query.is_none() || !found.is_empty()).then_some(looked)),
        highlights: warnings.take(3).map(|(_, line)| Highlight::new(line, false)).collect(),
        ..facts
    })
}
