//! One link to a server, from `initialize` to its end.

use std::collections::VecDeque;
use std::time::Duration;

use mcpl_proto::{Capability, Manifest, McplUri, Policy, RpcError, ToolsListParams, code, from_raw, method};
use serde::Serialize;
use serde_json::{Map, Value, value::RawValue};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::event::{Call, Event, Events};
use super::handshake::{greeting, handshake, review};
use super::listing::Listing;
use super::negotiation::{Negotiation, Telling};
use super::{Endpoint, Failure, ServerSpec};
use crate::debt::MAX_DEBT;
use crate::link::printable;
use crate::peer::{Outcome, deadline_after};
use crate::{Inbound, Incoming, Link, Peer, RequestError, Responder, Why};

const INITIALIZE_TIMEOUT: Duration = Duration::from_secs(30);
/// For the policy exchange and for fetching the manifest.
const CONTROL_TIMEOUT: Duration = Duration::from_secs(15);
/// The least time between two fetches that a server's own notices cause.
const REFETCH_GAP: Duration = Duration::from_secs(1);
/// Well under the point where reading pauses, or the receipt itself could not be read. It fits 256 small calls.
const MAX_HELD_WEIGHT: usize = MAX_DEBT / 4;

pub(super) struct Session {
    server: String,
    request_timeout: Duration,
    expects_mcpl: bool,
    peer: Peer,
    inbound: Inbound,
    policy: watch::Receiver<Policy>,
    negotiation: Negotiation,
    events: Events,
    /// The session's own open requests: at most one on each topic.
    asks: Vec<Ask>,
    /// Calls that came before the first grant.
    held: VecDeque<(Call, Responder)>,
    tools: Refetch,
    manifest: Refetch,
    listing: Listing,
    is_ready: bool,
}

struct Ask {
    topic: Topic,
    id: u64,
    deadline: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Topic {
    Initialize,
    Policy,
    Tools,
    Manifest,
}

/// Folds any number of notices into one fetch per [`REFETCH_GAP`].
struct Refetch {
    is_wanted: bool,
    not_before: Instant,
}

impl Session {
    pub fn new(link: Link, spec: &ServerSpec, mut policy: watch::Receiver<Policy>) -> Self {
        let (peer, inbound) = Peer::start(link);
        let negotiation = Negotiation::new(spec.id.clone(), policy.borrow_and_update().clone());
        let mut session = Self {
            server: spec.id.clone(),
            request_timeout: spec.request_timeout,
            expects_mcpl: matches!(&spec.endpoint, Endpoint::Url { url, .. } if McplUri::parse(url).is_ok()),
            peer,
            inbound,
            policy,
            negotiation,
            events: Events::default(),
            asks: Vec::new(),
            held: VecDeque::new(),
            tools: Refetch::now(true),
            manifest: Refetch::now(false),
            listing: Listing::default(),
            is_ready: false,
        };
        session.ask(Topic::Initialize, &greeting());
        session
    }

    /// The next event, or why there are no more: `None` if the link itself ended.
    pub async fn next(&mut self) -> Result<Event, Option<Failure>> {
        loop {
            if let Some(event) = self.events.pop() {
                return Ok(event);
            }
            // The owner has applied every event by now, so a narrowing is in force before the server hears of it.
            if self.step() {
                continue;
            }
            let wake = self.asks.iter().map(|ask| ask.deadline).chain(self.fetches().map(|(_, time)| time)).min();
            tokio::select! {
                biased;
                Ok(()) = self.policy.changed() => self.policy_changed(),
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {
                    if let Some(late) = self.asks.iter().find(|ask| ask.deadline <= Instant::now()) {
                        self.answered(Some(late.id), Err(RequestError::Unanswered(Why::TimedOut)))?;
                    }
                }
                incoming = self.inbound.next() => self.receive(incoming.ok_or(None)?)?,
            }
        }
    }

    /// Says how the link ended.
    pub async fn close(self) -> String {
        drop((self.held, self.events));
        self.inbound.close().await
    }

