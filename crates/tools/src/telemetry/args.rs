//! The arguments of the telemetry tools, and their schemas. Every word here costs tokens in each request.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Tool;
use crate::host::NoArgs;
use crate::schema::spec;
use cairn_session::ToolSpec;
use cairn_telemetry::mine::Grouping;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangesArgs {
    /// About when the trouble began
    pub at: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Filter {
    pub service: Option<String>,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PatternArgs {
    #[serde(flatten)]
    pub filter: Filter,
    #[schemars(schema_with = "grouping_schema")]
    #[serde(default)]
    pub grouping: Grouping,
    /// An id from a result, to see its values
    pub template: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TraceArgs {
    pub id: String,
    #[serde(flatten)]
    pub filter: Filter,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QueryArgs {
    #[serde(flatten)]
    pub filter: Filter,
    /// Words to match
    pub query: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordsArgs {
    #[serde(flatten)]
    pub filter: Filter,
    /// This or worse
    pub level: Option<String>,
    pub contains: Option<String>,
    /// All of these, in any order
    pub words: Option<String>,
    pub template: Option<String>,
    pub limit: Option<usize>,
    pub offset: Option<usize>,
    /// Open one record, like f2:14~k3x9a
    pub pointer: Option<String>,
    /// Neighbours on each side of it
    pub around: Option<usize>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProblemsArgs {
    pub namespace: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectsArgs {
    pub kind: Option<String>,
    pub name: Option<String>,
    pub namespace: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DocumentsArgs {
    /// A file or a pointer
    pub name: Option<String>,
    pub grep: Option<String>,
    pub offset: Option<usize>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SqlArgs {
    pub sql: String,
}

/// The names alone; the derived schema would explain each of them.
fn grouping_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": ["broad", "normal", "detailed"]})
}

/// The tools as they are with views.
pub fn specs() -> Vec<ToolSpec> {
    vec![
        spec::<NoArgs>("overview", "Sources, services, time span, volumes and gaps."),
        spec::<ChangesArgs>(
            "changes",
            "What differs from the baseline across all signals, ranked.",
        ),
        spec::<PatternArgs>(
            "log_patterns",
            "All logs as templates with counts, bursts and values. In every tool, from and to are UTC: 14:02:11 or RFC 3339.",
        ),
        spec::<PatternArgs>(
            "span_patterns",
            "All spans as a call tree with failures, latency and outliers.",
        ),
        spec::<Filter>("service_edges", "Calls between services with failures and latency."),
        spec::<TraceArgs>("trace", "One trace with its logs."),
        spec::<QueryArgs>("metrics", "Metric series as levels, trends and change points."),
        spec::<QueryArgs>("events", "Deploys, restarts and readiness."),
        spec::<ProblemsArgs>("problems", "What is broken in the cluster now, under its roots."),
        spec::<ObjectsArgs>(
            "objects",
            "Kubernetes objects, unusual first; or one with its spec, events and relations.",
        ),
        spec::<RecordsArgs>("records", "Raw records in time order."),
        spec::<DocumentsArgs>("documents", "List, search or read notes, configs and diffs."),
        super::sql::spec_for(cairn_sql::Table::ALL.into_iter()),
    ]
}

/// The same tools as they are without views: each gives a page, from an offset.
pub fn raw_specs() -> Vec<ToolSpec> {
    let mut specs = specs();
    for spec in &mut specs {
        let Some(description) = spec.name.parse().ok().and_then(Tool::raw_description) else {
            continue;
        };
        description.clone_into(&mut spec.description);
        spec.parameters["properties"]["offset"] = json!({"type": "integer"});
    }
    specs
}

#[cfg(test)]
mod tests {
    use super::*;
    use cairn_core::text;

    #[test]
    fn every_tool_has_a_schema() {
        let names: Vec<String> = specs().into_iter().map(|spec| spec.name).collect();
        assert_eq!(names, <Tool as strum::VariantNames>::VARIANTS);
    }

    #[test]
    fn the_schemas_leave_room_for_a_small_model() {
        let tokens = text::tokens(&serde_json::to_string(&specs()).unwrap());
        assert!(tokens < 1_550, "{tokens}");
        let query = text::tokens(&specs().pop().unwrap().description);
        assert!(query <= 150, "{query}");
    }
}
