//! `cairn resume`: goes on with a stored session.

use std::path::PathBuf;

use super::console::{UsageError, say};
use super::headless;
use super::host::Host;
use super::kube_args::KubeArgs;
use super::options::{RunOptions, Subject, absolute_paths};
use super::privacy::Disclosure;
use super::screen::{self, ScreenHost};
use super::screen_args::ScreenArgs;
use cairn_session::{Event, Speaker};
use cairn_telemetry::read::is_stdin;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session's id, the start of one, or `last`
    id: String,
    /// A follow-up question or a hint
    question: Option<String>,
    /// Where the session's files are now, in place of all its paths; may be repeated
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    #[command(flatten)]
    cluster: KubeArgs,
    /// Go on without a screen, and print one JSON object
    #[arg(long)]
    json: bool,
    /// Keep reading the files while the screen is open
    #[arg(long, conflicts_with = "json")]
    follow: bool,
    #[command(flatten)]
    disclosure: Disclosure,
    #[command(flatten)]
    options: RunOptions,
    #[command(flatten)]
    screen: ScreenArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    if args.from.iter().any(is_stdin) {
        let advice = "a resumed session reads no standard input. Save it to a file, and give --from its path";
        return Err(UsageError(advice.to_owned()).into());
    }
    let host = Host {
        granted: absolute_paths(&args.from)?,
        cluster: args.cluster,
        follows: args.follow,
        ..Host::load(args.options)?
    };
    let mut log = host.reopen(host.store.find(&args.id)?)?;
    if !host.granted.is_empty() {
        log.append(Event::Relocated(host.granted.clone()))?;
    }
    for path in log.state().task.paths.iter().filter(|path| !is_stdin(path) && !path.exists()) {
        say(&format!(
            "cairn: {} is no longer there. If it was moved, give its new place with --from",
            path.display()
        ));
    }
    if let Some(text) = args.question {
        log.append(Event::Said { by: Speaker::Operator, text })?;
    }
    if args.json || !crate::tui::is_available() {
        return headless::investigate(&host, log, args.json, args.disclosure).await;
    }
    screen::show(ScreenHost::new(host, Subject::default()), &args.screen, async |screen_host| {
        Ok(Some(screen_host.serve(log)))
    })
    .await
}
