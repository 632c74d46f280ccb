//! Runs one program, without a shell, within limits of time and size.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::OnceLock;
use std::time::Duration;
use std::{fmt, io};

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{sleep, timeout};

use cairn_core::text;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);
/// For standard output, and again for standard error.
const OUTPUT_BYTES: u64 = 8_000_000;
/// A program's background child may hold the pipes open long after the program has ended.
const DRAIN_WAIT: Duration = Duration::from_millis(500);
/// Nobody is there to page, to answer a prompt or to see colours.
const UNATTENDED: [(&str, &str); 7] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("AWS_PAGER", ""),
    ("SYSTEMD_PAGER", ""),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("NO_COLOR", "1"),
    ("TERM", "dumb"),
];

static WITHHELD: OnceLock<Vec<String>> = OnceLock::new();

/// Names the variables that hold cairn's own keys, which no program inherits. Like the environment
/// itself this belongs to the process, so no caller can forget it. Only the first call counts.
pub fn withhold(variables: &[&str]) {
    WITHHELD.get_or_init(|| variables.iter().map(ToString::to_string).collect());
}

/// A program with its exact arguments.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Invocation {
    pub program: String,
    pub args: Vec<String>,
    /// Added to the inherited environment.
    pub env: BTreeMap<String, String>,
    /// Where it runs, if not in the working directory.
    pub directory: Option<PathBuf>,
    pub timeout: Duration,
}

/// What a program wrote until it ended or was stopped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Captured {
    pub stdout: String,
    pub stderr: String,
    pub ending: Ending,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(ExitStatus),
    TimedOut(Duration),
    Flooded,
    Interrupted,
}

impl Ending {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Exited(status) if status.success())
    }
}

/// As it follows the program's name.
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let when = match self {
            Self::Exited(status) => return write!(f, "ended with {status}"),
            Self::TimedOut(limit) => format!("after {}", text::duration(limit.as_secs_f64())),
            Self::Flooded => format!("after writing {}", text::size(OUTPUT_BYTES)),
            Self::Interrupted => "by the operator".to_owned(),
        };
        write!(f, "was stopped {when}, so its output is partial")
    }
}

impl Invocation {
    /// Nothing if `argv` names no program.
    pub fn new(argv: impl IntoIterator<Item = String>) -> Option<Self> {
        let mut argv = argv.into_iter();
        let program = argv.next().filter(|program| !program.is_empty())?;
        let (args, env) = (argv.collect(), BTreeMap::new());
        Some(Self { program, args, env, directory: None, timeout: TIMEOUT })
    }

    /// Runs until the program ends, meets a limit, or `interrupt` is ready. Then, and also when the
    /// future is dropped, the program's process group is killed.
    pub async fn run(&self, interrupt: impl Future<Output = ()>) -> io::Result<Captured> {
        let mut child = Running(self.command().spawn()?);
        let pipes = (child.0.stdout().take(), child.0.stderr().take());
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let finish = async {
            let reading = async {
                tokio::try_join!(read(pipes.0, &mut stdout), read(pipes.1, &mut stderr)).err()
            };
            tokio::pin!(reading);
            let (flooded, status) = tokio::select! {
                flooded = &mut reading => (flooded, None),
                status = child.0.wait() => {
                    (timeout(DRAIN_WAIT, reading).await.ok().flatten(), Some(status))
                }
            };
            match (flooded, status) {
                (Some(Flood), _) => Ok(Ending::Flooded),
                (None, Some(status)) => status.map(Ending::Exited),
                (None, None) => child.0.wait().await.map(Ending::Exited),
            }
        };
        let ending = tokio::select! {
            ending = finish => ending?,
            () = sleep(self.timeout) => Ending::TimedOut(self.timeout),
            () = interrupt => Ending::Interrupted,
        };
        let lossy = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Ok(Captured { stdout: lossy(stdout), stderr: lossy(stderr), ending })
    }

