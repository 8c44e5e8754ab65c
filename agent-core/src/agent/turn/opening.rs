//! Opens a turn, and decides which messages it reads.

use std::collections::VecDeque;

use channel_registry::ChannelRef;
use prose_routing::{Admission, Incoming, Notice, Settings, Speaker, TurnKind};

use super::recording::Notes;
use super::{Turn, TurnState};
use crate::agent::Agent;
use crate::agent::inbox::Waiting;
use crate::agent::names::Names;
use crate::cause::{OpenedBy, Reason};
use crate::content::text_of;
use crate::message::{Destination, Message};
use crate::model::{Entry, Usage};
use crate::module::TurnContext;
use crate::port::Role;
use crate::store::MessageId;
use crate::trace::{Logged, Trace};

impl<'a> Turn<'a> {
    /// The turn that takes `wakes`, of which `first` fell due.
    pub fn open(agent: &'a mut Agent, first: MessageId, wakes: Vec<MessageId>) -> Option<Self> {
        let first = agent.inbox.get(&first)?;
        let taken: Vec<_> = wakes.iter().filter_map(|id| agent.inbox.get(id)).collect();
        let opened_by = OpenedBy::merge(taken.iter().map(|waiting| &waiting.opened_by))?;
        let about_bots = agent.count_bot_turn(&taken);
        let left_off = first.message.follows.as_ref().and_then(|earlier| earlier.opening.clone());
        let opening = left_off
            .filter(|_| opened_by.reason().is_follow_on())
            .unwrap_or_else(|| opened_by.opening(agent.port.latest_inbound.lock().clone()));
        let mut own: Vec<Destination> = opened_by.causes().iter().filter_map(|cause| cause.reply_to.clone()).collect();
        own.dedup();

        agent.journal.tell(about_bots);
        let (settings, memory) = (agent.settings(opening.locus.channel()), &mut agent.memory);
        memory.turns += 1;
        memory.unprompted_turns = if opened_by.is_prompted() { 0 } else { memory.unprompted_turns.saturating_add(1) };
        let routing = {
            let names = Names { state: &agent.hub.lock(), speaker: &agent.port, own: &own };
            memory.router.open(memory.turns, &settings, opening, &names)
        };
        let state = TurnState {
            notes: Notes::new(&agent.port, opened_by.causes()[0].timestamp),
            // Random as well as counted, since a crash can undo the count after a server has seen the id.
            context: TurnContext { turn_id: format!("turn-{}-{:08x}", memory.turns, fastrand::u32(..)), opened_by },
            wakes,
            routing,
            own,
            open_calls: VecDeque::new(),
            notices: Vec::new(),
            has_live_speech: false,
            end: None,
            rounds: 0,
            rewinds: 0,
            restarts: 0,
            usage: Usage::default(),
        };
        Some(Self::new(agent, state))
    }

    /// Shows the agent the turn's own wakes, and every message that wakes nothing.
    pub fn read_opening(&mut self) {
        let (Agent { inbox, journal, .. }, wakes) = (&mut *self.agent, &self.state.wakes);
        let is_taken = |waiting: &Waiting| wakes.binary_search(&waiting.id).is_ok();
        inbox.discard(journal, |waiting| waiting.opened_by.reason() == Reason::SelfWake && !is_taken(waiting));
        if self.state.rounds == 0
            && let Some(Waiting { message, .. }) =
                inbox.all().filter(|waiting| is_taken(waiting) && waiting.is_read).last()
        {
            journal.tell([Notice::turn_retried(message.author_name(), &text_of(&message.content))]);
        }
        let missed = inbox.take_missed(journal);
        journal.tell(missed.map(Notice::messages_skipped));
        let unread = inbox.all().filter(|waiting| !waiting.is_read && (!waiting.wakes() || is_taken(waiting)));
        for id in unread.map(|waiting| waiting.id).collect::<Vec<_>>() {
            self.read(id);
        }
    }

