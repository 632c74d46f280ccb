//! Gives templates the ids that they had in an earlier index of the same session.

use foldhash::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::row::Row;
use super::{Index, Template, TemplateId};
use cairn_core::catalog::{Catalog, TemplateKey};

/// The ids that a session has given out, beyond those of the present templates.
#[derive(Default)]
pub(super) struct Issued {
    retired: u32,
    last: u32,
    /// The position of the template that has taken in the records of an id.
    merged: HashMap<u32, usize>,
}

/// Why an id names no template. Each text follows the id in a sentence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NoTemplate {
    #[error("is gone: its records are no longer in the sources")]
    Gone,
    #[error("is now part of {0}: new records have merged the two")]
    Merged(TemplateId),
    #[error(
        "no longer applies: the cairn that began this session kept no record of its template ids"
    )]
    Retired,
    #[error("is no template: the ids run from t{first} to t{last}")]
    Unknown { first: u32, last: u32 },
}

impl Index {
    /// The template that is shown as `t{number}`.
    pub fn template_numbered(&self, number: u32) -> Result<&Template, NoTemplate> {
        let Issued { retired, last, ref merged } = self.issued;
        let found = self.templates.iter().find(|template| template.id.number == number);
        found.ok_or_else(|| match merged.get(&number) {
            Some(&position) => NoTemplate::Merged(self.templates[position].id),
            None if number == 0 || number > last => {
                NoTemplate::Unknown { first: retired.saturating_add(1), last }
            }
            None if number <= retired => NoTemplate::Retired,
            None => NoTemplate::Gone,
        })
    }

    /// Gives each template the id that it has in `catalog`, or the next free one, and brings
    /// `catalog` up to date. No id is given out twice.
    pub fn number_templates(&mut self, catalog: &mut Catalog) {
        let keys: Vec<TemplateKey> =
            self.templates.iter().map(|template| self.key(template)).collect();
        let by_record = self.holders(&catalog.templates, &keys);
        // A client span and a server span may share a text, which then identifies neither.
        let mut by_text = HashMap::<u64, Option<usize>>::default();
        for (position, key) in keys.iter().enumerate() {
            by_text.entry(key.text).and_modify(|only| *only = None).or_insert(Some(position));
        }
        let holder = |known: &TemplateKey| by_record.get(&known.record).copied().flatten();
        let namesake = |known: &TemplateKey| by_text.get(&known.text).copied().flatten();
        let both = |known: &TemplateKey| {
            holder(known).filter(|&position| keys[position].text == known.text)
        };

        // For each template, its entry in the catalog. The surest match goes first.
        let mut entry_of: Vec<Option<usize>> = vec![None; keys.len()];
        let mut unmatched: Vec<usize> = (0..catalog.templates.len()).collect();
        for find in [&both as &dyn Fn(&TemplateKey) -> Option<usize>, &namesake, &holder] {
            unmatched.retain(|&entry| {
                let free = find(&catalog.templates[entry])
                    .filter(|&position| entry_of[position].is_none());
                free.inspect(|&position| entry_of[position] = Some(entry)).is_none()
            });
        }

        let retired = catalog.retired;
        let number = |entry: usize| retired.saturating_add(entry as u32 + 1);
        let merged = |entry: usize| Some((number(entry), holder(&catalog.templates[entry])?));
        let merged = unmatched.into_iter().filter_map(merged).collect();
        let mut numbers = Vec::with_capacity(keys.len());
        for (&key, entry) in keys.iter().zip(entry_of) {
            numbers.push(number(entry.unwrap_or(catalog.templates.len())));
            match entry {
                Some(entry) => catalog.templates[entry] = key,
                None => catalog.templates.push(key),
            }
        }
        let last = retired.saturating_add(catalog.templates.len() as u32);
        self.issued = Issued { retired, last, merged };
        self.traffic.take();

        let of_streams = self.streams.iter_mut().map(|stream| &mut stream.template);
        let of_templates =
            self.templates.iter_mut().flat_map(|t| t.parent.iter_mut().chain([&mut t.id]));
        of_streams.chain(of_templates).for_each(|id| id.number = numbers[id.position()]);
    }

