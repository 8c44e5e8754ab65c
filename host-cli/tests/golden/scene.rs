//! A copy of one golden store, with the binary, a model and a server around it.

use std::cell::Cell;
use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::model::{self, Reply, Request};
use crate::seen::Shared;
use crate::server;

const STORES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/golden/format-1");

pub struct Scene {
    pub shared: Arc<Shared>,
    folder: TempDir,
    model: SocketAddr,
    server: SocketAddr,
    host: Option<Child>,
    questions: Cell<u32>,
}

impl Scene {
    /// Copies the store, and starts no host yet.
    pub fn copy(store: &str) -> Self {
        let folder = TempDir::new().unwrap();
        for file in fs::read_dir(Path::new(STORES).join(store)).unwrap() {
            let file = file.unwrap();
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        let shared = Arc::default();
        let model = listen(&shared, model::serve);
        let server = listen(&shared, server::serve);
        Self { shared, folder, model, server, host: None, questions: Cell::new(0) }
    }

    pub fn open(store: &str) -> Self {
        let mut scene = Self::copy(store);
        scene.start();
        scene
    }

    pub fn start(&mut self) {
        let mut command = self.command(&["run", "recipe.json", "--headless"]);
        self.host = Some(command.stdin(Stdio::null()).spawn().unwrap());
    }

    pub fn restart(&mut self) {
        let mut host = self.host.take().unwrap();
        kill_process(Pid::from_child(&host), Signal::TERM).unwrap();
        assert!(host.wait().unwrap().success());
        self.start();
    }

    /// Has the model write `reply` to the first request that holds `word`.
    pub fn reply_to(&self, word: &str, reply: &str) {
        self.shared.lock().script.push((word.into(), Reply::Text(reply.into())));
    }

    /// Delivers a message, and waits until the host has accepted it.
    #[track_caller]
    pub fn say(&self, channel: &str, word: &str) {
        self.shared.lock().outbox.push_back(server::incoming(channel, word));
        let answer = self.shared.wait_for(word, |seen| seen.frames.iter().find(|frame| frame["id"] == word).cloned());
        assert_eq!(answer["result"]["results"][0]["accepted"], true, "{answer}");
    }

    /// Has a new question answered in `channel`, and gives the request that carried it.
    #[track_caller]
    pub fn ask(&self, channel: &str) -> Request {
        let question = self.new_question();
        let answer = question.replace("question", "answer");
        self.reply_to(&question, &answer);
        self.say(channel, &question);
        assert_eq!(self.await_post(&answer), channel);
        self.await_request(&question)
    }

    /// Has the agent call a tool in a turn in `channel`, and gives the result.
    #[track_caller]
    pub fn call(&self, channel: &str, tool: &'static str, arguments: Value) -> String {
        let question = self.new_question();
        let id = question.replace("question", "call");
        self.shared.lock().script.push((question.clone(), Reply::Call { id: id.clone(), tool, arguments }));
        self.say(channel, &question);
        self.await_request(&id).result_of(&id).unwrap()
    }

    /// The first request that holds `word`.
    #[track_caller]
    pub fn await_request(&self, word: &str) -> Request {
        self.shared.wait_for(word, |seen| seen.requests.iter().find(|request| request.text().contains(word)).cloned())
    }

    /// The channel of the first post that holds `word`.
    #[track_caller]
    pub fn await_post(&self, word: &str) -> String {
        self.shared.wait_for(word, |seen| seen.posts_of(word).into_iter().next())
    }

    #[track_caller]
    pub fn why(&self, id: &str) -> String {
        self.output(&["why", id])
    }

    #[track_caller]
    pub fn export(&self, agent: &str) -> String {
        self.output(&["export", "--agent", agent])
    }

    #[track_caller]
    fn output(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mcpl-host"));
        command.args(args).args(["--data-dir", "."]).current_dir(&self.folder).env_clear();
        command.env("MODEL_URL", format!("http://{}", self.model));
        command.env("CHAT_URL", format!("ws://{}", self.server));
        command.env("ANTHROPIC_API_KEY", "sk-test").env("RUST_LOG", "warn");
        command
    }

    fn new_question(&self) -> String {
        self.questions.set(self.questions.get() + 1);
        format!("question{:03}", self.questions.get())
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if let Some(mut host) = self.host.take() {
            let _ = host.kill();
            let _ = host.wait();
        }
    }
}

/// Checks that `text` holds each of `words`, in that order.
#[track_caller]
pub fn assert_holds(text: &str, words: &[&str]) {
    let mut rest = text;
    for word in words {
        let Some((_, after)) = rest.split_once(word) else { panic!("{word} is missing or out of order in {text}") };
        rest = after;
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, words: &[&str]) {
    for word in words {
        assert!(!text.contains(word), "{word} is in {text}");
    }
}

fn listen(shared: &Arc<Shared>, serve: fn(TcpStream, &Shared) -> Option<()>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let shared = shared.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let shared = shared.clone();
            std::thread::spawn(move || serve(stream, &shared));
        }
    });
    address
}
