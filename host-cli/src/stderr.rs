//! Standard error, written by a thread of its own so that a reader who stops reading holds up nothing else.

use std::io::Write;
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

/// While this many bytes wait, further lines are dropped and counted.
const BACKLOG: usize = 1 << 20;
/// What is left of the 10 s in which the host promises to stop.
const FLUSH_BOUND: Duration = Duration::from_millis(500);

static QUEUE: Mutex<Queue> = Mutex::new(Queue { text: String::new(), dropped: 0, is_writing: false });
static CHANGED: Condvar = Condvar::new();

/// Queues `line`, which ends in a line break, and never waits.
pub fn write(line: &str) {
    static WRITER: Once = Once::new();
    WRITER.call_once(|| drop(std::thread::spawn(write_for_ever)));
    let mut queue = lock();
    if queue.text.len() < BACKLOG {
        queue.text.push_str(line);
    } else {
        queue.dropped += 1;
    }
    CHANGED.notify_all();
}

/// Waits, briefly, until every queued line is written.
pub fn flush() {
    drop(CHANGED.wait_timeout_while(lock(), FLUSH_BOUND, |queue| queue.is_writing || !queue.text.is_empty()));
}

#[derive(Default)]
struct Queue {
    text: String,
    dropped: u64,
    is_writing: bool,
}

fn lock() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write_for_ever() {
    loop {
        let mut queue =
            CHANGED.wait_while(lock(), |queue| queue.text.is_empty()).unwrap_or_else(PoisonError::into_inner);
        let Queue { text, dropped, .. } =
            std::mem::replace(&mut *queue, Queue { is_writing: true, ..Queue::default() });
        drop(queue);
        if dropped > 0 {
            tracing::warn!("{dropped} log lines were dropped, because standard error was read too slowly");
        }
        // There is nowhere to report that standard error has gone.
        let _ = std::io::stderr().write_all(text.as_bytes());
        lock().is_writing = false;
        CHANGED.notify_all();
    }
}
