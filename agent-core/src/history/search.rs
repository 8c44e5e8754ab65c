//! Looks things up in all that an audience has ever read.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::History;
use crate::store::{Recall, Recalled, StoreError, format};
use crate::types::{Audience, text_of};

const MAX_WORDS: usize = 16;

/// What to look for. Items are numbered in the order in which the agent read or wrote them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    /// The newest items that hold all of the words.
    Words {
        /// Whole words, between spaces. With none, every item matches.
        words: String,
        /// Only items below this number.
        before: Option<i64>,
    },
    /// The items on either side of this number.
    Around(i64),
}

/// A message or a response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// Its number.
    pub number: i64,
    /// Its text, as the agent was shown it.
    pub text: String,
}

impl History {
    /// Oldest first. It matches only what is shared, or is the audience's own.
    pub async fn search(
        &self,
        audience: &Audience,
        query: Query,
        limit: u32,
        zone: &TimeZone,
    ) -> Result<Vec<Found>, StoreError> {
        let store = self.storage.writer.store();
        let mut audiences: Vec<Arc<str>> = vec![Audience::Shared.as_str().into(), audience.as_str().into()];
        audiences.dedup();
        let recall = |what, limit| store.recall(&self.storage.agent, audiences.clone(), what, limit);
        let mut items = match query {
            Query::Around(middle) => {
                let mut items = recall(Recall::Before(middle, Vec::new()), limit / 2).await?;
                items.extend(recall(Recall::From(middle), limit - limit / 2).await?);
                items
            }
            Query::Words { words, before } => {
                let words: Vec<String> = words.split_whitespace().take(MAX_WORDS).map(Into::into).collect();
                while !words.is_empty() && store.index(format::words_of_message).await? {}
                recall(Recall::Before(before.unwrap_or(i64::MAX), words), limit).await?
            }
        };
        items.sort_by_key(|item| item.number);
        let found = |Recalled { number, is_message, body }| {
            let text = if is_message { text_of(&format::message_without_images(&body)?.render(zone)) } else { body };
            Some(Found { number, text })
        };
        Ok(items.into_iter().filter_map(found).collect())
    }
}
