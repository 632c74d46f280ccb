//! Values along an axis: the context per step, and a metric or a count over time.

use jiff::Timestamp;

use super::{Anchor, PAGE_WIDTH, Point, Svg};
use cairn_core::facts::Curve;
use cairn_core::text;
use cairn_session::{Answer, Entry, Event, Origin};

/// Room for the labels of the axes.
const LEFT: f64 = 56.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 20.0;
const RIGHT: f64 = 10.0;

/// The tokens of each request, beside what they would have been with nothing cleared.
pub fn context(entries: &[Entry]) -> Svg {
    let (mut held, mut uncleared, mut marks) = (Vec::new(), Vec::new(), Vec::new());
    for entry in entries {
        // An edit shows in the request that follows it.
        let next = held.len() as f64 + 1.0;
        match &entry.event {
            Event::Replied(turn) => {
                held.push((next, turn.gauge.total() as f64));
                uncleared.push((next, turn.gauge.without_clearing as f64));
            }
            Event::Cleared(_) => marks.push((next, '▼')),
            Event::Restored(_) => marks.push((next, '▲')),
            Event::Compacted { .. } => marks.push((next, '■')),
            Event::Answered { answer: Answer::Result(result), .. }
                if matches!(result.origin, Origin::Recall(_)) =>
            {
                marks.push((next, '▲'));
            }
            _ => {}
        }
    }
    let caption = "Context per step, in estimated tokens. Dashed: without clearing. \
                   ▼ clear, ▲ recall, ■ compaction.";
    let mut plot = Plot::new(caption, (PAGE_WIDTH, 220.0), &[held.as_slice(), &uncleared].concat());
    plot.axes(|step| format!("step {step}"));
    plot.line("ghost", &uncleared);
    plot.line("", &held);
    for &point in &held {
        let signs: String =
            marks.iter().filter(|mark| mark.0 == point.0).map(|mark| mark.1).collect();
        let (x, y) = plot.place(point);
        if !signs.is_empty() {
            plot.svg.text("", (x, y - 7.0), Anchor::Middle, &signs);
        }
    }
    plot.svg
}

/// Each curve has a chart of its own, since their units differ.
pub fn curve(curve: &Curve) -> Option<Svg> {
    let seconds = curve.points.last()?.0 - curve.points.first()?.0;
    let pattern = if seconds < 86_400.0 { "%TZ" } else { "%b %d %RZ" };
    let mut plot = Plot::new(&curve.name, (310.0, 130.0), &curve.points);
    plot.axes(|second| {
        let time = Timestamp::from_second(second as i64).ok();
        time.map(|time| time.strftime(pattern).to_string()).unwrap_or_default()
    });
    plot.line("", &curve.points);
    Some(plot.svg)
}

struct Plot {
    svg: Svg,
    low: Point,
    high: Point,
}

impl Plot {
    /// The vertical axis always holds zero, so that noise does not look like a change.
    fn new(caption: &str, size: Point, points: &[Point]) -> Self {
        let start = (points.first().map_or(0.0, |point| point.0), 0.0);
        let bound = |pick: fn(f64, f64) -> f64| {
            points.iter().fold(start, |(x, y), point| (pick(x, point.0), pick(y, point.1)))
        };
        Self { svg: Svg::new(caption, size), low: bound(f64::min), high: bound(f64::max) }
    }

    fn place(&self, (x, y): Point) -> Point {
        let share = |value: f64, low: f64, high: f64| {
            if high > low { (value - low) / (high - low) } else { 0.0 }
        };
        let (width, height) = self.svg.size;
        (
            LEFT + share(x, self.low.0, self.high.0) * (width - LEFT - RIGHT),
            height - BOTTOM - share(y, self.low.1, self.high.1) * (height - TOP - BOTTOM),
        )
    }

    fn line(&mut self, class: &'static str, points: &[Point]) {
        let placed: Vec<_> = points.iter().map(|&point| self.place(point)).collect();
        self.svg.line(class, placed);
    }

    fn axes(&mut self, name: impl Fn(f64) -> String) {
        let (width, height) = self.svg.size;
        for value in [self.low.1, self.high.1] {
            let (_, y) = self.place((self.low.0, value));
            self.svg.line("rule", [(LEFT, y), (width - RIGHT, y)]);
            self.svg.text("soft", (LEFT - 6.0, y + 4.0), Anchor::End, &text::number(value));
        }
        self.svg.text("soft", (LEFT, height - 4.0), Anchor::Start, &name(self.low.0));
        self.svg.text("soft", (width - RIGHT, height - 4.0), Anchor::End, &name(self.high.0));
    }
}
