use super::{INBOX, admit, commit, log, log_row, page, set};
use crate::store::{Body, Lane, LogRow, MessageId, RowId, RowRef, Store, Write};

async fn rows(store: &impl Store, audience: &str, after: i64, most_bytes: usize) -> Vec<LogRow> {
    store.log("ada", audience, RowId(after), most_bytes).await.unwrap()
}

pub async fn work_is_done_in_the_order_of_the_calls_whether_or_not_it_is_awaited(store: &impl Store) {
    let body = |number| format!("é\0{number}");
    let write_then_read = |number| {
        drop(store.commit(vec![log("ada", "shared", 1, body(number))].into()));
        store.log("ada", "shared", RowId(0), usize::MAX)
    };
    let reads: Vec<_> = (0..100).map(write_then_read).collect();
    for (number, read) in reads.into_iter().enumerate() {
        assert_eq!(read.await.unwrap(), [log_row(1, body(number))]);
    }
}

pub async fn a_log_is_read_by_agent_and_audience_a_page_at_a_time(store: &impl Store) {
    let written = [("shared", 5), ("private", 2), ("shared", 1), ("shared", 3), ("private", 7)];
    commit(store, written.map(|(audience, id)| log("ada", audience, id, "four"))).await;
    commit(store, [log("bo", "shared", 4, "bo's"), log("bo", "shared", 9, "bo's")]).await;
    let row = |id| log_row(id, "four");
    assert_eq!(rows(store, "shared", 0, usize::MAX).await, [1, 3, 5].map(row));
    assert_eq!(rows(store, "private", 2, usize::MAX).await, [7].map(row));
    assert_eq!(rows(store, "shared", 0, 4).await, [1].map(row));
    assert_eq!(rows(store, "shared", 0, 5).await, [1, 3].map(row));
    assert_eq!(rows(store, "other", 0, usize::MAX).await, []);
    assert_eq!(store.last_row("ada").await.unwrap(), RowId(7));
    assert_eq!(store.last_row("cy").await.unwrap(), RowId(0));
}

pub async fn a_row_can_be_replaced_or_set_aside_and_keeps_its_id(store: &impl Store) {
    commit(store, (1..=3).map(|id| log("ada", "shared", id, "old"))).await;
    let set_aside = |id| Write::SetAside(RowRef::Log("ada".into(), RowId(id)));
    commit(store, [log("ada", "shared", 1, "new"), log("ada", "private", 2, "new"), set_aside(3), set_aside(9)]).await;
    assert_eq!(rows(store, "shared", 0, usize::MAX).await, [log_row(1, "new")]);
    assert_eq!(rows(store, "private", 0, usize::MAX).await, [log_row(2, "new")]);
    assert_eq!(store.last_row("ada").await.unwrap(), RowId(3));
}

pub async fn every_kind_of_body_keeps_its_blobs_in_order(store: &impl Store) {
    let body = Body { json: "{}".into(), blobs: ["one", "two", "", "one"].map(Into::into).into() };
    let writes =
        [admit("q", Lane::Own, body.clone()), log("ada", "shared", 1, body.clone()), set("ada", "key", body.clone())];
    commit(store, writes).await;
    assert_eq!(store.state("ada", "").await.unwrap()[0].1, body);
    commit(store, [Write::Forget { owner: "ada".into(), prefix: String::new() }]).await;
    assert_eq!(store.inbox(INBOX, vec![page("q", Lane::Own, 0, 1)]).await.unwrap()[0].rows[0].body, body);
    assert_eq!(rows(store, "shared", 0, usize::MAX).await[0].body, body);
    assert_eq!(store.message(MessageId(1)).await.unwrap(), Some(body));
}