    /// Weighs the messages that have come since the last request. One from another conversation waits for its own
    /// turn, so that the answer to it cannot land here.
    pub fn read_news(&mut self) {
        let Agent { inbox, journal, .. } = &mut *self.agent;
        let missed = inbox.take_missed(journal);
        journal.tell(missed.map(Notice::messages_skipped));
        let is_news = |waiting: &&Waiting| {
            let reason = waiting.opened_by.reason();
            let may_join = waiting.is_due() && !reason.is_follow_on() && reason != Reason::SilentTick;
            !waiting.is_read && (!waiting.wakes() || may_join)
        };
        for id in self.agent.inbox.all().filter(is_news).map(|waiting| waiting.id).collect::<Vec<_>>() {
            let Agent { inbox, hub, port, memory, .. } = &mut *self.agent;
            let Some(waiting @ Waiting { message, opened_by, .. }) = inbox.get(&id) else { continue };
            let incoming = Incoming {
                author: message.author_name(),
                channel: message.cause.reply_to.as_ref(),
                // An ambient batch has no locus, so an answer to a message that joined it would go nowhere.
                is_same_conversation: opened_by.topic() == self.state.context.opened_by.topic()
                    && !self.state.context.opened_by.is_ambient(),
                is_addressed: message.is_addressed(),
                is_private: opened_by.is_private(),
                wakes: waiting.wakes(),
            };
            if self.state.route(&mut memory.router, hub, port, |routing| routing.admit(incoming)) == Admission::Wait {
                continue;
            }
            if waiting.wakes() {
                self.state.context.opened_by.add(opened_by);
                self.state.wakes.push(id);
                self.state.wakes.sort_unstable();
            }
            self.read(id);
        }
    }

    /// The newest message from outside that the turn answers.
    pub fn latest_message(&self) -> Option<&Message> {
        let taken = self.state.wakes.iter().filter_map(|id| self.agent.inbox.get(id));
        taken.map(|waiting| &waiting.message).rfind(|message| message.is_outside())
    }

    fn read(&mut self, id: MessageId) {
        let Agent { inbox, journal, port, .. } = &mut *self.agent;
        let Some(Waiting { message, .. }) = inbox.get(&id) else { return };
        let content = message.render(&port.config.timezone);
        match () {
            // A silent tick has its one fixed line.
            () if content.is_empty()
                || message.cause.reason == Reason::SilentTick && self.state.routing.kind() == TurnKind::SilentTick => {}
            () if message.is_outside() => journal.append_message(id, content),
            () => journal.append(Entry::User(content)),
        }
        inbox.mark_read(id, journal);
        self.state.notes.read.push(id);
    }
}

impl Agent {
    /// How the agent's speech is routed, in a turn that `trigger` opened.
    pub fn settings(&self, trigger: Option<&Destination>) -> Settings<Destination> {
        let config = &self.port.config;
        let speaker = match &self.port.role {
            Role::Resident => Speaker::Resident,
            Role::Fork(home) => {
                let thread = trigger.and_then(|trigger| trigger.thread.clone());
                Speaker::Fork(Destination { channel: home.clone(), thread })
            }
            Role::Ephemeral | Role::Reader(_) => Speaker::Ephemeral,
        };
        Settings {
            name: config.name.clone(),
            mode: config.routing,
            speaker,
            lock: config.prose_lock.clone(),
            locus_rule: config.locus_rule,
            unprompted_channel: config.unprompted_channel.clone(),
            auto_continue: config.auto_continue,
            can_skip: self.port.may_call("skip_reply"),
            think_is_private: config.think_is_private,
        }
    }

    /// Counts a turn towards the bot loop breaker, and words what the agent must hear if that stops a loop.
    fn count_bot_turn(&self, taken: &[&Waiting]) -> Vec<Notice> {
        let fresh = taken.iter().filter(|waiting| !waiting.is_read && waiting.message.is_outside());
        let (fresh, limits) = (fresh.map(|waiting| &waiting.message).collect::<Vec<_>>(), &self.port.config.limits);
        let stopped = self.port.attention.bots.lock().count_turn(&fresh, limits, self.hub.clock.now());
        let (turns, minutes) = (limits.bot_turns, limits.bot_rest.as_secs().div_ceil(60));
        let tell = |id: ChannelRef| {
            let (name, conversation_id) = (self.hub.lock().describe(&id), self.port.name().to_owned());
            tracing::warn!(agent = %conversation_id, channel = %Logged(&id.channel),
                "{turns} turns in a row answered only bots; they will not wake it there until a person writes or {minutes} min pass");
            self.hub.trace(Trace::BotLoop { conversation_id, server_id: id.server, channel_id: id.channel });
            Notice::bot_loop(&name, turns, minutes)
        };
        stopped.into_iter().map(tell).collect()
    }
}
