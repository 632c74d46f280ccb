//! `problems` and `objects`: from the kinds and namespaces that a model wrote to the cluster's own.

use std::collections::BTreeSet;

use super::args::{ObjectsArgs, ProblemsArgs};
use super::resolve::{given, nearest, service, unknown};
use crate::ToolError;
use cairn_analysis::view::{self, ObjectFilter, Scope, View};
use cairn_core::facts::Signal;
use cairn_kube::{Cluster, Object};

/// The usual short names of `kubectl`.
const SHORT_NAMES: [(&str, &str); 17] = [
    ("cj", "CronJob"),
    ("cm", "ConfigMap"),
    ("deploy", "Deployment"),
    ("ds", "DaemonSet"),
    ("ep", "Endpoints"),
    ("hpa", "HorizontalPodAutoscaler"),
    ("ing", "Ingress"),
    ("netpol", "NetworkPolicy"),
    ("no", "Node"),
    ("po", "Pod"),
    ("pv", "PersistentVolume"),
    ("pvc", "PersistentVolumeClaim"),
    ("quota", "ResourceQuota"),
    ("rs", "ReplicaSet"),
    ("sa", "ServiceAccount"),
    ("sts", "StatefulSet"),
    ("svc", "Service"),
];

pub fn problems(scope: &Scope<'_>, args: &ProblemsArgs) -> Result<View, ToolError> {
    Ok(view::problems(scope, namespace(scope.cluster, &args.namespace)?))
}

pub fn objects(scope: &Scope<'_>, args: &ObjectsArgs) -> Result<View, ToolError> {
    let namespace = namespace(scope.cluster, &args.namespace)?;
    let (kind, name) = match given(&args.name).and_then(|name| name.split_once('/')) {
        Some((kind, name)) => (Some(kind), Some(name)),
        None => (given(&args.kind), given(&args.name)),
    };
    let kind = kind.map(|kind| self::kind(scope.cluster, kind));
    Ok(view::objects(scope, ObjectFilter { kind, name, namespace }))
}

/// The events of the cluster's objects, where the index has no events or does not know the service.
pub fn events(scope: &Scope<'_>, name: Option<&str>, query: Option<&str>) -> Option<View> {
    let (index, cluster) = (scope.index, scope.cluster);
    let has_records = index.templates_of(Signal::Events, None).next().is_some();
    let applies = match name {
        Some(name) => {
            cluster.objects().iter().any(|object| object.name() == name)
                && (!has_records || service(index, name).is_err())
        }
        None => !has_records && cluster.events().next().is_some(),
    };
    applies.then(|| view::cluster_events(scope, name, query))
}

/// The namespace that a call names, if the cluster has it.
fn namespace<'a>(
    cluster: &Cluster,
    argument: &'a Option<String>,
) -> Result<Option<&'a str>, ToolError> {
    if cluster.is_empty() {
        let advice =
            "the sources hold no Kubernetes objects. Give --kube, or --from saved kubectl output";
        return Err(ToolError(advice.to_owned()));
    }
    let known: BTreeSet<_> = cluster.objects().iter().filter_map(Object::namespace).collect();
    match given(argument) {
        Some(name) if !known.contains(name) => {
            let near = nearest(name, known.into_iter().map(str::to_owned));
            Err(unknown("namespace", name, near, "leave it out for all"))
        }
        name => Ok(name),
    }
}

/// The kind that `written` means as a singular, a plural or a short name. A
/// kind of which the cluster has no object stays as it was written.
fn kind<'a>(cluster: &'a Cluster, written: &'a str) -> &'a str {
    let lower = written.to_ascii_lowercase();
    if let Some((_, kind)) = SHORT_NAMES.into_iter().find(|(short, _)| *short == lower) {
        return kind;
    }
    let endings = [("", ""), ("s", ""), ("es", ""), ("ies", "y")].into_iter();
    let singulars =
        endings.filter_map(|(plural, end)| Some(lower.strip_suffix(plural)?.to_owned() + end));
    let kinds: BTreeSet<_> = cluster.objects().iter().map(Object::kind).collect();
    let mut known =
        singulars.flat_map(|one| kinds.iter().find(|kind| kind.eq_ignore_ascii_case(&one)));
    known.next().copied().unwrap_or(written)
}
