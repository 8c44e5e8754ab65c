//! Times a whole turn against the size of its reply. Routing is linear if the last column stays level.

use std::hint::black_box;
use std::time::{Duration, Instant};

use prose_routing::{Channels, Delivery, Ending, Locus, Mode, Opening, Router, Settings, Step, Target};

struct Rooms;

impl Channels<u32> for Rooms {
    fn name(&self, room: &u32) -> String {
        format!("#{room}")
    }

    fn declared_inbound_by(&self, _: &u32) -> Option<String> {
        None
    }

    fn resolve(&self, target: &str) -> Target<u32> {
        target.parse().map_or_else(|_| Target::NoMatch("no such room".into()), Target::Found)
    }
}

fn main() {
    for (name, mode, line) in [
        ("plain, locus", Mode::Locus, "some words\n"),
        ("plain, hybrid", Mode::Hybrid, "some words\n"),
        ("envelopes posted", Mode::Explicit, ">>7 words\n"),
        ("envelopes bounced", Mode::Explicit, ">>x words\n"),
    ] {
        for bytes in [100, 1_000, 10_000, 100_000, 1_000_000] {
            let lines = bytes / line.len();
            let (reply, started) = (line.repeat(lines), Instant::now());
            let mut best = Duration::MAX;
            while started.elapsed() < Duration::from_millis(300) {
                best = best.min(turn(mode, &reply));
            }
            let each = best.as_nanos() as f64 / reply.len() as f64;
            println!("{name:18} {bytes:8} bytes {lines:7} lines {best:10.1?} {each:7.2} ns/byte");
        }
    }
}

fn turn(mode: Mode, reply: &str) -> Duration {
    let (started, mut router) = (Instant::now(), Router::default());
    let mut turn = router.open(1, &Settings { mode, ..Settings::default() }, Opening::at(Locus::Channel(1)), &Rooms);
    let mut routing = router.drive(&mut turn, &Rooms, 0);
    routing.begin_round([black_box(reply)], [], true);
    while let Some(step) = routing.next_step() {
        match step {
            Step::Offer(piece) => routing.shown(piece.id, ["the terminal"]),
            Step::Post(piece, _) => routing.posted(piece.id, Delivery::Delivered),
        }
    }
    black_box((routing.finish(Ending::Completed), router.drafts.take_changes()));
    started.elapsed()
}
