//! Addresses inside a cluster: where they are written, and what they lead to.

use std::collections::HashMap;
use std::net::IpAddr;

use cairn_core::entity::Entity;
use k8s_openapi::api::core::v1::PodSpec;

use crate::store::Store;
use crate::workload::Workload;
use crate::{Fields, list, pattern, pod, text};

/// A host that a container is configured to call.
#[derive(Debug, Clone)]
pub struct Address {
    pub container: String,
    pub variable: String,
    pub host: String,
    pub port: Option<i32>,
    /// The ConfigMap that holds it, if the pod's spec does not.
    pub config_map: Option<Entity>,
    /// The variable holds nothing else, so it can be set without losing a scheme or a path.
    pub is_whole_value: bool,
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// The addresses in a pod's environment, including what it takes from ConfigMaps.
pub fn in_environment(store: &Store, namespace: Option<&str>, spec: &PodSpec) -> Vec<Address> {
    let mut addresses = Vec::new();
    for container in pod::containers(spec) {
        let mut variables: Vec<(&str, &str, Option<&Entity>)> = Vec::new();
        let config_map = |name: &str| store.get("ConfigMap", namespace, name);
        for variable in list(&container.env) {
            let key =
                variable.value_from.as_ref().and_then(|from| from.config_map_key_ref.as_ref());
            variables.push(match key.and_then(|key| Some((config_map(&key.name)?, &key.key))) {
                Some((map, key)) => {
                    (&variable.name, map.field("/data")[key].text(), Some(&map.reference))
                }
                None => (&variable.name, text(&variable.value), None),
            });
        }
        let sources =
            list(&container.env_from).iter().filter_map(|from| from.config_map_ref.as_ref());
        for map in sources.filter_map(|source| config_map(&source.name)) {
            let data = map.field("/data").as_object().into_iter().flatten();
            let data =
                data.filter(|(key, _)| list(&container.env).iter().all(|own| own.name != **key));
            variables.extend(
                data.map(|(key, value)| (key.as_str(), value.text(), Some(&map.reference))),
            );
        }
        for &(name, value, config_map) in &variables {
            let own_port = name.strip_suffix("HOST").and_then(|stem| {
                let sibling =
                    variables.iter().find(|other| other.0.strip_suffix("PORT") == Some(stem));
                sibling?.1.parse().ok()
            });
            addresses.extend(hosts(name, value).map(|(host, port)| Address {
                container: container.name.clone(),
                variable: name.to_owned(),
                host: host.to_lowercase(),
                port: port.or(own_port),
                config_map: config_map.cloned(),
                is_whole_value: value
                    == port.map_or(host.to_owned(), |port| format!("{host}:{port}")),
            }));
        }
    }
    addresses
}

/// A URL is an address anywhere; `word:123` or a bare word only in a variable named for one.
fn hosts<'v>(name: &str, value: &'v str) -> impl Iterator<Item = (&'v str, Option<i32>)> {
    let is_named = pattern!(r"(?i)(addr|address|host|hostname|server|endpoint|url|uri|broker|service|svc|backend|upstream|target)(e?s)?$").is_match(name);
    let is_own = pattern!(r"(?i)listen|bind|advertise|no_proxy|allowed|origin|public|external")
        .is_match(name);
    let names_host = pattern!(r"(?i)(addr|address|_host|url|uri|endpoint)$").is_match(name);
    let address = pattern!(
        r"^(?:([a-zA-Z][\w+:.-]*):///?(?:[^/]*@)?)?([a-zA-Z0-9][a-zA-Z0-9.-]*)(?::(\d{1,5}))?(?:[/?;].*)?$"
    );
    let parts = value.split([',', ' ']).filter(move |_| !is_own && !value.contains('\n'));
    parts.filter_map(move |part| {
        let found = address.captures(part)?;
        let (scheme, host) = (found.get(1).map(|scheme| scheme.as_str()), found.get(2)?.as_str());
        let port = found.get(3).and_then(|port| port.as_str().parse().ok());
        let is_address = match scheme {
            Some(scheme) => {
                !["file", "unix", "s3", "gs", "sqlite", "kubernetes", "spiffe"].contains(&scheme)
            }
            None => {
                if port.is_some() {
                    is_named
                } else {
                    names_host && host == value
                }
            }
        };
        let is_word =
            matches!(host, "true" | "false" | "none" | "null") || host.parse::<u64>().is_ok();
        (is_address && !is_word).then_some((host, port))
    })
}

