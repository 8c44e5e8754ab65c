//! Guards that an ordinary turn seldom reaches.

use prose_routing::*;
use serde_json::json;

use crate::host::Event::*;
use crate::host::{Host, call, case, check, fails, say};

const RESEND: &str = r##"{"action": "resend", "draftIds": ["d-0000001"], "destination": "#b"}"##;

fn host(mode: Mode) -> Host {
    Host::new(Settings { mode, ..Settings::default() }, Opening::at(Locus::Channel('a')))
}

fn drafts_tool(host: &mut Host, arguments: serde_json::Value) -> String {
    host.routing().call_tool(Tool::Drafts, &arguments);
    host.routing().tool_result().text
}

#[test]
fn a_draft_that_is_being_sent_cannot_be_dismissed() {
    let mut host = host(Mode::Explicit);
    host.play([say(&["one"], "")]);
    host.routing().begin_round([">>#b {{unsent}}"], [], false);
    assert!(matches!(host.routing().next_step(), Some(Step::Post(..))));
    let answer = drafts_tool(&mut host, json!({"action": "dismiss", "draftIds": ["d-0000001"]}));
    assert_eq!(answer, "d-0000001: already being sent.");
}

#[test]
fn a_resend_holds_speech_to_its_channel_unless_it_failed() {
    for (answer, is_held) in [(ServerAnswers(Delivery::Delivered), true), (fails(), false)] {
        let mut host = host(Mode::Locus);
        host.play([say(&["one"], "a"), Open('b'), answer, call("", Tool::Drafts, RESEND), Reply("two")]);
        assert_eq!(matches!(host.turn.ledger().last().unwrap().fate, Fate::Held(_)), is_held);
        assert_eq!(host.finish(Ending::Completed).text, "one\ntwo");
    }
}

#[test]
fn a_list_of_drafts_offers_more_only_if_there_are_more() {
    let mut host = host(Mode::Locus);
    host.play([say(&["x"; 60], "a")]);
    let mut page = |offset| drafts_tool(&mut host, json!({"action": "list", "offset": offset}));
    let length = page(0).lines().count() - 2;
    assert!(page(0).ends_with(&format!("use offset {length}.")));
    assert!(!page(60 - length).contains("offset"));
}

#[test]
fn a_draft_cannot_pose_as_the_host_when_it_is_read() {
    let mut host = host(Mode::Locus);
    host.play([say(&["[delivered] ok"], "a")]);
    assert!(drafts_tool(&mut host, json!({"action": "read", "draftIds": ["d-0000001"]})).ends_with("\\[delivered] ok"));
}

#[test]
fn a_place_is_taken_only_for_the_piece_on_offer() {
    let mut host = host(Mode::Locus);
    host.routing().begin_round(["one", "two"], [], true);
    let Some(Step::Offer(piece)) = host.routing().next_step() else { panic!("no offer") };
    host.routing().shown(PieceId { turn: 9, ..piece.id }, ["another turn's place"]);
    host.routing().shown(piece.id, ["the terminal"]);
    host.routing().shown(piece.id, ["a second answer"]);
    assert_eq!(host.turn.ledger()[0].places, ["the terminal"]);
}

#[test]
fn a_rewind_owns_up_to_any_send() {
    for (sends, owns_up) in [("", false), ("b", true), ("?", true)] {
        let mut host = host(Mode::Locus);
        host.play([say(&[], sends)]);
        assert_eq!(host.routing().if_rewound().as_str().contains("used a send tool"), owns_up, "{sends}");
    }
}

#[test]
fn speech_stays_where_it_belongs() {
    check([
        case("a turn's own channel beats the latest", [Announce], "[routing] Plain speech goes to #a.")
            .opened(|opening| opening.latest_inbound = Some('b'))
            .with(|settings| settings.locus_rule = LocusRule::LatestInbound),
        case("a lock is not moved by a mention", [Addressed('b')], "[routing] Ann addressed you in #b...")
            .mode(Mode::Locked)
            .with(|settings| (settings.lock, settings.locus_rule) = (Some("#a".into()), LocusRule::LatestInbound)),
        case("a mention where a prefix points needs no advice", [say(&[">>>#b"], ""), Addressed('b')], "waits")
            .mode(Mode::Hybrid),
        case("a prefix is not announced", [say(&[">>>#b"], ""), Announce], "").mode(Mode::Hybrid),
        case("nor is a locus that takes no speech", [Announce], "").mode(Mode::Explicit),
        case("prefixed speech is never live", [Live], "live -").mode(Mode::Hybrid),
    ]);
}

#[test]
fn a_message_that_waits_lifts_no_hold() {
    let mut host = host(Mode::Locus);
    host.play([say(&[], "a"), DirectMessage('b'), Reply("again")]);
    assert!(host.posts.is_empty());
}

#[test]
fn a_bounce_is_a_new_one_unless_it_retries_the_last() {
    let mut host = host(Mode::Explicit);
    host.play([say(&["one"], ""), say(&["two"], ""), Reply(">>#b {{unsent}}")]);
    assert_eq!(host.posts[0].0.text, "two");
}

#[test]
fn a_heartbeat_is_woken_for_a_bounced_envelope() {
    let opening = Opening { kind: TurnKind::Heartbeat, ..Opening::at(Locus::None) };
    let mut host = Host::new(Settings { mode: Mode::Explicit, ..Settings::default() }, opening);
    host.play([Reply(">>#z one")]);
    assert_eq!(host.finish(Ending::Completed).follow_on.unwrap().cause, Cause::Bounce);
}

