//! The sending half of a connection.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use mcpl_proto::{Fault, RpcError, encode_notification, method};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};
use tokio::sync::{OwnedSemaphorePermit, TryAcquireError, oneshot};
use tokio::time::{Instant, Sleep, sleep_until, timeout_at};

use crate::deadline::Deadline;
use crate::input_required::Rounds;
use crate::outbox::Outbox;
use crate::{Inbound, Link};

/// Sends to the other side. Frames leave in the order in which they were queued, whichever clone queued them.
///
/// Params of `&()` are sent as `{}`.
#[derive(Clone)]
pub struct Peer {
    outbox: Arc<Outbox>,
}

/// Room for one frame. Using it never waits, so it can be done under a lock.
pub struct Slot {
    outbox: Arc<Outbox>,
    permit: OwnedSemaphorePermit,
}

/// The answer to a request. Dropping it withdraws the request if that is still queued.
///
/// A `tools/call` that was sent is cancelled when it times out or this is dropped. It also asks for progress, and each
/// report starts its timeout again, until ten times that timeout have passed.
#[must_use = "dropping this withdraws the request"]
pub struct Pending {
    outbox: Arc<Outbox>,
    id: u64,
    answer: oneshot::Receiver<Outcome>,
    deadline: Deadline,
    timer: Option<Pin<Box<Sleep>>>,
    /// Only for a tool call to a stateless server.
    rounds: Option<Box<Rounds>>,
}

/// How a request failed, by what the other side can have seen of it.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum RequestError {
    /// No byte of it was written, and none will be.
    #[error("not sent: {0}")]
    NotSent(Why),
    /// It may have been carried out.
    #[error("no answer: {0}")]
    Unanswered(Why),
    /// It was answered with an error.
    #[error(transparent)]
    Rejected(RpcError),
}

/// Why a request was not sent or not answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Why {
    /// Its deadline passed.
    #[error("the request timed out")]
    TimedOut,
    /// The connection ended.
    #[error("the connection is closed")]
    Disconnected,
    /// There was no room, and the caller would not wait.
    #[error("the outbound queue is at its limit of {} frames", crate::outbox::QUEUE_FRAMES)]
    QueueFull,
    /// It or its answer broke a limit on frames.
    #[error(transparent)]
    Frame(Fault),
    /// An HTTP server, or something in front of it, failed with this status.
    #[error("the server failed with HTTP {0}")]
    HttpStatus(u16),
    /// The HTTP response broke off, or held no answer.
    #[error("the response broke off or could not be read")]
    BrokenResponse,
}

pub(crate) type Outcome = Result<Box<RawValue>, RequestError>;

impl Peer {
    /// Starts plain JSON-RPC on a link, with no handshake. Must be called inside a tokio runtime.
    pub fn start(link: Link) -> (Self, Inbound) {
        let outbox = Outbox::start(link.writer);
        (Self { outbox: outbox.clone() }, Inbound::new(link.reader, outbox))
    }

    /// Waits for room in the outbound queue.
    pub async fn reserve(&self) -> Result<Slot, RequestError> {
        let permit = self.outbox.capacity.clone().acquire_owned().await;
        let permit = permit.map_err(|_| RequestError::NotSent(Why::Disconnected))?;
        Ok(Slot { permit, outbox: self.outbox.clone() })
    }

    /// Takes room in the outbound queue if there is some now.
    pub fn try_reserve(&self) -> Result<Slot, RequestError> {
        match self.outbox.capacity.clone().try_acquire_owned() {
            Ok(permit) => Ok(Slot { permit, outbox: self.outbox.clone() }),
            Err(TryAcquireError::NoPermits) => Err(RequestError::NotSent(Why::QueueFull)),
            Err(TryAcquireError::Closed) => Err(RequestError::NotSent(Why::Disconnected)),
        }
    }

    /// Sends a request and waits for its answer. The timeout covers the wait for room too.
    pub async fn request(
        &self,
        method: &str,
        params: &(impl Serialize + ?Sized),
        timeout: Duration,
    ) -> Result<Box<RawValue>, RequestError> {
        let deadline = Deadline::after(timeout);
        let slot = match self.try_reserve() {
            Ok(slot) => slot,
            Err(_) => {
                timeout_at(deadline.at(), self.reserve()).await.map_err(|_| RequestError::NotSent(Why::TimedOut))??
            }
        };
        slot.request_until(method, params, deadline).await
    }

