//! A channel turns out to be inbound-only while it is being opened for speech.

use channel_registry::mcpl_proto::Capability;
use channel_registry::{Answer, Opening, Refusal, Registry, Step, Subscription, Use};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut registry = Registry::default();
    registry.connected("chat", Subscription::Manual);
    registry.set_grant("chat", Capability::ALL.into_iter().collect());
    registry.register("chat", [serde_json::from_str(r#"{"id": "c1", "label": "General"}"#)?]);

    // Speech opens a closed channel first.
    let general = registry.resolve_speech("#general", &[])?;
    assert!(matches!(registry.open_for_speech(&general, "ada")?, Opening::Decided(_)));
    let Step::Open(ticket, _params) = registry.next_step(&general) else { unreachable!() };

    // The answer declares it inbound-only, so the words do not follow.
    registry.finish(ticket, Answer::Result(serde_json::from_str(r#"{"channel": {"direction": "inbound"}}"#)?));
    let refusal = registry.permit(&general, Use::Publish).unwrap_err();
    assert_eq!(refusal, Refusal::InboundOnly(general));
    println!("{refusal}");
    Ok(())
}
