//! Trace and span ids, in every spelling that backends use, so that logs and spans join.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use xxhash_rust::xxh3::xxh3_128;

use crate::record::{SpanId, TraceId};
use crate::scan;

pub fn trace_id(text: &str) -> Option<TraceId> {
    // Google Cloud writes `projects/shop/traces/<id>`.
    let id = text.strip_prefix("projects/").and_then(|path| path.rsplit('/').next());
    number(id.unwrap_or(text)).map(TraceId)
}

pub fn span_id(text: &str) -> Option<SpanId> {
    number(text).map(|id| SpanId(id as u64))
}

/// Nothing for an id of zeros. An id in no known spelling is hashed, and so still joins its like.
fn number(text: &str) -> Option<u128> {
    // Datadog writes 64 bits in decimal.
    let decimal = || (17..=20).contains(&text.len()).then(|| text.parse::<u64>().ok())?;
    let id = match text {
        "" | "-" => 0,
        _ => (decimal().map(u128::from))
            .or_else(|| hexadecimal(text.strip_prefix("0x").unwrap_or(text)))
            .or_else(|| base64(text))
            .or_else(|| u128::from_str_radix(&text.replace('-', ""), 16).ok())
            .unwrap_or_else(|| xxh3_128(text.as_bytes())),
    };
    (id != 0).then_some(id)
}

/// The digits and letters of an id come at random, so a branch on each would be slow.
fn hexadecimal(text: &str) -> Option<u128> {
    let digit = |byte: u8| u128::from((byte & 0xf) + 9 * (byte >> 6));
    let is_hex = scan::until(text.as_bytes(), |lanes| !lanes.hex_digits()) == text.len();
    (is_hex && (1..=32).contains(&text.len()))
        .then(|| text.bytes().fold(0, |id, byte| id << 4 | digit(byte)))
}

/// Tempo writes ids as protobuf's JSON writes all bytes.
fn base64(text: &str) -> Option<u128> {
    let bytes = STANDARD.decode(text).ok().filter(|bytes| matches!(bytes.len(), 8 | 16))?;
    Some(bytes.iter().fold(0, |id, &byte| id << 8 | u128::from(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_id_is_the_same_id() {
        let id = Some(TraceId(0x3ba55609c3cde49649cd77d1f9dcd936));
        for text in [
            "3ba55609c3cde49649cd77d1f9dcd936",
            "3BA55609-C3CD-E496-49CD-77D1F9DCD936",
            "O6VWCcPN5JZJzXfR+dzZNg==",
            "projects/shop/traces/3ba55609c3cde49649cd77d1f9dcd936",
        ] {
            assert_eq!(trace_id(text), id, "{text}");
        }
        assert_eq!(span_id("9270756141854228302"), Some(SpanId(9_270_756_141_854_228_302)));
        assert_eq!([span_id("0000000000000000"), span_id("AAAAAAAAAAA="), span_id("")], [None; 3]);
    }
}
