//! The private response decoders of `agent-core`, and what must hold for each.

use std::collections::{HashMap, HashSet};

use arbitrary::{Result, Unstructured};

use self::decode::{Decoder, Output};
use crate::model::Event;

#[path = "../../../../agent-core/src/provider/decode.rs"]
mod decode;
#[path = "../../../../agent-core/src/provider/failure.rs"]
mod failure;
#[path = "../../../../agent-core/src/provider/ids.rs"]
mod ids;

#[path = "../../../../agent-core/src/provider/anthropic"]
pub mod anthropic {
    mod response;
    mod thinking;

    const FORMAT: &str = "anthropic";

    pub fn check(bytes: &[u8], events: &[&str]) {
        for thinking_text_is_speech in [false, true] {
            super::check(response::Response::new(thinking_text_is_speech), bytes, events).ok();
        }
    }
}

#[path = "../../../../agent-core/src/provider/openai"]
pub mod openai {
    mod calls;
    mod content;
    mod reasoning;
    mod response;

    pub fn check(bytes: &[u8], events: &[&str]) {
        super::check(response::Response::new("openai".into()), bytes, events).ok();
    }
}

#[path = "../../../../agent-core/src/provider/responses"]
pub mod responses {
    mod response;

    pub fn check(bytes: &[u8], events: &[&str]) {
        super::check(response::Response::new("openai-responses".into()), bytes, events).ok();
    }
}

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "null", "0", "1", "-1", "18446744073709551615", r#""""#, r#""a""#, r#""b""#, r#""call_1""#, r#""{""#, r#""}""#,
    r#""\"""#, r#""\\""#, r#""x\ud83d""#, r#""\ude00y""#, r#""\ude00\ud83d""#, "{}", r#"{"k":@}"#, "[@]", r#""stop""#,
    r#""length""#, r#""error""#, r#""tool_use""#, r#""max_tokens""#,
];

/// Drives the decoder as the HTTP reader does: up to the first failure or `Finished`.
fn check(mut decoder: impl Decoder, bytes: &[u8], templates: &[&str]) -> Result<()> {
    let (mut input, mut out, mut events) = (Unstructured::new(bytes), Output::default(), Vec::new());
    while !matches!(events.last(), Some(Event::Finished { .. })) {
        if input.is_empty() {
            decoder.end(&mut out);
            events.extend(out.events.drain(..));
            break;
        }
        let name = *input.choose(&["message", "message", "ping", "content_block_delta", "error"])?;
        let data = match templates.get(input.int_in_range(0..=templates.len())?) {
            Some(template) => fuzz::fill(&mut input, template, VALUES)?,
            None => input.arbitrary()?,
        };
        if decoder.event(name, &data, &mut out).is_err() {
            break;
        }
        events.extend(out.events.drain(..));
    }

    let (mut kinds, mut ids) = (HashMap::new(), HashSet::new());
    for (at, event) in events.iter().enumerate() {
        match event {
            Event::Text { block, text } => assert!(*kinds.entry(block).or_insert("text") == "text" && !text.is_empty()),
            Event::CallStarted { block, id, .. } => {
                assert!(kinds.insert(block, "call").is_none() && ids.insert(id) && (1..=64).contains(&id.len()));
                assert!(id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)));
            }
            Event::Arguments { block, fragment } => assert!(kinds[block] == "call" && !fragment.is_empty()),
            Event::Opaque { block, .. } => assert!(matches!(kinds.get(block), None | Some(&"call"))),
            Event::Finished { .. } => assert_eq!(at + 1, events.len()),
        }
    }
    Ok(())
}
