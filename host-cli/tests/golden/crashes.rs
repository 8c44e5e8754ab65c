//! Turns in which the old host was killed. Their last commits are only in the write-ahead log.

use crate::scene::{Scene, assert_holds};
use crate::server::{GENERAL, VOICE};

#[test]
fn a_post_that_was_under_way_is_not_sent_again_and_its_outcome_is_unknown() {
    let scene = Scene::open("killed-publish");
    scene.ask(GENERAL);
    let request = scene.ask(GENERAL);
    assert_holds(&request.text(), &["markEarlierAnswer", "markKilledQuestion", "markKilledPost"]);
    let told = request.after("markKilledQuestion");
    assert!(told.contains("unknown") || told.contains("unconfirmed"), "{told}");
    assert_eq!(scene.shared.lock().posts_of("markKilledPost"), [""; 0]);
    assert_holds(&scene.why("markKilledQuestion"), &["markKilledPost", "unknown"]);
}

#[test]
fn a_turn_that_was_in_a_call_goes_on_and_repeats_nothing() {
    let mut scene = Scene::copy("killed-call");
    scene.reply_to("markKilledCall", "atLast");
    scene.start();
    assert_eq!(scene.await_post("atLast"), VOICE);

    let request = scene.await_request("markKilledCall");
    assert_holds(&request.result_of("toolu_222").unwrap(), &["unknown"]);
    assert_holds(&request.result_of("toolu_223").unwrap(), &["before this call ran"]);
    assert_holds(&request.after("markKilledCall"), &["[early-speech]", "markEarlySpeech"]);
    let seen = scene.shared.lock();
    assert_eq!(seen.received("tools/call").count(), 0);
    assert_eq!(seen.posts_of("markEarlySpeech"), [""; 0]);
}
