//! stdio for the protocol library, whose own queue has no bound. This tells how far behind the editor is.

use std::io::{self, Write};

use agent_client_protocol::Lines;
use futures_util::{Sink, Stream, sink, stream};
use lemon_omp_client::stderr;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::{mpsc, watch};

/// A prompt may embed whole files.
const MAX_LINE_BYTES: u64 = 64 << 20;
const QUEUED_LINES: usize = 1024;

/// How many lines have left the library's queue.
#[derive(Clone, Default)]
pub struct LinesWritten(watch::Sender<u64>);

impl LinesWritten {
    fn add_one(&self) {
        self.0.send_modify(|count| *count += 1);
    }

    pub async fn until(&self, is_enough: impl Fn(u64) -> bool) {
        // It fails only once the sender is gone, and `self` is that sender.
        let _ = self.0.subscribe().wait_for(|count| is_enough(*count)).await;
    }
}

/// The future completes once the transport is dropped and all its lines are written.
pub fn open(
    written: LinesWritten,
) -> (Lines<impl Sink<String, Error = io::Error>, impl Stream<Item = io::Result<String>>>, impl Future<Output = ()>) {
    let incoming = stream::try_unfold(BufReader::new(tokio::io::stdin()), async |mut stdin| {
        let mut line = String::new();
        let length = (&mut stdin).take(MAX_LINE_BYTES).read_line(&mut line).await?;
        match length as u64 {
            0 => Ok(None),
            MAX_LINE_BYTES => Err(io::Error::other(format!("a message is limited to {MAX_LINE_BYTES} bytes"))),
            _ => Ok(Some((line.trim_end().to_owned(), stdin))),
        }
    });
    let (lines, unwritten) = mpsc::channel(QUEUED_LINES);
    let writer = tokio::task::spawn_blocking(move || write(unwritten));
    let outgoing = sink::unfold((lines, written), async |(lines, written), line: String| {
        lines.send(line).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
        written.add_one();
        Ok((lines, written))
    });
    let until_flushed = async {
        if let Err(error) = writer.await.unwrap_or_else(|crash| Err(crash.into())) {
            stderr::log(format!("cannot write to the editor: {error}"));
        }
    };
    (Lines::new(outgoing, incoming), until_flushed)
}

/// All that waits goes out in one write.
fn write(mut lines: mpsc::Receiver<String>) -> io::Result<()> {
    let mut batch = Vec::new();
    while lines.blocking_recv_many(&mut batch, QUEUED_LINES) > 0 {
        let text = batch.join("\n") + "\n";
        batch.clear();
        io::stdout().write_all(text.as_bytes())?;
    }
    Ok(())
}
