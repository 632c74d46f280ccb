//! Tables and plots in plain text.

use unicode_width::UnicodeWidthStr;

use crate::report::markdown;
use cairn_core::text;

const PLOT_ROWS: u64 = 8;
const PLOT_COLUMNS: usize = 66;
/// One for each line of a plot; `*` stands where lines meet.
const SIGNS: [char; 4] = ['o', '+', 'x', '#'];

/// The first row is the head. The first column stands left, and the figures right.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let pad = " ".repeat(width(column) - cell.width());
            if column == 0 { format!("{cell}{pad}") } else { format!("  {pad}{cell}") }
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn markdown_table(rows: &[Vec<String>]) -> String {
    let mut rows =
        rows.iter().map(|row| row.iter().map(|cell| markdown::escape(cell)).collect::<Vec<_>>());
    let head = rows.next().unwrap_or_default();
    markdown::table(&head.iter().map(String::as_str).collect::<Vec<_>>(), rows)
}

/// Named lines of tokens per step, on one scale.
pub fn plot(lines: &[(&str, &[u64])]) -> String {
    let steps = lines.iter().map(|(_, values)| values.len()).max().unwrap_or(0).max(1);
    let top = lines.iter().flat_map(|(_, values)| *values).copied().max().unwrap_or(0).max(1);
    let (fold, stride) = (steps.div_ceil(PLOT_COLUMNS), (PLOT_COLUMNS / steps).clamp(1, 5));
    let columns = steps.div_ceil(fold) * stride;
    let mut grid = vec![vec![' '; columns]; PLOT_ROWS as usize];
    for ((_, values), sign) in lines.iter().zip(SIGNS) {
        for (column, folded) in values.chunks(fold).enumerate() {
            let share = folded.iter().copied().max().unwrap_or(0) as f64 / top as f64;
            let row = ((1.0 - share) * PLOT_ROWS as f64).round() as usize;
            let cell = &mut grid[row.min(PLOT_ROWS as usize - 1)][column * stride + stride / 2];
            *cell = if *cell == ' ' { sign } else { '*' };
        }
    }

    let legend: Vec<_> =
        lines.iter().zip(SIGNS).map(|((name, _), sign)| format!("{sign} {name}")).collect();
    let mut plot = format!("Context per step, first run ({}, * several)\n", legend.join(", "));
    for (row, cells) in (0..).zip(grid) {
        let label =
            if row % 2 == 0 { text::short(top - top / PLOT_ROWS * row) } else { String::new() };
        plot += format!("{label:>7} │{}", String::from_iter(cells)).trim_end();
        plot += "\n";
    }
    plot + &format!("{:>7} └{} step {steps}", 0, "─".repeat(columns))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_folded_into_the_plot_and_keeps_its_peak() {
        let mut spiky = vec![100; 200];
        spiky[101] = 8_000;
        let plot = plot(&[("off", &spiky), ("on", &[100; 150]), ("none", &[])]);
        assert!(plot.lines().all(|line| line.width() <= 80), "{plot}");
        let top = plot.lines().nth(1).unwrap();
        assert!(top.starts_with("     8k │") && top.matches('o').count() == 1, "{plot}");
        assert!(plot.contains("*oo") && plot.ends_with("step 200"), "{plot}");
    }
}
