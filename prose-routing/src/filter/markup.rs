//! Recognises the opening of something that is not for people.

use super::skip::{Nesting, Skip};
use crate::escape::TAGS;

/// How a block opens, and the ways in which it can close. One that has no closer runs to the end of the response.
/// An opener comes before any shorter one that it starts with.
const BLOCKS: &[(&str, &[&str])] = &[
    // Reasoning.
    ("<think>", &["</think>"]),
    ("<thinking>", &["</thinking>"]),
    ("<thought>", &["</thought>"]),
    ("<reasoning>", &["</reasoning>"]),
    ("<seed:think>", &["</seed:think>"]),
    ("[THINK]", &["[/THINK]"]),                        // Mistral
    ("◁think▷", &["◁/think▷"]),                        // Kimi
    ("<|channel>thought", &["<channel|>"]),            // Gemma
    ("<|START_THINKING|>", &["<|END_THINKING|>"]),     // Command
    ("<|channel|>analysis", &["<|end|>", "<|call|>"]), // gpt-oss
    // Tool calls, and the results that a model makes up for them.
    ("<tool_call>", &["</tool_call>"]), // Hermes, Qwen, GLM
    ("<tool_calls>", &["</tool_calls>"]),
    ("<tool_response>", &["</tool_response>"]),
    ("<function_calls>", &["</function_calls>"]),
    ("<seed:tool_call>", &["</seed:tool_call>"]),
    ("<minimax:tool_call>", &["</minimax:tool_call>"]),
    ("<function=", &["</function>"]),                  // Llama, Qwen Coder
    ("<|python_tag|>", &["<|eom_id|>", "<|eot_id|>"]), // Llama
    ("<|python_start|>", &["<|python_end|>"]),         // Llama
    ("[TOOL_CALLS]", &[]),                             // Mistral
    ("<TOOLCALL>", &["</TOOLCALL>"]),                  // Nemotron
    ("<|tool_call>", &["<tool_call|>"]),               // Gemma
    ("<|tool_call|>", &["<|/tool_call|>"]),            // Granite, Phi
    ("<|tool_call_start|>", &["<|tool_call_end|>"]),   // LFM
    ("<|tool_calls_section_begin|>", &["<|tool_calls_section_end|>"]), // Kimi
    ("<|START_ACTION|>", &["<|END_ACTION|>"]),         // Command
    ("<｜tool▁calls▁begin｜>", &["<｜tool▁calls▁end｜>"]), // DeepSeek
    ("<｜DSML｜function_calls>", &["</｜DSML｜function_calls>"]), // DeepSeek
    ("<｜DSML｜tool_calls>", &["</｜DSML｜tool_calls>"]), // DeepSeek
    ("<|channel|>commentary to=", &["<|call|>"]),      // gpt-oss
    ("<|start|>assistant to=", &["<|call|>"]),         // gpt-oss
];

/// What a chat template puts around speech. A block's closer that comes alone goes too.
const TOKENS: &[&str] = &[
    "<|start|>assistant",
    "<|channel|>final<|message|>",
    "<|channel|>commentary<|message|>",
    "<|return|>",
    "<|START_RESPONSE|>",
    "<|END_RESPONSE|>",
    "<|im_end|>",
];

/// The host writes these only with fields, as in `[message from="ann"]`, so `[event] Party at five` is speech.
const HEADER_TAGS: &[&str] = &["context", "event", "message"];
/// The one notice whose tag is not written as [`TAGS`] has it.
const INVITATION_TAG: &str = "Channel invitation";

/// The most characters in a name or a run of spaces within an opening. It bounds what is held back.
const LONGEST_RUN: usize = 64;

