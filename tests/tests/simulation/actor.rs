//! Plays two servers, three people and the weather against two agents.

use std::sync::Arc;
use std::time::Duration;

use agent_core::store::Store;
use agent_core::{AgentConfig, LocusRule, Mode, Post};
use fastrand::Rng;
use mcpl_proto::Policy;
use serde_json::{Value, json};
use system_tests::*;

use crate::history;
use crate::wire::{Outcome, Wire};
use crate::writer::Writer;

pub const AGENTS: [&str; 2] = ["ada", "bob"];
const SERVERS: [&str; 2] = ["north", "south"];
/// Each server has all of these ids, so a bare one is ambiguous.
pub const CHANNELS: [&str; 4] = ["hall", "call", "side", "a:dm:1"];
const STEPS: usize = 120;
const MODES: [Mode; 5] = [Mode::Locus, Mode::Explicit, Mode::Hybrid, Mode::Locked, Mode::Disabled];

pub struct Simulation {
    rng: Rng,
    world: World,
    store: TestStore,
    wires: [Wire; 2],
    writers: [Writer; 2],
    /// For each agent, the words of the messages that the host accepted for it.
    accepted: [Vec<String>; 2],
    messages: usize,
    pub log: Vec<String>,
}

impl Simulation {
    pub async fn start(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        // The first agent may use both servers, and the second only its own.
        let wires = [Wire::new(SERVERS[0], &AGENTS[..1]), Wire::new(SERVERS[1], &AGENTS)];
        let writers = [0, 1].map(|at| Writer::new(AGENTS[at], SERVERS[at], rng.fork()));
        let agents = [0, 1].map(|at| AgentConfig {
            routing: MODES[rng.usize(..MODES.len())],
            prose_lock: Some(format!("{}:hall", SERVERS[at])),
            locus_rule: if rng.bool() { LocusRule::Delivery } else { LocusRule::LatestInbound },
            auto_continue: rng.u32(..2),
            speculative_channel_chunks: rng.u8(..4) > 0,
            speculative_plain_speech: rng.bool(),
            servers: (at == 1).then(|| vec![SERVERS[1].into()]),
            ..AgentConfig::new(AGENTS[at], Arc::new(writers[at].model.clone()))
        });
        let store = TestStore::default();
        let shared = store.clone();
        let world = World::with(&[&wires[0].server, &wires[1].server], move |config| {
            (config.agents, config.store) = (agents.to_vec(), Arc::new(shared.clone()));
        })
        .await;
        Self { rng, world, store, wires, writers, accepted: Default::default(), messages: 0, log: Vec::new() }
    }

