//! What is hidden, what is left alone, and what comes back.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn redactor(personal: bool) -> Redactor {
    Redactor::new(b"salt".to_vec(), Keys::default(), personal)
}

/// With each placeholder cut down to its kind.
fn shape(text: &str, personal: bool) -> String {
    let redacted = redactor(personal).redact(text);
    pattern(r"\[([a-z]+)#[0-9a-f]{8}\]").replace_all(&redacted, "[$1]").into_owned()
}

const NAMED: [&str; 27] = [
    "login failed password=$ user=bob",
    "DB_PASSWORD=$",
    "password: $",
    "GET /login?user=a&passwd=$&next=/",
    "Server=db;Pwd=$;Database=x",
    "User(name=bob, password=$)",
    "password => '$'",
    r#"{"password":"$","user":"bob"}"#,
    r#"{"log":"{\"apiKey\": \"$\"}"}"#,
    r#"{"name":"DB_PASSWORD","value":"$"}"#,
    r#"{"key":"auth.token","value":{"stringValue":"$"}}"#,
    r#"{"Authorization":["Bearer $"]}"#,
    r#""authorization": "Bearer $", "x": 1"#,
    "- name: API_TOKEN\n  value: $\n",
    "Authorization: Basic $",
    "sent Bearer $ to auth",
    "x-api-key: $",
    "AWS_SECRET_ACCESS_KEY=$",
    "the password is $.",
    "mysql --password $ -h db",
    "curl -s -u admin:$ http://db",
    "postgres://app:$@db:5432/shop",
    "redis://:$@cache",
    "app:$@tcp(db:3306)/shop",
    "<password>$</password>",
    "redirect=%2F%3Ftoken%3D$%26a",
    "    rare client_secret=$ | ×1 of 5,000",
];

#[test]
fn a_named_credential_is_hidden_and_nothing_around_it() {
    for form in NAMED {
        assert_eq!(shape(&form.replace('$', "hunter2xyz"), false), form.replace('$', "[secret]"));
    }
}

/// The entries of a table in `fixtures`, whose first paragraph explains it.
fn entries(table: &str) -> impl Iterator<Item = &str> {
    table.trim_end().split("\n\n").skip(1)
}

/// The ways in which a document gets into a log: as it is, with CRLF, behind a prefix of varying
/// width, a line in each JSON record, and whole in one JSON string.
fn as_logged(document: &str) -> [String; 5] {
    let each = |write: &dyn Fn(usize, &str) -> String| {
        document.lines().enumerate().map(|(n, line)| write(n, line) + "\n").collect()
    };
    [
        document.to_owned(),
        each(&|_, line| format!("{line}\r")),
        each(&|n, line| format!("2026-01-05T14:06:11.{}Z INFO [main] - {line}", 10 << n)),
        each(&|_, line| serde_json::json!({"log": format!("{line}\n"), "n": 1}).to_string()),
        serde_json::json!({"level": "info", "dump": document, "n": 1}).to_string(),
    ]
}

