//! The meaning of the reserved `chat:` tags.

use std::collections::BTreeSet;

/// The tags together with those that they imply. A message that is addressed is never also ambient.
pub fn tag_closure<T: Into<String>>(tags: impl IntoIterator<Item = T>) -> BTreeSet<String> {
    let mut tags: BTreeSet<String> = tags.into_iter().map(Into::into).collect();
    for (tag, implied) in IMPLICATIONS {
        if tags.contains(tag) {
            tags.insert(implied.to_owned());
        }
    }
    if tags.contains("chat:addressed") {
        tags.remove("chat:ambient");
    }
    tags
}

const IMPLICATIONS: [(&str, &str); 4] = [
    ("chat:mention", "chat:addressed"),
    ("chat:reply", "chat:addressed"),
    ("chat:dm", "chat:addressed"),
    ("chat:dm", "chat:private"),
];
