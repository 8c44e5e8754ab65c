//! Makes a tool's schema one that every provider takes. One that they reject would fail every request.
//!
//! Nothing is narrowed, since the tool checks its own arguments. Members keep their order, in which a model writes.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

/// Anything deeper is left as it is.
const MAX_DEPTH: usize = 32;
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

pub(super) fn fit_schema(schema: &RawValue) -> Box<RawValue> {
    let mut root = Object::parse(&fit_nested(schema, 0)).unwrap_or_default();
    let mut properties = root.object("properties");
    // The root must be a plain object, so it gets the properties of all its alternatives.
    for combinator in COMBINATORS {
        let alternatives = root.remove(combinator).and_then(|list| items(&list)).unwrap_or_default();
        for alternative in alternatives.iter().filter_map(|alternative| Object::parse(alternative)) {
            for (name, property) in alternative.object("properties").0 {
                let either = match properties.get(&name) {
                    Some(earlier) if earlier.get() != property.get() => any_of(&[earlier.to_owned(), property]),
                    _ => property,
                };
                properties.set(&name, either);
            }
        }
    }
    root.0.retain(|(keyword, _)| !matches!(keyword.as_str(), "enum" | "not"));
    root.set("type", raw(&"object"));
    root.set("properties", raw(&properties));
    raw(&root)
}

fn fit_nested(schema: &RawValue, depth: usize) -> Box<RawValue> {
    let Some(mut object) = Object::parse(schema).filter(|_| depth < MAX_DEPTH) else { return schema.to_owned() };
    let fit = |schema: &RawValue| fit_nested(schema, depth + 1);
    let fit_each = |list: &RawValue| Some(items(list)?.iter().map(|schema| fit(schema)).collect::<Vec<_>>());
    // Some generators write `null` for an empty list or map.
    object.0.retain(|(keyword, value)| value.get() != "null" || matches!(keyword.as_str(), "const" | "default"));
    for (keyword, value) in &mut object.0 {
        let fitted = match keyword.as_str() {
            "properties" | "patternProperties" | "$defs" | "definitions" => Object::parse(value).map(|mut named| {
                named.0.iter_mut().for_each(|(_, schema)| *schema = fit(schema));
                raw(&named)
            }),
            "allOf" | "anyOf" | "oneOf" | "prefixItems" => fit_each(value).map(|list| raw(&list)),
            // A list here is how older drafts wrote a tuple.
            "items" => Some(fit_each(value).map_or_else(|| fit(value), |list| any_of(&list))),
            "additionalProperties" | "contains" | "not" | "if" | "then" | "else" => Some(fit(value)),
            _ => None,
        };
        if let Some(fitted) = fitted {
            *value = fitted;
        }
    }
    let may_be_array = object.get("type").is_some_and(|types| types.get().contains(r#""array""#));
    if may_be_array && object.get("items").is_none() {
        object.set("items", raw(&json!({})));
    }
    raw(&object)
}

fn any_of(schemas: &[Box<RawValue>]) -> Box<RawValue> {
    let mut object = Object::default();
    if !schemas.is_empty() {
        object.set("anyOf", raw(&schemas));
    }
    raw(&object)
}

fn items(list: &RawValue) -> Option<Vec<Box<RawValue>>> {
    serde_json::from_str(list.get()).ok()
}

fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("JSON serialises")
}

/// A JSON object whose members keep their order.
#[derive(Default)]
struct Object(Vec<(String, Box<RawValue>)>);

impl Object {
    fn parse(json: &RawValue) -> Option<Self> {
        serde_json::from_str(json.get()).ok()
    }

    fn get(&self, key: &str) -> Option<&RawValue> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, value)| &**value)
    }

    /// Empty if the member is missing or no object.
    fn object(&self, key: &str) -> Self {
        self.get(key).and_then(Self::parse).unwrap_or_default()
    }

    fn set(&mut self, key: &str, value: Box<RawValue>) {
        match self.0.iter_mut().find(|(name, _)| name == key) {
            Some((_, old)) => *old = value,
            None => self.0.push((key.into(), value)),
        }
    }

    fn remove(&mut self, key: &str) -> Option<Box<RawValue>> {
        let place = self.0.iter().position(|(name, _)| name == key)?;
        Some(self.0.remove(place).1)
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder;

        impl<'de> Visitor<'de> for InOrder {
            type Value = Object;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
                let mut members = Vec::new();
                while let Some(member) = map.next_entry()? {
                    members.push(member);
                }
                Ok(Object(members))
            }
        }

        deserializer.deserialize_map(InOrder)
    }
}
