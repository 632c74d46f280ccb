//! The service map: who calls whom, as a tree, with the path to the suspect drawn heavy.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ratatui::style::Style;

use super::Pen;
use crate::tui::target::Target;
use crate::tui::widgets::rows::{Row, row, span, spread};
use cairn_core::facts::Edge;
use cairn_core::text;

/// A service below this depth is drawn as the root of a new tree.
const MOST_DEPTH: usize = 24;
/// The figures stand at most this far from the names, however wide the screen.
const MOST_WIDTH: usize = 100;

/// What a branch, the word "suspect" and the figures take beside a name.
const SUSPECT_ROOM: usize = 28;

struct Map<'a> {
    calls: BTreeMap<&'a str, Vec<&'a Edge>>,
    suspect: Option<&'a str>,
    /// The services on the path to the suspect, from its first caller on.
    path: Vec<&'a str>,
    drawn: BTreeSet<&'a str>,
}

pub(super) fn draw<'a>(
    pen: &mut Pen,
    edges: impl Iterator<Item = &'a Edge>,
    suspect: Option<&'a str>,
) {
    let edges: Vec<_> = edges.filter(|edge| edge.caller != edge.callee).collect();
    if edges.is_empty() {
        return pen.aside("No calls between services are known. They come from traces.");
    }
    let path = suspect.map(|suspect| path_to(suspect, &edges)).unwrap_or_default();
    let mut map = Map { calls: BTreeMap::new(), suspect, path, drawn: BTreeSet::new() };
    edges.iter().for_each(|edge| map.calls.entry(&edge.caller).or_default().push(edge));
    let called: BTreeSet<_> = edges.iter().map(|edge| edge.callee.as_str()).collect();
    let mut callers: Vec<_> = map.calls.keys().copied().collect();
    callers.sort_by_key(|caller| (map.path.first() != Some(caller), called.contains(caller)));
    for caller in callers {
        if map.drawn.insert(caller) {
            pen.entry([], map.name(pen, caller), Some(Target::Service(caller.to_owned())));
            map.branches(pen, caller, "");
        }
    }
}

/// Walks up from the suspect, each time along the troubled, or else the busiest, call to it.
fn path_to<'a>(suspect: &'a str, edges: &[&'a Edge]) -> Vec<&'a str> {
    let mut path = vec![suspect];
    while let Some(edge) = (edges.iter())
        .filter(|edge| edge.callee == path[0] && !path.contains(&edge.caller.as_str()))
        .max_by_key(|edge| (edge.troubled, edge.errors, edge.calls))
        .filter(|_| path.len() < MOST_DEPTH)
    {
        path.insert(0, &edge.caller);
    }
    path
}

impl<'a> Map<'a> {
    fn branches(&mut self, pen: &mut Pen, caller: &'a str, stem: &str) {
        let theme = pen.theme;
        let mut edges = self.calls.get(caller).cloned().unwrap_or_default();
        edges.sort_by_key(|edge| Reverse((self.is_on_path(edge), edge.troubled, edge.calls)));
        for (index, edge) in edges.iter().enumerate() {
            let last = index + 1 == edges.len();
            let branch = match (self.is_on_path(edge), last) {
                (true, true) => span("┗━▶ ", theme.bad),
                (true, false) => span("┣━▶ ", theme.bad),
                (false, true) => span("└── ", theme.border),
                (false, false) => span("├── ", theme.border),
            };
            let mut left = row([span(stem, theme.border), branch]);
            left.extend(self.name(pen, &edge.callee));
            let line = spread(left, figures(pen, edge), pen.width.min(MOST_WIDTH));
            pen.entry([], line, Some(Target::Service(edge.callee.clone())));
            if stem.chars().count() < 4 * MOST_DEPTH && self.drawn.insert(&edge.callee) {
                self.branches(
                    pen,
                    &edge.callee,
                    &format!("{stem}{}   ", if last { ' ' } else { '│' }),
                );
            }
        }
    }

    fn is_on_path(&self, edge: &Edge) -> bool {
        self.path.windows(2).any(|hop| hop[0] == edge.caller && hop[1] == edge.callee)
    }

    fn name(&self, pen: &Pen, service: &str) -> Row {
        match self.suspect == Some(service) {
            true if service.len() + SUSPECT_ROOM > pen.width => {
                span(format!("{service} ◀"), pen.theme.bad).into()
            }
            true => span(format!("{service} ◀ suspect"), pen.theme.bad).into(),
            false if self.path.contains(&service) => span(service, pen.theme.title).into(),
            false => span(service, Style::new()).into(),
        }
    }
}

fn figures(pen: &Pen, edge: &Edge) -> Row {
    let failed = match edge.errors {
        0 if edge.troubled => "slow".to_owned(),
        0 => String::new(),
        errors => format!("{} failed", text::percent(errors as f64 / edge.calls.max(1) as f64)),
    };
    let (mark, style) = if edge.troubled { ("! ", pen.theme.warn) } else { ("", pen.theme.dim) };
    let median = text::millis(edge.median_ms);
    let text = match pen.width {
        76.. => format!(
            "{:>13} {median:>8} {:>14}",
            format!("{mark}{failed}"),
            text::plural(edge.calls, "call")
        ),
        _ => format!("{mark}{failed}"),
    };
    span(text, style).into()
}
