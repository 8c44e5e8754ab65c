//! A host that plays a script against one agent and records what leaves it.

use std::collections::BTreeMap;

use prose_routing::*;
use serde_json::Value;

/// One thing that happens in a turn. Channels are the letters `a` to `c`, and `e`, which is inbound-only.
#[derive(Clone, Debug)]
pub enum Event {
    /// A round of these pieces routes, after sends to these channels; `?` is a send to who knows where.
    Say(Vec<String>, Vec<char>),
    /// A round of this text and one call, with its arguments as JSON.
    Use(String, Tool, String),
    /// The closing piece routes.
    Reply(&'static str),
    /// A piece waits for its round's sends.
    Defer(String),
    Open(char),
    /// Ann addresses the agent there. The turn's own conversation is `a`.
    Addressed(char),
    /// Ann writes there, to nobody in particular.
    Remark(char),
    DirectMessage(char),
    NewMessage,
    /// The model is about to be asked.
    Announce,
    /// The host asks whether plain speech may be streamed.
    Live,
    DeclareInbound(Option<char>),
    /// Later posts end like this.
    ServerAnswers(Delivery),
    /// Later offers are answered with these.
    ModulesShow(Vec<&'static str>),
    /// The host dies in the step after this many more, and restarts from what it had stored.
    CrashAfter(usize),
    Restart,
    /// The turn ends, and the one that follows it opens, or else one at `a` with an outside cause.
    NextTurn,
}

/// The channel that has been declared inbound-only, if any.
pub struct Registry(pub Option<char>);

impl Channels<char> for Registry {
    fn name(&self, channel: &char) -> String {
        format!("#{channel}")
    }

    fn declared_inbound_by(&self, channel: &char) -> Option<String> {
        (self.0 == Some(*channel)).then(|| "robot".to_owned())
    }

    fn resolve(&self, target: &str) -> Target<char> {
        match target.as_bytes() {
            [b'#', channel @ b'a'..=b'c'] => Target::Found(char::from(*channel)),
            b"#e" => Target::InboundOnly("#e is inbound-only".into()),
            _ => Target::NoMatch("no match".into()),
        }
    }
}

pub struct Host {
    settings: Settings,
    pub router: Router<char>,
    pub turn: Turn<char>,
    pub stored_drafts: BTreeMap<String, Draft<char>>,
    stored_rows: BTreeMap<String, String>,
    pub now: u64,
    registry: Registry,
    answer: Delivery,
    places: Vec<&'static str>,
    crash_after: Option<usize>,
    /// Offers, posts, tool results and notices, in order.
    pub transcript: Vec<String>,
    pub offers: Vec<Piece<char>>,
    /// Each post, with the answer if the host lived to hear it.
    pub posts: Vec<(Piece<char>, char, Option<Delivery>)>,
    pub notices: Vec<Notice>,
}

impl Host {
    pub fn new(settings: Settings, opening: Opening<char>) -> Self {
        let (mut router, registry) = (Router::default(), Registry(None));
        // The agent has heard its mode's primer in an earlier turn.
        router.open(0, &settings, opening.clone(), &registry);
        let turn = router.open(1, &settings, opening, &registry);
        Self {
            settings,
            router,
            turn,
            stored_drafts: BTreeMap::new(),
            stored_rows: BTreeMap::new(),
            now: 0,
            registry,
            answer: Delivery::Delivered,
            places: vec![],
            crash_after: None,
            transcript: vec![],
            offers: vec![],
            posts: vec![],
            notices: vec![],
        }
    }

    pub fn routing(&mut self) -> Routing<'_, char> {
        self.router.drive(&mut self.turn, &self.registry, self.now)
    }

    pub fn play(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.act(event);
            self.run_steps();
            let notices = self.routing().take_notices();
            self.tell(notices);
        }
    }

