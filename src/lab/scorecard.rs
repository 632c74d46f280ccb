//! The result of matched runs, as text, as Markdown and as JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::measure::{Unit, measures};
use super::rule::{Judgement, Outcome, judge};
use super::statistics::{Estimate, mean};
use super::trial::{CACHED_WEIGHT, OUTPUT_WEIGHT};
use super::{Contrast, Trial, layout};
use crate::report::markdown;
use cairn_core::text;
use cairn_session::{Ablation, BUILTIN, Ending, Settings};

#[derive(Debug, Clone, Serialize)]
pub struct Scorecard {
    /// Of the arms that a user could choose: any that fails, else any that passes.
    pub outcome: Outcome,
    pub reason: String,
    subject: String,
    #[serde(rename = "lever")]
    contrast: Contrast,
    /// What produced the figures and how they were counted.
    method: Vec<String>,
    /// The first is the control.
    arms: Vec<Arm>,
}

#[derive(Debug, Clone, Serialize)]
struct Arm {
    name: String,
    settings: Settings,
    ablation: Option<Ablation>,
    judgement: Option<Judgement>,
    figures: BTreeMap<&'static str, Estimate>,
    runs: Vec<Trial>,
}

impl Scorecard {
    /// Each arm has a name and one run for each case, in the same order.
    pub fn new(subject: &str, contrast: Contrast, arms: Vec<(String, Vec<Trial>)>) -> Self {
        let control = arms.first().map(|(_, runs)| runs.clone()).unwrap_or_default();
        let arm = |(index, (name, runs)): (usize, (String, Vec<Trial>))| Arm {
            name,
            settings: runs.first().map(|run| run.settings.clone()).unwrap_or_default(),
            ablation: runs.first().and_then(|run| run.ablation),
            judgement: (index > 0).then(|| judge(contrast, &control, &runs)),
            figures: (runs.first().into_iter().flat_map(measures))
                .map(|measure| (measure.key, measure.estimate(&runs)))
                .collect(),
            runs,
        };
        let arms: Vec<_> = arms.into_iter().enumerate().map(arm).collect();
        let choices = arms.iter().filter(|arm| arm.ablation.is_none());
        let decisive = (choices.rev().filter_map(|arm| Some((&arm.name, arm.judgement.as_ref()?))))
            .max_by_key(|(_, judgement)| judgement.outcome);
        let (outcome, reason) = decisive
            .map_or((Outcome::NonInformative, String::new()), |(name, judged)| {
                (judged.outcome, format!("in arm {name}, {}", judged.reason))
            });
        Self {
            outcome,
            reason,
            subject: text::one_line(subject, 200),
            contrast,
            method: method(&arms),
            arms,
        }
    }

    /// One run with clearing off, and one with it on.
    pub fn clearing(subject: &str, off: Trial, on: Trial) -> Self {
        Self::new(
            subject,
            Contrast::Clearing,
            vec![("off".into(), vec![off]), ("on".into(), vec![on])],
        )
    }

    /// A row for each measure and a column for each arm. The first row is the head.
    pub fn table(&self) -> Vec<Vec<String>> {
        let row = |label: &str, cell: &dyn Fn(&Arm) -> String| {
            [label.to_owned()].into_iter().chain(self.arms.iter().map(cell)).collect::<Vec<_>>()
        };
        let runs = || self.arms.iter().flat_map(|arm| &arm.runs);
        let families: BTreeSet<_> = runs().flat_map(|run| run.calls_by_family.keys()).collect();
        let mut rows = vec![row("Arm", &|arm| arm.name.clone())];
        for measure in runs().take(1).flat_map(measures) {
            rows.push(row(measure.label, &|arm| measure.cell(&arm.runs)));
            for family in families.iter().filter(|_| measure.key == "tool_calls") {
                let calls =
                    |run: &Trial| run.calls_by_family.get(*family).map_or(0.0, |&n| n.into());
                let cell = |arm: &Arm| Unit::Count.write(mean(arm.runs.iter().map(calls)));
                rows.push(row(&format!("· {family}"), &cell));
            }
        }
        rows
    }

