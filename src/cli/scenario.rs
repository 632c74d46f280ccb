//! `cairn scenario`: writes a generated incident as ordinary files.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};

use cairn_scenario::Scenario;

#[derive(Debug, clap::Args)]
pub struct Args {
    name: Scenario,
    /// The folder to write into; it must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Changes the names, the topology and the noise; 0 is the demo
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let folder = args.out.to_string_lossy();
    // Files of another incident would be read as part of this one.
    if args.out.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        bail!("{folder} is not empty; give --out a new folder");
    }
    let truth = (args.name.write(args.seed, &args.out))
        .with_context(|| format!("cannot write the scenario into {folder}"))?;
    super::console::say(&format!(
        "Wrote {} (seed {}) into {folder}. To investigate it:",
        args.name, args.seed
    ));
    let (question, folder) = (shlex::try_quote(&truth.question)?, shlex::try_quote(&folder)?);
    writeln!(io::stdout(), "cairn run {question} --from {folder} --at {}", truth.at)?;
    Ok(())
}
