//! Finding credentials: by their own shape, or by the name that stands before them.
//!
//! What is hidden cannot be diagnosed, so `invalid token: expired` must stay as it is. The surer
//! the surroundings, the less a value has to look like a secret.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{captured, pattern};

const PASSWORDS: &str = r"password|passwd|passphrase|passcode|[_.-]pass|pwd";
const KEYS: &str = r"secret|token|(?:api|app|application|access|account|secret|private|signing|encryption|license|auth|master)[_. -]?key|credentials?|authorization|signature|\bsig|\bauth|sess(?:ion)?id";
/// A quote, also inside JSON that is inside JSON.
const QUOTE: &str = r#"(?:\\*["'])"#;

static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    // The lengths are far below the real ones, since a view may have cut a token short.
    let tokens = [
        r"(?:AKIA|ASIA)[0-9A-Z]{8,}",
        r"(?:gh[pousr]|github_pat|glsa|glc|npm|hf|dop_v1|whsec|[sr]k_(?:live|test))_[A-Za-z0-9_=+/-]{8,}",
        r"(?:glpat|xox[abeprs]|xapp|pypi-AgE|sk-(?:ant|proj|or|svcacct|admin))-?[\w-]{8,}",
        r"sk-[\w-]*[A-Za-z0-9]{12}[\w-]*",
        r"(?:AIza|ya29\.|hvs\.|SG\.)[\w.-]{16,}",
        r"eyJ[\w-]{8,}\.[\w.-]*[\w-]",
    ];
    let forms = [
        &format!(r"(?:\b|\\[nrt])({})", tokens.join("|")),
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\+[nr])*([\w+/=\s\\:,-]*?)(?:\s|\\+[nr])*(?:-----END|[^\w+/=\s\\:,-]|\z)",
        r"hooks\.slack\.com/services/([\w/]+)",
    ];
    pattern(&forms.join("|"))
});

/// Places that hold a password whatever it looks like.
static PLACES: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r#"://[^\s:/@"']*:([^\s/"']+)@"#,
        // The same, cut short before the `@`. A port is all digits.
        r#"://[^\s:/@"']*:(\d*[^\s/"'@\d…][^\s/"'@…]*)\n?…"#,
        r#"([^\s:=/"']+)@(?:tcp|unix)\b"#,
        r#"\bcurl\b.*? (?:-u|--user) ?["']?[^\s:]+:([^\s"'\\]+)"#,
        &format!(r"(?i:<[\w:]*(?:{PASSWORDS}|{KEYS})>)([^<\s]+)</"),
    ];
    pattern(&forms.join("|"))
});

/// A name and what leads from it to its value.
static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    // Kubernetes and OTLP put the name and the value in two fields.
    let pair =
        format!(r"{QUOTE}?,?\s*{QUOTE}?value{QUOTE}?:\s*(?:\{{\s*{QUOTE}stringValue{QUOTE}:\s*)?");
    let assigns = format!(r"{QUOTE}?\]?[ \t]*(?:=>|:=|=|:|%3D)[ \t]*(?:\[{QUOTE})?|{pair}");
    pattern(&format!(
        r"(?i)(?:(?<password>{PASSWORDS})|{KEYS}|\bbearer)(?:(?<assigns>{assigns})|(?: is| was)? )(?<scheme>{QUOTE}?(?:bearer|basic|token|apikey|digest) )?"
    ))
});

static COOKIES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r#"(?i)cookie{QUOTE}?[:=] ?\[?{QUOTE}?((?:[\w.-]+=[^\s;"\\]*;? ?)+)"#))
});

static NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?i)(?:{PASSWORDS}|{KEYS}|bearer|cookie)[#\d]*$")));

static PAIR_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"[&,;][\w.-]+[=:]|%26"));
static BASE64: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:\\[nrt])?([A-Za-z0-9+/_-]{32,}={0,2})"));

/// What stands in a secret's place to say something about it.
const REMARKS: &str = "null nil none true false yes no not undefined empty missing required \
    invalid expired incorrect wrong failed denied ok redacted hidden masked many median";

/// Credentials that can be recognized wherever they stand.
pub fn by_shape(text: &str) -> impl Iterator<Item = Range<usize>> {
    captured(&SHAPES, text)
}

/// Credentials that only their surroundings give away.
pub fn by_context(text: &str) -> Vec<Range<usize>> {
    let named = NAMED.captures_iter(text).filter_map(|lead| named_value(text, &lead));
    let cookies = captured(&COOKIES, text).map(|at| at.start..at.start + text[at].trim_end().len());
    let found = named.chain(cookies).chain(captured(&PLACES, text));
    found.filter(|at| !is_remark(&text[at.clone()])).collect()
}

