//! Chat completions: a response's reasoning, which goes back under the names that it came with.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Reasoning {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning_content: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reasoning_details: Vec<Value>,
    /// Mistral's, which is a part of the content and no member of the message.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub thinking: String,
}

impl Reasoning {
    /// OpenRouter streams an entry in pieces, and a signature holds only for the whole of its text.
    pub fn add_detail(&mut self, piece: Value) {
        let entry = self.reasoning_details.last_mut().filter(|entry| continues(entry, &piece));
        match (entry, piece) {
            (Some(Value::Object(entry)), Value::Object(piece)) => {
                for (key, value) in piece.into_iter().filter(|(_, value)| is_set(value)) {
                    match (key.as_str(), entry.get_mut(&key), value) {
                        ("text" | "summary", Some(Value::String(text)), Value::String(more)) => text.push_str(&more),
                        (_, _, value) => drop(entry.insert(key, value)),
                    }
                }
            }
            (_, piece) => self.reasoning_details.push(piece),
        }
    }

    /// Claude rejects thinking that was never signed.
    pub fn drop_unsigned(&mut self) {
        self.reasoning_details.retain(|entry| {
            let is_claudes = entry["format"].as_str().is_some_and(|format| format.starts_with("anthropic"));
            !is_claudes || entry["type"] != "reasoning.text" || is_set(&entry["signature"])
        });
    }
}

fn continues(entry: &Value, piece: &Value) -> bool {
    let is_streamed = matches!(piece["type"].as_str(), Some("reasoning.text" | "reasoning.summary"));
    let differs = |key: &str| is_set(&entry[key]) && is_set(&piece[key]) && entry[key] != piece[key];
    let follows_the_signature = is_set(&entry["signature"]) && is_set(&piece["text"]);
    is_streamed
        && entry["type"] == piece["type"]
        && !["index", "id", "signature"].into_iter().any(differs)
        && !follows_the_signature
}

fn is_set(value: &Value) -> bool {
    !value.is_null() && value != ""
}
