//! The key table. Dispatch, the hint bar and help are all drawn from it, so they cannot disagree.
//!
//! Letters go to the input line until the operator selects something. On an empty line, only keys
//! that no question starts with are shortcuts: space, the arrows and signs such as `?`.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::player::Control;
use super::sheets::Topic;
use super::widgets::Motion;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Back,
    Forward,
}

impl Direction {
    /// The neighbour of `index` among `count` things, or itself at either end.
    pub fn step(self, index: usize, count: usize) -> usize {
        match self {
            Self::Back => index.saturating_sub(1),
            Self::Forward => (index + 1).min(count.saturating_sub(1)),
        }
    }

    /// Each of `count` indices once, from the neighbour of `index` around to itself.
    pub fn around(self, index: usize, count: usize) -> impl Iterator<Item = usize> {
        (1..=count).map(move |distance| match self {
            Self::Back => (index + count - distance) % count,
            Self::Forward => (index + distance) % count,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Quit,
    /// Empties the input line, and quits when it comes twice in a row.
    Cancel,
    Redraw,
    Close,
    Open,
    Submit,
    NewLine,
    History(Direction),
    Complete,
    Select,
    /// Starts the input line with this text.
    Begin(&'static str),
    Move(Motion),
    Sideways(Direction),
    Find(Direction),
    Trouble(Direction),
    Show(Topic),
    Objects,
    Pause,
    Recheck,
    Resume,
    Step,
    Interrupt,
    Pin,
    Clear,
    Restore,
    Play(Control),
    Replay,
    NextPage,
    /// Opens the log view at what is selected.
    Logs,
    /// Opens a prompt of the log view.
    Ask(Prompt),
    Mark,
    AddEvidence,
    Level,
    Spans,
    ShowAll,
    Wrap,
    Copy,
    CopyAll,
    Save,
    Pager,
}

/// What the input line of the log view takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prompt {
    Search,
    Only,
    Hide,
    Service,
    Time,
    Sql,
    Command,
}

/// A situation in which keys apply. A view names several, and the first that has a key wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Typing,
    Field,
    EmptyLine,
    Working,
    Paused,
    Selection,
    Result,
    Steering,
    /// As `Views`, in a session that has the state of a cluster.
    Cluster,
    Views,
    Replay,
    Reader,
    Pages,
    /// What a tool gave when the operator asked it.
    Look,
    Logs,
    Outcome,
    Keys,
    Inspector,
    Found,
    Moving,
    Start,
    Approval,
    Anywhere,
}

pub struct Binding {
    /// Separated by spaces; the hint bar shows the first.
    pub keys: &'static str,
    pub action: Action,
    /// Empty for a key that only help lists.
    pub hint: &'static str,
    /// The short help shows it up to its first semicolon.
    pub help: &'static str,
}

pub struct Section {
    pub scope: Scope,
    /// Help merges adjacent sections with the same title.
    pub title: &'static str,
    pub bindings: &'static [Binding],
}

const fn key(
    keys: &'static str,
    action: Action,
    hint: &'static str,
    help: &'static str,
) -> Binding {
    Binding { keys, action, hint, help }
}

#[rustfmt::skip]
pub const TABLE: &[Section] = {
    use Action::*;
    use Direction::{Back, Forward};
    &[
        Section { scope: Scope::Typing, title: "The input line", bindings: &[
            key("enter", Submit, "send", "Send the line; or open r3, /search, !run, ;query or :command"),
            key("alt+enter ctrl+j", NewLine, "new line", "Start a new line"),
            key("ctrl+p ↑", History(Back), "history", "The line before (↑ only once the line has text)"),
            key("ctrl+n ↓", History(Forward), "", "The line after"),
            key("tab", Complete, "", "Complete a :command"),
            key("esc", Close, "discard", "Empty the line; it stays in the history"),
        ]},
        Section { scope: Scope::EmptyLine, title: "While the line is empty", bindings: &[
            key("/", Begin("/"), "search", "Search transcript and logs"),
            key("ctrl+o", Logs, "logs", "Open the logs"),
            key("!", Begin("!"), "run", "Add a command's output; it runs without a shell, and becomes evidence"),
            key("↑ tab shift+tab", Select, "select", "Select in the transcript; letters are then keys"),
            key(":", Begin(":"), "commands", "List the commands"),
            key(";", Begin(";"), "", "Query the records in SQL"),
            key("ctrl+p", History(Back), "", "The line before"),
            key("pgup", Move(Motion::Page(Back)), "", "Scroll up"),
            key("pgdn", Move(Motion::Page(Forward)), "", "Scroll down"),
            key("end", Move(Motion::End(Forward)), "", "Follow the run again"),
            key("ctrl+d", Quit, "quit", "Quit; the session can be resumed"),
            key("?", Show(Topic::Help), "help", "This help"),
        ]},
        Section { scope: Scope::Working, title: "While the line is empty", bindings: &[
            key("space", Pause, "pause", "Pause before the next step"),
            key("esc", Interrupt, "interrupt", "Interrupt; this drops the request or the calls in flight"),
        ]},
        Section { scope: Scope::Paused, title: "While the line is empty", bindings: &[
            key("space", Resume, "go on", "Go on; after a pause, an interrupt or a failure"),
            key("→", Step, "step", "Take one step, then pause"),
        ]},
        Section { scope: Scope::Selection, title: "With a selection", bindings: &[
            key("enter", Open, "expand", "Show it whole; this costs no tokens"),
            key("L l ctrl+o", Logs, "in logs", "Open the logs at its place"),
            key("tab esc", Close, "type", "Back to the input line; so does any letter that is not a key"),
            key("y", Copy, "", "Copy it"),
        ]},
        Section { scope: Scope::Result, title: "With a selection", bindings: &[
            key("p", Pin, "pin", "Pin or unpin a result; a pinned one is never cleared"),
            key("x", Clear, "clear", "Clear a result now; it needs a note"),
            key("u", Restore, "put back", "Put a cleared result back; into the model's window"),
        ]},
        Section { scope: Scope::Steering, title: "With a selection", bindings: &[
            key("a", Begin(":note "), "add note", "Write a note; it cites the selected result"),
            key("c", Begin(":clearing "), "clearing", "Change the clearing; its threshold and its policy"),
            key("R", Recheck, "recheck", "Recheck the verdict; did the fix work?"),
        ]},
        Section { scope: Scope::Cluster, title: "With a selection, or in a replay", bindings: &[
            key("o", Objects, "objects", "Kubernetes objects; enter opens one with its related ones, esc goes back"),
        ]},
        Section { scope: Scope::Views, title: "With a selection, or in a replay", bindings: &[
            key("L l ctrl+o", Logs, "logs", "Open the logs"),
            key("n", Show(Topic::Notes), "notes", "The notes"),
            key("i", Show(Topic::Context(None)), "context", "What the model is sent"),
            key("m", Show(Topic::Map), "map", "The service map"),
            key("t", Show(Topic::Timeline), "timeline", "The incident's timeline"),
            key("v", Show(Topic::Verdict), "verdict", "The verdict; with the checklist and the plan"),
            key("/", Begin("/"), "search", "Search transcript and logs"),
            key(":", Begin(":"), "", "List the commands"),
            key("e", Trouble(Forward), "", "The next clear or warning"),
            key("E", Trouble(Back), "", "The clear or warning before"),
            key("q", Quit, "quit", "Quit; the session can be resumed"),
            key("?", Show(Topic::Help), "help", "This help"),
        ]},
        Section { scope: Scope::Replay, title: "In a replay", bindings: &[
            key("space", Play(Control::Toggle), "play/pause", "Play or pause; at the end, play again"),
            key("→", Play(Control::Step(Forward)), "step", "One step on"),
            key("←", Play(Control::Step(Back)), "back", "One step back"),
            key("]", Play(Control::Clear(Forward)), "next clear", "To the next clear"),
            key("[", Play(Control::Clear(Back)), "", "To the clear before"),
            key("ctrl+d", Quit, "quit", "Quit"),
            key("+ =", Play(Control::Speed(Forward)), "faster", "Faster"),
            key("-", Play(Control::Speed(Back)), "", "Slower"),
            key("end >", Play(Control::End(Forward)), "", "To the end; follow a session that still runs"),
            key("home <", Play(Control::End(Back)), "", "To the start"),
            key("f", Begin(":fork "), "fork", "Fork here; a new session goes on from this step"),
        ]},
        Section { scope: Scope::Reader, title: "In a result or a view", bindings: &[
            key("esc q", Close, "close", "Close it"),
            key("enter", Open, "open", "Open the marked pointer; or template, or trace"),
            key("L ctrl+o", Logs, "in logs", "Open the logs at this line"),
            key("→ l", Sideways(Forward), "", "Mark the next pointer; unwrapped, scroll right"),
            key("← h", Sideways(Back), "", "Mark the one before; unwrapped, scroll left"),
            key("/", Begin("/"), "search", "Search"),
            key("e", Trouble(Forward), "", "The next error"),
            key("E", Trouble(Back), "", "The error before"),
            key("space f", Move(Motion::Page(Forward)), "", "A page down"),
            key("b", Move(Motion::Page(Back)), "", "A page up"),
            key("w", Wrap, "wrap", "Wrap long lines, or not"),
            key("y", Copy, "copy", "Copy the line; through the terminal (OSC 52)"),
            key("Y", CopyAll, "", "Copy all of it"),
            key("ctrl+s", Save, "save", "Save it to a new file; in the working folder"),
            key("o", Pager, "pager", "Open it in $PAGER"),
            key(":", Begin(":"), "", "A pointer or a command"),
            key("r", Begin("r"), "", "Type a result's pointer"),
            key("?", Show(Topic::Help), "help", "This help"),
        ]},
        Section { scope: Scope::Pages, title: "In a result or a view", bindings: &[
            key("tab", NextPage, "next tab", "The next tab"),
        ]},
        Section { scope: Scope::Look, title: "In a result or a view", bindings: &[
            key("a", AddEvidence, "add evidence", "Add it as evidence; a new verdict follows"),
        ]},
        Section { scope: Scope::Logs, title: "In the log view", bindings: &[
            key("/", Ask(Prompt::Search), "search", "Search as you type; ~ starts a regular expression"),
            key("n", Find(Forward), "", "The next match"),
            key("N", Find(Back), "", "The match before"),
            key("a", AddEvidence, "add evidence", "Add the line or selection; as evidence, for a new verdict"),
            key("v space", Mark, "select", "Start or drop a selection"),
            key("enter", Open, "details", "The whole record; with its stack trace and its fields"),
            key("e", Trouble(Forward), "next error", "The next error"),
            key("E", Trouble(Back), "", "The error before"),
            key("t", Ask(Prompt::Time), "time", "Go to a time, or set a range"),
            key("f", Ask(Prompt::Only), "only", "Show only lines with a text; or like this one"),
            key("x", Ask(Prompt::Hide), "hide", "Hide lines with a text; or like this one"),
            key("s", Ask(Prompt::Service), "service", "Show only some services"),
            key("l", Level, "level", "Raise the lowest level"),
            key("S", Spans, "", "Hide or show spans"),
            key("c", ShowAll, "", "Show all around this line; this drops the filters"),
            key(";", Ask(Prompt::Sql), "sql", "Query the records in SQL"),
            key("w", Wrap, "wrap", "Wrap long lines, or not"),
            key("→", Sideways(Forward), "", "Scroll right"),
            key("←", Sideways(Back), "", "Scroll left"),
            key("y", Copy, "", "Copy the line or selection"),
            key(":", Ask(Prompt::Command), "", "A pointer or a command"),
            key("esc q", Close, "back", "Back; ctrl+o returns to this place"),
            key("?", Show(Topic::Help), "help", "This help"),
        ]},
        Section { scope: Scope::Keys, title: "In the short help", bindings: &[
            key("esc q ?", Close, "close", "Close it"),
            key("tab", NextPage, "all keys and commands", "All keys and commands"),
        ]},
        Section { scope: Scope::Outcome, title: "At the end of a comparison", bindings: &[
            key("ctrl+d q", Quit, "quit", "Quit"),
            key("esc", Close, "the two runs", "Back to the two runs"),
            key("tab", NextPage, "figures", "The figures"),
            key("?", Show(Topic::Help), "help", "This help"),
        ]},
        Section { scope: Scope::Inspector, title: "In the context inspector", bindings: &[
            key("←", Sideways(Back), "earlier", "The step before"),
            key("→", Sideways(Forward), "later", "The step after"),
        ]},
        Section { scope: Scope::Found, title: "After a search", bindings: &[
            key("n", Find(Forward), "next", "The next match"),
            key("N", Find(Back), "previous", "The match before"),
        ]},
        Section { scope: Scope::Moving, title: "Moving", bindings: &[
            key("↓ j", Move(Motion::Item(Forward)), "", "Down"),
            key("↑ k", Move(Motion::Item(Back)), "", "Up"),
            key("pgdn ctrl+f ctrl+d", Move(Motion::Page(Forward)), "", "A page down"),
            key("pgup ctrl+b ctrl+u", Move(Motion::Page(Back)), "", "A page up"),
            key("g home", Move(Motion::End(Back)), "", "To the top"),
            key("G end", Move(Motion::End(Forward)), "", "To the bottom"),
        ]},
        Section { scope: Scope::Start, title: "On the start screen", bindings: &[
            key("enter", Open, "open", "Open it; investigate the alert, resume the session or run the demo"),
            key("↓ tab", Move(Motion::Item(Forward)), "choose", "Down"),
            key("↑ shift+tab", Move(Motion::Item(Back)), "", "Up"),
            key("ctrl+r", Replay, "replay", "Replay the session"),
            key("ctrl+p", History(Back), "", "An earlier question"),
            key("esc", Close, "", "Back to the open session"),
            key("ctrl+d", Quit, "quit", "Quit"),
            key("?", Show(Topic::Help), "help", "This help"),
        ]},
        Section { scope: Scope::Approval, title: "When a tool asks for approval", bindings: &[
            key("enter", Submit, "answer", "Send the typed word: approve or deny"),
            key("↓ pgdn", Move(Motion::Rows(Forward)), "scroll", "Scroll the arguments down"),
            key("↑ pgup", Move(Motion::Rows(Back)), "", "Scroll them up"),
        ]},
        Section { scope: Scope::Field, title: "In the line of a result or a view", bindings: &[
            key("enter", Submit, "go", "Search, open the pointer or run the command"),
            key("esc", Close, "cancel", "Empty the line"),
            key("↑ ctrl+p", History(Back), "history", "The line before"),
            key("↓ ctrl+n", History(Forward), "", "The line after"),
        ]},
        Section { scope: Scope::Anywhere, title: "Anywhere", bindings: &[
            key("f1", Show(Topic::Help), "", "This help"),
            key("ctrl+l", Redraw, "", "Draw the screen afresh"),
            key("ctrl+c", Cancel, "", "Empty the line; twice in a row, quit"),
        ]},
    ]
};

/// The bindings of `scopes`, in order of precedence.
fn bindings(scopes: &[Scope]) -> impl Iterator<Item = &'static Binding> {
    let sections = scopes.iter().chain(&[Scope::Anywhere]);
    sections
        .flat_map(|scope| TABLE.iter().filter(move |s| s.scope == *scope))
        .flat_map(|s| s.bindings)
}

fn named(scopes: &[Scope], name: &str) -> Option<Action> {
    let binding = bindings(scopes).find(|binding| binding.keys.split(' ').any(|key| key == name));
    binding.map(|binding| binding.action)
}

pub fn action(scopes: &[Scope], key: KeyEvent) -> Option<Action> {
    named(scopes, &name(key)?)
}

/// The key for a view, or for quitting, that was typed into the line as a lone letter.
pub fn lone_letter(line: &str) -> Option<&'static Binding> {
    let mut views = bindings(&[Scope::Cluster, Scope::Views, Scope::Steering]).filter(|binding| {
        use Action::{Logs, Objects, Quit, Recheck, Show};
        matches!(binding.action, Show(_) | Logs | Objects | Recheck | Quit)
    });
    views.find(|binding| line.len() == 1 && binding.keys.split(' ').any(|key| key == line))
}

