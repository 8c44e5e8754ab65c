//! Logins that work are tested against MCP's conformance suite, in `tests/mcp`.

use crate::support::Folder;

#[test]
fn a_server_that_cannot_be_logged_in_to_is_explained_and_nothing_is_kept() {
    let folder = Folder::new(
        r#"{"name": "r", "agent": {}, "mcpServers": {
            "child": {"command": "true"},
            "keyed": {"url": "http://127.0.0.1:1/mcp", "token": "hunter22"}}}"#,
    );
    for (server, expected) in [
        ("absent", r#"no server called "absent". It has ["child", "keyed"]"#),
        ("child", "child is not reached over HTTP"),
        ("keyed", "it has a credential of its own"),
    ] {
        let finished = folder.start(&["login", server], &[]).finish();
        assert!(finished.code == Some(1) && finished.stderr.contains(expected), "{finished:?}");
    }
    assert!(!folder.path("data").exists());
}
