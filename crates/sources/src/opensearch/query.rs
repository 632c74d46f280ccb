//! Classes of lines in the query DSL. Text from a line goes only into `term` and `match_phrase`,
//! which have no syntax.

use serde_json::{Value, json};

use super::{LEVEL_FIELDS, MESSAGE_FIELDS, OpenSearch};
use crate::logs::{Class, Pattern};
use crate::seconds::WholeSeconds;
use cairn_core::error_words::{ERROR_LEVELS, ERROR_WORDS};
use cairn_core::time::TimeRange;

/// The default `max_clause_count` is 1,024, and the search for errors takes about 250 of them.
const MAX_PHRASES: usize = 600;
const STATUS_FIELDS: [&str; 4] =
    ["status", "status_code", "http.response.status_code", "attributes.http.response.status_code"];
/// OpenTelemetry's `SeverityNumber` for ERROR.
const ERROR_SEVERITY: u8 = 17;

impl OpenSearch<'_> {
    pub(super) fn query(&self, class: Class<'_>, range: TimeRange) -> Value {
        let bounds = json!({"gte": range.start_second() * 1000, "lt": range.end_second() * 1000, "format": "epoch_millis"});
        let mut filter = vec![json!({"range": {&self.time_field: bounds}})];
        filter.extend(
            self.config.selector.iter().map(|query| json!({"query_string": {"query": query}})),
        );
        if let Some(field) =
            self.service_field.as_ref().filter(|_| !self.config.services.is_empty())
        {
            filter.push(json!({"terms": {field: self.config.services}}));
        }
        filter.extend(class.like.map(|pattern| self.like(pattern)));
        let mut must_not: Vec<_> = class.unlike.iter().map(|pattern| self.like(pattern)).collect();
        for (field, value) in class.labels {
            match value {
                Some(value) => filter.push(json!({"term": {field: value}})),
                None => must_not.push(json!({"exists": {"field": field}})),
            }
        }
        match class.errors {
            Some(true) => filter.push(errors()),
            Some(false) => must_not.push(errors()),
            None => {}
        }
        json!({"bool": {"filter": filter, "must_not": must_not}})
    }

    pub(super) fn like(&self, pattern: &Pattern) -> Value {
        // An analyzer may drop every word of a phrase.
        let phrase = |text: String| json!({"match_phrase": {self.message_field: {"query": text, "zero_terms_query": "all"}}});
        let one_of = |choices: Vec<String>| json!({"bool": {"should": Vec::from_iter(choices.into_iter().map(phrase))}});
        json!({"bool": {"must": Vec::from_iter(pattern.phrases().into_iter().map(one_of))}})
    }
}

pub fn has_room(patterns: &[Pattern]) -> bool {
    patterns.iter().flat_map(Pattern::phrases).flatten().count() <= MAX_PHRASES
}

fn errors() -> Value {
    // A keyword field matches only in the case in which it is written.
    let spellings = ERROR_LEVELS.iter().flat_map(|word| {
        [(*word).to_owned(), word.to_uppercase(), word[..1].to_uppercase() + &word[1..]]
    });
    let any_of = |words: String, fields: &[&str]| json!({"simple_query_string": {"query": words, "fields": fields, "lenient": true}});
    json!({"bool": {"should": [
        any_of(spellings.collect::<Vec<_>>().join("|"), &LEVEL_FIELDS),
        any_of(ERROR_WORDS.join("|"), &MESSAGE_FIELDS),
        any_of("500|502|503|504".to_owned(), &STATUS_FIELDS),
        {"range": {"severity_number": {"gte": ERROR_SEVERITY}}},
    ]}})
}

/// Gives each match a score drawn evenly from 0 to 1, and keeps those with the highest.
pub fn draw(query: Value, probability: f64) -> Value {
    if probability >= 1.0 {
        return query;
    }
    // A score has 24 bits, and must be able to reach the floor.
    let floor = (1.0 - probability).min(1.0 - f64::from(f32::EPSILON));
    json!({"function_score": {"query": query, "random_score": {}, "boost_mode": "replace", "min_score": floor}})
}
