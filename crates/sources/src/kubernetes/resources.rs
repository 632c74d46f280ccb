//! Which resources are listed, and how one is paged.

use std::collections::BTreeSet;

use kube::client::APIGroupDiscoveryList;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::Api;
use crate::http::Failure;

const MAX_CUSTOM_KINDS: usize = 50;
const PAGE: usize = 500;
/// For kinds whose objects may take 1 MiB each, so that a page stays under the limit of a reply.
const SMALL_PAGE: usize = 50;

const JSON: &str = "application/json";
/// With no fallback to plain JSON: a server that cannot give a table must refuse.
const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// An API version, a kind and its resource.
type Known = (&'static str, &'static str, &'static str);

/// Besides pods and Secrets.
const NAMESPACED: [Known; 22] = [
    ("v1", "Event", "events"),
    ("apps/v1", "Deployment", "deployments"),
    ("apps/v1", "ReplicaSet", "replicasets"),
    ("apps/v1", "StatefulSet", "statefulsets"),
    ("apps/v1", "DaemonSet", "daemonsets"),
    ("batch/v1", "Job", "jobs"),
    ("batch/v1", "CronJob", "cronjobs"),
    ("v1", "ReplicationController", "replicationcontrollers"),
    ("v1", "Service", "services"),
    ("v1", "Endpoints", "endpoints"),
    ("discovery.k8s.io/v1", "EndpointSlice", "endpointslices"),
    ("networking.k8s.io/v1", "Ingress", "ingresses"),
    ("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"),
    ("v1", "ConfigMap", "configmaps"),
    ("v1", "ServiceAccount", "serviceaccounts"),
    ("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    ("v1", "ResourceQuota", "resourcequotas"),
    ("v1", "LimitRange", "limitranges"),
    ("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"),
    ("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
    ("rbac.authorization.k8s.io/v1", "Role", "roles"),
    ("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"),
];

const CLUSTER_SCOPED: [Known; 12] = [
    ("v1", "Node", "nodes"),
    ("v1", "Namespace", "namespaces"),
    ("v1", "PersistentVolume", "persistentvolumes"),
    ("storage.k8s.io/v1", "StorageClass", "storageclasses"),
    ("networking.k8s.io/v1", "IngressClass", "ingressclasses"),
    ("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
    ("node.k8s.io/v1", "RuntimeClass", "runtimeclasses"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles"),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings"),
    ("apiregistration.k8s.io/v1", "APIService", "apiservices"),
    (
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
    ),
];

const POD: Known = ("v1", "Pod", "pods");
const SECRET: Known = ("v1", "Secret", "secrets");
const LEASE: Known = ("coordination.k8s.io/v1", "Lease", "leases");

#[derive(Debug, Clone)]
pub struct Resource {
    api_version: String,
    pub kind: String,
    pub plural: String,
    page: usize,
}

/// One resource in one namespace, or in the whole cluster.
#[derive(Debug, Clone)]
pub struct List {
    pub resource: Resource,
    pub namespace: Option<String>,
}

impl From<Known> for Resource {
    fn from((api_version, kind, plural): Known) -> Self {
        let page = if kind == "ConfigMap" { SMALL_PAGE } else { PAGE };
        Self { api_version: api_version.into(), kind: kind.into(), plural: plural.into(), page }
    }
}

impl Resource {
    pub fn pods() -> Self {
        POD.into()
    }

    /// A table's rows do not name their namespace, so these are listed one namespace at a time.
    pub fn secrets() -> Self {
        SECRET.into()
    }

    /// A list for each namespace, or one for the whole cluster if there are none.
    pub fn lists(&self, namespaces: &[String]) -> Vec<List> {
        let list = |namespace| List { resource: self.clone(), namespace };
        match namespaces {
            [] => vec![list(None)],
            _ => namespaces.iter().cloned().map(Some).map(list).collect(),
        }
    }
}

/// The built-in resources but pods and Secrets, and what shows the health of the control plane and
/// the kubelets: the pods of `kube-system`, the leaders' leases and the nodes' heartbeats.
pub fn built_in(namespaces: &[String]) -> Vec<List> {
    let system = ["kube-system", "kube-node-lease"].map(str::to_owned);
    let lists = |known: Known, namespaces: &[String]| Resource::from(known).lists(namespaces);
    let mut all: Vec<_> =
        NAMESPACED.into_iter().flat_map(|known| lists(known, namespaces)).collect();
    all.extend(CLUSTER_SCOPED.into_iter().flat_map(|known| lists(known, &[])));
    all.extend(lists(LEASE, &system));
    if !namespaces.is_empty() && !namespaces.contains(&system[0]) {
        all.extend(lists(POD, &system[..1]));
    }
    all
}

/// The custom resources that the server announces, and a gap if there are too many to read.
/// Kinds that own a listed object come first.
pub async fn custom(
    api: &Api,
    namespaces: &[String],
    owner_kinds: &BTreeSet<String>,
) -> Result<(Vec<List>, Option<String>), Failure> {
    let reply: Value = api.json(&["apis"], &[], DISCOVERY).await?;
    if reply["kind"] == "APIGroupList" {
        let gap = "custom resources were not read: that needs Kubernetes 1.27 or later";
        return Ok((Vec::new(), Some(gap.to_owned())));
    }
    let groups = APIGroupDiscoveryList::deserialize(reply)
        .map_err(|error| Failure::Unexpected(error.to_string()))?;
    let mut found = Vec::new();
    for group in groups.items {
        let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        // The first version is the preferred one.
        let Some(version) = group.versions.into_iter().next().filter(|_| is_custom(&name)) else {
            continue;
        };
        let api_version = format!("{name}/{}", version.version.unwrap_or_default());
        found.extend(version.resources.into_iter().filter_map(|resource| {
            let (kind, plural) = (resource.response_kind?.kind?, resource.resource?);
            let is_in_scope = namespaces.is_empty() || resource.scope? == "Namespaced";
            // What cannot be watched is computed on request, such as metrics, and is no state.
            let is_stored = resource.verbs.iter().any(|verb| verb == "watch");
            let resource =
                Resource { api_version: api_version.clone(), kind, plural, page: SMALL_PAGE };
            (is_in_scope && is_stored && may_read(&resource.kind)).then_some(resource)
        }));
    }
    found.sort_by_key(|resource| !owner_kinds.contains(&resource.kind));
    let gap = (found.len() > MAX_CUSTOM_KINDS)
        .then(|| format!("read {MAX_CUSTOM_KINDS} of {} kinds of custom resource", found.len()));
    let lists = found.iter().take(MAX_CUSTOM_KINDS).flat_map(|resource| resource.lists(namespaces));
    Ok((lists.collect(), gap))
}

fn is_custom(group: &str) -> bool {
    let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
    !is_built_in || ["gateway.networking.k8s.io", "snapshot.storage.k8s.io"].contains(&group)
}

/// Some platforms keep credentials in resources of their own. A kind that shares the name of a
/// built-in one would be taken for it.
fn may_read(kind: &str) -> bool {
    let mut built_in = NAMESPACED.iter().chain(&CLUSTER_SCOPED).chain(&[POD, SECRET, LEASE]);
    !["Token", "Credential", "Password"].iter().any(|word| kind.contains(word))
        && built_in.all(|known| known.1 != kind)
}

#[derive(Deserialize)]
struct Page {
    metadata: Value,
    items: Option<Vec<Value>>,
    rows: Option<Vec<Value>>,
}

impl List {
    /// Gives `take` each object of the pages that hold the first `limit`, and says whether those
    /// were all.
    pub async fn read(
        &self,
        api: &Api,
        limit: usize,
        mut take: impl FnMut(Value),
    ) -> Result<bool, Failure> {
        let Resource { api_version, kind, plural, page } = &self.resource;
        let mut path = vec![if api_version == "v1" { "api" } else { "apis" }];
        path.extend(api_version.split('/'));
        path.extend(self.namespace.iter().flat_map(|namespace| ["namespaces", namespace]));
        path.push(plural);
        // Even a Secret's metadata holds its values, in the annotation of `kubectl apply`. A table
        // without objects has only names and types.
        let is_secret = kind == SECRET.1;
        let (mut count, mut token) = (0, String::new());
        loop {
            let mut query = vec![("limit", page.to_string()), ("continue", token)];
            query.extend(is_secret.then(|| ("includeObject", "None".to_owned())));
            let reply: Page = api.json(&path, &query, if is_secret { TABLE } else { JSON }).await?;
            let rows = reply.rows.into_iter().flatten().map(|row| {
                json!({"metadata": {"name": row["cells"][0], "namespace": self.namespace}, "type": row["cells"][1]})
            });
            let items =
                reply.items.into_iter().flatten().filter(|item| item.is_object() && !is_secret);
            for mut object in items.chain(rows) {
                (object["apiVersion"], object["kind"]) = (json!(api_version), json!(kind));
                take(object);
                count += 1;
            }
            token = reply.metadata["continue"].as_str().unwrap_or_default().to_owned();
            if token.is_empty() || count >= limit {
                return Ok(token.is_empty());
            }
        }
    }
}
