//! A server that runs as a child process.

use std::collections::BTreeMap;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, Command};
use tokio::time::{sleep, timeout};

use super::Link;
use crate::Secrets;

/// What a child sees of the host's environment, in either case, besides `LC_*`.
const INHERITED: &str = "PATH HOME USER LOGNAME SHELL TMPDIR TZ LANG LANGUAGE HTTP_PROXY HTTPS_PROXY ALL_PROXY \
    NO_PROXY SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE";
/// How long a child has to leave after its input ends, and again after `SIGTERM`.
const GRACE: Duration = Duration::from_secs(1);
const MAX_LOG_LINE_BYTES: u64 = 8 << 10;

/// The leader of a process group, all of which is killed when this is dropped.
pub(crate) struct Child {
    process: tokio::process::Child,
    /// `None` once killed, because the number may then be reused.
    group: Option<Pid>,
}

impl Link {
    /// Starts a server in its own process group. Its standard error goes to the log under the name `server`.
    pub(crate) fn spawn(
        server: &str,
        mut command: Command,
        env: &BTreeMap<String, String>,
        inherit_env: bool,
    ) -> io::Result<Self> {
        let is_inherited = |name: &str| {
            name.starts_with("LC_") || INHERITED.split(' ').any(|allowed| allowed.eq_ignore_ascii_case(name))
        };
        if !inherit_env {
            command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_inherited)));
        }
        command.envs(env).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut process = command.spawn()?;
        let pipes = (process.stdin.take(), process.stdout.take(), process.stderr.take());
        let child = Child { group: process.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)), process };
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else { return Err(io::ErrorKind::BrokenPipe.into()) };
        tokio::spawn(log_stderr(server.to_owned(), stderr, secrets(env)));
        Ok(Self::lines(Box::new(stdout), Box::new(stdin), Some(child)))
    }
}

impl Child {
    /// Resolves a moment after the child exits, in case something that it started keeps its output open.
    pub async fn gone(&mut self) {
        self.exit().await;
        sleep(GRACE).await;
    }

    /// Call this once the child's input is closed. Says how the child ended, if it did so by itself.
    pub async fn stop(&mut self) -> Option<String> {
        if let Ok(status) = timeout(GRACE, self.exit()).await {
            return status.map(|status| format!("its process ended ({status})"));
        }
        for signal in [Signal::TERM, Signal::KILL] {
            self.signal(signal);
            let _ = timeout(GRACE, self.exit()).await;
        }
        None
    }

    async fn exit(&mut self) -> Option<ExitStatus> {
        let status = self.process.wait().await;
        self.signal(Signal::KILL);
        self.group = None;
        status.ok()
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

async fn log_stderr(server: String, stderr: ChildStderr, secrets: Secrets) {
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut stderr).take(MAX_LOG_LINE_BYTES).read_until(b'\n', &mut line).await {
        tracing::info!(server, "{}", loggable(&line, &secrets));
        line.clear();
    }
}

fn secrets(env: &BTreeMap<String, String>) -> Secrets {
    let is_secret =
        |name: &str| ["KEY", "TOKEN", "SECRET", "PASS"].iter().any(|word| name.to_uppercase().contains(word));
    env.iter().filter(|(name, value)| is_secret(name) && value.len() >= 6).map(|(_, value)| value).collect()
}

/// The line without the secrets that the host gave the child, and unable to steer a terminal.
fn loggable(line: &[u8], secrets: &Secrets) -> String {
    super::printable(&secrets.scrub(&String::from_utf8_lossy(line.trim_ascii_end())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logged_output_has_no_secrets_or_control_characters() {
        let env = [("BOT_TOKEN", "hunter22"), ("ROOM", "kitchen")].map(|(name, value)| (name.into(), value.into()));
        let logged = loggable(b"\x1b[2Jkitchen login hunter22\rok\n", &secrets(&env.into()));
        assert_eq!(logged, r"\u{1b}[2Jkitchen login [secret]\rok");
    }
}
