//! A turn that is stored as rows. The scripted host also restores its turn before every step of every other test.

use std::collections::BTreeMap;

use prose_routing::{Checkpoint, Delivery, Ending, Fate, Locus, Mode, Opening, Router, Settings, Step, Turn, TurnRow};

use crate::host::Registry;

const CHANNELS: Registry = Registry(None);

/// A turn whose reply has `posts` envelopes, and what a host has stored of it.
struct Stored {
    router: Router<char>,
    turn: Turn<char>,
    head: String,
    rows: BTreeMap<String, TurnRow<char>>,
    rows_written: usize,
}

impl Stored {
    fn new(posts: usize) -> Self {
        let mut router = Router::default();
        let settings = Settings { mode: Mode::Explicit, ..Settings::default() };
        let mut turn = router.open(1, &settings, Opening::at(Locus::None), &CHANNELS);
        let reply: String = (0..posts).map(|number| format!(">>#a post {number}\n")).collect();
        router.drive(&mut turn, &CHANNELS, 0).begin_round([reply], [], true);
        Self { router, turn, head: String::new(), rows: BTreeMap::new(), rows_written: 0 }
    }

    fn commit(&mut self) {
        let Checkpoint { head, rows } = self.turn.checkpoint();
        self.head = serde_json::to_string(&head).unwrap();
        self.rows_written += rows.len();
        self.rows.extend(rows);
    }

    /// Commits before the next post, as a host must, and gives its words.
    fn post(&mut self) -> Option<String> {
        let Step::Post(piece, _) = self.router.drive(&mut self.turn, &CHANNELS, 0).next_step()? else {
            panic!("no envelope is offered to modules")
        };
        self.commit();
        self.router.drive(&mut self.turn, &CHANNELS, 0).posted(piece.id, Delivery::Delivered);
        Some(piece.text)
    }

    fn restart(&mut self) {
        self.turn = serde_json::from_str(&self.head).unwrap();
        self.rows.values().for_each(|row| self.turn.restore(row.clone()));
        self.router.drive(&mut self.turn, &CHANNELS, 0).recover();
    }
}

#[test]
fn a_restored_turn_goes_on_after_the_post_that_was_under_way() {
    let mut stored = Stored::new(12);
    for _ in 0..11 {
        stored.post();
    }
    stored.restart();
    assert_eq!(stored.post().as_deref(), Some("post 11"));
    assert_eq!(stored.post(), None);

    let ledger = stored.router.drive(&mut stored.turn, &CHANNELS, 0).finish(Ending::Completed).ledger;
    let unsure: Vec<_> = ledger.iter().filter(|piece| piece.fate != Fate::Attempted(Delivery::Delivered)).collect();
    assert_eq!((ledger.len(), unsure.len()), (12, 1));
    assert_eq!(unsure[0].text, "post 10");
    assert!(matches!(unsure[0].fate, Fate::Attempted(Delivery::Unknown(_))));
}

#[test]
fn each_post_writes_three_rows_however_many_there_are() {
    for posts in [1, 10, 500] {
        let mut stored = Stored::new(posts);
        while let Some(words) = stored.post() {
            assert!(!stored.head.contains(&words), "the head is written for every post, so it must hold no words");
        }
        stored.commit();
        // The words as written, the attempt, and its outcome.
        assert_eq!(stored.rows_written, 3 * posts);
    }
}

#[test]
fn a_checkpoint_has_no_rows_until_one_changes_or_all_are_asked_for() {
    let mut stored = Stored::new(3);
    while stored.post().is_some() {}
    stored.commit();
    stored.restart();
    assert_eq!(stored.turn.checkpoint().rows, []);
    stored.turn.mark_unstored();
    assert_eq!(BTreeMap::from_iter(stored.turn.checkpoint().rows), stored.rows);
}
