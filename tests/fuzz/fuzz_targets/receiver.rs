//! In any order of frames, a receiver says nothing twice, leaves out nothing that was published, and stops when told.
#![no_main]

use std::time::{Duration, Instant};

use arbitrary::Arbitrary;
use speculative_publish::{Cue, End, Receiver};

const CHUNKS: [&str; 4] = ["one ", "twö ", "three ", "four"];

#[derive(Arbitrary, Debug)]
enum Operation {
    Chunk(u8),
    Publish { rewritten: bool },
    Complete,
    Cancel,
    Wait(u8),
}

#[derive(Default)]
struct Voice {
    said: String,
    is_settled: bool,
    is_silenced: bool,
}

libfuzzer_sys::fuzz_target!(|operations: Vec<(u8, Operation)>| {
    let (mut receiver, mut now, whole) = (Receiver::new(Duration::from_secs(100)), Instant::now(), CHUNKS.concat());
    let mut voices: [Voice; 3] = Default::default();
    for (stream, operation) in operations {
        let stream = usize::from(stream) % voices.len();
        let (id, voice) = (stream.to_string(), &mut voices[stream]);
        let published = if let Operation::Publish { rewritten: true } = operation { "other words" } else { &whole };
        let cue = match operation {
            Operation::Chunk(seq) => receiver.chunk(now, &id, (seq % 4).into(), CHUNKS[usize::from(seq % 4)]),
            Operation::Publish { .. } => receiver.publish(Some(&id), published),
            Operation::Complete => receiver.end(&id, End::Complete(&whole)),
            Operation::Cancel => receiver.end(&id, End::Cancelled),
            Operation::Wait(seconds) => {
                now += Duration::from_secs(seconds.into());
                receiver.expire(now).iter().for_each(|id| voices[id.parse::<usize>().unwrap()].is_silenced = true);
                assert!(receiver.deadline().is_none_or(|deadline| deadline > now));
                continue;
            }
        };
        let is_publish = matches!(operation, Operation::Publish { .. });
        if let Some(Cue::Speak(text) | Cue::Replace(text)) = cue {
            assert!(!text.is_empty() && !voice.is_settled && (is_publish || !voice.is_silenced));
            if cue == Some(Cue::Replace(text)) {
                voice.said.clear();
            }
            voice.said += text;
            assert!(published.starts_with(&voice.said));
        }
        match operation {
            Operation::Publish { .. } if !voice.is_settled => {
                assert_eq!(voice.said, published);
                voice.is_settled = true;
            }
            Operation::Complete => voice.is_settled |= voice.said == whole && !voice.is_silenced,
            Operation::Cancel => {
                assert!(cue == Some(Cue::Silence) || voice.said.is_empty() || voice.is_silenced || voice.is_settled);
                voice.is_silenced = true;
            }
            _ => {}
        }
    }
});
