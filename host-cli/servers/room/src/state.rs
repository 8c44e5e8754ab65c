//! The room's rules. There is no I/O here, and the time is an argument.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mcpl_proto::{Author, Content, IncomingMessage, PublishParams, SpeculativeParams};
use mcpl_transport::Posted;
use serde_json::json;
use speculative_publish::{Cue, End, Receiver};

use super::history::History;
use super::voice::{Speech, Voice};
use super::{Channel, Line, Said};

/// How long a stream may stall before the voice gives up on it.
const PATIENCE: Duration = Duration::from_secs(30);
const PERSON: &str = "guest";

/// A room with one person and one host. After each call, pass on [`Room::take_events`] and
/// [`Room::take_speech`].
pub struct Room {
    /// Keeps message ids apart from those of an earlier run, which a host remembers.
    run: i64,
    messages: u64,
    history: History,
    closed: HashSet<Channel>,
    receiver: Receiver,
    voice: Voice,
    /// The stream whose words were shown last, until it ends.
    speaking: Option<String>,
    last_said: Option<Instant>,
    events: Vec<Event>,
}

/// Something for the person to read. Its text comes from outside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The agent's first word follows, `after` so long since the person's latest message.
    Began {
        channel: Channel,
        after: Option<Duration>,
    },
    /// More of what the agent began. It may stop in the middle of a word.
    Words(String),
    Ended,
    /// The voice falls silent: its words were withdrawn, or never confirmed.
    Silenced,
    /// News of the room itself.
    Notice(String),
}

impl Room {
    pub fn new(started: Timestamp) -> Self {
        Self {
            run: started.as_millisecond(),
            messages: 0,
            history: History::default(),
            closed: HashSet::new(),
            receiver: Receiver::new(PATIENCE),
            voice: Voice::default(),
            speaking: None,
            last_said: None,
            events: Vec::new(),
        }
    }

    pub fn take_events(&mut self) -> impl Iterator<Item = Event> {
        self.events.drain(..)
    }

    pub fn take_speech(&mut self) -> impl Iterator<Item = Speech> {
        self.voice.take_speech()
    }

