//! The rollouts of Deployments: each ReplicaSet, compared with the revision before it.

use serde::Deserialize;
use serde_json::Value;

use super::{Commands, Found, fields, listings, shell_safe};
use cairn_analysis::edits::{Change, Source};
use cairn_core::time::{Nanos, TimeRange};

#[derive(Deserialize)]
struct List {
    items: Vec<Value>,
}

struct Revision {
    /// The namespace and the name of its Deployment.
    owner: (String, String),
    number: u64,
    created: Nanos,
    template: Value,
}

impl Revision {
    fn of(mut set: Value) -> Option<Self> {
        let mut template = set.pointer_mut("/spec/template")?.take();
        if let Some(Value::Object(labels)) = template.pointer_mut("/metadata/labels") {
            labels.shift_remove("pod-template-hash");
        }
        let metadata = &set["metadata"];
        let name = |name: &Value| shell_safe(name.as_str()?).map(str::to_owned);
        let number = metadata["annotations"]["deployment.kubernetes.io/revision"].as_str()?;
        Some(Self {
            owner: (name(&metadata["namespace"])?, name(&metadata["ownerReferences"][0]["name"])?),
            number: number.parse().ok()?,
            created: Nanos::deserialize(&metadata["creationTimestamp"]).ok()?,
            template,
        })
    }

    fn after(&self, earlier: Option<&Self>) -> Change {
        let (namespace, name) = &self.owner;
        let diff = |old: &Self| fields::diff(name, &old.template, &self.template);
        let undo = |Self { number, .. }: &Self| {
            format!("kubectl rollout undo deployment/{name} -n {namespace} --to-revision={number}")
        };
        Change {
            source: Source::Rollout,
            at: self.created,
            title: format!("revision {} of Deployment/{name} in {namespace}", self.number),
            diff: earlier.map(diff).unwrap_or_default(),
            undo: earlier.map(undo),
        }
    }
}

impl Commands {
    /// As JSON, from a live cluster or a capture.
    pub(super) fn known_replica_sets(&self) -> Vec<String> {
        let Some(telemetry) = &self.telemetry else { return Vec::new() };
        telemetry.current().cluster().revised_replica_sets().map(str::to_owned).collect()
    }

    pub(super) async fn rollouts(&self, period: TimeRange) -> Found {
        let mut found = Found::default();
        let parse = |json: &String| Revision::of(serde_json::from_str(json).ok()?);
        let mut all: Vec<_> = self.known_replica_sets().iter().filter_map(parse).collect();
        if let Some(set) = self.set("kubectl").filter(|_| all.is_empty()) {
            let lists: Vec<List> =
                listings(set, "replica_sets", &self.namespaces, "", &mut found).await;
            all.extend(lists.into_iter().flat_map(|list| list.items).filter_map(Revision::of));
        }
        // By age and not by number: a rollback renumbers an old ReplicaSet, and leaves no time.
        all.sort_by(|a, b| (&a.owner, a.created, a.number).cmp(&(&b.owner, b.created, b.number)));
        for revisions in all.chunk_by(|a, b| a.owner == b.owner) {
            for (position, revision) in revisions.iter().enumerate() {
                // What ran before it has the highest number, which after a rollback is not the youngest.
                let older = revisions[..position].iter().filter(|one| one.number < revision.number);
                let earlier = older.max_by_key(|one| one.number).or(revisions[..position].last());
                found
                    .changes
                    .extend(period.contains(revision.created).then(|| revision.after(earlier)));
            }
        }
        found.changes.reverse();
        found
    }
}
