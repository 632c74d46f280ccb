//! Lines that the operator selected, as evidence.

use std::collections::BTreeSet;
use std::ops::Range;

use super::line;
use super::listing::Listing;
use crate::ToolError;
use crate::exhibit::{self, MOST_BYTES};
use crate::telemetry::{Telemetry, observe};
use cairn_analysis::view::words;
use cairn_core::facts::{Facts, Observation};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_session::Exhibit;
use cairn_telemetry::index::Entry;
use cairn_telemetry::record::Level;

/// A larger selection is no longer one observation, and a view of it says more.
const MOST_RECORDS: usize = 10_000;

pub fn exhibit(
    tools: &Telemetry,
    listing: &Listing<'_>,
    rows: Range<usize>,
) -> Result<Exhibit, ToolError> {
    let index = &tools.index;
    let too_large = |size: String, most: String| {
        ToolError(format!("Evidence holds {most}, and this has {size}. Filter, or select fewer"))
    };
    let count = text::plural(rows.len() as u64, "record");
    if rows.len() > MOST_RECORDS {
        return Err(too_large(count, text::plural(MOST_RECORDS as u64, "record")));
    }
    let entries: Vec<_> = rows.clone().filter_map(|row| listing.entry(row)).collect();
    let mut records = Vec::new();
    for (entry, original) in entries.iter().zip(index.read(&entries)) {
        let original =
            original.map_err(|gone| ToolError(format!("{} is {gone}", entry.pointer())))?;
        let time = entry.time().map(|time| format!("{time:.3} ")).unwrap_or_default();
        let (level, service) = (words::level(entry.template().level), index.name(entry.service()));
        let summary = line::summary(tools, *entry, &original);
        let record =
            format!("{time}{level}{service}: {summary}\n{}", tools.secrets.mask(&original.detail));
        records.push(record.trim_end().to_owned());
    }
    let pointed =
        entries.iter().zip(&records).map(|(entry, text)| format!("{} {text}", entry.pointer()));
    let pointed: Vec<_> = pointed.collect();
    let body = pointed.join("\n");
    if body.len() > MOST_BYTES {
        return Err(too_large(text::size(body.len() as u64), text::size(MOST_BYTES as u64)));
    }

    // The worst record speaks for the selection; of equals, the one whose template is the newest.
    let history = |entry: Entry<'_>| index.entries(entry.template().id).period();
    let rank = |&at: &usize| {
        let level = entries[at].template().level.max(Level::Info);
        (listing.is_error(rows.start + at), level, history(entries[at]).map(|seen| seen.from))
    };
    let lead = (0..entries.len()).rev().max_by_key(rank);
    let lead = lead.ok_or_else(|| ToolError("No record is selected".to_owned()))?;
    let (entry, (is_error, level, _)) = (entries[lead], rank(&lead));
    let observation = Observation {
        is_error: is_error || level == Level::Warn,
        template: Some(entry.template().id.to_string()),
        when: entry.time().map(TimeRange::at),
        recurs: history(entry),
        ..observe::record(tools, entry, &records[lead])
    };
    let services: BTreeSet<_> = entries.iter().map(|entry| index.name(entry.service())).collect();
    let headline = format!("{count} of {}", text::some(services, 3));
    let times = entries.iter().filter_map(|entry| entry.time()).map(TimeRange::at);
    let facts = Facts { range: times.reduce(TimeRange::join), ..Facts::default() };
    let view = exhibit::compressed("selection", &records.join("\n"), tools.options.tokens).0;
    let heading = format!("The operator selected {headline} in the logs");
    let label = format!("selection({headline})");
    let facts = Facts { headline: "selected in the log view".to_owned(), ..facts };
    Ok(exhibit::headed(&heading, observation, Exhibit { label, body, view, facts }))
}