#[test]
fn every_spelling_is_hidden_however_it_was_logged() {
    let mut faults = Vec::new();
    for spelling in entries(include_str!("../fixtures/spellings.txt")) {
        let document = spelling.replace('§', "qzq17xqzq").replace('¶', "qzqword");
        for (form, text) in as_logged(&document).into_iter().enumerate() {
            let redacted = redactor(false).redact(&text);
            let is_json = |line| serde_json::from_str::<Value>(line).is_ok();
            let is_sound = !redacted.contains("qzq")
                && redacted.lines().count() == text.lines().count()
                && (form < 3 || redacted.lines().all(is_json))
                && redactor(false).redact(&redacted) == redacted;
            faults.extend((!is_sound).then_some(redacted));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n====\n"));
}

#[test]
fn every_harmless_text_stays_however_it_was_logged() {
    let texts = entries(include_str!("../fixtures/harmless.txt")).flat_map(as_logged);
    let changed =
        texts.filter_map(|text| Some(redactor(false).redact(&text)).filter(|it| *it != text));
    let changed: Vec<_> = changed.collect();
    assert!(changed.is_empty(), "{}", changed.join("\n====\n"));
}

#[test]
fn a_secret_s_host_name_stays_readable_outside_the_secret() {
    let mut secrets = SourceSecrets::default();
    let object = "kind: Secret\nstringData:\n  host: orders-db\n  pin: swordfish\n  a: x7k2p9q\n";
    let mut scan = Scan::default();
    scan.read(object.as_bytes()).unwrap();
    secrets.add(&scan);
    assert_eq!(
        secrets.mask("orders-db refused x7k2p9q; pin=swordfish; a swordfish"),
        "orders-db refused <redacted>; pin=<redacted>; a swordfish"
    );
}

#[test]
fn a_quote_that_cuts_into_a_credential_still_stands_in_the_redacted_body() {
    let (body, mut redactor) = ("login password=swordfish failed", redactor(false));
    let redacted = redactor.redact(body);
    for quote in ["login password=sw", "fish failed", "failed"] {
        let quote = redactor.redact_quote(body, quote);
        assert!(redacted.contains(&quote), "{quote}");
    }
}

#[test]
fn a_file_is_redacted_across_its_blocks() {
    let padding = "x".repeat((1 << 20) - "\n- name: DB_PASSWORD".len());
    let file = format!("{padding}\n- name: DB_PASSWORD\n  value: swordfish\n");
    let mut copy = Vec::new();
    redactor(false).redact_file(file.as_bytes(), &mut copy).unwrap();
    let copy = String::from_utf8(copy).unwrap();
    assert!(PLACEHOLDER.replace(&copy, "swordfish") == file && copy != file);
}

#[test]
fn a_table_s_credential_columns_are_hidden_in_every_block() {
    let padding = "x".repeat(1 << 20);
    let table = format!("note,token,password\r\n{padding},7,\r\n\"a, b\",512,\"sword, fish\"\r\n");
    let mut copy = Vec::new();
    redactor(false).redact_file(table.as_bytes(), &mut copy).unwrap();
    let copy = String::from_utf8(copy).unwrap();
    assert!(PLACEHOLDER.replace(&copy, "sword, fish") == table && copy != table);
}

#[test]
fn an_awkward_password_is_hidden_whole() {
    assert_eq!(shape("password=p@ss&w0rd!,x failed", false), "password=[secret] failed");
    assert_eq!(shape(r#"password="two \"quoted\" words" ok"#, false), r#"password="[secret]" ok"#);
    assert_eq!(shape("amqp://app:p@ss:1@mq/", false), "amqp://app:[secret]@mq/");
    assert_eq!(
        shape("amqp://app:hunt… http://mq:56…", false),
        "amqp://app:[secret]… http://mq:56…"
    );
    assert_eq!(shape("Cookie: a=1; sid=xyz done", false), "Cookie: [secret] done");
}

#[test]
fn a_token_is_known_by_its_shape_also_when_cut_short() {
    for start in ["AKIA", "ghp_", "xoxb-", "sk-", "sk-ant-", "glsa_", "sk_live_", "eyJhbGciOiJI."] {
        assert_eq!(shape(&format!("got {start}ABCD1234EFGH… here"), false), "got [secret]… here");
        assert_eq!(shape(&format!(r"a\n{start}ABCD1234EFGH"), false), r"a\n[secret]");
    }
}

#[test]
fn a_private_key_is_hidden_whole_cut_or_line_by_line() {
    let line = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj";
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
    assert_eq!(
        shape(&format!("{begin}\n{line}\nAb==\n{end}"), false),
        format!("{begin}\n[secret]\n[secret]\n{end}")
    );
    assert_eq!(shape(&format!(r"{begin}\nMIIE…"), false), format!(r"{begin}\n[secret]…"));
    assert_eq!(
        shape("MzEfYyjiWA4R4/M2bS1GB4t7NXp98C3SC6dVMvDuictGeurT8jNbvJZHtCSuYEvu", false),
        "[random]"
    );
}

#[test]
fn every_value_of_a_secret_slot_in_a_stored_view_is_hidden() {
    let view = "t1 ×5 login password=<id>\n    host=db; password: $ (3), $ (2), 1 more; port: 80 (4), 81 (1)\n\
                t2 ×9 the password is <id> for <id>\n    new is=$ | ×1 of 9; at 14:06\n    is: many values, like $; for=bob\n\
                t3 ×9 the state is <id>\n    is: up (8), down (1)";
    assert_eq!(shape(&view.replace('$', "swordfish"), false), view.replace('$', "[secret]"));
}

#[test]
fn what_a_diagnosis_needs_is_left_alone() {
    for text in [
        "invalid token: expired",
        "failed to read secret: connection refused",
        "Access denied for user 'app' (using password: YES)",
        "password authentication failed for user app",
        r#"secret "db-creds-v2" not found"#,
        "password=null token=*** max_tokens=4096 error=signature_mismatch",
        "t3 ×9 ERROR auth: upstream refused; dial auth:8080",
        "gateway → auth | 1,000 calls",
        "    auth: /api/v1/login | at +1 ms; 3 ms\n    ts-token: TokenController.issueToken",
        "t2 ×4 ERROR auth: db-0.pool unreachable",
        "ERROR auth: 503s from the pool",
        "trace 4bf92f3577b34da6a3ce929d0e0e4736 f1:1204~k3x9a task-runner-7d9f8b6c5d4e3f2a",
        "org.acme.AbstractAutowireCapableBeanFactory2 /api/v1/orderOtherService/orderOther/refresh",
        r#"{"nextPageToken":"abc123def"}"#,
        "http://db:5432/a@b at 14:06:11.120 +0000, 1675080956123 ms, 127.0.0.1, v1.2.3",
    ] {
        assert_eq!(shape(text, true), text);
    }
}

#[test]
fn personal_data_is_hidden_only_by_the_switch() {
    let text = r#"ann@example.com from 203.0.113.9:443 and 2001:db8::7, +44 20 7946 0958, card 4111 1111 1111 1111, 078-05-1120, "fullName":"Ann Lee""#;
    assert_eq!(shape(text, false), text);
    let hidden = r#"[email] from [ip]:443 and [ip], [phone], card [account], [account], "fullName":"[person]""#;
    assert_eq!(shape(text, true), hidden);
}

#[test]
fn a_placeholder_depends_on_the_value_and_the_salt_alone() {
    let of = |salt: &str, text| Redactor::new(salt.into(), Keys::default(), true).redact(text);
    assert!(of("a", "x@y.org, ann@example.com").ends_with(&of("a", "ann@example.com")));
    assert_ne!(of("a", "ann@example.com"), of("b", "ann@example.com"));
}

#[test]
fn a_value_seen_once_is_hidden_apart_from_its_name() {
    let mut redactor = redactor(false);
    redactor.learn("password=hunter2xyz");
    let redacted = redactor.redact("tried hunter2xyz, then hunter2x…");
    assert!(!redacted.contains("hunter"), "{redacted}");
}

#[test]
fn a_common_word_as_password_is_hidden_and_restored_only_beside_its_name() {
    let mut redactor = redactor(false);
    let redacted = redactor.redact("password=postgres");
    let placeholder = redacted.trim_start_matches("password=");
    assert_eq!(redactor.redact("postgres is down"), "postgres is down");
    assert_eq!(redactor.restore(&redacted, Reader::Local), "password=postgres");
    assert_eq!(redactor.restore(placeholder, Reader::Local), placeholder);
}

#[test]
fn another_program_gets_personal_data_back_but_no_credential() {
    let mut redactor = redactor(true);
    let redacted = redactor.redact("ann@example.com token=abc123xyz");
    assert!(
        redactor.restore(&redacted, Reader::External).starts_with("ann@example.com token=[secret#")
    );
}

#[test]
fn no_page_starts_where_it_would_show_part_of_a_credential() {
    for form in NAMED {
        let body = format!("{}\n{}\n", "é".repeat(100), form.replace('$', "QQQ7QQQQ"));
        for offset in 195..body.len() {
            let page = &body[safe_start(&body, offset)..];
            assert!(!redactor(false).redact(page).contains('Q'), "{page}");
        }
        assert_eq!([safe_start(&body, 20), safe_start(&body, body.len())], [20, body.len()]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn restoring_and_redacting_again_shows_no_more_than_before(
        pieces in prop::collection::vec(
            prop::sample::select(vec![
                "password", "token", "=", ": ", " ", "\"", "'", "\\", "\n", "é", "…", "[", "Bearer ",
                "://a:", "@", "x1y2z3", "word", "a@b.org", "10.1.2.3", " (3)", ", ",
            ]),
            0..14,
        ),
        offset in 0..80_usize,
    ) {
        let text = pieces.concat();
        let mut redactor = redactor(true);
        let redacted = redactor.redact(&text);
        let again = redactor.redact(&redactor.restore(&redacted, Reader::Local));
        prop_assert!(again.matches("x1y2z3").count() <= redacted.matches("x1y2z3").count());
        prop_assert!(text.is_char_boundary(safe_start(&text, offset)));
    }

    #[test]
    fn a_named_secret_is_hidden_among_any_lines_and_comes_back_whole(
        form in prop::sample::select(NAMED.to_vec()),
        secret in "[a-z]{3}[0-9][A-Za-z0-9]{6,24}",
        before in "[a-z0-9 .,é]{0,20}",
        after in "[a-z0-9 .,é]{0,20}",
    ) {
        let text = format!("{before}\n{}\n{after}", form.replace('$', &secret));
        let mut redactor = redactor(false);
        let redacted = redactor.redact(&text);
        prop_assert!(!redacted.contains(&secret), "{}", redacted);
        prop_assert_eq!(redactor.restore(&redacted, Reader::Local), text);
    }
}

#[test]
fn a_scan_goes_on_in_a_file_that_had_broken_off_inside_a_secret() {
    let object = |value| format!("kind: Secret\nstringData:\n  a: {value}\n");
    let file = object("x7k2p9q") + &"nothing to see here\n".repeat(60_000) + &object("m4n8r2tw5");
    let (mut scan, mut secrets) = (Scan::default(), SourceSecrets::default());
    scan.read(&file.as_bytes()[..file.len() - 3]).unwrap();
    assert!(scan.offset() > 1 << 20);
    scan.read(&file.as_bytes()[scan.offset() as usize..]).unwrap();
    secrets.add(&scan);
    assert_eq!(secrets.mask("x7k2p9q m4n8r2tw5 m4n8r2t"), "<redacted> <redacted> m4n8r2t");
}
