//! A model that writes at random. Every text holds a word that no other does.

use agent_core::model::{ErrorKind, Stop};
use fastrand::Rng;
use serde_json::json;
use system_tests::*;

use crate::actor::CHANNELS;

pub struct Writer {
    pub model: TestModel,
    name: &'static str,
    server: &'static str,
    rng: Rng,
    words: usize,
    /// The response being written, and whether a publish is open in it.
    open: Option<(Responding, bool)>,
    last: Option<Request>,
}

/// The marked words in a text.
pub fn words_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| word.len() == 8 && word.starts_with('w') && word.ends_with(|c: char| c.is_ascii_digit()))
}

impl Writer {
    pub fn new(name: &'static str, server: &'static str, rng: Rng) -> Self {
        Self { model: TestModel::default(), name, server, rng, words: 0, open: None, last: None }
    }

    pub fn last_request(&self) -> Request {
        self.last.clone().expect("the agent was never asked")
    }

    /// `None` if the model is not being asked.
    pub async fn act(&mut self) -> Option<String> {
        let (response, in_publish) = self.current().await?;
        let did = match (self.rng.u32(..20), in_publish) {
            (0, _) => {
                let kind = [ErrorKind::Transient, ErrorKind::Transient, ErrorKind::Overloaded, ErrorKind::Permanent];
                response.fail(kind[self.rng.usize(..4)]).await;
                "fails".into()
            }
            (1, _) => {
                let stop = [Stop::Truncated, Stop::Refused, Stop::Complete][self.rng.usize(..3)].clone();
                response.end_with(stop.clone()).await;
                format!("stops short: {stop:?}")
            }
            (2..8, true) => self.write(response, " more".into(), true).await,
            (8, true) => self.write(response, r#"","channelId":"hall"}"#.into(), false).await,
            (_, true) => self.write(response, r#""}"#.into(), false).await,
            (2..6, false) => {
                let (channel, server, word) = (self.channel(), self.server(), self.word());
                let ids = [
                    format!(r#""channelId":"{channel}","serverId":"{server}","#),
                    format!(r#""channelId":"{server}:{channel}","#),
                    String::new(),
                ];
                let ids = ids.get(self.rng.usize(..6)).unwrap_or(&ids[0]);
                // Some providers repeat call ids.
                let id = if self.rng.bool() { "again" } else { &word };
                self.write(response.begin_call(id, "channel_publish"), format!(r#"{{{ids}"content":"{word}"#), true)
                    .await
            }
            (6..12, false) => {
                let (channel, server, word) = (self.channel(), self.server(), self.word());
                let text = match self.rng.u8(..6) {
                    0 => format!(">>{server}:{channel} {word}"),
                    1 => format!(">>>{server}:{channel} {word}"),
                    _ => word,
                };
                self.open = Some((response.text(&text), false));
                settle().await;
                format!("writes {text}")
            }
            (12, false) => {
                let name = ["channel_open", "channel_close", "skip_reply", "think"][self.rng.usize(..4)];
                let arguments = json!({"channelId": self.channel(), "serverId": self.server(), "content": ""});
                self.open = Some((response.call(name, arguments.clone()), false));
                format!("calls {name} {arguments}")
            }
            (_, false) => {
                response.end().await;
                "ends".into()
            }
        };
        Some(format!("{} {did}", self.name))
    }

    /// Ends the response under way, if there is one.
    pub async fn wind_down(&mut self) -> bool {
        let Some((response, _)) = self.current().await else { return false };
        response.end().await;
        true
    }

    async fn current(&mut self) -> Option<(Responding, bool)> {
        loop {
            match self.open.take() {
                Some((response, _)) if response.is_aborted() => {}
                Some(open) => return Some(open),
                None => {
                    let response = self.model.try_asked().await?;
                    self.last = Some(response.request.clone());
                    self.open = Some((response, false));
                }
            }
        }
    }

    async fn write(&mut self, response: Responding, fragment: String, in_publish: bool) -> String {
        response.write(&fragment).await;
        self.open = Some((response, in_publish));
        format!("writes arguments {fragment}")
    }

    fn word(&mut self) -> String {
        self.words += 1;
        format!("w{}{:04}", self.name, self.words)
    }

    fn channel(&mut self) -> &'static str {
        CHANNELS.get(self.rng.usize(..6)).unwrap_or(&"call")
    }

    fn server(&mut self) -> &'static str {
        ["north", "south"].get(self.rng.usize(..8)).unwrap_or(&self.server)
    }
}
