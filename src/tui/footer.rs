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

/// As many hints as fit, in the table's order; help is always the last.
pub fn hints(scopes: &[Scope], typed: &str, width: usize, theme: &Theme) -> Row {
    let verb = line::verb(typed).filter(|_| !scopes.contains(&Scope::Approval));
    let hint = |(key, word): (&str, &str)| {
        let word = verb.filter(|_| key == "enter").unwrap_or(word);
        row([span(format!(" {key}"), theme.title), span(format!(" {word}  "), theme.dim)])
    };
    let (help, others): (Vec<_>, Vec<_>) =
        keys::hints(scopes).into_iter().partition(|(key, _)| *key == "?");
    let help = help.into_iter().next().map(hint).unwrap_or_default();
    let mut room = (width + 2).saturating_sub(help.width());
    let fitting = others.into_iter().map(hint).map_while(|hint| {
        room = room.checked_sub(hint.width())?;
        Some(hint)
    });
    fitting.chain([help]).flatten().collect()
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
