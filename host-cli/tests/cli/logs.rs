use std::io::{BufRead, BufReader};
use std::process::Command;

use rustix::process::Signal;

use crate::support::{Folder, Running};

/// A host whose server has written 3 MB of log lines that nobody has read.
fn flooded() -> (Folder, Running) {
    let folder = Folder::new(
        r#"{"name": "r", "agent": {"provider": "mock"}, "mcpServers": {"loud": {"command": "sh",
            "args": ["-c", "yes $(printf %01000d 0) | head -n 3000 >&2; echo >flooded; cat >/dev/null"]}}}"#,
    );
    assert!(Command::new("mkfifo").arg(folder.path("flooded")).status().unwrap().success());
    let host = folder.start_unread(&["run", "recipe.json"], &[]);
    std::fs::read(folder.path("flooded")).unwrap();
    (folder, host)
}

#[test]
fn a_log_that_nobody_reads_holds_up_neither_a_reply_nor_the_stop() {
    let (_folder, mut host) = flooded();
    host.send("hello\n");
    let mut replies = BufReader::new(host.child.stdout.as_mut().unwrap()).lines();
    assert!(replies.any(|line| line.unwrap().contains("hello")));
    assert_eq!(host.stop(Signal::TERM), Some(0));
}

#[test]
fn a_reader_who_comes_back_is_told_that_lines_were_dropped() {
    let (_folder, mut host) = flooded();
    host.read_log();
    host.await_log("log lines were dropped");
    assert_eq!(host.finish().code, Some(0));
}

#[test]
fn a_mistyped_level_does_not_silence_errors() {
    let run =
        Folder::new("").start(&["--log-format", "json", "run", "absent.json"], &[("RUST_LOG", "warning")]).finish();
    assert!(run.code == Some(1) && run.stderr.contains("absent.json"), "{run:?}");
}
