//! Accepting a verdict, sending it back, and what stands in for one when a run ends without.

use super::{checklist, grounding};
use cairn_core::text;
use cairn_session::{Answer, Check, Confidence, Ending, Log, Row, State, Suspect, Verdict};
use cairn_tools::host::ConcludeArgs;

/// After this many refusals in one leg a verdict is taken for what it is worth, so that no model is
/// trapped in a loop.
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
    let checklist = checklist::assess(state, Some(&verdict));
    let open: Vec<_> = checklist.open().filter(|check| !is_owned_up_to(check, &verdict)).collect();
    let mut reasons = faults.clone();
    reasons.extend(
        open.iter().map(|check| format!("{} is open: {}", check.row.title(), check.detail)),
    );

    let refusals = state
        .leg()
        .flat_map(|step| &step.answers)
        .filter(|answer| matches!(answer, Some(Answer::Refused(_))));
    if !reasons.is_empty() && refusals.count() < REFUSALS {
        return Answer::Refused(format!(
            "The verdict is not accepted yet.\n- {}\nMend this and call conclude again, say in gaps what cannot be \
             checked, or conclude as undetermined.",
            reasons.join("\n- ")
        ));
    }
    let ceiling = if !faults.is_empty() || is_unfounded(&open) {
        Confidence::Undetermined
    } else if checklist.open().next().is_some() {
        Confidence::Probable
    } else {
        Confidence::Confirmed
    };
    verdict.confidence = verdict.confidence.min(ceiling);
    accept(state, verdict, reasons)
}

/// The verdict without what the telemetry does not carry, and a sentence for each thing left out.
fn ground(log: &Log, args: ConcludeArgs) -> (Verdict, Vec<String>) {
    let ConcludeArgs { symptom, cause, suspects, confidence, evidence, gaps, timeline, next } =
        args;
    let mut faults = Vec::new();
    let evidence = evidence
        .iter()
        .filter_map(|cited| grounding::evidence(log, cited).map_err(|why| faults.push(why)).ok());
    let evidence = evidence.collect();
    let suspects = suspects
        .iter()
        .filter_map(|name| grounding::suspect(log, name).map_err(|why| faults.push(why)).ok());
    let suspects = suspects.collect();
    let gaps = gaps.iter().map(|gap| gap.trim_start_matches(HOST_GAP).to_owned()).collect();
    (
        Verdict {
            symptom,
            cause,
            confidence,
            suspects,
            evidence,
            gaps,
            timeline,
            next,
            ..Verdict::default()
        },
        faults,
    )
}

/// Whether the verdict's gaps admit to what the open row is about.
fn is_owned_up_to(check: &Check, verdict: &Verdict) -> bool {
    let subjects: &[&str] = match check.row {
        Row::WindowAnchored => &["window", "range", "time"],
        Row::PathClosed => &["path", "trace", "edge", "span", "calls"],
        Row::OriginNamed => &["log", "origin", "error type"],
        Row::InfrastructureChecked => &["infrastructure", "metric", "resource", "readiness"],
        _ => &[],
    };
    subjects.iter().any(|subject| checklist::gaps_speak_of(verdict, subject))
}

/// Whether what is open leaves the cause itself in doubt, and not just the bookkeeping.
fn is_unfounded(open: &[&Check]) -> bool {
    let about_the_cause =
        open.iter().filter(|check| !matches!(check.row, Row::GapsHonest | Row::Recoverable));
    about_the_cause.count() > 1 || open.iter().any(|check| check.row == Row::SymptomIsNotCause)
}

/// The operator learns of every gap and every flaw, whatever the model chose to mention.
fn accept(state: &State, mut verdict: Verdict, flaws: Vec<String>) -> Answer {
    let unlisted: Vec<_> =
        checklist::unlisted_gaps(state, &verdict).iter().map(ToString::to_string).collect();
    verdict.gaps.extend(unlisted.into_iter().chain(flaws).map(|gap| format!("{HOST_GAP}{gap}")));
    Answer::Concluded(verdict)
}

/// The accepted verdict without the host's additions, which must not count in its favour.
pub(super) fn as_given(state: &State) -> Option<Verdict> {
    let mut verdict = state.verdict.clone().filter(|_| state.concluded)?;
    verdict.gaps.retain(|gap| !gap.starts_with(HOST_GAP));
    Some(verdict)
}

/// The best that can be said of a run that ended without a verdict. It is always undetermined.
pub(super) fn so_far(state: &State, ending: &Ending) -> Verdict {
    let prose = state
        .steps()
        .next_back()
        .map(|step| step.turn.text.trim())
        .filter(|_| *ending == Ending::Answered);
    let latest = &state.notes[state.notes.len().saturating_sub(NOTES_SO_FAR)..];
    let notes: Vec<_> = latest
        .iter()
        .map(|note| format!("{} ({})", text::one_line(&note.text, 400), note.id))
        .collect();
    let cause = match prose {
        Some(prose) if !prose.is_empty() => prose.to_owned(),
        _ if notes.is_empty() => "Not found.".to_owned(),
        _ => format!("Not established. The last notes: {}", notes.join(" ")),
    };
    let suspects = checklist::suspects_so_far(state).into_iter().take(SUSPECTS);
    let gaps = [format!("no verdict was accepted: {ending}")]
        .into_iter()
        .chain(state.gaps().into_iter().map(ToString::to_string));
    Verdict {
        symptom: state.task.question.clone(),
        cause,
        suspects: suspects.map(Suspect::service).collect(),
        gaps: gaps.collect(),
        ..Verdict::default()
    }
}
