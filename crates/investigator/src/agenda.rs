//! What to read, in which order, and why: from the symptom to the origin.
//!
//! The agenda is worked out anew from the notes at every step. Each large view gets a step of its
//! own, so that it can be cleared before the next arrives.

use std::cmp::Ordering;

use super::calls::{self, View};
use super::case::Case;
use super::commands;
use super::memory::Memory;
use cairn_core::diagnosis::Confidence;
use cairn_core::facts::Signal;
use cairn_session::{Call, PlanStep, StepStatus};

/// The overview and the diagnosis are needed for all else, so a failed call is made again.
const ATTEMPTS: usize = 2;
/// Notes never leave the window, so a smaller one has no room for those on the way to the origin.
const ROOMY_TOKENS: usize = 6_000;

/// The steps of the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Survey,
    Follow,
    Origin,
    Weigh,
    Conclude,
}

/// Calls that are made together.
pub struct Stage {
    pub phase: Phase,
    pub why: String,
    pub calls: Vec<Call>,
}

impl Stage {
    pub fn new(
        phase: Phase,
        why: impl Into<String>,
        calls: impl IntoIterator<Item = Call>,
    ) -> Self {
        Self { phase, why: why.into(), calls: calls.into_iter().collect() }
    }
}

pub fn plan(case: Option<&Case>, now: Phase) -> Vec<PlanStep> {
    let mut steps = vec![(Phase::Survey, "Find what is wrong".to_owned())];
    match case.map_or(Some("the origin"), |case| case.origin.as_deref()) {
        None => steps.push((Phase::Weigh, "Look for what I missed".to_owned())),
        Some(origin) => steps.extend([
            (Phase::Follow, "Follow the symptom".to_owned()),
            (Phase::Origin, format!("Examine {origin}")),
            (Phase::Weigh, "Weigh other suspects".to_owned()),
        ]),
    }
    let step = |(phase, text): (Phase, String)| {
        let status = match phase.cmp(&now) {
            Ordering::Less => StepStatus::Done,
            Ordering::Equal => StepStatus::InProgress,
            Ordering::Greater => StepStatus::Pending,
        };
        PlanStep { text, status }
    };
    steps.into_iter().map(step).collect()
}

/// The next calls, or nothing when it is time to conclude.
pub fn next(memory: &Memory) -> Option<Stage> {
    if let Some(stage) =
        overview(memory).or_else(|| diagnosis(memory)).or_else(|| commands::survey(memory))
    {
        return Some(stage);
    }
    let mut planned = Vec::new();
    let mut pending = stages(memory, memory.case()?).into_iter().filter_map(|mut stage| {
        stage.calls.retain(|call| {
            let is_new = !planned.contains(call) && memory.notes_on(call).next().is_none();
            planned.push(call.clone());
            is_new && memory.offers(&call.name) && memory.outcome(call).is_none()
        });
        (!stage.calls.is_empty()).then_some(stage)
    });
    let mut first = pending.next().filter(|_| memory.contents.steps_left > 1)?;
    if memory.contents.steps_left == 2 {
        first.calls.extend(pending.flat_map(|stage| stage.calls));
    }
    Some(first)
}

pub fn overview(memory: &Memory) -> Option<Stage> {
    let why = "First, what data there is and what is missing.";
    prerequisite(memory, calls::overview(), why).filter(|_| memory.overview().is_none())
}

pub fn diagnosis(memory: &Memory) -> Option<Stage> {
    let why = "Now I check every signal for what changed or cannot be healthy.";
    prerequisite(memory, calls::changes(None), why).filter(|_| memory.case().is_none())
}

fn prerequisite(memory: &Memory, call: Call, why: &str) -> Option<Stage> {
    (memory.offers(&call.name) && memory.notes_on(&call).count() < ATTEMPTS)
        .then(|| Stage::new(Phase::Survey, why, [call]))
}

