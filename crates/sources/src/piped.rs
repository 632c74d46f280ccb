//! Standard input that stays open, copied to a file as it comes.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use cairn_core::facts::Gap;

/// A command such as `kubectl logs -f` first prints what there is, and then waits. The first look
/// waits this long for it to start, for this much quiet, and no longer than this in all.
const START: Duration = Duration::from_secs(3);
const QUIET: Duration = Duration::from_millis(300);
const LONGEST: Duration = Duration::from_secs(5);
/// A line is written once it is whole, or this long.
const HELD_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Piped {
    failure: Arc<OnceLock<io::Error>>,
}

impl Piped {
    /// Returns once what was waiting in the pipe is in `copy`.
    pub fn start(mut copy: File) -> io::Result<Self> {
        let (piped, (wrote, written)) = (Self::default(), mpsc::sync_channel(1));
        let failure = piped.failure.clone();
        std::thread::Builder::new().spawn(move || {
            let outcome = copy_lines(io::stdin().lock(), &mut copy, || _ = wrote.try_send(()));
            if let Err(error) = outcome.and_then(|()| copy.sync_all()) {
                let _ = failure.set(error);
            }
        })?;
        let (started, mut patience) = (Instant::now(), START);
        while written.recv_timeout(patience).is_ok() && started.elapsed() < LONGEST {
            patience = QUIET;
        }
        Ok(piped)
    }

    pub fn gap(&self) -> Option<Gap> {
        let reason = format!("no longer followed: {}", self.failure.get()?);
        Some(Gap { source: "standard input".to_owned(), reason })
    }
}

fn copy_lines(mut from: impl BufRead, to: &mut impl Write, wrote: impl Fn()) -> io::Result<()> {
    let mut held = Vec::new();
    loop {
        let bytes = match from.fill_buf() {
            Ok([]) => return to.write_all(&held),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            bytes => bytes?,
        };
        let last_end = bytes.iter().rposition(|&byte| byte == b'\n').map(|at| held.len() + at + 1);
        let read = bytes.len();
        held.extend(bytes);
        from.consume(read);
        if let Some(end) = last_end.or((held.len() >= HELD_BYTES).then_some(held.len())) {
            to.write_all(held.drain(..end).as_slice())?;
            wrote();
        }
    }
}
