use agent_core::Mode;
use agent_core::model::{Event, Stop, Usage};

use crate::*;

const PUBLISH: &str = "channel_publish";
const SEND: &str = "mcpl--chat--send_message";

#[tokio::test(start_paused = true)]
async fn a_delivered_reply_has_its_place_receipt_and_tokens() {
    let scene = Scene::start().await;
    let usage = Usage { input_tokens: 900, cache_read_tokens: 800, output_tokens: 7, ..Usage::default() };
    let responding = scene.ask("ops").await.text("Green.");
    responding.send(Event::Finished { stop: Stop::Complete, usage });
    settle().await;
    let words = [
        "Message q from visitor in #ops",
        "\"status?\"",
        "It wakes the agent: ",
        "Wrote    \"Green.\"",
        "→ delivered to #ops",
        "as post posted",
        "Receipt  [delivered]",
        "900 in (800 cached, 100 uncached), 7 out",
    ];
    scene.assert_story(&words).await;
}

#[tokio::test(start_paused = true)]
async fn an_early_speech_turn_has_each_moment_of_its_timeline() {
    let scene = Scene::with(|agent| agent.speculative_channel_chunks = true).await;
    scene.chat.hold("channels/publish");
    let responding = scene.ask("call").await;
    pass_seconds(1).await;
    let responding = responding.begin_call("c", PUBLISH);
    pass_seconds(1).await;
    responding.write(r#"{"channelId":"call","serverId":"chat","content":"Hello there"#).await;
    pass_seconds(1).await;
    responding.write(r#""}"#).await;
    responding.end().await;
    pass_seconds(1).await;
    assert_says(&scene.why(&[]), &["on its way to", "the turn is running"]);
    assert_eq!(scene.json("q")[0]["status"]["is"], "in_turn");
    scene.chat.held("channels/publish").unwrap().answer(json!({"delivered": true})).await;
    pass_seconds(1).await;
    scene.world.model.asked().await.end().await;

    let at = scene.archive().turns(None, 1, 0..i64::MAX).unwrap()[0].record.timings;
    let moments = [at.request, at.first_token, at.first_chunk, at.publish, at.answer, at.receipt];
    assert_eq!(moments.map(|moment| moment.unwrap().duration_since(at.message).as_secs()), [0, 1, 2, 3, 4, 5]);
    scene.assert_story(&["Sent     \"Hello there\" with channel_publish", "first chunk +2"]).await;
}

#[tokio::test(start_paused = true)]
async fn an_inbound_only_channel_refuses_speech_and_a_publish_alike() {
    let scene = Scene::start().await;
    scene.ask("news").await.text("One.").call(PUBLISH, json!({"channelId": "news", "content": "Two."})).end().await;
    scene.world.model.asked().await.end().await;
    let speech = &scene.json("q")[0]["turns"][0]["speech"];
    for text in ["One.", "Two."] {
        let piece = speech.as_array().unwrap().iter().find(|piece| piece["text"] == text).unwrap();
        assert_eq!(piece["fate"], "failed");
        assert_says(piece["reason"].as_str().unwrap(), &["inbound"]);
    }
    scene.assert_story(&["→ not posted to #news", "inbound"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_held_draft_is_followed_to_its_end() {
    for (action, end) in [("resend", "which was delivered to"), ("dismiss", "which was dismissed at")] {
        let scene = Scene::start().await;
        scene.ask("ops").await.call(SEND, json!({"channelId": "ops", "content": "Green."})).end().await;
        scene.world.model.asked().await.say("I told them.").await;
        let held = ["Sent     \"Green.\" with mcpl--chat--send_message", "held, not posted to #ops", "still held"];
        assert_says(&scene.why(&[]), &held);
        scene.chat.say("ops", "and?").await;
        let order = json!({"action": action, "draftIds": ["d-0000001"], "destination": "#ops"});
        scene.world.model.asked().await.call("drafts", order).end().await;
        scene.world.model.asked().await.end().await;
        scene.assert_story(&["kept as draft d-0000001", end]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_never_comes_is_an_unknown_outcome() {
    let scene = Scene::start().await;
    scene.chat.hold("channels/publish");
    scene.ask("ops").await.say("Green.").await;
    scene.chat.disconnect().await;
    scene.assert_story(&["outcome unknown, so it may have been posted to #ops"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_send_cut_by_a_crash_is_an_unknown_outcome() {
    for (tool, method) in [(PUBLISH, "channels/publish"), (SEND, "tools/call")] {
        let mut scene = Scene::start().await;
        scene.chat.hold(method);
        scene.ask("ops").await.call(tool, json!({"channelId": "ops", "content": "Green."})).end().await;
        scene.world.restart().await;
        scene.world.model.asked().await.end().await;
        scene.assert_story(&["\"Green.\"", "outcome unknown", "the host restarted"]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_bounce_is_told_with_the_turn_that_follows_it() {
    let scene = Scene::with(|agent| agent.routing = Mode::Explicit).await;
    scene.ask("ops").await.say("Green.").await;
    scene.world.model.asked().await.say(">>#ops {{unsent}}").await;
    let words = ["bounced: it had no >>target prefix", "which followed on from a bounce", "Resent   d-0000001"];
    scene.assert_story(&words).await;
}
