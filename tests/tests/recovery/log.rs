//! The log of one test's host.

use std::io::{self, Write};
use std::sync::{Arc, Once};

use parking_lot::Mutex;

thread_local! {
    /// A test's host runs on the test's own thread.
    static LINES: Arc<Mutex<Vec<u8>>> = Arc::default();
}

pub struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    pub fn keep() -> Self {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| tracing_subscriber::fmt().with_writer(|| Self(LINES.with(Arc::clone))).init());
        let log = Self(LINES.with(Arc::clone));
        log.0.lock().clear();
        log
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock()).into_owned()
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
