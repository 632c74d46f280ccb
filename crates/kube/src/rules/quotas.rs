//! What is asked for fits the namespace's ResourceQuotas: pods, and the objects that they need.

use cairn_core::entity::Entity;
use cairn_core::finding::{Impact, Rule};
use serde_json::json;

use super::fault::{Fault, patch, setting};
use super::storage;
use crate::object::Object;
use crate::state::State;
use crate::workload::Workload;
use crate::{Fields, kinds, pod, quantity};

/// A limit that one more object would pass. The amounts are as written.
struct Excess<'a> {
    quota: &'a Entity,
    resource: &'a str,
    requested: String,
    used: &'a str,
    hard: &'a str,
}

/// Nothing records that a quota refused an object which a person applied. It shows as an object
/// that is declared or mounted, is absent, and would not fit.
pub fn check(state: &State) -> Vec<Fault> {
    let store = state.store;
    let declared = store.undeployed.iter().map(|object| (object.reference(), Some(object)));
    let mounted = state.workloads.iter().filter_map(|workload| {
        let name = storage::missing_claim_name(state, workload)?;
        let claim = Entity::object("PersistentVolumeClaim", workload.namespace(), name);
        let manifest = store.find(&claim);
        Some((claim, manifest))
    });
    let refused = |(absent, manifest): (Entity, Option<&Object>)| {
        let namespace = absent.namespace.as_deref();
        let excess = excess(state, namespace, |resource| usage(&absent, manifest, resource))?;
        let calls = state.calls.iter().filter(|call| {
            absent.is("Service")
                && call.caller.namespace() == namespace
                && call.address.host.split('.').next() == Some(absent.name.as_str())
        });
        let mut affected = state.users(&absent);
        affected.extend(calls.map(|call| call.caller.entity.clone()));
        let impact = if affected.is_empty() { Impact::Degraded } else { Impact::Outage };
        affected.extend(state.workload(namespace, &absent.name).map(|own| own.entity.clone()));
        affected.push(absent.clone());
        let fault = excess.fault(&absent, &format!("{absent} cannot be created: it"), 1);
        Some(fault.impact(impact).affects(affected))
    };
    declared.chain(mounted).filter_map(refused).collect()
}

/// How much of a quota's resource an object takes.
fn usage(object: &Entity, manifest: Option<&Object>, resource: &str) -> f64 {
    let field = |pointer| manifest.map_or("", |manifest| manifest.field(pointer).text());
    let (class, resource) =
        resource.split_once(".storageclass.storage.k8s.io/").unwrap_or(("", resource));
    let counted = kinds::from_resource(resource.trim_start_matches("count/"));
    match resource {
        _ if !class.is_empty() && class != field("/spec/storageClassName") => 0.0,
        "requests.storage" if object.is("PersistentVolumeClaim") => {
            quantity::parse(field("/spec/resources/requests/storage")).unwrap_or(1.0)
        }
        "services.loadbalancers" => f64::from(field("/spec/type") == "LoadBalancer"),
        "services.nodeports" => {
            f64::from(matches!(field("/spec/type"), "NodePort" | "LoadBalancer"))
        }
        _ if resource.starts_with("limits.") => 0.0,
        _ => f64::from(counted.is_some_and(|kind| object.is(kind))),
    }
}

/// The quota that has no room for another pod of this workload.
pub fn refusing_pod(state: &State, workload: &Workload) -> Option<Fault> {
    let spec = workload.spec()?;
    let excess = excess(state, workload.namespace(), |resource| match resource.split_once('.') {
        _ if resource == "pods" || resource == "count/pods" => 1.0,
        Some((side @ ("requests" | "limits"), name)) => pod::demand(spec, name, side == "limits"),
        _ => pod::demand(spec, resource, false),
    });
    Some(excess?.blocks(workload))
}

/// From the figures in the API server's refusal.
pub fn refused_pod(
    workload: &Workload,
    quota: &Entity,
    resource: &str,
    [requested, used, hard]: [&str; 3],
) -> Fault {
    Excess { quota, resource, requested: requested.to_owned(), used, hard }.blocks(workload)
}

/// A quota with scopes counts only some pods, so it is judged by its refusals alone.
fn excess<'a>(
    state: &State<'a>,
    namespace: Option<&str>,
    usage: impl Fn(&str) -> f64,
) -> Option<Excess<'a>> {
    let is_unscoped = |quota: &&Object| {
        quota.field("/spec/scopes").is_null() && quota.field("/spec/scopeSelector").is_null()
    };
    state.store.within("ResourceQuota", namespace).iter().filter(is_unscoped).find_map(|quota| {
        quota.field("/spec/hard").as_object()?.iter().find_map(|(resource, hard)| {
            let (needed, hard) = (usage(resource), hard.text());
            let used = quota.field("/status/used")[resource].text();
            let is_over =
                needed > 0.0 && quantity::parse(used)? + needed > quantity::parse(hard)? + 1e-9;
            let requested = quantity::format(resource, needed);
            is_over.then_some(Excess { quota: &quota.reference, resource, requested, used, hard })
        })
    })
}

impl Excess<'_> {
    fn blocks(&self, workload: &Workload) -> Fault {
        let own = &workload.reference;
        let lacking =
            workload.desired().zip(workload.ready()).map_or(1, |(desired, ready)| desired - ready);
        self.fault(own, &format!("{own} cannot create a pod that"), lacking.max(1))
            .breaks([workload])
    }

    fn fault(&self, asker: &Entity, refused: &str, count: i64) -> Fault {
        let &Self { quota, resource, ref requested, used, hard } = self;
        let statement = format!(
            "{quota} is exhausted: it limits {resource} to {hard} and {used} is in use, so {refused} needs {requested}"
        );
        let raise =
            quantity::parse(used).zip(quantity::parse(requested)).and_then(|(used, each)| {
                let enough = quantity::format(resource, used + each * count as f64);
                patch(quota, "merge", &json!({ "spec": { "hard": { resource: enough } } }))
            });
        let limit = setting(quota, &format!("spec.hard.{resource}"), hard);
        Fault::new(Rule::Fits, quota.clone(), limit, statement)
            .conflict(asker, resource, requested)
            .fix(raise)
    }
}
