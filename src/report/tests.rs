use std::sync::Arc;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulldown_cmark::{Event as Markup, Options, Parser};

use super::*;
use cairn_core::facts::{Bar, Curve, Edge, Facts, Figure, Moment};
use cairn_session::{
    Answer, Call, Ending, Event, Evidence, Note, NoteId, Origin, Suspect, Task, ToolResult, Turn,
    Verdict,
};

const HOSTILE: &str = "</pre></svg><script>alert(1)</script>\x1b[2J ![x](http://evil.test/x) `` | \
                       \"onload=\"x\n\n# Forged\n\n- item";

/// A session in which every string that comes from outside is `words`.
fn session(words: &str) -> Vec<Entry> {
    let (s, id, at) = (|| words.to_owned(), ResultId(1), Timestamp::UNIX_EPOCH);
    let edge = |caller, callee| Edge { caller, callee, troubled: true, ..Edge::default() };
    let bar = Bar {
        depth: 99,
        service: s(),
        name: s(),
        start_ms: 0.0,
        duration_ms: 0.0,
        count: 2,
        failed: true,
        pointer: s(),
    };
    let facts = Facts {
        headline: s(),
        edges: vec![edge(s(), "b".into()), edge("b".into(), s())],
        figures: vec![
            Figure::Curves(vec![Curve { name: s(), points: vec![(0.0, 0.0)] }]),
            Figure::Waterfall(vec![bar]),
            Figure::Timeline(vec![Moment { at, service: s(), text: s(), pointer: None }]),
        ],
        ..Facts::default()
    };
    let result = ToolResult {
        id,
        label: s(),
        origin: Origin::Telemetry,
        shown: s(),
        spilled: None,
        summarized: false,
        facts,
    };
    let verdict = Verdict {
        symptom: s(),
        cause: s(),
        suspects: vec![Suspect { service: s(), object: Some(format!("Kind/{}-1", s())) }],
        chain: vec![cairn_session::Link { entity: s(), finding: s(), pointer: id }],
        fix: Some(s()),
        evidence: vec![Evidence { pointer: id, quote: s() }],
        gaps: vec![s()],
        next: vec![s()],
        ..Verdict::default()
    };
    let events = [
        Event::Started(Box::new(Task { question: s(), sources: vec![s()], ..Task::default() })),
        Event::Replied(Turn { calls: vec![Call::default()], ..Turn::default() }),
        Event::Answered { call: String::new(), answer: Answer::Result(Arc::new(result)) },
        Event::Noted(Note { id: NoteId(1), text: s(), results: vec![id], supersedes: None }),
        Event::Ended { ending: Ending::Failed(s()), verdict: Some(verdict) },
    ];
    events.map(|event| Entry { at, event }).into()
}

/// Everything in a Markdown document but its words.
fn structure(markdown: &str) -> Vec<String> {
    let markup = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let kept = markup.filter(|event| !matches!(event, Markup::Text(_) | Markup::Code(_)));
    kept.map(|event| format!("{event:?}")).collect()
}

#[test]
fn hostile_text_adds_no_markup_to_either_report() {
    let (tame, hostile) = (session("a"), session(&(HOSTILE.to_owned() + &"\n".repeat(200))));
    let text = markdown("s", &hostile);
    assert_eq!(structure(&text), structure(&markdown("s", &tame)));
    assert_eq!(text.lines().count(), markdown("s", &tame).lines().count());

    let page = html("s", &hostile);
    for sign in ['<', '>', '"'] {
        assert_eq!(page.matches(sign).count(), html("s", &tame).matches(sign).count());
    }
    assert!(page.contains("&lt;script&gt;alert(1)"));
    assert!(!page.contains('\x1b') && !text.contains('\x1b'));
}

#[test]
fn flat_curves_empty_spans_and_cycles_are_drawn_with_finite_numbers() {
    let page = html("s", &session("a"));
    assert_eq!(page.matches("<svg").count(), 4);
    assert!(!page.contains("NaN") && !page.contains("inf\""));
}

#[test]
fn a_session_without_a_verdict_says_so() {
    let text = markdown("s", &session("a")[..1]);
    assert!(text.contains("there is no verdict yet") && text.contains("cut off"), "{text}");
}

#[test]
fn what_is_no_markup_where_it_stands_is_left_readable() {
    let line = "SELECT * FROM t WHERE a < $1 | see [x] #4 at f3:72~pwk7b & <path>";
    assert_eq!(markdown::escape(line), line.replace("<path>", "`<path>`"));
    let text = markdown("s", &session("Logs: one.\n> t1 <id> | NEW"));
    assert!(text.contains("- **n1** on r1 · Logs: one.\n  - `t1 <id> | NEW`\n"), "{text}");
}

#[test]
fn one_failed_trace_does_not_replace_the_measure_of_many_calls() {
    let mut entries = session("a");
    let Event::Answered { answer: Answer::Result(result), .. } = &mut entries[2].event else {
        unreachable!()
    };
    let (caller, callee) = ("a".to_owned(), "b".to_owned());
    let one = Edge { caller, callee, calls: 1, errors: 1, median_ms: 1.0, troubled: true };
    Arc::make_mut(result).facts.edges = vec![Edge { calls: 100, errors: 31, ..one.clone() }, one];
    assert!(html("s", &entries).contains("31% fail"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn escaped_text_renders_as_itself(words in "([!-@\\[-b{-~ ]|<a>|[*\\[\\] ]){1,12}") {
        let item = format!("- {}", markdown::escape(&words));
        let mut rendered = String::new();
        for event in Parser::new_ext(&item, Options::ENABLE_STRIKETHROUGH).skip(2) {
            match event {
                Markup::Text(text) | Markup::Code(text) => rendered += &text,
                other => prop_assert!(matches!(other, Markup::End(_)), "{other:?}"),
            }
        }
        prop_assert_eq!(rendered, cairn_core::text::one_line(&words, 99));
    }
}
