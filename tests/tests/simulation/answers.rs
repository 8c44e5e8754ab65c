//! Judges that nobody who addressed an agent was left in silence.

use std::sync::Arc;

use agent_core::archive::Archive;
use agent_core::store::{Inspect, Progress};
use agent_core::{TurnEnding, TurnRecord};
use system_tests::TestStore;

use crate::actor::Knowledge;
use crate::people::Accepted;
use crate::wire::Wire;

/// The record of every turn that has ended.
pub fn turns(store: &TestStore) -> Vec<TurnRecord> {
    let turns = Archive::new(Arc::new(store.clone())).turns(None, 10_000, 0..i64::MAX).unwrap();
    turns.into_iter().map(|turn| turn.record).filter(|turn| turn.ending != TurnEnding::Running).collect()
}

/// Each acknowledged mention has had a turn that did not fail, or its `failed` sign.
pub fn judge(store: &TestStore, known: &Knowledge<'_>, wires: &[Wire]) {
    let snapshot = store.snapshot().unwrap();
    let turns = turns(store);
    for &Accepted { word, place, is_filtered, .. } in known.accepted.iter().filter(|message| message.is_addressed) {
        let Some(place) = place else { continue };
        let wire = &wires[place.server];
        if wire.failed.contains(&word) || wire.apologies.iter().any(|&(there, next)| there == place && next > word) {
            continue;
        }
        let ids = snapshot.messages_named(&word.to_string(), 2).unwrap();
        let [id] = ids[..] else {
            // The agent had tuned its channel out. It was stored again at the end of that, to be read with the backlog.
            assert!(!ids.is_empty(), "{word} is not in the store");
            continue;
        };
        let progress = snapshot.message(id).unwrap().unwrap().progress;
        let endings: Vec<_> = turns.iter().filter(|turn| turn.wakes.contains(&id)).map(|turn| &turn.ending).collect();
        let has_had_turn = endings.iter().any(|ending| !matches!(ending, TurnEnding::Failed { .. }));
        assert!(has_had_turn && progress == Progress::Done, "{word} has had no sign, and only the turns {endings:?}");
        let was_stopped = endings.contains(&&TurnEnding::Interrupted);
        assert!(was_stopped || known.words[word].was_shown, "the turn on {word} did not show it to the model");
        assert!(was_stopped || !is_filtered, "{word} was withheld from the model, and has had no sign");
    }
}
