//! Charts as inline SVG. Colours come from the page's style, and no meaning rests on them alone.

mod lines;
mod map;
mod waterfall;

use std::fmt;

use super::html::prose;
use cairn_core::facts::Figure;

pub use lines::context;
pub use map::service_map;

/// The width of the page, in the units of a chart.
const PAGE_WIDTH: f64 = 960.0;

/// A timeline has no chart: it is a table of the report.
pub fn figure(figure: &Figure) -> Vec<Svg> {
    match figure {
        Figure::Curves(curves) => curves.iter().filter_map(lines::curve).collect(),
        Figure::Waterfall(bars) => waterfall::waterfall(bars).into_iter().collect(),
        Figure::Timeline(_) => Vec::new(),
    }
}

/// A picture with its caption. Text gets in only through methods that escape it.
#[derive(PartialEq)]
pub struct Svg {
    caption: String,
    size: Point,
    shapes: String,
}

type Point = (f64, f64);

#[derive(Clone, Copy)]
enum Anchor {
    Start,
    Middle,
    End,
}

impl Svg {
    fn new(caption: &str, size: Point) -> Self {
        Self { caption: prose(caption), size, shapes: String::new() }
    }

    fn text(&mut self, class: &'static str, (x, y): Point, anchor: Anchor, words: &str) {
        let anchor = match anchor {
            Anchor::Start => "start",
            Anchor::Middle => "middle",
            Anchor::End => "end",
        };
        self.shapes += &format!(
            r#"<text class="{class}" x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#,
            prose(words)
        );
    }

    fn line(&mut self, class: &'static str, points: impl IntoIterator<Item = Point>) {
        let points: Vec<_> = points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
        self.shapes += &format!(r#"<path class="{class}" d="M{}"/>"#, points.join(" "));
    }

    /// A curve that leaves and arrives level, with an arrowhead.
    fn arrow(&mut self, class: &'static str, (x0, y0): Point, (x1, y1): Point) {
        let middle = x0.midpoint(x1);
        self.shapes += &format!(
            r#"<path class="{class}" d="M{x0:.1},{y0:.1} C{middle:.1},{y0:.1} {middle:.1},{y1:.1} {x1:.1},{y1:.1} m-6,-4 l6,4 -6,4"/>"#
        );
    }

    fn rectangle(&mut self, class: &'static str, (x, y): Point, (width, height): Point) {
        self.shapes += &format!(
            r#"<rect class="{class}" x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" rx="3"/>"#
        );
    }
}

impl fmt::Display for Svg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { caption, size: (width, height), shapes } = self;
        let class = if *width < PAGE_WIDTH { "small" } else { "wide" };
        writeln!(
            f,
            r#"<figure class="{class}"><figcaption>{caption}</figcaption><svg role="img" aria-label="{caption}" viewBox="0 0 {width:.0} {height:.0}">{shapes}</svg></figure>"#
        )
    }
}
