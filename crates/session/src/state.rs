//! The state of a session, and what can be asked of it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::{
    Ablation, Answer, Briefing, Call, Checklist, Ending, Marker, Note, NoteId, Origin, PlanStep,
    ResultId, Settings, Speaker, Task, ToolResult, Turn, Usage, Verdict,
};
use cairn_core::catalog::Catalog;
use cairn_core::facts::{Edge, Gap, Inventory};
use cairn_core::recheck::Recheck;
use cairn_core::text;

/// The state of a session after a list of events.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct State {
    pub task: Task,
    /// The settings in force, which the operator may have changed since the start.
    pub settings: Settings,
    pub inventory: Inventory,
    pub catalog: Catalog,
    /// The results of steps before this one show sources that have changed since.
    pub surveyed_after: u32,
    /// The gaps that the sources had earlier and have no longer.
    pub closed_gaps: BTreeSet<Gap>,
    /// Absent until the sources were opened.
    pub briefing: Option<Briefing>,
    /// The conversation after the task, in order.
    pub history: Vec<Item>,
    pub results: Vec<Tracked>,
    pub notes: Vec<Note>,
    pub plan: Vec<PlanStep>,
    pub checklist: Checklist,
    pub verdict: Option<Verdict>,
    /// The verdict is the model's own, and not the host's summary of an unfinished run.
    pub concluded: bool,
    pub digest: Option<Digest>,
    /// Why the loop stopped; absent while it runs, and after a crash.
    pub ending: Option<Ending>,
    /// The step count when the present leg began. A leg runs from a question or a resume to the
    /// next stop, and has its own step limit.
    pub leg_start: u32,
    pub totals: Totals,
}

#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every item is a step")]
pub enum Item {
    Said {
        by: Speaker,
        text: String,
    },
    /// A note by the operator.
    Noted(NoteId),
    /// A result that no call asked for.
    Provided {
        by: Speaker,
        result: ResultId,
    },
    Step(Step),
}

/// A turn of the model with the answers to its calls.
#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    /// From 1.
    pub number: u32,
    pub turn: Turn,
    /// One for each call, in the order of the calls; absent while the call runs.
    pub answers: Vec<Option<Answer>>,
    /// The notes that its calls carried, each with the id of its call.
    pub carried: Vec<(String, NoteId)>,
}

impl Step {
    pub fn exchanges(&self) -> impl DoubleEndedIterator<Item = (&Call, Option<&Answer>)> {
        self.turn.calls.iter().zip(self.answers.iter().map(Option::as_ref))
    }
}

/// A result, and whether it is noted, pinned or cleared.
#[derive(Debug, Clone, PartialEq)]
pub struct Tracked {
    pub result: Arc<ToolResult>,
    /// The step whose call gave it or, if it was provided, the step before it.
    pub step: u32,
    /// Who added it, where no call asked for it.
    pub provided_by: Option<Speaker>,
    /// The newest note that cites it.
    pub note: Option<NoteId>,
    pub pinned: bool,
    /// Present while it is cleared.
    pub marker: Option<Marker>,
    /// The number of steps taken when it was last cleared or put back.
    pub edited_after: Option<u32>,
}

