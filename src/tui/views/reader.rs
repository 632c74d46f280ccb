//! The pager for whatever is opened: a result, a look at the telemetry, or a sheet.

use std::sync::LazyLock;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::widgets::Widget;
use regex::Regex;

use super::page::{Content, Format, Lines, Page};
use super::{Effect, Scene, View, header, link_in, no_match, search_for, split_foot};
use crate::tui::app::{Reply, Request, Ticket};
use crate::tui::keys::{Action, Direction, Scope};
use crate::tui::line::{self, Meaning};
use crate::tui::locate;
use crate::tui::sheets::{Subject, Topic, has_charts};
use crate::tui::target::Target;
use crate::tui::widgets::body::Body;
use crate::tui::widgets::rows::{Row, clip, span};
use crate::tui::widgets::{Editor, Motion, Viewport, frame, padded};
use cairn_context::clearing::eligibility;
use cairn_core::error_words::{ERROR_TOKEN, ERROR_WORDS};
use cairn_core::facts::{Facts, Figure};
use cairn_core::text;
use cairn_session::{ResultId, State};
use cairn_tools::exhibit::Offer;
use cairn_tools::telemetry::browse::Browse;
use cairn_tools::telemetry::{Filter, PatternArgs, Query, RecordsArgs, TraceArgs};

/// How many neighbours are shown on each side of a line of a document.
const AROUND: usize = 10;
/// The name of the page that holds the result itself.
const TEXT: &str = "Text";
const KEYS_HERE: &str = "Here";
const SHIFT_COLUMNS: usize = 20;
/// A quote is found by its start, since it may run over a line's end.
const QUOTE_BYTES: usize = 200;

static TROUBLE: LazyLock<Regex> = LazyLock::new(|| {
    let words = ERROR_WORDS.join("|");
    text::pattern(&format!("{ERROR_TOKEN}|✗|\"(?:{words})\"|=(?:{words})"))
});

#[derive(Debug)]
pub struct Reader {
    title: String,
    target: Target,
    /// Never empty. The first is in front.
    pages: Vec<Page>,
    /// The names of the pages, in the order of their tabs.
    tabs: Vec<&'static str>,
    format: Format,
    editor: Editor,
    awaited: Option<Ticket>,
    /// What a tool gave when the operator asked it, ready to be added as evidence.
    offer: Option<Offer>,
}

impl Reader {
    /// The reader, and the request for what it still lacks.
    pub fn open(target: Target, ticket: Ticket, state: &State) -> (Self, Option<Request>) {
        let reading = || vec![Page::text(TEXT, Body::new("Reading…".to_owned()))];
        let look = |title: String, query| (title, reading(), Some(Request::View { ticket, query }));
        let (title, pages, request) = match &target {
            Target::Result { id, .. } => match state.result(*id).map(|tracked| &tracked.result) {
                Some(result) if result.spilled.is_none() => (
                    format!("{id} {}", result.label),
                    pages(Body::new(result.shown.clone()), &result.facts),
                    None,
                ),
                Some(result) => {
                    let mut pages = pages(Body::new("Reading…".to_owned()), &result.facts);
                    pages.push(Page::text("As the model saw it", Body::new(result.shown.clone())));
                    (
                        format!("{id} {}", result.label),
                        pages,
                        Some(Request::Body { ticket, result: result.clone() }),
                    )
                }
                None => (id.to_string(), reading(), None),
            },
            Target::Details(pointer) => (
                format!("Record {pointer}"),
                reading(),
                Some(Request::Details { ticket, pointer: *pointer }),
            ),
            Target::Sql(sql) => (
                text::one_line(sql, 200),
                reading(),
                Some(Request::Sql { ticket, sql: sql.clone() }),
            ),
            Target::Keys(scopes) => {
                let here = Page::sheet(KEYS_HERE, Subject::Keys(scopes.clone()));
                (
                    "Keys".to_owned(),
                    vec![here, Page::sheet("All", Subject::Topic(Topic::Help))],
                    None,
                )
            }
            Target::Outcome { summary, scorecard } => {
                let words = Page::sheet("In short", Subject::Prose(summary.clone()));
                (
                    "Outcome".to_owned(),
                    vec![words, Page::text("Scorecard", Body::new(scorecard.clone()))],
                    None,
                )
            }
            // The application gives this to the log view.
            Target::Logs(_) => ("Logs".to_owned(), reading(), None),
            Target::Record(pointer) | Target::Raw(pointer) => {
                let args = RecordsArgs {
                    pointer: Some(pointer.clone()),
                    around: Some(AROUND),
                    ..Default::default()
                };
                look(format!("Around {pointer}"), Query::Records(args))
            }
            Target::Template(id) => {
                let args = PatternArgs { template: Some(id.clone()), ..Default::default() };
                look(format!("Values of {id}"), Query::LogPatterns(args))
            }
            Target::Trace(id) => {
                let args = TraceArgs { id: id.clone(), ..Default::default() };
                look(format!("Trace {id}"), Query::Trace(args))
            }
            Target::Service(name) => {
                let filter = Filter { service: Some(name.clone()), ..Default::default() };
                let args = PatternArgs { filter, ..Default::default() };
                look(format!("Logs of {name}"), Query::LogPatterns(args))
            }
            Target::Objects(args) => {
                let parts: Vec<_> = args.kind.iter().chain(&args.name).cloned().collect();
                let title = if parts.is_empty() { "Objects".to_owned() } else { parts.join("/") };
                look(title, Query::Objects(args.clone()))
            }
            Target::Topic(topic) => {
                (topic.title(), vec![Page::sheet("", Subject::Topic(*topic))], None)
            }
            Target::Text { title, text } => {
                (title.clone(), vec![Page::text("", Body::new(text.clone()))], None)
            }
        };
        let tabs = pages.iter().map(|page| page.name).collect();
        let (format, editor, awaited) =
            (Format::default(), Editor::default(), request.as_ref().map(|_| ticket));
        let mut reader = Self { title, target, pages, tabs, format, editor, awaited, offer: None };
        reader.go_to_subject();
        (reader, request)
    }

