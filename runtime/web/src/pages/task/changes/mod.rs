//! Sends a task's diff beside the rest of its page: the files, then their lines, then the lines again in colour.

mod markup;

use lemon_omp_actors::Handle;
use lemon_omp_present::diff::Diff;
use lemon_omp_present::diff::syntax::Grammars;
use lemon_omp_protocol::api::results::Changes;
use lemon_omp_protocol::api::{SessionId, Snapshot, Task, params};
use markup::{BLOCK_LINES, Layout};
use maud::Markup;
use tokio::sync::mpsc::{self, Receiver, Sender, error::SendError};

use crate::pages::Update;

/// The browser takes in a message at one go, and must stay quick to answer meanwhile.
const BYTES_IN_A_MESSAGE: usize = 100_000;

/// When this changes, the diff may have.
#[derive(PartialEq)]
struct Occasion {
    work: Option<String>,
    conflicts: bool,
    is_task: bool,
    has_started: bool,
    /// The model calls that it had made when it was last at rest.
    calls: u64,
}

#[derive(Default)]
pub struct ChangesFeed {
    occasion: Option<Occasion>,
    /// Dropping it ends the work on that diff.
    updates: Option<Receiver<Update>>,
    /// What the browser shows may be of earlier work.
    pub is_loading: bool,
}

impl ChangesFeed {
    pub fn keep_up(&mut self, omp: &Handle, session: &Snapshot, task: Option<&Task>) {
        let earlier_calls = self.occasion.as_ref().map_or(0, |occasion| occasion.calls);
        let occasion = Some(Occasion {
            work: task.and_then(|task| task.work.clone()),
            conflicts: task.is_some_and(|task| task.merges == Some(false)),
            is_task: task.is_some(),
            has_started: session.omp_session_id.is_some(),
            calls: if session.status.is_busy() { earlier_calls } else { session.turns },
        });
        if self.occasion == occasion || session.worktree.is_none() || !session.has_begun() {
            return;
        }
        self.occasion = occasion;
        let (sender, receiver) = mpsc::channel(1);
        self.updates = Some(receiver);
        self.is_loading = true;
        tokio::spawn(send_diff(omp.clone(), session.id.clone(), task.is_none(), sender));
    }

    pub async fn next(&mut self) -> Update {
        if let Some(updates) = &mut self.updates
            && let Some(update) = updates.recv().await
        {
            self.is_loading = false;
            return update;
        }
        std::future::pending().await
    }
}

async fn send_diff(omp: Handle, id: SessionId, can_merge: bool, sender: Sender<Update>) {
    let answer = omp.call(params::Diff { id: id.clone().into(), stat: None }).await;
    tokio::task::spawn_blocking(move || {
        let sent = match answer {
            Ok(changes) => send_all(&id, &changes, can_merge, &sender),
            Err(error) => sender.blocking_send(whole(markup::missing(&error))),
        };
        if sent.is_err() {
            tracing::debug!(session = %id, "a page no longer wants this diff");
        }
    });
}

fn whole(content: Markup) -> Update {
    Update::of([("diff".to_owned(), content)])
}

fn send_all(
    id: &SessionId,
    changes: &Changes,
    can_merge: bool,
    sender: &Sender<Update>,
) -> Result<(), SendError<Update>> {
    let diff = Diff::parse(changes.patch.as_deref().unwrap_or_default());
    let layout = Layout { id, changes, diff: &diff };
    sender.blocking_send(whole(layout.outline(can_merge)))?;

    let mut blocks = Vec::new();
    let mut bytes_in_them = 0;
    for (number, file) in diff.files.iter().enumerate() {
        for (block, lines) in file.lines.chunks(BLOCK_LINES).enumerate() {
            let rows = markup::rows(lines, &[]);
            bytes_in_them += rows.0.len();
            blocks.push((layout.block_id(number, block), rows));
            if bytes_in_them >= BYTES_IN_A_MESSAGE {
                sender.blocking_send(Update::of(blocks.drain(..)))?;
                bytes_in_them = 0;
            }
        }
    }
    sender.blocking_send(Update::of(blocks))?;

    let grammars = Grammars::load();
    for (number, file) in diff.files.iter().enumerate() {
        let mut colours = grammars.colours(file);
        for (block, lines) in file.lines.chunks(BLOCK_LINES).enumerate() {
            let spans: Vec<_> = colours.by_ref().take(lines.len()).collect();
            if !spans.is_empty() {
                sender.blocking_send(Update::of([(layout.block_id(number, block), markup::rows(lines, &spans))]))?;
            }
        }
    }
    Ok(())
}
