//! Plays recorded entries into a story, forwards and backwards.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::keys::Direction;
use super::story::Story;
use cairn_session::{Answer, Entry, Event};

const SPEEDS: [f64; 7] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Control {
    Toggle,
    Speed(Direction),
    Step(Direction),
    Clear(Direction),
    End(Direction),
}

#[derive(Debug)]
pub struct Player {
    ahead: VecDeque<Arc<Entry>>,
    pub playing: bool,
    pub speed: f64,
    /// Time since the last entry was played, scaled to normal speed.
    waited: Duration,
}

/// The pause before an event, long enough to read the previous one. Recorded times are not
/// used: the built-in investigator takes milliseconds, and a model can take minutes.
pub fn beat(event: &Event) -> Duration {
    Duration::from_millis(match event {
        Event::Replied(turn) if !turn.text.is_empty() => 500,
        Event::Answered { answer: Answer::Planned(_), .. } => 100,
        Event::Answered { answer: Answer::Noted(_), .. } => 300,
        Event::Answered { .. } | Event::Said { .. } | Event::Noted(_) => 500,
        Event::Cleared(_) | Event::Compacted { .. } | Event::Restored(_) => 1_000,
        _ => 0,
    })
}

impl Player {
    pub fn new(entries: Vec<Entry>) -> Self {
        let ahead = entries.into_iter().map(Arc::new).collect();
        Self { ahead, playing: true, speed: 1.0, waited: Duration::ZERO }
    }

    pub fn remaining(&self) -> usize {
        self.ahead.len()
    }

    pub fn is_moving(&self) -> bool {
        self.playing && !self.ahead.is_empty()
    }

    /// Takes what another process has recorded. A player at the end stays at the end.
    pub fn append(&mut self, entries: Vec<Arc<Entry>>, story: &mut Story) {
        if self.playing && self.ahead.is_empty() {
            story.extend(entries);
        } else {
            self.ahead.extend(entries);
        }
    }

    pub fn advance(&mut self, elapsed: Duration, story: &mut Story) {
        if !self.is_moving() {
            return;
        }
        self.waited += elapsed.mul_f64(self.speed);
        let mut due = 0;
        while let Some(left) =
            self.ahead.get(due).and_then(|entry| self.waited.checked_sub(beat(&entry.event)))
        {
            self.waited = left;
            due += 1;
        }
        self.play(due, story);
    }

    /// Plays all that happened before the request after `steps`.
    pub fn seek_step(&mut self, steps: u32, story: &mut Story) {
        let is_reply = |entry: &Arc<Entry>| matches!(entry.event, Event::Replied(_));
        let all = story.entries.iter().chain(&self.ahead).enumerate();
        let next_reply = all.filter(|(_, entry)| is_reply(entry)).nth(steps as usize);
        self.seek(next_reply.map_or(usize::MAX, |(index, _)| index), story);
    }

    /// Returns false if the replay did not move.
    pub fn control(&mut self, control: Control, story: &mut Story) -> bool {
        use Direction::{Back, Forward};
        let (before, steps) = (story.entries.len(), story.state.totals.steps);
        match control {
            Control::Toggle if self.ahead.is_empty() && story.state.ending.is_some() => {
                self.seek(1, story);
                self.playing = true;
            }
            Control::Toggle => self.playing = !self.playing,
            Control::Speed(direction) => {
                let next = match direction {
                    Back => SPEEDS.into_iter().rfind(|&slower| slower < self.speed),
                    Forward => SPEEDS.into_iter().find(|&faster| faster > self.speed),
                };
                self.speed = next.unwrap_or(self.speed);
            }
            Control::End(Back) => self.seek(1, story),
            Control::End(Forward) => {
                self.seek(usize::MAX, story);
                self.playing = true;
            }
            Control::Step(direction) => {
                self.playing = false;
                self.seek_step(
                    if direction == Back { steps.saturating_sub(1) } else { steps },
                    story,
                );
                if direction == Forward && story.entries.len() == before {
                    self.seek_step(steps + 1, story);
                }
                return story.entries.len() != before;
            }
            Control::Clear(direction) => {
                let Some(length) = self.through_clear(direction, story) else { return false };
                self.playing = false;
                self.seek(length, story);
            }
        }
        true
    }

    /// The number of entries up to and including the next or the previous clear.
    fn through_clear(&self, direction: Direction, story: &Story) -> Option<usize> {
        let is_clear = |entry: &Arc<Entry>| matches!(entry.event, Event::Cleared(_));
        let index = match direction {
            Direction::Back => story.entries.split_last()?.1.iter().rposition(is_clear)?,
            Direction::Forward => story.entries.len() + self.ahead.iter().position(is_clear)?,
        };
        Some(index + 1)
    }

    fn seek(&mut self, length: usize, story: &mut Story) {
        self.waited = Duration::ZERO;
        match length.checked_sub(story.entries.len()) {
            Some(more) => self.play(more.min(self.ahead.len()), story),
            None => story.rewind(length).into_iter().rev().for_each(|e| self.ahead.push_front(e)),
        }
    }

    fn play(&mut self, count: usize, story: &mut Story) {
        if count > 0 {
            story.extend(self.ahead.drain(..count));
        }
    }
}
