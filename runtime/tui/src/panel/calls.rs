//! Waiting for the daemon while the panel stays live.

use lemon_omp_protocol::api::Operation;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::Panel;

/// What an answer or an event does to the panel.
pub type PanelUpdate = Box<dyn FnOnce(&mut Panel) + Send>;

#[derive(Clone)]
pub struct Updates(UnboundedSender<PanelUpdate>);

impl Updates {
    pub fn channel() -> (Self, UnboundedReceiver<PanelUpdate>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    /// A panel that has closed has nowhere to show it.
    pub fn send(&self, update: impl FnOnce(&mut Panel) + Send + 'static) {
        let _ = self.0.send(Box::new(update));
    }
}

impl Panel {
    /// An error is shown, and nothing is tried again.
    pub fn call<O: Operation<Output: 'static> + 'static>(
        &self,
        params: O,
        then: impl FnOnce(&mut Self, O::Output) + Send + 'static,
    ) {
        let client = self.client.clone();
        self.in_background(async move { client.call(params).await }, |panel, answer| match answer {
            Ok(output) => then(panel, output),
            Err(error) => panel.show_error(&error),
        });
    }

    /// For an answer that opens a dialog. After another key it opens none, or the next key would go astray.
    pub fn call_to_open<O: Operation<Output: 'static> + 'static>(
        &self,
        params: O,
        open: impl FnOnce(&mut Self, O::Output) + Send + 'static,
    ) {
        let presses = self.presses;
        self.call(params, move |panel, output| {
            if panel.presses == presses {
                open(panel, output);
            }
        });
    }

    pub(super) fn in_background<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
        then: impl FnOnce(&mut Self, T) + Send + 'static,
    ) {
        let updates = self.updates.clone();
        tokio::spawn(async move {
            let result = work.await;
            updates.send(|panel| then(panel, result));
        });
    }

    pub(super) fn next_ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        self.last_ticket
    }
}
