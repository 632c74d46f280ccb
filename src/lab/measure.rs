//! The figures by which arms are compared: one list for the table, the JSON and the Markdown.

use super::statistics::{Estimate, mean};
use super::trial::billed;
use super::{Expected, Trial};
use cairn_core::text;
use cairn_session::Usage;

pub struct Measure {
    pub key: &'static str,
    pub label: &'static str,
    pub unit: Unit,
    value: fn(&Trial) -> f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// One where a run did it, and zero where it did not.
    Runs,
    Count,
    Tokens,
    Dollars,
    Seconds,
}

/// The measures that make sense for runs like this one, evidence first and cost second.
pub fn measures(like: &Trial) -> Vec<Measure> {
    use Unit::{Count, Dollars, Runs, Seconds, Tokens};
    let money = if like.settings.prices.is_some() { Dollars } else { Tokens };
    let measure = |key, label, unit, value| Measure { key, label, unit, value };
    let mut measures = vec![
        measure("right", "Right", Runs, |run| f64::from(run.is_right() == Some(true))),
        measure("names_a_cause", "Names a cause", Runs, |run| run.names_a_cause().into()),
        measure("recoverable", "Passes the probe", Runs, |run| run.is_recoverable().into()),
        measure("checklist", "Checklist, of 7", Count, |run| run.checklist as f64),
        measure("steps", "Steps", Count, |run| run.steps.into()),
        measure("tool_calls", "Calls", Count, |run| run.tool_calls.into()),
        measure("clears", "Clears", Count, |run| run.clears.into()),
        measure("recalls", "Recalls", Count, |run| run.recalls.into()),
        measure("repeats", "Repeats", Count, |run| run.repeats.into()),
        measure("compactions", "Compactions", Count, |run| run.compactions.into()),
        measure("peak_context_tokens", "Peak context", Tokens, peak_context),
        measure("peak_result_tokens", "Peak of results", Tokens, |run| {
            run.peak_result_tokens as f64
        }),
        measure("late_turn_tokens", "Late turns, each", Tokens, late_turns),
        measure("input_tokens", "Input tokens", Tokens, |run| run.usage.input_tokens as f64),
        measure("cached_tokens", "Cached tokens", Tokens, |run| run.usage.cached_tokens as f64),
        measure("output_tokens", "Output tokens", Tokens, |run| run.usage.output_tokens as f64),
        measure("fresh_cost", "Bill: fresh input", money, fresh_cost),
        measure("cached_cost", "Bill: cached input", money, cached_cost),
        measure("billed_tokens", "Billed tokens", Tokens, |run| billed(run.usage)),
        measure("dollars", "Cost", Dollars, Trial::cost),
        measure("seconds", "Wall time", Seconds, |run| run.seconds),
    ];
    measures.retain(|measure| measure.key != "right" || like.expected != Expected::Unknown);
    measures.retain(|measure| measure.unit != Dollars || money == Dollars);
    measures
}

fn peak_context(run: &Trial) -> f64 {
    run.context_per_step.iter().copied().max().unwrap_or(0) as f64
}

/// The mean request in the last third of the steps, where old results weigh most.
fn late_turns(run: &Trial) -> f64 {
    let steps = &run.context_per_step;
    mean(steps.iter().rev().take(steps.len().div_ceil(3)).map(|&tokens| tokens as f64))
}

fn fresh_cost(run: &Trial) -> f64 {
    let input_tokens = run.usage.input_tokens.saturating_sub(run.usage.cached_tokens);
    run.cost_of(Usage { input_tokens, ..Usage::default() })
}

fn cached_cost(run: &Trial) -> f64 {
    run.cost_of(Usage { cached_tokens: run.usage.cached_tokens, ..Usage::default() })
}

impl Measure {
    pub fn estimate(&self, runs: &[Trial]) -> Estimate {
        let values: Vec<_> = runs.iter().map(self.value).collect();
        if self.unit == Unit::Runs { Estimate::of_share(&values) } else { Estimate::of(&values) }
    }

    /// `3/3`, `12.4k ±1.1k`
    pub fn cell(&self, runs: &[Trial]) -> String {
        let Estimate { mean, interval } = self.estimate(runs);
        match interval {
            _ if self.unit == Unit::Runs => {
                format!("{:.0}/{}", mean * runs.len() as f64, runs.len())
            }
            Some((low, high)) if high > low => {
                format!("{} ±{}", self.unit.write(mean), self.unit.write(high - mean))
            }
            _ => self.unit.write(mean),
        }
    }
}

impl Unit {
    pub fn write(self, value: f64) -> String {
        match self {
            Self::Runs | Self::Count => ((value * 10.0).round() / 10.0).to_string(),
            Self::Tokens => text::short(value.round() as u64),
            Self::Dollars => format!("${value:.4}"),
            Self::Seconds => text::duration(value),
        }
    }
}
