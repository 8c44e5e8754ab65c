//! What the operator is told about a model's limits.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::support::Folder;

/// The address of a chat endpoint that always says that it read `prompt_tokens`.
fn endpoint(prompt_tokens: u64) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let mut socket = BufReader::new(socket.unwrap());
            let head = socket.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last();
            socket.read_exact(&mut vec![0; length.unwrap()]).unwrap();
            let choice = json!({"delta": {"content": "Hello."}, "finish_reason": "stop"});
            let chunk = json!({"choices": [choice], "usage": {"prompt_tokens": prompt_tokens}});
            write!(socket.get_mut(), "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\ndata: {chunk}\n\n").unwrap();
        }
    });
    url
}

#[test]
fn a_server_that_reads_only_a_part_of_the_prompt_is_warned_of() {
    for (prompt_tokens, is_cut) in [(4096, true), (11_000, false), (0, false)] {
        let agent = json!({
            "provider": "openai-compatible", "model": "m", "baseUrl": endpoint(prompt_tokens),
            "systemPrompt": "word ".repeat(8000),
        });
        let run = Folder::new(json!({"name": "r", "agent": agent}).to_string()).run("hello\n", &[]);
        assert!(run.stdout.contains("Hello."), "{run:?}");
        assert_eq!(run.stderr.contains("OLLAMA_CONTEXT_LENGTH"), is_cut, "{run:?}");
    }
}

#[test]
fn a_check_says_where_thinking_cannot_be_turned_off() {
    for (model, stays_on) in [("claude-opus-5-6", true), ("claude-haiku-5-5", false)] {
        let recipe = json!({"name": "r", "agent": {"model": model, "thinking": {"enabled": false}}});
        let run = Folder::new(recipe.to_string()).start(&["check", "recipe.json"], &[]).finish();
        assert_eq!((run.code, run.stderr.contains("cannot turn thinking off")), (Some(0), stays_on), "{run:?}");
    }
}
