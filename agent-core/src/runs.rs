//! Ephemeral runs: a derived agent that takes one turn, and leaves nothing behind.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mcpl_proto::Author;
use prose_routing::Notice;
use tokio::sync::oneshot;

use crate::agent::{Agent, Ended};
use crate::cause::{Cause, Reason, Source};
use crate::config::AgentConfig;
use crate::hub::Hub;
use crate::message::Message;
use crate::model::Part;
use crate::port::{Port, Role};
use crate::store::{MemoryStore, StoreError};

/// How long an ephemeral run may take, unless its caller says otherwise.
pub const RUN_TIMEOUT: Duration = Duration::from_secs(600);

/// Why an ephemeral run gave no answer. What it had posted stands.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RunError {
    /// No agent has this name.
    #[error("there is no agent named {0:?}")]
    NoSuchAgent(String),
    /// It took longer than this.
    #[error("the run was stopped at its limit of {} s", .0.as_secs())]
    TimedOut(Duration),
    /// Its turn failed, for this reason.
    #[error("the run failed: {0}")]
    Failed(String),
}

/// What a run is shown: messages to read, and then what to do.
pub(crate) struct Task {
    pub messages: Vec<Message>,
    pub author: String,
    pub text: String,
}

impl Task {
    pub fn new(author: &str, text: String) -> Self {
        Self { messages: Vec::new(), author: author.to_owned(), text }
    }
}

impl Hub {
    /// Gives the run's speech that had no channel. Dropping the future stops the run.
    ///
    /// The run is a task of the host's, so that a post under way is seen to its end however the caller ends.
    pub(crate) fn run_ephemeral(
        self: &Arc<Self>,
        parent: &Arc<Port>,
        role: Role,
        adjust: impl FnOnce(&mut AgentConfig),
        task: Task,
        timeout: Duration,
    ) -> BoxFuture<'static, Result<String, RunError>> {
        let name = format!("{}/{}", parent.name(), if role == Role::Ephemeral { "run" } else { "reader" });
        let port = parent.derive(role, Arc::new(MemoryStore::default()), name.as_str().into(), |config| {
            config.name = name;
            adjust(config);
        });
        let (mut answer, answered) = oneshot::channel();
        let (hub, parent) = (self.clone(), parent.clone());
        self.spawn(async move {
            let mut run = std::pin::pin!(take_turn(hub.clone(), port.clone(), task));
            let (ended, is_late) = tokio::select! {
                biased;
                ended = &mut run => (ended, false),
                _ = tokio::time::timeout(timeout, answer.closed()) => {
                    port.signals.send_modify(|signals| signals.interrupt = true);
                    (run.await, true)
                }
            };
            let ended = ended.unwrap_or_else(|error| Ended { failure: Some(error.to_string()), ..Ended::default() });
            for failure in &ended.unread {
                let notice = Message::notice(Notice::for_ended_speaker(port.name(), failure), hub.clock.now());
                if let Err(error) = hub.deliver(&parent, &notice).await {
                    tracing::error!(agent = %parent.name(), notice = ?failure.as_str(), "cannot store a notice: {error}");
                }
            }
            let _ = answer.send(match ended.failure {
                Some(_) if is_late => Err(RunError::TimedOut(timeout)),
                Some(why) => Err(RunError::Failed(why)),
                None => Ok(ended.returned),
            });
        });
        Box::pin(async { answered.await.unwrap_or_else(|_| Err(RunError::Failed("the host stopped".into()))) })
    }
}

/// Boxed, since a turn may start a run, and its type would otherwise contain itself.
fn take_turn(hub: Arc<Hub>, port: Arc<Port>, task: Task) -> BoxFuture<'static, Result<Ended, StoreError>> {
    Box::pin(async move {
        let cause = Cause::new(Reason::Message, Source::Host, hub.clock.now());
        let author = Some(Author { id: String::new(), name: task.author });
        let order = Message { author, ..Message::new(cause, vec![Part::Text(task.text)]) };
        let reading = task.messages.into_iter().map(|message| Message { wakes_at: None, ..message });
        port.store.commit(reading.chain([order]).map(|message| port.admit(&message, None)).collect()).await?;
        Ok(Agent::load(hub, port).await?.run_once().await.unwrap_or_default())
    })
}
