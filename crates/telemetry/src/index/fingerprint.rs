//! Recognizes the files of an earlier read, so that each keeps its number and changes are noticed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Index;
use crate::read::Input;
use cairn_core::catalog::{Change, Fingerprint, SourceFile};

/// Gives each input the number that it has in `known`, or the next free one, and brings `known` up
/// to date. `roots` are the paths in which the inputs were found.
///
/// Only pinned files have a fingerprint. A stream can be read only once, and an unreadable file
/// becomes a gap when it is indexed.
pub fn number_files(inputs: &mut [Input], roots: &[PathBuf], known: &mut Vec<SourceFile>) {
    let names: Vec<String> = inputs.iter().map(|input| relative_name(input, roots)).collect();
    let prints: Vec<Fingerprint> =
        inputs.iter().map(|input| input.fingerprint().unwrap_or_default()).collect();
    // Two roots may hold the same name, so the position is part of the key.
    let mut unclaimed: BTreeSet<(String, usize)> = names.iter().cloned().zip(0..).collect();
    known.iter_mut().for_each(|file| file.missing = true);

    // The surest match goes first, or a new `app.log` would pass for an edit of the rotated one.
    for change in [None, Some(Change::Appended), Some(Change::Rotated), Some(Change::Rewritten)] {
        for (file, number) in known.iter_mut().zip(0..).filter(|(file, _)| file.missing) {
            let before = file.fingerprint;
            let continues = |position: usize| inputs[position].starts_with(before);
            let is_match = |&position: &usize| match change {
                Some(Change::Rotated) => before.len > 0 && continues(position),
                _ if names[position] != file.name => false,
                None => prints[position] == before,
                Some(Change::Appended) => continues(position),
                Some(Change::Rewritten) => true,
            };
            let stem = if change == Some(Change::Rotated) { stem(&file.name) } else { &file.name };
            let from_stem = unclaimed.range((stem.to_owned(), 0)..).map(|&(_, position)| position);
            let found =
                from_stem.take_while(|&position| names[position].starts_with(stem)).find(is_match);
            let Some(position) = found else { continue };
            unclaimed.remove(&(names[position].clone(), position));
            inputs[position].number = Some(number);
            let (name, change) = (names[position].clone(), change.or(file.change));
            *file = SourceFile {
                name,
                fingerprint: prints[position],
                change,
                missing: false,
                stale: false,
            };
        }
    }
    for ((input, name), fingerprint) in inputs.iter_mut().zip(&names).zip(prints) {
        if input.number.is_none() {
            input.number = Some(known.len() as u32);
            known.push(SourceFile {
                name: name.clone(),
                fingerprint,
                change: None,
                missing: false,
                stale: false,
            });
        }
    }
}

impl Index {
    /// Marks the files whose size is no longer the one that was indexed. This reads no content, so
    /// it can run on every call.
    pub fn mark_stale(&self, known: &mut [SourceFile]) {
        let inputs = self.sources.iter().map(|source| &source.input);
        for input in inputs.filter(|input| input.path().is_some()) {
            let file = input.number.and_then(|number| known.get_mut(number as usize));
            if let Some(file) = file.filter(|file| file.fingerprint != Fingerprint::default()) {
                file.stale |= input.size() != Some(file.fingerprint.len);
            }
        }
    }
}

fn relative_name(input: &Input, roots: &[PathBuf]) -> String {
    let path = Path::new(&input.name);
    let in_folder =
        roots.iter().filter(|root| *root != path).find_map(|root| path.strip_prefix(root).ok());
    in_folder.or(path.file_name().map(Path::new)).unwrap_or(path).display().to_string()
}

/// `pods/app` of `pods/app.log.1`: what a file's rotations share.
fn stem(name: &str) -> &str {
    let start = name.rfind(std::path::is_separator).map_or(0, |separator| separator + 1);
    name[start..].find('.').map_or(name, |dot| &name[..start + dot])
}
