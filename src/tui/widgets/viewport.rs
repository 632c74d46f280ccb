//! A scrolling list with a cursor. It lays out only what is visible, so a frame costs the same for
//! ten items as for a million.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::widgets::Widget;

use super::rows::{Row, fitting};
use crate::tui::keys::Direction;
use crate::tui::theme::Theme;

/// The columns to the left of each row, for the cursor's mark, and to its right.
const GUTTER: u16 = 1;
const WHEEL_ROWS: usize = 3;

pub trait Items {
    fn count(&self) -> usize;

    /// At least one row.
    fn rows(&self, index: usize, width: usize) -> Vec<Row>;

    fn height(&self, index: usize, width: usize) -> usize {
        self.rows(index, width).len()
    }

    /// Whether it is drawn like the cursor's item.
    fn is_selected(&self, _index: usize) -> bool {
        false
    }

    /// An item, and a row of it, that following the end must not scroll off the top.
    fn headline(&self) -> Option<(usize, usize)> {
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Item(Direction),
    /// A turn of the mouse wheel.
    Rows(Direction),
    Page(Direction),
    End(Direction),
}

/// A row of an item.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Spot {
    item: usize,
    row: usize,
}

impl Spot {
    fn start_of(item: usize) -> Self {
        Self { item, row: 0 }
    }
}

#[derive(Debug, Default)]
pub struct Viewport {
    pub cursor: usize,
    /// It stays at the end as items are added.
    pub following: bool,
    top: Spot,
    /// The cursor was set from outside, and the next frame must show it.
    jumped: bool,
    area: Rect,
    /// The item and the text of each row of the last frame.
    shown: Vec<(usize, String)>,
}

impl Viewport {
    pub fn following() -> Self {
        Self { following: true, ..Self::default() }
    }

    /// The width that items are laid out for in `area`.
    pub fn width_in(area: Rect) -> usize {
        usize::from(area.width.saturating_sub(2 * GUTTER))
    }

    pub fn jump(&mut self, item: usize) {
        (self.cursor, self.jumped, self.following) = (item, true, false);
    }

    pub fn is_at_end(&self, items: &impl Items) -> bool {
        self.top >= self.last_top(items)
    }

    /// Whether the items from the headline on are more than fit.
    pub fn overflows(&self, items: &impl Items) -> bool {
        items.headline().is_some_and(|(item, row)| Spot { item, row } < self.last_top(items))
    }

    pub fn apply(&mut self, motion: Motion, items: &impl Items) {
        self.following = false;
        let page = self.height().saturating_sub(1).max(1);
        match motion {
            Motion::Item(direction) if self.hides_part_of_cursor(direction, items) => {
                self.scroll(direction, 1, items);
            }
            Motion::Item(direction) => {
                self.cursor = direction.step(self.cursor, items.count());
                self.reveal(items);
            }
            Motion::Rows(direction) => self.scroll(direction, WHEEL_ROWS, items),
            Motion::Page(direction) => self.scroll(direction, page, items),
            Motion::End(Direction::Back) => (self.cursor, self.top) = (0, Spot::default()),
            Motion::End(Direction::Forward) => self.go_to_end(items),
        }
    }

    /// The item at a place on the screen, and the word there.
    pub fn hit(&self, at: Position) -> Option<(usize, &str)> {
        let row = self.area.contains(at).then(|| usize::from(at.y - self.area.y))?;
        let (item, text) = self.shown.get(row)?;
        let offset = fitting(text, usize::from((at.x - self.area.x).saturating_sub(GUTTER)));
        let start = text[..offset].rfind(' ').map_or(0, |space| space + 1);
        Some((*item, text[start..].split(' ').next()?))
    }

    pub fn draw(
        &mut self,
        items: &impl Items,
        with_cursor: bool,
        area: Rect,
        buffer: &mut Buffer,
        theme: &Theme,
    ) {
        let resized = std::mem::replace(&mut self.area, area) != area;
        let rows = self.settle(items, resized && with_cursor);
        self.shown = rows.iter().map(|(item, row)| (*item, row.to_string())).collect();
        for ((item, row), place) in rows.into_iter().zip(area.rows()) {
            let is_marked = item == self.cursor || items.is_selected(item);
            if with_cursor && is_marked && !row.spans.is_empty() {
                buffer.set_style(place, theme.selection);
                buffer.set_stringn(place.x, place.y, "▌", usize::from(place.width), theme.accent);
            }
            let width = Self::width_in(area) as u16;
            row.render(Rect { x: place.x + GUTTER, width, ..place }, buffer);
        }
    }

