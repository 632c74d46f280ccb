//! Described Services, endpoints, Ingresses and NetworkPolicies.

use serde_json::{Value, json};

use super::block::{Block, Outline};
use crate::pattern;
use crate::read::printed::{self, number, present, selector};

pub fn service(outline: &Outline, _: &[&str]) -> Value {
    let mut ports: Vec<Value> = Vec::new();
    for block in &outline.0 {
        let last = block.value.split_whitespace().last().unwrap_or_default();
        let (port, protocol) = last.split_once('/').unwrap_or((last, "TCP"));
        match (block.key, ports.last_mut()) {
            ("Port", _) => {
                let name = present(&block.value[..block.value.len() - last.len()]);
                ports.push(json!({ "name": name, "port": number(port), "protocol": protocol }));
            }
            ("TargetPort", Some(open)) => open["targetPort"] = printed::port(port),
            ("NodePort", Some(open)) => open["nodePort"] = number(port).into(),
            _ => {}
        }
    }
    let assigned = outline.get("LoadBalancer Ingress").map(|ip| json!([{ "ip": ip }]));
    json!({
        "spec": {
            "selector": outline.labels("Selector"),
            "type": outline.get("Type"),
            "clusterIP": outline.get("IP"),
            "externalName": outline.get("External Name"),
            "ports": ports,
            "externalTrafficPolicy": outline.get("External Traffic Policy"),
            "internalTrafficPolicy": outline.get("Internal Traffic Policy"),
        },
        "status": { "loadBalancer": { "ingress": assigned } },
    })
}

pub fn endpoints(outline: &Outline, _: &[&str]) -> Value {
    let subsets = outline.under("Subsets");
    let addresses = |key: &str| -> Vec<Value> {
        let lists = subsets.0.iter().filter(|block| block.key == key);
        let all = lists.flat_map(|block| block.value.split(',')).filter_map(present);
        all.map(|ip| json!({ "ip": ip })).collect()
    };
    json!({ "subsets": [{ "addresses": addresses("Addresses"), "notReadyAddresses": addresses("NotReadyAddresses") }] })
}

pub fn endpoint_slice(outline: &Outline, _: &[&str]) -> Value {
    let endpoints =
        outline.under("Endpoints").0.into_iter().filter(|block| block.key == "- Addresses");
    let endpoints = endpoints.map(|block| {
        let ready = block.outline().under("Conditions").text("Ready") != "false";
        json!({ "addresses": [block.value], "conditions": { "ready": ready } })
    });
    json!({ "endpoints": endpoints.collect::<Vec<_>>() })
}

pub fn ingress(outline: &Outline, _: &[&str]) -> Value {
    let backend = |text: &str| {
        let found = pattern!(r"([a-z0-9-]+):([\w-]+) \(").captures(text)?;
        let port = printed::port(&found[2]);
        let key = if port.is_number() { "number" } else { "name" };
        // Not in the API: kubectl looks the Service up, and says so if there is none.
        let absent = text.contains("\" not found>").then_some(true);
        Some(json!({ "service": { "name": &found[1], "port": { key: port }, "absent": absent } }))
    };
    let mut host = None;
    let rules = outline.block("Rules").items().skip(2).filter_map(|line| {
        let first = line.split(' ').next();
        let Some(backend) = backend(line) else {
            host = first;
            return None;
        };
        let path = first.filter(|path| path.starts_with('/'));
        Some(json!({ "host": host, "http": { "paths": [{ "path": path, "backend": backend }] } }))
    });
    let secrets = outline.block("TLS").items().filter_map(|line| line.split_once(" terminates"));
    // Old versions print a default backend that the Ingress does not have.
    let default =
        outline.get("Default backend").filter(|text| !text.starts_with("default-http-backend:"));
    json!({ "spec": {
        "ingressClassName": outline.get("Ingress Class"),
        "defaultBackend": default.and_then(backend),
        "tls": secrets.map(|(name, _)| json!({ "secretName": name })).collect::<Vec<_>>(),
        "rules": rules.collect::<Vec<_>>(),
    } })
}

pub fn policy(outline: &Outline, _: &[&str]) -> Value {
    let spec = outline.under("Spec");
    let pods = spec.get("PodSelector").filter(|text| !text.starts_with("<none>"));
    json!({ "spec": {
        "podSelector": selector(pods.unwrap_or_default()),
        "policyTypes": spec.text("Policy Types").split(',').filter_map(present).collect::<Vec<_>>(),
        "ingress": policy_rules(&spec.block("Allowing ingress traffic"), "from"),
        "egress": policy_rules(&spec.block("Allowing egress traffic"), "to"),
    } })
}

fn policy_rules(block: &Block, direction: &str) -> Vec<Value> {
    let outline = block.outline();
    let rules = outline.0.split(|block| block.key.starts_with("---"));
    let rules =
        rules.filter(|rule| rule.first().is_some_and(|first| !first.key.starts_with("<none>")));
    rules.map(|rule| {
        let limited = rule.iter().filter(|block| !block.value.starts_with("<any>"));
        let (ports, peers): (Vec<_>, Vec<_>) = limited.partition(|block| block.key.starts_with("To Port"));
        let ports = ports.iter().filter_map(|block| {
            let (range, protocol) = block.value.split_once('/')?;
            let ends = range.split_once('-').filter(|(from, _)| number(from).is_some());
            let port = present(ends.map_or(range, |ends| ends.0)).map(printed::port);
            Some(json!({ "port": port, "endPort": ends.and_then(|ends| number(ends.1)), "protocol": protocol }))
        });
        let peers = peers.iter().map(|peer| {
            let peer = peer.outline();
            let chosen = |key| peer.has(key).then(|| selector(peer.text(key)));
            json!({
                "podSelector": chosen("PodSelector"),
                "namespaceSelector": chosen("NamespaceSelector"),
                "ipBlock": peer.under("IPBlock").get("CIDR").map(|cidr| json!({ "cidr": cidr })),
            })
        });
        json!({ "ports": ports.collect::<Vec<_>>(), direction: peers.collect::<Vec<_>>() })
    })
    .collect()
}
