//! What carries the control plane's frames.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use lemon_omp_protocol::api::{Class, Code, Error, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};

pub const BATCH_BYTES: usize = 32 << 10;
/// Out of descriptors, `accept` fails again at once.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub trait Transport: Send {
    /// The next frame; an error for one that is refused, and `None` at the end. Safe to use in `select!`.
    fn receive(&mut self) -> impl Future<Output = Option<Result<Vec<u8>>>> + Send;

    /// It may wait in a buffer until the next flush.
    fn queue(&mut self, frame: String) -> impl Future<Output = io::Result<()>> + Send;

    fn flush(&mut self) -> impl Future<Output = io::Result<()>> + Send;

    fn send(&mut self, frame: String) -> impl Future<Output = io::Result<()>> + Send {
        async {
            self.queue(frame).await?;
            self.flush().await
        }
    }

    /// After the last frame: completes once the peer has stopped listening too.
    fn abandoned(&mut self) -> impl Future<Output = ()> + Send;
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds in seconds with only a C compiler")]
pub fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub fn too_large(limit: usize) -> Error {
    Class::InvalidRequest.error(format!("a frame is limited to {limit} bytes"))
}

pub fn too_many(limit: usize) -> Error {
    Code::Unavailable.error(format!("the daemon already has {limit} connections")).hint("close some, and try again")
}

pub fn worker_refusal() -> Error {
    Class::Unauthorized.error("a worker cannot use the daemon that supervises it")
}

/// One frame to a line, on a Unix socket.
pub struct Lines {
    stream: BufReader<UnixStream>,
    line: Vec<u8>,
    unsent: String,
    limit: usize,
    /// The rest of a line that was too long is being dropped.
    skipping: bool,
}

impl Lines {
    pub fn new(stream: UnixStream, limit: usize) -> Self {
        Self { stream: BufReader::new(stream), line: Vec::new(), unsent: String::new(), limit, skipping: false }
    }
}

impl Transport for Lines {
    async fn receive(&mut self) -> Option<Result<Vec<u8>>> {
        loop {
            let room = self.limit + 1 - self.line.len();
            (&mut self.stream).take(room as u64).read_until(b'\n', &mut self.line).await.ok()?;
            let line = std::mem::take(&mut self.line);
            let is_cut = line.len() > self.limit && !line.ends_with(b"\n");
            match std::mem::replace(&mut self.skipping, is_cut) {
                _ if line.is_empty() => return None,
                false if is_cut => {
                    return Some(Err(too_large(self.limit)));
                }
                false if !line.trim_ascii().is_empty() => return Some(Ok(line)),
                _ => {}
            }
        }
    }

    async fn queue(&mut self, frame: String) -> io::Result<()> {
        if self.unsent.is_empty() {
            self.unsent = frame
        } else {
            self.unsent += &frame
        }
        self.unsent.push('\n');
        if self.unsent.len() < BATCH_BYTES { Ok(()) } else { self.flush().await }
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(std::mem::take(&mut self.unsent).as_bytes()).await
    }

    async fn abandoned(&mut self) {
        // A socket is nearly always writable, so there is nothing to wait on.
        while self.stream.get_ref().ready(Interest::WRITABLE).await.is_ok_and(|ready| !ready.is_write_closed()) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

/// Whether a URL's host is this machine, so that it may be reached without TLS.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
