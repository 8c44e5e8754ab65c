//! Plays two servers, their people and the weather against two agents.

use std::sync::Arc;
use std::time::Duration;

use agent_core::model::ErrorKind;
use fastrand::Rng;
use mcpl_proto::Policy;
use system_tests::*;

use crate::consent::Consents;
use crate::people::{self, Accepted};
use crate::places::{AGENTS, Place, SERVERS};
use crate::provider::Provider;
use crate::run::Log;
use crate::setup::Setup;
use crate::wire::{Outcome, Wire};
use crate::words::Words;
use crate::writer::Writer;
use crate::{answers, history};

/// Once faults stop, these pass one after another. They outlast every retry, timer and tune-out.
const SECONDS_TO_RECOVER: [u64; 8] = [2, 6, 31, 61, 61, 610, 61, 610];

pub struct Simulation<'a> {
    seed: u64,
    setup: Setup,
    world: World,
    store: TestStore,
    wires: [Wire; 2],
    writers: [Writer; 2],
    known: Knowledge<'a>,
}

/// What the judges know, from what the servers, the models and the people have seen.
pub struct Knowledge<'a> {
    pub words: Words,
    pub consents: Consents,
    pub accepted: Vec<Accepted>,
    pub log: &'a mut Log,
}

impl<'a> Simulation<'a> {
    pub async fn start(seed: u64, log: &'a mut Log) -> Self {
        let mut rng = Rng::with_seed(seed);
        let setup = Setup::random(&mut rng);
        let wires = [0, 1].map(|at| Wire::new(at, setup.has_hooks));
        let writers = [0, 1].map(|at| Writer::new(at, Provider::new(setup.most_request_bytes())));
        let agents = [0, 1].map(|at| setup.agent(at, &writers[at].provider.model, &mut rng));
        log.lines.push(format!("{setup:?} {:?}", agents.each_ref().map(|agent| (agent.routing, agent.locus_rule))));
        let store = TestStore::default();
        let shared = store.clone();
        let clock = agent_core::Clock::following_tokio_from("2027-01-04T09:00:00Z".parse().unwrap());
        let world = World::with(&[&wires[0].server, &wires[1].server], move |config| {
            config.clock = clock;
            config.agents = agents.to_vec();
            config.servers.iter_mut().for_each(|server| server.spec.policy = policy(None));
            config.store = Arc::new(shared.clone());
        })
        .await;
        let words = Words::new(setup.isolates_channels);
        let known = Knowledge { words, consents: Consents::default(), accepted: Vec::new(), log };
        Self { seed, setup, world, store, wires, writers, known }
    }

