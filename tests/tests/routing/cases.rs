//! A script in; posts, offers and notices out.

use Step::*;

use super::*;

enum Step {
    Mention(&'static str),
    Direct,
    Operator,
    Heartbeat,
    SilentTick,
    /// A round of this text and one call, with its arguments as JSON.
    Use(&'static str, &'static str, &'static str),
    Reply(&'static str),
    PostsFail,
    Restart,
}

struct Case {
    name: &'static str,
    configure: fn(&mut AgentConfig),
    steps: &'static [Step],
    posts: &'static [&'static str],
    offered: &'static [&'static str],
    /// In order, in what the agent has read by its next turn.
    told: &'static [&'static str],
}

const THINK: Step = Use("", "think", r#"{"content": "hm"}"#);
const LOCUS: Case = Case { name: "", configure: |_| {}, steps: &[], posts: &[], offered: &[], told: &[] };
const EXPLICIT: Case = Case { configure: |agent| agent.routing = Mode::Explicit, ..LOCUS };
const HYBRID: Case = Case { configure: |agent| agent.routing = Mode::Hybrid, ..LOCUS };
const LOCKED: Case =
    Case { configure: |agent| (agent.routing, agent.prose_lock) = (Mode::Locked, Some("#general".into())), ..LOCUS };
const LATEST: Case = Case { configure: |agent| agent.locus_rule = LocusRule::LatestInbound, ..LOCUS };

#[rustfmt::skip]
const CASES: &[Case] = &[
    Case { name: "a prefix is ordinary text", steps: &[Mention("ops"), Reply(">>#general a")],
        posts: &["ops: >>#general a"], offered: &[">>#general a"], told: &["[delivered] Posted to #ops"], ..LOCUS },
    Case { name: "a send holds speech, and the draft outlives a restart",
        steps: &[Mention("ops"), Use("a", "channel_publish", r#"{"content": "b"}"#), Reply(""), Restart, Mention("ops"),
            Use("", "drafts", r##"{"action": "resend", "draftIds": ["d-0000001"], "destination": "#general"}"##), Reply("")],
        posts: &["ops: b", "general: a"], offered: &["a"], told: &["[drafts]", "d-0000001 (delivered)"], ..LOCUS },
    Case { name: "a skip keeps only its own round private",
        steps: &[Mention("ops"), Use("a", "think", r#"{"content": "hm"}"#), Use("b", "skip_reply", "{}")],
        posts: &["ops: a"], offered: &["a"], told: &["Posted to #ops", "1 piece kept private"], ..LOCUS },
    Case { name: "thinking can be private", configure: |agent| agent.think_is_private = true,
        steps: &[Mention("ops"), Use("a", "think", r#"{"content": "hm"}"#), Reply("b")],
        posts: &["ops: b"], offered: &["b"], told: &["1 piece kept private"] },
    Case { name: "opening a channel moves the locus",
        steps: &[Mention("ops"), Use("a", "channel_open", r#"{"channelId": "general"}"#), Reply("b")],
        posts: &["ops: a", "general: b"], offered: &["a", "b"], ..LOCUS },
    Case { name: "auto-continue stops at its count", configure: |agent| agent.auto_continue = 1,
        steps: &[Mention("ops"), Reply("a"), Reply("b")],
        posts: &["ops: a", "ops: b"], offered: &["a", "b"], told: &["[continue] ada", "last automatic turn"] },
    Case { name: "a heartbeat holds", steps: &[Mention("ops"), Reply(""), Heartbeat, Reply("a")],
        offered: &["a"], told: &["tick", "heartbeat turn", "d-0000001"], ..LATEST },
    Case { name: "a silent tick is private", steps: &[SilentTick, Reply(">>>#ops ! a")], told: &["silent tick"], ..HYBRID },
    Case { name: "an inbound-only target clears the destination",
        steps: &[Mention("ops"), Use(">>#general a", "prose_help", "{}"), Use(">>#ears b", "prose_help", "{}"), Reply("c"), Reply("")],
        posts: &["general: a"], told: &["inbound-only", "d-0000001", "d-0000002"], ..EXPLICIT },
    Case { name: "a bounce's wake and words outlive a restart",
        steps: &[Mention("ops"), Reply(">>#nowhere a"), Restart, Reply(""), Reply(">>#ops so {{unsent}}")],
        posts: &["ops: so a"], told: &["[prose-routing] The host did not post \"a\""], ..EXPLICIT },
    Case { name: "two bounces wake, and a third does not", steps: &[Mention("ops"), Reply("a"), Reply("b"), Reply("c")],
        told: &["d-0000003"], ..EXPLICIT },
    Case { name: "a failed envelope holds what follows", steps: &[Mention("ops"), PostsFail, Use(">>>#general a", "prose_help", "{}"), Reply("b"), Reply("")],
        posts: &["general: a"], offered: &["b"], told: &["[prose-routing] The host did not post \"a\"", "d-0000002"], ..HYBRID },
    Case { name: "an envelope is sticky for one turn", steps: &[Mention("ops"), Use("a\n>>>#general ! b", "prose_help", "{}"), Reply("c"), Reply("d")],
        posts: &["ops: a", "general: b", "general: c", "ops: d"], offered: &["a", "c", "d"], ..HYBRID },
    Case { name: "a lock moves from the next round, and outlives a restart",
        steps: &[Heartbeat, Use("a", "prose_locus", r##"{"to": "#ops"}"##), Reply("b"), Restart, Mention("general"), Reply("c")],
        posts: &["general: a", "ops: b", "ops: c"], offered: &["a", "b", "c"], ..LOCKED },
    Case { name: "disabled routing leaves send tools", configure: |agent| agent.routing = Mode::Disabled,
        steps: &[Mention("ops"), Use("a", "channel_publish", r#"{"content": "b"}"#), Use("c", "sleep", r#"{"seconds": 9, "message": "d"}"#)],
        posts: &["ops: b"], told: &["2 pieces suppressed"], offered: &[] },
    Case { name: "by delivery, a mention elsewhere has its own turn meanwhile", steps: &[Mention("ops"), Mention("general"), THINK, Reply("a"), Reply("b")],
        posts: &["general: a", "ops: b"], offered: &["a", "b"], ..LOCUS },
    Case { name: "by latest inbound, it moves the locus", steps: &[Mention("ops"), Mention("general"), THINK, Reply("a")],
        posts: &["general: a"], offered: &["a"], ..LATEST },
    Case { name: "but not that of a direct message", steps: &[Direct, Mention("general"), THINK, Reply("a"), Reply("b")],
        posts: &["general: a", "dm: b"], offered: &["a", "b"], ..LATEST },
    Case { name: "nor the operator's", steps: &[Mention("ops"), Reply(""), Operator, Mention("general"), THINK, Reply("a"), Reply("b")],
        posts: &["general: a"], offered: &["a", "b"], told: &["Shown in the screen"], ..LATEST },
];

#[tokio::test(start_paused = true)]
async fn speech_goes_where_the_mode_says_and_the_agent_is_told() {
    for case in CASES {
        println!("{}", case.name);
        let chat = with_heartbeats(chat());
        let mut world = World::with_agent(&[&chat], case.configure).await;
        for step in case.steps {
            match *step {
                Mention(channel) => chat.say(channel, "hello").await,
                Direct => drop(chat.deliver(direct("psst")).await),
                Operator => world.type_line("psst").await,
                Heartbeat => heartbeat(&chat, false).await,
                SilentTick => heartbeat(&chat, true).await,
                Use(text, tool, json) => {
                    world.model.asked().await.text(text).call(tool, serde_json::from_str(json).unwrap()).end().await
                }
                Reply(text) => world.model.asked().await.say(text).await,
                PostsFail => chat.answer("channels/publish", json!({"delivered": false})),
                Restart => world.restart().await,
            }
        }
        assert_idle(&world).await;
        assert_eq!(chat.posts(), case.posts);
        assert_eq!(offered(&world), case.offered);
        assert_says(&world.next_turn().await.told(), case.told);
    }
}
