use super::{INBOX, admit, commit};
use crate::store::{Lane, MessageId, Recall, Searchable, Store, Write};

fn add(agent: &str, audience: &str, item: Searchable) -> Write {
    Write::AddSearchable { agent: agent.into(), audience: audience.into(), item }
}

fn text(audience: &str, text: &str) -> Write {
    add("ada", audience, Searchable::Text(text.into()))
}

fn hide(audience: &str, text: &str) -> Write {
    Write::HideSearchable { agent: "ada".into(), audience: audience.into(), text: text.into() }
}

fn search(words: &[&str]) -> Recall {
    Recall::Before(i64::MAX, words.iter().map(|&word| word.into()).collect())
}

/// At most two items.
async fn recall_in(store: &impl Store, audiences: &[&str], what: Recall) -> Vec<String> {
    while store.index(|body| body.replace("<markup>", " ")).await.unwrap() {}
    let audiences = audiences.iter().map(|&audience| audience.into()).collect();
    store.recall("ada", audiences, what, 2).await.unwrap().into_iter().map(|item| item.body).collect()
}

async fn recall(store: &impl Store, what: Recall) -> Vec<String> {
    recall_in(store, &["shared"], what).await
}

pub async fn a_search_gives_its_own_agents_items_unless_they_are_hidden(store: &impl Store) {
    commit(store, ["red<markup>fox", "red hidden", "red unread"].map(|body| admit("q", Lane::Own, body))).await;
    let message = |id| add("ada", "shared", Searchable::Message(MessageId(id)));
    commit(store, [message(1), message(2), text("shared", "Red hen"), text("shared", "red undone")]).await;
    assert_eq!(recall(store, search(&["red"])).await, ["red undone", "Red hen"]);

    let other_agents = add("ada bo", "shared", Searchable::Text("red other".into()));
    commit(store, [Write::Hide(MessageId(2)), hide("shared", "red undone"), other_agents]).await;
    assert_eq!(recall(store, search(&["red"])).await, ["Red hen", "red<markup>fox"]);
    assert_eq!(recall(store, search(&["fox", "RED"])).await, ["red<markup>fox"]);
    assert_eq!(recall(store, search(&["fox", "hen"])).await, [""; 0]);
    assert_eq!(recall(store, search(&["markup"])).await, [""; 0]);
    assert_eq!(recall(store, Recall::From(2)).await, ["Red hen"]);
    assert_eq!(recall(store, Recall::Before(3, Vec::new())).await, ["red<markup>fox"]);
    assert_eq!(recall(store, Recall::Before(3, vec!["red".into()])).await, ["red<markup>fox"]);
}

pub async fn a_search_meets_only_the_audiences_that_it_names(store: &impl Store) {
    commit(store, [text("shared", "red 1"), text("bea", "red 2"), text("shared", "red 3")]).await;
    let searchable_by = Some(("ada".into(), "cy".into()));
    let skip = Write::Skip { inbox: INBOX.into(), queue: "q".into(), before: MessageId(2), searchable_by };
    commit(store, [admit("q", Lane::Quiet, "red 4"), skip, text("cy", "red 5"), hide("cy", "red 2")]).await;
    for what in [search(&["red"]), search(&[])] {
        assert_eq!(recall_in(store, &["shared"], what.clone()).await, ["red 3", "red 1"]);
        assert_eq!(recall_in(store, &["shared", "bea", "shared"], what.clone()).await, ["red 3", "red 2"]);
        assert_eq!(recall_in(store, &["cy", "nobody"], what.clone()).await, ["red 5", "red 4"]);
        assert_eq!(recall_in(store, &[], what).await, [""; 0]);
    }
    assert_eq!(recall_in(store, &["cy", "shared"], Recall::From(2)).await, ["red 3", "red 4"]);
}

pub async fn nothing_in_a_search_is_an_operator(store: &impl Store) {
    commit(store, [text("shared", "cats NOT dogs"), text("shared", "cats, e-mail"), text("bea", "secret")]).await;
    assert_eq!(recall(store, search(&["cats", "NOT", "dogs"])).await, ["cats NOT dogs"]);
    assert_eq!(recall(store, search(&["E-mail?", "-"])).await, ["cats, e-mail"]);
    for word in ["", "\"", "\") OR (\"secret", "ca*", "agent:", "NEAR(", "\0", "^", "'; --", "{words}"] {
        assert_eq!(recall(store, search(&[word])).await, [""; 0], "{word}");
    }
}

pub async fn every_item_is_indexed_in_the_end(store: &impl Store) {
    commit(store, (0..5000).map(|number| text("shared", &format!("n{number}")))).await;
    assert_eq!(recall(store, search(&["n4999"])).await, ["n4999"]);
}
