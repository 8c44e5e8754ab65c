//! What becomes of a server's processes when the host ends.

use std::fs::File;
use std::io::Read;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::support::Folder;

/// Ignores the end of its input, needs more than a second to save after `SIGTERM`, and then runs on until it is killed.
/// Its standard error goes to a file, since a write to a dead host would end it early.
const SERVER: &str = r#"exec 3>alive
trap 'sleep 1.2; echo saved >&3' TERM
echo running >&2
exec 2>errors
for _ in 1 2; do sleep 100 & wait; done"#;

#[test]
fn a_server_behind_a_launcher_gets_time_to_save_and_does_not_outlive_the_host() {
    for signal in [Signal::TERM, Signal::KILL] {
        let launcher = json!({"command": "sh", "args": ["-c", "sh server.sh; exit"]});
        let recipe = json!({"name": "r", "agent": {"provider": "mock"}, "mcpServers": {"s": launcher}});
        let folder = Folder::new(recipe.to_string());
        std::fs::write(folder.path("server.sh"), SERVER).unwrap();
        // The pipe ends only when every process that holds it has.
        let alive = folder.path("alive");
        assert!(Command::new("mkfifo").arg(&alive).status().unwrap().success());
        let (ended, written) = mpsc::channel();
        std::thread::spawn(move || {
            let mut text = String::new();
            File::open(alive).unwrap().read_to_string(&mut text).unwrap();
            ended.send(text)
        });

        let mut host = folder.start_host(&[]);
        host.await_log("running");
        host.stop(signal);
        assert_eq!(written.recv_timeout(Duration::from_secs(30)).as_deref(), Ok("saved\n"), "{signal:?}");
    }
}
