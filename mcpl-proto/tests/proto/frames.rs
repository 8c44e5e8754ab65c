use mcpl_proto::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{json, value::RawValue};

fn drain(mut decoder: Decoder) -> Vec<String> {
    let id_of = |id: Option<Box<RawValue>>| id.map_or("-".to_owned(), |id| id.to_string());
    let describe = |frame| match frame {
        Frame::Call { id, method, params } => format!("call {} {method} {params}", id_of(id)),
        Frame::Response { id, outcome: Ok(result) } => format!("ok {id:?} {result}"),
        Frame::Response { id, outcome: Err(error) } => format!("error {id:?} {error}"),
        Frame::BadCall { id, fault } => format!("bad call {} {fault:?}", id_of(id)),
        Frame::BadResponse { id, fault } => format!("bad response {id:?} {fault:?}"),
        Frame::Noise(_) => "noise".to_owned(),
    };
    std::iter::from_fn(|| decoder.pop()).map(describe).collect()
}

fn decode(bytes: impl AsRef<[u8]>, piece: usize) -> Vec<String> {
    let mut decoder = Decoder::default();
    bytes.as_ref().chunks(piece).for_each(|piece| decoder.push(piece));
    decoder.end_line();
    drain(decoder)
}

#[test]
fn lines_are_read_leniently() {
    let cases: &[(&str, &[&str])] = &[
        (r#"{"id":1,"method":"a","params":{"x":1},"extra":0}"#, &[r#"call 1 a {"x":1}"#]),
        (r#"{"id":"1","method":"a","params":null}"#, &[r#"call "1" a {}"#]),
        (r#"{"id":-1.50,"method":"a"}"#, &["call -1.50 a {}"]),
        ("{\"id\":null,\"method\":\"a\"}\r\n\n  \n", &["call - a {}"]),
        (r#"{"id":1,"result":null,"error":null}"#, &["ok Some(1) null"]),
        (r#"{"jsonrpc":"2.0","id":1}"#, &["ok Some(1) null"]),
        (r#"{"id":null,"error":{"code":-32700,"message":"no"}}"#, &["error None no (error -32700)"]),
        (r#"{"id":1,"error":"boom"}"#, &["error Some(1) boom"]),
        (r#"{"id":1,"error":{"code":5}}"#, &["error Some(1) no readable message (error 5)"]),
        (r#"{"id":1,"error":{"code":"x","message":[1]}}"#, &["error Some(1) [1]"]),
        (r#"{"jsonrpc":"2.0","id":1,"method":7}"#, &["bad call 1 NoMethod"]),
        (r#"[{"id":1,"method":"a"},3,{"method":"b"}]"#, &["call 1 a {}", "call - b {}"]),
        ("[bot] ready\n{\"level\":30,\"id\":1}\n{\"method\":\"a\"}", &["noise", "noise", "call - a {}"]),
        (
            r#"{"method":"a","params":["\ud83d \ud83d\ude00 \\ud83d \ude00"]}"#,
            &[r#"call - a ["\ufffd \ud83d\ude00 \\ud83d \ufffd"]"#],
        ),
    ];
    for (line, expected) in cases {
        assert_eq!(decode(line, 3), *expected, "{line}");
    }
    assert_eq!(decode(b"{\"method\":\"a\xff\"}", 3), ["call - a\u{fffd} {}"]);
}

#[test]
fn a_message_is_one_value_or_several_lines() {
    let mut decoder = Decoder::default();
    decoder.push_message(b"{\n \"method\": \"a\"\n}");
    decoder.push_message(b"{\"method\":\"b\"}\n{\"method\":\"c\"}");
    assert_eq!(drain(decoder), ["call - a {}", "call - b {}", "call - c {}"]);
}

#[test]
fn entries_are_limited_and_the_id_survives() {
    let call = |entry: &str, count| format!(r#"{{"method":"a","params":[{}],"id":4}}"#, vec![entry; count].join(","));
    let start = |line: String| format!("{:.30}", decode(line, 1 << 16).concat());
    for (entry, most) in [("0", MAX_ENTRIES - 3), ("{}", MAX_OBJECTS - 1)] {
        assert!(start(call(entry, most)).starts_with("call 4"));
        assert_eq!(start(call(entry, most + 1)), "bad call 4 TooManyEntries");
    }
    assert!(start(call(&format!("\"{}\"", "{,".repeat(MAX_ENTRIES)), 1)).starts_with("call 4"));
}

#[test]
fn depth_is_limited_and_the_id_survives() {
    let nest = |depth: usize| "[".repeat(depth - 1) + &"]".repeat(depth - 1);
    let call = |depth| format!(r#"{{"method":"a","params":{},"id":4}}"#, nest(depth));
    assert!(decode(call(MAX_DEPTH), 50)[0].starts_with("call 4"));
    assert_eq!(decode(call(MAX_DEPTH + 1), 50), ["bad call 4 TooDeep"]);
    assert_eq!(decode(format!("[{},{}]", call(200), call(2)), 50), ["bad call 4 TooDeep"; 2]);
    assert_eq!(decode(format!(r#"{{"error":{},"id":4}}"#, nest(100_000)), 50), ["bad response Some(4) TooDeep"]);
    let brackets_in_text = format!(r#"{{"method":"a","params":["\"{}"]}}"#, "[".repeat(500));
    assert!(decode(brackets_in_text, 50)[0].starts_with("call"));
}

#[test]
fn size_is_limited_and_the_next_line_is_read() {
    let line =
        format!("{{\"method\":\"a\",\"params\":\"{}\",\"id\":9}}\n{{\"method\":\"b\"}}", "x".repeat(MAX_FRAME_BYTES));
    for piece in [1 << 16, line.len()] {
        assert_eq!(decode(&line, piece), ["bad call 9 TooLarge", "call - b {}"]);
    }
}

#[test]
fn an_outbound_frame_is_one_line_that_javascript_cannot_split() {
    let pretty = RawValue::from_string("{\r\n\"z\":\"\u{2028}\u{2029}…\",\"a\":1}".to_owned()).unwrap();
    let expected = r#"{"jsonrpc":"2.0","id":1,"method":"m","params":{  "z":"\u2028\u2029…","a":1}}"#;
    assert_eq!(encode_request(1, "m", &pretty).unwrap(), expected);
    assert_eq!(encode_notification("m", &()).unwrap(), r#"{"jsonrpc":"2.0","method":"m","params":{}}"#);
    let id = RawValue::from_string("-7".to_owned()).unwrap();
    assert_eq!(encode_response(&id, Ok(&json!([]))).unwrap(), r#"{"jsonrpc":"2.0","id":-7,"result":[]}"#);
}

fn near_json() -> impl Strategy<Value = Vec<u8>> {
    let pieces = r#"{ } [ ] " : , \ \u \ud83d \ude00 é 1 1e999 null "id": "method":"m" "result": "error": "params":
        {"method":"m","params":{"channels":[ {"id":1,"error": "content": "type": "text" ]}} }"#;
    let pieces: Vec<Vec<u8>> = pieces.split_whitespace().chain(["\n"]).map(Vec::from).collect();
    let piece = prop_oneof![9 => prop::sample::select(pieces), 1 => any::<u8>().prop_map(|byte| vec![byte])];
    prop::collection::vec(piece, 0..24).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_bytes_panic_the_decoder_and_no_split_changes_its_frames(bytes in near_json(), piece in 1..9usize) {
        prop_assert_eq!(decode(&bytes, piece), decode(&bytes, usize::MAX));
        let deep = [b"[".repeat(MAX_DEPTH), bytes.clone()].concat();
        prop_assert_eq!(decode(&deep, piece), decode(&deep, usize::MAX));
        Decoder::default().push_message(&bytes);
    }

    #[test]
    fn any_text_survives_the_wire(text in any::<String>()) {
        let mut decoder = Decoder::default();
        decoder.push_message(encode_notification("m", &json!({ "delta": text })).unwrap().as_bytes());
        let Some(Frame::Call { params, .. }) = decoder.pop() else { panic!("not a call") };
        prop_assert_eq!(from_raw::<OutgoingChunk>(&params).unwrap().delta, text);
    }
}

#[test]
fn a_frame_may_be_exactly_as_large_as_the_limit() {
    let line = |bytes: usize| format!(r#"{{"method":"a"}}{}"#, " ".repeat(bytes - 14));
    assert_eq!(decode(line(32 << 20), 1 << 20), ["call - a {}"]);
    assert_eq!(decode(line((32 << 20) + 1), 1 << 20), ["bad call - TooLarge"]);

    let envelope = encode_notification("", &()).unwrap().len();
    assert!(encode_notification(&"m".repeat(MAX_FRAME_BYTES - envelope), &()).is_ok());
    assert_eq!(encode_notification(&"m".repeat(MAX_FRAME_BYTES - envelope + 1), &()), Err(Fault::TooLarge));
}

#[test]
fn a_refused_frame_keeps_its_id_among_long_strings_and_spaces() {
    let deep = "[".repeat(200) + &"]".repeat(200);
    let id = "i".repeat(1024);
    let (escapes, spaces) = (r"\\".repeat(600), " ".repeat(1 << 20));
    let line = format!(r#"{{"a":"x{escapes}","method":"a",{spaces}"params":{deep},"id":"{id}"}}"#);
    assert_eq!(decode(line, 1 << 16), [format!("bad call \"{id}\" TooDeep")]);
    let line = format!(r#"{{"a":"{id}xx\"[\n[\\","method":"a","params":{deep},"id":4}}"#);
    assert!((1..40).all(|piece| decode(&line, piece) == ["bad call 4 TooDeep"]));
    let after_entries = format!(r#"{{"params":[{}0],"deep":{deep},"method":"a","id":4}}"#, "0,".repeat(1 << 19));
    assert_eq!(decode(after_entries, 1 << 16), ["bad call 4 TooDeep"]);
}

#[test]
fn the_deepest_frame_may_have_more_brackets_than_levels() {
    let nest = "[".repeat(MAX_DEPTH - 1) + &"]".repeat(MAX_DEPTH - 1);
    assert!(decode(format!(r#"{{"method":"a","params":{nest},"more":[]}}"#), 50)[0].starts_with("call"));
}

#[test]
fn a_lone_surrogate_may_follow_another_escape() {
    assert_eq!(decode(r#"{"method":"a","params":["\n\ud83d"]}"#, 50), [r#"call - a ["\n\ufffd"]"#]);
}