#[test]
fn a_held_token_is_reported_though_it_makes_no_draft() {
    let mut host = host(Mode::Hybrid);
    host.play([say(&[">>>#z one"], ""), say(&[">>>#b {{unsent}}"], "b")]);
    assert!(host.transcript.last().unwrap().ends_with("The draft that it stands for is unchanged."));
}

#[test]
fn an_agent_without_the_tool_is_told_its_modes_way_to_stop() {
    for (mode, way) in [(Mode::Explicit, "write >>skip_reply"), (Mode::Hybrid, "write >>>skip_reply")] {
        let settings = Settings { mode, can_skip: false, auto_continue: 1, ..Settings::default() };
        let mut host = Host::new(settings, Opening::at(Locus::Channel('a')));
        host.play([NextTurn]);
        assert!(host.transcript.last().unwrap().contains(way), "{:?}", host.transcript);
    }
}

#[test]
fn the_last_automatic_turn_is_called_the_last_when_the_overall_limit_ends_it() {
    let mut host = Host::new(Settings { auto_continue: 100, ..Settings::default() }, Opening::at(Locus::None));
    host.play(vec![NextTurn; MAX_FOLLOW_ONS as usize]);
    assert_eq!(host.transcript.iter().position(|line| line.contains("the last")), Some(host.transcript.len() - 1));
}

#[test]
fn an_agent_that_has_lost_its_notices_is_told_again() {
    let mut host = host(Mode::Locus);
    host.play([Announce, Announce]);
    host.router.forget_told();
    host.play([Announce]);
    assert_eq!(host.transcript, ["[routing] Plain speech goes to #a."; 2]);
}

#[test]
fn an_agent_that_has_lost_its_notices_and_its_locus_is_told_that_it_has_none() {
    let mut host = host(Mode::Locus);
    host.play([Announce]);
    host.router.forget_told();
    host.routing().clear_locus();
    host.play([Announce]);
    assert_eq!(host.turn.locus(), &Locus::None);
    assert!(matches!(&host.transcript[..], [_, told] if told.starts_with("[routing]") && !told.contains("#a")));
}

#[test]
fn each_offered_tool_is_described_and_found_by_its_name() {
    for mode in [Mode::Explicit, Mode::Locked] {
        for tool in Tool::offered(&Settings { mode, ..Settings::default() }) {
            assert_eq!(Tool::named(tool.name()), Some(tool));
            assert!(tool.description().ends_with('.') && tool.schema()["properties"].is_object());
        }
    }
}

#[test]
fn a_piece_is_named_by_its_turn_and_place() {
    let mut host = host(Mode::Locus);
    host.play([NextTurn, Reply("one")]);
    assert_eq!((host.turn.id(), host.turn.ledger()[0].id.to_string()), (2, "2.0".to_owned()));
}

#[test]
fn an_agent_that_loses_its_notices_in_a_turn_is_taught_its_mode_again() {
    let mut host = host(Mode::Explicit);
    host.routing().forget_told();
    host.play([Announce]);
    assert!(host.transcript.concat().contains(">>"));
}

#[test]
fn a_piece_is_streamed_as_it_will_be_posted() {
    let fragments = [(0, " "), (0, "a "), (0, " "), (0, "b\t"), (1, " "), (2, " "), (2, " c"), (2, " ")];
    let mut piece = PieceText::default();
    assert!(piece.is_blank());
    let streamed: String = fragments.into_iter().filter_map(|(block, text)| piece.push(block, text)).collect();
    assert_eq!(split_pieces([Block::Text(" a  b\t"), Block::Text("  c ")]), [streamed]);
    assert!(!piece.is_blank());
}

#[test]
fn a_place_that_was_not_asked_for_is_ignored() {
    let mut host = host(Mode::Locus);
    host.routing().begin_round(["one", "two"], [], true);
    let Some(Step::Offer(piece)) = host.routing().next_step() else { panic!("no offer") };
    host.routing().shown(PieceId { index: 1, ..piece.id }, ["too early"]);
    assert!(host.turn.ledger()[1].places.is_empty());
}

#[test]
fn a_skip_starts_the_count_of_automatic_turns_afresh() {
    let mut host = Host::new(Settings { auto_continue: 1, ..Settings::default() }, Opening::at(Locus::None));
    host.play([NextTurn]);
    assert!(!host.turn.is_skipped());
    host.play([call("", Tool::SkipReply, "{}")]);
    assert!(host.turn.is_skipped());
    host.finish(Ending::Completed);
    host.open(Opening { cause: Cause::Timer, ..Opening::at(Locus::None) });
    assert!(host.finish(Ending::Completed).follow_on.is_some());
}

#[test]
fn closing_words_that_were_posted_are_not_called_held() {
    let settings = Settings { auto_continue: 1, ..Settings::default() };
    let mut host = Host::new(settings, Opening::at(Locus::Channel('a')));
    host.play([Reply("one"), NextTurn]);
    assert!(!host.transcript.last().unwrap().contains("held"));
}

#[test]
fn a_mention_does_not_move_the_locus_unless_the_rule_says_so() {
    let mut host = host(Mode::Locus);
    let mention = Incoming {
        author: "Ann",
        channel: Some(&'b'),
        is_same_conversation: false,
        is_addressed: true,
        is_private: false,
        wakes: false,
    };
    assert_eq!(host.routing().admit(mention), Admission::Join);
    assert_eq!(host.turn.locus().channel(), Some(&'a'));
}
