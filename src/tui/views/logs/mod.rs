//! The log view: every record in time order. It holds one page of them, and asks for another
//! whenever the filter, the search or the place calls for it.

mod draw;
mod prompt;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use regex::Regex;

use super::{Effect, Scene, View};
use crate::tui::app::{Reply, Request, Ticket};
use crate::tui::keys::{Action, Direction, Prompt, Scope};
use crate::tui::target::Target;
use crate::tui::widgets::{Editor, Motion, Viewport};
use cairn_core::time::Nanos;
use cairn_telemetry::index::Pointer;
use cairn_telemetry::record::Level;
use cairn_tools::exhibit::Offer;
use cairn_tools::telemetry::browse::{
    Browse, Jump, Line, LogFilter, PAGE_RADIUS, Page, Place, pattern,
};

/// The next page is asked for when the cursor comes this near to an end of the one that is held.
const MARGIN: usize = PAGE_RADIUS / 2;
const SHIFT_COLUMNS: usize = 20;
/// On a narrower screen the hints take two rows.
const ALL_HINTS_WIDTH: u16 = 156;

#[derive(Debug)]
pub struct Logs {
    ticket: Ticket,
    /// The request that `page` answers.
    shown: Browse,
    page: Option<Page>,
    pending: Option<Pending>,
    /// The last request failed, so none is made until the next key.
    stalled: bool,
    failure: Option<Effect>,
    viewport: Viewport,
    editor: Editor,
    /// The open prompt, and the request that brings back what was shown before it.
    prompt: Option<(Prompt, Browse)>,
    /// What to highlight. It runs ahead of `shown` while a search is typed.
    search: Option<Regex>,
    /// Where the selection starts.
    mark: Option<(usize, Pointer)>,
    /// Absent while lines wrap; else the columns that are scrolled off to the left.
    shift: Option<usize>,
    /// Where the last frame had the histogram's bars.
    bars: Rect,
}

#[derive(Debug)]
struct Pending {
    browse: Browse,
    is_sent: bool,
    /// The cursor's row at the time of a request that only reads ahead. Any other moves the cursor.
    reads_around: Option<usize>,
}

impl Logs {
    pub fn open(browse: Browse, ticket: Ticket) -> Self {
        let mut logs = Self {
            ticket,
            shown: browse.clone(),
            page: None,
            pending: None,
            stalled: false,
            failure: None,
            viewport: Viewport::default(),
            editor: Editor::default(),
            prompt: None,
            search: None,
            mark: None,
            shift: Some(0),
            bars: Rect::ZERO,
        };
        logs.go(browse);
        logs
    }

    fn line(&self) -> Option<&Line> {
        self.page.as_ref()?.line(self.viewport.cursor)
    }

    /// The request for what is shown now.
    fn here(&self) -> Browse {
        let place = match self.line() {
            Some(line) => Place::Record(line.pointer, line.time),
            None if self.rows() == 0 => self.shown.place.clone(),
            None => Place::Row(self.viewport.cursor),
        };
        Browse { place, jump: None, ..self.shown.clone() }
    }

    fn moving(&self) -> Option<&Browse> {
        let pending = self.pending.as_ref().filter(|pending| pending.reads_around.is_none());
        pending.map(|pending| &pending.browse)
    }

    /// What the next key builds on, so that keys typed ahead of an answer add up.
    fn latest(&self) -> Browse {
        self.moving().cloned().unwrap_or_else(|| self.here())
    }

    fn rows(&self) -> usize {
        self.page.as_ref().map_or(0, |page| page.rows)
    }

    fn is_at_end(&self) -> bool {
        self.viewport.cursor + 1 >= self.rows()
    }

    fn go(&mut self, browse: Browse) {
        self.search = browse.search.as_deref().and_then(|sought| pattern(sought).ok());
        self.pending = Some(Pending { browse, is_sent: false, reads_around: None });
    }

    fn refilter(&mut self, change: impl FnOnce(&mut LogFilter)) {
        let mut browse = self.latest();
        change(&mut browse.filter);
        self.mark = None;
        self.go(browse);
    }

