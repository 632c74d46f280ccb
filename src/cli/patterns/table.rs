//! Templates as a table for people.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use unicode_width::UnicodeWidthChar;

use super::survey::{Survey, id};
use super::timeline;
use cairn_core::text;
use cairn_core::time::Nanos;
use cairn_telemetry::mine::{Template, Templates};
use cairn_telemetry::record::Level;

/// The width of a sparkline, and its width on a terminal narrower than [`ROOMY`].
const SPARKLINE: usize = 20;
const NARROW_SPARKLINE: usize = 10;
const ROOMY: usize = 110;

const FAINT: Style = Style::new().dimmed();
const SLOT: Style = AnsiColor::Cyan.on_default();

#[derive(Debug, Clone, Copy)]
pub struct TableStyle {
    /// The columns to which a row is cut.
    pub width: Option<usize>,
    pub coloured: bool,
}

impl TableStyle {
    fn paint(self, style: Style, text: &str) -> String {
        if self.coloured { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}

pub fn level_name(level: Level) -> Option<&'static str> {
    Some(match level {
        Level::Unknown => return None,
        Level::Debug => "debug",
        Level::Info => "info",
        Level::Warn => "warn",
        Level::Error => "error",
        Level::Fatal => "fatal",
    })
}

fn level_style(level: Level) -> Style {
    match level {
        Level::Unknown | Level::Debug | Level::Info => Style::new(),
        Level::Warn => AnsiColor::Yellow.on_default(),
        Level::Error | Level::Fatal => AnsiColor::Red.on_default().bold(),
    }
}

pub fn write(
    survey: &Survey,
    templates: &Templates,
    look: TableStyle,
    out: &mut impl Write,
) -> io::Result<()> {
    let (all, period) = (templates.all(), timeline::period(&survey.timelines));
    writeln!(
        out,
        "{}",
        look.paint(Style::new().bold(), &summary(survey.records, all.len(), period))
    )?;
    let Some(largest) = all.first() else { return Ok(()) };
    let roomy = look.width.is_none_or(|width| width >= ROOMY);
    let bars = if roomy { SPARKLINE } else { NARROW_SPARKLINE };
    let id_width = id(all.len() - 1).len();
    let count_width = text::count(largest.count).len().max("count".len());
    let has_levels = all.iter().any(|template| template.level != Level::Unknown);
    let figures = |id: &str, count: &str, share: &str| {
        format!("{id:id_width$}  {count:>count_width$}  {share:>5}  ")
    };
    let signs = |spark: &str, level: &str| {
        let spark = if period.is_some() { format!("{spark:bars$}  ") } else { String::new() };
        if has_levels { format!("{spark}{level:5}  ") } else { spark }
    };
    let head = figures("id", "count", "share") + &signs("over time", "level");
    writeln!(out, "\n{}", look.paint(FAINT, &format!("{head}template")))?;
    let room =
        look.width.map_or(usize::MAX, |width| width.saturating_sub(head.len()).max(SPARKLINE));
    for (position, (template, timelines)) in
        all.iter().zip(survey.timelines_of(templates)).enumerate()
    {
        let spark = period.map(|period| timeline::sparkline(&timelines, period, bars));
        let level = level_name(template.level).unwrap_or_default().to_uppercase();
        writeln!(
            out,
            "{}{}{}",
            figures(
                &id(position),
                &text::count(template.count),
                &share(template.count, survey.records)
            ),
            look.paint(level_style(template.level), &signs(&spark.unwrap_or_default(), &level)),
            template_text(template, room, look),
        )?;
    }
    Ok(())
}

fn summary(records: u64, templates: usize, period: Option<(Nanos, Nanos)>) -> String {
    let counts = format!(
        "{} in {}",
        text::plural(records, "record"),
        text::plural(templates as u64, "template")
    );
    let Some((from, to)) = period else { return counts };
    let [from, to] = [from, to].map(|time| Timestamp::from(time).strftime("%F %T").to_string());
    let day = from.split_inclusive(' ').next().unwrap_or_default();
    format!("{counts}, {from} to {} UTC", to.strip_prefix(day).unwrap_or(&to))
}

fn share(count: u64, total: u64) -> String {
    match 100.0 * count as f64 / total as f64 {
        _ if count == total => "100%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        percent => format!("{:.1}%", percent.min(99.9)),
    }
}

/// The template within `room` columns, with its slots picked out.
fn template_text(template: &Template, room: usize, look: TableStyle) -> String {
    let text = match &*template.text {
        _ if template.overflow => "<text> (messages past the limit on shapes)".into(),
        "" => "(no message)".into(),
        text => text::sanitize(text).replace('\n', " "),
    };
    let text = cut(&text, room);
    let mut pieces = text.split('<');
    let mut painted = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('>').filter(|(name, _)| name.bytes().all(|b| b.is_ascii_lowercase()))
        {
            Some((name, rest)) => painted.extend([&look.paint(SLOT, &format!("<{name}>")), rest]),
            None => painted.extend(["<", piece]),
        }
    }
    painted
}

fn cut(text: &str, columns: usize) -> String {
    let widths = text.chars().map(|c| c.width().unwrap_or(0));
    if widths.clone().sum::<usize>() <= columns {
        return text.to_owned();
    }
    let ends = widths.scan(0, |end, width| {
        *end += width;
        Some(*end)
    });
    text.chars()
        .zip(ends)
        .take_while(|&(_, end)| end < columns)
        .map(|(c, _)| c)
        .chain(['…'])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_counts_wide_characters_twice() {
        assert_eq!([cut("接続に失敗", 7), cut("abcdefg", 7)], ["接続に…", "abcdefg"]);
    }
}
