//! What a model's id says about it. Each route spells ids in its own way, such as `claude-opus-5-5`,
//! `anthropic.claude-opus-5-5` and `anthropic/claude-opus-5.5`.

/// Major and minor.
pub(super) type Version = (u32, u32);

/// The window of a model whose id says nothing.
const ASSUMED_WINDOW: u64 = 200_000;

/// Windows of models that are known by a part of their id. The first match counts.
const WINDOWS: [(&str, u64); 5] = [
    ("gpt-oss", 131_072),
    ("gemini", 1_048_576),
    ("deepseek-v4", 1_000_000),
    ("deepseek-chat", 131_072),
    ("deepseek-reasoner", 131_072),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ClaudeLine {
    Haiku,
    Sonnet,
    Opus,
    Fable,
    Mythos,
}

/// A model's id, in lower case.
pub(super) struct ModelId(String);

impl ModelId {
    pub fn new(id: &str) -> Self {
        Self(id.to_lowercase())
    }

    pub fn contains(&self, part: &str) -> bool {
        self.0.contains(part)
    }

    pub fn contains_any(&self, parts: &[&str]) -> bool {
        parts.iter().any(|part| self.contains(part))
    }

    /// Claude from version 4 on.
    pub fn claude(&self) -> Option<(ClaudeLine, Version)> {
        let (line, version) = self.0.split_once("claude-")?.1.split_once('-')?;
        let line = match line {
            "haiku" => ClaudeLine::Haiku,
            "sonnet" => ClaudeLine::Sonnet,
            "opus" => ClaudeLine::Opus,
            "fable" => ClaudeLine::Fable,
            "mythos" => ClaudeLine::Mythos,
            _ => return None,
        };
        Some((line, version_in(version, &['-', '.'])?))
    }

    pub fn gpt(&self) -> Option<Version> {
        version_in(self.without_vendor().strip_prefix("gpt-")?, &['.'])
    }

    /// A GPT, or a model of the `o` series.
    pub fn is_openai(&self) -> bool {
        let series = self.without_vendor().strip_prefix('o');
        self.gpt().is_some() || series.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    }

    /// From GPT 5.6 on, OpenAI finds a cached prefix only at a marker.
    pub fn is_gpt_with_markers(&self) -> bool {
        self.gpt() >= Some((5, 6))
    }

    /// The most tokens that it takes as its maker serves it.
    pub fn context_window(&self) -> u64 {
        if let Some((_, version)) = self.claude() {
            return if version >= (4, 6) { 1_000_000 } else { 200_000 };
        }
        match self.gpt() {
            Some(_) if self.contains_any(&["-chat", "gpt-4o", "gpt-4-turbo"]) => 128_000,
            Some((3, _)) => 16_385,
            Some((4, 1)) => 1_047_576,
            Some((4, _)) => 128_000,
            Some(version) if version < (5, 4) || self.contains_any(&["-mini", "-nano"]) => 272_000,
            Some(_) => 922_000,
            None => WINDOWS.iter().find(|(part, _)| self.contains(part)).map_or(ASSUMED_WINDOW, |(_, window)| *window),
        }
    }

    fn without_vendor(&self) -> &str {
        self.0.strip_prefix("openai/").unwrap_or(&self.0)
    }
}

/// The version with which `text` starts. A date that follows the major version is not a minor one.
fn version_in(text: &str, separators: &[char]) -> Option<Version> {
    let (major, rest) = leading_digits(text);
    let (minor, _) = leading_digits(rest.strip_prefix(separators).unwrap_or_default());
    Some((major.parse().ok()?, minor.parse().ok().filter(|minor| *minor < 100).unwrap_or(0)))
}

fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()))
}
