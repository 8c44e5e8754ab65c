//! Tune-outs and their readers.

use agent_core::{LocusRule, Subconscious};

use super::*;

/// The agent has tuned out a channel on these terms. `may_speak` is its reader's, if it has one.
async fn tuned_out(terms: Value, may_speak: Option<bool>) -> (World, TestServer, TestModel) {
    let reader = TestModel::default();
    let subconscious = may_speak.map(|allow_channel_speech| Subconscious {
        system_prompt: "You read.".into(),
        model: Some(Arc::new(reader.clone())),
        allow_channel_speech,
    });
    let (world, chat) = stage(move |agent| {
        (agent.subconscious, agent.speculative_channel_chunks) = (subconscious.clone(), true);
        agent.locus_rule = LocusRule::LatestInbound;
    })
    .await;
    chat.say("general", "focus").await;
    let responding = call(&world.model, "tune_out", terms).await;
    responding.request.result().unwrap();
    responding.end().await;
    (world, chat, reader)
}

#[tokio::test(start_paused = true)]
async fn a_tune_out_holds_traffic_across_a_restart_and_ends_with_the_newest() {
    let (mut world, chat, _) =
        tuned_out(json!({"channelId": "ops", "durationSeconds": 100, "backlogCap": 2}), None).await;
    chat.say("ops", "first").await;
    assert_eq!(chat.got("channels/acknowledge")[0]["intent"], "suppressed-tuned-out");
    world.restart().await;
    for text in ["second", "third"] {
        chat.deliver(tagged("ops", text, "chat:ambient")).await;
    }
    assert_eq!(chat.got("channels/acknowledge").len(), 1);
    assert_omits(&world.next_turn().await.told(), "second");

    pass_seconds(100).await;
    let responding = world.model.asked().await;
    assert_says(&responding.request.news(), &["It held 3 messages", "second", "third"]);
    assert_omits(&responding.request.news(), "first");
    responding.say("Back.").await;
    world.restart().await;
    chat.say("ops", "fourth").await;
    world.model.asked().await.say("Here.").await;
    assert_eq!(chat.posts(), ["ops: Back.", "ops: Here."]);
}

#[tokio::test(start_paused = true)]
async fn only_a_cancel_changes_a_tuned_out_channel() {
    let (world, chat, _) = tuned_out(json!({"channelId": "ops"}), None).await;
    chat.say("ops", "missed").await;
    world.type_line("try").await;
    let mut responding = world.model.asked().await;
    for tool in ["channel_open", "channel_close", "channel_decline", "tune_out"] {
        responding.call(tool, json!({"channelId": "ops", "messageId": "m"})).end().await;
        responding = world.model.asked().await;
        assert_says(&responding.request.result().unwrap_err(), &["tuned out", "cancel"]);
    }
    responding.call("tune_out", json!({"channelId": "ops", "mode": "cancel"})).end().await;
    let responding = world.model.asked().await;
    assert_says(&responding.request.news(), &["cancelled", "It held 1 message", "missed"]);
    responding.call("tune_out", json!({"channelId": "ops"})).end().await;
    world.model.asked().await.request.result().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_private_backlog_is_never_read_in_a_groups_turn() {
    for is_cancelled in [false, true] {
        let (world, chat, _) = tuned_out(json!({"channelId": "dm", "durationSeconds": 10}), None).await;
        chat.deliver(tagged("dm", "a secret", "chat:dm")).await;
        chat.say("general", "hello").await;
        pass_seconds(if is_cancelled { 0 } else { 10 }).await;
        world
            .model
            .asked_about("hello")
            .await
            .call("tune_out", json!({"channelId": "dm", "mode": "cancel"}))
            .end()
            .await;
        let private = world.model.asked_about("a secret").await;
        let responding = world.model.asked().await;
        assert_omits(&responding.request.told(), "secret");
        responding.say("Hello.").await;
        private.say("Kept.").await;
        assert_eq!(chat.posts(), ["general: Hello.", "dm: Kept."]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_echo_of_the_agents_own_post_wakes_neither_it_nor_its_reader() {
    let terms = json!({"channelId": "ops", "durationSeconds": 10, "cadenceSeconds": 1});
    let (world, chat, reader) = tuned_out(terms, Some(true)).await;
    chat.deliver(tagged("ops", "my own", "chat:from-self")).await;
    pass_seconds(10).await;
    assert!(reader.try_asked().await.is_none());
    assert_idle(&world).await;
}

#[tokio::test(start_paused = true)]
async fn a_reader_looks_at_the_cadence_or_on_a_mention_at_most_once_a_minute() {
    let (world, chat, reader) = tuned_out(json!({"channelId": "ops", "cadenceSeconds": 300}), Some(false)).await;
    for (tag, text, wait) in [("chat:ambient", "one", 300), ("chat:mention", "two", 60)] {
        chat.deliver(tagged("ops", text, tag)).await;
        pass_seconds(wait - 1).await;
        assert!(reader.try_asked().await.is_none(), "{text}");
        pass_seconds(1).await;
        let responding = reader.asked().await;
        assert_eq!(responding.request.prompt.system, "You read.");
        assert_says(&responding.request.told(), &[&format!("\n{text}"), "tuned out"]);
        responding.say("Nothing much.").await;
    }
    pass_seconds(3600).await;
    assert!(reader.try_asked().await.is_none());
    assert_idle(&world).await;
    assert!(chat.posts().is_empty() && world.screen.offered.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_reader_has_its_own_tools_alone_and_speaks_only_where_it_still_holds() {
    for may_speak in [false, true] {
        let (world, chat, reader) = tuned_out(json!({"channelId": "ops"}), Some(may_speak)).await;
        chat.say("ops", "urgent").await;
        let mut responding = speak_early(&reader, "ops").await;
        assert_eq!(responding.request.prompt.tools.len(), 2 + usize::from(may_speak));
        let calls = [
            ("speak_in_channel", "general", false),
            ("speak_in_channel", "ops", may_speak),
            ("deliver_summary", "ops", true),
            ("cancel_tuneout", "ops", true),
            ("speak_in_channel", "ops", false),
        ];
        for (tool, channel, is_allowed) in calls {
            responding.call(tool, json!({"channelId": channel, "text": "Soon."})).end().await;
            responding = reader.asked().await;
            assert_eq!(responding.request.result().is_ok(), is_allowed, "{tool} {channel}");
        }
        responding.end().await;

        let summary = world.model.asked().await;
        assert_says(&summary.request.news(), &["[subconscious]", "Soon."]);
        summary.say("This must not fall back on a group.").await;
        assert_says(&world.model.asked().await.request.news(), &["[tune-out]", "urgent"]);
        assert_eq!(chat.speech(), Vec::from_iter(may_speak.then_some("publish Soon.")));
    }
}
