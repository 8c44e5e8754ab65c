//! Content from outside, made fit to show a model.

use mcpl_proto::{Content, ContentView};
use prose_routing::{defang_message, one_line, quote};
use serde::{Deserialize, Serialize};

use super::{Header, hex_digest};

/// In characters, of an attachment's name or type.
const MAX_NAME: usize = 200;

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

/// A server's blocks as parts, in their order. What a model cannot or may not take is named in words.
pub(crate) fn parts(content: Vec<Content>) -> Vec<Part> {
    let part = |block: &Content| match block.view() {
        ContentView::Text(text) => Part::Text(text.into()),
        ContentView::Image { data, mime_type } => {
            Part::Image { media_type: mime_type.unwrap_or_default().into(), data: data.into() }
        }
        ContentView::Attachment { kind, uri, mime_type, details } => {
            // The id lets the agent tell one such file from another, and gives nothing of it away.
            let withheld = details.disposition.map(|_| format!("id {:.8}, withheld by its server", hex_digest(block)));
            let facts = [
                details.name.map(|name| quote(&format!("{name:.MAX_NAME$}"))),
                mime_type.map(|mime_type| one_line(&format!("{mime_type:.MAX_NAME$}")).into_owned()),
                details.size_bytes.map(|size| format!("{size} bytes")),
                Some(withheld.or(uri.map(Into::into)).unwrap_or_else(|| "not shown".into())),
            ];
            Part::Text(format!("({kind}: {})", facts.into_iter().flatten().collect::<Vec<_>>().join(", ")))
        }
    };
    content.iter().map(part).collect()
}

/// The text of some parts, a line apart.
pub(crate) fn text_of(parts: &[Part]) -> String {
    let texts = parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(text.as_str()),
        Part::Image { .. } => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

/// Outside content under the host's header, unable to pose as a notice. Texts that adjoin become one.
pub(crate) fn shown(header: &Header<'_>, parts: &[Part]) -> Vec<Part> {
    let is_text = |part: &Part| matches!(part, Part::Text(_));
    let mut shown: Vec<Part> = Vec::new();
    for run in parts.chunk_by(|one, next| is_text(one) && is_text(next)) {
        match run {
            [image @ Part::Image { .. }] => shown.push(image.clone()),
            texts => shown.push(Part::Text(defang_message(&text_of(texts)).into())),
        }
    }
    match shown.first_mut() {
        Some(Part::Text(words)) => *words = format!("{header}\n{words}"),
        _ => shown.insert(0, Part::Text(format!("{header}\n"))),
    }
    shown
}
