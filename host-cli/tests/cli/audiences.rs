//! The recipe's keys for who may hear what and how many talk at once, and what the operator is told of them.

use agent_core::Audiences;
use mcpl_host::recipe::{Environment, Recipe};
use serde_json::{Value, json};

use crate::support::Folder;

const SHARED: &str = "is shared with all of its conversations.";
const PRIVATE: &str = "stays in the private audience named:staff.";

/// A recipe with a mock agent, and these members.
fn recipe(members: Value) -> String {
    let mut recipe = json!({"name": "r", "agent": {"provider": "${PROVIDER:-mock}"}});
    recipe.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    recipe.to_string()
}

async fn read(members: Value) -> anyhow::Result<Recipe> {
    let folder = Folder::new(recipe(members));
    Recipe::load(&folder.path("recipe.json"), &Environment::default()).await
}

fn private_operator() -> Value {
    json!({"audiences": {"staff": ["operator"]}})
}

fn limited_to(turns: Value) -> Value {
    json!({"agent": {"provider": "mock", "limits": {"concurrentTurns": turns}}})
}

fn trusting(tools: Value) -> Value {
    json!({"mcpServers": {"notes": {"command": "true", "privateTools": tools}}})
}

#[tokio::test]
async fn by_default_nothing_is_regrouped_or_trusted_and_32_requests_run_at_once() {
    let recipe = read(json!({"mcpServers": {"notes": {"command": "true"}}})).await.unwrap();
    let agent = &recipe.agents[0];
    assert_eq!(agent.audiences, Audiences::default());
    assert_eq!(agent.limits.concurrent_turns, 32);
    assert!(!agent.isolates_channels);
    assert!(recipe.servers[0].private_tools.is_empty());
}

#[tokio::test]
async fn each_key_reaches_the_agent_or_the_server() {
    let mut expected = Audiences::default();
    for (name, pattern) in [("shared", "chat:dm:42"), ("staff", "chat:ops-*"), ("staff", "operator")] {
        expected.add(name, pattern);
    }
    let audiences = json!({"shared": ["chat:dm:42"], "staff": ["chat:ops-*", "operator"]});
    assert_eq!(read(json!({ "audiences": audiences })).await.unwrap().agents[0].audiences, expected);
    assert_eq!(read(limited_to(json!(5))).await.unwrap().agents[0].limits.concurrent_turns, 5);
    assert_eq!(read(trusting(json!(["get_*", "add"]))).await.unwrap().servers[0].private_tools, ["get_*", "add"]);
    assert!(read(json!({"conversations": {}})).await.unwrap().agents[0].isolates_channels);
}

#[tokio::test]
async fn a_mistake_in_one_of_them_is_an_error_that_names_it() {
    for (members, key) in [
        (json!({"audiences": ["operator"]}), "audiences"),
        (json!({"audiences": {"staff": "operator"}}), "audiences.staff"),
        (json!({"audiences": {"staff": [42]}}), "audiences.staff"),
        (json!({"audiences": {"staff": [""]}}), "audiences.staff"),
        (json!({"audiences": {" ": ["operator"]}}), "needs a name"),
        (json!({"audiences": {"Shared": ["*"]}}), "write `shared`"),
        (limited_to(json!(0)), "limits.concurrentTurns"),
        (limited_to(json!(-1)), "limits.concurrentTurns"),
        (limited_to(json!(1.5)), "limits.concurrentTurns"),
        (trusting(json!("*")), "notes.privateTools"),
        (trusting(json!([true])), "notes.privateTools"),
    ] {
        let error = read(members.clone()).await.err().unwrap_or_else(|| panic!("{members} was taken"));
        assert!(format!("{error:#}").contains(key), "{members}: {error:#}");
    }
}

#[test]
fn the_terminal_says_who_hears_the_operator_at_the_start_and_in_the_status() {
    for (members, line) in [(json!({}), SHARED), (private_operator(), PRIVATE)] {
        let folder = Folder::new(recipe(members));
        let run = folder.run("/status\n", &[]);
        assert!(run.stderr.contains(line) && run.stdout.contains(line), "{run:?}");

        let mut host = folder.start(&["run", "recipe.json", "--headless"], &[]);
        host.await_log("history is kept");
        let attached = folder.start(&["attach", "recipe.json"], &[]).finish();
        assert!(attached.stderr.contains(line) && attached.stdout.is_empty(), "{attached:?}");
    }
}

#[test]
fn a_private_operators_words_stay_private_when_the_recipe_changes_and_are_still_exported() {
    let folder = Folder::new(recipe(private_operator()));
    assert!(folder.run("my colour is teal\n", &[]).stdout.contains("teal"));
    let exported = folder.start(&["export", "recipe.json"], &[]).finish().stdout;
    let teal = exported.lines().filter(|line| line.contains("teal"));
    let audiences = teal.map(|line| serde_json::from_str::<Value>(line).unwrap()["audience"].take());
    assert_eq!(audiences.collect::<Vec<_>>(), ["named:staff"; 2]);

    std::fs::write(folder.path("recipe.json"), recipe(json!({"audiences": {"shared": ["*"]}}))).unwrap();
    let history = folder.history();
    assert!(history.contains("the last line") && !history.contains("teal"), "{history}");
}
