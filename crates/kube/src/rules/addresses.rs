//! An address in a workload's environment leads to a Service and one of its ports, and the
//! workload's DNS settings can resolve it.

use std::net::IpAddr;

use cairn_core::finding::{Impact, Rule};
use serde_json::json;

use super::fault::{Fault, kubectl, names, patch, setting};
use crate::address::{Address, service_name};
use crate::object::{Object, Service};
use crate::state::{Call, State};
use crate::workload::Workload;
use crate::{Fields, list, pattern, text};

pub fn check(state: &State) -> Vec<Fault> {
    let faults = state.calls.iter().filter_map(|call| match call.service {
        Some(service) => wrong_port(call, service).or_else(|| resolver(call.caller, &call.address)),
        None => unknown_host(state, call),
    });
    faults.chain(cluster_dns(state)).collect()
}

fn fault(call: &Call, rule: Rule, why: String, right: Option<String>) -> Fault {
    let Call { caller, address, .. } = call;
    let variable = &address.variable;
    let statement = format!(
        "the environment variable {variable} of {} points to {address}, but {why}",
        caller.reference
    );
    let mut fault =
        caller.fault(rule, &format!("env {variable}"), address, statement).impact(Impact::Outage);
    let right = right.filter(|_| address.is_whole_value);
    let fix = match (&address.config_map, right) {
        (Some(map), Some(right)) => patch(map, "merge", &json!({ "data": { variable: right } })),
        (Some(map), None) => kubectl(&["edit"], map, &[]),
        (None, Some(right)) => caller.patch_container(
            &address.container,
            json!({ "env": [{ "name": variable, "value": right }] }),
        ),
        (None, None) => caller.edit(),
    };
    if let Some(map) = &address.config_map {
        fault.violation.setting = setting(map, variable, address);
        fault.shared = Some(fault.violation.setting.clone());
    }
    fault.fix(fix).latent_unless(caller.is_running())
}

fn wrong_port(call: &Call, service: Service) -> Option<Fault> {
    let (port, offered) = (call.address.port?, list(&service.spec.ports));
    // These resolve to other hosts' addresses, where any port may be open.
    let is_direct =
        text(&service.spec.cluster_ip) == "None" || text(&service.spec.type_) == "ExternalName";
    if is_direct || offered.iter().any(|own| own.port == port) {
        return None;
    }
    let (right, ports) = (
        format!("{}:{}", call.address.host, offered.first()?.port),
        names(offered.iter().map(|own| own.port)),
    );
    let fault = fault(
        call,
        Rule::Agrees,
        format!("{} has no port {port}, only {ports}", service.reference),
        Some(right),
    );
    Some(fault.conflict(&service.reference, "spec.ports", ports))
}

/// Software often ships with the address of an optional part that is not installed. A name that
/// does not resolve is therefore harmful only where something shows which Service was meant.
fn unknown_host(state: &State, call: &Call) -> Option<Fault> {
    let Call { caller, address, .. } = call;
    let (store, host) = (state.store, address.host.as_str());
    let by_variable =
        named_by_variable(state, call).filter(|service| service.name() != caller.name());
    if host == "localhost" || host.parse::<IpAddr>().is_ok() {
        let declares = |port| {
            caller.spec().is_some_and(|spec| {
                spec.containers.len() > 1
                    || spec.containers.iter().any(|own| {
                        super::probes::probed_ports(own).any(|own| own == port)
                            || list(&own.ports).iter().any(|own| own.container_port == port)
                    })
            })
        };
        let is_local = host == "localhost" || host.starts_with("127.");
        let meant =
            by_variable.filter(|_| is_local && address.port.is_some_and(|port| !declares(port)))?;
        let right = address.port.map(|port| format!("{}:{port}", meant.name()));
        return Some(fault(
            call,
            Rule::Resolves,
            format!("nothing in its pod serves that port; {} does", meant.reference),
            right,
        ));
    }
    let (name, namespace) = service_name(host)?;
    // Two labels may as well be a public domain.
    let is_internal = namespace.is_none_or(|namespace| {
        host.contains(".svc")
            || (host.split('.').count() == 2 && !state.within(Some(namespace)).is_empty())
    });
    let namespace = namespace.or(caller.namespace());
    let is_aliased = caller.complete_spec().is_some_and(|spec| {
        list(&spec.host_aliases)
            .iter()
            .any(|alias| list(&alias.hostnames).iter().any(|own| own == host))
    });
    let knows_namespace = store.is_listed("Service", namespace);
    let at_home = store.get("Service", caller.namespace(), name);
    if !is_internal || is_aliased || !(knows_namespace || at_home.is_some()) {
        return None;
    }
    let elsewhere =
        at_home.or(state.directory.namesakes(name).first().and_then(|service| store.find(service)));
    let meant = store.similar("Service", namespace, name).or(by_variable).or(elsewhere);
    let undeployed =
        store.undeployed.iter().any(|object| object.kind() == "Service" && object.name() == name);
    let unexposed = state
        .workload(namespace, name)
        .filter(|workload| workload.is_running() && workload.entity != caller.entity);
    if knows_namespace && (undeployed || unexposed.is_some()) {
        let service = cairn_core::entity::Entity::object("Service", namespace, name);
        let statement = format!(
            "{service} does not exist, although {} calls {address} (environment variable {})",
            caller.reference, address.variable
        );
        let entity = unexposed.map_or(service.clone(), |workload| workload.entity.clone());
        let fault = Fault::new(
            Rule::Resolves,
            entity,
            setting(&service, "metadata.name", "absent"),
            statement,
        )
        .affects([caller.entity.clone()]);
        return Some(
            fault
                .impact(Impact::Outage)
                .latent_unless(caller.is_running())
                .fix(unexposed.and_then(|own| kubectl(&["expose"], &own.reference, &[]))),
        );
    }
    let place =
        |service: &Object| match service.namespace().filter(|own| Some(*own) != caller.namespace())
        {
            Some(own) => format!("{}.{own}", service.name()),
            None => service.name().to_owned(),
        };
    let right = meant.map(|meant| Address { host: place(meant), ..address.clone() }.to_string());
    let missing = if knows_namespace {
        "no Service of that name exists"
    } else {
        "no such Service was captured"
    };
    let why = format!(
        "{missing}{}",
        meant.map(|meant| format!("; the Service is {}", place(meant))).unwrap_or_default()
    );
    let is_plain = knows_namespace
        && (meant.is_some_and(|meant| meant.namespace() == caller.namespace())
            || (meant.is_some() && caller.is_failing()));
    Some(fault(call, Rule::Resolves, why, right).latent_unless(is_plain))
}

