//! The application: a stack of views over one watched session. It does no I/O of its own; it
//! queues a `Request` for the event loop, and receives the `Reply`.

use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, MouseButton, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::widgets::Widget;

use super::display::Display;
use super::footer::{self, Message};
use super::host::{Choice, Home, Opening, Source};
use super::keys::{self, Action, Direction, Scope};
use super::player::Control;
use super::sheets::Topic;
use super::target::Target;
use super::theme::Theme;
use super::views::{Approval, Effect, Investigation, Logs, Reader, Scene, Start, View, split_foot};
use super::watch::{Drive, Watch};
use super::widgets::Motion;
use super::widgets::body::Body;
use super::{line, locate};
use cairn_core::facts::Facts;
use cairn_session::{Command, Exhibit, ToolResult, Update};
use cairn_telemetry::index::Pointer;
use cairn_tools::exhibit::Offer;
use cairn_tools::telemetry::Query;
use cairn_tools::telemetry::browse::{Browse, Page};

/// Pairs a reply with the reader that waits for it.
pub type Ticket = u64;

#[derive(Debug)]
pub enum Request {
    Home,
    /// Ends what the operator started with `!`.
    StopCommands,
    Open(Opening),
    Body {
        ticket: Ticket,
        result: Arc<ToolResult>,
    },
    View {
        ticket: Ticket,
        query: Query,
    },
    /// A page of the log view. It replaces that view's request before it.
    Page {
        ticket: Ticket,
        browse: Box<Browse>,
    },
    Details {
        ticket: Ticket,
        pointer: Pointer,
    },
    Sql {
        ticket: Ticket,
        sql: String,
    },
    Add {
        offer: Offer,
        remark: Option<String>,
    },
    Theme(String),
    Save {
        text: Arc<String>,
        title: String,
    },
    Copy(String),
    Pager(Arc<String>),
    Redraw,
    Quit,
}

#[derive(Debug)]
pub enum Reply {
    Home(Home),
    Alerts(Vec<Choice>),
    /// A stored result's body, or the output of a tool that the operator ran, with its facts.
    Read {
        ticket: Ticket,
        body: Body,
        facts: Option<Box<Facts>>,
    },
    Page {
        ticket: Ticket,
        browse: Box<Browse>,
        page: Result<Box<Page>, String>,
    },
    /// The sources have more records than the log view knows of.
    Grown,
    /// Evidence is ready for the session in which it was offered.
    Added {
        session: String,
        exhibit: Box<Exhibit>,
        remark: Option<String>,
    },
    Theme(Box<Theme>),
    Message(Message),
}

pub struct App {
    pub watch: Watch,
    pub requests: Vec<Request>,
    /// Something has changed since the last frame.
    pub dirty: bool,
    theme: Theme,
    display: Display,
    base: Box<dyn View>,
    modals: Vec<Box<dyn View>>,
    message: Option<Message>,
    /// The last key was Ctrl+C.
    cancelled: bool,
    has_running_command: bool,
    tickets: Ticket,
    /// Where the log view was left.
    bookmark: Option<Browse>,
}

impl App {
    /// The application on its start screen.
    pub fn new(theme: Theme, display: Display) -> Self {
        Self {
            watch: Watch::default(),
            requests: vec![Request::Home],
            dirty: true,
            theme,
            display,
            base: Box::new(Start::default()),
            modals: Vec::new(),
            message: None,
            cancelled: false,
            has_running_command: false,
            tickets: 0,
            bookmark: None,
        }
    }

    /// Shows the main view, empty until a session is watched.
    pub fn await_session(&mut self) {
        self.base = Box::new(Investigation::new());
    }

    /// Switches to a session. Dropping the previous one ends its agent.
    pub fn watch(&mut self, session: String, source: Source) {
        self.watch = Watch::new(session, source);
        self.base = Box::new(Investigation::new());
        self.modals.clear();
        self.requests.clear();
        (self.message, self.bookmark, self.dirty) = (None, None, true);
    }

    pub fn update(&mut self, updates: Vec<Update>) {
        let asking = updates.iter().any(|update| matches!(update, Update::Activity(_)));
        self.watch.update(updates);
        self.modals.retain(|view| !view.is_stale(&self.watch));
        if let Some(approval) = Approval::of(&self.watch.activity).filter(|_| asking) {
            self.modals.push(Box::new(approval));
        }
        self.dirty = true;
    }

    /// The agent's channel has closed.
    pub fn agent_ended(&mut self) {
        if self.watch.is_live() {
            self.watch.drive = Drive::Stopped;
            self.update(Vec::new());
            let id = self.watch.session.as_deref().unwrap_or("last");
            self.complain(format!(
                "The investigation has stopped. `cairn resume {id}` goes on from its last step."
            ));
        }
    }

    pub fn tick(&mut self, elapsed: Duration) {
        self.play(|watch| watch.tick(elapsed));
        self.dirty = true;
    }