    /// Takes what the person says, and gives the message for the host unless the channel is closed.
    pub fn say(&mut self, now: Instant, timestamp: Timestamp, said: Said) -> Option<IncomingMessage> {
        let Said { line: Line { channel, text }, heard } = said;
        self.history.record(channel, PERSON, &text);
        if self.closed.contains(&channel) {
            self.notice(format!("Not sent: the agent has closed {channel}."));
            return None;
        }
        self.last_said = Some(now);
        let interrupts = if channel == Channel::Voice { self.voice.interrupt(heard) } else { None };
        let attention = if channel == Channel::Transcript { "chat:ambient" } else { "chat:addressed" };
        Some(IncomingMessage {
            channel_id: channel.id().to_owned(),
            message_id: self.message_id(),
            author: Author { id: PERSON.to_owned(), name: PERSON.to_owned() },
            timestamp: timestamp.to_string(),
            content: vec![Content::text(text)],
            metadata: interrupts.map(|interrupts| json!({ "interrupts": interrupts })),
            tags: vec!["chat:from-human".to_owned(), attention.to_owned()],
            ..Default::default()
        })
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// When to call [`Room::expire`] next.
    pub fn deadline(&self) -> Option<Instant> {
        self.receiver.deadline()
    }

    /// Silences the streams that have stalled.
    pub fn expire(&mut self, now: Instant) {
        for stream in self.receiver.expire(now) {
            self.obey(now, Some(&stream), Some(Cue::Silence));
        }
    }

    /// Forgets the host's streams and choices. The next host sees the history.
    pub fn host_left(&mut self) {
        if self.speaking.take().is_some() {
            self.events.push(Event::Silenced);
        }
        self.receiver = Receiver::new(PATIENCE);
        self.voice.forget();
        self.closed.clear();
    }

    pub fn open(&mut self, channel: Channel) {
        if self.closed.remove(&channel) {
            self.notice(format!("The agent opened {channel}."));
        }
    }

    pub fn close(&mut self, channel: Channel) {
        if self.closed.insert(channel) {
            self.notice(format!("The agent closed {channel}."));
        }
    }

    /// An error says why nothing was posted.
    pub fn publish(&mut self, now: Instant, params: &PublishParams) -> Result<Posted, String> {
        let channel = params.channel_id.parse()?;
        let text = params.content.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n");
        if text.trim().is_empty() {
            return Err("the room takes only text, and there was none".to_owned());
        }
        if let Some(Some(_)) = params.thread_id {
            return Err("the room has no threads".to_owned());
        }
        match channel {
            Channel::Transcript => return Err("the transcript is inbound-only".to_owned()),
            Channel::Text => {
                self.begin(now, channel);
                self.events.extend([Event::Words(text.clone()), Event::Ended]);
            }
            Channel::Voice => {
                let stream = params.stream_id.as_deref();
                let cue = self.receiver.publish(stream, &text);
                self.obey(now, stream, cue);
                self.finish(stream);
            }
        }
        self.history.record(channel, &params.conversation_id, &text);
        let partial = params.content.iter().any(|block| block.as_text().is_none());
        Ok(Posted { message_id: Some(self.message_id()), partial })
    }

    pub fn speech_chunk(&mut self, now: Instant, chunk: &SpeculativeParams) {
        if chunk.channel_id == Channel::Voice.id() {
            let cue = chunk.seq.and_then(|seq| self.receiver.chunk(now, &chunk.stream_id, seq, &chunk.content));
            self.obey(now, Some(&chunk.stream_id), cue);
        }
    }

    pub fn speech_end(&mut self, now: Instant, end: &SpeculativeParams) {
        if end.channel_id == Channel::Voice.id() {
            let ending = if end.cancelled { End::Cancelled } else { End::Complete(&end.content) };
            let cue = self.receiver.end(&end.stream_id, ending);
            self.obey(now, Some(&end.stream_id), cue);
            self.finish(Some(&end.stream_id));
        }
    }

    /// Obeys a cue. Every `Began` is closed by an `Ended` or a `Silenced` before the next, even if streams interleave.
    fn obey(&mut self, now: Instant, stream: Option<&str>, cue: Option<Cue<'_>>) {
        let Some(cue) = cue else { return };
        self.voice.obey(stream, cue);
        let stream = stream.unwrap_or_default();
        if let Cue::Silence | Cue::Replace(_) = cue {
            match self.speaking.take_if(|speaking| speaking == stream) {
                Some(_) => self.events.push(Event::Silenced),
                None => self.notice("The agent withdrew some of its earlier speech.".to_owned()),
            }
        }
        if let Cue::Speak(words) | Cue::Replace(words) = cue {
            if self.speaking.as_deref() != Some(stream) {
                self.begin(now, Channel::Voice);
                self.speaking = Some(stream.to_owned());
            }
            self.events.push(Event::Words(words.to_owned()));
        }
    }

    fn begin(&mut self, now: Instant, channel: Channel) {
        if self.speaking.take().is_some() {
            self.events.push(Event::Ended);
        }
        let after = self.last_said.map(|said| now.saturating_duration_since(said));
        self.events.push(Event::Began { channel, after });
    }

    fn finish(&mut self, stream: Option<&str>) {
        self.voice.finish(stream);
        if self.speaking.take_if(|speaking| speaking == stream.unwrap_or_default()).is_some() {
            self.events.push(Event::Ended);
        }
    }

    pub fn notice(&mut self, text: String) {
        self.events.push(Event::Notice(text));
    }

    fn message_id(&mut self) -> String {
        self.messages += 1;
        format!("{}-{}", self.run, self.messages)
    }
}