    fn jump(&mut self, kind: fn(isize) -> Jump, direction: Direction) {
        let browse = self.latest();
        let ahead = match browse.jump {
            Some(jump @ (Jump::Matches(count) | Jump::Errors(count))) if jump == kind(count) => {
                count
            }
            _ => 0,
        };
        let count = ahead + if direction == Direction::Back { -1 } else { 1 };
        self.go(Browse { jump: Some(kind(count)), ..browse });
    }

    fn read_around(&mut self) {
        let reads_around = Some(self.viewport.cursor);
        self.pending = Some(Pending { browse: self.here(), is_sent: false, reads_around });
    }

    fn is_near_an_edge(&self) -> bool {
        let (Some(page), cursor) = (&self.page, self.viewport.cursor) else { return false };
        cursor.saturating_sub(MARGIN) < page.first_row
            || (cursor + MARGIN).min(page.rows) > page.first_row + page.lines.len()
    }

    fn take(&mut self, Pending { browse, reads_around, .. }: Pending, page: Page) {
        // Records that arrive late move those after them to other rows.
        let moved = |row: usize, from: usize| (row + page.cursor).saturating_sub(from);
        match reads_around {
            Some(from) if from == page.cursor => {}
            Some(from) => {
                self.viewport.jump(moved(self.viewport.cursor, from));
                self.mark = self.mark.map(|(row, pointer)| (moved(row, from), pointer));
            }
            None => self.viewport.jump(page.cursor),
        }
        if let Some(Jump::Errors(count)) = browse.jump.filter(|_| page.missed) {
            let side = if count < 0 { "earlier" } else { "later" };
            self.failure = Some(Effect::ShowError(format!("There is no {side} error.")));
        }
        (self.shown, self.page) = (browse, Some(page));
    }

    fn fail(&mut self, browse: Browse, reason: &str) {
        self.stalled = true;
        self.failure = Some(match browse.place {
            // A line of a document has a pointer too.
            Place::Record(pointer, _) if self.page.is_none() => {
                Effect::Replace(Target::Raw(pointer.to_string()))
            }
            _ if self.page.is_none() => {
                Effect::Abandon(format!("The logs cannot be shown: {reason}."))
            }
            _ => Effect::ShowError(format!("Nothing changed: {reason}.")),
        });
    }

    fn add(&self) -> Option<Effect> {
        if self.moving().is_some() {
            return Some(Effect::ShowError(
                "The cursor is still on its way. Try again.".to_owned(),
            ));
        }
        let cursor = self.line()?.pointer;
        let ends = [self.mark.map_or(cursor, |(_, pointer)| pointer), cursor];
        Some(Effect::Add(Offer::Lines(Box::new(self.shown.filter.clone()), ends), None))
    }

    /// The selected lines that are held, or else the cursor's.
    fn copy(&self) -> Option<Effect> {
        let page = self.page.as_ref()?;
        let lines: Option<Vec<_>> = self.selection().map(|row| page.line(row)).collect();
        let Some(lines) = lines else {
            return Some(Effect::ShowError(format!("Select at most {PAGE_RADIUS} lines to copy.")));
        };
        let lines: Vec<_> = lines.into_iter().map(draw::plain).collect();
        Some(Effect::Request(Request::Copy(lines.join("\n"))))
    }

    fn selection(&self) -> std::ops::RangeInclusive<usize> {
        let cursor = self.viewport.cursor;
        let mark = self.mark.map_or(cursor, |(row, _)| row);
        mark.min(cursor)..=mark.max(cursor)
    }

    fn navigate(&mut self, motion: Motion, scene: Scene) {
        let mut viewport = std::mem::take(&mut self.viewport);
        viewport.apply(motion, &draw::Lines::of(self, scene));
        self.viewport = viewport;
        if let Motion::End(direction) = motion {
            let place = if direction == Direction::Back { Place::Row(0) } else { Place::End };
            self.go(Browse { place, jump: None, ..self.latest() });
        }
    }
}

impl View for Logs {
    fn scopes(&self, _: Scene) -> Vec<Scope> {
        match self.prompt {
            Some(_) => vec![Scope::Field],
            None => vec![Scope::Logs, Scope::Moving],
        }
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: Scene) {
        draw::draw(self, area, buffer, scene);
    }