fn stages(memory: &Memory, case: &Case) -> Vec<Stage> {
    let why = "What in the cluster is broken right now?";
    let mut stages = vec![Stage::new(Phase::Survey, why, [calls::problems()])];
    // A hint is taken up at once; a service in the question waits for its turn.
    stages.extend(memory.alluded_to(&memory.contents.hints.join(" ")).iter().map(|service| {
        let why = format!("You mention {service}, so I look at it now.");
        Stage::new(Phase::Follow, why, first_look(memory, service))
    }));
    if let Some(origin) = &case.origin {
        if memory.contents.context_tokens >= ROOMY_TOKENS {
            stages.extend(follow(memory, case));
        }
        let why = format!("The findings point to {origin}. I measure the calls to it.");
        stages.push(Stage::new(Phase::Follow, why, View::Edges.of(memory, origin)));
        stages.extend(examine(memory, case, origin));
    }
    if case.confidence == Confidence::Undetermined {
        let why = "Nothing is clear. Before I say so, I read the errors that there are.";
        stages.push(Stage::new(Phase::Weigh, why, View::Logs.of_all(memory)));
        let why = "And whether any resource moved, or anything was restarted or deployed.";
        let views = [View::Metrics, View::Events].map(|view| view.of_all(memory));
        stages.push(Stage::new(Phase::Weigh, why, views.into_iter().flatten()));
    }
    stages.extend(case.rival.iter().map(|rival| {
        let why = format!("Could it be {rival} instead? I look at its own side.");
        Stage::new(Phase::Weigh, why, first_look(memory, rival))
    }));
    let asked = memory.named(&memory.contents.question);
    stages.extend(asked.iter().chain(&memory.contents.alerted).map(|service| {
        let why = format!("The question names {service}, so it gets a look of its own.");
        Stage::new(Phase::Weigh, why, first_look(memory, service))
    }));
    let recall = memory.recall_diagnosis().filter(|_| !hinted_others(memory).is_empty());
    stages.push(Stage::new(Phase::Weigh, "I check your hint against the diagnosis.", recall));
    stages.extend(super::operator_evidence::stages(memory));
    stages
}

fn follow(memory: &Memory, case: &Case) -> Vec<Stage> {
    let at_symptom = case.shows_in.iter().map(|service| {
        let why = format!("The trouble shows in {service}, so I start with what it logs.");
        Stage::new(Phase::Follow, why, View::Logs.of(memory, service))
    });
    let why = "One affected request, end to end, should show where it goes wrong.";
    let request = Stage::new(Phase::Follow, why, case.trace.as_deref().map(calls::trace));
    at_symptom.chain([request]).collect()
}

fn examine(memory: &Memory, case: &Case, origin: &str) -> [Stage; 5] {
    let stage = |why: String, call: Option<Call>| Stage::new(Phase::Origin, why, call);
    let of = |view: View| view.of(memory, origin);
    [
        stage(
            "I read the object itself, with its status and its events.".to_owned(),
            case.object.as_ref().and_then(calls::object),
        ),
        stage(format!("What does {origin} itself say? I read its logs."), of(View::Logs)),
        stage(
            "A template hides the details, so I open the raw records behind it.".to_owned(),
            case.template.as_deref().map(calls::examples),
        ),
        stage(
            format!("The spans of {origin} tell its own work from its waiting."),
            of(View::Spans).filter(|_| case.signals.contains(&Signal::Traces)),
        ),
        Stage::new(
            Phase::Origin,
            format!("Was {origin} short of resources, restarted or deployed?"),
            [View::Metrics, View::Events].into_iter().filter_map(of),
        ),
    ]
}

/// The views that the verdict quotes. Nearly every service has some line that stands out, so those
/// of a culprit count only where its findings are.
pub fn cited(memory: &Memory, case: &Case) -> Vec<Call> {
    let (Some(origin), true) = (&case.origin, case.confidence > Confidence::Undetermined) else {
        return Vec::from_iter(View::Logs.of_all(memory));
    };
    let bears = |view: &View| *view == View::Edges || case.signals.contains(&view.signal());
    let views = View::ALL.into_iter().filter(bears).filter_map(|view| view.of(memory, origin));
    views.chain(case.template.as_deref().map(calls::examples)).collect()
}

/// The first view that there is of a service.
pub fn first_look(memory: &Memory, service: &str) -> Option<Call> {
    [View::Logs, View::Spans, View::Metrics].into_iter().find_map(|view| view.of(memory, service))
}

/// The services in the operator's hints, other than the first suspect.
pub fn hinted_others(memory: &Memory) -> Vec<String> {
    let mut hinted = memory.alluded_to(&memory.contents.hints.join(" "));
    hinted
        .retain(|service| memory.case().is_some_and(|case| case.origin.as_ref() != Some(service)));
    hinted
}
