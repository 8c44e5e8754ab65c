//! Judges one connection's early speech.

use std::collections::HashMap;

use serde_json::Value;

use crate::places::Place;
use crate::wire::{Outcome, Post};
use crate::words::words_in;

#[derive(Default)]
pub struct Streams(HashMap<String, Stream>);

struct Stream {
    place: Place,
    text: String,
    chunks: u64,
    /// A position among the server's posts.
    post: Option<usize>,
    has_ended: bool,
}

impl Streams {
    pub fn streamed(&mut self, place: Place, params: &Value) {
        assert!(place.takes_early_speech(), "{place} takes no early speech");
        let fresh = Stream { place, text: String::new(), chunks: 0, post: None, has_ended: false };
        let stream = self.0.entry(params["streamId"].as_str().unwrap().into()).or_insert(fresh);
        assert!(!stream.has_ended && stream.post.is_none(), "a chunk came after its stream was settled");
        assert!(params["seq"] == stream.chunks && stream.place == place && params["content"] != "");
        stream.chunks += 1;
        stream.text += params["content"].as_str().unwrap();
    }

    pub fn published(&mut self, id: &str, post: &Post, position: usize) {
        let stream = self.0.get_mut(id).expect("a publish names a stream with no chunks");
        assert!(!stream.has_ended && stream.post.replace(position).is_none(), "{id} is settled already");
        assert!(stream.place == post.place && stream.text == post.text, "{id} is not what was published");
    }

    pub fn has_gone_elsewhere(&self, post: &Post) -> bool {
        self.0.values().any(|stream| stream.place != post.place && words_in(&stream.text).next() == post.word)
    }

    pub fn ended(&mut self, params: &Value, posts: &[Post]) {
        let stream = self.0.get_mut(params["streamId"].as_str().unwrap()).expect("an end with no chunks");
        assert!(!std::mem::replace(&mut stream.has_ended, true), "a stream ended twice");
        let outcome = stream.post.map_or(Outcome::Failed, |at| posts[at].outcome);
        if params["cancelled"] == true {
            assert!(outcome == Outcome::Failed && params["content"] == "", "cancelled, though {outcome:?}");
        } else {
            assert!(outcome == Outcome::Delivered && params["content"] == stream.text, "completed, though {outcome:?}");
        }
    }
}