    fn act(&mut self, action: Action, scene: Scene) -> Option<Effect> {
        self.stalled = false;
        match action {
            Action::Submit => return self.submit(scene),
            Action::Close if self.prompt.is_some() => self.cancel(),
            Action::Close if self.mark.is_some() => self.mark = None,
            Action::Close => return Some(Effect::Close),
            Action::Ask(prompt) => self.prompt = Some((prompt, self.latest())),
            Action::Open => return Some(Effect::Open(Target::Details(self.line()?.pointer))),
            Action::AddEvidence => return self.add(),
            Action::Copy => return self.copy(),
            Action::Mark if self.mark.is_some() => self.mark = None,
            Action::Mark => self.mark = Some((self.viewport.cursor, self.line()?.pointer)),
            Action::Find(_) if self.search.is_none() => {
                return Some(Effect::Act(Action::Ask(Prompt::Search)));
            }
            Action::Find(direction) => self.jump(Jump::Matches, direction),
            Action::Trouble(direction) => self.jump(Jump::Errors, direction),
            Action::Level => self.refilter(|filter| {
                let levels = [Level::Info, Level::Warn, Level::Error];
                filter.level = levels.into_iter().find(|&level| Some(level) > filter.level);
            }),
            Action::Spans => self.refilter(|filter| filter.hides_spans ^= true),
            Action::ShowAll => self.refilter(|filter| *filter = LogFilter::default()),
            Action::Wrap => self.shift = self.shift.xor(Some(0)),
            Action::Sideways(direction) => {
                let steps = self.shift? / SHIFT_COLUMNS;
                self.shift = Some(direction.step(steps, usize::MAX) * SHIFT_COLUMNS);
            }
            Action::Move(motion) => self.navigate(motion, scene),
            _ => {}
        }
        None
    }

    fn editor(&mut self) -> &mut Editor {
        &mut self.editor
    }

    fn command_line(&mut self) -> String {
        match self.prompt {
            Some((Prompt::Command, _)) => format!(":{}", self.editor.text()),
            _ => String::new(),
        }
    }

    fn hint_rows(&self, width: u16) -> u16 {
        if self.prompt.is_some() || width >= ALL_HINTS_WIDTH { 1 } else { 2 }
    }

    fn takes_text(&mut self, _: Scene) -> bool {
        self.prompt.is_some()
    }

    fn click(&mut self, at: Position, scene: Scene) -> Option<Effect> {
        if self.bars.contains(at) {
            let range = self.page.as_ref()?.histogram.range?;
            let share = f64::from(at.x - self.bars.x) / f64::from(self.bars.width);
            let time: Nanos = range.from.plus(share * range.seconds());
            self.go(Browse { place: Place::Time(time.to_string()), jump: None, ..self.latest() });
            return None;
        }
        let (row, _) = self.viewport.hit(at)?;
        let again = std::mem::replace(&mut self.viewport.cursor, row) == row;
        again.then(|| self.act(Action::Open, scene))?
    }

    fn receive(&mut self, reply: &Reply) {
        match reply {
            Reply::Page { ticket, browse, page } if *ticket == self.ticket => {
                let Some(pending) = self.pending.take_if(|wanted| wanted.browse == **browse) else {
                    return;
                };
                match page {
                    Ok(page) => self.take(pending, Page::clone(page)),
                    Err(reason) => self.fail(pending.browse, reason),
                }
            }
            Reply::Grown if self.pending.is_some() || self.stalled => {}
            Reply::Grown if self.is_at_end() && self.mark.is_none() => {
                self.go(Browse { place: Place::End, ..self.here() });
            }
            Reply::Grown => self.read_around(),
            _ => {}
        }
    }

    fn follow_up(&mut self) -> Option<Effect> {
        if let Some(failure) = self.failure.take() {
            return Some(failure);
        }
        self.search_as_typed();
        if self.pending.is_none() && !self.stalled && self.is_near_an_edge() {
            self.read_around();
        }
        let pending = self.pending.as_mut().filter(|pending| !pending.is_sent)?;
        pending.is_sent = true;
        let browse = Box::new(pending.browse.clone());
        Some(Effect::Request(Request::Page { ticket: self.ticket, browse }))
    }

    fn bookmark(&self) -> Option<Browse> {
        self.page.is_some().then(|| self.here())
    }
}
