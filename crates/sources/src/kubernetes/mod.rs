//! A live Kubernetes cluster: its objects, its events, and the logs of its containers.
//!
//! Every request is a GET. A fetch writes three kinds of file: a snapshot of the objects, which
//! becomes the session's cluster, and events and logs, which are indexed like any other records.

mod api;
mod events;
mod kubeconfig;
mod login;
mod logs;
mod resources;
pub(crate) mod snapshot;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use super::backend::Backend;
use super::fetch_result::FetchResult;
use super::http::{Connection, Failure, items};
use super::logs::MAX_LINES;
use api::Api;
use cairn_core::text;
use cairn_core::time::TimeRange;
pub(crate) use events::is_fetched_events;
pub use kubeconfig::context_name;
use resources::{List, Resource};

/// Of one kind, in one namespace or in the whole cluster.
const MAX_OBJECTS: u64 = 20_000;
const PARALLEL_REQUESTS: usize = 8;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub namespaces: Vec<String>,
    /// Whether to read the logs of pods. Unless it is set, they are read where no log store is.
    pub logs: Option<bool>,
}

#[async_trait]
impl Backend for Settings {
    fn keys(&self) -> &'static [&'static str] {
        &["kubeconfig", "context", "namespaces", "logs"]
    }

    async fn fetch(
        &self,
        connection: &Connection,
        range: TimeRange,
        result: &mut FetchResult,
    ) -> Result<(), Failure> {
        let (api, namespaces) = kubeconfig::connect(self, connection).await?;
        let mut fetch = Fetch {
            api: &api,
            namespaces: &namespaces,
            max_objects: connection.max_records(MAX_OBJECTS).min(MAX_OBJECTS) as usize,
            events: events::Writer::new(range, result)?,
            result,
            runs: Vec::new(),
            occupied: BTreeSet::new(),
            owner_kinds: BTreeSet::new(),
            denied: BTreeMap::new(),
        };
        fetch.objects().await?;
        let runs = if self.logs == Some(false) { Vec::new() } else { fetch.runs };
        logs::fetch(&api, runs, range, connection.max_records(MAX_LINES), result).await
    }

    async fn check(&self, connection: &Connection, _: TimeRange) -> Result<String, Failure> {
        let (api, namespaces) = kubeconfig::connect(self, connection).await?;
        let mut pods = 0;
        for list in Resource::pods().lists(&namespaces) {
            list.read(&api, 1, |_| pods += 1).await?;
        }
        Ok(text::plural(pods, "pod"))
    }
}

/// The listing of objects, and what the later steps of a fetch need to know of them.
struct Fetch<'a> {
    api: &'a Api,
    /// Empty for all.
    namespaces: &'a [String],
    max_objects: usize,
    events: events::Writer,
    result: &'a mut FetchResult,
    /// The containers that have logs.
    runs: Vec<logs::Run>,
    /// The namespaces that hold an object which can refer to a Secret.
    occupied: BTreeSet<String>,
    owner_kinds: BTreeSet<String>,
    /// The resources that RBAC denies, by namespace.
    denied: BTreeMap<Option<String>, Vec<String>>,
}

