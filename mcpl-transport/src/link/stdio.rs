//! A server's own standard input and output.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

use tokio::net::{UnixStream, unix::pipe};

use super::{LineReader, Link, Reader, Writer};

impl Link {
    /// This process's standard input and output. Pipes and sockets are read without a blocking thread.
    pub fn stdio() -> io::Result<Self> {
        let lines = match StandardStream::of(io::stdin().as_fd())? {
            StandardStream::Pipe(file) => LineReader::new(pipe::Receiver::from_file(file)?),
            StandardStream::Socket(socket) => LineReader::new(socket),
            StandardStream::Other => LineReader::new(tokio::io::stdin()),
        };
        let writer = match StandardStream::of(io::stdout().as_fd())? {
            StandardStream::Pipe(file) => Writer::lines(pipe::Sender::from_file(file)?),
            StandardStream::Socket(socket) => Writer::lines(socket),
            StandardStream::Other => Writer::lines(tokio::io::stdout()),
        };
        Ok(Self { reader: Reader::Lines(lines), writer })
    }
}

/// Node gives its children sockets where other parents give pipes.
enum StandardStream {
    Pipe(File),
    Socket(UnixStream),
    Other,
}

impl StandardStream {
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
