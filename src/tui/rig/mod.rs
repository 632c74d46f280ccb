//! Drives the screen without a terminal, for the tests, the fuzzer and the frame benchmark.

mod sample;
#[cfg(test)]
mod tests;

use anyhow::Result;
use crossterm::event::{Event, KeyCode};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::app::{App, Reply, Request};
use super::widgets::body::Body;
use super::{Display, Source, Themes};
use cairn_session::{Activity, Command, Entry, Update};

pub struct Rig {
    app: App,
    terminal: Terminal<TestBackend>,
    /// The session is live while this is held.
    commands: UnboundedReceiver<Command>,
}

impl Rig {
    /// A live session of at least `events` events, which is still at work.
    pub fn long_session(events: usize, width: u16, height: u16) -> Result<Self> {
        Self::showing(sample::long(events), width, height)
    }

    pub(crate) fn showing(entries: Vec<Entry>, width: u16, height: u16) -> Result<Self> {
        let mut rig = Self::start(width, height)?;
        rig.run(entries, Activity::Thinking);
        Ok(rig)
    }

    /// Opens the first result, with `body` as what the store holds for it.
    pub fn open_result(&mut self, body: String) {
        self.keys("r1\n");
        if let Some(Request::Body { ticket, .. }) = self.app.requests.pop() {
            self.app.receive(Reply::Read { ticket, body: Body::new(body), facts: None });
        }
    }

    /// Records one more event.
    pub fn notice(&mut self) {
        let event = cairn_session::Event::Notice("The server is busy; trying again".to_owned());
        self.app.update(vec![Update::Recorded(Entry { at: jiff::Timestamp::UNIX_EPOCH, event })]);
    }

    /// Presses a key for each character. `⎋` is Esc, and `⇞` and `⇟` turn pages.
    pub fn keys(&mut self, keys: &str) {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '⎋' => KeyCode::Esc,
                '↑' => KeyCode::Up,
                '↓' => KeyCode::Down,
                '←' => KeyCode::Left,
                '→' => KeyCode::Right,
                '⇞' => KeyCode::PageUp,
                '⇟' => KeyCode::PageDown,
                letter => KeyCode::Char(letter),
            };
            self.app.input(Event::Key(code.into()));
        }
    }

    /// Draws a frame, and sends the cells that changed to the backend.
    pub fn draw(&mut self) {
        let Ok(_) = self.terminal.draw(|frame| self.app.draw(frame.buffer_mut()));
    }

    /// The frame after `keys`, with one drawn after each as the event loop does.
    pub fn after(&mut self, keys: &str) -> String {
        self.draw();
        for key in keys.chars() {
            self.keys(&key.to_string());
            self.draw();
        }
        let buffer = self.terminal.backend().buffer();
        let lines = buffer.content.chunks(buffer.area.width.max(1).into());
        lines
            .map(|cells| {
                cells.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned()
                    + "\n"
            })
            .collect()
    }

    fn start(width: u16, height: u16) -> Result<Self> {
        Ok(Self {
            app: App::new(Themes::default().load("dark")?, Display::default()),
            terminal: Terminal::new(TestBackend::new(width, height))?,
            commands: unbounded_channel().1,
        })
    }

    fn run(&mut self, entries: Vec<Entry>, activity: Activity) {
        let (sender, commands) = unbounded_channel();
        self.commands = commands;
        self.app.watch(sample::SESSION.to_owned(), Source::Live(sender));
        let updates = entries.into_iter().map(Update::Recorded);
        self.app.update(updates.chain([Update::Activity(activity)]).collect());
    }
}
