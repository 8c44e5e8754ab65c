//! Requests to a server, and how they ended.

use channel_registry::{Answer, ChannelRef, Generation, Use};
use mcpl_proto::{AcknowledgeParams, Capability, ToolCallResult, from_raw, method};
use mcpl_transport::{Pending, RequestError, Slot};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::time::{Duration, Instant, timeout};

use crate::hub::Hub;
use crate::json::encode;

/// Room for one frame on one connection, and what is left of the request's time.
pub(crate) struct Room {
    pub slot: Slot,
    generation: Generation,
    pub time_left: Duration,
}

/// An [`Answer`] that owns its result.
pub(crate) struct Reply(Result<Box<RawValue>, Answer<'static>>);

impl Hub {
    /// Waits for room on the server's connection. Whoever uses it must first judge the send again.
    pub async fn room(&self, server: &str) -> Result<Room, String> {
        let link = self.lock().link(server).map(|link| (link.peer.clone(), link.generation, link.timeout));
        let (peer, generation, time) = link.ok_or("it is not connected")?;
        let began = Instant::now();
        let slot = timeout(time, peer.reserve()).await.map_err(|_| "it has stopped reading")?;
        let slot = slot.map_err(|_| "its connection is closed")?;
        Ok(Room { slot, generation, time_left: time.saturating_sub(began.elapsed()) })
    }

    /// Sends a request that carries no speech, if the grant allows it at the moment when it is queued. With `on`, only
    /// on that connection.
    pub async fn request(
        &self,
        server: &str,
        on: Option<Generation>,
        needs: Capability,
        method: &str,
        params: &(impl Serialize + Sync),
    ) -> Reply {
        let queued = self.room(server).await.and_then(|Room { slot, generation, time_left }| {
            let state = self.lock();
            let link = state.link(server).filter(|link| link.generation == on.unwrap_or(generation));
            if !link.ok_or("its connection was replaced")?.grant.allows(needs) {
                return Err(format!("it is not granted {needs}"));
            }
            Ok(slot.request(method, params, time_left))
        });
        match queued {
            Ok(pending) => Reply::of(self, server, method, pending).await,
            Err(why) => Reply::not_sent(why),
        }
    }

    /// Shows that a message was seen. Gives how the server showed it, if it says.
    pub async fn acknowledge(&self, id: &ChannelRef, params: &AcknowledgeParams) -> Result<Option<String>, String> {
        let on = self.lock().registry.permit(id, Use::Acknowledge).map(|permit| permit.generation());
        let (on, needs) = (on.map_err(|refusal| refusal.to_string())?, Capability::ChannelsAcknowledge);
        let reply = self.request(&id.server, Some(on), needs, method::CHANNELS_ACKNOWLEDGE, params).await;
        reply.answer().acknowledgement(&id.server)
    }
}

impl Reply {
    /// An error's method and code go to the log, since the agent is shown only its words.
    pub async fn of(hub: &Hub, server: &str, method: &str, pending: Pending) -> Self {
        let id = pending.id();
        let reply = Self(pending.await.map_err(|error| match error {
            RequestError::Rejected(error) => {
                tracing::info!(%server, %method, id, code = error.code, "a server answered with an error");
                Answer::Error(error)
            }
            RequestError::NotSent(why) => Answer::NotSent(why.to_string()),
            RequestError::Unanswered(why) => Answer::Unanswered(why.to_string()),
        }));
        let secrets = hub.lock().servers.get(server).map(|server| server.secrets.clone()).unwrap_or_default();
        secrets.iter().filter(|secret| !secret.is_empty()).fold(reply, |reply, secret| reply.without(secret))
    }

    pub fn not_sent(why: String) -> Self {
        Self(Err(Answer::NotSent(why)))
    }

    pub fn unanswered(why: &str) -> Self {
        Self(Err(Answer::Unanswered(why.into())))
    }

    pub fn answer(&self) -> Answer<'_> {
        self.0.as_deref().map_or_else(Answer::clone, Answer::Result)
    }

    /// A server that refuses a credential often repeats it. Any other result is data, and stays as it is.
    fn without(mut self, secret: &str) -> Self {
        const HIDDEN: &str = "[secret]";
        let quoted = encode(&secret);
        let in_json = &quoted[1..quoted.len() - 1];
        match &mut self.0 {
            Err(Answer::Error(error)) => {
                error.message = error.message.replace(secret, HIDDEN);
                let hidden = |data| serde_json::from_str(&encode(&data).replace(in_json, HIDDEN)).ok();
                error.data = error.data.take().and_then(hidden);
            }
            Ok(result)
                if result.get().contains(in_json)
                    && from_raw(result).is_some_and(|result: ToolCallResult| result.is_error) =>
            {
                // A secret that is also a number leaves no JSON behind.
                let hidden = RawValue::from_string(result.get().replace(in_json, HIDDEN));
                self.0 = hidden.map_err(|_| Answer::Unanswered("its error could not be shown".into()));
            }
            _ => {}
        }
        self
    }
}
