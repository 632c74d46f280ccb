//! The rows for a fault in the state of a cluster, which has no onset, calls or resources to check.

use super::Outcome::{Met, NotApplicable, Open, Unclosable};
use super::{Case, Outcome};
use cairn_core::entity::{Entity, EntityKind};
use cairn_core::finding::{Impact, Setting, Violation};
use cairn_core::text;
use cairn_session::Call;
use cairn_tools::telemetry::{Query, Tool};

pub(super) fn object_read(case: &Case<'_>) -> Outcome {
    let mut tools = case.state.briefing.iter().flat_map(|briefing| &briefing.tools);
    let object = case.diagnosed.and_then(|one| one.object());
    let Some(object @ Entity { kind: EntityKind::Object(kind), .. }) =
        object.filter(|_| tools.any(|tool| tool.name.parse() == Ok(Tool::Objects)))
    else {
        return NotApplicable("there is no object to read".into());
    };
    // An answer that there is no such object counts too: that may be the fault.
    let reads_it = |call: &Call| match Query::parse(&call.name, &call.arguments) {
        Ok(Query::Objects(asked)) => {
            asked.name.is_some_and(|name| text::mentions(&name, &object.name))
        }
        _ => false,
    };
    if case.state.calls().any(|(call, answer)| answer.is_some() && reads_it(&call)) {
        Met(format!("{object} was read"))
    } else {
        Open(format!("call objects(kind={kind}, name={})", object.name))
    }
}

pub(super) fn impact_shown(case: &Case<'_>, violation: &Violation) -> Outcome {
    let has_effects = case.diagnosed.is_some_and(|one| one.chain().len() > 1);
    if violation.impact > Impact::Latent || has_effects {
        Met("something that is wanted fails because of it".into())
    } else {
        Unclosable(format!("nothing is seen to fail because of {}", violation.setting.object))
    }
}

pub(super) fn setting_named(case: &Case<'_>, violation: &Violation) -> Outcome {
    let Setting { object, field, value } = &violation.setting;
    let mut said = case.claims();
    let quotes = case.verdict.iter().flat_map(|verdict| &verdict.evidence);
    said.extend(quotes.flat_map(|evidence| ["\n", &evidence.quote]));
    let last_key = field.rsplit('.').next().unwrap_or(field);
    if said.contains(&violation.statement)
        || [last_key, value].iter().any(|word| text::mentions(&said, word))
    {
        Met(format!("{field} of {object} is named"))
    } else {
        Open(format!("name {field} of {object}, or its value, in the cause"))
    }
}
