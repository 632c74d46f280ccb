//! The service map: callers left of their callees, with troubled calls and the suspect marked.

use std::collections::{BTreeMap, BTreeSet};

use super::{Anchor, PAGE_WIDTH, Point, Svg};
use cairn_core::facts::Edge;
use cairn_core::text;
use cairn_session::Suspect;

/// With more edges than this a map cannot be read, so the least telling ones are left out.
const MAX_EDGES: usize = 32;
const NODE: Point = (150.0, 26.0);
const ROW: f64 = 46.0;
const NARROWEST_COLUMN: f64 = 200.0;

pub fn service_map(all: &[&Edge], suspects: &[Suspect]) -> Option<Svg> {
    let is_suspect = |name: &str| suspects.first().is_some_and(|first| first.service == name);
    let mut edges: Vec<_> = all.iter().copied().filter(|edge| edge.caller != edge.callee).collect();
    let total = edges.len();
    if total > MAX_EDGES {
        edges.retain(|edge| edge.troubled || is_suspect(&edge.caller) || is_suspect(&edge.callee));
    }
    edges.sort_by_key(|edge| !edge.troubled);
    edges.truncate(MAX_EDGES);

    let columns = columns(&edges);
    let height = ROW * columns.iter().map(Vec::len).max()? as f64;
    let gaps = (columns.len() as f64 - 1.0).max(1.0);
    let pitch = ((PAGE_WIDTH - NODE.0 - 2.0) / gaps).max(NARROWEST_COLUMN);
    let mut places = BTreeMap::new();
    for (column, names) in columns.iter().enumerate() {
        for (row, name) in names.iter().enumerate() {
            let y = height * (row as f64 + 0.5) / names.len() as f64;
            places.insert(*name, (1.0 + pitch * column as f64, y));
        }
    }

    let caption = format!(
        "Calls between services ({} of {total}). Thick arrows fail or are slow; ● marks the suspect.",
        edges.len()
    );
    let mut svg = Svg::new(&caption, ((pitch * gaps + NODE.0 + 2.0).max(PAGE_WIDTH), height));
    let ends = |edge: &Edge| {
        let (from, to) = (places[edge.caller.as_str()], places[edge.callee.as_str()]);
        ((from.0 + NODE.0, from.1), to)
    };
    for edge in edges.iter().rev() {
        let (from, to) = ends(edge);
        svg.arrow(if edge.troubled { "bad" } else { "rule" }, from, to);
    }
    for (name, &(x, y)) in &places {
        let (frame, ink, sign) =
            if is_suspect(name) { ("node bad", "bad", "● ") } else { ("node", "", "") };
        svg.rectangle(frame, (x, y - NODE.1 / 2.0), NODE);
        let label = text::one_line(&format!("{sign}{name}"), 22);
        svg.text(ink, (x + NODE.0 / 2.0, y + 4.0), Anchor::Middle, &label);
    }
    for edge in edges.iter().filter(|edge| edge.troubled) {
        let (from, to) = ends(edge);
        let middle = (from.0.midpoint(to.0), from.1.midpoint(to.1) - 5.0);
        svg.text("bad halo", middle, Anchor::Middle, &trouble(edge));
    }
    Some(svg)
}

/// Layers the services so that callers come first. A cycle is broken at its first name.
fn columns<'a>(edges: &[&'a Edge]) -> Vec<Vec<&'a str>> {
    let mut left: BTreeSet<&str> =
        edges.iter().flat_map(|edge| [edge.caller.as_str(), &edge.callee]).collect();
    let mut columns = Vec::new();
    while let Some(&first) = left.first() {
        let is_called = |name: &str| {
            edges.iter().any(|edge| edge.callee == name && left.contains(&*edge.caller))
        };
        let mut column: Vec<_> = left.iter().copied().filter(|name| !is_called(name)).collect();
        if column.is_empty() {
            column.push(first);
        }
        left.retain(|name| !column.contains(name));
        columns.push(column);
    }
    columns
}

fn trouble(edge: &Edge) -> String {
    let share = edge.errors as f64 / edge.calls.max(1) as f64;
    if share >= 0.05 {
        format!("{} fail", text::percent(share))
    } else {
        text::millis(edge.median_ms)
    }
}