    pub fn receive(&mut self, reply: Reply) {
        self.modals.iter_mut().chain([&mut self.base]).for_each(|view| view.receive(&reply));
        match reply {
            Reply::Theme(theme) => self.theme = *theme,
            Reply::Message(message) => {
                self.has_running_command &= !matches!(message, Message::Error(_));
                self.message = Some(message);
            }
            Reply::Added { session, exhibit, .. }
                if Some(&session) != self.watch.session.as_ref() =>
            {
                self.complain(format!(
                    "{} was not added: session {session} is closed.",
                    exhibit.label
                ));
            }
            Reply::Added { exhibit, remark, .. } => {
                (self.message, self.has_running_command) = (None, false);
                self.send(Command::Provide(exhibit));
                remark.into_iter().for_each(|remark| self.send(Command::Say(remark)));
            }
            _ => {}
        }
        self.follow_up();
    }

    /// Whether the log view is in front, and so would show new records.
    pub fn shows_logs(&self) -> bool {
        self.modals.last().is_some_and(|view| view.bookmark().is_some())
    }

    /// Lets the view in front ask for what it now lacks.
    fn follow_up(&mut self) {
        while let Some(effect) = self.top().0.follow_up() {
            self.apply(effect);
        }
        self.dirty = true;
    }

    pub fn input(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Paste(pasted) => {
                let (view, scene) = self.top();
                let pasted = view.takes_text(scene).then(|| view.editor().paste(&pasted));
                self.message = pasted.and_then(Result::err).map(Message::Error);
            }
            Event::Mouse(mouse) => match mouse.kind {
                MouseEventKind::ScrollUp => self.act(Action::Move(Motion::Rows(Direction::Back))),
                MouseEventKind::ScrollDown => {
                    self.act(Action::Move(Motion::Rows(Direction::Forward)))
                }
                MouseEventKind::Down(MouseButton::Left) if self.message.take().is_none() => {
                    self.ask(|view, scene| view.click((mouse.column, mouse.row).into(), scene));
                }
                MouseEventKind::Down(_) => {}
                _ => return,
            },
            Event::Resize(..) => {}
            _ => return,
        }
        self.follow_up();
    }

    pub fn draw(&mut self, buffer: &mut Buffer) {
        let [area, bar] = split_foot(buffer.area, self.top().0.hint_rows(buffer.area.width));
        buffer.set_style(buffer.area, self.theme.base);
        let message = self.message.clone();
        let (view, scene) = self.top();
        view.draw(area, buffer, scene);
        let (typed, scopes) = (view.command_line(), view.scopes(scene));
        let is_evidence = scopes.contains(&Scope::Typing)
            && scene.watch.is_live()
            && view.editor().pasted().is_some();
        let verb = if is_evidence { Some("add as evidence") } else { line::verb(&typed) };
        for (hints, place) in
            footer::hints(&scopes, verb, bar, scene.theme).into_iter().zip(bar.rows())
        {
            hints.render(place, buffer);
        }
        let [above_line, _] = split_foot(area, view.editor().height());
        footer::overlay(message.as_ref(), &typed, above_line, buffer, scene.theme);
        self.display.fit(buffer);
        self.dirty = false;
    }

    fn top(&mut self) -> (&mut dyn View, Scene<'_>) {
        let view = self.modals.last_mut().unwrap_or(&mut self.base);
        (view.as_mut(), Scene { watch: &self.watch, theme: &self.theme })
    }

    fn key(&mut self, key: KeyEvent) {
        let (cancelled, message) = (std::mem::take(&mut self.cancelled), self.message.take());
        if key.code == KeyCode::Esc
            && self.modals.is_empty()
            && std::mem::take(&mut self.has_running_command)
        {
            return self.requests.push(Request::StopCommands);
        }
        let (view, scene) = self.top();
        match keys::action(&view.scopes(scene), key) {
            Some(Action::Cancel) if cancelled => self.act(Action::Quit),
            // Esc that dismisses a message must not also stop the run.
            Some(Action::Interrupt) if message.is_some() => {}
            Some(action) => self.act(action),
            None if !matches!(key.code, KeyCode::Char(_)) && view.editor().is_empty() => {}
            None if view.takes_text(scene) => view.editor().key(key),
            None => {}
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Quit => self.requests.push(Request::Quit),
            Action::Redraw => self.requests.push(Request::Redraw),
            Action::Cancel => {
                self.top().0.editor().take();
                self.cancelled = true;
                self.message = Some(Message::Info("Press ctrl+c again to quit.".to_owned()));
            }
            Action::Show(Topic::Help) => {
                self.ask(|view, scene| Some(Effect::Open(Target::Keys(view.scopes(scene)))));
            }
            Action::Logs => {
                let (view, scene) = self.top();
                let effect = view.act(action, scene).unwrap_or_else(|| {
                    let browse = self
                        .bookmark
                        .clone()
                        .unwrap_or_else(|| locate::onset(&self.watch.story.state));
                    Effect::Open(Target::Logs(Box::new(browse)))
                });
                self.apply(effect);
            }
            Action::Show(topic) => self.apply(Effect::Open(Target::Topic(topic))),
            Action::Objects => self.apply(line::objects("", &self.watch)),
            Action::NewLine => self.top().0.editor().new_line(),
            Action::History(direction) => self.top().0.editor().recall(direction),
            Action::Complete => {
                let editor = self.top().0.editor();
                let typed = editor.text();
                if let Some(command) =
                    line::candidates(&typed).first().filter(|_| !typed.contains(' '))
                {
                    editor.set(&format!(":{} ", command.name));
                }
            }
            Action::Pause => self.send(Command::Pause),
            Action::Recheck => self.send(Command::Recheck),
            Action::Resume => self.send(Command::Resume),
            Action::Step => self.send(Command::Step),
            Action::Interrupt => self.send(Command::Interrupt),
            Action::Pin => {
                self.ask(|view, scene| Some(line::pin(view.result(scene)?, scene.watch)))
            }
            Action::Clear => {
                self.ask(|view, scene| Some(Effect::Send(Command::Clear(view.result(scene)?))))
            }
            Action::Restore => {
                self.ask(|view, scene| Some(Effect::Send(Command::Restore(view.result(scene)?))))
            }
            Action::Play(control) => {
                self.ask(|view, scene| view.act(action, scene));
                if !self.play(|watch| watch.control(control))
                    && matches!(control, Control::Clear(_))
                {
                    self.message =
                        Some(Message::Info("There is no further clear that way.".to_owned()));
                }
            }
            _ => self.ask(|view, scene| view.act(action, scene)),
        }
    }

    fn ask(&mut self, question: impl FnOnce(&mut dyn View, Scene) -> Option<Effect>) {
        let (view, scene) = self.top();
        if let Some(effect) = question(view, scene) {
            self.apply(effect);
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Act(action) => self.act(action),
            Effect::Open(target) => self.open(target),
            Effect::Replace(target) => {
                self.close();
                self.open(target);
            }
            Effect::Close => self.close(),
            Effect::Abandon(reason) => {
                self.close();
                self.complain(reason);
            }
            Effect::Add(offer, remark) => self.add(offer, remark),
            Effect::Send(command) => self.send(command),
            Effect::Decide(approved) => {
                self.modals.pop();
                self.send(Command::Approve(approved));
            }
            Effect::Launch(opening) => {
                self.message = Some(Message::Info("Opening the session…".to_owned()));
                self.requests.push(Request::Open(opening));
            }
            Effect::Home => {
                self.modals.push(Box::new(Start::default()));
                self.requests.push(Request::Home);
            }
            Effect::Theme(name) => self.requests.push(Request::Theme(name)),
            Effect::Request(request) => self.requests.push(request),
            Effect::ShowError(complaint) => self.complain(complaint),
        }
    }

    fn open(&mut self, target: Target) {
        self.tickets += 1;
        let in_logs = match &target {
            Target::Logs(browse) => Some(Browse::clone(browse)),
            Target::Record(_) => locate::of_target(&target),
            _ => None,
        };
        if let Some(browse) = in_logs {
            return self.modals.push(Box::new(Logs::open(browse, self.tickets)));
        }
        let (reader, request) = Reader::open(target, self.tickets, &self.watch.story.state);
        self.modals.push(Box::new(reader));
        self.requests.extend(request);
    }

    fn close(&mut self) {
        self.bookmark = self.modals.pop().and_then(|view| view.bookmark()).or(self.bookmark.take());
    }

    /// Goes back to the transcript, where the evidence and the new verdict will show.
    fn add(&mut self, offer: Offer, remark: Option<String>) {
        if !self.watch.is_live() {
            return self.complain(
                "Only a running session takes evidence. :fork goes on from here in a new one."
                    .to_owned(),
            );
        }
        let is_approval =
            |(view, scene): (&mut dyn View, Scene)| view.scopes(scene).contains(&Scope::Approval);
        while !self.modals.is_empty() && !is_approval(self.top()) {
            self.close();
        }
        self.has_running_command |= matches!(offer, Offer::Command(_));
        self.message = Some(Message::Info(match &offer {
            Offer::Command(argv) => format!("Running {}… esc stops it.", argv.join(" ")),
            _ => "Adding the evidence…".to_owned(),
        }));
        self.requests.push(Request::Add { offer, remark });
    }

    fn send(&mut self, command: Command) {
        if !self.watch.send(command) {
            self.complain(
                "Only a running session can be steered. :fork goes on from here in a new one."
                    .to_owned(),
            );
        }
    }

    /// Moves a replay. A comparison that comes to its end opens its outcome.
    fn play<T>(&mut self, motion: impl FnOnce(&mut Watch) -> T) -> T {
        let was_over = self.watch.is_played_out();
        let outcome = motion(&mut self.watch);
        if let Some(compared) =
            self.watch.compared.as_ref().filter(|_| !was_over && self.watch.is_played_out())
        {
            let (summary, scorecard) = (compared.summary.clone(), compared.scorecard.clone());
            self.open(Target::Outcome { summary, scorecard });
        }
        outcome
    }

    fn complain(&mut self, complaint: String) {
        self.message = Some(Message::Error(complaint));
    }
}
