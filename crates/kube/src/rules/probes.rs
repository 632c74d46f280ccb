//! Each probe asks at the port, in the protocol and at the path that its container serves, and
//! gives it time to start. A probe that is set up well and fails is a symptom, not a cause.

use cairn_core::finding::Rule;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use super::fault::{Fault, names};
use crate::object::{Event, Pod};
use crate::pod::{self, Health, REPEATED};
use crate::state::State;
use crate::workload::Workload;
use crate::{list, pattern, text};

/// The window of a probe with the API's defaults. One that is shorter was tuned to be.
const DEFAULT_WINDOW_SECONDS: u64 = 30;
/// A kill this recent is part of a loop, even if the container is ready between kills.
const RECENT_SECONDS: u64 = 180;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Startup,
    Liveness,
    Readiness,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Startup, Self::Liveness, Self::Readiness];

    fn name(self) -> &'static str {
        match self {
            Self::Startup => "startup",
            Self::Liveness => "liveness",
            Self::Readiness => "readiness",
        }
    }

    fn of(self, container: &Container) -> Option<&Probe> {
        match self {
            Self::Startup => container.startup_probe.as_ref(),
            Self::Liveness => container.liveness_probe.as_ref(),
            Self::Readiness => container.readiness_probe.as_ref(),
        }
    }
}

/// The name of a probe's handler in the API, and its port.
fn target(probe: &Probe) -> Option<(&'static str, IntOrString)> {
    let http = probe.http_get.as_ref().map(|get| ("httpGet", get.port.clone()));
    let tcp = probe.tcp_socket.as_ref().map(|socket| ("tcpSocket", socket.port.clone()));
    http.or(tcp).or(probe.grpc.as_ref().map(|grpc| ("grpc", IntOrString::Int(grpc.port))))
}

pub fn port_number(container: &Container, port: &IntOrString) -> Option<i32> {
    match port {
        IntOrString::Int(number) => Some(*number),
        IntOrString::String(name) => list(&container.ports)
            .iter()
            .find(|port| text(&port.name) == name)
            .map(|port| port.container_port),
    }
}

pub fn probed_ports(container: &Container) -> impl Iterator<Item = i32> {
    Kind::ALL.into_iter().filter_map(|kind| port_number(container, &target(kind.of(container)?)?.1))
}

/// Declaring a port is optional, so one that the command or the environment names may be open too.
pub fn is_configured(container: &Container, port: i32) -> bool {
    let own_variables = list(&container.env)
        .iter()
        .filter(|variable| pattern!("(?i)port|listen|bind|opts|urls").is_match(&variable.name));
    let words = list(&container.command).iter().chain(list(&container.args)).map(String::as_str);
    let mut texts = words.chain(own_variables.map(|variable| text(&variable.value)));
    texts.any(|text| {
        text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.parse() == Ok(port))
    })
}

pub fn show_port(port: &IntOrString) -> String {
    match port {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(name) => name.clone(),
    }
}

pub fn check(state: &State) -> Vec<Fault> {
    let first = |workload: &Workload| {
        let pods = workload
            .pods
            .iter()
            .filter(|pod| matches!(pod.1, Health::Ready | Health::Starting | Health::Failing));
        let statuses = pods.flat_map(|&(pod, _)| pod.statuses().map(move |status| (pod, status)));
        statuses.filter(|(_, status)| !status.ready || status.restart_count > 1).find_map(
            |(pod, status)| {
                // A service mesh rewrites a pod's probes to go through its proxy; the template has them as written.
                let written = workload
                    .spec()
                    .and_then(|spec| pod::containers(spec).find(|own| own.name == status.name));
                let running = pod.container(&status.name)?;
                let is_proxied = Kind::ALL
                    .iter()
                    .filter_map(|kind| kind.of(running)?.http_get.as_ref())
                    .any(|get| text(&get.path).starts_with("/app-health/"));
                let container = written.filter(|_| is_proxied).unwrap_or(running);
                Kind::ALL.into_iter().find_map(|kind| {
                    let prefix = format!("{} probe ", kind.name());
                    let failures = pod
                        .object
                        .warnings()
                        .filter(|event| event.message.to_lowercase().starts_with(&prefix))
                        .collect();
                    Check {
                        state,
                        workload,
                        pod,
                        status,
                        container,
                        kind,
                        probe: kind.of(container)?,
                        failures,
                        is_proxied,
                    }
                    .explain()
                })
            },
        )
    };
    state.workloads.iter().filter_map(first).collect()
}

struct Check<'c> {
    state: &'c State<'c>,
    workload: &'c Workload<'c>,
    pod: Pod<'c>,
    status: &'c ContainerStatus,
    container: &'c Container,
    kind: Kind,
    probe: &'c Probe,
    /// The newest first.
    failures: Vec<&'c Event>,
    is_proxied: bool,
}

