//! Read-only SQL over telemetry.
