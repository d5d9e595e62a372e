//! Getting a caller's message to the model.
//!
//! Every message is a `prompt` that says where to queue it, so none can race the end of a turn. It is logged when omp
//! puts it into the conversation, so it stands where the model got it.

use super::outbox::WrittenMessage;
use super::phase::Phase;
use super::requests::{OmpReply, Purpose};
use super::{Reply, Session, Ticket};
use crate::api::{Code, Delivery, Entry, Error, ExitReason, Prompt, Result, SendMode, Update};
use crate::omp::{Queueing, Request};
use crate::text::Untrusted;

/// Of steers, and of follow-ups.
const MAX_WAITING: usize = 64;

pub(super) struct OutgoingPrompt<'a> {
    pub text: &'a str,
    pub delivery: Delivery,
    /// Who waits for omp to acknowledge it.
    pub sender: Option<Ticket>,
    pub is_logged: bool,
}

impl Session {
    pub(super) fn on_send(&mut self, ticket: Ticket, message: Prompt, mode: SendMode) {
        match self.check_message(&message) {
            Ok(()) => self.send(ticket, message, mode),
            Err(refusal) => self.callers.answer(ticket, Err(refusal)),
        }
    }

    fn check_message(&self, message: &Prompt) -> Result<()> {
        // A command may need neither omp nor the model.
        if self.options.manifest.has_command_for(message) {
            return Ok(());
        }
        if let Some(limit) = self.spent_limit() {
            return Err(limit.refusal());
        }
        self.require_room_for_request()
    }

    pub(super) fn send(&mut self, ticket: Ticket, message: Prompt, mode: SendMode) {
        match &mut self.phase {
            Phase::Stopping(_, stop) => stop.defer(ticket, message, mode),
            Phase::Closing(_) => self.callers.answer(ticket, Err(Error::not_running(&self.snapshot.id))),
            Phase::Booting { .. } | Phase::Idle => {
                self.tell_client(|| Update::Prompted(true));
                self.deliver(ticket, &message, Delivery::Prompt);
            }
            Phase::Turn(turn) => {
                // Only omp's running loop can be steered.
                let can_steer = !turn.is_with_a_script() && !self.options.manifest.has_command_for(&message);
                self.tell_client(|| Update::Prompted(true));
                match mode {
                    SendMode::Steer if can_steer => self.steer(ticket, &message),
                    SendMode::Steer | SendMode::FollowUp => self.follow_up(ticket, &message),
                    SendMode::Redirect => self.redirect(ticket, message),
                }
            }
        }
    }

    fn steer(&mut self, ticket: Ticket, message: &Prompt) {
        let Some(turn) = self.phase.turn() else { return };
        if turn.outbox.written() >= MAX_WAITING {
            self.callers.answer(ticket, Err(too_many_waiting()));
        } else {
            self.log_if_long(message, Delivery::Steer);
            self.deliver(ticket, message, Delivery::Steer);
        }
    }

    fn follow_up(&mut self, ticket: Ticket, message: &Prompt) {
        let Some(turn) = self.phase.turn_mut() else { return };
        if turn.outbox.follow_ups() >= MAX_WAITING {
            self.callers.answer(ticket, Err(too_many_waiting()));
        } else if turn.awaits_background_work() && !turn.is_held() {
            // The model has answered, so there is nothing to wait for.
            self.deliver(ticket, message, Delivery::FollowUp);
        } else {
            turn.outbox.push_follow_up(message.clone());
            self.log_if_long(message, Delivery::FollowUp);
            self.changed();
            self.callers.answer(ticket, Ok(Reply::Delivered(Delivery::FollowUp)));
        }
    }

    fn redirect(&mut self, ticket: Ticket, message: Prompt) {
        self.callers.set_timeout_error(ticket, Error::outcome_unknown(&self.snapshot.id, "the redirect"));
        self.begin_stop();
        // It now waits for the stop, or is refused if that has closed the session.
        self.send(ticket, message, SendMode::Redirect);
    }

    pub(super) fn deliver(&mut self, ticket: Ticket, message: &Prompt, delivery: Delivery) {
        if ticket != Ticket::START {
            self.callers.set_timeout_error(ticket, Error::outcome_unknown(&self.snapshot.id, "the message"));
            if self.phase.turn().is_none() {
                self.snapshot.notices.clear();
            }
        }
        if self.snapshot.title.is_none() && !message.starts_with('/') {
            self.set_title(&Untrusted::new(message));
        }
        self.take_message(message, delivery, Some(ticket));
    }

    /// To omp, or first to the scripts.
    pub(super) fn take_message(&mut self, message: &Prompt, delivery: Delivery, sender: Option<Ticket>) {
        self.keep_turn_alive();
        self.parking.note_message(message);
        if delivery != Delivery::Steer {
            self.meter_new_prompt();
        }
        if delivery == Delivery::Steer || !self.is_for_scripts(message) {
            self.write_prompt(OutgoingPrompt { text: message, delivery, sender, is_logged: false });
            return;
        }
        self.log(Entry::Message { delivery, text: Untrusted::new(message) });
        self.mark_started();
        if let Some(ticket) = sender {
            self.callers.answer(ticket, Ok(Reply::Delivered(delivery)));
        }
        self.hand_to_scripts(message.clone());
    }

    pub(super) fn write_prompt(&mut self, prompt: OutgoingPrompt) {
        let OutgoingPrompt { text, delivery, sender, is_logged } = prompt;
        self.keep_turn_alive();
        // A leading slash would run one of omp's built-in commands, such as /share.
        let message = if text.starts_with('/') { format!(" {text}") } else { text.to_owned() };
        let streaming_behavior = if delivery == Delivery::FollowUp { Queueing::FollowUp } else { Queueing::Steer };
        let purpose = Purpose::Message(sender.map(|ticket| (ticket, delivery)));
        let request = self.request(Request::Prompt { message, streaming_behavior }, purpose);
        if let Some(turn) = self.phase.turn_mut() {
            turn.outbox.push_written(WrittenMessage { request, delivery, text: Untrusted::new(text), is_logged });
        }
        self.changed();
    }

    pub(super) fn on_message_reply(&mut self, request: &str, sender: Option<(Ticket, Delivery)>, reply: OmpReply) {
        if let Some((ticket, delivery)) = sender {
            let answer = match &reply {
                Ok(_) => Ok(Reply::Delivered(delivery)),
                Err(reason) => Err(Code::Rejected.error(format!("omp refused the message: {reason}"))),
            };
            if ticket == Ticket::START
                && let Err(error) = answer
            {
                // Nobody holds the id of a start that failed, so nobody would close it.
                self.callers.forget(ticket);
                self.end(ExitReason::Crashed, Some(error.message));
                return;
            }
            self.mark_started();
            self.callers.answer(ticket, answer);
        }
        match reply {
            Ok(data) if data.agent_invoked == Some(false) => self.on_prompt_consumed(request),
            Ok(_) => self.on_prompt_accepted(),
            Err(reason) => self.on_prompt_failed(request, &reason),
        }
    }

    pub(super) fn log_as_said(&mut self, message: WrittenMessage) {
        if !message.is_logged {
            self.log(Entry::Message { delivery: message.delivery, text: message.text });
        }
        self.changed();
    }
}

fn too_many_waiting() -> Error {
    Code::Rejected
        .error(format!("{MAX_WAITING} such messages are already waiting"))
        .hint("wait for the turn, or join them into one message")
}
