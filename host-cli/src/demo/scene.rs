//! One exchange between a person in the room and a scripted agent in a real host.

use std::sync::Arc;
use std::time::Duration;

use agent_core::store::MemoryStore;
use agent_core::{AgentConfig, Host, HostConfig, ServerConfig};
use anyhow::Context;
use mcpl_transport::{Endpoint, Link, ServerSpec};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::script::Script;
use crate::room::{Channel, Event, Line, serve};

const SERVER: &str = "room";
const TIME_LIMIT: Duration = Duration::from_secs(30);
const STOP_BOUND: Duration = Duration::from_secs(2);

/// The person asks in `channel`, and the agent tries to publish `answer` there.
#[derive(Clone, Copy)]
pub struct Scene {
    pub channel: Channel,
    pub question: &'static str,
    pub answer: &'static str,
    pub last_text: Duration,
    pub early_speech: bool,
}

impl Scene {
    /// Shows what happens in the room, and returns what the model's next request said of its publish.
    pub async fn play(self, show: impl FnMut(Event) + Send) -> anyhow::Result<String> {
        let (told, mut next_request) = watch::channel(None);
        let Self { channel, answer, last_text, .. } = self;
        let mut agent =
            AgentConfig::new("agent", Arc::new(Script { server: SERVER, channel, answer, last_text, told }));
        agent.speculative_channel_chunks = self.early_speech;

        let (dial, mut dialled) = mpsc::channel(1);
        let endpoint = Endpoint::Custom(Arc::new(move || {
            let (near, far) = Link::pair();
            let _ = dial.try_send(far);
            near
        }));
        let servers = vec![ServerConfig::new(ServerSpec::new(SERVER, endpoint))];
        let store = Arc::new(MemoryStore::default());
        let host = Host::start(HostConfig { servers, ..HostConfig::new(store, vec![agent]) }).await?;

        let (person, mut lines) = mpsc::channel(1);
        person.send(Line { channel, text: self.question.to_owned() }).await?;
        let room = async {
            if let Some(link) = dialled.recv().await {
                serve(link, &mut lines, show).await;
            }
        };
        let turn = async {
            let told = next_request.wait_for(Option::is_some).await.ok().and_then(|told| told.clone());
            host.handle().idle().await;
            host.stop(Some(STOP_BOUND)).await;
            told
        };
        let played = timeout(TIME_LIMIT, async { tokio::join!(room, turn).1 }).await;
        played.ok().flatten().context("the scripted agent did not finish its turn")
    }
}
