use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::record::{Kind, Record, Span};

fn log(message: &str) -> Record<'_> {
    Record { message, ..Record::default() }
}

fn mine<'a>(records: impl IntoIterator<Item = Record<'a>>) -> Miner {
    let (mut miner, mut shapes) = (Miner::default(), Shapes::default());
    for record in records {
        shapes.add(&record);
    }
    miner.absorb(&shapes);
    miner
}

fn texts(miner: &Miner, grouping: Grouping) -> Vec<String> {
    miner.templates(grouping).all().iter().map(|template| template.text.clone()).collect()
}

fn templates<S: AsRef<str>>(messages: &[S]) -> Vec<String> {
    texts(&mine(messages.iter().map(|message| log(message.as_ref()))), Grouping::Normal)
}

/// A different word of letters for each number.
fn word(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'p')).collect()
}

#[test]
fn slots_have_types() {
    let sent = [
        "sent 18.2 KB to 10.0.0.1:80 in 12ms, status 200, id 7f3a9c /a/1 x2",
        "sent 3 B to db.shop.io in 1.5 s, status 503, id 00ab12 /b x2",
    ];
    assert_eq!(
        templates(&sent),
        ["sent <size> to <address> in <duration>, status <status>, id <id> <path> x2"]
    );
}

#[test]
fn names_become_a_slot_and_events_do_not() {
    let users =
        ["ann", "bo", "cy", "root"].map(|user| format!("password accepted for {user} today"));
    assert_eq!(templates(&users), ["password accepted for <text> today"]);
    let miner = mine(users.iter().map(|message| log(message)));
    assert_eq!(miner.templates(Grouping::Normal).words(ShapeId(1))[0].text, "bo");
    let events =
        ["started", "paused", "resumed", "stopped"].map(|event| format!("the machine {event}"));
    assert_eq!(templates(&events).len(), 4);
}

#[test]
fn a_failure_never_shares_a_template_with_a_success() {
    let mut messages: Vec<_> =
        (0..100).map(|n| format!("payment was {} status=ok", word(n))).collect();
    messages
        .extend(["payment was declined status=ok".into(), "payment was k status=failed".into()]);
    assert_eq!(templates(&messages).len(), 3);
    let levels =
        [Level::Info, Level::Debug, Level::Error].map(|level| Record { level, ..log("done") });
    assert_eq!(texts(&mine(levels), Grouping::Broad).len(), 2);
}

#[test]
fn a_statement_that_dumps_objects_has_one_template() {
    let dumps = [
        "[find][result: Trip(id=G1, stops=[a, b], note=No seats left)]",
        "[find][result: Trip(id=D22, stops=[], note=null)]",
    ];
    assert_eq!(templates(&dumps), ["[find][result: <object>]"]);
}

#[test]
fn operations_of_spans_stay_apart() {
    let names: Vec<_> = (0..200)
        .flat_map(|n| [format!("Cart.{}", word(n)), format!("shop.cart.{}", word(n + 10))])
        .collect();
    let spans = names.iter().map(|name| Record { kind: Kind::Span(Span::default()), ..log(name) });
    assert_eq!(texts(&mine(spans), Grouping::Normal).len(), 400);
}

#[test]
fn grouping_moves_between_broad_and_detailed() {
    let miner =
        mine(["cache was hit for /a", "cache was hit for /b", "cache was missed for /a"].map(log));
    let counts =
        [Grouping::Broad, Grouping::Normal, Grouping::Detailed].map(|g| texts(&miner, g).len());
    assert_eq!(counts, [1, 2, 3]);
}

#[test]
fn lines_that_never_repeat_keep_few_shapes_and_hide_no_error() {
    let lines: Vec<_> =
        (0..20_000).map(|n| format!("moved {} into the {} box", word(n), word(n * 7))).collect();
    let miner = mine(lines.iter().map(|line| log(line)).chain([log("disk is on fire")]));
    assert!(miner.shapes().len() < 2_000, "{}", miner.shapes().len());
    assert_eq!(
        texts(&miner, Grouping::Normal),
        ["moved <text> into the <text> box", "disk is on fire"]
    );
}

#[test]
fn values_keep_their_bytes_and_their_names() {
    let message = "version 0.15.Test split hdfs://h:9000/f:671+134 <*> error=signature_mismatch R(msg=No such order, n=2)";
    let mut values = Vec::new();
    Scanner::default().values(&log(message), |value| values.push((value.name, value.text)));
    let expected = [
        ("version", "0.15.Test"),
        ("path", "hdfs://h:9000/f:671+134"),
        ("error", "signature_mismatch"),
        ("msg", "No such order"),
        ("n", "2"),
    ];
    assert_eq!(values, expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 600, ..Default::default() })]

    #[test]
    fn any_messages_are_all_counted_and_their_values_are_in_them(
        messages in prop::collection::vec(r#"(ab|Cd|12|ms|HTTP/|://|\.\.|14:22:01|[ ="'\\:./,(){}\[\]é\u{a0}-]){0,20}"#, 1..6)
    ) {
        let miner = mine(messages.iter().map(|message| log(message)));
        for grouping in [Grouping::Broad, Grouping::Normal, Grouping::Detailed] {
            let counted: u64 = miner.templates(grouping).all().iter().map(|template| template.count).sum();
            prop_assert_eq!(counted, messages.len() as u64);
        }
        for message in &messages {
            Scanner::default().values(&log(message), |value| assert!(message.contains(value.text)));
        }
    }
}
