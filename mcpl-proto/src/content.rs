//! The blocks that messages, events and tool results are made of.

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::from_raw;
use crate::lenient::{Lenient, strict};

/// The greatest size that JavaScript holds exactly. A greater one counts as absent.
const MAX_SIZE_BYTES: u64 = (1 << 53) - 1;

/// One block of content, as it was sent. [`Self::view`] gives what a model may see of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "Value", tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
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
        /// What else its server says of it.
        #[serde(flatten)]
        details: ContentDetails,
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
        /// What else its server says of it.
        #[serde(flatten)]
        details: ContentDetails,
    },
    /// A reference to a resource. MCP's resource links read as this too.
    Resource {
        /// Where it can be found.
        uri: String,
        /// The media type.
        #[serde(skip_serializing_if = "Option::is_none")]
        mime_type: Option<String>,
        /// What else its server says of it.
        #[serde(flatten)]
        details: ContentDetails,
    },
    /// Any other block, kept whole. MCP's embedded resources are among these.
    #[serde(untagged)]
    Unknown(Value),
}

/// A server's claims about a file. A claim that is not valid is absent, and the others still hold.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ContentDetails {
    /// A label, which is never a path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its size. MCP's `size` reads as this too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<u64>,
    /// The server's request to keep it from the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disposition: Option<Disposition>,
}

/// How far a server wants a file kept from the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Disposition {
    /// Neither its content nor its address may reach the model.
    Never,
    /// The model should see only that it exists.
    Ref,
}

/// What a model may see of a block. Every text in it is the server's, and of any length.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ContentView<'a> {
    /// A text block, or the text of an embedded resource.
    Text(&'a str),
    /// An image block, or an embedded resource that is an image.
    Image {
        /// The bytes, in base64.
        data: &'a str,
        /// The media type.
        mime_type: Option<&'a str>,
    },
    /// Anything else, and whatever has a [`Disposition`]. It can only be described.
    Attachment {
        /// `image`, `audio`, `resource`, or `attachment` for a block of an unknown type.
        kind: &'static str,
        /// Always `None` if there is a disposition, since an address can be a credential.
        uri: Option<&'a str>,
        /// The media type.
        mime_type: Option<&'a str>,
        /// Its name, size and disposition.
        details: ContentDetails,
    },
}

impl Content {
    /// A text block.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    /// The block's text, if its view is [`ContentView::Text`].
    pub fn as_text(&self) -> Option<&str> {
        match self.view() {
            ContentView::Text(text) => Some(text),
            _ => None,
        }
    }

    /// What a model may see of this block.
    pub fn view(&self) -> ContentView<'_> {
        match self {
            Self::Text { text } => ContentView::Text(text),
            Self::Image { data: Some(data), mime_type, details, .. } if details.disposition.is_none() => {
                ContentView::Image { data, mime_type: mime_type.as_deref() }
            }
            Self::Image { uri, mime_type, details, .. } => {
                attachment("image", uri.as_deref(), mime_type.as_deref(), details.clone())
            }
            Self::Audio { uri, mime_type, details, .. } => {
                attachment("audio", uri.as_deref(), mime_type.as_deref(), details.clone())
            }
            Self::Resource { uri, mime_type, details } => {
                attachment("resource", Some(uri), mime_type.as_deref(), details.clone())
            }
            Self::Unknown(block) if block["resource"].is_object() => view_embedded(block),
            Self::Unknown(block) => {
                attachment("attachment", None, block["mimeType"].as_str(), ContentDetails::of(block))
            }
        }
    }
}

fn attachment<'a>(
    kind: &'static str,
    uri: Option<&'a str>,
    mime_type: Option<&'a str>,
    details: ContentDetails,
) -> ContentView<'a> {
    ContentView::Attachment { kind, uri: uri.filter(|_| details.disposition.is_none()), mime_type, details }
}

fn view_embedded(block: &Value) -> ContentView<'_> {
    let resource = &block["resource"];
    let mime_type = resource["mimeType"].as_str();
    let details = ContentDetails::of(block).or(ContentDetails::of(resource));
    if details.disposition.is_none() {
        if let Some(text) = resource["text"].as_str() {
            return ContentView::Text(text);
        }
        if let Some(data) = resource["blob"].as_str()
            && mime_type.is_some_and(|mime_type| mime_type.starts_with("image/"))
        {
            return ContentView::Image { data, mime_type };
        }
    }
    attachment("resource", resource["uri"].as_str(), mime_type, details)
}

impl ContentDetails {
    fn of(block: &Value) -> Self {
        let size_bytes = block["sizeBytes"].as_u64().or(block["size"].as_u64());
        Self {
            name: block["name"].as_str().map(str::to_owned),
            size_bytes: size_bytes.filter(|size| *size <= MAX_SIZE_BYTES),
            disposition: Disposition::deserialize(&block["disposition"]).ok(),
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            name: self.name.or(other.name),
            size_bytes: self.size_bytes.or(other.size_bytes),
            disposition: self.disposition.or(other.disposition),
        }
    }
}

impl From<Value> for Content {
    fn from(mut block: Value) -> Self {
        let details = ContentDetails::of(&block);
        let kind = block["type"].as_str().unwrap_or_default().to_owned();
        let has_text = block["text"].is_string();
        let has_uri = block["uri"].is_string();
        let mut take = |member: &str| match block.get_mut(member)?.take() {
            Value::String(text) => Some(text),
            _ => None,
        };
        match kind.as_str() {
            "text" if has_text => Self::text(take("text").unwrap_or_default()),
            "image" => Self::Image { data: take("data"), mime_type: take("mimeType"), uri: take("uri"), details },
            "audio" => Self::Audio { data: take("data"), mime_type: take("mimeType"), uri: take("uri"), details },
            "resource" | "resource_link" if has_uri => {
                Self::Resource { uri: take("uri").unwrap_or_default(), mime_type: take("mimeType"), details }
            }
            _ => Self::Unknown(block),
        }
    }
}

impl Lenient for Content {
    fn read(raw: &RawValue) -> Option<Self> {
        /// Nearly every block, read without building a `Value` first.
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
