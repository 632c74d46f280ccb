//! The zone after a time of day: `Z`, an offset, a name, or a name with an offset.

use super::{Calendar, Cursor};

/// Names that several zones share, with their minutes east of UTC. Most servers mean the first.
const AMBIGUOUS: [(&str, &[i32]); 5] = [
    ("CST", &[-360, 480]),
    ("IST", &[330, 60, 120]),
    ("BST", &[60, 360]),
    ("PST", &[-480, 480]),
    ("AST", &[-240, 180]),
];

/// What a timestamp says about its zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Zone {
    Unstated,
    Ambiguous(ZoneName),
    /// Seconds east of UTC.
    Offset(i32),
}

/// A name such as `CST`, which is used in both Chicago and Shanghai.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ZoneName(u8);

impl ZoneName {
    pub fn text(self) -> &'static str {
        AMBIGUOUS[usize::from(self.0)].0
    }

    /// Its meanings in seconds east of UTC, the usual one first.
    pub fn offsets(self) -> impl Iterator<Item = i32> {
        AMBIGUOUS[usize::from(self.0)].1.iter().map(|minutes| minutes * 60)
    }
}

impl Zone {
    /// Seconds east of UTC.
    #[inline]
    pub(super) fn offset(self, calendar: &Calendar) -> i32 {
        match self {
            Self::Unstated => calendar.zone,
            Self::Offset(seconds) => seconds,
            Self::Ambiguous(name) => {
                name.offsets().min_by_key(|&offset| offset != calendar.zone).unwrap_or_default()
            }
        }
    }
}

impl Cursor<'_> {
    #[inline]
    pub(super) fn zone(&mut self) -> Option<Zone> {
        if self.one_of(b"Zz").is_some() {
            return Some(Zone::Offset(0));
        }
        match self.text[self.at..] {
            [b'+' | b'-' | b'A'..=b'Z', ..] | [b' ', b'+' | b'-' | b'A'..=b'Z', ..] => {
                self.other_zone()
            }
            _ => None,
        }
    }

    fn other_zone(&mut self) -> Option<Zone> {
        if let Some(offset) = self.attempt(Self::offset) {
            self.attempt(Self::zone_name);
            return Some(offset);
        }
        let named = self.zone_name()?;
        Some(self.attempt(Self::offset).unwrap_or(named))
    }

    fn offset(&mut self) -> Option<Zone> {
        let spaced = self.one_of(b" ").is_some();
        let sign = if self.one_of(b"+-")? == b'+' { 60 } else { -60 };
        let (hours, minutes) = match self.number()? {
            (both, 4) => (both / 100, both % 100),
            (hours, 2) if self.one_of(b":").is_some() => (hours, self.one_or_two_digits()?),
            (hours, 2) => (hours, 0),
            (hours, 1) if !spaced => (hours, 0),
            _ => return None,
        };
        (hours <= 14 && minutes < 60).then(|| Zone::Offset((sign * (hours * 60 + minutes)) as i32))
    }

    fn zone_name(&mut self) -> Option<Zone> {
        self.one_of(b" ");
        if !self.peek().is_ascii_uppercase() {
            return None;
        }
        let minutes = match self.word() {
            b"UTC" | b"GMT" | b"WET" | b"Z" => 0,
            b"CET" | b"WEST" | b"WAT" => 60,
            b"CEST" | b"EET" | b"SAST" => 120,
            b"EEST" | b"MSK" | b"EAT" | b"IDT" => 180,
            b"PKT" => 300,
            b"WIB" | b"ICT" => 420,
            b"SGT" | b"HKT" | b"AWST" => 480,
            b"JST" | b"KST" => 540,
            b"ACST" => 570,
            b"AEST" => 600,
            b"ACDT" => 630,
            b"AEDT" => 660,
            b"NZST" => 720,
            b"NZDT" => 780,
            b"BRT" | b"ADT" => -180,
            b"EDT" => -240,
            b"EST" | b"CDT" => -300,
            b"MDT" => -360,
            b"MST" | b"PDT" => -420,
            b"AKDT" => -480,
            b"AKST" => -540,
            b"HST" => -600,
            word => {
                let position = AMBIGUOUS.iter().position(|(name, _)| name.as_bytes() == word)?;
                return Some(Zone::Ambiguous(ZoneName(position as u8)));
            }
        };
        Some(Zone::Offset(minutes * 60))
    }
}
