//! The least that pipes and the disk allow.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rusqlite::Connection;

use super::{Home, LINE};
use crate::table::timed;

pub struct Cat {
    input: Option<File>,
    process: Child,
}

impl Cat {
    /// Between two pipes.
    pub fn start() -> Self {
        let (theirs, ours) = std::io::pipe().unwrap();
        Self::reading(theirs.into(), ours.into())
    }

    /// Between a TCP socket and a pipe, as the host is between a model and a server.
    pub fn behind_socket() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let theirs = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let ours = listener.accept().unwrap().0;
        ours.set_nodelay(true).unwrap();
        Self::reading(theirs.into(), ours.into())
    }

    pub fn hop(&mut self, bytes: &[u8]) -> Duration {
        let mut copy = vec![0; bytes.len()];
        timed(|| {
            self.input.as_mut().unwrap().write_all(bytes).unwrap();
            self.process.stdout.as_mut().unwrap().read_exact(&mut copy).unwrap();
        })
    }

    fn reading(theirs: OwnedFd, ours: OwnedFd) -> Self {
        let process = Command::new("cat").stdin(theirs).stdout(Stdio::piped()).spawn().unwrap();
        Self { input: Some(ours.into()), process }
    }
}

impl Drop for Cat {
    fn drop(&mut self) {
        self.input = None;
        self.process.wait().unwrap();
    }
}

/// A database as durable as the host's, on the same disk.
pub struct Commits(Connection, #[expect(dead_code, reason = "it removes the directory")] Home);

impl Commits {
    pub fn open() -> Self {
        let home = Home::new();
        let database = Connection::open(home.path("floor.db")).unwrap();
        database
            .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE lines (text)")
            .unwrap();
        let commits = Self(database, home);
        // A log that has reached its full size is overwritten, which syncs faster than one that grows.
        (0..1100).for_each(|_| _ = commits.one());
        commits
    }

    pub fn one(&self) -> Duration {
        timed(|| self.0.prepare_cached("INSERT INTO lines VALUES (?)").unwrap().execute([LINE]).unwrap())
    }
}
