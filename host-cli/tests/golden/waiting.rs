//! Messages and timers that were waiting when the old host stopped. Every stored deadline has passed since.

use serde_json::json;

use crate::scene::{Scene, assert_holds, assert_lacks};
use crate::server::{DIRECT, GENERAL, NEWS, OPS};

/// Starts the store's host, and gives the channel in which it answers `word` without being asked again.
#[track_caller]
fn answer_to(word: &str, store: &str) -> (Scene, String) {
    let mut scene = Scene::copy(store);
    scene.reply_to(word, "atLast");
    scene.start();
    let channel = scene.await_post("atLast");
    (scene, channel)
}

#[test]
fn a_parked_message_is_answered() {
    let (scene, channel) = answer_to("markParkedQuestion", "parked");
    assert_eq!(channel, GENERAL);
    assert_holds(&scene.await_request("markParkedQuestion").text(), &["markEarlierAnswer", "markParkedQuestion"]);
}

#[test]
fn a_deferred_message_wakes_nobody_and_is_read_in_the_next_turn() {
    let scene = Scene::open("everyday");
    assert_holds(&scene.ask(GENERAL).text(), &["markDeferredMessage"]);
    assert_eq!(scene.shared.lock().requests.len(), 1);
}

#[test]
fn a_spent_budget_has_renewed_and_the_message_that_it_deferred_is_read() {
    let scene = Scene::open("budget");
    assert_holds(&scene.ask(GENERAL).text(), &["markCostlyAnswer", "markOverBudget"]);
}

#[test]
fn a_self_wake_fires_once() {
    let mut scene = Scene::open("self-wake");
    assert_holds(&scene.await_request("markTimerQuestion").after("markTimerQuestion"), &["markTimerReason", "[timer]"]);
    scene.ask(GENERAL);
    scene.restart();
    assert_eq!(scene.ask(GENERAL).after("markTimerQuestion").matches("[timer]").count(), 1);
}

#[test]
fn a_sleep_ends_and_the_message_that_waited_for_it_is_answered() {
    let scene = Scene::open("sleep");
    scene
        .shared
        .wait_for("an answer in #ops", |seen| seen.posts_of("Noted.").into_iter().find(|channel| channel == OPS));
    scene.await_request("markWhileAsleep");
    scene.shared.wait_for("the end of the sleep", |seen| {
        seen.requests.iter().any(|request| request.after("markSleepQuestion").contains("[timer]")).then_some(())
    });
    assert_eq!(scene.shared.lock().posts_of("markGoodNight"), [""; 0]);
}

#[test]
fn a_tune_out_whose_time_is_up_ends_with_its_backlog() {
    let scene = Scene::open("tune-outs");
    assert_holds(&scene.await_request("markFirstBacklog").text(), &["markFirstBacklog", "markSecondBacklog"]);
    scene
        .shared
        .wait_for("an answer in #news", |seen| seen.posts_of("Noted.").into_iter().find(|channel| channel == NEWS));
    scene.ask(NEWS);
}

#[test]
fn the_backlog_of_a_direct_channel_is_answered_there() {
    let (_scene, channel) = answer_to("markPrivateBacklog", "tune-outs");
    assert_eq!(channel, DIRECT);
}

#[test]
fn a_tune_out_with_no_end_holds_until_it_is_cancelled() {
    let scene = Scene::open("tune-outs");
    scene.say(OPS, "newBacklog");
    assert_lacks(&scene.ask(GENERAL).text(), &["markStillTunedOut", "newBacklog"]);
    scene.call(GENERAL, "tune_out", json!({"channelId": OPS, "mode": "cancel"}));
    assert_holds(&scene.await_request("newBacklog").text(), &["markStillTunedOut", "newBacklog"]);
    scene.ask(OPS);
}
