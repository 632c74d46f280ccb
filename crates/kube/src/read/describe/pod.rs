//! A described pod, and the pod template of a controller.

use serde_json::{Value, json};

use super::block::{Block, Outline};
use crate::pattern;
use crate::read::printed::{self, number, present};

pub fn pod(outline: &Outline, _: &[&str]) -> Value {
    let statuses =
        |key| outline.under(key).0.iter().filter_map(container_status).collect::<Vec<_>>();
    let phase = outline.text("Status");
    json!({
        "spec": spec(outline),
        "status": {
            "phase": if phase.starts_with("Terminating") { "Running" } else { phase },
            "reason": outline.get("Reason"),
            "message": outline.get("Message"),
            "podIP": outline.get("IP"),
            "conditions": outline.conditions(),
            "initContainerStatuses": statuses("Init Containers"),
            "containerStatuses": statuses("Containers"),
        },
    })
}

pub fn template(controller: &Outline) -> Value {
    let outline = controller.under("Pod Template");
    json!({ "metadata": { "labels": outline.labels("Labels") }, "spec": spec(&outline) })
}

fn spec(outline: &Outline) -> Value {
    let containers = |key| outline.under(key).0.iter().map(container).collect::<Vec<_>>();
    let gates = outline.block("SchedulingGates").items().flat_map(|gates| gates.split(','));
    let readiness_gates = outline.block("Readiness Gates").table().into_iter();
    let spread = outline.block("Topology Spread Constraints").items().filter_map(|line| {
        let found = pattern!(r"^(\S+):(\w+) when max skew (\d+)").captures(line)?;
        Some(json!({ "topologyKey": &found[1], "whenUnsatisfiable": &found[2], "maxSkew": number(&found[3]) }))
    });
    json!({
        "nodeName": outline.get("Node").and_then(|node| present(node.split('/').next()?)),
        "serviceAccountName": outline.get("Service Account"),
        "priorityClassName": outline.get("Priority Class Name"),
        "runtimeClassName": outline.get("Runtime Class Name"),
        "initContainers": containers("Init Containers"),
        "containers": containers("Containers"),
        "volumes": outline.under("Volumes").0.iter().map(volume).collect::<Vec<_>>(),
        "nodeSelector": outline.labels("Node-Selectors"),
        "tolerations": outline.block("Tolerations").items().map(toleration).collect::<Vec<_>>(),
        "schedulingGates": gates.map(|name| json!({ "name": name.trim() })).collect::<Vec<_>>(),
        "readinessGates": readiness_gates.filter_map(|row| Some(json!({ "conditionType": row.first()?.1 }))).collect::<Vec<_>>(),
        "topologySpreadConstraints": Some(spread.collect::<Vec<_>>()).filter(|all| !all.is_empty()),
    })
}

/// `key=value:Effect`, which is also how a taint is printed, and then `op=Exists for 300s`.
pub fn toleration(line: &str) -> Value {
    let term = line.split(' ').next().filter(|term| *term != "op=Exists").unwrap_or_default();
    let (pair, effect) = term.split_once(':').unwrap_or((term, ""));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let operator = line.contains("op=Exists").then_some("Exists");
    json!({ "key": present(key), "value": present(value), "effect": present(effect), "operator": operator })
}

fn container(block: &Block) -> Value {
    let outline = block.outline();
    let listed = |one, many| {
        outline.get(one).or(outline.get(many)).into_iter().flat_map(|all| all.split(", "))
    };
    let mut host_ports = listed("Host Port", "Host Ports");
    let ports = listed("Port", "Ports").map(|port| {
        let mut parts = port.split(['/', ' ', '(', ')']).skip(1).filter_map(present);
        let host_port = host_ports.next().and_then(number).filter(|&port| port > 0);
        json!({ "containerPort": number(port), "protocol": parts.next(), "name": parts.next(), "hostPort": host_port })
    });
    let sources = outline.block("Environment Variables from").items().filter_map(|line| {
        let mut words = line.split_whitespace();
        let source = json!({ "name": words.next()?, "optional": line.ends_with("true") });
        Some(if words.next()? == "Secret" {
            json!({ "secretRef": source })
        } else {
            json!({ "configMapRef": source })
        })
    });
    let mounts = outline.block("Mounts").items().filter_map(|line| {
        let (path, rest) = line.split_once(" from ")?;
        Some(json!({ "mountPath": path, "name": rest.split(' ').next(), "readOnly": rest.contains("(ro").then_some(true) }))
    });
    json!({
        "name": block.key,
        "image": outline.get("Image"),
        "ports": ports.collect::<Vec<_>>(),
        "command": outline.block("Command").items().collect::<Vec<_>>(),
        "args": outline.block("Args").items().collect::<Vec<_>>(),
        "resources": { "limits": outline.map("Limits"), "requests": outline.map("Requests") },
        "livenessProbe": probe(&outline.block("Liveness")),
        "readinessProbe": probe(&outline.block("Readiness")),
        "startupProbe": probe(&outline.block("Startup")),
        "envFrom": sources.collect::<Vec<_>>(),
        "env": outline.under("Environment").0.iter().map(variable).collect::<Vec<_>>(),
        "volumeMounts": mounts.collect::<Vec<_>>(),
    })
}

