use rustix::process::Signal;

use crate::support::{Folder, MOCK};

#[test]
fn every_line_is_answered_before_the_host_exits() {
    let folder = Folder::new(MOCK);
    let run = folder.run("line one\r\n\n\x1b[2Jline two", &[]);
    assert!(run.code == Some(0) && run.stdout.ends_with("line two\n"), "{run:?}");
    assert!(!run.stdout.contains(['\x1b', '\r']), "{run:?}");
    assert!(folder.history().contains("line one"));
}

#[test]
fn blank_input_opens_no_turn() {
    let run = Folder::new(MOCK).run("\n \r\n", &[]);
    assert_eq!((run.code, &*run.stdout), (Some(0), ""));
}

#[test]
fn a_server_that_will_not_start_is_reported_and_the_agent_goes_on() {
    let recipe = r#"{"name": "r", "agent": {"provider": "mock"}, "mcpServers": {"chat": {"command": "./absent"}}}"#;
    let folder = Folder::new(recipe);
    let mut host = folder.start_host(&[]);
    host.await_log("Check the command");
    host.send("hello\n");
    let run = host.finish();
    assert!(run.code == Some(0) && run.stdout.contains("hello"), "{run:?}");
    assert_eq!(run.stderr.matches("./absent").count(), 1, "{run:?}");
}

#[test]
fn a_restart_goes_on_from_the_history_of_the_same_name_only() {
    let folder = Folder::new(MOCK);
    folder.run("my colour is teal\n", &[]);
    let history = folder.history();
    assert!(history.contains("teal") && history.contains("[delivered]"), "{history}");
    assert!(!history.contains("[send-undeliverable]"), "{history}");

    std::fs::write(folder.path("recipe.json"), MOCK.replace("echo", "other")).unwrap();
    assert!(folder.run("", &[]).stderr.contains("data/other, which is new"));
    assert!(!folder.run("", &[]).stderr.contains("which is new"));
    assert!(!folder.history().contains("teal"));
}

#[test]
fn a_closed_output_is_not_claimed_as_a_place() {
    let folder = Folder::new(MOCK);
    let mut host = folder.start_host(&[]);
    drop(host.child.stdout.take());
    host.send("first\n");
    assert_eq!(host.finish().code, Some(0));
    let history = folder.history();
    assert!(history.contains("[send-undeliverable]"), "{history}");
}

#[test]
fn a_second_host_on_the_same_history_is_refused() {
    let folder = Folder::new(MOCK);
    let mut first = folder.start_host(&[]);
    first.await_log("history is kept");
    let second = folder.run("", &[]);
    assert!(second.code == Some(1) && second.stderr.contains("data/echo"), "{second:?}");
}

#[test]
fn a_signal_stops_the_host_cleanly_while_its_input_is_open() {
    for (signal, flags) in [(Signal::TERM, &[][..]), (Signal::INT, &[]), (Signal::TERM, &["--headless"])] {
        let folder = Folder::new(MOCK);
        let mut host = folder.start(&[&["run", "recipe.json", "--data-dir", "elsewhere"], flags].concat(), &[]);
        host.await_log("history is kept in elsewhere");
        assert_eq!(host.stop(signal), Some(0));
    }
}

#[test]
fn a_signal_is_heard_after_the_end_of_input_while_the_model_is_silent() {
    let folder = Folder::new(MOCK);
    let (mut host, _request) = folder.start_waiting();
    assert_eq!(host.stop(Signal::INT), Some(0));
}

#[test]
fn output_that_nobody_reads_does_not_keep_the_host_from_stopping() {
    let folder = Folder::new(MOCK);
    let mut host = folder.start_host(&[]);
    host.send(&format!("{}\n", "word ".repeat(40_000)));
    // The reply is larger than a pipe holds, so from its first byte on the writer is stuck.
    std::io::Read::read_exact(host.child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    assert_eq!(host.stop(Signal::TERM), Some(0));
}
