//! What a model calls.

use std::fs::File;

use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use super::{assert_plain, seeds};
use cairn_agent::{Handled, handle};
use cairn_context::excerpt::Allowance;
use cairn_core::text;
use cairn_session::{Answer, Call, Log, Store};
use cairn_sources::files::Files;
use cairn_tools::telemetry::{Options, Telemetry};
use cairn_tools::{ToolError, Toolset};

const ALLOWANCE: Allowance = Allowance { bytes: 1_000, tokens: 1_000 };

/// The seed session, and the tools over the seed files. No call changes either.
struct Scene {
    runtime: Runtime,
    telemetry: Telemetry,
    log: Log,
    _store: TempDir,
}

impl Scene {
    fn open() -> anyhow::Result<Self> {
        let (runtime, store) = (Builder::new_current_thread().build()?, tempfile::tempdir()?);
        let session = File::open(seeds("sessions").join("concluded.jsonl"))?;
        let log = Log::open(Store::new(store.path()).import(session, None)?)?;
        let files = Files { paths: vec![seeds("files")], ..Files::default() };
        let options =
            Options { at: None, tokens: ALLOWANCE.tokens, views: true, ..Options::default() };
        let telemetry = runtime.block_on(Telemetry::open(files, options))?;
        Ok(Self { runtime, telemetry, log, _store: store })
    }

    fn answer(&self, call: &Call) {
        match handle(&self.log, call, ALLOWANCE) {
            Handled::Answer(Answer::Noted(note)) => {
                assert!(note.results.iter().all(|id| self.log.state().result(*id).is_some()));
            }
            Handled::Answer(_) => {}
            Handled::Recalled(page) => assert!(page.body.len() <= ALLOWANCE.bytes, "{page:?}"),
            Handled::Elsewhere(Call { name, arguments, .. }) => {
                match self.runtime.block_on(self.telemetry.call(&name, &arguments)) {
                    Ok(view) => {
                        assert_plain(&view.body);
                        assert!(text::tokens(&view.body) <= ALLOWANCE.tokens, "{view:?}");
                    }
                    Err(ToolError(reason)) => assert!(!reason.contains("panicked"), "{reason}"),
                }
            }
        }
    }
}

/// Each line is a tool's name and its arguments. It gets an answer within the allowance, or an
/// error, and a note cites only results that exist.
pub fn calls(bytes: &[u8]) {
    thread_local! {
        static SCENE: Scene = Scene::open().unwrap();
    }
    for line in String::from_utf8_lossy(bytes).lines() {
        let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let call = Call { name: name.into(), arguments: arguments.into(), ..Call::default() };
        SCENE.with(|scene| scene.answer(&call));
    }
}
