//! Did the fix work? Each finding is measured again, as it was found, on the data since the verdict.
//!
//! `trials` turns a finding into a series of records, requests or samples that each show it or
//! not, `recovery` judges the end of that series, and `state` checks a cluster's rules again.

mod recovery;
mod state;
mod trials;

use cairn_core::finding::{Finding, Problem};
use cairn_core::recheck::{Checked, Claims, Recheck, Status};
use cairn_core::text;
use cairn_core::time::Nanos;
use cairn_kube::Cluster;
use cairn_telemetry::index::{Index, Template};
use cairn_telemetry::record::Level;

use crate::evidence::{Evidence, vocabulary};
pub use state::digest;

const FINDING_CHARS: usize = 200;
/// A writer is silent while its pause is this many times its longest one before.
const SILENT_PAUSES: f64 = 3.0;

/// A status, and the reason for it.
type Judgement = (Status, String);

/// `index` holds the incident as well as what came after. `cluster` is the newest state.
pub fn recheck(index: &Index, cluster: &Cluster, claims: &Claims) -> Recheck {
    let evidence = Evidence::new(index, cluster, None, "");
    let since = claims.seen.range.map(|range| range.to);
    let check = |finding: &Finding| {
        let uncounted = match finding.problem {
            Problem::Changed { .. } | Problem::Edited(_) => {
                Some("a change is an event, and no state to check")
            }
            Problem::SharedNode { .. } => Some("it sums up the findings of the node's workloads"),
            _ => None,
        };
        let (status, reason) = match (uncounted, finding.violation(), since) {
            (Some(reason), ..) => cannot_tell(reason),
            (_, Some(violation), _) => state::judge(cluster, finding, violation, &claims.seen),
            (_, _, Some(since)) => judge(&evidence, finding, since),
            (_, _, None) => cannot_tell("the records have no times"),
        };
        Checked {
            entity: finding.entity.to_string(),
            finding: text::one_line(&finding.to_string(), FINDING_CHARS),
            status,
            reason,
            counts: uncounted.is_none(),
        }
    };
    Recheck { since, findings: claims.findings.iter().map(check).collect() }
}

fn judge(evidence: &Evidence<'_>, finding: &Finding, since: Nanos) -> Judgement {
    let Some(end) = evidence.index.period().map(|data| data.to).filter(|&end| end > since) else {
        return cannot_tell("no data since the verdict");
    };
    if let Problem::Silence { line, longest_pause, .. } = &finding.problem {
        return silence(evidence, finding, (line.is_some(), *longest_pause), since, end);
    }
    let Some(trials) = trials::of(evidence, finding) else {
        return cannot_tell("what it was measured on is no longer in the data");
    };
    let judgement = recovery::judge(&trials, finding, since, end);
    if judgement.0 != Status::Gone {
        return judgement;
    }
    let recent = trials.recovered_at().max(since);
    match successor(evidence, finding, since, recent) {
        Some(error) => cannot_tell(&format!(
            "it has stopped, but there is a new error: {}",
            evidence.wording(error.id)
        )),
        None if trials::is_idle(evidence, finding, recent) => {
            cannot_tell("no traffic: its request rate is zero")
        }
        None => judgement,
    }
}

/// An error of the same service that began after the verdict and goes on after `recent`. It may be
/// the same fault in other words. The complaints of one restart do not last.
fn successor<'a>(
    evidence: &Evidence<'a>,
    finding: &Finding,
    since: Nanos,
    recent: Nanos,
) -> Option<&'a Template> {
    let (index, services) = (evidence.index, trials::writers(evidence, finding));
    let end = index.period()?.to;
    let second_half = recent.plus(recent.seconds_until(end) / 2.0);
    let is_grave = |template: &Template| {
        template.failed > 0 || template.level == Level::Unknown && vocabulary::is_alarming(template)
    };
    let own = index.templates().iter().filter(|template| services.contains(&template.service));
    own.filter(|template| is_grave(template)).find(|template| {
        let entries = index.entries(template.id);
        entries.period().is_some_and(|period| period.from > since && period.to >= second_half)
    })
}

fn silence(
    evidence: &Evidence<'_>,
    finding: &Finding,
    (is_one_line, longest_pause): (bool, f64),
    since: Nanos,
    end: Nanos,
) -> Judgement {
    let (index, services) = (evidence.index, evidence.entities.services(&finding.entity));
    let line = trials::template(index, finding).filter(|_| is_one_line);
    let routine = index.templates().iter().filter(|template| match line {
        Some(line) => template.id == line.id,
        None => {
            !is_one_line
                && services.contains(&template.service)
                && !vocabulary::is_alarming(template)
        }
    });
    let last = routine.filter_map(|template| Some(index.entries(template.id).period()?.to)).max();
    let Some(last) = last else { return cannot_tell("its records are no longer in the data") };
    if last > since && last.seconds_until(end) <= SILENT_PAUSES * longest_pause.max(1.0) {
        (Status::Gone, format!("it writes again, last at {}", last.clock()))
    } else {
        let (last, end) = (last.clock(), end.clock());
        (Status::StillThere, format!("silent since {last}, while other data go on to {end}"))
    }
}

fn cannot_tell(reason: &str) -> Judgement {
    (Status::CannotTell, reason.to_owned())
}
