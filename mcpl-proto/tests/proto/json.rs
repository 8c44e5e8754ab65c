use mcpl_proto::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// The reserved key comes first, last, nested and escaped.
const ODD: &str =
    r#"{"$serde_json::private::RawValue": "[", "kept": [{"a": 1, "\u0024serde_json::private::RawValue": 2}]}"#;

fn renamed() -> Value {
    json!({"$$serde_json::private::RawValue": "[", "kept": [{"a": 1, "$$serde_json::private::RawValue": 2}]})
}

#[test]
fn a_key_that_serde_json_reserves_is_renamed_once_and_keeps_its_value() {
    assert_eq!(read_json::<Value>(ODD).unwrap(), renamed());
    assert_eq!(read_json::<Value>(&renamed().to_string()).unwrap(), renamed());
    let raw: Box<RawValue> = read_json(ODD).unwrap();
    assert_eq!(serde_json::from_str::<Value>(raw.get()).unwrap(), renamed());
}

#[test]
fn the_reserved_name_stays_as_it_is_in_text() {
    let name = "$serde_json::private::RawValue";
    let value = json!({"name": name, "list": [name, name], "quoted": ODD, ODD: 1, "$ref": 2});
    assert_eq!(read_json::<Value>(&value.to_string()).unwrap(), value);
}

#[test]
fn a_frame_with_a_reserved_key_is_read_and_can_be_stored() {
    let frame = format!(r#"{{"id": 1, "method": "m", "params": {{"metadata": {ODD}, "content": [{ODD}]}}}}"#);
    let mut decoder = Decoder::default();
    decoder.push(format!("{frame}\n").as_bytes());
    decoder.push_message(frame.replace(": ", "\n:\n").as_bytes());
    for _ in 0..2 {
        let Some(Frame::Call { params, .. }) = decoder.pop() else { panic!("not read as a call") };
        let stored = serde_json::to_string(&from_raw::<IncomingMessage>(&params).unwrap()).unwrap();
        let message: Value = serde_json::from_str(&stored).unwrap();
        assert_eq!([&message["metadata"], &message["content"][0]], [&renamed(); 2]);
    }
}

const TEXT: &str = r#"[$"\\:é😀a]{0,4}"#;

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        TEXT.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((TEXT, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn other_json_is_read_unchanged(value in any_json()) {
        prop_assert_eq!(read_json::<Value>(&value.to_string()).unwrap(), value);
    }
}