    pub async fn run(&mut self) {
        for _ in 0..STEPS {
            let did = self.act().await;
            self.judge(did);
        }
        self.heal().await;
        for (at, agent) in AGENTS.into_iter().enumerate() {
            history::judge(&self.writers[at].last_request(), &self.accepted[at], &self.wires);
            let kept = self.store.state(agent).await.unwrap();
            let kept: Vec<_> =
                kept.iter().filter(|(key, _)| key == "turn" || key.starts_with("early-speech")).collect();
            assert!(kept.is_empty(), "the store keeps {kept:?} of an ended turn");
        }
        for agent in self.world.handle().status().agents {
            assert_eq!(agent.activity.waiting + agent.activity.parked, 0, "{agent:?} has work left");
        }
        self.world.stop(None).await.await.unwrap();
        pass_seconds(10).await;
        self.judge("stop".into());
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0, "tasks outlive the host");
    }

    fn judge(&mut self, did: String) {
        self.log.push(did);
        self.wires.iter_mut().for_each(|wire| wire.judge(&mut self.log));
    }

    async fn act(&mut self) -> String {
        let (at, id) = (self.rng.usize(..2), CHANNELS[self.rng.usize(..CHANNELS.len())]);
        let name = SERVERS[at];
        match self.rng.u32(..100) {
            0..11 => self.deliver(at, id).await,
            11..13 => self.type_line(at).await,
            13..70 => match self.writers[at].act().await {
                Some(did) => did,
                None => self.unblock(at, id).await,
            },
            70..82 => self.wires[at].answer(&mut self.rng).await,
            82..87 => {
                let is_inbound = self.rng.u8(..5) < 2;
                self.wires[at].declare(id, Some(is_inbound)).await;
                format!("{name} declares {id} inbound: {is_inbound}")
            }
            87 => {
                self.wires[at].declare(id, None).await;
                format!("{name} removes {id}")
            }
            88..90 => {
                let denied =
                    ["channels.publish", "channels.streaming", "channels.lifecycle", "pushEvents", "pushEvents"];
                let denied = denied[self.rng.usize(..denied.len())];
                let policy = Policy { disabled_capabilities: vec![denied.into()], ..Policy::default() };
                self.wires[at].denied = Some(denied);
                assert!(self.world.handle().set_policy(name, policy));
                settle().await;
                format!("the operator denies {name} {denied}")
            }
            90 => {
                self.wires[at].server.disconnect().await;
                format!("{name} drops its connection")
            }
            91..94 => {
                let seconds = [2, 8, 70][self.rng.usize(..3)];
                pass_seconds(seconds).await;
                format!("{seconds} s pass")
            }
            94..97 => {
                let (disk, name) = [(Disk::Full, "full"), (Disk::Stalled, "stalled")]
                    .get(self.rng.usize(..3))
                    .copied()
                    .unwrap_or((Disk::Working, "working"));
                self.store.set(disk).await;
                format!("the disk is {name}")
            }
            97 => {
                self.world.handle().interrupt(Some(AGENTS[at])).unwrap();
                settle().await;
                format!("the operator stops {}", AGENTS[at])
            }
            crash => {
                if crash == 98 {
                    self.world.stop(Some(Duration::from_secs(8))).await.await.unwrap();
                    self.judge("the host stops".into());
                }
                self.restart().await;
                "the host starts again".into()
            }
        }
    }

    /// Gives an agent that is waiting something to go on with, so that little of a run is idle.
    async fn unblock(&mut self, at: usize, id: &str) -> String {
        match self.rng.u8(..6) {
            0 => {
                self.store.set(Disk::Working).await;
                pass_seconds(6).await;
                "the disk is working, and 6 s pass".into()
            }
            1 | 2 => self.deliver(at, id).await,
            _ => self.wires[at].answer(&mut self.rng).await,
        }
    }

    async fn restart(&mut self) {
        self.wires.iter_mut().for_each(|wire| wire.denied = None);
        self.world.restart().await;
    }

    async fn deliver(&mut self, at: usize, id: &str) -> String {
        let words = self.words();
        let mut message = message(id, &words);
        message["messageId"] = words.as_str().into();
        message["tags"] =
            [json!(["chat:mention"]), json!(["chat:mention"]), json!(["chat:ambient"])][self.rng.usize(..3)].clone();
        let answer = self.wires[at].server.ask("channels/incoming", json!({ "messages": [message] })).await;
        let verdict: &Value = &answer["result"]["results"][0];
        self.accepted[at].extend((verdict["accepted"] == true).then(|| words.clone()));
        format!("{} delivers {words} in {id}: {}", SERVERS[at], verdict["accepted"])
    }

    async fn type_line(&mut self, at: usize) -> String {
        let (handle, text) = (self.world.handle(), self.words());
        let post = Post {
            module: "screen".into(),
            author: "op".into(),
            text: text.clone(),
            agent: Some(AGENTS[at].into()),
            wakes: true,
        };
        let posted = tokio::time::timeout(Duration::from_millis(1), handle.post(post)).await;
        self.accepted[at].extend(matches!(posted, Ok(Ok(_))).then(|| text.clone()));
        settle().await;
        format!("the operator types {text} to {}", AGENTS[at])
    }

    fn words(&mut self) -> String {
        self.messages += 1;
        format!("m{:04}", self.messages)
    }

    /// Ends every fault, and lets each agent finish and then read its last receipt.
    async fn heal(&mut self) {
        self.store.set(Disk::Working).await;
        self.judge("the disk is working".into());
        pass_seconds(60).await;
        self.drain().await;
        // An orderly restart takes up what was parked.
        self.world.stop(None).await.await.unwrap();
        self.judge("the host stops".into());
        self.restart().await;
        self.judge("the host starts again".into());
        pass_seconds(3600).await;
        self.drain().await;
        for at in 0..2 {
            let typed = self.type_line(at).await;
            self.judge(typed);
        }
        self.drain().await;
    }

    async fn drain(&mut self) {
        for _ in 0..500 {
            let mut is_busy = false;
            for at in 0..2 {
                is_busy |= self.writers[at].wind_down().await;
                self.wires.iter_mut().for_each(|wire| wire.judge(&mut self.log));
                is_busy |= self.wires[at].answer_well(Outcome::Delivered).await;
                self.wires.iter_mut().for_each(|wire| wire.judge(&mut self.log));
            }
            if !is_busy {
                return;
            }
        }
        panic!("the host never went quiet");
    }
}
