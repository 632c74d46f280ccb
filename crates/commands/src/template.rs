//! Arguments with placeholders: `{name}` must be given, and `{name?}` may be left out.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::Values;
use cairn_core::text;

/// The first alternative passes over a Go template, as `docker --format` takes one.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"\{\{.*?\}\}|\{([a-z][a-z0-9_]*)(\?)?\}"));

/// One argument, or several that are left out together.
#[derive(Debug, Clone, Deserialize)]
#[serde(untagged, expecting = "an argument, or a list of arguments")]
pub enum Template {
    One(String),
    Group(Vec<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Placeholder<'a> {
    pub name: &'a str,
    pub is_optional: bool,
}

impl Template {
    fn arguments(&self) -> &[String] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Group(group) => group,
        }
    }

    pub fn placeholders(&self) -> impl Iterator<Item = Placeholder<'_>> {
        let found = self.arguments().iter().flat_map(|one| PLACEHOLDER.captures_iter(one));
        found.filter_map(|found| {
            Some(Placeholder { name: found.get(1)?.as_str(), is_optional: found.get(2).is_some() })
        })
    }

    /// Nothing if a value is missing. It is filled in one pass, so a value is never a template.
    pub fn fill(&self, values: &Values) -> Vec<String> {
        if self.placeholders().any(|one| !values.contains_key(one.name)) {
            return Vec::new();
        }
        let value = |found: &regex::Captures<'_>| {
            let value = found.get(1).and_then(|name| values.get(name.as_str()));
            value.map_or(&found[0], String::as_str).to_owned()
        };
        self.arguments()
            .iter()
            .map(|one| PLACEHOLDER.replace_all(one, value).into_owned())
            .collect()
    }
}
