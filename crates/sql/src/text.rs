//! The text of records: read from their files in bulk, and masked.

use rayon::prelude::*;

use crate::row::Row;
use crate::{Run, lock};
use cairn_redact::Masker;
use cairn_telemetry::index::{Entry, Original, Template};

/// How many records are in memory at a time. Each batch costs a pass over a compressed file.
pub const MAX_BATCH: usize = 32_768;
/// Fewer records are not worth another thread.
const LEAST_SHARE: usize = 1_024;

impl Run {
    /// Nothing for a row that is no record, or whose file has changed.
    pub fn read(&self, rows: &[Row<'_>]) -> Vec<Option<Original>> {
        let entries: Vec<_> = rows.iter().filter_map(|row| row.entry()).collect();
        let read = |entries: &[Entry<'_>]| {
            let originals = self.database.index.read(entries).into_iter();
            originals.map(|one| Some(mask(&self.database.masker, one.ok()?))).collect::<Vec<_>>()
        };
        let share = entries.len().div_ceil(rayon::current_num_threads()).max(LEAST_SHARE);
        let texts: Vec<_> = match entries.len() <= share {
            true => read(&entries),
            false => entries.par_chunks(share).flat_map_iter(read).collect(),
        };
        lock(&self.coverage).gone += texts.iter().filter(|text| text.is_none()).count() as u64;
        texts
    }

    /// A credential that never varies is part of its template, perhaps without what marks it.
    pub fn template_text(&self, template: &Template) -> &str {
        let texts = self.templates.get_or_init(|| {
            let (index, masker) = (&self.database.index, &self.database.masker);
            let firsts = index.templates().iter().filter_map(|one| index.entries(one.id).get(0));
            let firsts: Vec<_> = firsts.collect();
            let mut texts = vec![String::new(); index.templates().len()];
            for (entry, original) in firsts.iter().zip(index.read(&firsts)) {
                let template = entry.template();
                let secrets = original.ok().and_then(|one| masker.secrets_of(&whole(&one)));
                texts[template.id.position()] = match secrets {
                    Some(secrets) => masker.mask_part(&secrets, "", template.shown_text()),
                    None => masker.mask(template.shown_text()),
                };
            }
            texts
        });
        &texts[template.id.position()]
    }
}

fn mask(masker: &Masker, mut original: Original) -> Original {
    if let Some(secrets) = masker.secrets_of(&whole(&original)) {
        let Original { raw, message, detail, fields, .. } = &mut original;
        for text in [raw, message, detail] {
            *text = masker.mask_part(&secrets, "", text);
        }
        for (name, value) in fields {
            *value = masker.mask_part(&secrets, name, value);
            *name = masker.mask(name);
        }
    }
    original
}

/// The record as written, and those of its parts that read otherwise once parsed.
fn whole(original: &Original) -> String {
    let Original { raw, message, detail, fields, .. } = original;
    let mut whole = raw.clone();
    for part in [message, detail].into_iter().filter(|part| !raw.contains(part.as_str())) {
        whole.extend(["\n", part]);
    }
    for (name, value) in fields {
        whole.extend(["\n", name, "=", value]);
    }
    whole
}
