//! Where records come from: files and live sources.
//!
//! A live source is fetched into files of the formats that the readers know, so nothing above this
//! module needs to tell the two apart. What a source could not give is a gap, never silence.

mod alert;
mod config;
mod fetched;
pub mod files;
mod haul;
mod http;
mod jaeger;
mod kubeconfig;
mod kubernetes;
mod logs;
mod loki;
mod matchers;
mod opensearch;
mod period;
mod prometheus;
mod source;
mod tempo;
mod traces;

pub use alert::Alert;
pub use config::{Kind, WindowConfig};
pub use fetched::Fetched;
pub use period::Period;
pub use source::{Source, Sources, firing_alerts};
