//! Sheets: pages that are computed from the session, such as the notes or the service map.

mod figures;
pub mod gauge;
mod help;
mod inspector;
pub mod map;
mod objects;
mod record;

use ratatui::text::Span;

pub use figures::has_charts;
pub use record::{check_mark, plan_mark};

use super::keys::Scope;
use super::story::Story;
use super::target::Target;
use super::theme::Theme;
use super::widgets::rows::{Row, span};
use cairn_core::facts::{Facts, ObjectLine};
use cairn_session::NoteId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Help,
    Notes,
    Note(NoteId),
    Verdict,
    Map,
    Timeline,
    /// The request of a step, or else the next one.
    Context(Option<u32>),
}

impl Topic {
    pub fn title(self) -> String {
        match self {
            Self::Help => "Keys".to_owned(),
            Self::Notes => "Notes".to_owned(),
            Self::Note(id) => format!("Note {id}"),
            Self::Verdict => "Verdict".to_owned(),
            Self::Map => "Service map".to_owned(),
            Self::Timeline => "Timeline (UTC)".to_owned(),
            Self::Context(None) => "Context of the next request".to_owned(),
            Self::Context(Some(step)) => format!("Context of step {step}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    Topic(Topic),
    Charts(Box<Facts>),
    Objects(Vec<ObjectLine>),
    Keys(Vec<Scope>),
    /// Paragraphs, one to a line.
    Prose(String),
}

/// A line of a sheet, before it is wrapped.
#[derive(Debug, Clone, Default)]
pub struct SheetLine {
    pub row: Row,
    /// The indent of the rows that it wraps into.
    pub hang: usize,
    /// What it opens, besides any pointer in its text.
    pub target: Option<Target>,
}

/// A subject with its lines, which are made again only when what they depend on has changed.
#[derive(Debug)]
pub struct Sheet {
    pub subject: Subject,
    pub lines: Vec<SheetLine>,
    made_for: Option<(usize, usize, Theme)>,
}

impl Sheet {
    pub fn new(subject: Subject) -> Self {
        Self { subject, lines: Vec::new(), made_for: None }
    }

    pub fn refresh(&mut self, story: &Story, width: usize, theme: &Theme) {
        let now = Some((story.entries.len(), width, theme.clone()));
        if self.made_for == now {
            return;
        }
        let mut pen = Pen { lines: Vec::new(), theme, width };
        match &self.subject {
            Subject::Topic(Topic::Help) => help::help(&mut pen),
            Subject::Topic(Topic::Notes) => record::notes(&mut pen, &story.state),
            Subject::Topic(Topic::Note(id)) => record::note(&mut pen, &story.state, *id),
            Subject::Topic(Topic::Verdict) => record::verdict(&mut pen, &story.state),
            Subject::Topic(Topic::Map) => map::draw(&mut pen, story.edges.iter(), story.suspect()),
            Subject::Topic(Topic::Timeline) => figures::incident(&mut pen, story),
            Subject::Topic(Topic::Context(step)) => inspector::inspect(&mut pen, story, *step),
            Subject::Keys(scopes) => help::here(&mut pen, scopes),
            Subject::Prose(prose) => prose.lines().for_each(|paragraph| {
                pen.space();
                pen.row(span(paragraph, theme.base).into());
            }),
            Subject::Objects(lines) => objects::draw(&mut pen, lines),
            Subject::Charts(facts) => figures::charts(&mut pen, facts, story.suspect()),
        }
        (self.lines, self.made_for) = (pen.lines, now);
    }
}

/// Collects the lines of a sheet.
struct Pen<'a> {
    lines: Vec<SheetLine>,
    theme: &'a Theme,
    width: usize,
}

impl Pen<'_> {
    fn row(&mut self, row: Row) {
        self.entry([], row, None);
    }

    /// Adds a line of `lead` and `text`. Wrapped rows are indented past `lead`.
    fn entry<const N: usize>(
        &mut self,
        lead: [Span<'static>; N],
        text: impl Into<Row>,
        target: Option<Target>,
    ) {
        let hang = lead.iter().map(Span::width).sum();
        self.lines.push(SheetLine {
            row: lead.into_iter().chain(text.into()).collect(),
            hang,
            target,
        });
    }

    fn heading(&mut self, title: &str) {
        self.space();
        self.row(span(title, self.theme.accent).into());
    }

    fn space(&mut self) {
        if !self.lines.is_empty() {
            self.row(" ".into());
        }
    }

    fn aside(&mut self, text: &str) {
        self.row(span(text, self.theme.dim).into());
    }
}
