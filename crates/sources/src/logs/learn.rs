//! From some lines to the patterns of their common templates, by the same miner as the index.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use super::{LogStore, Page, Pattern};
use cairn_telemetry::mine::{Grouping, Miner, Shapes};
use cairn_telemetry::read::Input;
use cairn_telemetry::record::{Level, Place, Record, Series, Sink};

/// With fewer lines, values would be taken for constant text.
const LEAST_LINES: usize = 4;
/// Each makes every query of its group slower.
const MAX_PATTERNS: usize = 50;

/// The most specific come first, since a line belongs to the first pattern that it matches.
pub fn learn(page: &Page, store: &dyn LogStore) -> Vec<Pattern> {
    let mut templates = by_template(page);
    templates.sort_by_key(|lines| Reverse(lines.len()));
    let mut patterns: Vec<Pattern> = Vec::new();
    for lines in templates {
        // A rare line that has all the phrases of a common one would be counted as that.
        let is_hidden = || patterns.iter().any(|pattern| pattern.has_phrases_in(lines[0]));
        let pattern = (lines.len() >= LEAST_LINES || is_hidden()).then(|| Pattern::of(&lines));
        let pattern = pattern.flatten().filter(|pattern| !patterns.contains(pattern));
        patterns.extend(pattern);
        if patterns.len() > MAX_PATTERNS || !store.has_room(&patterns) {
            patterns.pop();
        }
    }
    patterns.sort_by(|a, b| b.constant_bytes().cmp(&a.constant_bytes()).then(a.cmp(b)));
    patterns
}

fn by_template(page: &Page) -> Vec<Vec<&str>> {
    let (mut miner, mut records) = (Miner::default(), Vec::new());
    let merge = |part: Mined| {
        let ids = miner.absorb(&part.shapes);
        records.extend(part.records.into_iter().map(|(shape, level)| (ids[shape as usize], level)));
    };
    let input = Input::memory("exemplars", page.file.as_bytes().into());
    let outcome = input.read(&AtomicU64::new(0), Mined::default, merge);
    // Records are paired with lines by their order.
    if outcome.is_err() || records.len() != page.lines.len() {
        return Vec::new();
    }
    let (templates, mut lines) = (miner.templates(Grouping::Normal), BTreeMap::<_, Vec<_>>::new());
    for ((shape, level), line) in records.into_iter().zip(&page.lines) {
        lines.entry((templates.of(shape), level)).or_default().push(line.text.as_str());
    }
    lines.into_values().collect()
}

#[derive(Default)]
struct Mined {
    shapes: Shapes,
    records: Vec<(u32, Level)>,
}

impl Sink for Mined {
    fn record(&mut self, record: &Record<'_>) {
        self.records.push((self.shapes.add(record), record.level));
    }

    fn series(&mut self, _: Series) {}

    /// It is reported when the lines that are kept are indexed.
    fn problem(&mut self, _: Place, _: &str) {}
}
