//! The operator's wake rules. They read only the message and their own counters, and know no clock.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use regex::{Captures, Regex, RegexBuilder};
use serde_json::Value;
use wildmatch::WildMatch;

use super::{Decision, Effect, Ground};
use crate::cause::Source;
use crate::content::text_of;
use crate::json::digest;
use crate::message::Message;

/// The longest that a debounced message waits, however busy its batch stays.
pub const LONGEST_DEBOUNCE: Duration = Duration::from_secs(300);
/// A server chooses the keys of rate limits, so beyond this many they are forgotten.
const MOST_BUCKETS: usize = 100_000;

/// The first rule that matches a message decides whether it wakes the agent.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// In the order in which they are tried.
    pub rules: Vec<Rule>,
    /// Whether a server's message that no rule matches is deferred.
    pub defers_by_default: bool,
}

/// What to do about some messages.
#[derive(Clone, Debug)]
pub struct Rule {
    /// What a [`Decision`](super::Decision) calls it.
    pub name: String,
    /// Which messages it is for.
    pub when: Conditions,
    /// Whether they wake the agent.
    pub behavior: Behavior,
}

/// All must hold. An empty list asks for nothing.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    /// Any of these. With none, the rule is for all that servers send.
    pub scopes: Vec<Scope>,
    /// The server's id, or the module's name.
    pub source: Option<Pattern>,
    /// The channel's id.
    pub channel: Option<Pattern>,
    /// At least one of these matches a tag.
    pub tags_any: Vec<Pattern>,
    /// Each of these matches a tag.
    pub tags_all: Vec<Pattern>,
    /// None of these matches a tag.
    pub tags_none: Vec<Pattern>,
    /// Any of these members of the metadata is set, and is not false, zero or empty.
    pub metadata_true: Vec<String>,
    /// A test of the text.
    pub filter: Option<Filter>,
}

/// Where a message came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A module.
    Operator,
    /// A server's `channels/incoming`.
    Channel,
    /// A server's `push/event`.
    Push,
}

/// When the messages that a rule matches wake the agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Behavior {
    /// Each one does.
    Always,
    /// None does.
    Defer,
    /// Wakes once the rule has matched nothing more for this long.
    Debounce(Duration),
    /// Wakes for a burst of `tokens`, and then once each `refill`. Each value of `key_by` has its own allowance.
    RateLimit {
        /// The size of a burst.
        tokens: u32,
        /// The time in which one more is earned.
        refill: Duration,
        /// `serverId`, `channelId`, `authorId`, or a member of the message's metadata.
        key_by: Option<String>,
    },
    /// Wakes for the last of each run of this many.
    Sample(u32),
}

/// A name in which `*` matches anything.
#[derive(Clone, Debug)]
pub struct Pattern(Result<String, WildMatch>);

/// A test of a message's text, which ignores case.
#[derive(Clone, Debug)]
pub struct Filter(Result<String, Regex>);

/// By the position of the rule.
#[derive(Default)]
pub(super) struct Counters {
    /// When each bucket will be full again.
    buckets: HashMap<(usize, [u8; 16]), Timestamp>,
    seen: HashMap<usize, u32>,
}

impl Pattern {
    /// A pattern, or without a `*` an exact name.
    pub fn new(pattern: &str) -> Self {
        Self(if pattern.contains('*') { Err(WildMatch::new(pattern)) } else { Ok(pattern.to_owned()) })
    }

    fn matches(&self, name: &str) -> bool {
        self.0.as_ref().map_or_else(|wild| wild.matches(name), |exact| exact == name)
    }
}

impl Filter {
    /// Looks for this text.
    pub fn text(text: &str) -> Self {
        Self(Ok(text.to_lowercase()))
    }

    /// Matching takes time linear in the text, so there is no look-around. The error says what is wrong.
    pub fn regex(pattern: &str) -> Result<Self, String> {
        let regex = RegexBuilder::new(&with_ascii_classes(pattern)).case_insensitive(true).build();
        // Only the last line says what is wrong. The others quote the pattern, which may be private.
        let cause = |error: regex::Error| error.to_string().rsplit("error: ").next().unwrap_or_default().to_owned();
        regex.map(|regex| Self(Err(regex))).map_err(cause)
    }
}

