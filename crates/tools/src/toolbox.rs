//! The toolsets of one session, as one.

use std::sync::Arc;

use super::telemetry::{SharedCatalog, TelemetryTools};
use super::{Output, ToolError, Toolset};
use cairn_core::facts::Inventory;
use cairn_session::ToolSpec;

#[derive(Clone, Default)]
pub struct Toolbox {
    toolsets: Vec<(Arc<dyn Toolset>, Vec<ToolSpec>)>,
    telemetry: Option<Arc<dyn TelemetryTools>>,
    /// What the telemetry tools have read.
    pub catalog: SharedCatalog,
}

impl Toolbox {
    pub fn new(catalog: SharedCatalog) -> Self {
        Self { catalog, ..Self::default() }
    }

    pub fn add(&mut self, toolset: Arc<dyn Toolset>) {
        let specs = toolset.specs();
        self.toolsets.push((toolset, specs));
    }

    pub fn add_telemetry(&mut self, tools: Arc<dyn TelemetryTools>) {
        self.add(tools.clone());
        self.telemetry = Some(tools);
    }

    pub fn telemetry(&self) -> Option<&Arc<dyn TelemetryTools>> {
        self.telemetry.as_ref()
    }

    pub fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.toolsets.iter().flat_map(|(_, specs)| specs)
    }

    /// The toolset that has the tool `name`.
    pub fn owner(&self, name: &str) -> Option<&Arc<dyn Toolset>> {
        let mut owners =
            self.toolsets.iter().filter(|(_, specs)| specs.iter().any(|spec| spec.name == name));
        owners.next().map(|(toolset, _)| toolset)
    }

    /// Runs a tool outside a session. The telemetry tools say best why one of theirs is not offered.
    pub async fn call(&self, name: &str, arguments: &str) -> Result<Output, ToolError> {
        match (self.owner(name), &self.telemetry) {
            (Some(owner), _) => owner.call(name, arguments).await,
            (None, Some(telemetry)) => telemetry.call(name, arguments).await,
            (None, None) => {
                let names: Vec<_> = self.specs().map(|spec| spec.name.as_str()).collect();
                Err(ToolError(format!("there is no tool {name:?}. There are {}", names.join(", "))))
            }
        }
    }

    pub fn inventory(&self) -> Inventory {
        let mut whole = Inventory::default();
        for part in self.toolsets.iter().map(|(toolset, _)| toolset.inventory()) {
            whole.records += part.records;
            whole.range = whole.range.or(part.range);
            whole.cluster_digest = whole.cluster_digest.or(part.cluster_digest);
            whole.services.extend(part.services);
            whole.objects.extend(part.objects);
            whole.edges.extend(part.edges);
            whole.gaps.extend(part.gaps);
            whole.failed.extend(part.failed);
        }
        whole
    }

    pub async fn close(&self) {
        futures::future::join_all(self.toolsets.iter().map(|(toolset, _)| toolset.close())).await;
    }
}
