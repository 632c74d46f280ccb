//! The flags that name a live Kubernetes cluster.

use super::console::UsageError;
use cairn_session::KubeTarget;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct KubeArgs {
    /// Read the live cluster of this kubeconfig context [default: the current one]
    #[arg(long, value_name = "CONTEXT")]
    kube: Option<Option<String>>,
    /// With --kube, read this namespace; may be repeated [default: the context's own, or else all]
    #[arg(short, long, value_name = "NAMESPACE", requires = "kube")]
    namespace: Vec<String>,
}

impl KubeArgs {
    pub fn is_given(&self) -> bool {
        self.kube.is_some()
    }

    /// The cluster that the flags name. What they leave out is as a resumed session `recorded` it.
    pub fn target(&self, recorded: Option<&KubeTarget>) -> Result<Option<KubeTarget>, UsageError> {
        let Some(named) = &self.kube else { return Ok(None) };
        let wanted = named.as_deref().or(recorded.map(|target| &*target.context));
        let context = cairn_sources::context_name(wanted)
            .map_err(|failure| UsageError(format!("--kube: {failure}")))?;
        let namespaces = match recorded.filter(|target| target.context == context) {
            Some(target) if self.namespace.is_empty() => target.namespaces.clone(),
            _ => self.namespace.clone(),
        };
        Ok(Some(KubeTarget { context, namespaces }))
    }
}
