//! Any chat completion chunks give blocks of one kind each, calls with unique ids before their arguments, and one end.
#![no_main]

use agent_core::model;

mod provider;

const EVENTS: &[&str] = &[
    r#"{"choices":[{"delta":{"content":@,"refusal":@}}]}"#,
    r#"{"choices":[{"delta":{"reasoning":@,"reasoning_content":@,"reasoning_details":@}}]}"#,
    r#"{"choices":[{"delta":{"content":[{"type":"thinking","thinking":[{"text":@}]},{"type":@,"text":@}]}}]}"#,
    r#"{"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.text","index":@,"text":@,"signature":@}]}}]}"#,
    r#"{"choices":[{"delta":{"tool_calls":[{"index":@,"id":@,"function":{"name":@,"arguments":@}}]}}]}"#,
    r#"{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":@}},{"id":@,"extra_content":@}]}}]}"#,
    r#"{"choices":[{"delta":@,"finish_reason":@,"error":@}]}"#,
    r#"{"choices":@,"usage":{"prompt_tokens":@,"prompt_tokens_details":{"cached_tokens":@}}}"#,
    r#"{"error":{"type":@,"code":@,"message":@}}"#,
    "[DONE]",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| provider::openai::check(bytes, EVENTS));
