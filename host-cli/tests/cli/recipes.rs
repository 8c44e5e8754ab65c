use crate::support::{Folder, MOCK};

#[test]
fn a_bad_recipe_gives_one_message_and_leaves_nothing_behind() {
    let cases: [(&[u8], &str); 4] = [
        (b"{\"name\": \"r\",\n\"agent\": {\n\"allowedTool\": []}}", "recipe.json:3: agent.allowedTool: unknown key"),
        (br#"{"name": "r", "agent": {}}"#, "ANTHROPIC_API_KEY is not set"),
        (b"{\"name\": \"r\",\n\"description\": \"caf\xe9\"}", "recipe.json:2: this is not UTF-8"),
        (b"name: r", "not valid JSON"),
    ];
    for (recipe, expected) in cases {
        let folder = Folder::new(recipe);
        let run = folder.run("", &[]);
        assert_eq!((run.code, &*run.stdout, run.stderr.lines().count()), (Some(1), "", 1), "{run:?}");
        assert!(run.stderr.contains(expected), "{run:?}");
        assert!(!folder.path("data").exists());
    }
}

#[test]
fn a_missing_recipe_is_named() {
    let run = Folder::new(MOCK).start(&["run", "absent.json"], &[]).finish();
    assert!(run.code == Some(1) && run.stderr.contains("cannot read the recipe absent.json"), "{run:?}");
}

#[test]
fn the_way_that_an_editor_saved_the_recipe_changes_nothing() {
    let text = "\u{feff}// Mine\r\n{\"name\": \"echo\", /* no key */\r\n\"agent\": {\"provider\": \"mock\",},\r\n}\r\n";
    for recipe in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let run = Folder::new(recipe).run("hello\n", &[]);
        assert!(run.code == Some(0) && run.stdout.contains("hello"), "{run:?}");
    }
}

#[test]
fn keys_without_effect_are_listed_on_one_line() {
    let recipe = r#"{"name": "r", "agent": {"provider": "mock", "tuning": {}}, "modules": {"fleet": true}}"#;
    let run = Folder::new(recipe).run("", &[]);
    assert_eq!(run.stderr.matches("no effect here: agent.tuning, modules.fleet\n").count(), 1, "{run:?}");
}

#[test]
fn substituted_values_reach_the_child_and_no_log() {
    let folder = Folder::new(
        r#"{"name": "r", "agent": {"provider": "mock"}, "mcpServers": {
            "absent": {"command": "${PRIVATE}"},
            "talker": {"command": "sh", "args": ["-c", "echo \"got $1 [$OTHER]\" >&2; cat >/dev/null", "-", "${PRIVATE}"]}}}"#,
    );
    let mut host = folder.start_host(&[("PRIVATE", "pri\"vate-value"), ("OTHER", "not-inherited")]);
    host.await_log("got ");
    host.await_log("cannot start");
    let run = host.finish();
    assert!(run.stderr.contains("got ${PRIVATE} []") && !run.stderr.contains("vate-value"), "{run:?}");
}
