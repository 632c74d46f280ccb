//! One trace: a row for each span, with its bar on a shared time axis.

use super::{Anchor, PAGE_WIDTH, Svg};
use cairn_core::facts::Bar;
use cairn_core::text;

const ROW: f64 = 20.0;
/// The names stand left of the bars, and the durations right of them.
const NAMES: f64 = 440.0;
const DURATIONS: f64 = 110.0;
const NAME_CHARACTERS: usize = 66;
/// Deeper spans are indented no further, which leaves room for their names.
const MAX_DEPTH: u32 = 16;

pub fn waterfall(bars: &[Bar]) -> Option<Svg> {
    let root = bars.first()?;
    let end = bars.iter().map(|bar| bar.start_ms + bar.duration_ms).fold(1e-3, f64::max);
    let scale = (PAGE_WIDTH - NAMES - DURATIONS) / end;
    let caption = format!("A trace of {} {}", root.service, root.name);
    let mut svg = Svg::new(&caption, (PAGE_WIDTH, ROW * bars.len() as f64 + 4.0));
    for (row, bar) in bars.iter().enumerate() {
        let (y, depth) = (ROW * row as f64 + 4.0, bar.depth.min(MAX_DEPTH));
        let times = if bar.count > 1 { format!("×{} ", bar.count) } else { String::new() };
        let name = format!("{times}{} {}", bar.service, bar.name);
        let name = text::one_line(&name, NAME_CHARACTERS - 2 * depth as usize);
        let (class, outcome) = if bar.failed { ("bad", " failed") } else { ("", "") };
        svg.text(class, (10.0 * f64::from(depth), y + 11.0), Anchor::Start, &name);

        let (x, width) =
            (NAMES + bar.start_ms.max(0.0) * scale, (bar.duration_ms * scale).max(1.5));
        svg.rectangle(class, (x, y + 1.0), (width, ROW - 7.0));
        let took = text::millis(bar.duration_ms) + outcome;
        svg.text("soft", (x + width + 6.0, y + 11.0), Anchor::Start, &took);
    }
    Some(svg)
}
