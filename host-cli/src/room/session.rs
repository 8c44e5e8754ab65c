//! Joins a [`Room`] to one host, over any link.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use mcpl_proto::{
    Capability, Grant, Implementation, IncomingParams, IncomingResult, Manifest, RegisterResult, from_raw, method,
};
use mcpl_transport::{Link, Peer, RequestError, Server, ServerEvent};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::voice::Speech;
use super::{Channel, Event, Room, Said};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// Whoever reads and hears the room. A closure only reads.
pub trait Audience {
    fn show(&mut self, event: Event);
    fn hear(&mut self, _: Speech) {}
}

impl<F: FnMut(Event)> Audience for F {
    fn show(&mut self, event: Event) {
        self(event);
    }
}

/// Serves until the host leaves. The person's `lines` wait until the host has taken the channels.
pub async fn serve(
    room: &mut Room,
    link: Link,
    lines: &mut mpsc::Receiver<impl Into<Said>>,
    mut audience: impl Audience,
) {
    let mut server = Server::new(link, implementation(), manifest());
    let peer = server.peer();
    let mut grant = Grant::default();
    let mut registered = false;
    // The host's answers are read only while `server.next()` is polled, so they are awaited beside it.
    let mut registering = FuturesUnordered::new();
    let mut delivering = FuturesUnordered::new();
    loop {
        let deadline = room.deadline().map(Instant::from_std);
        tokio::select! {
            event = server.next() => match event {
                None => break,
                Some(ServerEvent::Granted(granted)) => {
                    grant = granted;
                    if !registered && registering.is_empty() {
                        registering.push(register(&peer, grant.clone()));
                    }
                }
                Some(ServerEvent::Call { method, params, responder }) => {
                    let answer = room.handle(now(), &method, params.get());
                    // A post is shown before the host is told that it was delivered.
                    present(room, &mut audience);
                    match answer {
                        Ok(result) => responder.ok(&result),
                        Err(error) => responder.err(error),
                    }
                }
            },
            Some(outcome) = registering.next() => {
                registered = outcome.is_ok();
                let (Ok(news) | Err(news)) = outcome;
                audience.show(Event::Notice(news));
            }
            Some(line) = lines.recv(), if registered && delivering.is_empty() => {
                if let Some(message) = room.say(now(), Timestamp::now(), line.into()) {
                    delivering.push(deliver(&peer, grant.clone(), IncomingParams { messages: vec![message] }));
                }
            }
            Some(outcome) = delivering.next() => {
                if let Err(trouble) = outcome {
                    audience.show(Event::Notice(trouble));
                }
            }
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => room.expire(now()),
        }
        present(room, &mut audience);
    }
    room.host_left();
    present(room, &mut audience);
    server.close().await;
    if let Some(Err(trouble)) = delivering.next().await {
        audience.show(Event::Notice(trouble));
    }
}

fn present(room: &mut Room, audience: &mut impl Audience) {
    room.take_speech().for_each(|speech| audience.hear(speech));
    room.take_events().for_each(|event| audience.show(event));
}

/// Either way, gives the news for the person.
async fn register(peer: &Peer, grant: Grant) -> Result<String, String> {
    let unusable = |why: &dyn std::fmt::Display| format!("A host connected, but did not take the channels: {why}.");
    grant.admit(Capability::ChannelsRegister).map_err(|error| unusable(&error.message))?;
    let channels = json!({ "channels": Channel::ALL.map(Channel::descriptor) });
    let answer = peer.request(method::CHANNELS_REGISTER, &channels, ANSWER_TIMEOUT).await;
    let answer: RegisterResult = from_raw(&answer.map_err(|error| unusable(&error))?).unwrap_or_default();
    let refused: Vec<_> =
        answer.results.into_iter().filter(|result| !result.accepted).map(|result| result.id).collect();
    if refused.is_empty() {
        return Ok("A host is connected.".to_owned());
    }
    Ok(format!("A host is connected, but refused {}.", refused.join(" and ")))
}

async fn deliver(peer: &Peer, grant: Grant, params: IncomingParams) -> Result<(), String> {
    grant.admit(Capability::ChannelsIncoming).map_err(|error| format!("Not sent: {}.", error.message))?;
    let answer =
        peer.request(method::CHANNELS_INCOMING, &params, ANSWER_TIMEOUT).await.map_err(|error| match error {
            RequestError::NotSent(why) => format!("Not sent: {why}."),
            RequestError::Unanswered(why) => format!("Your message may not have arrived: {why}."),
            RequestError::Rejected(error) => format!("The host refused your message: {error}."),
        })?;
    let answer: IncomingResult = from_raw(&answer).unwrap_or_default();
    match answer.results.into_iter().find(|result| !result.accepted) {
        Some(refusal) => {
            Err(format!("The host refused your message: {}.", refusal.reason.as_deref().unwrap_or("no reason given")))
        }
        None => Ok(()),
    }
}

fn implementation() -> Implementation {
    Implementation { name: "mcpl-host room".to_owned(), version: env!("CARGO_PKG_VERSION").to_owned() }
}

fn manifest() -> Manifest {
    let channels = json!({ "register": true, "lifecycle": true, "publish": true, "incoming": true, "streaming": true });
    Manifest::new(json!({ "version": "0.5", "channels": channels }), true)
}

/// Read from tokio's clock, which a test can pause.
fn now() -> std::time::Instant {
    Instant::now().into_std()
}
