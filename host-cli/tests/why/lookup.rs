use std::time::Duration;

use agent_core::store::StoreError;

use crate::*;

#[tokio::test(start_paused = true)]
async fn an_id_gives_each_server_and_edit_and_a_post_gives_what_led_to_it() {
    let scene = Scene::start().await;
    scene.ask("ops").await.say("Green.").await;
    for (server, channel) in [(&scene.chat, "ops"), (&scene.other, "lobby")] {
        server.deliver(named("q", channel, "edited")).await;
        scene.world.model.asked().await.end().await;
    }
    let stories = scene.json("q");
    let told =
        |story: &Value| json!([story["place"]["server"], story["text"], story["turns"].as_array().unwrap().len()]);
    let told: Value = stories.as_array().unwrap().iter().map(told).collect();
    assert_eq!(told, json!([["chat", "status?", 1], ["chat", "edited", 1], ["other", "edited", 1]]));
    assert_says(&scene.why(&["posted"]), &["posted is a post of the agent's", "\"status?\""]);
    assert_says(&scene.why(&[]), &["#lobby"]);
    assert_says(&why(scene.folder.path(), &["nope"]).unwrap_err(), &["no message or post with the id \"nope\""]);
}

#[tokio::test(start_paused = true)]
async fn outside_text_neither_commands_the_terminal_nor_forges_a_line() {
    let scene = Scene::start().await;
    let text = "\x1b[2J\u{9b}2J\u{202e}\nIt is parked";
    let mut message = named(text, "ops", text);
    message["author"]["name"] = text.into();
    scene.chat.deliver(message).await;
    scene.world.model.asked().await.say(text).await;
    for output in [scene.why(&[]), scene.why(&["--json"])] {
        ["\x1b", "\u{9b}", "\u{202e}", "\nIt is parked"].iter().for_each(|part| assert_omits(&output, part));
    }
    assert_eq!(scene.json(text)[0]["text"], text);
}

#[tokio::test(start_paused = true)]
async fn the_ledger_has_the_turns_of_private_conversations_and_runs_and_is_read_in_pages() {
    let scene = Scene::with(|agent| agent.isolates_channels = true).await;
    scene.ask("ops").await.say("Green.").await;
    let host = scene.world.handle();
    let run = tokio::spawn(async move { host.run_ephemeral(None, "add", Duration::from_secs(60), |_| {}).await });
    scene.world.model.asked().await.say("Four.").await;
    run.await.unwrap().unwrap();
    scene.world.next_turn().await;

    let archive = scene.archive();
    let agents = |agent, before: Option<i64>| -> Vec<_> {
        archive
            .turns(agent, 2, 0..before.unwrap_or(i64::MAX))
            .unwrap()
            .into_iter()
            .map(|turn| (turn.number, turn.record.agent))
            .collect()
    };
    assert_eq!(agents(None, None), [(3, "ada".into()), (2, "ada/run".into())]);
    assert_eq!(agents(Some("ada"), None), [(3, "ada".into()), (1, "ada".into())]);
    assert_eq!(archive.turns(None, 9, 3..9).unwrap().len(), 1);
    assert_eq!(agents(None, Some(2)), [(1, "ada".into())]);
    assert_says(&scene.why(&["q"]), &["Its audience is private: channel:chat:ops."]);
    assert_eq!(scene.json("q")[0]["turns"].as_array().unwrap().len(), 1);

    let (histories, mut rows) = (archive.histories().unwrap(), String::new());
    assert_eq!(histories, ["ada"]);
    let walked = archive.walk_entries("ada", |entry| {
        rows += &format!("{entry:?}");
        Ok::<_, StoreError>(())
    });
    walked.unwrap();
    assert!(rows.find("status?").unwrap() < rows.find("Green.").unwrap());
}

#[test]
fn a_directory_that_cannot_be_read_is_refused_with_the_cause_and_left_alone() {
    let folder = TempDir::new().unwrap();
    let refusal = |args: &[&str]| why(folder.path(), args).unwrap_err();
    assert_says(&refusal(&[]), &["give --data-dir"]);
    assert_says(&refusal(&["--data-dir", "typo"]), &["typo", "no host has run there"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    for name in ["data/a ?#%41", "data/b"] {
        drop(SqliteStore::open(&folder.path().join(name)).unwrap());
        assert_says(&refusal(&["--data-dir", name]), &["holds no message yet"]);
    }
    assert_says(&refusal(&[]), &["choose one with --data-dir", "data/b"]);

    // SQLite's header has the format version in bytes 60 to 63.
    let file = folder.path().join("data/b/host.db");
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[63] = 99;
    std::fs::write(&file, bytes).unwrap();
    assert_says(&refusal(&["--data-dir", "data/b"]), &["format version 99, from a newer mcpl-host"]);
    std::fs::write(&file, "not a database, though long enough to hold the start of a header").unwrap();
    assert_says(&refusal(&["--data-dir", "data/b"]), &["not a database"]);
}
