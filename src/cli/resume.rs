//! `cairn resume`: goes on with a stored session.

use super::headless;
use super::host::Host;
use super::options::{RunOptions, Subject};
use super::screen::{self, Desk};
use super::screen_args::ScreenArgs;
use cairn_session::{Event, Speaker};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session's id, the start of one, or `last`
    id: String,
    /// A follow-up question or a hint
    question: Option<String>,
    /// Go on without a screen, and print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: RunOptions,
    #[command(flatten)]
    look: ScreenArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let host = Host::load(args.options)?;
    let mut log = host.reopen(host.store.find(&args.id)?)?;
    if let Some(text) = args.question {
        log.append(Event::Said { by: Speaker::Operator, text })?;
    }
    if args.json || !crate::tui::is_available() {
        return headless::investigate(&host, log, args.json).await;
    }
    screen::show(Desk::new(host, Subject::default()), &args.look, async |desk| {
        Ok(Some(desk.serve(log)))
    })
    .await
}
