use speculative_publish::StreamIds;

#[test]
fn only_a_repeated_call_id_gets_a_suffix() {
    let mut ids = StreamIds::new();
    let issued = ["a", "b", "a", "a", "a-1", "a~1"].map(|call_id| ids.issue(call_id));
    assert_eq!(issued, ["spec_a", "spec_b", "spec_a~1", "spec_a~2", "spec_a-1", "spec_a~1~3"]);
}

#[test]
fn every_id_gets_a_suffix_once_memory_is_full() {
    let mut ids = StreamIds::new();
    assert!((0..65_536).all(|n| ids.issue(&n.to_string()) == format!("spec_{n}")));
    assert_eq!(["new", "new", "0"].map(|call_id| ids.issue(call_id)), ["spec_new~1", "spec_new~2", "spec_0~3"]);
}
