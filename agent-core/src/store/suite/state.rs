use super::{commit, set};
use crate::store::{RowRef, Store, Write};

async fn keys(store: &impl Store, owner: &str, prefix: &str) -> Vec<String> {
    store.state(owner, prefix).await.unwrap().into_iter().map(|(key, _)| key).collect()
}

pub async fn state_belongs_to_its_owner_and_the_last_write_wins(store: &impl Store) {
    let values = [("z", "1"), ("gone", "1"), ("unreadable", "1"), ("z", "2"), ("k", "007")];
    commit(store, values.map(|(key, value)| set("ada", key, value))).await;
    let remove = |owner: &str, key: &str| Write::State { owner: owner.into(), key: key.into(), value: None };
    let set_aside = Write::SetAside(RowRef::State("ada".into(), "unreadable".into()));
    commit(store, [set("", "z", "3"), remove("bo", "z"), remove("ada", "gone"), set_aside]).await;
    assert_eq!(store.state("ada", "").await.unwrap(), [("k".into(), "007".into()), ("z".into(), "2".into())]);
    assert_eq!(store.state("", "").await.unwrap(), [("z".into(), "3".into())]);
}

pub async fn a_prefix_is_matched_byte_for_byte(store: &impl Store) {
    let under = ["a%", "a%Z", "a%z", "a%é", "a%\u{10ffff}!"];
    let others = ["A%", "a", "a&", "ab"];
    commit(store, under.iter().rev().chain(&others).map(|key| set("ada", key, "1"))).await;
    commit(store, [set("bo", "a%", "1")]).await;
    assert_eq!(keys(store, "ada", "a%").await, under);

    let forget = |prefix: &str| [Write::Forget { owner: "ada".into(), prefix: prefix.into() }];
    commit(store, forget("a%")).await;
    assert_eq!(keys(store, "ada", "").await, others);
    commit(store, forget("")).await;
    assert_eq!(keys(store, "ada", "").await, [""; 0]);
    assert_eq!(keys(store, "bo", "").await, ["a%"]);
}