fn variable(block: &Block) -> Value {
    let reference = pattern!(r"^<set to the key '(.*)' (?:in|of) (secret|config map) '(.*)'>");
    let Some(found) = reference.captures(block.value) else {
        return json!({ "name": block.key, "value": block.value });
    };
    let source = if &found[2] == "secret" { "secretKeyRef" } else { "configMapKeyRef" };
    let key =
        json!({ "key": &found[1], "name": &found[3], "optional": block.value.ends_with("true") });
    json!({ "name": block.key, "valueFrom": { source: key } })
}

fn probe(block: &Block) -> Option<Value> {
    let text = block.items().collect::<Vec<_>>().join(" ");
    let (action, timing) = text.rsplit_once(" delay=")?;
    let mut timing = timing.split('=').map(number);
    let mut probe = json!({
        "initialDelaySeconds": timing.next()?,
        "timeoutSeconds": timing.next()?,
        "periodSeconds": timing.next()?,
        "successThreshold": timing.next()?,
        "failureThreshold": timing.next()?,
    });
    let (handler, target) = action.split_once(' ')?;
    let port = || Some(printed::port(target.split_whitespace().next()?.rsplit(':').next()?));
    match handler {
        "exec" => probe["exec"] = json!({ "command": [target.trim_matches(['[', ']'])] }),
        "tcp-socket" => probe["tcpSocket"] = json!({ "port": port()? }),
        "grpc" => probe["grpc"] = json!({ "port": port()? }),
        _ => {
            let url = pattern!(r"^(\w+)://[^:/]*:([\w-]+)(\S*)").captures(target)?;
            probe["httpGet"] = json!({ "scheme": url[1].to_uppercase(), "port": printed::port(&url[2]), "path": &url[3] });
        }
    }
    Some(probe)
}

fn container_status(block: &Block) -> Option<Value> {
    let outline = block.outline();
    let state = |key| {
        let (name, details) = (outline.get(key)?.to_lowercase(), outline.under(key));
        let message = details.block("Message").items().collect::<Vec<_>>().join(" ");
        Some(json!({ name: {
            "reason": details.get("Reason"),
            "message": present(&message),
            "exitCode": details.number("Exit Code"),
            "startedAt": details.time("Started"),
            "finishedAt": details.time("Finished"),
        } }))
    };
    Some(json!({
        "name": block.key,
        "state": state("State")?,
        "lastState": state("Last State"),
        "ready": outline.is_true("Ready"),
        "restartCount": outline.number("Restart Count"),
    }))
}

fn volume(block: &Block) -> Value {
    let outline = block.outline();
    let optional = outline.is_true("Optional");
    let (source, fields) = match outline.text("Type").split(' ').next().unwrap_or_default() {
        "PersistentVolumeClaim" => {
            ("persistentVolumeClaim", json!({ "claimName": outline.get("ClaimName") }))
        }
        "ConfigMap" => ("configMap", json!({ "name": outline.get("Name"), "optional": optional })),
        "Secret" => {
            ("secret", json!({ "secretName": outline.get("SecretName"), "optional": optional }))
        }
        "HostPath" => (
            "hostPath",
            json!({ "path": outline.get("Path"), "type": outline.get("HostPathType") }),
        ),
        "EmptyDir" => ("emptyDir", json!({ "sizeLimit": outline.get("SizeLimit") })),
        _ => return json!({ "name": block.key }),
    };
    json!({ "name": block.key, source: fields })
}
