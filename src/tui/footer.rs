//! The foot of every frame: the hint bar, and above it a message or the list of commands.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::widgets::{Clear, Widget};

use super::keys::{self, Scope};
use super::line;
use super::theme::Theme;
use super::views::split_foot;
use super::widgets::rows::{Row, cell, hung, row, span};
use super::widgets::{draw_rows, frame};

const MESSAGE_ROWS: usize = 6;

/// Something for the operator to read. It stays until the next key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Message {
    Info(String),
    Error(String),
}

/// As many hints as fit in `area`, in the table's order; help is always the last.
pub fn hints(scopes: &[Scope], verb: Option<&str>, area: Rect, theme: &Theme) -> Vec<Row> {
    let verb = verb.filter(|_| !scopes.contains(&Scope::Approval));
    let hint = |(key, word): (&str, &str)| {
        let word = verb.filter(|_| key == "enter").unwrap_or(word);
        row([span(format!(" {key}"), theme.title), span(format!(" {word}  "), theme.dim)])
    };
    let (help, others): (Vec<_>, Vec<_>) =
        keys::hints(scopes).into_iter().partition(|(key, _)| *key == "?");
    let mut help = help.into_iter().next().map(hint);
    let mut others = others.into_iter().map(hint).peekable();
    let fill = |number: u16| {
        let last = help.take_if(|_| number == area.height).unwrap_or_default();
        // The spaces after the last hint may run past the edge.
        let room = (usize::from(area.width) + 2).saturating_sub(last.width());
        let mut row = Row::default();
        while let Some(hint) = others.next_if(|hint| row.width() + hint.width() <= room) {
            row.extend(hint);
        }
        row.into_iter().chain(last).collect()
    };
    (1..=area.height).map(fill).collect()
}

/// Lays a message over the foot of `area`, or else the commands that `typed` could become.
pub fn overlay(
    message: Option<&Message>,
    typed: &str,
    area: Rect,
    buffer: &mut Buffer,
    theme: &Theme,
) {
    let width = usize::from(area.width.saturating_sub(4));
    let said = |mark, text: &str, style| {
        hung(
            span(mark, style).into(),
            text.lines().map(|line| span(line, Style::new()).into()),
            width,
            MESSAGE_ROWS,
        )
    };
    let (rows, border) = match message {
        Some(Message::Info(text)) => (said("· ", text, theme.accent), theme.border),
        Some(Message::Error(text)) => (said("! ", text, theme.warn), theme.warn),
        None => {
            let usage = |command: &line::LineCommand| {
                let usage = format!(":{} {}", command.name, command.arguments);
                row([cell(&usage, 33, theme.title), span(command.help, theme.dim)])
            };
            (line::candidates(typed).into_iter().map(usage).collect(), theme.border)
        }
    };
    if rows.is_empty() {
        return;
    }
    let [_, place] = split_foot(area, rows.len() as u16 + 2);
    Clear.render(place, buffer);
    frame("", place.width, theme).style(theme.base).border_style(border).render(place, buffer);
    draw_rows(rows, place.inner(Margin::new(2, 1)), buffer);
}
