//! Kubernetes objects, from any saved form, as entities, relations and findings. No I/O.
//!
//! A [`Builder`] takes saved output and objects from the API, and builds a [`Cluster`]:
//! `read` turns every form into the API's JSON, `merge` makes one object of each, `state` joins
//! them into workloads, and `rules` checks what must hold among them.

mod address;
mod builder;
mod cluster;
mod kinds;
mod merge;
mod object;
mod pod;
mod quantity;
mod read;
mod relations;
mod rules;
mod selector;
mod state;
mod store;
mod summary;
#[cfg(test)]
mod tests;
mod workload;

pub use builder::Builder;
pub use cluster::Cluster;
pub use object::{Event, Object};
pub use read::{DumpedLog, Form, dump_logs, recognize};

/// A pattern that is compiled on first use.
macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: std::sync::LazyLock<::regex::Regex> =
            std::sync::LazyLock::new(|| cairn_core::text::pattern($source));
        &*PATTERN
    }};
}
pub(crate) use pattern;

/// The API omits an empty list.
fn list<T>(field: &Option<Vec<T>>) -> &[T] {
    field.as_deref().unwrap_or_default()
}

/// The API omits an empty string.
fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

/// Lenient access to untyped fields: one that is absent or of another type is empty.
trait Fields {
    fn text(&self) -> &str;
    fn list(&self) -> &[serde_json::Value];
    /// A string without its quotes, or anything else as JSON.
    fn plain(&self) -> String;
}

impl Fields for serde_json::Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn list(&self) -> &[Self] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn plain(&self) -> String {
        self.as_str().map_or_else(|| self.to_string(), str::to_owned)
    }
}
