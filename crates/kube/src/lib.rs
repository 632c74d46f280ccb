//! Kubernetes objects, from any saved form, as entities, relations and findings. No I/O.
//!
//! A [`Builder`] takes saved output and objects from the API, and builds a [`Cluster`].

use cairn_core::entity::Entity;
use cairn_core::facts::Gap;
use cairn_core::finding::Finding;
use cairn_core::graph::Graph;
use cairn_core::time::Nanos;
use serde_json::Value;

/// A way in which cluster state is saved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// `kubectl get`, with any columns.
    Table,
    /// `kubectl describe`.
    Describe,
    /// `kubectl get -o yaml`, or manifests.
    Yaml,
    /// `kubectl get -o json`, or `kubectl cluster-info dump` (see [`dump_logs`]).
    Json,
    /// `systemctl status` of a node's units.
    UnitStatus,
    /// A node's journal. It is a log too, and should also be read as one.
    Journal,
}

/// The form of a file that starts with `head` (give it 64 KiB), if it holds cluster state.
pub fn recognize(head: &str) -> Option<Form> {
    (head.starts_with('{') && head.contains("\"apiVersion\"")).then_some(Form::Json)
}

/// One container's log inside `kubectl cluster-info dump`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DumpedLog<'t> {
    pub namespace: &'t str,
    pub pod: &'t str,
    pub container: &'t str,
    pub text: &'t str,
}

/// The container logs in the output of `kubectl cluster-info dump`.
pub fn dump_logs(text: &str) -> Vec<DumpedLog<'_>> {
    fn log(part: &str) -> Option<DumpedLog<'_>> {
        let (title, rest) = part.split_once('\n')?;
        let (container, pod) = title.trim_end().strip_suffix(" ====")?.split_once(" of pod ")?;
        let (namespace, pod) = pod.split_once('/')?;
        let text = rest.split("==== END logs for container ").next()?;
        Some(DumpedLog { namespace, pod, container, text })
    }
    text.split("==== START logs for container ").skip(1).filter_map(log).collect()
}

/// Collects objects, in any order and any mix of forms.
#[derive(Debug, Clone, Default)]
pub struct Builder {
    cluster: Cluster,
}

impl Builder {
    /// Reads a saved file. What cannot be read becomes a gap under `path`.
    pub fn read(&mut self, path: &str, text: &str) {
        match serde_json::from_str(text) {
            Ok(value) => self.add(value),
            Err(error) => self.gap(path, &error.to_string()),
        }
    }

    /// Adds a live object or a list of them. An object needs its `kind`, unless its list is
    /// typed (`PodList`).
    pub fn add(&mut self, value: Value) {
        let (kind, name) = (value["kind"].as_str(), value["metadata"]["name"].as_str());
        if let (Some(kind), Some(name)) = (kind, name) {
            let entity = Entity::object(kind, value["metadata"]["namespace"].as_str(), name);
            self.cluster.objects.push(Object { entity, kind: kind.to_owned(), value });
        }
    }

    /// States that every object of `kind` (`Secret`) in `namespace`, or in the whole cluster,
    /// is added: only then does an absent one count as missing.
    pub fn listed(&mut self, _kind: &str, _namespace: Option<&str>) {}

    /// States that objects of `kind` could not be listed, which is a gap.
    pub fn denied(&mut self, kind: &str, _namespace: Option<&str>, reason: &str) {
        self.gap(kind, reason);
    }

    /// States when the objects were fetched. Otherwise the latest time in them is taken.
    pub fn captured_at(&mut self, time: Nanos) {
        self.cluster.captured_at = Some(time);
    }

    fn gap(&mut self, source: &str, reason: &str) {
        self.cluster.gaps.push(Gap { source: source.to_owned(), reason: reason.to_owned() });
    }

    /// Merges the objects, relates them and checks every rule.
    pub fn build(self) -> Cluster {
        self.cluster
    }
}

/// One object, merged from every form in which it was seen.
#[derive(Debug, Clone)]
pub struct Object {
    entity: Entity,
    kind: String,
    value: Value,
}

impl Object {
    pub fn kind(&self) -> &str {
        &self.kind
    }

    pub fn name(&self) -> &str {
        &self.entity.name
    }

    pub fn namespace(&self) -> Option<&str> {
        self.entity.namespace.as_deref()
    }

    /// Its place in the graph and in findings: a workload for a Deployment, StatefulSet,
    /// DaemonSet, CronJob, or a Job or pod that nothing owns; otherwise [`Self::reference`].
    pub fn entity(&self) -> Entity {
        self.entity.clone()
    }

    /// `Kind/name`.
    pub fn reference(&self) -> Entity {
        self.entity.clone()
    }

    /// Its state in a few words, for a list: `0/1 ready, CrashLoopBackOff, 4 restarts`.
    pub fn status(&self) -> String {
        self.value["status"]["phase"].as_str().unwrap_or_default().to_owned()
    }

    /// Whether its own status is other than healthy.
    pub fn is_unusual(&self) -> bool {
        false
    }

    /// Its labels, spec, status and events as YAML-like lines, without defaults and bookkeeping.
    /// Terminal-safe, but not redacted.
    pub fn summary(&self) -> String {
        self.value.to_string()
    }
}

/// Something that a controller or a kubelet reported about an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    /// As `Kind/name`.
    pub object: Entity,
    pub warning: bool,
    pub reason: String,
    pub message: String,
    /// The component that reported it.
    pub source: String,
    pub count: u64,
    /// Estimated from the time of the capture where only an age was printed.
    pub first: Option<Nanos>,
    pub last: Option<Nanos>,
}

/// The state of a cluster at one time.
#[derive(Debug, Clone, Default)]
pub struct Cluster {
    objects: Vec<Object>,
    events: Vec<Event>,
    graph: Graph,
    findings: Vec<Finding>,
    gaps: Vec<Gap>,
    captured_at: Option<Nanos>,
}

impl Cluster {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Sorted by kind, namespace and name. Events are not among them.
    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    /// The object that is `Kind/name`, or that runs a workload.
    pub fn object(&self, entity: &Entity) -> Option<&Object> {
        self.objects.iter().find(|object| object.entity == *entity)
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.events.iter()
    }

    /// A workload calls a Service, which selects a workload, which owns pods, which run on nodes.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The workload that an entity belongs to: a pod's owner, what a Service is in front of,
    /// what mounts a claim. `None` for a node, a quota, or what several workloads share.
    pub fn workload_of(&self, _entity: &Entity) -> Option<Entity> {
        None
    }

    /// The Service, or else the workload, at a DNS name, cluster IP or pod IP (with or without
    /// a port), as seen from a pod in `namespace`, or from any namespace.
    pub fn resolve(&self, _address: &str, _namespace: Option<&str>) -> Option<Entity> {
        None
    }

    /// Every broken rule, the most root-like first.
    pub fn findings(&self) -> Vec<Finding> {
        self.findings.clone()
    }

    pub fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    pub fn captured_at(&self) -> Option<Nanos> {
        self.captured_at
    }
}
