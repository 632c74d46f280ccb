//! The ranked changes as a result: the list is its view, and the diffs are in its body.

use super::result;
use crate::Output;
use cairn_analysis::edits::{Change, Ranking, Source};
use cairn_core::facts::{Facts, Figure, Gap, Highlight, Lead, Moment};
use cairn_core::text;
use cairn_core::time::Nanos;

const LISTED: usize = 12;
const DIFF_BYTES: usize = 40_000;
/// A timeline has room for this many changes. Those that nothing ties to the trouble must be near it.
const IN_TIMELINE: usize = 6;
const NEAR_SECONDS: f64 = 6.0 * 3_600.0;

pub fn output(changes: &[Change], ranking: Ranking, onset: Nanos, gaps: Vec<Gap>) -> Output {
    let Ranking { related, diagnosis } = ranking;
    let rank = |position: usize| related.iter().position(|one| one.change == position);
    let distance = |position: usize| changes[position].at.seconds_until(onset).abs();
    let mut order: Vec<_> = (0..changes.len()).collect();
    order.sort_by_key(|&one| (rank(one).unwrap_or(usize::MAX), distance(one) as u64));
    let remark = |position: usize| match rank(position) {
        Some(0) if diagnosis.is_some() => "the cause",
        Some(_) => "may be related",
        None if changes[position].at > onset => "after the onset",
        None => "not tied to the cause",
    };
    let told = |position: usize| {
        let action = rank(position).map(|rank| format!(" {}", related[rank].edit.action()));
        changes[position].title.clone() + &action.unwrap_or_default()
    };

    let headline = format!("{} near {onset:.0}", text::plural(changes.len() as u64, "change"));
    let mut lines = vec![headline.clone()];
    lines.extend(gaps.iter().map(|gap| format!("Gap: {gap}")));
    lines.extend(order.iter().take(LISTED).map(|&one| {
        let reasons = rank(one).map(|rank| format!(": {}", related[rank].edit.reasons()));
        format!(
            "{:.0} {} | {}{}",
            changes[one].at,
            told(one),
            remark(one),
            reasons.unwrap_or_default()
        )
    }));
    let folded = changes.len().saturating_sub(LISTED);
    lines.extend(
        (folded > 0).then(|| format!("Folded: {}", text::plural(folded as u64, "other change"))),
    );
    if let Some(diagnosis) = &diagnosis {
        lines.extend(diagnosis.symptom.iter().map(|one| format!("Symptom: {}: {one}", one.entity)));
        lines.extend(diagnosis.fix().map(|fix| format!("Fix, not run: {fix}")));
    }
    let view = lines.join("\n");
    let body = order.iter().fold(view.clone(), |body, &one| body + &with_diff(&changes[one]));

    let near = order.iter().filter(|&&one| rank(one).is_some() || distance(one) <= NEAR_SECONDS);
    let moment = |&one: &usize| Moment {
        at: changes[one].at.into(),
        service: match changes[one].source {
            Source::Git => "git",
            Source::Helm => "helm",
            Source::Rollout => "rollout",
        }
        .to_owned(),
        text: format!("{} ({})", changes[one].title, remark(one)),
        pointer: None,
    };
    let mut moments: Vec<_> = near.take(IN_TIMELINE).map(moment).collect();
    moments.sort_by_key(|moment| moment.at);
    let lead = related.first().map(|first| Lead {
        service: None,
        key: first.edit.file.clone(),
        text: told(first.change),
    });
    let facts = Facts {
        headline,
        gaps,
        highlights: related
            .iter()
            .map(|one| Highlight::new(&told(one.change), true))
            .take(LISTED)
            .collect(),
        leads: Vec::from_iter(lead),
        figures: Vec::from_iter((!moments.is_empty()).then(|| Figure::Timeline(moments.clone()))),
        changes: moments,
        diagnosis: diagnosis.map(Box::new),
        ..Facts::default()
    };
    Output { view: (!changes.is_empty()).then_some(view), ..result::plain(body, facts) }
}

fn with_diff(Change { title, diff, .. }: &Change) -> String {
    let rest = match diff.len().saturating_sub(DIFF_BYTES) {
        _ if diff.is_empty() => "There is nothing to compare.".to_owned(),
        0 => String::new(),
        more => format!("\n{} of this diff are left out.", text::size(more as u64)),
    };
    format!("\n\n{title}\n{}{rest}", text::prefix(diff, DIFF_BYTES))
}