/// Each binding that works in `scopes`, with the first of its keys that no earlier one takes.
pub fn available(scopes: &[Scope]) -> Vec<(&'static str, &'static Binding)> {
    let (mut taken, mut available) = (Vec::new(), Vec::new());
    for binding in bindings(scopes) {
        let free = binding.keys.split(' ').find(|key| !taken.contains(key));
        available.extend(free.map(|key| (key, binding)));
        taken.extend(binding.keys.split(' '));
    }
    available
}

/// Each hint's key and label.
pub fn hints(scopes: &[Scope]) -> Vec<(&'static str, &'static str)> {
    let hinted = available(scopes).into_iter().filter(|(_, binding)| !binding.hint.is_empty());
    hinted.map(|(key, binding)| (key, binding.hint)).collect()
}

fn name(key: KeyEvent) -> Option<String> {
    let base = match key.code {
        KeyCode::Char(' ') => "space",
        // An arrow that is typed as text is not the arrow key.
        KeyCode::Char(letter) if letter.is_ascii() => &letter.to_string(),
        KeyCode::F(1) => "f1",
        KeyCode::Enter => "enter",
        KeyCode::Esc => "esc",
        KeyCode::Tab => "tab",
        KeyCode::BackTab => "shift+tab",
        KeyCode::Up => "↑",
        KeyCode::Down => "↓",
        KeyCode::Left => "←",
        KeyCode::Right => "→",
        KeyCode::PageUp => "pgup",
        KeyCode::PageDown => "pgdn",
        KeyCode::Home => "home",
        KeyCode::End => "end",
        _ => return None,
    };
    let held = |modifier, prefix| if key.modifiers.contains(modifier) { prefix } else { "" };
    Some(format!(
        "{}{}{base}",
        held(KeyModifiers::CONTROL, "ctrl+"),
        held(KeyModifiers::ALT, "alt+")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_means_two_things_in_one_scope() {
        for section in TABLE {
            let mut keys: Vec<_> =
                section.bindings.iter().flat_map(|b| b.keys.split(' ')).collect();
            keys.sort_unstable();
            assert!(keys.windows(2).all(|pair| pair[0] != pair[1]), "{:?}", section.scope);
        }
    }

    #[test]
    fn an_empty_line_gives_no_letter_or_digit_away() {
        let scopes = [Scope::Working, Scope::Paused, Scope::EmptyLine, Scope::Start];
        for letter in ('a'..='z').chain('A'..='Z').chain('0'..='9') {
            assert_eq!(action(&scopes, KeyCode::Char(letter).into()), None);
        }
    }
}
