//! Writes a view's lines within its token budget.

use super::View;
use cairn_core::facts::Facts;
use cairn_core::text;

/// Kept back from `offer` for the closing line, which says what was folded and how to open it.
const CLOSING_TOKENS: usize = 60;

/// Offer blocks in order of importance; then say with `line` what did not fit.
pub struct Writer {
    text: String,
    left: usize,
}

impl Writer {
    pub fn new(tokens: usize) -> Self {
        Self { text: String::new(), left: tokens }
    }

    /// Writes a heading or a closing line. It is cut short only if the whole budget is spent.
    pub fn line(&mut self, line: &str) {
        let mut line = line.to_owned();
        while cost(&line) > self.left && !line.is_empty() {
            let kept = text::prefix(&line, (line.len() * 3 / 4).saturating_sub('…'.len_utf8()));
            line = if kept.is_empty() { String::new() } else { format!("{kept}…") };
        }
        if !line.is_empty() {
            self.push(&line);
        }
    }

    /// Writes one or more lines if all of them fit, and says whether they did.
    pub fn offer(&mut self, block: &str) -> bool {
        let fits = cost(block) <= self.room();
        if fits {
            self.push(block);
        }
        fits
    }

    /// The tokens that `offer` can still take.
    pub fn room(&self) -> usize {
        self.left.saturating_sub(CLOSING_TOKENS)
    }

    /// The first blocks that fit in `room` together, for a view that must choose before it writes.
    pub fn within(mut room: usize, blocks: impl Iterator<Item = String>) -> Vec<String> {
        blocks
            .take_while(|block| room.checked_sub(cost(block)).map(|left| room = left).is_some())
            .collect()
    }

    pub fn finish(self, facts: Facts) -> View {
        View { text: self.text, facts }
    }

    fn push(&mut self, block: &str) {
        self.left -= cost(block);
        self.text.push_str(block);
        self.text.push('\n');
    }
}

/// The tokens of a block with its line break.
pub fn cost(block: &str) -> usize {
    text::tokens(block) + 1
}