/// The Service that a variable is named after: `CART_SERVICE_ADDR` and `cartservice` or `cart`.
fn named_by_variable<'a>(state: &State<'a>, call: &Call) -> Option<&'a Object> {
    let variable = call.address.variable.to_lowercase();
    let stem = pattern!("_(addr|address|host|url|uri|endpoint)$").replace(&variable, "");
    let spellings = [
        stem.replace('_', ""),
        stem.replace('_', "-"),
        stem.trim_end_matches("_service").replace('_', "-"),
    ];
    spellings.iter().find_map(|name| state.store.get("Service", call.caller.namespace(), name))
}

/// Only the cluster's DNS knows the names of Services.
fn resolver(caller: &Workload, address: &Address) -> Option<Fault> {
    let spec = caller.complete_spec().filter(|_| address.host.parse::<IpAddr>().is_err())?;
    let servers = spec.dns_config.as_ref().map_or(&[][..], |config| list(&config.nameservers));
    let is_private = |server: &String| {
        server
            .parse::<std::net::Ipv4Addr>()
            .map_or(true, |ip| ip.is_private() || ip.is_link_local() || ip.octets()[0] == 100)
    };
    let (policy, resolver) = match text(&spec.dns_policy) {
        "Default" => ("Default", "its node's resolver".to_owned()),
        "None" if !servers.iter().any(is_private) => {
            ("None", format!("the nameserver {}", names(servers)))
        }
        "" | "ClusterFirst" if spec.host_network == Some(true) => {
            ("ClusterFirst with hostNetwork", "its node's resolver".to_owned())
        }
        _ => return None,
    };
    let statement = format!(
        "{} has the dnsPolicy {policy}, so it asks {resolver} and not cluster DNS, and cannot resolve the Service name {}",
        caller.reference, address.host
    );
    let right =
        if spec.host_network == Some(true) { "ClusterFirstWithHostNet" } else { "ClusterFirst" };
    let fault = caller
        .fault(Rule::Resolves, "dnsPolicy", policy, statement)
        .fix(caller.patch_pod(json!({ "dnsPolicy": right })));
    Some(fault.impact(Impact::Outage).latent_unless(caller.is_running()))
}

/// CoreDNS answers for Services through its `kubernetes` plugin, unless a template answers first.
fn cluster_dns(state: &State) -> Option<Fault> {
    let map = state.store.get("ConfigMap", Some("kube-system"), "coredns")?;
    let corefile = map.field("/data/Corefile").text();
    let overridden = pattern!(
        r"(?m)^\s*template [^{]*?(\S*cluster\.local)\S* *\{[^}]*rcode (NXDOMAIN|SERVFAIL|REFUSED)"
    )
    .captures(corefile);
    let why = match overridden {
        Some(found) => format!("answers {} for {}", &found[2], &found[1]),
        None if corefile.is_empty()
            || pattern!(r"(?m)^\s*(kubernetes|import)\b").is_match(corefile) =>
        {
            return None;
        }
        None => "has no kubernetes plugin".into(),
    };
    let statement = format!(
        "the Corefile in {} {why}, so cluster DNS does not resolve those Service names",
        map.reference
    );
    let callers = state
        .calls
        .iter()
        .filter(|call| call.service.is_some())
        .map(|call| call.caller.entity.clone());
    Some(
        map.fault(Rule::Resolves, "Corefile", why, statement)
            .impact(Impact::Outage)
            .latent_unless(map.is_live())
            .platform()
            .affects(callers)
            .fix(map.edit()),
    )
}
