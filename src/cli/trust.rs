//! What a stored session may choose on this machine. An imported session is somebody else's file,
//! and every limit on it is in this module.

use std::path::PathBuf;

use cairn_session::{BUILTIN, Folder, Settings, Task};

/// The task to work on with `model`. An imported one starts no program, queries no backend of this
/// user, and shows a model no local files but those `granted` on the command line.
pub fn task(folder: &Folder, recorded: &Task, model: &str, granted: &[PathBuf]) -> Task {
    if !folder.is_imported() {
        return recorded.clone();
    }
    // Only what is listed here passes, so a new field of `Task` is denied by default.
    let Task { question, at, service, mut paths, settings, .. } = recorded.clone();
    paths.retain(|path| model == BUILTIN || granted.contains(path));
    Task { question, at, service, paths, settings, ..Task::default() }
}

/// The settings to go on with. An imported session does not choose where this user's key and
/// telemetry go, nor whether they are redacted.
pub fn settings(
    folder: &Folder,
    recorded: &Settings,
    own: impl FnOnce() -> anyhow::Result<Settings>,
) -> anyhow::Result<Settings> {
    if !folder.is_imported() {
        return Ok(recorded.clone());
    }
    let Settings { model, base_url, provider, features, .. } = own()?;
    Ok(Settings { model, base_url, provider, features, ..recorded.clone() })
}
