//! What was worked out from large inputs, kept on disk for the next command.
//!
//! An entry is one file that never changes: pages of numbers, then a sealed value that holds all
//! text and the checksum of each page. It is written under another name and renamed, so processes
//! share the folder without a lock. An entry that is missing, damaged or made from other content
//! is a miss, and a failure to write one is ignored: the cache only ever saves time.

mod address;
mod store;

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::{NamedTempFile, TempPath};

pub use address::Address;
pub(crate) use store::Store;

use crate::read::Input;

/// Less than this is read again sooner than anybody would notice.
const SMALL_INPUTS_BYTES: u64 = 4 << 20;
const SMALL_FILE_BYTES: u64 = 256 << 10;
/// After an entry of this size the limit is applied at once, and not only by [`Cache::trim`].
const LARGE_ENTRY_BYTES: u64 = 16 << 20;
/// What the smallest file takes on disk.
const BLOCK_BYTES: u64 = 4096;

/// The default one is off.
#[derive(Debug, Clone, Default)]
pub struct Cache {
    folder: Option<PathBuf>,
    max_bytes: u64,
}

/// An entry that is being written. If it is dropped, nothing is left of it.
pub(crate) struct Draft {
    pub store: Arc<Store>,
    path: TempPath,
}

impl Cache {
    /// It owns `folder`, and deletes any file in it to stay within `max_bytes`.
    pub fn new(folder: PathBuf, max_bytes: u64) -> Self {
        Self { folder: Some(folder), max_bytes }
    }

    /// The same cache, or one that is off if the inputs are too small to gain from it.
    pub fn for_inputs(&self, inputs: &[Input]) -> Self {
        let bytes: u64 = inputs.iter().filter_map(Input::size).sum();
        if bytes < SMALL_INPUTS_BYTES { Self::default() } else { self.clone() }
    }

    pub fn is_on(&self) -> bool {
        self.folder().is_some()
    }

    fn folder(&self) -> Option<&Path> {
        self.folder.as_deref().filter(|_| self.max_bytes > 0)
    }

    /// Where to keep something about one file. It goes by the file's start, and so stays the same
    /// when the file grows or is renamed. A small file has none.
    pub fn address_of(&self, input: &Input, what: &impl Serialize) -> Option<Address> {
        let content = input.content().filter(|_| self.is_on())?;
        self.address_by_start(content.whole().len, &content.start, what)
    }

    /// Where to keep something that is worked out from all of some pinned inputs, for as long as
    /// none of them changes. With a stream among them there is none.
    pub fn address_of_all(&self, inputs: &[Input], what: &impl Serialize) -> Option<Address> {
        self.folder()?;
        Address::new(what, &inputs.iter().map(Input::identity).collect::<Option<Vec<_>>>()?)
    }

    pub(crate) fn address_by_start(
        &self,
        len: u64,
        start: &[u8; 32],
        what: &impl Serialize,
    ) -> Option<Address> {
        (self.is_on() && len >= SMALL_FILE_BYTES).then(|| Address::new(&(what, start), &()))?
    }

    pub fn get<T: DeserializeOwned>(&self, address: &Address) -> Option<T> {
        Some(self.open(address)?.0)
    }

    pub fn put(&self, address: &Address, value: &impl Serialize) {
        if let Some(draft) = self.draft() {
            self.publish(draft, address, value);
        }
    }

    /// An entry's value, and the store of its pages.
    pub(crate) fn open<T: DeserializeOwned>(&self, address: &Address) -> Option<(T, Arc<Store>)> {
        let file = File::open(self.folder()?.join(address.name())).ok()?;
        let _ = file.set_modified(SystemTime::now());
        let mut end = file.metadata().ok()?.len();
        let store = Store::in_file(file)?;
        let mut len = [0; size_of::<u64>()];
        end = end.checked_sub(len.len() as u64)?;
        store.read(end, &mut len).ok()?;
        let start = end.checked_sub(u64::from_le_bytes(len))?;
        let mut sealed = Vec::new();
        sealed.try_reserve_exact(usize::try_from(end - start).ok()?).ok()?;
        sealed.resize((end - start) as usize, 0);
        store.read(start, &mut sealed).ok()?;
        Some((address.unseal(&mut sealed)?, Arc::new(store)))
    }

