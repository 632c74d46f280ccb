//! What a stored session may choose on this machine. One that was imported is somebody else's
//! file, and every limit on it stands here.

use cairn_session::{BUILTIN, Folder, Settings, Task};

/// The task to work on with `model`. An imported one starts no program, queries no backend of this
/// user, and names no local file for a model to read.
pub fn task(folder: &Folder, recorded: &Task, model: &str) -> Task {
    let mut task = recorded.clone();
    if folder.is_imported() {
        task.mcp_config = None;
        task.sources.clear();
        task.paths.retain(|_| model == BUILTIN);
    }
    task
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
    let Settings { model, base_url, features, .. } = own()?;
    Ok(Settings { model, base_url, features, ..recorded.clone() })
}
