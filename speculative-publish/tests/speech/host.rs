//! A host that writes down what it would send.

use speculative_publish::{Chunk, Delivery, End, Gate, PublishCall, Sent, StreamIds};

/// Recipients are `<server>/<channel>`.
pub struct Host {
    pub opted_in: Vec<&'static str>,
    /// Appended to recipients, to stand for a replaced connection.
    pub generation: &'static str,
    pub answer: Sent,
    /// Whether a last chunk is sent even though `answer` is `Full`.
    pub makes_room: bool,
    pub wire: Vec<Frame>,
    ids: StreamIds,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Frame {
    Chunk { to: String, id: String, seq: u64, text: String },
    Publish { to: String, id: Option<String>, text: String },
    Complete { to: String, id: String, text: String },
    Cancel { to: String, id: String },
}

impl Host {
    pub fn new() -> Self {
        let opted_in = vec!["a/room", "b/room", "a/hall"];
        Self { opted_in, generation: "", answer: Sent::Yes, makes_room: true, wire: Vec::new(), ids: StreamIds::new() }
    }

    pub fn write(&mut self, fragments: &[&str]) -> PublishCall<String> {
        let mut call = PublishCall::new("c");
        for fragment in fragments {
            call.push(fragment, self);
        }
        call
    }

    /// Runs a finished call as a host would, and ends it. `a/room` is the default channel.
    pub fn dispatch(&mut self, mut call: PublishCall<String>, delivery: Delivery) -> Outcome {
        let error = self.publish(&mut call).err().map(|error| error.to_string());
        let heard = call.end(self, if error.is_some() { Delivery::NotDelivered } else { delivery });
        Outcome { error, heard: heard.map(|heard| format!("{} {}", heard.recipient, heard.text)) }
    }

    pub fn publish(&mut self, call: &mut PublishCall<String>) -> Result<(), Box<dyn std::error::Error>> {
        let args = call.finish(self)?;
        let server = args.server_id.as_deref().filter(|id| !id.is_empty()).unwrap_or("a");
        let channel = args.channel_id.as_deref().unwrap_or("room");
        let eligible = self.recipient(server, channel).is_some();
        let (to, text) = (format!("{server}/{channel}{}", self.generation), args.text.unwrap_or_default());
        call.aim(self, &to, eligible, &text)?;
        let id = call.release(self)?.map(str::to_owned);
        self.wire.push(Frame::Publish { to, id, text });
        Ok(())
    }

    pub fn log(&self) -> Vec<String> {
        let line = |frame: &Frame| match frame {
            Frame::Chunk { to, seq, text, .. } => format!("{to} {seq} {text}"),
            Frame::Publish { to, id, text } => format!("{to} publish {} {text}", id.as_deref().unwrap_or("-")),
            Frame::Complete { to, text, .. } => format!("{to} complete {text}"),
            Frame::Cancel { to, .. } => format!("{to} cancel"),
        };
        self.wire.iter().map(line).collect()
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub error: Option<String>,
    pub heard: Option<String>,
}

impl Gate for Host {
    type Recipient = String;

    fn recipient(&mut self, server_id: &str, channel_id: &str) -> Option<String> {
        assert!(!server_id.is_empty());
        let pair = format!("{server_id}/{channel_id}");
        self.opted_in.contains(&pair.as_str()).then(|| pair + self.generation)
    }

    fn stream_id(&mut self, _: &String, call_id: &str) -> String {
        self.ids.issue(call_id)
    }

    fn chunk(&mut self, to: &String, chunk: Chunk<'_>) -> Sent {
        assert!(!chunk.content.is_empty());
        let answer = if chunk.last && self.answer == Sent::Full && self.makes_room { Sent::Yes } else { self.answer };
        if answer == Sent::Yes {
            let (id, text) = (chunk.stream_id.to_owned(), chunk.content.to_owned());
            self.wire.push(Frame::Chunk { to: to.clone(), id, seq: chunk.seq, text });
        }
        answer
    }

    fn end(&mut self, to: &String, stream_id: &str, end: End<'_>) {
        let (to, id) = (to.clone(), stream_id.to_owned());
        self.wire.push(match end {
            End::Complete(text) => Frame::Complete { to, id, text: text.to_owned() },
            End::Cancelled => Frame::Cancel { to, id },
        });
    }
}
