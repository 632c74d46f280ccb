//! How a log store is read: all of it up to the cap, and past the cap what matters most.
//!
//! Past the cap the lines are split into three classes that the backend can tell apart: errors,
//! lines like the commonest ones, and the rest, which is where rare lines are. The first and the
//! last are fetched before the common ones, and the backend counts all of them.

use foldhash::HashMap;

use super::fetch_result::FetchResult;
use super::http::Failure;
use cairn_core::text;
use cairn_core::time::TimeRange;

/// The default for `max_records`.
pub const MAX_LINES: u64 = 200_000;
/// Each pattern makes the backend's query dearer.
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

    /// Keeps lines in order of time, until there are no more or it has `limit`.
    fn page(
        &self,
        class: Class<'_>,
        range: TimeRange,
        limit: u64,
        result: &mut FetchResult,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Keeps about `limit` of the `total` lines, spread evenly over the range.
    fn sample(
        &self,
        class: Class<'_>,
        range: TimeRange,
        limit: u64,
        total: u64,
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
        // A count is dearer than a page, and some servers refuse it.
        Err(Failure::Refused { .. }) => None,
        Err(failure) => return Err(failure),
    };
    if let Some(total) = total.filter(|&total| total > cap) {
        return fetch_part(store, range, cap, total, result).await;
    }
    store.page(Class::All, range, cap, result).await?;
    let read = text::count(result.records);
    match total {
        Some(total) if result.records < total => {
            let total = text::count(total);
            result.partial(
                format!("{read} of {total}"),
                format!("gave {read} of the {total} records that it counts"),
            );
        }
        None if result.records >= cap => {
            result.partial(
                format!("the first {read}"),
                format!("read the first {read} records, and cannot count the rest"),
            );
        }
        _ => {}
    }
    Ok(())
}

async fn fetch_part(
    store: &impl LogStore,
    range: TimeRange,
    cap: u64,
    total: u64,
    result: &mut FetchResult,
) -> Result<(), Failure> {
    let errors = take(store, Class::Errors, range, cap.div_ceil(2), result).await?;
    let patterns = common_patterns(&store.probe(range).await?);
    let room = cap.saturating_sub(result.records);
    let limit = if patterns.is_empty() { room } else { room / 2 };
    let rare = take(store, Class::Rare(&patterns), range, limit, result).await?;
    if !patterns.is_empty() {
        take(store, Class::Common(&patterns), range, cap.saturating_sub(result.records), result)
            .await?;
    }
    let counted = match store.volumes(range, result).await {
        Ok(()) => "the metrics log_lines and log_errors count them all".to_owned(),
        Err(failure) => format!("counting them failed: {failure}"),
    };
    let coverage = format!("{} of {}", text::count(result.records), text::short(total));
    let reason = format!(
        "read {coverage} records: {errors} errors, {rare} uncommon lines and a sample of the rest; \
         {counted}"
    );
    result.partial(coverage, reason);
    Ok(())
}

/// Keeps up to `limit` lines of a class, and says how many: `all 28`, `500 of 9,000`.
async fn take(
    store: &impl LogStore,
    class: Class<'_>,
    range: TimeRange,
    limit: u64,
    result: &mut FetchResult,
) -> Result<String, Failure> {
    let (before, total) = (result.records, store.count(class, range).await?);
    if total <= limit {
        store.page(class, range, limit, result).await?;
    } else if limit > 0 {
        store.sample(class, range, limit, total, result).await?;
    }
    Ok(match result.records - before {
        read if read >= total => format!("all {}", text::count(read)),
        read => format!("{} of {}", text::count(read), text::count(total)),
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
