//! What the lines of a template have in common, in a form that a store can match.
//!
//! A template is mined from the message alone, but a store matches its own text, which may have a
//! header or be JSON. So a pattern is made from that text. It is as narrow as its lines allow: what
//! it leaves out is looked at again, and what it takes in is never seen.

use std::collections::BTreeSet;

/// Every analyzer ends a word at these and at white space, so a phrase never cuts a word.
const MARKS: &str = "\"=,()[]{}<>/|;&?";
const MAX_PIECES: usize = 160;
const MAX_WORD_BYTES: usize = 64;
/// The values of a slot are listed up to this many, so that a further one stands out.
const MAX_CHOICES: usize = 6;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Marks(String),
    OneOf(BTreeSet<String>),
    /// A word with a digit in it.
    Number,
    Word,
    /// Any text, or none.
    Any,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern(Vec<Piece>);

fn is_mark(character: char) -> bool {
    character.is_ascii_whitespace() || MARKS.contains(character)
}

fn has_digit(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit())
}

impl Piece {
    fn of(text: &str) -> Self {
        // In an access log, only the status tells a failure from the rest.
        let digits = text.trim_start_matches(':').as_bytes();
        let may_be_status = matches!(digits, [b'1'..=b'5', b'0'..=b'9', b'0'..=b'9']);
        match text {
            _ if text.starts_with(is_mark) => Self::Marks(text.to_owned()),
            _ if has_digit(text) && !may_be_status => Self::Number,
            _ if text.len() > MAX_WORD_BYTES => Self::Word,
            _ => Self::OneOf([text.to_owned()].into()),
        }
    }

    fn is_number(&self) -> bool {
        match self {
            Self::OneOf(words) => words.iter().all(|word| has_digit(word)),
            other => *other == Self::Number,
        }
    }

    /// The narrowest piece that matches what either does, unless they are of different kinds.
    fn join(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            _ if self == other => self.clone(),
            (Self::Marks(_) | Self::Any, _) | (_, Self::Marks(_) | Self::Any) => return None,
            (Self::OneOf(a), Self::OneOf(b)) if a.union(b).count() <= MAX_CHOICES => {
                Self::OneOf(a | b)
            }
            _ if self.is_number() && other.is_number() => Self::Number,
            _ => Self::Word,
        })
    }

    /// How well two pieces align where lines differ in length. Zero means not at all.
    fn affinity(&self, other: &Self) -> u16 {
        match (self, other) {
            (Self::OneOf(a), Self::OneOf(b)) if b.is_subset(a) => 4,
            (Self::Word, Self::OneOf(_) | Self::Number) => 1,
            _ => u16::from(self == other || self.is_number() && other.is_number()),
        }
    }
}

/// Only the first line of a text is matched, since stack traces vary.
fn pieces(text: &str) -> Vec<Piece> {
    let (mut rest, mut pieces) = (text.split('\n').next().unwrap_or_default(), Vec::new());
    while !rest.is_empty() && pieces.len() < MAX_PIECES {
        let in_marks = rest.starts_with(is_mark);
        let (piece, after) =
            rest.split_at(rest.find(|c| is_mark(c) != in_marks).unwrap_or(rest.len()));
        pieces.push(Piece::of(piece));
        rest = after;
    }
    pieces.extend((!rest.is_empty() || text.contains('\n')).then_some(Piece::Any));
    pieces
}

/// Pieces that match what `a` and `b` do: their best alignment, with `Any` for the rest.
fn widen(a: &[Piece], b: &[Piece]) -> Vec<Piece> {
    let side_by_side = || a.iter().zip(b).map(|(a, b)| a.join(b)).collect::<Option<Vec<_>>>();
    if let Some(joined) = (a.len() == b.len()).then(side_by_side).flatten() {
        return joined;
    }
    let mut best = vec![vec![0; b.len() + 1]; a.len() + 1];
    for (i, j) in (0..a.len()).rev().flat_map(|i| (0..b.len()).rev().map(move |j| (i, j))) {
        let paired = best[i + 1][j + 1] + a[i].affinity(&b[j]);
        best[i][j] = paired.max(best[i + 1][j]).max(best[i][j + 1]);
    }
    let (mut joined, mut i, mut j) = (Vec::new(), 0, 0);
    while i < a.len() && j < b.len() {
        let affinity = a[i].affinity(&b[j]);
        let is_pair = affinity > 0 && best[i][j] == best[i + 1][j + 1] + affinity;
        joined.push(a[i].join(&b[j]).filter(|_| is_pair).unwrap_or(Piece::Any));
        let skips_a = best[i][j] == best[i + 1][j];
        (i, j) = (i + usize::from(is_pair || skips_a), j + usize::from(is_pair || !skips_a));
    }
    joined.extend((i < a.len() || j < b.len()).then_some(Piece::Any));
    joined.dedup_by(|a, b| *a == Piece::Any && *b == Piece::Any);
    joined
}

