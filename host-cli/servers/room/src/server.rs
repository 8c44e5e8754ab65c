//! The [`Room`] as an MCPL server.

use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use mcpl_proto::{
    Capability, CloseParams, Implementation, OpenParams, OpenResult, PublishParams, RpcError, SpeculativeParams, Tool,
    ToolCallParams, ToolCallResult, code,
};
use mcpl_transport::{HostHandle, Link, Posted, PublishError, Registration, RequestError, RetryCause, Service};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout_at};

use crate::history::History;
use crate::voice::Speech;
use crate::{Channel, Event, Room, Said};

/// Whoever reads and hears the room. A closure only reads.
pub trait Audience: Send {
    fn show(&mut self, event: Event);
    fn hear(&mut self, _: Speech) {}
}

impl<F: FnMut(Event) + Send> Audience for F {
    fn show(&mut self, event: Event) {
        self(event);
    }
}

/// Opens a room for one host, until that leaves. The person's `lines` wait until the host has taken the channels.
pub async fn serve(link: Link, lines: &mut mpsc::Receiver<impl Into<Said>>, audience: impl Audience) {
    let server = RoomServer::new(audience);
    server.run_while(lines, server.serve(link)).await;
}

/// A room that outlasts its hosts.
pub struct RoomServer<A> {
    host: HostHandle,
    scene: Mutex<(Room, A)>,
    deadline_changed: Notify,
}

impl<A: Audience> RoomServer<A> {
    pub fn new(audience: A) -> Self {
        Self {
            host: HostHandle::new(Channel::ALL.map(Channel::descriptor)),
            scene: Mutex::new((Room::new(Timestamp::now()), audience)),
            deadline_changed: Notify::new(),
        }
    }

    /// Takes the person's `lines` and keeps the room's time, for as long as `hosts` runs.
    pub async fn run_while(&self, lines: &mut mpsc::Receiver<impl Into<Said>>, hosts: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            _ = async { tokio::join!(self.deliver_lines(lines), self.silence_stalled_streams()) } => {}
            () = hosts => {}
        }
    }

    /// Serves one host until it leaves.
    pub async fn serve(&self, link: Link) {
        mcpl_transport::serve(self, &self.host, link).await;
        self.change(Room::host_left);
        // This lets a delivery that the host left unanswered say so, before the room may end.
        tokio::task::yield_now().await;
    }

    async fn deliver_lines(&self, lines: &mut mpsc::Receiver<impl Into<Said>>) {
        while let Some(line) = lines.recv().await {
            self.host.ready().await;
            let Some(message) = self.change(|room| room.say(now(), Timestamp::now(), line.into())) else { continue };
            let delivery = self.host.deliver_reporting(message, |cause| self.notice(explain_delay(cause)));
            if let Err(error) = delivery.await {
                self.notice(format!("Not sent: {error}."));
            }
        }
    }

    /// Never ends.
    async fn silence_stalled_streams(&self) {
        loop {
            let deadline = self.change(|room| {
                room.expire(now());
                room.deadline()
            });
            match deadline {
                Some(deadline) => _ = timeout_at(deadline.into(), self.deadline_changed.notified()).await,
                None => self.deadline_changed.notified().await,
            }
        }
    }

    fn notice(&self, text: String) {
        self.change(|room| room.notice(text));
    }

    /// Changes the room and presents the result at once, so a post is shown before the host hears that it was delivered.
    fn change<T>(&self, change: impl FnOnce(&mut Room) -> T) -> T {
        let (room, audience) = &mut *self.scene.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier_deadline = room.deadline();
        let result = change(room);
        room.take_speech().for_each(|speech| audience.hear(speech));
        room.take_events().for_each(|event| audience.show(event));
        if room.deadline() != earlier_deadline {
            self.deadline_changed.notify_one();
        }
        result
    }
}

impl<A: Audience> Service for RoomServer<A> {
    fn info(&self) -> Implementation {
        Implementation { name: "mcpl-host room".to_owned(), version: env!("CARGO_PKG_VERSION").to_owned() }
    }

    fn extra_capabilities(&self) -> &[Capability] {
        &[Capability::ChannelsStreaming]
    }

    async fn publish(&self, post: PublishParams) -> Result<Posted, PublishError> {
        self.change(|room| room.publish(now(), &post)).map_err(PublishError::NotPosted)
    }

    async fn open(&self, params: OpenParams) -> Result<OpenResult, RpcError> {
        let channel = parse_channel(&params.channel_id)?;
        self.change(|room| room.open(channel));
        Ok(OpenResult::default())
    }

    async fn close(&self, params: CloseParams) -> Result<(), RpcError> {
        let channel = parse_channel(&params.channel_id)?;
        self.change(|room| room.close(channel));
        Ok(())
    }

    async fn speech_chunk(&self, chunk: SpeculativeParams) {
        self.change(|room| room.speech_chunk(now(), &chunk));
    }

    async fn speech_end(&self, end: SpeculativeParams) {
        self.change(|room| room.speech_end(now(), &end));
    }

    fn tools(&self) -> Vec<Tool> {
        vec![History::tool()]
    }

    async fn call_tool(&self, call: ToolCallParams) -> Result<ToolCallResult, RpcError> {
        Ok(self.change(|room| room.history().call(&call)))
    }

    fn registered(&self, outcome: Registration) {
        self.notice(match outcome {
            Registration::Answered { refused } if refused.is_empty() => "A host is connected.".to_owned(),
            Registration::Answered { refused } => {
                let ids: Vec<_> = refused.into_iter().map(|verdict| verdict.id).collect();
                format!("A host is connected, but refused {}.", ids.join(" and "))
            }
            Registration::Failed(why) => format!("A host connected, but did not take the channels: {why}."),
        });
    }
}

fn explain_delay(cause: &RetryCause) -> String {
    match cause {
        RetryCause::Request(RequestError::Unanswered(why)) => {
            format!("Your message may not have arrived: {why}. It is sent again while the room runs.")
        }
        _ => format!("Your message has not arrived yet: {cause}. It is sent again while the room runs."),
    }
}

fn parse_channel(id: &str) -> Result<Channel, RpcError> {
    id.parse().map_err(|why: String| RpcError::new(code::UNKNOWN_CHANNEL, why))
}

/// Read from tokio's clock, which a test can pause.
fn now() -> std::time::Instant {
    Instant::now().into_std()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_stream_that_stalls_falls_silent_with_no_further_call() {
        let (shown, mut events) = mpsc::unbounded_channel();
        let server = RoomServer::new(move |event| shown.send(event).unwrap());
        let (_person, mut lines) = mpsc::channel::<Said>(1);
        let chunk = SpeculativeParams {
            channel_id: "voice".into(),
            stream_id: "a".into(),
            seq: Some(0),
            content: "Well".into(),
            ..Default::default()
        };
        let host = async {
            server.speech_chunk(chunk).await;
            tokio::time::sleep(Duration::from_secs(31)).await;
        };
        server.run_while(&mut lines, host).await;
        assert_eq!(std::iter::from_fn(|| events.try_recv().ok()).last(), Some(Event::Silenced));
    }
}
