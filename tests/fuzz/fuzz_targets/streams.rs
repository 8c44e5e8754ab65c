//! Whatever the model and the gate do, a stream has one recipient, no gaps, at most one end, and a true account.
#![no_main]

use arbitrary::Arbitrary;
use speculative_publish::{Delivery, Sent};

use crate::host::{Frame, Host};

#[path = "../../../speculative-publish/tests/speech/host.rs"]
mod host;

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    r#""channelId":"room","#, r#""channelId":"hall","#, r#""channelId":"mute","#, r#""serverId":"a","#,
    r#""serverId":"b","#, r#""serverId":null,"#, r#""content":""#, r#""text":""#, "word ", "é", r"\ud83d", r"\ude00",
    r#"","#, r#""}"#, r#""other":0}"#,
];

#[derive(Arbitrary, Debug)]
enum Operation {
    Write(u8),
    Flush,
    Cancel,
    GateHasRoom,
    GateIsFull,
    GateRefuses,
    OptOut,
    Reconnect,
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Operation>)| {
    let delivery = [Delivery::Delivered, Delivery::NotDelivered, Delivery::Unknown][usize::from(input.0 % 3)];
    let mut host = Host::new();
    let mut call = host.write(&["{"]);
    let mut opted_out_at = usize::MAX;
    for operation in input.1 {
        match operation {
            Operation::Write(index) => call.push(FRAGMENTS[usize::from(index) % FRAGMENTS.len()], &mut host),
            Operation::Flush => call.flush(&mut host),
            Operation::Cancel => call.cancel(&mut host),
            Operation::GateHasRoom => host.answer = Sent::Yes,
            Operation::GateIsFull => host.answer = Sent::Full,
            Operation::GateRefuses => host.answer = Sent::Refused,
            Operation::Reconnect => host.generation = "'",
            Operation::OptOut => {
                host.opted_in.clear();
                opted_out_at = opted_out_at.min(host.wire.len());
            }
        }
    }
    let outcome = host.dispatch(call, delivery);

    let (mut streamed, mut pinned, mut rest) = (String::new(), None, Vec::new());
    for (at, frame) in host.wire.iter().enumerate() {
        let (to, id) = match frame {
            Frame::Chunk { to, id, seq, text } => {
                assert!(*seq == at as u64 && rest.is_empty() && at < opted_out_at && !to.contains("mute"));
                streamed += text;
                (to, Some(id))
            }
            Frame::Publish { to, id, text } => {
                assert!(id.is_none() || *text == streamed);
                rest.push(if id.is_some() { "publish" } else { "plain" });
                (to, id.as_ref())
            }
            Frame::Complete { to, id, text } => {
                assert_eq!(*text, streamed);
                rest.push("complete");
                (to, Some(id))
            }
            Frame::Cancel { to, id } => {
                rest.push("cancel");
                (to, Some(id))
            }
        };
        let first = *pinned.get_or_insert((to, id));
        assert!(first.0 == to && (id.is_none() || first.1 == id));
    }
    match (&rest[..], delivery) {
        ([] | ["plain"], _) => assert_eq!(streamed, ""),
        (["cancel"] | ["cancel", "plain"], _)
        | (["publish", "complete"], Delivery::Delivered)
        | (["publish", "cancel"], Delivery::NotDelivered)
        | (["publish"], Delivery::Unknown) => assert_ne!(streamed, ""),
        illegal => panic!("{illegal:?}"),
    }
    assert_eq!(outcome.error.is_none(), rest.contains(&"publish") || rest.contains(&"plain"));
    assert_eq!(outcome.heard, rest.contains(&"cancel").then(|| format!("{} {streamed}", pinned.unwrap().0)));
});