    /// Puts the cursor on the quote or the record that the reader was opened for.
    fn go_to_subject(&mut self) {
        let (Target::Result { find: Some(sought), .. } | Target::Raw(sought)) = &self.target else {
            return;
        };
        let search =
            search_for(text::prefix(sought.trim().lines().next().unwrap_or_default(), QUOTE_BYTES));
        let Some(page) = self.pages.iter().position(|page| page.name == TEXT) else { return };
        let content = &self.pages[page].content;
        // The first line of a view of records names the record too, so that search starts below it.
        let past = if matches!(self.target, Target::Raw(_)) { 0 } else { content.count() };
        let found =
            search.as_ref().and_then(|search| content.find(search, past, Direction::Forward));
        if let Some(line) = found {
            self.pages.rotate_left(page);
            self.pages[0].viewport.jump(line);
            self.format.search = search;
        }
    }

    fn links(&self, state: &State) -> Vec<Target> {
        let page = &self.pages[0];
        page.content
            .links(page.viewport.cursor, state)
            .into_iter()
            .map(|(_, target)| target)
            .collect()
    }

    fn marked(&self, state: &State) -> Option<Target> {
        self.links(state).into_iter().nth(self.format.link)
    }

    /// The place of what is marked, of the cursor's line, or else of what the reader is about.
    fn in_logs(&self, state: &State) -> Option<Browse> {
        let Page { content, viewport, .. } = &self.pages[0];
        (self.marked(state).as_ref().and_then(locate::of_target))
            .or_else(|| locate::line(&content.line(viewport.cursor), state))
            .or_else(|| locate::line(&self.title, state))
    }

    fn navigate(&mut self, motion: Motion, scene: Scene) {
        self.format.link = 0;
        let Page { content, viewport, .. } = &mut self.pages[0];
        viewport.apply(
            motion,
            &Lines { content, format: &self.format, cursor: Some(viewport.cursor), scene },
        );
    }

    fn find(&mut self, pattern: &Regex, direction: Direction) -> bool {
        let page = &mut self.pages[0];
        self.format.link = 0;
        let found = page.content.find(pattern, page.viewport.cursor, direction);
        found.map(|line| page.viewport.jump(line)).is_some()
    }

    fn search(&mut self, direction: Direction) -> Option<Effect> {
        let search = self.format.search.clone()?;
        (!self.find(&search, direction)).then(|| no_match(&search))
    }

