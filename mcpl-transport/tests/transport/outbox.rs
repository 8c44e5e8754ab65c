//! Whatever happens to a connection, "not sent" is true.

use std::collections::HashMap;

use futures_util::FutureExt;
use mcpl_transport::{Inbound, Peer, Pending, RequestError};
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Duration, advance, timeout};

use crate::wire::*;

#[derive(Debug, Clone)]
enum Step {
    Request {
        padding: usize,
        timeout_ms: u64,
    },
    Notify {
        padding: usize,
    },
    Abandon(Index),
    /// The caller looks at its requests, which is when one that is late is withdrawn.
    Poll,
    Wait {
        ms: u64,
    },
    FarSideReads {
        bytes: usize,
    },
    FarSideAnswers(Index),
    FarSideStopsWriting,
    DropInbound,
    Close,
}

fn step() -> impl Strategy<Value = Step> {
    // The larger size overflows the writer's buffer, and so blocks it in the middle of a frame.
    let padding = prop_oneof![4 => 0..100usize, 1 => Just(70_000)];
    prop_oneof![
        12 => (padding.clone(), 0..60u64).prop_map(|(padding, timeout_ms)| Step::Request { padding, timeout_ms }),
        2 => padding.prop_map(|padding| Step::Notify { padding }),
        2 => any::<Index>().prop_map(Step::Abandon),
        4 => Just(Step::Poll),
        6 => (0..30u64).prop_map(|ms| Step::Wait { ms }),
        6 => prop_oneof![1..200usize, Just(200_000)].prop_map(|bytes| Step::FarSideReads { bytes }),
        4 => any::<Index>().prop_map(Step::FarSideAnswers),
        1 => prop_oneof![Just(Step::FarSideStopsWriting), Just(Step::DropInbound), Just(Step::Close)],
    ]
}

struct World {
    peer: Peer,
    inbound: Option<Inbound>,
    wire: Wire,
    received: Vec<u8>,
    pending: Vec<Pending>,
    outcomes: HashMap<u64, Result<String, RequestError>>,
}

impl World {
    async fn take(&mut self, step: Step) {
        match step {
            Step::Request { padding, timeout_ms } => {
                let time = Duration::from_millis(timeout_ms);
                let slot = self.peer.try_reserve().ok();
                self.pending.extend(slot.map(|slot| slot.request("m", &["x".repeat(padding)], time)));
            }
            Step::Notify { padding } => self.peer.notify_now("n", &["x".repeat(padding)]),
            Step::Abandon(which) if !self.pending.is_empty() => {
                drop(self.pending.remove(which.index(self.pending.len())))
            }
            Step::Abandon(_) => {}
            Step::Poll => self.poll(),
            Step::Wait { ms } => advance(Duration::from_millis(ms)).await,
            Step::FarSideReads { bytes } => self.read(bytes).await,
            Step::FarSideAnswers(which) => {
                let ids = self.ids_received();
                if !ids.is_empty() {
                    let id = which.get(&ids);
                    let answer = format!("{}\n", json!({ "id": id, "result": id }));
                    let _ = timeout(IDLE, self.wire.0.write_all(answer.as_bytes())).await;
                    self.pull().await;
                }
            }
            Step::FarSideStopsWriting => {
                self.wire.0.shutdown().await.unwrap();
                self.pull().await;
            }
            Step::DropInbound => self.inbound = None,
            Step::Close => self.peer.close().await,
        }
    }

    fn poll(&mut self) {
        self.pending.retain_mut(|pending| {
            let Some(outcome) = (&mut *pending).now_or_never() else { return true };
            self.outcomes.insert(pending.id(), outcome.map(|result| result.get().to_owned()));
            false
        });
    }

    async fn pull(&mut self) {
        while let Some(inbound) = &mut self.inbound
            && let Ok(Some(_)) = timeout(IDLE, inbound.next()).await
        {}
    }

    async fn read(&mut self, bytes: usize) {
        let mut limited = (&mut self.wire.0).take(bytes as u64);
        while let Ok(Ok(1..)) = timeout(IDLE, limited.read_buf(&mut self.received)).await {}
    }

    /// The requests of which the far side has seen the id, even if it has not seen the rest.
    fn ids_received(&self) -> Vec<u64> {
        let text = std::str::from_utf8(&self.received).unwrap();
        text.split(r#""id":"#).skip(1).filter_map(|rest| rest.split_once(',')?.0.parse().ok()).collect()
    }
}

async fn check(steps: Vec<Step>) {
    let (link, wire) = Wire::new(256);
    let (peer, inbound) = Peer::start(link);
    let mut world = World {
        peer,
        inbound: Some(inbound),
        wire,
        received: Vec::new(),
        pending: Vec::new(),
        outcomes: HashMap::new(),
    };
    let is_never_closed =
        !steps.iter().any(|step| matches!(step, Step::FarSideStopsWriting | Step::DropInbound | Step::Close));
    for step in steps {
        world.take(step).await;
    }
    world.read(usize::MAX).await;
    advance(Duration::from_secs(1)).await;
    world.poll();
    world.read(usize::MAX).await;

    assert!(world.pending.is_empty(), "a request outlived its deadline");
    let received = world.ids_received();
    assert!(received.is_sorted_by(|earlier, later| earlier < later), "out of order or repeated: {received:?}");
    for (id, outcome) in &world.outcomes {
        match outcome {
            Ok(result) => assert_eq!(*result, id.to_string(), "it got another request's answer"),
            Err(RequestError::NotSent(_)) => assert!(!received.contains(id), "{id} was sent after all"),
            Err(RequestError::Unanswered(_)) => {
                assert!(received.contains(id) || !is_never_closed, "{id} was never sent, and could have said so");
            }
            Err(RequestError::Rejected(error)) => panic!("nobody sent {error}"),
        }
    }
    if is_never_closed {
        for line in world.received.split_inclusive(|&byte| byte == b'\n') {
            serde_json::from_slice::<Value>(line).expect("a frame was torn");
        }
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_request_that_is_reported_as_not_sent_never_reaches_the_other_side(
        steps in prop::collection::vec(step(), 1..40),
    ) {
        with_paused_clock(check(steps));
    }
}
