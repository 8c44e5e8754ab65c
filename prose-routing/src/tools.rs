//! The tools that routing answers: JSON in, text out.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::notice::{count, reason};
use crate::{Lock, Mode, Routing, Settings, Target, defang};

const MAX_WAKE_SECONDS: f64 = 3600.0;

/// A tool that routing answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// Lists, reads, resends and dismisses drafts.
    Drafts,
    /// Explains the prefixes.
    ProseHelp,
    /// Shows or moves the lock.
    ProseLocus,
    /// Ends the turn in silence.
    SkipReply,
    /// Takes a private note.
    Think,
}

/// What a tool answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The text for the model, already escaped.
    pub text: String,
    /// Whether the call was refused, or did not do all that it asked.
    pub is_error: bool,
    /// Whether the turn ends with this round.
    pub ends_turn: bool,
}

impl Tool {
    /// The tools that mean something under these settings.
    pub fn offered(settings: &Settings) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|tool| match tool {
            Self::Drafts => settings.mode != Mode::Disabled,
            Self::ProseHelp => settings.mode.has_prefixes(),
            Self::ProseLocus => settings.mode_in_force() == Mode::Locked,
            Self::SkipReply => settings.can_skip,
            Self::Think => true,
        })
    }

    /// The tool that the model calls by this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    /// The name that the model calls it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Drafts => "drafts",
            Self::ProseHelp => "prose_help",
            Self::ProseLocus => "prose_locus",
            Self::SkipReply => "skip_reply",
            Self::Think => "think",
        }
    }

    /// What the model is told that it does.
    pub fn description(self) -> &'static str {
        match self {
            Self::Drafts => {
                "List, read, resend or dismiss your drafts: plain speech that the host kept and did not post. \
                 A resend goes in order and stops at the first draft that is not delivered."
            }
            Self::ProseHelp => "Explain the prefixes that send your plain speech to a channel.",
            Self::ProseLocus => "Show where your plain speech is locked to, or move it, from your next response on.",
            Self::SkipReply => "End your turn without replying. Text in the same response stays private.",
            Self::Think => "Think privately. The content is posted nowhere.",
        }
    }

    /// The JSON Schema of its arguments.
    pub fn schema(self) -> Value {
        let (properties, required) = match self {
            Self::Drafts => (
                json!({
                    "action": {"type": "string", "enum": ["list", "read", "resend", "dismiss"]},
                    "draftIds": {"type": "array", "items": {"type": "string"}, "maxItems": crate::drafts_tool::MAX_IDS},
                    "destination": {"type": "string", "description": "The channel to resend to."},
                    "confirmDuplicate": {"type": "boolean", "description": "Resend even if it may have been posted."},
                    "offset": {"type": "integer", "minimum": 0, "description": "How many drafts the list skips."},
                }),
                json!(["action"]),
            ),
            Self::ProseHelp => (json!({}), json!([])),
            Self::ProseLocus => {
                (json!({"to": {"type": "string", "description": "A channel, or \"drafts\"."}}), json!([]))
            }
            Self::SkipReply => (
                json!({
                    "reason": {"type": "string"},
                    "wake_in_seconds": {
                        "type": "number",
                        "description": "Wake after 1 to 3600 seconds, unless something else wakes you first.",
                    },
                }),
                json!([]),
            ),
            Self::Think => (json!({"content": {"type": "string"}}), json!(["content"])),
        };
        json!({"type": "object", "properties": properties, "required": required})
    }

    const ALL: [Self; 5] = [Self::Drafts, Self::ProseHelp, Self::ProseLocus, Self::SkipReply, Self::Think];
}

