//! Events that replace or withdraw an earlier one.

use std::sync::Arc;
use std::time::Duration;

use agent_core::wake::{Behavior, Conditions, Rule, Rules};

use crate::*;

/// The host is paused, so that nothing is read until the test says.
async fn stage() -> (World, TestServer) {
    let chat = TestServer::new("chat", [channel("ops"), channel("dm")]);
    let world = World::start(&[&chat]).await;
    world.handle().set_paused(true);
    (world, chat)
}

async fn push(chat: &TestServer, id: &str, text: &str, coalesce: Value) -> Value {
    chat.ask(PUSH, with(event(id, text), "coalesce", coalesce)).await
}

async fn outcome(chat: &TestServer, id: &str, text: &str, coalesce: Value) -> Value {
    push(chat, id, text, coalesce).await["result"]["coalesce"]["outcome"].take()
}

async fn create(chat: &TestServer, message: Value) -> Value {
    let message = with(with(message, "eventId", "created".into()), "coalesce", json!({"key": "m", "initial": true}));
    chat.deliver(message).await["coalesce"]["outcome"].take()
}

/// An edit or a deletion of the message that [`create`] made.
async fn remark(chat: &TestServer, tag: &str, text: &str) -> Value {
    let coalesce = json!({"key": "m", "channelId": "ops", "retract": tag == "chat:deleted"});
    let event = with(with(event(text, text), "coalesce", coalesce), "tags", json!([tag]));
    chat.ask(PUSH, event).await["result"]["coalesce"]["outcome"].take()
}

/// Runs the turns that are due, and gives all that the agent has then read.
async fn read_all(world: &World) -> String {
    world.handle().set_paused(false);
    while let Some(responding) = world.model.try_asked().await {
        responding.end().await;
    }
    let told = world.next_turn().await.told();
    world.handle().set_paused(true);
    told
}

#[tokio::test(start_paused = true)]
async fn an_unread_event_is_replaced_without_trace_and_a_read_one_stays() {
    let (world, chat) = stage().await;
    assert_eq!(
        chat.got("initialize")[0]["capabilities"]["experimental"]["mcpl"]["eventCoalescing"]["pushEvents"],
        true
    );
    assert_eq!(outcome(&chat, "1", "<cat>", json!({"key": "k", "initial": true})).await, "first");
    let answer = push(&chat, "2", "<cater>", json!({"key": "k"})).await;
    assert_eq!(answer["result"]["coalesce"], json!({"outcome": "replaced", "priorEventId": "1"}));
    assert_omits(&read_all(&world).await, "<cat>");
    assert_eq!(outcome(&chat, "3", "<caterpillar>", json!({"key": "k"})).await, "appended");
    assert_says(&read_all(&world).await, &["<cater>", "<caterpillar>"]);
}

#[tokio::test(start_paused = true)]
async fn an_event_in_a_request_that_fails_counts_as_read() {
    let (world, chat) = stage().await;
    world.handle().set_paused(false);
    outcome(&chat, "1", "<one>", json!({"key": "k", "initial": true})).await;
    world.model.asked().await.go_down().await;
    assert_eq!(outcome(&chat, "2", "<two>", json!({"key": "k"})).await, "appended");
}

#[tokio::test(start_paused = true)]
async fn a_question_that_is_edited_while_it_waits_is_answered_once_as_edited() {
    let (world, chat) = stage().await;
    assert_eq!(create(&chat, message("ops", "<tpyo>")).await, "first");
    assert_eq!(remark(&chat, "chat:edited", "<typo>").await, "replaced");
    world.handle().set_paused(false);
    let responding = world.model.asked().await;
    assert_says(&responding.request.told(), &["from=\"visitor\"", "<typo>"]);
    assert_omits(&responding.request.told(), "<tpyo>");
    responding.say("Yes.").await;
    assert!(world.model.try_asked().await.is_none());
    assert_eq!(chat.posts(), ["ops: Yes."]);
}

#[tokio::test(start_paused = true)]
async fn a_message_deleted_unread_wakes_nobody_and_leaves_nothing_even_after_a_restart() {
    for restarts in [false, true] {
        let (mut world, chat) = stage().await;
        create(&chat, message("ops", "<oops>")).await;
        assert_eq!(remark(&chat, "chat:deleted", "<deleted>").await, "retracted");
        if restarts {
            world.restart().await;
        }
        world.handle().set_paused(false);
        assert!(world.model.try_asked().await.is_none());
        assert_eq!(world.handle().status().agents[0].activity.waiting, 0);
        let told = read_all(&world).await;
        ["<oops>", "<deleted>"].iter().for_each(|words| assert_omits(&told, words));
    }
}

