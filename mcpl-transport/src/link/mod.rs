//! The ways in which frames travel.

mod child;
mod eagerness;
mod websocket;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::pin::Pin;

use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Sink, SinkExt, StreamExt};
use mcpl_proto::Decoder;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::{UnixStream, unix::pipe};
use tokio::time::Interval;
use tokio_tungstenite::tungstenite::{Bytes, Message};

use child::Child;
pub(crate) use eagerness::Eagerness;
pub(crate) use websocket::dial_request;

const BUFFER_BYTES: usize = 64 << 10;

/// An open, two-way path to the other side.
pub struct Link {
    pub(crate) reader: Reader,
    pub(crate) writer: Writer,
    pub(crate) eagerness: Eagerness,
}

pub(crate) enum Reader {
    Lines(BufReader<Box<dyn AsyncRead + Send + Unpin>>, Option<Box<Child>>),
    Messages(BoxStream<'static, Result<Bytes, String>>),
}

pub(crate) enum Writer {
    Lines(BufWriter<Box<dyn AsyncWrite + Send + Unpin>>),
    /// With the times at which to ping.
    Messages(Pin<Box<dyn Sink<Message, Error = io::Error> + Send>>, Interval),
}

impl Link {
    /// One frame per line over any byte stream.
    pub fn new(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self { eagerness: Eagerness::NEVER, ..Self::lines(Box::new(reader), Box::new(writer), None) }
    }

    /// Two links joined in memory.
    pub fn pair() -> (Self, Self) {
        let (near, far) = tokio::io::duplex(BUFFER_BYTES);
        (Self::new(near), Self::new(far))
    }

    /// This process's standard input and output. Pipes and sockets are read without a blocking thread.
    pub fn stdio() -> io::Result<Self> {
        let reader: Box<dyn AsyncRead + Send + Unpin> = match Stdio::of(io::stdin().as_fd())? {
            Stdio::Pipe(file) => Box::new(pipe::Receiver::from_file(file)?),
            Stdio::Socket(socket) => Box::new(socket),
            Stdio::Other => Box::new(tokio::io::stdin()),
        };
        let writer: Box<dyn AsyncWrite + Send + Unpin> = match Stdio::of(io::stdout().as_fd())? {
            Stdio::Pipe(file) => Box::new(pipe::Sender::from_file(file)?),
            Stdio::Socket(socket) => Box::new(socket),
            Stdio::Other => Box::new(tokio::io::stdout()),
        };
        Ok(Self::lines(reader, writer, None))
    }

    fn lines(
        reader: Box<dyn AsyncRead + Send + Unpin>,
        writer: Box<dyn AsyncWrite + Send + Unpin>,
        child: Option<Child>,
    ) -> Self {
        Self {
            reader: Reader::Lines(BufReader::with_capacity(BUFFER_BYTES, reader), child.map(Box::new)),
            writer: Writer::Lines(BufWriter::with_capacity(BUFFER_BYTES, writer)),
            eagerness: Eagerness::WHEN_QUICK,
        }
    }
}

impl Reader {
    /// Gives the decoder what arrives next, or says why nothing more will. Cancelling this loses nothing.
    pub async fn read(&mut self, decoder: &mut Decoder) -> Result<(), String> {
        const CLOSED: &str = "the other side closed the connection";
        match self {
            Self::Messages(messages) => {
                // Messages that arrived together are taken together, as lines are.
                let (mut arrived, mut bytes) = (Some(messages.next().await), 0);
                while let Some(message) = arrived {
                    let message = message.ok_or(CLOSED)??;
                    decoder.push_message(&message);
                    bytes += message.len() + 1;
                    arrived = (bytes < BUFFER_BYTES).then(|| messages.next().now_or_never()).flatten();
                }
            }
            Self::Lines(lines, child) => {
                let bytes = tokio::select! {
                    biased;
                    bytes = lines.fill_buf() => bytes.map_err(|error| format!("reading failed: {error}"))?,
                    Some(()) = async { child.as_mut()?.gone().await; Some(()) } => &[],
                };
                let length = bytes.len();
                decoder.push(bytes);
                lines.consume(length);
                if length == 0 {
                    return Err(CLOSED.to_owned());
                }
            }
        }
        Ok(())
    }

    /// Stops the child process, if there is one, and says how it ended if it did so by itself.
    pub async fn stop(&mut self) -> Option<String> {
        match self {
            Self::Lines(_, Some(child)) => child.stop().await,
            _ => None,
        }
    }
}

impl Writer {
    /// Buffers one frame.
    pub async fn feed(&mut self, mut line: String) -> io::Result<()> {
        match self {
            Self::Messages(sink, _) => sink.feed(Message::text(line)).await,
            Self::Lines(lines) => {
                line.push('\n');
                lines.write_all(line.as_bytes()).await
            }
        }
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Messages(sink, _) => sink.flush().await,
            Self::Lines(lines) => lines.flush().await,
        }
    }

    /// Waits for `work`. It returns early with a ping buffered, if one falls due.
    pub async fn idle_until(&mut self, work: impl Future<Output = ()>) -> io::Result<()> {
        match self {
            Self::Messages(sink, pings) => tokio::select! {
                biased;
                _ = pings.tick() => sink.feed(Message::Ping(Bytes::new())).await?,
                () = work => {}
            },
            Self::Lines(_) => work.await,
        }
        Ok(())
    }

    pub async fn close(&mut self) -> io::Result<()> {
        self.flush().await?;
        match self {
            Self::Messages(sink, _) => sink.close().await,
            Self::Lines(lines) => lines.shutdown().await,
        }
    }
}

/// Node gives its children sockets where other parents give pipes.
enum Stdio {
    Pipe(File),
    Socket(UnixStream),
    Other,
}

impl Stdio {
    fn of(descriptor: BorrowedFd<'_>) -> io::Result<Self> {
        let file = File::from(descriptor.try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        if kind.is_socket() {
            let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
            socket.set_nonblocking(true)?;
            return UnixStream::from_std(socket).map(Self::Socket);
        }
        Ok(if kind.is_fifo() { Self::Pipe(file) } else { Self::Other })
    }
}

/// A peer's text with its control characters escaped.
pub(crate) fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { printable.extend(character.escape_default()) } else { printable.push(character) }
    }
    printable
}
