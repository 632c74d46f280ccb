//! `cairn replay`: plays a stored session, or follows one that runs elsewhere. It asks no model.

use super::host::Host;
use super::options::{RunOptions, Subject};
use super::screen::{self, ScreenHost};
use super::screen_args::ScreenArgs;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session's id, the start of one, or `last`
    id: String,
    #[command(flatten)]
    screen: ScreenArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let host = Host::load(RunOptions::default())?;
    let folder = host.store.find(&args.id)?;
    let screen_host = ScreenHost::new(host, Subject::default());
    screen::show(screen_host, &args.screen, async |screen_host| {
        screen_host.replay(folder, None).map(Some)
    })
    .await
}