#[tokio::test(start_paused = true)]
async fn a_deletion_is_shown_if_any_version_was_or_may_have_been_read() {
    let (world, chat) = stage().await;
    create(&chat, message("ops", "<original>")).await;
    read_all(&world).await;
    assert_eq!(remark(&chat, "chat:edited", "<edited>").await, "appended");
    assert_eq!(remark(&chat, "chat:deleted", "<deleted>").await, "noted");
    assert_eq!(outcome(&chat, "x", "<unknown>", json!({"key": "never seen", "retract": true})).await, "noted");
    let empty = with(event("y", ""), "payload", json!({"content": []}));
    let answer = chat.ask(PUSH, with(empty, "coalesce", json!({"key": "nor this", "retract": true}))).await;
    assert_eq!(answer["result"]["coalesce"]["outcome"], "consumed");
    let told = read_all(&world).await;
    assert_says(&told, &["<original>", "<deleted>"]);
    assert_omits(&told, "<edited>");
}

#[tokio::test(start_paused = true)]
async fn a_key_reaches_only_its_own_scope_whatever_an_origin_names() {
    let (world, chat) = stage().await;
    create(&chat, message("ops", "<in ops>")).await;
    let elsewhere = with(event("1", "<by origin>"), "origin", json!({"mcplChannelId": "ops"}));
    chat.ask(PUSH, with(elsewhere, "coalesce", json!({"key": "m"}))).await;
    outcome(&chat, "2", "<in dm>", json!({"key": "m", "channelId": "dm"})).await;
    let told = read_all(&world).await;
    ["<in ops>", "<by origin>", "<in dm>"].iter().for_each(|words| has(&told, words));
}

#[tokio::test(start_paused = true)]
async fn no_later_event_of_a_private_subject_is_shared() {
    let (world, chat) = stage().await;
    let private = with(event("1", "<secret>"), "tags", json!(["chat:private"]));
    chat.ask(PUSH, with(private, "coalesce", json!({"key": "k"}))).await;
    assert_eq!(outcome(&chat, "2", "<secret, revised>", json!({"key": "k"})).await, "replaced");
    assert_omits(&read_all(&world).await, "secret");
    outcome(&chat, "3", "<secret, withdrawn>", json!({"key": "k", "retract": true})).await;
    assert_omits(&read_all(&world).await, "secret");
}

