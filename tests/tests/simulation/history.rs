//! Judges what an agent was told against what the servers saw.

use std::collections::VecDeque;

use agent_core::model::{Block, Entry, Part};
use system_tests::Request;

use crate::wire::{Outcome, Post, Wire};
use crate::writer::words_in;

const CLOSINGS: [&str; 3] = ["[delivered]", "[inference-failed]", "[turn-interrupted]"];

pub fn judge(request: &Request, accepted: &[String], wires: &[Wire]) {
    let told = request.told();
    for words in accepted {
        assert_eq!(told.lines().filter(|line| line == words).count(), 1, "{words} must be read once in:\n{told}");
    }
    let post_of = |word: &str| {
        let posts = wires.iter().flat_map(|wire| wire.posts.iter().map(|post| (wire.name, post)));
        let mut posts = posts.filter(|(_, post)| post.text.contains(word));
        let post: Option<(&str, &Post)> = posts.next();
        assert!(posts.next().is_none(), "{word} was posted twice");
        post
    };
    let outcome_of = |word: &str| post_of(word).map_or(Outcome::Failed, |(_, post)| post.outcome);

    let (mut plain, mut calls, mut all) = (Vec::new(), VecDeque::new(), Vec::new());
    for entry in &request.entries {
        match entry {
            Entry::Assistant(blocks) => {
                for block in blocks {
                    match block {
                        Block::Text(text) => plain.extend(words_in(text).inspect(|&word| all.push(word))),
                        Block::Call { arguments, .. } => {
                            calls.push_back(words_in(arguments.get()).next().inspect(|&word| all.push(word)))
                        }
                        Block::Reasoning(_) => {}
                    }
                }
            }
            Entry::ToolResult { content, is_error, .. } => {
                let (Some(word), result) = (calls.pop_front().flatten(), text_of(content)) else { continue };
                match (is_error, result.contains("unknown")) {
                    (false, _) => assert_eq!(outcome_of(word), Outcome::Delivered, "{word}: {result}"),
                    (true, false) => assert_eq!(outcome_of(word), Outcome::Failed, "{word}: {result}"),
                    (true, true) => {}
                }
            }
            Entry::User(content) => {
                let notice = text_of(content);
                if notice.contains("did not post")
                    || notice.starts_with("[speech-not-posted]")
                    || notice.starts_with("[send-undeliverable]")
                {
                    words_in(notice).for_each(|word| assert_eq!(outcome_of(word), Outcome::Failed, "{notice}"));
                }
                if CLOSINGS.iter().any(|tag| notice.starts_with(tag)) && !notice.contains("Go on, and") {
                    judge_receipt(notice, plain.drain(..).filter_map(post_of).collect());
                }
            }
        }
    }
    for post in wires.iter().flat_map(|wire| &wire.posts) {
        let is_mine = |word: &&str| all.first().is_some_and(|mine| mine[..4] == word[..4]);
        words_in(&post.text).filter(is_mine).for_each(|word| {
            assert!(all.contains(&word), "{word} was posted, and is not in its agent's history");
            post_of(word);
        });
    }
}

/// Every channel that a receipt names took one of the texts written since the last receipt.
fn judge_receipt(receipt: &str, posts: Vec<(&str, &Post)>) {
    let Some((_, named)) = receipt.split_once("Posted to ") else { return };
    for name in named.split(". ").next().unwrap().trim_end_matches('.').split(", ") {
        let is_it = |(server, post): &(&str, &Post)| {
            let id = name.rsplit('(').next().unwrap().trim_end_matches(')');
            post.outcome == Outcome::Delivered && (id == post.channel || id == format!("{server}:{}", post.channel))
        };
        assert!(posts.iter().any(is_it), "nothing was delivered to {name}: {receipt}");
    }
}

fn text_of(content: &[Part]) -> &str {
    match content.first() {
        Some(Part::Text(text)) => text,
        _ => "",
    }
}
