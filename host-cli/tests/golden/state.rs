//! What the host keeps beside the history: drafts, decisions about channels, and tool state.

use serde_json::json;

use crate::scene::{Scene, assert_holds};
use crate::server::{ATTIC, DIRECT, GENERAL, LOBBY};

#[test]
fn a_draft_can_be_listed_and_sent() {
    for (channel, id, text) in
        [(GENERAL, "d-0000001", "markSharedDraftText"), (DIRECT, "d-0000002", "markPrivateDraftText")]
    {
        let scene = Scene::open("everyday");
        assert_holds(&scene.call(channel, "drafts", json!({"action": "list"})), &[id, text]);
        scene.call(channel, "drafts", json!({"action": "resend", "draftIds": [id], "destination": channel}));
        assert_eq!(scene.shared.lock().posts_of(text), [channel]);
    }
}

#[test]
fn the_agents_decisions_about_channels_override_the_servers_defaults() {
    let scene = Scene::open("everyday");
    scene.shared.wait_for("the attic to be opened", |seen| {
        seen.received("channels/open").any(|open| open["channelId"] == ATTIC).then_some(())
    });
    scene.ask(GENERAL);
    assert!(scene.shared.lock().received("channels/open").all(|open| open["channelId"] != LOBBY));
}

#[test]
fn tool_state_goes_back_with_the_next_call() {
    let scene = Scene::open("everyday");
    assert_holds(&scene.call(GENERAL, "mcpl--chat--work", json!({"job": "another"})), &["done"]);
    let call = scene.shared.lock().received("tools/call").next().cloned().unwrap();
    assert_eq!(call["state"], json!({"note": "markToolState"}));
}