    pub async fn run(mut self, steps: &[u64]) {
        for step in steps {
            // Each step has dice of its own, so that leaving one out changes the others as little as possible.
            let mut rng = Rng::with_seed(self.seed << 16 | step).fork();
            let position = self.known.log.lines.len();
            let did = self.act(&mut rng).await;
            self.known.log.lines.insert(position, format!("{step}: {did}"));
            self.judge().await;
        }
        self.end_faults().await;
        answers::judge(&self.store, &self.known, &self.wires);

        // An orderly restart takes up what was parked.
        self.stop(None).await;
        self.restart().await;
        self.recover().await;
        for agent in self.world.handle().status().agents {
            assert_eq!(agent.activity.waiting + agent.activity.parked, 0, "{agent:?} has work left");
        }
        self.stop(None).await;
        pass_seconds(10).await;
        self.judge().await;
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0, "tasks outlive the host");
        history::judge(&self.store, &mut self.known, &self.wires, self.setup);
    }

    /// The wires come first, since what a yes lets out may then be shown to a model.
    async fn judge(&mut self) {
        for requests in 0.. {
            assert!(requests < 500, "the host asks its model again and again, with no pause");
            self.wires.iter_mut().for_each(|wire| wire.judge(&mut self.known));
            if !self.writers[0].listen(&mut self.known).await && !self.writers[1].listen(&mut self.known).await {
                break;
            }
        }
        for place in Place::all() {
            let wire = &mut self.wires[place.server];
            if !wire.takes_signs(place) {
                wire.apologies.push((place, self.known.words.next()));
            }
        }
    }

    async fn act(&mut self, rng: &mut Rng) -> String {
        let at = usize::from(rng.u8(..10) >= self.setup.focus);
        let place = Place::random(at, rng);
        match rng.u32(..200) {
            0..18 => people::write(place, &self.wires[at], rng, &mut self.known).await,
            18..20 => {
                let place = Place { id: "a:dm:1", ..place };
                people::edit(place, None, &self.wires[at], &mut self.known).await
            }
            20..22 => people::type_line(at, self.world.handle(), &mut self.known).await,
            22..172 => self.carry_on(place, rng).await,
            _ => self.cause_fault(place, rng).await,
        }
    }

    /// Does something that is waited for, so that little of a run is idle.
    async fn carry_on(&mut self, place: Place, rng: &mut Rng) -> String {
        if let Some(asked) = self.known.consents.open().filter(|_| rng.u8(..4) == 0) {
            if rng.u8(..12) == 0 {
                self.pass(25 * 3600).await;
                return "a day passes in silence".into();
            }
            return people::reply(asked, &self.wires[asked.server], rng, &mut self.known).await;
        }
        let at = place.server;
        let is_models_turn = rng.u8(..3) > 0;
        if is_models_turn && let Some(did) = self.writers[at].act(rng, &mut self.known).await {
            return did;
        }
        for wire in [at, 1 - at] {
            if let Some(did) = self.wires[wire].answer(rng, &mut self.known).await {
                return did;
            }
        }
        if let Some(did) = self.writers[at].act(rng, &mut self.known).await {
            return did;
        }
        if rng.u8(..3) > 0 {
            return people::write(place, &self.wires[at], rng, &mut self.known).await;
        }
        self.store.set(Disk::Working).await;
        let ends_outage = rng.bool();
        if ends_outage {
            self.writers[at].provider.set_outage(None);
        }
        self.pass(6).await;
        format!("the disk is working, and 6 s pass. Any outage of {} ends: {ends_outage}", AGENTS[at])
    }

    async fn cause_fault(&mut self, place: Place, rng: &mut Rng) -> String {
        let at = place.server;
        match rng.u32(..28) {
            0..5 => {
                let is_inbound = rng.u8(..5) < 2;
                self.wires[at].declare(place, Some(is_inbound)).await;
                format!("{place} is declared inbound: {is_inbound}")
            }
            5 => {
                self.wires[at].declare(place, None).await;
                format!("{place} is removed")
            }
            6..9 => self.deny(at, rng).await,
            9..11 => {
                self.wires[at].server.disconnect().await;
                format!("{} drops its connection", SERVERS[at])
            }
            11..16 => {
                let seconds = [2, 8, 70, 70, 2400][rng.usize(..5)];
                self.pass(seconds).await;
                format!("{seconds} s pass")
            }
            16..20 => {
                let disks = [(Disk::Full, "full"), (Disk::Stalled, "stalled"), (Disk::Working, "working")];
                let (disk, name) = disks[rng.usize(..disks.len())];
                self.store.set(disk).await;
                format!("the disk is {name}")
            }
            20..22 => {
                let kind = [ErrorKind::Transient, ErrorKind::Overloaded, ErrorKind::Permanent][rng.usize(..3)];
                self.writers[at].provider.set_outage(Some(kind));
                format!("the provider of {} goes down: {kind:?}", AGENTS[at])
            }
            22 => {
                self.world.handle().interrupt(Some(AGENTS[at])).unwrap();
                settle().await;
                format!("the operator stops {}", AGENTS[at])
            }
            23 | 24 => {
                self.stop(Some(Duration::from_secs(8))).await;
                self.restart().await;
                "the host stops, and starts again".into()
            }
            _ => {
                self.restart().await;
                "the host crashes, and starts again".into()
            }
        }
    }

    async fn deny(&mut self, at: usize, rng: &mut Rng) -> String {
        let capabilities =
            ["channels.publish", "channels.streaming", "channels.lifecycle", "channels.acknowledge", "pushEvents"];
        let denied = capabilities[rng.usize(..capabilities.len())];
        self.wires[at].denied = Some(denied);
        self.wires[at].has_needed_lines |= denied == "channels.acknowledge";
        assert!(self.world.handle().set_policy(SERVERS[at], policy(Some(denied))));
        settle().await;
        format!("the operator denies {} {denied}", SERVERS[at])
    }

    /// A long time passes mostly in one jump, since each second of it may hold a retry or a typing indicator.
    async fn pass(&mut self, seconds: u64) {
        let slowly = if seconds > 70 { 2 } else { seconds };
        tokio::time::advance(Duration::from_secs(seconds - slowly)).await;
        pass_seconds(slowly).await;
    }

    async fn stop(&mut self, bound: Option<Duration>) {
        self.world.stop(bound).await.await.unwrap();
        self.wires.iter_mut().for_each(|wire| wire.judge(&mut self.known));
    }

    async fn restart(&mut self) {
        // A line is posted at most once, so a host that ends between storing its attempt and posting it loses it.
        for place in Place::all().filter(|_| self.store.disk() == Disk::Stalled) {
            let wire = &mut self.wires[place.server];
            if wire.has_needed_lines {
                wire.apologies.push((place, self.known.words.next()));
            }
        }
        self.wires.iter_mut().for_each(|wire| wire.denied = None);
        self.world.restart().await;
    }

    /// The operator does nothing, and the provider goes on refusing its word and its length.
    async fn end_faults(&mut self) {
        self.known.log.lines.push("the faults stop".into());
        self.writers.iter().for_each(|writer| writer.provider.set_outage(None));
        self.store.set(Disk::Working).await;
        self.recover().await;
    }

    async fn recover(&mut self) {
        self.drain().await;
        for seconds in SECONDS_TO_RECOVER {
            self.pass(seconds).await;
            self.drain().await;
        }
    }

    /// Ends every response and answers every request, until there are none.
    async fn drain(&mut self) {
        for _ in 0..500 {
            let mut is_busy = false;
            for at in 0..AGENTS.len() {
                self.judge().await;
                is_busy |= self.wires[at].answer_with(Outcome::Delivered, &mut self.known).await;
                self.judge().await;
                is_busy |= self.writers[at].wind_down(&mut self.known).await;
            }
            if !is_busy {
                return;
            }
        }
        panic!("the host never went quiet");
    }
}

/// Hooks may read and inject, if the server has any.
fn policy(denied: Option<&str>) -> Policy {
    Policy {
        enabled_capabilities: vec!["contextHooks.beforeInference.observe".into()],
        disabled_capabilities: denied.into_iter().map(String::from).collect(),
        ..Policy::default()
    }
}
