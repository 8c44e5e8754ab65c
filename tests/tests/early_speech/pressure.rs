use std::sync::Arc;

use serde_json::json;

use super::*;

const FRAGMENTS: usize = 600;

/// Writes more than a pipe and a queue hold to a server that has stopped reading, and gives the whole text.
async fn flood(call: &Responding, server: &TestServer) -> String {
    server.set_reading(false).await;
    let mut text = String::from("Hel");
    for number in 0..FRAGMENTS {
        let fragment = format!("{number:01024}");
        call.write(&fragment).await;
        text += &fragment;
    }
    text
}

fn streamed(server: &TestServer) -> String {
    let chunks = server.got("channels/outgoing/chunk");
    assert!(chunks.iter().enumerate().all(|(seq, chunk)| chunk["seq"] == seq));
    assert!(chunks.len() < FRAGMENTS, "waiting text was not merged");
    chunks.iter().map(|chunk| chunk["content"].as_str().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_stalled_server_delays_no_other_and_gets_the_rest_merged_once_it_reads() {
    let (stalled, other) = (TestServer::new("voice", [voice("room")]), TestServer::new("other", [voice("den")]));
    let world = World::with_agent(&[&stalled, &other], speaks_early).await;
    let call = mid_word(&world, &stalled).await;
    let text = flood(&call, &stalled).await;
    call.write(CLOSING).await;
    let call = call.begin_call("c2", PUBLISH);
    call.write(r#"{"channelId":"den","serverId":"other","content":"Hi"}"#).await;
    assert_eq!(other.speech(), ["chunk Hi"]);

    stalled.set_reading(true).await;
    assert!(streamed(&stalled) == text);
    call.end().await;
    assert!(stalled.speech().ends_with(&[format!("publish {text}"), format!("complete {text}")]));
}

#[tokio::test(start_paused = true)]
async fn text_that_still_waits_when_the_call_ends_goes_before_the_publish() {
    let (world, server) = stage().await;
    let call = mid_word(&world, &server).await;
    let text = flood(&call, &server).await + "lo";
    finish_word(call).await;
    server.set_reading(true).await;
    assert!(streamed(&server) == text);
    assert!(server.speech().ends_with(&[format!("publish {text}"), format!("complete {text}")]));
}

#[tokio::test(start_paused = true)]
async fn the_last_chunk_goes_even_if_its_publish_took_the_only_room() {
    let (world, server) = stage_with(|config| config.agents[0].context.tokens = 1_000_000).await;
    let call = mid_word(&world, &server).await;
    server.set_reading(false).await;
    // Frames larger than the pipe make room one at a time.
    for _ in 0..3 {
        call.write(&"a".repeat(200_000)).await;
    }
    flood(&call, &server).await;
    finish_word(call).await;
    server.set_reading(true).await;
    assert!(server.posts() == [format!("room: {}", streamed(&server))]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_stays_stalled_fails_the_publish_and_later_reads_a_cancel() {
    // The flood is more than the usual budget.
    let (world, server) = stage_with(|config| config.agents[0].context.tokens = 1_000_000).await;
    let call = mid_word(&world, &server).await;
    flood(&call, &server).await;
    finish_word(call).await;
    pass_seconds(61).await;
    let request = world.model.asked().await.request;
    assert_says(&request.result().unwrap_err(), &["nothing was posted", "stopped reading"]);
    server.set_reading(true).await;
    assert_eq!(server.posts(), [""; 0]);
    assert_eq!(server.speech().last().unwrap(), "cancel");
    assert!(!streamed(&server).ends_with("lo"), "text was streamed for a publish that had already failed");
    assert_says(&request.news(), &["[early-speech]", "Hel000"]);
}

#[tokio::test(start_paused = true)]
async fn chunks_wait_for_no_disk_and_a_publish_that_cannot_be_stored_is_cancelled() {
    for (disk, end) in [(Disk::Stalled, &["publish Hello", "complete Hello"][..]), (Disk::Full, &["cancel"])] {
        let store = Arc::new(TestStore::default());
        let shared = store.clone();
        let (world, server) = stage_with(move |config| config.store = shared.clone()).await;
        let call = begin(&world, &server).await;
        store.set(disk).await;
        call.write(&format!("{OPENING}Hel")).await;
        finish_word(call).await;
        assert_eq!(server.speech()[..2], ["chunk Hel", "chunk lo"]);
        assert_eq!(server.posts(), [""; 0]);
        store.set(Disk::Working).await;
        assert_eq!(server.speech()[2..], *end);
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_dies_while_its_task_waits_for_the_disk_does_not_hang_the_turn() {
    let store = Arc::new(TestStore::default());
    let shared = store.clone();
    let (world, server) = stage_with(move |config| config.store = shared.clone()).await;
    let call = mid_word(&world, &server).await;
    store.set(Disk::Stalled).await;
    let incoming = |_| json!({"method": "channels/incoming", "params": {"messages": [message("text", "Hi")]}});
    server.send((0..1100).map(incoming)).await;
    server.disconnect().await;
    // The first write is how the host finds that the pipe is broken.
    call.write("l").await;
    finish_word(call).await;
    store.set(Disk::Working).await;
    assert_heard(&world.model.asked_about("[early-speech]").await.request.news(), "Hell");
}

#[tokio::test(start_paused = true)]
async fn a_stop_while_a_publish_waits_for_the_disk_cancels_it_whether_or_not_the_disk_returns() {
    for disk in [Disk::Working, Disk::Stalled] {
        let store = Arc::new(TestStore::default());
        let shared = store.clone();
        let (mut world, server) = stage_with(move |config| config.store = shared.clone()).await;
        let call = mid_word(&world, &server).await;
        call.write(&format!("lo{CLOSING}")).await;
        store.set(Disk::Stalled).await;
        call.end().await;
        let stopping = world.stop(Some(std::time::Duration::from_secs(1))).await;
        store.set(disk).await;
        stopping.await.unwrap();
        assert_eq!(server.speech(), ["chunk Hel", "chunk lo", "cancel"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_a_stop_cuts_off_still_completes_its_ordinary_stream() {
    let (mut world, server) = stage().await;
    server.say("text", "Talk to me").await;
    let call = world.model.asked().await.text("One").call("think", json!({"content": "more"}));
    call.end().await;
    server.hold("channels/publish");
    world.model.asked().await.say("Two").await;
    world.stop(Some(std::time::Duration::from_secs(1))).await.await.unwrap();
    let ends = server.got("channels/outgoing/complete");
    assert_eq!(Vec::from_iter(ends.iter().map(|end| &end["content"][0]["text"])), ["One"]);
}
