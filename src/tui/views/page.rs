//! One page of a reader: a long text or a sheet, line by line.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use ratatui::style::Style;
use regex::Regex;

use super::{Scene, mark_up};
use crate::tui::keys::Direction;
use crate::tui::sheets::{Sheet, Subject};
use crate::tui::target::{self, Target};
use crate::tui::widgets::body::Body;
use crate::tui::widgets::highlight::highlight;
use crate::tui::widgets::rows::{Row, clip, fitting, restyle, slice, wrap};
use crate::tui::widgets::{Items, Viewport};
use cairn_core::text;
use cairn_session::State;

#[derive(Debug)]
pub struct Page {
    pub name: &'static str,
    pub content: Content,
    pub viewport: Viewport,
}

#[derive(Debug)]
pub enum Content {
    Text(Body),
    Sheet(Box<Sheet>),
}

impl Page {
    pub fn text(name: &'static str, body: Body) -> Self {
        Self { name, content: Content::Text(body), viewport: Viewport::default() }
    }

    pub fn sheet(name: &'static str, subject: Subject) -> Self {
        let content = Content::Sheet(Box::new(Sheet::new(subject)));
        Self { name, content, viewport: Viewport::default() }
    }
}

impl Content {
    pub fn count(&self) -> usize {
        match self {
            Self::Text(body) => body.count(),
            Self::Sheet(sheet) => sheet.lines.len(),
        }
    }

    /// A line as it is shown.
    pub fn line(&self, index: usize) -> Cow<'_, str> {
        match self {
            Self::Text(body) => text::sanitize(body.line(index)),
            Self::Sheet(sheet) => {
                sheet.lines.get(index).map(|line| line.row.to_string()).unwrap_or_default().into()
            }
        }
    }

    pub fn whole(&self) -> Arc<String> {
        match self {
            Self::Text(body) => Arc::clone(body.text()),
            Self::Sheet(sheet) => {
                Arc::new(sheet.lines.iter().map(|line| format!("{}\n", line.row)).collect())
            }
        }
    }

    /// What a line can open, with the place of each name in it. A sheet's own target has no place.
    pub fn links(&self, index: usize, state: &State) -> Vec<(Range<usize>, Target)> {
        let own = match self {
            Self::Text(_) => None,
            Self::Sheet(sheet) => sheet.lines.get(index).and_then(|line| line.target.clone()),
        };
        own.map(|target| (0..0, target))
            .into_iter()
            .chain(target::links(&self.line(index), state))
            .collect()
    }

    /// The nearest line with a match past line `from`, going around at the ends.
    pub fn find(&self, pattern: &Regex, from: usize, direction: Direction) -> Option<usize> {
        let mut around = direction.around(from, self.count());
        match (self, direction) {
            (Self::Text(body), Direction::Forward) => body.find(pattern, from + 1),
            (Self::Text(body), Direction::Back) => {
                around.find(|&index| pattern.is_match(body.line(index)))
            }
            (Self::Sheet(_), _) => around.find(|&index| pattern.is_match(&self.line(index))),
        }
    }
}

/// How the lines of a page are laid out.
#[derive(Debug, Default)]
pub struct Format {
    /// Absent while lines wrap; else the columns that are scrolled off to the left.
    pub shift: Option<usize>,
    pub search: Option<Regex>,
    /// Which of the links in the cursor's line is marked.
    pub link: usize,
}

pub struct Lines<'a> {
    pub content: &'a Content,
    pub format: &'a Format,
    pub cursor: Option<usize>,
    pub scene: Scene<'a>,
}

impl Items for Lines<'_> {
    fn count(&self) -> usize {
        self.content.count()
    }

    fn rows(&self, index: usize, width: usize) -> Vec<Row> {
        let row = match self.content {
            Content::Text(body) => highlight(body.line(index), self.scene.theme),
            Content::Sheet(sheet) => sheet.lines[index].row.clone(),
        };
        let mut row = mark_up(row, self.format.search.as_ref(), self.scene);
        if Some(index) == self.cursor {
            let links = self.content.links(index, &self.scene.watch.story.state);
            if let Some((place, _)) = links.into_iter().nth(self.format.link) {
                row = restyle(&row, place, Style::new().underlined().bold());
            }
            // A row without spans would not show the cursor.
            row.push_span("");
        }
        self.lay_out(row, index, width)
    }

    /// Colours change no height, and scrolling measures several pages for each that it shows.
    fn height(&self, index: usize, width: usize) -> usize {
        self.lay_out(self.content.line(index).into_owned().into(), index, width).len()
    }
}

impl Lines<'_> {
    fn lay_out(&self, row: Row, index: usize, width: usize) -> Vec<Row> {
        let hang = match self.content {
            Content::Text(body) => {
                body.line(index).bytes().take_while(|&byte| byte == b' ').count() + 4
            }
            Content::Sheet(sheet) => sheet.lines[index].hang,
        };
        match self.format.shift {
            None => wrap(row, width, hang),
            Some(shift) => {
                vec![clip(slice(&row, fitting(&row.to_string(), shift)..usize::MAX), width)]
            }
        }
    }
}
