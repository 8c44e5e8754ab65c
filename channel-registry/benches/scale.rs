//! Times name resolution and the gate with 100 channels and with 100,000.
//!
//! "hot" asks about the same 100 channels at either size, as a host does. "spread" asks about all of them in a
//! shuffled order, and so also measures the processor's caches.

use std::hint::black_box;
use std::time::Instant;

use channel_registry::{ChannelRef, Registry, Subscription, Use};
use mcpl_proto::{Capability, ChannelDescriptor};

const SIZES: [usize; 2] = [100, 100_000];
const CALLS: usize = 100_000;

struct Names {
    id: ChannelRef,
    label: String,
}

fn main() {
    let registries = SIZES.map(|size| (size, filled(size)));
    println!("{:<22}{:>10}{:>14}{:>16}", "ns per call", "100", "100,000 hot", "100,000 spread");
    let row = |title: &str, call: fn(&Registry, &Names) -> bool| {
        let [(few, small), (many, large)] = &registries;
        let times = [time(small, *few, *few, call), time(large, *many, *few, call), time(large, *many, *many, call)];
        println!("{title:<22}{:>10.0}{:>14.0}{:>16.0}", times[0], times[1], times[2]);
    };
    row("gate", |registry, names| registry.permit(&names.id, Use::Publish).is_ok());
    row("resolve by id", |registry, names| registry.resolve(&names.id.channel, None, &[]).is_ok());
    row("resolve by label", |registry, names| registry.resolve_speech(&names.label, &[]).is_ok());
    row("name_of", |registry, names| registry.name_of(&names.id).is_some());
    row("no match", |registry, _| registry.resolve_speech("#rooom", &[]).is_err());
    row("all share the name", |registry, _| registry.resolve_speech("#room", &[]).is_err());
}

fn names(number: usize) -> Names {
    Names { id: ChannelRef::new("chat", format!("c{number:06}")), label: format!("Room ({number:06})") }
}

fn filled(size: usize) -> Registry {
    let mut registry = Registry::default();
    registry.connected("chat", Subscription::Manual);
    registry.set_grant("chat", Capability::ALL.into_iter().collect());
    let describe = |Names { id, label }| ChannelDescriptor { id: id.channel.to_string(), label, ..Default::default() };
    let start = Instant::now();
    registry.register("chat", (0..size).map(names).map(describe));
    println!("registered {size} channels in {:.1?}", start.elapsed());
    registry
}

/// The best of five runs over `distinct` of the registry's `size` channels.
fn time(registry: &Registry, size: usize, distinct: usize, call: fn(&Registry, &Names) -> bool) -> f64 {
    let asked: Vec<_> = (0..distinct).map(|number| names(number * 7919 % size)).collect();
    let run = |_| {
        let start = Instant::now();
        assert!(asked.iter().cycle().take(CALLS).all(|names| call(black_box(registry), black_box(names))));
        start.elapsed().as_secs_f64() * 1e9 / CALLS as f64
    };
    (0..5).map(run).fold(f64::INFINITY, f64::min)
}
