//! `cairn export`: a whole session as one file.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::host;
use cairn_session::Folder;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session's id, the start of one, or `last`
    id: String,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let folder = host::store()?.find(&args.id)?;
    match &args.out {
        None => write(&folder, io::stdout().lock()),
        Some(path) => {
            save(&folder, path).with_context(|| format!("cannot write {}", path.display()))
        }
    }
}

/// The file is private, and appears only when it is whole.
fn save(folder: &Folder, path: &Path) -> anyhow::Result<()> {
    let mut file =
        tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
    write(folder, &mut file)?;
    file.persist(path)?;
    Ok(())
}

fn write(folder: &Folder, out: impl Write) -> anyhow::Result<()> {
    let mut out = BufWriter::new(out);
    for line in folder.export()? {
        writeln!(out, "{}", line?)?;
    }
    Ok(out.flush()?)
}
