//! A long text with an index of its lines, so that any part can be shown without reading the rest.

use std::sync::Arc;

use regex::Regex;

use cairn_core::text;

/// A longer line is shown as several, which bounds the cost of highlighting and wrapping one.
const PIECE_BYTES: usize = 2_048;

#[derive(Debug, Clone, Default)]
pub struct Body {
    text: Arc<String>,
    /// Where each line starts, and last where the text ends.
    bounds: Arc<Vec<usize>>,
}

impl Body {
    pub fn new(text: String) -> Self {
        let mut bounds = vec![0];
        let mut end = 0;
        for mut line in text.split_inclusive('\n') {
            while !line.is_empty() {
                let piece = text::prefix(line, PIECE_BYTES).len();
                end += piece;
                bounds.push(end);
                line = &line[piece..];
            }
        }
        Self { text: Arc::new(text), bounds: Arc::new(bounds) }
    }

    pub fn text(&self) -> &Arc<String> {
        &self.text
    }

    pub fn count(&self) -> usize {
        self.bounds.len().saturating_sub(1)
    }

    pub fn line(&self, index: usize) -> &str {
        match self.bounds.get(index..index + 2) {
            Some(&[start, end]) => self.text[start..end].trim_end_matches(['\n', '\r']),
            _ => "",
        }
    }

    /// The first line with a match from line `from` on, going around at the end.
    pub fn find(&self, pattern: &Regex, from: usize) -> Option<usize> {
        let start = self.bounds.get(from).copied().unwrap_or_default();
        let found = pattern.find_at(&self.text, start).or_else(|| pattern.find(&self.text))?;
        Some(self.bounds.partition_point(|&bound| bound <= found.start()) - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_very_long_line_is_shown_in_pieces_and_still_searched_whole() {
        let body = Body::new(format!("first\r\n{}needle\nlast", "é".repeat(2_046)));
        assert_eq!((body.count(), body.line(0), body.line(4)), (5, "first", "last"));
        assert_eq!(body.find(&Regex::new("needle").unwrap(), 4), Some(2));
    }
}