/// The Service and the namespace that a DNS name asks for, if it has the shape of a cluster name:
/// `cart`, `cart.shop`, `cart.shop.svc.cluster.local` or `db-0.db.shop.svc`.
pub fn service_name(host: &str) -> Option<(&str, Option<&str>)> {
    let labels: Vec<_> = host.trim_end_matches('.').split('.').collect();
    match labels[..labels.iter().position(|label| *label == "svc").unwrap_or(labels.len())] {
        [service] => Some((service, None)),
        [service, namespace] => Some((service, Some(namespace))),
        [_, service, namespace] => Some((service, Some(namespace))),
        _ => None,
    }
}

/// What answers at each name and IP address.
#[derive(Debug, Clone, Default)]
pub struct Directory {
    services: HashMap<String, Vec<Entity>>,
    ips: HashMap<String, Entity>,
}

impl Directory {
    pub fn new(store: &Store, workloads: &[Workload]) -> Self {
        let mut directory = Self::default();
        for workload in workloads {
            // An address is reused once its pod has ended, and a node's is not the pod's own.
            let pods = workload.pods.iter().map(|(pod, _)| pod).filter(|pod| {
                matches!(pod.phase(), "Running" | "Pending") && pod.spec.host_network != Some(true)
            });
            let ips = pods.filter_map(|pod| pod.status.pod_ip.clone());
            directory.ips.extend(ips.map(|ip| (ip, workload.entity.clone())));
        }
        for node in store.all("Node").iter().filter_map(|node| node.as_node()) {
            for own in list(&node.status.addresses) {
                directory.ips.remove(&own.address);
            }
        }
        for service in store.all("Service").iter().filter_map(|service| service.as_service()) {
            directory
                .services
                .entry(service.name().to_owned())
                .or_default()
                .push(service.reference());
            directory
                .ips
                .extend(service.spec.cluster_ip.clone().map(|ip| (ip, service.reference())));
        }
        directory
    }

    /// The Services of that name, in any namespace.
    pub fn namesakes(&self, name: &str) -> &[Entity] {
        self.services.get(name).map_or(&[], Vec::as_slice)
    }

    /// Without a namespace, a short name resolves only if one namespace has it.
    pub fn resolve(&self, address: &str, from: Option<&str>) -> Option<&Entity> {
        let address = address.split_once("://").map_or(address, |url| url.1);
        let address = address.split('/').next()?.to_lowercase();
        let without_port = address.rsplit_once(':').filter(|_| address.parse::<IpAddr>().is_err());
        let host = without_port.map_or(address.as_str(), |(host, _)| host).trim_matches(['[', ']']);
        if host.parse::<IpAddr>().is_ok() {
            return self.ips.get(host);
        }
        let find = |name: &str, namespace: Option<&str>| match (self.namesakes(name), namespace) {
            ([only], _)
                if namespace.is_none() || (only.namespace.is_none() && namespace == from) =>
            {
                Some(only)
            }
            (all, _) => all.iter().find(|service| service.namespace.as_deref() == namespace),
        };
        let (name, namespace) = service_name(host)?;
        // `db-0.db` is a pod of the headless Service db.
        let of_pod = || find(namespace.filter(|service| name.starts_with(service))?, from);
        find(name, namespace.or(from)).or_else(of_pod)
    }
}
