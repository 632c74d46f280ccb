//! `cairn completions` and `cairn man`, generated from the definition of the command line.

use std::io::{self, Write};

use clap::Command;

pub fn completions(mut cli: Command, shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "cairn", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub fn man(cli: Command, folder: Option<&std::path::Path>) -> anyhow::Result<()> {
    match folder {
        Some(folder) => {
            std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(cli, folder))?
        }
        None => clap_mangen::Man::new(cli).render(&mut io::stdout())?,
    }
    Ok(())
}