impl<D: Clone + Eq> Routing<'_, D> {
    /// Starts a call. Run the steps, since a resend posts, then take the [`tool_result`](Self::tool_result).
    pub fn call_tool(&mut self, tool: Tool, arguments: &Value) {
        let is_offered = Tool::offered(&self.turn.settings).any(|offered| offered == tool);
        let answer = match tool {
            _ if !is_offered => Err(format!("{} is not available to you.", tool.name())),
            Tool::Drafts => parse(arguments).and_then(|arguments| self.drafts_tool(arguments)),
            Tool::ProseHelp => Ok(help(self.turn.mode())),
            Tool::ProseLocus => parse(arguments).and_then(|arguments| self.prose_locus(arguments)),
            Tool::SkipReply => parse(arguments).and_then(|arguments| self.skip_reply(arguments)),
            Tool::Think => parse(arguments).map(|Think { _content }| "Noted.".to_owned()),
        };
        let (is_error, ends_turn) = (answer.is_err(), tool == Tool::SkipReply && answer.is_ok());
        self.turn.tool_result = Some(ToolResult { text: answer.unwrap_or_else(|why| why), is_error, ends_turn });
    }

    /// The answer to the last [`call_tool`](Self::call_tool). Commit before the model sees it.
    pub fn tool_result(&mut self) -> ToolResult {
        let unfinished = || ToolResult { text: "The call was cut short.".to_owned(), is_error: true, ends_turn: false };
        let result = self.turn.tool_result.take().unwrap_or_else(unfinished);
        let result = self.turn.resend.take().map_or(result, |resend| resend.result());
        ToolResult { text: defang(&result.text).into_owned(), ..result }
    }

    fn prose_locus(&mut self, ProseLocus { to }: ProseLocus) -> Result<String, String> {
        if let Some(to) = to {
            self.turn.lock = match (to != "drafts").then(|| self.resolve(&to)) {
                None => None,
                Some(Target::Found(channel)) => Some(channel),
                Some(Target::InboundOnly(why) | Target::NoMatch(why)) => {
                    return Err(format!("Nothing moved: {} {}", reason(&why), self.where_speech_goes()));
                }
            };
            self.router.lock = Some(self.turn.lock.clone().map_or(Lock::Drafts, Lock::To));
        }
        self.learn();
        Ok(self.where_speech_goes())
    }

    fn skip_reply(&mut self, SkipReply { wake_in_seconds }: SkipReply) -> Result<String, String> {
        let seconds = wake_in_seconds.map(|seconds| {
            let seconds = seconds.as_f64().filter(|seconds| *seconds >= 1.0);
            seconds.ok_or("wake_in_seconds must be a number, 1 or more. The turn goes on.")
        });
        self.turn.wake_in_seconds = seconds.transpose()?.map(|seconds| seconds.min(MAX_WAKE_SECONDS) as u64);
        self.turn.is_skipped = true;
        Ok(match self.turn.wake_in_seconds {
            Some(seconds) => format!("Skipped. You wake in {}, or sooner if woken.", count(seconds, "second")),
            None => "Skipped.".to_owned(),
        })
    }
}

#[derive(Deserialize)]
struct ProseLocus {
    to: Option<String>,
}

#[derive(Deserialize)]
struct SkipReply {
    wake_in_seconds: Option<Value>,
}

#[derive(Deserialize)]
struct Think {
    #[serde(rename = "content")]
    _content: String,
}

fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, String> {
    T::deserialize(arguments).map_err(|error| format!("Bad arguments: {}", reason(&error.to_string())))
}

fn help(mode: Mode) -> String {
    let (arrows, unprefixed) = match mode {
        Mode::Explicit => (
            ">>",
            "Text with no prefix goes to the last target that resolved in this turn; with none, it bounces. \
             A name that matches no channel, or several, bounces and leaves that destination. \
             An inbound-only target bounces and clears it.",
        ),
        _ => (
            ">>>",
            "Text with no prefix goes to the last good target in this turn, else to the turn's channel. \
             After an envelope that was not delivered, it is held as drafts until another target resolves. \
             After skip_reply, it is private until then.",
        ),
    };
    format!(
        "Start a line with {arrows}target to post what follows, up to the next such line. \
         A target is a #label, a channel id or an @name, with no spaces. With no text, it only sets the destination.\n\
         {unprefixed}\n\
         {arrows}skip_reply keeps what follows private.\n\
         {arrows}target ! asks for another turn after this one.\n\
         Words that bounce become a draft. {{{{unsent}}}} after a target stands for the latest, \
         and after skip_reply dismisses it."
    )
}
