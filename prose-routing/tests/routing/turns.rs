//! Kinds of turn and of speaker, messages that come mid-turn, and the turns that follow.

use prose_routing::{
    Cause, Ending, Locus, LocusRule, MAX_FOLLOW_ONS, Mode, Opening, Settings, Speaker, Tool, TurnKind,
};

use crate::host::Event::*;
use crate::host::{Host, call, case, check, say};

#[test]
fn the_kind_of_turn_and_of_speaker_fix_the_locus() {
    let timer = |cause, out| {
        let case = case("only a timer uses the unprompted channel", [Announce], out).at(Locus::None);
        case.opened(|opening| opening.cause = cause).with(|settings| settings.unprompted_channel = Some("#b".into()))
    };
    check([
        timer(Cause::Timer, "[routing] Plain speech goes to #b."),
        timer(Cause::Outside, ""),
        case(
            "a heartbeat holds",
            [Announce, Live, Reply("1")],
            "[routing] This is a heartbeat turn...\nlive -\noffer final 1\n[delivered] No text outside tool calls was posted...",
        )
        .opened(|opening| opening.kind = TurnKind::Heartbeat),
        case("and its plain text wakes nobody", [Reply("1")], "")
            .mode(Mode::Explicit)
            .opened(|opening| opening.kind = TurnKind::Heartbeat),
        case("a silent tick says nothing", [Announce, Reply(">>>#a ! 1")], "[heartbeat]...")
            .mode(Mode::Hybrid)
            .with(|settings| settings.auto_continue = 3)
            .opened(|opening| opening.kind = TurnKind::SilentTick),
        case("a run's speech is its result", [Announce, Reply("1")], "")
            .at(Locus::None)
            .with(|settings| settings.speaker = Speaker::Ephemeral),
        case(
            "live speech is warned of once, and stops at a hold",
            [Live, Live, say(&[], "a"), Live],
            "live a\n[early-speech] Your words in #a are spoken as you write them...\nlive a\nlive -",
        ),
    ]);
}

#[test]
fn a_private_reply_never_lands_in_a_group() {
    let cases = [
        case("a mention moves the locus", [Addressed('b'), Announce], "[routing] Plain speech goes to #b."),
        case(
            "as does a follow-up to a send",
            [say(&[], "b"), Remark('b'), Announce],
            "[routing] Plain speech goes to #b.",
        ),
        case("but no other remark", [Remark('b'), Announce], "[routing] Plain speech goes to #a."),
        case(
            "in a private turn, a follow-up is only told of",
            [say(&[], "b"), Remark('b')],
            "waits\n[routing] Ann followed up in #b...",
        )
        .opened(|opening| opening.kind = TurnKind::Private),
        case("a direct message waits, unannounced", [DirectMessage('b')], "waits"),
        case("nothing moves a private turn", [Addressed('b')], "waits\n[routing] Ann addressed you in #b...")
            .opened(|opening| opening.kind = TurnKind::Private),
        case("nor does it fall back", [Announce], "")
            .at(Locus::None)
            .opened(|opening| (opening.kind, opening.latest_inbound) = (TurnKind::Private, Some('b'))),
        case("as others do", [Announce], "[routing] Plain speech goes to #b.")
            .at(Locus::None)
            .opened(|opening| opening.latest_inbound = Some('b')),
        case("its own message waits once speech has moved", [say(&[">>>#b"], ""), DirectMessage('a')], "waits")
            .mode(Mode::Hybrid)
            .opened(|opening| opening.kind = TurnKind::Private),
    ];
    check(cases.map(|case| case.with(|settings| settings.locus_rule = LocusRule::LatestInbound)));
}

#[test]
fn auto_continue_follows_only_a_turn_that_the_model_ended() {
    let cases = [
        case(
            "up to its count",
            [say(&[], "a"), Reply("1"), NextTurn, NextTurn],
            "offer final 1
             [delivered]...
             then AutoContinue { words_were_held: true, is_last: false }
             [continue] agent, you may go on, or call skip_reply to stop. Your closing words were held...
             then AutoContinue { words_were_held: false, is_last: true }
             [continue] agent, you may go on, or call skip_reply to stop. This is the last automatic turn.",
        ),
        case("not a skip", [call("", Tool::SkipReply, "{}")], "end: Skipped."),
        case("a closing skip envelope", [Reply(">>>skip_reply")], "").mode(Mode::Hybrid),
        case("a tool", [], "").ending(Ending::ByTool),
        case("a cut-off", [], "").ending(Ending::CutOff),
        case("an agent that cannot skip", [], "").with(|settings| settings.can_skip = false),
        case("or a run", [], "").with(|settings| settings.speaker = Speaker::Ephemeral),
    ];
    check(cases.map(|case| case.with(|settings| settings.auto_continue = 2)));
}

#[test]
fn follow_ons_are_counted_until_an_outside_cause() {
    for (reply, expected) in [("no prefix", 2), (">>#a ! more", MAX_FOLLOW_ONS), (">>#a x\n>>#z y", MAX_FOLLOW_ONS)] {
        let mut host = Host::new(Settings { mode: Mode::Explicit, ..Settings::default() }, Opening::at(Locus::None));
        for _ in 0..2 {
            let turns = (0..100).take_while(|_| {
                host.play([Reply(reply), Restart]);
                host.finish(Ending::Completed).follow_on.map(|next| host.open(next)).is_some()
            });
            assert_eq!(turns.count(), expected as usize, "{reply}");
            let says_why = host.transcript.last().is_some_and(|line| line.starts_with("[continue] No turn follows"));
            assert_eq!(says_why, expected == MAX_FOLLOW_ONS, "{reply}");
            host.open(Opening::at(Locus::None));
        }
    }
}
