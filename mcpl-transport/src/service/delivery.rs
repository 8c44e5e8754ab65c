//! Sends a message to the host until the host has acknowledged it.

use mcpl_proto::{Capability, IncomingMessage, IncomingParams, IncomingResult, code, from_raw, method};
use tokio::time::timeout;

use super::handle::State;
use super::{ANSWER_TIMEOUT, HostHandle, reason_or_none_given, retry_delay};
use crate::{Peer, RequestError, Why};

/// Why sending a message again would not help.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum DeliveryError {
    /// Without an id, a host could not tell a second delivery from a new message.
    #[error("the message has no id")]
    NoMessageId,
    /// The [`HostHandle`] has no channel with the message's channel id.
    #[error("the server has no such channel")]
    UnknownChannel,
    /// The host did not take the message's channel, for this reason.
    #[error("the host refused the channel: {0}")]
    ChannelRefused(String),
    /// The message breaks a limit on frames, or the host cannot read it.
    #[error("the host cannot take the message: {0}")]
    Invalid(RequestError),
}

/// Why a message is not acknowledged yet.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum RetryCause {
    /// It waits for a grant that allows `channels.incoming`.
    #[error("the host has not granted channels.incoming")]
    NotGranted,
    /// The host did not accept it, for this reason. It may have been unable to store it.
    #[error("the host refused it: {0}")]
    Refused(String),
    /// The request failed.
    #[error(transparent)]
    Request(RequestError),
}

impl HostHandle {
    /// Sends a message, and resolves once a host has acknowledged it. Only then move on in the chat network's stream.
    ///
    /// It waits for a host that knows the channel as it now is. After a refusal, a timeout or a lost connection it sends
    /// the message again, for as long as it is polled, and the host knows a repeat by its `message_id`. To keep messages
    /// in order, await one before delivering the next.
    pub async fn deliver(&self, message: IncomingMessage) -> Result<(), DeliveryError> {
        let log = |cause: &RetryCause| tracing::warn!("a message will be sent again: {:?}", cause.to_string());
        self.deliver_reporting(message, log).await
    }

    /// As [`Self::deliver`], but each new cause of a delay goes to `report` and not to the log.
    pub async fn deliver_reporting(
        &self,
        message: IncomingMessage,
        mut report: impl FnMut(&RetryCause),
    ) -> Result<(), DeliveryError> {
        if message.message_id.is_empty() {
            return Err(DeliveryError::NoMessageId);
        }
        let channel_id = message.channel_id.clone();
        let params = IncomingParams { messages: vec![message] };
        let mut changes = self.state.subscribe();
        let mut reported = None;
        let mut failures = 0;
        loop {
            let route = Route::to(&channel_id, &changes.borrow_and_update())?;
            let cause = match route {
                Route::NotYet => {
                    let _ = changes.changed().await;
                    continue;
                }
                Route::NotGranted => RetryCause::NotGranted,
                Route::Open(peer) => match send(&peer, &params).await {
                    Ok(()) => return Ok(()),
                    Err(RetryCause::Request(error)) if is_permanent(&error) => {
                        return Err(DeliveryError::Invalid(error));
                    }
                    Err(cause) => cause,
                },
            };
            if reported.as_ref() != Some(&cause) {
                report(&cause);
                reported = Some(cause);
            }
            // A new host or a new grant ends the wait early.
            let _ = timeout(retry_delay(failures), changes.changed()).await;
            failures = failures.saturating_add(1);
        }
    }
}

enum Route {
    /// There is no host, or it has yet to hear of the channel as it now is.
    NotYet,
    NotGranted,
    Open(Peer),
}

impl Route {
    fn to(channel_id: &str, state: &State) -> Result<Self, DeliveryError> {
        let channel = state.channels.get(channel_id).ok_or(DeliveryError::UnknownChannel)?;
        let Some(host) = &state.host else { return Ok(Self::NotYet) };
        let known = host.known.as_ref().and_then(|known| known.get(channel_id));
        let Some(known) = known.filter(|known| known.is_current(channel)) else { return Ok(Self::NotYet) };
        if let Some(reason) = &known.refusal {
            return Err(DeliveryError::ChannelRefused(reason.clone()));
        }
        let is_granted = host.grant.allows(Capability::ChannelsIncoming);
        Ok(if is_granted { Self::Open(host.peer.clone()) } else { Self::NotGranted })
    }
}

async fn send(peer: &Peer, params: &IncomingParams) -> Result<(), RetryCause> {
    let answer = peer.request(method::CHANNELS_INCOMING, params, ANSWER_TIMEOUT).await.map_err(RetryCause::Request)?;
    let answer: IncomingResult = from_raw(&answer).unwrap_or_default();
    match answer.results.into_iter().find(|verdict| !verdict.accepted) {
        Some(refusal) => Err(RetryCause::Refused(reason_or_none_given(refusal.reason))),
        None => Ok(()),
    }
}

fn is_permanent(error: &RequestError) -> bool {
    match error {
        RequestError::NotSent(why) => matches!(why, Why::Frame(_)),
        RequestError::Rejected(error) => matches!(error.code, Some(code::INVALID_REQUEST | code::INVALID_PARAMS)),
        RequestError::Unanswered(_) => false,
    }
}
