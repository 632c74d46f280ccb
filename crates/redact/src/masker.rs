//! Masks values before a program computes with them.
//!
//! SQL can cut, encode and probe a value, so no redaction of its output could find a credential.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use crate::source::masked;
use crate::{Keys, Kind, MASK, RecordSecrets, SourceSecrets};
use crate::{on_one_line, personal, structure, tokens};

/// Hides all that a [`crate::Redactor`] would, for good.
#[derive(Clone, Default)]
pub struct Masker {
    pub source: Arc<SourceSecrets>,
    pub keys: Keys,
    /// Personal data is masked too.
    pub personal: bool,
}

impl Masker {
    pub fn mask(&self, text: &str) -> String {
        let text = self.keys.hide(text);
        masked(&text, self.find(&text))
    }

    /// What `record` marks, to be masked in its parts. `None` if there is nothing to mask.
    pub fn secrets_of(&self, record: &str) -> Option<RecordSecrets> {
        let hidden = self.keys.hide(record);
        let values: Vec<_> =
            self.find(&hidden).into_iter().map(|(at, _)| hidden[at].to_owned()).collect();
        (!values.is_empty() || hidden != record).then_some(RecordSecrets(values))
    }

    /// Masks a part of a record, which may stand apart from what marks it. `name` is its field.
    pub fn mask_part(&self, secrets: &RecordSecrets, name: &str, part: &str) -> String {
        let is_marked = || {
            let pair = format!("{name}={}", Value::from(part));
            on_one_line(&pair).iter().any(|at| at.start == name.len() + 2)
        };
        if !name.is_empty() && is_marked() {
            return MASK.to_owned();
        }
        secrets.mask(name, &self.mask(part))
    }

    /// Masks a JSON document, which stays valid.
    pub fn mask_json(&self, document: &mut Value) {
        if let Some(secrets) = self.secrets_of(&document.to_string()) {
            self.mask_member(&secrets, "", document);
        }
    }

    fn mask_member(&self, secrets: &RecordSecrets, name: &str, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask_part(secrets, name, text),
            Value::Number(number) if secrets.0.contains(&number.to_string()) => {
                *value = MASK.into()
            }
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.mask_member(secrets, name, item))
            }
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(name, field)| self.mask_member(secrets, name, field))
            }
            _ => {}
        }
    }

    fn find(&self, text: &str) -> Vec<(Range<usize>, Kind)> {
        let structural = structure::find(text).into_iter().map(|secret| secret.value);
        let marked = on_one_line(text).into_iter().chain(structural);
        let secrets = marked.chain(tokens::find(text)).chain(tokens::random(text));
        let mut found: Vec<_> = secrets.map(|at| (at, Kind::Secret)).collect();
        found.extend(self.source.0.find(text));
        if self.personal {
            found.extend(personal::by_shape(text));
            found.extend(personal::by_context(text).map(|at| (at, Kind::Person)));
        }
        found
    }
}
