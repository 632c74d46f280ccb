//! The one thing in which the arms of an experiment differ.

use clap::ValueEnum;
use serde::Serialize;

use super::Trial;
use cairn_session::{ClearPolicy, Ending, Lever, Levers, Retention, Settings};

/// The threshold of an arm that clears, unless another is given. Views are compressed to a few
/// kilobytes, so at the 20,000 of `--clear` there would be nothing to measure.
pub const CLEAR_BYTES: usize = 2_000;
const SWEEP: [usize; 3] = [2_000, 8_000, 20_000];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contrast {
    /// Off against on at --clear-bytes
    #[default]
    Clearing,
    /// Off against 2,000, 8,000 and 20,000 bytes
    Threshold,
    /// Off against eager and lazy
    Policy,
    /// Keep everything, drop after one turn, hoist into the system block, note then clear
    Retention,
    /// Raw pages against compressed views
    Views,
    Compaction,
    Summaries,
    Caching,
    Sanitizing,
    Redaction,
    Grounding,
    LoopDetection,
}

impl Contrast {
    /// Whether it has an arm that clears at the threshold of the settings.
    pub fn is_about_clearing(self) -> bool {
        matches!(self, Self::Clearing | Self::Policy | Self::Retention)
    }

    /// The name and the settings of each arm. The first is the control.
    pub fn arms(self, base: &Settings) -> Vec<(String, Settings)> {
        let off = Settings { clear_bytes: 0, ..base.clone() };
        let on = base.clone();
        let switch = |lever| {
            let (mut off, mut on) = (base.clone(), base.clone());
            off.levers.set(lever, false);
            on.levers.set(lever, true);
            vec![("off", off), ("on", on)]
        };
        let with_views =
            |views| Settings { levers: Levers { views, ..base.levers }, ..base.clone() };
        let arms = match self {
            Self::Clearing => vec![("off", off), ("on", on)],
            Self::Threshold => {
                let arm = |clear_bytes: usize| {
                    (clear_bytes.to_string(), Settings { clear_bytes, ..base.clone() })
                };
                return [("off".to_owned(), off)].into_iter().chain(SWEEP.map(arm)).collect();
            }
            Self::Policy => vec![
                ("off", off),
                ("eager", Settings { clear_policy: ClearPolicy::Eager, ..on.clone() }),
                ("lazy", Settings { clear_policy: ClearPolicy::Lazy, ..on }),
            ],
            Self::Retention => vec![
                ("keep", off.clone()),
                ("drop", Settings { retention: Retention::DropAfterOneTurn, ..off.clone() }),
                ("hoist", Settings { retention: Retention::Hoist, ..off }),
                ("clear", on),
            ],
            Self::Views => vec![("raw", with_views(false)), ("views", with_views(true))],
            Self::Compaction => switch(Lever::Compaction),
            Self::Summaries => switch(Lever::Summaries),
            Self::Caching => switch(Lever::Caching),
            Self::Sanitizing => switch(Lever::Sanitizing),
            Self::Redaction => switch(Lever::Redaction),
            Self::Grounding => switch(Lever::Grounding),
            Self::LoopDetection => switch(Lever::LoopDetection),
        };
        arms.into_iter().map(|(name, settings)| (name.to_owned(), settings)).collect()
    }

    /// Whether the lever did anything in a run. Where it leaves no event, the requests must differ.
    pub(super) fn acted(self, control: &Trial, trial: &Trial) -> bool {
        match self {
            Self::Clearing | Self::Threshold | Self::Policy => trial.clears > 0,
            Self::Retention if trial.settings.clears() => trial.clears > 0,
            Self::Compaction => trial.compactions > 0,
            Self::Summaries => trial.summaries > 0,
            Self::Caching => trial.repeats > 0,
            Self::Grounding => trial.refusals > control.refusals,
            Self::LoopDetection => trial.ending == Some(Ending::Loop),
            Self::Retention | Self::Views | Self::Sanitizing | Self::Redaction => {
                trial.context_per_step != control.context_per_step
            }
        }
    }
}

impl std::fmt::Display for Contrast {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}
