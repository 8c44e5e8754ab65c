//! A host's connection to a server that the test scripts.

use std::sync::Arc;

use mcpl_proto::Policy;
use mcpl_proto::method::*;
use mcpl_transport::{Connection, Endpoint, Event, Reconnect, ServerSpec};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Duration, advance, timeout};

use crate::wire::*;

pub const SECOND: Duration = Duration::from_secs(1);

/// A connection and the scripted server at its far end.
pub struct Rig {
    pub connection: Connection,
    pub dialled: mpsc::UnboundedReceiver<Wire>,
    pub wire: Wire,
    pub departures: Vec<String>,
}

impl Rig {
    /// Dials, and returns the `initialize` request.
    pub async fn dial(policy: Policy) -> (Self, Value) {
        Self::dial_with(|spec| Connection::new(ServerSpec { policy, ..spec })).await
    }

    pub async fn dial_with(connect: impl FnOnce(ServerSpec) -> Connection) -> (Self, Value) {
        let (sender, dialled) = mpsc::unbounded_channel();
        let endpoint = Endpoint::Custom(Arc::new(move || {
            let (link, wire) = Wire::new(1 << 20);
            sender.send(wire).unwrap();
            link
        }));
        let reconnect = Some(Reconnect { interval: 5 * SECOND, max_interval: 12 * SECOND });
        let connection = connect(ServerSpec { reconnect, ..ServerSpec::new("test", endpoint) });
        let mut rig = Self { connection, dialled, wire: Wire::new(1).1, departures: Vec::new() };
        let initialize = rig.redial(Duration::ZERO).await;
        (rig, initialize)
    }

    pub async fn redial(&mut self, after: Duration) -> Value {
        advance(after).await;
        assert_eq!(self.events().await, "");
        self.wire = self.dialled.try_recv().unwrap();
        self.wire.expect(INITIALIZE).await
    }

    /// Shakes hands, and returns the policy request.
    pub async fn offered(policy: Policy, manifest: Value) -> (Self, Value) {
        let (mut rig, initialize) = Self::dial(policy).await;
        assert_eq!(rig.send([hello(&initialize, manifest)]).await, "connected");
        let mut frames = rig.wire.frames().await;
        assert_eq!(methods(&frames), [INITIALIZED, FEATURE_SETS_UPDATE]);
        (rig, frames.remove(1))
    }

    pub async fn ready(policy: Policy) -> Self {
        let (mut rig, update) = Self::offered(policy, manifest()).await;
        rig.send([accept(&update)]).await;
        assert_eq!(rig.list_tools().await, "tools(t)");
        rig
    }

    pub async fn list_tools(&mut self) -> String {
        let list = self.wire.expect(TOOLS_LIST).await;
        self.send([ok(&list, json!({ "tools": [{ "name": "t" }] }))]).await
    }

    pub async fn send(&mut self, frames: impl IntoIterator<Item = Value>) -> String {
        self.wire.send(frames).await;
        self.events().await
    }

    /// The events up to the next idle moment. Calls are answered with `{}`.
    pub async fn events(&mut self) -> String {
        let mut seen = Vec::new();
        while let Ok(Some(event)) = timeout(IDLE, self.connection.next()).await {
            seen.push(match event {
                Event::Connected { .. } => "connected".to_owned(),
                Event::Granted(grant) => {
                    let paths: Vec<_> = grant.capabilities().map(|capability| capability.path()).collect();
                    format!("{}({})", if grant.is_legacy() { "legacy" } else { "granted" }, paths.join(" "))
                }
                Event::Tools(tools) => {
                    format!("tools({})", Vec::from_iter(tools.into_iter().map(|tool| tool.name)).join(" "))
                }
                Event::ManifestChanged { .. } => "manifest".to_owned(),
                Event::Call(call, responder) => {
                    responder.ok(&());
                    format!("{call:?}").chars().take_while(char::is_ascii_alphabetic).collect()
                }
                Event::Disconnected { retry_in, .. } => format!("disconnected({retry_in:?})"),
                Event::Departure(departure) => {
                    self.departures.push(departure);
                    continue;
                }
            });
        }
        seen.join(" ")
    }

    pub async fn error_codes(&mut self) -> Vec<i64> {
        self.wire.frames().await.iter().filter_map(|frame| frame["error"]["code"].as_i64()).collect()
    }
}

pub const FULL: &str = "granted(channels.register pushEvents tools)";

pub fn manifest() -> Value {
    json!({ "version": "0.5", "pushEvents": true, "channels": { "register": true }, "featureSets": { "news": { "uses": ["pushEvents"] } } })
}

pub fn hello(initialize: &Value, manifest: Value) -> Value {
    ok(
        initialize,
        json!({ "protocolVersion": "2024-11-05", "capabilities": { "tools": {}, "experimental": { "mcpl": manifest } } }),
    )
}

pub fn accept(update: &Value) -> Value {
    ok(update, json!({ "accepted": true }))
}

pub fn register() -> Value {
    call(1, CHANNELS_REGISTER, json!({ "channels": [{ "id": "hall" }] }))
}

pub fn push(feature_set: &str) -> Value {
    call(2, PUSH_EVENT, json!({ "featureSet": feature_set }))
}

pub fn without(capability: &str) -> Policy {
    Policy { disabled_capabilities: vec![capability.into()], ..Policy::default() }
}
