//! The argument reader agrees with serde_json, however its input is split.
#![no_main]

use serde_json::{Map, Value};
use speculative_publish::{ArgsError, ArgsReader, PublishArgs};

#[rustfmt::skip]
const WORDS: &[&str] = &[
    r#"{"content":""#, r#""content":"#, r#""text":"#, r#""channelId":"#, r#""serverId":"#, r#""}"#, "null", "true",
    "false", "-0.1E+2", r"\ud83d", r"\ude00", r"\u00e9", "😀", "[[[[[[[[[[[[[[[[", "]]]]]]]]]]]]]]]]",
];

libfuzzer_sys::fuzz_target!(|input: ([u8; 4], &[u8])| {
    let json = fuzz::spell_text(input.1, WORDS);
    let (early, result) = read(&[&json]);
    assert_eq!(read(&fuzz::split(&json, &input.0)), (early, result.clone()));

    let is_invalid = result.as_ref().is_err_and(ArgsError::is_invalid_json);
    match serde_json::from_str(&json) {
        Ok(Value::Object(object)) => assert_eq!((result.ok(), is_invalid), (expected(&object), false)),
        // A call with no arguments has none to be wrong.
        _ if json.trim_ascii().is_empty() => {}
        // serde_json refuses lone surrogates and huge numbers, which the grammar allows.
        Err(error) if ["surrogate", "hex escape", "out of range"].iter().any(|why| error.to_string().contains(why)) => {
            assert!(is_invalid || serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok());
        }
        _ => assert!(is_invalid),
    }
});

fn read(fragments: &[&str]) -> (String, Result<PublishArgs, ArgsError>) {
    let mut reader = ArgsReader::new();
    (fragments.iter().map(|fragment| reader.push(fragment).to_owned()).collect(), reader.finish())
}

fn expected(object: &Map<String, Value>) -> Option<PublishArgs> {
    let field = |name| serde_json::from_value::<Option<String>>(object.get(name).cloned().unwrap_or_default()).ok();
    let text = field("content")?.or(field("text")?);
    Some(PublishArgs { channel_id: field("channelId")?, server_id: field("serverId")?, text })
}
