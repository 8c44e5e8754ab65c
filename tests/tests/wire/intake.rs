use agent_core::model::{Entry, Part};

use crate::*;

#[tokio::test(start_paused = true)]
async fn a_push_is_a_duplicate_only_if_its_id_and_content_repeat_even_across_a_restart() {
    let chat = TestServer::new("chat", []);
    let mut world = World::start(&[&chat]).await;
    for (id, text, is_new) in [("e", "one", true), ("e", "one", false), ("e", "two", true), ("f", "one", true)] {
        assert_eq!(chat.ask(PUSH, event(id, text)).await["result"]["accepted"], true);
        let turn = world.model.try_asked().await;
        assert_eq!(turn.is_some(), is_new, "{id} {text}");
        if let Some(turn) = turn {
            turn.end().await;
        }
        world.restart().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_push_from_an_unknown_channel_is_answered_there_on_its_own_server() {
    let (chat, other) = (TestServer::new("chat", []), TestServer::new("other", [channel("d1")]));
    let world = World::start(&[&chat, &other]).await;
    let origin = json!({"mcplChannelId": "d1", "channelId": "raw", "authorName": "ann"});
    chat.ask(PUSH, with(with(event("e", "psst"), "origin", origin), "tags", json!(["chat:dm"]))).await;
    let turn = world.model.asked().await;
    has(&turn.request.news(), "DM: ann");
    turn.say("Yes?").await;
    assert_eq!((chat.posts(), other.posts()), (names(&["d1: Yes?"]), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_message_for_an_unknown_channel_fails_alone_and_an_echo_wakes_nobody() {
    let chat = TestServer::new("chat", [channel("room")]);
    let world = World::start(&[&chat]).await;
    let echo = with(message("room", "my own words"), "tags", json!(["chat:from-self"]));
    let answer = chat.ask("channels/incoming", json!({"messages": [message("nowhere", "lost"), echo]})).await;
    assert_eq!([0, 1].map(|at| &answer["result"]["results"][at]["accepted"]), [false, true]);
    assert!(world.model.try_asked().await.is_none());
    let told = world.next_turn().await.told();
    assert!(told.contains("my own words") && !told.contains("lost"));
}

#[tokio::test(start_paused = true)]
async fn images_in_messages_and_tool_results_reach_the_model() {
    let image = |data| json!([{"type": "image", "data": data, "mimeType": "image/png"}, {"type": "hologram"}]);
    let chat = TestServer::new("chat", [channel("room")]);
    chat.state().tools = vec![json!({"name": "look"})];
    chat.answer("tools/call", json!({"content": image("BBBB")}));
    let world = World::start(&[&chat]).await;
    chat.deliver(with(message("room", ""), "content", image("AAAA"))).await;
    world.model.asked().await.call("mcpl--chat--look", json!({})).end().await;
    let parts = world.model.asked().await.request.entries.into_iter().flat_map(|entry| match entry {
        Entry::User(content) | Entry::ToolResult { content, .. } => content,
        Entry::Assistant(_) => Vec::new(),
    });
    let images = parts.filter_map(|part| if let Part::Image { data, .. } = part { Some(data) } else { None });
    assert_eq!(images.collect::<Vec<_>>(), ["AAAA", "BBBB"]);
}

#[tokio::test(start_paused = true)]
async fn every_request_gets_one_answer_whatever_its_shape() {
    let chat = TestServer::new("chat", [channel("room")]);
    chat.state().manifest["modelInfo"] = true.into();
    chat.state().manifest["inferenceRequest"] = true.into();
    chat.state().manifest["featureSets"]["chat"]["uses"] = json!(["pushEvents", "inferenceRequest"]);
    let _world = start_with(&chat, policy(&["inferenceRequest"], &[])).await;
    let methods = r#""ping" "initialize" "push/event" "inference/request" "model/info" "channels/register"
        "channels/changed" "channels/list" "channels/incoming" "mcpl/manifestChanged" "state/update" "" 7 null {}"#;
    let members = |value: &str| {
        let keys = ["channels", "added", "removed", "messages", "payload", "origin", "tags", "preferences"];
        format!(r#"{{"featureSet":"chat",{}}}"#, keys.map(|key| format!(r#""{key}":{value}"#)).join(","))
    };
    let deep = "[".repeat(500) + &"]".repeat(500);
    let values = ["null", "1e999", r#""\ud83d""#, "[]", "[[],null,{}]", r#"{"id":{},"id":1}"#, &deep];
    let mut sent = 0;
    for method in methods.split_whitespace() {
        for params in values.into_iter().flat_map(|value| [value.to_owned(), members(value)]) {
            sent += 1;
            let frame = format!(r#"{{"jsonrpc":"2.0","id":"q{sent}","method":{method},"params":{params}}}"#);
            chat.send_raw(format!("noise\n{frame}\n")).await;
            let id = format!("q{sent}");
            assert_eq!(chat.state().frames.iter().filter(|answer| answer["id"] == id).count(), 1, "{frame}");
        }
    }
    assert_eq!(chat.got("initialize").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_most_channels_fit_in_one_frame_and_a_frame_of_crumbs_is_refused() {
    let chat = TestServer::new("chat", []);
    let _world = World::start(&[&chat]).await;
    let register = async |channels: Vec<String>| {
        let params = format!(r#"{{"channels":[{}]}}"#, channels.join(","));
        chat.send_raw(format!("{{\"id\":0,\"method\":\"channels/register\",\"params\":{params}}}\n")).await;
        chat.state().frames.pop().unwrap()
    };
    has(&register(vec!["{}".into(); 1_000_000]).await["error"]["message"].to_string(), "entry limit");
    let answer = register((0..100_000).map(|id| format!(r#"{{"id":{id}}}"#)).collect()).await;
    assert_eq!(answer["result"]["registered"].as_array().unwrap().len(), 100_000);
}
