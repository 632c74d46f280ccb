//! What the cell of a table holds, as spreadsheets and people write it.

/// Besides `.` or `,`, these may part the thousands.
const GROUP_MARKS: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];
const NO_VALUE: [&str; 5] = ["n/a", "na", "null", "none", "undefined"];
const SUMMARIES: [&str; 6] = ["total", "totals", "grand total", "sum", "average", "mean"];
const UNITS: [&str; 38] = [
    "ns",
    "us",
    "µs",
    "ms",
    "s",
    "sec",
    "seconds",
    "milliseconds",
    "m",
    "min",
    "h",
    "b",
    "bytes",
    "kb",
    "kib",
    "mb",
    "mib",
    "gb",
    "gib",
    "bit",
    "kbit",
    "mbit",
    "mbps",
    "percent",
    "ratio",
    "count",
    "cores",
    "millicores",
    "req",
    "requests",
    "rps",
    "qps",
    "ops",
    "utc",
    "text",
    "string",
    "number",
    "datetime",
];

/// The decimal sign of a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    /// One `0,5` settles how `1.300` is read. Without one, semicolons between the cells do: a
    /// spreadsheet writes them where the comma is taken.
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>, separator: u8) -> Self {
        let mut likely = Self::Point;
        for cell in cells {
            match (Self::Point.strictly(cell), Self::Comma.strictly(cell)) {
                (None, Some(_)) if cell.contains(',') => return Self::Comma,
                (Some(_), None) if cell.contains('.') => return Self::Point,
                (Some(_), Some(_)) if separator == b';' && cell.contains(',') => {
                    likely = Self::Comma;
                }
                _ => {}
            }
        }
        likely
    }

    /// A cell that reads only the other way is read so, but `192.168.100.101` is no number.
    pub fn number(self, cell: &str) -> Option<f64> {
        self.strictly(cell).or_else(|| match self {
            Self::Point => cell.contains(',').then(|| Self::Comma.strictly(cell))?,
            Self::Comma => Self::Point.strictly(cell),
        })
    }

    fn strictly(self, cell: &str) -> Option<f64> {
        let (sign, mark) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let is_mark = |c: char| c == mark || GROUP_MARKS.contains(&c);
        if !cell.contains(|c| is_mark(c) || c == ',') {
            return cell.parse().ok();
        }
        let (whole, fraction) = cell.split_once(sign).unwrap_or((cell, ""));
        let mut groups = whole.trim_start_matches(['-', '+']).split(is_mark);
        let opens = |first: &str| (1..=3).contains(&first.len()) && !first.starts_with('0');
        let is_grouped = groups.next().is_some_and(opens) && groups.all(|group| group.len() == 3);
        let digits = (is_grouped || !whole.contains(is_mark)).then(|| whole.replace(is_mark, ""));
        format!("{}.{fraction}", digits?).parse().ok()
    }
}

fn is_among(cell: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// It says that there is no value: nothing, `-`, `n/a`, or a spreadsheet's `#DIV/0!`.
pub fn is_blank(cell: &str) -> bool {
    !cell.contains(char::is_alphanumeric) || is_among(cell, &NO_VALUE) || is_error(cell)
}

fn is_error(cell: &str) -> bool {
    cell == "#N/A" || (cell.starts_with('#') && cell.ends_with(['!', '?']) && !cell.contains(' '))
}

/// It may stand in a row of units: `ms`, `[MB/s]`, `%`, `---`.
pub fn is_unit(cell: &str) -> bool {
    let mut words = cell.split(|c: char| !c.is_alphanumeric());
    words.all(|word| word.is_empty() || is_among(word, &UNITS))
}

/// In the place of a time, it says that the row sums up the others.
pub fn is_summary(cell: &str) -> bool {
    is_among(cell.trim_end_matches(':'), &SUMMARIES)
}