pub fn is_name(name: &str) -> bool {
    NAME.is_match(name)
}

fn named_value(text: &str, lead: &regex::Captures<'_>) -> Option<Range<usize>> {
    let whole = lead.get(0)?.range();
    let before = text[..whole.start].trim_end_matches(['_', '-']).as_bytes();
    let follows = |word: &str| {
        before
            .len()
            .checked_sub(word.len())
            .is_some_and(|at| before[at..].eq_ignore_ascii_case(word.as_bytes()))
    };
    // A model needs the token of a result's next page.
    if ["page", "next", "continuation"].into_iter().any(follows) {
        return None;
    }
    let (at, is_quoted) = value_at(text, whole.end, lead[0].ends_with(['"', '\'']));
    let (value, is_password) = (&text[at.clone()], lead.name("password").is_some());
    let name = lead[0].split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    // `auth` is a service more often than a field.
    let looks_secret = looks_secret(value) && !name.eq_ignore_ascii_case("auth");
    let is_secret = match lead.name("assigns").map(|assigns| assigns.as_str()) {
        Some(_) if is_password || is_quoted || lead.name("scheme").is_some() => true,
        // Before a bare colon may stand a service, a host or a clause.
        Some(assigns) if assigns.trim() == ":" => looks_secret,
        Some(_) => true,
        None if is_password => looks_secret || is_quoted || text[..whole.start].ends_with("--"),
        // `secret "db-v2" not found` names a Kubernetes object.
        None => {
            looks_secret
                && !value.contains('=')
                && (value.len() >= 16 || !name.eq_ignore_ascii_case("secret"))
        }
    };
    is_secret.then_some(at)
}

/// Letters with digits, or a very long word, but not a path or a method's name.
fn looks_secret(value: &str) -> bool {
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let is_long_word = value.len() >= 20 && !value.contains('.');
    value.contains(char::is_alphabetic)
        && !value.starts_with('/')
        && (is_long_word || (has_digit && value.len() >= 6))
}

/// The value that starts at `start`, without its quotes, and whether it has any.
fn value_at(text: &str, start: usize, is_opened: bool) -> (Range<usize>, bool) {
    let start = start - usize::from(is_opened);
    let rest = cairn_core::text::prefix(&text[start..], super::MAX_VALUE_BYTES);
    let escapes = rest.len() - rest.trim_start_matches('\\').len();
    if rest[escapes..].starts_with(['"', '\'']) {
        let (quote, inner) = rest.split_at(escapes + 1);
        let line = inner.split('\n').next().unwrap_or_default();
        let close = line.match_indices(quote).find(|(at, _)| !line[..*at].ends_with('\\'));
        let from = start + quote.len();
        return (from..from + close.map_or(line.len(), |(at, _)| at), true);
    }
    let word =
        rest.split(|c: char| c.is_whitespace() || "\"'\\".contains(c)).next().unwrap_or_default();
    let word = PAIR_START.find(word).map_or(word, |next| &word[..next.start()]);
    (start..start + word.trim_end_matches([',', ';', '.', ':', ')', ']', '}', '…']).len(), false)
}

/// Nothing, a word such as `null`, a template's slot, or what was masked before.
pub fn is_remark(value: &str) -> bool {
    let word = value.trim_matches(|c: char| !c.is_alphanumeric());
    word.is_empty()
        || REMARKS.split(' ').any(|remark| word.eq_ignore_ascii_case(remark))
        || (value.starts_with('<') && value.ends_with('>'))
        || ["[secret#", "[key", "${"].iter().any(|start| value.starts_with(start))
}

/// Long runs that look random: an unnamed key, or one line out of a private key.
pub fn random(text: &str) -> impl Iterator<Item = Range<usize>> {
    captured(&BASE64, text).filter(|at| {
        let class = |byte: &u8| {
            (byte.is_ascii_uppercase(), byte.is_ascii_lowercase(), byte.is_ascii_digit())
        };
        let run = text[at.clone()].as_bytes();
        let has_all = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit]
            .iter()
            .all(|is| run.iter().any(is));
        // Random text changes between these classes at three of five letters, a long name at one of three.
        has_all && run.chunk_by(|a, b| class(a) == class(b)).count() * 2 > run.len()
    })
}

/// Whether `value` can be replaced wherever it stands without hitting ordinary words and numbers.
pub fn is_distinctive(value: &str) -> bool {
    let is_word = value.chars().all(char::is_alphabetic);
    let is_number = !value.contains(char::is_alphabetic);
    value.len() >= if is_word || is_number { 16 } else { 6 }
}
