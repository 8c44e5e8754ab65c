//! Any Messages API events give blocks of one kind each, calls with unique ids before their arguments, and one end.
#![no_main]

use agent_core::model;

mod provider;

const EVENTS: &[&str] = &[
    r#"{"type":"message_start","message":{"usage":{"input_tokens":@,"cache_read_input_tokens":@}}}"#,
    r#"{"type":"content_block_start","index":@,"content_block":{"type":"text","text":@}}"#,
    r#"{"type":"content_block_start","index":@,"content_block":{"type":"tool_use","id":@,"name":@,"input":@}}"#,
    r#"{"type":"content_block_start","index":@,"content_block":{"type":"thinking","signature":@}}"#,
    r#"{"type":"content_block_start","index":@,"content_block":{"type":"redacted_thinking","data":@}}"#,
    r#"{"type":"content_block_delta","index":@,"delta":{"type":"text_delta","text":@}}"#,
    r#"{"type":"content_block_delta","index":@,"delta":{"type":"input_json_delta","partial_json":@}}"#,
    r#"{"type":"content_block_delta","index":@,"delta":{"type":"thinking_delta","thinking":@}}"#,
    r#"{"type":"content_block_delta","index":@,"delta":{"type":"signature_delta","signature":@}}"#,
    r#"{"type":"content_block_stop","index":@}"#,
    r#"{"type":"message_delta","delta":{"stop_reason":@},"usage":{"output_tokens":@}}"#,
    r#"{"type":"message_stop"}"#,
    r#"{"type":"error","error":{"type":@,"code":@,"message":@}}"#,
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| provider::anthropic::check(bytes, EVENTS));
