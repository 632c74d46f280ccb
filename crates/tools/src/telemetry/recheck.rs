//! Reads the sources again, and checks a verdict's findings against them.
//!
//! The index that is built here is not kept, so the result has no pointers.

use std::path::PathBuf;

use super::{Options, SharedCatalog, Telemetry};
use crate::{Output, ToolError};
use cairn_analysis::view::View;
use cairn_core::catalog::Catalog;
use cairn_core::facts::Facts;
use cairn_core::recheck::Claims;
use cairn_core::text;
use cairn_sources::files::Files;

const GAPS_SHOWN: usize = 3;

/// The records of `newer` are added to those of `files`, and a cluster in it replaces theirs.
pub async fn recheck(
    mut files: Files,
    newer: &[PathBuf],
    options: Options,
    claims: Claims,
) -> Result<Output, ToolError> {
    let added: Vec<_> = newer.iter().filter(|path| !files.paths.contains(path)).cloned().collect();
    let mut newest = None;
    if !added.is_empty() {
        let alone = Files { paths: added.clone(), ..Files::default() };
        newest = Some(open(alone, Catalog::default(), &options).await?.cluster)
            .filter(|one| !one.is_empty());
    }
    files.paths.extend(added);
    let catalog = options.catalog.lock().clone();
    let tools = open(files, catalog, &options).await?;
    let draw = move |tools: &Telemetry| {
        let cluster = newest.as_ref().unwrap_or(&tools.cluster);
        let recheck = cairn_analysis::recheck(&tools.index, cluster, &claims);
        let mut text = recheck.to_string();
        for gap in tools.index.gaps().iter().take(GAPS_SHOWN) {
            text += &format!("Gap: {}\n", text::one_line(&gap.to_string(), 200));
        }
        let facts =
            Facts { headline: recheck.headline(), recheck: Some(recheck), ..Facts::default() };
        Ok(View { text, facts })
    };
    tools.output(None, draw).await
}

/// With a catalog of its own, since the session goes on with the index that it has.
async fn open(files: Files, catalog: Catalog, options: &Options) -> Result<Telemetry, ToolError> {
    let options = Options { catalog: SharedCatalog::new(catalog), ..options.clone() };
    Telemetry::open(files, options).await.map_err(|error| ToolError(format!("{error:#}")))
}
