//! Assertions about what an agent was told.

/// Asserts that `text` holds each of `parts`, in that order.
#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is missing or out of order in:\n{text}")).1;
    }
}

#[track_caller]
pub fn assert_omits(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}