impl Rules {
    /// The decision, and how long a debounced message waits.
    pub(super) fn decide(&self, message: &Message, counters: &mut Counters) -> (Decision, Duration) {
        let text = LazyCell::new(|| text_of(&message.content));
        let lowercase = LazyCell::new(|| text.to_lowercase());
        let passes = |Filter(filter): &Filter| match filter {
            Ok(words) => lowercase.contains(words),
            Err(regex) => regex.is_match(&text),
        };
        let matches = |rule: &Rule| rule.when.hold_for(message) && rule.when.filter.as_ref().is_none_or(passes);
        let Some((at, rule)) = self.rules.iter().enumerate().find(|(_, rule)| matches(rule)) else {
            let effect = if self.defers_by_default { Effect::Deferred } else { Effect::Wakes };
            return (Decision { effect, by: Ground::Default }, Duration::ZERO);
        };
        let (name, mut wait) = (rule.name.clone(), Duration::ZERO);
        let decision = match &rule.behavior {
            Behavior::Defer => Decision::deferred(Ground::Rule(name)),
            Behavior::Debounce(quiet) => {
                wait = LONGEST_DEBOUNCE.min(*quiet);
                Decision { effect: Effect::Debounced, by: Ground::Rule(name) }
            }
            Behavior::RateLimit { tokens, refill, key_by }
                if !counters.take((at, key(message, key_by.as_deref())), *tokens, *refill, message.cause.timestamp) =>
            {
                Decision::deferred(Ground::RateLimit(name))
            }
            Behavior::Sample(every) if !counters.is_last_of(at, *every) => Decision::deferred(Ground::Sample(name)),
            _ => Decision { effect: Effect::Wakes, by: Ground::Rule(name) },
        };
        (decision, wait)
    }
}

impl Conditions {
    fn hold_for(&self, message: &Message) -> bool {
        let (scope, source) = origin(message);
        let is_tagged = |pattern: &Pattern| message.tags.iter().any(|tag| pattern.matches(tag));
        let is_true = |name: &String| member(message, name).is_some_and(is_truthy);
        self.channel.as_ref().is_none_or(|pattern| channel(message).is_some_and(|channel| pattern.matches(channel)))
            && (self.scopes.contains(&scope) || self.scopes.is_empty() && scope != Scope::Operator)
            && self.source.as_ref().is_none_or(|pattern| pattern.matches(source))
            && (self.tags_any.is_empty() || self.tags_any.iter().any(is_tagged))
            && self.tags_all.iter().all(is_tagged)
            && !self.tags_none.iter().any(is_tagged)
            && (self.metadata_true.is_empty() || self.metadata_true.iter().any(is_true))
    }
}

impl Counters {
    fn take(&mut self, bucket: (usize, [u8; 16]), tokens: u32, refill: Duration, now: Timestamp) -> bool {
        if self.buckets.len() >= MOST_BUCKETS {
            self.buckets.clear();
        }
        let full_at = self.buckets.entry(bucket).or_insert(now);
        let owed = Duration::try_from(now.duration_until(*full_at)).unwrap_or_default().saturating_add(refill);
        let has_token = owed <= refill.saturating_mul(tokens);
        if has_token {
            *full_at = now.checked_add(owed).unwrap_or(Timestamp::MAX);
        }
        has_token
    }

    fn is_last_of(&mut self, rule: usize, every: u32) -> bool {
        let seen = self.seen.entry(rule).or_default();
        *seen = (*seen + 1) % every.max(1);
        *seen == 0
    }
}

/// As in JavaScript, whose patterns recipes hold. To Unicode, a name amid Chinese text would have no word boundary.
fn with_ascii_classes(pattern: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(-?)\\(b\{[a-z-]+\}|.)").expect("a valid pattern"));
    let in_ascii = |escape: &Captures<'_>| {
        // In `[+-\d]`, the hyphen must not make a range that ends at the new bracket.
        let hyphen = regex::escape(&escape[1]);
        match &escape[2] {
            "d" => hyphen + "[0-9]",
            "D" => hyphen + "[^0-9]",
            "w" => hyphen + "[0-9A-Za-z_]",
            "W" => hyphen + "[^0-9A-Za-z_]",
            boundary if boundary.starts_with(['b', 'B']) => format!(r"{hyphen}(?-u:\{boundary})"),
            _ => escape[0].to_owned(),
        }
    };
    ESCAPE.replace_all(pattern, in_ascii).into_owned()
}

fn origin(message: &Message) -> (Scope, &str) {
    match &message.cause.source {
        Source::Channel { server } => (Scope::Channel, server),
        Source::Push { server, .. } => (Scope::Push, server),
        Source::Module { name } => (Scope::Operator, name),
        Source::Host => (Scope::Operator, ""),
    }
}

fn channel(message: &Message) -> Option<&str> {
    message.cause.reply_to.as_ref().map(|to| &*to.channel.channel)
}

fn member<'a>(message: &'a Message, name: &str) -> Option<&'a Value> {
    message.metadata.as_ref()?.get(name)
}

fn key(message: &Message, key_by: Option<&str>) -> [u8; 16] {
    let server = origin(message).1;
    match (key_by, channel(message), &message.author) {
        (None, ..) => [0; 16],
        (Some("serverId"), ..) => digest(&server),
        (Some("channelId"), Some(channel), _) => digest(&(server, channel)),
        (Some("authorId"), _, Some(author)) => digest(&(server, &author.id)),
        (Some(name), ..) => digest(&member(message, name)),
    }
}

fn is_truthy(value: &Value) -> bool {
    !(value.is_null() || value == false || value == "" || value.as_f64() == Some(0.0))
}
