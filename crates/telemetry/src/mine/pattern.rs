//! The text of a template: what all of its shapes have in common, and typed slots for the rest.

use std::fmt;

use super::shapes::Shape;
use super::token::{self, Class};
use super::value_kind::{self, ValueKind};

#[derive(Debug, Clone, Copy, PartialEq)]
struct Part<'a> {
    /// The text, while it is the same in every shape.
    text: Option<&'a str>,
    /// None for punctuation.
    kind: Option<ValueKind>,
    is_value: bool,
    /// It stands for any number of tokens.
    is_variable_length: bool,
    spaced: bool,
}

impl Part<'_> {
    /// The score for aligning two parts. Zero means that they cannot be aligned.
    fn affinity(&self, other: &Self) -> u16 {
        match (self.text, other.text) {
            _ if self.is_variable_length => 0,
            (Some(a), Some(b)) if a == b => {
                if self.kind.is_some() {
                    4
                } else {
                    2
                }
            }
            _ if self.is_value && other.is_value => {
                if self.kind == other.kind {
                    3
                } else {
                    2
                }
            }
            _ => u16::from(self.kind.is_some() && other.kind.is_some()),
        }
    }

    fn widen(mut self, other: &Self) -> Self {
        if self.text != other.text || self.text.is_none() {
            let kind = self.kind.zip(other.kind).map(|(a, b)| a.join(b));
            (self.text, self.kind, self.is_value) = (None, kind, true);
        }
        self
    }
}

pub struct Pattern<'a>(Vec<Part<'a>>);

impl<'a> Pattern<'a> {
    pub fn of(shape: &'a Shape) -> Self {
        let part = |token: &token::Token| {
            let text = token.text(&shape.text);
            let constant = match token.class {
                Class::Masked(_) => false,
                Class::Literal(_) => !value_kind::has_masked(text),
                Class::Word | Class::Punctuation => true,
            };
            Part {
                text: constant.then_some(text),
                kind: token.kind().or((token.class == Class::Word).then_some(ValueKind::Text)),
                is_value: token.kind().is_some(),
                is_variable_length: false,
                spaced: token.is_spaced(&shape.text),
            }
        };
        Self(shape.tokens.iter().map(part).collect())
    }

    /// Makes the pattern fit one more shape.
    pub fn widen(&mut self, shape: &'a Shape) {
        let other = Self::of(shape).0;
        let mut parts = Vec::with_capacity(self.0.len());
        let (mut i, mut j) = (0, 0);
        for (next_i, next_j) in self.align(&other).into_iter().chain([(self.0.len(), other.len())])
        {
            if let Some(first) = self.0[i..next_i].first().or(other[j..next_j].first()) {
                let kind = Some(ValueKind::Text);
                parts.push(Part {
                    text: None,
                    kind,
                    is_value: true,
                    is_variable_length: true,
                    ..*first
                });
            }
            parts.extend(self.0.get(next_i).map(|part| part.widen(&other[next_j])));
            (i, j) = (next_i + 1, next_j + 1);
        }
        self.0 = parts;
    }

    /// The pairs of positions at which this pattern and a shape's parts match best.
    fn align(&self, other: &[Part<'_>]) -> Vec<(usize, usize)> {
        let own = &self.0;
        if own.len() == other.len() && own.iter().zip(other).all(|(a, b)| a.affinity(b) > 0) {
            return (0..own.len()).map(|at| (at, at)).collect();
        }
        let width = other.len() + 1;
        let mut best = vec![0; (own.len() + 1) * width];
        for i in (0..own.len()).rev() {
            for j in (0..other.len()).rev() {
                let paired = best[(i + 1) * width + j + 1] + own[i].affinity(&other[j]);
                best[i * width + j] =
                    paired.max(best[(i + 1) * width + j]).max(best[i * width + j + 1]);
            }
        }
        let (mut pairs, mut i, mut j) = (Vec::new(), 0, 0);
        while i < own.len() && j < other.len() {
            let (here, affinity) = (best[i * width + j], own[i].affinity(&other[j]));
            if affinity > 0 && here == best[(i + 1) * width + j + 1] + affinity {
                pairs.push((i, j));
                (i, j) = (i + 1, j + 1);
            } else if here == best[(i + 1) * width + j] {
                i += 1;
            } else {
                j += 1;
            }
        }
        pairs
    }

    /// The words of a shape that fall in the pattern's slots. Each run of them is named after the
    /// constant word before it.
    pub fn words_in_slots(&self, shape: &Shape) -> Vec<(String, String)> {
        let parts = Pattern::of(shape).0;
        let mut is_literal = vec![false; parts.len()];
        self.align(&parts).into_iter().for_each(|(i, j)| is_literal[j] = self.0[i].text.is_some());
        let (mut words, mut name, mut running) = (Vec::<(String, String)>::new(), "text", false);
        for (token, is_literal) in shape.tokens.iter().zip(is_literal) {
            let (text, is_word) = (token.text(&shape.text), token.class == Class::Word);
            match words.last_mut() {
                _ if !is_word => {}
                _ if is_literal => name = text,
                Some((_, run)) if running => run.extend([" ", text]),
                _ => words.push((name.to_owned(), text.to_owned())),
            }
            running = is_word && !is_literal;
        }
        words
    }
}

impl fmt::Display for Pattern<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, part) in self.0.iter().enumerate() {
            if part.spaced && index > 0 {
                f.write_str(" ")?;
            }
            match part.text {
                Some(text) => f.write_str(text)?,
                None => write!(f, "<{}>", part.kind.unwrap_or(ValueKind::Text).name())?,
            }
        }
        Ok(())
    }
}
