//! A server's tool, made fit for a model request. Providers reject a whole request over one bad schema.

use mcpl_proto::Tool;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

const MAX_DESCRIPTION_CHARS: usize = 8000;
const MAX_SCHEMA_BYTES: usize = 64 << 10;
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

/// The description and schema to show. A schema that cannot be sent is quoted in the description instead, so that the
/// tool can still be called.
pub(super) fn fit(tool: &Tool) -> (String, Box<RawValue>) {
    let mut description = bounded(&tool.description);
    let written = tool.input_schema.get();
    let members = (written.len() <= MAX_SCHEMA_BYTES).then(|| mcpl_proto::read_json::<Map<_, _>>(written).ok());
    let schema = match (members.flatten().filter(is_sendable), written.strip_prefix('{')) {
        (Some(members), _) if members.contains_key("type") => written.to_owned(),
        (Some(members), Some(rest)) if !members.is_empty() => format!(r#"{{"type":"object",{rest}"#),
        (sendable, members) => {
            if sendable.is_none() && members.is_some() {
                description += &format!("\nIts arguments: {}", bounded(written));
            }
            r#"{"type":"object","properties":{}}"#.to_owned()
        }
    };
    (description, RawValue::from_string(schema).unwrap_or_default())
}

fn bounded(text: &str) -> String {
    let cut = text.char_indices().nth(MAX_DESCRIPTION_CHARS);
    cut.map_or_else(|| text.to_owned(), |(end, _)| format!("{}… (cut by the host)", &text[..end]))
}

/// Providers ask more of the root than JSON Schema does.
fn is_sendable(root: &Map<String, Value>) -> bool {
    let is_plain = |name: &String| {
        (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    root.get("type").is_none_or(|kind| kind == "object")
        && !["anyOf", "oneOf", "allOf", "enum", "not"].iter().any(|keyword| root.contains_key(*keyword))
        && root.get("properties").and_then(Value::as_object).is_none_or(|properties| properties.keys().all(is_plain))
        && root.iter().all(is_well_formed)
}

fn is_schema(schema: &Value) -> bool {
    schema.is_boolean() || schema.as_object().is_some_and(|members| members.iter().all(is_well_formed))
}

/// Whether a common keyword has the shape that JSON Schema 2020-12 gives it.
fn is_well_formed((keyword, value): (&String, &Value)) -> bool {
    let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
    let is_list_of = |test: &dyn Fn(&Value) -> bool| value.as_array().is_some_and(|list| list.iter().all(test));
    match keyword.as_str() {
        "type" => is_type(value) || is_list_of(&is_type),
        "properties" | "patternProperties" | "$defs" | "definitions" => {
            value.as_object().is_some_and(|schemas| schemas.values().all(is_schema))
        }
        "items" | "additionalProperties" | "propertyNames" | "not" | "if" | "then" | "else" => is_schema(value),
        "anyOf" | "oneOf" | "allOf" | "prefixItems" => value.get(0).is_some() && is_list_of(&is_schema),
        "required" => is_list_of(&Value::is_string),
        "enum" | "examples" => value.is_array(),
        "description" | "title" | "pattern" | "format" | "$ref" => value.is_string(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => value.is_number(),
        "minLength" | "maxLength" | "minItems" | "maxItems" => value.is_u64(),
        _ => true,
    }
}
