//! Where a report or an export goes: standard output, or a file that only the user can read.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

#[derive(Debug, clap::Args)]
pub struct Destination {
    /// The file to write, readable only by you [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Destination {
    pub fn write(
        &self,
        content: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let fill = |out: &mut dyn Write| {
            let mut out = BufWriter::new(out);
            content(&mut out)?;
            Ok(out.flush()?)
        };
        match &self.out {
            None => fill(&mut io::stdout().lock()),
            Some(path) => {
                replace(path, fill).with_context(|| format!("cannot write {}", path.display()))
            }
        }
    }
}

/// A new file takes the old one's place once it is whole, so it never has the old one's mode.
fn replace(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    // A pipe or a device cannot be replaced.
    if path.exists() && !path.is_file() {
        return fill(&mut File::create(path)?);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    fill(&mut file)?;
    file.persist(path)?;
    Ok(())
}