    fn command(&self) -> CommandWrap {
        let mut command = CommandWrap::with_new(&self.program, |command| {
            command.args(&self.args).envs(UNATTENDED).envs(&self.env);
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
            for variable in WITHHELD.get().into_iter().flatten() {
                command.env_remove(variable);
            }
            if let Some(directory) = &self.directory {
                command.current_dir(directory);
            }
        });
        // A new session has no controlling terminal, so a password prompt fails at once instead of
        // drawing over the screen.
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessSession);
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        command.wrap(KillOnDrop);
        command
    }
}

/// Kills the whole process group on drop. `KillOnDrop` alone reaches only its leader.
struct Running(Box<dyn ChildWrapper>);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.start_kill();
    }
}

struct Flood;

/// Appends as it reads, so that what has arrived outlives a cancelled read.
async fn read(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) -> Result<(), Flood> {
    let Some(pipe) = pipe else { return Ok(()) };
    let mut pipe = pipe.take(OUTPUT_BYTES + 1);
    while let Ok(1..) = pipe.read_buf(kept).await {}
    if pipe.limit() == 0 { Err(Flood) } else { Ok(()) }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::future::pending;

    use super::*;

    fn script(text: &str) -> Invocation {
        Invocation::new(["sh", "-c", text].map(String::from)).unwrap()
    }

    async fn assert_ends(pid: &str) {
        for _ in 0..500 {
            match std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())) {
                Ok(stat) if !stat.contains(") Z") => sleep(Duration::from_millis(10)).await,
                _ => return,
            }
        }
        panic!("{pid} still runs");
    }

    #[tokio::test]
    async fn a_program_gets_no_shell_no_input_no_terminal_and_no_key() {
        let echo = Invocation::new(["echo", "$HOME; `id` *"].map(String::from)).unwrap();
        assert_eq!(echo.run(pending()).await.unwrap().stdout, "$HOME; `id` *\n");
        withhold(&["CARGO_PKG_NAME"]);
        let terminal = "cut -d' ' -f7 /proc/self/stat";
        let probe = script(&format!("cat; {terminal}; echo ${{CARGO_PKG_NAME-unset}} $PAGER"));
        assert_eq!(probe.run(pending()).await.unwrap().stdout, "0\nunset cat\n");
    }

    #[tokio::test]
    async fn a_hang_is_stopped_with_its_children_and_keeps_its_output() {
        let timeout = Duration::from_secs(1);
        let hang = Invocation { timeout, ..script("sleep 60 & echo $!; wait") };
        let captured = hang.run(pending()).await.unwrap();
        assert_eq!(captured.ending.to_string(), "was stopped after 1 s, so its output is partial");
        assert!(captured.stdout.trim().parse::<u32>().is_ok());
        assert_ends(&captured.stdout).await;
    }

    #[tokio::test]
    async fn a_flood_on_either_pipe_is_stopped() {
        for flood in ["yes", "yes >&2"] {
            let Captured { stdout, stderr, ending } = script(flood).run(pending()).await.unwrap();
            assert_eq!(ending, Ending::Flooded);
            assert_eq!((stdout.len() + stderr.len()) as u64, OUTPUT_BYTES + 1);
        }
    }

    #[tokio::test]
    async fn a_child_that_is_left_behind_neither_delays_the_result_nor_survives() {
        let captured = script("sleep 60 & echo $!").run(pending()).await.unwrap();
        assert!(captured.ending.is_success());
        assert_ends(&captured.stdout).await;
    }

    #[tokio::test]
    async fn dropping_the_future_stops_the_children() {
        let folder = tempfile::tempdir().unwrap();
        let directory = Some(folder.path().to_owned());
        let hang = Invocation { directory, ..script("sleep 60 & echo $! > a; mv a pid; wait") };
        let started = async {
            while !folder.path().join("pid").exists() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            ended = hang.run(pending()) => panic!("{ended:?}"),
            () = started => {}
        }
        assert_ends(&std::fs::read_to_string(folder.path().join("pid")).unwrap()).await;
    }
}
