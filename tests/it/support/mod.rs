//! What the tests share.

pub mod backend;
pub mod pane;
pub mod real;
pub mod script;
pub mod server;
pub mod shop;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

/// The heap and the stacks of any command. Only Linux enforces such a cap.
pub const MEMORY_CAP: usize = 256 << 20;

/// A scratch folder that serves as working folder and `CAIRN_HOME`.
pub struct Sandbox {
    folder: tempfile::TempDir,
    memory_cap: usize,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), memory_cap: MEMORY_CAP }
    }

    pub fn capped(self, memory_cap: usize) -> Self {
        Self { memory_cap, ..self }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The `CAIRN_HOME` of the commands run here.
    pub fn home(&self) -> PathBuf {
        self.path().join("home")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// The binary under the memory cap, cut off from the developer's own keys, servers and proxies.
    pub fn command(&self, args: &[&str]) -> Command {
        let binary = env!("CARGO_BIN_EXE_cairn");
        let capped = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/fixtures/capped.sh");
        let mut command = Command::new(if cfg!(target_os = "linux") { capped } else { binary });
        command
            .env("CAPPED_PROGRAM", binary)
            .env("CAPPED_KIB", (self.memory_cap >> 10).to_string());
        // Each thread's stack counts, so their number must not depend on the machine.
        command.env("TOKIO_WORKER_THREADS", "2").env("RAYON_NUM_THREADS", "2");
        command.args(args).current_dir(self.path()).stdin(Stdio::null());
        let providers =
            ["OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "AZURE_", "OPENROUTER_", "OLLAMA_"];
        for (name, _) in std::env::vars_os() {
            if providers.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.env_remove("BROWSER");
        command.env("KUBECONFIG", self.path().join("kubeconfig"));
        command.env("CAIRN_HOME", self.home()).env("TZ", "UTC").env("NO_PROXY", "*");
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn stdout(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.stdout(args)).unwrap()
    }

    /// The standard error of a command that must exit with `status`.
    #[track_caller]
    pub fn failure(&self, status: i32, args: &[&str]) -> String {
        let output = self.run(args);
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(status), "{args:?}: {stderr}");
        stderr
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Whether `holds` comes true within so many seconds.
pub fn within(seconds: u64, mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() > Duration::from_secs(seconds) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    true
}

/// The rows that are open in the checklist of `run --json`.
#[track_caller]
pub fn open_rows(outcome: &Value) -> Vec<&str> {
    let rows = outcome["checklist"].as_array().unwrap();
    assert_eq!(rows.len(), 7);
    let open = rows.iter().filter(|check| check["status"] == "open");
    open.map(|check| check["row"].as_str().unwrap()).collect()
}
