//! What to look at, in which order, and why: from the symptom to the origin.
//!
//! The agenda is worked out anew from the notes at every step. Large views get a step each, so that
//! one can be cleared before the next arrives.

use std::sync::LazyLock;

use regex::Regex;

use super::case::{Case, Suspect};
use super::gist;
use super::look::{Look, View};
use super::memory::Memory;
use cairn_analysis::compare::Kind;
use cairn_analysis::view::changes::Tag;
use cairn_core::text;
use cairn_session::{PlanStep, StepStatus};

/// Of the services that the operator names, or that the suspect calls in vain, this many are read.
const MOST_OTHERS: usize = 8;

/// The steps of the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Survey,
    Follow,
    Origin,
    Weigh,
    Conclude,
}

/// Looks that are made together.
pub struct Stage {
    pub phase: Phase,
    pub why: String,
    pub looks: Vec<Look>,
}

impl Stage {
    pub fn new(
        phase: Phase,
        why: impl Into<String>,
        looks: impl IntoIterator<Item = Look>,
    ) -> Self {
        Self { phase, why: why.into(), looks: looks.into_iter().collect() }
    }
}

pub fn plan(case: &Case, now: Phase) -> Vec<PlanStep> {
    let steps = match case.suspects.first() {
        None if case.was_compared() => vec![
            (Phase::Survey, "Find what changed".to_owned()),
            (Phase::Weigh, "Look for what I missed".to_owned()),
        ],
        first => {
            let origin = first.map_or("the origin", |first| &first.service);
            vec![
                (Phase::Survey, "Find what changed".to_owned()),
                (Phase::Follow, "Follow the symptom".to_owned()),
                (Phase::Origin, format!("Examine {origin}")),
                (Phase::Weigh, "Weigh other suspects".to_owned()),
            ]
        }
    };
    let step = |(phase, text): (Phase, String)| {
        let status = match phase.cmp(&now) {
            std::cmp::Ordering::Less => StepStatus::Done,
            std::cmp::Ordering::Equal => StepStatus::InProgress,
            std::cmp::Ordering::Greater => StepStatus::Pending,
        };
        PlanStep { text, status }
    };
    steps.into_iter().map(step).collect()
}

pub fn stages(memory: &Memory, case: &Case) -> Vec<Stage> {
    let mut stages = vec![
        Stage::new(
            Phase::Survey,
            "First, what data there is and what is missing.",
            [Look::Overview],
        ),
        Stage::new(
            Phase::Survey,
            "Now I compare every signal with its baseline, to see what changed and when.",
            [Look::Changes],
        ),
    ];
    // A hint is taken up at once; a service in the question waits for its turn.
    stages.extend(named(memory, &memory.hints.join(" ")).into_iter().map(|service| {
        let why = format!("You mention {service}, so I look at it now.");
        Stage::new(Phase::Follow, why, examine(memory, &service))
    }));
    match case.suspects.first() {
        Some(first) => {
            stages.extend(follow(case, first));
            stages.extend(origin(first, case.rival().and_then(|rival| reread(memory, rival))));
            stages.extend(weigh(memory, case, first));
        }
        None if case.was_compared() => stages.extend(double_check()),
        None => {}
    }
    stages.extend(named(memory, memory.task).into_iter().map(|service| {
        let why = format!("The question names {service}, so it gets a look of its own.");
        Stage::new(Phase::Weigh, why, examine(memory, &service))
    }));
    let why = "The verdict was sent back, so I look at what is still open.";
    stages.push(Stage::new(
        Phase::Weigh,
        why,
        memory.refusals.iter().flat_map(|text| demanded(text)),
    ));
    for stage in &mut stages {
        stage.looks.retain(|look| is_possible(memory, look));
    }
    stages
}

fn follow(case: &Case, first: &Suspect) -> Vec<Stage> {
    let service = &first.service;
    let kind = first.signs.first().and_then(|sign| sign.kind()).map_or("changes", Kind::label);
    let shows = case.line(Tag::Symptom).map(|line| line.about().0).filter(|shows| shows != service);
    let at_symptom = shows.map(|shows| {
        let why = format!("The trouble shows in {shows}, so I start with what it logs.");
        Stage::new(Phase::Follow, why, [View::Logs.of(shows)])
    });
    let trace = first.signs.iter().find_map(|sign| sign.remark("trace"));
    let trace = trace.or_else(|| case.line(Tag::Symptom)?.remark("trace"));
    let why = "One affected request, end to end, should show where it goes wrong.";
    let request = Stage::new(Phase::Follow, why, trace.map(|id| Look::Trace(id.to_owned())));

    let why = match first.is_strong {
        true => format!("The signs point to {service} ({kind}). I measure the calls to it."),
        false => format!("Nothing is clear, but {service} is worth a look ({kind})."),
    };
    let runbook = runbook(case, first).map(|name| Look::Runbook(name.to_owned()));
    let calls =
        Stage::new(Phase::Follow, why, [View::Edges.of(service)].into_iter().chain(runbook));
    at_symptom.into_iter().chain([request, calls]).collect()
}

/// The built-in runbook that fits the signs.
fn runbook(case: &Case, first: &Suspect) -> Option<&'static str> {
    let has = |kinds: &[Kind]| first.sign(kinds).is_some();
    let is_pool = first.signs.iter().any(|sign| sign.text.to_lowercase().contains("pool"));
    let fails = case
        .line(Tag::Symptom)
        .is_some_and(|line| !matches!(line.kind(), Some(Kind::Delay | Kind::Slow)));
    [
        (has(&[Kind::Memory]), "memory-growth"),
        (has(&[Kind::Retries]) || case.line(Tag::Effect).is_some(), "retry-storm"),
        (is_pool, "connection-pool"),
        (fails || has(&[Kind::Unreachable, Kind::Blamed]), "gateway-errors"),
        (has(&[Kind::Delay, Kind::SelfTime, Kind::Slow, Kind::Cpu]), "slow-requests"),
    ]
    .into_iter()
    .find_map(|(fits, name)| fits.then_some(name))
}