    /// Draws the scrollbar's thumb on the border to the right of the last frame.
    pub fn draw_thumb(&self, count: usize, buffer: &mut Buffer, theme: &Theme) {
        let (Some((first, _)), Some((last, _))) = (self.shown.first(), self.shown.last()) else {
            return;
        };
        if last - first + 1 >= count {
            return;
        }
        let row_of = |item: usize| item * self.height() / count;
        for row in row_of(*first)..row_of(last + 1).max(row_of(*first) + 1) {
            if let Some(cell) = buffer.cell_mut((self.area.right(), self.area.y + row as u16)) {
                cell.set_symbol("┃").set_style(theme.dim);
            }
        }
    }

    /// Puts cursor and top where the items and the area now allow, and gives the visible rows.
    fn settle(&mut self, items: &impl Items, resized: bool) -> Vec<(usize, Row)> {
        self.cursor = self.cursor.min(items.count().saturating_sub(1));
        if self.following {
            self.go_to_end(items);
            self.top =
                items.headline().map_or(self.top, |(item, row)| self.top.min(Spot { item, row }));
        } else if std::mem::take(&mut self.jumped) && !self.shows(self.cursor) {
            self.top = self.back(Spot::start_of(self.cursor), self.height() / 3, items);
            self.reveal(items);
        } else if resized {
            self.reveal(items);
        }
        let rows = self.visible(items);
        if rows.len() == self.height() || self.top == Spot::default() {
            return rows;
        }
        self.top = self.last_top(items);
        self.visible(items)
    }

    /// Whether the last frame had `item` between its first and last, which may be cut.
    fn shows(&self, item: usize) -> bool {
        self.shown.last().is_some_and(|(last, _)| self.top.item < item && item < *last)
    }

    fn visible(&self, items: &impl Items) -> Vec<(usize, Row)> {
        let width = Self::width_in(self.area);
        let rows = (self.top.item..items.count())
            .flat_map(|item| items.rows(item, width).into_iter().map(move |row| (item, row)));
        rows.skip(self.top.row).take(self.height()).collect()
    }

    fn go_to_end(&mut self, items: &impl Items) {
        (self.cursor, self.top) = (items.count().saturating_sub(1), self.last_top(items));
    }

    fn scroll(&mut self, direction: Direction, rows: usize, items: &impl Items) {
        let top = match direction {
            Direction::Back => self.back(self.top, rows, items),
            Direction::Forward => self.forward(self.top, rows, items).min(self.last_top(items)),
        };
        let last = self.forward(top, self.height().saturating_sub(1), items).item;
        let last = last.min(items.count().saturating_sub(1)).max(top.item);
        self.cursor = match direction {
            Direction::Back if top == self.top => top.item,
            Direction::Forward if top == self.top => last,
            _ => self.cursor.clamp(top.item, last),
        };
        self.top = top;
    }

    /// An item that is taller than the area is read to its end before the cursor leaves it.
    fn hides_part_of_cursor(&self, direction: Direction, items: &impl Items) -> bool {
        self.cursor < items.count()
            && self.top.item == self.cursor
            && match direction {
                Direction::Back => self.top.row > 0,
                Direction::Forward => {
                    self.rows_of(self.cursor, items) > self.top.row + self.height()
                }
            }
    }

    fn reveal(&mut self, items: &impl Items) {
        let past_cursor = Spot::start_of((self.cursor + 1).min(items.count()));
        let lowest = self.back(past_cursor, self.height(), items);
        self.top = self.top.max(lowest).min(Spot::start_of(self.cursor));
    }

    fn last_top(&self, items: &impl Items) -> Spot {
        self.back(Spot::start_of(items.count()), self.height(), items)
    }

    fn back(&self, mut spot: Spot, mut rows: usize, items: &impl Items) -> Spot {
        spot = spot.min(Spot::start_of(items.count()));
        while rows > spot.row && spot.item > 0 {
            rows -= spot.row;
            spot = Spot { item: spot.item - 1, row: self.rows_of(spot.item - 1, items) };
        }
        Spot { row: spot.row.saturating_sub(rows), ..spot }
    }

    fn forward(&self, mut spot: Spot, rows: usize, items: &impl Items) -> Spot {
        spot.row += rows;
        while spot.item < items.count() {
            let Some(row) = spot.row.checked_sub(self.rows_of(spot.item, items)) else { break };
            spot = Spot { item: spot.item + 1, row };
        }
        spot
    }

    fn rows_of(&self, item: usize, items: &impl Items) -> usize {
        items.height(item, Self::width_in(self.area))
    }

    fn height(&self) -> usize {
        usize::from(self.area.height)
    }
}
