//! What goes on in every scenario and explains nothing: chores, chronic errors, the bursts of batch
//! jobs, a flaky service, and a harmless deploy close to the onset.

use rand::prelude::*;

use super::metrics::{Metric, Shift};
use super::phrases::{BURSTS, CHORES, CHRONIC, POOLER_CHORES};
use super::simulation::{Effect, Simulation};
use super::world::{APPLICATIONS, GATEWAY, MINUTE, POOLER, SECOND, ServiceId};

/// The share of its requests that the flaky service has always failed.
const FLAKY: f64 = 0.03;

pub fn simulate(sim: &mut Simulation, culprit: Option<ServiceId>) {
    for service in GATEWAY..POOLER {
        chores(sim, service, &CHORES, 5, 20.0..90.0);
        chores(sim, service, &CHRONIC, 1, 60.0..180.0);
    }
    chores(sim, POOLER, &POOLER_CHORES, POOLER_CHORES.len(), 8.0..60.0);

    let mut healthy: Vec<_> = APPLICATIONS.filter(|&id| Some(id) != culprit).collect();
    healthy.shuffle(&mut sim.rng);
    let &[deployed, loud, flaky, ref batch_jobs @ ..] = healthy.as_slice() else { return };

    let at = sim.onset - sim.rng.random_range(30.0..150.0) * SECOND;
    sim.deploy(deployed, at);
    sim.shifts.push(Shift::level(deployed, Metric::Cpu, at..at + 30.0 * SECOND, 1.8));
    chores(sim, loud, &CHRONIC, 1, 3.0..5.0);
    let phrase = "ERROR Deadlock on {item} {id}, transaction rolled back";
    sim.fault(flaky, 0.0..sim.end, FLAKY, Effect::Fails { status: 500, phrase, thrown: None });
    for (&service, phrase) in batch_jobs.iter().zip(BURSTS) {
        batch_job(sim, service, phrase);
    }
}

/// Lets the service write `count` of the phrases, each at a period of its own.
fn chores(
    sim: &mut Simulation,
    service: ServiceId,
    phrases: &[&str],
    count: usize,
    seconds: std::ops::Range<f64>,
) {
    for phrase in phrases.sample(&mut sim.rng, count) {
        let period = sim.rng.random_range(seconds.clone()) * SECOND * sim.stretch();
        sim.repeat(service, 0.0..sim.end, period, phrase, None);
    }
}

/// A job that runs four times, so that its bursts are in the baseline too.
fn batch_job(sim: &mut Simulation, service: ServiceId, phrase: &str) {
    let mut at = sim.rng.random_range(0.2..4.8) * MINUTE * sim.stretch();
    while at < sim.end {
        let count = sim.rng.random_range(25..60);
        sim.burst(service, at..at + 0.8 * SECOND, count, phrase);
        at += 5.0 * MINUTE * sim.stretch();
    }
}
