//! Alerts, as Alertmanager, Grafana and PagerDuty send them. One sets the question, the service and
//! the time of an investigation.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::backend::Backend;
use super::fetch_result::FetchResult;
use super::http::{Connection, Failure, setup};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::read::structured;

/// Alerts that always fire, to show that alerting works.
const HEARTBEATS: [&str; 3] = ["Watchdog", "DeadMansSwitch", "InfoInhibitor"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Alert {
    pub name: String,
    pub summary: String,
    pub service: Option<String>,
    pub severity: Option<String>,
    pub started: Option<Timestamp>,
    /// It is resolved or pending.
    pub inactive: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}; give the JSON body of an Alertmanager, Grafana or PagerDuty webhook")]
pub struct NotAnAlert(String);

impl Alert {
    /// The alerts of a payload. The first is the one to start from: firing, severe and early.
    pub fn parse(payload: &str) -> Result<Vec<Self>, NotAnAlert> {
        let payload = serde_json::from_str(payload)
            .map_err(|error| NotAnAlert(format!("it is not JSON ({error})")))?;
        let alerts = Self::all_in(&payload);
        if alerts.is_empty() { Err(NotAnAlert("it holds no alert".to_owned())) } else { Ok(alerts) }
    }

    fn all_in(payload: &Value) -> Vec<Self> {
        let lists = [
            payload,
            &payload["alerts"],
            &payload["data"]["alerts"],
            &payload["messages"],
            &payload["incidents"],
        ];
        let items = lists
            .into_iter()
            .find_map(Value::as_array)
            .map_or(std::slice::from_ref(payload), Vec::as_slice);
        let one =
            |item| labelled(item).or_else(|| pagerduty(item)).or_else(|| legacy_grafana(item));
        let mut alerts: Vec<_> = items.iter().filter_map(one).collect();
        alerts.sort_by_key(|alert| (alert.inactive, alert.urgency(), alert.started));
        alerts
    }

    /// Lower is more urgent.
    fn urgency(&self) -> u8 {
        match self.severity.as_deref().map(str::to_ascii_lowercase).as_deref() {
            Some("critical" | "page" | "high" | "error") => 0,
            Some("info" | "none" | "low") => 2,
            _ => 1,
        }
    }

    pub fn question(&self) -> String {
        let place =
            self.service.as_ref().map(|service| format!(" on {service}")).unwrap_or_default();
        let summary =
            if self.summary.is_empty() { String::new() } else { format!(": {}", self.summary) };
        format!("Why did {} fire{place}{}?", self.name, summary.trim_end_matches(['.', '?']))
    }
}

/// A payload is outside text that ends up on the screen and in a question.
fn line(value: &Value) -> Option<String> {
    value.as_str().map(|text| text::one_line(text, 300)).filter(|text| !text.is_empty())
}

/// Alertmanager writes the year 1 for a time that it does not have.
fn time(value: &Value) -> Option<Timestamp> {
    cairn_telemetry::time::parse(value.as_str()?)
        .map(Timestamp::from)
        .filter(|&time| time > Timestamp::UNIX_EPOCH)
}

fn service(labels: &Value) -> Option<String> {
    let labels =
        labels.as_object()?.iter().filter_map(|(key, value)| Some((&**key, value.as_str()?)));
    line(&structured::service_of(labels).into())
}

/// Alertmanager's webhook and API, Grafana's webhook, and Prometheus's own list.
fn labelled(item: &Value) -> Option<Alert> {
    let (labels, notes) = (&item["labels"], &item["annotations"]);
    Some(Alert {
        name: line(&labels["alertname"])?,
        summary: ["summary", "description", "message"]
            .iter()
            .find_map(|key| line(&notes[key]))
            .unwrap_or_default(),
        service: service(labels),
        severity: line(&labels["severity"]),
        started: time(&item["startsAt"]).or(time(&item["activeAt"])),
        inactive: item["status"] == "resolved" || item["state"] == "pending",
    })
}

/// Webhooks v3 and v2, an incident from the REST API, and an event for the Events API.
fn pagerduty(item: &Value) -> Option<Alert> {
    let places = [
        &item["event"]["data"]["incident"],
        &item["event"]["data"],
        &item["incident"],
        &item["payload"],
        item,
    ];
    let incident = places.into_iter().find(|place| place.is_object())?;
    let is_incident = ["service", "source", "html_url"].iter().any(|key| !incident[key].is_null());
    let service = &incident["service"];
    Some(Alert {
        name: line(&incident["title"])
            .or_else(|| line(&incident["summary"]))
            .filter(|_| is_incident)?,
        summary: String::new(),
        service: [&service["name"], &service["summary"], &incident["component"]]
            .into_iter()
            .find_map(line),
        severity: line(&incident["urgency"]).or_else(|| line(&incident["severity"])),
        started: [&incident["created_at"], &incident["timestamp"], &item["event"]["occurred_at"]]
            .into_iter()
            .find_map(time),
        inactive: incident["status"] == "resolved",
    })
}

/// Grafana's alerting before version 9, which sends no time.
fn legacy_grafana(item: &Value) -> Option<Alert> {
    Some(Alert {
        name: line(&item["ruleName"])?,
        summary: line(&item["message"]).unwrap_or_default(),
        service: service(&item["tags"]).or_else(|| service(&item["evalMatches"][0]["tags"])),
        severity: line(&item["tags"]["severity"]),
        started: None,
        inactive: item["state"] == "ok",
    })
}

/// An Alertmanager source has no keys of its own.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Settings {}

#[async_trait]
impl Backend for Settings {
    fn keys(&self) -> &'static [&'static str] {
        &[]
    }

    async fn fetch(
        &self,
        _: &Connection,
        _: TimeRange,
        _: &mut FetchResult,
    ) -> Result<(), Failure> {
        Err(setup("holds alerts and no telemetry"))
    }

    async fn check(&self, connection: &Connection, _: TimeRange) -> Result<String, Failure> {
        Ok(text::plural(firing(connection).await?.len() as u64, "firing alert"))
    }
}

