//! The tools with views off: plain pages of records, the baseline that views are measured against.

use super::resolve::{self, given};
use super::{Filter, Query, QueryArgs, Telemetry, TraceArgs, changes_scope};
use crate::ToolError;
use cairn_analysis::view::{self, Page, Scope, Selection, View};
use cairn_core::facts::Signal;
use cairn_core::time::TimeRange;

pub fn page(tools: &Telemetry, query: &Query, offset: usize) -> Result<View, ToolError> {
    let whole = tools.whole();
    let list = |scope: Scope<'_>, selection: Selection<'_>| {
        view::records(&scope, query.tool().into(), selection, Page { offset, limit: usize::MAX })
    };
    let of = |signal| Selection { signal: Some(signal), ..Selection::default() };
    let of_template = |signal, filter: &Filter, template: Option<&str>| {
        let scope = resolve::scope(whole, filter, signal)?;
        let template = template.map(|name| resolve::template(&scope, name)).transpose()?;
        Ok::<_, ToolError>(list(scope, Selection { template, ..of(signal) }))
    };
    Ok(match query {
        Query::Changes(args) => {
            let from = changes_scope(whole, args)?.at.unwrap_or(TimeRange::ALL.from);
            let period = TimeRange { from, ..TimeRange::ALL };
            list(Scope { period, ..whole }, Selection::default())
        }
        Query::LogPatterns(args) => of_template(Signal::Logs, &args.filter, given(&args.template))?,
        Query::SpanPatterns(args) => {
            of_template(Signal::Traces, &args.filter, given(&args.template))?
        }
        Query::ServiceEdges(filter) => of_template(Signal::Traces, filter, None)?,
        Query::Trace(TraceArgs { id, filter }) => {
            let trace = Some(resolve::trace(whole.index, id)?);
            let scope = resolve::scope(whole, filter, Signal::Traces)?;
            list(scope, Selection { trace, ..Selection::default() })
        }
        Query::Metrics(QueryArgs { filter, query }) => {
            view::samples(&resolve::scope(whole, filter, Signal::Metrics)?, given(query), offset)
        }
        Query::Events(QueryArgs { filter, query }) => {
            let selection = Selection { contains: given(query), ..of(Signal::Events) };
            list(resolve::scope(whole, filter, Signal::Events)?, selection)
        }
        _ => super::view_of(tools, query)?,
    })
}
