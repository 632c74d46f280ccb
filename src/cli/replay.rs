//! `cairn replay`: plays a stored session, or follows one that runs elsewhere. It asks no model.

use super::host::Host;
use super::options::{RunOptions, Subject};
use super::screen::{self, Desk};
use super::screen_args::ScreenArgs;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session's id, the start of one, or `last`
    id: String,
    #[command(flatten)]
    look: ScreenArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let host = Host::load(RunOptions::default())?;
    let folder = host.store.find(&args.id)?;
    let desk = Desk::new(host, Subject::default());
    screen::show(desk, &args.look, async |desk| desk.replay(folder, None).map(Some)).await
}
