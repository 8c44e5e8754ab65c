//! The person's side of the room: one terminal, at most one open page, and perhaps a local synthesiser.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use tokio::sync::mpsc;

use super::console::Screen;
use super::server::Audience;
use super::speaker::{Progress, Speaker, Synthesiser};
use super::voice::Speech;
use super::{Channel, Event, Said};

/// A page that falls this far behind is dropped. It then falls silent and connects again.
const MAX_UPDATES: usize = 4096;

/// Passes the room's events and speech to the person, and the person's words to the room.
pub struct Stage {
    views: Mutex<Views>,
    speaker: Option<Speaker>,
    lines: mpsc::Sender<Said>,
}

/// What the page is told.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Update {
    Welcome {
        has_speaker: bool,
    },
    /// Another page has opened. Two would say everything twice.
    Replaced,
    Notice {
        text: String,
    },
    /// A post in the text channel.
    Post {
        text: String,
    },
    /// What the local synthesiser is saying now.
    Aloud {
        text: Option<String>,
    },
    #[serde(untagged)]
    Speech(Speech),
}

struct Views {
    terminal: Box<dyn Write + Send>,
    screen: Screen,
    page: Option<mpsc::Sender<Update>>,
    latest_notice: Option<String>,
    /// Where the words now arriving were posted.
    channel: Channel,
}

impl Stage {
    pub fn new(terminal: Box<dyn Write + Send>, synthesiser: Option<Synthesiser>, lines: mpsc::Sender<Said>) -> Self {
        let views =
            Views { terminal, screen: Screen::default(), page: None, latest_notice: None, channel: Channel::Voice };
        Self { views: Mutex::new(views), speaker: synthesiser.map(Speaker::new), lines }
    }

    /// The updates for a page that takes the place of any other.
    pub fn open_page(&self) -> mpsc::Receiver<Update> {
        let (page, updates) = mpsc::channel(MAX_UPDATES);
        let mut views = self.views();
        views.update(Update::Replaced);
        views.page = Some(page);
        views.update(Update::Welcome { has_speaker: self.speaker.is_some() });
        if let Some(text) = views.latest_notice.clone() {
            views.update(Update::Notice { text });
        }
        updates
    }

    /// Queues the person's words for the host. The local synthesiser knows better than a page what was heard.
    pub async fn say(&self, mut said: Said) {
        if let (Some(speaker), Channel::Voice) = (&self.speaker, said.line.channel) {
            said.heard = speaker.interrupt();
        }
        let _ = self.lines.send(said).await;
    }

    /// Stops the local synthesiser.
    pub fn hush(&self) {
        self.speaker.iter().for_each(Speaker::hush);
    }

    /// Drives the local synthesiser, if there is one, and never ends.
    pub async fn speak(&self) {
        let Some(speaker) = &self.speaker else { return std::future::pending().await };
        let report = |progress: Progress<'_>| match progress {
            Progress::Saying(text) => self.views().update(Update::Aloud { text: Some(text.to_owned()) }),
            Progress::Quiet => self.views().update(Update::Aloud { text: None }),
            Progress::Failed(why) => self.notice(why),
        };
        speaker.run(report).await;
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.views().show(Event::Notice(text.into()));
    }

    /// A notice that would mean nothing on the page.
    pub fn tell_terminal(&self, text: impl Into<String>) {
        self.views().print(&Event::Notice(text.into()));
    }

    fn views(&self) -> MutexGuard<'_, Views> {
        self.views.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Audience for &Stage {
    fn show(&mut self, event: Event) {
        self.views().show(event);
    }

    fn hear(&mut self, speech: Speech) {
        self.speaker.iter().for_each(|speaker| speaker.obey(&speech));
        self.views().update(Update::Speech(speech));
    }
}

impl Views {
    fn show(&mut self, event: Event) {
        self.print(&event);
        match event {
            Event::Began { channel, .. } => self.channel = channel,
            Event::Words(text) if self.channel == Channel::Text => self.update(Update::Post { text }),
            Event::Notice(text) => {
                self.latest_notice = Some(text.clone());
                self.update(Update::Notice { text });
            }
            // The page shows the voice by its sentences.
            Event::Words(_) | Event::Ended | Event::Silenced => {}
        }
    }

    fn print(&mut self, event: &Event) {
        let text = self.screen.render(event);
        // With nobody to show it to, going on would tell the host that its posts were delivered.
        if self.terminal.write_all(text.as_bytes()).and_then(|()| self.terminal.flush()).is_err() {
            std::process::exit(1);
        }
    }

    fn update(&mut self, update: Update) {
        self.page.take_if(|page| page.try_send(update).is_err());
    }
}
