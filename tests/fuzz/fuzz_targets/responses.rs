//! Any Responses API events give blocks of one kind each, calls with unique ids before their arguments, and one end.
#![no_main]

use agent_core::model;

mod provider;

const EVENTS: &[&str] = &[
    r#"{"type":"response.output_item.added","output_index":@,"item":{"type":"message"}}"#,
    r#"{"type":"response.output_item.added","output_index":@,"item":{"type":"function_call","call_id":@,"name":@}}"#,
    r#"{"type":"response.output_item.added","output_index":@,"item":{"type":"reasoning"}}"#,
    r#"{"type":"response.output_text.delta","output_index":@,"delta":@}"#,
    r#"{"type":"response.refusal.delta","output_index":@,"delta":@}"#,
    r#"{"type":"response.function_call_arguments.delta","output_index":@,"delta":@}"#,
    r#"{"type":"response.function_call_arguments.done","output_index":@,"arguments":@}"#,
    r#"{"type":"response.output_item.done","output_index":@,"item":{"type":"message","phase":@,"content":[{"text":@}]}}"#,
    r#"{"type":"response.output_item.done","output_index":@,"item":{"type":"function_call","id":@,"arguments":@}}"#,
    r#"{"type":"response.output_item.done","output_index":@,"item":{"type":"reasoning","encrypted_content":@}}"#,
    r#"{"type":"response.output_item.done","output_index":@,"item":@}"#,
    r#"{"type":"response.completed","response":{"output":[{"type":"function_call","call_id":@},@],"usage":@}}"#,
    r#"{"type":"response.incomplete","response":{"incomplete_details":{"reason":@},"usage":{"input_tokens":@}}}"#,
    r#"{"type":"response.failed","response":{"error":{"code":@,"message":@}}}"#,
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| provider::responses::check(bytes, EVENTS));
