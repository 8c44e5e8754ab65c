//! Any bytes give the same frames however they are split, and a call survives being written and read again.
#![no_main]

use mcpl_proto::*;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

#[rustfmt::skip]
const WORDS: &[&str] = &[
    r#"{"jsonrpc":"2.0","id":1,"#, r#"{"method":"m","params":{"#, r#""id":"#, r#""method":"#, r#""params":"#,
    r#""result":"#, r#""error":"#, r#""code":"#, r#""message":"#, r#""channels":[{"#, r#""messages":[{"#,
    r#""content":"#, r#""type":"text""#, r#""text":"#, r#""direction":"inbound""#, r#""threadId":"#, "}]}}", "}}\n",
    "null", "1e999", r"\ud83d", r"\ude00", "\u{2028}", "\u{feff}", "[[[[[[[[[[[[[[[[", "]]]]]]]]]]]]]]]]",
];

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let bytes = fuzz::spell(input.1, WORDS);
    let frames = decode(&bytes, usize::MAX);
    assert_eq!(format!("{frames:?}"), format!("{:?}", decode(&bytes, usize::from(input.0) + 1)));
    Decoder::default().push_message(&bytes);

    for frame in frames {
        let Frame::Call { method, params, .. } = frame else { continue };
        let line = encode_request(7, &method, &params).unwrap();
        assert!(!line.contains(['\n', '\r', '\u{2028}', '\u{2029}']));
        let again = decode(line.as_bytes(), usize::MAX);
        let [Frame::Call { method: same_method, params: same_params, .. }] = &again[..] else { panic!("{again:?}") };
        assert_eq!((&method, value(&params)), (same_method, value(same_params)));
        reads_back::<RegisterParams>(&params);
        reads_back::<IncomingParams>(&params);
        reads_back::<PublishParams>(&params);
    }
});

fn decode(bytes: &[u8], piece: usize) -> Vec<Frame> {
    let mut decoder = Decoder::default();
    bytes.chunks(piece).for_each(|piece| decoder.push(piece));
    decoder.end_line();
    std::iter::from_fn(|| decoder.pop()).collect()
}

fn value(raw: &RawValue) -> Option<Value> {
    serde_json::from_str(raw.get()).ok()
}

/// What was read leniently is well formed, so reading it again loses nothing more.
fn reads_back<T: Serialize + DeserializeOwned>(params: &RawValue) {
    let tidy = |raw: &RawValue| from_raw::<T>(raw).map(|read| serde_json::value::to_raw_value(&read).unwrap());
    if let Some(once) = tidy(params) {
        assert_eq!(tidy(&once).unwrap().get(), once.get());
    }
}
