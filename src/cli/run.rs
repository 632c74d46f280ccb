//! `cairn run`: an investigation without a screen.

use super::headless;
use super::host::Host;
use super::options::{RunOptions, Subject};
use super::privacy::Disclosure;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What is wrong, in your words
    #[arg(required_unless_present = "alert_from")]
    question: Option<String>,
    #[command(flatten)]
    subject: Subject,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    disclosure: Disclosure,
    #[command(flatten)]
    options: RunOptions,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let host = Host::load(args.options)?;
    let subject = host.settle(args.subject).await?;
    let log = host.store.create(host.task(args.question.unwrap_or_default(), &subject)?)?;
    headless::investigate(&host, log, args.json, args.disclosure).await
}
