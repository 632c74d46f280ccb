//! The commits of a repository's current branch.

use jiff::Timestamp;

use super::{Found, invocation, result, shell_safe};
use crate::masking::masked;
use cairn_analysis::edits::{Change, Source};
use cairn_commands::Set;
use cairn_core::facts::Gap;
use cairn_core::text;
use cairn_core::time::TimeRange;

const COMMITS: usize = 200;
const HASH_DIGITS: usize = 12;
const SUBJECT_CHARS: usize = 100;

pub async fn commits(set: Option<&Set>, period: TimeRange) -> Found {
    let mut found = Found::default();
    let Some(set) = set else { return found };
    let (since, until) = (period.from.to_string(), period.to.to_string());
    let values = [("since", &*since), ("until", &until), ("limit", &(COMMITS + 1).to_string())];
    let Some(patches) = found.or_gap(invocation(set, "patches", &values)) else { return found };
    let Some(captured) = found.or_gap(result::capture(&set.name, &patches).await) else {
        return found;
    };
    // The newest come first, so what a stopped run has written is what matters most.
    found.gaps.extend((!captured.ending.is_success()).then(|| result::gap(&set.name, &captured)));
    // Every line of a diff has a prefix, so only a commit's own starts with a NUL.
    found.changes = captured.stdout.split("\n\0").filter_map(commit).collect();
    if found.changes.len() > COMMITS {
        found.changes.truncate(COMMITS);
        let reason = format!("only the last {COMMITS} commits were read");
        found.gaps.push(Gap { source: set.name.clone(), reason });
    }
    found
}

fn commit(entry: &str) -> Option<Change> {
    let (head, diff) = entry.split_once('\n').unwrap_or((entry, ""));
    let mut fields = head.trim_start_matches('\0').splitn(4, '\0');
    let (hash, time, parents) = (fields.next()?, fields.next()?, fields.next()?);
    let hash = shell_safe(text::prefix(hash, HASH_DIGITS))?;
    let mainline = if parents.contains(' ') { " -m 1" } else { "" };
    Some(Change {
        source: Source::Git,
        at: time.parse::<Timestamp>().ok()?.into(),
        title: format!("commit {hash} \"{}\"", text::one_line(fields.next()?, SUBJECT_CHARS)),
        diff: masked(diff.trim_matches('\n')),
        undo: Some(format!("git revert{mainline} {hash}")),
    })
}
