//! What `eval` and `ab` share: choosing cases, and running sessions that cannot learn from each other.

use std::path::PathBuf;

use anyhow::{Context, bail};

use super::console::{interruptible, say};
use super::host::Host;
use crate::lab::{Arm, Case, Trial};
use cairn_agent::Probe;
use cairn_scenario::Scenario;
use cairn_session::{Ending, Settings, Store, Task};

#[derive(Debug, clap::Args)]
pub struct Selection {
    /// A generated incident; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', group = "subject")]
    pub scenario: Vec<Scenario>,
    /// A folder of incidents, with their answers in labels.tsv
    #[arg(long, value_name = "DIR", group = "subject")]
    pub cases: Option<PathBuf>,
    /// How many seeds of a scenario to run, or how often to run recorded telemetry
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub seeds: u32,
    /// The first seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u32,
    /// Keep the sessions among your own, to replay or report them
    #[arg(long)]
    pub keep: bool,
}

/// Each is generated when its turn comes, so only one is on disk at a time.
pub type Cases = Box<dyn Iterator<Item = anyhow::Result<Case>>>;

impl Selection {
    /// The labelled folder or the scenarios, and a description of them.
    pub fn cases(&self) -> anyhow::Result<(String, Cases)> {
        if let Some(folder) = &self.cases {
            let subject = format!("the labelled cases in {}", folder.display());
            return Ok((subject, self.repeated(Case::labelled(folder)?)));
        }
        let seeds = u64::from(self.seed)..=u64::from(self.seed) + u64::from(self.seeds - 1);
        let names = match self.scenario.as_slice() {
            [one] => one.to_string(),
            several => format!("{} scenarios", several.len()),
        };
        let subject = match self.seeds {
            1 => format!("{names} (generated, seed {})", seeds.start()),
            _ => format!("{names} (generated, seeds {} to {})", seeds.start(), seeds.end()),
        };
        let cases = self.scenario.clone().into_iter().flat_map(move |scenario| {
            seeds
                .clone()
                .map(move |seed| Case::generated(scenario, seed).context("cannot write a scenario"))
        });
        Ok((subject, Box::new(cases)))
    }

    pub fn repeated(&self, cases: Vec<Case>) -> Cases {
        let times = self.seeds as usize;
        Box::new(cases.into_iter().flat_map(move |case| std::iter::repeat_n(case, times)).map(Ok))
    }
}

pub struct Bench {
    /// Its store stays empty, so that no run is told what an earlier one concluded.
    host: Host,
    kept: Option<Store>,
}

impl Bench {
    /// Runs `work`. Its scratch files go when it ends, also at Ctrl+C.
    pub async fn with<T>(
        host: &Host,
        keep: bool,
        work: impl AsyncFnOnce(&Self) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let scratch = tempfile::tempdir().context("cannot make a scratch folder")?;
        let kept = keep.then(|| host.store.clone());
        let bench = Self { host: Host { store: Store::new(scratch.path()), ..host.clone() }, kept };
        interruptible(work(&bench)).await
    }

    /// Runs one session to its end. An `arm` of matched runs is then probed.
    pub async fn run(
        &self,
        case: &Case,
        settings: &Settings,
        arm: Option<&Arm>,
    ) -> anyhow::Result<Trial> {
        let store = self.kept.as_ref().unwrap_or(&self.host.store);
        let ablation = arm.and_then(|arm| arm.ablation);
        let log =
            store.create(Task { settings: settings.clone(), ablation, ..case.task.clone() })?;
        let mut agent =
            self.host.agent(log).await.with_context(|| format!("cannot run {}", case.name))?;
        agent.run().await?;
        let state = agent.log().state();
        // A server that never answered is an error of the setup, not a result to score.
        if let (Some(Ending::Failed(reason)), 0) = (&state.ending, state.totals.steps) {
            bail!("{reason}");
        }
        let probe = match arm {
            Some(_) => Some(agent.probe().await.unwrap_or_else(|error| {
                say(&format!("cairn: the probe could not be run, and counts as failed: {error}"));
                Probe::default()
            })),
            None => None,
        };
        super::traces::send(&self.host, agent.log().folder(), 0).await;
        let mut trial = Trial::of(agent.log().entries(), &case.expected, probe.as_ref());
        let folder = agent.log().folder().clone();
        drop(agent);
        match self.kept {
            Some(_) => trial.session = Some(folder.id().to_string()),
            None => folder.delete()?,
        }
        say(&progress(case, arm, &trial));
        // The built-in investigator never yields, so without this Ctrl+C would go unseen.
        tokio::task::yield_now().await;
        Ok(trial)
    }
}

fn progress(case: &Case, arm: Option<&Arm>, trial: &Trial) -> String {
    let arm = arm.map(|arm| format!(", arm {}", arm.name)).unwrap_or_default();
    let suspect = trial.suspects.first().map(|name| format!(" {name}")).unwrap_or_default();
    let session = trial.session.as_ref().map(|id| format!(", session {id}")).unwrap_or_default();
    let steps = cairn_core::text::plural(trial.steps.into(), "step");
    format!("{}{arm}: {}{suspect}, {steps}{session}", case.name, trial.confidence)
}
