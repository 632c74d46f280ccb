//! Tool schemas from argument types, and arguments from what a model wrote.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::ToolError;
use cairn_core::text;
use cairn_session::ToolSpec;

/// A tool whose schema is that of `Args`, cut to the plain subset that every server accepts.
pub fn spec<Args: JsonSchema>(name: &str, description: &str) -> ToolSpec {
    let mut parameters = schema::<Args>();
    if let Some(root) = parameters.as_object_mut() {
        root.shift_remove("description");
        root.entry("properties").or_insert(json!({}));
    }
    ToolSpec { name: name.to_owned(), description: description.to_owned(), parameters }
}

fn schema<Args: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<Args>().to_value();
    simplify(&mut schema);
    schema
}

fn simplify(schema: &mut Value) {
    let Some(node) = schema.as_object_mut() else { return };
    node.retain(|key, _| {
        matches!(&**key, "type" | "description" | "properties" | "items" | "required" | "enum")
    });
    if let Some(Value::Array(types)) = node.get("type") {
        node["type"] = types.iter().find(|kind| *kind != "null").cloned().unwrap_or_default();
    }
    if let Some(Value::Array(choices)) = node.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::Object(properties)) = node.get_mut("properties") {
        properties.values_mut().for_each(simplify);
    }
    node.get_mut("items").map(simplify);
}

/// The arguments of a call as a JSON object without its nulls. No text at all means no arguments.
pub fn object(arguments: &str) -> Result<Map<String, Value>, ToolError> {
    if arguments.trim().is_empty() {
        return Ok(Map::new());
    }
    let mut object: Map<String, Value> = serde_json::from_str(arguments).map_err(|error| {
        let got = text::one_line(arguments, 80);
        ToolError(format!("the arguments are not a JSON object ({error}): {got}. Write them like {{\"name\": \"value\"}}"))
    })?;
    object.retain(|_, value| !value.is_null());
    Ok(object)
}

/// Typed arguments. Slips with only one reading, such as a number in quotes, are forgiven; a name
/// that the tool does not know is an error, because ignoring a filter would answer another question.
pub fn parse<Args: JsonSchema + DeserializeOwned>(arguments: &str) -> Result<Args, ToolError> {
    let schema = schema::<Args>();
    let known: Vec<&str> = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(Map::keys)
        .map(String::as_str)
        .collect();
    let expected = if known.is_empty() { "no arguments".to_owned() } else { known.join(", ") };
    let object = object(arguments)?;
    if let Some(unknown) = object.keys().find(|key| !known.contains(&key.as_str())) {
        return Err(ToolError(format!(
            "unknown argument {:?}. This tool takes {expected}",
            text::one_line(unknown, 40)
        )));
    }
    serde_json::from_value(coerce(Value::Object(object), &schema)).map_err(|error| {
        ToolError(format!(
            "wrong arguments: {}. This tool takes {expected}",
            text::one_line(&error.to_string(), 200)
        ))
    })
}

fn coerce(value: Value, schema: &Value) -> Value {
    match (schema["type"].as_str(), value) {
        (Some("object"), Value::Object(fields)) => {
            let field = |(key, value): (String, Value)| {
                let value = coerce(value, &schema["properties"][&key]);
                (key, value)
            };
            fields.into_iter().filter(|(_, value)| !value.is_null()).map(field).collect()
        }
        (Some("array"), Value::Array(items)) => {
            items.into_iter().map(|item| coerce(item, &schema["items"])).collect()
        }
        (Some("array"), Value::String(text)) => match serde_json::from_str(&text) {
            Ok(items @ Value::Array(_)) => coerce(items, schema),
            _ if text.trim().is_empty() => json!([]),
            _ => coerce(json!([text]), schema),
        },
        (Some("array"), single) => coerce(json!([single]), schema),
        (Some("object"), Value::String(text)) => {
            match (serde_json::from_str(&text), schema["required"].as_array()) {
                (Ok(fields @ Value::Object(_)), _) => coerce(fields, schema),
                (_, Some(required)) if required.len() == 1 => {
                    json!({ required[0].as_str().unwrap_or_default(): text })
                }
                _ => Value::String(text),
            }
        }
        (Some("integer" | "number" | "boolean"), Value::String(text)) => {
            serde_json::from_str(&text).unwrap_or(Value::String(text))
        }
        (Some("string"), Value::Number(number)) => number.to_string().into(),
        (Some("string"), Value::String(text)) if schema["enum"].is_array() => {
            text.trim().to_lowercase().into()
        }
        (Some("string"), Value::Object(fields)) if fields.len() == 1 => {
            fields.into_values().next().unwrap_or_default()
        }
        (_, value) => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{ConcludeArgs, NoteArgs, PlanArgs, RecallArgs};
    use cairn_session::{Confidence, StepStatus};

    #[test]
    fn slips_with_one_reading_are_forgiven() {
        assert_eq!(parse::<NoteArgs>(r#"{"text":"x","results":"r7"}"#).unwrap().results, ["r7"]);
        assert_eq!(
            parse::<RecallArgs>(r#"{"pointer":"r1","offset":"12","grep":null}"#).unwrap().offset,
            Some(12)
        );
        let plan =
            parse::<PlanArgs>(r#"{"steps":["look",{"text":"dig","status":"Completed"}]}"#).unwrap();
        assert_eq!((&*plan.steps[0].text, plan.steps[1].status), ("look", StepStatus::Done));
        let verdict = r#"{"symptom":"s","cause":"c","confidence":"Probable","suspects":[{"service":"db"}],"gaps":""}"#;
        let verdict = parse::<ConcludeArgs>(verdict).unwrap();
        assert_eq!(
            (verdict.confidence, verdict.suspects, verdict.gaps),
            (Confidence::Probable, vec!["db".into()], vec![])
        );
    }

    #[test]
    fn an_error_says_what_the_tool_takes() {
        let error = parse::<RecallArgs>(r#"{"id":"r1"}"#).unwrap_err().0;
        assert_eq!(error, r#"unknown argument "id". This tool takes pointer, offset, grep"#);
        assert!(parse::<RecallArgs>("{pointer").unwrap_err().0.contains("not a JSON object"));
    }
}
