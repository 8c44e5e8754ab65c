//! The outbound queue, the requests that await answers, and the one task that writes.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use mcpl_proto::{Fault, encode_notification, encode_request, method};
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot, watch};
use tokio::time::{Instant, sleep};

use crate::deadline::Deadline;
use crate::inflight::Reservation;
use crate::link::Writer;
use crate::meta::with_meta;
use crate::peer::Outcome;
use crate::{RequestError, Why};

pub(crate) const QUEUE_FRAMES: usize = 256;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Outbox {
    /// One permit for each free place in the queue. It is closed when no more requests or notifications are taken, and
    /// only while `state` is locked, so that nothing can be queued afterwards.
    pub capacity: Arc<Semaphore>,
    /// What every request carries in its `_meta`, once the other side is known to be stateless.
    pub stateless_meta: OnceLock<Map<String, Value>>,
    state: Mutex<State>,
    queued: Notify,
    phase: watch::Sender<Phase>,
    last_id: AtomicU64,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Queued>,
    waiters: HashMap<u64, Waiter>,
}

struct Queued {
    line: String,
    request: Option<u64>,
    _permit: Option<OwnedSemaphorePermit>,
    _reservation: Option<Reservation>,
}

struct Waiter {
    answer: oneshot::Sender<Outcome>,
    deadline: Deadline,
    is_tool_call: bool,
    is_written: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Open,
    Closing,
    Closed,
}

impl Outbox {
    pub fn start(writer: Writer) -> Arc<Self> {
        let outbox = Arc::new(Self {
            capacity: Arc::new(Semaphore::new(QUEUE_FRAMES)),
            stateless_meta: OnceLock::new(),
            state: Mutex::default(),
            queued: Notify::new(),
            phase: watch::Sender::new(Phase::Open),
            last_id: AtomicU64::new(0),
        });
        tokio::spawn(outbox.clone().run_writer(writer));
        outbox
    }

    /// Gives a request its id and its `_meta`.
    pub fn encode_request(&self, method: &str, params: &(impl Serialize + ?Sized)) -> (u64, Result<String, Fault>) {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let mut meta = self.stateless_meta.get().cloned().unwrap_or_default();
        if method == method::TOOLS_CALL {
            meta.insert("progressToken".to_owned(), id.into());
        }
        if !meta.is_empty()
            && let Some(params) = with_meta(params, meta)
        {
            return (id, encode_request(id, method, &params));
        }
        (id, encode_request(id, method, params))
    }

    /// Queues a frame for which no [`crate::Pending`] waits.
    pub fn send(&self, line: Result<String, Fault>, permit: Option<OwnedSemaphorePermit>) {
        let Ok(line) = line.inspect_err(|fault| tracing::warn!("a frame was not sent: {fault}")) else { return };
        let mut state = self.lock();
        if !self.capacity.is_closed() {
            self.push(&mut state, Queued { line, request: None, _permit: permit, _reservation: None });
        }
    }

    /// Queues a request, and gives its id and the way to its answer.
    pub fn send_request(
        &self,
        method: &str,
        params: &(impl Serialize + ?Sized),
        deadline: Deadline,
        permit: Option<OwnedSemaphorePermit>,
    ) -> (u64, oneshot::Receiver<Outcome>) {
        let (id, line) = self.encode_request(method, params);
        let (answer, receiver) = oneshot::channel();
        let waiter = Waiter { answer, deadline, is_tool_call: method == method::TOOLS_CALL, is_written: false };
        let mut state = self.lock();
        if self.capacity.is_closed() {
            waiter.fail(Why::Disconnected);
            return (id, receiver);
        }
        match line {
            Err(fault) => waiter.fail(Why::Frame(fault)),
            Ok(line) => {
                state.waiters.insert(id, waiter);
                self.push(&mut state, Queued { line, request: Some(id), _permit: permit, _reservation: None });
            }
        }
        (id, receiver)
    }

    /// Answers need no free place, and still go out after the other side has stopped sending.
    pub fn send_answer(&self, line: String, reservation: Reservation) {
        let mut state = self.lock();
        if *self.phase.borrow() != Phase::Closed {
            self.push(&mut state, Queued { line, request: None, _permit: None, _reservation: Some(reservation) });
        }
    }

    /// Whether a written request with this id awaits its answer.
    pub fn awaits(&self, id: u64) -> bool {
        self.lock().waiters.get(&id).is_some_and(|waiter| waiter.is_written)
    }

