//! Fits a tree into a budget: the strongest nodes survive, wherever in the tree they stand.

use super::writer::{Writer, cost};

/// An ancestor is worth nearly as much as its best descendant, since it shows the way there.
/// A root is worth as much.
const INHERITED: f64 = 0.95;
/// Deeper nodes are not indented further.
const DEEPEST: usize = 12;
/// What the indentation of a line may cost.
const INDENT_TOKENS: usize = 3;

/// Nodes come in tree order: each after its parent, and before its parent's next child.
#[derive(Clone, Copy)]
pub struct Node {
    pub parent: Option<usize>,
    pub score: f64,
}

/// Writes as many nodes as fit in `room`, and returns the position and the depth of each.
pub fn write(
    writer: &mut Writer,
    mut room: usize,
    nodes: &[Node],
    line: impl Fn(usize) -> String,
) -> Vec<(usize, usize)> {
    let mut scores: Vec<f64> = nodes.iter().map(|node| node.score).collect();
    let mut best = scores.clone();
    for (position, node) in nodes.iter().enumerate().rev() {
        let share = if node.parent.is_some() { INHERITED } else { 1.0 };
        scores[position] = scores[position].max(best[position] * share);
        if let Some(parent) = node.parent {
            best[parent] = best[parent].max(best[position]);
        }
    }
    let mut ranked: Vec<usize> = (0..nodes.len()).collect();
    ranked.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let mut lines = vec![None; nodes.len()];
    for position in ranked {
        let text = line(position);
        let Some(left) = room.checked_sub(cost(&text) + INDENT_TOKENS * text.lines().count())
        else {
            break;
        };
        (lines[position], room) = (Some(text), left);
    }

    let mut depths = vec![0; nodes.len()];
    let mut shown = Vec::new();
    for (position, node) in nodes.iter().enumerate() {
        let parent_shown = node.parent.map(|parent| lines[parent].is_some());
        depths[position] = node.parent.map_or(0, |parent| depths[parent])
            + usize::from(parent_shown == Some(true));
        let Some(text) = &lines[position] else { continue };
        let indent = "  ".repeat(depths[position].min(DEEPEST));
        let skipped = if parent_shown == Some(false) { "… " } else { "" };
        if writer.offer(&format!("{indent}{skipped}{}", text.replace('\n', &format!("\n{indent}"))))
        {
            shown.push((position, depths[position]));
        }
    }
    shown
}