#[tokio::test(start_paused = true)]
async fn a_retry_gets_its_first_answer_and_changes_nothing_even_after_a_restart() {
    let (mut world, chat) = stage().await;
    let first = async || outcome(&chat, "1", "<old>", json!({"key": "k", "initial": true})).await;
    first().await;
    outcome(&chat, "2", "<new>", json!({"key": "k"})).await;
    assert_eq!(first().await, "first");
    pass_seconds(3599).await;
    world.restart().await;
    assert_eq!(first().await, "first");
    let told = read_all(&world).await;
    assert_eq!((told.matches("<old>").count(), told.matches("<new>").count()), (0, 1));

    pass_seconds(7200).await;
    outcome(&chat, "3", "<newer>", json!({"key": "k"})).await;
    assert_eq!(world.store.state("", "receipt:").await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_cannot_be_stored_is_refused_and_its_retry_is_taken() {
    let (chat, store) = (TestServer::new("chat", []), Arc::new(TestStore::default()));
    let shared = store.clone();
    let mut world = World::with(&[&chat], move |config| config.store = shared.clone()).await;
    world.handle().set_paused(true);
    outcome(&chat, "1", "<old>", json!({"key": "k", "initial": true})).await;
    store.set(Disk::Full).await;
    assert_eq!(push(&chat, "2", "<new>", json!({"key": "k"})).await["result"]["accepted"], false);
    store.set(Disk::Working).await;
    pass_seconds(5).await;
    assert_eq!(outcome(&chat, "2", "<new>", json!({"key": "k"})).await, "replaced");
    world.restart().await;
    let told = read_all(&world).await;
    assert_eq!((told.matches("<old>").count(), told.matches("<new>").count()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_malformed_or_unauthorised_event_is_refused_and_touches_nothing() {
    let (world, chat) = stage().await;
    create(&chat, message("ops", "<kept>")).await;
    let cases = [
        (json!({}), -32602),
        (json!("m"), -32602),
        (json!({"key": "k".repeat(257)}), -32602),
        (json!({"key": "m", "channelId": "ops", "retract": "yes"}), -32602),
        (json!({"key": "m", "channelId": "ops", "retract": true, "initial": true}), -32602),
        (json!({"key": "m", "channelId": "ops", "deferred": true}), -32602),
        (json!({"key": "m", "channelId": "nowhere"}), -32023),
    ];
    for (coalesce, code) in cases {
        assert_eq!(push(&chat, "e", "<refused>", coalesce).await["error"]["code"], code);
    }
    let without_id = with(message("ops", "<refused>"), "coalesce", json!({"key": "m"}));
    let answer = chat.ask("channels/incoming", json!({"messages": [without_id, message("ops", "<sibling>")]})).await;
    let results = &answer["result"]["results"];
    assert_eq!((&results[0]["reason"], &results[1]["accepted"]), (&json!("coalesce_invalid"), &json!(true)));
    let told = read_all(&world).await;
    assert_says(&told, &["<kept>", "<sibling>"]);
    assert_omits(&told, "<refused>");

    set_policy(&world, policy(&[], &["channels.incoming"])).await;
    assert_eq!(push(&chat, "f", "", json!({"key": "m", "channelId": "ops"})).await["error"]["code"], -32017);
}

#[tokio::test(start_paused = true)]
async fn an_old_yes_that_is_sent_again_is_no_answer_to_a_later_question() {
    let (world, chat) = stage().await;
    let direct = |text| with(message("dm", text), "tags", json!(["chat:dm", "chat:from-human"]));
    let old = direct("yes");
    create(&chat, old.clone()).await;
    read_all(&world).await;
    world.handle().set_paused(false);
    chat.deliver(direct("tell them")).await;
    world.model.asked().await.call("channel_publish", json!({"channelId": "ops", "content": "Late."})).end().await;
    world.model.asked().await.say("Asking.").await;
    chat.deliver(with(with(old, "eventId", "again".into()), "coalesce", json!({"key": "m"}))).await;
    read_all(&world).await;
    assert!(!chat.posts().contains(&"ops: Late.".to_owned()));
    chat.deliver(direct("yes")).await;
    read_all(&world).await;
    assert!(chat.posts().contains(&"ops: Late.".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn another_persons_words_under_the_same_key_keep_their_author() {
    let (world, chat) = stage().await;
    let first = message("ops", "<no>");
    create(&chat, first.clone()).await;
    let other = with(with(first, "author", json!({"id": "u-2", "name": "bob"})), "tags", json!(["chat:edited"]));
    chat.deliver(with(with(other, "eventId", "2".into()), "coalesce", json!({"key": "m"}))).await;
    let told = read_all(&world).await;
    assert_says(&told, &["\"bob\""]);
    assert_omits(&told, "visitor");
}

#[tokio::test(start_paused = true)]
async fn a_subject_that_keeps_changing_still_leaves_its_debounce() {
    let chat = TestServer::new("chat", []);
    let rule =
        Rule { name: "slow".into(), when: Conditions::default(), behavior: Behavior::Debounce(Duration::from_secs(5)) };
    let rules = Rules { rules: vec![rule], defers_by_default: false };
    let world = World::with_agent(&[&chat], move |agent| agent.wake = rules.clone().into()).await;
    for second in 0..6 {
        outcome(&chat, &second.to_string(), &format!("<{second}>"), json!({"key": "k"})).await;
        pass_seconds(1).await;
    }
    assert_says(&world.model.asked().await.request.news(), &["<4>"]);
}

#[tokio::test(start_paused = true)]
async fn a_wake_behind_a_full_queue_of_withdrawn_events_has_its_turn() {
    let (world, chat) = stage().await;
    for key in 0..257 {
        outcome(&chat, &format!("new {key}"), &format!("<{key}>"), json!({"key": key.to_string(), "initial": true}))
            .await;
    }
    for key in 0..256 {
        outcome(&chat, &format!("gone {key}"), "", json!({"key": key.to_string(), "retract": true})).await;
    }
    world.handle().set_paused(false);
    assert_says(&world.model.asked().await.request.news(), &["<256>"]);
}