    pub fn finish(&mut self, ending: Ending) -> Finished<char> {
        let finished = self.routing().finish(ending);
        self.tell(finished.notices.clone());
        self.transcript.extend(finished.follow_on.iter().map(|next| format!("then {:?}", next.cause)));
        self.transcript.extend(finished.wake_in_seconds.map(|seconds| format!("wake in {seconds}")));
        self.store_drafts();
        finished
    }

    pub fn open(&mut self, opening: Opening<char>) {
        self.stored_rows.clear();
        self.turn = self.router.open(self.turn.id() + 1, &self.settings, opening, &self.registry);
    }

    fn act(&mut self, event: Event) {
        let send = Call { name: "channel_publish", is_send: true };
        match event {
            Event::Say(texts, sends) => {
                self.routing().begin_round(texts, sends.iter().map(|_| send), false);
                self.run_steps();
                for to in sends {
                    self.routing().sent(if to == '?' { Sent::Anywhere } else { Sent::To(to) });
                }
                self.routing().end_round();
            }
            Event::Use(text, tool, arguments) => {
                self.routing().begin_round([text], [Call { name: tool.name(), is_send: false }], false);
                self.run_steps();
                self.routing().call_tool(tool, &serde_json::from_str::<Value>(&arguments).unwrap());
                self.run_steps();
                let ToolResult { text, is_error, ends_turn } = self.routing().tool_result();
                let verdict = if is_error { "error" } else { ["ok", "end"][usize::from(ends_turn)] };
                self.transcript.push(format!("{verdict}: {}", text.replace('\n', " / ")));
                self.routing().end_round();
            }
            Event::Reply(text) => _ = self.routing().begin_round([text], [], true),
            Event::Defer(text) => _ = self.routing().begin_round([text], [send], false),
            Event::Open(channel) => {
                let field = self.routing().opened(channel);
                self.transcript.push(field);
            }
            Event::Addressed(channel) => self.admit(channel, true, false),
            Event::Remark(channel) => self.admit(channel, false, false),
            Event::DirectMessage(channel) => self.admit(channel, true, true),
            Event::NewMessage => self.admit('a', true, false),
            Event::Announce => {
                let notices = self.routing().announce();
                self.tell(notices);
            }
            Event::Live => {
                self.transcript.push(format!("live {}", self.turn.live_destination().unwrap_or(&'-')));
                let warning = self.routing().announce_live();
                self.tell(warning);
            }
            Event::DeclareInbound(channel) => self.registry.0 = channel,
            Event::ServerAnswers(delivery) => self.answer = delivery,
            Event::ModulesShow(places) => self.places = places,
            Event::CrashAfter(steps) => self.crash_after = Some(steps),
            Event::Restart => self.restart(),
            Event::NextTurn => {
                let next = self.finish(Ending::Completed).follow_on;
                self.open(next.unwrap_or(Opening::at(Locus::Channel('a'))));
            }
        }
    }

    fn admit(&mut self, channel: char, is_addressed: bool, is_private: bool) {
        let (is_same_conversation, channel) = (channel == 'a', Some(&channel));
        let message = Incoming { author: "Ann", channel, is_same_conversation, is_addressed, is_private, wakes: true };
        if self.routing().admit(message) == Admission::Wait {
            self.transcript.push("waits".into());
        }
    }

    fn run_steps(&mut self) {
        while let Some(step) = self.routing().next_step() {
            assert_eq!(self.routing().next_step(), None, "a second step began before the first was answered");
            let notices = self.routing().take_notices();
            self.tell(notices);
            self.store_turn();
            let crashes = self.crash_after == Some(0);
            self.crash_after = self.crash_after.and_then(|steps| steps.checked_sub(1));
            let (places, answer) = (self.places.clone(), self.answer.clone());
            match step {
                Step::Offer(piece) => {
                    self.transcript.push(format!("offer{} {}", if piece.is_final { " final" } else { "" }, piece.text));
                    if crashes {
                        self.restart()
                    } else {
                        self.routing().shown(piece.id, places)
                    }
                    self.offers.push(piece);
                }
                Step::Post(piece, channel) => {
                    self.transcript.push(format!("post #{channel} {}", piece.text.replace('\n', " / ")));
                    if crashes {
                        self.restart()
                    } else {
                        self.routing().posted(piece.id, answer.clone())
                    }
                    self.posts.push((piece, channel, (!crashes).then_some(answer)));
                }
            }
        }
    }

