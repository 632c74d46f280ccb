//! Views that were drawn before from the same files, kept in the cache.
//!
//! A view is a pure function of the files, the numbering of their ids, the call and the options.

use serde::Serialize;
use serde::de::DeserializeOwned;

use cairn_telemetry::cache::{Address, Cache};

/// The default one keeps nothing.
#[derive(Clone, Default)]
pub struct Drawn {
    pub cache: Cache,
    /// It stands for the files and their numbering.
    pub sources: Option<Address>,
}

impl Drawn {
    /// `what` names the view if it may be kept, and `options` is whatever else it depends on.
    pub fn get_or_draw<T: Serialize + DeserializeOwned, E>(
        &self,
        what: Option<&str>,
        options: &impl Serialize,
        draw: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let Some(address) = self.sources.as_ref().and_then(|all| all.derived(&what?, options))
        else {
            return draw();
        };
        // Facts leave out their empty fields, which only a format with names can read.
        let kept = self.cache.get::<String>(&address);
        if let Some(view) = kept.and_then(|json| serde_json::from_str(&json).ok()) {
            return Ok(view);
        }
        let view = draw()?;
        if let Ok(json) = serde_json::to_string(&view) {
            self.cache.put(&address, &json);
        }
        Ok(view)
    }
}