impl Pattern {
    /// It is none if the lines share no word.
    pub fn of(lines: &[&str]) -> Option<Self> {
        let pattern = Self(lines.iter().map(|line| pieces(line)).reduce(|a, b| widen(&a, &b))?);
        let phrases = pattern.phrases();
        phrases.iter().flatten().any(|it| it.contains(char::is_alphabetic)).then_some(pattern)
    }

    /// For the whole text, in the syntax that RE2, Go and Rust share.
    pub fn regex(&self) -> String {
        let piece = |piece: &Piece| match piece {
            Piece::Marks(marks) => regex::escape(marks),
            Piece::OneOf(words) => {
                let choices =
                    Vec::from_iter(words.iter().map(|word| regex::escape(word))).join("|");
                if words.len() == 1 { choices } else { format!("(?:{choices})") }
            }
            Piece::Number => r#"[^ "]*\d[^ "]*"#.to_owned(),
            Piece::Word => r#"[^ "]+"#.to_owned(),
            Piece::Any => ".*".to_owned(),
        };
        format!("(?s)^{}$", self.0.iter().map(piece).collect::<String>())
    }

    /// For a full-text index. A line has one phrase out of each of these lists.
    pub fn phrases(&self) -> Vec<Vec<String>> {
        let (mut phrases, mut constant) = (Vec::new(), String::new());
        for piece in self.0.iter().chain([&Piece::Any]) {
            match piece {
                Piece::Marks(marks) => constant += marks,
                Piece::OneOf(words) if words.len() == 1 => constant.extend(words.iter().cloned()),
                _ => phrases.push(vec![std::mem::take(&mut constant).trim().to_owned()]),
            }
            if let Piece::OneOf(words) = piece {
                phrases.extend((words.len() > 1).then(|| Vec::from_iter(words.iter().cloned())));
            }
        }
        phrases.retain(|choices| choices.iter().all(|it| it.contains(char::is_alphanumeric)));
        phrases
    }

    pub fn has_phrases_in(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        let is_in = |phrase: &String| text.contains(&phrase.to_lowercase());
        self.phrases().iter().all(|choices| choices.iter().any(is_in))
    }

    pub fn constant_bytes(&self) -> usize {
        self.phrases().iter().filter_map(|choices| choices.iter().map(String::len).min()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use regex::Regex;

    #[test]
    fn a_pattern_takes_other_numbers_but_no_further_word_or_status() {
        let lines = ["GET /cart/17 200 in 3ms", "GET /cart/4 304 in 12ms", "PUT /cart/9 200 in 1s"];
        let pattern = Pattern::of(&lines).unwrap();
        let regex = Regex::new(&pattern.regex()).unwrap();
        assert!(regex.is_match("PUT /cart/1234 304 in 0.5ms"));
        for other in
            ["GET /cart/1 500 in 3ms", "GET /cart/1 200 in 3ms stale", "GET /cart/x 200 in 1s"]
        {
            assert!(!regex.is_match(other), "{other}");
        }
        assert_eq!(pattern.phrases(), [&["GET", "PUT"][..], &["/cart/"], &["200", "304"], &["in"]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn a_pattern_matches_each_of_its_lines(tails in prop::collection::vec(r#"[ab1 "\\`{}|.*+?()\[\]^$\n=é]{0,12}"#, 1..5)) {
            let lines: Vec<_> = tails.iter().map(|tail| format!("sent {tail}")).collect();
            let pattern = Pattern::of(&Vec::from_iter(lines.iter().map(String::as_str))).unwrap();
            let regex = Regex::new(&pattern.regex()).unwrap();
            prop_assert!(lines.iter().all(|line| regex.is_match(line)), "{regex}");
        }
    }
}
