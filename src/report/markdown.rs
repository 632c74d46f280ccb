//! The report as Markdown that also reads well as plain text, to paste into a ticket or a chat.

use std::sync::LazyLock;

use regex::Regex;

use super::{Block, Document, Inline, Line, ShownResult};
use cairn_core::text;

pub(super) fn write(document: &Document) -> String {
    let title = format!("# {}", escape(&document.title));
    let parts: Vec<_> =
        [title].into_iter().chain(document.blocks.iter().filter_map(block)).collect();
    parts.join("\n\n") + "\n"
}

fn block(block: &Block) -> Option<String> {
    Some(match block {
        Block::Heading(words) => format!("## {words}"),
        Block::Banner(confidence, answer) => format!("**{confidence}: {}**", escape(answer)),
        Block::Paragraph(words) | Block::Aside(words) => line(words),
        Block::List(items) => {
            items.iter().map(|item| format!("- {}", line(item))).collect::<Vec<_>>().join("\n")
        }
        Block::Notes(notes) => {
            let lines = notes.iter().flat_map(|(words, quotes)| {
                let quotes = quotes.iter().map(|quote| format!("  - {}", code(quote)));
                [format!("- {}", line(words))].into_iter().chain(quotes)
            });
            lines.collect::<Vec<_>>().join("\n")
        }
        Block::Table(head, rows) => {
            table(head, rows.iter().map(|row| row.iter().map(line).collect()))
        }
        Block::Results(results) if !results.is_empty() => {
            let row =
                |it: &ShownResult| vec![it.id.to_string(), escape(&it.call), escape(&it.about)];
            table(&["Result", "Call", "What it holds"], results.iter().map(row))
        }
        Block::Results(_) | Block::Charts(_) => return None,
    })
}

/// The cells are already Markdown; only their `|` are escaped here.
pub fn table(head: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let head = format!("| {} |\n|{}", head.join(" | "), "---|".repeat(head.len()));
    rows.fold(head, |table, row| {
        let cells: Vec<_> = row.iter().map(|cell| cell.replace('|', "\\|")).collect();
        format!("{table}\n| {} |", cells.join(" | "))
    })
}

fn line(line: &Line) -> String {
    let inline = |inline: &Inline| match inline {
        Inline::Text(words) => escape(words),
        Inline::Strong(words) => format!("**{}**", escape(words)),
        Inline::Code(words) => code(words),
        Inline::Pointer(id) => id.to_string(),
    };
    line.iter().map(inline).collect::<Vec<_>>().join(" ")
}

/// A span whose fence is longer than any run of backticks inside it.
fn code(words: &str) -> String {
    let words = text::one_line(words, usize::MAX);
    let longest = words.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{pad}{words}{pad}{fence}")
}

/// Outside text as one line that renders as itself. Characters that mean nothing where they stand
/// are left alone, so that `edge-gateway`, `SELECT *` and `f3:72~pwk7b` can be read and searched for.
pub fn escape(words: &str) -> String {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| text::pattern("^<[a-z]{1,20}>"));
    let words = text::one_line(words, usize::MAX);
    let first_non_digit = words.find(|c: char| !c.is_ascii_digit());
    let [tildes, dollars] = ['~', '$'].map(|mark| words.matches(mark).count());
    let mut escaped = String::with_capacity(words.len());
    let mut rest = words.as_str();
    while let Some(c) = rest.chars().next() {
        let (before, after) = (&words[..words.len() - rest.len()], &rest[c.len_utf8()..]);
        // Next to another span, or to a backtick, a span's fence would not stand alone.
        if c == '<'
            && let Some(found) = PLACEHOLDER.find(rest)
            && !(escaped.ends_with('`') || rest[found.end()..].starts_with('`'))
        {
            escaped += &code(found.as_str());
            rest = &rest[found.end()..];
            continue;
        }
        let is_markup = match c {
            '\\' | '`' => true,
            '*' => !(before.ends_with(' ') && after.starts_with(' ')),
            '_' => {
                !(before.ends_with(char::is_alphanumeric)
                    && after.starts_with(char::is_alphanumeric))
            }
            '~' => tildes > 1,
            '$' => dollars > 1,
            '&' => after.starts_with(|c: char| c == '#' || c.is_ascii_alphabetic()),
            '#' => before.is_empty() || after.is_empty() || after.starts_with('#'),
            '-' | '+' | '>' | '[' => before.is_empty(),
            // What would make a link of the brackets.
            ']' => after.starts_with(['(', '[', ':']),
            // What would make a list item, and what would make a bare address a link.
            '.' | ')' if Some(before.len()) == first_non_digit => !after.starts_with(|c| c != ' '),
            '.' => before.ends_with("www"),
            ':' => after.starts_with("//"),
            _ => false,
        };
        match c {
            '<' if !after.starts_with(' ') => escaped += "&lt;",
            _ if is_markup => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
        rest = after;
    }
    escaped
}
