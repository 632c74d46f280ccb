//! `cairn demo`: a generated incident, investigated for real, with clearing on.

use std::fs;

use anyhow::{Context, Result};

use super::launch::Host;
use super::options::{RunOptions, Subject};
use super::say;
use super::screen::{self, Desk, ScreenArgs};
use crate::lab::{CLEAR_BYTES, Scorecard, Trial};
use crate::tui::{Beginning, Comparison, Link, Opening};
use cairn_scenario::{Scenario, Truth};
use cairn_session::{BUILTIN, Folder, Log, Settings, Store, Task};

/// A window in which this small incident visibly fills and empties the gauge.
const CONTEXT_TOKENS: usize = 16_000;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(default_value_t)]
    scenario: Scenario,
    /// Play it with clearing off and on, side by side, and end on the scorecard
    #[arg(long, conflicts_with = "no_plan")]
    compare: bool,
    /// How many times faster than the usual pace, from 0.1 to 1000
    #[arg(long, value_name = "TIMES", default_value_t = 1.0, value_parser = speed)]
    speed: f64,
    #[command(flatten)]
    options: RunOptions,
    #[command(flatten)]
    look: ScreenArgs,
}

fn speed(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|speed| (0.1..=1000.0).contains(speed))
        .ok_or("give a number from 0.1 to 1000")
}

pub async fn run(args: Args) -> Result<()> {
    let mut desk = Desk::new(Host::load(args.options)?, Subject::default());
    desk.speed = args.speed;
    screen::show(desk, &args.look, async |desk| match args.compare {
        true => compare(desk, args.scenario).await.map(Beginning::Session),
        false => Ok(Beginning::Opening(Opening::Demo(args.scenario.to_string()))),
    })
    .await
}

/// Runs both arms to their ends, and gives their replay. Both sessions are kept.
async fn compare(desk: &Desk, scenario: Scenario) -> Result<Link> {
    let on = settings(&desk.host)?;
    let off = Settings { clear_bytes: 0, ..on.clone() };
    // The agents look for earlier sessions in an empty store, so that neither learns of the other.
    let nowhere = tempfile::tempdir()?;
    let unaware = Host { store: Store::new(nowhere.path()), ..desk.host.clone() };
    let arm = async |settings: Settings| -> Result<(Folder, Trial)> {
        say(&format!(
            "Running {scenario} with clearing {}…",
            if settings.clears() { "on" } else { "off" }
        ));
        let (log, truth) = session(&desk.host, scenario, settings)?;
        let mut agent = unaware.agent(log).await?;
        agent.run().await?;
        let probe = agent.probe().await?;
        let trial = Trial::of(agent.log().entries(), &truth.culprit.into(), Some(&probe));
        Ok((agent.log().folder().clone(), trial))
    };
    let ((off, off_trial), (on, on_trial)) = (arm(off).await?, arm(on).await?);
    let card = Scorecard::clearing(&scenario.to_string(), off_trial, on_trial);
    // The table is taller than most terminals, so what it comes to is said first.
    let scorecard = format!("{}: {}\n\n{}", card.outcome, card.reason, card.text());
    desk.replay(on, Some(Comparison { entries: off.entries()?, scorecard, speed: desk.speed }))
}

/// A new session that keeps the scenario's files in its own folder, so that they last as long.
pub fn session(host: &Host, scenario: Scenario, settings: Settings) -> Result<(Log, Truth)> {
    // Beside the sessions, so that moving the files in is a rename.
    let beside = host.home.sessions.parent().unwrap_or(&host.home.sessions);
    let cannot = || format!("cannot write the demo's files under {}", beside.display());
    let files = fs::create_dir_all(beside)
        .and_then(|()| tempfile::tempdir_in(beside))
        .with_context(cannot)?;
    let truth = scenario.write(0, files.path()).with_context(cannot)?;
    let log = host.store.create(Task {
        question: truth.question.clone(),
        at: Some(truth.at),
        settings,
        ..Task::default()
    })?;
    fs::rename(files.path(), log.folder().data_path()).with_context(cannot)?;
    Ok((log, truth))
}

/// Flags count and the configuration does not: a demo must not run up a bill unasked.
pub fn settings(host: &Host) -> Result<Settings> {
    let demo = Settings {
        model: BUILTIN.to_owned(),
        context_tokens: CONTEXT_TOKENS,
        clear_bytes: CLEAR_BYTES,
        plan: !host.options.no_plan,
        ..Settings::default()
    };
    host.options.over(demo, &host.config)
}
