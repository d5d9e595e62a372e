//! Loading the diff of the open task, and then its syntax colours.

use std::sync::Arc;

use lemon_omp_client::Client;
use lemon_omp_present::diff::Diff;
use lemon_omp_present::diff::syntax::Grammars;
use lemon_omp_protocol::api::results::Changes;
use lemon_omp_protocol::api::{Result, SessionId, failure, params};

use super::{Panel, Updates};
use crate::view::diff::DiffView;
use crate::view::task::{DiffTab, TaskView};

/// Each batch of colours costs a frame.
const COLOURED_AT_ONCE: usize = 200;

impl Panel {
    pub fn load_diff(&mut self) {
        let Some(view) = &self.view else { return };
        let id = view.id.clone();
        let work = self.card().and_then(|card| card.task()?.work.clone());
        let ticket = self.next_ticket();
        self.diff_load = ticket;
        self.in_background(load(self.client.clone(), id.clone()), move |panel, loaded| {
            let is_latest = panel.diff_load == ticket;
            let Some(view) = panel.view.as_mut().filter(|view| is_latest && view.id == id) else { return };
            let (changes, diff) = match loaded {
                Ok(loaded) => loaded,
                Err(error) => {
                    view.diff = DiffTab::Refused(error.to_string());
                    return;
                }
            };
            // The same changes keep their cursor and their folds.
            if let Some(shown) = view.shown_diff_mut().filter(|shown| shown.is_of(&changes)) {
                shown.work = work;
                return;
            }
            let shown = DiffView::new(&id, changes, diff, work, panel.drafts.comments(&id));
            colour_in_background(shown.diff.clone(), panel.updates.clone());
            view.diff = DiffTab::Shown(Box::new(shown));
        });
    }
}

async fn load(client: Client, id: SessionId) -> Result<(Changes, Diff)> {
    let mut changes = client.call(params::Diff { id: id.into(), stat: None }).await?;
    let patch = changes.patch.take().unwrap_or_default();
    let diff = tokio::task::spawn_blocking(move || Diff::parse(&patch)).await.map_err(failure)?;
    Ok((changes, diff))
}

/// On a thread that the panel's exit does not wait for. If there is none to be had, the diff stays plain.
fn colour_in_background(diff: Arc<Diff>, updates: Updates) {
    let _ = std::thread::Builder::new().spawn(move || colour(&diff, &updates));
}

fn colour(diff: &Arc<Diff>, updates: &Updates) {
    let grammars = Grammars::load();
    for (number, file) in diff.files.iter().enumerate() {
        let mut colours = grammars.colours(file).peekable();
        // The only other owner is the view.
        while Arc::strong_count(diff) > 1 && colours.peek().is_some() {
            let batch = colours.by_ref().take(COLOURED_AT_ONCE).collect();
            let coloured = Arc::downgrade(diff);
            updates.send(move |panel| {
                if let Some(shown) = panel.view.as_mut().and_then(TaskView::shown_diff_mut)
                    && Arc::as_ptr(&shown.diff) == coloured.as_ptr()
                {
                    shown.add_colours(number, batch);
                }
            });
        }
    }
}