    fn sideways(&mut self, direction: Direction, state: &State) {
        if let Target::Topic(Topic::Context(step)) = self.target {
            // The next request stands one past the last step.
            let steps = state.totals.steps as usize;
            let index = direction.step(step.map_or(steps, |step| step as usize - 1), steps + 1);
            let topic = Topic::Context((index < steps).then_some(index as u32 + 1));
            self.pages[0].content = Page::sheet("", Subject::Topic(topic)).content;
            (self.title, self.target) = (topic.title(), Target::Topic(topic));
        } else if let Some(shift) = &mut self.format.shift {
            *shift = direction.step(*shift / SHIFT_COLUMNS, usize::MAX) * SHIFT_COLUMNS;
        } else {
            self.format.link = direction.step(self.format.link, self.links(state).len());
        }
    }

    fn submit(&mut self, scene: Scene) -> Option<Effect> {
        let sought = match line::interpret(&self.editor.text(), scene.watch) {
            Err(complaint) => return Some(Effect::ShowError(complaint)),
            Ok(Meaning::Effect(effect)) => {
                self.editor.take();
                return Some(effect);
            }
            Ok(Meaning::Search(sought) | Meaning::Words(sought)) => sought,
        };
        self.editor.take();
        self.format.search = search_for(&sought);
        self.search(Direction::Forward)
    }

    fn tabs(&self, scene: Scene) -> Row {
        let tab = |name: &&str| match *name == self.pages[0].name {
            true => span(format!("[{name}]"), scene.theme.accent),
            false => span(format!(" {name} "), scene.theme.dim),
        };
        self.tabs.iter().filter(|_| self.tabs.len() > 1).map(tab).collect()
    }

    fn footnote(&self, state: &State) -> String {
        match &self.target {
            Target::Result { id, .. } => (state.result(*id))
                .map(|tracked| {
                    format!(
                        "{}, {}",
                        text::size(tracked.result.size() as u64),
                        eligibility(state, tracked)
                    )
                })
                .unwrap_or_default(),
            Target::Topic(_) | Target::Text { .. } | Target::Keys(_) | Target::Outcome { .. } => {
                String::new()
            }
            _ => "for your eyes; the model is not sent this".to_owned(),
        }
    }
}

/// The text and its charts. A waterfall or a list of objects comes first, since its lines open.
fn pages(body: Body, facts: &Facts) -> Vec<Page> {
    let mut pages = vec![Page::text(TEXT, body)];
    let charts = |name| Page::sheet(name, Subject::Charts(Box::new(facts.clone())));
    if facts.figures.iter().any(|figure| matches!(figure, Figure::Waterfall(_))) {
        pages.insert(0, charts("Waterfall"));
    } else if !facts.objects.is_empty() {
        pages.insert(0, Page::sheet("Objects", Subject::Objects(facts.objects.clone())));
    } else if has_charts(facts) {
        pages.push(charts("Charts"));
    }
    pages
}

impl View for Reader {
    fn scopes(&self, scene: Scene) -> Vec<Scope> {
        if !self.editor.is_empty() {
            return vec![Scope::Field];
        }
        if matches!(self.target, Target::Outcome { .. }) {
            return vec![Scope::Outcome, Scope::Moving];
        }
        if self.pages[0].name == KEYS_HERE {
            return vec![Scope::Keys, Scope::Moving];
        }
        let scopes = [
            (Scope::Inspector, matches!(self.target, Target::Topic(Topic::Context(_)))),
            (Scope::Found, self.format.search.is_some()),
            (Scope::Pages, self.pages.len() > 1),
            (Scope::Look, scene.watch.is_live() && self.offer.is_some()),
            (Scope::Reader, true),
            (Scope::Result, scene.watch.is_live() && self.result(scene).is_some()),
            (Scope::Moving, true),
        ];
        scopes.into_iter().filter_map(|(scope, applies)| applies.then_some(scope)).collect()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: Scene) {
        let (story, theme) = (&scene.watch.story, scene.theme);
        let [body, line] =
            split_foot(header::draw(area, buffer, scene), u16::from(!self.editor.is_empty()));
        let inner = body.inner(Margin::new(1, 1));
        let (tabs, footnote) = (padded(self.tabs(scene)), self.footnote(&story.state));
        let Page { content, viewport, .. } = &mut self.pages[0];
        if let Content::Sheet(sheet) = content {
            sheet.refresh(story, Viewport::width_in(inner), theme);
        }
        let (at, count) = (viewport.cursor + 1, content.count());
        let place = span(
            format!("{} / {}", text::count(at.min(count) as u64), text::count(count as u64)),
            theme.dim,
        );
        let footnote = clip(
            span(footnote, theme.dim).into(),
            usize::from(body.width).saturating_sub(place.width() + 7),
        );
        frame(&self.title, body.width.saturating_sub(tabs.width() as u16), theme)
            .title_top(tabs.right_aligned())
            .title_bottom(padded(footnote))
            .title_bottom(padded(place.into()).right_aligned())
            .render(body, buffer);
        let lines = Lines { content, format: &self.format, cursor: Some(viewport.cursor), scene };
        viewport.draw(&lines, true, inner, buffer, theme);
        viewport.draw_thumb(count, buffer, theme);
        self.editor.draw("", true, line, buffer, theme);
    }

