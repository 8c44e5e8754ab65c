//! Gives an agent's name to a new incarnation.

use std::sync::Arc;

use super::Agent;
use crate::store::format::{self, HOST, Incarnation};
use crate::store::{Lane, Page, RowRef, StoreError, Write};
use crate::types::{Message, MessageId};

/// Gives a retired agent's name to a new key in one commit, with the messages from outside and none of the timers and
/// follow-ons.
pub(crate) async fn hand_over(old: &Agent) -> Result<(), StoreError> {
    let storage = &old.resources.storage;
    let key: Arc<str> = format!("{}#{:016x}", old.name(), fastrand::u64(..)).into();
    let mut writes = vec![
        format::put(&HOST.into(), &old.name().to_owned(), Some(&Incarnation(key))),
        Write::Forget { owner: storage.agent.clone(), prefix: String::new() },
    ];
    for queue in old.store.queues(&storage.inbox).await? {
        for lane in Lane::ALL.into_iter().filter(|lane| lane.wakes()) {
            let mut page = Page { queue: queue.clone(), lane, after: MessageId::default(), most: usize::MAX };
            while let Some(rows) =
                old.store.inbox(&storage.inbox, vec![page.clone()]).await?.pop().map(|page| page.rows)
                && let Some(last) = rows.last()
            {
                page.after = last.id;
                for row in rows {
                    let Some(message) = format::read::<Message>(&*old.store, &row.body, || RowRef::Message(row.id))
                    else {
                        continue;
                    };
                    if message.cause.reason.is_timer() || message.cause.reason.is_follow_on() {
                        writes.push(Write::Done(row.id));
                    } else if row.is_read {
                        // It was read into a history that the newcomer does not have.
                        writes.extend([
                            Write::Done(row.id),
                            Write::Admit(format::admit(&message, &storage.inbox, queue.clone())),
                        ]);
                    }
                }
            }
        }
    }
    old.store.commit(writes.into()).await.map(drop)
}
