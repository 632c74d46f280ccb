//! The simulation as the files that an engineer would collect: logs, an access log, an OTLP file
//! export, Prometheus replies and `kubectl get events -o json`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::simulation::{AccessLine, Event, Signals, Simulation, Span};
use super::world::{GATEWAY, SECOND};
use super::{metrics, runtime};

/// Contents by relative path.
pub type Files = BTreeMap<String, String>;

/// How often a service's exporter sends its spans.
const EXPORT_PERIOD: f64 = 10.0 * SECOND;

pub fn render(mut sim: Simulation) -> Files {
    sim.lines.retain(|line| {
        let partial = sim.partial_logs.iter().find(|(service, _)| *service == line.service);
        partial.map_or(0.0..sim.end, |(_, kept)| kept.clone()).contains(&line.at)
    });
    sim.lines.sort_by(|a, b| a.at.total_cmp(&b.at));
    sim.access_log.sort_by(|a, b| a.at.total_cmp(&b.at));
    sim.events.retain(|event| event.at < sim.end);
    sim.events.sort_by(|a, b| a.at.total_cmp(&b.at));

    let mut files = logs(&sim);
    if sim.signals == Signals::All {
        files.insert("traces.jsonl".to_owned(), traces(&sim));
    }
    if sim.signals != Signals::Logs {
        let items: Vec<_> = sim.events.iter().map(|item| event(&sim, item)).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        files.insert("events.json".to_owned(), format!("{list:#}\n"));
        for (name, reply) in metrics::replies(&mut sim) {
            files.insert(format!("metrics/{name}.json"), format!("{reply}\n"));
        }
    }
    files
}

fn logs(sim: &Simulation) -> Files {
    let mut files = Files::new();
    for line in &sim.lines {
        let service = &sim.world.services[line.service];
        let path = format!("logs/{}.{}", service.name, service.runtime.extension());
        let (time, pod) = (sim.world.time(line.at), sim.pod(line.service, line.at));
        files.entry(path).or_default().extend([&runtime::format(line, time, service, pod), "\n"]);
    }
    let access = sim.access_log.iter().map(|visit| access_line(sim, visit)).collect();
    files.insert(format!("logs/{}.access.log", sim.world.services[GATEWAY].name), access);
    files
}

/// The combined format, with the tenant as the user and the seconds taken at the end.
fn access_line(sim: &Simulation, visit: &AccessLine) -> String {
    let AccessLine { client, tenant, request, status, bytes, .. } = visit;
    let time = sim.world.time(visit.at).strftime("%d/%b/%Y:%T +0000");
    format!(
        "{client} - {tenant} [{time}] \"{request} HTTP/1.1\" {status} {bytes} \"-\" \"shop-web/4.2\" {:.3}\n",
        visit.took / SECOND
    )
}

/// One export request on each line.
fn traces(sim: &Simulation) -> String {
    let mut batches: BTreeMap<_, Vec<Value>> = BTreeMap::new();
    for item in &sim.spans {
        let service = sim.world.services[item.service].name.as_str();
        let key = (
            (item.during.end / EXPORT_PERIOD) as u32,
            service,
            sim.pod(item.service, item.during.start),
        );
        batches.entry(key).or_default().push(span(sim, item));
    }
    let request = |((_, service, pod), spans)| {
        let attributes = [attribute("service.name", service), attribute("k8s.pod.name", pod)];
        let mut request = json!({"resourceSpans": [{"resource": {"attributes": attributes}, "scopeSpans": [{}]}]});
        request["resourceSpans"][0]["scopeSpans"][0]["spans"] = Value::Array(spans);
        format!("{request}\n")
    };
    batches.into_iter().map(request).collect()
}

fn span(sim: &Simulation, span: &Span) -> Value {
    let mut attributes: Vec<_> =
        span.attributes.iter().map(|(key, value)| attribute(key, value)).collect();
    attributes.extend(span.status.map(
        |status| json!({"key": "http.response.status_code", "value": {"intValue": status.to_string()}}),
    ));
    attributes.extend(span.error.as_ref().map(|error| attribute("error.type", error.short_kind())));
    let nanos = |at| sim.world.time(at).as_nanosecond().to_string();
    let mut value = json!({
        "traceId": format!("{:032x}", span.context.trace),
        "spanId": format!("{:016x}", span.context.span),
        "parentSpanId": span.parent.map(|id| format!("{id:016x}")).unwrap_or_default(),
        "name": span.name,
        "kind": if span.served { 2 } else { 3 },
        "startTimeUnixNano": nanos(span.during.start),
        "endTimeUnixNano": nanos(span.during.end),
        "status": span.error.as_ref().map_or(json!({}), |error| json!({"code": 2, "message": error.message})),
    });
    value["attributes"] = Value::Array(attributes);
    value
}

fn attribute(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

fn event(sim: &Simulation, event: &Event) -> Value {
    let time = sim.world.time(event.at);
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": format!("{}.{:x}", event.object, time.as_nanosecond()), "namespace": "shop"},
        "involvedObject": {"kind": event.kind, "name": event.object, "namespace": "shop"},
        "type": if matches!(event.reason, "Unhealthy" | "OOMKilled") { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": event.message,
        "source": {"component": if event.kind == "Pod" { "kubelet" } else { "deployment-controller" }},
        "count": 1,
        "firstTimestamp": format!("{time:.0}"),
        "lastTimestamp": format!("{time:.0}"),
    })
}
