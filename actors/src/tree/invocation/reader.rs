//! Reads and decodes omp's stdout, and hands the driver one batch of frames at a time.
//!
//! Being woken costs more than reading. So during a flood the socket leaves the reactor and is drained on a short
//! timer; at any other time a frame is read the moment that it comes.

use std::cell::RefCell;
use std::convert::Infallible;
use std::io::{self, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use lemon_omp_protocol::omp::{Decoder, Frame};
use ractor::ActorRef;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::driver::DriverMsg;
use crate::tree::actor::post;

const READ_BYTES: usize = 64 << 10;
/// A flood is this much, twice within a pause.
const FLOOD_BYTES: usize = 16 << 10;
const FLOOD_PAUSE: Duration = Duration::from_millis(2);
/// With this much read, the frames so far are handed on though more is coming.
const BATCH_BYTES: usize = 1 << 20;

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
    let Err(cause) = reader.follow(stdout).await;
    tracing::debug!(%cause, "omp's output has ended");
    post(&reader.driver, DriverMsg::OutputEnded);
}

impl Reader {
    /// The end of the stream is an error too.
    async fn follow(&mut self, mut stdout: UnixStream) -> io::Result<Infallible> {
        loop {
            let watched = tokio::net::UnixStream::from_std(stdout)?;
            self.read_until_flood(&watched).await?;
            stdout = watched.into_std()?;
            while self.drain_after_pause(&stdout).await? >= FLOOD_BYTES {}
        }
    }

    async fn read_until_flood(&mut self, stdout: &tokio::net::UnixStream) -> io::Result<()> {
        let mut last_large_read = None::<Instant>;
        loop {
            stdout.readable().await?;
            let bytes = self.drain(|buffer| stdout.try_read(buffer)).await?;
            if bytes < FLOOD_BYTES {
                continue;
            }
            if last_large_read.is_some_and(|at| at.elapsed() < FLOOD_PAUSE) {
                return Ok(());
            }
            last_large_read = Some(Instant::now());
        }
    }

    async fn drain_after_pause(&mut self, mut stdout: &UnixStream) -> io::Result<usize> {
        tokio::time::sleep(FLOOD_PAUSE).await;
        self.drain(|buffer| stdout.read(buffer)).await
    }

    /// Reads all that is there, and returns how much that was.
    async fn drain(&mut self, mut read: impl FnMut(&mut [u8]) -> io::Result<usize>) -> io::Result<usize> {
        let mut total = 0;
        let mut frames = Vec::new();
        loop {
            let outcome = self.decode_next(&mut read, &mut frames);
            let count = *outcome.as_ref().unwrap_or(&0);
            total += count;
            if !frames.is_empty() && (count == 0 || total >= BATCH_BYTES) {
                let permit = self.one_batch.clone().acquire_owned().await.map_err(io::Error::other)?;
                post(&self.driver, DriverMsg::Frames(std::mem::take(&mut frames), permit));
            }
            // Only now, so that the frames before an error are not lost.
            if outcome? == 0 {
                return Ok(total);
            }
            // An omp that never pauses must not keep the thread from the other sessions.
            tokio::task::consume_budget().await;
        }
    }

    /// Returns how many bytes there were.
    fn decode_next(
        &mut self,
        read: &mut impl FnMut(&mut [u8]) -> io::Result<usize>,
        frames: &mut Vec<Frame>,
    ) -> io::Result<usize> {
        BUFFER.with_borrow_mut(|buffer| match read(buffer) {
            Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => {
                self.decoder.feed(&buffer[..count], frames);
                Ok(count)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
            Err(error) => Err(error),
        })
    }
}
