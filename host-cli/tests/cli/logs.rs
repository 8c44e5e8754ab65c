use std::io::{BufRead, BufReader};
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Folder, Running};

/// A host with 2.5 MB of log lines that nobody has read. That takes several servers, since each one's share is limited.
fn flooded() -> (Folder, Running) {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let server = |name| {
        // Each zero byte is logged as an escape of five.
        let script = format!("head -c 200000 /dev/zero >&2; echo >{name}; cat >/dev/null");
        (name, json!({"command": "sh", "args": ["-c", script]}))
    };
    let servers = Value::from_iter(names.map(server));
    let folder = Folder::new(json!({"name": "r", "agent": {"provider": "mock"}, "mcpServers": servers}).to_string());
    let pipes = names.map(|name| folder.path(name));
    assert!(Command::new("mkfifo").args(&pipes).status().unwrap().success());
    let host = folder.start_unread(&["run", "recipe.json"], &[]);
    for pipe in pipes {
        std::fs::read(pipe).unwrap();
    }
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
