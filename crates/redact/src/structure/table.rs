//! The cells of a CSV or TSV column whose heading, in the first line, names a credential.

use std::ops::Range;

use crate::names::Name;
use crate::values::looks_secret;

pub fn find(text: &str) -> Vec<Range<usize>> {
    let Some((header, rows)) = text.split_once('\n') else { return Vec::new() };
    let is_plain = |c: char| c.is_alphanumeric() || ",;\t\"_-. \r".contains(c);
    let separator = [',', ';', '\t'].into_iter().find(|&separator| header.contains(separator));
    let Some(separator) = separator.filter(|_| header.chars().all(is_plain)) else {
        return Vec::new();
    };
    let names: Vec<_> = cells(header, separator).map(|at| Name::of(&header[at])).collect();
    let (mut found, mut start) = (Vec::new(), header.len() + 1);
    for row in rows.split_inclusive('\n').take_while(|_| names.iter().any(Option::is_some)) {
        let cells: Vec<_> = cells(row, separator).collect();
        for (at, name) in cells.iter().zip(&names).filter(|_| cells.len() == names.len()) {
            if name.is_some_and(|name| name == Name::Password || looks_secret(&row[at.clone()])) {
                found.push(start + at.start..start + at.end);
            }
        }
        start += row.len();
    }
    found
}

/// Without their quotes and the space around them.
fn cells(row: &str, separator: char) -> impl Iterator<Item = Range<usize>> {
    let is_padding = |c: char| c == '"' || c.is_whitespace();
    let (mut in_quotes, mut next) = (false, 0);
    let ends_cell = move |c: char| {
        in_quotes ^= c == '"';
        c == separator && !in_quotes
    };
    row.split(ends_cell).map(move |cell| {
        let content = cell.trim_start_matches(is_padding);
        let start = next + cell.len() - content.len();
        next += cell.len() + 1;
        start..start + content.trim_end_matches(is_padding).len()
    })
}
