//! Drafts, `{{unsent}}` and resends.

use prose_routing::{Delivery, Ending, Locus, Mode, Opening, Settings, Tool};

use crate::host::Event::{self, *};
use crate::host::{Host, call, case, check, fails, say};

fn drafts(text: &str, action: &str, ids: &[u32], more: &str) -> Event {
    let ids: Vec<_> = ids.iter().map(|id| format!("d-{id:07}")).collect();
    call(text, Tool::Drafts, &format!(r##"{{"action": "{action}", "draftIds": {ids:?}, "destination": "#b"{more}}}"##))
}

#[test]
fn the_token_stands_for_the_latest_bounce() {
    let cases = [
        case(
            "across a restart, and once",
            [Reply("one"), NextTurn, Restart, say(&[">>#b so {{unsent}}"], ""), Reply(">>#b {{unsent}}")],
            r#"[prose-routing]...
               then Bounce
               post #b so one
               [prose-routing] The host did not post "{{unsent}}" (10 characters): there is no open bounce...
               then Bounce"#,
        ),
        case(
            "still, after a retry that goes wrong",
            [say(&["one"], ""), say(&[">>#z so {{unsent}}"], ""), Reply(">>#b {{unsent}}")],
            "[prose-routing]...\n[prose-routing]...\npost #b one\nthen Bounce",
        ),
        case(
            "a skip dismisses it, and nothing then wakes",
            [say(&["one", ">>skip_reply {{unsent}}"], ""), drafts("", "resend", &[1], "")],
            "[prose-routing]...\nerror: Nothing was sent: d-0000001 is dismissed.",
        ),
        case(
            "a crash leaves it unconfirmed",
            [say(&["one"], ""), CrashAfter(0), say(&[">>#b {{unsent}}"], ""), Reply(">>#b {{unsent}}")],
            r#"[prose-routing]...
               post #b one
               [send-failed]...
               [prose-routing] The host did not post "{{unsent}}" (10 characters): {{unsent}} is draft d-0000001...
               then Bounce"#,
        ),
        case(
            "narration is held quietly, and named in the next turn",
            [drafts("hm", "list", &[], ""), NextTurn, NextTurn],
            "ok: 1 open draft...\n[drafts] The host did not send: d-0000001...",
        ),
    ];
    check(cases.map(|case| case.mode(Mode::Explicit)));
}

#[test]
fn a_resend_goes_in_order_and_never_twice_unasked() {
    let two = || say(&["1", "2"], "a");
    check([
        case(
            "and narration beside it makes no draft",
            [two(), drafts("hm", "resend", &[2, 2, 1], ""), drafts("", "resend", &[1], "")],
            "offer 1\n[drafts]...\noffer 2\n[drafts]...
             post #b 2
             post #b 1
             ok: d-0000002: Posted to #b. / d-0000001: Posted to #b.
             ok: d-0000001: already delivered, and not sent again.
             [delivered] Posted to #b. Drafts: d-0000001 (delivered), d-0000002 (delivered). 1 piece kept private.",
        ),
        case(
            "and a failure does not undo an unknown outcome",
            [
                two(),
                ServerAnswers(Delivery::Unknown("eh".into())),
                drafts("", "resend", &[1, 2], ""),
                drafts("", "resend", &[2, 1], ""),
                fails(),
                drafts("", "resend", &[1], r#", "confirmDuplicate": true"#),
                drafts("", "dismiss", &[2], ""),
                drafts("", "read", &[1, 2], ""),
                drafts("", "read", &[3], ""),
                drafts("", "burn", &[], ""),
            ],
            "offer 1\n[drafts]...\noffer 2\n[drafts]...
             post #b 1
             error: d-0000001: The outcome of the post to #b is unknown: eh. Its delivery is unconfirmed, and a resend could duplicate it. / d-0000002: not tried.
             error: Nothing was sent: d-0000001 is unconfirmed...
             post #b 1
             error: d-0000001: The post to #b failed, and nothing was posted by it: no.
             ok: d-0000002: dismissed.
             ok: d-0000001 (unconfirmed, so a resend could duplicate it): / 1 /  / d-0000002 (dismissed): / 2
             error: You have no draft \"d-0000003\".
             error: Bad arguments...
             [delivered] No text outside tool calls was confirmed as posted...",
        ),
    ]);
}

#[test]
fn drafts_past_the_newest_hundred_go_after_a_week() {
    let mut host = Host::new(Settings::default(), Opening::at(Locus::Channel('a')));
    host.play([say(&["x"; 102], "a")]);
    for (now, kept) in [(7 * 86_400 - 1, 102), (7 * 86_400, 100)] {
        host.now = now;
        host.finish(Ending::Completed);
        assert_eq!(host.stored_drafts.len(), kept);
        host.open(Opening::at(Locus::None));
    }
    assert_eq!(host.stored_drafts.keys().next().unwrap(), "d-0000003");
}

#[test]
fn the_list_comes_in_pages_newest_first() {
    let mut host = Host::new(Settings::default(), Opening::at(Locus::Channel('a')));
    host.play([say(&["x"; 41], "a")]);
    for (offset, newest, listed, more) in
        [(0, 41, 20, true), (20, 21, 20, true), (40, 1, 1, false), (u64::MAX, 0, 0, false)]
    {
        host.play([drafts("", "list", &[], &format!(r#", "offset": {offset}"#))]);
        let page = host.transcript.last().unwrap();
        assert_eq!(page.matches("d-0").count(), listed, "{page}");
        assert!(listed == 0 || page.starts_with(&format!("ok: 41 open drafts. / d-{newest:07x}")), "{page}");
        assert_eq!(page.ends_with(&format!("use offset {}.", offset.saturating_add(20))), more, "{page}");
    }
}
