//! The two pipes to one gateway, which all its exchanges share.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lemon_omp_protocol::omp::gateway::{FromGateway, ToGateway};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::Instant;

use super::Order;
use crate::host::{blocking, keeper, lock};

/// The number of what belongs to no exchange.
const NO_EXCHANGE: u64 = 0;

#[derive(Clone)]
pub struct Link(Arc<Mutex<Shared>>);

struct Shared {
    /// `None` once the gateway takes no more.
    outbox: Option<mpsc::UnboundedSender<Letter>>,
    /// Each holds at most what a model writes in one call.
    exchanges: HashMap<u64, mpsc::UnboundedSender<FromGateway>>,
    last_number: u64,
    last_used: Instant,
    /// What it said as it ended.
    last_words: Option<String>,
}

/// With the room that its sender has set aside for it, which bounds the outbox.
type Letter = (u64, ToGateway, Option<Arc<OwnedSemaphorePermit>>);

/// One list or one call. Dropping it aborts that.
pub(super) struct Exchange {
    link: Link,
    number: u64,
    pub replies: mpsc::UnboundedReceiver<FromGateway>,
}

impl Link {
    /// The gateway runs for as long as the future does. What is sent meanwhile waits for its boot.
    pub fn start(order: Arc<Order>) -> (Self, impl Future<Output = ()> + Send + use<>) {
        let (outbox, letters) = mpsc::unbounded_channel();
        let link = Self(Arc::new(Mutex::new(Shared {
            outbox: Some(outbox),
            exchanges: HashMap::new(),
            last_number: NO_EXCHANGE,
            last_used: Instant::now(),
            last_words: None,
        })));
        link.send((NO_EXCHANGE, ToGateway::Setup(order.setup.clone()), None));
        let closer = CloseOnDrop(link.clone());
        let running = async move {
            let last_words = run(order, letters, &closer.0).await.unwrap_or_else(|error| Some(error.to_string()));
            let mut shared = lock(&closer.0.0);
            if shared.outbox.is_some() {
                tracing::warn!(last_words, "the gateway has ended by itself");
            }
            shared.last_words = last_words;
            drop(shared);
            drop(closer);
        };
        (link, running)
    }

    pub fn is_open(&self) -> bool {
        lock(&self.0).outbox.is_some()
    }

    /// Ends the gateway, and with it the calls under way.
    pub fn close(&self) {
        lock(&self.0).outbox = None;
    }

    /// Zero while it is in use.
    pub fn idle_time(&self) -> Duration {
        let shared = lock(&self.0);
        if shared.exchanges.is_empty() { shared.last_used.elapsed() } else { Duration::ZERO }
    }

    /// Whether a door holds it, beside whoever asks and the future that runs it.
    pub fn has_workers(&self) -> bool {
        Arc::strong_count(&self.0) > 2
    }

    pub(super) fn begin(&self, message: ToGateway, room: Option<Arc<OwnedSemaphorePermit>>) -> Exchange {
        let (sender, replies) = mpsc::unbounded_channel();
        let mut shared = lock(&self.0);
        shared.last_number += 1;
        let number = shared.last_number;
        if shared.outbox.is_some() {
            shared.exchanges.insert(number, sender);
        }
        drop(shared);
        self.send((number, message, room));
        Exchange { link: self.clone(), number, replies }
    }

    fn send(&self, letter: Letter) {
        if lock(&self.0).outbox.as_ref().is_none_or(|outbox| outbox.send(letter).is_err()) {
            tracing::trace!("the gateway was gone before a message to it");
        }
    }

    fn deliver(&self, number: u64, reply: FromGateway) {
        let mut shared = lock(&self.0);
        shared.last_used = Instant::now();
        let is_last = reply == FromGateway::End {};
        let is_delivered = shared.exchanges.get(&number).is_some_and(|exchange| exchange.send(reply).is_ok());
        if is_last || !is_delivered {
            shared.exchanges.remove(&number);
        }
    }
}

impl Exchange {
    pub fn send(&self, message: ToGateway) {
        self.link.send((self.number, message, None));
    }

    /// Why the replies have stopped before their end.
    pub fn cause_of_loss(&self) -> String {
        match &lock(&self.link.0).last_words {
            Some(said) => format!("the connection to the model gateway was closed: {said}"),
            None => "the connection to the model gateway was closed".to_owned(),
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let was_under_way = lock(&self.link.0).exchanges.remove(&self.number).is_some();
        if was_under_way {
            self.send(ToGateway::Abort {});
        }
    }
}

struct CloseOnDrop(Link);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
        lock(&self.0.0).exchanges.clear();
    }
}

/// Returns the reason that the gateway gave for its end.
async fn run(order: Arc<Order>, letters: mpsc::UnboundedReceiver<Letter>, link: &Link) -> io::Result<Option<String>> {
    let program = blocking(move || order.program()).await.map_err(io::Error::other)?;
    let (mut child, mut lifeline) = program.start().await?;
    tracing::debug!(keeper = child.id(), "started a gateway");
    let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let talking = async {
        let ended = tokio::select! {
            ended = write(stdin, letters) => ended,
            ended = read(stdout, link) => ended,
        };
        if let Err(error) = ended {
            tracing::debug!(%error, "cannot talk to the gateway");
        }
        lifeline.stop();
    };
    let ((), stderr) = tokio::join!(talking, keeper::read_tail(child.stderr.take()));
    keeper::reap(&mut child, async {}).await?;
    Ok(stderr.reason().map(|reason| reason.to_string()))
}

async fn write(mut stdin: ChildStdin, mut letters: mpsc::UnboundedReceiver<Letter>) -> io::Result<()> {
    while let Some((number, message, _room)) = letters.recv().await {
        let mut line = serde_json::to_vec(&(number, message))?;
        line.push(b'\n');
        stdin.write_all(&line).await?;
    }
    Ok(())
}

async fn read(stdout: ChildStdout, link: &Link) -> io::Result<()> {
    let mut lines = BufReader::new(stdout).lines();
    while let Some(line) = lines.next_line().await? {
        let (number, reply) = serde_json::from_str(&line)?;
        link.deliver(number, reply);
    }
    Ok(())
}
