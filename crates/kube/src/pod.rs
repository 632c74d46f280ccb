//! What a pod's spec asks for, and what its status says about its health.

use cairn_core::time::Nanos;
use k8s_openapi::api::core::v1::{
    Container, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus, PodCondition,
    PodSpec, Probe,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::object::Pod;
use crate::{list, quantity, text};

const SCHEDULE_SECONDS: u64 = 30;
/// Time to pull an image and start, beyond what the pod's probes allow.
const START_SECONDS: u64 = 120;
/// The cluster autoscaler's usual time to add a node.
const SCALE_UP_SECONDS: u64 = 600;
/// A warning that comes this often is no longer a race between controllers.
pub const REPEATED: u64 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Ready,
    /// Not ready yet, with nothing against it.
    Starting,
    Failing,
    /// It ended in failure, and is kept as a record.
    Failed,
    /// It succeeded or is being deleted, or its status was not captured.
    Irrelevant,
}

pub fn instant(time: &Option<Time>) -> Option<Nanos> {
    Some(Nanos(time.as_ref()?.0.as_nanosecond().try_into().ok()?))
}

pub fn waiting(status: &ContainerStatus) -> Option<&ContainerStateWaiting> {
    status.state.as_ref()?.waiting.as_ref()
}

pub fn waiting_reason(status: &ContainerStatus) -> &str {
    waiting(status).map_or("", |waiting| text(&waiting.reason))
}

/// How the container last ended, whether or not it was restarted since.
pub fn last_end(status: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    [&status.state, &status.last_state]
        .into_iter()
        .find_map(|state| state.as_ref()?.terminated.as_ref())
}

/// `container api`, or `a container` where a table did not name it.
pub fn container_name(status: &ContainerStatus) -> String {
    if status.name.is_empty() { "a container".into() } else { format!("container {}", status.name) }
}

pub fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    list(&spec.init_containers).iter().chain(&spec.containers)
}

/// Seconds from a container's start until the probe has failed often enough to act.
pub fn probe_window(probe: &Probe) -> u64 {
    let field = |value: Option<i32>, default| u64::from(value.unwrap_or(default).unsigned_abs());
    field(probe.initial_delay_seconds, 0)
        + field(probe.period_seconds, 10) * field(probe.failure_threshold, 3)
}

/// What the scheduler and quotas count: the containers' sum, or the largest init container.
/// A limit stands in for a request that is not set.
pub fn demand(spec: &PodSpec, resource: &str, limits: bool) -> f64 {
    let amount = |container: &Container| {
        let resources = container.resources.as_ref()?;
        let request = quantity::amount(&resources.requests, resource).filter(|_| !limits);
        request.or(quantity::amount(&resources.limits, resource))
    };
    let sum: f64 = spec.containers.iter().filter_map(amount).sum();
    list(&spec.init_containers).iter().filter_map(amount).fold(sum.max(0.0), f64::max)
}

/// A ConfigMap or Secret that a pod needs.
#[derive(Debug)]
pub struct Reference<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    pub key: Option<&'a str>,
    pub optional: bool,
    /// Where the spec names it.
    pub field: String,
}

pub fn references(spec: &PodSpec) -> Vec<Reference<'_>> {
    let mut all = Vec::new();
    let mut add = |kind, name, key, optional: Option<bool>, field: String| {
        all.push(Reference { kind, name, key, optional: optional == Some(true), field });
    };
    for container in containers(spec) {
        for source in list(&container.env_from) {
            if let Some(map) = &source.config_map_ref {
                add("ConfigMap", map.name.as_str(), None, map.optional, "envFrom".into());
            }
            if let Some(secret) = &source.secret_ref {
                add("Secret", &secret.name, None, secret.optional, "envFrom".into());
            }
        }
        for variable in list(&container.env) {
            let Some(source) = &variable.value_from else { continue };
            let field = || format!("env {}", variable.name);
            if let Some(map) = &source.config_map_key_ref {
                add("ConfigMap", &map.name, Some(map.key.as_str()), map.optional, field());
            }
            if let Some(secret) = &source.secret_key_ref {
                add("Secret", &secret.name, Some(&secret.key), secret.optional, field());
            }
        }
    }
    for volume in list(&spec.volumes) {
        let field = || format!("volume {}", volume.name);
        if let Some(map) = &volume.config_map {
            add("ConfigMap", &map.name, None, map.optional, field());
            for item in list(&map.items) {
                add("ConfigMap", &map.name, Some(&item.key), map.optional, field());
            }
        }
        if let Some(secret) = &volume.secret {
            add("Secret", text(&secret.secret_name), None, secret.optional, field());
            for item in list(&secret.items) {
                add("Secret", text(&secret.secret_name), Some(&item.key), secret.optional, field());
            }
        }
    }
    all
}

