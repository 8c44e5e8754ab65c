//! What holds for any turn and any text.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use prose_routing::*;

use crate::host::{Event, Host, call};

const FRAGMENTS: &[&str] = &["[", "[", "routing", "]", "\\", "\n", "\u{85}", " ", "\u{200d}", "é", "\u{301}", "\""];

const MODES: &[Mode] = &[Mode::Locus, Mode::Explicit, Mode::Hybrid, Mode::Locked, Mode::Disabled];

/// `@` becomes a number of its own, so that every word can be followed.
fn text() -> impl Strategy<Value = String> {
    let line = select(&["w@.", "w@.", ">>#a w@.", ">>>#b w@.", ">>#e w@.", ">>>#z w@.", ">>#b", ">>>", ">>>#a ! w@."]);
    let rare = select(&[">>skip_reply w@.", ">>>skip_reply w@.", ">>#a {{unsent}}", ">>>#b {{unsent}} w@."]);
    vec(prop_oneof![4 => line, 1 => rare], 1..3).prop_map(|lines| lines.join("\n"))
}

fn event() -> impl Strategy<Value = Event> {
    let answers =
        [Delivery::Delivered, Delivery::SentUnconfirmed, Delivery::Failed("no".into()), Delivery::Unknown("eh".into())];
    let resend = r##"{"action": "resend", "draftIds": ["d-0000001"], "destination": "#b"}"##;
    let calls = vec![
        call("secret", Tool::SkipReply, r#"{"wake_in_seconds": 0}"#),
        call(">>#a secret\n>>>#a secret", Tool::Think, r#"{"content": "secret"}"#),
        call("w@.", Tool::Drafts, resend),
        call("w@.", Tool::ProseLocus, r##"{"to": "#b"}"##),
    ];
    prop_oneof![
        5 => vec(text(), 0..3).prop_map(|texts| Event::Say(texts, vec![])),
        1 => (vec(text(), 0..3), select(&['a', 'b', '?'])).prop_map(|(texts, to)| Event::Say(texts, vec![to])),
        2 => select(calls),
        2 => select(answers.to_vec()).prop_map(Event::ServerAnswers),
        1 => subsequence(vec!["the terminal", "a log"], 0..=2).prop_map(Event::ModulesShow),
        2 => select(vec![Event::NewMessage, Event::Open('b'), Event::Addressed('b'), Event::Restart]),
    ]
}

/// Numbers the words, and returns them.
fn number(events: &mut [Event]) -> Vec<String> {
    let mut words = Vec::new();
    for event in events {
        let texts = match event {
            Event::Say(texts, _) => texts.as_mut_slice(),
            Event::Use(text, ..) => std::slice::from_mut(text),
            _ => &mut [],
        };
        for text in texts {
            while text.contains('@') {
                *text = text.replacen('@', &words.len().to_string(), 1);
                words.push(format!("w{}.", words.len()));
            }
        }
    }
    words
}

fn check_turn(mut host: Host, mode: Mode, words: &[String], ending: Ending, crashed: bool) {
    let Finished { ledger, text, notices, .. } = host.finish(ending.clone());
    let Host { posts, offers, stored_drafts, transcript, .. } = &host;
    assert!(!format!("{transcript:?}{stored_drafts:?}{ledger:?}{text}").contains("secret"));
    assert!(posts.is_sorted_by(|a, b| a.0.id < b.0.id), "posts repeat or are out of order");

    for word in words {
        let pieces = ledger.iter().filter(|piece| piece.form != Form::Resend && piece.text.contains(word)).count();
        let is_private = pieces == 0 && ledger.iter().any(|piece| piece.fate == Fate::Private);
        assert!(pieces == 1 || is_private, "{word} is in {pieces} pieces");
        assert!(!is_private || !format!("{transcript:?}{stored_drafts:?}{text}").contains(word), "{word} leaked");
        let may_be_there = posts.iter().filter(|post| !matches!(post.2, Some(Delivery::Failed(_))));
        assert!(may_be_there.filter(|post| post.0.text.contains(word)).count() <= 1, "{word} was posted twice");
    }
    for piece in &ledger {
        let post = posts.iter().find(|post| post.0.id == piece.id);
        match (post, &piece.fate) {
            (Some((_, _, Some(answer))), fate) => assert_eq!(fate, &Fate::Attempted(answer.clone())),
            (Some(_), fate) => assert!(matches!(fate, Fate::Attempted(Delivery::Unknown(_)))),
            (None, fate) => assert!(fate.is_settled() && !matches!(fate, Fate::Attempted(_))),
        }
        let is_eligible = piece.form == Form::Plain
            && mode != Mode::Explicit
            && matches!(piece.fate, Fate::Attempted(_) | Fate::Held(_) | Fate::NoChannel);
        let offered = offers.iter().filter(|offer| offer.id == piece.id).count();
        assert!(offered == usize::from(is_eligible) || (crashed && offered == 0), "{piece:?}: {offered} offers");

        if matches!(piece.fate, Fate::Held(_) | Fate::Bounced(_)) && piece.text.contains('w') {
            assert_eq!(stored_drafts[piece.draft.as_ref().unwrap()].text, piece.text);
        }
        let is_told = match &piece.fate {
            Fate::Attempted(Delivery::Failed(_) | Delivery::Unknown(_)) | Fate::Bounced(_) | Fate::Abandoned => true,
            fate => *fate == Fate::NoChannel && piece.places.is_empty(),
        };
        if piece.form != Form::Resend && !matches!(piece.fate, Fate::Held(_)) {
            let quoting = host.notices.iter().filter(|notice| notice.quotes().contains(&piece.id));
            assert_eq!(quoting.count(), usize::from(is_told), "{piece:?}");
        }
    }
    assert!(stored_drafts.values().all(|draft| !draft.is_in_flight));

    let receipt = notices.last().map_or("", Notice::as_str);
    let has_receipt = ending == Ending::Completed && mode != Mode::Explicit;
    assert!(has_receipt || !receipt.starts_with("[delivered]"));
    if has_receipt || ending != Ending::Completed {
        let sentence = |start| receipt.split_once(start).and_then(|(_, rest)| rest.split('.').next()).unwrap_or("");
        for (start, answer) in [("Posted to", Delivery::Delivered), ("confirmation to", Delivery::SentUnconfirmed)] {
            for channel in ['a', 'b'] {
                let reached = posts.iter().any(|post| post.1 == channel && post.2.as_ref() == Some(&answer));
                assert_eq!(sentence(start).matches(channel).count(), usize::from(reached));
            }
        }
        for place in ["the terminal", "a log"] {
            let shown = ledger.iter().flat_map(|piece| &piece.places).any(|named| named == place);
            assert_eq!(sentence("Shown in").matches(place).count(), usize::from(shown));
        }
        assert!(stored_drafts.keys().all(|id| receipt.contains(id)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_piece_has_one_fate_and_the_agent_is_told_it_wherever_the_host_crashes(
        mode in select(MODES),
        locus in select(vec![Locus::Channel('a'), Locus::None]),
        kind in select(&[TurnKind::Ordinary, TurnKind::Ordinary, TurnKind::Private, TurnKind::Heartbeat]),
        speaker in select(vec![Speaker::Resident, Speaker::Resident, Speaker::Ephemeral]),
        mut events in vec(event(), 0..12),
        ending in select(vec![Ending::Completed, Ending::Failed("down".into()), Ending::Interrupted]),
    ) {
        let words = number(&mut events);
        let settings = Settings { mode, speaker, lock: Some("#a".into()), think_is_private: true, ..Settings::default() };
        let play = |crash: Option<usize>| {
            let mut host = Host::new(settings.clone(), Opening { kind, ..Opening::at(locus.clone()) });
            host.play(crash.map(Event::CrashAfter).into_iter().chain(events.clone()));
            let steps = host.offers.len() + host.posts.len();
            check_turn(host, mode, &words, ending.clone(), crash.is_some());
            steps
        };
        for step in 0..play(None) {
            play(Some(step));
        }
    }

    #[test]
    fn no_outputs_bring_turns_without_end(mode in select(MODES), events in vec(event(), 1..6)) {
        let settings = Settings { mode, auto_continue: 20, ..Settings::default() };
        let mut host = Host::new(settings, Opening::at(Locus::Channel('a')));
        for follow_ons in 0.. {
            prop_assert!(follow_ons <= MAX_FOLLOW_ONS);
            host.play(events.clone());
            let Some(next) = host.finish(Ending::Completed).follow_on else { break };
            host.open(next);
        }
    }

    #[test]
    fn escaping_loses_no_words_and_leaves_no_tag(
        parts in vec(select(FRAGMENTS), 0..30),
    ) {
        let text = parts.concat();
        prop_assert_eq!(defang(&text).replace('\\', ""), text.replace('\\', ""));
        for line in [one_line(&text).into_owned(), excerpt(&text)] {
            prop_assert!(!line.contains(['\n', '\u{85}']) && defang(&line) == line, "{:?}", line);
        }
        let quoted: String = serde_json::from_str(&excerpt(&text)).unwrap();
        prop_assert!(text.starts_with(quoted.trim_end_matches('…')) && quoted.chars().count() <= 41);
    }
}