    /// Does one thing that needs no input, if there is one.
    fn step(&mut self) -> bool {
        if !self.is_asking(Topic::Policy)
            && let Some(telling) = self.negotiation.telling()
        {
            match telling {
                Telling::Request(update) => self.ask(Topic::Policy, &update),
                Telling::Notification(lists) => self.peer.notify_now(method::FEATURE_SETS_UPDATE, &lists),
            }
            return true;
        }
        if self.negotiation.in_force().is_some()
            && let Some((call, responder)) = self.held.pop_front()
        {
            self.judge(call, responder);
            return true;
        }
        let Some((topic, _)) = self.fetches().find(|(_, time)| *time <= Instant::now()) else { return false };
        let refetch = if topic == Topic::Tools { &mut self.tools } else { &mut self.manifest };
        *refetch = Refetch { is_wanted: false, not_before: Instant::now() + REFETCH_GAP };
        if topic == Topic::Tools && !self.may_list_tools() {
            self.publish_tools();
        } else {
            self.ask(topic, &());
        }
        true
    }

    /// The fetches that are wanted and possible, each with its earliest time. None overtakes a policy exchange.
    fn fetches(&self) -> impl Iterator<Item = (Topic, Instant)> {
        let is_settled = self.negotiation.in_force().is_some() && !self.is_asking(Topic::Policy);
        [(Topic::Tools, &self.tools), (Topic::Manifest, &self.manifest)]
            .map(|(topic, fetch)| {
                (is_settled && fetch.is_wanted && !self.is_asking(topic)).then_some((topic, fetch.not_before))
            })
            .into_iter()
            .flatten()
    }

    fn ask(&mut self, topic: Topic, params: &impl Serialize) {
        let (method, timeout) = match topic {
            Topic::Initialize => (method::INITIALIZE, INITIALIZE_TIMEOUT),
            Topic::Policy => (method::FEATURE_SETS_UPDATE, CONTROL_TIMEOUT),
            Topic::Tools => (method::TOOLS_LIST, self.request_timeout),
            Topic::Manifest => (method::MANIFEST, CONTROL_TIMEOUT),
        };
        self.asks.push(Ask {
            topic,
            id: self.peer.request_in_order(method, params),
            deadline: deadline_after(timeout),
        });
    }

    fn is_asking(&self, topic: Topic) -> bool {
        self.asks.iter().any(|ask| ask.topic == topic)
    }

    fn receive(&mut self, incoming: Incoming) -> Result<(), Failure> {
        match incoming {
            Incoming::Call { method, params, responder } => self.called(&method, &params, responder),
            Incoming::Answer { id, outcome } => self.answered(id, outcome)?,
            Incoming::Refused(fault) => {
                self.events.warn(&self.server, format!("it sent a frame that was refused: {fault}"))
            }
            Incoming::Noise(text) => {
                tracing::debug!(server = self.server, "skipped a line that is not JSON-RPC: {}", printable(&text));
                self.events.depart("it writes lines that are not JSON-RPC; logs belong on standard error");
            }
        }
        Ok(())
    }

    fn called(&mut self, method: &str, params: &RawValue, responder: Responder) {
        match method {
            method::PING => return responder.ok(&()),
            method::TOOLS_LIST_CHANGED => self.tools.is_wanted = true,
            method::MANIFEST_CHANGED => self.manifest.is_wanted = self.negotiation.manifest.is_mcpl(),
            _ => {
                return match Call::parse(method, params) {
                    Ok(call) if self.negotiation.in_force().is_some() => self.judge(call, responder),
                    Ok(call) => self.hold(method, call, responder),
                    Err(error) if responder.id().is_none() && error.code == Some(code::METHOD_NOT_FOUND) => {}
                    Err(error) => self.refuse(responder, error),
                };
            }
        }
        responder.ok(&());
    }

    fn hold(&mut self, method: &str, call: Call, responder: Responder) {
        self.events.depart(format!("it sent {method} before answering the policy"));
        if matches!(call, Call::Register(_)) && !self.is_asking(Topic::Initialize) {
            self.judge(call, responder);
        } else if self.held.iter().map(|(_, held)| held.weight()).sum::<usize>() < MAX_HELD_WEIGHT {
            self.held.push_back((call, responder));
        } else {
            let message = "Over the limit of 256 calls or 16 MiB that may wait for the policy receipt";
            self.refuse(responder, RpcError::new(code::CAPABILITY_DENIED, message));
        }
    }

    /// Before any grant is in force, a call is judged by the one on offer.
    fn judge(&mut self, call: Call, responder: Responder) {
        match call.admit(&self.negotiation.in_force().cloned().unwrap_or_else(|| self.negotiation.offer())) {
            Ok(()) => self.events.push(Event::Call(call, responder)),
            Err(error) => self.refuse(responder, error),
        }
    }

