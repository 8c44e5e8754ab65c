//! Conversation forks: an agent's stand-in for one channel, whose history no other agent reads.

use std::sync::Arc;

use channel_registry::ChannelRef;
use serde::{Deserialize, Serialize};

use crate::hub::{Hub, State};
use crate::json::{decode, encode};
use crate::keys;
use crate::port::{Port, Role};
use crate::store::{StoreError, Write};

/// Which fork a channel's messages go to.
#[derive(Serialize, Deserialize)]
pub(crate) struct Binding {
    home: ChannelRef,
    key: Arc<str>,
}

impl Hub {
    /// Starts the fork of one key of the host's stored state, if that is a binding.
    ///
    /// A fork goes on even if forks have been turned off since, as it may owe replies. It then ends as soon as it is idle.
    pub(crate) fn restore_fork(self: &Arc<Self>, key: &str, value: &str) -> Result<(), StoreError> {
        if key.starts_with(keys::FORK) {
            let (binding, mut state) = (decode::<Binding>("conversation fork", value)?, self.lock());
            if let Some(parent) = state.owner_of(&binding.home.server).cloned() {
                self.start_fork(&mut state, &parent, binding);
            }
        }
        Ok(())
    }

    /// The fork that a message in this channel goes to. An addressed one binds the channel if it is free.
    ///
    /// `writes` gets the binding, which must be committed with the message.
    pub(crate) fn fork_for(
        self: &Arc<Self>,
        state: &mut State,
        parent: &Arc<Port>,
        home: &ChannelRef,
        is_addressed: bool,
        writes: &mut Vec<Write>,
    ) -> Option<Arc<Port>> {
        let fork = match state.forks.get(home) {
            Some(fork) => fork.clone(),
            None if is_addressed && parent.config.conversations.is_some() => {
                let key = format!("{}@{home}#{:016x}", parent.name(), fastrand::u64(..)).into();
                self.start_fork(state, parent, Binding { home: home.clone(), key })
            }
            None => return None,
        };
        // With every message, so that none is ever stored in an inbox that a restart would not find.
        writes.push(binding_write(home, Some(&Binding { home: home.clone(), key: fork.key.clone() })));
        Some(fork)
    }

    /// Unbinds an idle fork, unless it has been rung since `rings`. Its history stays in the store.
    pub(crate) fn end_fork(&self, fork: &Port, rings: u64) -> bool {
        let mut state = self.lock();
        let Some(home) = fork.home().filter(|_| fork.signals.borrow().rings == rings) else { return false };
        state.forks.remove(home);
        // Under the lock, so that it comes before any new binding. If it fails, the fork ends after the next restart.
        drop(self.store.commit(vec![
            binding_write(home, None),
            Write::Forget(fork.key.clone()),
            Write::EmptyInbox(fork.inbox.clone()),
        ]));
        true
    }

    /// Starts a replaced agent's forks again under its successor, so that none keeps a permission that was withdrawn.
    pub(crate) async fn adopt_forks(self: &Arc<Self>, old: &Arc<Port>, new: &Arc<Port>) {
        let is_olds = |fork: &Arc<Port>| fork.parent.as_ref().is_some_and(|parent| Arc::ptr_eq(parent, old));
        let mut forks = self.lock().forks.clone();
        forks.retain(|_, fork| is_olds(fork));
        let adoptions = forks.into_iter().map(|(home, fork)| async move {
            fork.retire().await;
            let mut state = self.lock();
            // It may have expired meanwhile.
            if state.forks.get(&home).is_some_and(is_olds) {
                self.start_fork(&mut state, new, Binding { home, key: fork.key.clone() });
            }
        });
        futures_util::future::join_all(adoptions).await;
    }

    fn start_fork(
        self: &Arc<Self>,
        state: &mut State,
        parent: &Arc<Port>,
        Binding { home, key }: Binding,
    ) -> Arc<Port> {
        let fork = parent.derive(Role::Fork(home.clone()), self.store.clone(), key, |config| {
            config.name = format!("{}@{home}", config.name);
            config.conversations.get_or_insert_default();
        });
        state.forks.insert(home, fork.clone());
        self.start_agent(fork.clone());
        fork
    }
}

fn binding_write(home: &ChannelRef, binding: Option<&Binding>) -> Write {
    Write::set(&keys::HOST.into(), keys::FORK.to_owned() + &encode(home), binding)
}