    pub(crate) fn draft(&self) -> Option<Draft> {
        let folder = self.folder()?;
        create_private_folder(folder).ok()?;
        let (file, path) = NamedTempFile::new_in(folder).ok()?.into_parts();
        Some(Draft { store: Arc::new(Store::in_file(file)?), path })
    }

    /// Nothing is synced: what a crash leaves of an entry fails its checksums.
    pub(crate) fn publish(&self, draft: Draft, address: &Address, value: &impl Serialize) {
        let write = || {
            let mut sealed = address.seal(value)?;
            sealed.extend((sealed.len() as u64).to_le_bytes());
            let len = draft.store.append(&sealed).ok()? + sealed.len() as u64;
            let folder = self.folder().filter(|_| len <= self.max_bytes)?;
            draft.path.persist(folder.join(address.name())).ok().map(|()| len)
        };
        if write().is_some_and(|len| len >= LARGE_ENTRY_BYTES) {
            self.trim();
        }
    }

    /// Room for pages that no other process needs. The first `memory_bytes` stay in memory.
    pub(crate) fn scratch(&self, memory_bytes: usize) -> Arc<Store> {
        Arc::new(Store::scratch(self.folder().map(Path::to_owned), memory_bytes))
    }

    /// Deletes the entries that were used least recently, until the rest are within the limit. A
    /// process that has one open keeps reading it.
    pub fn trim(&self) {
        let files = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        let describe = |file: fs::DirEntry| {
            let metadata = file.metadata().ok()?;
            Some((Reverse(metadata.modified().ok()?), metadata.len(), file.path()))
        };
        let mut entries: Vec<_> = files.filter_map(describe).collect();
        entries.sort_unstable();
        let mut room = self.max_bytes;
        for (_, len, path) in entries {
            match room.checked_sub(len.max(BLOCK_BYTES)) {
                Some(left) => room = left,
                None => _ = fs::remove_file(path),
            }
        }
    }
}

fn create_private_folder(folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        // An owner who has taken away the right to write keeps it so.
        let mode = fs::metadata(folder)?.permissions().mode();
        fs::set_permissions(folder, fs::Permissions::from_mode(mode & 0o700))
    }
    #[cfg(not(unix))]
    fs::create_dir_all(folder)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn address(name: &str) -> Address {
        Address::new(&name, &"content").unwrap()
    }

    #[test]
    fn an_entry_opens_only_for_the_content_that_it_was_made_from() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().to_owned(), 1 << 20);
        cache.put(&address("a"), &"password=hunter2");
        assert_eq!(cache.get::<String>(&address("a")).unwrap(), "password=hunter2");
        assert_eq!(cache.get::<String>(&Address::new(&"a", &"other").unwrap()), None);
        let stored = fs::read(folder.path().join(address("a").name())).unwrap();
        assert_eq!(memchr::memmem::find(&stored, b"hunter2"), None);
    }

    #[test]
    fn any_changed_byte_or_cut_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().to_owned(), 1 << 20);
        cache.put(&address("a"), &"value");
        let path = folder.path().join(address("a").name());
        let stored = fs::read(&path).unwrap();
        for at in 0..stored.len() {
            let mut changed = stored.clone();
            changed[at] ^= 1;
            for damaged in [&changed[..], &stored[..at]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(cache.get::<String>(&address("a")), None);
            }
        }
    }

    #[test]
    fn the_entry_that_was_used_least_recently_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().to_owned(), 2 * BLOCK_BYTES);
        for (name, age) in [("a", 30), ("b", 20), ("c", 10)] {
            cache.put(&address(name), &age);
            let file = File::open(folder.path().join(address(name).name())).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        assert_eq!(cache.get(&address("a")), Some(30_u64));
        cache.trim();
        let left = ["a", "b", "c"].map(|name| cache.get::<u64>(&address(name)));
        assert_eq!(left, [Some(30), None, Some(10)]);
    }
}
