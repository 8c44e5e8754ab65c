//! Turns and replies wait for a channel whose server is away.

use super::*;

/// It drops its connection, and finishes no handshake until [`come_back`].
async fn go_away(chat: &TestServer) {
    chat.hold("initialize");
    chat.disconnect().await;
}

async fn come_back(chat: &TestServer) {
    chat.reset("initialize");
    chat.disconnect().await;
    for _ in 0..600 {
        if !chat.ask("channels/list", json!({})).await["result"].is_null() {
            return;
        }
        pass_seconds(1).await;
    }
    panic!("the host did not dial again");
}

#[tokio::test(start_paused = true)]
async fn mentions_that_wait_cost_nothing_while_their_server_is_away_and_are_all_answered_after() {
    let (world, chat, provider) = stage().await;
    world.handle().set_paused(true);
    for channel in ["general", "ops", "random"] {
        ask(&chat, channel, "status?").await;
    }
    go_away(&chat).await;
    world.handle().set_paused(false);
    pass_seconds(200).await;
    assert!(provider.take_requests().is_empty());
    come_back(&chat).await;
    assert_eq!(sorted_posts(&chat), ["general: From first.", "ops: From first.", "random: From first."]);
    assert_eq!(provider.take_requests().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_reply_is_posted_once_when_its_channel_is_back_and_only_then_is_the_agent_told() {
    for restarts in [false, true] {
        let (mut world, chat) = scripted().await;
        chat.say("ops", "status?").await;
        go_away(&chat).await;
        world.model.asked().await.say("Green.").await;
        pass_seconds(200).await;
        if restarts {
            world.restart().await;
            pass_seconds(10).await;
        }
        assert_omits(&world.next_turn().await.told(), "Green.");
        come_back(&chat).await;
        assert_eq!(chat.posts(), ["ops: Green."]);
        assert!(world.model.try_asked().await.is_none());
        assert_says(&world.next_turn().await.told(), &["[delivered]", "#ops"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_is_given_up_after_ten_minutes_and_the_agent_is_told_so() {
    let (world, chat) = scripted().await;
    chat.say("ops", "status?").await;
    go_away(&chat).await;
    world.model.asked().await.say("Green.").await;
    pass_seconds(599).await;
    assert_omits(&world.next_turn().await.told(), "[send-failed]");
    pass_seconds(1).await;
    assert_says(&world.next_turn().await.told(), &["[send-failed]"]);
    come_back(&chat).await;
    assert!(chat.posts().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_may_have_been_sent_is_not_sent_again() {
    let (_world, chat, _) = stage().await;
    chat.hold("channels/publish");
    ask(&chat, "ops", "status?").await;
    go_away(&chat).await;
    come_back(&chat).await;
    pass_seconds(HOUR).await;
    assert_eq!(chat.posts().len(), 1);
}

fn push(id: &str, channel: &str, tags: Value) -> Value {
    json!({
        "featureSet": "chat", "eventId": id, "timestamp": "2027-01-02T10:00:00Z", "tags": tags,
        "origin": {"mcplChannelId": channel, "authorId": "u-2", "authorName": "bo"},
        "payload": {"content": [{"type": "text", "text": "help"}]},
    })
}

#[tokio::test(start_paused = true)]
async fn an_inbound_only_declaration_outlasts_a_restart() {
    let (mut world, chat, provider) = stage().await;
    chat.update(inbound(channel("ears"))).await;
    world.restart().await;
    chat.ask("push/event", push("e-1", "ears", json!(["chat:mention"]))).await;
    pass_seconds(HOUR).await;
    assert!(provider.last_answered().holds("help"));
    assert!(chat.posts().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_direct_channel_that_only_a_push_named_can_be_written_to_after_a_restart() {
    let (mut world, chat) = scripted().await;
    chat.ask("push/event", push("e-1", "dm-bo", json!(["chat:dm"]))).await;
    world.model.asked().await.end().await;
    world.restart().await;
    chat.say("ops", "tell bo").await;
    world.model.asked().await.call("channel_publish", json!({"channelId": "dm-bo", "content": "Hello."})).end().await;
    assert_eq!(chat.posts(), ["dm-bo: Hello."]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_reaches_a_thread_that_its_server_cannot_open() {
    let (_world, chat, _) = stage().await;
    chat.answer("channels/open", json!({"channel": channel("general")}));
    chat.ask("push/event", push("e-1", "thread-9", json!(["chat:mention"]))).await;
    assert_eq!(chat.posts(), ["thread-9: From first."]);
}

#[tokio::test(start_paused = true)]
async fn a_name_does_not_pass_to_another_server_while_its_own_starts_slowly() {
    let staff = TestServer::new("staff", [channel("staff:general")]);
    let public = TestServer::new("public", [channel("public:general"), channel("public:help")]);
    let mut world = World::with_agent(&[&staff, &public], |agent| agent.routing = agent_core::Mode::Explicit).await;
    staff.hold("initialize");
    world.restart().await;
    ask(&public, "public:help", "tell #general").await;
    world.model.asked().await.say(">>#general For staff only.").await;
    assert!(public.posts().is_empty());
    assert_says(&world.model.asked().await.request.news(), &["#general", "staff"]);
}
