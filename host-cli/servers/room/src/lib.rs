//! `mcpl-host room`: a small MCPL server in which a person can talk with an agent.
//!
//! `Room` holds the rules, and `RoomServer` offers it to hosts. The `Stage` is the person's side: a terminal, a web
//! page and perhaps a local synthesiser.

mod channel;
mod console;
mod history;
mod listener;
mod page;
mod sentences;
mod server;
mod speaker;
mod stage;
mod state;
#[cfg(test)]
mod tests;
mod voice;

use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use anyhow::Context;
use futures_util::StreamExt;
use host_ui::web_guard::GuardedListener;
use mcpl_transport::Link;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use channel::Said;
pub use channel::{Channel, Line};
use console::{HELP, Keyboard};
use server::RoomServer;
pub use server::serve;
use speaker::Synthesiser;
use stage::Stage;
pub use state::Event;
use state::Room;

const TYPED_AHEAD: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    /// Serve WebSocket at PORT (on loopback) or IP:PORT instead of stdio, and take what you type here
    #[arg(long, value_name = "ADDRESS", value_parser = listener::address)]
    listen: Option<SocketAddr>,
    /// The loopback port of the web page [default: any free port]
    #[arg(long, value_name = "PORT")]
    page_port: Option<u16>,
    /// Speak with this program, such as espeak-ng, instead of the browser. It gets each sentence on standard input
    #[arg(long, value_name = "COMMAND")]
    say: Option<Synthesiser>,
    /// Send this once a host connects; CHANNEL is text, voice or transcript. May be repeated
    #[arg(long, value_name = "CHANNEL=TEXT")]
    message: Vec<Line>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (sender, mut lines) = mpsc::channel(args.message.len() + TYPED_AHEAD);
    args.message.into_iter().try_for_each(|line| sender.try_send(line.into()))?;
    let terminal: Box<dyn Write + Send> =
        if args.listen.is_some() { Box::new(io::stdout()) } else { Box::new(io::stderr()) };
    let stage = Arc::new(Stage::new(terminal, args.say, sender));

    let web = GuardedListener::bind(args.page_port.unwrap_or(0)).await;
    let web = web.context("cannot serve the page; give --page-port another port")?;
    stage.tell_terminal(format!("To talk, open {}", web.link()));

    tokio::select! {
        ended = serve_hosts(args.listen, &mut lines, &stage) => ended,
        ended = web.serve(page::routes(Arc::clone(&stage))) => ended.context("cannot serve the page"),
        () = stage.speak() => Ok(()),
    }
}

async fn serve_hosts(
    listen: Option<SocketAddr>,
    lines: &mut mpsc::Receiver<Said>,
    stage: &Stage,
) -> anyhow::Result<()> {
    let Some(address) = listen else {
        if io::stdin().is_terminal() {
            stage.notice("Waiting for a host on standard input. For a host that dials in, add --listen 7411.");
        }
        serve(Link::stdio()?, lines, stage).await;
        return Ok(());
    };

    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}; give --listen another address"))?;
    stage.tell_terminal(format!("The room is at ws://{}/mcpl", listener.local_addr()?));
    if !address.ip().is_loopback() {
        stage.tell_terminal("It asks for no password: any program that can reach it can join and read it.");
    }
    stage.tell_terminal(HELP);
    let room = RoomServer::new(stage);
    tokio::join!(take_typing(stage), room.run_while(lines, take_hosts(&listener, &room, stage)));
    Ok(())
}

/// Serves one host after another, for ever.
async fn take_hosts(listener: &TcpListener, room: &RoomServer<&Stage>, stage: &Stage) {
    let mut arrivals = pin!(listener::arrivals(listener));
    loop {
        stage.notice("Waiting for a host.");
        let Some(link) = arrivals.next().await else { return };
        let turn_away = arrivals.as_mut().for_each(async |_| stage.tell_terminal("Turned a second host away."));
        tokio::select! {
            biased;
            () = room.serve(link) => stage.notice("The host left."),
            () = turn_away => {}
        }
    }
}

async fn take_typing(stage: &Stage) {
    let mut keyboard = Keyboard::default();
    let mut input = BufReader::new(tokio::io::stdin()).split(b'\n');
    while let Ok(Some(typed)) = input.next_segment().await {
        // Enter alone stops the voice.
        stage.hush();
        match keyboard.read(&String::from_utf8_lossy(&typed)) {
            Ok(line) => stage.say(line.into()).await,
            Err(remark) => stage.tell_terminal(remark),
        }
    }
}
