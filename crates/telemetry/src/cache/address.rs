//! The name of an entry, and the key that seals it.
//!
//! Templates, values and views quote the telemetry, credentials included. So they are encrypted,
//! with a key that is derived from the content of their sources and stored nowhere: only somebody
//! who can read the sources can read the entry. The cipher's tag is also the entry's checksum.

use std::sync::LazyLock;
use std::time::SystemTime;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Two builds of one version may read differently, so the program's own file counts too.
static BUILD: LazyLock<(&str, Option<(u64, SystemTime)>)> = LazyLock::new(|| {
    let program = std::env::current_exe().and_then(std::fs::metadata);
    let program = program.and_then(|file| Ok((file.len(), file.modified()?)));
    (env!("CARGO_PKG_VERSION"), program.ok())
});

#[derive(Clone)]
pub struct Address {
    name: [u8; 32],
    key: [u8; 32],
}

impl Address {
    /// A new entry replaces the one in its `place`, and opens only for the same `content`.
    pub fn new(place: &impl Serialize, content: &impl Serialize) -> Option<Self> {
        Some(Self { name: hash(&("name", place))?, key: hash(&("key", *BUILD, place, content))? })
    }

    /// The address of something that is worked out from this entry and from `content`.
    pub fn derived(&self, place: &impl Serialize, content: &impl Serialize) -> Option<Self> {
        Some(Self { name: hash(&(self.name, place))?, key: hash(&(self.key, place, content))? })
    }

    pub(super) fn name(&self) -> String {
        self.name[..16].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub(super) fn seal(&self, value: &impl Serialize) -> Option<Vec<u8>> {
        let (mut bytes, mut nonce) = (postcard::to_stdvec(value).ok()?, [0; NONCE_LEN]);
        SystemRandom::new().fill(&mut nonce).ok()?;
        let unique = Nonce::assume_unique_for_key(nonce);
        self.cipher()?.seal_in_place_append_tag(unique, Aad::empty(), &mut bytes).ok()?;
        bytes.extend(nonce);
        Some(bytes)
    }

    pub(super) fn unseal<T: DeserializeOwned>(&self, sealed: &mut [u8]) -> Option<T> {
        let (bytes, nonce) = sealed.split_last_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        postcard::from_bytes(self.cipher()?.open_in_place(nonce, Aad::empty(), bytes).ok()?).ok()
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        UnboundKey::new(&CHACHA20_POLY1305, &self.key).ok().map(LessSafeKey::new)
    }
}

fn hash(value: &impl Serialize) -> Option<[u8; 32]> {
    digest(&SHA256, &postcard::to_stdvec(value).ok()?).as_ref().try_into().ok()
}
