//! A task that panics is reported and started again.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_turn_that_panics_is_reported_and_run_again() {
    let log = Log::keep();
    let (mut world, chat, provider) = stage().await;
    let mut bugs = [Answer::Panic].into_iter();
    provider.follow(move |_| bugs.next().unwrap_or(Answer::Reply));
    ask(&chat, "ops", "status?").await;
    assert_eq!(chat.posts(), ["ops: From first."]);
    assert_says(&log.text(), &["ERROR", "a conversation of ada panicked"]);
    assert_says(&json!(world.traces()).to_string(), &["host:task-restarted"]);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_always_causes_a_panic_gets_a_sign_and_holds_up_no_other() {
    let (_world, chat, provider) = stage().await;
    provider.follow(|asked| if asked.holds("crash") { Answer::Panic } else { Answer::Reply });
    let id = ask(&chat, "ops", "crash").await;
    pass_seconds(HOUR).await;
    assert_eq!(signs(&chat, &id), ["failed"]);
    assert_eq!(provider.take_requests().len(), 2);
    ask(&chat, "ops", "status?").await;
    assert_eq!(chat.posts(), ["ops: From first."]);
}

#[tokio::test(start_paused = true)]
async fn a_summary_that_panics_is_reported_and_written_later() {
    let log = Log::keep();
    let (_world, chat, provider) = stage_with(|config| config.agents[0].context.tokens = 10_000).await;
    let mut bugs = [Answer::Panic].into_iter();
    provider.follow(move |asked| asked.is_summary().then(|| bugs.next()).flatten().unwrap_or(Answer::Reply));
    for at in 0..25 {
        ask(&chat, "ops", &format!("fact-{at} {}", "word ".repeat(300))).await;
    }
    assert_says(&log.text(), &["ERROR", "panicked"]);
    assert_says(&provider.last_answered().text(), &["[history]", "fact-0 fact-1 "]);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_panics_holds_up_writes_only_for_as_long_as_it_does() {
    let store = TestStore::default();
    let chat = chat();
    let shared = Arc::new(store.clone());
    let world = World::with(&[&chat], move |config| config.store = shared.clone()).await;
    chat.say("ops", "status?").await;
    let responding = world.model.asked().await;
    store.set(Disk::Panicking).await;
    responding.say("Green.").await;
    assert!(chat.posts().is_empty());
    store.set(Disk::Working).await;
    pass_seconds(2).await;
    assert_eq!(chat.posts(), ["ops: Green."]);
}
