//! The revisions of Helm releases, each compared with the one before by its chart and values.

use futures::future::join_all;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Found, fields, json, listings, shell_safe};
use cairn_analysis::edits::{Change, Source};
use cairn_commands::Set;
use cairn_core::facts::Gap;
use cairn_core::text;
use cairn_core::time::TimeRange;

const RELEASES: usize = 10;
const REVISIONS: usize = 10;
const TITLE_CHARS: usize = 200;

#[derive(Deserialize)]
struct Release {
    name: String,
    namespace: String,
    /// As Go prints a time: `2025-03-04 14:05:00.5 +0000 UTC`.
    updated: String,
}

#[derive(Deserialize)]
struct Revision {
    revision: u64,
    updated: Timestamp,
    chart: String,
    description: String,
    #[serde(default)]
    status: String,
}

pub async fn revisions(set: Option<&Set>, namespaces: &[String], period: TimeRange) -> Found {
    let mut found = Found::default();
    let Some(set) = set else { return found };
    let limit = (RELEASES + 1).to_string();
    let lists: Vec<Vec<Release>> = listings(set, "releases", namespaces, &limit, &mut found).await;
    let is_recent = |release: &Release| {
        let time = release.updated.rsplit_once(' ').map_or("", |(time, _zone)| time);
        Timestamp::strptime("%F %T%.f %z", time).ok().is_none_or(|at| period.from <= at.into())
    };
    let recent: Vec<_> = lists.into_iter().flatten().filter(is_recent).collect();
    if recent.len() > RELEASES {
        let reason = format!("only the {RELEASES} releases that changed last were read");
        found.gaps.push(Gap { source: set.name.clone(), reason });
    }
    let histories = recent.iter().take(RELEASES).map(|release| history(set, release, period));
    for Found { changes, gaps } in join_all(histories).await {
        found.changes.extend(changes);
        found.gaps.extend(gaps);
    }
    found
}

async fn history(set: &Set, release: &Release, period: TimeRange) -> Found {
    let (mut found, Release { name, namespace, .. }) = (Found::default(), release);
    let values =
        [("release", &**name), ("namespace", namespace), ("limit", &(REVISIONS + 1).to_string())];
    let history: Vec<Revision> =
        found.or_gap(json(set, "revisions", &values).await).unwrap_or_default();
    if history.len() > REVISIONS && period.from <= history[0].updated.into() {
        let reason = format!("only the last {REVISIONS} revisions of {name} were read");
        found.gaps.push(Gap { source: set.name.clone(), reason });
    }
    let mut known = None;
    let within = history.iter().enumerate().filter(|(_, one)| period.contains(one.updated.into()));
    for (position, revision) in within {
        let earlier = position.checked_sub(1).map(|position| &history[position]);
        let mut diff = String::new();
        if let Some(earlier) = earlier {
            let before = match known.take() {
                Some(before) => Some(before),
                None => found.or_gap(settings(set, release, earlier).await),
            };
            known = found.or_gap(settings(set, release, revision).await);
            diff.extend(before.zip(known.as_ref()).map(|(old, new)| fields::diff(name, &old, new)));
        }
        let undo = |earlier: &Revision| {
            let (name, namespace) = (shell_safe(name)?, shell_safe(namespace)?);
            Some(format!("helm rollback {name} {} -n {namespace}", earlier.revision))
        };
        let Revision { revision, updated, description, .. } = revision;
        let title = format!("Helm revision {revision} of {name} in {namespace} \"{description}\"");
        found.changes.push(Change {
            source: Source::Helm,
            at: (*updated).into(),
            title: text::one_line(&title, TITLE_CHARS),
            diff,
            undo: history[..position].iter().rfind(|one| one.status != "failed").and_then(undo),
        });
    }
    found.changes.reverse();
    found
}

async fn settings(set: &Set, release: &Release, revision: &Revision) -> Result<Value, Gap> {
    let number = revision.revision.to_string();
    let values =
        [("release", &*release.name), ("namespace", &release.namespace), ("revision", &number)];
    let values: Value = json(set, "all_values", &values).await?;
    Ok(json!({"chart": revision.chart, "values": values}))
}
