//! The record of one channel, as it is stored.

use std::ops::Not;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::description::Description;

/// What is known of a channel beyond one connection. Store it as [`Registry::take_changed`] hands it out, and give
/// it back with [`Registry::remember`].
///
/// [`Registry::take_changed`]: crate::Registry::take_changed
/// [`Registry::remember`]: crate::Registry::remember
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Known {
    #[serde(rename = "status")]
    pub(crate) status: Status,
    #[serde(rename = "description", default)]
    pub(crate) description: Arc<Description>,
    #[serde(rename = "inboundOnly", default, skip_serializing_if = "Not::not")]
    pub(crate) is_inbound_only: bool,
    /// Never cleared.
    #[serde(rename = "private", default, skip_serializing_if = "Not::not")]
    pub(crate) is_private: bool,
    /// Whether it is a DM that a push has named. Discord describes a DM only when someone writes in it, so waiting
    /// for the descriptor after a reconnect would leave the agent unable to write first.
    #[serde(rename = "pushedDm", default, skip_serializing_if = "Not::not")]
    pub(crate) is_pushed_dm: bool,
    /// The parent that a push named, as it was written.
    #[serde(rename = "pushedParent", default, skip_serializing_if = "Option::is_none")]
    pub(crate) pushed_parent: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Status {
    /// Its server has described it under a grant.
    #[serde(rename = "described")]
    Described,
    /// Only pushes have named it.
    #[serde(rename = "pushed")]
    Pushed,
    /// Its server has removed it, or never listed it. It holds no names.
    #[serde(rename = "unlisted")]
    Unlisted,
}

impl Known {
    pub(crate) fn unlisted() -> Self {
        Self {
            status: Status::Unlisted,
            description: Arc::default(),
            is_inbound_only: false,
            is_private: false,
            is_pushed_dm: false,
            pushed_parent: None,
        }
    }

    pub(crate) fn holds_names(&self) -> bool {
        self.status != Status::Unlisted
    }

    /// Whether it becomes a placeholder at its server's grant, since no registration will bring it back.
    pub(crate) fn returns_with_grant(&self) -> bool {
        match self.status {
            Status::Described => self.is_pushed_dm,
            Status::Pushed => true,
            Status::Unlisted => false,
        }
    }

    /// Whether forgetting it could let words into the channel, or out of it.
    pub(crate) fn restricts_words(&self) -> bool {
        self.is_private || self.is_inbound_only || self.description.group.is_some()
    }

    /// A thread's words are restricted by its parent.
    pub(crate) fn names_parent(&self) -> bool {
        self.description.parent.is_some() || self.pushed_parent.is_some()
    }
}
