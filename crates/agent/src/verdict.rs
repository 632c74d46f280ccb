//! Accepting a verdict, sending it back, and the verdict of a run that ends without one.

use super::checklist::{self, Outcome};
use super::diagnosed::Diagnosed;
use super::{chain, grounding, timeline};
use cairn_core::facts::Gap;
use cairn_core::text;
use cairn_session::{Answer, Confidence, Ending, Log, Row, State, Verdict};
use cairn_tools::host::ConcludeArgs;

/// After this many refusals for one question, a verdict is accepted at a lower confidence, so that
/// no model is trapped in a loop.
const REFUSALS: usize = 2;
/// The host's own additions to a verdict's gaps start with this, and the model's never do.
const HOST_GAP: &str = "cairn: ";
const SUSPECTS: usize = 3;
const NOTES_SO_FAR: usize = 3;

/// The answer to `conclude`.
pub(super) fn judge(log: &Log, args: ConcludeArgs) -> Answer {
    let state = log.state();
    let (mut verdict, mut faults) = ground(log, args);
    if verdict.confidence == Confidence::Undetermined {
        return accept(state, verdict, faults);
    }
    if verdict.evidence.is_empty() && faults.is_empty() {
        faults.push(
            "there is no evidence. Cite a result by its pointer, with an exact quote".to_owned(),
        );
    }
    if verdict.suspects.is_empty() && faults.is_empty() {
        faults.push("no suspect is named".to_owned());
    }
    let is_unbroken = complete(state, &mut verdict);
    let (mut open, mut limits, mut any_open) = (Vec::new(), Vec::new(), false);
    for (row, outcome) in checklist::evaluate(state, Some(&verdict)) {
        any_open |= outcome.is_open();
        match outcome {
            Outcome::Open(detail) if !is_admitted(row, &verdict) => open.push((row, detail)),
            Outcome::Unclosable(detail) => limits.push(detail),
            _ => {}
        }
    }
    if (!faults.is_empty() || !open.is_empty()) && may_refuse(state) {
        return Answer::Refused(refusal(&faults, &open));
    }

    if !faults.is_empty() || doubts_the_cause(&open) {
        verdict.confidence = Confidence::Undetermined;
    } else if verdict.confidence == Confidence::Confirmed && (any_open || !is_unbroken) {
        verdict.confidence = Confidence::Probable;
        let broken = "no unbroken chain leads from the cause to the symptom";
        limits.extend((!is_unbroken).then(|| broken.to_owned()));
    }
    faults.extend(open.iter().map(|(row, detail)| format!("{} is open: {detail}", row.title())));
    faults.extend(limits);
    accept(state, verdict, faults)
}

/// The verdict without what the telemetry does not support, and a sentence for each thing removed.
fn ground(log: &Log, args: ConcludeArgs) -> (Verdict, Vec<String>) {
    fn sift<T: PartialEq>(
        checked: impl Iterator<Item = Result<T, String>>,
        faults: &mut Vec<String>,
    ) -> Vec<T> {
        let mut sound = Vec::new();
        for item in checked {
            match item {
                Ok(item) if !sound.contains(&item) => sound.push(item),
                Err(fault) if !faults.contains(&fault) => faults.push(fault),
                _ => {}
            }
        }
        sound
    }
    let mut faults = Vec::new();
    let verdict = Verdict {
        evidence: sift(args.evidence.iter().map(|one| grounding::evidence(log, one)), &mut faults),
        suspects: sift(args.suspects.iter().map(|one| grounding::suspect(log, one)), &mut faults),
        chain: sift(args.chain.iter().map(|one| grounding::link(log, one)), &mut faults),
        gaps: args.gaps.iter().map(|gap| gap.trim_start_matches(HOST_GAP).to_owned()).collect(),
        fix: args.fix.filter(|fix| !fix.trim().is_empty()),
        symptom: args.symptom,
        cause: args.cause,
        confidence: args.confidence,
        timeline: args.timeline,
        next: args.next,
    };
    (verdict, faults)
}

/// Fills what the verdict leaves out from the diagnosis of its first suspect, and says whether its
/// chain is unbroken.
fn complete(state: &State, verdict: &mut Verdict) -> bool {
    let is_unbroken = chain::is_unbroken(state, verdict);
    let Some(diagnosed) = verdict.suspects.first().and_then(|first| Diagnosed::of(state, first))
    else {
        return is_unbroken;
    };
    verdict.fix = verdict.fix.take().or_else(|| diagnosed.root()?.fix());
    if !verdict.chain.is_empty() {
        return is_unbroken;
    }
    verdict.chain = diagnosed.chain();
    diagnosed.reaches_symptom()
}

