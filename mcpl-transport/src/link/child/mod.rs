//! A server that runs as a child process.

mod stderr;
mod watchdog;

use std::collections::BTreeMap;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::{LineReader, Link, Reader, Writer};
use crate::Secrets;
use watchdog::Watchdog;

/// The variables that a child inherits, in upper or lower case. It also inherits every `LC_*`.
const INHERITED: &str = "PATH HOME USER LOGNAME SHELL TMPDIR TZ LANG LANGUAGE HTTP_PROXY HTTPS_PROXY ALL_PROXY \
    NO_PROXY SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE";
/// How long a server has to exit after its input ends, before it gets `SIGTERM`.
const TIME_BEFORE_TERM: Duration = Duration::from_secs(1);
/// How long a server has to save its work after `SIGTERM`, before it gets `SIGKILL`.
const TIME_BEFORE_KILL: Duration = Duration::from_secs(3);
/// How long a killed server may take to disappear, or a finished one's last output to arrive.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// Nothing announces that a process group has become empty, so it is checked this often.
const GROUP_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A shorter value would also be hidden in ordinary words and numbers.
const SHORTEST_SECRET: usize = 6;

/// A process and the process group that it leads. Dropping this kills the whole group.
///
/// The process may only be a launcher such as `sh -c` or `npx`, with the server elsewhere in its group.
pub(crate) struct Child {
    process: tokio::process::Child,
    /// `None` once the group is empty, because its number may then be reused.
    group: Option<Pid>,
    _watchdog: Option<Watchdog>,
}

impl Link {
    /// Starts a server in its own process group. Its standard error goes to the log under the name `server`.
    pub(crate) async fn spawn(
        server: &str,
        mut command: Command,
        env: &BTreeMap<String, String>,
        inherit_env: bool,
    ) -> io::Result<Self> {
        if !inherit_env {
            command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_inherited)));
        }
        command.envs(env).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = Child::start(server, command).await?;
        let stdin = child.process.stdin.take().expect("it was piped");
        let stdout = child.process.stdout.take().expect("it was piped");
        let stderr = child.process.stderr.take().expect("it was piped");
        tokio::spawn(stderr::log(server.to_owned(), stderr, secrets(env)));
        Ok(Self { reader: Reader::Child(LineReader::new(stdout), Box::new(child)), writer: Writer::lines(stdin) })
    }
}

impl Child {
    async fn start(server: &str, mut command: Command) -> io::Result<Self> {
        let watchdog = Watchdog::start();
        let process = command.spawn()?;
        let id = process.id().expect("it has not been waited for");
        let mut child = Self { process, group: id.try_into().ok().and_then(Pid::from_raw), _watchdog: None };
        match async { watchdog?.watch(id).await }.await {
            Ok(watchdog) => child._watchdog = Some(watchdog),
            Err(error) => tracing::warn!(server, "it may outlive a crash of this process: /bin/sh failed: {error}"),
        }
        Ok(child)
    }

    /// Resolves a moment after the process exits. Its output may never end, if something that it started holds that.
    pub async fn gone(&mut self) {
        self.wait_for_leader().await;
        sleep(SETTLING_TIME).await;
    }

    /// Ends the whole group. Call this once the input is closed. Says how the process ended, if it did so by itself.
    pub async fn stop(&mut self) -> Option<String> {
        let _ = timeout(TIME_BEFORE_TERM, self.wait_for_group()).await;
        let own_exit = self.process.try_wait().ok().flatten();
        self.signal(Signal::TERM);
        let _ = timeout(TIME_BEFORE_KILL, self.wait_for_group()).await;
        self.signal(Signal::KILL);
        self.group = None;
        let _ = timeout(SETTLING_TIME, self.wait_for_leader()).await;
        own_exit.map(|status| format!("its process ended ({status})"))
    }

    async fn wait_for_group(&mut self) {
        self.wait_for_leader().await;
        while self.group.is_some() {
            sleep(GROUP_POLL_INTERVAL).await;
            self.forget_empty_group();
        }
    }

    async fn wait_for_leader(&mut self) {
        let _ = self.process.wait().await;
        self.forget_empty_group();
    }

    fn forget_empty_group(&mut self) {
        self.group.take_if(|group| test_kill_process_group(*group).is_err());
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

fn is_inherited(name: &str) -> bool {
    name.starts_with("LC_") || INHERITED.split(' ').any(|allowed| allowed.eq_ignore_ascii_case(name))
}

/// The values of the variables whose names suggest a credential.
fn secrets(env: &BTreeMap<String, String>) -> Secrets {
    let is_secret =
        |name: &str| ["KEY", "TOKEN", "SECRET", "PASS"].iter().any(|word| name.to_uppercase().contains(word));
    let secret_variables = env.iter().filter(|(name, value)| is_secret(name) && value.len() >= SHORTEST_SECRET);
    secret_variables.map(|(_, value)| value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_variable_that_is_named_like_a_credential_is_a_secret() {
        let env = [("BOT_TOKEN", "hunter22"), ("ROOM", "kitchen")].map(|(name, value)| (name.into(), value.into()));
        assert_eq!(secrets(&env.into()).scrub("kitchen login hunter22"), "kitchen login [secret]");
    }
}
