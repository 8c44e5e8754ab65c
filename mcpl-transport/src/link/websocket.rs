//! WebSocket links, dialled and accepted. No error from here holds a URL's path or query, where tokens are.

use std::future::ready;
use std::io;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use mcpl_proto::{Fault, MAX_FRAME_BYTES, McplUri, UriError};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::handshake::client::Request;
use tokio_tungstenite::tungstenite::http::{HeaderValue, header::AUTHORIZATION};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Bytes, Error, Message};
use url::Url;

use super::{Link, Reader, Writer};

const OPEN_TIMEOUT: Duration = Duration::from_secs(15);
const TOKEN_REFUSED: u16 = 4001;

impl Link {
    /// Completes the WebSocket handshake of a host that dialled in. It checks no token and no path.
    pub async fn accept_websocket(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let accepted = timeout(OPEN_TIMEOUT, tokio_tungstenite::accept_async_with_config(stream, Some(limits())));
        accepted.await?.map(Self::websocket).map_err(io::Error::other)
    }

    pub(crate) async fn dial(request: Request) -> Result<Self, String> {
        // Without this, rustls panics in a program that also links its other provider.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let address = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let dialled = tokio_tungstenite::connect_async_tls_with_config(request, Some(limits()), true, None);
        let cause = match timeout(OPEN_TIMEOUT, dialled).await {
            Ok(Ok((socket, _))) => return Ok(Self::websocket(socket)),
            Ok(Err(Error::Http(response))) if matches!(response.status().as_u16(), 401 | 403) => {
                return Err(format!("{address} refused the token (HTTP {}). Check the token", response.status()));
            }
            Ok(Err(Error::Http(response))) => format!("it answered HTTP {}", response.status()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {OPEN_TIMEOUT:?}"),
        };
        Err(format!("cannot connect to {address}: {cause}. Check the url, and that the server is running"))
    }

    fn websocket(socket: WebSocketStream<impl AsyncRead + AsyncWrite + Send + Unpin + 'static>) -> Self {
        let (sink, stream) = socket.split();
        let sink = sink.sink_map_err(io::Error::other).with(|line: String| ready(Ok(Message::text(line))));
        Self { reader: Reader::Messages(stream.map(payload).boxed()), writer: Writer::Messages(Box::pin(sink)) }
    }
}

/// The HTTP request that opens `url`, with the token in its query or, if `bearer`, in a header.
pub(crate) fn dial_request(url: &str, token: Option<&str>, bearer: bool) -> Result<Request, String> {
    let invalid = |cause: &dyn std::fmt::Display| format!("its url is not valid: {cause}. Correct the url");
    let mut url = match McplUri::parse(url) {
        Ok(uri) => Url::parse(&uri.transport),
        Err(UriError::Scheme) => Url::parse(url),
        Err(error) => return Err(invalid(&error)),
    }
    .map_err(|error| invalid(&error))?;
    if !matches!(url.scheme(), "ws" | "wss") {
        return Err(invalid(&"it must start with ws://, wss:// or mcpl://"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid(&UriError::Userinfo));
    }
    if let Some(token) = token.filter(|_| !bearer) {
        url.query_pairs_mut().append_pair("token", token);
    }
    let mut request = url.as_str().into_client_request().map_err(|_| invalid(&"HTTP cannot carry it"))?;
    if let Some(token) = token.filter(|_| bearer) {
        let mut value = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| "its token has a character that an HTTP header cannot carry. Check the token")?;
        value.set_sensitive(true);
        request.headers_mut().insert(AUTHORIZATION, value);
    }
    Ok(request)
}

fn limits() -> WebSocketConfig {
    WebSocketConfig::default().max_message_size(Some(MAX_FRAME_BYTES)).max_frame_size(Some(MAX_FRAME_BYTES))
}

fn payload(message: Result<Message, Error>) -> Result<Bytes, String> {
    match message {
        Ok(Message::Text(text)) => Ok(text.into()),
        Ok(Message::Binary(bytes)) => Ok(bytes),
        Ok(Message::Close(Some(close))) if u16::from(close.code) == TOKEN_REFUSED => {
            Err(format!("the token was refused or has expired (close code {TOKEN_REFUSED})"))
        }
        Ok(Message::Close(_)) => Err("the other side closed the connection".to_owned()),
        Ok(_) => Ok(Bytes::new()),
        Err(Error::Capacity(_)) => Err(Fault::TooLarge.to_string()),
        Err(error) => Err(format!("reading failed: {error}")),
    }
}
