//! Stops a server's process group when this process dies without doing so, as it does on `kill -9`.
//!
//! The watchdog is a shell that waits for the end of a pipe. Only this process holds the other end, and the kernel
//! closes it however the process dies. Linux's parent-death signal would reach only a launcher, not what it started.

use std::io;
use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::{TIME_BEFORE_KILL, TIME_BEFORE_TERM};

/// Reads a group's number, waits for its input to end, and then stops the group as `Child::stop` would have. It leaves
/// as soon as the group is empty, since the number may then be reused.
const SCRIPT: &str = r#"PATH=/usr/bin:/bin:$PATH
read -r group || exit
read -r _
pause() { left=$1; while [ "$left" -gt 0 ]; do sleep 1; kill -s 0 -- "-$group" || exit; left=$((left - 1)); done; }
pause "$1"; kill -s TERM -- "-$group"
pause "$2"; kill -s KILL -- "-$group""#;

/// Dropping this ends the watchdog, and leaves the group alone.
pub(super) struct Watchdog(Child);

impl Watchdog {
    /// Call this before starting the server, so that the server is unwatched for as short a time as possible.
    pub fn start() -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT, "mcpl-watchdog"]);
        command.args([TIME_BEFORE_TERM, TIME_BEFORE_KILL].map(|time| time.as_secs().to_string()));
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, it survives a signal to this process's whole group.
        command.process_group(0).kill_on_drop(true).spawn().map(Self)
    }

    pub async fn watch(mut self, group: u32) -> io::Result<Self> {
        let input = self.0.stdin.as_mut().expect("it was piped");
        input.write_all(format!("{group}\n").as_bytes()).await?;
        Ok(self)
    }
}
