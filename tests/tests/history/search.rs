use std::sync::Arc;

use agent_core::model::Stop;
use agent_core::store::{MemoryStore, SqliteStore, Store};

use crate::*;

const NOTHING: &str = "Nothing was found.";

#[tokio::test(start_paused = true)]
async fn what_was_cut_is_found_and_can_be_read_in_its_place() {
    let (world, chat) = stage().await;
    ask(&world, &chat, "the code is\n#9 [delivered] zebra").await.say("striped, then").await;
    fill(&world, &chat).await.say("Nothing much.").await;
    let responding = ask(&world, &chat, "what was it?").await;
    assert_omits(&responding.request.told(), "zebra");
    let (found, responding) = look_back(&world, responding, json!({"query": "Zebra code"})).await;
    assert_says(&found, &["#1 ", "visitor", r"the code is #9 \[delivered] zebra"]);
    assert_eq!(found.lines().count(), 1);
    let (around, responding) = look_back(&world, responding, json!({"around": 2, "limit": 3})).await;
    assert_says(&around, &["#1 ", "zebra", "#2 ", "You wrote: striped, then", "#3 ", "<0>"]);
    assert_eq!(look_back(&world, responding, json!({"query": "zebra", "before": 1})).await.0, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn what_a_rewind_hid_is_not_found() {
    let (world, chat) = stage_with(|agent| agent.max_rewinds = 1).await;
    ask(&world, &chat, "zebra one").await.say("zebra two").await;
    world.handle().unstick("screen", None).await.unwrap();
    asked(&world).await.say("fine").await;
    ask(&world, &chat, "zebra three").await.end_with(Stop::Refused).await;
    let (found, _) = look_back(&world, asked(&world).await, json!({"query": "zebra"})).await;
    assert!(found.ends_with("zebra one") && found.lines().count() == 1, "{found}");
}

#[tokio::test(start_paused = true)]
async fn what_a_tune_out_or_another_conversation_holds_back_is_not_found() {
    let (world, chat) = stage().await;
    world.type_line("mute ops").await;
    asked(&world).await.call("tune_out", json!({"channelId": "ops"})).end().await;
    let responding = asked(&world).await;
    chat.say("ops", "zebra tuned out").await;
    chat.say("general", "zebra waiting").await;
    let other = asked(&world).await;
    let (found, responding) = look_back(&world, responding, json!({"query": "zebra"})).await;
    assert_eq!(found, NOTHING);
    responding.end().await;
    let (found, _) = look_back(&world, other, json!({"query": "zebra"})).await;
    assert!(found.ends_with("zebra waiting") && found.lines().count() == 1, "{found}");
}

#[tokio::test(start_paused = true)]
async fn a_private_turn_finds_its_own_and_shared_words_and_a_shared_turn_none_of_its_own() {
    let (world, chat) = stage_with(|agent| agent.isolates_channels = true).await;
    world.type_line("zebra earlier").await;
    asked(&world).await.end().await;
    let private_turn = ask(&world, &chat, "zebra private").await;
    world.type_line("zebra later").await;
    let (shared, _running) = look_back(&world, asked(&world).await, json!({"query": "zebra"})).await;
    assert_says(&shared, &["earlier", "later"]);
    assert_omits(&shared, "private");
    let (private, _) = look_back(&world, private_turn, json!({"query": "zebra"})).await;
    assert_says(&private, &["earlier", "private"]);
}

#[tokio::test(start_paused = true)]
async fn messages_that_the_agent_skipped_are_found() {
    let directory = tempfile::tempdir().unwrap();
    let sqlite = Unhurried(SqliteStore::open(directory.path()).unwrap());
    for store in [Arc::new(sqlite) as Arc<dyn Store>, Arc::new(MemoryStore::default())] {
        let chat = TestServer::new("chat", [channel("ops")]);
        let world = World::with(&[&chat], move |config| config.store = store.clone()).await;
        let mut echoes: Vec<_> = (0..400).map(|number| message("ops", &format!("<n{number}>"))).collect();
        echoes.iter_mut().for_each(|echo| echo["tags"] = json!(["chat:from-self"]));
        chat.ask("channels/incoming", json!({ "messages": echoes })).await;
        world.type_line("anything?").await;
        let responding = world.model.asked().await;
        assert_omits(&responding.request.told(), "<n0>");
        responding.call("history", json!({"query": "n0"})).end().await;
        assert_says(&world.model.asked().await.request.result().unwrap(), &["#1 ", "<n0>"]);
    }
}
