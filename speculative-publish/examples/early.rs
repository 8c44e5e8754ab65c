//! The text of a call goes out in chunks while its arguments are still being written.

use speculative_publish::{Chunk, Delivery, End, Gate, PublishCall, Sent};

struct Wire(Vec<String>);

impl Gate for Wire {
    type Recipient = String;
    fn recipient(&mut self, server_id: &str, channel_id: &str) -> Option<String> {
        (server_id == "voice").then(|| channel_id.to_owned())
    }
    fn stream_id(&mut self, _: &String, call_id: &str) -> String {
        format!("spec_{call_id}")
    }
    fn chunk(&mut self, _: &String, chunk: Chunk<'_>) -> Sent {
        self.0.push(chunk.content.to_owned());
        Sent::Yes
    }
    fn end(&mut self, _: &String, _: &str, end: End<'_>) {
        self.0.push(format!("{end:?}"));
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut wire = Wire(Vec::new());
    let mut call = PublishCall::new("call1");
    call.push(r#"{"channelId":"room","serverId":"voice","content":"Hel"#, &mut wire);
    call.push(r#"lo"}"#, &mut wire);

    let args = call.finish(&mut wire)?;
    call.aim(&mut wire, &"room".to_owned(), true, &args.text.unwrap_or_default())?;
    assert_eq!(call.release(&mut wire)?, Some("spec_call1"));
    // The host publishes here, and learns the outcome.
    call.end(&mut wire, Delivery::Delivered);
    assert_eq!(wire.0, ["Hel", "lo", r#"Complete("Hello")"#]);
    println!("{:#?}", wire.0);
    Ok(())
}
