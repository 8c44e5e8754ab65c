//! Reads a server's manifest and a frame, and judges the call against the operator's policy.

use mcpl_proto::{Capability, Decoder, Frame, Manifest, Policy, PushEvent, from_raw};
use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sets = json!({"alarms": {"uses": ["pushEvents"]}, "adverts": {"uses": ["pushEvents"]}});
    let manifest = Manifest::new(json!({"version": "0.5", "pushEvents": true, "featureSets": sets}), false);
    let grant = Policy { disabled_feature_sets: vec!["adverts".into()], ..Policy::default() }.grant(&manifest);

    let mut decoder = Decoder::default();
    decoder.push(br#"{"id": 1, "method": "push/event", "params": {"featureSet": "adverts"}}"#);
    decoder.end_line();
    let Some(Frame::Call { params, .. }) = decoder.pop() else { return Err("not a call".into()) };
    let event: PushEvent = from_raw(&params).ok_or("not an object")?;

    let refusal = grant.admit_feature(&event.feature_set, Capability::PushEvents).unwrap_err();
    println!("{refusal}");
    Ok(())
}
