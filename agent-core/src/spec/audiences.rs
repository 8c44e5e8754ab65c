//! The operator's own word on who may hear what.

use channel_registry::ChannelRef;

use super::Pattern;
use crate::types::Audience;

/// Puts channels, servers' events and the operator in audiences, whatever their servers say of them.
///
/// A pattern matches a channel's id, `server:id`, a server's id (for its events that name no channel) or `operator`.
/// Where several match, the one with the most characters besides `*` wins, and on a tie a private audience.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Audiences(Vec<Assignment>);

#[derive(Clone, Debug, PartialEq)]
struct Assignment {
    audience: Audience,
    pattern: Pattern,
    exactness: usize,
}

impl Audiences {
    /// Puts what `pattern` matches in the audience called `name`. Every name but `shared` is a private one.
    pub fn add(&mut self, name: &str, pattern: &str) {
        let exactness = pattern.chars().filter(|&character| character != '*').count();
        self.0.push(Assignment { audience: Audience::named(name), pattern: Pattern::new(pattern), exactness });
    }

    pub(crate) fn of_channel(&self, id: &ChannelRef) -> Option<Audience> {
        if self.0.is_empty() { None } else { self.best(&[&id.channel, &id.to_string()]) }
    }

    pub(crate) fn of_server(&self, server: &str) -> Option<Audience> {
        self.best(&[server])
    }

    pub(crate) fn of_operator(&self) -> Audience {
        self.best(&["operator"]).unwrap_or_default()
    }

    fn best(&self, names: &[&str]) -> Option<Audience> {
        let matching = self.0.iter().filter(|assignment| names.iter().any(|name| assignment.pattern.matches(name)));
        let best = matching.max_by_key(|assignment| (assignment.exactness, &assignment.audience));
        best.map(|assignment| assignment.audience.clone())
    }
}
