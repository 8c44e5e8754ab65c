//! A host's side of a connection: one server, across all its reconnections.

mod event;
mod handshake;
mod listing;
mod negotiation;
mod session;
mod spec;

use std::time::Duration;

use mcpl_proto::Policy;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::peer::deadline_after;
pub use event::{Call, Event};
use session::Session;
pub use spec::{Endpoint, Reconnect, ServerSpec, Token};

/// Dials a server, negotiates with it, and dials again when it goes away. It works only while [`Self::next`] is
/// polled. Dropping it kills the server's process group at once; [`Self::close`] is gentler.
pub struct Connection {
    spec: ServerSpec,
    policy: watch::Sender<Policy>,
    state: State,
    /// Attempts since the server was last ready.
    failures: u32,
}

/// Changes a connection from outside the task that polls it.
#[derive(Debug, Clone)]
pub struct Control {
    policy: watch::Sender<Policy>,
}

enum State {
    DialAt(Instant),
    Live(Box<Session>),
    Done,
}

/// Why an attempt or a session ended.
struct Failure {
    error: String,
    /// Another attempt would end the same way.
    is_lasting: bool,
}

impl Connection {
    /// A connection that dials when first polled.
    pub fn new(spec: ServerSpec) -> Self {
        Self {
            policy: watch::Sender::new(spec.policy.clone()),
            spec,
            state: State::DialAt(Instant::now()),
            failures: 0,
        }
    }

    /// A handle for live changes.
    pub fn control(&self) -> Control {
        Control { policy: self.policy.clone() }
    }

    /// The next event, or `None` once the connection has given up for good. Cancel this only in order to close.
    pub async fn next(&mut self) -> Option<Event> {
        let failure = loop {
            match &mut self.state {
                State::Done => return None,
                State::DialAt(time) => {
                    if Instant::now() < *time {
                        sleep_until(*time).await;
                    }
                    match self.spec.endpoint.open(&self.spec.id).await {
                        Ok(link) => {
                            self.state = State::Live(Box::new(Session::new(link, &self.spec, self.policy.subscribe())))
                        }
                        Err(failure) => break failure,
                    }
                }
                State::Live(session) => match session.next().await {
                    Ok(event) => {
                        if matches!(event, Event::Tools(_)) {
                            self.failures = 0;
                        }
                        return Some(event);
                    }
                    Err(failure) => {
                        let end = self.end_session().await;
                        let advice = "Check that the server is running, and what it logged";
                        break failure.unwrap_or_else(|| Failure::passing(format!("{end}. {advice}")));
                    }
                },
            }
        };
        let retry_in = self.retry_in(&failure);
        self.state = retry_in.map_or(State::Done, |delay| State::DialAt(deadline_after(delay)));
        self.failures = self.failures.saturating_add(1);
        Some(Event::Disconnected { error: failure.error, retry_in })
    }

    /// Writes what is queued, closes the link and stops the child process, all within five seconds.
    pub async fn close(&mut self) {
        self.end_session().await;
    }

    async fn end_session(&mut self) -> String {
        match std::mem::replace(&mut self.state, State::Done) {
            State::Live(session) => session.close().await,
            _ => String::new(),
        }
    }

    fn retry_in(&self, failure: &Failure) -> Option<Duration> {
        self.spec.reconnect.filter(|_| !failure.is_lasting).map(|reconnect| reconnect.delay(self.failures))
    }
}

impl Control {
    /// Replaces the operator's policy, for this connection and later ones. The result comes as [`Event::Granted`].
    pub fn set_policy(&self, policy: Policy) {
        self.policy.send_replace(policy);
    }
}

impl Failure {
    fn passing(error: String) -> Self {
        Self { error, is_lasting: false }
    }

    fn lasting(error: String) -> Self {
        Self { error, is_lasting: true }
    }
}
