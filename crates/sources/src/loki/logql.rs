//! Classes of lines in LogQL. Text from a line or a label is only ever a string literal.

use url::form_urlencoded::byte_serialize;

use crate::logs::{Class, Pattern};
use crate::matchers::quoted;

/// The URL-encoded size of the patterns in one query. Loki 2 parses no more than 5,120 bytes, and
/// the nginx in front of Loki takes no URL above 8 KiB.
const MAX_FILTER_BYTES: usize = 3_800;
/// The label that a sampling query adds to each line.
pub const DRAWN: &str = "cairn_drawn";
/// A prime whose square fits the 64-bit integers of LogQL's templates.
const HASH_MODULUS: u64 = 1_000_000_007;

/// The streams of a source.
pub struct Streams {
    pub matchers: Vec<String>,
    pub service_label: String,
}

impl Streams {
    /// The service narrows the streams. A level may be structured metadata, which only a stage sees.
    pub fn query(&self, class: Class<'_>) -> String {
        let (mut matchers, mut stages) = (self.matchers.clone(), String::new());
        for (name, value) in class.labels {
            let matcher = format!("{name}={}", quoted(value.as_deref().unwrap_or_default()));
            if *name == self.service_label {
                matchers.push(matcher);
            } else {
                stages += &format!(" | {matcher}");
            }
        }
        let filters = class.regexes().into_iter().map(filter);
        format!("{{{}}}{}{stages}", matchers.join(", "), filters.collect::<String>())
    }
}

fn filter((is_wanted, regex): (bool, String)) -> String {
    format!(" {} {}", if is_wanted { "|~" } else { "!~" }, quoted(&regex))
}

pub fn has_room(patterns: &[Pattern]) -> bool {
    let filters: String = patterns.iter().map(|pattern| filter((false, pattern.regex()))).collect();
    byte_serialize(filters.as_bytes()).map(str::len).sum::<usize>() <= MAX_FILTER_BYTES
}

/// The stages that pass each line with this probability. LogQL has no random numbers, so they hash
/// the line's time and length by squaring twice modulo a prime. This needs Loki 2.6.
pub fn draw(probability: f64) -> String {
    if probability >= 1.0 {
        return String::new();
    }
    let below = (probability * HASH_MODULUS as f64).ceil();
    let template = [
        format!("$a := mod (add (__timestamp__).UnixNano (len __line__)) {HASH_MODULUS}"),
        format!("$b := mod (mul $a $a) {HASH_MODULUS}"),
        format!("lt (mod (mul $b $b) {HASH_MODULUS}) {below}"),
    ];
    format!(" | label_format {DRAWN}=`{{{{{}}}}}` | {DRAWN}=\"true\"", template.join("}}{{"))
}
