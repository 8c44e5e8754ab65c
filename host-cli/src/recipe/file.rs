//! The text of a file that a person has edited.

use std::path::Path;

use anyhow::{Context, Result, ensure};

pub fn read(kind: &str, path: &Path) -> Result<String> {
    let file = path.display();
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {kind} {file}"))?;
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    let line = || line_at(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
    ensure!(!is_garbled, "{file}:{}: this is not UTF-8; save the file in that encoding", line());
    Ok(text.into_owned())
}

/// Reads a file of the working directory. A folder of that name, such as Python's `.env`, counts as absent.
pub fn read_if_present(name: &str) -> Result<Option<String>> {
    let path = Path::new(name);
    (path.exists() && !path.is_dir()).then(|| read("the file", path)).transpose()
}

/// A lone carriage return ends a line too, as it does in the JSON parser's errors.
pub fn line_at(text: &str, offset: usize) -> usize {
    let ends = text.match_indices(['\n', '\r']).take_while(|&(at, _)| at < offset);
    1 + ends.filter(|&(at, _)| !text[at..].starts_with("\r\n")).count()
}
