//! `cairn show`: the stored bytes of a result, or a note.

use std::io::{self, IsTerminal, Write};

use anyhow::anyhow;

use super::{host, outcome};
use cairn_core::text;
use cairn_session::{Folder, State};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session's id, the start of one, or `last`
    id: String,
    /// A result (r7) or a note (n3); without it, the verdict
    pointer: Option<String>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let folder = host::store()?.find(&args.id)?;
    let state = State::fold(&folder.entries()?);
    let text = match &args.pointer {
        Some(pointer) => stored(&folder, &state, pointer)?,
        None => outcome::whole(folder.id(), &state) + "\n",
    };
    let mut out = io::stdout().lock();
    // A pipe gets the exact bytes; a terminal must not be steered by them.
    if out.is_terminal() {
        writeln!(out, "{}", text::sanitize(&text).trim_end())?;
    } else {
        out.write_all(text.as_bytes())?;
    }
    Ok(out.flush()?)
}

fn stored(folder: &Folder, state: &State, pointer: &str) -> anyhow::Result<String> {
    if let Some(tracked) = pointer.parse().ok().and_then(|id| state.result(id)) {
        return Ok(folder.body(&tracked.result)?.into_owned());
    }
    let note = pointer.parse().ok().and_then(|id| state.note(id));
    note.map(|note| format!("{}\n", note.text)).ok_or_else(|| {
        let range = |letter: char, count: usize, noun: &str| match count {
            0 => format!("no {noun}"),
            _ => format!("the {noun} {letter}1 to {letter}{count}"),
        };
        let (results, notes) = (
            range('r', state.next_result().0 as usize - 1, "results"),
            range('n', state.notes.len(), "notes"),
        );
        anyhow!("unknown pointer {pointer:?}. Session {} has {results} and {notes}", folder.id())
    })
}
