//! `cairn eval`: how often a model names the faulted service.

use std::io::{self, Write};

use clap::ValueEnum;

use super::bench::{Bench, Selection};
use super::host::Host;
use super::options::RunOptions;
use crate::lab::Evaluation;
use cairn_scenario::Scenario;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Do not say when the trouble began
    #[arg(long)]
    no_at: bool,
    /// Print one JSON object, with every run
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: RunOptions,
}

pub async fn run(mut args: Args) -> anyhow::Result<()> {
    if args.selection.scenario.is_empty() {
        args.selection.scenario = Scenario::value_variants().to_vec();
    }
    let host = Host::load(args.options)?;
    let settings = host.settings()?;
    let (subject, cases) = args.selection.cases()?;
    let mut evaluation = Evaluation::default();
    let work = async |bench: &Bench| {
        for case in cases {
            let mut case = case?;
            case.task.at = case.task.at.filter(|_| !args.no_at);
            evaluation.add(&case, bench.run(&case, &settings, None).await?);
        }
        Ok(())
    };
    Bench::with(&host, args.selection.keep, work).await?;
    let printed = if args.json {
        format!("{:#}", evaluation.json(&subject))
    } else {
        evaluation.text(&subject)
    };
    Ok(writeln!(io::stdout(), "{printed}")?)
}