    pub fn text(&self) -> String {
        let mut parts = vec![self.title(), layout::table(&self.table()), self.plot()];
        parts.extend(self.judgements("  "));
        parts.extend([
            self.method.join("\n"),
            format!("Outcome: {}; {}.", self.outcome, self.reason),
        ]);
        parts.join("\n\n")
    }

    pub fn markdown(&self) -> String {
        let mut parts = vec![
            format!("# {}", markdown::escape(&self.title())),
            format!("**{}**: {}.", self.outcome, self.reason),
            layout::markdown_table(&self.table()),
            format!("```\n{}\n```", self.plot()),
        ];
        parts.extend(self.judgements("- "));
        parts.push(markdown::escape(&self.method.join(" ")));
        parts.join("\n\n")
    }

    fn title(&self) -> String {
        format!("Matched runs by {} on {}", self.contrast, self.subject)
    }

    fn plot(&self) -> String {
        let first_runs =
            self.arms.iter().filter_map(|arm| Some((arm.name.as_str(), arm.runs.first()?)));
        layout::plot(
            &first_runs.map(|(name, run)| (name, &*run.context_per_step)).collect::<Vec<_>>(),
        )
    }

    fn judgements(&self, bullet: &str) -> impl Iterator<Item = String> {
        self.arms.iter().filter_map(move |arm| {
            let (judgement, control) = (arm.judgement.as_ref()?, &self.arms.first()?.name);
            let head = format!("{} against {control}: {}", arm.name, judgement.outcome);
            Some(judgement.tests.iter().fold(head, |lines, test| {
                format!("{lines}\n{bullet}{} {}", if test.met { '✓' } else { '✗' }, test.detail)
            }))
        })
    }
}

fn method(arms: &[Arm]) -> Vec<String> {
    let Some(last) = arms.last() else { return Vec::new() };
    let mut lines = vec![who(&last.settings, &last.runs)];
    let thresholds: BTreeSet<_> =
        arms.iter().map(|arm| arm.settings.clear_bytes).filter(|&bytes| bytes > 0).collect();
    if let [bytes] = Vec::from_iter(thresholds)[..] {
        lines.push(format!("Results are cleared from {} bytes.", text::count(bytes as u64)));
    }
    lines.push(match last.runs.len() {
        1 => "One run for each arm; --seeds N gives intervals.".to_owned(),
        runs => format!("Means of {runs} runs for each arm, ± their 95% intervals."),
    });
    if last.settings.prices.is_none() {
        lines.push("No price is known, so the cost is compared in billed tokens.".to_owned());
    }
    lines.push(format!(
        "Billed tokens = fresh + {CACHED_WEIGHT} × cached + {OUTPUT_WEIGHT} × output."
    ));
    for arm in arms {
        let endings = arm.runs.iter().filter_map(|run| run.ending.as_ref());
        let unfinished = endings.filter(|ending| **ending != Ending::Concluded);
        let reasons: BTreeSet<_> =
            unfinished.map(|ending| text::one_line(&ending.to_string(), 200)).collect();
        lines.extend(
            reasons
                .iter()
                .map(|reason| format!("A run of arm {} did not conclude: {reason}.", arm.name)),
        );
    }
    lines
}

/// What ran, and who counted its tokens.
pub fn who(settings: &Settings, runs: &[Trial]) -> String {
    let model = match settings.model.as_str() {
        BUILTIN => "the built-in investigator".to_owned(),
        named => text::one_line(named, 80),
    };
    let counted = if runs.iter().any(|run| run.estimated) {
        "cairn's estimate"
    } else {
        "the server's count"
    };
    format!("Run by {model}; tokens are {counted}.")
}
