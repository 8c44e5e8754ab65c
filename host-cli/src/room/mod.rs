//! `mcpl-host room`: a small MCPL server in which a person can talk with an agent.
//!
//! [`Room`] holds the rules and [`serve`] joins it to a host. A front end gives them [`Line`]s and shows [`Event`]s.

mod channel;
mod console;
mod door;
mod history;
mod session;
mod state;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::pin::pin;

use anyhow::Context;
use futures_util::StreamExt;
use jiff::Timestamp;
use mcpl_transport::Link;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

pub use channel::{Channel, Line};
use console::{HELP, Keyboard, Screen};
pub use session::serve;
pub use state::{Event, Room};

const TYPED_AHEAD: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    /// Serve WebSocket at PORT (on loopback) or IP:PORT instead of stdio, and take what you type here
    #[arg(long, value_name = "ADDRESS", value_parser = door::address)]
    listen: Option<SocketAddr>,
    /// Say this once a host connects; CHANNEL is text, voice or transcript. May be repeated
    #[arg(long, value_name = "CHANNEL=TEXT")]
    say: Vec<Line>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (sender, mut lines) = mpsc::channel(args.say.len() + TYPED_AHEAD);
    args.say.into_iter().try_for_each(|line| sender.try_send(line))?;
    let mut room = Room::new(Timestamp::now());

    let Some(address) = args.listen else {
        let show = show_on(io::stderr());
        if io::IsTerminal::is_terminal(&io::stdin()) {
            show(Event::Notice("Waiting for a host on standard input. To talk here, add --listen 7411.".to_owned()));
        }
        serve(&mut room, Link::stdio()?, &mut lines, show).await;
        return Ok(());
    };

    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}; give --listen another address"))?;
    let show = show_on(io::stdout());
    show(Event::Notice(format!("The room is at ws://{}/mcpl", listener.local_addr()?)));
    if !address.ip().is_loopback() {
        show(Event::Notice("It asks for no password: any program that can reach it can join and read it.".to_owned()));
    }
    show(Event::Notice(HELP.to_owned()));
    tokio::join!(take_typing(sender, &show), take_hosts(&listener, &mut room, &mut lines, &show));
    Ok(())
}

/// Serves one host after another, for ever.
async fn take_hosts(listener: &TcpListener, room: &mut Room, lines: &mut mpsc::Receiver<Line>, show: &impl Fn(Event)) {
    let mut arrivals = pin!(door::arrivals(listener));
    loop {
        show(Event::Notice("Waiting for a host.".to_owned()));
        let Some(link) = arrivals.next().await else { return };
        let turn_away = arrivals.as_mut().for_each(async |_| show(Event::Notice("Turned a second host away.".into())));
        tokio::select! {
            biased;
            () = serve(room, link, lines, show) => show(Event::Notice("The host left.".to_owned())),
            () = turn_away => {}
        }
    }
}

async fn take_typing(lines: mpsc::Sender<Line>, show: &impl Fn(Event)) {
    let mut keyboard = Keyboard::default();
    let mut input = BufReader::new(tokio::io::stdin()).split(b'\n');
    while let Ok(Some(typed)) = input.next_segment().await {
        match keyboard.read(&String::from_utf8_lossy(&typed)) {
            Ok(line) => drop(lines.send(line).await),
            Err(remark) => show(Event::Notice(remark)),
        }
    }
}

fn show_on(output: impl Write) -> impl Fn(Event) {
    let state = RefCell::new((Screen::default(), output));
    move |event| {
        let (screen, output) = &mut *state.borrow_mut();
        // With nobody to show it to, going on would tell the host that its posts were delivered.
        if output.write_all(screen.render(&event).as_bytes()).and_then(|()| output.flush()).is_err() {
            std::process::exit(1);
        }
    }
}
