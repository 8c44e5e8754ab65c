//! The queue between the agent and the thread that writes to the screen. Sending never waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::sync::mpsc;

use crate::printable::printable;

/// With this many bytes waiting, nobody is reading, and further text is declined.
pub const BACKLOG_LIMIT: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Print {
    /// Part of a reply that is still being written.
    Words,
    EndOfWords,
    /// Text on lines of its own.
    Line,
}

#[derive(Clone)]
pub struct Output {
    /// `None` asks the writer to finish.
    sender: mpsc::UnboundedSender<Option<(Print, String)>>,
    backlog: Arc<AtomicUsize>,
}

/// The writer's end. Dropping it says that the output has failed or finished.
pub struct Screen {
    receiver: mpsc::UnboundedReceiver<Option<(Print, String)>>,
    backlog: Arc<AtomicUsize>,
}

pub fn queue() -> (Output, Screen) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let backlog = Arc::default();
    (Output { sender, backlog: Arc::clone(&backlog) }, Screen { receiver, backlog })
}

impl Output {
    /// Queues the text, made printable, and says whether it was taken.
    pub fn send(&self, print: Print, text: &str) -> bool {
        if self.backlog.load(Relaxed) >= BACKLOG_LIMIT {
            return false;
        }
        let text = printable(text).into_owned();
        self.backlog.fetch_add(cost(&text), Relaxed);
        self.sender.send(Some((print, text))).is_ok()
    }

    /// Also asks the system, since a write would find a closed pipe only after the agent had been told "shown".
    pub fn works(&self) -> bool {
        let stdout = std::io::stdout();
        let mut polled = [PollFd::new(&stdout, PollFlags::OUT)];
        let hung_up = poll(&mut polled, Some(&Timespec::default())).is_ok()
            && polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP);
        !hung_up && !self.sender.is_closed()
    }

    pub async fn close(&self) {
        let _ = self.sender.send(None);
        self.sender.closed().await;
    }
}

impl Screen {
    pub async fn next(&mut self) -> Option<(Print, String)> {
        let (print, text) = self.receiver.recv().await??;
        self.backlog.fetch_sub(cost(&text), Relaxed);
        Some((print, text))
    }
}

fn cost(text: &str) -> usize {
    text.len() + size_of::<(Print, String)>()
}
