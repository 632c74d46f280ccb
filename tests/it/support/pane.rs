//! A real terminal for the binary: one pane of a tmux server of our own.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Pane {
    /// Holds the server's socket.
    folder: tempfile::TempDir,
}

impl Pane {
    /// Runs a shell line with the folder and the environment of `like`; `$CAIRN` is its program.
    pub fn start(like: &Command, line: &str, (width, height): (u16, u16)) -> Self {
        let pane = Self { folder: tempfile::tempdir().unwrap() };
        let mut tmux = pane.tmux();
        tmux.env("CAIRN", like.get_program()).env("SHELL", "/bin/sh").env_remove("NO_COLOR");
        for (name, value) in like.get_envs() {
            match value {
                Some(value) => tmux.env(name, value),
                None => tmux.env_remove(name),
            };
        }
        tmux.current_dir(like.get_current_dir().unwrap());
        // The pane outlives the line, so that what is left on the screen can be read.
        let line = format!("{line}; echo \"exit status $?\"; sleep {}", PATIENCE.as_secs());
        let started = tmux
            .args(["new-session", "-d", "-x", &width.to_string(), "-y", &height.to_string(), &line])
            .status();
        assert!(started.expect("this test needs tmux").success());
        pane
    }

    fn tmux(&self) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.folder.path().join("socket"));
        tmux
    }

    /// Runs a tmux command, and gives what it prints.
    pub fn ask(&self, args: &[&str]) -> String {
        let printed = self.tmux().args(args).output().map(|output| output.stdout);
        String::from_utf8_lossy(&printed.unwrap_or_default()).into_owned()
    }

    /// Each is a key's name in tmux, or else text to type.
    pub fn keys(&self, keys: &[&str]) {
        self.ask(&[&["send-keys"], keys].concat());
    }

    /// The screen, once it holds `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        let start = Instant::now();
        loop {
            let screen = self.ask(&["capture-pane", "-p", "-J"]);
            if screen.contains(text) {
                return screen;
            }
            assert!(start.elapsed() < PATIENCE, "{text:?} never came:\n{screen}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// The number of bytes that the program writes to the terminal in `time`.
    pub fn bytes_written_in(&self, time: Duration) -> Option<u64> {
        let file: PathBuf = self.folder.path().join("output");
        self.ask(&["pipe-pane", &format!("cat > '{}'", file.display())]);
        std::thread::sleep(time);
        self.ask(&["pipe-pane"]);
        file.metadata().ok().map(|file| file.len())
    }
}

impl Drop for Pane {
    fn drop(&mut self) {
        self.ask(&["kill-server"]);
    }
}
