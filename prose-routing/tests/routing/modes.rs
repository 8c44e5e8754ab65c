//! Prefixes, the lock, and private rounds.

use prose_routing::{Delivery, Locus, Mode, Opening, Router, Settings, Tool};

use crate::host::Event::*;
use crate::host::{Registry, call, case, check, fails, say};

#[test]
fn explicit_speech_goes_only_where_a_prefix_says() {
    let cases = [
        case(
            "an envelope runs to the next, and its target sticks",
            [say(&[">>#a one\n>> x\n >>#c y\n>>#b\t\r\ntwo\n>>#c"], ""), Reply("three")],
            "post #a one / >> x /  >>#c y
             post #b two
             post #c three",
        ),
        case("a mark counts only before a space", [Reply(">>#a !now")], "post #a !now"),
        case("a mark asks for a turn", [Reply(">>#a ! now")], "post #a now\nthen Asked"),
        case("but not beside a skip", [call(">>#a ! now", Tool::SkipReply, "{}")], "end: Skipped."),
        case(
            "no prefix bounces",
            [Reply("hi")],
            "[prose-routing] The host did not post \"hi\" (2 characters): it had no >>target prefix. It is draft \
             d-0000001. Resend it with >>target {{unsent}}, or dismiss it with >>skip_reply {{unsent}}.
             then Bounce",
        ),
        case(
            "a bad name or a skip leaves the destination, and an inbound-only one clears it",
            [say(&[">>#a 1", ">>#z 2", ">>skip_reply 3", "4", ">>#e 5", "6"], "")],
            r#"post #a 1
               [prose-routing] The host did not post "2" (1 character): no match...
               post #a 4
               [prose-routing] The host did not post "5" (1 character): #e is inbound-only...
               [prose-routing] The host did not post "6" (1 character): it had no...
               then Bounce"#,
        ),
        case(
            "a failure clears the destination only if it has become inbound-only",
            [fails(), say(&[">>#a 1"], ""), DeclareInbound(Some('a')), say(&["2"], ""), Reply("3")],
            r#"post #a 1
               [prose-routing] The host did not post "1" (1 character): the post to #a failed: no...
               post #a 2
               [prose-routing]...
               [prose-routing] The host did not post "3" (1 character): it had no...
               then Bounce"#,
        ),
        case(
            "an unknown outcome makes no draft and no wake",
            [
                ServerAnswers(Delivery::Unknown("eh".into())),
                Reply(">>#a 1"),
                call("", Tool::Drafts, r#"{"action":"list"}"#),
            ],
            "post #a 1\n[send-failed] Delivery...\nok: 0 open drafts.",
        ),
        case("a send holds nothing", [say(&[">>#a 1"], "a")], "post #a 1"),
        case("help states the rules", [call("", Tool::ProseHelp, "{}")], "ok: Start a line with >>target..."),
    ];
    check(cases.map(|case| case.mode(Mode::Explicit)));
}

#[test]
fn hybrid_speech_follows_the_last_good_target_or_the_locus() {
    let cases = [
        case(
            "only plain text is offered",
            [say(&["1\n  >>> #b 2"], ""), Reply("3")],
            "offer 1\npost #a 1\npost #b 2\noffer final 3\npost #b 3\n[delivered] Posted to #a, #b.",
        ),
        case(
            "a malformed envelope holds what follows",
            [say(&[">>>\n1"], ""), Reply("2")],
            r#"[prose-routing] The host did not post "1" (1 character): no target was named...
               offer final 2
               [delivered] No text outside tool calls was posted by the host. Drafts: d-0000001 (held after a bounce), d-0000002...
               then Bounce"#,
        ),
        case(
            "so does one that fails in the same round",
            [fails(), say(&[">>>#b 1", "2"], "")],
            "post #b 1\n[prose-routing]...\noffer 2\n[drafts]...\n[delivered] No text outside tool calls was posted...\nthen Bounce",
        ),
        case(
            "a held envelope still sets the target",
            [say(&[">>>#b 1"], "b"), Reply("2")],
            "[drafts]...\noffer final 2\n[delivered] No text outside tool calls was posted...",
        ),
        case(
            "a skip lasts until a target resolves",
            [say(&[">>>skip_reply 1", ">>>#z", "2", ">>>#b", "3"], "")],
            "[prose-routing]...\noffer 3\npost #b 3\n[delivered] Posted to #b. 2 pieces kept private.\nthen Bounce",
        ),
    ];
    check(cases.map(|case| case.mode(Mode::Hybrid)));
}

#[test]
fn only_prose_locus_moves_a_lock() {
    let to = |text, target| call(text, Tool::ProseLocus, &format!(r#"{{"to": "{target}"}}"#));
    let cases = [
        case(
            "from the next round, and for good",
            [to("1", "#c"), Open('a'), to("", "#z"), Restart, NextTurn, Reply("2")],
            "offer 1
             post #b 1
             ok: Plain speech goes to #c.
             Plain speech goes to #c.
             error: Nothing moved: no match. Plain speech goes to #c.
             [delivered] Posted to #b.
             offer final 2
             post #c 2
             [delivered] Posted to #c.",
        ),
        case(
            "drafts are named by the receipt alone",
            [to("", "drafts"), say(&["1"], "")],
            "ok: Plain speech is held as drafts.
             offer 1
             [delivered] No text outside tool calls was posted by the host. Drafts: d-0000001 (held with no destination).",
        ),
    ];
    check(cases.map(|case| case.mode(Mode::Locked).with(|settings| settings.lock = Some("#b".into()))));
}

#[test]
fn skips_and_thoughts_keep_their_round_private() {
    let wake = |text, seconds| call(text, Tool::SkipReply, &format!(r#"{{"wake_in_seconds": {seconds}}}"#));
    let think = || [call("1", Tool::Think, r#"{"content": "x"}"#)];
    check([
        case(
            "even if the skip is refused",
            [wake("1", "0.5"), wake("2", "\"5\""), wake("3", "1e99")],
            "error: wake_in_seconds...
             error: wake_in_seconds...
             end: Skipped. You wake in 3600 seconds...
             [delivered] No text outside tool calls was posted by the host. 3 pieces kept private.
             wake in 3600",
        ),
        case("a thought only by policy", think(), "offer 1\npost #a 1\nok: Noted.\n[delivered] Posted to #a."),
        case("like this", think(), "ok: Noted.\n[delivered] No text outside tool calls was posted...")
            .with(|s| s.think_is_private = true),
        case("a tool of another mode is refused", [call("", Tool::ProseLocus, "{}")], "error: prose_locus is not..."),
    ]);
}

#[test]
fn a_mode_is_explained_once_for_each_change() {
    use Mode::*;
    let mut router = Router::default();
    let told = [Locus, Hybrid, Hybrid, Disabled, Locus, Locus].map(|mode| {
        router = serde_json::from_value(serde_json::to_value(&router).unwrap()).unwrap();
        let mut turn = router.open(1, &Settings { mode, ..Settings::default() }, nowhere(), &Registry(None));
        router.drive(&mut turn, &Registry(None), 0).announce().len()
    });
    assert_eq!(told, [0, 1, 0, 0, 1, 0]);
}

fn nowhere() -> Opening<char> {
    Opening::at(Locus::None)
}
