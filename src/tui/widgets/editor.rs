//! The input line: editing, pasting and history.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::widgets::Widget;
use ratatui_textarea::TextArea;

use super::draw_rows;
use super::rows::{row, span};
use crate::tui::keys::Direction;
use crate::tui::theme::Theme;
use cairn_core::text;

/// The longest paste: about a quarter of a model's usual window. Larger text belongs in a file.
const MOST_BYTES: usize = 64_000;
const MOST_ROWS: usize = 5;

#[derive(Debug, Default)]
pub struct Editor {
    area: TextArea<'static>,
    history: Vec<String>,
    /// The place in the history that is shown, and what the line held before.
    recalled: Option<(usize, String)>,
    /// The last paste of several lines.
    pasted: Option<String>,
}

impl Editor {
    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub fn height(&self) -> u16 {
        self.area.lines().len().min(MOST_ROWS) as u16
    }

    pub fn set(&mut self, text: &str) {
        self.area = TextArea::default();
        self.area.insert_str(text::sanitize(text));
    }

    /// Empties the line into the history.
    pub fn take(&mut self) -> String {
        let text = self.text();
        self.set("");
        self.recalled = None;
        self.remember(&text);
        text
    }

    pub fn remember(&mut self, line: &str) {
        if !line.trim().is_empty() && self.history.last().is_none_or(|last| last != line) {
            self.history.push(line.to_owned());
        }
    }

    pub fn key(&mut self, key: KeyEvent) {
        match key.code {
            // Ctrl+U deletes to the start of the line, as in a shell. The text area binds it to undo.
            KeyCode::Char('u') if key.modifiers == KeyModifiers::CONTROL => {
                self.area.delete_line_by_head();
            }
            KeyCode::Enter | KeyCode::Tab => {}
            KeyCode::Char(' ') if self.is_empty() => {}
            _ => {
                self.area.input(key);
            }
        }
    }

    pub fn new_line(&mut self) {
        self.area.insert_newline();
    }

    pub fn paste(&mut self, pasted: &str) -> Result<(), String> {
        if self.text().len() + pasted.len() > MOST_BYTES {
            let (size, most) = (text::size(pasted.len() as u64), text::size(MOST_BYTES as u64));
            return Err(format!(
                "The line holds {most}, and this paste has {size}. Save it to a file, and give that to :add or --from."
            ));
        }
        // Terminals send a pasted line break as a carriage return.
        let lines = pasted.replace("\r\n", "\n").replace('\r', "\n");
        let lines = text::sanitize(&lines);
        self.area.insert_str(&lines);
        if lines.trim().contains('\n') {
            self.pasted = Some(lines.into_owned());
        }
        Ok(())
    }

    /// A paste of several lines that the line still holds, and the words typed around it. A paste
    /// into a command, a query or a note belongs to that.
    pub fn pasted(&self) -> Option<(&str, String)> {
        let (pasted, text) = (self.pasted.as_deref()?.trim_end(), self.text());
        let (before, after) = text.split_once(pasted)?;
        let words = format!("{} {}", before.trim(), after.trim()).trim().to_owned();
        (!before.starts_with([':', ';', '!'])).then_some((pasted, words))
    }

    /// Moves between the rows of the text, and past its first or last through the history.
    pub fn recall(&mut self, direction: Direction) {
        let (row, rows) = (self.area.cursor().0, self.area.lines().len());
        if direction.step(row, rows) != row {
            let arrow = if direction == Direction::Back { KeyCode::Up } else { KeyCode::Down };
            return self.key(arrow.into());
        }
        let (place, unsent) = self.recalled.take().unwrap_or((self.history.len(), self.text()));
        let place = direction.step(place, self.history.len() + 1);
        self.set(&self.history.get(place).unwrap_or(&unsent).clone());
        self.recalled = (place < self.history.len()).then_some((place, unsent));
    }

    /// `focused` says whether a letter would be typed.
    pub fn draw(
        &mut self,
        placeholder: &str,
        focused: bool,
        area: Rect,
        buffer: &mut Buffer,
        theme: &Theme,
    ) {
        let [mark, line] =
            Layout::horizontal([Constraint::Length(3), Constraint::Fill(1)]).areas(area);
        draw_rows(
            [span(" ›", if focused { theme.accent } else { theme.dim }).into()],
            mark,
            buffer,
        );
        if self.is_empty() {
            let cursor = span(if focused { " " } else { "" }, Style::new().reversed());
            draw_rows([row([cursor, span(placeholder, theme.dim)])], line, buffer);
        } else if !line.is_empty() {
            self.area.set_cursor_line_style(Style::new());
            Widget::render(&self.area, line, buffer);
        }
    }
}
