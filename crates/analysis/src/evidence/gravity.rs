//! How much the level and the words of a log statement say that something is wrong.

use cairn_core::facts::Signal;
use cairn_core::{error_words, text};
use cairn_telemetry::index::{Index, Template};
use cairn_telemetry::mine::ValueKind;
use cairn_telemetry::record::Level;

use super::datastores::Datastore;
use super::vocabulary;
use crate::thresholds::{CONCLUSIVE, FEW, MODERATE, STRONG, SUGGESTIVE, WEAK};

/// From 0 to 1, or `None` for a routine line.
pub fn gravity(index: &Index, template: &Template) -> Option<f64> {
    let has_slot = |kind| template.slots.iter().filter(move |slot| slot.kind == kind);
    match template.level {
        _ if vocabulary::reports_an_exit(index.name(template.service), &template.text) => None,
        Level::Error | Level::Fatal => Some(CONCLUSIVE),
        // A flood of 404s is more often a scanner than a lost route.
        Level::Warn if vocabulary::is_access_line(&template.text) => {
            let mut commonest = has_slot(ValueKind::Status).filter_map(|slot| slot.tallies.first());
            Some(if commonest.any(|status| &*status.value == "404") { WEAK } else { MODERATE })
        }
        // A warning is by its author's word not yet a failure.
        Level::Warn => Some(MODERATE),
        _ if vocabulary::is_alarming(template) => Some(STRONG),
        // The lines of a traced request are judged as its steps.
        _ if template.count() <= FEW as u64 || index.has(template.service, Signal::Traces) => None,
        // Servers file failed handshakes, waits for locks and slow queries as information.
        _ => {
            let is_slow_log = text::mentions(&template.text, "slow")
                || Datastore::of(index.name(template.service)).is_some()
                    && template
                        .slots
                        .iter()
                        .any(|slot| slot.kind == ValueKind::Duration || &*slot.name == "duration");
            (is_slow_log || error_words::is_alarming(&template.text)).then_some(SUGGESTIVE)
        }
    }
}
