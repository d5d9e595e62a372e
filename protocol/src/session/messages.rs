//! Getting a caller's message to omp.
//!
//! Every message is a `prompt` that says where to queue it, so none can race the end of a turn. Follow-ups wait
//! here, because omp would keep them through a cancel and run them after some later prompt.

use super::requests::{Purpose, Verdict};
use super::{Effect, Reply, Session, Ticket};
use crate::api::{Code, Delivery, Entry, Error, ExitReason, Prompt, SendMode, Update, counted};
use crate::omp::{Queueing, Request};
use crate::text::Untrusted;

const MAX_FOLLOW_UPS: usize = 64;

impl Session {
    pub(super) fn send(&mut self, ticket: Ticket, message: Prompt, mode: SendMode) {
        if self.stop.is_some() {
            return self.deferred.push_back((ticket, message, mode));
        }
        self.tell_client(|| Update::Prompted(true));
        let is_command = self.opening.manifest.has_command_for(&message);
        let Some(turn) = &mut self.turn else {
            return self.deliver(ticket, &message, Delivery::Prompt);
        };
        // Only omp's running loop can be steered.
        let must_wait = is_command || turn.is_with_a_script();
        match if mode == SendMode::Steer && must_wait { SendMode::FollowUp } else { mode } {
            SendMode::Steer => self.deliver(ticket, &message, Delivery::Steer),
            SendMode::FollowUp if turn.follow_ups.len() >= MAX_FOLLOW_UPS => {
                let refusal = Code::Rejected.error(format!("{MAX_FOLLOW_UPS} follow-ups are already waiting"));
                self.callers.answer(ticket, Err(refusal.hint("wait for the turn, or join them into one message")));
            }
            SendMode::FollowUp if turn.awaits_background_work() && turn.hold.is_none() => {
                self.deliver(ticket, &message, Delivery::FollowUp)
            }
            SendMode::FollowUp => {
                turn.follow_ups.push_back(message);
                self.changed();
                self.callers.answer(ticket, Ok(Reply::Delivered(Delivery::FollowUp)));
            }
            SendMode::Redirect => {
                self.callers.on_silence(ticket, Error::outcome_unknown(&self.snapshot.id, "the redirect"));
                self.deferred.push_back((ticket, message, mode));
                self.begin_stop();
            }
        }
    }

    pub(super) fn deliver(&mut self, ticket: Ticket, message: &Prompt, delivery: Delivery) {
        if ticket != Ticket::START {
            self.callers.on_silence(ticket, Error::outcome_unknown(&self.snapshot.id, "the message"));
            if self.turn.is_none() {
                self.snapshot.notices.clear();
            }
        }
        if self.snapshot.title.is_none() && !message.starts_with('/') {
            self.set_title(&Untrusted::new(message));
        }
        self.take_message(message, delivery, Some(ticket));
    }

    pub(super) fn take_message(&mut self, message: &Prompt, delivery: Delivery, sender: Option<Ticket>) {
        self.live_turn();
        self.effects.push(Effect::Log(Entry::Message { delivery, text: Untrusted::new(message) }));
        if delivery != Delivery::Steer {
            self.meter_new_prompt();
        }
        if delivery == Delivery::Steer || !self.is_for_scripts(message) {
            return self.write_prompt(message, delivery, sender);
        }
        self.leave_starting();
        sender.into_iter().for_each(|ticket| self.callers.answer(ticket, Ok(Reply::Delivered(delivery))));
        self.hand_to_scripts(message.clone());
    }

    /// Returns whether there was one.
    pub(super) fn release_follow_up(&mut self) -> bool {
        let next = self.turn.as_mut().and_then(|turn| turn.follow_ups.pop_front());
        next.inspect(|message| self.take_message(message, Delivery::FollowUp, None)).is_some()
    }

    pub(super) fn drop_follow_ups(&mut self, because: &str) {
        let dropped = self.turn.as_mut().map(|turn| std::mem::take(&mut turn.follow_ups)).unwrap_or_default();
        for message in &dropped {
            self.effects.push(Effect::Log(Entry::Notice { text: format!("Follow-up not sent: {message}").into() }));
        }
        if !dropped.is_empty() {
            let count = counted(dropped.len() as u64, "follow-up");
            self.snapshot.add_notice(&format!("Dropped {count} because {because}").into());
        }
    }

    pub(super) fn refuse_deferred(&mut self, error: &Error) {
        for (ticket, ..) in std::mem::take(&mut self.deferred) {
            self.callers.answer(ticket, Err(error.clone()));
        }
    }

    pub(super) fn write_prompt(&mut self, message: &str, delivery: Delivery, sender: Option<Ticket>) {
        self.live_turn().unseen += 1;
        // A leading slash would run one of omp's built-in commands, such as /share.
        let message = if message.starts_with('/') { format!(" {message}") } else { message.to_string() };
        let streaming_behavior = if delivery == Delivery::FollowUp { Queueing::FollowUp } else { Queueing::Steer };
        self.request(
            Request::Prompt { message, streaming_behavior },
            Purpose::Message(sender.map(|ticket| (ticket, delivery))),
        );
    }

    pub(super) fn on_message_reply(&mut self, sender: Option<(Ticket, Delivery)>, verdict: Verdict) {
        if let Some((ticket, delivery)) = sender {
            let refusal = |reason| Code::Rejected.error(format!("omp refused the message: {reason}"));
            let answer = verdict.as_ref().map(|_| Reply::Delivered(delivery)).map_err(refusal);
            if let (Ticket::START, Err(error)) = (ticket, &answer) {
                // Nobody holds the id of a start that failed, so nobody would close it.
                self.callers.forget(ticket);
                return self.end(ExitReason::Crashed, Some(error.message.clone()));
            }
            self.leave_starting();
            self.callers.answer(ticket, answer);
        }
        match verdict {
            Ok(data) if data.agent_invoked == Some(false) => self.on_prompt_consumed(),
            Ok(_) => self.on_prompt_accepted(),
            Err(reason) => self.on_prompt_failed(&reason),
        }
    }
}
