//! Short texts: what the operator types, an alert, and anything that is shown or sent.

use super::assert_plain;
use crate::cli::When;
use cairn_context::excerpt::{self, Allowance};
use cairn_core::text;
use cairn_redact::{Keys, Redactor};
use cairn_session::ResultId;
use cairn_sources::Alert;
use cairn_telemetry::index::Pointer;
use cairn_telemetry::time;

const KEY: &str = "k3y-canary";

/// Any text can be tried as a time, a pointer and an alert, made safe to show, cut and redacted.
pub fn text(bytes: &[u8]) {
    let outside = &*String::from_utf8_lossy(bytes);
    let _ = time::parse(outside).map(|time| time.to_string());
    let _ = outside.parse::<When>().map(|when| when.resolve(&[], jiff::Timestamp::now()));
    if let Ok(pointer) = outside.parse::<Pointer>() {
        assert_eq!(pointer.to_string().parse::<Pointer>().ok(), Some(pointer));
    }
    for alert in Alert::parse(outside).into_iter().flatten() {
        assert_plain(&alert.question());
    }

    assert!(!text::sanitize(outside).contains(|c: char| c.is_control() && c != '\n'));
    assert!(text::one_line(outside, 20).chars().count() <= 20);
    let allowance = Allowance { bytes: 600, tokens: 300 };
    assert!(excerpt::excerpt(ResultId(1), outside, allowance).len() <= allowance.bytes);
    excerpt::defuse(outside);

    assert!(outside.is_char_boundary(cairn_redact::safe_start(outside, outside.len() / 2)));
    let mut redactor = Redactor::new(Vec::new(), Keys::new([KEY]), true);
    assert!(!redactor.redact(&format!("{outside}{KEY}")).contains(KEY));
}
