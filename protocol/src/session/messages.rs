//! Getting a caller's message to the model, or saying that it did not get there.
//!
//! Every message is a `prompt` that says where to queue it, so none can race the end of a turn. It is logged when omp
//! puts it into the conversation, so it stands where the model got it.

use super::outbox::Written;
use super::phase::Phase;
use super::requests::{Purpose, Verdict};
use super::{Effect, Reply, Session, Ticket};
use crate::api::{Code, Delivery, Entry, Error, ExitReason, Prompt, SendMode, Snapshot, Update, limits};
use crate::omp::{Queueing, Request};
use crate::text::Untrusted;

/// Of steers, and of follow-ups.
const MAX_WAITING: usize = 64;

impl Session {
    pub(super) fn offer(&mut self, ticket: Ticket, message: Prompt, mode: SendMode) {
        let refusal = match self.spent_limit() {
            _ if self.opening.manifest.has_command_for(&message) => None,
            Some(limit) => Some(limit.refusal()),
            None => self.too_many_requests(),
        };
        match refusal {
            Some(error) => self.callers.answer(ticket, Err(error)),
            None => self.send(ticket, message, mode),
        }
    }

    pub(super) fn send(&mut self, ticket: Ticket, message: Prompt, mode: SendMode) {
        match &mut self.phase {
            Phase::Stopping(_, stop) => return stop.defer(ticket, message, mode),
            Phase::Closing(_) => return self.callers.answer(ticket, Err(Error::not_running(&self.snapshot.id))),
            Phase::Booting { .. } | Phase::Idle | Phase::Turn(_) => self.tell_client(|| Update::Prompted(true)),
        }
        let is_command = self.opening.manifest.has_command_for(&message);
        let Some(turn) = self.phase.turn_mut() else {
            return self.deliver(ticket, &message, Delivery::Prompt);
        };
        // Only omp's running loop can be steered.
        let must_wait = is_command || turn.is_with_a_script();
        let mode = if mode == SendMode::Steer && must_wait { SendMode::FollowUp } else { mode };
        let waiting = if mode == SendMode::Steer { turn.outbox.written() } else { turn.outbox.follow_ups() };
        match mode {
            SendMode::Steer | SendMode::FollowUp if waiting >= MAX_WAITING => {
                let refusal = Code::Rejected.error(format!("{MAX_WAITING} such messages are already waiting"));
                self.callers.answer(ticket, Err(refusal.hint("wait for the turn, or join them into one message")));
            }
            SendMode::Steer => {
                self.keep_if_long(&message, Delivery::Steer);
                self.deliver(ticket, &message, Delivery::Steer);
            }
            SendMode::FollowUp if turn.awaits_background_work() && turn.hold().is_none() => {
                self.deliver(ticket, &message, Delivery::FollowUp)
            }
            SendMode::FollowUp => {
                turn.outbox.push_follow_up(message.clone());
                self.keep_if_long(&message, Delivery::FollowUp);
                self.changed();
                self.callers.answer(ticket, Ok(Reply::Delivered(Delivery::FollowUp)));
            }
            SendMode::Redirect => {
                self.callers.on_silence(ticket, Error::outcome_unknown(&self.snapshot.id, "the redirect"));
                self.begin_stop();
                self.send(ticket, message, mode);
            }
        }
    }

    /// After a crash only the snapshot says what was waiting, and it holds just the start of a long message.
    fn keep_if_long(&mut self, message: &str, delivery: Delivery) {
        if message.chars().nth(limits::WAITING_MESSAGE).is_some() {
            let text = format!("{} waits for the model: {message}", name_of(delivery)).into();
            self.effects.push(Effect::Log(Entry::Notice { text }));
        }
    }

    pub(super) fn deliver(&mut self, ticket: Ticket, message: &Prompt, delivery: Delivery) {
        if ticket != Ticket::START {
            self.callers.on_silence(ticket, Error::outcome_unknown(&self.snapshot.id, "the message"));
            if self.phase.turn().is_none() {
                self.snapshot.notices.clear();
            }
        }
        if self.snapshot.title.is_none() && !message.starts_with('/') {
            self.set_title(&Untrusted::new(message));
        }
        self.take_message(message, delivery, Some(ticket));
    }

