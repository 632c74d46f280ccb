//! How a log store is read: every line up to the cap, and past it the store's own counts.
//!
//! The store groups its lines by service and level. A small group is read whole, and a large one is
//! surveyed: counted by template and over time, with only exemplars fetched.

mod learn;
mod pattern;
mod store;
mod survey;
mod volumes;

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::fetch_result::FetchResult;
use super::http::{Connection, Failure};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::{Sampling, Stratum};
pub use pattern::Pattern;
pub use store::{Class, Doubts, Group, Keep, Line, LogStore, Page, level};
use survey::{Part, Survey};
use volumes::Volumes;

const PART: &str = "logs";
/// The default for `max_records`.
pub const MAX_LINES: u64 = 200_000;
/// Each takes at least one query.
const MAX_GROUPS: usize = 1_000;
const PARALLEL_GROUPS: usize = 4;
/// When counting by template ends, as a share of `timeout_seconds`. The groups that are left then
/// take two queries each, so a slow store still gives its totals.
const LEARNING_ENDS: f64 = 0.6;
/// A group of warnings or errors gets this many times the room of another.
const SEVERE_SHARES: u64 = 4;

pub async fn fetch(
    store: &dyn LogStore,
    connection: &Connection,
    range: TimeRange,
    result: &mut FetchResult,
) -> Result<(), Failure> {
    let cap = connection.max_records(MAX_LINES);
    let timeout = Duration::from_secs(connection.timeout_seconds().into());
    let deadline = Instant::now() + timeout.mul_f64(LEARNING_ENDS);
    let total = match store.count(Class::default(), range).await {
        Ok(total) => Some(total),
        // A count costs more than a page, and some servers refuse it.
        Err(Failure::Refused { .. }) => None,
        Err(failure) => return Err(failure),
    };
    let outcome = match total.filter(|&total| total > cap) {
        Some(total) => count(store, range, (total, cap), deadline, result).await,
        None => read(store, range, total, cap, result).await,
    };
    store.doubts().all().into_iter().for_each(|doubt| result.gap(doubt));
    outcome
}

async fn read(
    store: &dyn LogStore,
    range: TimeRange,
    total: Option<u64>,
    cap: u64,
    result: &mut FetchResult,
) -> Result<(), Failure> {
    let before = result.records;
    result.set_sampling(PART, Sampling::WHOLE.cut());
    let mut keep = |page: Page| {
        result.records += page.lines.len() as u64;
        result.write_lines(PART, &page.file)
    };
    store.read(Class::default(), 1.0, range, cap, &mut keep).await?;
    let lines = result.records - before;
    let read = text::count(lines);
    if total.is_none() && lines >= cap {
        let reason = format!("read the first {read} records, and cannot count the rest");
        result.partial(format!("the first {read}"), reason);
        return Ok(());
    }
    result.set_sampling(PART, Sampling::WHOLE);
    if let Some(total) = total.filter(|&total| lines < total).map(text::count) {
        let reason = format!("gave {read} of the {total} records that it counts");
        result.partial(format!("{read} of {total}"), reason);
    }
    Ok(())
}

async fn count(
    store: &dyn LogStore,
    range: TimeRange,
    (total, cap): (u64, u64),
    deadline: Instant,
    result: &mut FetchResult,
) -> Result<(), Failure> {
    // It stays so if a query fails or the time runs out.
    result.census.is_incomplete = true;
    let mut groups = groups(store, range, total).await.unwrap_or_else(|failure| {
        result.gap(format!("counting by service and level failed: {failure}"));
        vec![Group { lines: total, ..Group::default() }]
    });
    groups.sort_by_key(|group| (!group.is_severe(), std::cmp::Reverse(group.lines)));
    if groups.len() > MAX_GROUPS {
        groups.truncate(MAX_GROUPS);
        store.doubts().add(format!(
            "past {} pairs of service and level, lines were not counted; narrow it with `services`",
            text::count(MAX_GROUPS as u64)
        ));
    }
    let (before, mut volumes) = (result.records, Volumes::new(range));
    let mut surveys = Vec::new();
    for (group, room) in share(groups, cap) {
        surveys.push(Survey { store, group, range, room }.run(deadline));
    }
    let mut surveys = stream::iter(surveys).buffered(PARALLEL_GROUPS);
    while let Some(surveyed) = surveys.next().await {
        let (group, parts, gap) = surveyed?;
        gap.into_iter().for_each(|gap| result.gap(gap));
        for part in parts {
            volumes.add(&group, &part);
            keep(part, result)?;
        }
    }
    result.census.is_incomplete = !store.doubts().all().is_empty();
    if !result.census.is_incomplete {
        volumes.write(result)?;
    }
    let coverage = format!("{} of {}", text::count(result.records - before), text::short(total));
    let reason = format!(
        "read {coverage} records, the rare ones whole; the source counted the rest; ~ marks estimates"
    );
    result.partial(coverage, reason);
    Ok(())
}

/// Lines with no level are split by whether they read like errors, so that errors come first.
async fn groups(store: &dyn LogStore, range: TimeRange, total: u64) -> Result<Vec<Group>, Failure> {
    let listed = store.groups(range, MAX_GROUPS).await?;
    // Lines may have come in since they were counted.
    let sum: u64 = listed.iter().map(|group| group.lines).sum();
    if sum > total && sum > store.count(Class::default(), range).await? {
        return Err(crate::http::setup("some lines have several; check `service_label`"));
    } else if sum < total && listed.len() <= MAX_GROUPS {
        store.doubts().add("its counts by service fall short of its total");
    }
    let mut groups = Vec::new();
    for group in listed {
        if group.level.is_some() || group.lines <= survey::DRAWN_TO_LEARN {
            groups.push(group);
            continue;
        }
        let errors = store.count(Class { errors: Some(true), ..group.class() }, range).await?;
        let others = group.lines.saturating_sub(errors);
        groups.push(Group { errors: Some(true), lines: errors, ..group.clone() });
        groups.push(Group { errors: Some(false), lines: others, ..group });
    }
    groups.retain(|group| group.lines > 0);
    Ok(groups)
}

/// Gives each group its part of the cap. What a small one does not need goes to the larger ones.
fn share(mut groups: Vec<Group>, mut room: u64) -> Vec<(Group, u64)> {
    let shares = |group: &Group| if group.is_severe() { SEVERE_SHARES } else { 1 };
    let mut left: u64 = groups.iter().map(shares).sum();
    groups.sort_by_key(|group| group.lines / shares(group));
    let give = |group: Group| {
        let own = (room / left).saturating_mul(shares(&group)).min(group.lines);
        (room, left) = (room - own, left - shares(&group));
        (group, own)
    };
    let mut shared: Vec<_> = groups.into_iter().map(give).collect();
    shared.sort_by_key(|(group, _)| !group.is_severe());
    shared
}

fn keep(part: Part, result: &mut FetchResult) -> std::io::Result<()> {
    let (Part::Whole(page) | Part::Counted(page, ..) | Part::Estimated(page, _)) = &part;
    let sampling = |lines: u64| Sampling::one_in(lines as f64 / page.lines.len() as f64);
    result.records += page.lines.len() as u64;
    match &part {
        Part::Whole(_) => result.write_lines(PART, &page.file)?,
        Part::Estimated(_, lines) => _ = result.write_sample(PART, &page.file, sampling(*lines))?,
        Part::Counted(_, counts, grain) => {
            let file = result.write_sample(PART, &page.file, sampling(counts.total()))?;
            let (grain, counts) = (*grain, counts.clone());
            result.census.strata.push(Stratum { file, grain, counts, operation: None });
        }
    }
    Ok(())
}