    fn act(&mut self, action: Action, scene: Scene) -> Option<Effect> {
        let state = &scene.watch.story.state;
        let Page { content, viewport, .. } = &mut self.pages[0];
        let request = |request| Some(Effect::Request(request));
        match action {
            Action::Close if self.editor.is_empty() => return Some(Effect::Close),
            Action::Submit => return self.submit(scene),
            Action::Open => return self.marked(state).map(Effect::Open),
            Action::Logs => {
                return Some(Effect::Open(Target::Logs(Box::new(self.in_logs(state)?))));
            }
            Action::AddEvidence => return Some(Effect::Add(self.offer.clone()?, None)),
            Action::Find(direction) => return self.search(direction),
            Action::Copy => {
                return request(Request::Copy(content.line(viewport.cursor).into_owned()));
            }
            Action::CopyAll => return request(Request::Copy(content.whole().to_string())),
            Action::Pager => return request(Request::Pager(content.whole())),
            Action::Save => {
                return request(Request::Save { text: content.whole(), title: self.title.clone() });
            }
            Action::Trouble(direction) => {
                let none = !self.find(&TROUBLE, direction);
                return none
                    .then(|| Effect::ShowError("No line here looks like an error.".to_owned()));
            }
            Action::Close => drop(self.editor.take()),
            Action::Begin(start) => self.editor.set(start),
            Action::Sideways(direction) => self.sideways(direction, state),
            Action::NextPage => self.pages.rotate_left(1),
            Action::Wrap => self.format.shift = self.format.shift.xor(Some(0)),
            Action::Move(motion) => self.navigate(motion, scene),
            _ => {}
        }
        None
    }

    fn editor(&mut self) -> &mut Editor {
        &mut self.editor
    }

    fn takes_text(&mut self, _: Scene) -> bool {
        !self.editor.is_empty()
    }

    fn click(&mut self, at: Position, scene: Scene) -> Option<Effect> {
        let viewport = &mut self.pages[0].viewport;
        let (index, word) = viewport.hit(at)?;
        let link = link_in(word, scene);
        let again = std::mem::replace(&mut viewport.cursor, index) == index;
        self.format.link = 0;
        link.or_else(|| self.marked(&scene.watch.story.state).filter(|_| again)).map(Effect::Open)
    }

    fn result(&self, _: Scene) -> Option<ResultId> {
        match self.target {
            Target::Result { id, .. } => Some(id),
            _ => None,
        }
    }

    fn receive(&mut self, reply: &Reply) {
        let Reply::Read { ticket, body, facts } = reply else { return };
        if self.awaited.take_if(|awaited| awaited == ticket).is_none() {
            return;
        }
        if let Some(facts) = facts {
            let seen = |tool, asked: &str| {
                let (asked, body) = (asked.to_owned(), body.text().to_string());
                Offer::Seen { tool, asked, body, facts: facts.clone() }
            };
            self.offer = Some(match &self.target {
                Target::Details(pointer) => Offer::Lines(Box::default(), [*pointer; 2]),
                Target::Sql(sql) => seen("query", sql),
                _ => seen("view", &self.title),
            });
            self.pages = pages(body.clone(), facts);
            self.tabs = self.pages.iter().map(|page| page.name).collect();
        } else if let Some(page) = self.pages.iter_mut().find(|page| page.name == TEXT) {
            page.content = Content::Text(body.clone());
        }
        self.go_to_subject();
    }
}
