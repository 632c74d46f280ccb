//! The terminal: taking it, reading its keys, lending it to a pager, and always giving it back.

use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::mem::ManuallyDrop;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{self, Event};
use crossterm::{cursor, execute, queue, terminal};
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

/// How soon the thread that reads keys notices that it is to stop.
const KEY_POLL: Duration = Duration::from_millis(100);

/// Whether there is a terminal to draw on and to read keys from. It turns false when one vanishes.
pub fn is_available() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub struct Terminal {
    /// Its own `Drop` writes to standard error, which panics once the terminal is gone.
    screen: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    keys: Keys,
    mouse: bool,
    panics: HeldPanics,
}

impl Terminal {
    pub fn take(mouse: bool) -> io::Result<Self> {
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let screen = ManuallyDrop::new(ratatui::Terminal::new(backend)?);
        let panics = hold_panics();
        enter(mouse).inspect_err(|_| leave())?;
        Ok(Self { screen, keys: Keys::listen(), mouse, panics })
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        queue!(self.screen.backend_mut(), terminal::BeginSynchronizedUpdate)?;
        self.screen.draw(|frame| draw(frame.buffer_mut()))?;
        execute!(self.screen.backend_mut(), terminal::EndSynchronizedUpdate)
    }

    /// Makes the next frame draw every cell.
    pub fn forget_frame(&mut self) -> io::Result<()> {
        let size = self.screen.size()?;
        self.screen.resize(size.into())
    }

    /// Absent once the keyboard cannot be read.
    pub async fn event(&mut self) -> Option<Event> {
        self.keys.events.recv().await
    }

    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(self.screen.backend_mut(), CopyToClipboard::to_clipboard_from(text))
    }

    /// Shows `text` in `$PAGER`, and waits until that ends.
    pub async fn page(&mut self, text: &str) -> Result<()> {
        self.keys.stop().await;
        leave();
        let paged = page(text).await;
        enter(self.mouse)?;
        self.keys = Keys::listen();
        self.forget_frame()?;
        paged
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        use io::Write;
        if !std::thread::panicking() {
            leave();
        }
        for panic in self.panics.lock().ok().and_then(|mut held| held.take()).unwrap_or_default() {
            let _ = writeln!(io::stderr(), "cairn: a background task {panic}");
        }
    }
}

fn enter(mouse: bool) -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), terminal::EnterAlternateScreen, event::EnableBracketedPaste)?;
    if mouse { execute!(io::stdout(), event::EnableMouseCapture) } else { Ok(()) }
}

/// Errors are dropped: they mean that the terminal is gone.
fn leave() {
    let _ = execute!(
        io::stdout(),
        terminal::EndSynchronizedUpdate,
        event::DisableMouseCapture,
        event::DisableBracketedPaste,
        terminal::LeaveAlternateScreen,
        cursor::Show
    );
    let _ = terminal::disable_raw_mode();
}

/// Present while the screen is up.
type HeldPanics = Arc<Mutex<Option<Vec<String>>>>;

/// A panic on the drawing thread gives the terminal back before it is reported. One on another
/// thread leaves the screen running, so its report is held until the screen closes.
fn hold_panics() -> HeldPanics {
    let panics = Arc::new(Mutex::new(Some(Vec::new())));
    let (held, drawing, report) =
        (Arc::clone(&panics), std::thread::current().id(), std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        if let Ok(Some(held)) = held.lock().as_deref_mut() {
            if std::thread::current().id() != drawing {
                return held.push(panic.to_string());
            }
            leave();
        }
        report(panic);
    }));
    panics
}

async fn page(text: &str) -> Result<()> {
    let named = std::env::var("PAGER").unwrap_or_default();
    let mut words = shlex::split(&named).unwrap_or_default().into_iter();
    let program = words.next().unwrap_or_else(|| "less".to_owned());
    let mut pager =
        (tokio::process::Command::new(&program).args(words).stdin(Stdio::piped()).spawn())
            .with_context(|| format!("Cannot start the pager {program}; name another in $PAGER"))?;
    if let Some(mut input) = pager.stdin.take() {
        // A pager that is closed early does not read the rest.
        let _ = input.write_all(text.as_bytes()).await;
    }
    pager.wait().await?;
    Ok(())
}

/// Keys come from a thread of our own. crossterm's reader spins inside its lock once the terminal
/// is gone, and with its `EventStream` that would hang the drawing thread too.
struct Keys {
    events: mpsc::UnboundedReceiver<Event>,
    stop: Arc<AtomicBool>,
}

impl Keys {
    fn listen() -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        std::thread::spawn(move || -> Result<()> {
            while !(stopped.load(Ordering::Relaxed) || sender.is_closed()) {
                if event::poll(KEY_POLL)? {
                    sender.send(event::read()?)?;
                }
            }
            Ok(())
        });
        Self { events, stop }
    }

    /// Stops the thread that reads keys, and waits a bounded time for it.
    async fn stop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let drained = async { while self.events.recv().await.is_some() {} };
        let _ = tokio::time::timeout(10 * KEY_POLL, drained).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEAVE_SCREEN: &str = "\x1b[?1049l";

    /// A panic hook is global, so the test panics in a child process.
    #[test]
    fn only_a_panic_of_the_drawing_thread_gives_the_terminal_back() {
        const CHILD: &str = "CAIRN_TEST_PANICS";
        if std::env::var_os(CHILD).is_some() {
            let held = hold_panics();
            std::thread::spawn(|| assert_eq!("a task", "")).join().unwrap_err();
            println!("held {}", held.lock().unwrap().iter().flatten().count());
            assert_eq!("a frame", "");
        }
        let name = std::thread::current().name().unwrap().to_owned();
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child.args(["--exact", &name, "--nocapture"]).env(CHILD, "").output().unwrap();
        let [drawn, said] = [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
        let (before, after) = drawn.split_once("held 1").unwrap();
        assert!(!before.contains(LEAVE_SCREEN) && after.contains(LEAVE_SCREEN), "{drawn:?}");
        assert!(said.contains("a frame") && !said.contains("a task"), "{said}");
    }
}
