//! Chat completions: a response's `content`, which is a string, or from Mistral a list of typed parts.

use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::provider::decode::Fragment;

#[derive(Default)]
pub(super) struct Content {
    pub text: Fragment,
    pub thinking: String,
}

#[derive(Deserialize)]
struct Part {
    r#type: Option<String>,
    text: Option<Fragment>,
    thinking: Option<Content>,
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Asking for bytes lets a string hold half of a surrogate pair, and still admits a list.
        deserializer.deserialize_bytes(StringOrList)
    }
}

struct StringOrList;

impl<'de> Visitor<'de> for StringOrList {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of parts")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Content, E> {
        Ok(Content { text: Fragment(bytes.to_vec()), thinking: String::new() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Content, A::Error> {
        let mut content = Content::default();
        while let Some(part) = parts.next_element::<Part>()? {
            match part.r#type.as_deref() {
                Some("text") | None => content.text.0.extend(part.text.unwrap_or_default().0),
                Some("thinking") => {
                    content.thinking += &String::from_utf8_lossy(&part.thinking.unwrap_or_default().text.0);
                }
                Some(_) => {}
            }
        }
        Ok(content)
    }
}
