//! What the backends' searches have in common.

use super::{Recall, Recalled};

/// The runs of letters and digits in a text. An accent that is a character of its own stays with its letter.
pub(super) fn words_in(text: &str) -> impl Iterator<Item = &str> {
    let is_in_word = |character: char| character.is_alphanumeric() || ('\u{300}'..='\u{36f}').contains(&character);
    text.split(move |character| !is_in_word(character)).filter(|word| !word.is_empty())
}

/// Joins what each audience gave for one search, in the order that the search asks for.
pub(super) fn merge(mut found: Vec<Recalled>, what: &Recall, limit: u32) -> Vec<Recalled> {
    found.sort_unstable_by_key(|item| item.number);
    found.dedup_by_key(|item| item.number);
    if matches!(what, Recall::Before(..)) {
        found.reverse();
    }
    found.truncate(limit as usize);
    found
}
