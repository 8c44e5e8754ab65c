//! After any history, words pass the gate exactly when a plain model allows them, and the reconciler comes to rest.
#![no_main]

use arbitrary::{Result, Unstructured};
use mcpl_proto::Capability;

use crate::world::{Action, Reply};

#[path = "../../../channel-registry/tests/registry/support.rs"]
mod support;
#[path = "../../../channel-registry/tests/registry/world.rs"]
mod world;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut input, channels) = (Unstructured::new(bytes), Vec::from_iter(world::all()));
    let mut next =
        || Some((input.choose(&channels).ok()?.clone(), action(&mut input).ok()?)).filter(|_| !input.is_empty());
    world::play(std::iter::from_fn(&mut next).take(200));
});

fn action(input: &mut Unstructured) -> Result<Action> {
    Ok(match input.int_in_range(0..=11)? {
        0 => Action::Register {
            inbound: input.arbitrary()?,
            address: input.int_in_range(0..=1)?,
            label: input.int_in_range(0..=1)?,
        },
        1 => Action::Remove,
        2 => Action::Grant { missing: Capability::ALL.get(input.int_in_range(0..=31)?).copied() },
        3 => Action::Decide { open: input.arbitrary()? },
        4 => Action::Speak,
        5 => Action::Step,
        6 => Action::Answer { which: input.int_in_range(0..=3)?, reply: *input.choose(&Reply::ALL)? },
        7 => Action::Disconnect,
        8 => Action::Push { dm: input.arbitrary()? },
        9 => Action::MarkPrivate,
        10 => Action::Restart,
        _ => Action::Reconnect,
    })
}
