//! How long the screen takes: `cargo bench --bench frames --features internals`.
//!
//! Frames are timed in this process, from the key to the changed cells. The first frame and the
//! idle screen are those of the real binary in tmux, so the first frame includes starting tmux.

#[allow(dead_code, clippy::unwrap_used, clippy::expect_used, reason = "it is test support")]
#[path = "../tests/it/support/pane.rs"]
mod pane;

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cairn::internals::Rig;
use pane::Pane;

const SIZE: (u16, u16) = (200, 50);
const EVENTS: usize = 10_000;
const BODY_BYTES: usize = 50_000_000;
const FRAMES: usize = 200;
const STARTS: usize = 9;
const IDLE: Duration = Duration::from_secs(3);

fn main() -> Result<()> {
    println!("{:<52} {:>9} {:>9}", format!("at {}×{}", SIZE.0, SIZE.1), "median", "slowest");
    let mut rig = Rig::long_session(EVENTS, SIZE.0, SIZE.1)?;
    frames("10,000 events: a new event", &mut rig, Rig::notice);
    frames("10,000 events: a page up", &mut rig, |rig| rig.keys("⇞"));

    let record = r#"{"time":"2025-03-04T14:06:11.120Z","level":"ERROR","service":"orders","message":"connect to 10.0.3.7:5432 refused after 3012 ms","attempt":3}"#;
    for (name, separator) in [("of JSON lines", "\n"), ("in one line", ",")] {
        rig.open_result(format!("{record}{separator}").repeat(BODY_BYTES / record.len()));
        frames(&format!("50 MB result {name}: a page down"), &mut rig, |rig| rig.keys("⇟"));
        frames(&format!("50 MB result {name}: top, then end"), &mut rig, |rig| rig.keys("gG"));
        rig.keys("⎋");
    }

    let home = tempfile::tempdir()?;
    let mut cairn = Command::new(env!("CARGO_BIN_EXE_cairn"));
    cairn.current_dir(home.path()).env("CAIRN_HOME", home.path());
    let start = |line: &str| Pane::start(&cairn, line, SIZE);
    for (name, line, text) in [
        ("tmux alone, for comparison", "true", "exit status"),
        ("first frame of `cairn`", "$CAIRN", "? help"),
        ("first frame of `cairn demo`", "$CAIRN demo", "? help"),
    ] {
        let timed = (0..STARTS).map(|_| {
            let started = Instant::now();
            let pane = start(line);
            pane.wait_for(text);
            started.elapsed()
        });
        report(name, timed.collect());
    }
    let pane = start("$CAIRN demo --speed 1000");
    pane.wait_for("Ask a follow-up");
    std::thread::sleep(Duration::from_millis(200));
    let written = pane.bytes_written_in(IDLE).context("tmux did not record the output")?;
    println!("idle for {} s: {written} bytes written", IDLE.as_secs());
    Ok(())
}

fn frames(name: &str, rig: &mut Rig, change: impl Fn(&mut Rig)) {
    rig.draw();
    let timed = (0..FRAMES).map(|_| {
        let started = Instant::now();
        change(rig);
        rig.draw();
        started.elapsed()
    });
    report(name, timed.collect());
}

fn report(name: &str, mut times: Vec<Duration>) {
    times.sort_unstable();
    let [median, slowest] =
        [times.len() / 2, times.len() - 1].map(|index| times[index].as_secs_f64() * 1e3);
    println!("{name:<52} {median:>6.2} ms {slowest:>6.2} ms");
}
