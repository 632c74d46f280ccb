//! The seven rows, computed from the session's events and never from the model's say-so.

mod rows;

use std::cmp::Reverse;

use cairn_core::facts::{Facts, Gap, Signal};
use cairn_core::text;
use cairn_session::{Check, Checklist, Note, State, Verdict};

/// The checklist for a verdict or, before there is one, for what the notes suspect so far.
pub(super) fn assess(state: &State, verdict: Option<&Verdict>) -> Checklist {
    if !state.settings.plan {
        return Checklist::default();
    }
    let case = Case::new(state, verdict);
    let check = |(row, rule): (_, rows::Rule)| {
        let (status, detail) = rule(&case);
        Check { row, status, detail }
    };
    Checklist(rows::ALL.into_iter().map(check).collect())
}

/// Whether `text` names the verdict's first suspect, and echoes its symptom and its cause.
pub fn restates(text: &str, verdict: &Verdict) -> bool {
    let named =
        verdict.suspects.first().is_none_or(|suspect| text::mentions(text, &suspect.service));
    named && rows::echoes(text, &verdict.symptom) && rows::echoes(text, &verdict.cause)
}

/// The known gaps whose source the verdict does not name.
pub(super) fn unlisted_gaps<'a>(state: &'a State, verdict: &Verdict) -> Vec<&'a Gap> {
    state.gaps().into_iter().filter(|gap| !gaps_speak_of(verdict, &gap.source)).collect()
}

/// Whether the verdict's gaps hold this word, in the singular or the plural.
pub(super) fn gaps_speak_of(verdict: &Verdict, word: &str) -> bool {
    let singular = word.strip_suffix('s').unwrap_or(word);
    let forms = [singular, &format!("{singular}s")];
    verdict.gaps.iter().any(|gap| forms.iter().any(|form| text::mentions(gap, form)))
}

/// The services that notes or leads name, by how many notes name each and then by the leads' order.
pub(super) fn suspects_so_far(state: &State) -> Vec<&str> {
    let leads = state.results.iter().flat_map(|tracked| &tracked.result.facts.leads);
    let led: Vec<_> = leads.filter_map(|lead| lead.service.as_deref()).collect();
    let notes = standing_notes(state);
    let mut ranked: Vec<_> = (state.inventory.services.keys())
        .map(|service| {
            let noted = notes.iter().filter(|note| text::mentions(&note.text, service)).count();
            (
                Reverse(noted),
                led.iter().position(|led| led == service).unwrap_or(usize::MAX),
                service.as_str(),
            )
        })
        .filter(|(Reverse(noted), lead, _)| *noted > 0 || *lead < usize::MAX)
        .collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, _, service)| service).collect()
}

/// The notes that no later note corrects.
fn standing_notes(state: &State) -> Vec<&Note> {
    let superseded: Vec<_> = state.notes.iter().filter_map(|note| note.supersedes).collect();
    state.notes.iter().filter(|note| !superseded.contains(&note.id)).collect()
}

/// What the rows are held against.
struct Case<'a> {
    state: &'a State,
    verdict: Option<&'a Verdict>,
    suspect: Option<&'a str>,
    /// The facts of the results that the verdict cites; before a verdict, of all results.
    cited: Vec<&'a Facts>,
    notes: String,
}

impl<'a> Case<'a> {
    fn new(state: &'a State, verdict: Option<&'a Verdict>) -> Self {
        let (suspect, cited): (_, Vec<_>) = match verdict {
            Some(verdict) => (
                verdict.suspects.first().map(|suspect| suspect.service.as_str()),
                verdict
                    .evidence
                    .iter()
                    .filter_map(|evidence| state.original(evidence.pointer))
                    .collect(),
            ),
            None => (suspects_so_far(state).first().copied(), state.results.iter().collect()),
        };
        let notes: Vec<_> = standing_notes(state).iter().map(|note| note.text.as_str()).collect();
        let cited = cited.into_iter().map(|tracked| &tracked.result.facts).collect();
        Self { state, verdict, suspect, cited, notes: notes.join("\n") }
    }

    fn all_facts(&self) -> impl Iterator<Item = &'a Facts> + use<'a> {
        self.state.results.iter().map(|tracked| &tracked.result.facts)
    }

    /// Whether some call was about this service in one of these signals.
    fn looked_at(&self, service: &str, signals: &[Signal]) -> bool {
        let mut looks = self.all_facts().flat_map(|facts| &facts.looked);
        looks.any(|look| look.service.as_deref() == Some(service) && signals.contains(&look.signal))
    }

    /// Whether the service's own side of the story was heard, where it has one.
    fn examined(&self, service: &str) -> bool {
        let any = [Signal::Logs, Signal::Traces, Signal::Metrics, Signal::Events];
        self.looked_at(service, &any)
            || any.iter().all(|signal| !self.state.inventory.has(service, *signal))
    }
}
