//! The report as one page. Its policy forbids scripts and requests, as a second line of defence.

use super::{Block, Document, Inline, Line, ShownResult, Svg};
use cairn_core::text;

const STYLE: &str = include_str!("page.css");

pub fn write(document: &Document) -> String {
    let title = prose(&document.title);
    let body = each(&document.blocks, |part| block(part) + "\n");
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n</head>\n\
         <body>\n<main>\n<h1>{title}</h1>\n{body}</main>\n</body>\n</html>\n"
    )
}

fn block(block: &Block) -> String {
    match block {
        Block::Heading(words) => format!("<h2>{words}</h2>"),
        Block::Banner(confidence, answer) => {
            format!(
                "<p class=\"banner {confidence}\"><span>{confidence}</span> {}</p>",
                prose(answer)
            )
        }
        Block::Paragraph(words) => format!("<p>{}</p>", line(words)),
        Block::Aside(words) => format!("<p class=\"aside\">{}</p>", line(words)),
        Block::List(items) => {
            format!("<ul>{}</ul>", each(items, |item| format!("<li>{}</li>", line(item))))
        }
        Block::Notes(notes) => {
            let note = |(words, quotes): &(Line, Vec<String>)| {
                let quotes = each(quotes, |quote| format!("<br><code>{}</code>", prose(quote)));
                format!("<li>{}{quotes}</li>", line(words))
            };
            format!("<ul>{}</ul>", each(notes, note))
        }
        Block::Table(head, rows) => {
            let head = each(head, |name| format!("<th>{name}</th>"));
            let cells = |row: &Vec<Line>| each(row, |cell| format!("<td>{}</td>", line(cell)));
            let rows = each(rows, |row| format!("\n<tr>{}</tr>", cells(row)));
            format!("<table><tr>{head}</tr>{rows}</table>")
        }
        Block::Charts(pictures) => charts(pictures),
        Block::Results(results) => each(results, shown_result),
    }
}

/// The id is on the content, since a browser opens the `details` around a link's target.
fn shown_result(shown_result: &ShownResult) -> String {
    format!(
        "<details><summary><b>{id}</b> <code>{}</code> <span class=\"aside\">{}</span></summary>\
         <div id=\"{id}\">{}<pre>{}</pre></div></details>\n",
        prose(&shown_result.call),
        prose(&shown_result.about),
        charts(&shown_result.charts),
        verbatim(&shown_result.body),
        id = shown_result.id,
    )
}

fn charts(charts: &[Svg]) -> String {
    format!("<div class=\"charts\">{}</div>", each(charts, Svg::to_string))
}

fn line(line: &Line) -> String {
    let inline = |inline: &Inline| match inline {
        Inline::Text(words) => prose(words),
        Inline::Strong(words) => format!("<b>{}</b>", prose(words)),
        Inline::Code(words) => format!("<code>{}</code>", prose(words)),
        Inline::Pointer(id) => format!("<a href=\"#{id}\">{id}</a>"),
    };
    line.iter().map(inline).collect::<Vec<_>>().join(" ")
}

fn each<T>(items: &[T], write: impl Fn(&T) -> String) -> String {
    items.iter().map(write).collect()
}

/// Outside text as one line of character data, or as the value of an attribute.
pub fn prose(words: &str) -> String {
    verbatim(&text::one_line(words, usize::MAX))
}

fn verbatim(words: &str) -> String {
    let safe = text::sanitize(words).replace('&', "&amp;");
    safe.replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
