//! `recent_changes`: the commits, rollouts and Helm revisions near the onset, with their diffs.

mod fields;
mod git;
mod helm;
mod page;
mod rollouts;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Commands, result};
use crate::telemetry::{ChangesArgs, Query};
use crate::{Output, ToolError, schema};
use cairn_analysis::edits::{self, Change};
use cairn_commands::{Set, parse_time};
use cairn_core::diagnosis::Diagnosis;
use cairn_core::facts::Gap;
use cairn_core::time::{Nanos, TimeRange};
use cairn_session::ToolSpec;

pub const RECENT_CHANGES: &str = "recent_changes";
/// A rollout takes effect at once, but a commit may wait long for its deploy.
const DEPLOY_SECONDS: f64 = 86_400.0;
const COMMIT_SECONDS: f64 = 14.0 * 86_400.0;
/// What was done just after the onset cannot be its cause, but belongs to the story.
const AFTER_SECONDS: f64 = 900.0;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct RecentChangesArgs {
    pub at: Option<String>,
}

/// What one source holds, and what of it could not be seen.
#[derive(Default)]
struct Found {
    changes: Vec<Change>,
    gaps: Vec<Gap>,
}

impl Found {
    /// The value, or else nothing and a gap.
    fn or_gap<T>(&mut self, outcome: Result<T, Gap>) -> Option<T> {
        outcome.map_err(|gap| self.gaps.push(gap)).ok()
    }
}

impl Commands {
    pub(super) fn recent_changes_spec(&self) -> Option<ToolSpec> {
        let has_source = ["git", "helm", "kubectl"].iter().any(|name| self.set(name).is_some())
            || !self.known_replica_sets().is_empty();
        let description = "Commits and deploys near the onset, ranked, with diffs.";
        has_source.then(|| schema::spec::<RecentChangesArgs>(RECENT_CHANGES, description))
    }

    pub(super) async fn recent_changes(
        &self,
        args: RecentChangesArgs,
    ) -> Result<Output, ToolError> {
        let diagnosis = self.diagnosis().await;
        let inventory = self.telemetry.as_ref().map(|tools| tools.inventory()).unwrap_or_default();
        let end = inventory.range.map(|range| range.to);
        let usual = edits::onset(&diagnosis).or(self.at.map(Into::into)).or(end);
        let usual = usual.unwrap_or_else(|| Timestamp::now().into());
        let at = args.at.as_deref().map(str::trim).filter(|at| !at.is_empty());
        let onset = at.map_or(Ok(usual), |at| instant(at, usual))?;
        let since =
            |seconds: f64| TimeRange { from: onset.plus(-seconds), to: onset.plus(AFTER_SECONDS) };
        let (commits, releases, rollouts) = tokio::join!(
            git::commits(self.set("git"), since(COMMIT_SECONDS)),
            helm::revisions(self.set("helm"), &self.namespaces, since(DEPLOY_SECONDS)),
            self.rollouts(since(DEPLOY_SECONDS)),
        );
        let services: Vec<_> = inventory.services.into_keys().collect();
        let write = move || {
            let all = [commits, releases, rollouts].map(|found| (found.changes, found.gaps));
            let (changes, gaps): (Vec<_>, Vec<_>) = all.into_iter().unzip();
            let changes = changes.concat();
            page::output(
                &changes,
                edits::rank(&changes, &diagnosis, &services),
                onset,
                gaps.concat(),
            )
        };
        let output = tokio::task::spawn_blocking(write).await;
        output.map_err(|error| ToolError(format!("the tool failed: {error}")))
    }

    /// Without one the changes are still listed, and none is blamed.
    async fn diagnosis(&self) -> Diagnosis {
        let Some(telemetry) = &self.telemetry else { return Diagnosis::default() };
        let output = telemetry.answer(Query::Changes(ChangesArgs::default()).into()).await;
        *output.ok().and_then(|output| output.facts.diagnosis).unwrap_or_default()
    }
}

/// A time of day is one on the day of `near`.
fn instant(text: &str, near: Nanos) -> Result<Nanos, ToolError> {
    let day = Timestamp::from(near).strftime("%F");
    let of_day = format!("{day}T{}Z", text.trim_end_matches('Z')).parse::<Timestamp>().ok();
    let wrong = "at must be a time like 14:05, 2025-03-04T14:05:00Z or 20m ago";
    of_day.or_else(|| parse_time(text)).map(Into::into).ok_or(ToolError(wrong.to_owned()))
}

fn invocation(
    set: &Set,
    command: &str,
    values: &[(&str, &str)],
) -> Result<cairn_commands::Invocation, Gap> {
    let values = values.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
    set.invocation(command, &values.collect())
        .map_err(|reason| Gap { source: set.name.clone(), reason })
}

/// What a command of a set prints, if it succeeds.
pub(super) async fn stdout(
    set: &Set,
    command: &str,
    values: &[(&str, &str)],
) -> Result<String, Gap> {
    let captured = result::capture(&set.name, &invocation(set, command, values)?).await?;
    if captured.ending.is_success() {
        Ok(captured.stdout)
    } else {
        Err(result::gap(&set.name, &captured))
    }
}

async fn json<T: DeserializeOwned>(
    set: &Set,
    command: &str,
    values: &[(&str, &str)],
) -> Result<T, Gap> {
    serde_json::from_str(&stdout(set, command, values).await?).map_err(|error| Gap {
        source: set.name.clone(),
        reason: format!("its {command} cannot be read: {error}"),
    })
}

/// A listing of each namespace. With none named it is of all, or else of the context's own.
async fn listings<T: DeserializeOwned>(
    set: &Set,
    command: &str,
    namespaces: &[String],
    limit: &str,
    found: &mut Found,
) -> Vec<T> {
    let values = |everywhere, namespace| {
        [("everywhere", everywhere), ("namespace", namespace), ("limit", limit)]
    };
    if namespaces.is_empty() {
        let denied = match json(set, command, &values("true", "")).await {
            Ok(all) => return vec![all],
            Err(gap) => gap,
        };
        let own = found.or_gap(json(set, command, &values("false", "")).await);
        let reason =
            format!("only the context's namespace was read, since listing all {}", denied.reason);
        found.gaps.extend(own.is_some().then_some(Gap { reason, ..denied }));
        return Vec::from_iter(own);
    }
    let mut all = Vec::new();
    for namespace in namespaces {
        all.extend(found.or_gap(json(set, command, &values("false", namespace)).await));
    }
    all
}

/// A name from outside, if it is safe in a command that the operator may paste into a shell.
fn shell_safe(name: &str) -> Option<&str> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
    (is_plain && name.starts_with(|c: char| c.is_ascii_alphanumeric())).then_some(name)
}
