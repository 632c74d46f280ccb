//! The Markdown that models write, as styled paragraphs.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use ratatui::style::Style;

use super::rows::{Row, span};
use crate::tui::theme::Theme;

/// One row for each line that has text. A link shows its address, so that it cannot mislead.
pub fn paragraphs(markdown: &str, theme: &Theme) -> Vec<Row> {
    // First, since the parser would cut an escape sequence at its bracket.
    let markdown = cairn_core::text::sanitize(markdown);
    let (mut rows, mut row) = (Vec::new(), Row::default());
    let mut open: Vec<Tag> = Vec::new();
    for event in Parser::new(&markdown) {
        let style = open.iter().fold(Style::new(), |style, tag| match tag {
            Tag::Strong | Tag::Heading { .. } => style.bold(),
            Tag::Emphasis => style.italic(),
            Tag::CodeBlock(_) => style.patch(theme.string),
            _ => style,
        });
        match event {
            Event::Start(tag) => {
                if tag == Tag::Item {
                    rows.push(std::mem::take(&mut row));
                    row.push_span(span(bullet(&mut open), theme.dim));
                }
                open.push(tag);
            }
            Event::End(end) => match (open.pop(), end) {
                (Some(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }), _) => {
                    row.push_span(span(format!(" ({dest_url})"), theme.dim));
                }
                (_, TagEnd::Strong | TagEnd::Emphasis) => {}
                _ => rows.push(std::mem::take(&mut row)),
            },
            Event::Code(code) => row.push_span(span(code, theme.string)),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                for line in text.split_inclusive('\n') {
                    row.push_span(span(line.trim_end_matches('\n'), style));
                    rows.extend(line.ends_with('\n').then(|| std::mem::take(&mut row)));
                }
            }
            _ => rows.push(std::mem::take(&mut row)),
        }
    }
    rows.retain(|row| row.width() > 0);
    rows
}

/// The mark of the next item of the innermost list, whose count it advances.
fn bullet(open: &mut [Tag]) -> String {
    let Some(Tag::List(Some(number))) = open.last_mut() else { return "• ".to_owned() };
    *number += 1;
    format!("{}. ", *number - 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tui::Themes;

    #[test]
    fn lists_links_and_placeholders_keep_their_meaning() {
        let theme = Themes::default().load("dark").unwrap();
        let rows =
            paragraphs("**Two** leads at <host>:\n\n1. `pool`\n2. [docs](http://a.test)", &theme);
        let texts: Vec<_> = rows.iter().map(ToString::to_string).collect();
        assert_eq!(texts, ["Two leads at <host>:", "1. pool", "2. docs (http://a.test)"]);
    }
}
