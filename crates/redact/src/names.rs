//! Whether the name of a field, a flag or a variable says that its value is a credential.

use std::sync::LazyLock;

use regex::Regex;

use crate::pattern;

/// A word that may be the name of a credential.
pub static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| {
    let stems = "pass|pwd|_pw|secret|token|key|credential|auth|sig|sess|bearer|salt";
    pattern(&format!(r"(?i)(?:api|access|secret|private|license) key\b|[\w.-]*(?:{stems})[\w.-]*"))
});

/// Endings that leave the meaning as it is: `SECRET_KEY_BASE`, `password2`, `client-key-data`.
const NEUTRAL_ENDING: &str =
    r"(?:[_.-]?(?:\d+|base|value|hash|string|data|b64|old|new|confirm(?:ation)?))*$";

static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    let words =
        "password|passwd|passphrase|passcode|pwd|[_.-]pass|_pw|(?:require|db|store|key)pass";
    pattern(&format!("(?i)(?:{words}){NEUTRAL_ENDING}"))
});
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    let keys = "(?:api|app|application|access|account|secret|private|signing|encryption|license\
                |auth|master|client|subscription|shared|hmac|ssh)[_. -]?key";
    let words = "secret|token|credentials?|authorization|signature|^sig|sess(?:ion)?id|^bearer";
    let variable = "(?-i:(?:PASSWORD|SECRET|TOKEN|API_KEY)_[A-Z0-9_]+)";
    pattern(&format!("(?i)(?:{keys}|{words}|{variable}){NEUTRAL_ENDING}"))
});
static POSSIBLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern("(?i)password|secret|token|api_?key|(?:^|[_.])auth$|^pass$|salt$|(?-i:_KEY$)")
});
/// Cursors, which a model needs for the next page, names of Secret objects, and lookup keys.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "(?i)(?:page|next|continuation|cancellation)[_.-]?token$|(?:pull|existing|tls)[_.-]?secret$\
         |(?:cache|partition|primary|foreign|sort|routing|idempotency|public|object|shard)_key$",
    )
});
static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| {
    let words = "name|namespace|ref|file|path|dir|url|uri|endpoint|addr|address|host|port|user|db\
                 |database|id|arn|type|kind|version|count|length|size|limit|ttl|time|timeout|seconds\
                 |ms|at|expiry|enabled|required|policy|mode|method|encoder|algorithm|header|issuer\
                 |provider|service|error|status|region|bucket|env|environment";
    pattern(&format!("(?i)(?:^|[_.-]|(?-i:[a-z]))(?:{words})s?$"))
});

/// How surely a name marks a credential, the surest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Name {
    /// Any text can be a password.
    Password,
    /// A token or key. The same words also name services and start error messages.
    Key,
    /// A credential only if the value looks like one: `auth`, `STRIPE_KEY`.
    Possible,
}

impl Name {
    pub fn of(name: &str) -> Option<Self> {
        let found = [(&PASSWORD, Self::Password), (&KEY, Self::Key), (&POSSIBLE, Self::Possible)]
            .into_iter()
            .find_map(|(pattern, found)| pattern.is_match(name).then_some(found))?;
        let is_session = name.to_ascii_lowercase().contains("sess");
        (!HARMLESS.is_match(name) && (is_session || !is_attribute(name))).then_some(found)
    }
}

/// Whether the name ends in a property of something: `secretName`, `TOKEN_TTL`, `host`.
pub fn is_attribute(name: &str) -> bool {
    ATTRIBUTE.is_match(name)
}

/// Whether a header or a variable of this name holds a credential.
pub fn names_a_credential(name: &str) -> bool {
    Name::of(name).is_some() || name.to_ascii_lowercase().ends_with("cookie")
}

/// Whether any word of `text` is the name of a credential.
pub fn mentions_a_credential(text: &str) -> bool {
    CANDIDATE.find_iter(text).any(|word| Name::of(word.as_str()).is_some())
}
