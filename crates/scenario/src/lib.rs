//! Generated incidents whose cause is known.
//!
//! A [`world`] of services takes [`traffic`] while one of the [`stories`] happens to it. What that
//! leaves behind is written as the [`files`] that such a system would produce, and they are all
//! that an investigation gets to see.

mod background;
mod files;
mod metrics;
mod phrases;
mod runtime;
mod stage;
mod stories;
mod traffic;
mod world;

use std::path::Path;
use std::{fmt, fs, io};

use clap::ValueEnum;
use jiff::Timestamp;

use stage::Stage;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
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
}

/// What the engineer on call is told, and the answer, which is written nowhere.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Truth {
    pub question: String,
    /// When the alert fired, which is a little after the trouble began.
    pub at: Timestamp,
    /// The faulted service, if there is one.
    pub culprit: Option<String>,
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
        let mut stage = Stage::new(seed, self as u64);
        let plot = stories::tell(self, &mut stage);
        background::play(&mut stage, plot.culprit);
        traffic::play(&mut stage);
        let truth = Truth {
            question: plot.question,
            at: stage.world.time(stage.alert),
            culprit: plot.culprit.map(|id| stage.world.services[id].name.clone()),
        };
        (truth, files::render(stage))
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
            let mut stage = Stage::new(seed, 0);
            let plot = stories::tell(Scenario::DeepLatency, &mut stage);
            let culprit = &stage.world.services[plot.culprit.unwrap()];
            assert!(!plot.question.contains(culprit.domain), "{}", plot.question);
            culprits.insert(culprit.name.clone());
        }
        assert!(culprits.len() > 6, "{culprits:?}");
    }

    #[test]
    fn the_demo_is_caused_behind_the_gateway() {
        let (truth, files) = Scenario::GatewayTimeout.generate(0);
        assert_eq!(truth.culprit.as_deref(), Some("catalog-service"));
        assert!(files["logs/edge-gateway.log"].contains("ResourceAccessException"));
    }
}
