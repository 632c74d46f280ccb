//! When an arm passes against its control. Evidence comes first: a saving counts for nothing in an
//! arm that checked less or missed the cause.

use std::fmt;

use serde::Serialize;

use super::statistics::{Estimate, mean};
use super::{Contrast, Expected, Trial};

/// Ordered so that the outcome of several arms is the greatest of theirs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    NonInformative,
    Pass,
    Fail,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NonInformative => "non-informative",
            Self::Pass => "pass",
            Self::Fail => "fail",
        })
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Judgement {
    pub outcome: Outcome,
    /// The first test that was not met, or else the saving.
    pub reason: String,
    /// In the order in which they count.
    pub tests: Vec<Test>,
    /// The change in cost from the control, over matched runs: -0.2 is a fifth less.
    pub cost_change: Estimate,
}

#[derive(Debug, Clone, Serialize)]
pub struct Test {
    pub name: &'static str,
    pub met: bool,
    pub detail: String,
}

/// The runs of both arms are in the same order of cases.
pub fn judge(contrast: Contrast, control: &[Trial], arm: &[Trial]) -> Judgement {
    let cost_change = cost_change(control, arm);
    let tests = vec![
        acted(contrast, control, arm),
        checklist(control, arm),
        recoverable(control, arm),
        cause(control, arm),
        cost(cost_change),
    ];
    let unmet = tests.iter().position(|test| !test.met);
    let outcome = match unmet {
        None => Outcome::Pass,
        Some(0) => Outcome::NonInformative,
        Some(_) => Outcome::Fail,
    };
    let reason = tests[unmet.unwrap_or(tests.len() - 1)].detail.clone();
    Judgement { outcome, reason, tests, cost_change }
}

fn acted(contrast: Contrast, control: &[Trial], arm: &[Trial]) -> Test {
    let runs =
        control.iter().zip(arm).filter(|(control, run)| contrast.acted(control, run)).count();
    let what = match contrast {
        Contrast::Clearing | Contrast::Threshold | Contrast::Policy => "a result was cleared",
        _ => "the lever had an effect",
    };
    Test { name: "acted", met: runs > 0, detail: format!("{what} in {runs}/{} runs", arm.len()) }
}

fn checklist(control: &[Trial], arm: &[Trial]) -> Test {
    let [before, after] =
        [control, arm].map(|runs| mean(runs.iter().map(|run| run.checklist as f64)));
    let detail = format!("the checklist stands at {after:.1}, against {before:.1}");
    Test { name: "checklist", met: after >= before, detail }
}

fn recoverable(control: &[Trial], arm: &[Trial]) -> Test {
    let [before, after] = [control, arm].map(|runs| count(runs, Trial::is_recoverable));
    let all = arm.len();
    let detail = format!("the probe passed in {after}/{all} runs, against {before}/{all}");
    Test { name: "recoverable", met: before == all && after == all, detail }
}

/// Without the truth, an arm that ends undetermined where the control did not has lost something.
fn cause(control: &[Trial], arm: &[Trial]) -> Test {
    let known = arm.iter().all(|run| run.expected != Expected::Unknown);
    let found = |run: &Trial| run.is_right().unwrap_or(run.names_a_cause());
    let [before, after] = [control, arm].map(|runs| count(runs, found));
    let (all, what) =
        (arm.len(), if known { "the verdict was right" } else { "a cause was named" });
    let detail = format!("{what} in {after}/{all} runs, against {before}/{all}");
    Test { name: "cause", met: after >= before, detail }
}

fn cost(change: Estimate) -> Test {
    let mut detail = format!("the cost changed by {:+.1}%", 100.0 * change.mean);
    if let Some((low, high)) = change.interval {
        detail += &format!(" (95%: {:+.1}% to {:+.1}%)", 100.0 * low, 100.0 * high);
    }
    Test { name: "cost", met: change.mean <= 0.0, detail }
}

/// Differences are taken case by case, so that the spread between cases does not hide them.
fn cost_change(control: &[Trial], arm: &[Trial]) -> Estimate {
    let usual = mean(control.iter().map(Trial::cost));
    let change = |(control, run): (&Trial, &Trial)| {
        if usual > 0.0 { (run.cost() - control.cost()) / usual } else { 0.0 }
    };
    Estimate::of(&control.iter().zip(arm).map(change).collect::<Vec<_>>())
}

fn count(runs: &[Trial], holds: impl Fn(&Trial) -> bool) -> usize {
    runs.iter().filter(|run| holds(run)).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::trial::Restatement;
    use cairn_session::{Confidence, Usage};

    fn run(clears: u32, input_tokens: u64) -> Trial {
        Trial {
            confidence: Confidence::Probable,
            suspects: vec!["db".into()],
            checklist: 6,
            probe: Some(Restatement { passed: true, answer: String::new() }),
            clears,
            usage: Usage { input_tokens, ..Usage::default() },
            ..Trial::of(&[], &Expected::Service("db".into()), None)
        }
    }

    /// The outcome, and the first test that was not met.
    fn judged(off: Trial, on: Trial) -> (Outcome, Option<&'static str>) {
        let judgement = judge(Contrast::Clearing, &[off], &[on]);
        (judgement.outcome, judgement.tests.iter().find(|test| !test.met).map(|test| test.name))
    }

    #[test]
    fn a_saving_passes_only_with_the_evidence_intact() {
        let (off, on) = (|| run(0, 1750), || run(4, 1000));
        let fails = |test| (Outcome::Fail, Some(test));
        assert_eq!(judged(off(), on()), (Outcome::Pass, None));
        assert_eq!(judged(off(), Trial { checklist: 5, ..on() }), fails("checklist"));
        assert_eq!(judged(off(), Trial { probe: None, ..on() }), fails("recoverable"));
        assert_eq!(judged(Trial { probe: None, ..off() }, on()), fails("recoverable"));
        assert_eq!(
            judged(off(), Trial { suspects: vec!["gateway".into()], ..on() }),
            fails("cause")
        );
        assert_eq!(judged(off(), run(4, 1751)), fails("cost"));
    }

    #[test]
    fn an_arm_that_never_cleared_says_nothing_however_badly_it_did() {
        let on = Trial { checklist: 0, ..run(0, 9000) };
        assert_eq!(judged(run(0, 1750), on), (Outcome::NonInformative, Some("acted")));
    }

    #[test]
    fn giving_up_fails_also_where_the_truth_is_unknown() {
        let unknown = |trial| Trial { expected: Expected::Unknown, ..trial };
        let on = Trial { confidence: Confidence::Undetermined, ..run(4, 1000) };
        assert_eq!(judged(unknown(run(0, 1750)), unknown(on)), (Outcome::Fail, Some("cause")));
    }
}
