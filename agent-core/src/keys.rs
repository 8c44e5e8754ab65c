//! Every key of the store's state. Those that end in a colon are prefixes.

/// The owner of the state that is no agent's. No agent has this name.
pub const HOST: &str = "";

// The host's.

/// Whether a channel is wanted open, and who said so.
pub const DECISION: &str = "channel:";
/// Which fork a channel's messages go to.
pub const FORK: &str = "fork:";
/// Who owns the history and state behind an agent's name, once that agent has been replaced.
pub const INCARNATION: &str = "incarnation:";
/// Tells whoever reads the store why no turn starts. A pause ends with its run.
pub const PAUSED: &str = "paused";
/// How much of its daily budget an agent has used.
pub const SPENT: &str = "spent:";
/// The latest state that a server's tools returned.
pub const TOOL_STATE: &str = "tool-state:";
/// A tune-out's terms. The whole key also names its inbox.
pub const TUNE_OUT: &str = "tune-out:";

// Each agent's.

/// When the latest sleep ends, for whoever reads the store.
pub const ASLEEP: &str = "asleep-until";
/// For each wake, how many turns on it began and never ended.
pub const BEGUN: &str = "begun";
/// Words that were kept and not posted.
pub const DRAFT: &str = "draft:";
/// A stream that has sent a chunk and not ended.
pub const EARLY_SPEECH: &str = "early-speech:";
/// What an unstick retries.
pub const LAST_TURN: &str = "last-turn";
/// What the agent carries from turn to turn beside its history.
pub const MEMORY: &str = "memory";
/// How many messages the agent will never be shown, since it was last told.
pub const MISSED: &str = "missed";
/// The running turn.
pub const TURN: &str = "turn";
