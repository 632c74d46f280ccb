//! Tests that drive the real binary. They share one executable, which keeps linking short.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod ab;
mod alerts;
mod backends;
mod captures;
mod causes;
mod causes_in_logs;
mod causes_without_a_baseline;
mod clearing;
mod control_plane;
mod crashes;
mod eval;
mod formats;
mod leaks;
mod limits;
mod live_cluster;
mod long_runs;
mod mcp;
mod mcp_serve;
mod patterns;
mod proxies;
mod questions;
mod redaction;
mod report;
mod resume;
mod sampling;
mod scenarios;
mod screen;
mod servers;
mod sessions;
mod sources;
mod support;
mod text_logs;
mod traces;
mod verdicts;
mod views;
