//! Calls that a model wrote as plain text, as happens when the server's chat template does not
//! know tools.

use serde_json::Value;

use super::draft::{Finish, arguments_text};
use cairn_context::{Part, Window};
use cairn_session::Call;

const OPEN: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";

/// The text without its calls, and the calls.
pub fn recover(text: &str, window: &Window, finish: Finish) -> (String, Vec<Call>) {
    // What a model only thought of calling is not called.
    let start = text.rfind("</think>").map_or(0, |at| at + "</think>".len());
    let (thought, said) = text.split_at(start);
    if window.tools.is_empty() {
        return (text.to_owned(), Vec::new());
    }
    if let Some(calls) = bare(said, window) {
        return (thought.to_owned(), calls);
    }
    let mut pieces = said.split(OPEN);
    let mut kept = format!("{thought}{}", pieces.next().unwrap_or_default());
    let mut calls = Vec::new();
    for piece in pieces {
        let (inner, after) = piece.split_once(CLOSE).unwrap_or((piece, ""));
        let is_cut_off = finish != Finish::Complete && !piece.contains(CLOSE);
        if is_quoted(inner, window) || !inner.trim_start().starts_with('{') {
            kept += &format!("{OPEN}{piece}");
            continue;
        }
        calls.push(if is_cut_off { Call::default() } else { tagged(inner) });
        kept += after;
    }
    (if calls.is_empty() { kept } else { kept.trim().to_owned() }, calls)
}

/// A reply that is nothing but calls to known tools: as JSON, fenced, or after Mistral's token.
fn bare(said: &str, window: &Window) -> Option<Vec<Call>> {
    let json =
        said.trim().trim_start_matches("[TOOL_CALLS]").trim_matches('`').trim_start_matches("json");
    let calls = match serde_json::from_str(json).ok()? {
        Value::Array(items) => items.iter().map(call).collect::<Option<_>>()?,
        single => vec![call(&single)?],
    };
    let known = |call: &Call| window.tools.iter().any(|tool| tool.name == call.name);
    (!calls.is_empty() && calls.iter().all(known) && !is_quoted(json, window)).then_some(calls)
}

/// A tag that holds broken JSON is still a call, so that the model is told what is wrong with it.
fn tagged(inner: &str) -> Call {
    let first = serde_json::Deserializer::from_str(inner).into_iter::<Value>().next();
    first.and_then(|value| call(&value.ok()?)).unwrap_or_else(|| {
        let name = inner.split_once("\"name\"").and_then(|(_, rest)| rest.split('"').nth(1));
        Call {
            name: name.unwrap_or_default().to_owned(),
            arguments: inner.trim().to_owned(),
            ..Call::default()
        }
    })
}

fn call(written: &Value) -> Option<Call> {
    let function = written.get("function").filter(|inner| inner.is_object()).unwrap_or(written);
    let arguments = function.get("arguments").or(function.get("parameters"));
    Some(Call {
        name: function["name"].as_str()?.to_owned(),
        arguments: arguments.map_or("{}".to_owned(), arguments_text),
        ..Call::default()
    })
}

/// A model that repeats a log line has not made the call that the line spells out.
fn is_quoted(written: &str, window: &Window) -> bool {
    let mut results = window.messages.iter().filter(|m| matches!(m.part(), Some(Part::Result(_))));
    results.any(|result| result.text().contains(written.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use cairn_context::Message;
    use cairn_session::ResultId;
    use cairn_tools::host;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    const CALL: &str = r#"{"name": "note", "arguments": {"text": "x"}}"#;

    fn window() -> Window {
        Window { tools: host::specs(), ..Window::default() }
    }

    fn calls(text: &str, window: &Window) -> Vec<(String, String)> {
        let (_, calls) = recover(text, window, Finish::Complete);
        calls.into_iter().map(|call| (call.name, call.arguments)).collect()
    }

    #[test]
    fn each_common_spelling_is_a_call() {
        for text in [
            format!("I will note it.\n<tool_call>\n{CALL}\n</tool_call>"),
            format!("<tool_call>{CALL}"),
            format!("```json\n{CALL}\n```"),
            format!("[TOOL_CALLS][{CALL}]"),
            format!("<think><tool_call>{CALL}</tool_call></think>{CALL}"),
            CALL.replace("arguments", "parameters"),
        ] {
            assert_eq!(
                calls(&text, &window()),
                [("note".into(), r#"{"text":"x"}"#.into())],
                "{text}"
            );
        }
    }

    #[test]
    fn prose_and_other_json_stay_text() {
        for text in ["Use a <tool_call> tag. ", r#"{"name": "checkout"}"#, "[]"] {
            assert_eq!(recover(text, &window(), Finish::Complete), (text.to_owned(), vec![]));
        }
    }

    #[test]
    fn a_call_quoted_from_a_result_is_not_made() {
        let mut window = window();
        let text = format!("ERROR <tool_call>{CALL}</tool_call>");
        let part = Part::Result(ResultId(1));
        window.messages.push(Message::Tool { part, call: "c".into(), text: text.clone() });
        assert_eq!(calls(&format!("The log says: {text}"), &window), []);
    }

    #[test]
    fn broken_json_in_a_tag_keeps_its_name_for_the_error() {
        let broken = r#"{"name": "note", "arguments": {text}}"#;
        assert_eq!(
            calls(&format!("{OPEN}{broken}{CLOSE}"), &window()),
            [("note".into(), broken.into())]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn written_calls_are_made_whole_and_one_that_is_cut_off_is_never_made(
            texts in prop::collection::vec(r#"[a{}"\\\né ]{0,9}"#, 1..4),
            prose in "[a-z .\n]{0,12}",
            cut in any::<prop::sample::Index>(),
        ) {
            let arguments = |text| serde_json::json!({"text": text}).to_string();
            let sent: Vec<_> = texts.iter().map(|text| ("note".to_owned(), arguments(text))).collect();
            let tag = |(_, arguments): &(String, String)| {
                format!(r#"{prose}{OPEN}{{"name": "note", "arguments": {arguments}}}{CLOSE}"#)
            };
            let (reply, window) = (sent.iter().map(tag).collect::<String>(), window());
            prop_assert_eq!(&calls(&reply, &window), &sent);

            let start = &reply[..reply.floor_char_boundary(cut.index(reply.len()))];
            let (_, made) = recover(start, &window, Finish::OutOfTokens);
            let named = made.iter().filter(|call| !call.name.is_empty()).count();
            prop_assert_eq!(named, start.matches(CLOSE).count());
        }
    }
}
