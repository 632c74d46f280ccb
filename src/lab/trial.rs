//! The measures of one run: a fold of its events.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Expected;
use cairn_agent::Probe;
use cairn_context::Window;
use cairn_session::{
    Ablation, Answer, Confidence, Ending, Entry, Event, Origin, Prices, Settings, State, Step,
    Turn, Usage,
};

/// The price of a token relative to fresh input, for comparing costs where no price is configured.
/// The large providers charge about these ratios.
pub const CACHED_WEIGHT: f64 = 0.1;
pub const OUTPUT_WEIGHT: f64 = 4.0;

#[derive(Debug, Clone, Serialize)]
pub struct Trial {
    /// Present where the session was kept.
    pub session: Option<String>,
    #[serde(skip)]
    pub settings: Settings,
    #[serde(skip)]
    pub ablation: Option<Ablation>,
    pub ending: Option<Ending>,
    pub confidence: Confidence,
    pub suspects: Vec<String>,
    pub expected: Expected,
    /// The rows that are met or do not apply.
    pub checklist: usize,
    pub probe: Option<Restatement>,
    pub steps: u32,
    pub tool_calls: u32,
    pub calls_by_family: BTreeMap<&'static str, u32>,
    pub calls_by_tool: BTreeMap<String, u32>,
    pub clears: u32,
    pub recalls: u32,
    pub repeats: u32,
    pub compactions: u32,
    pub summaries: u32,
    /// Verdicts that were sent back.
    pub refusals: u32,
    /// Without the probe's, and with only the cache hits that the run earned itself.
    pub usage: Usage,
    /// No server counted the tokens, so they are cairn's estimate.
    pub estimated: bool,
    pub context_per_step: Vec<u64>,
    pub peak_result_tokens: usize,
    pub seconds: f64,
}

/// The answer to the recoverability probe.
#[derive(Debug, Clone, Serialize)]
pub struct Restatement {
    pub passed: bool,
    pub answer: String,
}

impl Trial {
    pub fn of(entries: &[Entry], expected: &Expected, probe: Option<&Probe>) -> Self {
        let state = State::fold(entries);
        let verdict = state.verdict.clone().unwrap_or_default();
        let (mut calls_by_family, mut calls_by_tool) = (BTreeMap::new(), BTreeMap::new());
        for (call, answer) in state.steps().flat_map(Step::exchanges) {
            *calls_by_family.entry(family(answer)).or_default() += 1;
            *calls_by_tool.entry(call.name.clone()).or_default() += 1;
        }
        let turns = || state.steps().map(|step| &step.turn);
        let count =
            |is: fn(&Event) -> bool| entries.iter().filter(|entry| is(&entry.event)).count() as u32;
        let ends = entries.first().zip(entries.last());
        Self {
            session: None,
            settings: state.task.settings.clone(),
            ablation: state.task.ablation,
            ending: state.ending.clone(),
            confidence: verdict.confidence,
            suspects: verdict.suspects.iter().map(|suspect| suspect.service.clone()).collect(),
            expected: expected.clone(),
            checklist: state.checklist.score(),
            probe: probe.map(|probe| Restatement {
                passed: probe.read_notes
                    && !state.notes.is_empty()
                    && cairn_agent::restates(&probe.answer, &verdict),
                answer: probe.answer.clone(),
            }),
            steps: state.totals.steps,
            tool_calls: state.totals.tool_calls,
            calls_by_family,
            calls_by_tool,
            clears: state.totals.clears,
            recalls: state.totals.recalls,
            repeats: state.totals.repeats,
            compactions: state.totals.compactions,
            summaries: count(|event| matches!(event, Event::Billed(_))),
            refusals: count(|event| {
                matches!(event, Event::Answered { answer: Answer::Refused(_), .. })
            }),
            usage: Usage { cached_tokens: own_cache_hits(entries), ..state.totals.usage },
            estimated: turns().any(|turn| turn.estimated),
            context_per_step: turns().map(|turn| turn.usage.input_tokens).collect(),
            peak_result_tokens: turns().map(|turn| turn.gauge.results).max().unwrap_or(0),
            seconds: ends
                .map_or(0.0, |(first, last)| last.at.duration_since(first.at).as_secs_f64()),
        }
    }

    pub fn names_a_cause(&self) -> bool {
        self.confidence != Confidence::Undetermined
    }

    /// Where the faulted service stands among the suspects, from 1.
    pub fn rank(&self) -> Option<usize> {
        let Expected::Service(culprit) = &self.expected else { return None };
        self.suspects
            .iter()
            .position(|suspect| suspect.eq_ignore_ascii_case(culprit))
            .map(|index| index + 1)
    }

    /// Whether it commits to the faulted service, or to none where there is none.
    pub fn is_right(&self) -> Option<bool> {
        match self.expected {
            Expected::Unknown => None,
            Expected::Nothing => Some(!self.names_a_cause()),
            Expected::Service(_) => Some(self.names_a_cause() && self.rank() == Some(1)),
        }
    }

    pub fn is_recoverable(&self) -> bool {
        self.probe.as_ref().is_some_and(|probe| probe.passed)
    }

    /// In dollars where prices are known, and otherwise in billed tokens.
    pub fn cost(&self) -> f64 {
        self.cost_of(self.usage)
    }

    pub fn cost_of(&self, usage: Usage) -> f64 {
        self.settings.prices.map_or_else(|| billed(usage), |prices| prices.cost(usage))
    }
}

/// The cost in units of one fresh input token.
pub fn billed(usage: Usage) -> f64 {
    1e6 * Prices {
        input: 1.0,
        cached_input: Some(CACHED_WEIGHT),
        cache_write: None,
        output: OUTPUT_WEIGHT,
    }
    .cost(usage)
}

fn family(answer: Option<&Answer>) -> &'static str {
    match answer {
        Some(Answer::Result(result)) => match result.origin {
            Origin::Telemetry => "telemetry",
            Origin::External => "external",
            Origin::Recall(_) => "recall",
            Origin::Catalogue | Origin::Skill => "skills",
        },
        Some(Answer::Planned(_)) => "plan",
        Some(Answer::Noted(_) | Answer::Notes(_)) => "notes",
        Some(Answer::Concluded(_) | Answer::Refused(_)) => "verdict",
        Some(Answer::Repeated { .. }) => "repeated",
        Some(Answer::Error(_)) | None => "failed",
    }
}

/// Matched runs begin alike, so a server answers the second largely from its cache of the first,
/// and whichever arm ran later would look cheap. A request is therefore credited with no more than
/// what it shares with the request before it in the same run.
fn own_cache_hits(entries: &[Entry]) -> u64 {
    let (mut state, mut hits) = (State::default(), 0_u64);
    let mut before: Option<(Window, &Turn)> = None;
    for entry in entries {
        if let Event::Replied(turn) = &entry.event {
            let window = Window::of(&state);
            if let Some((earlier, counted)) = before {
                let share =
                    window.shared_tokens(&earlier) as f64 / counted.gauge.total().max(1) as f64;
                let possible = (share * counted.usage.input_tokens as f64).round() as u64;
                hits = hits.saturating_add(turn.usage.cached_tokens.min(possible));
            }
            before = Some((window, turn));
        }
        state.apply(&entry.event);
    }
    hits
}
