//! Reads and decodes omp's stdout, and hands the driver one batch of frames at a time.
//!
//! Being woken costs more than reading. So during a flood the socket leaves the reactor and is drained on a short
//! timer; at any other time a frame is read the moment that it comes.

use std::cell::RefCell;
use std::io::{self, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use lemon_omp_protocol::omp::Decoder;
use nix::sys::socket::{setsockopt, sockopt};
use ractor::ActorRef;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::DriverMsg;

const READ_BYTES: usize = 64 << 10;
/// A flood is this much, twice within a pause.
const FLOOD_BYTES: usize = 16 << 10;
const FLOOD_PAUSE: Duration = Duration::from_millis(2);
/// Room for what omp writes during a pause.
const SOCKET_BYTES: usize = 1 << 20;

/// Our end and omp's. A socket pair costs far less CPU than a pipe, at the rate at which omp writes.
pub fn stdout_pair() -> io::Result<(UnixStream, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    setsockopt(&theirs, sockopt::SndBuf, &SOCKET_BYTES)?;
    Ok((ours, theirs))
}

thread_local! {
/// Nothing is awaited between a read and its decoding, so all sessions can share it.
static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BYTES]);
}

struct Reader {
    driver: ActorRef<DriverMsg>,
    decoder: Decoder,
    one_batch: Arc<Semaphore>,
}

pub async fn read(stdout: UnixStream, driver: ActorRef<DriverMsg>) {
    let mut reader = Reader { driver, decoder: Decoder::default(), one_batch: Arc::new(Semaphore::new(1)) };
    let _ = reader.follow(stdout).await;
    let _ = reader.driver.cast(DriverMsg::OutputEnded);
}

impl Reader {
    /// Ends only with an error, which the end of the stream is too.
    async fn follow(&mut self, mut stdout: UnixStream) -> io::Result<()> {
        loop {
            let (watched, mut last_large) = (tokio::net::UnixStream::from_std(stdout)?, None::<Instant>);
            loop {
                watched.readable().await?;
                let is_large = self.drain(|buffer| watched.try_read(buffer)).await? >= FLOOD_BYTES;
                if is_large && last_large.replace(Instant::now()).is_some_and(|at| at.elapsed() < FLOOD_PAUSE) {
                    break;
                }
            }
            stdout = watched.into_std()?;
            while self.drain_after_pause(&stdout).await? >= FLOOD_BYTES {}
        }
    }

    async fn drain_after_pause(&mut self, mut stdout: &UnixStream) -> io::Result<usize> {
        tokio::time::sleep(FLOOD_PAUSE).await;
        self.drain(|buffer| stdout.read(buffer)).await
    }

    /// Reads all that is there, and returns how much that was.
    async fn drain(&mut self, mut read: impl FnMut(&mut [u8]) -> io::Result<usize>) -> io::Result<usize> {
        let (mut total, mut frames) = (0, Vec::new());
        loop {
            let count = BUFFER.with_borrow_mut(|buffer| match read(buffer) {
                Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
                count => count.inspect(|count| self.decoder.feed(&buffer[..*count], &mut frames)),
            });
            let fresh = *count.as_ref().unwrap_or(&0);
            total += fresh;
            if !frames.is_empty() && (fresh == 0 || total >= SOCKET_BYTES) {
                let permit = self.one_batch.clone().acquire_owned().await.map_err(io::Error::other)?;
                let _ = self.driver.cast(DriverMsg::Frames(std::mem::take(&mut frames), permit));
            }
            if count? == 0 {
                return Ok(total);
            }
            // An omp that never pauses must not keep the thread from the other sessions.
            tokio::task::consume_budget().await;
        }
    }
}
