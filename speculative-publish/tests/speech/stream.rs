use speculative_publish::Delivery::{Delivered, NotDelivered, Unknown};
use speculative_publish::{Heard, Refusal, Sent, Stream};

use crate::host::{Host, Outcome};

/// A call to `a/room` that has sent the chunk "Hi".
const HI: &str = r#"{"channelId":"room","serverId":"a","content":"Hi"#;
const OK: Outcome = Outcome { error: None, heard: None };

fn refused(refusal: Refusal) -> Outcome {
    Outcome { error: Some(refusal.to_string()), heard: Some("a/room Hi".into()) }
}

/// Checks what is sent while the call is written, then what its dispatch adds.
#[track_caller]
fn check(fragments: &[&str], written: &[&str], dispatched: &[&str]) -> Outcome {
    let mut host = Host::new();
    let call = host.write(fragments);
    assert_eq!(host.log(), written, "{fragments:?}");
    let outcome = host.dispatch(call, Delivered);
    assert_eq!(&host.log()[written.len()..], dispatched, "{fragments:?}");
    outcome
}

#[test]
fn text_streams_as_written_then_is_published_and_completed() {
    let end = ["a/room publish spec_c Hi 😀", "a/room complete Hi 😀"];
    let chunks = ["a/room 0 Hi", "a/room 1  ", "a/room 2 😀"];
    assert_eq!(check(&[HI, r" \ud83d", r"\ude", "00", r#""}"#], &chunks, &end), OK);
    let alias = r#"{"serverId":"a","channelId":"room","text":"Hi 😀"}"#;
    assert_eq!(check(&[alias], &["a/room 0 Hi 😀"], &end), OK);
}

#[test]
fn text_is_held_until_both_selectors_are_read() {
    for json in
        [r#"{"content":"Hi","serverId":"b","channelId":"room""#, r#"{"channelId":"room","content":"Hi","serverId":"b""#]
    {
        let mut host = Host::new();
        let characters: Vec<_> = json[..json.len() - 1].split_inclusive(|_| true).collect();
        let mut call = host.write(&characters);
        assert_eq!((host.wire.len(), call.heard_by()), (0, None));
        call.push("\"", &mut host);
        assert_eq!(host.log(), ["b/room 0 Hi"]);
        assert_eq!(call.heard_by().unwrap(), "b/room");
    }
}

#[test]
fn a_partial_or_replaced_name_never_gets_text_at_any_split() {
    for json in [
        r#"{"content":"Hi","serverId":"a","channelId":"room2"}"#,
        r#"{"content":"Hi","channelId":"room","serverId":"ab"}"#,
        r#"{"serverId":"a","channelId":"room","channelId":"room2","content":"Hi"}"#,
    ] {
        for at in 0..json.len() {
            let mut host = Host::new();
            let call = host.write(&[&json[..at], &json[at..]]);
            assert_eq!(host.dispatch(call, Delivered), OK);
            assert!(matches!(&host.log()[..], [only] if only.ends_with("publish - Hi")), "{json} at {at}");
        }
    }
}

#[test]
fn a_call_without_an_exact_pair_sends_one_chunk_before_its_publish() {
    for start in ["{", r#"{"channelId":"room","#, r#"{"serverId":"a","#, r#"{"channelId":"room","serverId":"","#] {
        let wire = ["a/room 0 Hi all", "a/room publish spec_c Hi all", "a/room complete Hi all"];
        assert_eq!(check(&[start, r#""content":"Hi"#, r#" all"}"#], &[], &wire), OK);
    }
    let wire = ["a/room 0 new", "a/room publish spec_c new", "a/room complete new"];
    assert_eq!(check(&[r#"{"text":"old","content":"new"}"#], &[], &wire), OK);
}

#[test]
fn a_server_that_takes_the_name_meanwhile_is_the_only_one_to_hear() {
    let mut host = Host::new();
    host.opted_in = vec!["a/room"];
    let mut call = host.write(&[r#"{"channelId":"room","content":"Hi"#]);
    host.opted_in.push("b/room");
    call.push(r#"","serverId":"b"}"#, &mut host);
    assert_eq!(host.dispatch(call, Delivered), OK);
    assert_eq!(host.log(), ["b/room 0 Hi", "b/room publish spec_c Hi", "b/room complete Hi"]);
}

#[test]
fn a_pair_that_was_turned_down_waits_for_the_publish() {
    let mut host = Host::new();
    host.opted_in.clear();
    let mut call = host.write(&[HI]);
    host.opted_in.push("a/room");
    call.push(r#"!"}"#, &mut host);
    assert_eq!(host.wire, []);
    host.dispatch(call, Delivered);
    assert_eq!(host.log(), ["a/room 0 Hi!", "a/room publish spec_c Hi!", "a/room complete Hi!"]);
}

#[test]
fn a_call_that_sends_no_chunk_has_no_stream_id_and_no_end() {
    check(&[r#"{"channelId":"text","serverId":"a","content":"Hi"}"#], &[], &["a/text publish - Hi"]);
    check(&[r#"{"channelId":"room","serverId":"a","content":""}"#], &[], &["a/room publish - "]);
    check(&[r#"{"channelId":"room","serverId":null,"content":"Hi"}"#], &[], &["a/room publish - Hi"]);
    check(&[r#"{"channelId":7,"channelId":"room","serverId":"a","content":"Hi"}"#], &[], &["a/room publish - Hi"]);
    assert!(check(&[r#"{"channelId":"room","serverId":"a","content":7,"text":"Hi"}"#], &[], &[]).error.is_some());
    assert!(check(&[&format!("{HI}\n")], &[], &[]).error.is_some());
}

#[test]
fn broken_arguments_cancel_at_once_and_only_once() {
    for rest in [r" no\q", "\n", r#"",}"#, r#""} x"#, r#"","serverId":7}"#, r#"","channelId":[]}"#, r#"","text":{}}"#] {
        let outcome = check(&[HI, rest, " "], &["a/room 0 Hi", "a/room cancel"], &[]);
        assert_eq!((outcome.error.is_some(), outcome.heard.as_deref()), (true, Some("a/room Hi")), "{rest}");
    }
}

#[test]
fn a_call_cut_off_is_cancelled_by_finish_however_often_it_is_called() {
    let mut host = Host::new();
    let mut call = host.write(&[HI]);
    assert_eq!(call.finish(&mut host), call.finish(&mut host));
    assert_eq!(host.log(), ["a/room 0 Hi", "a/room cancel"]);
    assert_eq!(call.release(&mut host), Err(Refusal::Stopped));
}

#[test]
fn text_that_was_heard_is_published_there_or_nowhere() {
    for rest in [r#"","channelId":"hall"}"#, r#"","serverId":"b"}"#, r#"","channelId":"text"}"#] {
        assert_eq!(check(&[HI, rest], &["a/room 0 Hi"], &["a/room cancel"]), refused(Refusal::Elsewhere));
    }
    let cancelled_first = check(&[HI, r#"","serverId":null,"serverId":"b"}"#], &["a/room 0 Hi", "a/room cancel"], &[]);
    assert_eq!(cancelled_first, refused(Refusal::Elsewhere));
    let wire = ["a/room publish spec_c Hi", "a/room complete Hi"];
    assert_eq!(check(&[HI, r#"","channelId":"room"}"#], &["a/room 0 Hi"], &wire), OK);
}

#[test]
fn a_different_final_text_or_null_selector_cancels_and_publishes_plainly() {
    let heard = Outcome { error: None, heard: Some("a/room Hi".into()) };
    let wire = ["a/room cancel", "a/room publish - Hi all"];
    assert_eq!(check(&[HI, r#"","content":"Hi all"}"#], &["a/room 0 Hi"], &wire), heard);
    let null = check(&[HI, r#"","serverId":null}"#], &["a/room 0 Hi", "a/room cancel"], &["a/room publish - Hi"]);
    assert_eq!(null, heard);
}

#[test]
fn the_end_follows_what_is_known_of_the_publish() {
    for (delivery, end, heard) in [
        (Delivered, &["a/room complete Hi"][..], None),
        (NotDelivered, &["a/room cancel"], Some("a/room Hi")),
        (Unknown, &[], None),
    ] {
        let mut host = Host::new();
        let call = host.write(&[HI, r#""}"#]);
        assert_eq!(host.dispatch(call, delivery).heard.as_deref(), heard);
        assert_eq!(&host.log()[2..], end);
    }
}

#[test]
fn an_abandoned_call_is_cancelled_and_its_retry_has_a_new_id() {
    let mut host = Host::new();
    let heard = host.write(&[HI]).end(&mut host, NotDelivered);
    assert_eq!(heard, Some(Heard { recipient: "a/room".into(), text: "Hi".into() }));
    let retry = host.write(&[HI, r#""}"#]);
    host.dispatch(retry, Unknown);
    assert_eq!(host.log(), ["a/room 0 Hi", "a/room cancel", "a/room 0 Hi", "a/room publish spec_c~1 Hi"]);
}

#[test]
fn losing_the_right_midway_cancels_for_good_and_refuses_the_publish() {
    let losses: [fn(&mut Host); 3] =
        [|host| host.opted_in.clear(), |host| host.generation = "'", |host| host.answer = Sent::Refused];
    for lose in losses {
        let mut host = Host::new();
        let mut call = host.write(&[HI]);
        lose(&mut host);
        call.push(" there", &mut host);
        assert_eq!(host.log(), ["a/room 0 Hi", "a/room cancel"]);
        let mut restored = Host::new();
        call.push(r#" all"}"#, &mut restored);
        assert_eq!(restored.dispatch(call, Delivered), refused(Refusal::Withdrawn));
        assert_eq!(restored.wire, []);
    }
}

#[test]
fn losing_the_right_after_the_last_chunk_refuses_the_publish() {
    let mut host = Host::new();
    let call = host.write(&[HI, r#""}"#]);
    host.opted_in.clear();
    assert_eq!(host.dispatch(call, Delivered), refused(Refusal::Withdrawn));
    assert_eq!(host.log(), ["a/room 0 Hi", "a/room cancel"]);
}

#[test]
fn a_refusal_before_any_chunk_leaves_an_ordinary_publish() {
    let mut host = Host::new();
    host.answer = Sent::Refused;
    let call = host.write(&[HI, r#""}"#]);
    host.answer = Sent::Yes;
    assert_eq!(host.dispatch(call, Delivered), OK);
    assert_eq!(host.log(), ["a/room publish - Hi"]);
}

#[test]
fn text_waits_for_room_and_is_merged_without_a_gap_in_seq() {
    let mut host = Host::new();
    let mut call = host.write(&[HI]);
    host.answer = Sent::Full;
    call.push("1", &mut host);
    call.push("2", &mut host);
    assert_eq!(call.waiting_on().unwrap(), "a/room");
    host.answer = Sent::Yes;
    call.flush(&mut host);
    assert_eq!(call.waiting_on(), None);
    host.answer = Sent::Full;
    call.push(r#"3"}"#, &mut host);
    host.dispatch(call, Unknown);
    assert_eq!(host.log(), ["a/room 0 Hi", "a/room 1 12", "a/room 2 3", "a/room publish spec_c Hi123"]);
}

#[test]
fn pending_text_was_not_heard_and_pins_nothing() {
    let mut host = Host::new();
    let mut call = host.write(&[HI]);
    host.answer = Sent::Full;
    call.push(" there", &mut host);
    assert_eq!(call.end(&mut host, NotDelivered).unwrap().text, "Hi");

    host.wire.clear();
    let call = host.write(&[HI, r#"","serverId":"b"}"#]);
    assert_eq!(host.dispatch(call, Unknown), OK);
    assert_eq!(host.log()[0], "b/room 0 Hi");
}

#[test]
fn a_refused_last_chunk_refuses_the_publish() {
    let mut host = Host::new();
    let mut call = host.write(&[HI]);
    host.answer = Sent::Full;
    call.push(r#"!"}"#, &mut host);
    call.aim(&mut host, &"a/room".into(), true, "Hi!").unwrap();
    host.answer = Sent::Refused;
    assert_eq!(call.release(&mut host), Err(Refusal::Withdrawn));
    assert_eq!(host.log(), ["a/room 0 Hi", "a/room cancel"]);
}

#[test]
fn a_stop_refuses_only_a_publish_that_was_heard_and_has_not_begun() {
    let mut host = Host::new();
    let mut heard = host.write(&[HI, r#""}"#]);
    heard.cancel(&mut host);
    assert_eq!(host.dispatch(heard, Delivered), refused(Refusal::Stopped));
    assert_eq!(host.log(), ["a/room 0 Hi", "a/room cancel"]);

    let mut host = Host::new();
    let mut unheard = host.write(&[r#"{"content":"Hi"}"#]);
    unheard.cancel(&mut host);
    assert_eq!(host.dispatch(unheard, Delivered), OK);
    assert_eq!(host.log(), ["a/room publish - Hi"]);

    let mut host = Host::new();
    let mut begun = host.write(&[HI, r#""}"#]);
    host.publish(&mut begun).unwrap();
    begun.cancel(&mut host);
    assert_eq!(begun.end(&mut host, Delivered), None);
    assert_eq!(host.log()[2..], ["a/room complete Hi"]);
}

#[test]
fn plain_speech_drives_the_same_stream() {
    let (mut host, mut stream) = (Host::new(), Stream::new("piece1"));
    stream.address("a", "room", &mut host);
    stream.push("Hi", &mut host);
    stream.address("b", "room", &mut host);
    stream.push(" all", &mut host);
    stream.aim(&mut host, &"a/room".into(), true, "Hi all").unwrap();
    assert_eq!(stream.release(&mut host), Ok(Some("spec_piece1")));
    stream.push(" too late", &mut host);
    assert_eq!(stream.end(&mut host, Delivered), None);
    assert_eq!(host.log(), ["a/room 0 Hi", "a/room 1  all", "a/room complete Hi all"]);
}

#[test]
fn a_last_chunk_that_finds_no_room_cancels_the_stream_and_its_publish() {
    let mut host = Host::new();
    let mut call = host.write(&[r#"{"channelId":"room","serverId":"a","content":"one"#]);
    (host.answer, host.makes_room) = (Sent::Full, false);
    call.push(r#" two"}"#, &mut host);
    assert!(host.dispatch(call, Delivered).error.is_some());
    assert_eq!(host.log(), ["a/room 0 one", "a/room cancel"]);
}

#[test]
fn a_publish_aimed_elsewhere_is_refused_at_once() {
    let mut host = Host::new();
    let mut call = host.write(&[r#"{"channelId":"room","serverId":"a","content":"one"}"#]);
    assert_eq!(call.aim(&mut host, &"a/hall".to_owned(), true, "one"), Err(Refusal::Elsewhere));
}

#[test]
fn a_text_that_ends_up_empty_takes_no_more() {
    let (mut host, mut stream) = (Host::new(), Stream::new("c"));
    assert_eq!(stream.aim(&mut host, &"a/room".to_owned(), true, ""), Ok(()));
    stream.push("late", &mut host);
    assert_eq!(host.wire, []);
}
