//! What the operator's question says about where to look.

use std::sync::LazyLock;

use cairn_core::entity::Entity;
use cairn_core::{error_words, text};
use regex::Regex;

#[derive(Debug, Default)]
pub struct Question {
    /// It reports trouble, which then need not be measured. One that only asks for any does not.
    pub states_symptom: bool,
    pub is_about_latency: bool,
    pub is_about_failures: bool,
    /// The entities that it names.
    pub entities: Vec<Entity>,
    /// Statuses, paths, identifiers and quoted words, in lower case.
    terms: Vec<String>,
    text: String,
}

impl Question {
    pub fn read<'e>(question: &str, known: impl Iterator<Item = &'e Entity>) -> Self {
        static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
            [
                r"(?i-u)^\s*(?:is|are|was|were|did|does|do|has|have|any\w*)\b|\bwhether\b",
                r"(?i-u)slow|latenc|\blag|\bhang|\bstuck|\bstall|\bp9[059]\b",
                r"(?i-u)\b[45](?:\d\d|xx)|\bdown\b|availab|outage|disrupt|restart|\bbroke|n't work|not work",
                r#""([^"]{3,})"|\b([45]\d\d)s?\b|(/[\w./-]{3,})|\b(\w+_\w+|[A-Z][a-z]+[A-Z]\w+)\b|(\w{5,}?)s?\b"#,
            ]
            .map(text::pattern)
        });
        let [yes_or_no, latency, failures, term] = &*PATTERNS;
        let is_about_latency = latency.is_match(question);
        let is_about_failures = failures.is_match(question) || error_words::is_alarming(question);
        let presumes =
            ["why", "degraded", "degradation"].iter().any(|w| text::mentions(question, w));
        let terms = term.captures_iter(question).filter_map(|found| match found.get(5) {
            // An ordinary word is telling only as a part of a path: "invoices" in `/invoices/7`.
            Some(word) => Some(format!("/{}", word.as_str().to_lowercase())),
            None => Some(found.iter().skip(1).flatten().next()?.as_str().to_lowercase()),
        });
        Self {
            states_symptom: (is_about_latency || is_about_failures || presumes)
                && !yes_or_no.is_match(question),
            is_about_latency,
            is_about_failures,
            entities: known
                .filter(|entity| text::mentions(question, &entity.name))
                .cloned()
                .collect(),
            terms: terms.collect(),
            text: question.to_owned(),
        }
    }

    /// Whether it says that an entity fails.
    pub fn reports_failure_of(&self, entity: &Entity) -> bool {
        self.states_symptom && self.is_about_failures && text::mentions(&self.text, &entity.name)
    }

    /// Whether it names the status, endpoint or error in a text.
    pub fn names(&self, text: &str) -> bool {
        let lower = text.to_lowercase();
        let is_in = |term: &String| match term.starts_with(char::is_numeric) {
            true => text::mentions(text, term),
            false => lower.contains(term),
        };
        self.terms.iter().any(is_in)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(question: &str) -> Question {
        Question::read(
            question,
            ["cart", "cart-db"].map(|name| Entity::workload(None, name)).iter(),
        )
    }

    #[test]
    fn a_report_states_a_symptom_and_a_guess_does_not() {
        let states = |question| read(question).states_symptom;
        assert!(
            ["Why the 504s?", "Cart is slow.", "Logins fail since noon"].into_iter().all(states)
        );
        assert!(
            !["Is anything failing?", "Something may be wrong. What?", ""].into_iter().any(states)
        );
    }

    #[test]
    fn services_statuses_and_endpoints_are_anchors_and_other_words_are_not() {
        let question = read("Refunds through cart return 502s");
        assert_eq!(question.entities, [Entity::workload(None, "cart")]);
        assert!(question.names("POST /refunds/7 failed") && question.names("status=502"));
        assert!(!question.names("passed through 15020 items"));
    }
}
