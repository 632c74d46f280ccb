//! Loki's metric queries. A range in LogQL includes its end and not its start, so each is moved
//! back by a nanosecond.

use super::{Loki, bounds, nanos};
use crate::http::Failure;
use crate::logs::{self, Class, Group, LogStore};
use crate::seconds::WholeSeconds;
use crate::series::{LabelsReply, Reply, Series};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::Histogram;

/// Labels or structured metadata: set by agents, by Loki's OTLP endpoint, and by Loki 3 itself.
const LEVEL_LABELS: [&str; 3] = ["level", "severity_text", "detected_level"];

impl Loki {
    async fn metric(&self, end: &str, query: &[(&str, String)]) -> Result<Vec<Series>, Failure> {
        let reply: Reply<Series> = self.http.get(&["loki", "api", "v1", end], query).await?;
        for warning in &reply.warnings {
            self.doubts.add(format!("the server warns: {}", text::one_line(warning, 200)));
        }
        Ok(reply.data.result)
    }

    pub(super) async fn sum_by(
        &self,
        labels: &[&str],
        class: Class<'_>,
        range: TimeRange,
    ) -> Result<Vec<Series>, Failure> {
        let by =
            if labels.is_empty() { String::new() } else { format!(" by ({}) ", labels.join(", ")) };
        let (lines, seconds) = (self.streams.query(class), range.length());
        let query = format!("sum{by}(count_over_time({lines} [{seconds}s]))");
        self.metric("query", &[("query", query), ("time", range.to.0.to_string())]).await
    }

    /// Past its `max_query_series`, each service is asked for by itself.
    pub(super) async fn count_groups(
        &self,
        range: TimeRange,
        most: usize,
    ) -> Result<Vec<Group>, Failure> {
        let service = self.streams.service_label.as_str();
        let labels = [&[service][..], &LEVEL_LABELS[..]].concat();
        let sums = match self.sum_by(&labels, Class::default(), range).await {
            Err(failure) if failure.says("reached for a single query") => {
                let path = ["loki", "api", "v1", "label", service, "values"];
                let mut names = self.http.get::<LabelsReply>(&path, &bounds(range)).await?.names();
                names.push(String::new());
                let mut sums = Vec::new();
                while let Some(name) = names.pop()
                    && sums.len() <= most
                {
                    let own = [(service.to_owned(), Some(name))];
                    let class = Class { labels: &own, ..Class::default() };
                    sums.extend(self.sum_by(&labels, class, range).await?);
                }
                sums
            }
            sums => sums?,
        };
        let group = |series: Series| {
            let value = |name: &str| series.metric.get(name).filter(|it| !it.is_empty()).cloned();
            Group {
                labels: labels.iter().map(|&name| (name.to_owned(), value(name))).collect(),
                errors: None,
                service: value(service),
                level: LEVEL_LABELS.into_iter().find_map(|name| logs::level(&value(name)?)),
                lines: series.highest() as u64,
            }
        };
        Ok(sums.into_iter().map(group).collect())
    }

    /// Loki moves the points of a query to multiples of its step, so a partial bucket at either
    /// end takes a query of its own.
    pub(super) async fn count_over_time(
        &self,
        class: Class<'_>,
        counts: &mut Histogram,
    ) -> Result<(), Failure> {
        let (range, step) = (counts.range(), counts.step());
        let whole = range.whole_steps(step);
        for edge in range.without(whole) {
            counts.add(edge.start_second(), self.count(class, edge).await?);
        }
        let Some(whole) = whole else { return Ok(()) };
        let lines = self.streams.query(class);
        let parameters = [
            ("query", format!("sum(count_over_time({lines} [{step}s] offset 1ns))")),
            ("start", nanos(whole.start_second() + step).to_string()),
            ("end", nanos(whole.end_second()).to_string()),
            ("step", step.to_string()),
        ];
        for series in self.metric("query_range", &parameters).await? {
            let points = series.points().filter(|&(end, _)| whole.has_second(end - step));
            points.for_each(|(end, count)| counts.add(end - step, count as u64));
        }
        Ok(())
    }
}
