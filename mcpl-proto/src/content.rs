//! The blocks that messages, events and tool results are made of.

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::from_raw;
use crate::lenient::{Lenient, strict};

/// One block of content.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Content {
    /// Plain text.
    Text {
        /// The words.
        text: String,
    },
    /// An image, as base64 `data` or by `uri`.
    Image {
        /// The bytes, in base64.
        #[serde(skip_serializing_if = "Option::is_none")]
        data: Option<String>,
        /// The media type.
        #[serde(skip_serializing_if = "Option::is_none")]
        mime_type: Option<String>,
        /// Where it can be found.
        #[serde(skip_serializing_if = "Option::is_none")]
        uri: Option<String>,
    },
    /// A sound, as base64 `data` or by `uri`.
    Audio {
        /// The bytes, in base64.
        #[serde(skip_serializing_if = "Option::is_none")]
        data: Option<String>,
        /// The media type.
        #[serde(skip_serializing_if = "Option::is_none")]
        mime_type: Option<String>,
        /// Where it can be found.
        #[serde(skip_serializing_if = "Option::is_none")]
        uri: Option<String>,
    },
    /// A reference to a resource. MCP's resource links read as this too.
    #[serde(alias = "resource_link")]
    Resource {
        /// Where it can be found.
        uri: String,
    },
    /// Any other block, kept whole. MCP's embedded resources are among these.
    #[serde(untagged)]
    Unknown(Value),
}

impl Content {
    /// A text block.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    /// The block's text, if it is a text block or an embedded text resource.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text } => Some(text),
            Self::Unknown(block) => block.pointer("/resource/text")?.as_str(),
            _ => None,
        }
    }
}

impl Lenient for Content {
    fn read(raw: &RawValue) -> Option<Self> {
        /// Nearly every block, read without the buffer that a tagged enum fills first.
        #[derive(Deserialize)]
        struct Text<'a> {
            r#type: &'a str,
            text: String,
        }
        match from_raw::<Text>(raw) {
            Some(Text { r#type: "text", text }) => Some(Self::Text { text }),
            _ if raw.get().starts_with('"') => strict::<String>(raw).map(Self::text),
            _ => strict(raw),
        }
    }
}
