//! The types of the values that fill a template.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use cairn_core::text;

const VALUE_BYTES: usize = 1_000;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub description: Option<String>,
    pub(crate) default: Option<toml::Value>,
    /// If there are any, the only values allowed.
    #[serde(default)]
    pub choices: Vec<String>,
    /// The largest integer.
    max: Option<u64>,
    /// How the program wants a time, as for `strftime`, if not in RFC 3339.
    format: Option<String>,
    /// Only cairn itself sets it.
    #[serde(default)]
    pub(crate) internal: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Without `=`, `,` or a space, so it cannot add a key to a connection string or a list.
    Name,
    /// A commit or a range. Without `:` and `{`, which name files and search the reflog.
    Revision,
    /// Relative, and never above the directory.
    Path,
    Text,
    Integer,
    Time,
}

impl Parameter {
    pub(crate) fn default_value(&self) -> Option<String> {
        let default = self.default.as_ref()?;
        Some(default.as_str().map_or_else(|| default.to_string(), str::to_owned))
    }

    /// The value as it goes into an argument, or else what it must be.
    pub(crate) fn render(&self, value: &str) -> Result<String, String> {
        let rendered = self.typed(value.trim())?;
        let fault = if !self.choices.is_empty() && !self.choices.contains(&rendered) {
            format!("one of {}", self.choices.join(", "))
        } else if rendered.starts_with(['-', '+']) {
            "a value, and cannot start like a flag".to_owned()
        } else if rendered.contains("://") || rendered.starts_with('@') && self.format.is_none() {
            // `aws` reads file://x, `curl` reads @x, and `psql` connects to postgres://x.
            "a value, and cannot refer to a file or a URL".to_owned()
        } else if rendered.len() > VALUE_BYTES {
            format!("at most {} bytes long", text::count(VALUE_BYTES as u64))
        } else if rendered.contains('\n') || text::sanitize(&rendered) != rendered {
            "one line without control characters".to_owned()
        } else {
            return Ok(rendered);
        };
        Err(fault)
    }

    fn typed(&self, value: &str) -> Result<String, String> {
        let made_of = |signs: &str| {
            let fits = value.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c));
            fits.then(|| value.to_owned()).ok_or(format!("made of letters, digits and {signs}"))
        };
        match self.kind {
            // Programs put a name into the path of a request.
            Kind::Name if value.contains("..") => Err("a name without ..".to_owned()),
            Kind::Name => made_of("_.-/:@"),
            Kind::Revision if value.starts_with(['.', '/']) => {
                Err("a commit or a range, such as HEAD~3..HEAD".to_owned())
            }
            Kind::Revision => made_of("_.-/~^"),
            Kind::Path if value.starts_with(['/', '\\', '~']) || value.contains(':') => {
                Err("a relative path".to_owned())
            }
            Kind::Path if value.split(['/', '\\']).any(|part| part == "..") => {
                Err("a path without ..".to_owned())
            }
            Kind::Path | Kind::Text => Ok(value.to_owned()),
            Kind::Integer => {
                let max = self.max.unwrap_or(u32::MAX.into());
                let number = value.parse::<u64>().ok().filter(|number| *number <= max);
                number.map(|n| n.to_string()).ok_or(format!("a whole number from 0 to {max}"))
            }
            Kind::Time => {
                let time =
                    parse_time(value).ok_or("a time like 2025-03-04T14:05:00Z or 20m ago")?;
                jiff::fmt::strtime::format(self.format.as_deref().unwrap_or("%FT%TZ"), time)
                    .map_err(|error| format!("declared with a valid format: {error}"))
            }
        }
    }
}

/// RFC 3339, or how long ago.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| {
        let seconds = text.parse::<SignedDuration>().ok()?.as_secs().checked_abs()?;
        Timestamp::now().checked_sub(SignedDuration::from_secs(seconds)).ok()
    })
}
