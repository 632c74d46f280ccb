//! The session of a demo, for `cairn demo` and for the start screen.

use std::fs;

use anyhow::{Context, Result};

use crate::cli::host::Host;
use crate::lab::CLEAR_BYTES;
use cairn_scenario::{Scenario, Truth};
use cairn_session::{BUILTIN, Log, Settings, Task};

/// A window in which this small incident visibly fills and empties the gauge.
const CONTEXT_TOKENS: usize = 16_000;

/// A new session that keeps the scenario's files in its own folder, so that they last as long.
pub fn session(
    host: &Host,
    scenario: Scenario,
    settings: Settings,
    question: impl FnOnce(&Truth) -> String,
) -> Result<(Log, Truth)> {
    // Beside the sessions, so that moving the files in is a rename.
    let beside = host.home.sessions.parent().unwrap_or(&host.home.sessions);
    let cannot = || format!("cannot write the demo's files under {}", beside.display());
    let files = fs::create_dir_all(beside)
        .and_then(|()| tempfile::tempdir_in(beside))
        .with_context(cannot)?;
    let truth = scenario.write(0, files.path()).with_context(cannot)?;
    let log = host.store.create(Task {
        question: question(&truth),
        at: Some(truth.at),
        settings,
        ..Task::default()
    })?;
    fs::rename(files.path(), log.folder().data_path()).with_context(cannot)?;
    Ok((log, truth))
}

/// Flags apply but the configuration does not, so a demo never uses a paid model unasked.
pub fn settings(host: &Host) -> Result<Settings> {
    settings_in(host, CONTEXT_TOKENS)
}

/// As [`settings`], in a window of this size.
pub fn settings_in(host: &Host, context_tokens: usize) -> Result<Settings> {
    let demo = Settings {
        model: BUILTIN.to_owned(),
        context_tokens,
        clear_bytes: CLEAR_BYTES,
        plan: !host.options.no_plan,
        ..Settings::default()
    };
    host.options.over(demo, &host.config)
}
