//! What was said before the upgrade.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::scene::{Scene, assert_holds, assert_lacks};
use crate::server::{DIRECT, GENERAL, OPS};

const SHARED_HISTORY: &[&str] = &[
    "markSharedQuestion",
    "markSharedAnswer",
    "markOperatorQuestion",
    "markOperatorAnswer",
    "markSearchQuestion",
    "markSearchAnswer",
    "markToolQuestion",
    "markToolArgument",
    "markToolResult",
    "markToolAnswer",
    "markAfterRewind",
];
const PRIVATE_HISTORY: &[&str] = &["markPrivateQuestion", "markPrivateAnswer", "markPostQuestion", "markPostAnswer"];
/// Of the image's text in Base64.
const IMAGE_DIGEST: &str = "5596c6ac0f0f04d68b2b01c0734cb6e625403b6af4f35f41f278fa2e1492500a";

#[test]
fn a_shared_channel_reads_the_shared_history_in_order() {
    let request = Scene::open("everyday").ask(GENERAL).text();
    assert_holds(&request, SHARED_HISTORY);
    assert_holds(&request, &["markPostedInTheOpen"]);
}

#[test]
fn a_shared_channel_reads_and_finds_nothing_that_was_private_or_may_have_been() {
    let scene = Scene::open("everyday");
    let request = scene.ask(GENERAL).text();
    assert_lacks(&request, PRIVATE_HISTORY);
    assert_lacks(&request, &["markSharedThought", "markPrivateThought"]);
    let found = scene.call(GENERAL, "history", json!({"query": "markPrivateAnswer"}));
    assert_lacks(&found, &["markPrivateAnswer"]);
}

#[test]
fn a_direct_channel_reads_its_own_history_and_the_shared_one() {
    let request = Scene::open("everyday").ask(DIRECT).text();
    assert_holds(&request, PRIVATE_HISTORY);
    assert_holds(&request, SHARED_HISTORY);
}

#[test]
fn a_second_start_finds_the_old_history_once_and_the_new_after_it() {
    let mut scene = Scene::open("everyday");
    scene.ask(GENERAL);
    scene.restart();
    let request = scene.ask(GENERAL).text();
    assert_holds(&request, &["markSharedAnswer", "markAfterRewind", "question001", "answer001"]);
    assert_eq!(request.matches("markSharedAnswer").count(), 1);
}

#[test]
fn what_a_rewind_hid_stays_hidden() {
    let scene = Scene::open("everyday");
    // A notice may quote what had been posted, but the response itself is gone.
    assert!(scene.ask(GENERAL).blocks().all(|block| block["text"] != "markRewoundAnswer"));
    assert_lacks(&scene.call(GENERAL, "history", json!({"query": "markRewoundAnswer"})), &["markRewoundAnswer"]);
}

#[test]
fn a_search_finds_old_messages_and_responses() {
    let scene = Scene::open("everyday");
    for (channel, word) in [(GENERAL, "markSharedQuestion"), (GENERAL, "markToolAnswer"), (DIRECT, "markPrivateAnswer")]
    {
        assert_holds(&scene.call(channel, "history", json!({"query": word})), &[word]);
    }
}

#[test]
fn a_message_that_is_delivered_again_is_not_read_again() {
    let scene = Scene::open("everyday");
    let before = scene.ask(GENERAL).text().matches("markSharedQuestion").count();
    scene.say(GENERAL, "markSharedQuestion");
    assert_eq!(scene.ask(GENERAL).text().matches("markSharedQuestion").count(), before);
}

#[test]
fn export_has_everything_with_thinking_search_results_and_what_was_rewound() {
    let scene = Scene::open("everyday");
    scene.ask(GENERAL);
    let export = scene.export("ada");
    assert_holds(&export, SHARED_HISTORY);
    assert_holds(&export, PRIVATE_HISTORY);
    assert_holds(&export, &["markSharedThought", "markPrivateThought", "markRewoundThought", "markRewoundAnswer"]);
    assert_holds(&export, &["markSharedSignature", "markPrivateSignature"]);
    let is_search_result = |line: &str| line.contains(r#""role":"tool""#) && line.contains("markPrivateQuestion");
    assert!(export.lines().any(is_search_result), "{export}");
}

#[test]
fn why_tells_of_old_messages_and_posts() {
    let scene = Scene::open("everyday");
    scene.ask(GENERAL);
    assert_holds(&scene.why("markSharedQuestion"), &["cal", "markSharedAnswer", "delivered", "posted-4"]);
    assert_holds(&scene.why("posted-4"), &["markSharedQuestion"]);
    assert_holds(&scene.why("markPrivateQuestion"), &["bea", "markPrivateAnswer", "delivered"]);
    assert_holds(&scene.why("markRewoundQuestion"), &["markRewoundAnswer", "markAfterRewind"]);
    assert_holds(&scene.why("markSharedDraftCause"), &["markSharedDraftText", "d-0000001"]);
    assert_holds(&scene.why("markDeferredMessage"), &["chatter"]);
}

#[test]
fn an_image_that_came_twice_is_shown_twice_and_unchanged() {
    let request = Scene::open("images").ask(GENERAL);
    let images = request.blocks().filter_map(|block| block["source"]["data"].as_str());
    let digest = |image| Sha256::digest(image).iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    assert_eq!(images.map(digest).collect::<Vec<_>>(), [IMAGE_DIGEST; 2]);
    assert_holds(&request.text(), &["markFirstImage", "markFirstAnswer", "markSecondImage", "markSecondAnswer"]);
}

#[test]
fn a_live_fork_answers_its_message_from_its_own_history() {
    let mut scene = Scene::copy("forks");
    scene.reply_to("markUnansweredQuestion", "atLast");
    scene.start();
    assert_eq!(scene.await_post("atLast"), GENERAL);
    let request = scene.await_request("markUnansweredQuestion").text();
    assert_holds(&request, &["markParentAnswer", "markLiveQuestion", "markLiveAnswer", "markUnansweredQuestion"]);
    assert_eq!(request.matches("markParentAnswer").count(), 1);
    assert_lacks(&request, &["markExpiredQuestion", "markExpiredAnswer"]);
}

#[test]
fn an_expired_fork_can_still_be_read_and_its_channel_learns_nothing_of_another_fork() {
    let scene = Scene::open("forks");
    let request = scene.ask(OPS).text();
    assert_holds(&request, &["markParentQuestion", "markParentAnswer"]);
    assert_lacks(&request, &["markLiveQuestion", "markLiveAnswer", "markUnansweredQuestion"]);
    assert_holds(&scene.why("markExpiredQuestion"), &["markExpiredAnswer", "delivered"]);
    assert_holds(&scene.export("ada"), &["markExpiredQuestion", "markExpiredAnswer"]);
}
