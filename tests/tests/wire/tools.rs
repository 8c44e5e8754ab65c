use std::sync::Arc;

use agent_core::{ServerConfig, ToolFilter};
use mcpl_transport::{Endpoint, Link, ServerSpec};
use rmcp::model as mcp;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::*;

fn offering(tools: impl IntoIterator<Item = Value>) -> TestServer {
    let chat = TestServer::new("chat", []);
    chat.state().tools = tools.into_iter().collect();
    chat
}

fn server_tools(request: &Request) -> Vec<&str> {
    request.prompt.tools.iter().map(|tool| tool.name.as_str()).filter(|name| name.starts_with("mcpl--")).collect()
}

#[tokio::test(start_paused = true)]
async fn any_name_becomes_a_safe_and_stable_one_that_calls_its_own_tool() {
    let long = "x".repeat(127);
    let own = ["a.b", "a_b", "a/b", "é", &format!("{long}1"), &format!("{long}2")].map(String::from);
    let chat = offering(own.iter().map(|name| json!({ "name": name })));
    let mut world = World::start(&[&chat]).await;
    let request = world.next_turn().await;
    chat.state().tools.reverse();
    world.restart().await;
    for shown in server_tools(&request) {
        assert!(shown.len() <= 64 && shown.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)));
        call(&world, shown, json!({})).await.result().unwrap();
    }
    assert_eq!(chat.got("tools/call").iter().map(|params| params["name"].clone()).collect::<Value>(), json!(own));
}

