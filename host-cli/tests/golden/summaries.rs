//! Histories that were cut short by a summary.

use serde_json::json;

use crate::scene::{Scene, assert_holds, assert_lacks};
use crate::server::{DIRECT, GENERAL};

#[test]
fn a_summary_of_shared_channels_still_stands_for_the_history_before_it() {
    let request = Scene::open("summary-shared").ask(GENERAL);
    assert_holds(&request.text(), &["markOldSummary", "markLateSharedQuestion", "markLateSharedAnswer"]);
    assert_lacks(&request.text(), &["filler0", "markEarlyThought"]);
    assert_holds(&request.result_of("toolu_150").unwrap(), &["markEarlySharedAnswer"]);
}

#[test]
fn the_history_after_a_summary_of_several_audiences_is_read() {
    let scene = Scene::open("summary-mixed");
    assert_holds(&scene.ask(GENERAL).text(), &["markLateSharedQuestion", "markLateSharedAnswer"]);
    assert_holds(&scene.ask(DIRECT).text(), &["markLatePrivateQuestion", "markLatePrivateAnswer"]);
}

#[test]
fn a_summary_of_several_audiences_is_exported_and_shown_to_nobody() {
    let scene = Scene::open("summary-mixed");
    assert_lacks(&scene.ask(GENERAL).text(), &["markOldSummary", "markEarlyPrivate", "markLatePrivate"]);
    assert_lacks(&scene.ask(DIRECT).text(), &["markOldSummary"]);
    assert_holds(&scene.export("ada"), &["markOldSummary"]);
}

#[test]
fn a_search_finds_what_a_summary_replaced() {
    for (store, channel, word) in [
        ("summary-shared", GENERAL, "markEarlySharedQuestion"),
        ("summary-mixed", GENERAL, "markEarlySharedQuestion"),
        ("summary-mixed", DIRECT, "markEarlyPrivateAnswer"),
    ] {
        assert_holds(&Scene::open(store).call(channel, "history", json!({"query": word})), &[word]);
    }
}

#[test]
fn export_has_what_a_summary_replaced() {
    for store in ["summary-shared", "summary-mixed"] {
        let scene = Scene::open(store);
        scene.ask(GENERAL);
        let export = scene.export("ada");
        assert_holds(&export, &["markEarlyThought", "markEarlySharedAnswer", "filler0", "markLateSharedAnswer"]);
    }
}
