//! Learns where the operator's browser ended up after a login: it comes to a loopback port, or they paste its address.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::RawQuery;
use axum::routing::get;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;

const PATH: &str = "/callback";
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Callback {
    address: String,
    visits: mpsc::Receiver<String>,
}

impl Callback {
    /// Listens at `port`, or else at any free one.
    pub async fn listen(port: Option<u16>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await;
        let listener = listener.context("cannot listen for the browser")?;
        let address = format!("http://{}{PATH}", listener.local_addr()?);
        let (sender, visits) = mpsc::channel(1);
        let visited = address.clone();
        let page = move |RawQuery(query): RawQuery| async move {
            let _ = sender.send(format!("{visited}?{}", query.unwrap_or_default())).await;
            "You can close this page. The terminal says whether the login worked."
        };
        tokio::spawn(axum::serve(listener, Router::new().route(PATH, get(page))).into_future());
        Ok(Self { address, visits })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// The first address, visited or pasted, that is the answer.
    pub async fn wait(&mut self, is_answer: impl Fn(&str) -> bool) -> Result<String> {
        let mut pasted = BufReader::new(tokio::io::stdin()).lines();
        let answer = async {
            loop {
                let address = tokio::select! {
                    Some(address) = self.visits.recv() => address,
                    Ok(Some(line)) = pasted.next_line() => line.trim().to_owned(),
                    else => return None,
                };
                if is_answer(&address) {
                    return Some(address);
                }
                tracing::warn!("that is not this login's answer, which starts with {}?", self.address);
            }
        };
        timeout(PATIENCE, answer).await.ok().flatten().context("no browser came back in ten minutes")
    }
}
