use crate::*;

fn opened(direction: &str) -> Value {
    json!({"channel": {"id": "room", "direction": direction}})
}

fn changed(params: Value) -> Value {
    json!({"method": "channels/changed", "params": params})
}

#[tokio::test(start_paused = true)]
async fn speech_is_judged_again_after_its_open() {
    let declare = || changed(json!({"updated": [inbound(closed("room"))]}));
    let remove = || changed(json!({"removed": ["room"]}));
    let again = || changed(json!({"updated": [closed("room")]}));
    // Frames before the answer, the answer, frames read together with it, and what the agent is told.
    let cases = [
        (vec![], opened("bidirectional"), vec![], "Posted to"),
        (vec![], json!({}), vec![], "Posted to"),
        (vec![again()], opened("outbound"), vec![], "Posted to"),
        (vec![], opened("inbound"), vec![], "inbound-only"),
        (vec![], json!({"channel": {"direction": "inbound"}}), vec![], "inbound-only"),
        (vec![again()], opened("inbound"), vec![], "inbound-only"),
        (vec![declare()], opened("bidirectional"), vec![], "inbound-only"),
        (vec![], opened("bidirectional"), vec![declare()], "inbound-only"),
        (vec![remove()], opened("bidirectional"), vec![], "was removed"),
        (vec![], opened("bidirectional"), vec![remove()], "was removed"),
        (vec![], json!({"channel": {"id": "other", "direction": "inbound"}}), vec![], "another channel"),
    ];
    for (before, answer, after, told) in cases {
        let chat = TestServer::new("chat", [closed("room")]);
        chat.hold(OPEN);
        let world = World::start(&[&chat]).await;
        chat.say("room", "hi").await;
        world.model.asked().await.say("Hello.").await;
        chat.send(before).await;
        let answer = json!({"id": chat.held(OPEN).unwrap().frame["id"], "result": answer});
        chat.send([answer].into_iter().chain(after)).await;

        let news = world.next_turn().await.news();
        has(&news, told);
        assert_eq!(chat.posts().len(), usize::from(told == "Posted to"), "{news}");
        assert_eq!(chat.got("channels/outgoing/chunk").len(), chat.posts().len());
        let stays_open = matches!(told, "Posted to" | "inbound-only");
        assert_eq!(news.contains("opened it"), stays_open, "{news}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_answered_after_a_close_is_undone_but_its_declaration_stands() {
    for is_replaced in [false, true] {
        let chat = TestServer::new("chat", [channel("room")]);
        chat.hold(OPEN);
        let world = World::start(&[&chat]).await;
        if is_replaced {
            chat.update(channel("room")).await;
        }
        world.type_line("leave").await;
        world.model.asked().await.call("channel_close", json!({"channelId": "room"})).end().await;
        assert!(chat.got(CLOSE).is_empty(), "a close overtook the open");
        chat.held(OPEN).unwrap().answer(opened("inbound")).await;
        world.model.asked().await.end().await;

        assert_eq!(channels_in(&chat, CLOSE), ["room"]);
        let room = &call(&world, "channel_list", json!({})).await.unwrap()["channels"][0];
        assert_eq!(json!([room["open"], room["desired"], room["direction"]]), json!([false, "closed", "inbound"]));
    }
}

#[tokio::test(start_paused = true)]
async fn speech_waits_for_an_open_that_was_already_under_way() {
    let chat = TestServer::new("chat", [channel("room")]);
    chat.hold(OPEN);
    let world = World::start(&[&chat]).await;
    chat.say("room", "hi").await;
    world.model.asked().await.say("Hello.").await;
    chat.held(OPEN).unwrap().answer(opened("inbound")).await;
    let news = world.next_turn().await.news();
    has(&news, "inbound-only");
    assert!(chat.posts().is_empty() && !news.contains("opened it"));
}

#[tokio::test(start_paused = true)]
async fn an_answer_for_an_earlier_address_confirms_and_declares_nothing() {
    let chat = TestServer::new("chat", [closed("room")]);
    chat.hold(OPEN);
    let world = World::start(&[&chat]).await;
    chat.say("room", "hi").await;
    world.model.asked().await.say("Hello.").await;
    chat.update(with(closed("room"), "address", json!("moved"))).await;
    chat.held(OPEN).unwrap().answer(opened("inbound")).await;
    assert!(chat.posts().is_empty());
    let second = chat.held(OPEN).unwrap();
    assert_eq!(second.frame["params"]["address"], "moved");
    second.answer(json!({})).await;
    assert_eq!(chat.posts(), ["room: Hello."]);
}

#[tokio::test(start_paused = true)]
async fn refused_words_do_not_return_when_the_declaration_is_lifted() {
    let chat = TestServer::new("chat", [channel("room")]);
    let world = World::start(&[&chat]).await;
    chat.say("room", "hi").await;
    let first = world.model.asked().await;
    chat.update(inbound(channel("room"))).await;
    first.text("Refused.").call("channel_list", json!({})).end().await;
    let second = world.model.asked().await;
    has(&second.request.news(), "routing will not post plain speech there");
    chat.update(channel("room")).await;
    second.say("Allowed.").await;
    assert_eq!(chat.posts(), ["room: Allowed."]);
    assert!(!json!(chat.state().frames).to_string().contains("Refused."));
}

#[tokio::test(start_paused = true)]
async fn a_declaration_ends_a_stream_with_only_what_came_before_it() {
    let chat = TestServer::new("chat", [channel("room")]);
    let world = World::start(&[&chat]).await;
    chat.say("room", "hi").await;
    for text in ["One.", "Two."] {
        world.model.asked().await.text(text).call("channel_list", json!({})).end().await;
    }
    chat.hold(PUBLISH);
    world.model.asked().await.say("Three.").await;
    let confirmed = json!({"id": chat.held(PUBLISH).unwrap().frame["id"], "result": {"delivered": true}});
    chat.send([confirmed, changed(json!({"updated": [inbound(channel("room"))]}))]).await;

    let chunks = chat.got("channels/outgoing/chunk");
    let chunks: Value = chunks.iter().map(|chunk| json!([chunk["index"], chunk["delta"]])).collect();
    assert_eq!(chunks, json!([[0, "One."], [1, "\n\nTwo."]]));
    let completes = chat.got("channels/outgoing/complete");
    assert_eq!((completes.len(), &completes[0]["content"][0]["text"]), (1, &json!("One.\n\nTwo.")));
}

#[tokio::test(start_paused = true)]
async fn a_trace_names_the_server_of_a_channel_removed_during_the_publish() {
    let chat = TestServer::new("chat", [channel("room")]);
    chat.hold(PUBLISH);
    let mut world = World::start(&[&chat]).await;
    chat.say("room", "hi").await;
    world.model.asked().await.say("Hello.").await;
    chat.remove("room").await;
    chat.held(PUBLISH).unwrap().answer(json!({"delivered": true, "messageId": "p"})).await;
    let routed = &traced(&mut world, "mcpl:speech-routed")[0];
    assert_eq!(json!([routed["serverId"], routed["channelId"], routed["messageId"]]), json!(["chat", "room", "p"]));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_may_no_longer_declare_its_channels_gets_no_words() {
    let chat = TestServer::new("chat", [channel("room")]);
    let world = World::start(&[&chat]).await;
    assert!(world.handle().set_policy("chat", denying(&["channels.register"])));
    settle().await;
    chat.update(inbound(channel("room"))).await;
    let refusal = call(&world, "channel_publish", json!({"channelId": "room", "content": "Hi"})).await;
    has(&refusal.unwrap_err(), "not granted channels.register");
}