    fn refuse(&mut self, responder: Responder, error: RpcError) {
        let detail =
            error.data.as_ref().and_then(|data| data["featureSet"].as_str()).map(|name| format!(", for {name:?}"));
        self.events.warn(&self.server, format!("a call of its was refused: {error}{}", detail.unwrap_or_default()));
        responder.err(error);
    }

    fn answered(&mut self, id: Option<u64>, outcome: Outcome) -> Result<(), Failure> {
        match self.asks.iter().position(|ask| Some(ask.id) == id).map(|index| self.asks.swap_remove(index).topic) {
            Some(Topic::Initialize) => self.initialized(outcome)?,
            Some(Topic::Policy) => self.negotiation.conclude(outcome, &mut self.events)?,
            Some(Topic::Tools) => self.tools_page(outcome),
            Some(Topic::Manifest) => self.manifest_fetched(outcome),
            None => tracing::debug!(server = self.server, "ignored an answer that nothing awaits"),
        }
        Ok(())
    }

    fn initialized(&mut self, outcome: Outcome) -> Result<(), Failure> {
        let answer = handshake(outcome)?;
        self.peer.notify_now(method::INITIALIZED, &());
        let manifest = Manifest::from_handshake(&answer);
        self.events.push(Event::Connected {
            peer: self.peer.clone(),
            server: answer.server_info,
            manifest: manifest.clone(),
        });
        if self.expects_mcpl && !manifest.is_mcpl() {
            self.events.warn(&self.server, "it has an mcpl:// address but speaks only MCP".to_owned());
        }
        self.adopt(manifest);
        // A registration that overtook the handshake blocks its server just as an early one does.
        for (call, responder) in std::mem::take(&mut self.held) {
            match call {
                Call::Register(_) => self.judge(call, responder),
                _ => self.held.push_back((call, responder)),
            }
        }
        Ok(())
    }

    fn policy_changed(&mut self) {
        let policy = self.policy.borrow_and_update().clone();
        if std::mem::replace(&mut self.negotiation.policy, policy) != self.negotiation.policy
            && !self.is_asking(Topic::Initialize)
        {
            self.revise();
        }
    }

    fn manifest_fetched(&mut self, outcome: Outcome) {
        let Some(raw) = outcome.ok().and_then(|raw| from_raw::<Map<String, Value>>(&raw)) else {
            return self
                .events
                .warn(&self.server, "it announced a new manifest but gave none, so the old one stands".to_owned());
        };
        let old = &self.negotiation.manifest;
        let manifest = Manifest::new(raw.into(), old.advertises(Capability::Tools));
        if manifest != *old {
            let is_legacy = self.negotiation.in_force().is_some_and(|grant| grant.is_legacy());
            let impacts = self.negotiation.policy.impacts(old, &manifest, is_legacy);
            self.events.push(Event::ManifestChanged { diff: old.diff(&manifest), manifest: manifest.clone(), impacts });
            self.adopt(manifest);
        }
    }

    fn adopt(&mut self, manifest: Manifest) {
        review(&self.server, &manifest, &self.negotiation.policy, &mut self.events);
        self.negotiation.manifest = manifest;
        self.revise();
    }

    /// Some servers change their tools with their grant and do not say so.
    fn revise(&mut self) {
        self.negotiation.revise(&mut self.events);
        self.tools = Refetch::now(true);
    }

    fn tools_page(&mut self, outcome: Outcome) {
        match self.listing.add(outcome) {
            Ok(Some(cursor)) if self.may_list_tools() => {
                self.ask(Topic::Tools, &ToolsListParams { cursor: Some(cursor) })
            }
            Ok(_) => self.publish_tools(),
            Err(cause) => {
                self.events.warn(&self.server, format!("its tools could not be listed: {cause}"));
                self.listing = Listing::default();
                if !self.is_ready {
                    self.publish_tools();
                }
            }
        }
    }

    fn publish_tools(&mut self) {
        let tools = std::mem::take(&mut self.listing).tools;
        self.events.push(Event::Tools(if self.may_list_tools() { tools } else { Vec::new() }));
        self.is_ready = true;
    }

    fn may_list_tools(&self) -> bool {
        self.negotiation.in_force().is_some_and(|grant| grant.allows(Capability::Tools))
    }
}

impl Refetch {
    fn now(is_wanted: bool) -> Self {
        Self { is_wanted, not_before: Instant::now() }
    }
}
