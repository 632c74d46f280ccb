use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// `time|level|service|message`
fn parts(line: &str) -> String {
    let written = Calendar::written_at("2024-04-01T00:00:00Z".parse().unwrap());
    let mut record = Record::default();
    Layout::learn(line, written).parse(line, &mut record, &mut Vec::new());
    let time = record.time.map(|time| time.to_string()).unwrap_or_default();
    let time = time.replace("2024-03-25T14:22:01Z", "T");
    format!("{time}|{:?}|{}|{}", record.level, record.service, record.message)
}

/// The record of a line, and its fields as `name=value`.
fn read(line: &str) -> (Record<'_>, Vec<String>) {
    let (mut record, mut fields) = (Record::default(), Vec::new());
    Layout::learn(line, Calendar::ANY).parse(line, &mut record, &mut fields);
    (record, fields.iter().map(|(name, value)| format!("{name}={value}")).collect())
}

fn instants() -> impl Strategy<Value = jiff::Timestamp> {
    (1_000_000_000..4_000_000_000_i64)
        .prop_map(|second| jiff::Timestamp::from_second(second).unwrap())
}

fn levels() -> impl Strategy<Value = (&'static str, Level)> {
    prop::sample::select(
        &[
            ("DEBUG", Level::Debug),
            ("INFO", Level::Info),
            ("WARN", Level::Warn),
            ("ERROR", Level::Error),
        ][..],
    )
}

/// Two plain words, which no header has, and then anything.
const MESSAGE: &str = "(paid|lost) (order|cart)( [!-~é日]{1,8}){0,5}";
/// The inside of quotes, escapes and all.
const QUOTED: &str = r#"x([a-z =\]é]|\\"|\\\\){0,12}x"#;

#[test]
fn every_kind_of_header_comes_off() {
    let cases = [
        ("2024-03-25 14:22:01 WARN [pool-1] com.shop.Cart - {}", "T|Warn|"),
        ("2024-03-25 14:22:01  INFO 7 --- [   main] c.s.cart.Cart    : {}", "T|Info|"),
        ("2024-03-25 14:22:01 ERROR [event handler] com.shop.Cart: {}", "T|Error|"),
        ("2024-03-25 14:22:01 - shop.cart - WARNING - {}", "T|Warn|"),
        ("2024-03-25 14:22:01 | ERROR    | cart:add:12 - {}", "T|Error|"),
        ("2024-03-25 14:22:01, Info          CART    {}", "T|Info|"),
        ("2024-03-25T14:22:01Z\twarn\tcart/add.go:12\t{}", "T|Warn|"),
        ("2024-03-25 07:22:01 PDT [123] FATAL:  {}", "T|Fatal|"),
        ("2024/03/25 14:22:01 [error] 29#29: *21 {}", "T|Error|"),
        ("[Mon Mar 25 14:22:01 2024] [ssl:warn] [pid 24:tid 14] {}", "T|Warn|"),
        ("[03.25 14:22:01] cart.exe - {}", "T|Unknown|"),
        ("03-25 14:22:01.000  1702  2395 W Cart: {}", "T|Warn|"),
        ("E0325 14:22:01.000000   19 cart.go:253] {}", "T|Error|"),
        ("20240325-14:22:01:0|Cart|3000|{}", "T|Unknown|"),
        ("1:M 25 Mar 2024 14:22:01.000 # {}", "T|Warn|"),
        ("17 node-4 disk status 1711376521 {}", "T|Unknown|"),
        ("Mar 25 14:22:01 web cart(pam)[77]: {}", "T|Unknown|cart"),
        ("- 1711376521 web Mar 25 06:22:01 web /usr/bin/cart[7]: {}", "T|Unknown|cart"),
        ("<11>1 2024-03-25T14:22:01Z web cart 7 - [a b=\"c\"] {}", "T|Error|cart"),
        ("ts=2024-03-25T14:22:01Z level=warn service=cart msg=\"{}\" id=4", "T|Warn|cart"),
        ("2024-03-25 14:22:01 INFO [shop.cart] {}", "T|Info|"),
        ("2024-03-25 14:22:01 ERROR. {}", "T|Error|"),
        ("2024-03-25 14:22:01|INFO.|{}", "T|Info|"),
        ("ts=2024-03-25T14:22:01Z level=[WARN] msg=\"{}\" id=4 \0", "T|Warn|"),
        ("WARNING:shop.cart:{}", "|Warn|"),
    ];
    for (layout, header) in cases {
        let line = layout.replace("{}", "item 4 is sold out");
        assert_eq!(parts(&line), format!("{header}|item 4 is sold out"), "{line}");
    }
}

