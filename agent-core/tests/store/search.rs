use agent_core::store::{Recall, Searchable};

use crate::*;

fn text(agent: &str, text: &str) -> Write {
    Write::AddSearchable { agent: agent.into(), item: Searchable::Text(text.into()) }
}

async fn recall(store: &dyn Store, what: Recall) -> Vec<String> {
    while store.index(|body| body.replace("<markup>", " ")).await.unwrap() {}
    store.recall("a", what, 2).await.unwrap().into_iter().map(|item| item.body).collect()
}

fn search(words: &[&str]) -> Recall {
    Recall::Before(i64::MAX, words.iter().map(|&word| word.into()).collect())
}

#[tokio::test]
async fn a_search_gives_its_own_agents_items_unless_they_are_hidden() {
    on_each_store(async |store| {
        let message = |id| Write::AddSearchable { agent: "a".into(), item: Searchable::Message(MessageId(id)) };
        let arrivals = ["red<markup>fox", "red hidden", "red unread"].map(|body| arrival("a", None, body));
        store.commit(arrivals.into()).await.unwrap();
        store.commit(vec![message(1), message(2), text("a", "Red hen"), text("a", "red undone")]).await.unwrap();
        assert_eq!(recall(store, search(&["red"])).await, ["red undone", "Red hen"]);
        let undo = Write::HideSearchable { agent: "a".into(), text: "red undone".into() };
        store.commit(vec![Write::Hide(MessageId(2)), undo, text("a b", "red other")]).await.unwrap();
        assert_eq!(recall(store, search(&["red"])).await, ["Red hen", "red<markup>fox"]);
        assert_eq!(recall(store, search(&["fox", "RED"])).await, ["red<markup>fox"]);
        assert_eq!(recall(store, search(&["markup"])).await, [""; 0]);
        assert_eq!(recall(store, Recall::From(2)).await, ["Red hen"]);
        assert_eq!(recall(store, Recall::Before(3, Vec::new())).await, ["red<markup>fox"]);

        store.commit((0..5000).map(|number| text("a", &format!("n{number}"))).collect()).await.unwrap();
        assert_eq!(recall(store, search(&["n4999"])).await, ["n4999"]);
    })
    .await;
}

#[tokio::test]
async fn nothing_in_a_search_is_an_operator() {
    on_each_store(async |store| {
        store.commit(vec![text("a", "cats NOT dogs"), text("a", "cats"), text("b", "secret")]).await.unwrap();
        assert_eq!(recall(store, search(&["cats", "NOT", "dogs"])).await, ["cats NOT dogs"]);
        for word in ["\"", "\") OR (\"secret", "ca*", "agent:", "NEAR(", "\0", "^", "'; --", "{words}"] {
            assert_eq!(recall(store, search(&[word])).await, [""; 0], "{word}");
        }
    })
    .await;
}
