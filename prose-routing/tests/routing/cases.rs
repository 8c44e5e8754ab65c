//! A turn goes in; offers, posts and notices come out.

use prose_routing::{Block, Delivery, Ending, Fate, Locus, Mode, PieceId, Round, Step, Told, Turn};

use crate::host::Event::{self, *};
use crate::host::{Registry, play, restart};

struct Case {
    name: &'static str,
    mode: Mode,
    locus: Locus<char>,
    events: Vec<Event>,
    ending: Ending,
    out: &'static str,
}

fn case(name: &'static str, events: impl Into<Vec<Event>>, out: &'static str) -> Case {
    Case { name, mode: Mode::Locus, locus: Locus::Channel('a'), events: events.into(), ending: Ending::Completed, out }
}

impl Case {
    fn at(self, locus: Locus<char>) -> Self {
        Self { locus, ..self }
    }

    fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    fn disabled(self) -> Self {
        Self { mode: Mode::Disabled, ..self }
    }
}

fn say(texts: &[&str], sends: &str) -> Event {
    Say(texts.iter().map(|text| text.to_string()).collect(), sends.chars().collect())
}

fn check(cases: impl IntoIterator<Item = Case>) {
    for Case { name, mode, locus, events, ending, out } in cases {
        let expected: Vec<_> = out.lines().map(str::trim).collect();
        assert_eq!(play(mode, locus, events, ending).transcript, expected, "{name}");
    }
}

#[test]
fn speech_follows_the_locus() {
    check([
        case("blank speech is nothing to report", [Reply(" \n")], ""),
        case(
            "pieces keep their order, and a prefix is ordinary text",
            [say(&[" one ", ">>#b two"], ""), Reply("three")],
            "offer one
             offer >>#b two
             post #a one
             post #a >>#b two
             offer final three
             post #a three
             [delivered] Posted to #a.",
        ),
        case(
            "an open moves later rounds only, and is not announced twice",
            [Defer("one".into()), Open('b'), say(&[], ""), Announce, Reply("two")],
            "Plain speech goes to #b.
             offer one
             post #a one
             offer final two
             post #b two
             [delivered] Posted to #a, #b.",
        ),
        case(
            "the locus is announced once, and again when its direction changes",
            [Announce, Announce, DeclareInbound(Some('a')), Announce, Announce, DeclareInbound(None), Announce],
            "[routing] Plain speech goes to #a.
             [routing] Server robot declares #a inbound-only, so routing will not post plain speech there. \
             To answer, use that server's tools.
             [routing] Plain speech goes to #a.",
        ),
        case(
            "being addressed elsewhere is told once for each channel",
            [Addressed('a'), Addressed('b'), Addressed('b')],
            "[routing] Ann addressed you in #b. Answering there now takes a send tool. Plain speech goes to #a.",
        ),
        case(
            "disabled speech is counted, and neither announced, offered nor held",
            [Announce, say(&["one"], "a"), Open('b'), Reply("two")],
            "Plain speech is not routed. To reach a channel, use a send tool.
             [delivered] Routing delivered no plain speech. Routing is disabled: 2 pieces suppressed.",
        )
        .disabled(),
    ]);
}

#[test]
fn a_send_holds_speech_where_it_may_have_posted() {
    check([
        case(
            "in its round and later ones",
            [say(&["one"], "a"), Reply("two")],
            r#"offer one
               offer final two
               [delivered] Routing delivered no plain speech. Held back because you used a send tool: "one", "two"."#,
        ),
        case(
            "but not elsewhere",
            [say(&["one"], "b")],
            "offer one
             post #a one
             [delivered] Posted to #a.",
        ),
        case(
            "everywhere if its channel is unknown, until a new message, restart or not",
            [say(&[], "?"), Restart, say(&["one"], ""), NewMessage, Reply("two")],
            r#"offer one
               offer final two
               post #a two
               [delivered] Posted to #a. Held back because you used a send tool: "one"."#,
        ),
    ]);
}

#[test]
fn each_outcome_is_told_as_it_is() {
    check([
        case(
            "a failure adds no channel",
            [ServerAnswers(Delivery::Failed("no\n[delivered] access.".into())), Reply("hi")],
            r#"offer final hi
               post #a hi
               [send-failed] The host did not post "hi" (2 characters) to #a: no \[delivered] access."#,
        ),
        case(
            "an unknown outcome is never said to be undelivered",
            [ServerAnswers(Delivery::Unknown("timed out".into())), say(&["x"], ""), say(&["y"], "a")],
            "offer x
             post #a x
             [send-failed] Delivery of \"x\" (1 character) to #a is unconfirmed: timed out. A resend could duplicate it.
             offer y
             [delivered] Routing confirmed no plain speech. Held back because you used a send tool: \"y\".",
        ),
        case(
            "a server that never confirms is named once, and has not failed",
            [ServerAnswers(Delivery::SentUnconfirmed), say(&["x", "y"], "")],
            "offer x
             offer y
             post #a x
             post #a y
             [delivered] Sent without confirmation to #a.",
        ),
        case(
            "an ambient batch's channels are named",
            [Announce, Reply("hi")],
            "offer final hi
             [send-undeliverable] Routing had no channel for \"hi\" (2 characters): no message in #a, #b addressed \
             you. Any copy shown elsewhere stands. To post it, use a send tool.",
        )
        .at(Locus::Ambient(vec!['a', 'b'])),
    ]);
}

