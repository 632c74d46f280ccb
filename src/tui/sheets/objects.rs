//! Kubernetes objects, each of which opens with its related ones.

use ratatui::style::Style;

use super::Pen;
use crate::tui::target::Target;
use crate::tui::widgets::rows::{cell, row, span};
use cairn_core::facts::ObjectLine;

/// Fits `  selected by `.
const RELATION_WIDTH: usize = 14;

pub(super) fn draw(pen: &mut Pen, lines: &[ObjectLine]) {
    let theme = pen.theme;
    // A related object names its namespace only if that differs from the one above it.
    let mut namespace = None;
    for ObjectLine { relation, object, text, troubled } in lines {
        let relation = match relation {
            Some(relation) => cell(&format!("  {relation}"), RELATION_WIDTH, theme.dim),
            None => {
                namespace = None;
                "".into()
            }
        };
        let place = object.namespace.as_ref().filter(|&own| namespace != Some(own));
        namespace = namespace.or(place);
        let (mark, style) = if *troubled { ("! ", theme.bad) } else { ("  ", theme.title) };
        let line = row([
            span(object.to_string(), style),
            span(place.map(|place| format!(" in {place}")).unwrap_or_default(), theme.dim),
            span(format!("  {text}"), Style::new()),
        ]);
        pen.entry([relation, span(mark, style)], line, Some(Target::entity(object)));
    }
}