pub fn claim_names(spec: &PodSpec) -> impl Iterator<Item = &str> {
    let claims =
        list(&spec.volumes).iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
    claims.map(|claim| claim.claim_name.as_str())
}

impl<'a> Pod<'a> {
    pub fn phase(self) -> &'a str {
        text(&self.status.phase)
    }

    pub fn node_name(self) -> Option<&'a str> {
        self.spec.node_name.as_deref()
    }

    pub fn pod_condition(self, name: &str) -> Option<&'a PodCondition> {
        list(&self.status.conditions).iter().find(|condition| condition.type_ == name)
    }

    /// Init containers first.
    pub fn statuses(self) -> impl Iterator<Item = &'a ContainerStatus> {
        list(&self.status.init_container_statuses)
            .iter()
            .chain(list(&self.status.container_statuses))
    }

    pub fn container(self, name: &str) -> Option<&'a Container> {
        containers(self.spec).find(|container| container.name == name)
    }

    pub fn restarts(self) -> u64 {
        self.statuses().map(|status| u64::from(status.restart_count.unsigned_abs())).sum()
    }

    pub fn is_unscheduled(self) -> bool {
        self.phase() == "Pending" && self.node_name().is_none() && self.statuses().next().is_none()
    }

    /// Whether the kubelet is still preparing its sandbox and volumes.
    pub fn is_being_created(self) -> bool {
        let is_unstarted =
            |status| matches!(waiting_reason(status), "ContainerCreating" | "PodInitializing");
        self.phase() == "Pending" && !self.is_unscheduled() && self.statuses().all(is_unstarted)
    }

    /// Why the scheduler found no node.
    pub fn scheduler_message(self) -> Option<&'a str> {
        let condition =
            self.pod_condition("PodScheduled").and_then(|condition| condition.message.as_deref());
        condition.or(self.object.event(&["FailedScheduling"]).map(|event| event.message.as_str()))
    }

    pub fn health(self) -> Health {
        match self.phase() {
            _ if self.terminating.is_some() => Health::Irrelevant,
            "" | "Succeeded" => Health::Irrelevant,
            "Failed" => Health::Failed,
            _ if self.pod_condition("Ready").is_some_and(|ready| ready.status == "True") => {
                Health::Ready
            }
            _ if self.is_starting() => Health::Starting,
            _ => Health::Failing,
        }
    }

    fn is_starting(self) -> bool {
        if self.is_unscheduled() && self.event(&["TriggeredScaleUp"]).is_some() {
            return self.is_younger_than(SCALE_UP_SECONDS);
        }
        if self.is_unscheduled() {
            return self.scheduler_message().is_none() && self.is_younger_than(SCHEDULE_SECONDS);
        }
        let unready = || self.statuses().filter(|status| !status.ready);
        let has_failed = |status: &ContainerStatus| {
            !matches!(waiting_reason(status), "" | "ContainerCreating" | "PodInitializing")
                || status.restart_count > 1
                || status
                    .state
                    .as_ref()
                    .and_then(|state| state.terminated.as_ref())
                    .is_some_and(|end| end.exit_code != 0)
        };
        let is_blocked = self.is_being_created()
            && self
                .warnings()
                .any(|event| event.count >= REPEATED && event.reason != "FailedScheduling");
        let probes = unready().filter_map(|status| self.container(&status.name));
        let probes =
            probes.flat_map(|container| [&container.startup_probe, &container.readiness_probe]);
        let allowed = probes.flatten().map(probe_window).max().unwrap_or(0);
        !is_blocked && !unready().any(has_failed) && self.is_younger_than(START_SECONDS + allowed)
    }

    /// The word that `kubectl get pods` shows under STATUS.
    pub fn state(self) -> &'a str {
        let ended = |status: &'a ContainerStatus| {
            let end =
                status.state.as_ref()?.terminated.as_ref().filter(|end| end.exit_code != 0)?;
            end.reason.as_deref()
        };
        let mut reasons = self.statuses().filter_map(|status| {
            waiting(status).map_or(ended(status), |waiting| waiting.reason.as_deref())
        });
        match self.terminating {
            Some(_) => "Terminating",
            None => self.status.reason.as_deref().or(reasons.next()).unwrap_or(self.phase()),
        }
    }
}
