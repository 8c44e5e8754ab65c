//! Choosing tools by name.

use wildmatch::WildMatch;

/// Tool name patterns, in which `*` matches anything. Denial wins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolFilter {
    /// `None` allows every tool; an empty list allows none.
    pub allow: Option<Vec<String>>,
    /// Tools that are refused even if allowed.
    pub deny: Vec<String>,
}

impl ToolFilter {
    /// Whether the tool passes.
    pub fn allows(&self, tool: &str) -> bool {
        self.allow.as_ref().is_none_or(|allow| any_matches(allow, tool)) && !any_matches(&self.deny, tool)
    }
}

pub(crate) fn any_matches(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern).matches(name))
}
