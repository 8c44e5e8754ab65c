//! Lets hosts in over WebSocket, and keeps web pages out.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use mcpl_transport::Link;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

const MAX_HANDSHAKES: usize = 16;
const MAX_HEAD_BYTES: usize = 8 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(20);
const FORBIDDEN: &[u8] = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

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
    sockets.map(admit).buffer_unordered(MAX_HANDSHAKES).filter_map(async |link| link.ok())
}

/// Any page may open a WebSocket to loopback, but its browser always adds `Origin`, which no host needs to send.
async fn admit(mut socket: TcpStream) -> io::Result<Link> {
    let mut head = timeout(HEAD_TIMEOUT, peek_head(&socket)).await??;
    if head.to_ascii_lowercase().split(|&byte| byte == b'\n').any(|line| line.starts_with(b"origin:")) {
        // Closing with the request unread would reset the connection, and lose the answer.
        socket.read_exact(&mut head).await?;
        socket.write_all(FORBIDDEN).await?;
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Link::accept_websocket(socket).await
}

/// The whole head of the HTTP request, left unread for the handshake.
async fn peek_head(socket: &TcpStream) -> io::Result<Vec<u8>> {
    loop {
        let mut head = vec![0; MAX_HEAD_BYTES];
        let length = socket.peek(&mut head).await?;
        head.truncate(length);
        if head.trim_ascii_start().windows(4).any(|bytes| bytes == b"\r\n\r\n") {
            return Ok(head);
        }
        if length == 0 || length == MAX_HEAD_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // A peek cannot wait for more bytes.
        sleep(RETRY_PAUSE).await;
    }
}
