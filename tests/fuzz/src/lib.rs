//! Turns a fuzzer's bytes into text that gets past the first check of a parser, so that no corpus is needed.

use arbitrary::{Result, Unstructured};

/// The bytes as they are, except that `0xFF`, which is never in UTF-8, and the byte after it stand for a word.
pub fn spell(bytes: &[u8], words: &[&str]) -> Vec<u8> {
    let mut spelt = Vec::new();
    let mut bytes = bytes.iter();
    while let Some(&byte) = bytes.next() {
        match (byte == 0xFF).then(|| bytes.next()).flatten() {
            Some(&index) => spelt.extend(words[usize::from(index) % words.len()].bytes()),
            None => spelt.push(byte),
        }
    }
    spelt
}

/// As [`spell`], for what takes only UTF-8.
pub fn spell_text(bytes: &[u8], words: &[&str]) -> String {
    String::from_utf8_lossy(&spell(bytes, words)).into_owned()
}

/// The template with one of `values` for each `@`, or now and then any string. A value may be a template itself.
pub fn fill(input: &mut Unstructured, template: &str, values: &[&str]) -> Result<String> {
    let mut text = template.to_owned();
    for _ in 0..64 {
        let Some(at) = text.find('@') else { break };
        let value = match input.ratio(15, 16)? {
            true => (*input.choose(values)?).to_owned(),
            false => serde_json::Value::from(input.arbitrary::<&str>()?).to_string(),
        };
        text.replace_range(at..=at, &value);
    }
    Ok(text.replace('@', "null"))
}

/// The text in fragments of about the given lengths, and then the rest.
pub fn split<'a>(mut text: &'a str, lengths: &[u8]) -> Vec<&'a str> {
    let mut fragments = Vec::new();
    for &length in lengths {
        let (fragment, rest) = text.split_at(text.floor_char_boundary(length.into()));
        fragments.push(fragment);
        text = rest;
    }
    fragments.push(text);
    fragments
}
