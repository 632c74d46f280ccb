//! The lock waits of a database, as a result with a diagnosis.

use std::time::Duration;

use super::result;
use crate::{Output, ToolError};
use cairn_analysis::locks::{self, LONG_WAIT_SECONDS, Session};
use cairn_commands::Invocation;
use cairn_core::facts::{Facts, Gap, Highlight, Lead};
use cairn_core::text;

const SHOWN_ROOTS: usize = 5;

pub async fn read(source: &str, invocation: &Invocation) -> Result<Output, ToolError> {
    let mut sampled = sample(source, invocation).await;
    // A wait that has just begun may be the start of a long one.
    if sampled.as_ref().is_ok_and(|(all, _)| !all.is_empty() && locks::diagnose(all).is_empty()) {
        tokio::time::sleep(Duration::from_secs_f64(LONG_WAIT_SECONDS)).await;
        sampled = sample(source, invocation).await;
    }
    Ok(sampled.map_or_else(result::failure, |(sessions, rows)| output(source, &sessions, &rows)))
}

/// The sessions, and the rows that they were read from.
async fn sample(source: &str, invocation: &Invocation) -> Result<(Vec<Session>, String), Gap> {
    let captured = result::capture(source, invocation).await?;
    if !captured.ending.is_success() {
        return Err(result::gap(source, &captured));
    }
    let sessions = serde_json::Deserializer::from_str(&captured.stdout).into_iter();
    let sessions = sessions.collect::<Result<_, _>>().map_err(|error| Gap {
        source: source.to_owned(),
        reason: format!("its list of lock waits cannot be read: {error}"),
    })?;
    Ok((sessions, captured.stdout))
}

fn output(source: &str, sessions: &[Session], rows: &str) -> Output {
    let diagnoses = locks::diagnose(sessions);
    let gaps = sessions.iter().any(Session::is_hidden).then(|| Gap {
        source: source.to_owned(),
        reason: "this role cannot see the state and queries of others. Grant it pg_monitor"
            .to_owned(),
    });
    let mut facts = Facts { gaps: Vec::from_iter(gaps), ..Facts::default() };
    let mut lines = Vec::new();
    for diagnosis in diagnoses.iter().take(SHOWN_ROOTS) {
        lines.extend(diagnosis.chain.iter().map(ToString::to_string));
        lines.extend(diagnosis.fix().map(|fix| format!("Fix, not run: {fix}")));
    }
    if let Some(worst) = diagnoses.first() {
        let roots = text::plural(diagnoses.len() as u64, "session");
        facts.headline = format!("{roots} at the root of long lock waits");
        facts.range = worst.incident.map(|incident| incident.range);
        facts.leads.extend(worst.chain.first().map(|root| Lead {
            service: Some(root.entity.name.clone()),
            key: "lock".to_owned(),
            text: root.to_string(),
        }));
        facts.diagnosis = Some(Box::new(worst.clone()));
    } else {
        let long = text::duration(LONG_WAIT_SECONDS);
        facts.headline = format!("No session has waited {long} or more for a lock");
        facts.highlights.push(Highlight::new(&facts.headline, false));
    }
    lines.extend(facts.gaps.iter().map(|gap| format!("Gap: {gap}")));
    let view = [facts.headline.clone()].into_iter().chain(lines).collect::<Vec<_>>().join("\n");
    let body = format!("{view}\n{rows}").trim_end().to_owned();
    Output { view: (!sessions.is_empty()).then_some(view), ..result::plain(body, facts) }
}
