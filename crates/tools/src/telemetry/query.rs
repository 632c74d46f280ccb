//! A call of a telemetry tool as a type. A name and JSON are parsed here, once, where they come in.

use strum::{Display, EnumDiscriminants, EnumString, IntoStaticStr, VariantNames};

use super::args::{
    ChangesArgs, DocumentsArgs, Filter, ObjectsArgs, PatternArgs, ProblemsArgs, QueryArgs,
    RecordsArgs, SqlArgs, TraceArgs,
};
use crate::ToolError;
use crate::host::NoArgs;
use crate::schema::{object, parse};
use cairn_core::text;

/// What is asked of the telemetry. [`Tool`] is the same list without the arguments.
#[derive(Debug, Clone, PartialEq, EnumDiscriminants)]
#[strum_discriminants(name(Tool), derive(Display, EnumString, IntoStaticStr, VariantNames))]
#[strum_discriminants(strum(serialize_all = "snake_case"))]
pub enum Query {
    Overview,
    Changes(ChangesArgs),
    LogPatterns(PatternArgs),
    SpanPatterns(PatternArgs),
    ServiceEdges(Filter),
    Trace(TraceArgs),
    Metrics(QueryArgs),
    Events(QueryArgs),
    Problems(ProblemsArgs),
    Objects(ObjectsArgs),
    Records(RecordsArgs),
    Documents(DocumentsArgs),
    Query(SqlArgs),
}

impl Query {
    pub fn parse(name: &str, arguments: &str) -> Result<Self, ToolError> {
        Ok(match Tool::named(name)? {
            Tool::Overview => parse::<NoArgs>(arguments).map(|_| Self::Overview)?,
            Tool::Changes => Self::Changes(parse(arguments)?),
            Tool::LogPatterns => Self::LogPatterns(parse(arguments)?),
            Tool::SpanPatterns => Self::SpanPatterns(parse(arguments)?),
            Tool::ServiceEdges => Self::ServiceEdges(parse(arguments)?),
            Tool::Trace => Self::Trace(parse(arguments)?),
            Tool::Metrics => Self::Metrics(parse(arguments)?),
            Tool::Events => Self::Events(parse(arguments)?),
            Tool::Problems => Self::Problems(parse(arguments)?),
            Tool::Objects => Self::Objects(parse(arguments)?),
            Tool::Documents => Self::Documents(parse(arguments)?),
            Tool::Query => Self::Query(parse(arguments)?),
            Tool::Records => Self::Records(parse(arguments)?),
        })
    }

    pub fn tool(&self) -> Tool {
        self.into()
    }

    /// The service and period asked about, for the tools that take them.
    pub fn filter(&self) -> Option<&Filter> {
        match self {
            Self::LogPatterns(PatternArgs { filter, .. })
            | Self::SpanPatterns(PatternArgs { filter, .. })
            | Self::ServiceEdges(filter)
            | Self::Trace(TraceArgs { filter, .. })
            | Self::Metrics(QueryArgs { filter, .. })
            | Self::Events(QueryArgs { filter, .. })
            | Self::Records(RecordsArgs { filter, .. }) => Some(filter),
            _ => None,
        }
    }
}

impl Tool {
    pub fn named(name: &str) -> Result<Self, ToolError> {
        name.parse().map_err(|_| {
            let (name, known) = (text::one_line(name, 40), Self::VARIANTS.join(", "));
            ToolError(format!("there is no telemetry tool {name:?}. There are {known}"))
        })
    }

    pub(super) fn needs_cluster(self) -> bool {
        matches!(self, Self::Problems | Self::Objects)
    }

    /// How the tool is described with views off, if it then gives raw records instead.
    pub(super) fn raw_description(self) -> Option<&'static str> {
        Some(match self {
            Self::Changes => "Raw records from a time on.",
            Self::LogPatterns => {
                "Raw logs. In every tool, from and to are UTC: 14:02:11 or RFC 3339."
            }
            Self::SpanPatterns | Self::ServiceEdges => "Raw spans.",
            Self::Trace => "The raw records of one trace.",
            Self::Metrics => "Raw metric points.",
            Self::Events => "Raw events.",
            _ => return None,
        })
    }
}

/// A query, and the form of its answer.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    pub query: Query,
    /// Asks for a page of raw records from this offset, in place of the view.
    pub raw_offset: Option<usize>,
}

impl Request {
    /// With `views` off, the tools that have a raw form take an `offset` too.
    pub fn parse(name: &str, arguments: &str, views: bool) -> Result<Self, ToolError> {
        if views || Tool::named(name)?.raw_description().is_none() {
            return Query::parse(name, arguments).map(Self::from);
        }
        let mut arguments = object(arguments)?;
        let offset = match arguments.shift_remove("offset") {
            Some(offset) => (offset.to_string().trim_matches('"').parse())
                .map_err(|_| ToolError("offset must be a whole number, 0 or more".to_owned()))?,
            None => 0,
        };
        let query = Query::parse(name, &serde_json::Value::Object(arguments).to_string())?;
        Ok(Self { query, raw_offset: Some(offset) })
    }
}

impl From<Query> for Request {
    fn from(query: Query) -> Self {
        Self { query, raw_offset: None }
    }
}