    pub fn settle(&self, id: u64, outcome: Outcome) {
        if let Some(waiter) = self.lock().waiters.remove(&id) {
            let _ = waiter.answer.send(outcome);
        }
    }

    /// When an open request times out, as things stand.
    pub fn deadline(&self, id: u64) -> Option<Deadline> {
        self.lock().waiters.get(&id).map(|waiter| waiter.deadline)
    }

    /// Gives a tool call more time, and says whether one with this id awaits its answer.
    pub fn extend(&self, id: u64) -> bool {
        let mut state = self.lock();
        let waiter = state.waiters.get_mut(&id).filter(|waiter| waiter.is_tool_call && waiter.is_written);
        waiter.map(|waiter| waiter.deadline.extend()).is_some()
    }

    /// Fails a request. It is withdrawn if the writer has not taken it, and otherwise a tool call is cancelled.
    pub fn give_up(&self, id: u64, reason: &str) {
        let mut state = self.lock();
        let Some(waiter) = state.waiters.remove(&id) else { return };
        if !waiter.is_written {
            state.queue.retain(|queued| queued.request != Some(id));
        }
        drop(state);
        if waiter.is_written && waiter.is_tool_call {
            // This needs no free place: there is at most one for each call that the writer has taken.
            self.send(encode_notification(method::CANCELLED, &json!({ "requestId": id, "reason": reason })), None);
        }
        waiter.fail(Why::TimedOut);
    }

    /// Fails every request, since no answer can come any more.
    pub fn disconnect(&self) {
        let mut state = self.lock();
        self.capacity.close();
        state.queue.retain(|queued| queued.request.is_none());
        state.waiters.drain().for_each(|(_, waiter)| waiter.fail(Why::Disconnected));
    }

    pub fn begin_close(&self) {
        let _state = self.lock();
        self.capacity.close();
        self.phase.send_modify(|phase| *phase = Phase::Closing.max(*phase));
        self.queued.notify_one();
    }

    /// Resolves once the writer has stopped.
    pub async fn closed(&self) {
        self.reached(Phase::Closed).await;
    }

    async fn reached(&self, wanted: Phase) {
        let _ = self.phase.subscribe().wait_for(|phase| *phase >= wanted).await;
    }

    async fn run_writer(self: Arc<Self>, mut writer: Writer) {
        let out_of_time = async {
            self.reached(Phase::Closing).await;
            sleep(CLOSE_TIMEOUT).await;
        };
        tokio::select! {
            written = self.write_until_closing(&mut writer) => {
                written.unwrap_or_else(|error| tracing::debug!("writing failed: {error}"));
            }
            () = out_of_time => tracing::debug!("closed with frames unwritten"),
        }
        drop(writer);
        // Written requests are left to the reader, which may still find their answers.
        let mut state = self.lock();
        self.capacity.close();
        state.queue.clear();
        state.waiters.extract_if(|_, waiter| !waiter.is_written).for_each(|(_, waiter)| waiter.fail(Why::Disconnected));
        self.phase.send_replace(Phase::Closed);
    }

    async fn write_until_closing(&self, writer: &mut Writer) -> io::Result<()> {
        loop {
            let is_closing = *self.phase.borrow() != Phase::Open;
            while let Some(queued) = self.take() {
                writer.feed(queued.line).await?;
            }
            if is_closing {
                return writer.close().await;
            }
            writer.flush().await?;
            writer.idle_until(self.queued.notified()).await?;
        }
    }

    /// The next frame to write. From here on, a request counts as sent.
    fn take(&self) -> Option<Queued> {
        let mut state = self.lock();
        loop {
            let queued = state.queue.pop_front()?;
            let Some(id) = queued.request else { return Some(queued) };
            match state.waiters.get_mut(&id) {
                Some(waiter) if Instant::now() < waiter.deadline.at() => {
                    waiter.is_written = true;
                    return Some(queued);
                }
                _ => state.waiters.remove(&id).into_iter().for_each(|waiter| waiter.fail(Why::TimedOut)),
            }
        }
    }

    fn push(&self, state: &mut State, queued: Queued) {
        state.queue.push_back(queued);
        self.queued.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Waiter {
    fn fail(self, why: Why) {
        let error = if self.is_written { RequestError::Unanswered(why) } else { RequestError::NotSent(why) };
        let _ = self.answer.send(Err(error));
    }
}