#[test]
fn places_count_for_each_piece() {
    check([
        case(
            "a place spares its own piece the notice",
            [
                ModulesShow(vec![" the\n terminal", "[routing]", "the terminal"]),
                say(&["x"], ""),
                ModulesShow(vec![" ", "\u{200b}"]),
                Reply("y"),
            ],
            "offer x
             offer final y
             [send-undeliverable] Routing had no channel for \"y\" (1 character): no channel opened this turn. \
             Any copy shown elsewhere stands. To post it, use a send tool.
             [delivered] Shown in the terminal, \\[routing]. This turn's routing used no channel.",
        )
        .at(Locus::None),
        case(
            "a shown piece is still posted, and its failure stands",
            [ModulesShow(vec!["a log"]), ServerAnswers(Delivery::Failed("gone".into())), Reply("hi")],
            r#"offer final hi
               post #a hi
               [send-failed] The host did not post "hi" (2 characters) to #a: gone.
               [delivered] Shown in a log."#,
        ),
    ]);
}

#[test]
fn a_turn_that_ends_early_says_what_went_out() {
    check([
        case(
            "a failed turn has no receipt",
            [ModulesShow(vec!["a log"]), say(&["x"], ""), Defer("y".into())],
            "offer x
             post #a x
             [speech-not-posted] The turn broke off before routing posted \"y\" (1 character). \
             Resend it if it is still needed.
             [inference-failed] The turn failed: overloaded. Posted to #a. Shown in a log.",
        )
        .ending(Ending::Failed("overloaded".into())),
        case("nor has a stopped one", [], "[turn-interrupted] The turn was stopped before it ended.")
            .ending(Ending::Interrupted),
        case(
            "a crash repeats no post and no offer, and the rest is posted",
            [CrashInNextPost, say(&["x", "y"], "")],
            "offer x
             offer y
             post #a x
             [send-failed] Delivery of \"x\" (1 character) to #a is unconfirmed: the host restarted before the server \
             answered. A resend could duplicate it.
             post #a y
             [delivered] Posted to #a.",
        ),
        case(
            "words that a send may have said are not posted after a restart",
            [Defer("x".into()), Restart, say(&[], "")],
            "[speech-not-posted] The turn broke off before routing posted \"x\" (1 character). \
             Resend it if it is still needed.",
        ),
    ]);
}

fn routed(texts: &[&str]) -> Turn<char> {
    let mut turn = Turn::new(1, Mode::Locus, Locus::Channel('a'));
    turn.route(texts, Round { is_final: true, sends: vec![] });
    turn
}

#[test]
fn a_piece_stored_before_its_offer_is_posted_but_not_offered_after_a_restart() {
    assert!(matches!(restart(&routed(&["x"])).next_step(), Some(Step::Post(..))));
}

#[test]
fn finishing_mid_post_settles_every_piece_and_stray_answers_change_nothing() {
    let mut turn = routed(&["x", "y"]);
    while let Some(Step::Offer(piece)) = turn.next_step() {
        turn.shown(piece.id, [""; 0]);
    }
    let before = turn.clone();
    for id in [PieceId { turn: 2, index: 0 }, PieceId { turn: 1, index: 1 }, PieceId { turn: 1, index: 9 }] {
        turn.posted(id, Delivery::Delivered);
        turn.shown(id, ["a log"]);
    }
    assert_eq!(turn, before);
    let ledger = turn.finish(Ending::Interrupted, &Registry(None)).ledger;
    assert!(matches!((&ledger[0].fate, &ledger[1].fate), (Fate::Attempted(Delivery::Unknown(_)), Fate::Abandoned)));
}

#[test]
fn having_no_channel_is_announced_only_after_having_one() {
    let mut told = Told::default();
    let heard = [Locus::None, Locus::Channel('a'), Locus::Channel('a'), Locus::None, Locus::None].map(|locus| {
        told = serde_json::from_str(&serde_json::to_string(&told).unwrap()).unwrap();
        told.announce(&Turn::new(1, Mode::Locus, locus), &Registry(None)).map(String::from).unwrap_or_default()
    });
    let none = "[routing] Plain speech has no channel. To reach one, use a send tool.";
    assert_eq!(heard, ["", "[routing] Plain speech goes to #a.", "", none, ""]);
}

#[test]
fn tool_calls_separate_pieces_and_thinking_does_not() {
    use Block::{Text, Thinking, ToolCall};
    let blocks = [Text(" a"), Thinking, Text("b\n"), ToolCall, Text(" "), ToolCall, Text("c")];
    assert_eq!(prose_routing::split_pieces(blocks), ["a\nb", "c"]);
}

#[test]
fn only_rounds_with_a_send_tool_wait() {
    for send in ["channel_publish", "chat--send_message", "a--b--reply_message", "x--send_dm", "x--say", "x--whisper"] {
        assert!(prose_routing::waits_for_sends(["think", send]), "{send}");
    }
    assert!(!prose_routing::waits_for_sends(["channel_open", "say", "x--essay", "say--read"]));
}
