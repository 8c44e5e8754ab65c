//! A host inside another program, with a module that shows the agent's speech and says so.
//!
//! Run it with `cargo run -p agent-core --example embed`. The model is an echo, so it needs no key.

use std::sync::{Arc, mpsc};

use agent_core::provider::{Echo, ProviderConfig};
use agent_core::store::MemoryStore;
use agent_core::{AgentConfig, Host, HostConfig, Module, Post, TurnContext};

/// Shows the replies to its own messages.
struct Kiosk(mpsc::Sender<String>);

impl Module for Kiosk {
    fn name(&self) -> &str {
        "kiosk"
    }

    fn on_speech_routed(&self, agent: &str, text: &str, _is_final: bool, turn: &TurnContext) -> Option<String> {
        if !turn.opened_by.is_module(self.name()) {
            return None;
        }
        // The agent waits for this call, so it only enqueues. The place goes in the agent's receipt.
        self.0.send(format!("{agent}: {text}")).ok()?;
        Some("the lobby kiosk".into())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (screen, shown) = mpsc::channel();
    let agent = AgentConfig::new("ada", Arc::new(Echo::new(ProviderConfig::new("echo", ""))));
    let mut config = HostConfig::new(Arc::new(MemoryStore::default()), vec![agent]);
    config.modules.push(Arc::new(Kiosk(screen)));
    let host = Host::start(config).await?;

    let (module, author, text) = ("kiosk".into(), "visitor".into(), "Which way to the lifts?".into());
    host.handle().post(Post { module, author, text, agent: None, wakes: true }).await?;
    host.handle().idle().await;
    println!("{}", shown.try_recv()?);

    host.stop(None).await;
    Ok(())
}
