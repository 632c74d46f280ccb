//! How a log store is read: every line up to the cap, and past it a stratified sample.
//!
//! The lines are split into three classes that the backend can tell apart and count: errors, lines
//! like the commonest ones, and the rest, which is where rare lines are. A class that fits its part
//! of the cap is read whole. Of one that does not, the backend draws each line with the same
//! probability, which keeps the shape of every template over time, and the class gets a weight.

use foldhash::HashMap;

use super::fetch_result::FetchResult;
use super::http::Failure;
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::Sampling;

/// The default for `max_records`.
pub const MAX_LINES: u64 = 200_000;
/// Each pattern makes the backend's query slower.
const MAX_PATTERNS: usize = 30;
const MAX_PATTERN_WORDS: usize = 40;
/// The lines that are read to learn what is common.
pub const PROBE_LINES: u64 = 2_000;

/// The words of a common line that hold no digit, in order.
pub type Pattern = Vec<String>;

#[derive(Debug, Clone, Copy)]
pub enum Class<'a> {
    All,
    Errors,
    /// Neither an error nor like one of the patterns.
    Rare(&'a [Pattern]),
    /// No error, and like one of the patterns.
    Common(&'a [Pattern]),
}

pub trait LogStore: Sync {
    fn count(
        &self,
        class: Class<'_>,
        range: TimeRange,
    ) -> impl Future<Output = Result<u64, Failure>> + Send;

    /// Keeps lines in time order, each with this probability, until it has `limit` or all.
    fn page(
        &self,
        class: Class<'_>,
        probability: f64,
        range: TimeRange,
        limit: u64,
        result: &mut FetchResult,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// The text of some lines that are no errors, from all over the range.
    fn probe(&self, range: TimeRange) -> impl Future<Output = Result<Vec<String>, Failure>> + Send;

    /// Keeps the backend's own counts of lines and errors, by service and over time, as metrics.
    fn volumes(
        &self,
        range: TimeRange,
        result: &mut FetchResult,
    ) -> impl Future<Output = Result<(), Failure>> + Send;
}

pub async fn fetch(
    store: &impl LogStore,
    range: TimeRange,
    cap: u64,
    result: &mut FetchResult,
) -> Result<(), Failure> {
    let total = match store.count(Class::All, range).await {
        Ok(total) => Some(total),
        // A count costs more than a page, and some servers refuse it.
        Err(Failure::Refused { .. }) => None,
        Err(failure) => return Err(failure),
    };
    if let Some(total) = total.filter(|&total| total > cap) {
        return fetch_sample(store, range, cap, total, result).await;
    }
    result.set_sampling(Sampling::WHOLE.cut());
    store.page(Class::All, 1.0, range, cap, result).await?;
    let read = text::count(result.records);
    if total.is_none() && result.records >= cap {
        let reason = format!("read the first {read} records, and cannot count the rest");
        result.partial(format!("the first {read}"), reason);
        return Ok(());
    }
    result.set_sampling(Sampling::WHOLE);
    if let Some(total) = total.filter(|&total| result.records < total).map(text::count) {
        let reason = format!("gave {read} of the {total} records that it counts");
        result.partial(format!("{read} of {total}"), reason);
    }
    Ok(())
}

async fn fetch_sample(
    store: &impl LogStore,
    range: TimeRange,
    cap: u64,
    total: u64,
    result: &mut FetchResult,
) -> Result<(), Failure> {
    let counted = match store.volumes(range, result).await {
        Ok(()) => "the metrics log_lines and log_errors count them all".to_owned(),
        Err(failure) => format!("counting them failed: {failure}"),
    };
    let errors = fetch_class(store, Class::Errors, range, cap.div_ceil(2), result).await?;
    let patterns = common_patterns(&store.probe(range).await?);
    let room = cap.saturating_sub(result.records);
    let limit = if patterns.is_empty() { room } else { room / 2 };
    let rare = fetch_class(store, Class::Rare(&patterns), range, limit, result).await?;
    if !patterns.is_empty() {
        let room = cap.saturating_sub(result.records);
        fetch_class(store, Class::Common(&patterns), range, room, result).await?;
    }
    let coverage = format!("{} of {}", text::count(result.records), text::short(total));
    let reason = format!(
        "read {coverage} records: {errors} errors, {rare} uncommon lines and a sample of the rest; \
         ~ marks estimates; {counted}"
    );
    result.partial(coverage, reason);
    Ok(())
}

/// Keeps a class whole or about `limit` of its lines, and says how many: `all 28`, `500 of 9,000`.
async fn fetch_class(
    store: &impl LogStore,
    class: Class<'_>,
    range: TimeRange,
    limit: u64,
    result: &mut FetchResult,
) -> Result<String, Failure> {
    let (before, total) = (result.records, store.count(class, range).await?);
    // Three standard deviations below the limit, so that a draw seldom exceeds it.
    let expected = (limit as f64 - 3.0 * (limit as f64).sqrt()).max(limit as f64 / 2.0).max(1.0);
    let probability = if total <= limit { 1.0 } else { expected / total as f64 };
    // Stopping at the limit would cut off the end of the range, so a large draw may exceed it.
    let most = limit.saturating_mul(2).max(PROBE_LINES);
    result.begin_stratum(Sampling::one_in(1.0 / probability).cut());
    store.page(class, probability, range, most, result).await?;
    let read = result.records - before;
    if read < most {
        let weight = if probability < 1.0 { total as f64 / read.max(1) as f64 } else { 1.0 };
        result.set_sampling(Sampling::one_in(weight));
    }
    Ok(if read >= total {
        format!("all {}", text::count(read))
    } else {
        format!("{} of {}", text::count(read), text::count(total))
    })
}

/// The patterns that at least one line in 200 has, commonest first.
fn common_patterns(lines: &[String]) -> Vec<Pattern> {
    let mut counts = HashMap::<Vec<&str>, usize>::default();
    for line in lines {
        let words = line.split(|c: char| c.is_whitespace() || matches!(c, ',' | '"' | '='));
        let words = words.filter(|word| {
            word.contains(char::is_alphabetic) && !word.contains(|c: char| c.is_ascii_digit())
        });
        *counts.entry(words.take(MAX_PATTERN_WORDS).collect()).or_default() += 1;
    }
    // One word alone would match lines of any kind.
    let is_common =
        |(words, count): &(Vec<&str>, usize)| words.len() > 1 && count * 200 >= lines.len();
    let mut common: Vec<_> = counts.into_iter().filter(is_common).collect();
    common.sort_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(&b.0)));
    let patterns = common.into_iter().take(MAX_PATTERNS);
    patterns.map(|(words, _)| words.into_iter().map(str::to_owned).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_common_is_learned_without_its_values() {
        let mut lines: Vec<_> = (0..400).map(|n| format!("served order={n} in {n}ms")).collect();
        lines.push("lease lost".into());
        assert_eq!(common_patterns(&lines), [["served", "order", "in"]]);
    }
}
