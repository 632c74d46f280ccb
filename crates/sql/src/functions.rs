//! The functions that an investigation needs and this build of SQLite lacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use regex::{Regex, RegexBuilder};
use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Error, Result};

/// Percentiles keep their values outside the engine's heap, at 8 bytes each.
const MAX_PERCENTILE_VALUES: usize = 20_000_000;
const REGEX_BYTES: usize = 1 << 20;

pub fn register(connection: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    connection.create_scalar_function("regexp", 2, flags, |call| {
        let pattern = regex(call, 0)?;
        Ok(call.get_raw(1).as_str().ok().map(|text| pattern.is_match(text)))
    })?;
    connection.create_scalar_function("regexp_extract", 2, flags, |call| {
        let pattern = regex(call, 1)?;
        let found = call.get_raw(0).as_str().ok().and_then(|text| pattern.captures(text));
        Ok(found.and_then(|found| Some(found.get(1).or(found.get(0))?.as_str().to_owned())))
    })?;
    let maths = [("floor", f64::floor as fn(f64) -> f64), ("ceil", f64::ceil), ("sqrt", f64::sqrt)];
    for (name, function) in maths {
        connection.create_scalar_function(name, 1, flags, move |call| {
            Ok(number(call.get_raw(0)).map(function))
        })?;
    }
    let held = Arc::new(AtomicUsize::new(0));
    for (name, arguments, scale) in
        [("median", 1, 1.0), ("percentile", 2, 100.0), ("percentile_cont", 2, 1.0)]
    {
        let aggregate = Percentile { scale, held: Arc::clone(&held) };
        connection.create_aggregate_function(name, arguments, flags, aggregate)?;
    }
    Ok(())
}

fn regex(call: &Context<'_>, argument: i32) -> Result<Arc<Regex>> {
    call.get_or_create_aux(argument, |pattern| {
        let pattern = pattern.as_str().map_err(|_| "a pattern must be text".to_owned())?;
        let built = RegexBuilder::new(pattern).size_limit(REGEX_BYTES).build();
        built.map_err(|error| error.to_string())
    })
}

fn number(value: ValueRef<'_>) -> Option<f64> {
    match value {
        ValueRef::Integer(number) => Some(number as f64),
        ValueRef::Real(number) => Some(number),
        other => other.as_str().ok()?.trim().parse().ok(),
    }
}

/// Exact, with linear interpolation, like SQLite's own extension.
struct Percentile {
    /// The argument that asks for the maximum.
    scale: f64,
    /// How many values all the percentiles of the query hold.
    held: Arc<AtomicUsize>,
}

struct Sample {
    share: f64,
    values: Vec<f64>,
}

impl Aggregate<Sample, Option<f64>> for Percentile {
    fn init(&self, call: &mut Context<'_>) -> Result<Sample> {
        let asked = if call.len() > 1 { number(call.get_raw(1)) } else { Some(0.5) };
        // Nobody means the 0.99th percentile by `percentile(x, 0.99)`.
        let share = asked.map(|asked| if asked < 1.0 { asked } else { asked / self.scale });
        let advice = || failure(format!("a percentile lies between 0 and {}", self.scale));
        let share = share.filter(|share| (0.0..=1.0).contains(share)).ok_or_else(advice)?;
        Ok(Sample { share, values: Vec::new() })
    }

    fn step(&self, call: &mut Context<'_>, sample: &mut Sample) -> Result<()> {
        let Some(value) = number(call.get_raw(0)) else { return Ok(()) };
        if self.held.fetch_add(1, Ordering::Relaxed) >= MAX_PERCENTILE_VALUES {
            return Err(failure("too many values for a percentile. Narrow the query".to_owned()));
        }
        sample.values.push(value);
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, sample: Option<Sample>) -> Result<Option<f64>> {
        let Some(Sample { share, mut values }) = sample.filter(|one| !one.values.is_empty()) else {
            return Ok(None);
        };
        self.held.fetch_sub(values.len(), Ordering::Relaxed);
        let rank = share * (values.len() - 1) as f64;
        let (_, &mut below, above) = values.select_nth_unstable_by(rank as usize, f64::total_cmp);
        let next = above.iter().copied().reduce(f64::min).unwrap_or(below);
        Ok(Some(below + (next - below) * rank.fract()))
    }
}

fn failure(message: String) -> Error {
    Error::UserFunctionError(message.into())
}
