//! A tool's schema, derived from the type of its arguments.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// In the plain form that every provider takes: no references, and no `null` for what may be left out.
pub(super) fn of<T: JsonSchema>() -> Box<RawValue> {
    let mut settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(make_plain));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.remove("description");
    schema.ensure_object().entry("properties").or_insert_with(|| Value::Object(Default::default()));
    to_raw_value(&schema).unwrap_or_default()
}

fn make_plain(schema: &mut Schema) {
    schema.remove("format");
    schema.remove("default");
    for keyword in ["type", "enum"] {
        let Some(Value::Array(options)) = schema.get_mut(keyword) else { continue };
        options.retain(|option| !option.is_null() && (keyword == "enum" || option != "null"));
        if let ("type", [only]) = (keyword, &options[..]) {
            let only = only.clone();
            schema.insert(keyword.into(), only);
        }
    }
}
