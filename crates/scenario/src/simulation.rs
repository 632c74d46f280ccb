//! The state of a scenario: the world, the faults set in it, and the telemetry emitted so far.

use std::f64::consts::PI;
use std::ops::Range;

use rand::prelude::*;
use rand_chacha::ChaCha8Rng;

use super::metrics::Shift;
use super::phrases;
use super::runtime::{ConnectFailure, Thrown};
use super::world::{DAY, END, MINUTE, Ms, SECOND, ServiceId, World, pod_name};

/// Enough for a rate on every endpoint, and few enough to investigate in a moment.
const REQUESTS: u32 = 660;

/// The telemetry that the system keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signals {
    All,
    Logs,
    WithoutTraces,
}

pub struct Simulation {
    pub seed: u64,
    pub rng: ChaCha8Rng,
    pub world: World,
    /// When the trouble begins. The time before it is a healthy baseline.
    pub onset: Ms,
    pub alert: Ms,
    /// How often a service tries a call before it gives up.
    pub attempts: u32,
    /// Where the telemetry ends.
    pub end: Ms,
    pub requests: u32,
    /// The load is lowest at the start, and highest twelve hours later.
    pub has_daily_cycle: bool,
    pub signals: Signals,
    /// The services whose log file holds only a part of the time.
    pub partial_logs: Vec<(ServiceId, Range<Ms>)>,
    pub faults: Vec<Fault>,
    pub shifts: Vec<Shift>,
    /// Pods that a deploy brought in, and when.
    pods: Vec<(ServiceId, Ms, String)>,
    pub restarts: Vec<(ServiceId, Ms)>,
    pub lines: Vec<Line>,
    pub access_log: Vec<AccessLine>,
    pub spans: Vec<Span>,
    pub events: Vec<Event>,
}

/// For a while, a share of the calls to a service suffer an effect.
pub struct Fault {
    pub service: ServiceId,
    pub during: Range<Ms>,
    pub share: f64,
    pub effect: Effect,
}

#[derive(Clone)]
pub enum Effect {
    /// The call never arrives.
    Unreachable(ConnectFailure),
    /// The service's own work takes about this much longer.
    Slow(Ms),
    /// The service writes the phrase and answers with the status.
    Fails { status: u16, phrase: &'static str, thrown: Option<Thrown> },
}

/// The ids that tie a line to a span.
#[derive(Clone, Copy)]
pub struct Context {
    pub trace: u128,
    pub span: u64,
}

pub struct Line {
    pub at: Ms,
    pub service: ServiceId,
    pub level: String,
    pub message: String,
    pub thrown: Option<Thrown>,
    pub context: Option<Context>,
}

/// A line of the gateway's access log.
pub struct AccessLine {
    pub at: Ms,
    pub client: String,
    pub tenant: &'static str,
    pub request: String,
    pub status: u16,
    pub bytes: u32,
    pub took: Ms,
}

pub struct Span {
    pub context: Context,
    pub parent: Option<u64>,
    pub service: ServiceId,
    pub name: String,
    pub during: Range<Ms>,
    /// The span of a request that was served, as opposed to a call that was made.
    pub served: bool,
    pub status: Option<u16>,
    /// The error's type and message, where it failed.
    pub error: Option<Thrown>,
    pub attributes: Vec<(&'static str, String)>,
}

/// A Kubernetes event.
pub struct Event {
    pub at: Ms,
    pub kind: &'static str,
    pub object: String,
    pub reason: &'static str,
    pub message: String,
}

impl Simulation {
    /// Each `stream` of a seed has another world, so one scenario gives no hint about another.
    pub fn new(seed: u64, stream: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(stream);
        let world = World::new(seed, &mut rng);
        let (onset, delay) = match seed {
            0 => (10.0 * MINUTE + 11.0 * SECOND, 49.0 * SECOND),
            _ => (rng.random_range(9.0..13.0) * MINUTE, rng.random_range(15.0..75.0) * SECOND),
        };
        Self {
            seed,
            rng,
            world,
            onset,
            alert: ((onset + delay) / SECOND).round() * SECOND,
            attempts: 1,
            end: END,
            requests: REQUESTS,
            has_daily_cycle: false,
            signals: Signals::All,
            partial_logs: Vec::new(),
            faults: Vec::new(),
            shifts: Vec::new(),
            pods: Vec::new(),
            restarts: Vec::new(),
            lines: Vec::new(),
            access_log: Vec::new(),
            spans: Vec::new(),
            events: Vec::new(),
        }
    }

    pub fn fault(&mut self, service: ServiceId, during: Range<Ms>, share: f64, effect: Effect) {
        self.faults.push(Fault { service, during, share, effect });
    }

