//! `documents`: the files that are no telemetry, listed, searched or read.

use super::records::{Start, raw_page};
use super::{Scope, View, Writer, words};
use cairn_core::facts::Facts;
use cairn_core::text;
use cairn_telemetry::index::{DOCUMENT_BYTES, Document, Pointer};

/// The bytes of a long line that are shown on each side of a match.
const MATCH_MARGIN: usize = 150;

/// A request that names no document of the index.
#[derive(Debug, thiserror::Error)]
pub enum NoDocument {
    #[error("there is no document {name:?}. There are: {known}")]
    Unknown { name: String, known: String },
    #[error("{0} is gone: its line has changed. Search the document again")]
    Changed(Pointer),
}

/// `name` is a part of a path, a file's number such as `f3`, or a pointer to a line. `offset`
/// counts the bytes of one document, or else the lines of a list.
pub fn documents(
    scope: &Scope<'_>,
    name: Option<&str>,
    grep: Option<&str>,
    offset: usize,
) -> Result<View, NoDocument> {
    let all: Vec<Document<'_>> = scope.index.documents().collect();
    let pointer = name.and_then(|name| name.parse::<Pointer>().ok());
    let chosen = name.map_or_else(|| Ok(all.clone()), |name| named(&all, name, pointer))?;
    match (&chosen[..], grep) {
        (_, Some(sought)) => Ok(search(scope, &chosen, sought, offset)),
        (&[only], None) if name.is_some() => read(scope, only, pointer, offset),
        _ => {
            let headline = text::plural(chosen.len() as u64, "document");
            let lines = chosen.iter().skip(offset).map(|&document| describe(document));
            Ok(page(scope, headline, lines, (offset, chosen.len()), &[]))
        }
    }
}

/// `f3 notes.md (1.2 KB)`
pub(super) fn describe(document: Document<'_>) -> String {
    let parts: Vec<&str> = document.path().rsplit(std::path::is_separator).take(2).collect();
    let path: Vec<&str> = parts.into_iter().rev().collect();
    let path = text::one_line(&path.join("/"), 80);
    format!("f{} {path} ({})", document.number, text::size(document.size()))
}

fn named<'a>(
    all: &[Document<'a>],
    name: &str,
    pointer: Option<Pointer>,
) -> Result<Vec<Document<'a>>, NoDocument> {
    let is_exact = |document: &Document<'_>| {
        std::path::Path::new(document.path()).ends_with(name)
            || format!("f{}", document.number) == name
            || pointer.is_some_and(|pointer| document.holds(pointer))
    };
    let has_part = |document: &Document<'_>| find(document.path(), name).is_some();
    let mut chosen: Vec<_> = all.iter().copied().filter(is_exact).collect();
    if chosen.is_empty() {
        chosen.extend(all.iter().copied().filter(has_part));
    }
    if chosen.is_empty() {
        let known = words::some(all.iter().map(|&document| describe(document)), 8);
        let known = if all.is_empty() { "none".to_owned() } else { known };
        return Err(NoDocument::Unknown { name: text::one_line(name, 60), known });
    }
    Ok(chosen)
}

fn read(
    scope: &Scope<'_>,
    document: Document<'_>,
    pointer: Option<Pointer>,
    mut offset: usize,
) -> Result<View, NoDocument> {
    let mut notes = Vec::new();
    let content = load(document, &mut notes);
    if let Some(pointer) = pointer {
        let mut lines = lines(&content);
        let found = lines.find(|&(number, _, line)| document.pointer(number, line) == pointer);
        offset = offset.max(found.ok_or(NoDocument::Changed(pointer))?.1);
    }
    let (mut writer, facts) = open(scope, describe(document), &notes);
    let page = raw_page(&content, Start { offset, contains: None }, writer.room());
    page.iter().for_each(|line| writer.line(line));
    Ok(writer.finish(facts))
}

fn search(scope: &Scope<'_>, documents: &[Document<'_>], sought: &str, offset: usize) -> View {
    let (mut total, mut blocks, mut notes) = (0, Vec::new(), Vec::new());
    for &document in documents {
        let content = load(document, &mut notes);
        let mut above = "";
        for (number, _, line) in lines(&content) {
            if let Some(at) = find(line, sought) {
                total += 1;
                // A value says little without its key, which may stand on the line above.
                let context = Some(above).filter(|above| (1..MATCH_MARGIN).contains(&above.len()));
                let quoted = context.into_iter().chain([excerpt(line, at)]);
                let quoted: String =
                    quoted.map(|l| format!("\n    > {}", text::sanitize(l))).collect();
                if total > offset && blocks.len() < scope.tokens / 10 {
                    let file = document.path().rsplit(std::path::is_separator).next();
                    let file = text::one_line(file.unwrap_or_default(), 60);
                    blocks.push(format!("{file} | {}{quoted}", document.pointer(number, line)));
                }
            }
            above = line;
        }
    }
    let (lines, files) = (total as u64, documents.len() as u64);
    let headline =
        format!("{} in {}", text::plural(lines, "matching line"), text::plural(files, "document"));
    page(scope, headline, blocks.into_iter(), (offset, total), &notes)
}

/// The part of a line around a match, cut between settings so that no value loses its key.
fn excerpt(line: &str, at: usize) -> &str {
    let is_break = [',', ';'];
    let (from, to) = (at.saturating_sub(MATCH_MARGIN), at + MATCH_MARGIN);
    let (from, to) = (line.floor_char_boundary(from), line.floor_char_boundary(to));
    let from = line[..from].rfind(is_break).map_or(0, |at| at + 1);
    let to = line[to..].find(is_break).map_or(line.len(), |at| to + at);
    text::prefix(&line[from..to], 4 * MATCH_MARGIN)
}

fn find(text: &str, sought: &str) -> Option<usize> {
    text.to_ascii_lowercase().find(&sought.to_ascii_lowercase())
}

/// Each line with its number and the byte at which it starts.
fn lines(content: &str) -> impl Iterator<Item = (usize, usize, &str)> {
    content.split_inclusive('\n').zip(1..).scan(0, |next, (line, number)| {
        let start = std::mem::replace(next, *next + line.len());
        Some((number, start, line.trim_end_matches(['\r', '\n'])))
    })
}

/// The text of a document. `notes` gets what is missing from it.
fn load(document: Document<'_>, notes: &mut Vec<String>) -> String {
    let (content, failure) = document.text();
    notes
        .extend(failure.map(|cause| format!("Not read in full: {} | {cause}", describe(document))));
    if content.len() >= DOCUMENT_BYTES {
        let size = text::size(DOCUMENT_BYTES as u64);
        notes.push(format!("Not read in full: {} | only its first {size}", describe(document)));
    }
    content
}

fn open(scope: &Scope<'_>, headline: String, notes: &[String]) -> (Writer, Facts) {
    let mut writer = Writer::new(scope.tokens);
    writer.line(&format!("documents: {headline}"));
    notes.iter().take(3).for_each(|note| writer.line(note));
    (writer, Facts { headline, ..Facts::default() })
}

fn page(
    scope: &Scope<'_>,
    headline: String,
    blocks: impl Iterator<Item = String>,
    (offset, total): (usize, usize),
    notes: &[String],
) -> View {
    let (mut writer, facts) = open(scope, headline, notes);
    let next = offset.saturating_add(blocks.take_while(|block| writer.offer(block)).count());
    if next < total {
        writer.line(&format!("Folded: {} more; add \"offset\":{next} for the next", total - next));
    }
    writer.finish(facts)
}
