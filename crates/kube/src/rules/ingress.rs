//! An Ingress has a controller, and its backends, ports and certificates exist.

use cairn_core::finding::{Impact, Rule};

use super::fault::{Fault, names};
use crate::object::{Detail, Object};
use crate::state::{State, ingress_backends};
use crate::{Fields, list, text};

pub fn check(state: &State) -> Vec<Fault> {
    let mut faults = Vec::new();
    for ingress in state.store.all("Ingress") {
        let (store, namespace) = (state.store, ingress.namespace());
        let mut add = |impact, field: &str, value: &str, why: String| {
            let fault =
                ingress.fault(Rule::Resolves, field, value, format!("{} {why}", ingress.reference));
            faults.push(fault.impact(impact).latent_unless(ingress.is_live()).fix(ingress.edit()));
        };
        // By this name the AWS controller takes an action from an annotation, with no Service.
        for backend in
            ingress_backends(ingress).filter(|backend| backend["port"]["name"] != "use-annotation")
        {
            let (name, port) = (backend["name"].text(), &backend["port"]);
            if store.lacks("Service", namespace, name) || backend["absent"] == true {
                let similar = store
                    .similar("Service", namespace, name)
                    .map(|service| format!("; {} does", service.name()));
                add(
                    Impact::Outage,
                    &format!("backend {name}"),
                    name,
                    format!(
                        "routes to Service/{name}, which does not exist{}",
                        similar.unwrap_or_default()
                    ),
                );
            }
            let Some(service) = store.get("Service", namespace, name).and_then(Object::as_service)
            else {
                continue;
            };
            let offered = list(&service.spec.ports);
            let (wanted, is_offered) = match port["name"].as_str() {
                Some(wanted) => (
                    wanted.to_owned(),
                    service.detail == Detail::Row
                        || offered.iter().any(|own| text(&own.name) == wanted),
                ),
                None => {
                    (port["number"].plain(), offered.iter().any(|own| port["number"] == own.port))
                }
            };
            if !is_offered && !offered.is_empty() {
                let why = format!(
                    "routes to port {wanted} of Service/{name}, whose port is {}",
                    names(offered.iter().map(|own| own.port))
                );
                add(Impact::Outage, &format!("backend {name} port"), &wanted, why);
            }
        }
        let class = ingress.field("/spec/ingressClassName").text();
        if !class.is_empty() && store.lacks("IngressClass", None, class) {
            add(
                Impact::Outage,
                "spec.ingressClassName",
                class,
                format!(
                    "has the ingressClassName {class}, which does not exist, so no controller serves it"
                ),
            );
        }
        let secrets =
            ingress.field("/spec/tls").list().iter().filter_map(|tls| tls["secretName"].as_str());
        for secret in secrets.filter(|secret| store.lacks("Secret", namespace, secret)) {
            add(
                Impact::Degraded,
                "spec.tls",
                secret,
                format!("takes its TLS certificate from Secret/{secret}, which does not exist"),
            );
        }
    }
    faults
}
