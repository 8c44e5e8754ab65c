//! One turn of plain speech, and the receipt that the agent gets for it.

use prose_routing::{Channels, Delivery, Ending, Locus, Opening, Router, Settings, Step, Target};

struct Chat;
impl Channels<u32> for Chat {
    fn name(&self, room: &u32) -> String {
        format!("#room-{room}")
    }
    fn declared_inbound_by(&self, _: &u32) -> Option<String> {
        None
    }
    fn resolve(&self, target: &str) -> Target<u32> {
        target.parse().map_or(Target::NoMatch("rooms have numbers".into()), Target::Found)
    }
}

fn main() {
    let (mut router, now) = (Router::default(), 1_800_000_000);
    let mut turn = router.open(1, &Settings::default(), Opening::at(Locus::Channel(7)), &Chat);
    let mut routing = router.drive(&mut turn, &Chat, now);
    routing.begin_round(["All green."], [], true);
    while let Some(step) = routing.next_step() {
        match step {
            Step::Offer(piece) => routing.shown(piece.id, ["the terminal"]),
            Step::Post(piece, _room) => routing.posted(piece.id, Delivery::Delivered),
        }
    }
    let notices = routing.finish(Ending::Completed).notices;
    assert_eq!(notices[0].as_str(), "[delivered] Posted to #room-7. Shown in the terminal.");
    println!("{}", notices[0]);
}
