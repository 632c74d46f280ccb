//! The API server admits the pods that a controller creates: quotas, LimitRanges, pod security,
//! webhooks, and the accounts and classes that a pod names.

use cairn_core::entity::Entity;
use cairn_core::finding::Rule;
use serde_json::json;

use super::fault::{Fault, command, setting};
use super::quotas;
use crate::object::Object;
use crate::state::State;
use crate::workload::Workload;
use crate::{Fields, pattern, text};

pub fn check(state: &State) -> Vec<Fault> {
    let mut faults = Vec::new();
    for workload in state.workloads {
        let short: Vec<_> = workload.short_of_pods().collect();
        let lacks_pods = !short.is_empty()
            || workload.object.is_some_and(|own| {
                own.replicas.created.is_none() && workload.is_short() && workload.pods.is_empty()
            });
        if !lacks_pods {
            continue;
        }
        let refusal = short
            .iter()
            .copied()
            .chain(workload.object)
            .find_map(|controller| refusal(state, controller));
        faults.extend(match refusal {
            Some(message) => Some(explain(state, workload, message).reported(message)),
            None => recompute(state, workload),
        });
    }
    faults.extend(webhooks(state));
    faults
}

/// The latest refusal that still stands. An account is often applied a moment after its workload.
fn refusal<'a>(state: &State, controller: &'a Object) -> Option<&'a str> {
    let condition =
        controller.condition("ReplicaFailure", "True").map(|condition| condition["message"].text());
    let created = controller.event(&["SuccessfulCreate"]).and_then(|event| event.last_age);
    let events = controller.warnings().filter(|event| event.reason == "FailedCreate");
    let events = events.filter(|event| {
        condition.is_some() || created.is_none_or(|created| event.last_age <= Some(created))
    });
    let stands = |message: &&str| {
        let account = pattern!(r#"serviceaccount "([^"]+)" not found"#).captures(message);
        !message.is_empty()
            && account.is_none_or(|name| {
                state.store.get("ServiceAccount", controller.namespace(), &name[1]).is_none()
            })
    };
    events.map(|event| event.message.as_str()).chain(condition).find(stands)
}

