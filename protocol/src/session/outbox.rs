//! The messages of a turn that the model has not got yet.

use std::collections::VecDeque;

use super::unsent::UnsentMessage;
use crate::api::{Delivery, Prompt, WaitingMessage, limits};
use crate::text::Untrusted;

#[derive(Debug, Default)]
pub(super) struct Outbox {
    /// Written to omp, which has not yet put them into the conversation. Oldest first.
    written: VecDeque<WrittenMessage>,
    /// omp would keep these through a cancel, and run them after some later prompt.
    follow_ups: VecDeque<Prompt>,
}

#[derive(Debug)]
pub(super) struct WrittenMessage {
    /// The id of the request that carried it.
    pub request: String,
    pub delivery: Delivery,
    pub text: Untrusted,
    /// A script has had it first, and the log shows it there.
    pub is_logged: bool,
}

impl From<WrittenMessage> for UnsentMessage {
    fn from(message: WrittenMessage) -> Self {
        Self { delivery: message.delivery, text: message.text }
    }
}

impl Outbox {
    pub fn has_written(&self) -> bool {
        !self.written.is_empty()
    }

    pub fn written(&self) -> usize {
        self.written.len()
    }

    pub fn follow_ups(&self) -> usize {
        self.follow_ups.len()
    }

    pub fn push_written(&mut self, message: WrittenMessage) {
        self.written.push_back(message);
    }

    pub fn push_follow_up(&mut self, message: Prompt) {
        self.follow_ups.push_back(message);
    }

    pub fn take_follow_up(&mut self) -> Option<Prompt> {
        self.follow_ups.pop_front()
    }

    /// The message that omp has put into the conversation as `text`. A skill or an extension may have changed it.
    pub fn take_echoed(&mut self, text: &str) -> Option<WrittenMessage> {
        let at = self.written.iter().position(|message| message.text.trim() == text.trim());
        self.written.remove(at.unwrap_or(0))
    }

    pub fn take_request(&mut self, request: &str) -> Option<WrittenMessage> {
        let at = self.written.iter().position(|message| message.request == request)?;
        self.written.remove(at)
    }

    pub fn take_all_written(&mut self) -> Vec<UnsentMessage> {
        self.written.drain(..).map(UnsentMessage::from).collect()
    }

    pub fn take_all_follow_ups(&mut self) -> Vec<UnsentMessage> {
        self.follow_ups.drain(..).map(|message| UnsentMessage::new(Delivery::FollowUp, &message)).collect()
    }

    pub fn shown(&self) -> Vec<WaitingMessage> {
        let written = self.written.iter().map(|message| shown(message.delivery, &message.text));
        let follow_ups = self.follow_ups.iter().map(|message| shown(Delivery::FollowUp, message));
        written.chain(follow_ups).collect()
    }
}

pub(super) fn shown(delivery: Delivery, text: &str) -> WaitingMessage {
    // This runs at each publication, so a long message is cut before it is cleaned.
    let start = &text[..text.floor_char_boundary(8 * limits::WAITING_MESSAGE)];
    WaitingMessage { delivery, text: Untrusted::new(start).head(limits::WAITING_MESSAGE) }
}
