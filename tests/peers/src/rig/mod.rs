//! The real binary, between a model and servers that this process plays, so that one clock times both ends.

mod floor;
mod host;
mod model;
mod server;

use std::time::Duration;

use serde_json::{Value, json};

pub use floor::{Cat, Commits};
pub use host::{Home, Host};
pub use model::Model;
pub use server::{Server, channel, lend_pipes, message};

pub const LINE: &str = "A line of chat about as long as most lines of chat are, or a little longer.";
/// Lets the host end its turn and fall asleep, as it does behind real people and a real model.
pub const PACE: Duration = Duration::from_millis(2);

/// One agent, with its model and a server that has one open channel, `room`.
pub struct Rig {
    pub server: Server,
    pub model: Model,
    pub host: Host,
}

impl Rig {
    pub fn start(adjust: impl FnOnce(&mut Value)) -> Self {
        Self::start_in(Home::new(), Vec::new(), adjust)
    }

    pub fn start_in(home: Home, tools: Vec<Value>, adjust: impl FnOnce(&mut Value)) -> Self {
        let model = Model::listen();
        let mut recipe =
            json!({"name": "bench", "agent": model.agent("ada"), "mcpServers": {"chat": home.server("chat")}});
        adjust(&mut recipe);
        let host = Host::start(home, &recipe);
        Self { server: Server::greet(host.home.pipes("chat"), tools), model, host }
    }

    /// The time from `message` to the publish of `reply`, less the model's.
    pub fn exchange(&mut self, message: Value, reply: &str) -> Duration {
        let sent = self.server.incoming(&[message]);
        let request = self.model.request();
        let (asked, answered) = (request.arrived, request.say(reply));
        let published = self.server.until("channels/publish").1;
        std::thread::sleep(PACE * 2);
        (asked - sent) + (published - answered)
    }

    /// The median of a few ordinary exchanges.
    pub fn usual_exchange(&mut self) -> Duration {
        crate::table::median((0..21).map(|_| self.exchange(message(LINE), LINE)))
    }
}
