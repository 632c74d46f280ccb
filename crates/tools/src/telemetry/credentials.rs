//! Masks the credentials that a view would show apart from the name that marks them.

use std::collections::{HashMap, HashSet};

use cairn_analysis::view::View;
use cairn_core::catalog::Fingerprint;
use cairn_redact::{MASK, RecordSecrets, Scan, SourceSecrets, mentions_a_credential};
use cairn_telemetry::cache::Cache;
use cairn_telemetry::index::{Entry, Index, Pointer, Slot, Template};
use cairn_telemetry::read::Input;

use crate::ToolError;

/// How many records are in memory at a time. Each batch costs a pass over a compressed file.
const BATCH: usize = 4_096;

/// Searches the inputs for credentials that are marked by another line than their own.
pub fn scan(inputs: &[Input], cache: &Cache) -> Vec<Scan> {
    // A pipe cannot be read again.
    inputs.iter().filter(|input| input.size().is_some()).map(|one| scan_one(one, cache)).collect()
}

fn scan_one(input: &Input, cache: &Cache) -> Scan {
    let address = cache.address_of(input, &"credentials");
    let earlier = address.as_ref().and_then(|address| cache.get::<(Fingerprint, Scan)>(address));
    let resumed = match earlier {
        Some((read, scan)) if input.fingerprint() == Some(read) => return scan,
        Some((read, scan)) if input.starts_with(read) => {
            input.text_from(scan.offset()).map(|rest| (scan, rest))
        }
        _ => None,
    };
    let mut scan = Scan::default();
    let outcome = match resumed {
        Some((earlier, rest)) => {
            scan = earlier;
            scan.read(rest)
        }
        None => input.decoded().and_then(|text| scan.read(text)),
    };
    // A file that fails is a gap of the index.
    if let (Ok(()), Some(address), Some(read)) = (outcome, address, input.fingerprint()) {
        cache.put(&address, &(read, &scan));
    }
    scan
}

/// Masks the credentials in the slots of `index`, and gives those that the `scans` found.
pub fn mask_index(index: &mut Index, scans: &[Scan]) -> SourceSecrets {
    let mut secrets = SourceSecrets::default();
    index.services().for_each(|service| secrets.spare(index.name(service)));
    scans.iter().for_each(|scan| secrets.add(scan));
    let by_record = secrets_behind_slots(index, index.templates().iter().map(|t| (t, &*t.slots)));
    for template in index.templates_mut() {
        secrets.note_message(template.shown_text());
        mask_slots(&mut template.slots, &secrets, &by_record);
    }
    let known = secrets.clone();
    index.mask_recounts(Box::new(move |index, templates, counted| {
        let slots = templates.iter().copied().zip(counted.iter().map(Vec::as_slice));
        let by_record = secrets_behind_slots(index, slots);
        counted.iter_mut().for_each(|slots| mask_slots(slots, &known, &by_record));
    }));
    secrets
}

fn mask_slots(
    slots: &mut [Slot],
    secrets: &SourceSecrets,
    by_record: &HashMap<Pointer, RecordSecrets>,
) {
    for slot in slots {
        let name = slot.name.clone();
        let largest = slot.largest.as_ref().map(|largest| largest.value.clone());
        for tally in slot.tallies.iter_mut().chain(&mut slot.largest) {
            let own = by_record.get(&tally.seen.pointer);
            if secrets.holds(&name, &tally.value) {
                tally.value = MASK.into();
            } else if let Some(own) = own {
                tally.value = own.mask(&name, &tally.value).into();
            }
            // A slot is named after the word before it, which can be a credential too.
            if let Some(own) = own.filter(|_| !mentions_a_credential(&name)) {
                slot.name = own.mask("", &slot.name).into();
            }
        }
        // The median and the maximum of numeric passwords would show two of them.
        slot.largest.take_if(|masked| Some(&masked.value) != largest.as_ref());
    }
}

/// The credentials of the records in which slot values were first seen. Only templates that name a
/// credential, or whose first record has one, are read.
fn secrets_behind_slots<'a>(
    index: &Index,
    templates: impl Iterator<Item = (&'a Template, &'a [Slot])>,
) -> HashMap<Pointer, RecordSecrets> {
    let first = |template: &Template| index.entries(template.id).get(0);
    let templates: Vec<_> = templates.filter(|(_, slots)| !slots.is_empty()).collect();
    let examples = secrets_of(index, templates.iter().filter_map(|(t, _)| first(t)).collect());
    let suspects = templates.iter().filter(|(template, slots)| {
        first(template).is_some_and(|entry| examples.contains_key(&entry.pointer()))
            || mentions_a_credential(&template.text)
            || slots.iter().any(|slot| mentions_a_credential(&slot.name))
    });
    let sightings = suspects.flat_map(|(template, slots)| {
        let tallies = slots.iter().flat_map(|slot| slot.tallies.iter().chain(&slot.largest));
        let pointers: HashSet<_> = tallies.map(|tally| tally.seen.pointer).collect();
        let count = pointers.len();
        index
            .entries(template.id)
            .filter(move |entry| pointers.contains(&entry.pointer()))
            .take(count)
    });
    secrets_of(index, sightings.collect())
}

fn secrets_of(index: &Index, entries: Vec<Entry<'_>>) -> HashMap<Pointer, RecordSecrets> {
    let originals = entries.chunks(BATCH).flat_map(|batch| batch.iter().zip(index.read(batch)));
    let found = originals.filter_map(|(entry, original)| {
        let original = original.ok()?;
        let secrets = RecordSecrets::of(&format!("{}\n{}", original.raw, original.summary()));
        (!secrets.is_empty()).then(|| (entry.pointer(), secrets))
    });
    found.collect()
}

pub fn mask_view(view: View, secrets: &SourceSecrets) -> Result<View, ToolError> {
    if secrets.is_empty() {
        return Ok(view);
    }
    let facts = serde_json::to_value(&view.facts).and_then(|mut facts| {
        secrets.mask_in(&mut facts);
        serde_json::from_value(facts)
    });
    let facts = facts.map_err(|error| ToolError(format!("the tool failed: {error}")))?;
    Ok(View { text: secrets.mask(&view.text), facts })
}
