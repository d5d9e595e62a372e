//! What carries the control plane's frames.

mod lines;
mod tls;

use std::io;
use std::time::Duration;

use lemon_omp_protocol::api::{Class, Code, Error, Result};
pub use lines::Lines;
pub use tls::{cryptography, is_loopback};

/// Queued frames are written once they make this much.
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

pub fn too_large(limit: usize) -> Error {
    Class::InvalidRequest.error(format!("a frame is limited to {limit} bytes"))
}

pub fn too_many_connections(limit: usize) -> Error {
    Code::Unavailable.error(format!("the daemon already has {limit} connections")).hint("close some, and try again")
}

pub fn worker_refusal() -> Error {
    Class::Unauthorized.error("a worker cannot use the daemon that supervises it")
}
