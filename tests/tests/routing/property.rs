//! Random conversations in every mode, judged by what the server and the module really got.
//!
//! Each piece is one word that is used nowhere else, so it can be followed to wherever it ends up. Turns do
//! not overlap, and all share one audience; the simulation has the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::*;

const MODES: [Mode; 5] = [Mode::Locus, Mode::Explicit, Mode::Hybrid, Mode::Locked, Mode::Disabled];

#[derive(Debug)]
struct Written {
    word: String,
    /// Its prefix, if the mode reads it as one.
    target: Option<&'static str>,
    is_private: bool,
    /// Whether an earlier prefix of the turn may steer it.
    is_steered: bool,
    /// Where the newest message that the model had read came from.
    answers: String,
    turn: usize,
}

/// A word that reached the server, with its channel and how the post ended.
type Received = (String, String, &'static str);

struct Run {
    rng: Rng,
    mode: Mode,
    world: World,
    chat: TestServer,
    received: Arc<Mutex<Vec<Received>>>,
    written: Vec<Written>,
    /// For each turn, all that the agent was told from its first response to the next turn's.
    told: Vec<String>,
    is_in_turn: bool,
    is_steered: bool,
}

#[tokio::test(start_paused = true)]
async fn every_piece_has_one_fate_and_the_agent_is_told_the_truth() {
    let mut fates = BTreeMap::<&str, usize>::new();
    for seed in 0..60 {
        println!("seed {seed}");
        let mut run = Run::start(seed).await;
        for _ in 0..5 {
            let source = run.rng.choice(["general", "ops", "ears", "dm", "operator"]).unwrap();
            run.message(source).await;
            let mut responses = 0;
            while let Some(responding) = run.world.model.try_asked().await {
                if responses < 6 && run.rng.u8(..4) == 0 {
                    run.message(source).await;
                }
                run.respond(responding).await;
                responses += 1;
                assert!(responses < 500, "the host keeps waking itself");
            }
        }
        // Follow-ons that were slowed down fall due, and are answered with nothing.
        pass_seconds(3600).await;
        run.world.type_line("from-operator").await;
        while let Some(responding) = run.world.model.try_asked().await {
            run.read(&responding.request);
            responding.call("skip_reply", json!({})).end().await;
        }
        let drafts = run.drafts().await;
        run.written.iter().for_each(|piece| *fates.entry(run.judge(piece, &drafts)).or_default() += 1);
        run.judge_receipts();
    }
    assert!(fates.len() == 7 && fates.values().all(|&count| count > 20), "some fates were too rare: {fates:?}");
}

#[tokio::test(start_paused = true)]
async fn no_reply_wakes_the_host_without_end() {
    for (mode, reply) in MODES.into_iter().flat_map(|mode| {
        ["a", ">>#ops ! a", ">>>#ops ! a", ">>#ops a\n>>#lost b", ">>>#ops a\n>>>#lost b"].map(|reply| (mode, reply))
    }) {
        let (world, chat) = stage(move |agent| (agent.routing, agent.auto_continue) = (mode, 3)).await;
        chat.say("ops", "go").await;
        let mut turns = 0;
        while let Some(responding) = world.model.try_asked().await {
            responding.say(reply).await;
            pass_seconds(600).await;
            turns += 1;
            assert!(turns <= 26, "{mode:?} {reply}");
        }
        assert_eq!(world.handle().status().agents[0].activity.waiting, 0);
    }
}

impl Run {
    async fn start(seed: u64) -> Self {
        let (mut rng, mode) = (Rng::with_seed(seed), MODES[seed as usize % 5]);
        let rule = if seed.is_multiple_of(2) { LocusRule::Delivery } else { LocusRule::LatestInbound };
        let (lock, auto_continue) = (rng.bool().then(|| "#ops".to_owned()), rng.u32(..2));
        let (world, chat) = stage(move |agent| {
            (agent.routing, agent.locus_rule, agent.auto_continue) = (mode, rule, auto_continue);
            (agent.prose_lock, agent.think_is_private) = (lock.clone(), true);
            agent.audiences.add("shared", "*");
        })
        .await;
        let received = Arc::<Mutex<Vec<_>>>::default();
        let (log, mut luck) = (received.clone(), rng.fork());
        chat.on("channels/publish", move |params| {
            let (outcome, answer) = match luck.u8(..5) {
                0 => ("failed", json!({"result": {"delivered": false}})),
                1 => ("unknown", json!({"result": {}})),
                _ => ("delivered", json!({"result": {"delivered": true}})),
            };
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            log.lock().push((text(&params["content"][0]["text"]), text(&params["channelId"]), outcome));
            Some(answer)
        });
        let (written, told) = (Vec::new(), vec![String::new()]);
        Self { rng, mode, world, chat, received, written, told, is_in_turn: false, is_steered: false }
    }

    async fn message(&mut self, source: &str) {
        match source {
            "dm" => drop(self.chat.deliver(direct("from-dm")).await),
            "operator" => self.world.type_line("from-operator").await,
            channel => self.chat.say(channel, &format!("from-{channel}")).await,
        }
    }

    fn read(&mut self, request: &Request) {
        *self.told.last_mut().unwrap() += &(request.news() + "\n");
    }

    async fn respond(&mut self, responding: Responding) {
        self.read(&responding.request);
        if !std::mem::replace(&mut self.is_in_turn, true) {
            self.told.push(String::new());
            self.is_steered = false;
        }
        // A follow-on answers its own conversation, which need not be the one that was read last.
        let news = responding.request.news();
        let answers = match (news.rsplit_once("from-"), self.written.last()) {
            (Some((_, rest)), _) => rest.split_whitespace().next().unwrap().to_owned(),
            (None, Some(last)) if last.turn == self.told.len() - 1 => last.answers.clone(),
            (None, _) => String::new(),
        };
        let tool = self.rng.choice(["", "", "", "", "think", "skip_reply", "channel_list", "channel_publish"]).unwrap();
        let (arrows, mut lines) = (if self.mode == Mode::Explicit { ">>" } else { ">>>" }, Vec::new());
        let has_prefixes = matches!(self.mode, Mode::Explicit | Mode::Hybrid);
        for at in 0..if has_prefixes { self.rng.usize(1..3) } else { 1 } {
            let targets = ["#general", "#ops", "#ops !", "#ears", "#lost", "skip_reply"];
            let target = self.rng.choice(targets).filter(|_| has_prefixes && (at > 0 || self.rng.bool()));
            let word = format!("w{:04}", self.written.len());
            lines.push(target.map_or(word.clone(), |target| format!("{arrows}{target} {word}")));
            let is_round_private = ["think", "skip_reply"].contains(&tool);
            let is_private = is_round_private || target == Some("skip_reply");
            let (is_steered, answers, turn) = (self.is_steered, answers.clone(), self.told.len() - 1);
            self.written.push(Written { word, target, is_private, is_steered, answers, turn });
            self.is_steered |= target.is_some() && !is_round_private;
        }
        self.is_in_turn = !["", "skip_reply"].contains(&tool);
        let responding = responding.text(&lines.join("\n"));
        let arguments = json!({"channelId": "ops", "content": if tool == "think" { "a secret" } else { "sent" }});
        if tool.is_empty() { responding } else { responding.call(tool, arguments) }.end().await;
    }

    /// The agent's open drafts, as it lists them after a restart.
    async fn drafts(&mut self) -> String {
        self.world.restart().await;
        self.world.type_line("list-drafts").await;
        for offset in (0..self.written.len()).step_by(20) {
            self.world.model.asked().await.call("drafts", json!({"action": "list", "offset": offset})).end().await;
        }
        self.world.model.asked().await.request.told().rsplit_once("list-drafts").unwrap().1.to_owned()
    }

    fn judge(&self, piece: &Written, drafts: &str) -> &'static str {
        let (word, told) = (piece.word.as_str(), &self.told[piece.turn]);
        let received = self.received.lock();
        let posts: Vec<_> = received.iter().filter(|(text, ..)| text.contains(word)).collect();
        let offers = offered(&self.world).iter().filter(|text| text.contains(word)).count();
        let is_shown = self
            .world
            .screen
            .offered
            .lock()
            .iter()
            .any(|(text, _, turn)| text == word && turn.opened_by.is_module("screen"));
        let notices: Vec<_> = told.lines().filter(|line| line.contains(word)).collect();
        let (drafted, says) = (drafts.matches(word).count(), |part| notices.iter().any(|line| line.contains(part)));
        let facts = format!("{:?} {piece:?} {posts:?} offers {offers} drafts {drafted}\n{told}", self.mode);
        assert!(posts.len() <= 1 && notices.len() <= 1 && drafted <= 1, "{facts}");

        let is_traceless = posts.is_empty() && notices.is_empty() && drafted == 0 && offers == 0;
        let may_follow_skip = self.mode == Mode::Hybrid && piece.is_steered && piece.target.is_none();
        if piece.is_private || self.mode == Mode::Disabled || may_follow_skip && is_traceless {
            let is_counted =
                self.mode == Mode::Explicit || told.contains("kept private") || told.contains("suppressed");
            assert!(is_traceless && is_counted, "{facts}");
            return "private";
        }
        assert_eq!(offers, usize::from(self.mode != Mode::Explicit && piece.target.is_none()), "{facts}");

        let Some((_, channel, outcome)) = posts.first() else {
            let fate = match () {
                () if drafted == 1 => "draft",
                () if says("[send-failed] The host did not post") => "refused",
                () => "shown",
            };
            assert!(fate != "shown" || is_shown != says("[send-undeliverable]"), "{facts}");
            assert!(!says("unconfirmed"), "{facts}");
            return fate;
        };
        assert_ne!(channel, "ears", "{facts}");
        match piece.target {
            Some(target) => assert_eq!(target.trim_matches(['#', ' ', '!']), channel, "{facts}"),
            None if piece.is_steered || self.mode == Mode::Locked => {}
            None if ["dm", "operator"].contains(&piece.answers.as_str()) => {
                assert_eq!(*channel, piece.answers, "{facts}")
            }
            None => assert!(piece.answers.is_empty() || channel != "dm", "{facts}"),
        }
        let bounces = self.mode == Mode::Explicit || piece.target.is_some();
        let is_true = match *outcome {
            "delivered" => notices.is_empty() && drafted == 0,
            "failed" => says("The host did not post") && drafted == usize::from(bounces),
            _ => says("unconfirmed") && drafted == 0,
        };
        assert!(is_true, "{facts}");
        outcome
    }

    /// A receipt lists the channels that confirmed one of its turn's pieces, in order, and no other.
    fn judge_receipts(&self) {
        let received = self.received.lock();
        assert!(received.iter().all(|(text, ..)| !text.contains("secret")));
        for (turn, told) in self.told.iter().enumerate() {
            let is_turns = |text: &str| self.written.iter().any(|piece| piece.turn == turn && piece.word == text);
            let mut confirmed = Vec::new();
            for (text, channel, outcome) in received.iter() {
                if *outcome == "delivered" && is_turns(text) && !confirmed.contains(&channel.as_str()) {
                    confirmed.push(channel.as_str());
                }
            }
            let posted = told.split_once("[delivered] Posted to ").and_then(|(_, rest)| rest.split('.').next());
            let names = posted.into_iter().flat_map(|list| list.split(", "));
            let listed: Vec<_> = names.filter_map(|name| name.trim_start_matches('#').split(' ').next()).collect();
            assert_eq!(listed, if self.mode == Mode::Explicit { Vec::new() } else { confirmed }, "{told}");
        }
    }
}