#[tokio::test(start_paused = true)]
async fn a_denied_tool_is_hidden_and_refused() {
    let cases = [(Some(&["get*"][..]), &["*_key"][..], &["mcpl--chat--get"][..]), (Some(&[]), &[], &[])];
    for (allow, deny, shown) in cases {
        let chat = offering(["get", "get_key", "put"].map(|name| json!({ "name": name })));
        let filter = ToolFilter { allow: allow.map(names), deny: names(deny) };
        let world = World::with(&[&chat], move |config| config.servers[0].tools = filter.clone()).await;
        let request = call(&world, "mcpl--chat--get_key", json!({})).await;
        assert_eq!(server_tools(&request), shown);
        assert!(request.result().is_err() && chat.got("tools/call").is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_that_repeats_a_servers_secret_loses_it() {
    let chat = offering([json!({"name": "t"})]);
    let world = World::with(&[&chat], |config| config.servers[0].secrets = names(&["hun\"ter2"])).await;
    chat.reject("tools/call", json!({"code": 1, "message": "bad hun\"ter2", "data": {"got": "hun\"ter2"}}));
    let rejected = call(&world, "mcpl--chat--t", json!({})).await.result().unwrap_err();
    chat.answer("tools/call", json!({"isError": true, "content": [{"type": "text", "text": "bad hun\"ter2"}]}));
    let failed = call(&world, "mcpl--chat--t", json!({})).await.result().unwrap_err();
    for error in [rejected, failed] {
        assert!(error.contains("bad [secret]") && !error.contains("ter2"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_revoked_during_a_turn_is_refused_at_once() {
    let chat = offering([json!({"name": "t"})]);
    let world = World::start(&[&chat]).await;
    world.type_line("go").await;
    let responding = world.model.asked().await;
    chat.hold(POLICY);
    set_policy(&world, policy(&[], &["tools"])).await;
    responding.call("mcpl--chat--t", json!({})).end().await;
    has(&world.model.asked().await.request.result().unwrap_err(), "not granted tools");
}

#[tokio::test(start_paused = true)]
async fn a_schema_that_a_provider_would_reject_moves_to_the_description() {
    let of = |property: Value| json!({"type": "object", "properties": {"p": property}});
    let cases = [
        (of(json!({"type": ["string", "null"], "default": {"type": 7}})), true),
        (of(json!({"properties": {"type": {"type": "string"}, "$odd key": true}})), true),
        (of(json!({"type": "str"})), false),
        (of(json!({"required": true})), false),
        (of(json!({"type": "array", "items": [{}]})), false),
        (of(json!({"description": "x".repeat(1 << 20)})), false),
        (json!({"type": "object", "properties": {"two words": {}}}), false),
        (json!({"anyOf": [of(json!({}))]}), false),
        (json!({"type": "string"}), false),
    ];
    for (schema, is_sent) in cases {
        let chat = offering([json!({"name": "t", "description": "é".repeat(1 << 16), "inputSchema": schema})]);
        let request = World::start(&[&chat]).await.next_turn().await;
        let tool = request.tool("mcpl--chat--t").unwrap();
        let expected = if is_sent { schema } else { json!({"type": "object", "properties": {}}) };
        assert_eq!(serde_json::from_str::<Value>(tool.schema.get()).unwrap(), expected);
        assert_eq!(tool.description.contains("Its arguments: {"), !is_sent);
        assert!(tool.description.len() < 25_000);
    }
}

#[tokio::test(start_paused = true)]
async fn one_servers_tools_cannot_fill_every_request() {
    let greedy = offering((0..1000).map(|number| json!({"name": number, "description": "x".repeat(1000)})));
    let modest = TestServer::new("modest", []);
    modest.state().tools = vec![json!({"name": "t"})];
    let request = World::start(&[&greedy, &modest]).await.next_turn().await;
    assert!((200..300).contains(&server_tools(&request).len()) && request.tool("mcpl--modest--t").is_some());
}

#[tokio::test(start_paused = true)]
async fn the_latest_state_goes_with_the_next_call_across_a_restart() {
    let chat = offering([json!({"name": "t"})]);
    let mut world = World::start(&[&chat]).await;
    let copies = vec![json!({"op": "copy", "from": "/n", "path": "/m"}); 101];
    let steps = [
        (json!({"checkpoint": "1", "data": {"n": 1}}), json!([{"n": 1}, null])),
        (json!({"checkpoint": "2", "patch": [{"op": "replace", "path": "/n", "value": 2}]}), json!([{"n": 2}, null])),
        (json!({"checkpoint": "3", "patch": copies}), json!([null, "3"])),
        (json!({"checkpoint": "4"}), json!([null, "4"])),
    ];
    for (state, passed) in steps {
        chat.answer("tools/call", json!({ "state": state }));
        call(&world, "mcpl--chat--t", json!({})).await;
        world.restart().await;
        chat.reset("tools/call");
        call(&world, "mcpl--chat--t", json!({})).await;
        let params = chat.got("tools/call").pop().unwrap();
        assert_eq!(json!([params["state"], params["checkpoint"]]), passed);
    }
}

/// A server on the official SDK. It lists one tool to a page, and gains `extra` when `grow` is called.
#[derive(Default)]
struct Official {
    has_grown: std::sync::atomic::AtomicBool,
}

impl ServerHandler for Official {
    fn get_info(&self) -> mcp::ServerConfig {
        mcp::ServerConfig::new(mcp::ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build())
    }

    async fn list_tools(
        &self,
        request: Option<mcp::PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<mcp::ListToolsResult, ErrorData> {
        let count = 2 + usize::from(self.has_grown.load(std::sync::atomic::Ordering::Relaxed));
        let at = request.and_then(|request| request.cursor).map_or(0, |cursor| cursor.len());
        let tool = mcp::Tool::new(["echo", "grow", "extra"][at], "A tool", serde_json::Map::new());
        let next_cursor = (at + 1 < count).then(|| ">".repeat(at + 1));
        Ok(mcp::ListToolsResult { next_cursor, ..mcp::ListToolsResult::with_all_items(vec![tool]) })
    }

    async fn call_tool(
        &self,
        request: mcp::CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<mcp::CallToolResponse, ErrorData> {
        match &*request.name {
            "echo" => {}
            "grow" => {
                self.has_grown.store(true, std::sync::atomic::Ordering::Relaxed);
                context.peer.notify_tool_list_changed().await.unwrap();
            }
            _ => return Err(ErrorData::invalid_params("not today", None)),
        }
        Ok(mcp::CallToolResult::structured(json!(request.arguments)).into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_on_the_official_sdk_works_with_paged_and_changing_tools() {
    let dial = || {
        let (near, far) = tokio::io::duplex(1 << 16);
        tokio::spawn(async { Official::default().serve(far).await.unwrap().waiting().await });
        Link::new(near)
    };
    let spec = ServerSpec::new("sdk", Endpoint::Custom(Arc::new(dial)));
    let world = World::with(&[], move |config| config.servers.push(ServerConfig::new(spec.clone()))).await;
    let request = call(&world, "mcpl--sdk--echo", json!({"word": "hi"})).await;
    assert_eq!(server_tools(&request), ["mcpl--sdk--echo", "mcpl--sdk--grow"]);
    assert_eq!(request.result().unwrap(), r#"{"word":"hi"}"#);
    call(&world, "mcpl--sdk--grow", json!({})).await;
    pass_seconds(1).await;
    has(&call(&world, "mcpl--sdk--extra", json!({})).await.result().unwrap_err(), "not today");
}