impl Check<'_> {
    /// Seconds for which the container last ran before it ended.
    fn lifetime(&self) -> Option<f64> {
        let end = pod::last_end(self.status)?;
        Some(pod::instant(&end.started_at)?.seconds_until(pod::instant(&end.finished_at)?))
    }

    /// Whether this probe is what keeps the container from serving.
    fn is_at_work(&self) -> bool {
        let has_events = !self.pod.events.is_empty();
        if self.kind == Kind::Readiness {
            let running = self.status.state.as_ref().and_then(|state| state.running.as_ref());
            let seconds = running
                .and_then(|running| pod::instant(&running.started_at))
                .zip(self.state.store.now)
                .map(|(start, now)| start.seconds_until(now));
            let failures: u64 = self.failures.iter().map(|event| event.count).sum();
            let has_had_time = seconds > Some(pod::probe_window(self.probe) as f64)
                || self.pod.health() == Health::Failing;
            return running.is_some()
                && !self.status.ready
                && has_had_time
                && (failures >= REPEATED || !has_events);
        }
        let Some(end) = pod::last_end(self.status).filter(|end| text(&end.reason) != "OOMKilled")
        else {
            return false;
        };
        let kill = format!("Container {} failed {} probe", self.status.name, self.kind.name());
        let is_current = |event: &Event| !self.status.ready || event.is_within(RECENT_SECONDS);
        let is_signalled = matches!(end.exit_code, 137 | 143);
        if has_events {
            let is_reported = self
                .pod
                .events
                .iter()
                .any(|event| event.message.starts_with(&kill) && is_current(event));
            return is_reported
                || (is_signalled && self.failures.iter().any(|event| is_current(event)));
        }
        // The kubelet kills at the end of the window, and waits for the grace period.
        let grace = self.pod.spec.termination_grace_period_seconds.unwrap_or(30) as f64;
        let window = pod::probe_window(self.probe) as f64;
        let ends_with_window = self
            .lifetime()
            .is_some_and(|seconds| (window / 2.0..=window + grace + 10.0).contains(&seconds));
        !self.status.ready
            && end.exit_code != 1
            && ends_with_window
            && (is_signalled || self.wrong_port().is_some())
    }

    fn fault(&self, rule: Rule, field: &str, value: impl std::fmt::Display, why: String) -> Fault {
        let (kind, own) = (self.kind.name(), &self.workload.reference);
        let effect = if self.kind == Kind::Readiness {
            "it never becomes ready"
        } else {
            "the kubelet keeps restarting it"
        };
        let statement = format!(
            "the {kind} probe of {own} (container {}) {why}, so {effect}",
            self.container.name
        );
        let fault = self
            .workload
            .fault(rule, &format!("{kind}Probe.{field}"), value, statement)
            .fix(self.workload.edit());
        fault.reported(self.failures.first().map(|event| event.message.as_str()))
    }

    fn patch(&self, change: serde_json::Value) -> Option<String> {
        let field = format!("{}Probe", self.kind.name());
        self.workload.patch_container(&self.container.name, json!({ field: change }))
    }

    fn says(&self, pattern: &regex::Regex) -> bool {
        self.failures.iter().any(|event| pattern.is_match(&event.message))
    }

    fn siblings(&self) -> impl Iterator<Item = (&'static str, Option<i32>)> {
        let others = Kind::ALL.into_iter().filter(|kind| *kind != self.kind);
        others
            .filter_map(|kind| target(kind.of(self.container)?))
            .map(|(handler, port)| (handler, port_number(self.container, &port)))
    }

    fn explain(&self) -> Option<Fault> {
        if !self.is_at_work() {
            return None;
        }
        self.wrong_port()
            .or_else(|| self.wrong_protocol())
            .or_else(|| self.wrong_request())
            .or_else(|| self.too_hasty())
    }

    fn wrong_port(&self) -> Option<Fault> {
        let (handler, port) = target(self.probe)?;
        let number = port_number(self.container, &port);
        let declared: Vec<_> =
            list(&self.container.ports).iter().map(|port| port.container_port).collect();
        let has_answered = !self.is_proxied
            && self
                .says(pattern!("statuscode|malformed|HTTP response|NOT_SERVING|awaiting headers"));
        let is_plausible = number.is_some_and(|number| {
            let mut all =
                pod::containers(self.pod.spec).flat_map(|container| list(&container.ports));
            declared.is_empty()
                || all.any(|port| port.container_port == number)
                || is_configured(self.container, number)
        });
        // Probes that agree on an undeclared port may be waiting for a management port to open.
        let is_early = self.pod.health() == Health::Starting
            && self.siblings().any(|sibling| sibling.1 == number);
        if has_answered || is_plausible || is_early {
            return None;
        }
        let (port, served) = (show_port(&port), names(&declared));
        let fault = self.fault(
            Rule::Agrees,
            &format!("{handler}.port"),
            &port,
            format!("checks port {port}, but the container's port is {served}"),
        );
        let fix =
            declared.first().and_then(|port| self.patch(json!({ handler: { "port": port } })));
        Some(fault.conflict(&self.workload.reference, "containerPort", served).fix(fix))
    }

    fn wrong_protocol(&self) -> Option<Fault> {
        let (handler, port) = target(self.probe)?;
        let number = port_number(self.container, &port);
        let sibling = self
            .siblings()
            .find(|sibling| sibling.1 == number && sibling.0 != handler)
            .map(|sibling| sibling.0);
        let is_https = self.probe.http_get.as_ref().is_some_and(|get| text(&get.scheme) == "HTTPS");
        let has_default_window = pod::probe_window(self.probe) >= DEFAULT_WINDOW_SECONDS / 2;
        let served = match (handler, sibling) {
            _ if self.says(pattern!("HTTP response to HTTPS|not look like a TLS")) => {
                "plain HTTP or gRPC without TLS"
            }
            _ if self.says(pattern!(r#"malformed HTTP response "\\x15"#)) => "HTTPS",
            _ if self.says(pattern!(r#"malformed HTTP response "\\x00"#)) => "gRPC (HTTP/2)",
            _ if self.says(pattern!(
                "malformed HTTP|server preface|frame too large|(?i)unimplemented|not implement"
            )) =>
            {
                "another protocol"
            }
            ("httpGet", Some("grpc")) if has_default_window => "gRPC, as its other probe shows",
            ("grpc", Some("httpGet")) if has_default_window => "HTTP, as its other probe shows",
            ("httpGet", Some("tcpSocket")) if self.says(pattern!(": EOF$|reset by peer")) => {
                "another protocol"
            }
            ("grpc", Some("tcpSocket"))
                if self.kind == Kind::Readiness
                    && self.status.restart_count == 0
                    && self.pod.health() == Health::Failing =>
            {
                "another protocol"
            }
            _ => return None,
        };
        let spoken = match handler {
            "grpc" => "gRPC",
            _ if is_https => "HTTPS",
            _ => "HTTP",
        };
        let why = format!(
            "uses the wrong protocol: it speaks {spoken} to port {}, which serves {served}",
            show_port(&port)
        );
        let fix = number
            .and_then(|port| self.patch(json!({ handler: null, "tcpSocket": { "port": port } })));
        Some(
            self.fault(Rule::Agrees, handler, spoken, why)
                .conflict(&self.workload.reference, "protocol", served)
                .fix(fix),
        )
    }

    fn wrong_request(&self) -> Option<Fault> {
        if let Some(exec) = &self.probe.exec {
            let command = cairn_core::text::one_line(&list(&exec.command).join(" "), 80);
            let is_missing = self.says(pattern!(
                "executable file not found|command not found|: not found|exec failed.*no such file"
            ));
            return is_missing.then(|| {
                self.fault(
                    Rule::Resolves,
                    "exec.command",
                    &command,
                    format!("runs the command {command}, which is not found in the image"),
                )
            });
        }
        let path = text(&self.probe.http_get.as_ref()?.path);
        let refused =
            pattern!(r"statuscode: (40[0-5])").captures(&self.failures.first()?.message)?;
        let why = format!(
            "asks for the path {path}, which the container answers with HTTP {}",
            &refused[1]
        );
        Some(self.fault(Rule::Agrees, "httpGet.path", path, why))
    }

    fn too_hasty(&self) -> Option<Fault> {
        let window = pod::probe_window(self.probe);
        let is_guarded = self.kind == Kind::Liveness && self.container.startup_probe.is_some();
        let has_answered = !self.is_proxied
            && !self.failures.is_empty()
            && !self
                .says(pattern!("refused|time(d )?out|deadline|failed to connect|statuscode: 503"));
        // A container that lived well beyond the window had passed the probe, and failed later.
        let grace = self.pod.spec.termination_grace_period_seconds.unwrap_or(30) as f64;
        let had_started =
            self.lifetime().is_some_and(|seconds| seconds > window as f64 + grace + 15.0);
        if self.kind == Kind::Readiness
            || is_guarded
            || has_answered
            || had_started
            || window > DEFAULT_WINDOW_SECONDS
        {
            return None;
        }
        let delay = self.probe.initial_delay_seconds.unwrap_or(0);
        let (period, threshold) =
            (self.probe.period_seconds.unwrap_or(10), self.probe.failure_threshold.unwrap_or(3));
        let why = format!(
            "gives up after {window} s, before the container has started (initialDelaySeconds {delay}, periodSeconds {period}, failureThreshold {threshold})"
        );
        let fix = self.patch(
            json!({ "initialDelaySeconds": 30, "periodSeconds": 10, "failureThreshold": 6 }),
        );
        Some(self.fault(Rule::Fits, "initialDelaySeconds", delay, why).fix(fix))
    }
}
