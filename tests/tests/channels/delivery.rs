use crate::*;

#[tokio::test(start_paused = true)]
async fn speech_opens_a_closed_channel_once_and_the_choice_survives_a_restart() {
    let chat = TestServer::new("chat", [closed("room")]);
    let mut world = World::start(&[&chat]).await;
    for _ in 0..2 {
        chat.say("room", "hi").await;
        world.model.asked().await.say("Hello.").await;
    }
    assert_eq!(chat.got(OPEN), [json!({"channelId": "room", "type": "chat", "address": {"room": "room"}})]);
    assert_eq!(world.next_turn().await.told().matches("opened it").count(), 1);
    world.restart().await;
    assert_eq!(chat.got(OPEN).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_failed_open_posts_nothing_and_leaves_the_channel_closed() {
    let chat = TestServer::new("chat", [closed("room")]);
    chat.reject(OPEN, json!({"code": -32024, "message": "locked"}));
    let mut world = World::start(&[&chat]).await;
    chat.say("room", "hi").await;
    world.model.asked().await.say("Hello.").await;
    has(&world.next_turn().await.news(), "answered with an error: locked");
    world.restart().await;
    assert_eq!((chat.posts().len(), chat.got(OPEN).len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn speech_opens_nothing_where_it_is_refused_or_cannot_open() {
    let cases = [
        (inbound(closed("room")), &[][..], 0),
        (closed("room"), &["channels.publish"], 0),
        (closed("room"), &["channels.lifecycle"], 1),
    ];
    for (room, denied, posts) in cases {
        let chat = TestServer::new("chat", [room]);
        let world = World::with(&[&chat], |config| config.servers[0].spec.policy = denying(denied)).await;
        chat.say("room", "hi").await;
        world.model.asked().await.say("Hello.").await;
        assert_eq!((chat.posts().len(), chat.got(OPEN).len()), (posts, 0), "{denied:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_send_tool_opens_its_channel_and_channel_publish_does_not() {
    let chat = TestServer::new("chat", [closed("a"), inbound(closed("b"))]);
    chat.state().tools = vec![json!({"name": "send_message"})];
    chat.answer("tools/call", json!({"content": "{}"}));
    let world = World::start(&[&chat]).await;
    call(&world, "channel_publish", json!({"channelId": "a", "content": "Hi"})).await.unwrap();
    call(&world, "mcpl--chat--send_message", json!({"channelId": "b"})).await.unwrap();
    assert_eq!(channels_in(&chat, OPEN), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn every_end_of_a_publish_reaches_the_agent_and_the_trace_within_bounds() {
    let long = "é".repeat(1 << 20);
    let cases = [
        (Some(json!({"result": {"delivered": false, "reason": long}})), "failed"),
        (Some(json!({"error": {"code": -32002, "message": "no", "data": {"why": 1}}})), "failed"),
        (Some(json!({"error": {"code": -32603, "message": long, "data": [long]}})), "unknown"),
        (Some(json!({"error": "bare"})), "unknown"),
        (Some(json!({"result": {}})), "unknown"),
        (None, "unknown"),
    ];
    for (answer, outcome) in cases {
        let chat = TestServer::new("chat", [channel("room")]);
        let data = answer.as_ref().map(|answer| answer["error"]["data"].clone()).filter(Value::is_object);
        chat.on(PUBLISH, move |_| answer.clone());
        let mut world = World::start(&[&chat]).await;
        chat.say("room", "hi").await;
        world.model.asked().await.say("Hello.").await;
        pass_seconds(61).await;
        let trace = &traced(&mut world, "mcpl:speech-route-failed")[0];
        assert!(trace["outcome"] == outcome && trace.to_string().len() < 10_000);
        assert!(data.is_none_or(|data| trace["detail"] == data));
        has(&world.next_turn().await.news(), if outcome == "failed" { "did not post" } else { "unconfirmed" });
        assert_eq!((chat.posts().len(), chat.got("channels/outgoing/chunk").len()), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn only_an_exact_channel_is_told_the_thread() {
    let exact = with(channel("exact"), "capabilities", json!({"publish": {"target": "exact"}}));
    let chat = TestServer::new("chat", [exact, channel("loose")]);
    let world = World::start(&[&chat]).await;
    for (id, thread, sent) in [("exact", json!("t"), true), ("exact", json!(null), true), ("loose", json!("t"), false)]
    {
        chat.deliver(with(message(id, "hi"), "threadId", thread.clone())).await;
        world.model.asked().await.say("Hello.").await;
        assert_eq!(chat.got(PUBLISH).pop().unwrap().get("threadId"), sent.then_some(&thread));
    }
}

#[tokio::test(start_paused = true)]
async fn typing_repeats_follows_the_locus_and_stops() {
    let chat = TestServer::new("chat", [inbound(channel("a")), closed("b")]);
    let world = World::start(&[&chat]).await;
    chat.deliver(with(message("a", "hi"), "metadata", json!({"topic": "lunch"}))).await;
    pass_seconds(8).await;
    world.model.asked().await.call("channel_open", json!({"channelId": "b"})).end().await;
    world.model.asked().await.say("Here.").await;
    pass_seconds(30).await;
    let typing = chat.got("channels/typing");
    let line = |params: &Value| format!("{} {}", params["op"], params["channelId"]).replace('"', "");
    assert_eq!(typing.iter().map(line).collect::<Vec<_>>(), ["start a", "start a", "stop a", "start b", "stop b"]);
    assert_eq!(typing[0]["metadata"], json!({"topic": "lunch"}));
    assert_eq!(chat.posts(), ["b: Here."]);
}

#[tokio::test(start_paused = true)]
async fn the_subscription_is_announced_once_and_never_overrides_a_decision() {
    for count in [2, 2000] {
        let chat = TestServer::new("chat", (0..count).map(|number| closed(&format!("c{number}"))));
        let mut world =
            World::with(&[&chat], |config| config.servers[0].subscription = agent_core::Subscription::Auto).await;
        assert!(world.model.try_asked().await.is_none(), "the notice woke the agent");
        call(&world, "channel_close", json!({"channelId": "c0"})).await.unwrap();
        world.restart().await;
        assert_eq!(chat.got(OPEN).len(), 2 * count - 1);
        let notices = world.next_turn().await.told().matches("subscription policy").count();
        assert_eq!(notices, if count == 2 { 2 } else { 1 });
    }
}
