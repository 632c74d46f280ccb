//! Where records come from: files and live sources.
//!
//! A live source is fetched into files of the formats that the readers know, so nothing above this
//! module needs to tell the two apart. What a source could not give is a gap, never silence.

mod alert;
mod backend;
mod captures;
mod clickhouse;
mod config;
mod fetch_result;
mod fetched;
pub mod files;
mod http;
mod jaeger;
mod kubernetes;
mod logs;
mod loki;
mod matchers;
mod opensearch;
mod piped;
mod prometheus;
mod seconds;
mod series;
mod source;
mod tempo;
mod traces;

pub use alert::Alert;
pub use config::{Kind, SourceConfig, Sources, WindowConfig};
pub use fetched::Fetched;
pub use kubernetes::context_name;
pub use seconds::WholeSeconds;
pub use source::{Source, firing_alerts};
