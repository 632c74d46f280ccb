//! At the window's limit, a digest replaces the oldest steps.
//!
//! The host writes the digest, not a model: it holds the operator's words, the plan and the notes
//! word for word, and a ledger of the results that left, each with its pointer.

use super::marker::leads_left_out;
use super::{Window, budget, render};
use cairn_core::text;
use cairn_session::{Answer, Event, Item, Speaker, State, Tracked, Verdict};

/// A compaction aims at this share of the budget, so that the next one is many steps away.
const TARGET: f64 = 0.55;
/// It must leave this share free, or it would be needed again at once.
const LEAST_FREE: f64 = 0.05;
/// The share of the budget that the ledger may take.
const LEDGER: f64 = 0.12;

/// The window is over its budget, and no digest can mend that.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the window needs {needed} tokens and has room for {room}: {reason}")]
pub struct Full {
    needed: usize,
    room: usize,
    reason: &'static str,
}

/// The compaction that the next request needs if it is of `used` tokens.
pub fn due(state: &State, used: usize) -> Result<Option<Event>, Full> {
    let room = budget::room(state);
    if used <= room {
        return Ok(None);
    }
    if !state.settings.features.compaction {
        return Err(Full {
            needed: used,
            room,
            reason: "compaction is off. Enable it, or raise --context-tokens",
        });
    }
    let mut trial = state.clone();
    let mut size_through = |through: u32| {
        trial.apply(&compaction(state, through, room));
        Window::measured(&trial).1.total() as f64
    };
    // The last step's results are unread, so that step goes only when nothing else helps.
    let last = state.totals.steps;
    let older: Vec<u32> = (state.compacted_through().saturating_add(1)..last).collect();
    let enough = older.partition_point(|&through| size_through(through) > room as f64 * TARGET);
    let candidates =
        older.get(enough).or(older.last()).copied().into_iter().chain((last > 0).then_some(last));
    let mut needed = used;
    for through in candidates {
        needed = size_through(through) as usize;
        if needed as f64 <= room as f64 * (1.0 - LEAST_FREE) {
            return Ok(Some(compaction(state, through, room)));
        }
    }
    let reason = "the prompt, the task, the notes and what is pinned are never dropped. Raise --context-tokens";
    Err(Full { needed, room, reason })
}

fn compaction(state: &State, through: u32, room: usize) -> Event {
    let mut lines =
        vec![format!("Digest from cairn of steps 1 to {through}, which have left the window.")];
    for item in &state.history {
        match item {
            Item::Said { by: Speaker::Operator, text } => {
                lines.push(format!("The operator said: {text}"))
            }
            Item::Said { by: Speaker::Host, .. } | Item::Provided { .. } => {}
            Item::Noted(id) => lines.extend(state.note(*id).map(render::note)),
            Item::Step(step) => {
                let carried = step.carried.iter().filter_map(|(_, id)| state.note(*id));
                lines.extend(carried.map(render::note));
                lines.extend(step.answers.iter().flatten().filter_map(|answer| match answer {
                    Answer::Noted(note) => Some(render::note(note)),
                    Answer::Concluded(Verdict { confidence, cause, symptom, next, .. }) => {
                        Some(format!(
                            "Verdict ({confidence}): {cause} Symptom: {symptom} {}",
                            next.join(" ")
                        ))
                    }
                    _ => None,
                }));
                if step.number == through {
                    break;
                }
            }
        }
    }
    if !state.plan.is_empty() {
        lines.push(format!("Plan: {}", render::plan(&state.plan)));
    }
    lines.extend(ledger(state, through, (room as f64 * LEDGER) as usize));
    Event::Compacted { through, digest: lines.join("\n") }
}

/// The results that left, as far as `tokens` allow: those without a note first, then the newest.
fn ledger(state: &State, through: u32, tokens: usize) -> Vec<String> {
    let left = |tracked: &&Tracked| tracked.is_within(through) && !state.is_in_window(tracked);
    let mut gone: Vec<_> = state.results.iter().rev().filter(left).collect();
    gone.sort_by_key(|tracked| tracked.note.is_some());
    let mut spent = 0;
    let mut kept: Vec<_> =
        (gone.iter().map(|tracked| (tracked.result.id, ledger_line(state, tracked))))
            .take_while(|(_, line)| {
                spent += text::tokens(line);
                spent <= tokens
            })
            .collect();
    kept.sort();
    let head = format!(
        "{} left; recall_observation brings any back.",
        text::plural(gone.len() as u64, "result")
    );
    [head].into_iter().chain(kept.into_iter().map(|(_, line)| line)).collect()
}

fn ledger_line(state: &State, tracked: &Tracked) -> String {
    let result = &tracked.result;
    let (gist, said) = match tracked.note.and_then(|id| state.note(id)) {
        Some(note) => (format!("see {}", note.id), note.text.as_str()),
        None if tracked.step == state.totals.steps => ("not read yet".to_owned(), ""),
        None => (format!("no note; {}", text::one_line(&result.facts.headline, 80)), ""),
    };
    format!("{} {}: {gist}.{}", result.id, result.label, leads_left_out(result, said))
}