    fn key(&self, template: &Template) -> TemplateKey {
        let seed = self.seed(template);
        TemplateKey {
            text: xxh3_64_with_seed(template.text.as_bytes(), seed),
            record: self
                .entries(template.id)
                .get(0)
                .map_or(0, |first| record_hash(first.row(), seed)),
        }
    }

    fn seed(&self, Template { service, signal, level, .. }: &Template) -> u64 {
        xxh3_64(format!("{} {signal} {level:?}", self.name(*service)).as_bytes())
    }

    /// For the record of each key, the position of the template that holds it now.
    fn holders(&self, known: &[TemplateKey], now: &[TemplateKey]) -> HashMap<u64, Option<usize>> {
        let mut holders: HashMap<_, _> = known.iter().map(|key| (key.record, None)).collect();
        for (position, key) in now.iter().enumerate() {
            holders.entry(key.record).and_modify(|holder| *holder = Some(position));
        }
        // Mostly each is still the first of its template, and no other row has to be read.
        let is_any_missing = holders.values().any(Option::is_none);
        for template in self.templates.iter().filter(|_| is_any_missing) {
            let seed = self.seed(template);
            for entry in self.entries(template.id) {
                if let Some(holder) = holders.get_mut(&record_hash(entry.row(), seed)) {
                    *holder = Some(template.id.position());
                }
            }
        }
        holders
    }
}

/// Of a record's content and line, but not of its file, which a rotation renames.
fn record_hash(row: &Row, seed: u64) -> u64 {
    let parts = [row.line, row.item, row.bits & Row::CHECK].map(u32::to_le_bytes);
    xxh3_64_with_seed(parts.as_flattened(), seed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::Input;

    fn indexed(catalog: &mut Catalog, lines: &[&str]) -> Index {
        let log: String =
            lines.iter().map(|line| format!("2025-03-04T14:00:00Z {line}\n")).collect();
        let input = Input::memory("shop", log.into_bytes().into());
        let mut index = Index::build(vec![input], Vec::new(), None);
        index.number_templates(catalog);
        index
    }

    fn text(index: &Index, number: u32) -> Result<&str, NoTemplate> {
        index.template_numbered(number).map(|template| &*template.text)
    }

    #[test]
    fn an_id_names_its_template_or_none_and_returns_with_it() {
        let catalog = &mut Catalog::default();
        indexed(catalog, &["INFO cart opened", "ERROR payment refused"]);
        let index = indexed(catalog, &["WARN disk is slow", "INFO cart opened"]);
        let texts = [1, 2, 3].map(|number| text(&index, number));
        assert_eq!(texts, [Ok("cart opened"), Err(NoTemplate::Gone), Ok("disk is slow")]);
        assert_eq!(text(&index, 4), Err(NoTemplate::Unknown { first: 1, last: 3 }));
        assert_eq!(text(&indexed(catalog, &["ERROR payment refused"]), 2), Ok("payment refused"));
    }

    #[test]
    fn an_id_follows_its_records_when_new_ones_generalize_the_text() {
        let users = "alice bob carol dave erin frank grace heidi ivan judy karl lena mona nils";
        let lines: Vec<_> = users
            .split(' ')
            .map(|user| format!("WARN login was refused for user {user} at the gate"))
            .collect();
        let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
        let catalog = &mut Catalog::default();
        let before = indexed(catalog, &lines[..1]);
        indexed(catalog, &["INFO cart opened", lines[1]]);
        let after = indexed(catalog, &lines);
        let general = after.template_numbered(1).unwrap();
        assert_eq!((general.count(), Ok(&*general.text) == text(&before, 1)), (14, false));
        assert_eq!(text(&after, 3), Err(NoTemplate::Merged(general.id)));
    }
}
