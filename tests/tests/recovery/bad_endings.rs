//! Responses that end a turn badly, or would never end it.

use agent_core::Mode;
use agent_core::model::{Event, Stop};

use super::*;

#[tokio::test(start_paused = true)]
async fn an_empty_response_after_a_servers_tool_is_asked_again() {
    let (world, chat) = scripted().await;
    let id = ask(&chat, "ops", "look it up").await;
    world.model.asked().await.call(LOOK_UP, json!({})).end().await;
    world.model.asked().await.text(" \n").end().await;
    let responding = world.model.asked().await;
    assert_says(&responding.request.news(), &["done", "Your response was empty"]);
    responding.say("Found.").await;
    assert_eq!(chat.posts(), ["ops: Found."]);
    assert!(signs(&chat, &id).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_second_empty_response_ends_the_turn_with_a_sign() {
    let (world, chat) = scripted().await;
    let id = ask(&chat, "ops", "look it up").await;
    for _ in 0..2 {
        world.model.asked().await.call(LOOK_UP, json!({})).end().await;
        world.model.asked().await.end().await;
    }
    assert!(world.model.try_asked().await.is_none());
    assert_eq!(signs(&chat, &id), ["failed"]);
}

#[tokio::test(start_paused = true)]
async fn silence_is_left_alone_if_nobody_asked_or_the_turn_has_spoken_or_chose_it() {
    let cases = [
        ("chat:ambient", "", LOOK_UP, ""),
        ("chat:mention", "Looking.", LOOK_UP, ""),
        ("chat:mention", "", "channel_list", ""),
        ("chat:mention", "", LOOK_UP, "NO_REPLY"),
    ];
    for (tag, first_words, tool, last_words) in cases {
        let (world, chat) = scripted().await;
        let mut asking = message("ops", "look it up");
        asking["tags"] = json!([tag]);
        let id = deliver(&chat, asking).await;
        world.model.asked().await.text(first_words).call(tool, json!({})).end().await;
        world.model.asked().await.say(last_words).await;
        assert!(world.model.try_asked().await.is_none(), "{tag} {first_words} {tool} {last_words}");
        assert!(signs(&chat, &id).is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_the_token_limit_cut_is_posted_and_the_agent_is_told() {
    let (world, chat) = scripted().await;
    let id = ask(&chat, "ops", "how?").await;
    world.model.asked().await.text("First, un").end_with(Stop::Truncated).await;
    assert_eq!(chat.posts(), ["ops: First, un"]);
    assert!(signs(&chat, &id).is_empty());
    assert_says(&world.next_turn().await.news(), &["The token limit cut your reply short"]);
}

#[tokio::test(start_paused = true)]
async fn reasoning_that_uses_up_the_tokens_is_logged_with_the_key_and_gets_a_sign() {
    let log = Log::keep();
    let (world, chat) = scripted().await;
    let id = ask(&chat, "ops", "how?").await;
    world.model.asked().await.text("<think>Let me see").end_with(Stop::Truncated).await;
    assert!(chat.posts().is_empty());
    assert_eq!(signs(&chat, &id), ["failed"]);
    assert_says(&log.text(), &["WARN", "maxTokens"]);
}

#[tokio::test(start_paused = true)]
async fn a_response_that_the_provider_stops_as_a_refusal_gets_a_sign_and_none_of_it_is_posted() {
    let (world, chat) = scripted().await;
    let id = ask(&chat, "ops", "how?").await;
    world.model.asked().await.text("First you").end_with(Stop::Refused).await;
    assert!(chat.posts().is_empty());
    assert_eq!(signs(&chat, &id), ["failed"]);
}

#[tokio::test(start_paused = true)]
async fn the_same_failing_call_is_warned_of_at_the_third_and_ends_the_turn_at_the_fifth() {
    let (world, chat) = scripted().await;
    chat.answer("tools/call", json!({"isError": true, "content": [{"type": "text", "text": "no such file"}]}));
    let id = ask(&chat, "ops", "read a.txt").await;
    for failures in 0..5 {
        let responding = world.model.asked().await;
        assert_eq!(responding.request.news().contains("has failed 3 times"), failures == 3);
        responding.call(LOOK_UP, json!({"path": "a.txt"})).end().await;
    }
    assert!(world.model.try_asked().await.is_none());
    assert_eq!(signs(&chat, &id), ["failed"]);
    assert_says(&world.next_turn().await.news(), &["The host ended this turn"]);
}

#[tokio::test(start_paused = true)]
async fn different_calls_that_fail_end_nothing() {
    let (world, chat) = scripted().await;
    chat.answer("tools/call", json!({"isError": true, "content": []}));
    chat.say("ops", "find it").await;
    for path in 0..8 {
        world.model.asked().await.call(LOOK_UP, json!({ "path": path })).end().await;
    }
    assert_omits(&world.model.asked().await.request.told(), "[tool-limit]");
}

#[tokio::test(start_paused = true)]
async fn a_bounce_that_the_agent_has_read_starts_no_turn() {
    let chat = chat();
    let world = World::with_agent(&[&chat], |agent| agent.routing = Mode::Explicit).await;
    chat.say("ops", "hello").await;
    world.model.asked().await.text(">>#nowhere Lost.").call("channel_list", json!({})).end().await;
    world.model.asked().await.say(">>#ops Found.").await;
    assert_eq!(chat.posts(), ["ops: Found."]);
    assert!(world.model.try_asked().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_request_with_nothing_new_still_ends_on_the_users_side() {
    let (world, _chat) = scripted().await;
    world.type_line("hello").await;
    world.model.asked().await.text("One moment.").end_with(Stop::Paused).await;
    assert_says(&world.model.asked().await.request.news(), &["It is your turn"]);
}

#[tokio::test(start_paused = true)]
async fn text_that_is_not_for_people_is_neither_spoken_nor_posted() {
    let room = TestServer::new("room", [voice("stage")]);
    let world = World::with_agent(&[&room], |agent| agent.speculative_plain_speech = true).await;
    for fragments in [&["<", "think", ">Slow guest.</", "think>\n\n", "Four."][..], &["NO_", "REPLY"]] {
        room.say("stage", "two and two?").await;
        let responding = world.model.asked().await;
        for fragment in fragments {
            responding.send(Event::Text { block: 0, text: (*fragment).into() });
            settle().await;
        }
        responding.end().await;
    }
    assert_eq!(room.speech(), ["chunk Four.", "publish Four.", "complete Four."]);
}

#[tokio::test(start_paused = true)]
async fn a_direct_message_to_someone_else_does_not_hold_back_the_answer() {
    let (world, chat) = scripted().await;
    chat.say("ops", "tell bo").await;
    world.model.asked().await.call("mcpl--chat--send_dm", json!({"userId": "u-2", "content": "Hi."})).end().await;
    world.model.asked().await.say("I have told bo.").await;
    assert_eq!(chat.posts(), ["ops: I have told bo."]);
}
