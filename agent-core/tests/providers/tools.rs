//! Tools that a provider would reject as they are.

use agent_core::model::{Prompt, ToolDefinition};

use crate::server::Format::{self, Anthropic, OpenAi, Responses};
use crate::server::{Server, raw};

fn prompt(schema: &str, count: usize) -> Prompt {
    let tool = |number| ToolDefinition {
        name: format!("t{number}"),
        description: "d".into(),
        schema: raw(schema),
        eager: false,
    };
    Prompt { tools: (0..count).map(tool).collect(), ..Prompt::default() }
}

#[tokio::test]
async fn a_schema_is_made_fit_and_keeps_its_order() {
    let server = Server::start().await;
    let root = |properties: &str| format!(r#"{{"type":"object","properties":{properties}}}"#);
    let unchanged = root(r#"{"z":{"default":{"type":"array"},"const":null},"type":{"enum":["array"]},"items":true}"#);
    let cases = [
        ("true".into(), root("{}")),
        (r#"{"type":"object","required":null,"properties":null}"#.into(), root("{}")),
        (unchanged.clone(), unchanged),
        (root(r#"{"z":{"type":"array"},"a":{}}"#), root(r#"{"z":{"type":"array","items":{}},"a":{}}"#)),
        (
            root(r#"{"a":{"anyOf":[{"type":"array","items":{"type":["array","null"]}}]}}"#),
            root(r#"{"a":{"anyOf":[{"type":"array","items":{"type":["array","null"],"items":{}}}]}}"#),
        ),
        (
            root(r#"{"a":{"type":"array","items":[{"type":"string"},{}]}}"#),
            root(r#"{"a":{"type":"array","items":{"anyOf":[{"type":"string"},{}]}}}"#),
        ),
        (
            r#"{"oneOf":[{"properties":{"z":{"const":1}}},{"properties":{"z":{"const":2},"a":{}}}],"not":{}}"#.into(),
            root(r#"{"z":{"anyOf":[{"const":1},{"const":2}]},"a":{}}"#),
        ),
    ];
    for format in Format::ALL {
        for (schema, expected) in &cases {
            let body = server.sent(&mut *format.model(server.config()).open(&prompt(schema, 1))).await;
            assert!(body.contains(&format!(":{expected}")), "{expected} in {body}");
        }
    }
}

#[tokio::test]
async fn a_very_deep_schema_does_not_overflow_the_stack() {
    let server = Server::start().await;
    let deep = r#"{"items":"#.repeat(20_000) + "{}" + &"}".repeat(20_000);
    let body = server.sent(&mut *OpenAi.model(server.config()).open(&prompt(&deep, 1))).await;
    assert_eq!(body.matches("items").count(), 20_000);
}

#[tokio::test]
async fn only_openais_models_are_held_to_its_number_of_tools() {
    let server = Server::start().await;
    for (format, model, count) in
        [(Responses, "gpt-6-sol", 128), (OpenAi, "o3", 128), (OpenAi, "m", 130), (Anthropic, "m", 130)]
    {
        let request = server.request(&*format.model(server.config_for(model)), &prompt("{}", 130), &[]).await;
        assert_eq!(request["tools"].as_array().unwrap().len(), count, "{model}");
        assert!(request["tools"][0].to_string().contains(r#""t0""#));
    }
}
