//! The aggregations. `terms` is never used, because its counts over several shards are approximate.

use serde_json::{Value, json};

use super::OpenSearch;
use crate::http::{Failure, items};
use crate::logs::{self, Class, Group, LogStore};
use crate::seconds::WholeSeconds;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::Histogram;

const PAGE_GROUPS: usize = 250;

impl OpenSearch<'_> {
    async fn aggregate(
        &self,
        class: Class<'_>,
        range: TimeRange,
        aggregation: &Value,
    ) -> Result<Value, Failure> {
        let body =
            json!({"query": self.query(class, range), "size": 0, "aggs": {"counts": aggregation}});
        let mut reply = self.search(&body).await?;
        let counts = reply.aggregations.get_mut("counts").map(Value::take);
        counts.ok_or_else(|| Failure::Unexpected("no aggregation".to_owned()))
    }

    pub(super) async fn count_groups(
        &self,
        range: TimeRange,
        most: usize,
    ) -> Result<Vec<Group>, Failure> {
        let fields: Vec<&String> = self.service_field.iter().chain(&self.level_fields).collect();
        if fields.is_empty() {
            let lines = self.count(Class::default(), range).await?;
            return Ok(vec![Group { lines, ..Group::default() }]);
        }
        let mut sources = Vec::new();
        for &field in &fields {
            sources.push(json!({field: {"terms": {"field": field, "missing_bucket": true}}}));
        }
        let mut composite = json!({"composite": {"sources": sources, "size": PAGE_GROUPS}});
        let mut groups = Vec::new();
        loop {
            let page = self.aggregate(Class::default(), range, &composite).await?;
            let before = groups.len();
            for bucket in items(&page["buckets"]) {
                let value = |field: &String| bucket["key"][field].as_str().map(str::to_owned);
                groups.push(Group {
                    labels: fields.iter().map(|&field| (field.clone(), value(field))).collect(),
                    errors: None,
                    service: self.service_field.as_ref().and_then(value),
                    level: self.level_fields.iter().find_map(|field| logs::level(&value(field)?)),
                    lines: bucket["doc_count"].as_u64().unwrap_or_default(),
                });
            }
            if groups.len() - before < PAGE_GROUPS || groups.len() > most {
                return Ok(groups);
            }
            composite["composite"]["after"] = page["after_key"].clone();
        }
    }

    /// Past the server's `search.max_buckets`, the range is halved.
    pub(super) async fn count_over_time(
        &self,
        class: Class<'_>,
        counts: &mut Histogram,
    ) -> Result<(), Failure> {
        let (mut ranges, step) = (vec![counts.range()], counts.step());
        let histogram = json!({"date_histogram": {"field": self.time_field, "fixed_interval": format!("{step}s"), "min_doc_count": 1}});
        while let Some(range) = ranges.pop() {
            match self.aggregate(class, range, &histogram).await {
                Err(failure) if failure.says("too many buckets") && range.length() > step => {
                    ranges.extend(range.slices(2));
                }
                reply => {
                    for bucket in items(&reply?["buckets"]) {
                        let second = bucket["key"].as_i64().unwrap_or_default() / 1000;
                        counts.add(second, bucket["doc_count"].as_u64().unwrap_or_default());
                    }
                }
            }
        }
        Ok(())
    }
}
