//! Reading files.

use super::*;
use crate::support::gzip;

/// Limit: A line
#[test]
fn a_line_past_16_mib_is_left_out_without_being_held() {
    let start = format!("before\n{}", "x".repeat(8 * KIB));
    let line_of = |bytes: usize| with_hole(&start, bytes - 8 * KIB, "\nafter\n").patterns();
    line_of(16 * MIB - 1).is_whole(3);
    for bytes in [16 * MIB + 1, MEMORY_CAP + MIB] {
        line_of(bytes).is_part(2, "data:2: a line longer than 16 MiB");
    }
}

/// Limit: A record of several lines
#[test]
fn a_stack_trace_past_16_mib_goes_on_as_a_new_record() {
    let frame = format!("\tat a.B.run(B.java:4){}\n", " ~".repeat(32 * KIB));
    let trace = |bytes: usize| format!("{AT} ERROR failed\n{}", frame.repeat(bytes / frame.len()));
    holding(trace(16 * MIB - KIB)).patterns().is_whole(1);
    holding(trace(17 * MIB)).patterns().is_whole(2);
}

/// Limit: Unpacked size
#[test]
fn a_bomb_is_refused_or_read_up_to_where_it_swells() {
    let mebibyte = gzip(lines(vec![format!("INFO {}", "~".repeat(32 * KIB - 6)); 32]).as_bytes());
    assert!(mebibyte.len() * 250 < MIB);
    holding(mebibyte.repeat(32)).patterns().is_whole(32 * 32);
    for mebibytes in [33, 2_000] {
        let refusal = holding(mebibyte.repeat(mebibytes)).failure(1, &["patterns", "data"]);
        assert_has(&refusal, &["not read: it unpacks to over 250 times"]);
    }
    let ids = (0..14_000_u64).map(|n| format!("id {:x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    let late = holding([gzip(lines(ids).as_bytes()), mebibyte.repeat(2_000)].concat()).patterns();
    assert_has(&late.problems, &["read only in part: it unpacks to over 250 times"]);
    assert!((15_000..16_000).contains(&late.records), "{}", late.records);
}

/// Limit: The window of a zstd file
#[test]
fn a_zstd_window_past_128_mib_is_refused() {
    // The magic number, no flags, the window, and a last block of three bytes as they are.
    let frame =
        |log: u8| [&b"\x28\xb5\x2f\xfd\0"[..], &[(log - 10) << 3], b"\x19\0\0up\n"].concat();
    holding(frame(27)).patterns().is_whole(1);
    assert_has(
        &holding(frame(28)).failure(1, &["patterns", "data"]),
        &["memory", "unpack it first"],
    );
}

/// Limit: Control characters in the first 8 KiB
#[test]
fn more_than_one_control_character_in_32_is_binary() {
    let with = |controls: usize| holding("\x01".repeat(controls) + &"x".repeat(8 * KIB));
    with(256).patterns().is_whole(1);
    assert_has(&with(257).failure(1, &["patterns", "data"]), &["it is binary"]);
}

/// Limit: Fields of one record
#[test]
fn fields_past_4096_stay_in_the_raw_record_and_take_no_memory() {
    let pairs =
        |count: usize| format!("{AT} level=info msg=wide {}last=found\n", "a=1 ".repeat(count));
    let members = |count: usize| {
        format!(
            "{{\"msg\":\"up\"}}\n{{\"msg\":\"wide\",{}\"last\":\"found\"}}\n",
            "\"a\":1,".repeat(count)
        )
    };
    let spelled = json!({"contains": "last=found"});
    assert_has(&holding(members(4095)).view("records", spelled.clone()), &["wide"]);
    let past = holding(members(4096));
    assert_has(&past.view("records", spelled), &["no records"]);
    assert_has(&past.view("records", json!({"contains": "found"})), &["wide"]);
    // As fields, these would take 48 MB and as much again.
    for text in [pairs(1_000_000), members(500_000)] {
        assert_has(&holding(text).capped(80 * MIB).view("overview", json!({})), &["overview: all"]);
    }
}
