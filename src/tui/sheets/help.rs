//! Help, written out from the key table and the list of commands.

use super::Pen;
use crate::tui::keys::{self, Action, Scope, TABLE};
use crate::tui::line::COMMANDS;
use crate::tui::sheets::Topic;
use crate::tui::widgets::rows::{cell, gap};

const KEYS_WIDTH: usize = 20;
const COMMAND_WIDTH: usize = 33;

/// What a key and its short help take in a column.
const KEY_WIDTH: usize = 8;
const LEAST_COLUMN: usize = 36;

/// The keys that work in `scopes`, in as many columns as it takes to fit one screen.
pub(super) fn here(pen: &mut Pen, scopes: &[Scope]) {
    let moves = scopes.contains(&Scope::Moving);
    let available =
        keys::available(scopes).into_iter().filter(|(_, binding)| match binding.action {
            Action::Move(_) => !moves,
            action => action != Action::Show(Topic::Help),
        });
    let brief =
        available.map(|(key, binding)| (key, binding.help.split(';').next().unwrap_or_default()));
    let keys: Vec<_> =
        brief.chain(moves.then_some(("↑ ↓", "Move; also pgup, pgdn, g, G"))).collect();
    let columns = (pen.width / LEAST_COLUMN).clamp(1, 2);
    let (rows, width) = (keys.len().div_ceil(columns), (pen.width / columns).min(60));
    for first in 0..rows {
        let cells = keys.iter().skip(first).step_by(rows).flat_map(|(key, help)| {
            let key = cell(key, KEY_WIDTH.max(key.chars().count() + 1), pen.theme.title);
            let help = cell(help, width.saturating_sub(key.width() + 1), pen.theme.base);
            [key, help, gap(1)]
        });
        pen.row(cells.collect());
    }
    if scopes.contains(&Scope::EmptyLine) {
        pen.space();
        pen.aside("Type to ask or steer. A pointer such as r3 opens. To add evidence, paste several lines, or type :add FILE.");
    }
}

pub(super) fn help(pen: &mut Pen) {
    for sections in TABLE.chunk_by(|a, b| a.title == b.title) {
        pen.heading(sections[0].title);
        for binding in sections.iter().flat_map(|section| section.bindings) {
            pen.entry(
                [gap(2), cell(binding.keys, KEYS_WIDTH, pen.theme.title)],
                binding.help,
                None,
            );
        }
    }
    pen.heading("Commands");
    for command in COMMANDS {
        let usage = format!(":{} {}", command.name, command.arguments);
        pen.entry([gap(2), cell(&usage, COMMAND_WIDTH, pen.theme.title)], command.help, None);
    }
    pen.heading("The mouse");
    pen.entry(
        [gap(2)],
        "The wheel scrolls. A click selects; a second click, or one on a pointer, opens.",
        None,
    );
    pen.entry([gap(2)], "Hold shift to select text with the terminal.", None);
}
