//! Structured formats.

use super::*;

/// Limit: JSON nesting
#[test]
fn a_line_nested_past_128_levels_is_left_out() {
    let nested = |depth: usize| {
        let deep = format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
        holding(lines(["{\"msg\":\"up\"}", &deep, "{\"msg\":\"up\"}"])).patterns()
    };
    nested(128).is_whole(3);
    for depth in [129, 1_000_000] {
        nested(depth).is_part(2, "data:2: the JSON is nested more than 128");
    }
}

/// Limit: One item of a JSON list (a trace, a stream, a resource's batch), or one Zipkin list
#[test]
fn an_item_past_64_mib_ends_the_file_without_being_held() {
    let start =
        format!("[{{\"msg\":\"up\"}},{{\"msg\":\"large\",\"pad\":\"{}", "x".repeat(8 * KIB));
    let item_of = |bytes: usize| with_hole(&start, bytes - 8 * KIB, "\"}]").patterns();
    item_of(64 * MIB - 100).is_whole(2);
    for bytes in [64 * MIB, 4 * MEMORY_CAP] {
        item_of(bytes).is_part(1, "read only in part: one JSON value is too large");
    }
}

#[test]
#[ignore = "slow: 8 million values"]
fn an_item_past_8_million_values_ends_the_file() {
    let item_of = |values: usize| {
        holding(format!(
            "[{{\"msg\":\"up\"}},{{\"msg\":\"large\",\"all\":[{}1]}}]",
            "1,".repeat(values)
        ))
        .patterns()
    };
    item_of(8 * MIB - 10).is_whole(2);
    item_of(8 * MIB).is_part(1, "read only in part: one JSON value is too large");
}

#[test]
fn a_list_may_be_longer_than_the_memory() {
    let item = json!({"msg": "up", "pad": "x".repeat(64 * KIB)}).to_string();
    holding(format!("[{}]", vec![item; 800].join(","))).capped(40 * MIB).patterns().is_whole(800);
}

/// Limit: Members of a JSON object among which its format is told
#[test]
fn an_object_that_tells_its_format_after_64_members_is_a_log_entry() {
    let after = |members: usize| {
        let hit =
            format!("{{{}\"_source\":{{\"msg\":\"up\"}}}}\n", "\"status\":{},".repeat(members));
        holding(hit).patterns().templates
    };
    assert_eq!(after(63), ["up"]);
    for members in [64, 20_000] {
        assert_eq!(after(members), ["_source.msg=up"]);
    }
}

/// Limit: Fields that are flattened from one JSON entry
#[test]
fn after_256_fields_a_nested_object_stays_one_field() {
    let find = |fields: usize, text: &str| {
        let entry = format!(
            "{{\"level\":\"info\",\"msg\":\"wide\",{}\"user\":{{\"id\":7}}}}\n",
            "\"a\":1,".repeat(fields)
        );
        holding(entry).view("records", json!({"contains": text})).contains("wide")
    };
    assert!(find(255, "user.id=7") && !find(256, "user.id=7") && find(256, "user={\"id\":7}"));
}

/// Limit: A row of a table, or a line of metrics
#[test]
fn a_row_past_4_mib_ends_the_file_without_being_held() {
    let start = format!("time,msg\n{AT},up\n{AT},\"{}", "x".repeat(8 * KIB));
    let row_of = |bytes: usize| with_hole(&start, bytes - 8 * KIB, "\"\n").patterns();
    row_of(4 * MIB - 100).is_whole(2);
    for bytes in [4 * MIB, 4 * MEMORY_CAP] {
        row_of(bytes).is_part(1, "read only in part: line 3 is over 4 MiB long");
    }
    let start = format!("# TYPE a gauge\na 1\n# {}", "x".repeat(64 * KIB));
    let overview = with_hole(&start, 4 * MEMORY_CAP, "\n").view("overview", json!({}));
    assert_has(&overview, &["1 series", "line 3 is over 4 MiB long"]);
}

/// Limit: Lines above a table's header
#[test]
fn below_more_than_10_lines_a_table_is_text() {
    let below = |titles: usize| {
        holding(format!("{}time,msg\n{AT},up\n", "Export\n".repeat(titles))).patterns()
    };
    below(10).is_whole(1);
    below(11).is_whole(13);
}
