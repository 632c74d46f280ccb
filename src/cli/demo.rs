//! `cairn demo`: a generated incident, investigated for real, with clearing on.

use anyhow::Result;

use super::console::say;
use super::host::Host;
use super::options::{RunOptions, Subject};
use super::screen::demo::{session, settings_in};
use super::screen::{self, ScreenHost};
use super::screen_args::ScreenArgs;
use crate::lab::{Scorecard, Trial, in_plain_words};
use crate::tui::{Beginning, Comparison, Link, Opening};
use cairn_scenario::{Scenario, Truth};
use cairn_session::{Folder, Settings, Store};

/// The run without clearing fits in this, so that no compaction blurs the comparison.
const COMPARED_CONTEXT_TOKENS: usize = 24_000;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(default_value_t)]
    scenario: Scenario,
    /// Play it with clearing off and on, side by side, and say how they compare
    #[arg(long, conflicts_with = "no_plan")]
    compare: bool,
    /// How many times faster than the usual pace, from 0.1 to 1000
    #[arg(long, value_name = "TIMES", default_value_t = 1.0, value_parser = speed)]
    speed: f64,
    #[command(flatten)]
    options: RunOptions,
    #[command(flatten)]
    screen: ScreenArgs,
}

fn speed(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|speed| (0.1..=1000.0).contains(speed))
        .ok_or("give a number from 0.1 to 1000")
}

pub async fn run(args: Args) -> Result<()> {
    let mut screen_host = ScreenHost::new(Host::load(args.options)?, Subject::default());
    screen_host.speed = args.speed;
    screen::show(screen_host, &args.screen, async |screen_host| match args.compare {
        true => compare(screen_host, args.scenario).await.map(Beginning::Session),
        false => Ok(Beginning::Opening(Opening::Demo(args.scenario.to_string()))),
    })
    .await
}

/// Clearing pays in a long investigation, so this one is asked to look at every service.
fn thorough_question(truth: &Truth) -> String {
    format!("{} Check each of {}.", truth.question, truth.applications.join(", "))
}

/// Runs both arms to their ends, and gives their replay. Both sessions are kept.
async fn compare(screen_host: &ScreenHost, scenario: Scenario) -> Result<Link> {
    let on = settings_in(&screen_host.host, COMPARED_CONTEXT_TOKENS)?;
    let off = Settings { clear_bytes: 0, ..on.clone() };
    // The agents look for earlier sessions in an empty store, so that neither learns of the other.
    let empty = tempfile::tempdir()?;
    let isolated = Host { store: Store::new(empty.path()), ..screen_host.host.clone() };
    let arm = async |settings: Settings| -> Result<(Folder, Trial)> {
        say(&format!(
            "Running {scenario} with clearing {}…",
            if settings.clears() { "on" } else { "off" }
        ));
        let (log, truth) = session(&screen_host.host, scenario, settings, thorough_question)?;
        let mut agent = isolated.agent(log).await?;
        agent.run().await?;
        let probe = agent.probe().await?;
        let trial = Trial::of(agent.log().entries(), &truth.culprit.into(), Some(&probe));
        Ok((agent.log().folder().clone(), trial))
    };
    let ((off, off_trial), (on, on_trial)) = (arm(off).await?, arm(on).await?);
    let summary = in_plain_words(&off_trial, &on_trial);
    let card = Scorecard::clearing(&scenario.to_string(), off_trial, on_trial);
    // The table is taller than most terminals, so the outcome comes first.
    let scorecard = format!("{}: {}\n\n{}", card.outcome, card.reason, card.text());
    screen_host.replay(
        on,
        Some(Comparison { entries: off.entries()?, summary, scorecard, speed: screen_host.speed }),
    )
}
