//! Lets hosts in over WebSocket.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use mcpl_transport::Link;
use tokio::net::TcpListener;
use tokio::time::sleep;

const MAX_HANDSHAKES: usize = 16;
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// Reads `PORT` or `localhost:PORT`, which mean loopback, or `IP:PORT`.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    match text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse().map_err(|_| "write a port, such as 7411, or IP:PORT".to_owned()),
    }
}

/// The hosts that complete a handshake. One that stalls does not hold up the next.
pub fn arrivals(listener: &TcpListener) -> impl Stream<Item = Link> {
    let sockets = stream::repeat(listener).then(async |listener| {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => return socket,
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    });
    sockets.map(Link::accept_websocket).buffer_unordered(MAX_HANDSHAKES).filter_map(async |link| link.ok())
}
