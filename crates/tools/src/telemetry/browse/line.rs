//! A record as the log view shows it: as one line, or whole.

use std::ops::Range;

use regex::Regex;

use super::listing::Listing;
use crate::ToolError;
use crate::telemetry::Telemetry;
use cairn_analysis::view::words;
use cairn_core::text;
use cairn_core::time::Nanos;
use cairn_telemetry::index::{Entry, Gone, Original, Pointer};
use cairn_telemetry::record::Level;

/// A line is cut here. The details have all of it.
const LINE_BYTES: usize = 2_048;
/// What leads up to a match is shown too.
const LEAD_BYTES: usize = 40;

#[derive(Debug, Clone)]
pub struct Line {
    pub pointer: Pointer,
    pub time: Option<Nanos>,
    /// Absent for a span.
    pub level: Option<Level>,
    pub is_error: bool,
    pub service: String,
    pub template: String,
    pub text: String,
    /// The lines of its stack trace.
    pub more_lines: usize,
    /// Which match of the search it is, from 1.
    pub match_number: Option<usize>,
    /// Where the search matches, if `text` does not show that.
    pub hidden_match: Option<String>,
}

pub fn read(
    tools: &Telemetry,
    listing: &Listing<'_>,
    rows: Range<usize>,
    search: Option<&Regex>,
) -> Vec<Line> {
    let entries: Vec<_> = rows.clone().filter_map(|row| listing.entry(row)).collect();
    let line = |(row, (entry, original)): (usize, (&Entry<'_>, Result<Original, Gone>))| {
        let template = entry.template();
        let original = original.unwrap_or_else(|gone| Original {
            message: format!("{} ({gone})", template.text),
            ..Original::default()
        });
        let text = text::prefix(&summary(tools, *entry, &original), LINE_BYTES).to_owned();
        let match_number = listing.matches.binary_search(&(row as u32)).ok().map(|found| found + 1);
        let unseen = search.filter(|search| match_number.is_some() && !search.is_match(&text));
        Line {
            pointer: entry.pointer(),
            time: entry.time(),
            level: (!entry.is_span()).then_some(template.level),
            is_error: listing.is_error(row),
            service: tools.index.name(entry.service()).to_owned(),
            template: template.id.to_string(),
            text,
            more_lines: original.detail.lines().count(),
            match_number,
            hidden_match: unseen.and_then(|search| matching_part(tools, &original, search)),
        }
    };
    rows.zip(entries.iter().zip(tools.index.read(&entries))).map(line).collect()
}

/// The message and the fields in one line, with the credentials masked.
pub fn summary(tools: &Telemetry, entry: Entry<'_>, original: &Original) -> String {
    let took = entry.is_span().then(|| format!("{} ", text::millis(entry.millis())));
    tools.secrets.mask(&(took.unwrap_or_default() + &original.summary())).replace('\n', " ")
}

fn matching_part(tools: &Telemetry, original: &Original, search: &Regex) -> Option<String> {
    [&original.detail, &original.raw].into_iter().find_map(|text| {
        let text = tools.secrets.mask(text);
        let (line, found) =
            text.lines().find_map(|line| Some((line, search.find(line)?.start())))?;
        let start = line.floor_char_boundary(found.saturating_sub(LEAD_BYTES));
        Some(text::prefix(line[start..].trim_start(), LINE_BYTES).to_owned())
    })
}

pub fn whole(tools: &Telemetry, entry: Entry<'_>) -> Result<String, ToolError> {
    let (index, template) = (&tools.index, entry.template());
    let original = index.read(&[entry]).pop().unwrap_or(Err(Gone));
    let original = original.map_err(|gone| ToolError(format!("{} is {gone}", entry.pointer())))?;
    let time = entry.time().map(|time| format!("{time} ")).unwrap_or_default();
    let head = format!("{time}{}{}", words::level(template.level), index.name(entry.service()));
    let mut lines = vec![head, original.message.clone()];
    lines.extend(original.detail.lines().map(str::to_owned));
    lines.push(String::new());
    let about = [
        ("template", Some(format!("{} ×{}", template.id, text::count(template.count())))),
        ("trace", entry.trace().map(|trace| trace.name())),
        ("took", entry.is_span().then(|| text::millis(entry.millis()))),
        ("file", Some(index.file_of(entry).to_owned())),
    ];
    lines.extend(about.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}", value?))));
    lines.extend(original.fields.iter().map(|(name, value)| format!("{name}={value}")));
    lines.push(format!("\nAs the file has it:\n{}", original.raw));
    Ok(tools.secrets.mask(&lines.join("\n")))
}
