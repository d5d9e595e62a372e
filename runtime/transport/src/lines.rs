//! One frame to a line, on a Unix socket.

use std::io;
use std::time::Duration;

use lemon_omp_protocol::api::Result;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;

use crate::{BATCH_BYTES, Transport, too_large};

pub struct Lines {
    stream: BufReader<UnixStream>,
    line: Vec<u8>,
    unsent: String,
    limit: usize,
    /// The rest of a line that was too long is being dropped.
    is_skipping: bool,
}

impl Lines {
    pub fn new(stream: UnixStream, limit: usize) -> Self {
        Self { stream: BufReader::new(stream), line: Vec::new(), unsent: String::new(), limit, is_skipping: false }
    }
}

impl Transport for Lines {
    async fn receive(&mut self) -> Option<Result<Vec<u8>>> {
        loop {
            let room = self.limit + 1 - self.line.len();
            (&mut self.stream).take(room as u64).read_until(b'\n', &mut self.line).await.ok()?;
            let line = std::mem::take(&mut self.line);
            if line.is_empty() {
                return None;
            }
            let was_skipping = self.is_skipping;
            self.is_skipping = line.len() > self.limit && !line.ends_with(b"\n");
            if was_skipping {
                continue;
            }
            if self.is_skipping {
                return Some(Err(too_large(self.limit)));
            }
            if !line.trim_ascii().is_empty() {
                return Some(Ok(line));
            }
        }
    }

    async fn queue(&mut self, frame: String) -> io::Result<()> {
        if self.unsent.is_empty() {
            // Spares a large frame a copy.
            self.unsent = frame;
        } else {
            self.unsent += &frame;
        }
        self.unsent.push('\n');
        if self.unsent.len() >= BATCH_BYTES {
            self.flush().await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        let unsent = std::mem::take(&mut self.unsent);
        self.stream.write_all(unsent.as_bytes()).await
    }

    async fn abandoned(&mut self) {
        // A socket is nearly always writable, so there is nothing to wait on.
        while self.stream.get_ref().ready(Interest::WRITABLE).await.is_ok_and(|ready| !ready.is_write_closed()) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