/// What an Alertmanager would page for now, most urgent first and then the newest.
pub(super) async fn firing(connection: &Connection) -> Result<Vec<Alert>, Failure> {
    let parameters = [("silenced", "false".to_owned()), ("inhibited", "false".to_owned())];
    let reply: Vec<Value> = connection.open()?.get(&["api", "v2", "alerts"], &parameters).await?;
    let mut alerts = Alert::all_in(&reply.into());
    alerts.retain(|alert| !HEARTBEATS.contains(&&*alert.name));
    alerts.sort_by_key(|alert| (alert.urgency(), std::cmp::Reverse(alert.started)));
    Ok(alerts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    const T: &str = "2024-05-06T07:08:09Z";

    fn first(payload: &Value) -> (String, Option<String>) {
        let alert = Alert::parse(&payload.to_string()).unwrap().remove(0);
        (alert.question(), alert.started.map(|time| time.to_string()))
    }

    #[test]
    fn every_sender_gives_a_question_a_service_and_a_time() {
        let alert = json!({"labels": {"alertname": "Slow", "pod": "cart-0", "job": "kubelet"}, "startsAt": "2024-05-06T09:08:09+02:00"});
        let incident = json!({"title": "Slow", "service": {"summary": "cart"}, "created_at": T});
        for payload in [
            json!({"version": "4", "alerts": [alert]}),
            json!([alert]),
            json!({"event": {"occurred_at": "2025-01-01T00:00:00Z", "data": incident}}),
            json!({"messages": [{"event": "incident.trigger", "incident": incident}]}),
            json!({"payload": {"summary": "Slow", "source": "h", "component": "cart", "timestamp": T}}),
        ] {
            assert_eq!(
                first(&payload),
                ("Why did Slow fire on cart?".into(), Some(T.into())),
                "{payload}"
            );
        }
        let legacy =
            json!({"ruleName": "Slow", "message": "p99 is\n3 s.", "tags": {"service": "cart"}});
        assert_eq!(first(&legacy), ("Why did Slow fire on cart: p99 is 3 s?".into(), None));
    }

    #[test]
    fn a_group_starts_from_its_earliest_severe_alert_that_still_fires() {
        let alert = |name: &str, status: &str, severity: &str, hour: u8| {
            json!({"status": status, "labels": {"alertname": name, "severity": severity},
                   "startsAt": format!("2024-05-06T0{hour}:00:00Z")})
        };
        let alerts = [
            alert("Over", "resolved", "critical", 1),
            alert("Mild", "firing", "warning", 2),
            alert("Later", "firing", "critical", 4),
            alert("First", "firing", "critical", 3),
        ];
        assert_eq!(first(&json!({"alerts": alerts})).0, "Why did First fire?");
    }

    #[test]
    fn other_json_is_no_alert() {
        for payload in ["{\"title\": \"a book\"}", "[]", "7", "<html>"] {
            assert!(Alert::parse(payload).is_err(), "{payload}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

        #[test]
        fn no_alert_is_lost_and_the_first_fires_if_any_does(
            alerts in prop::collection::vec(
                ("A(?s:.){0,12}", "firing|resolved|pending", "critical|warning|info|", "\\PC{0,6}|2024-05-0[1-9]T00:00:00Z"),
                1..6,
            ),
        ) {
            let alert = |(name, state, severity, time): &(String, String, String, String)| {
                let key = if state == "pending" { "state" } else { "status" };
                json!({key: state, "labels": {"alertname": name, "severity": severity}, "startsAt": time})
            };
            let payload = json!({"alerts": alerts.iter().map(alert).collect::<Value>()});
            let parsed = Alert::parse(&payload.to_string()).unwrap();
            prop_assert_eq!(parsed.len(), alerts.len());
            prop_assert_eq!(!parsed[0].inactive, alerts.iter().any(|alert| alert.1 == "firing"));
            prop_assert!(parsed.iter().all(|alert| !alert.question().contains(char::is_control)));
        }
    }
}
