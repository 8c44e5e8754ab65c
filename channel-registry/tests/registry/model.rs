//! Random histories, checked against the model.

use mcpl_proto::Capability;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::world::{Action, Reply, all, play};

fn action() -> impl Strategy<Value = Action> {
    use Capability::*;
    let missing = prop::sample::select(&[ChannelsRegister, ChannelsLifecycle, ChannelsPublish, ChannelsStreaming][..]);
    let reply = prop::sample::select(&Reply::ALL[..]);
    prop_oneof![
        10 => (prop::bool::weighted(0.3), 0..2u8, 0..2u8)
            .prop_map(|(inbound, address, label)| Action::Register { inbound, address, label }),
        2 => Just(Action::Remove),
        4 => any::<bool>().prop_map(|dm| Action::Push { dm }),
        1 => Just(Action::MarkPrivate),
        5 => prop::option::weighted(0.4, missing).prop_map(|missing| Action::Grant { missing }),
        6 => any::<bool>().prop_map(|open| Action::Decide { open }),
        4 => Just(Action::Speak),
        14 => Just(Action::Step),
        6 => (0..4usize, reply).prop_map(|(which, reply)| Action::Answer { which, reply }),
        1 => Just(Action::Disconnect),
        3 => Just(Action::Reconnect),
        1 => Just(Action::Restart),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn words_pass_the_gate_exactly_when_the_model_allows_them(
        history in prop::collection::vec((prop::sample::select(all().collect::<Vec<_>>()), action()), 0..250),
    ) {
        play(history);
    }
}
