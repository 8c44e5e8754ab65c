use crate::*;

fn legacy(channels: impl IntoIterator<Item = Value>) -> TestServer {
    let chat = TestServer::new("chat", channels);
    chat.state().manifest["featureSets"] = json!([{"name": "chat", "uses": ["tools"]}]);
    chat.reject(POLICY, json!({"code": -32601, "message": "Method not found"}));
    chat
}

/// The error code that a push gets, or null.
async fn push_error(chat: &TestServer) -> Value {
    chat.ask(PUSH, event("e", "news")).await["error"]["code"].take()
}

#[tokio::test(start_paused = true)]
async fn a_grant_narrows_before_its_receipt_and_widens_only_after() {
    let chat = TestServer::new("chat", []);
    let world = World::start(&[&chat]).await;
    chat.hold(POLICY);
    for (disabled, after) in [(&["pushEvents"][..], json!(-32002)), (&[], json!(null))] {
        set_policy(&world, policy(&[], disabled)).await;
        assert_eq!(push_error(&chat).await, -32002);
        chat.held(POLICY).unwrap().answer(json!({"accepted": true})).await;
        assert_eq!(push_error(&chat).await, after);
    }
    assert_eq!(chat.got("tools/list").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn feature_sets_follow_the_operators_lists() {
    let cases =
        [(None, &[][..], json!(null)), (Some(&[][..]), &[], json!(-32001)), (Some(&["*"]), &["ch*"], json!(-32001))];
    for (enabled, disabled, code) in cases {
        for chat in [TestServer::new("chat", []), legacy([])] {
            let (enabled_feature_sets, disabled_feature_sets) = (enabled.map(names), names(disabled));
            let _world =
                start_with(&chat, Policy { enabled_feature_sets, disabled_feature_sets, ..Policy::default() }).await;
            assert_eq!(push_error(&chat).await, code);
            assert_eq!(chat.ask(PUSH, json!({"featureSet": "other"})).await["error"]["code"], -32003);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_manifest_is_fetched_applied_and_receipted() {
    let chat = TestServer::new("chat", []);
    let mut world = World::start(&[&chat]).await;
    chat.hold(POLICY);
    chat.state().manifest["pushEvents"] = false.into();
    chat.state().manifest["modelInfo"] = true.into();
    chat.send(vec![json!({"method": "mcpl/manifestChanged"}); 50]).await;
    assert_eq!(push_error(&chat).await, -32002);
    assert_eq!(chat.ask("model/info", json!({})).await["error"]["code"], -32002);
    chat.held(POLICY).unwrap().answer(json!({"accepted": true})).await;
    assert_eq!(chat.ask("model/info", json!({})).await["result"]["vendor"], "test");
    pass_seconds(10).await;
    assert!(chat.got("mcpl/manifest").len() <= 2);
    let impacts = json!([
        {"impact": "capability-revoked", "of": "pushEvents"},
        {"impact": "capability-expansion-pending", "of": "modelInfo"},
        {"impact": "feature-degraded", "of": "chat"},
    ]);
    assert_eq!(world.traces().pop().unwrap()["impacts"], impacts);
}

#[tokio::test(start_paused = true)]
async fn a_legacy_server_is_heard_and_answered_once_with_no_stream() {
    let chat = legacy([voice("room")]);
    let world = World::with_agent(&[&chat], |agent| agent.speculative_channel_chunks = true).await;
    chat.say("room", "hi").await;
    let arguments = json!({"channelId": "room", "serverId": "chat", "content": "One."});
    world.model.asked().await.call("channel_publish", arguments).end().await;
    world.model.asked().await.end().await;
    chat.ask(PUSH, with(event("e", "psst"), "origin", json!({"mcplChannelId": "dm"}))).await;
    world.model.asked().await.say("Two.").await;
    assert_eq!(chat.posts(), ["room: One.", "dm: Two."]);
    assert_eq!(chat.got("channels/open").len(), 1, "a channel with no address was opened");
    assert!(!json!(chat.state().frames).to_string().contains("channels/outgoing"));
}

#[tokio::test(start_paused = true)]
async fn a_legacy_server_that_takes_no_publish_request_gets_notifications() {
    let chat = legacy([channel("room")]);
    chat.reject("channels/publish", json!({"code": -32601}));
    let world = World::start(&[&chat]).await;
    for text in ["One.", "Two."] {
        chat.say("room", "hi").await;
        world.model.asked().await.say(text).await;
    }
    let news = world.next_turn().await.news();
    assert!(news.contains("Sent without confirmation") && !news.contains("[send-"), "{news}");
    let frames = chat.state().frames.clone();
    let publishes = frames.iter().filter(|frame| frame["method"] == "channels/publish");
    assert_eq!(publishes.map(|frame| frame["id"].is_null()).collect::<Vec<_>>(), [false, true, true]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_goes_as_a_notification_is_no_error_and_warns_against_a_resend() {
    let chat = legacy([channel("room")]);
    chat.reject("channels/publish", json!({"code": -32601}));
    let world = World::start(&[&chat]).await;
    chat.say("room", "hi").await;
    world.model.asked().await.call("channel_publish", json!({"content": "One."})).end().await;
    let result = world.model.asked().await.request.result().unwrap().to_string();
    assert_says(&result, &["Sent without confirmation", "A resend could duplicate it"]);
}

#[tokio::test(start_paused = true)]
async fn a_strict_policy_leaves_a_legacy_server_its_tools() {
    let chat = legacy([channel("room")]);
    chat.state().tools = vec![json!({"name": "t"})];
    let world = start_with(&chat, Policy { strict: true, ..Policy::default() }).await;
    assert_eq!(push_error(&chat).await, -32002);
    assert_eq!(call(&world, "mcpl--chat--t", json!({})).await.result().unwrap(), "done");
}
