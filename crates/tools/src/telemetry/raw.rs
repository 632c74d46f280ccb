//! The tools without their views: plain pages of records, as the arm that views are measured against.

use serde_json::Value;

use super::resolve::{self, given};
use super::{PatternArgs, QueryArgs, TraceArgs, changes_scope, no_such_tool};
use crate::ToolError;
use crate::schema::{object, parse};
use cairn_analysis::view::{self, Page, Scope, Selection, View};
use cairn_core::facts::Signal;
use cairn_core::time::TimeRange;

pub fn page(whole: Scope<'_>, name: &str, arguments: &str) -> Result<View, ToolError> {
    let mut arguments = object(arguments)?;
    let offset = match arguments.shift_remove("offset") {
        Some(offset) => (offset.to_string().trim_matches('"').parse::<usize>())
            .map_err(|_| ToolError("offset must be a whole number, 0 or more".to_owned()))?,
        None => 0,
    };
    let arguments = &Value::Object(arguments).to_string();
    let list = |scope: Scope<'_>, selection: Selection<'_>| {
        view::records(&scope, name, selection, Page { offset, limit: usize::MAX })
    };
    let of = |signal| Selection { signal: Some(signal), ..Selection::default() };
    Ok(match name {
        "changes" => {
            let from = changes_scope(whole, &parse(arguments)?)?.at.unwrap_or(TimeRange::ALL.from);
            list(
                Scope { period: TimeRange { from, ..TimeRange::ALL }, ..whole },
                Selection::default(),
            )
        }
        "log_patterns" | "span_patterns" | "service_edges" => {
            let signal = if name == "log_patterns" { Signal::Logs } else { Signal::Traces };
            let args: PatternArgs = parse(arguments)?;
            let scope = resolve::scope(whole, &args.filter, signal)?;
            let template =
                given(&args.template).map(|name| resolve::template(&scope, name)).transpose()?;
            list(scope, Selection { template, ..of(signal) })
        }
        "trace" => {
            let TraceArgs { id, filter } = parse(arguments)?;
            let trace = Some(resolve::trace(whole.index, &id)?);
            list(
                resolve::scope(whole, &filter, Signal::Traces)?,
                Selection { trace, ..Selection::default() },
            )
        }
        "metrics" => {
            let QueryArgs { filter, query } = parse(arguments)?;
            view::samples(&resolve::scope(whole, &filter, Signal::Metrics)?, given(&query), offset)
        }
        "events" => {
            let QueryArgs { filter, query } = parse(arguments)?;
            let selection = Selection { contains: given(&query), ..of(Signal::Events) };
            list(resolve::scope(whole, &filter, Signal::Events)?, selection)
        }
        _ => return Err(no_such_tool(name)),
    })
}
