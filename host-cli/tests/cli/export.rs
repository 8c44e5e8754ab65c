use agent_core::store::{SqliteStore, Store, Write};
use serde_json::{Value, json};

use crate::support::{Finished, Folder, MOCK};

fn export(folder: &Folder, args: &[&str]) -> Finished {
    folder.start(&[&["export"], args].concat(), &[]).finish()
}

fn lines(export: &Finished) -> Vec<Value> {
    assert_eq!(export.code, Some(0), "{export:?}");
    export.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn folder_with(rows: &[(&str, &str)]) -> Folder {
    let folder = Folder::new(r#"{"name": "r", "agents": [{"name": "ada", "model": "${UNSET}"}, {"name": "bo"}]}"#);
    let write = |&(agent, entry): &(&str, &str)| Write::History {
        agent: agent.into(),
        entry: entry.into(),
        starts_window: entry.starts_with(r#"{"window"#),
    };
    SqliteStore::open(&folder.path("data/r")).unwrap().commit(rows.iter().map(write).collect()).await.unwrap();
    folder
}

#[test]
fn a_running_host_and_a_stopped_one_give_the_same_history() {
    let folder = Folder::new(MOCK);
    folder.run("my colour is teal\n", &[]);
    let stopped = lines(&export(&folder, &["recipe.json"]));
    let mut host = folder.start_host(&[]);
    host.await_log("history is kept");
    assert_eq!(lines(&export(&folder, &["--data-dir", "data/echo"])), stopped);
    let teal = stopped.iter().filter(|line| line["content"].to_string().contains("teal"));
    assert_eq!(teal.map(|line| &line["role"]).collect::<Vec<_>>(), ["user", "assistant"]);
}

#[tokio::test]
async fn each_entry_is_one_line_and_is_written_once_whatever_was_cut_from_the_window() {
    let message = r#"{"message": [7, {"user": [{"text": "Hi"}]}]}"#;
    let folder = folder_with(&[
        ("ada", message),
        ("ada", "{\"entry\": {\"assistant\": [{\"call\": {\"id\": \"c\", \"name\": \"f\", \"arguments\": {\r\n}}}]}}"),
        ("ada", r#"{"entry": {"tool_result": {"call_id": "c", "content": [], "is_error": true}}}"#),
        ("bo", message),
        ("ada", &format!(r#"{{"window": [{message}]}}"#)),
        ("ada", r#"{"entry": {"user": [{"text": "[notice]"}]}}"#),
    ])
    .await;
    let expected = [
        json!({"role": "user", "message_id": 7, "content": [{"text": "Hi"}]}),
        json!({"role": "assistant", "content": [{"call": {"id": "c", "name": "f", "arguments": {}, "attached": null}}]}),
        json!({"role": "tool", "call_id": "c", "is_error": true, "content": []}),
        json!({"role": "host", "content": [{"text": "[notice]"}]}),
    ];
    assert_eq!(lines(&export(&folder, &["recipe.json"])), expected);
    assert_eq!(lines(&export(&folder, &["recipe.json", "--agent", "bo"])), expected[..1]);
}

#[tokio::test]
async fn an_export_that_cannot_be_whole_says_why() {
    let folder = folder_with(&[("ada", r#"{"epoch": "e"}"#), ("bo", "garbled")]).await;
    for (args, expected) in [
        (&["--data-dir", "data/r"][..], "give --agent one of these: ada, bo"),
        (&["recipe.json", "--agent", "cy"], "\"cy\" has no history"),
        (&["recipe.json", "--agent", "bo"], "the export is incomplete"),
        (&["recipe.json", "--data-dir", "absent"], "no host has run there"),
    ] {
        let run = export(&folder, args);
        assert!(run.code == Some(1) && run.stdout.is_empty() && run.stderr.contains(expected), "{run:?}");
    }
    assert!(!folder.path("absent").exists());
}

#[tokio::test]
async fn the_only_host_needs_no_naming_and_its_export_cannot_steer_a_terminal() {
    let folder = folder_with(&[("ada", r#"{"entry": {"user": [{"text": "a\u009b\u202eé"}]}}"#)]).await;
    assert_eq!(
        export(&folder, &[]).stdout,
        r#"{"role":"host","content":[{"text":"a\u009b\u202eé"}]}"#.to_owned() + "\n"
    );
}
