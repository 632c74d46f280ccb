//! An MCP server that runs as a child process over stdio.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::{TokioChildProcess, Transport};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use cairn_platform::ProcessGroup;

/// What is kept of a child's standard error, to say why it died.
const STDERR_BYTES: usize = 2_048;
/// Standard error is a pipe of its own, so its last lines can arrive after the exit is seen.
const STDERR_WAIT: Duration = Duration::from_millis(200);

pub struct Child {
    process: TokioChildProcess,
    /// Kills the process group on drop. rmcp does that in a spawned task, which never runs while
    /// cairn exits. On Windows a job object does it.
    _group: ProcessGroup,
}

impl Child {
    pub fn spawn(mut command: Command) -> io::Result<(Self, Option<StderrTail>)> {
        command.kill_on_drop(true);
        // An inherited standard error would draw over the screen.
        let (process, stderr) =
            TokioChildProcess::builder(command).stderr(Stdio::piped()).spawn()?;
        let _group = ProcessGroup::led_by(process.id());
        Ok((Self { process, _group }, stderr.map(StderrTail::drain)))
    }
}

impl Transport<RoleClient> for Child {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.process.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        self.process.receive().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.process.close().await
    }
}

/// The end of a child's standard error.
#[derive(Clone)]
pub struct StderrTail(watch::Receiver<Vec<u8>>);

impl StderrTail {
    /// Reads it to its end, since a full pipe would block the child.
    fn drain(mut stderr: ChildStderr) -> Self {
        let (sender, receiver) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut buffer = vec![0; 8 << 10];
            while let Ok(read @ 1..) = stderr.read(&mut buffer).await {
                sender.send_modify(|tail| {
                    tail.extend(&buffer[..read]);
                    tail.drain(..tail.len().saturating_sub(STDERR_BYTES));
                });
            }
        });
        Self(receiver)
    }

    /// The last line, if the child has ended.
    pub async fn line(mut self) -> Option<String> {
        timeout(STDERR_WAIT, async { while self.0.changed().await.is_ok() {} }).await.ok()?;
        let tail = String::from_utf8_lossy(&self.0.borrow()).into_owned();
        tail.lines().rfind(|line| line.contains(char::is_alphabetic)).map(str::to_owned)
    }
}
