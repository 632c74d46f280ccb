//! What the cell of a table holds, as spreadsheets and people write it.

/// Besides `.` or `,`, these may part the thousands.
const GROUP_MARKS: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];
const NO_VALUE: [&str; 5] = ["n/a", "na", "null", "none", "undefined"];
const SUMMARIES: [&str; 6] = ["total", "totals", "grand total", "sum", "average", "mean"];
/// Words in a row of units that name no unit which [`unit`] converts.
const OTHER_UNITS: [&str; 16] = [
    "bit",
    "kbit",
    "mbit",
    "mbps",
    "percent",
    "ratio",
    "count",
    "millicores",
    "requests",
    "utc",
    "text",
    "string",
    "number",
    "datetime",
    "kb",
    "mb",
];

/// A unit, as a multiple of its base unit. A plain number has no base unit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Unit {
    pub base: &'static str,
    pub factor: f64,
}

/// The units that Grafana and `kubectl top` write after a number.
pub fn unit(symbol: &str) -> Option<Unit> {
    const KIB: f64 = 1024.0;
    let per_second = symbol.strip_suffix("/s");
    let (base, factor) = match per_second.unwrap_or(symbol).trim_end() {
        "" | "req" | "c" | "p" | "io" | "ops" | "rps" | "qps" | "cores" => ("", 1.0),
        "m" => ("", 1e-3),
        "k" | "K" | "K req" | "K ops" | "kp" => ("", 1e3),
        "M" | "Mil" | "M req" | "M ops" | "Mp" => ("", 1e6),
        "G" | "Bil" => ("", 1e9),
        "%" => ("percent", 1.0),
        "ns" => ("seconds", 1e-9),
        "us" | "µs" | "μs" => ("seconds", 1e-6),
        "ms" | "milliseconds" => ("seconds", 1e-3),
        "s" | "sec" | "seconds" => ("seconds", 1.0),
        "min" | "mins" => ("seconds", 60.0),
        "h" | "hour" | "hours" => ("seconds", 3600.0),
        "day" | "days" => ("seconds", 86_400.0),
        "b" => ("bits", 1.0),
        "kb" | "Kb" => ("bits", 1e3),
        "Mb" => ("bits", 1e6),
        "Gb" => ("bits", 1e9),
        "B" | "bytes" => ("bytes", 1.0),
        "kB" | "KB" => ("bytes", 1e3),
        "MB" => ("bytes", 1e6),
        "GB" => ("bytes", 1e9),
        "TB" => ("bytes", 1e12),
        "Ki" | "KiB" => ("bytes", KIB),
        "Mi" | "MiB" => ("bytes", KIB.powi(2)),
        "Gi" | "GiB" => ("bytes", KIB.powi(3)),
        "Ti" | "TiB" => ("bytes", KIB.powi(4)),
        _ => return None,
    };
    let base = match (base, per_second) {
        ("bytes", Some(_)) => "bytes_per_second",
        ("bits", Some(_)) => "bits_per_second",
        _ => base,
    };
    Some(Unit { base, factor })
}

/// `1.2` and `GiB` in `1.2 GiB`.
pub fn split_unit(cell: &str) -> (&str, &str) {
    let (number, symbol) =
        cell.split_at(cell.trim_end_matches(|c: char| !c.is_ascii_digit()).len());
    (number, symbol.trim())
}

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
        for (cell, _) in cells.map(split_unit) {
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

    /// A number with or without a unit after it.
    pub fn quantity(self, cell: &str) -> Option<(f64, Unit)> {
        let plain = self.number(cell).zip(unit(""));
        plain.or_else(|| {
            let (number, symbol) = split_unit(cell);
            self.number(number).zip(unit(symbol))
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
    words.all(|word| unit(word).is_some() || is_among(word, &OTHER_UNITS))
}

/// In the place of a time, it says that the row sums up the others.
pub fn is_summary(cell: &str) -> bool {
    is_among(cell.trim_end_matches(':'), &SUMMARIES)
}
