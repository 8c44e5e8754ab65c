//! MCP's Streamable HTTP as a link. rmcp makes the requests, and keeps the session and the login fresh.

mod bridge;
mod client;
mod failure;
mod login;
mod store;

use std::time::Duration;

use mcpl_proto::Decoder;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::{Link, RequestError, link};
use bridge::{Bridge, Report};
pub(crate) use client::Target;
pub use login::{Login, LoginError};
pub(crate) use store::login_changed;

const CHANNEL_FRAMES: usize = 4;
/// For the last notifications, and for telling the server that the session is over.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
const ENDED: &str = "its HTTP session ended. Check that the server is running, and what it logged";

pub(crate) struct Reader {
    reports: mpsc::Receiver<Report>,
    failure: Option<(u64, RequestError)>,
    bridge: JoinHandle<()>,
}

/// Dropping this ends the session.
pub(crate) struct Writer(mpsc::Sender<String>);

/// Nothing is sent to the server until the link's first frame. `server` is its name in logs.
pub(crate) async fn open(server: &str, target: Target) -> Result<Link, String> {
    let client = target.client().await?;
    let (frame_sender, frames) = mpsc::channel(CHANNEL_FRAMES);
    let (report_sender, reports) = mpsc::channel(CHANNEL_FRAMES);
    let bridge = tokio::spawn(Bridge::new(server, target, client, report_sender).run(frames));
    Ok(Link {
        reader: link::Reader::Http(Reader { reports, failure: None, bridge }),
        writer: link::Writer::Http(Writer(frame_sender)),
    })
}

impl Reader {
    pub async fn read(&mut self, decoder: &mut Decoder) -> Result<(), String> {
        match self.reports.recv().await.ok_or(ENDED)? {
            Report::Frame(frame) => decoder.push_message(frame.as_bytes()),
            Report::Failed { request, end } => {
                self.failure = request;
                return end.map_or(Ok(()), Err);
            }
        }
        Ok(())
    }

    pub fn take_failure(&mut self) -> Option<(u64, RequestError)> {
        self.failure.take()
    }

    pub async fn stop(&mut self) {
        self.reports.close();
        let _ = timeout(STOP_TIMEOUT, &mut self.bridge).await;
    }
}

impl Writer {
    pub async fn feed(&mut self, line: String) {
        // If the bridge has stopped, the reader is about to learn why, and a failed write must not overtake that.
        let _ = self.0.send(line).await;
    }
}
