//! Where the servers that copy chat completions depart from it.

use agent_core::model::{Entry, ErrorKind, Model, Prompt};
use agent_core::provider::{Effort, OpenAiCompatible, ProviderConfig};
use serde_json::{Value, json};

use crate::responses::{DONE, chat, check, unnamed};
use crate::server::Format::OpenAi;
use crate::server::{Server, call, respond, result, user};

/// The assistant's message, after the model has read `deltas` and been sent them again.
async fn replayed(server: &Server, model: &dyn Model, deltas: &[Value]) -> Value {
    let deltas = Vec::from_iter(deltas.iter().map(Value::to_string));
    let blocks = server.stored(model, &chat(&Vec::from_iter(deltas.iter().map(String::as_str)), "stop")).await;
    server.request(model, &Prompt::default(), &[user("go"), Entry::Assistant(blocks)]).await["messages"][1].take()
}

#[tokio::test]
async fn effort_goes_under_each_servers_name_for_it() {
    let server = Server::start().await;
    let config = |model, effort| ProviderConfig { effort: Some(effort), ..server.config_for(model) };
    for (model, member, expected) in [
        (OpenAiCompatible::new(config("gemini-3-pro", Effort::Low)), "reasoning_effort", json!("low")),
        (OpenAiCompatible::new(config("deepseek-v4-pro", Effort::Max)), "reasoning_effort", json!("max")),
        (OpenAiCompatible::new(config("deepseek-v4-pro", Effort::None)), "thinking", json!({"type": "disabled"})),
        (OpenAiCompatible::openrouter(config("x/deepseek-v4", Effort::None)), "reasoning", json!({"effort": "none"})),
    ] {
        assert_eq!(server.request(&model.unwrap(), &Prompt::default(), &[]).await[member], expected);
    }
}

#[tokio::test]
async fn openrouters_reasoning_goes_back_as_whole_signed_entries() {
    let server = Server::start().await;
    let model = OpenAiCompatible::openrouter(server.config_for("anthropic/claude-opus-5.6")).unwrap();
    let text = |index, text, signature| json!({"type": "reasoning.text", "format": "anthropic-claude-v1", "index": index, "text": text, "signature": signature});
    let summary = |index, text| json!({"type": "reasoning.summary", "index": index, "summary": text});
    let encrypted = |data| json!({"type": "reasoning.encrypted", "index": 0, "data": data});
    let pieces = [
        text(0, "Let", ""),
        text(0, " me see.", ""),
        text(0, "", "one"),
        text(0, "Again.", "two"),
        text(1, "Never signed.", ""),
        summary(0, "In "),
        summary(0, "short."),
        summary(1, "Next."),
        encrypted("a"),
        encrypted("b"),
    ];
    let mut deltas = Vec::from_iter(pieces.map(|piece| json!({"reasoning_details": [piece]})));
    deltas.push(json!({"content": "Hello."}));
    let expected = json!([
        text(0, "Let me see.", "one"),
        text(0, "Again.", "two"),
        summary(0, "In short."),
        summary(1, "Next."),
        encrypted("a"),
        encrypted("b"),
    ]);
    assert_eq!(replayed(&server, &model, &deltas).await["reasoning_details"], expected);
}

#[tokio::test]
async fn an_error_shows_its_cause_wherever_that_is() {
    let server = Server::start().await;
    let cause = json!({"error": {"message": "prompt is too long"}});
    let routed =
        |raw: Value| json!({"error": {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}});
    for body in
        [routed(cause.to_string().into()), routed(cause.clone()), routed("prompt is too long".into()), json!([cause])]
    {
        server.answer(400, "", &body.to_string());
        let error = respond(&mut *server.open(OpenAi)).await.remove(0).unwrap_err();
        assert!(error.kind == ErrorKind::TooLong && error.message.ends_with("prompt is too long)"), "{error}");
    }
}

#[tokio::test]
async fn mistrals_thinking_is_not_speech_and_goes_back_in_the_content() {
    let server = Server::start().await;
    let text = |text| json!({"type": "text", "text": text});
    let thinking = |words| json!({"type": "thinking", "thinking": [text(words)]});
    let deltas = [
        json!({"content": [thinking("Let me")]}),
        json!({"content": [thinking(" see."), text("Hel"), {"type": "reference", "reference_ids": [1]}]}),
        json!({"content": "lo."}),
    ];
    let expected = json!({"role": "assistant", "content": [thinking("Let me see."), text("Hello.")]});
    assert_eq!(replayed(&server, &*OpenAi.model(server.config()), &deltas).await, expected);
}

#[tokio::test]
async fn arguments_may_come_as_an_object() {
    let delta = r#"{"tool_calls":[{"id":"a","function":{"name":"f","arguments":{"z":1,"a":2}}}]}"#;
    check(OpenAi, &chat(&[delta], "tool_calls"), &["0 call a f", r#"0 arguments {"z":1,"a":2}"#, DONE]).await;
}

#[tokio::test]
async fn usage_counts_geminis_thinking_and_deepseeks_cache() {
    let usage = r#"{"prompt_tokens":9,"completion_tokens":2,"total_tokens":111,"prompt_cache_hit_tokens":4}"#;
    let last = format!(r#"{{"choices":[{{"finish_reason":"stop"}}],"usage":{usage}}}"#);
    check(OpenAi, &unnamed(&[&last]), &["Complete 9/4/0/102"]).await;
}

#[tokio::test]
async fn another_models_calls_get_what_this_model_insists_on() {
    let server = Server::start().await;
    let calls = Entry::Assistant(vec![call("toolu_1", "f", "{}"), call("abcDEF123", "f", "{}")]);
    let history = [user("go"), calls, result("toolu_1", "1"), result("abcDEF123", "2"), user("more"), user("and more")];
    let sent = async |model| {
        let model = OpenAi.model(server.config_for(model));
        server.request(&*model, &Prompt::default(), &history).await["messages"].take()
    };
    assert_eq!(sent("deepseek-v4-pro").await[1]["reasoning_content"], " ");

    let gemini = sent("gemini-3-pro").await;
    let signature = |place: usize| &gemini[1]["tool_calls"][place]["extra_content"]["google"]["thought_signature"];
    assert_eq!((signature(0).as_str(), signature(1).as_str()), (Some("skip_thought_signature_validator"), None));

    let mistral = sent("devstral-latest").await;
    let roles = Vec::from_iter(mistral.as_array().unwrap().iter().map(|message| &message["role"]));
    assert_eq!(roles, ["user", "assistant", "tool", "tool", "assistant", "user"]);
    let id = mistral[2]["tool_call_id"].as_str().unwrap();
    assert!(id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()), "{id}");
    assert_eq!([&mistral[1]["tool_calls"][0]["id"], &mistral[3]["tool_call_id"]], [id, "abcDEF123"]);
}

#[test]
fn a_window_is_known_from_the_models_id() {
    for (model, window) in [
        ("claude-haiku-4-5-20251001", 200_000),
        ("claude-sonnet-4-20250514", 200_000),
        ("anthropic/claude-opus-4.6", 1_000_000),
        ("gpt-4o-mini", 128_000),
        ("gpt-5-2025-08-07", 272_000),
        ("openai/gpt-6.1-sol", 922_000),
        ("gpt-oss-20b", 131_072),
        ("models/gemini-3.5-flash", 1_048_576),
        ("claude-opus-99999999999", 200_000),
        ("unknown", 200_000),
    ] {
        assert_eq!(ProviderConfig::new(model, "").context_window, window, "{model}");
    }
}
