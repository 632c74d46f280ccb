//! Reads sessions of earlier formats. Format 3 only added kinds of event to format 2.
//!
//! Stored events are never rewritten: each is upgraded as it is read, and a newer event
//! passes unchanged. Migrating a folder therefore takes one atomic write, of its `format` file, and
//! no crash can leave it half done.

use serde_json::Value;

use crate::{Ablation, Entry, Event, Origin, State};
use cairn_core::catalog::Catalog;

/// Above the number of templates that format 1's index could hold.
const FORMAT_1_TEMPLATE_IDS: u32 = 100_000;

/// A stored entry of any format.
pub(super) fn read_entry(json: &[u8]) -> serde_json::Result<Entry> {
    let mut entry: Entry = serde_json::from_slice(json)?;
    if let Event::Started(task) = &mut entry.event {
        let stored: Value = serde_json::from_slice(json)?;
        task.ablation = task.ablation.or(ablation(&stored["event"]["started"]["settings"]));
    }
    Ok(entry)
}

/// Format 1 kept the ablation among the settings.
fn ablation(settings: &Value) -> Option<Ablation> {
    let raw_pages = (settings["levers"]["views"] == false).then_some(Ablation::RawPages);
    serde_json::from_value(settings["retention"].clone()).ok().or(raw_pages)
}

impl State {
    /// The catalog to index the sources with. Format 1 kept none, so the template ids in its results
    /// are retired: they could otherwise come to name other templates.
    pub fn catalog_to_resume(&self) -> Catalog {
        let has_results =
            self.results.iter().any(|tracked| tracked.result.origin == Origin::Telemetry);
        let had_data = self.inventory.records > 0 || self.inventory.range.is_some();
        if self.catalog.is_empty() && has_results && had_data {
            return Catalog { retired: FORMAT_1_TEMPLATE_IDS, ..Catalog::default() };
        }
        self.catalog.clone()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_arm_of_an_experiment_moves_from_the_settings_to_the_task() {
        for (settings, expected) in [
            (json!({"retention": "note_then_clear", "levers": {"views": true}}), None),
            (json!({"retention": "drop_after_one_turn"}), Some(Ablation::DropAfterOneTurn)),
            (json!({"retention": "hoist"}), Some(Ablation::Hoist)),
            (
                json!({"retention": "note_then_clear", "levers": {"views": false}}),
                Some(Ablation::RawPages),
            ),
        ] {
            let old =
                json!({"at": "2025-03-04T14:00:00Z", "event": {"started": {"settings": settings}}});
            let entry = read_entry(old.to_string().as_bytes()).unwrap();
            assert_eq!(State::fold([&entry]).task.ablation, expected);
            assert_eq!(read_entry(&serde_json::to_vec(&entry).unwrap()).unwrap(), entry);
        }
    }
}
