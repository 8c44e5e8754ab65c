//! Tells a host of a server's channels: all of them after a grant, and then each change.

use std::collections::HashMap;

use mcpl_proto::{Capability, ChangedParams, ChannelVerdict, Grant, RegisterParams, RegisterResult, from_raw, method};
use serde::Serialize;
use tokio::time::sleep;

use super::handle::{KnownChannel, State};
use super::{ANSWER_TIMEOUT, HostHandle, Registration, Service, retry_delay};
use crate::{Peer, RequestError};

/// Runs until it is dropped, unless the grant does not allow registering.
pub(super) async fn keep_registered(service: &impl Service, host: &HostHandle, peer: Peer, grant: Grant) {
    if let Err(denial) = grant.admit(Capability::ChannelsRegister) {
        return service.registered(Registration::Failed(denial.message));
    }
    let mut changes = host.state.subscribe();
    let mut failures = 0;
    loop {
        let update = Update::needed(&changes.borrow_and_update());
        let Some(update) = update else {
            let _ = changes.changed().await;
            continue;
        };
        match update.send(&peer).await {
            Ok(refused) => {
                failures = 0;
                let is_news = matches!(update, Update::All(_)) || !refused.is_empty();
                host.state.send_modify(|state| update.record(&refused, state));
                if is_news {
                    service.registered(Registration::Answered { refused });
                }
            }
            Err(error) => {
                service.registered(Registration::Failed(error.to_string()));
                // The host may have applied it, so the next attempt cannot rely on what it was known to have.
                host.state.send_modify(|state| update.record_doubt(state));
                sleep(retry_delay(failures)).await;
                failures = failures.saturating_add(1);
            }
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Update {
    All(RegisterParams),
    Changes(ChangedParams),
}

impl Update {
    fn needed(state: &State) -> Option<Self> {
        let Some(known) = &state.host.as_ref()?.known else {
            return Some(Self::All(RegisterParams { channels: state.channels.values().cloned().collect() }));
        };
        let mut changes = ChangedParams::default();
        for channel in state.channels.values() {
            match known.get(&channel.id) {
                Some(known) if known.is_current(channel) => {}
                Some(KnownChannel { refusal: None, descriptor: Some(_) }) => changes.updated.push(channel.clone()),
                _ => changes.added.push(channel.clone()),
            }
        }
        changes.removed.extend(known.keys().filter(|id| !state.channels.contains_key(*id)).cloned());
        (changes != ChangedParams::default()).then_some(Self::Changes(changes))
    }

    /// Gives the channels that the host refused.
    async fn send(&self, peer: &Peer) -> Result<Vec<ChannelVerdict>, RequestError> {
        let method = match self {
            Self::All(_) => method::CHANNELS_REGISTER,
            Self::Changes(_) => method::CHANNELS_CHANGED,
        };
        let answer = peer.request(method, self, ANSWER_TIMEOUT).await?;
        let answer: RegisterResult = from_raw(&answer).unwrap_or_default();
        Ok(answer.results.into_iter().filter(|verdict| !verdict.accepted).collect())
    }

    fn record(self, refused: &[ChannelVerdict], state: &mut State) {
        let Some(host) = &mut state.host else { return };
        let known = host.known.get_or_insert_default();
        let (described, removed) = match self {
            Self::All(params) => (params.channels, Vec::new()),
            Self::Changes(params) => ([params.added, params.updated].concat(), params.removed),
        };
        for id in removed {
            known.remove(&id);
        }
        let mut refusals: HashMap<_, _> = refused.iter().map(|verdict| (&verdict.id, &verdict.reason)).collect();
        for descriptor in described {
            let refusal = refusals.remove(&descriptor.id).map(|reason| super::reason_or_none_given(reason.clone()));
            known.insert(descriptor.id.clone(), KnownChannel { descriptor: Some(descriptor), refusal });
        }
    }

    fn record_doubt(self, state: &mut State) {
        let Self::Changes(changes) = self else { return };
        let Some(known) = state.host.as_mut().and_then(|host| host.known.as_mut()) else { return };
        let described = changes.added.into_iter().chain(changes.updated).map(|channel| channel.id);
        for id in described.chain(changes.removed) {
            known.insert(id, KnownChannel { descriptor: None, refusal: None });
        }
    }
}
