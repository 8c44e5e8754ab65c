use crate::*;

#[tokio::test(start_paused = true)]
async fn an_id_on_two_servers_is_never_guessed() {
    let (one, two) = (TestServer::new("one", [channel("room")]), TestServer::new("two", [channel("room")]));
    let world = World::start(&[&one, &two]).await;
    let listed = call(&world, "channel_list", json!({})).await.unwrap();
    assert_eq!([&listed["channels"][0]["name"], &listed["channels"][1]["name"]], ["one:room", "two:room"]);
    let refusal = call(&world, "channel_publish", json!({"channelId": "room", "content": "A"})).await;
    has(&refusal.unwrap_err(), "ambiguous");
    call(&world, "channel_publish", json!({"channelId": "two:room", "content": "B"})).await.unwrap();
    two.say("room", "hi").await;
    world.model.asked().await.call("channel_publish", json!({"channelId": "room", "content": "C"})).end().await;
    assert!(one.posts().is_empty());
    assert_eq!(two.posts(), ["room: B", "room: C"]);
}

#[tokio::test(start_paused = true)]
async fn a_long_backscroll_keeps_its_newest_messages_and_stays_whole() {
    let chat = TestServer::new("chat", [closed("room")]);
    let history: Vec<_> = (0..500).map(|number| message("room", &format!("{number:>400}"))).collect();
    chat.answer(OPEN, json!({"channel": {"direction": "inbound"}, "history": history}));
    let world = World::start(&[&chat]).await;
    let arguments = json!({"channelId": "room", "backscroll": 500, "beforeMessageId": "m"});
    let opened = call(&world, "channel_open", arguments).await.unwrap();
    assert_eq!(chat.got(OPEN)[0]["history"], json!({"limit": 500, "beforeMessageId": "m"}));
    has(&opened["history"].as_array().unwrap().last().unwrap()["text"].to_string(), " 499");
    has(&opened["routing"].to_string(), "inbound-only");
    assert_eq!(opened["historyTruncated"], true);
}

#[tokio::test(start_paused = true)]
async fn a_refused_call_says_why() {
    let chat = TestServer::new("chat", [channel("open"), closed("shut"), inbound(channel("feed"))]);
    let world = World::start(&[&chat]).await;
    chat.reject(OPEN, json!({"code": -32024, "message": "locked"}));
    chat.reject(CLOSE, json!({"code": -32603, "message": "stuck"}));
    let cases = [
        ("channel_open", json!({}), "missing field `channelId`"),
        ("channel_open", json!({"channelId": "shu"}), "Similar: shut"),
        ("channel_open", json!({"channelId": "shut", "backscroll": 501}), "at most 500"),
        ("channel_open", json!({"channelId": "shut"}), "stays wanted open"),
        ("channel_decline", json!({"channelId": "open", "messageId": "m"}), "channel_close"),
        ("channel_close", json!({"channelId": "open"}), "server \"chat\" answered with an error: stuck"),
        ("channel_publish", json!({"channelId": "feed", "content": "Hi"}), "inbound-only"),
        ("channel_publish", json!({"channelId": "open", "content": " "}), "empty"),
    ];
    for (tool, arguments, why) in cases {
        has(&call(&world, tool, arguments).await.unwrap_err(), why);
    }
    assert!(chat.posts().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_mention_in_a_closed_channel_invites_within_bounds() {
    let chat = TestServer::new("chat", [channel("open"), closed("shut"), inbound(closed("feed"))]);
    let world = World::start(&[&chat]).await;
    for (id, invites, offers_reply) in [("open", false, false), ("shut", true, true), ("feed", true, false)] {
        let long = json!("x".repeat(1 << 20));
        chat.deliver(with(with(message(id, "hi"), "author", json!({ "name": long })), "messageId", long)).await;
        let responding = world.model.asked().await;
        let news = responding.request.news();
        assert_eq!((news.contains("[Channel invitation]"), news.contains("You can reply")), (invites, offers_reply));
        assert!(news.len() < 5000);
        responding.say("Noted.").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_decline_stands_whatever_becomes_of_its_acknowledgement() {
    let chat = TestServer::new("chat", [closed("shut")]);
    let world = World::start(&[&chat]).await;
    let arguments = json!({"channelId": "shut", "messageId": "m", "acknowledge": "👀"});
    assert_eq!(call(&world, "channel_decline", arguments.clone()).await.unwrap()["acknowledged"], true);
    let sent = json!({"channelId": "shut", "messageId": "m", "intent": "seen-not-opening", "value": "👀"});
    assert_eq!(chat.got("channels/acknowledge"), [sent]);

    chat.answer("channels/acknowledge", json!({"acknowledged": false, "reason": "x".repeat(9000)}));
    let declined = call(&world, "channel_decline", arguments).await.unwrap();
    assert_eq!(declined["status"], "declined");
    has(&declined["acknowledgmentError"].to_string(), "(truncated)");
    chat.update(channel("shut")).await;
    assert!(chat.got(OPEN).is_empty());
}