    pub(super) fn take_message(&mut self, message: &Prompt, delivery: Delivery, sender: Option<Ticket>) {
        self.keep_turn_alive();
        if delivery != Delivery::Steer {
            self.meter_new_prompt();
        }
        if delivery == Delivery::Steer || !self.is_for_scripts(message) {
            return self.write_prompt(Outgoing { text: message, delivery, sender, is_logged: false });
        }
        self.effects.push(Effect::Log(Entry::Message { delivery, text: Untrusted::new(message) }));
        self.leave_starting();
        sender.into_iter().for_each(|ticket| self.callers.answer(ticket, Ok(Reply::Delivered(delivery))));
        self.hand_to_scripts(message.clone());
    }

    /// Returns whether there was one.
    pub(super) fn release_follow_up(&mut self) -> bool {
        let Some(message) = self.phase.turn_mut().and_then(|turn| turn.outbox.take_follow_up()) else { return false };
        self.take_message(&message, Delivery::FollowUp, None);
        true
    }

    pub(super) fn write_prompt(&mut self, Outgoing { text, delivery, sender, is_logged }: Outgoing) {
        self.keep_turn_alive();
        // A leading slash would run one of omp's built-in commands, such as /share.
        let message = if text.starts_with('/') { format!(" {text}") } else { text.to_owned() };
        let streaming_behavior = if delivery == Delivery::FollowUp { Queueing::FollowUp } else { Queueing::Steer };
        let purpose = Purpose::Message(sender.map(|ticket| (ticket, delivery)));
        let request = self.request(Request::Prompt { message, streaming_behavior }, purpose);
        if let Some(turn) = self.phase.turn_mut() {
            turn.outbox.push_written(Written { request, delivery, text: Untrusted::new(text), is_logged });
        }
        self.changed();
    }

    pub(super) fn on_message_reply(&mut self, request: &str, sender: Option<(Ticket, Delivery)>, verdict: Verdict) {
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
            Ok(data) if data.agent_invoked == Some(false) => self.on_prompt_consumed(request),
            Ok(_) => self.on_prompt_accepted(),
            Err(reason) => self.on_prompt_failed(request, &reason),
        }
    }

    pub(super) fn log_as_said(&mut self, message: Option<Written>) {
        let Some(Written { delivery, text, is_logged, .. }) = message else { return };
        if !is_logged {
            self.effects.push(Effect::Log(Entry::Message { delivery, text }));
        }
        self.changed();
    }

    /// All that the turn still holds.
    pub(super) fn report_unsent(&mut self, because: &str) {
        let Some(turn) = self.phase.turn_mut() else { return };
        // A command of a script was never meant for the model.
        let with_script =
            turn.take_message_from_script().filter(|message| !self.opening.manifest.has_command_for(message));
        let mut unsent = Vec::from_iter(with_script.map(|message| (Delivery::Prompt, Untrusted::new(&message))));
        unsent.extend(turn.outbox.take_all_written());
        unsent.extend(turn.outbox.take_all_follow_ups());
        self.report(unsent, because);
    }

    pub(super) fn report(&mut self, unsent: Vec<(Delivery, Untrusted)>, because: &str) {
        for (delivery, text) in unsent {
            let entry = report(&mut self.snapshot, delivery, &text, &format!("not sent, because {because}"));
            if let Entry::Notice { text } = &entry {
                self.tell_client(|| Update::Notice(text.clone()));
            }
            self.effects.push(Effect::Log(entry));
            self.changed();
        }
    }
}

pub(super) struct Outgoing<'a> {
    pub text: &'a str,
    pub delivery: Delivery,
    /// Who waits for omp to acknowledge it.
    pub sender: Option<Ticket>,
    pub is_logged: bool,
}

/// Says in the snapshot what became of a message, and gives the log's entry, which has all of its text.
pub(super) fn report(snapshot: &mut Snapshot, delivery: Delivery, text: &Untrusted, fate: &str) -> Entry {
    let name = name_of(delivery);
    snapshot.add_notice(&format!("{name} {fate}: {}", text.line(limits::ACTIVITY)).into());
    entry_of_fate(delivery, text, fate)
}

pub(super) fn entry_of_fate(delivery: Delivery, text: &Untrusted, fate: &str) -> Entry {
    Entry::Notice { text: format!("{} {fate}: {text}", name_of(delivery)).into() }
}

fn name_of(delivery: Delivery) -> &'static str {
    match delivery {
        Delivery::Prompt => "Prompt",
        Delivery::Steer => "Steer",
        Delivery::FollowUp => "Follow-up",
        Delivery::Redirect => "Redirect",
    }
}
