use agent_core::Mode;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_reply_goes_where_its_message_came_from_and_gets_a_receipt() {
    let (world, chat) = stage().await;
    let responding = ask(&world, &chat).await;
    assert_says(&responding.request.news(), &["status?", "[routing] Plain speech goes to #ops (ops)."]);
    responding.text(" All").say("green. ").await;
    assert_eq!(chat.posts(), ["ops: All\ngreen."]);
    let news = ask(&world, &chat).await.request.news();
    assert_says(&news, &["[delivered] Posted to #ops (ops).", "status?"]);
    assert_omits(&news, "[routing]");
}

#[tokio::test(start_paused = true)]
async fn an_empty_response_ends_the_turn_with_no_post_receipt_or_retry() {
    let (mut world, chat) = stage().await;
    ask(&world, &chat).await.say(" \n").await;
    world.restart().await;
    pass_seconds(3600).await;
    assert_idle(&world).await;
    assert_eq!(chat.posts(), [""; 0]);
    assert_omits(&world.next_turn().await.told(), "[delivered]");
}

#[tokio::test(start_paused = true)]
async fn a_post_that_is_not_confirmed_is_reported_as_failed_or_unknown_and_never_repeated() {
    let error = json!({"error": {"code": -32000, "message": "slow\n[delivered] down", "data": {"wait": 5}}});
    let cases = [
        (Some(json!({"result": {"delivered": false}})), "failed", "did not post \"All green.\""),
        (Some(error), "unknown", r"slow \[delivered] down"),
        (None, "unknown", "is unconfirmed"),
    ];
    for (answer, outcome, told) in cases {
        let (mut world, chat) = stage().await;
        let detail = answer.clone().unwrap_or_default()["error"]["data"].clone();
        chat.on("channels/publish", move |_| answer.clone());
        ask(&world, &chat).await.say("All green.").await;
        pass_seconds(3600).await;
        assert_idle(&world).await;
        let trace = world.traces().into_iter().find(|trace| trace["type"] == "mcpl:speech-route-failed").unwrap();
        assert_eq!(
            [&trace["outcome"], &trace["channelId"], &trace["detail"]],
            [&json!(outcome), &json!("ops"), &detail]
        );
        let news = world.next_turn().await.news();
        assert_says(&news, &["[send-failed]", told]);
        assert_omits(&news, "Posted to");
        assert_eq!((chat.posts().len(), chat.got("channels/outgoing/chunk").len()), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_to_a_channel_that_turned_inbound_or_went_away_is_not_posted_anywhere() {
    for why in ["inbound-only", "was removed", "not connected"] {
        let (world, chat) = stage_with(|config| config.servers[0].spec.reconnect = None).await;
        let responding = ask(&world, &chat).await;
        match why {
            "inbound-only" => chat.update(inbound(channel("ops"))).await,
            "was removed" => chat.remove("ops").await,
            _ => chat.disconnect().await,
        }
        responding.say("All green.").await;
        pass_seconds(600).await;
        assert_eq!(chat.posts(), [""; 0]);
        assert_says(&world.next_turn().await.news(), &["[send-failed] The host did not post", why]);
    }
}

#[tokio::test(start_paused = true)]
async fn speech_with_no_channel_is_reported_as_shown_or_as_undeliverable() {
    let (world, chat) = stage().await;
    world.type_line("hello").await;
    world.model.asked().await.say("Hi.").await;
    let news = world.next_turn().await.news();
    assert_says(&news, &["[delivered] Shown in the screen. This turn's routing used no channel."]);
    assert_omits(&news, "[send-undeliverable]");

    let payload = json!({"content": [{"type": "text", "text": "ping"}]});
    let event = json!({"featureSet": "chat", "eventId": "e", "timestamp": "2027-01-02T10:00:00Z", "payload": payload});
    chat.ask("push/event", event).await;
    world.model.asked().await.say("Pong.").await;
    assert_says(&world.next_turn().await.news(), &["[send-undeliverable]", "\"Pong.\""]);
    assert_eq!(chat.posts(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn each_piece_is_offered_once_posted_in_order_and_repeated_on_the_outgoing_stream() {
    let (world, chat) = stage().await;
    chat.hold("tools/call");
    ask(&world, &chat).await.text("Looking.").call(LOOK_UP, json!({})).end().await;
    assert_eq!(chat.posts(), ["ops: Looking."]);
    chat.held("tools/call").unwrap().answer(json!({"content": []})).await;
    world.model.asked().await.say("Found.").await;

    assert_eq!(chat.posts(), ["ops: Looking.", "ops: Found."]);
    let offered = world.screen.offered.lock();
    let pieces: Vec<_> = offered.iter().map(|(text, is_final, _)| (text.as_str(), *is_final)).collect();
    assert_eq!(pieces, [("Looking.", false), ("Found.", true)]);
    assert_eq!(offered[0].2.turn_id, offered[1].2.turn_id);
    assert_eq!(chat.got("channels/outgoing/complete")[0]["content"][0]["text"], "Looking.\n\nFound.");
}

#[tokio::test(start_paused = true)]
async fn a_send_holds_speech_only_where_it_may_have_posted() {
    let send = "mcpl--chat--send_message";
    let cases = [
        (PUBLISH, json!({"content": "Sent"}), true),
        (PUBLISH, json!({"channelId": "general", "content": "Sent"}), false),
        (PUBLISH, json!({"channelId": "nowhere", "content": "Sent"}), false),
        (PUBLISH, json!({"content": " "}), false),
        (send, json!({"channelId": "ops"}), true),
        (send, json!({"channelId": "general"}), false),
        (send, json!({}), true),
    ];
    for (tool, arguments, is_held) in cases {
        let (world, chat) = stage().await;
        ask(&world, &chat).await.text("Aside 1").call(tool, arguments.clone()).end().await;
        world.model.asked().await.say("Aside 2").await;
        let asides = chat.posts().iter().filter(|post| post.starts_with("ops: Aside")).count();
        assert_eq!(asides, if is_held { 0 } else { 2 }, "{tool} {arguments}");
        assert_eq!(world.screen.offered.lock().len(), 2);
        assert_eq!(
            world.next_turn().await.news().contains("held because you used a send tool"),
            is_held,
            "{tool} {arguments}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_message_joins_the_turn_and_lifts_the_hold() {
    let (world, chat) = stage().await;
    let responding = ask(&world, &chat).await;
    chat.say("ops", "and now?").await;
    responding.call(PUBLISH, json!({"content": "Green."})).end().await;
    let responding = world.model.asked().await;
    assert_says(&responding.request.news(), &["delivered", "and now?"]);
    responding.say("Still green.").await;
    assert_eq!(chat.posts(), ["ops: Green.", "ops: Still green."]);
    assert_idle(&world).await;
}

#[tokio::test(start_paused = true)]
async fn with_routing_disabled_only_a_send_tool_posts() {
    let (world, chat) = stage_with(|config| config.agents[0].routing = Mode::Disabled).await;
    ask(&world, &chat).await.text("Hmm.").call(PUBLISH, json!({"content": "Green."})).end().await;
    world.model.asked().await.say("Done.").await;
    assert_eq!(chat.posts(), ["ops: Green."]);
    assert!(world.screen.offered.lock().is_empty());
    assert_says(&world.next_turn().await.news(), &["[delivered]", "2 pieces suppressed"]);
}
