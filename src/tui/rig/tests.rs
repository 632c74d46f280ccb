//! The screen as an operator meets it: keys in, frames and commands out.

use std::time::Duration;

use crossterm::event::{KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ratatui::style::Color;
use serde_json::json;

mod logs;

use super::sample::{SESSION, Script, edge};
use super::*;
use crate::tui::{Choice, Colors, Comparison, Home, Opening};
use cairn_core::facts::{Bar, Curve, Facts, Figure, Moment};
use cairn_session::Event as Happened;
use cairn_session::{
    Answer, Check, Checklist, ClearPolicy, Confidence, Ending, Evidence, Link, ResultId, Row,
    Speaker, Status, Suspect, Verdict,
};
use cairn_tools::exhibit::Offer;
use cairn_tools::telemetry::Query;
use cairn_tools::telemetry::browse::{Browse, Place};

const REFUSED: &str = "ERROR connect to <addr> refused";

/// Up to the result that shows the cause.
fn underway() -> Script {
    let mut script = Script::new("Checkout answers 504. Why?");
    script.plan(1);
    let facts = Facts { edges: vec![edge("gateway", "orders", 380)], ..Facts::default() };
    script.logs(
        "The gateway shows the symptom.",
        "gateway",
        "t1 ×380 ▁▁▁█▇█▇█ WARN upstream timed out | NEW",
        facts,
    );
    script.note("The gateway only relays: 38% of its calls to orders fail.");
    let check = |row, status| Check { row, status, detail: "r1 shows it".to_owned() };
    let checks = [
        (Row::WindowAnchored, Status::Met),
        (Row::PathClosed, Status::Met),
        (Row::OriginNamed, Status::Open),
    ];
    script.record(Happened::Assessed(Checklist(
        checks.map(|(row, status)| check(row, status)).into(),
    )));
    let onset = Moment {
        at: "2025-03-04T14:06:11Z".parse().unwrap(),
        service: "orders".to_owned(),
        text: "first refused connection".to_owned(),
        pointer: Some("f1:1204~k3x9a".to_owned()),
    };
    let points = (0..20)
        .map(|minute| (1_741_096_800.0 + 60.0 * f64::from(minute), f64::from(minute * minute)))
        .collect();
    let figures = vec![
        Figure::Curves(vec![Curve { name: "orders: errors".to_owned(), points }]),
        Figure::Timeline(vec![onset]),
    ];
    let line = format!("t1 ×412 ▁▁█▂▇▁▁▁ {REFUSED} | NEW since 14:06:11; first f1:1204~k3x9a");
    script.logs(
        "What does `orders` say itself?",
        "orders",
        &line,
        Facts { figures, ..Facts::default() },
    );
    script
}

fn concluded() -> Vec<Entry> {
    let mut script = underway();
    script.note("orders is refused by its database, 412 times from 14:06:11.");
    script.plan(3);
    let verdict = Verdict {
        symptom: "The gateway answers 504.".to_owned(),
        cause: "orders cannot connect to its database from 14:06:11.".to_owned(),
        confidence: Confidence::Probable,
        suspects: vec![Suspect::service("orders")],
        evidence: vec![Evidence { pointer: ResultId(2), quote: REFUSED.to_owned() }],
        chain: [("orders", "412 refused connections"), ("gateway", "380 of 1,000 requests fail")]
            .map(|(entity, finding)| Link {
                entity: entity.into(),
                finding: finding.into(),
                pointer: ResultId(2),
            })
            .into(),
        fix: Some("systemctl start postgresql".to_owned()),
        next: vec!["Find out why the database stopped.".to_owned()],
        gaps: vec!["metrics: none in the sources".to_owned()],
        ..Verdict::default()
    };
    script.step("", "conclude", Answer::Concluded(verdict));
    script.record(Happened::Ended { ending: Ending::Concluded, verdict: None });
    script.entries
}

impl Rig {
    fn live(entries: Vec<Entry>, activity: Activity, (width, height): (u16, u16)) -> Self {
        let mut rig = Self::start(width, height).unwrap();
        rig.run(entries, activity);
        rig.draw();
        rig
    }

    fn working() -> Self {
        Self::live(underway().entries, Activity::Thinking, (80, 24))
    }

    fn done(size: (u16, u16)) -> Self {
        Self::live(concluded(), Activity::Idle, size)
    }

    fn replay(entries: Vec<Entry>, running: bool, comparison: Option<Comparison>) -> Self {
        let mut rig = Self::start(80, 24).unwrap();
        rig.app.watch(SESSION.to_owned(), Source::Recording { entries, running, comparison });
        rig
    }

    fn sent(&mut self) -> Vec<Command> {
        std::iter::from_fn(|| self.commands.try_recv().ok()).collect()
    }

    fn control(&mut self, letter: char) {
        self.app.input(Event::Key(KeyEvent::new(KeyCode::Char(letter), KeyModifiers::CONTROL)));
    }

    #[track_caller]
    fn browsed(&mut self) -> (u64, Box<Browse>) {
        let Some(Request::Page { ticket, browse }) = self.app.requests.pop() else {
            panic!("the logs were not opened")
        };
        (ticket, browse)
    }

    #[track_caller]
    fn looked(&mut self) -> (u64, Query) {
        let Some(Request::View { ticket, query }) = self.app.requests.pop() else {
            panic!("nothing was looked at")
        };
        (ticket, query)
    }
}

#[test]
fn the_main_view_at_each_size() {
    let mut rig = Rig::working();
    rig.app.update(vec![Update::Text("It cannot reach its".to_owned())]);
    assert_snapshot!("working_80x24", rig.after(""));
    assert_snapshot!("verdict_80x24", Rig::done((80, 24)).after(""));
    assert_snapshot!("verdict_120x36", Rig::done((120, 36)).after(""));
    assert_snapshot!("verdict_200x50", Rig::done((200, 50)).after(""));
    assert_snapshot!("verdict_20x5", Rig::done((20, 5)).after(""));
}

#[test]
fn each_sheet() {
    for name in ["notes", "context", "map", "timeline", "verdict", "help"] {
        assert_snapshot!(name, Rig::done((80, 24)).after(&format!(":{name}\n")));
    }
    assert_snapshot!("charts", Rig::done((80, 24)).after("r2\n\t"));
}

#[test]
fn a_first_run_says_what_to_do_next_and_late_alerts_do_not_move_the_choice() {
    let choice = |name: &str| Choice {
        name: name.to_owned(),
        about: "The gateway answers 504".to_owned(),
        status: String::new(),
        opening: Opening::Demo(name.to_owned()),
    };
    let mut rig = Rig::start(80, 24).unwrap();
    rig.app.receive(Reply::Home(Home {
        model: "builtin".to_owned(),
        demos: vec![choice("gateway-timeout")],
        ..Home::default()
    }));
    assert_snapshot!("start", rig.after(""));
    rig.app.receive(Reply::Alerts(vec![choice("HighErrorRate")]));
    assert!(rig.after("\n").contains("HighErrorRate"));
    assert!(
        matches!(rig.app.requests.pop(), Some(Request::Open(Opening::Demo(name))) if name == "gateway-timeout")
    );
}

#[test]
fn a_newcomer_who_just_types_sends_a_hint_and_nothing_else() {
    let mut rig = Rig::working();
    let hint = "check pods next, quickly: is r1 / n1 wrong?";
    assert!(rig.after(&format!("{hint}\n")).contains("after this step"));
    assert_eq!(rig.sent(), [Command::Say(hint.to_owned())]);
}

#[test]
fn a_lone_letter_is_its_key_and_the_hint_bar_says_so() {
    let mut rig = Rig::working();
    assert!(rig.after("n").contains("enter notes"));
    assert!(rig.after("\n").contains("╭ Notes"));
    assert!(rig.after("⎋q").contains("enter quit"));
    rig.after("\n");
    assert!(matches!(rig.app.requests[..], [Request::Quit]) && rig.sent().is_empty());
}

#[test]
fn the_map_is_not_swayed_by_the_one_call_of_a_trace() {
    let mut script = underway();
    let one_call = cairn_core::facts::Edge { calls: 1, ..edge("gateway", "orders", 1) };
    script.logs("", "orders", "", Facts { edges: vec![one_call], ..Facts::default() });
    assert!(
        Rig::live(script.entries, Activity::Idle, (80, 24)).after("m\n").contains("38% failed")
    );
}

#[test]
fn a_cleared_result_opens_by_pointer_or_selection_and_costs_nothing() {
    let mut rig = Rig::done((80, 24));
    assert_snapshot!("result", rig.after("r2\n"));
    assert!(rig.after("⎋/<addr>\n\n").contains("2.4 KB, cleared after note n2"));
    assert!(rig.after("⎋⎋r9\n").contains("There is no r9: the last result so far is r2."));
    assert_eq!(rig.sent(), []);
}

#[test]
fn keys_steer_the_run() {
    let mut rig = Rig::working();
    assert!(rig.after(" ").contains("pausing"));
    rig.app.update(vec![Update::Activity(Activity::Paused)]);
    rig.after("→ ");
    rig.app.update(vec![Update::Activity(Activity::Thinking)]);
    rig.after("⎋↑pxuaone pod only\nc8k lazy\n");
    let result = ResultId(2);
    let expected = [
        Command::Pause,
        Command::Step,
        Command::Resume,
        Command::Interrupt,
        Command::Pin { result, pinned: true },
        Command::Clear(result),
        Command::Restore(result),
        Command::Note { text: "r2 one pod only".to_owned(), results: vec![result] },
        Command::Clearing { bytes: 8_000, policy: ClearPolicy::Lazy },
    ];
    assert_eq!(rig.sent(), expected);
}

#[test]
fn a_paste_of_several_lines_is_evidence_and_the_words_beside_it_are_a_hint() {
    let mut rig = Rig::working();
    rig.app.input(Event::Paste("first\r\n\x1b[31msecond\rthird".to_owned()));
    assert!(rig.after(" from the pod").contains("enter add as evidence"));
    rig.after("\n");
    let Some(Request::Add { offer, remark }) = rig.app.requests.pop() else { panic!("not added") };
    assert_eq!(offer, Offer::Paste("first\nsecond\nthird".to_owned()));
    assert_eq!((remark.as_deref(), rig.sent()), (Some("from the pod"), vec![]));
    rig.app.input(Event::Paste("x".repeat(70_000)));
    assert!(rig.after("").contains("The line holds 64 KB"));
}

#[test]
fn a_command_is_split_without_a_shell_and_a_replay_runs_none() {
    let mut rig = Rig::working();
    rig.after("!grep 'a | b' $HOME\n");
    let argv = ["grep", "a | b", "$HOME"].map(String::from).into();
    assert!(
        matches!(rig.app.requests.pop(), Some(Request::Add { offer, .. }) if offer == Offer::Command(argv))
    );
    assert!(rig.after("!ps | head\n").contains("No shell runs this"));
    let mut replay = Rig::replay(concluded(), false, None);
    assert!(replay.after("!true\n").contains("Only a running session takes evidence"));
    assert!(rig.app.requests.is_empty() && replay.app.requests.is_empty());
}

#[test]
fn a_verdict_taller_than_the_screen_shows_its_start_and_scrolls_to_its_end() {
    let mut script = underway();
    let verdict = Verdict {
        cause: "The disk is full. ".repeat(90),
        next: vec!["Add a volume.".to_owned()],
        ..Verdict::default()
    };
    script.step("", "conclude", Answer::Concluded(verdict));
    script.record(Happened::Ended { ending: Ending::Concluded, verdict: None });
    let mut rig = Rig::live(script.entries, Activity::Idle, (80, 24));
    let frame = rig.after("");
    assert!(frame.contains("Verdict") && frame.contains("pgdn: more"), "{frame}");
    assert!(rig.after("⇟").contains("Add a volume."));
}

#[test]
fn help_has_the_keys_that_work_here_whole_on_one_screen() {
    for (keys, expected) in [
        ("", "Open the logs"),
        ("/orders\n", "The next match"),
        ("r2\n", "$PAGER"),
        ("l\n", "Hide or show spans"),
    ] {
        for mut rig in [Rig::done((80, 24)), Rig::replay(concluded(), true, None)] {
            if keys == "l\n" && !rig.app.watch.is_live() {
                continue;
            }
            let frame = rig.after(&format!("{keys}?"));
            assert!(frame.contains(expected) && !frame.contains(['┃', '…']), "{frame}");
        }
    }
}

#[test]
fn only_the_whole_word_approves_a_call() {
    let mut rig = Rig::working();
    let arguments = json!({"pod": "orders-0\u{202e}"}).to_string();
    rig.app.update(vec![Update::Activity(Activity::Asking {
        tool: "restart_pod".to_owned(),
        arguments,
    })]);
    assert_snapshot!("approval", rig.after(""));
    rig.after("\ny\nyes\n ⎋\tdo not approve\n");
    assert_eq!(rig.sent(), []);
    assert!(rig.after("approve\n").contains("Investigation"));
    assert_eq!(rig.sent(), [Command::Approve(true)]);
}

#[test]
fn ctrl_c_quits_only_twice_in_a_row() {
    let mut rig = Rig::working();
    rig.control('c');
    rig.after("x");
    rig.control('c');
    assert!(rig.app.requests.is_empty());
    rig.control('c');
    assert!(matches!(rig.app.requests[..], [Request::Quit]));
}

#[test]
fn a_template_leads_to_its_values_its_records_and_a_waterfall() {
    let mut rig = Rig::done((80, 24));
    rig.after("r2\n↓\n");
    assert_eq!(rig.looked().1, Query::parse("log_patterns", r#"{"template": "t1"}"#).unwrap());
    rig.after("L");
    assert_eq!(rig.browsed().1.filter.template.as_deref(), Some("t1"));
    rig.after("⎋⎋→\n");
    let (ticket, browse) = rig.browsed();
    assert_eq!(browse.place, Place::Record("f1:1204~k3x9a".parse().unwrap(), None));
    // A pointer that the logs do not have may be a document's.
    rig.app.receive(Reply::Page { ticket, browse, page: Err("gone".to_owned()) });
    let (ticket, query) = rig.looked();
    assert_eq!(
        query,
        Query::parse("records", r#"{"pointer": "f1:1204~k3x9a", "around": 10}"#).unwrap()
    );
    let body = Body::new("refused trace=4bf92f3577b34da6".to_owned());
    rig.app.receive(Reply::Read { ticket, body, facts: Some(Box::default()) });
    rig.after("\n");
    let (ticket, query) = rig.looked();
    assert_eq!(query, Query::parse("trace", r#"{"id": "4bf92f3577b34da6"}"#).unwrap());
    let bar = |depth, service: &str, start_ms, duration_ms| {
        let (service, name) = (service.to_owned(), "GET /cart".to_owned());
        Bar {
            depth,
            service,
            name,
            start_ms,
            duration_ms,
            count: 1,
            failed: duration_ms > 99.0,
            pointer: String::new(),
        }
    };
    let bars = vec![
        bar(0, "gateway", 0.0, 900.0),
        bar(1, "search", 10.0, 80.0),
        bar(1, "orders", 100.0, 790.0),
    ];
    let facts = Facts { figures: vec![Figure::Waterfall(bars)], ..Facts::default() };
    rig.app.receive(Reply::Read { ticket, body: Body::default(), facts: Some(Box::new(facts)) });
    assert_snapshot!("waterfall", rig.after(""));
}

#[test]
fn a_click_on_a_pointer_opens_its_result() {
    let mut rig = Rig::done((80, 24));
    let row = rig.after("").lines().position(|line| line.contains("┃ r2")).unwrap() as u16;
    let kind = MouseEventKind::Down(MouseButton::Left);
    rig.app.input(Event::Mouse(MouseEvent { kind, column: 4, row, modifiers: KeyModifiers::NONE }));
    assert!(rig.after("").contains("r2 log_patterns(service=orders)"));
}

#[test]
fn the_inspector_shows_an_earlier_request_word_for_word() {
    let mut rig = Rig::done((120, 36));
    let frame = rig.after(":context 3\n");
    assert!(frame.contains("the model has not seen it yet"), "{frame}");
    assert!(rig.after("/result r1\n\n").contains("[r1] log_patterns: all 9,400 records"));
    assert!(rig.after("⎋→").contains("marker r1"));
}

#[test]
fn a_replay_ends_on_the_last_live_frame_however_it_gets_there() {
    // The input line and the hints differ; all above them is the session.
    let session = |frame: String| frame.lines().take(22).collect::<Vec<_>>().join("\n");
    let mut live = Rig::done((80, 24));
    let mut replay = Rig::replay(concluded(), false, None);
    replay.after("→→→]←[←");
    replay.after(" +");
    while replay.app.watch.is_moving() {
        replay.app.tick(Duration::from_millis(100));
    }
    assert_eq!(session(replay.after("")), session(live.after("")));
    assert_eq!(replay.app.watch.story, live.app.watch.story);
}

#[test]
fn a_replay_jumps_between_clears_and_forks_where_it_stands() {
    let mut rig = Rig::replay(concluded(), false, None);
    assert!(rig.after("]]").contains("cleared r2"));
    assert_snapshot!("replay", rig.after("["));
    rig.after("f8k local\n");
    let fork = Opening::Fork {
        session: SESSION.to_owned(),
        steps: 3,
        clear_bytes: Some(8_000),
        model: Some("local".to_owned()),
    };
    assert!(matches!(rig.app.requests.pop(), Some(Request::Open(opening)) if opening == fork));
}

#[test]
fn a_replay_of_a_running_session_follows_it() {
    let mut entries = concluded();
    let later = entries.split_off(underway().entries.len());
    let mut rig = Rig::replay(entries, true, None);
    assert!(rig.after("").contains("following"));
    rig.app.update(later.into_iter().map(Update::Recorded).collect());
    assert!(rig.after("").contains("Verdict  orders"));
}

#[test]
fn a_comparison_keeps_both_arms_in_step_and_ends_in_plain_words() {
    let mut entries = concluded();
    entries.retain(|entry| !matches!(entry.event, Happened::Cleared(_)));
    let mut rig = Rig::replay(
        concluded(),
        false,
        Some(Comparison {
            entries,
            summary: "Both agree.".to_owned(),
            scorecard: "outcome: pass".to_owned(),
            speed: 1.0,
        }),
    );
    assert_snapshot!("comparison", rig.after("]"));
    assert!(rig.after(">").contains("Both agree."));
    assert!(rig.after("\t").contains("outcome: pass"));
    rig.control('d');
    assert!(matches!(rig.app.requests[..], [Request::Quit]));
}

#[test]
fn an_idle_screen_asks_for_no_frame() {
    let mut rig = Rig::done((80, 24));
    rig.app.input(Event::Mouse(MouseEvent {
        kind: MouseEventKind::Moved,
        column: 9,
        row: 9,
        modifiers: KeyModifiers::NONE,
    }));
    assert!(!rig.app.dirty && !rig.app.watch.is_moving());
}

fn hostile() -> Vec<Entry> {
    let text =
        format!("\x1b[2J\x1b]0;title\x07日本語 <script>\u{202e}\t\r{}end", "line\n".repeat(200));
    let mut script = Script::new(&text);
    script.logs(
        &text,
        &text,
        &text,
        Facts { edges: vec![edge(&text, "a", 1), edge("a", &text, 0)], ..Facts::default() },
    );
    script.record(Happened::Said { by: Speaker::Operator, text: text.clone() });
    script.note(&text);
    script.entries
}

#[test]
fn hostile_text_leaves_the_frame_intact() {
    for keys in ["", "↑g", "r1\n\t\t", "n1\n", ":map\n", ":context\n"] {
        let frame = Rig::live(hostile(), Activity::Idle, (80, 24)).after(keys);
        assert!(
            !frame.contains(['\x1b', '\x07', '\r', '\t', '\u{202e}']) && !frame.contains("[2J"),
            "{frame}"
        );
        let framed = frame.lines().skip(2).take(20);
        assert!(
            framed.into_iter().all(|line| line.ends_with(['│', '┃', '╮', '╯', '┤'])),
            "{frame}"
        );
    }
}

#[test]
fn plain_terminals_get_only_what_they_can_show() {
    for keys in ["↑", "r2\n", "r2\n\t", ":map\n", ":timeline\n", ":context\n", ":verdict\n"] {
        let mut rig = Rig::start(120, 36).unwrap();
        rig.app = App::new(
            Themes::default().load("dark").unwrap(),
            Display { colors: Colors::None, ascii: true },
        );
        rig.run(concluded(), Activity::Idle);
        let frame =
            rig.after(keys).replace("Why?", "").replace("itself?", "").replace("? help", "");
        assert!(frame.is_ascii() && !frame.contains('?'), "{frame}");
        let cells = &rig.terminal.backend().buffer().content;
        assert!(cells.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
    }
}

#[test]
fn a_long_session_and_a_long_result_are_reached_at_both_ends() {
    let mut rig = Rig::long_session(1_500, 80, 24).unwrap();
    rig.notice();
    assert!(rig.after("").contains("The server is busy"));
    assert!(rig.after("↑g").contains("› Why is the site slow?"));
    rig.open_result((0..100_000).map(|n| format!("line {n}\n")).collect());
    assert!(rig.after("G").contains("100,000 / 100,000"));
    assert!(rig.after("/LINE 70000\n").contains("▌line 70000"));
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_keys_at_any_size_still_lead_back_to_the_hints(
        replay: bool,
        rounds in prop::collection::vec((0..100_u16, 0..28_u16, "[↑↓←→⇞⇟⎋\n\t imntvgGeEwyLfsa;?/:r12\\[\\]<>]{1,6}"), 5),
    ) {
        let mut rig = if replay { Rig::replay(concluded(), true, None) } else { Rig::live(hostile(), Activity::Thinking, (20, 5)) };
        for (width, height, keys) in rounds {
            rig.terminal.backend_mut().resize(width, height);
            rig.after(&keys);
        }
        rig.terminal.backend_mut().resize(80, 24);
        rig.keys(&"⎋".repeat(32));
        let frame = rig.after("");
        prop_assert!(frame.contains("Investigation") && frame.contains("? help"), "{}", frame);
    }
}
