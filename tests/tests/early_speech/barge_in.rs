//! A person speaks over a stream.

use std::sync::Arc;

use serde_json::{Value, json};

use super::live::{live_stage, talking};
use super::*;

/// A message that no wake rule would wake for.
fn interruption(channel: &str, interrupts: Value) -> Value {
    let mut message = message(channel, "Wait");
    message["metadata"] = json!({ "interrupts": interrupts });
    message["tags"] = json!(["chat:from-self"]);
    message
}

fn heard(stream: &str, chars: u64) -> Value {
    interruption("room", json!({"streamId": stream, "heardChars": chars}))
}

#[tokio::test(start_paused = true)]
async fn a_stream_being_written_is_cancelled_and_the_message_opens_the_next_turn() {
    for stream in ["spec_1.0", "spec_c1"] {
        let (world, server) = live_stage().await;
        let response = match stream {
            "spec_c1" => mid_word(&world, &server).await,
            _ => talking(&world, &server, "Hel").await,
        };
        server.say("text", "Older").await;
        server.deliver(heard(stream, 2)).await;
        let next = world.model.asked_about("Wait").await;
        assert!(response.is_aborted());
        assert_eq!(server.speech(), ["chunk Hel", "cancel"]);
        let told = next.request.told();
        assert_says(&told, &["[barge-in]", r#"heard only: "He""#, "Wait"]);
        ["may have been heard", "Older"].iter().for_each(|part| assert_omits(&told, part));
        assert_eq!(told.matches("Talk to me").count(), 1);

        next.say("Yes?").await;
        assert_eq!(server.speech()[2..], ["chunk Yes?", "publish Yes?", "complete Yes?"]);
        world.model.asked().await.end().await;
        pass_seconds(3600).await;
        assert!(world.model.try_asked().await.is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn a_published_stream_is_quoted_as_far_as_it_was_heard() {
    for (count, quote) in [
        (json!(2), r#"only: "Ö😀""#),
        (json!(0), r#"only: """#),
        (json!(u64::MAX), r#"only: "Ö😀 so""#),
        (json!(null), r#"at most: "Ö😀 so""#),
        (json!(-1), r#"at most: "Ö😀 so""#),
    ] {
        let (world, server) = live_stage().await;
        talking(&world, &server, "Ö😀 so").await.end().await;
        server.deliver(interruption("room", json!({"streamId": "spec_1.0", "heardChars": count}))).await;
        assert_says(&world.model.asked().await.request.news(), &[quote, "Wait"]);
        assert_eq!(server.speech().last().unwrap(), "complete Ö😀 so");
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_turn_is_not_ended_by_an_earlier_turns_stream() {
    let (world, server) = live_stage().await;
    talking(&world, &server, "A").await.end().await;
    let later = talking(&world, &server, "B").await;
    server.deliver(heard("spec_1.0", 1)).await;
    assert!(!later.is_aborted());
    later.end().await;
    assert_says(&world.model.asked().await.request.news(), &[r#"only: "A""#, "Wait"]);
}

#[tokio::test(start_paused = true)]
async fn a_publish_under_way_keeps_its_result_and_the_message_still_gets_a_turn() {
    let (world, server) = live_stage().await;
    server.hold("channels/publish");
    finish_word(mid_word(&world, &server).await).await;
    server.deliver(heard("spec_c1", 4)).await;
    server.held("channels/publish").unwrap().answer(json!({"delivered": true})).await;
    let next = world.model.asked().await;
    assert!(next.request.result().is_ok() && !next.is_aborted());
    assert_says(&next.request.news(), &["[turn-interrupted]", r#"only: "Hell""#, "Wait"]);
    assert_eq!(server.speech()[2..], ["publish Hello", "complete Hello"]);
}

#[tokio::test(start_paused = true)]
async fn the_cancel_waits_for_no_disk_and_the_publish_that_did_is_refused() {
    let store = Arc::new(TestStore::default());
    let shared = store.clone();
    let (world, server) = stage_with(move |config| config.store = shared.clone()).await;
    let call = mid_word(&world, &server).await;
    store.set(Disk::Stalled).await;
    finish_word(call).await;
    let params = json!({"messages": [heard("spec_c1", 1)]});
    server.send([json!({"id": "in", "method": "channels/incoming", "params": params})]).await;
    assert_eq!(server.speech(), ["chunk Hel", "chunk lo", "cancel"]);
    store.set(Disk::Working).await;
    assert_says(&next_news(&world).await, &[r#"only: "H""#]);
    assert_eq!(server.speech().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn only_the_streams_own_channel_and_server_can_interrupt_it() {
    let (server, other) =
        (TestServer::new("voice", [voice("room"), voice("hall")]), TestServer::new("other", [voice("room")]));
    let world = World::with_agent(&[&server, &other], speaks_early).await;
    let call = mid_word(&world, &server).await;
    for (from, channel, interrupts) in [
        (&server, "hall", json!({"streamId": "spec_c1"})),
        (&other, "room", json!({"streamId": "spec_c1"})),
        (&server, "room", json!({"streamId": "spec_unknown"})),
        (&server, "room", json!("spec_c1")),
    ] {
        from.deliver(interruption(channel, interrupts)).await;
    }
    finish_word(call).await;
    assert_eq!(server.speech().last().unwrap(), "complete Hello");
    let news = next_news(&world).await;
    assert_says(&news, &["Wait"]);
    assert_omits(&news, "[barge-in]");
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_unknown_once_interrupted_long_past_or_on_a_new_connection() {
    let (world, server) = live_stage().await;
    for _ in 0..65 {
        talking(&world, &server, "A").await.end().await;
    }
    for (stream, is_known) in [("spec_1.0", false), ("spec_2.0", true), ("spec_2.0", false)] {
        server.deliver(heard(stream, 1)).await;
        let next = world.model.try_asked().await;
        assert_eq!(next.is_some(), is_known, "{stream}");
        if let Some(next) = next {
            next.end().await;
        }
    }
    server.disconnect().await;
    pass_seconds(60).await;
    server.deliver(heard("spec_65.0", 1)).await;
    assert!(world.model.try_asked().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn an_ended_stream_is_forgotten_once_more_than_a_mebibyte_is_remembered() {
    for (bytes, is_remembered) in [(1 << 20, true), ((1 << 20) + 1, false)] {
        let (world, server) = stage_with(|config| config.agents[0].context.tokens = 10_000_000).await;
        let call = begin(&world, &server).await;
        call.write(&format!("{OPENING}{}{CLOSING}", "x".repeat(bytes))).await;
        call.end().await;
        let call = world.model.asked().await.begin_call("c2", PUBLISH);
        call.write(&format!("{OPENING}Hel")).await;
        server.deliver(heard("spec_c1", 1)).await;
        assert_eq!(call.is_aborted(), is_remembered);
    }
}

#[tokio::test(start_paused = true)]
async fn just_as_many_streams_are_forgotten_as_it_takes_to_make_room() {
    for (second, fits) in [(1 << 20, true), ((1 << 20) + 1, false)] {
        let (world, server) = stage_with(|config| config.agents[0].context.tokens = 10_000_000).await;
        let mut call = begin(&world, &server).await;
        for (bytes, next) in [(2, "c2"), (second, "c3")] {
            call.write(&format!("{OPENING}{}{CLOSING}", "x".repeat(bytes))).await;
            call.end().await;
            call = world.model.asked().await.begin_call(next, PUBLISH);
        }
        call.write(&format!("{OPENING}Hel")).await;
        for (stream, is_remembered) in [("spec_c1", false), ("spec_c2", fits)] {
            server.deliver(heard(stream, 1)).await;
            assert_eq!(call.is_aborted(), is_remembered, "{stream}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_can_be_cut_however_many_have_begun_since() {
    let (world, server) = stage().await;
    let mut call = mid_word(&world, &server).await;
    call.write(CLOSING).await;
    for later in 0..100 {
        call = call.begin_call(&format!("later{later}"), PUBLISH);
        call.write(r#"{"channelId":"hall","serverId":"voice","content":"And"}"#).await;
    }
    server.deliver(heard("spec_c1", 2)).await;
    assert!(call.is_aborted());
    assert_says(&world.model.asked().await.request.told(), &[r#"heard only: "He""#]);
}
