//! A host that plays a script against one turn and records what leaves it.

use prose_routing::{Channels, Delivery, Ending, Locus, Mode, Notice, Piece, Round, Sent, Step, Told, Turn};

/// One thing that happens in a turn. Channels are letters.
#[derive(Clone, Debug)]
pub enum Event {
    /// A round of these pieces routes, after sends to these channels; `?` is a send to who knows where.
    Say(Vec<String>, Vec<char>),
    /// The closing piece routes.
    Reply(&'static str),
    /// A piece waits for its round's sends.
    Defer(String),
    Open(char),
    Addressed(char),
    NewMessage,
    /// The model is about to be asked.
    Announce,
    DeclareInbound(Option<char>),
    /// Later posts end like this.
    ServerAnswers(Delivery),
    /// Later offers are answered with these.
    ModulesShow(Vec<&'static str>),
    /// The host dies during its next post, and restarts from what it stored before that post.
    CrashInNextPost,
    Restart,
}

/// The channel that is inbound-only, if any.
pub struct Registry(pub Option<char>);

impl Channels<char> for Registry {
    fn name(&self, channel: &char) -> String {
        format!("#{channel}")
    }

    fn declared_inbound_by(&self, channel: &char) -> Option<String> {
        (self.0 == Some(*channel)).then(|| "robot".to_owned())
    }
}

#[derive(Default)]
pub struct Record {
    /// Offers, posts and notices, in order.
    pub transcript: Vec<String>,
    pub offers: Vec<Piece<char>>,
    /// Each post, with the answer if the host lived to hear it.
    pub posts: Vec<(Piece<char>, char, Option<Delivery>)>,
    pub notices: Vec<Notice>,
    pub ledger: Vec<Piece<char>>,
}

impl Record {
    fn tell(&mut self, notices: impl IntoIterator<Item = Notice>) {
        for notice in notices {
            self.transcript.push(notice.to_string());
            self.notices.push(notice);
        }
    }
}

pub fn play(mode: Mode, locus: Locus<char>, events: Vec<Event>, ending: Ending) -> Record {
    let (mut turn, mut told, mut record) = (Turn::new(1, mode, locus), Told::default(), Record::default());
    let (mut registry, mut answer, mut places, mut crash) = (Registry(None), Delivery::Delivered, vec![], false);
    for event in events {
        match event {
            Event::Say(texts, sends) => {
                let sends = sends.into_iter().map(|to| if to == '?' { Sent::Anywhere } else { Sent::To(to) });
                turn.route(texts, Round { is_final: false, sends: sends.collect() });
            }
            Event::Reply(text) => turn.route([text], Round { is_final: true, sends: vec![] }),
            Event::Defer(text) => turn.defer([text]),
            Event::Open(channel) => {
                turn.move_locus(channel);
                record.tell([told.routing_field(&turn, &registry)]);
            }
            Event::Addressed(channel) => record.tell(turn.addressed_from("Ann", &channel, &registry)),
            Event::NewMessage => turn.lift_holds(),
            Event::Announce => record.tell(told.announce(&turn, &registry)),
            Event::DeclareInbound(channel) => registry.0 = channel,
            Event::ServerAnswers(delivery) => answer = delivery,
            Event::ModulesShow(shown) => places = shown,
            Event::CrashInNextPost => crash = true,
            Event::Restart => turn = restart(&turn),
        }
        while let Some(step) = turn.next_step() {
            assert_eq!(turn.next_step(), None, "a second step began before the first was answered");
            record.tell(turn.take_notices(&registry));
            match step {
                Step::Offer(piece) => {
                    record.transcript.push(format!(
                        "offer{} {}",
                        if piece.is_final { " final" } else { "" },
                        piece.text
                    ));
                    turn.shown(piece.id, &places);
                    record.offers.push(piece);
                }
                Step::Post(piece, channel) => {
                    record.transcript.push(format!("post #{channel} {}", piece.text));
                    let heard = (!std::mem::take(&mut crash)).then(|| answer.clone());
                    match heard.clone() {
                        Some(delivery) => turn.posted(piece.id, delivery),
                        None => turn = restart(&turn),
                    }
                    record.posts.push((piece, channel, heard));
                }
            }
        }
        record.tell(turn.take_notices(&registry));
    }
    let finished = turn.finish(ending, &registry);
    record.tell(finished.notices);
    Record { ledger: finished.ledger, ..record }
}

pub fn restart(turn: &Turn<char>) -> Turn<char> {
    let mut loaded: Turn<char> = serde_json::from_str(&serde_json::to_string(turn).unwrap()).unwrap();
    loaded.recover();
    loaded
}
