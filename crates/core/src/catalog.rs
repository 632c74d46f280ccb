//! What a session has read: its files and its templates, in the order of their numbers.
//!
//! The index is rebuilt on every resume and after every live fetch. The catalog outlives it, so
//! that `t4` and `f2` keep their meaning and a changed file is noticed. Of the content it holds
//! only hashes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::facts::Gap;
use crate::text;

/// A gap names this many files, and counts the rest.
const NAMED_FILES: usize = 3;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Catalog {
    /// `f1` is the first. No entry is ever removed.
    pub files: Vec<SourceFile>,
    /// Numbered on from `retired`. No entry is ever removed.
    pub templates: Vec<TemplateKey>,
    /// Template ids up to this one may have been given out before the session had a catalog.
    pub retired: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFile {
    /// Relative to the folder that was named, so that moving the folder changes nothing.
    pub name: String,
    pub fingerprint: Fingerprint,
    /// The latest change since the session first read it.
    pub change: Option<Change>,
    pub missing: bool,
    /// It has changed on disk since the present index was built.
    pub stale: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub len: u64,
    pub hash: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Appended,
    Rotated,
    Rewritten,
}

/// Two ways to recognize a template. Both hashes include its service, signal and level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TemplateKey {
    pub text: u64,
    /// Its first record, which still identifies it after new records have generalized its text.
    pub record: u64,
}

impl Catalog {
    /// Nothing has been read yet.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.retired == 0
    }

    /// Files were read once, and none of them is left.
    pub fn is_lost(&self) -> bool {
        !self.is_empty() && self.files.iter().all(|file| file.missing)
    }

    /// How the files differ from those that the session first read.
    pub fn changes(&self) -> Vec<Gap> {
        self.changes_since(&Self::default())
    }

    /// The changes that an earlier catalog of the same session did not have.
    pub fn changes_since(&self, earlier: &Self) -> Vec<Gap> {
        let mut names = BTreeMap::<_, Vec<String>>::new();
        for (position, file) in self.files.iter().enumerate() {
            if let Some(reason) =
                file.reason().filter(|_| earlier.files.get(position) != Some(file))
            {
                names.entry(reason).or_default().push(text::one_line(&file.name, 80));
            }
        }
        let gap = |source, reason: &str| Gap { source, reason: reason.to_owned() };
        let unchecked = (self.retired > earlier.retired).then(|| {
            let reason = "may have changed: the cairn that began this session kept no fingerprints, \
                          and its template ids no longer apply";
            gap("the sources".to_owned(), reason)
        });
        names
            .into_iter()
            .map(|(reason, names)| gap(text::some(names, NAMED_FILES), reason))
            .chain(unchecked)
            .collect()
    }
}

impl SourceFile {
    fn reason(&self) -> Option<&'static str> {
        if self.missing {
            return Some("changed during the session: moved or deleted");
        }
        if self.stale {
            return Some(
                "changed during the session: on disk, and only `cairn resume` reads it again",
            );
        }
        Some(match self.change? {
            Change::Appended => "changed during the session: appended to",
            Change::Rotated => "changed during the session: rotated to this name",
            Change::Rewritten => "changed during the session: edited, truncated or replaced",
        })
    }
}
