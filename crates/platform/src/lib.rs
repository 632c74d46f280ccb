//! The operating system and the network: HTTP clients, signals, and what differs between Unix and
//! Windows.

pub mod http;
pub mod signals;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// Makes the names in a folder durable.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

/// What to run for `name`. Windows looks for a `.exe` by itself, but `npx` and its like are `.cmd`.
pub fn program(name: &str) -> PathBuf {
    let script = std::env::var_os("PATH").filter(|_| cfg!(windows)).and_then(|folders| {
        let mut places =
            std::env::split_paths(&folders).map(|folder| folder.join(format!("{name}.cmd")));
        places.find(|place| place.is_file())
    });
    script.unwrap_or_else(|| name.into())
}

/// Kills the process group that a child leads, when it is dropped. A launcher such as `npx` or a
/// shell script leaves the work to a child of its own, which killing the launcher does not reach.
pub struct ProcessGroup(Option<u32>);

impl ProcessGroup {
    pub fn led_by(child: Option<u32>) -> Self {
        Self(child)
    }

    /// Leaves the group's remaining processes running.
    pub fn release(mut self) {
        self.0 = None;
    }
}

#[cfg(unix)]
impl Drop for ProcessGroup {
    fn drop(&mut self) {
        use nix::sys::signal::{Signal, killpg};
        if let Some(leader) = self.0.and_then(|id| i32::try_from(id).ok()) {
            let _ = killpg(nix::unistd::Pid::from_raw(leader), Signal::SIGKILL);
        }
    }
}
