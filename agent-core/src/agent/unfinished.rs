//! A turn that a stop or a crash of the host left unfinished.

use std::time::Duration;

use channel_registry::ChannelRef;
use prose_routing::TurnRow;
use tokio::time::Instant;

use crate::store::StoreError;
use crate::store::format::{self, OpenStream, Row, RunningTurn, TurnState};
use crate::turn::Resources;
use crate::types::{ConversationId, Destination, notice};

/// How long an unfinished turn waits for its channel after a restart.
const RESUME_PATIENCE: Duration = Duration::from_secs(600);

pub(super) struct UnfinishedTurn {
    pub turn: RunningTurn,
    /// The early speech that was under way.
    pub streams: Vec<OpenStream>,
}

impl UnfinishedTurn {
    /// If early speech had begun and no turn was stored yet, the agent is left a notice of what may have been heard.
    pub async fn load(resources: &Resources, id: &ConversationId) -> Result<Option<Self>, StoreError> {
        let storage = &resources.storage;
        let store = storage.writer.store();
        let key = &storage.agent;
        let prefixes = [
            format::prefix_under::<TurnRow<Destination>>(id),
            format::prefix_under::<Row>(id),
            format::prefix_under::<OpenStream>(id),
        ];
        let (state, ledger, rows, streams) = tokio::try_join!(
            format::load::<TurnState>(store, key, id),
            format::load_by_prefix::<TurnRow<Destination>>(store, key, &prefixes[0]),
            format::load_by_prefix::<Row>(store, key, &prefixes[1]),
            format::load_by_prefix::<OpenStream>(store, key, &prefixes[2]),
        )?;
        let streams: Vec<OpenStream> = streams.into_iter().map(|(_, stream)| stream).collect();
        if let Some(state) = state {
            let turn = RunningTurn::new(
                state,
                ledger.into_iter().map(|(_, row)| row),
                rows.into_iter().map(|(_, row)| row).collect(),
            );
            return Ok(Some(Self { turn, streams }));
        }
        if !(streams.is_empty() && rows.is_empty() && ledger.is_empty()) {
            let heard = streams.iter().map(|stream| notice::early_speech_after_crash(&stream.channel, &stream.words));
            let notices = heard.map(|notice| resources.leave_notice(notice, &id.audience));
            storage.writer.queue(notices.chain(RunningTurn::forget(key, id)).collect());
        }
        Ok(None)
    }

    /// The channel that it would speak in, while that is away, and when it stops waiting for it.
    pub fn awaited_channel(&self, resources: &Resources) -> Option<(ChannelRef, Instant)> {
        let state = &self.turn.state;
        let has_more_to_say = state.end.is_none() || state.routing.has_unposted() || !state.held.is_empty();
        let to = state.routing.default_destination().filter(|_| has_more_to_say)?;
        let gives_up_at = resources.runtime.started + RESUME_PATIENCE;
        let is_waiting = resources.servers.is_away(&to.channel) && Instant::now() < gives_up_at;
        is_waiting.then(|| (to.channel.clone(), gives_up_at))
    }
}
