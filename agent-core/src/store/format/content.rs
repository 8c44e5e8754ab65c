//! Text, images and responses as they are stored. An image's data is a blob.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Block, Entry, Opaque};
use crate::types::Part;

#[derive(Serialize, Deserialize)]
pub(super) enum StoredPart<'a> {
    #[serde(rename = "text")]
    Text(Cow<'a, str>),
    #[serde(rename = "image")]
    Image { media_type: Cow<'a, str>, blob: usize },
}

#[derive(Serialize, Deserialize)]
pub(super) enum StoredEntry<'a> {
    #[serde(rename = "user")]
    User(Vec<StoredPart<'a>>),
    #[serde(rename = "assistant")]
    Assistant(Vec<StoredBlock<'a>>),
    #[serde(rename = "tool_result")]
    ToolResult { call_id: Cow<'a, str>, content: Vec<StoredPart<'a>>, is_error: bool },
}

/// JSON from a model stays text, exactly as it was written.
#[derive(Serialize, Deserialize)]
pub(super) enum StoredBlock<'a> {
    #[serde(rename = "text")]
    Text(Cow<'a, str>),
    #[serde(rename = "call")]
    Call { id: Cow<'a, str>, name: Cow<'a, str>, arguments: Cow<'a, str>, attached: Option<StoredOpaque<'a>> },
    #[serde(rename = "reasoning")]
    Reasoning(StoredOpaque<'a>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredOpaque<'a> {
    format: Cow<'a, str>,
    data: Cow<'a, str>,
}

pub(super) fn store_parts<'a>(parts: &'a [Part], blobs: &mut Vec<Arc<str>>) -> Vec<StoredPart<'a>> {
    let store = |part: &'a Part| match part {
        Part::Text(text) => StoredPart::Text(text.into()),
        Part::Image { media_type, data } => {
            blobs.push(data.as_str().into());
            StoredPart::Image { media_type: media_type.into(), blob: blobs.len() - 1 }
        }
    };
    parts.iter().map(store).collect()
}

/// An image whose blob is missing becomes a note, and the rest of the row is still of use.
pub(super) fn read_parts(parts: Vec<StoredPart<'_>>, blobs: &[Arc<str>]) -> Vec<Part> {
    let read = |part| match part {
        StoredPart::Text(text) => Part::Text(text.into_owned()),
        StoredPart::Image { media_type, blob } => match blobs.get(blob).filter(|data| !data.is_empty()) {
            Some(data) => Part::Image { media_type: media_type.into_owned(), data: data.to_string() },
            None => Part::Text("(image: not shown)".into()),
        },
    };
    parts.into_iter().map(read).collect()
}

impl<'a> StoredEntry<'a> {
    pub fn new(entry: &'a Entry, blobs: &mut Vec<Arc<str>>) -> Self {
        match entry {
            Entry::User(parts) => Self::User(store_parts(parts, blobs)),
            Entry::Assistant(blocks) => Self::Assistant(blocks.iter().map(StoredBlock::new).collect()),
            Entry::ToolResult { call_id, content, is_error } => {
                Self::ToolResult { call_id: call_id.into(), content: store_parts(content, blobs), is_error: *is_error }
            }
        }
    }

    pub fn read(self, blobs: &[Arc<str>]) -> Result<Entry, String> {
        Ok(match self {
            Self::User(parts) => Entry::User(read_parts(parts, blobs)),
            Self::Assistant(blocks) => {
                Entry::Assistant(blocks.into_iter().map(StoredBlock::read).collect::<Result<_, _>>()?)
            }
            Self::ToolResult { call_id, content, is_error } => {
                Entry::ToolResult { call_id: call_id.into_owned(), content: read_parts(content, blobs), is_error }
            }
        })
    }
}

impl<'a> StoredBlock<'a> {
    fn new(block: &'a Block) -> Self {
        match block {
            Block::Text(text) => Self::Text(text.into()),
            Block::Call { id, name, arguments, attached } => Self::Call {
                id: id.into(),
                name: name.into(),
                arguments: arguments.get().into(),
                attached: attached.as_ref().map(StoredOpaque::new),
            },
            Block::Reasoning(opaque) => Self::Reasoning(StoredOpaque::new(opaque)),
        }
    }

    fn read(self) -> Result<Block, String> {
        Ok(match self {
            Self::Text(text) => Block::Text(text.into_owned()),
            Self::Call { id, name, arguments, attached } => Block::Call {
                id: id.into_owned(),
                name: name.into_owned(),
                arguments: super::from_json(&arguments)?,
                attached: attached.map(StoredOpaque::read).transpose()?,
            },
            Self::Reasoning(opaque) => Block::Reasoning(opaque.read()?),
        })
    }
}

impl<'a> StoredOpaque<'a> {
    fn new(opaque: &'a Opaque) -> Self {
        Self { format: opaque.format.as_str().into(), data: opaque.data.get().into() }
    }

    fn read(self) -> Result<Opaque, String> {
        Ok(Opaque { format: self.format.into_owned(), data: super::from_json(&self.data)? })
    }
}
