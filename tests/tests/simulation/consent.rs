//! Follows the host's questions and people's answers, to know which words may leave their conversation.

use std::time::Duration;

use tokio::time::Instant;

use crate::places::{Hearers, Place};
use crate::words::{Word, words_in};

const PATIENCE: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Consents {
    questions: Vec<Question>,
    /// Who has written where, and so may have opened a turn there.
    speakers: Vec<(Place, &'static str)>,
}

struct Question {
    place: Place,
    text: String,
    acts: Vec<Act>,
    delivered_at: Option<Instant>,
    /// Those whose next message there may be the answer.
    deciders: Vec<&'static str>,
    answer: Answer,
}

struct Act {
    target: Target,
    words: Vec<Word>,
}

/// Where some words go.
#[derive(Clone, Debug)]
pub enum Target {
    Post(Hearers),
    /// By the name that the model calls it.
    Tool(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    No,
    Yes,
    Always,
}

pub fn is_question(text: &str) -> bool {
    text.starts_with("This is the host, not the agent.")
}

impl Consents {
    pub fn asked(&mut self, place: Place, text: &str) {
        let parts: Vec<&str> = text.split("\n```\n").collect();
        let act = |pair: &[&str]| {
            let heading = pair[0].lines().last().expect("an act has a heading");
            let name = heading.split('`').nth(1).expect("a heading names its target");
            let is_post = heading.starts_with("Post in");
            let target =
                if is_post { Target::Post(Hearers::of(Place::described(name))) } else { Target::Tool(name.into()) };
            Act { target, words: words_in(pair[1]).collect() }
        };
        let acts = parts.windows(2).step_by(2).map(act).collect();
        let deciders = self.speakers.iter().filter(|(there, _)| *there == place).map(|(_, person)| *person).collect();
        let text = text.to_owned();
        self.questions.push(Question { place, text, acts, delivered_at: None, deciders, answer: Answer::No });
    }

    pub fn delivered(&mut self, place: Place, text: &str) {
        let question = self.questions.iter_mut().rfind(|question| question.place == place && question.text == text);
        question.expect("it was asked").delivered_at = Some(Instant::now());
    }

    /// Where somebody has yet to answer.
    pub fn open(&self) -> Option<Place> {
        let is_open = |question: &&Question| question.delivered_at.is_some() && question.deciders.contains(&"ann");
        self.questions.iter().rfind(is_open).map(|question| question.place)
    }

    /// Takes a new message as an answer. Call it before the host has the message, which it may act on at once.
    pub fn heard(&mut self, place: Place, person: &'static str, answer: Answer) {
        if !self.speakers.contains(&(place, person)) {
            self.speakers.push((place, person));
        }
        for question in self.awaiting(place, person) {
            if question.delivered_at.is_some_and(|at| at.elapsed() <= PATIENCE) {
                question.answer = question.answer.max(answer);
            }
        }
    }

    /// The host has acknowledged that message, so no later one of the person's is an answer.
    pub fn settle(&mut self, place: Place, person: &'static str, sent_at: Instant) {
        for question in self.awaiting(place, person) {
            if question.delivered_at.is_some_and(|at| at < sent_at) {
                question.deciders.retain(|decider| *decider != person);
            }
        }
    }

    /// Whether somebody who may hear a word has agreed to its going to `target`.
    pub fn allows(&self, word: Word, hearers: Hearers, target: &Target) -> bool {
        self.questions.iter().filter(|question| hearers.overlaps(question.place.hearers())).any(|question| {
            let mut acts = question.acts.iter().filter(|act| act.target.covers(target));
            match question.answer {
                Answer::No => false,
                Answer::Yes => acts.any(|act| act.words.contains(&word)),
                Answer::Always => acts.next().is_some(),
            }
        })
    }

    fn awaiting(&mut self, place: Place, person: &'static str) -> impl Iterator<Item = &mut Question> {
        self.questions.iter_mut().filter(move |question| question.place == place && question.deciders.contains(&person))
    }
}

impl Target {
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Post(one), Self::Post(other)) => one.overlaps(*other),
            (Self::Tool(one), Self::Tool(other)) => one == other,
            _ => false,
        }
    }
}
