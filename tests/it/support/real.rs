//! The real servers that `.ci/backends` installs.

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::{Sandbox, within};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A server that `.ci/start-backend` runs for as long as this lives.
pub struct Real(Child, Sandbox);

impl Real {
    pub fn start(name: &str, folder: Sandbox, ready: &[&str]) -> Self {
        Self::start_until(name, folder, |_| curl(ready, "").is_ok())
    }

    pub fn start_until(name: &str, folder: Sandbox, is_ready: impl Fn(&Self) -> bool) -> Self {
        let child = Command::new(format!("{ROOT}/.ci/start-backend"))
            .arg(name)
            .arg(folder.path())
            .stderr(Stdio::null())
            .spawn();
        let real = Self(child.unwrap(), folder);
        let is_up = within(180, || is_ready(&real));
        assert!(is_up, "{name} did not start: {}", real.file("server.log"));
        real
    }

    pub fn path(&self) -> &Path {
        self.1.path()
    }

    pub fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap_or_default()
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        let _ = Command::new("kill").arg(self.0.id().to_string()).status();
        let _ = self.0.wait();
    }
}

pub fn curl(args: &[&str], body: &str) -> Result<String, String> {
    let mut command = Command::new("curl");
    command.args(["-sS", "--fail-with-body", "--noproxy", "*", "--max-time", "120"]).args(args);
    if !body.is_empty() {
        command.args(["--data-binary", "@-"]);
    }
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(body.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(said) } else { Err(said) }
}
