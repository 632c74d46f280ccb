//! The zone after a time of day: `Z`, an offset, a name, or a name with an offset.

use super::Cursor;

impl Cursor<'_> {
    /// Seconds east of UTC.
    #[inline]
    pub(super) fn zone(&mut self) -> Option<i64> {
        if self.one_of(b"Zz").is_some() {
            return Some(0);
        }
        match self.text[self.at..] {
            [b'+' | b'-' | b'A'..=b'Z', ..] | [b' ', b'+' | b'-' | b'A'..=b'Z', ..] => {
                self.other_zone()
            }
            _ => None,
        }
    }

    fn other_zone(&mut self) -> Option<i64> {
        if let Some(offset) = self.attempt(Self::offset) {
            self.attempt(Self::zone_name);
            return Some(offset);
        }
        let named = self.zone_name()?;
        Some(self.attempt(Self::offset).unwrap_or(named))
    }

    fn offset(&mut self) -> Option<i64> {
        let spaced = self.one_of(b" ").is_some();
        let sign = if self.one_of(b"+-")? == b'+' { 60 } else { -60 };
        let (hours, minutes) = match self.number()? {
            (both, 4) => (both / 100, both % 100),
            (hours, 2) if self.one_of(b":").is_some() => (hours, self.small()?),
            (hours, 2) => (hours, 0),
            (hours, 1) if !spaced => (hours, 0),
            _ => return None,
        };
        (hours <= 14 && minutes < 60).then_some(sign * (hours * 60 + minutes))
    }

    /// Where several zones share a name, it means the one in which most servers log.
    fn zone_name(&mut self) -> Option<i64> {
        self.one_of(b" ");
        if !self.peek().is_ascii_uppercase() {
            return None;
        }
        let minutes = match self.word() {
            b"UTC" | b"GMT" | b"WET" | b"Z" => 0,
            b"CET" | b"BST" | b"WEST" | b"WAT" => 60,
            b"CEST" | b"EET" | b"SAST" => 120,
            b"EEST" | b"MSK" | b"EAT" | b"IDT" => 180,
            b"PKT" => 300,
            b"IST" => 330,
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
            b"EDT" | b"AST" => -240,
            b"EST" | b"CDT" => -300,
            b"CST" | b"MDT" => -360,
            b"MST" | b"PDT" => -420,
            b"PST" | b"AKDT" => -480,
            b"AKST" => -540,
            b"HST" => -600,
            _ => return None,
        };
        Some(minutes * 60)
    }
}