impl Fetch<'_> {
    async fn objects(&mut self) -> Result<(), Failure> {
        // Pods go first and alone: if they fail for another reason than RBAC, so would the rest.
        if let Some((_, failure)) = self.list(Resource::pods().lists(self.namespaces)).await?.pop()
        {
            return Err(failure);
        }
        let mut failures = self.list(resources::built_in(self.namespaces)).await?;
        let secrets = Resource::secrets().lists(&Vec::from_iter(self.occupied.clone()));
        let mut lists = if self.occupied.is_empty() { Vec::new() } else { secrets };
        match resources::custom(self.api, self.namespaces, &self.owner_kinds).await {
            Ok((custom, gap)) => {
                lists.extend(custom);
                gap.into_iter().for_each(|gap| self.result.gap(gap));
            }
            Err(failure) => failures.push(("custom resources".to_owned(), failure)),
        }
        failures.extend(self.list(lists).await?);
        // A 404 says that the server's version does not have the resource.
        failures.retain(|(_, failure)| failure.status() != Some(StatusCode::NOT_FOUND));
        if let Some((_, first)) = failures.first() {
            let names = text::some(failures.iter().map(|(name, _)| name), 4);
            self.result.gap(format!("could not list {names}: {first}"));
        }
        self.report_denials();
        Ok(())
    }

    /// Stores what each list gives, and returns the failures that are not denials by RBAC.
    async fn list(&mut self, lists: Vec<List>) -> Result<Vec<(String, Failure)>, Failure> {
        let (api, limit, mut failures) = (self.api, self.max_objects, Vec::new());
        let read = |list: List| async move {
            // Kept as text: a parsed object takes ten times the memory.
            let (mut lines, time) = (Vec::new(), Timestamp::now());
            let keep = |object| lines.push(snapshot::trim(object).to_string());
            let outcome = list.read(api, limit, keep).await;
            (list, time, lines, outcome)
        };
        let mut replies = stream::iter(lists).map(read).buffered(PARALLEL_REQUESTS);
        while let Some((list, time, lines, outcome)) = replies.next().await {
            let List { resource, namespace } = &list;
            let is_complete = match outcome {
                Ok(true) => true,
                Ok(false) => {
                    let count = text::count(lines.len() as u64);
                    self.result.gap(format!("read only the first {count} {}", resource.plural));
                    false
                }
                Err(failure) if failure.status() == Some(StatusCode::FORBIDDEN) => {
                    self.denied.entry(namespace.clone()).or_default().push(resource.plural.clone());
                    continue;
                }
                Err(failure) => {
                    failures.push((resource.plural.clone(), failure));
                    continue;
                }
            };
            let (server, kind) = (api.origin.clone(), resource.kind.clone());
            let namespace = namespace.clone();
            let listing = snapshot::Listing { server, kind, namespace, is_complete, time };
            snapshot::write(self.result, listing, &lines)?;
            for object in lines.iter().filter_map(|line| serde_json::from_str(line).ok()) {
                self.take_in(&object)?;
            }
        }
        Ok(failures)
    }

    fn take_in(&mut self, object: &Value) -> Result<(), Failure> {
        let metadata = &object["metadata"];
        let namespace = metadata["namespace"].as_str();
        let is_asked = |own: &str| self.namespaces.iter().any(|asked| asked == own);
        self.result.records += 1;
        if !self.namespaces.is_empty() && !namespace.is_none_or(is_asked) {
            return Ok(());
        }
        if ["template", "jobTemplate", "containers", "tls"]
            .iter()
            .any(|key| !object["spec"][key].is_null())
        {
            self.occupied.extend(namespace.map(str::to_owned));
        }
        let owners = items(&metadata["ownerReferences"]).filter_map(|owner| owner["kind"].as_str());
        self.owner_kinds.extend(owners.map(str::to_owned));
        self.runs.extend(logs::runs(object));
        Ok(self.events.write(object, self.result)?)
    }

    fn report_denials(&mut self) {
        let mut by_resources = BTreeMap::<_, Vec<_>>::new();
        for (namespace, resources) in &self.denied {
            let place = namespace.as_deref().unwrap_or("the cluster as a whole");
            by_resources.entry(resources).or_default().push(place);
        }
        for (resources, places) in by_resources {
            let advice = match self.namespaces.is_empty() && resources.contains(&"pods".to_owned())
            {
                true => "; name a namespace with -n or `namespaces`",
                false => "",
            };
            let (resources, places) = (text::some(resources, 6), text::some(places, 3));
            self.result.gap(format!("RBAC denies listing {resources} in {places}{advice}"));
        }
    }
}
