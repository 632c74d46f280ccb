//! The grammar of a timestamp: a date, a time of day and a zone, each in its many spellings.

mod zone;

pub use zone::{Zone, ZoneName};

use super::{Calendar, DAY_SECONDS, SECOND, Stamp, Style, UNDATED_MIDNIGHT, midnight};
use cairn_core::time::Nanos;

const POWERS_OF_TEN: [i64; 10] =
    [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, SECOND];

/// A date as written, before the calendar has filled in the rest.
#[derive(Clone, Copy)]
struct Day {
    year: Option<i64>,
    month: i64,
    day: i64,
    style: Style,
}

impl Day {
    fn new(year: i64, month: i64, day: i64) -> Self {
        Self { year: Some(year), month, day, style: Style::Dated }
    }

    fn in_year(self, year: i64) -> Option<i64> {
        let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let length = match self.month {
            2 => 28 + i64::from(leap),
            4 | 6 | 9 | 11 => 30,
            1..=12 => 31,
            _ => return None,
        };
        (1..=length).contains(&self.day).then(|| midnight(year, self.month, self.day))
    }

    /// A day without a year is the latest such day up to the time of writing.
    fn midnight(self, calendar: &Calendar) -> Option<i64> {
        if let Some(year) = self.year {
            return self.in_year(year);
        }
        // Zones and wrong clocks put a line a little after its file's own date.
        let latest = calendar.midnight + 2 * DAY_SECONDS;
        let mut year = calendar.year + i64::from(self.month == 1);
        // The 29th of February can lie eight years back.
        while year >= calendar.year - 8 {
            match self.in_year(year) {
                Some(day) if day <= latest => return Some(day),
                _ => year -= 1,
            }
        }
        None
    }
}

pub(super) fn read(text: &[u8], calendar: &Calendar) -> Option<Stamp> {
    let mut cursor = Cursor { text, at: 0 };
    cursor.iso(calendar).or_else(|| any_spelling(Cursor { text, at: 0 }, calendar))
}

fn any_spelling(mut cursor: Cursor<'_>, calendar: &Calendar) -> Option<Stamp> {
    let weekday = cursor.peek() > b'9' && cursor.attempt(Cursor::weekday).is_some();
    let start = cursor.at;
    let mut day = match cursor.number() {
        None => cursor.month_first()?,
        Some((number, 10 | 13 | 16 | 19)) => return cursor.epoch(number),
        Some((_, 1 | 2)) if cursor.peek() == b':' => {
            cursor.at = start;
            let day = if calendar.defers_dates { UNDATED_MIDNIGHT } else { calendar.midnight };
            let (clock, zone) = (cursor.clock(true)?, Zone::Unstated);
            let time = instant(day, clock, zone, calendar)?;
            return Some(Stamp {
                time,
                len: cursor.at,
                style: Style::Clock,
                zone,
                has_year: false,
            });
        }
        Some((number, 14)) => {
            cursor.at -= 6;
            let date = number / 1_000_000;
            Day::new(date / 10_000, date / 100 % 100, date % 100)
        }
        Some((number, digits)) => {
            let day = cursor.number_first(number, digits, calendar)?;
            cursor.date_time_separator()?;
            day
        }
    };
    let clock = cursor.clock(day.year.is_none())?;
    // After a syslog time comes a host, which may have any name.
    let zoned = day.style != Style::Syslog || weekday;
    let zone = zoned.then(|| cursor.attempt(Cursor::zone)).flatten().unwrap_or(Zone::Unstated);
    if weekday && day.year.is_none() {
        day = Day { year: cursor.attempt(Cursor::year), style: Style::Dated, ..day };
    }
    let time = instant(day.midnight(calendar)?, clock, zone, calendar)?;
    Some(Stamp { time, len: cursor.at, style: day.style, zone, has_year: day.year.is_some() })
}

/// `midnight` is in seconds, and `clock` in nanoseconds since then.
#[inline]
fn instant(midnight: i64, clock: i64, zone: Zone, calendar: &Calendar) -> Option<Nanos> {
    let utc = midnight - i64::from(zone.offset(calendar));
    utc.checked_mul(SECOND)?.checked_add(clock).map(Nanos)
}

struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    /// `2024-03-25 14:22:01` is most of what is read, and its digits stand in known places.
    fn iso(&mut self, calendar: &Calendar) -> Option<Stamp> {
        let text: &[u8; 19] = self.text.first_chunk()?;
        let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _] = text
        else {
            return None;
        };
        let [century, year, month, day, hour, minute, second] =
            pairs(text, [0, 2, 5, 8, 11, 14, 17])?;
        self.at = text.len();
        let clock = self.clock_end(hour, minute, second)?;
        let zone = self.attempt(Self::zone).unwrap_or(Zone::Unstated);
        let midnight = Day::new(century * 100 + year, month, day).midnight(calendar)?;
        let time = instant(midnight, clock, zone, calendar)?;
        Some(Stamp { time, len: self.at, style: Style::Dated, zone, has_year: true })
    }

    #[inline]
    fn peek(&self) -> u8 {
        self.text.get(self.at).copied().unwrap_or(0)
    }

    #[inline]
    fn one_of<const N: usize>(&mut self, bytes: &[u8; N]) -> Option<u8> {
        let byte = self.peek();
        let found = bytes.iter().fold(false, |found, &wanted| found | (wanted == byte));
        self.at += usize::from(found);
        found.then_some(byte)
    }

    /// Reads an optional part, or stays in place.
    #[inline]
    fn attempt<T>(&mut self, part: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.at;
        part(self).or_else(|| {
            self.at = start;
            None
        })
    }

    /// A number and how many digits it has. One that is too long for any timestamp wraps.
    #[inline]
    fn number(&mut self) -> Option<(i64, usize)> {
        let (start, mut number) = (self.at, 0_i64);
        while let digit @ b'0'..=b'9' = self.peek() {
            number = number.wrapping_mul(10).wrapping_add(i64::from(digit - b'0'));
            self.at += 1;
        }
        (self.at > start).then_some((number, self.at - start))
    }

    #[inline]
    fn one_or_two_digits(&mut self) -> Option<i64> {
        self.number().filter(|&(_, digits)| digits <= 2).map(|(number, _)| number)
    }

    fn year(&mut self) -> Option<i64> {
        self.one_of(b" ")?;
        self.number().filter(|&(_, digits)| digits == 4).map(|(year, _)| year)
    }

    fn word(&mut self) -> &'a [u8] {
        let start = self.at;
        while self.peek().is_ascii_alphabetic() {
            self.at += 1;
        }
        &self.text[start..self.at]
    }

    /// The first three letters of a word, in small letters.
    #[inline]
    fn abbreviation(&self) -> Option<[u8; 3]> {
        Some(self.text.get(self.at..)?.first_chunk()?.map(|letter| letter | 0x20))
    }

    /// Skips the name of a month or a day: its three letters, and `ending` if it is written in full.
    #[inline]
    fn name(&mut self, ending: &str) -> Option<()> {
        self.at += 3;
        let rest = self.word();
        (rest.is_empty() || rest.eq_ignore_ascii_case(ending.as_bytes())).then_some(())
    }

    fn month(&mut self) -> Option<i64> {
        let (month, ending) = match &self.abbreviation()? {
            b"jan" => (1, "uary"),
            b"feb" => (2, "ruary"),
            b"mar" => (3, "ch"),
            b"apr" => (4, "il"),
            b"may" => (5, ""),
            b"jun" => (6, "e"),
            b"jul" => (7, "y"),
            b"aug" => (8, "ust"),
            b"sep" => (9, "tember"),
            b"oct" => (10, "ober"),
            b"nov" => (11, "ember"),
            b"dec" => (12, "ember"),
            _ => return None,
        };
        self.name(ending).map(|()| month)
    }

    fn weekday(&mut self) -> Option<u8> {
        self.name(match &self.abbreviation()? {
            b"mon" | b"fri" | b"sun" => "day",
            b"tue" => "sday",
            b"wed" => "nesday",
            b"thu" => "rsday",
            b"sat" => "urday",
            _ => return None,
        })?;
        self.one_of(b",");
        self.one_of(b" ")
    }

    /// Skips what stands between a date and its time of day.
    fn date_time_separator(&mut self) -> Option<()> {
        self.one_of(b"Tt _-:,")?;
        while self.one_of(b" @-").is_some() {}
        Some(())
    }

    /// `Nov  3 `, `March 25, 2024 `
    fn month_first(&mut self) -> Option<Day> {
        let month = self.month()?;
        self.one_of(b" ")?;
        self.one_of(b" ");
        let day = self.one_or_two_digits()?;
        self.one_of(b",");
        let year = self.attempt(Self::year);
        self.date_time_separator()?;
        Some(Day { year, month, day, style: year.map_or(Style::Syslog, |_| Style::Dated) })
    }

    fn number_first(&mut self, first: i64, digits: usize, calendar: &Calendar) -> Option<Day> {
        let yearless = |month, day| Day { year: None, month, day, style: Style::Dated };
        match digits {
            8 => Some(Day::new(first / 10_000, first / 100 % 100, first % 100)),
            6 => Some(Day::new(2000 + first / 10_000, first / 100 % 100, first % 100)),
            4 if self.peek() == b' ' => Some(yearless(first / 100, first % 100)),
            4 => {
                let separator = self.one_of(b"-/.")?;
                let month = self.one_or_two_digits().or_else(|| self.month())?;
                self.one_of(&[separator])?;
                Some(Day::new(first, month, self.one_or_two_digits()?))
            }
            1 | 2 => {
                let separator = self.one_of(b"-/. ")?;
                if let Some(month) = self.attempt(Self::month) {
                    self.one_of(&[separator])?;
                    let (year, digits) = self.number().filter(|year| matches!(year.1, 2 | 4))?;
                    return Some(Day::new(year + if digits == 2 { 2000 } else { 0 }, month, first));
                }
                let second = self.one_or_two_digits().filter(|_| separator != b' ')?;
                match self.one_of(&[separator]) {
                    Some(_) => three_numbers(first, second, self.number()?, separator, calendar),
                    None => Some(yearless(first, second)),
                }
            }
            _ => None,
        }
    }

    /// Nanoseconds since midnight. Where the date is weak evidence, only `14:22:01` counts.
    fn clock(&mut self, strict: bool) -> Option<i64> {
        if let Some(text @ [_, _, b':', _, _, b':', _, _]) = self.text[self.at..].first_chunk()
            && let Some([hour, minute, second]) = pairs(text, [0, 3, 6])
        {
            self.at += text.len();
            return self.clock_end(hour, minute, second);
        }
        let (hour, minute, second) = match self.number()? {
            (all, 6) if !strict => (all / 10_000, all / 100 % 100, all % 100),
            (hour, 1 | 2) => {
                let separator = self.one_of(b":.-").filter(|&byte| byte == b':' || !strict)?;
                let minute = self.one_or_two_digits()?;
                match self.one_of(&[separator]) {
                    Some(_) => (hour, minute, self.one_or_two_digits()?),
                    None if separator == b':' && !strict => (hour, minute, 0),
                    None => return None,
                }
            }
            _ => return None,
        };
        self.clock_end(hour, minute, second)
    }

    #[inline]
    fn clock_end(&mut self, mut hour: i64, minute: i64, second: i64) -> Option<i64> {
        let fraction = self.attempt(Self::fraction).unwrap_or(0);
        if let Some(half) = self.attempt(Self::half_day).filter(|_| hour <= 12) {
            hour = hour % 12 + half;
        }
        (hour < 24 && minute < 60 && second <= 60)
            .then_some((hour * 3600 + minute * 60 + second) * SECOND + fraction)
    }

    #[inline]
    fn fraction(&mut self) -> Option<i64> {
        if self.one_of(b".,:")? == b':' {
            // After a colon stands a count of milliseconds, which may lack its leading zeros.
            return self.number().filter(|count| count.1 <= 3).map(|count| count.0 * 1_000_000);
        }
        let (number, digits) = self.number().filter(|&(_, digits)| digits <= 18)?;
        Some(match digits {
            ..=9 => number * POWERS_OF_TEN[9 - digits],
            _ => number / POWERS_OF_TEN[digits - 9],
        })
    }

    #[inline]
    fn half_day(&mut self) -> Option<i64> {
        self.one_of(b" ");
        let half = if self.one_of(b"APap")? | 0x20 == b'p' { 12 } else { 0 };
        self.one_of(b"Mm")?;
        (!self.peek().is_ascii_alphanumeric() && self.peek() != b'-').then_some(half)
    }

    /// Among other text, only a number between 2001 and 2039 passes for a time.
    fn epoch(&mut self, number: i64) -> Option<Stamp> {
        let unit = *POWERS_OF_TEN.get(19_usize.checked_sub(self.at)?)?;
        let mut time = number.checked_mul(unit)?;
        if unit == SECOND && self.peek() == b'.' {
            time = time.checked_add(self.attempt(Self::fraction).unwrap_or(0))?;
        }
        let ends = matches!(self.peek(), 0 | b' ' | b'\t' | b'|' | b']' | b',' | b':');
        (ends && (1_000_000_000..2_200_000_000).contains(&(time / SECOND))).then_some(Stamp {
            time: Nanos(time),
            len: self.at,
            style: Style::Epoch,
            zone: Zone::Offset(0),
            has_year: true,
        })
    }
}