    /// The effect on one call to the service. The fault that was set last takes precedence.
    pub fn effect(&mut self, service: ServiceId, at: Ms) -> Option<Effect> {
        let newest_first = self.faults.iter().rev();
        newest_first
            .filter(|fault| fault.service == service && fault.during.contains(&at))
            .find(|fault| self.rng.random_bool(fault.share))
            .map(|fault| fault.effect.clone())
    }

    /// Whether the service's process is gone, so that it writes nothing.
    pub fn is_down(&self, service: ServiceId, at: Ms) -> bool {
        self.faults.iter().any(|fault| {
            fault.service == service
                && fault.during.contains(&at)
                && matches!(fault.effect, Effect::Unreachable(ConnectFailure::Refused))
        })
    }

    pub fn pod(&self, service: ServiceId, at: Ms) -> &str {
        let deployed = self.pods.iter().rfind(|(id, since, _)| *id == service && *since <= at);
        deployed.map_or(&self.world.services[service].pod, |(.., pod)| pod)
    }

    /// Writes a log line. The caller may add what was thrown, and in which span.
    pub fn log(&mut self, service: ServiceId, at: Ms, phrase: &str) -> &mut Line {
        let text = phrases::fill(phrase, &self.world.services[service], &mut self.rng);
        let (level, message) = text.split_once(' ').unwrap_or(("INFO", &text));
        let (level, message) = (level.to_owned(), message.to_owned());
        self.lines.push_mut(Line { at, service, level, message, thrown: None, context: None })
    }

    /// Writes a line about every `period`, for as long as the service runs.
    pub fn repeat(
        &mut self,
        service: ServiceId,
        during: Range<Ms>,
        period: Ms,
        phrase: &str,
        thrown: Option<&Thrown>,
    ) {
        let mut at = during.start + self.rng.random_range(0.0..period);
        while at < during.end {
            if !self.is_down(service, at) {
                self.log(service, at, phrase).thrown = thrown.cloned();
            }
            at += period * self.rng.random_range(0.8..1.2);
        }
    }

    pub fn burst(&mut self, service: ServiceId, during: Range<Ms>, count: u32, phrase: &str) {
        for _ in 0..count {
            let at = self.rng.random_range(during.clone());
            self.log(service, at, phrase);
        }
    }

    pub fn pod_event(&mut self, service: ServiceId, at: Ms, reason: &'static str, phrase: &str) {
        let message = phrases::fill(phrase, &self.world.services[service], &mut self.rng);
        let object = self.pod(service, at).to_owned();
        self.events.push(Event { at, kind: "Pod", object, reason, message });
    }

    /// The container ends and is started again; in between, connections are refused.
    pub fn restart(&mut self, service: ServiceId, down: Range<Ms>) {
        self.restarts.push((service, down.end));
        self.start_container(service, down.end - 5.0 * SECOND);
        self.fault(service, down, 1.0, Effect::Unreachable(ConnectFailure::Refused));
    }

    /// A rolling update, which drops no request.
    pub fn deploy(&mut self, service: ServiceId, at: Ms) {
        let name = self.world.services[service].name.clone();
        let pod = pod_name(&name, &mut self.rng);
        let replica_set = pod.rsplit_once('-').map_or("", |(set, _)| set);
        let message = format!("Scaled up replica set {replica_set} to 1");
        let reason = "ScalingReplicaSet";
        self.events.push(Event { at, kind: "Deployment", object: name, reason, message });
        self.pod_event(service, at + 20.0 * SECOND, "Killing", "Stopping container {name}");
        self.pods.push((service, at, pod));
        let pulled = "Successfully pulled image \"registry.example/shop/{name}:2.{many}.0\"";
        self.pod_event(service, at + 4.0 * SECOND, "Pulled", pulled);
        self.start_container(service, at + 6.0 * SECOND);
    }

    pub fn start_container(&mut self, service: ServiceId, at: Ms) {
        self.pod_event(service, at, "Started", "Started container {name}");
        let lines = self.world.services[service].runtime.startup();
        for (index, phrase) in lines.iter().enumerate() {
            self.log(service, at + (1.0 + 1.7 * index as f64) * SECOND, phrase);
        }
    }

    /// From the onset to the end.
    pub fn incident(&self) -> Range<Ms> {
        self.onset..self.end
    }

    /// The traffic at a time, as a share of its peak.
    pub fn load(&self, at: Ms) -> f64 {
        if self.has_daily_cycle { 0.1 + 0.9 * (PI * at / DAY).sin().powi(2) } else { 1.0 }
    }

    /// The factor for timers and scrape intervals, so that days of telemetry stay small.
    pub fn stretch(&self) -> f64 {
        self.end / END
    }
}