#[test]
fn the_first_words_of_a_message_are_not_taken_for_a_header() {
    for message in
        ["config.yaml not found", "[Step 1] done", "java.io.IOException: closed", "3 left"]
    {
        assert_eq!(
            parts(&format!("2024-03-25 14:22:01 ERROR {message}")),
            format!("T|Error||{message}")
        );
    }
    assert_eq!(parts("2024-03-25 14:22:01 Got ERROR from db"), "T|Unknown||Got ERROR from db");
}

#[test]
fn an_impossible_time_costs_a_line_nothing_else() {
    for time in ["0000-00-00 00:00:00", "0001-01-01T00:00:00Z", "[2026-02-30 14:00:00.123]"] {
        assert_eq!(parts(&format!("{time} ERROR disk failed")), "|Error||disk failed");
    }
}

#[test]
fn pairs_without_a_level_are_an_error_if_their_status_is() {
    let level = |pairs: &str| read(&format!("ts=2024-03-25T14:22:01Z {pairs} msg=served")).0.level;
    let levels = ["status=503", "status=200", "status=503 level=info", "bytes=503"].map(level);
    assert_eq!(levels, [Level::Error, Level::Unknown, Level::Info, Level::Unknown]);
}

#[test]
fn an_access_line_is_its_request_and_status() {
    let line = r#"10.0.0.1 - - [25/Mar/2024:14:22:01 +0000] "GET /a HTTP/1.1" 502 13 "-" "curl/8""#;
    assert_eq!(parts(line), r#"T|Error||"GET /a HTTP/1.1" 502"#);
}

#[test]
fn columns_that_servers_often_add_get_their_names() {
    let access =
        r#"10.0.0.1 - - [25/Mar/2024:14:22:01 +0000] "GET /a HTTP/1.1" 200 13 "-" "curl/8""#;
    for added in [" 0.025 0.020", " \"-\" 0.025 0.020"] {
        let line = format!("{access}{added}");
        assert_eq!(read(&line).1[3..], ["request_time=0.025", "upstream_time=0.020"]);
    }
    let postgres = "2024-03-25 14:22:01 UTC [21] ann@shop ERROR:  no such row";
    assert_eq!(read(postgres).1, ["pid=21", "context=ann@shop"]);
}

#[test]
fn trace_ids_are_found_in_any_spelling() {
    let (trace, span) = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
    for ids in [
        format!("TraceID: {trace} SpanID: {span} paid"),
        format!("[cart,{trace},{span}] paid"),
        format!("paid parent_span_id=1111111111111111 trace_id={trace} span_id={span}"),
    ] {
        let (line, mut record) = (format!("2024-03-25 14:22:01 INFO {ids}"), Record::default());
        Layout::new(Calendar::ANY).parse(&line, &mut record, &mut Vec::new());
        let found = (record.trace.unwrap().0, record.span.unwrap().0);
        assert_eq!(format!("{:032x} {:016x}", found.0, found.1), format!("{trace} {span}"));
    }
}

#[test]
fn one_clear_date_settles_the_order_of_day_and_month() {
    let learn = |head| Layout::learn(head, Calendar::today());
    assert!(learn("01/02/2024 10:00:00 a\n").has_ambiguous_dates);
    let layout = learn("01/02/2024 10:00:00 a\n13/02/2024 10:00:00 b\n");
    assert!(!layout.has_ambiguous_dates);
    assert_eq!(
        layout.stamp("01/02/2024 10:00:00").unwrap().time.to_string(),
        "2024-02-01T10:00:00Z"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 2000, ..Default::default() })]

    #[test]
    fn the_message_of_any_line_is_a_part_of_it(
        line in r#"(2024-03-25 14:22:01|Mar 25 14:22:01 |<13>1? ?|1711376521|E0325 14:22:01)?(INFO|msg=|trace_id=|a\.B|200|[ \t]|[\[\]"\\:|=*#(,-]|é|日){0,24}"#
    ) {
        let mut record = Record::default();
        Layout::learn(&line, Calendar::ANY).parse(&line, &mut record, &mut Vec::new());
        prop_assert!(line.contains(record.message));
    }

    #[test]
    fn a_header_gives_back_what_was_put_in_it(
        time in instants(), (word, level) in levels(), message in MESSAGE, pid in 1..99_999_u32,
        layout in prop::sample::select(&[
            "{time} {level} {message}",
            "{time} {level} [pool-{pid}] com.shop.Cart - {message}",
            "{time}  {level} {pid} --- [   main] c.s.cart.Cart    : {message}",
            "[{time}] [{level}] {message}",
            "{time} - shop.cart - {level} - {message}",
            "{time} [{pid}] ann@shop {level}:  {message}",
            "{time}\t{level}\tcart/add.go:{pid}\t{message}",
        ][..]),
    ) {
        let line = layout.replace("{time}", &time.to_string()).replace("{level}", word);
        let line = line.replace("{pid}", &pid.to_string()).replace("{message}", &message);
        let record = read(&line).0;
        prop_assert_eq!((record.time, record.level, record.message), (Some(time.into()), level, &*message));
    }

    #[test]
    fn logfmt_gives_back_its_pairs_in_any_order(
        time in instants(), (word, level) in levels(), message in QUOTED,
        others in prop::collection::vec(("k[a-z._]{0,6}", QUOTED), 0..4), turn in 0..7_usize,
    ) {
        let mut pairs = vec![format!("ts={time}"), format!("level={word}"), format!("msg=\"{message}\"")];
        pairs.extend(others.iter().map(|(key, value)| format!("{key}=\"{value}\"")));
        let turn = turn % pairs.len();
        pairs.rotate_left(turn);
        let line = pairs.join(" ");
        let (record, fields) = read(&line);
        prop_assert_eq!((record.time, record.level, record.message), (Some(time.into()), level, &*message));
        prop_assert_eq!(fields.len(), others.len());
        for (key, value) in others {
            let pair = format!("{key}={value}");
            prop_assert!(fields.contains(&pair));
        }
    }

    #[test]
    fn syslog_gives_back_its_parts_in_both_forms(
        time in instants(), priority in 0..192_u8, host in "web-[0-9]{1,3}", program in "[a-z]{2,8}d",
        pid in 1..99_999_u32, message in MESSAGE, data in QUOTED,
    ) {
        let old = format!("<{priority}>{} {host} {program}[{pid}]: {message}", time.strftime("%b %e %T"));
        let new = format!("<{priority}>1 {time} {host} {program} {pid} - [id key=\"{data}\"] {message}");
        for line in [&old, &new] {
            let (record, fields) = read(line);
            prop_assert_eq!(record.level, Level::from_syslog(priority % 8));
            prop_assert_eq!((record.instance, record.service, record.message), (&*host, &*program, &*message));
            prop_assert_eq!(&fields[0], &format!("pid={pid}"));
        }
        let (record, fields) = read(&new);
        prop_assert_eq!((record.time, &fields[1]), (Some(time.into()), &format!("key={data}")));
    }

    #[test]
    fn an_access_line_gives_back_its_request_and_its_columns(
        time in instants(), client: std::net::Ipv4Addr, path in "/[a-z0-9/?=&%]{0,20}", status in 100..600_u16,
        bytes: u32, agent in QUOTED,
    ) {
        let request = format!("\"GET {path} HTTP/1.1\" {status}");
        let line = format!("{client} - - [{}] {request} {bytes} \"-\" \"{agent}\"", time.strftime("%d/%b/%Y:%T %z"));
        let (record, fields) = read(&line);
        prop_assert_eq!((record.time, record.message), (Some(time.into()), &*request));
        prop_assert_eq!(record.level == Level::Error, status >= 500);
        prop_assert_eq!(fields, [format!("client={client}"), format!("bytes={bytes}"), format!("user_agent={agent}")]);
    }
}
