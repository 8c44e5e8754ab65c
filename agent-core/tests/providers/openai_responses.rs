//! OpenAI's Responses API.

use agent_core::model::{Block, Entry, Model, Prompt};
use agent_core::provider::{Effort, OpenAiResponses, ProviderConfig, ResponsesSettings};
use serde_json::{Value, json};

use crate::images::{image, png};
use crate::requests::{SCHEMA, prompt};
use crate::responses::{DONE, check, named, unnamed};
use crate::server::Format::Responses;
use crate::server::{KEY, Server, call, messages, parse, result, said, user};

const COMPLETED: &str = r#"{"type":"response.completed","response":{}}"#;
const HI: &str = r#"{"type":"response.output_text.delta","output_index":0,"delta":"hi"}"#;
const REASONING: &str = r#"{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"whole"}"#;
const MESSAGE: &str = r#"{"type":"message","id":"msg_1","role":"assistant","status":"completed","phase":"commentary",
    "content":[{"type":"output_text","text":"Hi","annotations":[],"logprobs":[]}]}"#;
const CALL: &str = r#"{"type":"function_call","id":"fc_1","call_id":"a","name":"f","arguments":"{\"k\":1}"}"#;

fn item_event(step: &str, index: usize, item: &str) -> String {
    json!({"type": format!("response.output_item.{step}"), "output_index": index, "item": parse(item)}).to_string()
}

fn whole_items(items: &[&str]) -> String {
    let events = items.iter().enumerate().map(|(index, item)| named(&[&item_event("done", index, item)]));
    events.collect::<String>() + &named(&[COMPLETED])
}

#[tokio::test]
async fn a_request_holds_its_settings_and_nothing_more() {
    let server = Server::start().await;
    let config = ProviderConfig { effort: Some(Effort::XHigh), ..server.config_for("gpt-5.4") };
    let settings = ResponsesSettings { service_tier: Some("flex".into()), reasoning_context: None };
    let model = OpenAiResponses::with_settings(config, settings).unwrap();
    let request = server.request(&model, &prompt("Be brief."), &[user("hi")]).await;
    let tool = |name| json!({"type": "function", "name": name, "description": "d", "parameters": parse(SCHEMA), "strict": false});
    let expected = json!({
        "model": "gpt-5.4", "max_output_tokens": 100, "store": false, "stream": true, "service_tier": "flex",
        "reasoning": {"effort": "xhigh"}, "include": ["reasoning.encrypted_content"], "instructions": "Be brief.",
        "prompt_cache_key": request["prompt_cache_key"].as_str().unwrap(), "tools": [tool("say"), tool("look")],
        "input": [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "hi"}]}],
    });
    assert_eq!(request, expected);
    assert!(server.has_sent_header("POST /responses HTTP/1.1"));
    assert!(server.has_sent_header(&format!("authorization: Bearer {KEY}")));
    let older = server.request(&*Responses.model(server.config_for("gpt-4.1")), &prompt("Other."), &[]).await;
    assert_eq!((older.get("include"), older.get("reasoning")), (None, None));
    assert_ne!(older["prompt_cache_key"], request["prompt_cache_key"]);
}

