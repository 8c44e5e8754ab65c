//! Request bodies and headers.

use agent_core::model::{Block, Entry, Event, Model, Prompt, ToolDefinition};
use agent_core::provider::{self, AnthropicSettings, CacheTtl, ProviderConfig, Thinking};
use serde_json::{Value, json};

use crate::responses::chat;
use crate::server::Format::{self, Anthropic, OpenAi};
use crate::server::{KEY, Server, call, messages, parse, raw, reasoning, respond, result, said, unmarked, user};

pub const SCHEMA: &str = r#"{"type":"object","properties":{"z":{},"a":{}}}"#;

pub fn prompt(system: &str) -> Prompt {
    let tool =
        |name: &str, eager| ToolDefinition { name: name.into(), description: "d".into(), schema: raw(SCHEMA), eager };
    Prompt { system: system.into(), tools: vec![tool("say", true), tool("look", false)], max_tokens: Some(100) }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[tokio::test]
async fn an_anthropic_request_holds_its_settings_and_nothing_more() {
    let server = Server::start().await;
    let betas = vec!["one".into(), "two".into()];
    let settings = AnthropicSettings { thinking: Thinking::Adaptive, betas, ..AnthropicSettings::default() };
    let mut conversation =
        provider::Anthropic::with_settings(server.config(), settings).unwrap().open(&prompt("Be brief."));
    conversation.push(&user("hi"));
    let body = server.sent(&mut *conversation).await;
    let cache = json!({"type": "ephemeral", "ttl": "1h"});
    let expected = json!({
        "model": "m", "max_tokens": 100, "stream": true, "thinking": {"type": "adaptive"},
        "tools": [
            {"name": "say", "description": "d", "input_schema": parse(SCHEMA), "eager_input_streaming": true},
            {"name": "look", "description": "d", "input_schema": parse(SCHEMA)},
        ],
        "system": [{"type": "text", "text": "Be brief.", "cache_control": cache}],
        "messages": [{"role": "user", "content": [{"type": "text", "text": "hi", "cache_control": cache}]}],
    });
    assert_eq!(parse(&body), expected);
    assert!(body.contains(SCHEMA));
    let head = &server.state.lock().unwrap().head;
    let key = format!("x-api-key: {KEY}");
    for line in ["POST /v1/messages HTTP/1.1", &key, "anthropic-version: 2023-06-01", "anthropic-beta: one,two"] {
        assert!(head.lines().any(|sent| sent == line), "{line} in {head}");
    }
}

#[tokio::test]
async fn cache_markers_follow_the_settings() {
    let server = Server::start().await;
    let model = Anthropic.model(ProviderConfig { cache_ttl: CacheTtl::FiveMinutes, ..server.config() });
    let body = parse(&server.sent(&mut *model.open(&prompt(" "))).await);
    assert_eq!((body.get("system"), body["tools"][0].get("cache_control")), (None, None));
    assert_eq!(body["tools"][1]["cache_control"]["ttl"], "5m");
    let model = Anthropic.model(ProviderConfig { prompt_caching: false, ..server.config() });
    assert!(!server.sent(&mut *model.open(&prompt("s"))).await.contains("cache_control"));
}

#[tokio::test]
async fn a_chat_request_holds_its_settings_and_nothing_more() {
    let server = Server::start().await;
    for (model, limit) in [("olmo", "max_tokens"), ("gpt-oss", "max_tokens"), ("o3", "max_completion_tokens")] {
        let base_url = format!("{}/v1/?version=2", server.url);
        let config = ProviderConfig { model: model.into(), base_url, max_tokens: 50, ..server.config() };
        let mut conversation = OpenAi.model(config).open(&prompt("Be brief."));
        conversation.push(&user("hi"));
        let body = server.sent(&mut *conversation).await;
        let tool = |name| json!({"type": "function", "function": {"name": name, "description": "d", "parameters": parse(SCHEMA)}});
        let expected = json!({
            "model": model, limit: 50, "stream": true, "stream_options": {"include_usage": true},
            "tools": [tool("say"), tool("look")],
            "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}],
        });
        assert_eq!(parse(&body), expected);
        assert!(body.contains(SCHEMA));
        let head = &server.state.lock().unwrap().head;
        assert!(head.starts_with("POST /v1/chat/completions?version=2 "));
        assert!(head.contains(&format!("authorization: Bearer {KEY}\r\n")));
    }
}

#[tokio::test]
async fn user_entries_merge_and_nothing_blank_is_sent() {
    let thought = Entry::Assistant(vec![reasoning("anthropic", "{}")]);
    let history = [user("a"), user("\n"), said(" "), thought, user("b"), said("c"), user("")];
    let expected = json!([
        {"role": "user", "content": [text("a"), text("b")]},
        {"role": "assistant", "content": [text("c")]},
        {"role": "user", "content": [text("[no new message]")]},
    ]);
    assert_eq!(messages(Anthropic, &history).await, expected);
    assert_eq!(messages(OpenAi, &history).await[0], json!({"role": "user", "content": "a\n\nb"}));
}

#[tokio::test]
async fn no_request_ends_with_the_assistant() {
    for format in Format::ALL {
        let sent = messages(format, &[user("a"), said("b")]).await;
        assert_eq!(sent[2]["role"], "user", "{format:?}");
    }
}

#[tokio::test]
async fn every_call_gets_one_result_ahead_of_other_content() {
    let calls = Entry::Assistant(vec![call("a", "f", "{}"), call("b", "f", "{}")]);
    let history = [user("go"), calls, user("meanwhile"), result("b", ""), result("b", "stray")];
    let expected = json!([
        {"type": "tool_result", "tool_use_id": "a", "is_error": true,
         "content": [text("[no result was recorded; the outcome is unknown]")]},
        {"type": "tool_result", "tool_use_id": "b", "is_error": false, "content": [text("[no output]")]},
        text("meanwhile"), text("[result of an earlier tool call]"), text("stray"),
    ]);
    assert_eq!(messages(Anthropic, &history).await[2]["content"], expected);
}

#[tokio::test]
async fn foreign_ids_names_and_reasoning_are_made_valid() {
    let long = "x".repeat(41);
    let history = [
        user("go"),
        Entry::Assistant(vec![
            reasoning("other", "{}"),
            call("f:0", "a.b é", r#"{"k":"\ud800"}"#),
            call("a", "", "{}"),
        ]),
        result("f:0", "1"),
        result("a", "2"),
        Entry::Assistant(vec![call("a", "f", "{}"), call(&long, "f", "{}")]),
        result("a", "3"),
        result(&long, "4"),
    ];
    let sent = messages(Anthropic, &history).await;
    let used = |id, name| json!({"type": "tool_use", "id": id, "name": name, "input": {}});
    assert_eq!(sent[1]["content"], json!([used("call_1", "a_b__"), used("a", "unnamed")]));
    assert_eq!(sent[3]["content"], json!([used("call_2", "f"), used("call_3", "f")]));
    assert_eq!(sent[4]["content"][0]["tool_use_id"], "call_2");
    let sent = messages(OpenAi, &history).await;
    let used = |id, name| json!({"type": "function", "id": id, "function": {"name": name, "arguments": "{}"}});
    let calls = [used("call_1", "a_b__"), used("a", "unnamed")];
    assert_eq!(sent[1], json!({"role": "assistant", "content": null, "tool_calls": calls}));
    assert_eq!(sent[6], json!({"role": "tool", "tool_call_id": "call_3", "content": "4"}));
}

#[tokio::test]
async fn thinking_goes_back_in_place_but_never_ends_a_message() {
    let thinking = r#"{"type":"thinking","thinking":"","signature":"s"}"#;
    let blocks = vec![reasoning("anthropic", thinking), Block::Text("t".into()), reasoning("anthropic", thinking)];
    let history = [user("a"), Entry::Assistant(blocks), user("b")];
    assert_eq!(messages(Anthropic, &history).await[1]["content"], json!([parse(thinking), text("t")]));
    assert_eq!(messages(OpenAi, &history).await[1], json!({"role": "assistant", "content": "t"}));
}

#[tokio::test]
async fn chat_reasoning_goes_back_unchanged_to_the_host_that_sent_it() {
    let server = Server::start().await;
    let delta =
        r#"{"reasoning_details":[{"a":2,"z":1}],"tool_calls":[{"function":{"name":"f"},"extra_content":{"s":1}}]}"#;
    server.stream([chat(&[delta], "stop").as_bytes()]);
    let mut conversation = server.open(OpenAi);
    let mut opaque = respond(&mut *conversation).await.into_iter().filter_map(|event| match event {
        Ok(Event::Opaque { opaque, .. }) => Some(opaque),
        _ => None,
    });
    let call = Block::Call { id: "a".into(), name: "f".into(), arguments: raw("{}"), attached: opaque.next() };
    let entry = Entry::Assistant(vec![call, Block::Reasoning(opaque.next().unwrap())]);
    let base_url = server.url.replace("127.0.0.1", "localhost");
    let elsewhere = OpenAi.model(ProviderConfig { base_url, ..server.config() }).open(&Prompt::default());
    for (mut conversation, is_sender) in [(conversation, true), (elsewhere, false)] {
        conversation.push(&entry);
        let body = server.sent(&mut *conversation).await;
        assert!(body.contains("tool_calls"));
        assert_eq!(body.contains(r#""reasoning_details":[{"a":2,"z":1}]"#), is_sender);
        assert_eq!(body.contains(r#""extra_content":{"s":1}"#), is_sender);
    }
}

#[tokio::test]
async fn each_request_extends_the_last_and_a_replay_gives_the_same_bytes() {
    let arguments = r#"{"z":1,"a":2}"#;
    let rounds = [
        vec![user("a")],
        vec![],
        vec![Entry::Assistant(vec![call("x", "f", arguments)]), result("x", "1"), user("b")],
        vec![said("c")],
        vec![said("d"), user("e")],
    ];
    for format in Format::ALL {
        let server = Server::start().await;
        let (mut conversation, mut last) = (server.open(format), String::new());
        for round in &rounds {
            round.iter().for_each(|entry| conversation.push(entry));
            let _still_holds_the_body = conversation.respond();
            let body = unmarked(&server.sent(&mut *conversation).await);
            assert!(body.starts_with(last.strip_suffix("]}").unwrap_or_default()), "{body}");
            last = body;
        }
        assert!(last.replace('\\', "").contains(arguments));
        let mut replay = server.open(format);
        rounds.iter().flatten().for_each(|entry| replay.push(entry));
        assert_eq!(unmarked(&server.sent(&mut *replay).await), last);
    }
}

#[tokio::test]
async fn what_arrives_after_a_failed_attempt_joins_the_same_message() {
    let server = Server::start().await;
    let mut conversation = server.open(Anthropic);
    conversation.push(&user("a"));
    server.sent(&mut *conversation).await;
    conversation.push(&user("b"));
    let body = parse(&unmarked(&server.sent(&mut *conversation).await));
    assert_eq!(body["messages"], json!([{"role": "user", "content": [text("a"), text("b")]}]));
}