/// A refusal in the last step would leave the run without any verdict.
fn may_refuse(state: &State) -> bool {
    let answers = state.leg().flat_map(|step| &step.answers);
    answers.filter(|answer| matches!(answer, Some(Answer::Refused(_)))).count() < REFUSALS
        && (state.leg().count() as u32) < state.settings.max_steps
}

fn refusal(faults: &[String], open: &[(Row, String)]) -> String {
    let rows = open.iter().map(|(row, detail)| {
        let title = row.title();
        match admissions(*row) {
            [] => format!("{title} is open: {detail}"),
            _ => format!("{title} is open: {detail}. If you cannot, add \"{title}: why\" to gaps"),
        }
    });
    format!(
        "The verdict is not accepted yet.\n- {}\nMend this and call conclude again, or conclude as undetermined.",
        faults.iter().cloned().chain(rows).collect::<Vec<_>>().join("\n- ")
    )
}

/// The words by which a verdict's gaps may admit that a row stays open. The row's title has one.
fn admissions(row: Row) -> &'static [&'static str] {
    match row {
        Row::WindowAnchored => &["window", "range", "time"],
        Row::PathClosed => &["path", "trace", "edge", "span", "calls"],
        Row::OriginNamed => &["origin", "log", "error type"],
        Row::InfrastructureChecked => &["infrastructure", "metric", "resource", "readiness"],
        Row::ObjectRead => &["object"],
        Row::SettingNamed => &["setting"],
        Row::GapsHonest | Row::SymptomIsNotCause | Row::Recoverable | Row::ImpactShown => &[],
    }
}

fn is_admitted(row: Row, verdict: &Verdict) -> bool {
    admissions(row).iter().any(|word| checklist::gaps_mention(verdict, word))
}

/// Whether the open rows put the cause itself in doubt, and not just the bookkeeping.
fn doubts_the_cause(open: &[(Row, String)]) -> bool {
    let mut rows = open.iter().map(|(row, _)| *row);
    rows.clone().filter(|row| !matches!(row, Row::GapsHonest | Row::Recoverable)).count() > 1
        || rows.any(|row| row == Row::SymptomIsNotCause)
}

/// The operator learns of every gap and every flaw, whatever the model chose to mention.
fn accept(state: &State, mut verdict: Verdict, flaws: Vec<String>) -> Answer {
    if verdict.confidence == Confidence::Undetermined {
        (verdict.chain, verdict.fix) = (Vec::new(), None);
    }
    verdict.timeline = timeline::of(state, &verdict);
    // Notes outlive a source's failure, so a verdict may still quote a gap that has closed.
    verdict.gaps.retain(|listed| {
        let quoted = listed.trim_end_matches('…');
        let is_quoted =
            |gap: &Gap| quoted.len() > gap.source.len() + 2 && gap.to_string().starts_with(quoted);
        !state.closed_gaps.iter().any(is_quoted) || state.gaps().into_iter().any(is_quoted)
    });
    let unlisted: Vec<_> =
        checklist::unlisted_gaps(state, &verdict).iter().map(ToString::to_string).collect();
    verdict.gaps.extend(unlisted.into_iter().chain(flaws).map(|gap| format!("{HOST_GAP}{gap}")));
    Answer::Concluded(verdict)
}

/// The accepted verdict without the host's additions, which must not close a row for it.
pub(super) fn as_given(state: &State) -> Option<Verdict> {
    let mut verdict = state.verdict.clone().filter(|_| state.concluded)?;
    verdict.gaps.retain(|gap| !gap.starts_with(HOST_GAP));
    Some(verdict)
}

/// The verdict of a run that ended without one. It is always undetermined.
pub(super) fn so_far(state: &State, ending: &Ending) -> Verdict {
    let last = state.steps().next_back().filter(|_| *ending == Ending::Answered);
    let prose = last.map(|step| step.turn.text.trim()).filter(|prose| !prose.is_empty());
    let latest = &state.notes[state.notes.len().saturating_sub(NOTES_SO_FAR)..];
    let notes: Vec<_> = latest
        .iter()
        .map(|note| format!("{} ({})", text::one_line(&note.text, 400), note.id))
        .collect();
    let mut verdict = Verdict {
        symptom: state.task.question.clone(),
        cause: match prose {
            Some(prose) => prose.to_owned(),
            None if notes.is_empty() => "Not found.".to_owned(),
            None => format!("Not established. The last notes: {}", notes.join(" ")),
        },
        gaps: state.gaps().into_iter().map(ToString::to_string).collect(),
        ..Verdict::default()
    };
    if !state.is_plain_answer() {
        verdict.suspects = checklist::suspects_so_far(state).into_iter().take(SUSPECTS).collect();
        verdict.gaps.insert(0, format!("no verdict was accepted: {ending}"));
    }
    verdict
}
