//! How often runs name the faulted service, by kind of incident.

use serde::Serialize;

use super::measure::Unit;
use super::statistics::{Estimate, mean};
use super::{Case, Expected, Trial, layout, scorecard};
use cairn_core::text;
use cairn_session::Confidence;

/// The runs so far, each with its case.
#[derive(Default)]
pub struct Evaluation {
    runs: Vec<Run>,
}

#[derive(Serialize)]
struct Run {
    case: String,
    kind: String,
    right: Option<bool>,
    #[serde(flatten)]
    trial: Trial,
}

#[derive(Serialize)]
struct Tally<'a> {
    kind: &'a str,
    /// Cases with a faulted service; `top1` and `top3` count among these, at any confidence.
    faults: usize,
    top1: usize,
    top3: usize,
    /// Cases in which nothing is wrong; `false_alarms` counts among these.
    quiet: usize,
    false_alarms: usize,
    right: usize,
    right_share: Estimate,
    /// Means of a run, from here on.
    checklist: f64,
    input_tokens: f64,
    output_tokens: f64,
    seconds: f64,
    /// Absent where no price is known.
    dollars: Option<f64>,
}

/// How often the verdicts of one confidence were right. `undetermined` is right where nothing is wrong.
#[derive(Serialize)]
struct Calibration {
    confidence: Confidence,
    verdicts: usize,
    right: usize,
}

impl Evaluation {
    pub fn add(&mut self, case: &Case, trial: Trial) {
        let (name, kind) = (text::one_line(&case.name, 60), text::one_line(&case.kind, 30));
        self.runs.push(Run { case: name, kind, right: trial.is_right(), trial });
    }

    pub fn json(&self, subject: &str) -> serde_json::Value {
        let (total, kinds) = (self.tally(None), self.kinds());
        serde_json::json!({"subject": subject, "method": self.method(), "total": total, "kinds": kinds, "confidence": self.calibration(), "runs": self.runs})
    }

    pub fn text(&self, subject: &str) -> String {
        let head = ["", "right", "top-1", "top-3", "false alarms", "checklist", "tokens", "time"];
        let mut rows = vec![head.map(str::to_owned).into()];
        let total = self.tally(None);
        rows.extend(self.kinds().iter().chain([&total]).map(Tally::row));
        let mut lines = vec![
            format!("Evaluation on {}\n", text::one_line(subject, 200)),
            layout::table(&rows) + "\n",
        ];
        let levels = self.calibration().map(|Calibration { confidence, verdicts, right }| {
            format!("{confidence} {right}/{verdicts}")
        });
        lines.push(format!("Right, by confidence: {}.", levels.join(", ")));
        lines.extend(self.runs.iter().filter(|run| run.right == Some(false)).map(Run::miss));
        if let Some((low, high)) = total.right_share.interval {
            let [share, low, high] = [total.right_share.mean, low, high].map(|share| 100.0 * share);
            lines.push(format!("Right in {share:.0}% of the runs (95%: {low:.0}% to {high:.0}%)."));
        }
        let cost =
            total.dollars.map_or("unknown".to_owned(), |dollars| Unit::Dollars.write(dollars));
        lines.push(format!("Checklist, tokens and time are means of a run; its cost is {cost}."));
        lines.extend(self.method());
        lines.join("\n")
    }

    fn calibration(&self) -> [Calibration; 3] {
        [Confidence::Confirmed, Confidence::Probable, Confidence::Undetermined].map(|confidence| {
            let given = self.runs.iter().filter(|run| run.trial.confidence == confidence);
            let judged: Vec<bool> = given.filter_map(|run| run.right).collect();
            let right = judged.iter().filter(|&&right| right).count();
            Calibration { confidence, verdicts: judged.len(), right }
        })
    }

    fn method(&self) -> Option<String> {
        let trial = &self.runs.first()?.trial;
        Some(scorecard::who(&trial.settings, std::slice::from_ref(trial)))
    }

    /// In the order in which they first ran.
    fn kinds(&self) -> Vec<Tally<'_>> {
        let mut seen = std::collections::BTreeSet::new();
        let kinds = self.runs.iter().map(|run| run.kind.as_str()).filter(|&kind| seen.insert(kind));
        kinds.map(|kind| self.tally(Some(kind))).collect()
    }

    fn tally<'a>(&self, kind: Option<&'a str>) -> Tally<'a> {
        let runs = self.runs.iter().filter(|run| kind.is_none_or(|kind| run.kind == kind));
        let trials: Vec<_> = runs.map(|run| &run.trial).collect();
        let count = |holds: fn(&Trial) -> bool| trials.iter().filter(|trial| holds(trial)).count();
        let average = |value: fn(&Trial) -> f64| mean(trials.iter().map(|trial| value(trial)));
        let rights: Vec<_> =
            trials.iter().map(|trial| f64::from(trial.is_right() == Some(true))).collect();
        Tally {
            kind: kind.unwrap_or("all"),
            faults: count(|trial| matches!(trial.expected, Expected::Service(_))),
            top1: count(|trial| trial.rank() == Some(1)),
            top3: count(|trial| trial.rank().is_some_and(|rank| rank <= 3)),
            quiet: count(|trial| trial.expected == Expected::Nothing),
            false_alarms: count(|trial| {
                trial.expected == Expected::Nothing && trial.names_a_cause()
            }),
            right: count(|trial| trial.is_right() == Some(true)),
            right_share: Estimate::of_share(&rights),
            checklist: average(|trial| trial.checklist as f64),
            input_tokens: average(|trial| trial.usage.input_tokens as f64),
            output_tokens: average(|trial| trial.usage.output_tokens as f64),
            seconds: average(|trial| trial.seconds),
            dollars: trials
                .iter()
                .all(|trial| trial.settings.prices.is_some())
                .then(|| average(Trial::cost)),
        }
    }
}

impl Tally<'_> {
    fn row(&self) -> Vec<String> {
        let share =
            |part, whole| if whole == 0 { "-".to_owned() } else { format!("{part}/{whole}") };
        vec![
            self.kind.to_owned(),
            share(self.right, self.faults + self.quiet),
            share(self.top1, self.faults),
            share(self.top3, self.faults),
            share(self.false_alarms, self.quiet),
            Unit::Count.write(self.checklist),
            Unit::Tokens.write(self.input_tokens + self.output_tokens),
            Unit::Seconds.write(self.seconds),
        ]
    }
}

impl Run {
    fn miss(&self) -> String {
        let Trial { expected, confidence, suspects, .. } = &self.trial;
        let culprit = if let Expected::Service(name) = expected { name } else { "none" };
        let named = suspects.first().map_or("none", String::as_str);
        text::one_line(
            &format!("Missed {}: expected {culprit}, got {named} ({confidence}).", self.case),
            200,
        )
    }
}