    fn tell(&mut self, notices: impl IntoIterator<Item = Notice>) {
        for notice in notices {
            self.transcript.push(notice.to_string());
            self.notices.push(notice);
        }
    }

    fn store_drafts(&mut self) {
        for (id, draft) in self.router.drafts.take_changes() {
            match draft {
                Some(draft) => self.stored_drafts.insert(id, draft),
                None => self.stored_drafts.remove(&id),
            };
        }
    }

    /// Stores the rows that have changed, and gives the turn as a restart would find it.
    fn store_turn(&mut self) -> Turn<char> {
        let Checkpoint { head, rows } = self.turn.checkpoint();
        self.stored_rows.extend(rows.into_iter().map(|(key, row)| (key, serde_json::to_string(&row).unwrap())));
        let mut turn: Turn<char> = serde_json::from_str(&serde_json::to_string(&head).unwrap()).unwrap();
        self.stored_rows.values().for_each(|row| turn.restore(serde_json::from_str(row).unwrap()));
        assert_eq!(turn, self.turn, "a change was in no checkpoint");
        turn
    }

    fn restart(&mut self) {
        self.store_drafts();
        self.turn = self.store_turn();
        self.router = serde_json::from_str(&serde_json::to_string(&self.router).unwrap()).unwrap();
        for (id, draft) in self.stored_drafts.iter().rev() {
            self.router.drafts.restore(id.clone(), draft.clone());
        }
        self.routing().recover();
    }
}

/// A script, and the transcript that it must give.
pub struct Case {
    name: &'static str,
    settings: Settings,
    opening: Opening<char>,
    events: Vec<Event>,
    ending: Ending,
    out: &'static str,
}

pub fn case(name: &'static str, events: impl Into<Vec<Event>>, out: &'static str) -> Case {
    let (settings, opening) = (Settings::default(), Opening::at(Locus::Channel('a')));
    Case { name, settings, opening, events: events.into(), ending: Ending::Completed, out }
}

impl Case {
    pub fn at(self, locus: Locus<char>) -> Self {
        self.opened(|opening| opening.locus = locus)
    }

    pub fn opened(mut self, edit: impl FnOnce(&mut Opening<char>)) -> Self {
        edit(&mut self.opening);
        self
    }

    pub fn mode(self, mode: Mode) -> Self {
        self.with(|settings| settings.mode = mode)
    }

    pub fn with(mut self, edit: impl FnOnce(&mut Settings)) -> Self {
        edit(&mut self.settings);
        self
    }

    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }
}

/// An expected line that ends in `...` need only be the start of the real one.
pub fn check(cases: impl IntoIterator<Item = Case>) {
    for Case { name, settings, opening, events, ending, out } in cases {
        let mut host = Host::new(settings, opening);
        host.play(events);
        host.finish(ending);
        let expected: Vec<_> = out.lines().map(str::trim).collect();
        for (line, expected) in host.transcript.iter_mut().zip(&expected) {
            if expected.strip_suffix("...").is_some_and(|start| line.starts_with(start)) {
                *line = expected.to_string();
            }
        }
        assert_eq!(host.transcript, expected, "{name}");
    }
}

pub fn say(texts: &[&str], sends: &str) -> Event {
    Event::Say(texts.iter().map(|text| text.to_string()).collect(), sends.chars().collect())
}

pub fn call(text: &str, tool: Tool, arguments: &str) -> Event {
    Event::Use(text.into(), tool, arguments.into())
}

pub fn fails() -> Event {
    Event::ServerAnswers(Delivery::Failed("no".into()))
}
