//! The scenarios in which something changes or looks alarming, and no user is harmed.

use rand::prelude::*;

use super::Setup;
use super::metrics::{Metric, Shift};
use super::runtime::{ConnectFailure, Thrown};
use super::simulation::{Effect, Signals, Simulation};
use super::world::{APPLICATIONS, DAY, HOUR, MINUTE, Ms, POOLER, SECOND, ServiceId};

pub const QUESTIONS: [&str; 3] = [
    "A customer says that the site felt odd. Is anything wrong?",
    "Something may be wrong with the site. What is the cause?",
    "An alert fired and cleared again. What is wrong, if anything?",
];

/// Each three seeds in a row have all signals, logs alone, and all but traces.
pub fn set_up(sim: &mut Simulation, scenario: fn(&mut Simulation)) -> Setup {
    sim.signals = [Signals::All, Signals::Logs, Signals::WithoutTraces][(sim.seed % 3) as usize];
    sim.requests = sim.rng.random_range(300..500);
    scenario(sim);
    let question = QUESTIONS[sim.rng.random_range(0..QUESTIONS.len())];
    Setup { question: question.to_owned(), culprit: None }
}

/// Two or three replicas are replaced in turn. Each new one starts with cold caches.
pub fn clean_rollout(sim: &mut Simulation) {
    let service = sim.rng.random_range(APPLICATIONS);
    let ip = sim.world.services[service].ip.clone();
    let starting = format!("Readiness probe failed: dial tcp {ip}:8080: connection refused");
    let mut at = sim.onset;
    for _ in 0..sim.rng.random_range(2..=3) {
        sim.deploy(service, at);
        if sim.rng.random_bool(0.5) {
            sim.pod_event(service, at + 8.0 * SECOND, "Unhealthy", &starting);
        }
        sim.log(
            service,
            at + 9.0 * SECOND,
            "WARN Setting cache.ttl is deprecated, use cache.expiry",
        );
        sim.log(service, at + 20.0 * SECOND, "INFO Received SIGTERM, draining {few} connections");
        sim.log(service, at + 23.0 * SECOND, "INFO Shutdown complete");
        at += sim.rng.random_range(25.0..45.0) * SECOND;
    }
    sim.fault(service, sim.onset + 12.0 * SECOND..at, 0.3, Effect::Slow(12.0));
    sim.shifts.push(Shift::level(service, Metric::Cpu, sim.onset..at, 2.2));
    sim.shifts.push(Shift::level(service, Metric::Memory, at..sim.end, 0.7));
    let added = "INFO Prefetched {many} {item}s into the read cache";
    sim.repeat(service, at..sim.end, 15.0 * SECOND, added, None);
}

/// An export runs at 02:00. With some seeds, the metrics show the nights before.
pub fn nightly_job(sim: &mut Simulation) {
    let service = sim.rng.random_range(APPLICATIONS);
    let (start, length) = (sim.onset, sim.rng.random_range(3.0..6.0) * MINUTE);
    sim.world.align(start, 2);
    sim.log(service, start, "INFO Starting scheduled job nightly-{item}-export");
    let running = start..start + length;
    let progress = "INFO Exported batch {many} with {id} {item}s in {few}{few}0 ms";
    sim.repeat(service, running.clone(), 1.5 * SECOND, progress, None);
    let skipped = sim.rng.random_range(0..12);
    sim.burst(service, running.clone(), skipped, "WARN Export skips {item} {id}: it has no owner");
    sim.log(service, running.end, "INFO Job nightly-{item}-export finished, {id} rows written");
    let nights = if sim.rng.random_bool(0.5) { 14 } else { 1 };
    let cpu = sim.rng.random_range(2.5..5.0);
    for night in 0..nights {
        let from = start - f64::from(night) * DAY;
        // Older samples are 15 minutes apart, and each holds the peak of its interval.
        let during = from..from + if night == 0 { length } else { 15.0 * MINUTE };
        sim.shifts.push(Shift::level(service, Metric::Cpu, during.clone(), cpu));
        sim.shifts.push(Shift::level(service, Metric::Memory, during.clone(), 1.4));
        sim.shifts.push(Shift::level(POOLER, Metric::Cpu, during, 1.8));
    }
}

