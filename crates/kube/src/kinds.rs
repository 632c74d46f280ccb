//! The built-in kinds, and the names that kubectl knows them by.

/// Each with its short name.
const NAMESPACED: [(&str, &str); 26] = [
    ("ConfigMap", "cm"),
    ("ControllerRevision", ""),
    ("CronJob", "cj"),
    ("DaemonSet", "ds"),
    ("Deployment", "deploy"),
    ("EndpointSlice", ""),
    ("Endpoints", "ep"),
    ("Event", "ev"),
    ("HorizontalPodAutoscaler", "hpa"),
    ("Ingress", "ing"),
    ("Job", ""),
    ("Lease", ""),
    ("LimitRange", "limits"),
    ("NetworkPolicy", "netpol"),
    ("PersistentVolumeClaim", "pvc"),
    ("Pod", "po"),
    ("PodDisruptionBudget", "pdb"),
    ("ReplicaSet", "rs"),
    ("ReplicationController", "rc"),
    ("ResourceQuota", "quota"),
    ("Role", ""),
    ("RoleBinding", ""),
    ("Secret", ""),
    ("Service", "svc"),
    ("ServiceAccount", "sa"),
    ("StatefulSet", "sts"),
];

const CLUSTER_SCOPED: [(&str, &str); 13] = [
    ("APIService", ""),
    ("ClusterRole", ""),
    ("ClusterRoleBinding", ""),
    ("CustomResourceDefinition", "crd"),
    ("IngressClass", ""),
    ("MutatingWebhookConfiguration", ""),
    ("Namespace", "ns"),
    ("Node", "no"),
    ("PersistentVolume", "pv"),
    ("PriorityClass", "pc"),
    ("RuntimeClass", ""),
    ("StorageClass", "sc"),
    ("ValidatingWebhookConfiguration", ""),
];

pub fn is_cluster_scoped(kind: &str) -> bool {
    CLUSTER_SCOPED.iter().any(|known| known.0 == kind)
}

pub fn is_namespaced(kind: &str) -> bool {
    NAMESPACED.iter().any(|known| known.0 == kind)
}

pub fn is_built_in(kind: &str) -> bool {
    is_namespaced(kind) || is_cluster_scoped(kind)
}

/// Whether its objects run pods from a template.
pub fn is_controller(kind: &str) -> bool {
    matches!(kind, "Deployment" | "StatefulSet" | "DaemonSet" | "CronJob")
        || matches!(kind, "Job" | "ReplicaSet" | "ReplicationController")
}

/// Where a controller keeps its pod template, as a JSON pointer.
pub fn template_path(kind: &str) -> &'static str {
    if kind == "CronJob" { "/spec/jobTemplate/spec/template" } else { "/spec/template" }
}

/// The kind that `deploy`, `deployments` or `deployment.apps` stands for.
pub fn from_resource(resource: &str) -> Option<&'static str> {
    let word = resource.split('.').next().filter(|word| !word.is_empty())?.to_lowercase();
    let mut known = NAMESPACED.iter().chain(&CLUSTER_SCOPED);
    let found = known.find(|(kind, short)| {
        word == *short || word.eq_ignore_ascii_case(kind) || word == plural(kind)
    });
    found.map(|known| known.0)
}

pub fn plural(kind: &str) -> String {
    let word = kind.to_lowercase();
    match word.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if word.ends_with("ss") => word + "es",
        None if word.ends_with('s') => word,
        None => word + "s",
    }
}
