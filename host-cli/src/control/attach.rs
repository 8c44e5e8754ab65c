//! `mcpl-host attach`: the terminal, for a host that runs elsewhere on this machine.

use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use agent_core::Writing;
use anyhow::{Context, Result, bail};
use axum::http::{HeaderMap, header::AUTHORIZATION};
use jsonrpsee::client_transport::ws::WsTransportClientBuilder;
use jsonrpsee::core::client::{Client, ClientBuilder, ClientT, Error, Subscription, SubscriptionClientT};
use jsonrpsee::rpc_params;
use tokio::sync::mpsc;

use super::api::LARGEST_ANSWER;
use super::chat::Event;
use super::door;
use crate::data_dir::Which;
use crate::signals::StopSignals;
use crate::terminal::Terminal;
use crate::web_guard::random_token;

const GONE: &str = "the connection to the host has ended";
/// Waiting for the turns to finish has no bound but Ctrl-C.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub async fn run(host: Which) -> Result<()> {
    let data_dir = host.data_dir()?;
    let mut signals = StopSignals::new(std::io::stdin().is_terminal())?;
    let Some(connected) = signals.or(connect(&data_dir)).await else { return Ok(()) };
    let (client, chat) = connected.with_context(|| format!("cannot reach a running host in {}", data_dir.display()))?;
    tracing::info!("attached; /help lists the commands, and Ctrl-C leaves the host running");

    let (terminal, lines) = Terminal::open();
    let mark = random_token()?;
    let both = async { tokio::try_join!(enter(&client, lines, &terminal, &mark), show(chat, &terminal, &mark)) };
    let outcome = signals.or(both).await;
    signals.or(terminal.close(matches!(outcome, Some(Ok(_))))).await;
    outcome.transpose().map(drop)
}

async fn connect(data_dir: &Path) -> Result<(Client, Subscription<Event>)> {
    let socket = door::connect(data_dir).await?;
    let headers = HeaderMap::from_iter([(AUTHORIZATION, format!("Bearer {}", door::read_token(data_dir)?).parse()?)]);
    let transport = WsTransportClientBuilder::default().set_headers(headers).max_response_size(LARGEST_ANSWER);
    let (sender, receiver) = transport.build_with_stream("ws://localhost/rpc".parse()?, socket).await?;
    let client = ClientBuilder::new().request_timeout(NO_TIMEOUT).max_buffer_capacity_per_subscription(1 << 16);
    let client = client.build_with_tokio(sender, receiver);
    let chat = client.subscribe("chat.subscribe", rpc_params![], "chat.unsubscribe").await?;
    Ok((client, chat))
}

/// Hands over each line, and after the last has the host mark the end of its replies.
async fn enter(client: &Client, mut lines: mpsc::Receiver<String>, terminal: &Terminal, mark: &str) -> Result<()> {
    while let Some(line) = lines.recv().await {
        match client.request::<Option<String>, _>("enter", [line]).await {
            Ok(answer) => answer.iter().for_each(|answer| terminal.print(answer)),
            Err(Error::Call(error)) => tracing::error!("{}", error.message()),
            Err(_) => bail!(GONE),
        }
    }
    client.request("idle", [mark]).await.ok().context(GONE)
}

async fn show(mut chat: Subscription<Event>, terminal: &Terminal, own_mark: &str) -> Result<()> {
    loop {
        match chat.next().await.context(GONE)?? {
            Event::Writing { agent, text } => terminal.show_writing(&agent, Writing::Text(&text)),
            Event::Finished { agent } => terminal.show_writing(&agent, Writing::Finished),
            Event::Discarded { agent } => terminal.show_writing(&agent, Writing::Discarded),
            // Leaving is the only way to stop counting as a place.
            Event::Reply { agent, text } if !terminal.show_reply(&agent, &text) => {
                bail!("standard output takes no more replies")
            }
            Event::Idle { mark } if mark == own_mark => return Ok(()),
            _ => {}
        }
    }
}
