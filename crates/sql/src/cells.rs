//! The value of each column in each kind of row.

use rusqlite::types::Value;
use serde_json::{Map, Value as Json, json};

use crate::row::Row;
use crate::schema::Column;
use crate::{Run, time};
use cairn_core::entity::Entity;
use cairn_kube::{Event, Object};
use cairn_redact::MASK;
use cairn_telemetry::index::{Entry, Metric, Original};
use cairn_telemetry::record::{Level, Role};

impl Run {
    /// `text` is the row's own, where the column needs it.
    pub fn cell(&self, row: Row<'_>, column: Column, text: Option<&Original>) -> Value {
        let value = match (row, column) {
            (_, Column::Time) => row.time().map(time::write).map(Value::Text),
            (_, Column::Service) => self.service(row).map(Value::Text),
            (Row::Record(_), _) if column.needs_text() => {
                text.and_then(|text| self.of_text(text, column))
            }
            (Row::Record(entry), _) => self.of_record(entry, column),
            (Row::Point(_, point), Column::Value) => Some(Value::Real(point.1)),
            (Row::Point(metric, _), _) => self.of_series(metric, column),
            (Row::ClusterEvent(event), _) => self.of_event(event, column),
            (Row::Object(object), _) => self.of_object(object, column),
        };
        value.unwrap_or(Value::Null)
    }

    pub fn service(&self, row: Row<'_>) -> Option<String> {
        let index = &self.database.index;
        let owner = |entity: &Entity| Some(self.database.cluster.workload_of(entity)?.name);
        match row {
            Row::Record(entry) => Some(index.name(entry.service()).to_owned()),
            Row::Point(metric, _) => Some(index.name(metric.service).to_owned()),
            Row::ClusterEvent(event) => {
                owner(&event.object).or_else(|| Some(event.object.name.clone()))
            }
            Row::Object(object) => owner(&object.entity()),
        }
    }

    fn of_record(&self, entry: Entry<'_>, column: Column) -> Option<Value> {
        let (index, template) = (&self.database.index, entry.template());
        match column {
            Column::Namespace => plain(index.entity(entry.service()).namespace.as_deref()?),
            Column::Level if template.level == Level::Unknown => None,
            Column::Level => plain(format!("{:?}", template.level).to_uppercase()),
            Column::Template | Column::Name => plain(self.template_text(template)),
            Column::TemplateId => plain(template.id),
            Column::ErrorType => plain(entry.error_type()?),
            Column::TraceId => plain(entry.trace()?.name()),
            Column::Pointer => plain(entry.pointer()),
            Column::Parent => plain(entry.parent()?.pointer()),
            Column::Caller => {
                let caller = entry.parent()?.service();
                plain(Some(index.name(caller)).filter(|_| caller != entry.service())?)
            }
            Column::File => plain(index.file_of(entry)),
            Column::Weight => Some(Value::Real(entry.weight())),
            Column::Kind if entry.role() == Role::Unknown => None,
            Column::Kind => plain(format!("{:?}", entry.role()).to_lowercase()),
            Column::Status => plain(if entry.failed() { "error" } else { "ok" }),
            Column::Duration => Some(to_microsecond(entry.millis())),
            Column::SelfTime => Some(to_microsecond(entry.self_millis())),
            _ => None,
        }
    }

    fn of_text(&self, text: &Original, column: Column) -> Option<Value> {
        match column {
            Column::Message => plain(&text.message),
            Column::Stack => plain(Some(&text.detail).filter(|detail| !detail.is_empty())?),
            Column::Raw => plain(&text.raw),
            Column::Reason => plain(&text.fields.iter().find(|(name, _)| name == "reason")?.1),
            _ => plain(self.object(text.fields.iter().map(|(name, value)| (name, typed(value))))),
        }
    }

    fn of_series(&self, metric: &Metric, column: Column) -> Option<Value> {
        match column {
            Column::Namespace => {
                plain(self.database.index.entity(metric.service).namespace.as_deref()?)
            }
            Column::Name => plain(self.database.masker.mask(&metric.name)),
            Column::IsRate => Some(Value::Integer(metric.rate.into())),
            Column::Labels => {
                let labels = metric.labels.iter().map(|(name, value)| (name, json!(value)));
                self.masked(self.object(labels))
            }
            _ => None,
        }
    }

    fn of_event(&self, event: &Event, column: Column) -> Option<Value> {
        match column {
            Column::Namespace => plain(event.object.namespace.as_deref()?),
            Column::Level => plain(if event.warning { "WARN" } else { "INFO" }),
            Column::Reason => plain(self.database.masker.mask(&event.reason)),
            Column::Message => plain(self.database.masker.mask(&event.message)),
            Column::Fields => self.masked(
                json!({"object": event.object.to_string(), "count": event.count, "source": event.source}),
            ),
            Column::Weight => Some(Value::Real(1.0)),
            _ => None,
        }
    }

    fn of_object(&self, object: &Object, column: Column) -> Option<Value> {
        let whole = || serde_json::from_str::<Json>(object.json()).ok();
        match column {
            Column::Kind => plain(object.kind()),
            Column::Namespace => plain(object.namespace()?),
            Column::Name => plain(object.name()),
            Column::Status => plain(self.database.masker.mask(&object.status())),
            Column::Labels => self.masked(whole()?.pointer_mut("/metadata/labels")?.take()),
            Column::Json if object.kind() == "Secret" => self.masked(without_values(whole()?)),
            Column::Json => self.masked(whole()?),
            _ => None,
        }
    }

    fn masked(&self, mut document: Json) -> Option<Value> {
        self.database.masker.mask_json(&mut document);
        plain(document)
    }

    /// The readers join nested names with dots. A name is nested again if the query spells it as a
    /// path, so both `$.http.status` and `$."http.status"` find it.
    fn object<'f>(&self, members: impl Iterator<Item = (&'f String, Json)>) -> Json {
        let mut object = Map::new();
        for (name, value) in members {
            if name.contains('.') && self.sql.contains(&format!("$.{name}")) {
                nest(&mut object, name, value.clone());
            }
            object.entry(name.as_str()).or_insert(value);
        }
        object.into()
    }
}

fn nest(object: &mut Map<String, Json>, path: &str, value: Json) {
    match path.split_once('.') {
        None => drop(object.insert(path.to_owned(), value)),
        Some((first, rest)) => {
            if let Json::Object(inner) = object.entry(first).or_insert_with(|| json!({})) {
                nest(inner, rest, value);
            }
        }
    }
}

/// A number, where that loses nothing, so that `> 500` compares numbers.
fn typed(value: &str) -> Json {
    let is_exact = |number: &serde_json::Number| {
        let is_decimal = value.contains('.') && !value.contains(['e', 'E']);
        number.is_i64() || is_decimal
    };
    value.parse().ok().filter(is_exact).map_or_else(|| value.into(), Json::Number)
}

/// A Secret with its keys alone. An annotation may hold a copy of its data.
fn without_values(mut secret: Json) -> Json {
    for pointer in ["/data", "/stringData", "/metadata/annotations"] {
        let members = secret.pointer_mut(pointer).and_then(Json::as_object_mut);
        members.into_iter().flat_map(Map::values_mut).for_each(|value| *value = MASK.into());
    }
    secret
}

fn plain(value: impl ToString) -> Option<Value> {
    Some(Value::Text(value.to_string()))
}

/// The index keeps durations in single precision, which would show 0.1 as 0.10000000149.
fn to_microsecond(millis: f64) -> Value {
    Value::Real((millis * 1e3).round() / 1e3)
}
