//! Masks the credentials that another line marks, such as a Secret's data. An excerpt or a search
//! would part them from that line, and no later redaction could tell them.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;

use cairn_core::text;
use cairn_redact::{Scan, SourceSecrets};

/// A shorter word is valid base64 too often.
const LEAST_ENCODED_CHARS: usize = 8;

pub fn masked(text: &str) -> String {
    let mut secrets = SourceSecrets::default();
    for text in [text, &file_lines(text)] {
        let mut scan = Scan::default();
        // Reading from memory cannot fail.
        let _ = scan.read(text.as_bytes());
        secrets.add(&scan);
    }
    secrets.mask(text)
}

/// The lines of a diff or a `git grep` as they stand in their files, so that their structure shows.
/// Both name the top-level key above the lines, but may leave out an object's `kind`. So an entry of
/// `data` that is text in base64 is taken for a Secret's.
fn file_lines(text: &str) -> String {
    static GIT: LazyLock<Regex> =
        LazyLock::new(|| text::pattern(r"(?m)^(?:@@ -\d|\S+[:=]\d+[:=])"));
    static PREFIX: LazyLock<Regex> =
        LazyLock::new(|| text::pattern(r"^(?:@@ [^@]* @@ ?|[-+ ]|\S+?[:=]\d+[:=])"));
    if !GIT.is_match(text) {
        return String::new();
    }
    let (mut lines, mut is_in_data) = (String::new(), false);
    for line in text.lines().map(|line| PREFIX.replace(line, "")) {
        if !line.starts_with(' ') {
            is_in_data = line.trim_end() == "data:";
        }
        lines += &match line.split_once(": ") {
            Some((_, value)) if is_in_data && is_encoded(value) => {
                format!("stringData:\n{line}\ndata:\n")
            }
            _ => format!("{line}\n"),
        };
    }
    lines
}

fn is_encoded(value: &str) -> bool {
    let value = value.trim().trim_matches(['"', '\'']);
    let decoded = STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    value.len() >= LEAST_ENCODED_CHARS && decoded.is_some()
}

#[cfg(test)]
mod tests {
    use super::masked;

    #[test]
    fn a_secret_s_value_is_masked_in_a_diff_and_in_a_search() {
        for text in [
            "@@ -0,0 +1,3 @@\n+kind: Secret\n+stringData:\n+  smtp: plum-orchard-9\n",
            "@@ -9,2 +9,2 @@ stringData:\n   host: mail\n-  smtp: plum-orchard-8\n+  smtp: plum-orchard-9\n",
            "@@ -9 +9 @@ data:\n+  smtp: cGx1bS1vcmNoYXJk\n",
            "HEAD:all.yaml=8=stringData:\nHEAD:all.yaml:12:  smtp: plum-orchard-9\n",
        ] {
            let masked = masked(text);
            assert!(masked.contains("smtp: <redacted>") && !masked.contains("plum"), "{masked}");
        }
        let settings = "@@ -9,2 +9,2 @@ data:\n   engine: postgres\n-  timeout: \"5000\"\n+  timeout: \"50\"\n";
        assert_eq!(masked(settings), settings);
    }
}
