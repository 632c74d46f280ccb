//! Deploys, restarts and failed probes.
//!
//! The platform's word that a process died needs no statistics. A deploy is different: most are
//! harmless, so one counts only beside other findings in the same service (see `rank`).

use super::clock::{Spell, seconds_between};
use super::finding::{Finding, Kind};
use super::scene::Scene;
use super::words;
use cairn_core::facts::Signal;
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::{Entry, Template};
use cairn_telemetry::record::Level;

/// Like events that lie closer together than this are one spell, as in a crash loop.
const SPELL_SECONDS: f64 = 1800.0;
/// A sound pod is ready this soon after its rollout.
const STARTING_SECONDS: f64 = 90.0;
pub const CRASH: f64 = 0.7;
/// A warning that is about no stop, or a failed probe, which every start of a pod may bring.
const WARNING: f64 = 0.35;
const DEPLOY: f64 = 0.1;

pub fn detect<'a>(scene: &Scene<'a>) -> Vec<Finding<'a>> {
    let templates = scene.index.templates_of(Signal::Events, None);
    let mut findings: Vec<_> = templates.filter_map(|t| latest_spell(scene, t)).collect();
    let deploys: Vec<_> = findings.iter().filter(|f| f.kind == Kind::Deploy).cloned().collect();
    findings.retain(|finding| !deploys.iter().any(|deploy| is_teething(deploy, finding)));
    findings
}

/// A new pod fails its probes until it is up. That is trouble only if it goes on.
fn is_teething(deploy: &Finding, warning: &Finding) -> bool {
    let over_after = seconds_between(deploy.spell.period.to, warning.spell.period.to);
    deploy.service == warning.service
        && warning.example.is_some_and(|event| is_probe(event.template()))
        && deploy.lead_over(warning) >= 0.0
        && over_after <= STARTING_SECONDS
}

fn is_probe(template: &Template) -> bool {
    text::mentions(&template.text, "unhealthy")
}

fn latest_spell<'a>(scene: &Scene<'a>, template: &Template) -> Option<Finding<'a>> {
    let (kind, gravity) = classify(template)?;
    let entries = scene.index.entries(template.id);
    let events: Vec<_> = entries.filter_map(|event| Some((event.time()?, event))).collect();
    let spells: Vec<_> =
        events.chunk_by(|a, b| seconds_between(a.0, b.0) <= SPELL_SECONDS).collect();
    let finding = |events: &&[(_, Entry<'a>)]| {
        let period = TimeRange { from: events.first()?.0, to: events.last()?.0 };
        let spell = Spell { period, ongoing: false };
        let text = match events.len() {
            1 => format!("the event \"{}\"", scene.wording(template.id)),
            count => format!("{count} events like \"{}\"", scene.wording(template.id)),
        };
        // What happens every day is no news.
        let habit = if kind == Kind::Restart && spells.len() > 3 { 0.5 } else { 1.0 };
        Some(Finding {
            weight: gravity * habit * scene.clock.timeliness(spell),
            example: Some(events.first()?.1),
            error_type: template.error_types.first().cloned(),
            ..Finding::new(kind, template.service, spell, text)
        })
    };
    spells.iter().filter_map(finding).max_by(|a, b| a.weight.total_cmp(&b.weight))
}

fn classify(template: &Template) -> Option<(Kind, f64)> {
    let stops = words::tells_of_a_stop(&template.text);
    // Kubernetes files the kill after a failed liveness probe as a normal event.
    let is_alarming = words::is_alarming(template) || text::mentions(&template.text, "failed");
    match is_alarming || template.level == Level::Unknown && stops {
        true if stops && !is_probe(template) => Some((Kind::Restart, CRASH)),
        true => Some((Kind::Restart, WARNING)),
        false => words::tells_of_a_change(&template.text).then_some((Kind::Deploy, DEPLOY)),
    }
}
