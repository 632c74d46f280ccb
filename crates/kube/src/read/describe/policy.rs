//! Described configuration, identities and limits.

use serde_json::{Map, Value, json};

use super::block::Outline;
use crate::read::printed::{self, number, present};

fn after<'l>(lines: &'l [&'l str], marker: &str) -> &'l [&'l str] {
    lines.iter().position(|line| line.starts_with(marker)).map_or(&[], |at| &lines[at + 1..])
}

pub fn secret(outline: &Outline, lines: &[&str]) -> Value {
    let keys = after(lines, "====").iter().filter_map(|line| line.split_once(':'));
    let keys: Map<_, _> = keys.map(|(key, _)| (key.to_owned(), "".into())).collect();
    json!({ "type": outline.get("Type"), "data": keys })
}

/// Each key is underlined with `----`, and its text runs to the next.
pub fn config_map(_: &Outline, lines: &[&str]) -> Value {
    let lines = after(lines, "====");
    let end = lines.iter().rposition(|line| *line == "BinaryData");
    let end =
        end.or(lines.iter().rposition(|line| line.starts_with("Events:"))).unwrap_or(lines.len());
    let is_key = |&at: &usize| lines[at].ends_with(':') && at + 1 < end && lines[at + 1] == "----";
    let starts: Vec<_> = (0..end).filter(is_key).chain([end]).collect();
    let data = starts.windows(2).map(|pair| {
        let value = lines[pair[0] + 2..pair[1]].join("\n");
        (lines[pair[0]].trim_end_matches(':').to_owned(), value.trim_end().into())
    });
    let binary = lines[end..]
        .iter()
        .filter(|line| line.ends_with(" bytes"))
        .filter_map(|line| line.split_once(':'));
    let binary: Map<_, _> = binary.map(|(key, _)| (key.to_owned(), "".into())).collect();
    json!({ "data": data.collect::<Map<_, _>>(), "binaryData": binary })
}

pub fn service_account(outline: &Outline, _: &[&str]) -> Value {
    let secrets = outline.block("Image pull secrets").items();
    json!({ "imagePullSecrets": secrets.map(|line| json!({ "name": line.split(' ').next() })).collect::<Vec<_>>() })
}

pub fn namespace(outline: &Outline, _: &[&str]) -> Value {
    json!({ "status": { "phase": outline.get("Status"), "conditions": outline.conditions() } })
}

pub fn quota(outline: &Outline, lines: &[&str]) -> Value {
    let (mut used, mut hard) = (Map::new(), Map::new());
    for line in after(lines, "--------") {
        if let [resource, taken, limit] = line.split_whitespace().collect::<Vec<_>>()[..] {
            used.insert(resource.to_owned(), taken.into());
            hard.insert(resource.to_owned(), limit.into());
        }
    }
    let scopes = outline.get("Scopes").map(|scopes| scopes.split(", ").collect::<Vec<_>>());
    json!({ "spec": { "hard": hard, "scopes": scopes }, "status": { "used": used } })
}

pub fn limit_range(_: &Outline, lines: &[&str]) -> Value {
    let limits = after(lines, "----").iter().filter_map(|line| {
        let mut cells = line.split_whitespace();
        let (mut limit, resource) = (json!({ "type": cells.next()? }), cells.next()?);
        let columns = ["min", "max", "defaultRequest", "default", "maxLimitRequestRatio"];
        for (column, cell) in columns.into_iter().zip(cells).filter(|(_, cell)| *cell != "-") {
            limit[column] = json!({ resource: cell });
        }
        Some(limit)
    });
    json!({ "spec": { "limits": limits.collect::<Vec<_>>() } })
}

pub fn autoscaler(outline: &Outline, _: &[&str]) -> Value {
    let pods = outline.0.iter().find(|block| block.key.ends_with(" pods"));
    json!({
        "spec": {
            "scaleTargetRef": printed::object_reference(outline.text("Reference")),
            "minReplicas": outline.number("Min replicas"),
            "maxReplicas": outline.number("Max replicas"),
        },
        "status": {
            "currentReplicas": pods.and_then(|pods| number(pods.value)),
            "targets": outline.block("Metrics").items().skip(1).collect::<Vec<_>>().join("; "),
            "conditions": outline.conditions(),
        },
    })
}

pub fn disruption_budget(outline: &Outline, _: &[&str]) -> Value {
    let status = outline.under("Status");
    json!({
        "spec": {
            "minAvailable": outline.get("Min available").map(printed::port),
            "maxUnavailable": outline.get("Max unavailable").map(printed::port),
            "selector": printed::selector(outline.text("Selector")),
        },
        "status": {
            "disruptionsAllowed": status.number("Allowed disruptions"),
            "currentHealthy": status.number("Current"),
            "desiredHealthy": status.number("Desired"),
            "expectedPods": status.number("Total"),
        },
    })
}

pub fn role(outline: &Outline, _: &[&str]) -> Value {
    let rules = outline.block("PolicyRule").table().into_iter().filter_map(|row| {
        let verbs = row.last()?.1.split(['[', ']', ' ']).filter_map(present);
        Some(json!({ "resources": [row.first()?.1], "verbs": verbs.collect::<Vec<_>>() }))
    });
    json!({ "rules": rules.collect::<Vec<_>>() })
}

pub fn binding(outline: &Outline, _: &[&str]) -> Value {
    let subjects = outline.block("Subjects").table().into_iter().map(|row| {
        let cells =
            row.into_iter().map(|(column, cell)| (column.to_lowercase(), present(cell).into()));
        Value::Object(cells.collect())
    });
    let role = outline.under("Role");
    json!({ "roleRef": { "kind": role.get("Kind"), "name": role.get("Name") }, "subjects": subjects.collect::<Vec<_>>() })
}
