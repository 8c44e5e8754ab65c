//! Whatever the operator and the server do, and in whatever order, a server holds only what both have agreed to.

use std::collections::BTreeSet;

use mcpl_proto::method::*;
use mcpl_proto::{Capability, Grant, Manifest, Policy, code};
use mcpl_transport::{Call, Event};
use proptest::prelude::*;
use proptest::sample::subsequence;
use serde_json::{Value, json};
use tokio::time::{advance, timeout};

use crate::rig::*;
use crate::wire::*;

/// `inferenceRequest` is granted only if the policy names it.
const PATHS: [&str; 3] = ["inferenceRequest", "modelInfo", "pushEvents"];

#[derive(Debug, Clone)]
enum Step {
    SetPolicy(Policy),
    ChangeManifest(Value),
    Answer(Answer),
    AskModelInfo,
    Wait { seconds: u32 },
}

/// What the server makes of the policy request that is open.
#[derive(Debug, Clone, Copy)]
enum Answer {
    Accept,
    Refuse,
    Fail,
    UnknownMethod,
}

fn policy() -> impl Strategy<Value = Policy> {
    let paths = || subsequence(PATHS.map(String::from).to_vec(), 0..=2);
    (paths(), paths(), any::<bool>()).prop_map(|(enabled_capabilities, disabled_capabilities, strict)| Policy {
        enabled_capabilities,
        disabled_capabilities,
        strict,
        ..Policy::default()
    })
}

fn any_manifest() -> impl Strategy<Value = Value> {
    subsequence(PATHS.to_vec(), 0..=3).prop_map(|paths| {
        paths.into_iter().map(|path| (path, json!(true))).chain([("version", json!("0.5"))]).collect()
    })
}

fn step() -> impl Strategy<Value = Step> {
    let unwilling = prop_oneof![Just(Answer::Refuse), Just(Answer::Fail), Just(Answer::UnknownMethod)];
    prop_oneof![
        4 => policy().prop_map(Step::SetPolicy),
        2 => any_manifest().prop_map(Step::ChangeManifest),
        4 => Just(Step::Answer(Answer::Accept)),
        2 => unwilling.prop_map(Step::Answer),
        2 => Just(Step::AskModelInfo),
        1 => (1..20u32).prop_map(|seconds| Step::Wait { seconds }),
    ]
}

struct World {
    rig: Rig,
    policy: Policy,
    servers_manifest: Value,
    /// The manifest as the host last read it.
    known_manifest: Manifest,
    grant: Grant,
    open_request: Option<Value>,
    /// What the server accepted last.
    accepted: BTreeSet<String>,
    has_claimed_to_be_old: bool,
}

impl World {
    async fn take(&mut self, step: Step) {
        match step {
            Step::SetPolicy(policy) => {
                self.policy = policy.clone();
                self.rig.connection.control().set_policy(policy);
            }
            Step::ChangeManifest(manifest) => {
                self.servers_manifest = manifest;
                self.rig.wire.send([notice(MANIFEST_CHANGED)]).await;
            }
            Step::Answer(answer) => self.answer(answer).await,
            Step::AskModelInfo => self.rig.wire.send([call(1, MODEL_INFO, json!({}))]).await,
            Step::Wait { seconds } => advance(seconds * SECOND).await,
        }
        self.settle().await;
        self.check_grant();
    }

    async fn answer(&mut self, answer: Answer) {
        let Some(request) = self.open_request.take() else { return };
        let frame = match answer {
            Answer::Accept => {
                self.accepted = serde_json::from_value(request["params"]["effectiveCapabilities"].clone()).unwrap();
                accept(&request)
            }
            Answer::Refuse => {
                self.accepted.clear();
                ok(&request, json!({ "accepted": false, "fallback": "mcp-only" }))
            }
            Answer::Fail => error(&request, code::INTERNAL_ERROR),
            Answer::UnknownMethod => {
                self.has_claimed_to_be_old = true;
                error(&request, code::METHOD_NOT_FOUND)
            }
        };
        self.rig.wire.send([frame]).await;
    }

    /// Runs both sides until neither has more to say.
    async fn settle(&mut self) {
        loop {
            while let Ok(event) = timeout(IDLE, self.rig.connection.next()).await {
                match event.unwrap() {
                    Event::Granted(grant) => self.grant = grant,
                    Event::ManifestChanged { manifest, .. } => self.known_manifest = manifest,
                    Event::Call(Call::ModelInfo, _) => assert!(self.grant.allows(Capability::ModelInfo)),
                    Event::Disconnected { error, .. } => panic!("{error}"),
                    _ => {}
                }
            }
            let frames = self.rig.wire.frames().await;
            if frames.is_empty() {
                return;
            }
            for frame in frames {
                match frame["method"].as_str() {
                    Some(FEATURE_SETS_UPDATE) if frame["id"].is_number() => self.open_request = Some(frame),
                    Some(MANIFEST) => self.rig.wire.send([ok(&frame, self.servers_manifest.clone())]).await,
                    Some(TOOLS_LIST) => self.rig.wire.send([ok(&frame, json!({ "tools": [] }))]).await,
                    _ => {}
                }
            }
        }
    }

    fn check_grant(&self) {
        let offer = self.policy.grant(&self.known_manifest);
        if self.grant.is_legacy() {
            assert!(self.has_claimed_to_be_old && !self.policy.strict, "legacy mode has no cause");
        }
        for capability in self.grant.capabilities() {
            assert!(offer.allows(capability), "{capability} is beyond the policy or the manifest");
            let needs_acceptance = capability != Capability::Tools && !self.grant.is_legacy();
            assert!(!needs_acceptance || self.accepted.contains(capability.path()), "{capability} was not accepted");
        }
    }
}

async fn check(policy: Policy, manifest: Value, steps: Vec<Step>) {
    let (rig, request) = Rig::offered(policy.clone(), manifest.clone()).await;
    let mut world = World {
        rig,
        policy,
        known_manifest: Manifest::new(manifest.clone(), true),
        servers_manifest: manifest,
        grant: Grant::default(),
        open_request: Some(request),
        accepted: BTreeSet::new(),
        has_claimed_to_be_old: false,
    };
    for step in steps {
        world.take(step).await;
    }

    // One more change, which the server accepts, leaves it with all that is on offer.
    let last_policy = Policy { enabled_capabilities: vec!["*".into()], ..Policy::default() };
    world.take(Step::SetPolicy(last_policy.clone())).await;
    for _ in 0..4 {
        world.take(Step::Answer(Answer::Accept)).await;
        world.take(Step::Wait { seconds: 1 }).await;
    }
    let offer = last_policy.grant(&Manifest::new(world.servers_manifest, true));
    assert_eq!(Vec::from_iter(world.grant.capabilities()), Vec::from_iter(offer.capabilities()));
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_grant_is_never_more_than_was_offered_and_accepted_and_in_the_end_is_all_of_that(
        policy in policy(),
        manifest in any_manifest(),
        steps in prop::collection::vec(step(), 1..25),
    ) {
        with_paused_clock(check(policy, manifest, steps));
    }
}
