//! stdio for the protocol library, whose own queue has no bound. This tells how far behind the editor is.

use std::io;

use agent_client_protocol::Lines;
use futures_util::{Sink, Stream, sink, stream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::{mpsc, watch};

/// A prompt may embed whole files.
const MAX_LINE_BYTES: u64 = 64 << 20;
const QUEUED_LINES: usize = 1024;

/// How many lines have left the library's queue.
pub type Progress = watch::Sender<u64>;

pub fn stdio(
    progress: Progress,
) -> (Lines<impl Sink<String, Error = io::Error>, impl Stream<Item = io::Result<String>>>, impl Future<Output = ()>) {
    let incoming = stream::try_unfold(BufReader::new(tokio::io::stdin()), async |mut stdin| {
        let mut line = String::new();
        match (&mut stdin).take(MAX_LINE_BYTES).read_line(&mut line).await? as u64 {
            0 => Ok(None),
            MAX_LINE_BYTES => Err(io::Error::other(format!("a message is limited to {MAX_LINE_BYTES} bytes"))),
            _ => Ok(Some((line.trim_end().to_owned(), stdin))),
        }
    });
    let (lines, unwritten) = mpsc::channel(QUEUED_LINES);
    let writer = tokio::task::spawn_blocking(move || write(unwritten));
    let outgoing = sink::unfold((lines, progress), async |(lines, progress), line: String| {
        lines.send(line).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
        progress.send_modify(|count| *count += 1);
        Ok((lines, progress))
    });
    (Lines::new(outgoing, incoming), async { _ = writer.await })
}

/// All that waits goes out in one write.
fn write(mut lines: mpsc::Receiver<String>) -> io::Result<()> {
    let mut batch = Vec::new();
    while lines.blocking_recv_many(&mut batch, QUEUED_LINES) > 0 {
        io::Write::write_all(&mut io::stdout(), (std::mem::take(&mut batch).join("\n") + "\n").as_bytes())?;
    }
    Ok(())
}
