//! Content from outside, made fit to show a model.

use mcpl_proto::Content;
use prose_routing::defang;
use serde::{Deserialize, Serialize};

/// Content from the user's side.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Plain text.
    Text(String),
    /// A picture, with its `data` in base64.
    Image {
        /// Such as `image/png`.
        media_type: String,
        /// The content, encoded as its type says.
        data: String,
    },
}

/// A server's blocks as parts. What a model cannot take is named in words.
pub(crate) fn parts(content: Vec<Content>) -> Vec<Part> {
    let named =
        |kind: &str, uri: Option<String>| Part::Text(format!("({kind}: {})", uri.as_deref().unwrap_or("not shown")));
    let part = |block| match block {
        Content::Text { text } => Part::Text(text),
        Content::Image { data: Some(data), mime_type, .. } => {
            Part::Image { media_type: mime_type.unwrap_or_default(), data }
        }
        Content::Image { uri, .. } => named("image", uri),
        Content::Audio { uri, .. } => named("audio", uri),
        Content::Resource { uri, .. } => named("resource", Some(uri)),
        Content::Unknown(_) => {
            block.as_text().map_or_else(|| named("attachment", None), |text| Part::Text(text.into()))
        }
    };
    content.into_iter().map(part).collect()
}

/// The text of some parts, a line apart.
pub(crate) fn text_of(parts: &[Part]) -> String {
    let texts = parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(text.as_str()),
        Part::Image { .. } => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

/// One text under the host's `header`, unable to pose as a notice, and then the images.
pub(crate) fn shown(header: Option<String>, parts: &[Part]) -> Vec<Part> {
    let shown = header.map_or_else(String::new, |header| header + "\n") + &defang(&text_of(parts));
    let images = parts.iter().filter(|part| matches!(part, Part::Image { .. })).cloned();
    [Part::Text(shown)].into_iter().chain(images).collect()
}

/// `[tag key="value" …]`, leaving out absent values.
pub(crate) fn header<'a>(tag: &str, fields: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> String {
    let mut header = format!("[{tag}");
    for (key, value) in fields {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            let bounded = &value[..value.floor_char_boundary(channel_registry::MAX_ID_BYTES)];
            header += &format!(" {key}={}", prose_routing::quote(bounded));
        }
    }
    header + "]"
}
