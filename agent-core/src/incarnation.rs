//! Gives an agent's name to a new incarnation.

use std::sync::Arc;

use crate::config::AgentConfig;
use crate::handle::HostError;
use crate::hub::Hub;
use crate::json::decode;
use crate::keys;
use crate::message::Message;
use crate::port::Port;
use crate::store::{Lane, MessageId, Page, StoreError, Write};

pub async fn replace(hub: Arc<Hub>, mut config: AgentConfig) -> Result<(), HostError> {
    let _one_at_a_time = hub.replacing.lock().await;
    let is_it = |port: &Arc<Port>| port.name() == config.name && port.parent.is_none();
    let (at, old) = {
        let state = hub.lock();
        let at = state.agents.iter().position(is_it).ok_or_else(|| HostError::NoSuchAgent(config.name.clone()))?;
        for (id, _) in state.servers.iter().filter(|(_, server)| server.owner == at) {
            config.servers.iter_mut().for_each(|servers| servers.push(id.to_string()));
        }
        (at, state.agents[at].clone())
    };
    old.retire().await;
    let key: Arc<str> = format!("{}#{:016x}", config.name, fastrand::u64(..)).into();
    let stored = hand_over(&old, &key).await;
    // If that failed, the old incarnation carries on.
    let (config, key) = if stored.is_ok() { (config, key) } else { (old.config.clone(), old.key.clone()) };
    let port = Arc::new(Port::new(config, hub.store.clone(), key));
    hub.lock().agents[at] = port.clone();
    hub.start_agent(port.clone());
    hub.adopt_forks(&old, &port).await;
    Ok(stored?)
}

/// Gives the name to `key` in one commit, with the messages from outside and none of the timers and follow-ons.
async fn hand_over(old: &Port, key: &Arc<str>) -> Result<(), StoreError> {
    let name = Write::set(&keys::HOST.into(), keys::INCARNATION.to_owned() + old.name(), Some(key));
    let mut writes = vec![name, Write::Forget(old.key.clone())];
    for lane in [Lane::Own, Lane::Addressed, Lane::Unaddressed] {
        let mut page = Page { lane, after: MessageId::default(), most: usize::MAX };
        while let rows = old.store.inbox(&old.inbox, vec![page]).await?.rows
            && let Some(last) = rows.last()
        {
            page.after = last.id;
            for row in rows {
                let message: Message = decode("message", &row.body)?;
                if message.cause.reason.is_timer() || message.cause.reason.is_follow_on() {
                    writes.push(Write::Done(row.id));
                } else if row.read {
                    // It was read into a history that the newcomer does not have.
                    writes.extend([Write::Done(row.id), old.admit(&message, None)]);
                }
            }
        }
    }
    old.store.commit(writes).await.map(drop)
}