/// The numbers of two digits that start at `places`.
#[inline]
fn pairs<const N: usize>(text: &[u8], places: [usize; N]) -> Option<[i64; N]> {
    let (mut numbers, mut valid) = ([0; N], true);
    for (number, at) in numbers.iter_mut().zip(places) {
        let (tens, ones) = (text[at].wrapping_sub(b'0'), text[at + 1].wrapping_sub(b'0'));
        valid &= (tens < 10) & (ones < 10);
        *number = i64::from(tens) * 10 + i64::from(ones);
    }
    valid.then_some(numbers)
}

/// `25.03.2024`, `03/25/2024`, `24/03/25`
fn three_numbers(
    first: i64,
    second: i64,
    (third, digits): (i64, usize),
    separator: u8,
    calendar: &Calendar,
) -> Option<Day> {
    let year = match digits {
        4 => third,
        // The year leads, as in log4j's and Spark's layouts, unless that cannot be.
        2 if separator != b'.' && second <= 12 && first <= calendar.year % 100 => {
            return Some(Day::new(2000 + first, second, third));
        }
        2 => 2000 + third,
        _ => return None,
    };
    let either = first <= 12 && second <= 12 && first != second && separator != b'.';
    let day_first = first > 12 || (second <= 12 && (separator == b'.' || calendar.day_first));
    let day = if day_first { Day::new(year, second, first) } else { Day::new(year, first, second) };
    Some(if either { Day { style: Style::Ambiguous, ..day } } else { day })
}
