//! The one thing in which the arms of an experiment differ.

use clap::ValueEnum;
use serde::Serialize;

use super::Trial;
use cairn_session::{Ablation, ClearPolicy, Ending, Feature, Settings};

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

/// One way to run the cases of an experiment.
#[derive(Debug, Clone)]
pub struct Arm {
    pub name: String,
    pub settings: Settings,
    pub ablation: Option<Ablation>,
}

impl Contrast {
    /// Whether it has an arm that clears at the threshold of the settings.
    pub fn is_about_clearing(self) -> bool {
        matches!(self, Self::Clearing | Self::Policy | Self::Retention)
    }

    /// The first arm is the control.
    pub fn arms(self, base: &Settings) -> Vec<Arm> {
        let arm = |name: &str, settings| Arm { name: name.to_owned(), settings, ablation: None };
        let ablated =
            |name, ablation, settings| Arm { ablation: Some(ablation), ..arm(name, settings) };
        let on = || base.clone();
        let clearing_at = |clear_bytes| Settings { clear_bytes, ..on() };
        let off = || clearing_at(0);
        let switch = |feature| {
            let with = |enabled| {
                let mut settings = on();
                settings.features.set(feature, enabled);
                settings
            };
            vec![arm("off", with(false)), arm("on", with(true))]
        };
        match self {
            Self::Clearing => vec![arm("off", off()), arm("on", on())],
            Self::Threshold => {
                let sweep = SWEEP.map(|bytes| arm(&bytes.to_string(), clearing_at(bytes)));
                [arm("off", off())].into_iter().chain(sweep).collect()
            }
            Self::Policy => vec![
                arm("off", off()),
                arm("eager", Settings { clear_policy: ClearPolicy::Eager, ..on() }),
                arm("lazy", Settings { clear_policy: ClearPolicy::Lazy, ..on() }),
            ],
            Self::Retention => vec![
                arm("keep", off()),
                ablated("drop", Ablation::DropAfterOneTurn, off()),
                ablated("hoist", Ablation::Hoist, off()),
                arm("clear", on()),
            ],
            Self::Views => vec![ablated("raw", Ablation::RawPages, on()), arm("views", on())],
            Self::Compaction => switch(Feature::Compaction),
            Self::Summaries => switch(Feature::Summaries),
            Self::Caching => switch(Feature::Caching),
            Self::Sanitizing => switch(Feature::Sanitizing),
            Self::Redaction => switch(Feature::Redaction),
            Self::Grounding => switch(Feature::Grounding),
            Self::LoopDetection => switch(Feature::LoopDetection),
        }
    }

    /// Whether the contrast had an effect on a run. Where no event shows one, the requests must differ.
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
