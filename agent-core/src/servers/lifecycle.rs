//! Carries out the opens and closes that the registry asks for.

use std::sync::Arc;

use channel_registry::{Channel, ChannelRef, Decision, Finished, Opening, Registry, Step, Ticket};
use futures_util::{StreamExt, stream};
use mcpl_proto::{Capability, CloseParams, HistoryRequest, OpenResult, method};
use serde::Serialize;

use super::Servers;
use super::gate::Reply;
use crate::store::StoreError;
use crate::store::format::{self, HOST};
use crate::types::{Logged, Trace};

const OPENS_AT_ONCE: usize = 16;

impl Servers {
    /// Records a decision, and stores it.
    pub async fn decide(&self, id: &ChannelRef, decision: Decision) -> Result<(), StoreError> {
        {
            let mut state = self.state.lock();
            state.registry.decide(id, decision);
            self.store_decisions(&state.registry, [id]);
        }
        self.writer.flush().await.map(drop)
    }

    /// Call it under the lock, so that decisions reach the store in the order in which they were made.
    pub(super) fn store_decisions<'a>(&self, registry: &Registry, ids: impl IntoIterator<Item = &'a ChannelRef>) {
        let owner = HOST.into();
        self.writer.queue(ids.into_iter().map(|id| format::put(&owner, id, registry.decision(id))).collect());
    }

    /// Keeps a server's channels as they are wanted, for as long as it is awaited.
    pub async fn reconcile(self: &Arc<Self>, server: &str) {
        let unsettled = stream::repeat(()).then(|()| self.until(|state| state.registry.next_unsettled(server)));
        let settle = |id: ChannelRef| async move {
            if let Err(reason) = self.settle(&id).await {
                tracing::warn!(%server, channel = %Logged(&id.channel), ?reason, "a channel is not as it is wanted");
                self.runtime.trace(Trace::ChannelReconcileFailed {
                    server_id: id.server,
                    channel_id: id.channel,
                    reason,
                });
            }
        };
        unsettled.for_each_concurrent(OPENS_AT_ONCE, settle).await;
    }

    /// Waits until the channel is as it is wanted, or cannot be.
    pub async fn settle(self: &Arc<Self>, id: &ChannelRef) -> Result<(), String> {
        while self.step(|registry| registry.next_step(id)).await?.is_some() {}
        Ok(())
    }

    /// Sends an open even if the channel is open already, for the sake of its answer.
    pub(super) async fn reopen(
        self: &Arc<Self>,
        id: &ChannelRef,
        history: Option<HistoryRequest>,
    ) -> Result<OpenResult, String> {
        loop {
            match self.step(|registry| registry.force_open(id, history.clone())).await? {
                Some(Finished::Opened(result)) => return Ok(*result),
                Some(Finished::Stale) => {}
                Some(Finished::Failed(reason) | Finished::Substituted { reason, .. }) => return Err(reason),
                Some(Finished::Closed) | None => return Err("the channel was closed meanwhile".into()),
            }
        }
    }

    /// Opens a channel because words go there, and says whether that turned it from closed to open.
    pub(super) async fn open_for_words(
        self: &Arc<Self>,
        id: &ChannelRef,
        begin: impl FnOnce(&mut Registry) -> Result<Opening, String>,
    ) -> Result<bool, String> {
        // Earlier work goes first. Its failure is not this one's: `begin` has the channel tried afresh.
        let _ = self.settle(id).await;
        let tentative = {
            let mut state = self.state.lock();
            match begin(&mut state.registry)? {
                Opening::NotNeeded => return Ok(false),
                Opening::Reconfirm => None,
                Opening::Decided(tentative) => {
                    self.store_decisions(&state.registry, [id]);
                    Some(tentative)
                }
            }
        };
        let settled = self.settle(id).await;
        let (has_opened, is_placeholder) = self.update(|state| {
            let is_open = state.registry.get(id).is_some_and(Channel::is_open);
            let has_opened = is_open && tentative.is_some();
            if !is_open && tentative.is_some_and(|tentative| state.registry.undo(tentative)) {
                self.store_decisions(&state.registry, [id]);
            }
            (has_opened, state.registry.get(id).is_some_and(Channel::is_placeholder))
        });
        if has_opened {
            self.runtime
                .trace(Trace::ChannelOpenedBySend { server_id: id.server.clone(), channel_id: id.channel.clone() });
        }
        // A server may be unable to open a channel that it never registered, such as a thread, and still post there.
        if is_placeholder { Ok(has_opened) } else { settled.map(|()| has_opened) }
    }

    /// Makes the channel's next request once no other is under way. `None` if there is none to make.
    async fn step(self: &Arc<Self>, mut next: impl FnMut(&mut Registry) -> Step) -> Result<Option<Finished>, String> {
        let step = self.until(|state| Some(next(&mut state.registry)).filter(|step| !matches!(step, Step::Busy))).await;
        // A task of its own, so that the ticket is handed back even if the caller stops waiting.
        let request = match step {
            Step::Settled | Step::Busy => return Ok(None),
            Step::Failed(reason) => return Err(reason),
            Step::Open(ticket, params) => tokio::spawn(self.clone().perform(ticket, method::CHANNELS_OPEN, params)),
            Step::Close(ticket) => {
                let params = CloseParams { channel_id: ticket.channel().channel.to_string() };
                tokio::spawn(self.clone().perform(ticket, method::CHANNELS_CLOSE, params))
            }
        };
        request.await.map(Some).map_err(|error| error.to_string())
    }

    async fn perform(self: Arc<Self>, ticket: Ticket, method: &str, params: impl Serialize + Sync) -> Finished {
        let ChannelRef { server, channel } = ticket.channel().clone();
        let on = Some(ticket.generation());
        let reply = match self.writer.flush().await {
            Ok(_) => self.request(&server, on, Capability::ChannelsLifecycle, method, &params).await,
            Err(error) => Reply::not_sent(format!("the decision could not be stored: {error}")),
        };
        let finished = self.update(|state| state.registry.finish(ticket, reply.answer()));
        if let Finished::Substituted { opened, .. } = &finished {
            let opened = opened.clone();
            self.runtime.trace(Trace::ChannelOpenSubstituted { server_id: server, channel_id: channel, opened });
        }
        finished
    }
}
