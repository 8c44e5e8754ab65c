use std::time::{Duration, Instant};

use speculative_publish::Cue::{Replace, Silence, Speak};
use speculative_publish::{End, Receiver};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
enum Step {
    Chunk(u64, &'static str),
    Publish(&'static str),
    Plain(&'static str),
    Complete(&'static str),
    Cancel,
    Wait,
}
use Step::*;

/// Everything spoken, with `|` for each silence.
fn hear(steps: &[Step]) -> String {
    let (mut receiver, now) = (Receiver::new(PATIENCE), Instant::now());
    let cues = steps.iter().filter_map(|step| match *step {
        Chunk(seq, text) => receiver.chunk(now, "s", seq, text),
        Publish(text) => receiver.publish(Some("s"), text),
        Plain(text) => receiver.publish(None, text),
        Complete(text) => receiver.end("s", End::Complete(text)),
        Cancel => receiver.end("s", End::Cancelled),
        Wait => receiver.expire(now + PATIENCE).first().map(|_| Silence),
    });
    cues.map(|cue| match cue {
        Speak(text) => text.to_owned(),
        Silence => "|".to_owned(),
        Replace(text) => format!("|{text}"),
    })
    .collect()
}

#[test]
fn legal_orders_speak_everything_once() {
    for (steps, heard) in [
        (&[Chunk(0, "a"), Chunk(1, "b"), Publish("ab"), Complete("ab"), Wait][..], "ab"),
        (&[Chunk(0, "a"), Publish("a"), Wait], "a"),
        (&[Chunk(0, "a"), Cancel, Wait], "a|"),
        (&[Chunk(0, "a"), Publish("a"), Cancel], "a|"),
        (&[Chunk(0, "a"), Cancel, Plain("b")], "a|b"),
        (&[Chunk(0, "a"), Wait, Wait, Cancel], "a|"),
        (&[Chunk(0, "a"), Wait, Chunk(1, "b"), Publish("abc"), Complete("abc")], "a|bc"),
        (&[Plain("a"), Plain("a")], "aa"),
    ] {
        assert_eq!(hear(steps), heard, "{steps:?}");
    }
}

#[test]
fn illegal_orders_repeat_nothing_and_lose_nothing_that_was_published() {
    for (steps, heard) in [
        (&[Chunk(0, "a"), Chunk(0, "a"), Chunk(1, "b")][..], "ab"),
        (&[Chunk(0, "a"), Chunk(2, "c"), Chunk(u64::MAX, "?"), Publish("abc")], "abc"),
        (&[Chunk(1, "b"), Publish("ab")], "ab"),
        (&[Publish("ab"), Chunk(0, "a"), Publish("ab"), Complete("ab")], "ab"),
        (&[Chunk(0, "a"), Complete("ab"), Publish("ab"), Cancel], "ab"),
        (&[Complete("a"), Publish("a")], "a"),
        (&[Cancel, Chunk(0, "a")], ""),
        (&[Chunk(0, "a"), Cancel, Cancel, Complete("ab")], "a|"),
        (&[Chunk(0, "a"), Publish("xy")], "a|xy"),
        (&[Chunk(0, "a"), Publish("é")], "a|é"),
        (&[Chunk(0, "a"), Publish("")], "a|"),
    ] {
        assert_eq!(hear(steps), heard, "{steps:?}");
    }
}

#[test]
fn a_publish_that_differs_by_one_character_replaces_the_chunks() {
    let long = "the same long start, ".repeat(20);
    for (streamed, published) in [("a", "b"), ("b", "c"), ("e", "d"), ("ab", "ba")] {
        let (mut receiver, published) = (Receiver::new(PATIENCE), format!("{long}{published}"));
        receiver.chunk(Instant::now(), "s", 0, &format!("{long}{streamed}"));
        assert_eq!(receiver.publish(Some("s"), &published), Some(Replace(&published)));
    }
}

#[test]
fn an_empty_publish_silences_the_chunks() {
    let mut receiver = Receiver::new(PATIENCE);
    receiver.chunk(Instant::now(), "s", 0, "a");
    assert_eq!(receiver.publish(Some("s"), ""), Some(Silence));
}

#[test]
fn each_stream_has_a_deadline_that_its_chunks_renew() {
    let (mut receiver, start) = (Receiver::new(PATIENCE), Instant::now());
    let at = |seconds| start + Duration::from_secs(seconds);
    receiver.chunk(at(0), "one", 0, "a");
    receiver.chunk(at(2), "two", 0, "b");
    receiver.chunk(at(5), "one", 1, "c");
    assert_eq!(receiver.deadline(), Some(at(12)));
    assert!(receiver.expire(at(11)).is_empty());
    assert_eq!(receiver.expire(at(12)), ["two"]);
    assert_eq!(receiver.deadline(), Some(at(15)));
    assert_eq!(receiver.publish(Some("one"), "ac"), None);
    assert_eq!(receiver.deadline(), None);
}

#[test]
fn streams_beyond_the_limit_are_spoken_at_their_publish() {
    let (mut receiver, now) = (Receiver::new(PATIENCE), Instant::now());
    let long_id = "x".repeat(257);
    assert_eq!(receiver.chunk(now, &long_id, 0, "a"), None);
    assert_eq!(receiver.publish(Some(&long_id), "ab"), Some(Speak("ab")));
    assert_eq!((0..300).filter_map(|n| receiver.chunk(now, &n.to_string(), 0, "a")).count(), 256);
    assert_eq!(receiver.publish(Some("299"), "ab"), Some(Speak("ab")));
    assert_eq!(receiver.publish(Some("0"), "ab"), Some(Speak("b")));
    assert_eq!(receiver.chunk(now, "takes the settled one's place", 0, "a"), Some(Speak("a")));
}

#[test]
fn memory_does_not_grow_with_streams_or_text() {
    let usage = allocation_counter::measure(|| {
        let (mut receiver, now, text) = (Receiver::new(PATIENCE), Instant::now(), "word ".repeat(100));
        for n in 0..2_000 {
            receiver.chunk(now, "endless", n, &text).unwrap();
            receiver.publish(Some(&n.to_string()), "a").unwrap();
        }
    });
    assert!(usage.bytes_max < 64 * 1024, "{usage:?}");
}
