//! What an MCP tool answered, as a result: its text, and a view where the text holds records.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::value::RawValue;

use super::connection::Failure;
use crate::masking::masked;
use crate::{Output, telemetry};
use cairn_core::facts::{Facts, Gap};
use cairn_core::text;
use cairn_session::Origin;

/// A result this short is read as it is, though its records still count toward the checklist.
const SHORT_BYTES: usize = 2_000;
/// Text without times is taken for a log from this many lines on, and for prose below.
const LOG_LINES: usize = 200;
/// The most that a view quotes of the metadata around the records.
const ENVELOPE_CHARS: usize = 600;

/// Mining is slow work, so this belongs on a thread that may block.
pub fn output(server: &str, tool: &str, body: &str, view_tokens: usize) -> Output {
    static CUT_SHORT: LazyLock<Regex> =
        LazyLock::new(|| text::pattern(r#"(?i)(?:truncated|has_?more)"?\s*[:>]\s*true"#));
    let body = masked(body);
    let (records, envelope) = split(&body);
    let is_long_text =
        || !records.trim_start().starts_with(['{', '[']) && records.lines().count() >= LOG_LINES;
    let digest = telemetry::digest(server, records.as_bytes().into(), view_tokens)
        .filter(|view| view.facts.range.is_some() || is_long_text());
    let (view, facts) = digest.map(|view| (view.text, view.facts)).unzip();
    let mut facts = facts.unwrap_or_else(|| Facts {
        headline: format!("{} from {server}", text::size(body.len() as u64)),
        ..Facts::default()
    });
    if CUT_SHORT.is_match(&envelope) {
        let reason = format!("{tool} returned only a part of what matched");
        facts.gaps.push(Gap { source: server.to_owned(), reason });
    }
    let view = view.map(|view| {
        let envelope = text::one_line(&envelope, ENVELOPE_CHARS);
        format!(
            "{}\nThis covers only what {tool} returned, which it may have capped. {envelope}",
            view.trim_end()
        )
    });
    let view = view.filter(|view| body.len() > SHORT_BYTES.max(view.len()));
    Output { origin: Origin::External, body, view, facts }
}

/// The part of a body that may hold records, and what the server says around them: counts, cursors
/// and warnings, which a view must not hide.
fn split(body: &str) -> (&str, String) {
    // Datadog puts a table, or JSON, between tags such as `<TSV_DATA>`.
    if let Some((before, rest)) = body.split_once("_DATA>\n").filter(|_| body.starts_with('<'))
        && let Some((records, _)) = rest.rsplit_once("\n</")
    {
        return (
            records,
            before.rsplit_once('<').map_or(before, |(metadata, _)| metadata).to_owned(),
        );
    }
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(body).unwrap_or_default();
    fields.retain(|_, value| value.get().len() <= ENVELOPE_CHARS);
    (body, fields.iter().map(|(name, value)| format!("{name}: {value} ")).collect())
}

/// What could not be seen is a gap, so that a verdict cannot take it for an all-clear.
pub fn failure(server: &str, tool: &str, reason: &str) -> Output {
    let gap = Gap { source: server.to_owned(), reason: format!("{tool} failed: {reason}") };
    Output {
        origin: Origin::External,
        body: format!("Gap: {gap}"),
        view: None,
        facts: Facts { headline: gap.reason.clone(), gaps: vec![gap], ..Facts::default() },
    }
}

/// Structured content usually repeats the text, and is added only where it says much more.
pub fn body(answer: CallToolResult) -> Result<String, Failure> {
    // The protocol has wrong arguments reported like any failure. These are the SDKs' words for them.
    static WRONG_ARGUMENTS: LazyLock<Regex> = LazyLock::new(|| {
        text::pattern(
            r"^(MCP error -32602|Input validation error|.*validation errors? for \w+Arguments)",
        )
    });
    let mut parts: Vec<_> = answer.content.iter().map(block_text).collect();
    let written: usize = parts.iter().map(String::len).sum();
    let structured = answer.structured_content.as_ref().map(ToString::to_string);
    parts.extend(structured.filter(|json| json.len() > 2 * written));
    let body = parts.join("\n");
    match answer.is_error {
        Some(true) if WRONG_ARGUMENTS.is_match(&body) => Err(Failure::Rejected(body)),
        Some(true) => Err(Failure::Down(body)),
        _ if body.trim().is_empty() => Ok("The tool returned nothing.".to_owned()),
        _ => Ok(body),
    }
}

fn block_text(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(content) => content.text.clone(),
        ContentBlock::ResourceLink(link) => format!("A link to {}", link.uri),
        ContentBlock::Resource(embedded)
            if let ResourceContents::TextResourceContents { text, .. } = &embedded.resource =>
        {
            text.clone()
        }
        _ => "(An image or other binary content is left out.)".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(answer: serde_json::Value) -> Result<String, Failure> {
        body(serde_json::from_value(answer).unwrap())
    }

    #[test]
    fn structured_content_is_kept_unless_the_text_repeats_it() {
        let with = |text: &str| {
            read(
                json!({"content": [{"type": "text", "text": text}], "structuredContent": {"errors": 3}}),
            )
        };
        assert_eq!(with("ok"), Ok("ok\n{\"errors\":3}".to_owned()));
        assert_eq!(with("{\"errors\": 3}"), Ok("{\"errors\": 3}".to_owned()));
    }

    #[test]
    fn wrong_arguments_reported_as_a_result_are_no_gap() {
        for text in [
            "MCP error -32602: no query",
            "Input validation error: 'query' is a required property",
            "Error executing tool search: 1 validation error for searchArguments\nquery",
        ] {
            let answer = json!({"content": [{"type": "text", "text": text}], "isError": true});
            assert!(matches!(read(answer), Err(Failure::Rejected(_))), "{text}");
        }
    }
}
