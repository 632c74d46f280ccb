//! The text that a Prometheus target serves at `/metrics`, and OpenMetrics.

use std::io::{self, Read};

use super::json::unescape;
use super::lines::Lines;
use super::out::Out;
use super::series::labelled;
use super::stream::is_fence;
use crate::read::decode::Blocks;
use crate::record::{Declared, Field, Sink};
use crate::time::{self, Calendar};
use cairn_core::time::Nanos;

/// The lines that are looked at to know the format.
const SAMPLE_LINES: usize = 20;

pub fn sniff(head: &str) -> bool {
    let whole_lines = head.rsplit_once('\n').map_or(head, |(lines, _)| lines);
    let lines = || whole_lines.lines().filter(|line| !is_empty(line)).take(SAMPLE_LINES);
    let is_declared =
        lines().any(|line| line.starts_with("# TYPE ") || line.starts_with("# HELP "));
    let samples: Option<Vec<_>> =
        lines().filter(|line| !line.starts_with('#')).map(sample).collect();
    // Undeclared and unlabelled, `retry 3` is more likely a line of a log.
    samples.is_some_and(|samples| is_declared || samples.iter().any(|s| !s.labels.is_empty()))
}

/// A scrape has no times. Its samples get the moment at which it was saved.
pub fn read(
    input: &mut Blocks<impl Read>,
    calendar: Calendar,
    sink: &mut dyn Sink,
) -> io::Result<()> {
    let mut lines = Lines::new(input);
    // The family that was declared last, and its type.
    let mut declared = (String::new(), String::new());
    while let Some((place, line)) = lines.next_line()? {
        if let Some((family, kind)) = line.strip_prefix("# TYPE ").and_then(|l| l.split_once(' ')) {
            declared = (family.to_owned(), kind.trim().to_owned());
        }
        if line.starts_with('#') || is_empty(line) {
            continue;
        }
        let mut out = Out::new(sink, line, place, calendar);
        let Some(Sample { name, labels, value, time }) = sample(line) else {
            out.problem(0..line.len(), "a line is no sample of a metric");
            out.text(0..line.len());
            continue;
        };
        let mut series = labelled(name.to_owned(), labels);
        series.declared = match (name.strip_prefix(&declared.0), &*declared.1) {
            (Some(""), "gauge") => Declared::Gauge,
            (Some("" | "_total"), "counter")
            | (Some("_count" | "_sum" | "_bucket"), "histogram" | "summary") => Declared::Counter,
            _ => Declared::Nothing,
        };
        series
            .points
            .extend(value.is_finite().then_some((time.unwrap_or(calendar.written), value)));
        out.series(series);
    }
    Ok(())
}

fn is_empty(line: &str) -> bool {
    line.trim().is_empty() || is_fence(line)
}

struct Sample<'a> {
    name: &'a str,
    labels: Vec<Field<'a>>,
    value: f64,
    time: Option<Nanos>,
}

fn sample(line: &str) -> Option<Sample<'_>> {
    let (name, rest) = word(line.trim_start())?;
    let (labels, rest) = match rest.strip_prefix('{') {
        Some(rest) => labels(rest)?,
        None => (Vec::new(), rest.strip_prefix(char::is_whitespace)?),
    };
    // What follows a `#` is an exemplar.
    let mut numbers = rest.split('#').next()?.split_whitespace();
    let value = numbers.next()?.parse().ok()?;
    let time = numbers.next().map(str::parse).transpose().ok()?.and_then(time::from_epoch);
    numbers.next().is_none().then_some(Sample { name, labels, value, time })
}

fn word(text: &str) -> Option<(&str, &str)> {
    let len = text.find(|c: char| !(c.is_ascii_alphanumeric() || matches!(c, '_' | ':')))?;
    (len > 0 && !text.starts_with(|c: char| c.is_ascii_digit())).then(|| text.split_at(len))
}

fn labels(mut rest: &str) -> Option<(Vec<Field<'_>>, &str)> {
    let mut labels = Vec::new();
    loop {
        rest = rest.trim_start_matches([',', ' ']);
        if let Some(rest) = rest.strip_prefix('}') {
            return Some((labels, rest));
        }
        let (name, after) = word(rest)?;
        let quoted = after.strip_prefix("=\"")?;
        let mut escaped = false;
        let end = quoted.find(|c| {
            let closes = c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        })?;
        labels.push((name.into(), unescape(&quoted[..end]).into()));
        rest = &quoted[end + 1..];
    }
}