    /// Queues a notification even if the queue is full. The caller must bound how many it sends this way.
    pub fn notify_now(&self, method: &str, params: &(impl Serialize + ?Sized)) {
        self.outbox.send(encode_notification(method, params), None);
    }

    /// Whether the connection takes no more requests or notifications.
    pub fn is_closed(&self) -> bool {
        self.outbox.capacity.is_closed()
    }

    /// Writes what is queued, for at most two seconds, and closes the link.
    pub async fn close(&self) {
        self.outbox.begin_close();
        self.outbox.closed().await;
        self.outbox.disconnect();
    }

    /// Queues a request whose answer keeps its place among the inbound frames, as [`crate::Incoming::Answer`].
    pub(crate) fn request_in_order(&self, method: &str, params: &impl Serialize) -> u64 {
        let (id, line) = self.outbox.encode_request(method, params);
        self.outbox.send(line, None);
        id
    }

    /// From now on every request carries `meta`, and a tool call is made again when its server asks for that.
    pub(crate) fn become_stateless(&self, meta: Map<String, Value>) {
        let _ = self.outbox.stateless_meta.set(meta);
    }

    pub(crate) fn is_stateless(&self) -> bool {
        self.outbox.stateless_meta.get().is_some()
    }
}

impl Slot {
    /// Queues a request now. The timeout runs from this call.
    pub fn request(self, method: &str, params: &(impl Serialize + ?Sized), timeout: Duration) -> Pending {
        self.request_until(method, params, Deadline::after(timeout))
    }

    /// Queues a notification now. It is lost if the connection closes first.
    pub fn notify(self, method: &str, params: &(impl Serialize + ?Sized)) {
        self.outbox.send(encode_notification(method, params), Some(self.permit));
    }

    fn request_until(self, method: &str, params: &(impl Serialize + ?Sized), deadline: Deadline) -> Pending {
        let may_repeat = method == method::TOOLS_CALL && self.outbox.stateless_meta.get().is_some();
        let rounds = may_repeat.then(|| to_raw_value(params).ok()).flatten().map(Rounds::new).map(Box::new);
        let (id, answer) = self.outbox.send_request(method, params, deadline, Some(self.permit));
        Pending { outbox: self.outbox, id, answer, deadline, timer: None, rounds }
    }
}

impl Pending {
    /// The request's id on the wire.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The request's outcome, or `None` if the server asked for the call again and it has been queued.
    fn finish_or_repeat(&mut self, outcome: Outcome) -> Option<Outcome> {
        let Some(rounds) = &mut self.rounds else { return Some(outcome) };
        let params = match outcome.as_deref().map(|result| rounds.next(result)) {
            Ok(Ok(Some(params))) => params,
            Ok(Err(error)) => return Some(Err(RequestError::Rejected(error))),
            // The server may have begun its work in an earlier round.
            Err(RequestError::NotSent(why)) if rounds.has_repeated() => {
                return Some(Err(RequestError::Unanswered(*why)));
            }
            Ok(Ok(None)) | Err(_) => return Some(outcome),
        };
        self.deadline.extend();
        self.timer = None;
        (self.id, self.answer) = self.outbox.send_request(method::TOOLS_CALL, &params, self.deadline, None);
        None
    }
}

impl Future for Pending {
    type Output = Result<Box<RawValue>, RequestError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        loop {
            if let Poll::Ready(answer) = Pin::new(&mut this.answer).poll(context) {
                match this.finish_or_repeat(answer.unwrap_or(Err(RequestError::Unanswered(Why::Disconnected)))) {
                    Some(outcome) => return Poll::Ready(outcome),
                    None => continue,
                }
            }
            ready!(this.timer.get_or_insert_with(|| Box::pin(sleep_until(this.deadline.at()))).as_mut().poll(context));
            match this.outbox.deadline(this.id) {
                Some(extended) if extended.at() > this.deadline.at() => {
                    this.deadline = extended;
                    this.timer = None;
                }
                _ => this.outbox.give_up(this.id, "The call timed out"),
            }
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.outbox.give_up(self.id, "The caller stopped waiting");
    }
}

impl std::fmt::Debug for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Peer").field("is_closed", &self.is_closed()).finish()
    }
}

/// Caps the timeout at about eight years, because adding a longer one to the clock could overflow.
pub(crate) fn deadline_after(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(Duration::from_secs(1 << 28))
}
