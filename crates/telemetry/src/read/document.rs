//! Feeds a reader of whole files, and hands on what it finds in parts of a bounded size.

use std::io::{self, Read};
use std::mem;

use super::decode::Blocks;
use super::structured;
use crate::record::{Place, Record, Series, Sink};

/// About as many records as a chunk of lines holds.
const PART_RECORDS: usize = 4096;

pub fn read<S: Sink>(
    format: &structured::Format,
    (start, source): (Place, impl Read),
    new_part: impl Fn() -> S,
    merge: impl FnMut(S),
) -> io::Result<()> {
    let mut parts = Parts { part: new_part(), taken: 0, new_part, merge };
    let mut text = Blocks::new(source);
    let outcome = match format {
        structured::Format::Json(calendar) => {
            structured::read_values(&mut text, start, *calendar, &mut parts)
        }
        _ => structured::read(format, &mut text, &mut parts),
    };
    (parts.merge)(parts.part);
    text.failure.map_or(outcome, Err)
}

struct Parts<S, N, M> {
    part: S,
    taken: usize,
    new_part: N,
    merge: M,
}

impl<S, N: Fn() -> S, M: FnMut(S)> Parts<S, N, M> {
    fn current(&mut self) -> &mut S {
        self.taken += 1;
        if self.taken.is_multiple_of(PART_RECORDS) {
            (self.merge)(mem::replace(&mut self.part, (self.new_part)()));
        }
        &mut self.part
    }
}

impl<S: Sink, N: Fn() -> S, M: FnMut(S)> Sink for Parts<S, N, M> {
    fn record(&mut self, record: &Record<'_>) {
        self.current().record(record);
    }

    fn series(&mut self, series: Series) {
        self.current().series(series);
    }

    fn problem(&mut self, place: Place, reason: &str) {
        self.current().problem(place, reason);
    }

    fn cut_off(&mut self) {
        self.part.cut_off();
    }
}
