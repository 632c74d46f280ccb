//! A session as a document for the hand-over and the review: a pure function of its events.
//!
//! The [`outline`] says what the report holds, in blocks of plain text. Only the two writers know
//! markup, and they escape every string, so no text from telemetry or a model can become markup.

mod chart;
mod html;
pub mod markdown;
pub mod otlp;
mod outline;

use cairn_session::{Confidence, Entry, ResultId};
use chart::Svg;

pub fn markdown(session: &str, entries: &[Entry]) -> String {
    markdown::write(&outline::outline(session, entries))
}

/// One page that needs no network and runs no script.
pub fn html(session: &str, entries: &[Entry]) -> String {
    html::write(&outline::outline(session, entries))
}

struct Document {
    title: String,
    blocks: Vec<Block>,
}

enum Block {
    Heading(&'static str),
    /// The answer in one line.
    Banner(Confidence, String),
    Paragraph(Line),
    /// Small print.
    Aside(Line),
    List(Vec<Line>),
    /// Each with the lines that it quotes.
    Notes(Vec<(Line, Vec<String>)>),
    Table(&'static [&'static str], Vec<Vec<Line>>),
    /// Only the HTML report has these.
    Charts(Vec<Svg>),
    /// HTML can expand each; Markdown lists them.
    Results(Vec<ShownResult>),
}

/// Its parts are joined by spaces.
type Line = Vec<Inline>;

enum Inline {
    Text(String),
    Strong(String),
    /// Words that must stay exactly as they are.
    Code(String),
    Pointer(ResultId),
}

/// A result, as the model saw it.
struct ShownResult {
    id: ResultId,
    call: String,
    /// Its coverage, its size and what became of it.
    about: String,
    body: String,
    charts: Vec<Svg>,
}

#[cfg(test)]
mod tests;
