//! The lines of the `changes` view, which the built-in investigator also reads back.
//!
//! Every line is `Tag: service: text | remark; remark`. Outside text stands only before the last
//! ` | `, so it cannot pass for a remark.

use std::fmt;

use jiff::Timestamp;

use crate::compare::Kind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tag {
    Incident,
    Baseline,
    /// No service is to blame.
    Calm,
    Symptom,
    /// A service with a case against it. Its signs follow.
    Suspect,
    /// A service that is only worth a look. Its signs follow.
    Lead,
    Sign,
    /// What the first suspect logged once, just before the incident.
    Prelude,
    Edge,
    /// A change that follows from trouble in another service.
    Effect,
    /// A change that accuses nobody.
    Aside,
}

impl Tag {
    const ALL: [Self; 11] = [
        Self::Incident,
        Self::Baseline,
        Self::Calm,
        Self::Symptom,
        Self::Suspect,
        Self::Lead,
        Self::Sign,
        Self::Prelude,
        Self::Edge,
        Self::Effect,
        Self::Aside,
    ];

    fn head(self) -> &'static str {
        match self {
            Self::Incident => "Incident: ",
            Self::Baseline => "Baseline: ",
            Self::Calm => "No cause: ",
            Self::Symptom => "Symptom: ",
            Self::Suspect => "Suspect: ",
            Self::Lead => "Weak lead: ",
            Self::Sign => "  - ",
            Self::Prelude => "Just before: ",
            Self::Edge => "Edge: ",
            Self::Effect => "Effect: ",
            Self::Aside => "Aside: ",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    pub tag: Tag,
    pub text: String,
    pub remarks: Vec<String>,
}

impl Line {
    pub fn new(tag: Tag, text: impl Into<String>) -> Self {
        Self { tag, text: text.into(), remarks: Vec::new() }
    }

    pub fn with(mut self, remarks: impl IntoIterator<Item = String>) -> Self {
        self.remarks.extend(remarks);
        self
    }

    pub fn parse(line: &str) -> Option<Self> {
        let (tag, rest) =
            Tag::ALL.into_iter().find_map(|tag| Some((tag, line.strip_prefix(tag.head())?)))?;
        let (text, remarks) = rest.rsplit_once(" | ").unwrap_or((rest, ""));
        Some(Self::new(tag, text).with(remarks.split_terminator("; ").map(str::to_owned)))
    }

    /// The service that the text starts with, and the rest.
    pub fn about(&self) -> (&str, &str) {
        self.text.split_once(": ").unwrap_or((&self.text, ""))
    }

    /// What follows `word` in the remark that starts with it.
    pub fn remark(&self, word: &str) -> Option<&str> {
        self.remarks.iter().find_map(|remark| remark.strip_prefix(word)?.strip_prefix(' '))
    }

    pub fn has(&self, remark: &str) -> bool {
        self.remarks.iter().any(|own| own == remark)
    }

    pub fn kind(&self) -> Option<Kind> {
        Kind::from_label(self.remarks.first()?)
    }

    pub fn since(&self) -> Option<Timestamp> {
        self.remark("since")?.parse().ok()
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.tag.head(), self.text)?;
        if self.remarks.is_empty() { Ok(()) } else { write!(f, " | {}", self.remarks.join("; ")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_read_back_even_if_its_text_imitates_a_remark() {
        for tag in Tag::ALL {
            let remarks = ["delay".to_owned(), "since 2025-03-04T14:06:11Z".to_owned()];
            let line = Line::new(tag, "cart: \"x | errors; since never\"").with(remarks);
            assert_eq!(Line::parse(&line.to_string()).as_ref(), Some(&line));
            assert_eq!((line.kind(), line.about().0), (Some(Kind::Delay), "cart"));
        }
    }
}