/// The data runs from a night to the peak of that day or the next.
pub fn daily_cycle(sim: &mut Simulation) {
    let end = if sim.rng.random_bool(0.5) { 12.0 * HOUR } else { 36.0 * HOUR };
    let rising = sim.rng.random_range(2.0..5.0) * HOUR;
    lengthen(sim, end, end - rising);
    sim.world.align(0.0, 3);
    sim.has_daily_cycle = true;
    sim.requests *= 4;
    let (service, share) = (sim.rng.random_range(APPLICATIONS), sim.rng.random_range(0.04..0.1));
    let phrase = "ERROR Lookup of {item} {id} at the partner timed out after 2000 ms";
    sim.fault(service, 0.0..end, share, Effect::Fails { status: 500, phrase, thrown: None });
}

/// One file was rotated, or one was copied before the others, or both.
pub fn uneven_files(sim: &mut Simulation) {
    let [late, early] = services(sim);
    let copied = sim.onset + sim.rng.random_range(-60.0..60.0) * SECOND;
    let cuts = [(late, sim.onset..sim.end), (early, 0.0..copied)];
    let count = sim.rng.random_range(1..=2);
    sim.partial_logs = cuts.sample(&mut sim.rng, count).cloned().collect();
}

/// Errors that read like an outage, at random times and at a constant rate.
pub fn steady_noise(sim: &mut Simulation) {
    const NOISE: [&str; 5] = [
        "ERROR TLS handshake error from {ip}:{port}: EOF",
        "WARN Aborted connection {id} from {ip}: got timeout reading communication packets",
        "ERROR Failed to refresh optional geo database: 403 Forbidden",
        "ERROR Authentication failed for user {id}: invalid password",
        "WARN Health check of standby {ip} timed out, it stays out of rotation",
    ];
    let [exporter, others @ ..] = services::<4>(sim);
    for (service, phrase) in others.into_iter().zip(NOISE.sample(&mut sim.rng, 3)) {
        let count = sim.rng.random_range(4..300);
        sim.burst(service, 0.0..sim.end, count, phrase);
    }
    let runtime = sim.world.services[exporter].runtime;
    let url = "http://otel-collector:4318/v1/metrics";
    let thrown = runtime.connect_error(ConnectFailure::Refused, "POST", url, "10.43.0.17");
    let period = sim.rng.random_range(5.0..60.0) * SECOND;
    sim.repeat(exporter, 0.0..sim.end, period, "ERROR Failed to export metrics", Some(&thrown));
}

/// Services came up before their database, retried, and have served ever since.
pub fn old_startup(sim: &mut Simulation) {
    let end = sim.rng.random_range(2.0..6.0) * DAY;
    let recent = sim.rng.random_range(5.0..40.0) * MINUTE;
    lengthen(sim, end, end - recent);
    let ready = sim.rng.random_range(20.0..70.0) * SECOND;
    sim.start_container(POOLER, ready - 4.0 * SECOND);
    let count = sim.rng.random_range(1..=3);
    for service in services::<3>(sim).into_iter().take(count) {
        let all = &sim.world.services;
        let thrown: Thrown = all[service].runtime.no_database(&all[POOLER]);
        let retrying = "ERROR Cannot reach the database, retrying in 3 s";
        sim.repeat(service, 0.0..ready, 3.0 * SECOND, retrying, Some(&thrown));
        if sim.rng.random_bool(0.5) {
            sim.log(service, ready, "FATAL Application failed to start, exiting").thrown =
                Some(thrown);
        }
        sim.start_container(service, ready + 10.0 * SECOND);
    }
}

fn lengthen(sim: &mut Simulation, end: Ms, onset: Ms) {
    (sim.end, sim.onset, sim.alert) = (end, onset, (onset / SECOND).round() * SECOND);
}

/// Distinct applications, chosen by the seed.
fn services<const N: usize>(sim: &mut Simulation) -> [ServiceId; N] {
    let mut all: Vec<_> = APPLICATIONS.collect();
    all.shuffle(&mut sim.rng);
    std::array::from_fn(|index| all[index])
}
