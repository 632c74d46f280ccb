//! What goes on in every scenario and explains nothing: chores, chronic errors, the bursts of batch
//! jobs, a flaky service, and a harmless deploy close to the onset.

use rand::prelude::*;

use super::metrics::{Metric, Shift};
use super::phrases::{BURSTS, CHORES, CHRONIC, POOLER_CHORES};
use super::stage::{Effect, Stage};
use super::world::{APPLICATIONS, END, GATEWAY, MINUTE, POOLER, SECOND, ServiceId};

/// The share of its requests that the flaky service has always failed.
const FLAKY: f64 = 0.03;

pub fn play(stage: &mut Stage, culprit: Option<ServiceId>) {
    for service in GATEWAY..POOLER {
        chores(stage, service, &CHORES, 5, 20.0..90.0);
        chores(stage, service, &CHRONIC, 1, 60.0..180.0);
    }
    chores(stage, POOLER, &POOLER_CHORES, POOLER_CHORES.len(), 8.0..60.0);

    let mut innocent: Vec<_> = APPLICATIONS.filter(|&id| Some(id) != culprit).collect();
    innocent.shuffle(&mut stage.rng);
    let &[deployed, loud, flaky, ref batch_jobs @ ..] = innocent.as_slice() else { return };

    let at = stage.onset - stage.rng.random_range(30.0..150.0) * SECOND;
    stage.deploy(deployed, at);
    stage.shifts.push(Shift::level(deployed, Metric::Cpu, at..at + 30.0 * SECOND, 1.8));
    chores(stage, loud, &CHRONIC, 1, 3.0..5.0);
    let phrase = "ERROR Deadlock on {item} {id}, transaction rolled back";
    stage.fault(flaky, 0.0..END, FLAKY, Effect::Fails { status: 500, phrase, thrown: None });
    for (&service, phrase) in batch_jobs.iter().zip(BURSTS) {
        batch_job(stage, service, phrase);
    }
}

/// Lets the service write `count` of the phrases, each at a period of its own.
fn chores(
    stage: &mut Stage,
    service: ServiceId,
    phrases: &[&str],
    count: usize,
    seconds: std::ops::Range<f64>,
) {
    for phrase in phrases.sample(&mut stage.rng, count) {
        let period = stage.rng.random_range(seconds.clone()) * SECOND;
        stage.repeat(service, 0.0..END, period, phrase, None);
    }
}

/// A job that runs every five minutes, so that its bursts are in the baseline too.
fn batch_job(stage: &mut Stage, service: ServiceId, phrase: &str) {
    let mut at = stage.rng.random_range(0.2..4.8) * MINUTE;
    while at < END {
        let count = stage.rng.random_range(25..60);
        stage.burst(service, at..at + 0.8 * SECOND, count, phrase);
        at += 5.0 * MINUTE;
    }
}
