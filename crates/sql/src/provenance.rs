//! Tells the values that a query read from those that it wrote, so that `SELECT 'made up'` is no
//! evidence.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use crate::{CELL_BYTES, Cell};
use cairn_core::text;

/// Past these, a value that was read may be taken for the query's own, but never the reverse.
const MAX_VALUES: usize = 3_000_000;
const MAX_TEXT_BYTES: usize = 16 << 20;

/// The texts that the tables gave to the engine.
#[derive(Default)]
pub struct Served {
    pub has_rows: bool,
    hashes: HashSet<u64>,
    /// Each value once, for finding what `substr` or `json_extract` cut from one.
    text: String,
}

impl Served {
    pub fn add(&mut self, value: &str) {
        let is_new = self.hashes.len() < MAX_VALUES && self.hashes.insert(hash(value));
        if is_new && self.text.len() + value.len() < MAX_TEXT_BYTES {
            self.text.extend([value, "\0"]);
        }
    }

    /// Text counts as read if it is part of a value that was served. A figure counts as computed
    /// unless the query spells it out and every row has it.
    pub fn attribute(&self, sql: &str, rows: Vec<Vec<String>>) -> Vec<Vec<Cell>> {
        let is_authored = |column: usize, value: &str| {
            if !self.has_rows {
                return true;
            }
            if is_figure(value) {
                return spells(sql, value) && rows.iter().all(|row| row[column] == value);
            }
            value != "NULL" && !self.hashes.contains(&hash(value)) && !self.text.contains(value)
        };
        let cell = |(column, text): (usize, &String)| Cell {
            is_authored: is_authored(column, text),
            text: text.clone(),
        };
        rows.iter().map(|row| row.iter().enumerate().map(cell).collect()).collect()
    }
}

/// A number or a time.
fn is_figure(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_digit() || b".-: TZ".contains(&byte))
}

/// Whether `sql` has the figure as a literal, other than after `LIMIT` or `BY`.
fn spells(sql: &str, figure: &str) -> bool {
    let continues = |c: char| c.is_alphanumeric() || matches!(c, '.' | '_' | ':');
    sql.match_indices(figure).any(|(at, _)| {
        let (before, after) = (&sql[..at], &sql[at + figure.len()..]);
        let keyword = before.trim_end_matches(|c: char| c.is_ascii_digit() || ", \n".contains(c));
        let keyword = keyword.split_whitespace().next_back().unwrap_or_default().to_lowercase();
        let is_whole = !before.ends_with(continues) && !after.starts_with(continues);
        is_whole && !["limit", "by"].contains(&keyword.as_str())
    })
}

fn hash(value: &str) -> u64 {
    FixedState::default().hash_one(text::prefix(value, CELL_BYTES))
}