/// `rival` rides along with the last stage, because a step of its own would cost a whole request.
fn origin(first: &Suspect, rival: Option<Look>) -> Vec<Stage> {
    let service = &first.service;
    let template = first.sign(&[Kind::Errors, Kind::Restart]).and_then(|s| s.remark("template"));
    let in_its_spans = first.sign(&[Kind::SelfTime, Kind::LostStep, Kind::Delay, Kind::Failures]);
    vec![
        Stage::new(
            Phase::Origin,
            format!("What does {service} itself say? I read its logs."),
            [View::Logs.of(service)],
        ),
        Stage::new(
            Phase::Origin,
            "A template hides the details, so I open the raw records behind it.",
            template.map(|id| Look::Records(service.clone(), Some(id.to_owned()))),
        ),
        Stage::new(
            Phase::Origin,
            format!("The spans of {service} tell its own work from its waiting."),
            in_its_spans.map(|_| View::Spans.of(service)),
        ),
        Stage::new(
            Phase::Origin,
            format!("Was {service} short of resources, restarted or deployed?"),
            [View::Metrics.of(service), View::Events.of(service)].into_iter().chain(rival),
        ),
    ]
}

fn weigh(memory: &Memory, case: &Case, first: &Suspect) -> Vec<Stage> {
    let service = &first.service;
    let callees = troubled_callees(memory, case, service);
    let behind = callees.chunks(2).map(|callees| {
        let why =
            format!("{service} may only relay trouble from {}. I check.", callees.join(" or "));
        Stage::new(Phase::Weigh, why, callees.iter().map(|callee| View::Spans.of(callee)))
    });
    let rival = case.rival().map(|rival| {
        let why = format!("Could it be {rival} instead? I look at its own side.");
        Stage::new(Phase::Weigh, why, examine(memory, rival))
    });
    behind.chain(rival).collect()
}

fn double_check() -> [Stage; 2] {
    let all = |view| Look::View(view, None);
    [
        Stage::new(
            Phase::Weigh,
            "No service stands out. Before I say so, I read the errors that there are.",
            [all(View::Logs)],
        ),
        Stage::new(
            Phase::Weigh,
            "And whether any resource moved, or anything was restarted or deployed.",
            [all(View::Metrics), all(View::Events)],
        ),
    ]
}

/// A first look at a service that is not the suspect.
pub fn examine(memory: &Memory, service: &str) -> Vec<Look> {
    let own = [View::Logs, View::Spans, View::Metrics].map(|view| view.of(service));
    let own = own.into_iter().find(|look| is_possible(memory, look));
    reread(memory, service).into_iter().chain(own).collect()
}

fn reread(memory: &Memory, service: &str) -> Option<Look> {
    Some(Look::Reread(memory.note(&Look::Changes)?.result?, service.to_owned()))
}

fn troubled_callees(memory: &Memory, case: &Case, service: &str) -> Vec<String> {
    let compared =
        case.lines(Tag::Edge).filter(|line| line.has("troubled")).map(|l| l.text.as_str());
    let measured = memory.kept(&View::Edges.of(service));
    let edges = compared.chain(measured.iter().filter_map(|line| line.split(" | ").next()));
    let mut callees: Vec<_> =
        edges.filter_map(|edge| edge.strip_prefix(service)?.strip_prefix(" → ")).collect();
    callees.sort_unstable();
    callees.dedup();
    callees.into_iter().take(MOST_OTHERS).map(str::to_owned).collect()
}

/// The services that a text names: in full, or by the word that only one of them has in its name.
pub fn named(memory: &Memory, said: &str) -> Vec<String> {
    let kept = memory.kept(&Look::Overview);
    let lists = kept.iter().filter_map(|line| line.strip_prefix(gist::SERVICES));
    let services: Vec<_> = lists.flat_map(|list| list.split(", ")).collect();
    let mut named: Vec<_> = services.iter().filter(|name| text::mentions(said, name)).collect();
    if named.is_empty() && said != memory.task {
        let fits = |word: &str| {
            let has =
                |name: &&&str| name.split(['-', '_', '.']).any(|p| p.eq_ignore_ascii_case(word));
            let mut fitting = services.iter().filter(has);
            fitting.next().filter(|_| word.len() > 2 && fitting.next().is_none())
        };
        named.extend(said.split(|c: char| !c.is_alphanumeric()).filter_map(fits));
    }
    named.into_iter().take(MOST_OTHERS).map(|&name| name.to_owned()).collect()
}

/// Whether the overview leaves any hope that a look shows something.
pub fn is_possible(memory: &Memory, look: &Look) -> bool {
    let signal = match look {
        Look::View(view, _) => view.signal(),
        _ => return true,
    };
    let missing = format!("Gap: {signal}: none");
    !memory.kept(&Look::Overview).iter().any(|line| line.starts_with(&missing))
}

/// The calls that a refusal names.
pub fn demanded(refusal: &str) -> Vec<Look> {
    static CALL: LazyLock<Regex> =
        LazyLock::new(|| text::pattern(r"call (\w+)\((?:service=([^)]+))?\)"));
    let look = |found: regex::Captures| {
        let view = View::ALL.into_iter().find(|view| view.tool() == &found[1])?;
        Some(Look::View(view, found.get(2).map(|service| service.as_str().to_owned())))
    };
    CALL.captures_iter(refusal).filter_map(look).collect()
}
