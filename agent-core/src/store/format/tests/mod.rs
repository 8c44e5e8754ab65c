mod encoding;
mod round_trips;

use super::*;
use crate::store::MemoryStore;
use crate::types::Audience;

#[tokio::test]
async fn a_record_that_cannot_be_read_is_set_aside_and_hides_no_other() {
    let store = MemoryStore::default();
    let owner: Arc<str> = "ada".into();
    let odd = |key: String| Write::State { owner: owner.clone(), key, value: Some("\"words\"".into()) };
    let private = Audience::Private("bea".into());
    let writes =
        vec![odd(key_of::<Missed>(&private)), odd("missed:{".into()), put(&owner, &Audience::Shared, Some(&Missed(3)))];
    store.commit(writes.into()).await.unwrap();

    let loaded = load_all::<Missed>(&store, &owner).await.unwrap();
    assert!(matches!(loaded[..], [(Audience::Shared, Missed(3))]));
    assert_eq!(store.state(&owner, "").await.unwrap().len(), 1);
}

#[test]
fn the_reason_that_a_row_cannot_be_read_quotes_none_of_it() {
    let why = Missed::from_body(&"\"a secret\"".into()).err().unwrap();
    assert!(!why.contains("secret"), "{why}");
}
