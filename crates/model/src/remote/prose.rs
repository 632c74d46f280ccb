//! Calls that a model wrote as plain text, as happens when the server's chat template does not
//! know tools.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::draft::{Finish, MAX_CALLS, arguments_text};
use cairn_context::{Part, Window};
use cairn_core::text;
use cairn_session::Call;

const OPEN: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";

const NAME_KEYS: [&str; 4] = ["name", "tool", "tool_name", "function"];
const ARGUMENT_KEYS: [&str; 4] = ["arguments", "parameters", "args", "input"];

static OBJECT_START: LazyLock<Regex> = LazyLock::new(|| {
    let keys = [NAME_KEYS, ARGUMENT_KEYS].concat().join("|");
    text::pattern(&format!(r#"^\{{\s*"(?:{keys}|type|id)"\s*:"#))
});
/// The name in a call whose JSON does not parse.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r#""(?:name|tool)"\s*:\s*"([^"]*)""#));
/// The tags, fences and list punctuation that are left at the ends of the text between calls.
static WRAPPING: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(
        r#"^(?:[\s,\]}]|```|</tool_call>)+|(?:[\s,\[]|```\w*|`|\[TOOL_CALLS\]|<tool_call>|\{\s*"tool_calls":)+$"#,
    )
});

/// The text without its calls, and the calls.
pub fn recover(text: &str, window: &Window, finish: Finish) -> (String, Vec<Call>) {
    // A call inside the model's reasoning was only considered.
    let mut from = text.rfind("</think>").map_or(0, |at| at + "</think>".len());
    let (mut kept, mut calls, mut kept_to) = (Vec::new(), Vec::new(), 0);
    while !window.tools.is_empty()
        && calls.len() <= MAX_CALLS
        && let Some(start) = next_object(text, from)
    {
        let (length, call) = read(&text[..start], &text[start..], window, finish);
        from = start + length;
        if let Some(call) = call.filter(|_| !is_quoted(&text[start..from], window)) {
            kept.push(&text[kept_to..start]);
            calls.push(call);
            kept_to = from;
        }
    }
    if calls.is_empty() {
        return (text.to_owned(), calls);
    }
    let sentences =
        kept.into_iter().chain([&text[kept_to..]]).map(|it| WRAPPING.replace_all(it, ""));
    (sentences.filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n"), calls)
}

/// Where the next object starts that is in a tag or opens as a call does.
fn next_object(text: &str, from: usize) -> Option<usize> {
    let mut braces = text[from..].match_indices('{').map(|(at, _)| from + at);
    braces.find(|&at| is_tagged(&text[..at]) || OBJECT_START.is_match(&text[at..]))
}

fn is_tagged(before: &str) -> bool {
    before.trim_end().ends_with(OPEN)
}

/// The length of the object that starts `rest`, and the call that it is, if it is one.
fn read(before: &str, rest: &str, window: &Window, finish: Finish) -> (usize, Option<Call>) {
    let is_tool = |name: &str| window.tools.iter().any(|tool| tool.name == name);
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
    if let Some(Ok(value)) = values.next() {
        let function = value.get("function").filter(|inner| inner.is_object()).unwrap_or(&value);
        let name = NAME_KEYS.iter().find_map(|key| function[key].as_str());
        let arguments = ARGUMENT_KEYS.iter().find_map(|key| function.get(key));
        // A call of an unknown tool is still made, so that the model is told which tools there are.
        let is_call = |name: &&str| match arguments {
            _ if is_tagged(before) => true,
            Some(_) => is_tool(name) || function["arguments"].is_object(),
            None => is_tool(name) && function.as_object().is_some_and(|fields| fields.len() == 1),
        };
        let arguments = arguments.map_or("{}".to_owned(), arguments_text);
        return (values.byte_offset(), name.filter(is_call).map(|name| call(name, arguments)));
    }
    // Broken JSON is a call too, so that the model is told what is wrong with it.
    let end = [CLOSE, "```"].iter().filter_map(|mark| rest.find(mark)).min();
    let written = &rest[..end.unwrap_or(rest.len())];
    let name = NAME.captures(written).and_then(|found| found.get(1)).map_or("", |it| it.as_str());
    let is_cut_off = finish != Finish::Complete && end.is_none();
    let broken = if is_cut_off { Call::default() } else { call(name, written.trim().to_owned()) };
    (written.len(), (is_tagged(before) || is_tool(name)).then_some(broken))
}

fn call(name: &str, arguments: String) -> Call {
    Call { name: name.to_owned(), arguments, ..Call::default() }
}

/// A model that quotes a log line, even reformatted, has not made the call that the line spells out.
fn is_quoted(written: &str, window: &Window) -> bool {
    let squeezed = |text: &str| text.replace(|c: char| c.is_whitespace() || c == '\\', "");
    let written = squeezed(written);
    let mut results = window.messages.iter().filter(|m| matches!(m.part(), Some(Part::Result(_))));
    results.any(|result| squeezed(result.text()).contains(&written))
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
            format!("I will note it. {CALL}"),
            format!("Next {{step}}:\n```json\n{CALL}\n```\nThen I conclude."),
            format!(r#"So: {{"tool_calls": [{{"type": "function", "function": {CALL}}}]}}"#),
            r#"Noting. {"tool": "note", "args": {"text": "x"}}"#.to_owned(),
        ] {
            assert_eq!(
                calls(&text, &window()),
                [("note".into(), r#"{"text":"x"}"#.into())],
                "{text}"
            );
        }
    }

    #[test]
    fn the_sentences_around_a_call_are_kept_without_its_fence() {
        let text = format!("I will note it.\n```json\n[{CALL}, {CALL}]\n```\nThat is all.");
        let (kept, calls) = recover(&text, &window(), Finish::Complete);
        assert_eq!((kept.as_str(), calls.len()), ("I will note it.\nThat is all.", 2));
    }

    #[test]
    fn prose_and_other_json_stay_text() {
        for text in [
            "Use a <tool_call> tag. ",
            r#"{"name": "checkout"}"#,
            r#"See {"name": "plan", "tier": 2}."#,
            "[]",
        ] {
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
        assert_eq!(calls(&format!("It holds {}", CALL.replace(' ', "\n")), &window), []);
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
            let ends = reply.match_indices(CLOSE).filter(|(end, _)| *end <= start.len());
            prop_assert_eq!(named, ends.count());
        }
    }
}
