//! A turn goes in; offers, posts and notices come out.

use prose_routing::{Block, Delivery, Ending, Fate, Locus, Mode, Opening, PieceId, Settings, Step};

use crate::host::Event::*;
use crate::host::{Host, case, check, say};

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
            "waits
             [routing] Ann addressed you in #b. Answering there now takes a send tool. Plain speech goes to #a.
             waits",
        ),
        case(
            "disabled speech is counted, and neither announced, offered nor held",
            [Announce, say(&["one"], "a"), Open('b'), Reply("two")],
            "Plain speech is not routed. To reach a channel, use a send tool.
             [delivered] No text outside tool calls was posted by the host. Routing is disabled: 2 pieces suppressed.",
        )
        .mode(Mode::Disabled),
    ]);
}

#[test]
fn a_send_holds_speech_where_it_may_have_posted() {
    check([
        case(
            "in its round and later ones",
            [say(&["one"], "a"), Reply("two")],
            r#"offer one
               [drafts] The host did not send: d-0000001 (held because you used a send tool). The drafts tool...
               offer final two
               [delivered] No text outside tool calls was posted by the host. Drafts: d-0000001 (held because you used a send tool), d-0000002..."#,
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
               [drafts]...
               offer final two
               post #a two
               [delivered] Posted to #a. Drafts: d-0000001 (held because you used a send tool)."#,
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
             [drafts]...
             [delivered] No text outside tool calls was confirmed as posted. Drafts:...",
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
            [CrashAfter(2), say(&["x", "y"], "")],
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

#[test]
fn finishing_mid_post_settles_every_piece_and_stray_answers_change_nothing() {
    let mut host = Host::new(Settings::default(), Opening::at(Locus::Channel('a')));
    host.routing().begin_round(["x", "y"], [], true);
    while let Some(Step::Offer(piece)) = host.routing().next_step() {
        host.routing().shown(piece.id, [""; 0]);
    }
    let before = host.turn.clone();
    for id in [PieceId { turn: 2, index: 0 }, PieceId { turn: 1, index: 1 }, PieceId { turn: 1, index: 9 }] {
        host.routing().posted(id, Delivery::Delivered);
        host.routing().shown(id, ["a log"]);
    }
    assert_eq!(host.turn, before);
    let finished = host.finish(Ending::Interrupted);
    let fates = (&finished.ledger[0].fate, &finished.ledger[1].fate);
    assert!(matches!(fates, (Fate::Attempted(Delivery::Unknown(_)), Fate::Abandoned)));
    assert!(finished.if_rewound.as_str().ends_with("Delivery to #a is unconfirmed."));
}

#[test]
fn having_no_channel_is_announced_only_after_having_one() {
    let mut host = Host::new(Settings::default(), Opening::at(Locus::None));
    for locus in [Locus::None, Locus::Channel('a'), Locus::Channel('a'), Locus::None, Locus::None] {
        host.open(Opening::at(locus));
        host.play([Restart, Announce]);
    }
    let none = "[routing] Plain speech has no channel. To reach one, use a send tool.";
    assert_eq!(host.transcript, ["[routing] Plain speech goes to #a.", none]);
}

#[test]
fn tool_calls_separate_pieces_and_thinking_does_not() {
    use Block::{Text, Thinking, ToolCall};
    let blocks = [Text(" a"), Thinking, Text("b\n"), ToolCall, Text(" "), ToolCall, Text("c")];
    assert_eq!(prose_routing::split_pieces(blocks), ["a\nb", "c"]);
}

#[test]
fn send_tools_are_known_by_name() {
    for send in ["channel_publish", "chat--send_message", "a--b--reply_message", "x--send_dm", "x--say", "x--whisper"] {
        assert!(prose_routing::is_send_tool(send), "{send}");
    }
    assert!(!["channel_open", "say", "x--essay", "say--read"].into_iter().any(prose_routing::is_send_tool));
}
