//! How each event changes the state of a session.

use std::sync::Arc;

use super::state::host_gap;
use super::{
    Answer, Digest, Entry, Event, Item, Marker, Note, Origin, ResultId, Settings, Speaker, State,
    Step, Task, ToolResult, Tracked, Turn, Usage,
};
use cairn_core::catalog::Catalog;
use cairn_core::facts::{Gap, Inventory};

impl State {
    pub fn fold<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let mut state = Self::default();
        entries.into_iter().for_each(|entry| state.apply(&entry.event));
        state
    }

    /// Takes in one event. An event that names something unknown changes nothing.
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Started(task) => {
                self.settings = task.settings.clone();
                self.task = Task::clone(task);
            }
            Event::Relocated(paths) => self.task.paths.clone_from(paths),
            Event::Indexed { catalog, changes } => self.take_catalog(catalog, changes),
            Event::Surveyed { inventory, briefing } => {
                let Inventory { records, range, gaps, .. } = &self.inventory;
                if (*records, *range, gaps) != (inventory.records, inventory.range, &inventory.gaps)
                {
                    self.surveyed_after = self.surveyed_after.max(self.totals.steps);
                }
                self.closed_gaps.extend(self.inventory.gaps.iter().cloned());
                self.closed_gaps.retain(|gap| !inventory.gaps.contains(gap));
                self.inventory = inventory.clone();
                self.briefing.get_or_insert_with(|| briefing.clone());
            }
            Event::Said { by, text } => {
                self.history.push(Item::Said { by: *by, text: text.clone() });
                self.reopen_for(*by);
            }
            Event::Provided { by, result } => {
                self.history.push(Item::Provided { by: *by, result: result.id });
                self.track(result, Some(*by));
                self.reopen_for(*by);
            }
            Event::Carried { call, note } => {
                if let Some(step) = self.last_step_mut() {
                    step.carried.push((call.clone(), note.id));
                }
                self.take_note(note);
            }
            Event::Replied(turn) => self.take_turn(turn),
            Event::Answered { call, answer } => self.take_answer(call, answer),
            Event::Noted(note) => {
                self.history.push(Item::Noted(note.id));
                self.take_note(note);
            }
            Event::Cleared(markers) => {
                for marker in markers {
                    self.edit(marker.result, Some(marker.clone()));
                    self.totals.clears += 1;
                }
            }
            Event::Pinned { result, pinned } => self.pin(*result, *pinned),
            Event::Restored(result) => {
                self.edit(*result, None);
                // It still has its note, so without a pin it would be cleared again at once.
                self.pin(*result, true);
            }
            Event::Compacted { through, digest } => {
                let made_after = self.totals.steps;
                self.digest = Some(Digest { through: *through, text: digest.clone(), made_after });
                self.totals.compactions += 1;
            }
            Event::Tuned(settings) => self.settings = Settings::clone(settings),
            Event::Assessed(checklist) => self.checklist = checklist.clone(),
            Event::Billed(usage) => self.bill(*usage),
            Event::Notice(_) => {}
            Event::Ended { ending, verdict } => {
                self.ending = Some(ending.clone());
                self.leg_start = self.totals.steps;
                self.verdict = verdict
                    .as_ref()
                    .map(|verdict| self.with_changes(verdict))
                    .or(self.verdict.take());
            }
        }
    }

    fn take_catalog(&mut self, catalog: &Catalog, changes: &[Gap]) {
        let outdated: Vec<String> = self.catalog.changes().iter().map(host_gap).collect();
        self.catalog = catalog.clone();
        if let Some(mut verdict) = self.verdict.take() {
            verdict.gaps.retain(|gap| !outdated.contains(gap));
            self.verdict = Some(self.with_changes(&verdict));
        }
        // A call that fetched is not outdated by its own fetch, and lost files give nothing newer.
        let is_fetch = changes.is_empty() && !self.unanswered().is_empty();
        if !is_fetch && !catalog.is_lost() {
            self.surveyed_after = self.totals.steps + 1;
        }
        if !changes.is_empty() {
            let changes: String = changes.iter().map(|change| format!("\n- {change}")).collect();
            let text = format!(
                "From cairn: earlier results show these sources as they were before.{changes}"
            );
            self.history.push(Item::Said { by: Speaker::Host, text });
        }
    }

    fn take_turn(&mut self, turn: &Turn) {
        self.totals.steps += 1;
        self.totals.tool_calls += turn.calls.len() as u32;
        self.totals.peak_context_tokens =
            self.totals.peak_context_tokens.max(turn.usage.input_tokens);
        self.bill(turn.usage);
        self.ending = None;
        self.verdict.take_if(|_| !self.concluded);
        let answers = vec![None; turn.calls.len()];
        self.history.push(Item::Step(Step {
            number: self.totals.steps,
            turn: turn.clone(),
            answers,
            carried: Vec::new(),
        }));
    }

    fn take_answer(&mut self, call: &str, answer: &Answer) {
        let Some(step) = self.last_step_mut() else { return };
        let Some(index) = step.turn.calls.iter().position(|candidate| candidate.id == call) else {
            return;
        };
        step.answers[index] = Some(answer.clone());
        match answer {
            Answer::Result(result) => {
                self.totals.recalls += u32::from(matches!(result.origin, Origin::Recall(_)));
                self.track(result, None);
            }
            Answer::Planned(plan) => self.plan.clone_from(plan),
            Answer::Noted(note) => self.take_note(note),
            Answer::Concluded(verdict) => {
                self.verdict = Some(self.with_changes(verdict));
                self.concluded = true;
            }
            Answer::Repeated { .. } => self.totals.repeats += 1,
            Answer::Notes(_) | Answer::Refused(_) | Answer::Error(_) => {}
        }
    }

    fn take_note(&mut self, note: &Note) {
        let steps = self.totals.steps;
        for id in &note.results {
            let Some(tracked) = self.result_mut(*id) else { continue };
            tracked.note = Some(note.id);
            // A marker that quotes a withdrawn note must point to the correction.
            if let Some(marker) =
                tracked.marker.as_mut().filter(|m| Some(m.note) == note.supersedes)
            {
                marker.text += &format!(" {} corrects {}.", note.id, marker.note);
                marker.note = note.id;
                tracked.edited_after = Some(steps);
            }
        }
        self.notes.push(note.clone());
    }

    fn edit(&mut self, id: ResultId, marker: Option<Marker>) {
        let steps = self.totals.steps;
        if let Some(tracked) = self.result_mut(id) {
            tracked.marker = marker;
            tracked.edited_after = Some(steps);
        }
    }

    fn pin(&mut self, id: ResultId, pinned: bool) {
        let (steps, through) = (self.totals.steps, self.compacted_through());
        if let Some(tracked) = self.result_mut(id) {
            // A pin decides whether a result of a compacted step stays in the window.
            tracked.edited_after =
                tracked.edited_after.max(tracked.is_within(through).then_some(steps));
            tracked.pinned = pinned;
        }
    }

    fn bill(&mut self, usage: Usage) {
        self.totals.usage += usage;
        match self.settings.prices {
            Some(prices) => self.totals.dollars += prices.cost(usage),
            None => self.totals.unpriced = true,
        }
    }

    fn result_mut(&mut self, id: ResultId) -> Option<&mut Tracked> {
        let position = self.position(id)?;
        self.results.get_mut(position)
    }

    fn last_step_mut(&mut self) -> Option<&mut Step> {
        self.history.iter_mut().rev().find_map(|item| match item {
            Item::Step(step) => Some(step),
            _ => None,
        })
    }

    /// Whatever the operator adds starts a new leg.
    fn reopen_for(&mut self, by: Speaker) {
        if by == Speaker::Operator {
            self.ending = None;
            self.leg_start = self.totals.steps;
        }
    }

    fn track(&mut self, result: &Arc<ToolResult>, provided_by: Option<Speaker>) {
        self.results.push(Tracked {
            result: Arc::clone(result),
            step: self.totals.steps,
            provided_by,
            note: None,
            pinned: false,
            marker: None,
            edited_after: None,
        });
    }
}
