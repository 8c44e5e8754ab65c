//! An Anthropic endpoint that checks each request, and then calls a tool, speaks early or answers.

use std::io::{BufRead, BufReader, Read, Write};

use super::*;

pub fn serve(stream: TcpStream, shared: &Shared, random: fastrand::Rng) -> Option<()> {
    shared.lock().open_requests += 1;
    let served = respond(stream, shared, random);
    shared.lock().open_requests -= 1;
    served
}

fn respond(stream: TcpStream, shared: &Shared, mut random: fastrand::Rng) -> Option<()> {
    let mut request = BufReader::new(stream);
    let head = request.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let mut body = vec![0; head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last()?];
    request.read_exact(&mut body).ok()?;
    let history = serde_json::from_slice::<Value>(&body).unwrap()["messages"].as_array().unwrap().clone();
    let (channel, open) = unanswered(&history);
    let serial = shared.step(|seen| {
        seen.faults.extend(check(&history).err());
        seen.overlaps += usize::from(seen.open_requests > 1);
        if channel == DIRECT {
            seen.history.clone_from(&history);
        } else if history.iter().flat_map(blocks).flat_map(words).any(is_direct) {
            seen.faults.push(format!("a turn in {channel} was shown the direct channel"));
        }
        seen.steps
    });

    let call = |name, input: String| {
        let deltas = input.split_inclusive(' ').map(|part| json!({"type": "input_json_delta", "partial_json": part}));
        (json!({"type": "tool_use", "id": format!("call_{serial}"), "name": name, "input": {}}), deltas.collect())
    };
    let (block, deltas): (_, Vec<_>) = match random.u8(..4) {
        0 => call("mcpl--chat--work", format!(r#"{{"content":"job from-{channel} {serial}"}}"#)),
        1 => {
            let input = format!(
                r#"{{"channelId":"voice","serverId":"chat","content":"for-voice one moment from-{channel} {serial}"}}"#
            );
            call("channel_publish", input)
        }
        _ => {
            let text = format!("for-{channel} {} {serial}", open.join(" ").replace("ask-", "re-"));
            shared.lock().cited.extend(open);
            (json!({"type": "text", "text": ""}), vec![json!({"type": "text_delta", "text": text})])
        }
    };
    let stop = if block["type"] == "text" { "end_turn" } else { "tool_use" };
    let mut events = vec![
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 1}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
    ];
    events.extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": 0, "delta": delta})));
    events.push(json!({"type": "content_block_stop", "index": 0}));
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 1}}));
    events.push(json!({"type": "message_stop"}));

    let stream = request.get_mut();
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n").ok()?;
    events.iter().try_for_each(|event| {
        std::thread::sleep(Duration::from_micros(random.u64(..1000)));
        stream.write_all(format!("event: {}\ndata: {event}\n\n", event["type"].as_str()?).as_bytes()).ok()
    })
}

/// The block of each stored response, and the message that follows it.
pub fn responses(history: &[Value]) -> Vec<(&Value, &Value)> {
    let pairs = history.windows(2).filter(|pair| pair[0]["role"] == "assistant");
    pairs.map(|pair| (&pair[0]["content"][0], &pair[1])).collect()
}

pub fn cites(block: &Value, ask: &str) -> bool {
    words(block).any(|word| word.strip_prefix("re-") == ask.strip_prefix("ask-"))
}

/// Whether it is a question of the direct channel's, or cites one.
fn is_direct(word: &str) -> bool {
    word.split('-').nth(1) == Some(DIRECT) && (word.starts_with("ask-") || word.starts_with("re-"))
}

/// The channel of the latest question, and those of its questions that no stored response cites.
fn unanswered(history: &[Value]) -> (&str, Vec<String>) {
    let (mut channel, mut open) = ("", Vec::new());
    for word in history.iter().flat_map(blocks).flat_map(words) {
        if word.starts_with("ask-") {
            channel = &word[4..5];
            open.push(word.to_owned());
        } else if let Some(cited) = word.strip_prefix("re-") {
            open.retain(|ask| &ask[4..] != cited);
        }
    }
    open.retain(|ask| &ask[4..5] == channel);
    (channel, open)
}

/// What the provider insists on, and that no question is shown twice.
fn check(history: &[Value]) -> Result<(), String> {
    let ids = |message: &Value, key| blocks(message).iter().filter_map(|block| block.get(key)).cloned().collect();
    let (mut owed, mut shown) = (Vec::new(), HashSet::new());
    for (at, message) in history.iter().enumerate() {
        let results: Vec<Value> = ids(message, "tool_use_id");
        let is_valid = message["role"] == ["user", "assistant"][at % 2]
            && !blocks(message).is_empty()
            && blocks(message).iter().all(|block| block["text"].as_str().is_none_or(|text| !text.trim().is_empty()))
            && results == std::mem::replace(&mut owed, ids(message, "id"))
            && blocks(message)[..results.len()].iter().all(|block| block["type"] == "tool_result");
        let fresh = blocks(message).iter().filter(|block| words(block).next() != Some("turn-resumed"));
        if !is_valid || !fresh.flat_map(words).filter(|word| word.starts_with("ask-")).all(|ask| shown.insert(ask)) {
            return Err(format!("message {at} is invalid, or repeats a question: {message}"));
        }
    }
    if history.len() % 2 == 1 { Ok(()) } else { Err("a request does not end with the user".into()) }
}

fn blocks(message: &Value) -> &[Value] {
    message["content"].as_array().map_or(&[], Vec::as_slice)
}

fn words(block: &Value) -> impl Iterator<Item = &str> {
    let text = block["text"].as_str().unwrap_or_default();
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|word| !word.is_empty())
}