impl Tracked {
    /// Whether a digest of the steps up to `through` covers it.
    pub fn is_within(&self, through: u32) -> bool {
        self.step + u32::from(self.provided_by.is_some()) <= through
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Digest {
    /// The last step that the digest replaces.
    pub through: u32,
    pub text: String,
    /// The number of steps taken when it was made.
    pub made_after: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub steps: u32,
    pub tool_calls: u32,
    /// Results cleared.
    pub clears: u32,
    pub recalls: u32,
    pub repeats: u32,
    pub compactions: u32,
    pub usage: Usage,
    pub peak_context_tokens: u64,
    /// What the requests with a known price have cost.
    pub dollars: f64,
    pub(super) unpriced: bool,
}

impl Totals {
    /// Absent where any request had no known price.
    pub fn cost(&self) -> Option<f64> {
        (!self.unpriced).then_some(self.dollars)
    }
}

impl State {
    pub fn result(&self, id: ResultId) -> Option<&Tracked> {
        self.results.get(self.position(id)?)
    }

    pub fn note(&self, id: NoteId) -> Option<&Note> {
        self.notes.get((id.0 as usize).checked_sub(1)?)
    }

    /// One measurement for each pair of caller and callee: a troubled one if there is any, and of
    /// those the one with the most calls.
    pub fn edges(&self) -> Vec<&Edge> {
        let measured = self.results.iter().flat_map(|tracked| &tracked.result.facts.edges);
        let mut edges: Vec<_> = self.inventory.edges.iter().chain(measured).rev().collect();
        edges.sort_by_key(|&edge| {
            (&edge.caller, &edge.callee, Reverse((edge.troubled, edge.calls)))
        });
        edges.dedup_by_key(|&mut edge| (&edge.caller, &edge.callee));
        edges
    }

    /// The tokens that these markers take out of the window.
    pub fn freed_by(&self, markers: &[Marker]) -> usize {
        let freed = markers.iter().filter_map(|marker| {
            let shown = &self.result(marker.result)?.result.shown;
            Some(text::tokens(shown).saturating_sub(text::tokens(&marker.text)))
        });
        freed.sum()
    }

    pub fn next_result(&self) -> ResultId {
        ResultId(self.results.last().map_or(1, |last| last.result.id.0 + 1))
    }

    /// The checks of a verdict against fresh data, the oldest first.
    pub fn rechecks(&self) -> impl DoubleEndedIterator<Item = (&ToolResult, &Recheck)> {
        let results = self.results.iter().map(|tracked| &*tracked.result);
        results.filter_map(|result| Some((result, result.facts.recheck.as_ref()?)))
    }

    pub fn next_note(&self) -> NoteId {
        NoteId(self.notes.len() as u32 + 1)
    }

    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.history.iter().filter_map(|item| match item {
            Item::Step(step) => Some(step),
            _ => None,
        })
    }

    /// The calls of the last step that have no answer yet.
    pub fn unanswered(&self) -> Vec<Call> {
        let exchanges = self.steps().next_back().into_iter().flat_map(Step::exchanges);
        exchanges.filter(|(_, answer)| answer.is_none()).map(|(call, _)| call.clone()).collect()
    }

    /// The last question has its answer, so there is nothing to resume until the next.
    pub fn is_settled(&self) -> bool {
        matches!(self.ending, Some(Ending::Concluded | Ending::Answered))
    }

    /// Whether prose is an answer. Otherwise a model is asked for a verdict instead.
    pub fn may_answer_in_prose(&self) -> bool {
        let is_new_evidence = |tracked: &Tracked| {
            tracked.provided_by == Some(Speaker::Operator) && tracked.step >= self.leg_start
        };
        let verdict_stands = self.concluded && !self.results.iter().any(is_new_evidence);
        verdict_stands || !self.settings.plan || self.settings.model == super::BUILTIN
    }

    /// The built-in investigator has answered a plain question, and no cause was asked for.
    pub fn is_plain_answer(&self) -> bool {
        let is_prose = self.steps().next_back().is_some_and(|step| step.turn.calls.is_empty());
        is_prose && !self.concluded && self.settings.model == super::BUILTIN
    }

    /// The steps that count toward the limits: those of the present leg, newest first.
    pub fn leg(&self) -> impl Iterator<Item = &Step> {
        self.steps().rev().take_while(|step| step.number > self.leg_start)
    }

    /// The last step that a digest has replaced, or 0.
    pub fn compacted_through(&self) -> u32 {
        self.digest.as_ref().map_or(0, |digest| digest.through)
    }

    /// Every call so far as its tool took it, with its answer.
    pub fn calls(&self) -> impl DoubleEndedIterator<Item = (Call, Option<&Answer>)> {
        let exchanges = self.steps().flat_map(Step::exchanges);
        exchanges.map(|(call, answer)| (self.without_note(call).0, answer))
    }

    /// A call without the note that it carries, as its tool takes it.
    pub fn without_note(&self, call: &Call) -> (Call, Option<serde_json::Value>) {
        let carries = self.briefing.as_ref().is_some_and(|b| b.note_carriers.contains(&call.name));
        if carries
            && let Ok(serde_json::Value::Object(mut arguments)) = call.arguments.parse()
            && let Some(note) = arguments.shift_remove("note")
        {
            let arguments = serde_json::Value::Object(arguments).to_string();
            return (Call { arguments, ..call.clone() }, Some(note));
        }
        (call.clone(), None)
    }

    /// Whether the model still has the result's text.
    pub fn is_in_window(&self, tracked: &Tracked) -> bool {
        let kept = tracked.pinned || tracked.result.origin == Origin::Skill;
        let dropped = self.task.ablation == Some(Ablation::DropAfterOneTurn)
            && tracked.step < self.totals.steps;
        tracked.marker.is_none()
            && !dropped
            && (kept || !tracked.is_within(self.compacted_through()))
    }

    /// Every gap that the sources or a result have shown, and that is still open.
    pub fn gaps(&self) -> BTreeSet<&Gap> {
        // Of the calls to another server's tool, only the latest says whether it still fails.
        let mut calls = BTreeSet::new();
        let current = self.results.iter().rev().map(|tracked| &tracked.result);
        let current = current
            .filter(|result| result.origin != Origin::External || calls.insert(&result.label));
        let of_results = current
            .flat_map(|result| &result.facts.gaps)
            .filter(|gap| !self.closed_gaps.contains(*gap));
        self.inventory.gaps.iter().chain(of_results).collect()
    }

    /// The result that a recall goes back to, or the result itself.
    pub fn original(&self, id: ResultId) -> Option<&Tracked> {
        let tracked = self.result(id)?;
        match tracked.result.origin {
            Origin::Recall(earlier) if earlier < id => self.original(earlier),
            _ => Some(tracked),
        }
    }

    /// The verdict, with every source that changed during the session among its gaps.
    pub fn with_changes(&self, verdict: &Verdict) -> Verdict {
        let mut verdict = verdict.clone();
        verdict.gaps.extend(self.catalog.changes().iter().map(host_gap));
        verdict
    }

    /// Results are numbered from r1, or from the opening if there is one.
    pub(super) fn position(&self, id: ResultId) -> Option<usize> {
        Some(id.0.checked_sub(self.results.first()?.result.id.0)? as usize)
    }
}

/// A gap that cairn adds to a verdict, as opposed to one that the model gave.
pub(super) fn host_gap(gap: &Gap) -> String {
    format!("cairn: {gap}")
}