pub struct Markup {
    /// Of the opening, in bytes.
    pub length: usize,
    /// What goes with it.
    pub skip: Skip,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Miss {
    Ordinary,
    /// The text ends in what may become an opening.
    NeedsMore,
}

/// Reads one kind of opening, and says what goes with it.
type Form = fn(&mut Reader) -> Result<Skip, Miss>;

/// The markup that `text` starts with. `is_complete` says that no text will follow.
pub fn recognise(text: &str, is_line_start: bool, is_complete: bool) -> Result<Markup, Miss> {
    let mut reader = Reader { rest: text, is_complete };
    let forms: &[Form] = if is_line_start { &[tag, notice, header, json_call, no_reply] } else { &[tag] };
    let skip = reader.first_of(forms, |reader, form| form(reader))?;
    Ok(Markup { length: text.len() - reader.rest.len(), skip })
}

fn tag(reader: &mut Reader) -> Result<Skip, Miss> {
    // Spares nearly every character a search of the tables.
    if !reader.rest.starts_with(['<', '[', '◁']) {
        return Err(Miss::Ordinary);
    }
    let blocks = BLOCKS.iter().map(|&(opener, closers)| (opener, Skip::Through(closers)));
    let closers = BLOCKS.iter().flat_map(|(_, closers)| *closers);
    let lone = TOKENS.iter().chain(closers).map(|&token| (token, Skip::Nothing));
    reader.first_of(blocks.chain(lone), |reader, (opener, skip)| reader.literal(opener).map(|()| skip))
}

/// `[delivered] Posted to #general.` The space tells it from a link such as `[history](https://…)`.
fn notice(reader: &mut Reader) -> Result<Skip, Miss> {
    reader.literal("[")?;
    let tags = TAGS.iter().filter(|tag| !HEADER_TAGS.contains(tag)).chain([&INVITATION_TAG]);
    reader.first_of(tags, |reader, tag| {
        reader.literal(tag)?;
        reader.literal("]")
    })?;
    reader.ends_or_has(char::is_whitespace)?;
    Ok(Skip::Through(&["\n"]))
}

/// `[message from="ann" in="#general"]`, or `[message "ann" "#general" 7]`. What follows it is the model's own reply, and stays.
fn header(reader: &mut Reader) -> Result<Skip, Miss> {
    reader.literal("[")?;
    reader.first_of(HEADER_TAGS, |reader, tag| reader.literal(tag))?;
    reader.literal(" ")?;
    let is_short = reader.rest.starts_with('"');
    if !is_short {
        reader.run_of(|c| c.is_ascii_alphabetic())?;
        reader.literal("=")?;
    }
    Ok(Skip::Header(Nesting::OUTERMOST))
}

/// `{"name": "search", "parameters": {…}}`, which Llama and Qwen write with no tag around it.
fn json_call(reader: &mut Reader) -> Result<Skip, Miss> {
    reader.literal("{")?;
    for part in ["\"name\"", ":", "\""] {
        reader.run_of(char::is_whitespace)?;
        reader.literal(part)?;
    }
    reader.run_of(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.'))?;
    reader.literal("\",")?;
    reader.run_of(char::is_whitespace)?;
    reader.first_of(["\"parameters\"", "\"arguments\""], Reader::literal)?;
    Ok(Skip::Json(Nesting::OUTERMOST))
}

fn no_reply(reader: &mut Reader) -> Result<Skip, Miss> {
    reader.literal("NO_REPLY")?;
    reader.run_of(|c| matches!(c, '.' | ' ' | '\t' | '\r'))?;
    reader.ends_or_has(|c| c == '\n')?;
    Ok(Skip::Nothing)
}

/// Reads the start of a text that may not be whole yet.
#[derive(Clone, Copy)]
struct Reader<'a> {
    rest: &'a str,
    is_complete: bool,
}

impl Reader<'_> {
    /// Reads the first choice that fits. One that needs more text holds up the later ones, so that the choice does not
    /// depend on where the text was split.
    fn first_of<C, T>(
        &mut self,
        choices: impl IntoIterator<Item = C>,
        read: impl Fn(&mut Self, C) -> Result<T, Miss>,
    ) -> Result<T, Miss> {
        let start = *self;
        for choice in choices {
            match read(self, choice) {
                Err(Miss::Ordinary) => *self = start,
                result => return result,
            }
        }
        Err(Miss::Ordinary)
    }

    fn literal(&mut self, expected: &str) -> Result<(), Miss> {
        match self.rest.strip_prefix(expected) {
            Some(rest) => self.rest = rest,
            None if !self.is_complete && expected.starts_with(self.rest) => return Err(Miss::NeedsMore),
            None => return Err(Miss::Ordinary),
        }
        Ok(())
    }

    /// Reads any number of such characters, up to [`LONGEST_RUN`].
    fn run_of(&mut self, belongs: fn(char) -> bool) -> Result<(), Miss> {
        for _ in 0..=LONGEST_RUN {
            match self.peek()? {
                Some(next) if belongs(next) => self.rest = &self.rest[next.len_utf8()..],
                _ => return Ok(()),
            }
        }
        Err(Miss::Ordinary)
    }

    /// Checks what comes next, without reading it.
    fn ends_or_has(&self, is_wanted: fn(char) -> bool) -> Result<(), Miss> {
        if self.peek()?.is_none_or(is_wanted) { Ok(()) } else { Err(Miss::Ordinary) }
    }

    fn peek(&self) -> Result<Option<char>, Miss> {
        if self.rest.is_empty() && !self.is_complete { Err(Miss::NeedsMore) } else { Ok(self.rest.chars().next()) }
    }
}