#[tokio::test]
async fn items_stream_as_they_are_written() {
    let events = [
        r#"{"type":"response.created","response":{"output":7}}"#,
        &item_event("added", 0, &REASONING.replace("whole", "part")),
        &item_event("done", 0, REASONING),
        &item_event("added", 1, r#"{"type":"message"}"#),
        r#"{"type":"response.output_text.delta","output_index":1,"delta":"Hi"}"#,
        &item_event("done", 1, MESSAGE),
        &item_event("added", 2, r#"{"type":"function_call","call_id":"a","name":"f","arguments":""}"#),
        r#"{"type":"response.function_call_arguments.delta","output_index":2,"delta":"{\"k\""}"#,
        r#"{"type":"response.function_call_arguments.delta","output_index":2,"delta":":1}"}"#,
        r#"{"type":"response.function_call_arguments.done","output_index":2,"arguments":"{\"k\":1}"}"#,
        &item_event("done", 2, CALL),
        &item_event("done", 3, r#"{"type":"novel","name":7}"#),
        &json!({"type": "response.completed", "response": {"output": [parse(CALL)], "usage": {"input_tokens": 9,
            "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 3}}}})
        .to_string(),
    ];
    let expected = [
        &format!("0 opaque {}", parse(REASONING)),
        "1 text Hi",
        r#"2 opaque {"id":"msg_1","phase":"commentary","type":"message"}"#,
        "3 call a f",
        r#"3 arguments {"k""#,
        "3 arguments :1}",
        r#"3 opaque {"id":"fc_1","type":"function_call"}"#,
        "Complete 9/4/3/2",
    ];
    check(Responses, &named(&events), &expected).await;
}

#[tokio::test]
async fn a_server_may_send_a_call_whole_at_any_of_three_points() {
    let added = item_event("added", 0, r#"{"type":"function_call","call_id":"a","name":"f"}"#);
    let arguments = r#"{"type":"response.function_call_arguments.done","arguments":"{\"k\":1}"}"#;
    let at_the_end = json!({"type": "response.completed", "response": {"output": [parse(CALL)]}}).to_string();
    let start = ["0 call a f", r#"0 arguments {"k":1}"#];
    check(Responses, &unnamed(&[&added, arguments, COMPLETED]), &[start[0], start[1], DONE]).await;
    let expected = [start[0], start[1], r#"0 opaque {"id":"fc_1","type":"function_call"}"#, DONE];
    check(Responses, &whole_items(&[CALL]), &expected).await;
    check(Responses, &unnamed(&[&at_the_end]), &expected).await;
}

#[tokio::test]
async fn each_ending_has_its_meaning() {
    let incomplete =
        |reason| json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": reason}}});
    let failed = |code| json!({"type": "response.failed", "response": {"error": {"code": code, "message": "no"}}});
    for (last, expected) in [
        (incomplete("max_output_tokens"), "Truncated 0/0/0/0"),
        (incomplete("content_filter"), "Refused 0/0/0/0"),
        (incomplete("novel"), r#"Other("novel") 0/0/0/0"#),
        (failed("server_error"), "Transient"),
        (failed("rate_limit_exceeded"), "Overloaded"),
        (failed("context_length_exceeded"), "TooLong"),
        (failed("invalid_prompt"), "Rejected"),
        (failed("invalid_base64_image"), "Rejected"),
        (json!({"type": "error", "code": null, "message": "no"}), "Transient"),
        (json!({"type": "error", "error": {"type": "x", "code": "insufficient_quota"}}), "Permanent"),
        (json!({"type": "response.in_progress"}), "Transient"),
    ] {
        check(Responses, &named(&[HI, &last.to_string()]), &["0 text hi", expected]).await;
    }
    check(Responses, &named(&[r#"{"type":"response.refusal.delta"}"#, COMPLETED]), &["Refused 0/0/0/0"]).await;
}

#[tokio::test]
async fn output_goes_back_as_it_came_and_ids_only_with_their_reasoning() {
    let server = Server::start().await;
    let model = Responses.model(server.config());
    let replayed = async |model: &dyn Model, blocks: &[Block]| {
        let mut request =
            server.request(model, &Prompt::default(), &[user("go"), Entry::Assistant(blocks.into())]).await;
        let items = request["input"].as_array_mut().unwrap();
        items.pop();
        Vec::from_iter(items.drain(1..))
    };
    let blocks = server.stored(&*model, &whole_items(&[REASONING, MESSAGE, CALL])).await;
    assert_eq!(replayed(&*model, &blocks).await, [REASONING, MESSAGE, CALL].map(parse));

    let plain_call = json!({"type": "function_call", "call_id": "a", "name": "f", "arguments": r#"{"k":1}"#});
    let mut plain = json!({"type": "message", "role": "assistant", "content": "Hi"});
    let base_url = server.url.replace("127.0.0.1", "localhost");
    let elsewhere = Responses.model(ProviderConfig { base_url, ..server.config() });
    assert_eq!(replayed(&*elsewhere, &blocks).await, [plain.clone(), plain_call.clone()]);

    plain["phase"] = "commentary".into();
    let unstored = r#"{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":null}"#;
    let blocks = server.stored(&*model, &whole_items(&[unstored, MESSAGE, CALL, REASONING])).await;
    assert_eq!(replayed(&*model, &blocks).await, [plain, plain_call]);
}

#[tokio::test]
async fn a_result_is_a_string_unless_it_holds_an_image() {
    let data = png(1, 33);
    let failed = Entry::ToolResult { call_id: "b".into(), content: vec![image(&data)], is_error: true };
    let calls = Entry::Assistant(vec![call("a", "f", "{}"), call("b", "f", "{}")]);
    let sent = messages(Responses, &[user("go"), calls, result("a", "1"), failed]).await;
    assert_eq!(sent[3], json!({"type": "function_call_output", "call_id": "a", "output": "1"}));
    let picture =
        json!({"type": "input_image", "detail": "auto", "image_url": format!("data:image/png;base64,{data}")});
    assert_eq!(sent[4]["output"], json!([{"type": "input_text", "text": "[error]"}, picture]));
}

#[tokio::test]
async fn newer_models_get_a_breakpoint_at_each_shared_place() {
    let server = Server::start().await;
    for (model, expected) in [("gpt-6.1-sol", vec!["done", "two", "three"]), ("gpt-5.5", vec![])] {
        let mut conversation = Responses.model(server.config_for(model)).open(&Prompt::default());
        let calls = Entry::Assistant(vec![call("a", "f", "{}")]);
        for entry in [user("one"), calls, result("a", "done"), said("reply"), user("two")] {
            conversation.push(&entry);
            conversation.mark_shared();
        }
        conversation.push(&user("three"));
        let request = parse(&server.sent(&mut *conversation).await);
        let items = request["input"].as_array().unwrap().iter();
        let parts = items.filter_map(|item| item["content"].as_array().or(item["output"].as_array())).flatten();
        let is_marked = |part: &&Value| part["prompt_cache_breakpoint"] == json!({"mode": "explicit"});
        assert_eq!(Vec::from_iter(parts.filter(is_marked).map(|part| &part["text"])), expected, "{model}");
    }
}
