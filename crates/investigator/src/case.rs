//! The case as the note on `changes` has it: the symptom, the suspects and their signs.

use cairn_analysis::compare::Kind;
use cairn_analysis::view::changes::{Line, Tag};

#[derive(Debug, Default)]
pub struct Case {
    /// The likeliest first.
    pub suspects: Vec<Suspect>,
    lines: Vec<Line>,
}

#[derive(Debug)]
pub struct Suspect {
    pub service: String,
    pub is_strong: bool,
    pub score: f64,
    /// The strongest first.
    pub signs: Vec<Line>,
}

impl Suspect {
    pub fn sign(&self, kinds: &[Kind]) -> Option<&Line> {
        self.signs.iter().find(|sign| sign.kind().is_some_and(|kind| kinds.contains(&kind)))
    }
}

impl Case {
    pub fn of<'l>(lines: impl IntoIterator<Item = &'l str>) -> Self {
        let mut case = Self::default();
        for line in lines.into_iter().filter_map(Line::parse) {
            match (line.tag, case.suspects.last_mut()) {
                (Tag::Suspect | Tag::Lead, _) => case.suspects.push(Suspect {
                    is_strong: line.tag == Tag::Suspect,
                    score: line.remark("score").and_then(|score| score.parse().ok()).unwrap_or(0.0),
                    service: line.text,
                    signs: Vec::new(),
                }),
                (Tag::Sign, Some(suspect)) => suspect.signs.push(line),
                _ => case.lines.push(line),
            }
        }
        case
    }

    pub fn lines(&self, tag: Tag) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(move |line| line.tag == tag)
    }

    pub fn line(&self, tag: Tag) -> Option<&Line> {
        self.lines(tag).next()
    }

    pub fn was_compared(&self) -> bool {
        self.line(Tag::Baseline).or(self.line(Tag::Calm)).is_some()
    }

    /// The first suspect, if there is a case against it.
    pub fn culprit(&self) -> Option<&Suspect> {
        self.suspects.first().filter(|first| first.is_strong)
    }

    /// Who else might be taken for the cause: the runner-up, or else where the symptom shows.
    pub fn rival(&self) -> Option<&str> {
        let first = &self.suspects.first()?.service;
        let second = self.suspects.get(1).filter(|second| second.is_strong);
        let shows = self.line(Tag::Symptom).map(|line| line.about().0).filter(|name| name != first);
        let weak = self.suspects.get(1).map(|second| second.service.as_str());
        second.map(|second| second.service.as_str()).or(shows).or(weak)
    }
}
