//! The views on the screen's stack. Only the top view is drawn and gets keys.

mod approval;
mod card;
mod header;
mod investigation;
mod logs;
mod page;
mod panels;
mod reader;
mod start;
mod transcript;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use regex::{Regex, RegexBuilder};

pub use approval::Approval;
pub use investigation::Investigation;
pub use logs::Logs;
pub use reader::Reader;
pub use start::Start;

use super::app::{Reply, Request};
use super::host::Opening;
use super::keys::{Action, Scope};
use super::target::{self, Target};
use super::theme::Theme;
use super::watch::Watch;
use super::widgets::Editor;
use super::widgets::rows::{Row, restyle};
use cairn_session::{Command, ResultId};
use cairn_tools::exhibit::Offer;
use cairn_tools::telemetry::browse::Browse;

/// What a view draws from.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub watch: &'a Watch,
    pub theme: &'a Theme,
}

/// What a view asks of the application.
#[derive(Debug)]
pub enum Effect {
    Act(Action),
    Open(Target),
    /// Opens a target in place of the view.
    Replace(Target),
    Close,
    /// Closes the view, and says why.
    Abandon(String),
    /// Adds evidence, with what the operator says of it.
    Add(Offer, Option<String>),
    Send(Command),
    /// The answer to a call that waits for approval.
    Decide(bool),
    Launch(Opening),
    Home,
    Theme(String),
    Request(Request),
    ShowError(String),
}

pub trait View {
    /// The keys that apply now, in order of precedence.
    fn scopes(&self, scene: Scene) -> Vec<Scope>;

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: Scene);

    fn act(&mut self, action: Action, scene: Scene) -> Option<Effect>;

    fn editor(&mut self) -> &mut Editor;

    /// What is typed, where that may be a pointer, a search or a command.
    fn command_line(&mut self) -> String {
        self.editor().text()
    }

    fn hint_rows(&self, _width: u16) -> u16 {
        1
    }

    /// Called before a key without a binding, or a paste, goes to the editor. False drops it.
    fn takes_text(&mut self, _scene: Scene) -> bool {
        true
    }

    fn click(&mut self, _at: Position, _scene: Scene) -> Option<Effect> {
        None
    }

    /// The result that pin, clear and put back act on.
    fn result(&self, _scene: Scene) -> Option<ResultId> {
        None
    }

    fn receive(&mut self, _reply: &Reply) {}

    /// What it has to ask for, after a key or a reply has changed it.
    fn follow_up(&mut self) -> Option<Effect> {
        None
    }

    /// For the log view, the request that opens it again as it is.
    fn bookmark(&self) -> Option<Browse> {
        None
    }

    /// Whether it should close by itself, as an approval does once it is answered.
    fn is_stale(&self, _watch: &Watch) -> bool {
        false
    }
}

/// Splits the last `rows` rows off `area`.
pub fn split_foot(area: Rect, rows: u16) -> [Rect; 2] {
    Layout::vertical([Constraint::Fill(1), Constraint::Length(rows)]).areas(area)
}

/// A search for plain text in any letter case. An empty one is none.
fn search_for(text: &str) -> Option<Regex> {
    let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build();
    pattern.ok().filter(|_| !text.is_empty())
}

fn no_match(search: &Regex) -> Effect {
    Effect::ShowError(format!("Nothing here matches \"{}\".", search.as_str().replace('\\', "")))
}

/// Colours the pointers in `row`, and marks what a search finds.
fn mark_up(mut row: Row, search: Option<&Regex>, scene: Scene) -> Row {
    let text = row.to_string();
    for (place, _) in target::links(&text, &scene.watch.story.state) {
        row = restyle(&row, place, scene.theme.pointer);
    }
    // A search for one letter would otherwise cut a long line into hundreds of spans, one by one.
    for found in search.into_iter().flat_map(|search| search.find_iter(&text)).take(32) {
        row = restyle(&row, found.range(), scene.theme.found);
    }
    row
}

/// The pointer in a word that was clicked.
fn link_in(word: &str, scene: Scene) -> Option<Target> {
    target::links(word, &scene.watch.story.state).pop().map(|(_, target)| target)
}
