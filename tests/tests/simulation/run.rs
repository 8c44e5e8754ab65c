//! One run, and what came of it. A panic fails it, whether a judge's or one that the host has survived.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use futures_util::FutureExt;

use crate::actor::Simulation;

pub struct Run {
    pub log: Log,
    pub failure: Option<Failure>,
}

pub struct Failure {
    /// The file and line of the assertion.
    pub check: String,
    pub message: String,
}

#[derive(Default)]
pub struct Log {
    pub lines: Vec<String>,
    /// The kind of each thing that the servers and the models saw.
    pub events: Vec<&'static str>,
}

thread_local! {
    /// `Some` during a run on this thread.
    static PANICS: RefCell<Option<Vec<Failure>>> = const { RefCell::new(None) };
}

impl Log {
    pub fn saw(&mut self, kind: &'static str, details: impl std::fmt::Display) {
        self.events.push(kind);
        self.lines.push(format!("  {kind} {details}"));
    }
}

pub fn run(seed: u64, steps: &[u64]) -> Run {
    collect_panics();
    PANICS.set(Some(Vec::new()));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    fastrand::seed(seed);
    let mut log = Log::default();
    let simulate = async { Simulation::start(seed, &mut log).await.run(steps).await };
    let _ = runtime.block_on(AssertUnwindSafe(simulate).catch_unwind());
    Run { log, failure: PANICS.take().into_iter().flatten().next() }
}

/// Keeps a run's panics from being printed, since shrinking causes hundreds.
fn collect_panics() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANICS.with_borrow_mut(|panics| match panics {
                Some(panics) => panics.push(Failure {
                    check: panic.location().map(ToString::to_string).unwrap_or_default(),
                    message: panic.payload_as_str().unwrap_or_default().to_owned(),
                }),
                None => print(panic),
            });
        }));
    });
}