fn explain(state: &State, workload: &Workload, message: &str) -> Fault {
    let (own, namespace) = (&workload.reference, workload.namespace());
    let quota = pattern!(
        r"exceeded quota: ([^,]+), requested: ([^=]+)=([^,]+),.*? used: [^=]+=([^,]+),.*? limited: [^=]+=([^,\s]+)"
    );
    if let Some((_, [name, resource, requested, used, hard])) =
        quota.captures(message).map(|found| found.extract())
    {
        return quotas::refused_pod(
            workload,
            &Entity::object("ResourceQuota", namespace, name),
            resource,
            [requested, used, hard],
        );
    }
    if let Some(found) =
        pattern!(r"failed quota: ([^:]+): must specify ([\w.,-]+)").captures(message)
    {
        let statement = format!(
            "{own} cannot create pods: it sets no {}, which ResourceQuota/{} requires of every container",
            &found[2], &found[1]
        );
        let fault =
            workload.fault(Rule::Fits, "resources", "unset", statement).fix(workload.edit());
        return fault
            .conflict(
                &Entity::object("ResourceQuota", namespace, &found[1]),
                "spec.hard",
                &found[2],
            )
            .shareable();
    }
    if let Some(found) = pattern!(r#"serviceaccount "([^"]+)" not found"#).captures(message) {
        return missing(state, workload, "ServiceAccount", "serviceAccountName", &found[1]);
    }
    if let Some(found) = pattern!(r"no PriorityClass with name (\S+) was found").captures(message) {
        return missing(state, workload, "PriorityClass", "priorityClassName", &found[1]);
    }
    if let Some(found) = pattern!(r#"RuntimeClass "([^"]+)" not found"#).captures(message) {
        return missing(state, workload, "RuntimeClass", "runtimeClassName", &found[1]);
    }
    let range = pattern!(
        r"(maximum|minimum) (\S+) usage per (\w+) is ([^\s,]+?)[,.]\s+(?:but )?([^,\]]+)|(\S+) max limit to request ratio per \w+ is [^\]]+"
    );
    if let Some(found) = range.captures(message) {
        let object = state.store.within("LimitRange", namespace).first().map(Object::reference);
        let name = object.as_ref().map_or("a LimitRange".into(), Entity::to_string);
        let resource = found.get(2).or(found.get(6)).map_or("", |name| name.as_str());
        let statement =
            format!("{own} cannot create pods: its resources break {name}, whose {}", &found[0]);
        let fault = workload.fault(
            Rule::Fits,
            &format!("resources {resource}"),
            found.get(5).map_or("", |own| own.as_str()),
            statement,
        );
        let object = object
            .unwrap_or_else(|| Entity::object("Namespace", None, namespace.unwrap_or_default()));
        return fault
            .conflict(
                &object,
                &format!("limits {resource}"),
                found.get(4).map_or("", |bound| bound.as_str()),
            )
            .shareable()
            .fix(workload.edit());
    }
    if let Some(found) = pattern!(r#"violates PodSecurity "([^"]+)": (.*)"#).captures(message) {
        let statement = format!(
            "{own} cannot create pods: its securityContext violates the pod security level {} that its namespace enforces",
            &found[1]
        );
        let object = Entity::object("Namespace", None, namespace.unwrap_or_default());
        let fault = workload
            .fault(Rule::Fits, "securityContext", &found[2], statement)
            .fix(workload.edit());
        return fault
            .conflict(&object, "pod-security.kubernetes.io/enforce", &found[1])
            .shareable();
    }
    if let Some(found) = pattern!(r#"failed calling webhook "([^"]+)""#).captures(message) {
        let configured = all_webhooks(state).find(|(_, webhook)| webhook["name"] == found[1]);
        let object = configured
            .map_or_else(|| Entity::object("Webhook", None, &found[1]), |(own, _)| own.reference());
        let statement = format!(
            "admission webhook {} cannot be reached and its failurePolicy is Fail, so {own} cannot create pods",
            &found[1]
        );
        let fault = Fault::new(
            Rule::Operates,
            object.clone(),
            setting(&object, &format!("webhook {}", &found[1]), "failurePolicy Fail"),
            statement,
        );
        return fault.breaks([workload]).fix(configured.and_then(|(own, _)| own.edit()));
    }
    let denier = pattern!(r#"(admission webhook|ValidatingAdmissionPolicy) ["']([^"']+)["']"#)
        .captures(message);
    let why = denier.map_or("the API server refuses them".into(), |found| {
        format!("{} {} denies them", &found[1], &found[2])
    });
    workload
        .fault(Rule::Fits, "template", "refused", format!("{own} cannot create pods: {why}"))
        .fix(workload.edit())
}

/// Events expire and are often not captured, so the same checks are made from the specs.
fn recompute(state: &State, workload: &Workload) -> Option<Fault> {
    let (spec, namespace) = (workload.spec()?, workload.namespace());
    let named = [
        ("ServiceAccount", "serviceAccountName", text(&spec.service_account_name)),
        ("PriorityClass", "priorityClassName", text(&spec.priority_class_name)),
    ];
    if let Some((kind, field, name)) = named
        .into_iter()
        .find(|(kind, _, name)| !name.is_empty() && state.store.lacks(kind, namespace, name))
    {
        return Some(missing(state, workload, kind, field, name));
    }
    quotas::refusing_pod(state, workload)
}

fn missing(state: &State, workload: &Workload, kind: &str, field: &str, name: &str) -> Fault {
    let namespace = workload.namespace().filter(|_| kind == "ServiceAccount");
    let statement = format!(
        "{} cannot create pods: its {field} is {name}, and that {kind} does not exist",
        workload.reference
    );
    let meant = state
        .store
        .similar(kind, namespace, name)
        .or_else(|| state.store.get(kind, namespace, workload.name()));
    let fix = match meant {
        Some(meant) => workload.patch_pod(json!({ field: meant.name() })),
        None if kind == "ServiceAccount" => {
            let scope = namespace.into_iter().flat_map(|namespace| ["-n", namespace]);
            command(
                &["kubectl"]
                    .into_iter()
                    .chain(scope)
                    .chain(["create", "serviceaccount", "--", name])
                    .collect::<Vec<_>>(),
            )
        }
        None => workload.patch_pod(json!({ field: null })),
    };
    let fault = workload.fault(Rule::Resolves, field, name, statement);
    fault
        .conflict(&Entity::object(kind, namespace, name), "metadata.name", "absent")
        .shareable()
        .fix(fix)
}

fn all_webhooks<'a>(
    state: &State<'a>,
) -> impl Iterator<Item = (&'a Object, &'a serde_json::Value)> + use<'a> {
    let store = state.store;
    let configurations = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]
        .into_iter()
        .flat_map(|kind| store.all(kind));
    configurations
        .flat_map(|own| own.field("/webhooks").list().iter().map(move |webhook| (own, webhook)))
}

/// A webhook that must answer has a Service with endpoints.
fn webhooks(state: &State) -> Vec<Fault> {
    let strict = all_webhooks(state).filter(|(_, webhook)| webhook["failurePolicy"] != "Ignore");
    strict.filter_map(|(own, webhook)| {
        let target = &webhook["clientConfig"]["service"];
        let (namespace, name) = (Some(target["namespace"].as_str()?), target["name"].text());
        let problem = match state.store.get("Service", namespace, name).and_then(Object::as_service) {
            Some(service) => state.has_no_endpoints(service).then_some("has no endpoints")?,
            None => state.store.is_listed("Service", namespace).then_some("does not exist")?,
        };
        let hook = webhook["name"].text();
        let statement = format!("admission webhook {hook} calls Service/{name}, which {problem}, so the requests that it matches are refused");
        let fault = own.fault(Rule::Resolves, &format!("webhook {hook}"), format!("Service/{name}"), statement);
        Some(fault.fix(own.edit()))
    })
    .collect()
}
