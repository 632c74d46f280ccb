//! The session on the screen: its events so far, and what supplies more: the agent or a replay.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;

use super::host::Source;
use super::keys::Direction;
use super::player::{Control, Player};
use super::story::Story;
use cairn_session::{Activity, Command, Event, Speaker, Update};

#[derive(Debug, Default)]
pub struct Watch {
    /// The session's id, once one is open.
    pub session: Option<String>,
    pub story: Story,
    pub activity: Activity,
    /// The reply that is being written.
    pub draft: String,
    /// How long the activity has gone on.
    pub busy_for: Duration,
    /// A pause was asked for, and the step in flight is still being finished.
    pub pausing: bool,
    /// The operator's commands that take effect when the current step ends.
    pub queued: Vec<String>,
    /// As [`Update::Followed`].
    pub followed: Option<Result<u64, String>>,
    pub drive: Drive,
    pub compared: Option<ComparedRun>,
}

#[derive(Debug, Default)]
pub enum Drive {
    Live(UnboundedSender<Command>),
    Replay(Player),
    /// There is no session, or its loop has ended.
    #[default]
    Stopped,
}

/// The run with clearing off in a side-by-side replay, kept at the same step as the watched one.
#[derive(Debug)]
pub struct ComparedRun {
    pub story: Story,
    pub summary: String,
    pub scorecard: String,
    player: Player,
}

impl Watch {
    pub fn new(session: String, source: Source) -> Self {
        let mut watch = Self { session: Some(session), ..Self::default() };
        match source {
            Source::Live(commands) => watch.drive = Drive::Live(commands),
            Source::Recording { entries, running, comparison } => {
                let mut player = Player::new(entries);
                player.speed = comparison.as_ref().map_or(player.speed, |both| both.speed);
                watch.drive = Drive::Replay(player);
                watch.compared = comparison.map(|off| ComparedRun {
                    story: Story::default(),
                    summary: off.summary,
                    scorecard: off.scorecard,
                    player: Player::new(off.entries),
                });
                watch.control(Control::End(if running {
                    Direction::Forward
                } else {
                    Direction::Back
                }));
            }
        }
        watch
    }

    pub fn update(&mut self, updates: Vec<Update>) {
        let mut entries = Vec::new();
        for update in updates {
            match update {
                Update::Recorded(entry) => {
                    match entry.event {
                        Event::Replied(_) => self.draft.clear(),
                        Event::Said { by: Speaker::Operator, .. }
                        | Event::Provided { .. }
                        | Event::Noted(_) => self.queued.clear(),
                        _ => {}
                    }
                    entries.push(Arc::new(entry));
                }
                Update::Followed(records) => self.followed = Some(records),
                Update::Text(more) => self.draft += &more,
                Update::Activity(activity) => {
                    self.draft.clear();
                    self.busy_for = Duration::ZERO;
                    self.pausing &= !matches!(activity, Activity::Paused | Activity::Idle);
                    // The agent takes queued commands before each request, and when paused or idle.
                    if matches!(activity, Activity::Thinking | Activity::Paused | Activity::Idle) {
                        self.queued.clear();
                    }
                    self.activity = activity;
                }
            }
        }
        match &mut self.drive {
            _ if entries.is_empty() => {}
            Drive::Replay(player) => player.append(entries, &mut self.story),
            _ => self.story.extend(entries),
        }
    }

    /// Returns false if no agent is running.
    pub fn send(&mut self, command: Command) -> bool {
        let Drive::Live(commands) = &self.drive else { return false };
        match &command {
            Command::Pause => self.pausing = self.is_working(),
            Command::Resume => self.pausing = false,
            other => self.queued.extend(describe(other)),
        }
        commands.send(command).is_ok()
    }

    /// Returns false if the replay did not move.
    pub fn control(&mut self, control: Control) -> bool {
        let Drive::Replay(player) = &mut self.drive else { return false };
        let moved = player.control(control, &mut self.story);
        self.align_compared_run();
        moved
    }

    pub fn tick(&mut self, elapsed: Duration) {
        self.busy_for += elapsed;
        if let Drive::Replay(player) = &mut self.drive {
            player.advance(elapsed, &mut self.story);
            self.align_compared_run();
        }
    }

    fn align_compared_run(&mut self) {
        let steps = if self.is_played_out() { u32::MAX } else { self.story.state.totals.steps };
        if let Some(compared) = &mut self.compared {
            compared.player.seek_step(steps, &mut compared.story);
        }
    }

    pub fn player(&self) -> Option<&Player> {
        match &self.drive {
            Drive::Replay(player) => Some(player),
            _ => None,
        }
    }

    pub fn has_cluster(&self) -> bool {
        !self.story.state.inventory.objects.is_empty()
    }

    pub fn is_live(&self) -> bool {
        matches!(self.drive, Drive::Live(_))
    }

    pub fn is_played_out(&self) -> bool {
        self.player().is_some_and(|player| player.remaining() == 0)
    }

    pub fn is_working(&self) -> bool {
        self.is_live()
            && matches!(self.activity, Activity::Opening | Activity::Thinking | Activity::Calling)
    }

    /// The agent is paused, pausing or has failed, and has no verdict yet.
    pub fn is_paused(&self) -> bool {
        self.is_live() && (self.pausing || !(self.is_working() || self.story.state.is_settled()))
    }

    /// Whether frames need a timer: for the spinner, or for a replay that plays.
    pub fn is_moving(&self) -> bool {
        self.is_working() || self.player().is_some_and(Player::is_moving)
    }
}

/// The label of a queued command. Commands that act at once have none.
fn describe(command: &Command) -> Option<String> {
    Some(match command {
        Command::Say(text) => text.clone(),
        Command::Provide(exhibit) => format!("add {}", exhibit.label),
        Command::Note { text, .. } => format!("note: {text}"),
        Command::Pin { result, pinned: true } => format!("pin {result}"),
        Command::Pin { result, pinned: false } => format!("unpin {result}"),
        Command::Clear(result) => format!("clear {result}"),
        Command::Restore(result) => format!("put {result} back"),
        Command::Recheck => "recheck the verdict".to_owned(),
        Command::Clearing { .. } => "change the clearing".to_owned(),
        Command::Pause
        | Command::Resume
        | Command::Step
        | Command::Interrupt
        | Command::Approve(_) => return None,
    })
}
