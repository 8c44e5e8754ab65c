//! The reserved `chat:` tags that the host acts on.

/// A tag whose meaning MCPL fixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tag {
    /// It is meant for the agent.
    Addressed,
    /// It is overheard.
    Ambient,
    /// It is a direct message.
    Dm,
    /// Only those in its channel may see it.
    Private,
    /// The chat network itself wrote it.
    System,
    /// A person wrote it.
    FromHuman,
    /// A bot wrote it.
    FromBot,
    /// Another agent wrote it.
    FromAgent,
    /// The agent wrote it.
    FromSelf,
    /// Somebody reacted to a message.
    Reaction,
    /// Somebody took a reaction back.
    ReactionRemoved,
    /// A message was edited.
    Edited,
    /// A message was deleted.
    Deleted,
}

impl Tag {
    /// The tag as it is written on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Addressed => "chat:addressed",
            Self::Ambient => "chat:ambient",
            Self::Dm => "chat:dm",
            Self::Private => "chat:private",
            Self::System => "chat:system",
            Self::FromHuman => "chat:from-human",
            Self::FromBot => "chat:from-bot",
            Self::FromAgent => "chat:from-agent",
            Self::FromSelf => "chat:from-self",
            Self::Reaction => "chat:reaction",
            Self::ReactionRemoved => "chat:reaction-remove",
            Self::Edited => "chat:edited",
            Self::Deleted => "chat:deleted",
        }
    }
}
