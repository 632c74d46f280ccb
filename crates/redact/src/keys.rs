//! The keys that cairn itself was given. Unlike a credential found in telemetry, one of these is
//! kept off the disk and the screen too, and is never restored.

use std::borrow::Cow;

use secrecy::{ExposeSecret, SecretString};

use crate::values::is_distinctive;

#[derive(Debug, Clone, Default)]
pub struct Keys(Vec<SecretString>);

impl Keys {
    /// A dummy key such as `ollama` or `EMPTY` is left out, since hiding it would hide a common word.
    pub fn new<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> Self {
        // Of a header such as `Bearer abc`, the last word is the key.
        let key = |value: S| {
            let last = value.as_ref().split_whitespace().next_back()?;
            is_distinctive(last).then(|| SecretString::from(last))
        };
        let mut keys: Vec<_> = values.into_iter().filter_map(key).collect();
        keys.sort_by_key(|key| std::cmp::Reverse(key.expose_secret().len()));
        Self(keys)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.iter().map(ExposeSecret::expose_secret).fold(text.into(), |text, key| {
            if text.contains(key) { text.replace(key, "[key]").into() } else { text }
        })
    }

    /// Hides the keys in each string of `value`.
    pub fn hide_in(&self, value: &mut serde_json::Value) {
        super::walk(value, &mut |text| self.hide(text).into_owned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_hidden_and_a_stand_in_is_not() {
        let keys = Keys::new(["abc-123\n", "Bearer abc-123-456", "ollama", ""]);
        assert_eq!(keys.hide("ollama: abc-123, abc-123-456"), "ollama: [key], [key]");
    }
}
