//! Generated incidents whose cause is known.
//!
//! A [`world`] of services takes [`traffic`] while one of the [`faults`] happens to it, or while it
//! stays [`healthy`]. An investigation sees only the [`files`] that such a system would write.

mod background;
mod faults;
mod files;
mod healthy;
mod metrics;
mod phrases;
mod runtime;
mod simulation;
mod traffic;
mod world;

use std::path::Path;
use std::{fmt, fs, io};

use clap::ValueEnum;
use jiff::Timestamp;

use simulation::Simulation;
use world::{APPLICATIONS, DEEP, FRONT, MIDDLE, ServiceId};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Scenario {
    /// The gateway answers 504 because a service behind it cannot be reached
    #[default]
    GatewayTimeout,
    /// The database pooler drops 28 connections in 300 ms, among other bursts
    PoolerShutdown,
    /// Hours of growth inside two weeks of data, then long pauses and a kill
    MemoryLeak,
    /// One service sheds load, and retries multiply it over three tiers
    RetryStorm,
    /// A failure that must be followed through several log files, with no other signal
    DependencyFailure,
    /// Everything is slow and nothing fails; the time is lost three calls deep
    DeepLatency,
    /// One stack trace holds the answer
    SingleError,
    /// Noise and a deploy, but nothing is wrong
    Calm,
    /// Healthy: a rolling update drops no request
    CleanRollout,
    /// Healthy: a scheduled job works hard for a few minutes
    NightlyJob,
    /// Healthy: traffic rises with the day, and a constant share of it fails
    DailyCycle,
    /// Healthy: one log file starts later or ends earlier than the others
    UnevenFiles,
    /// Healthy: alarming errors go on throughout
    SteadyNoise,
    /// Healthy: services logged errors when they started, days ago
    OldStartup,
}

/// The question that a scenario asks, and its answer.
struct Setup {
    question: String,
    culprit: Option<ServiceId>,
}

fn set_up(scenario: Scenario, sim: &mut Simulation) -> Setup {
    match scenario {
        Scenario::GatewayTimeout => faults::gateway_timeout(sim, FRONT[0]),
        Scenario::PoolerShutdown => faults::pooler_shutdown(sim),
        Scenario::MemoryLeak => faults::memory_leak(sim, MIDDLE[0]),
        Scenario::RetryStorm => faults::retry_storm(sim, DEEP[0]),
        Scenario::DependencyFailure => faults::dependency_failure(sim, DEEP[1]),
        Scenario::DeepLatency => faults::deep_latency(sim, DEEP[0]),
        Scenario::SingleError => faults::single_error(sim, MIDDLE[1]),
        Scenario::Calm => Setup { question: healthy::QUESTIONS[0].to_owned(), culprit: None },
        Scenario::CleanRollout => healthy::set_up(sim, healthy::clean_rollout),
        Scenario::NightlyJob => healthy::set_up(sim, healthy::nightly_job),
        Scenario::DailyCycle => healthy::set_up(sim, healthy::daily_cycle),
        Scenario::UnevenFiles => healthy::set_up(sim, healthy::uneven_files),
        Scenario::SteadyNoise => healthy::set_up(sim, healthy::steady_noise),
        Scenario::OldStartup => healthy::set_up(sim, healthy::old_startup),
    }
}

/// What the engineer on call is told, and the answer, which no file holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Truth {
    pub question: String,
    /// When the alert fired, which is a little after the trouble began.
    pub at: Timestamp,
    /// The faulted service, if there is one.
    pub culprit: Option<String>,
    /// The services behind the gateway, by name.
    pub applications: Vec<String>,
}

impl Scenario {
    /// Writes the telemetry into `folder`. The same seed gives the same bytes.
    pub fn write(self, seed: u64, folder: &Path) -> io::Result<Truth> {
        let (truth, files) = self.generate(seed);
        for (name, content) in files {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, content)?;
        }
        Ok(truth)
    }

    fn generate(self, seed: u64) -> (Truth, files::Files) {
        let mut sim = Simulation::new(seed, self as u64);
        let setup = set_up(self, &mut sim);
        background::simulate(&mut sim, setup.culprit);
        traffic::simulate(&mut sim);
        let names = sim.world.services[APPLICATIONS].iter().map(|service| service.name.clone());
        let mut applications: Vec<_> = names.collect();
        applications.sort();
        let truth = Truth {
            applications,
            question: setup.question,
            at: sim.world.time(sim.alert),
            culprit: setup.culprit.map(|id| sim.world.services[id].name.clone()),
        };
        (truth, files::render(sim))
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_culprit_moves_with_the_seed_and_the_question_does_not_name_it() {
        let mut culprits = BTreeSet::new();
        for seed in 0..12 {
            let mut sim = Simulation::new(seed, 0);
            let setup = set_up(Scenario::DeepLatency, &mut sim);
            let culprit = &sim.world.services[setup.culprit.unwrap()];
            assert!(!setup.question.contains(culprit.domain), "{}", setup.question);
            culprits.insert(culprit.name.clone());
        }
        assert!(culprits.len() > 6, "{culprits:?}");
    }

    #[test]
    fn the_signals_of_a_healthy_scenario_vary_with_the_seed() {
        let signals = |seed| {
            let (truth, files) = Scenario::CleanRollout.generate(seed);
            assert_eq!(truth.culprit, None);
            (files.contains_key("traces.jsonl"), files.contains_key("events.json"))
        };
        assert_eq!([0, 1, 2].map(signals), [(true, true), (false, false), (false, true)]);
    }

    #[test]
    fn in_a_daily_cycle_the_traffic_triples_and_the_share_of_errors_stays() {
        let mut sim = Simulation::new(1, 0);
        set_up(Scenario::DailyCycle, &mut sim);
        traffic::simulate(&mut sim);
        let [quiet, busy] = [0.0..0.5, 0.5..1.1].map(|load| {
            let lines = sim.access_log.iter().filter(|line| load.contains(&sim.load(line.at)));
            (lines.clone().count() as f64, lines.filter(|line| line.status >= 500).count() as f64)
        });
        assert!(busy.0 > 3.0 * quiet.0, "{quiet:?} {busy:?}");
        assert!(busy.1 > 0.0 && (busy.1 / busy.0 - quiet.1 / quiet.0).abs() < 0.03);
    }

    #[test]
    fn the_demo_is_caused_behind_the_gateway() {
        let (truth, files) = Scenario::GatewayTimeout.generate(0);
        assert_eq!(truth.culprit.as_deref(), Some("catalog-service"));
        assert!(files["logs/edge-gateway.log"].contains("ResourceAccessException"));
    }
}
