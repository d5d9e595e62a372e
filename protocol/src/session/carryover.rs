//! What a parked session takes into its next run, and how that run takes it up.

use serde::{Deserialize, Serialize};

use super::messages::OutgoingPrompt;
use super::outbox::shown;
use super::turn::AgentLoop;
use super::{Reply, Session, Ticket};
use crate::api::script::Outcome;
use crate::api::{Delivery, Prompt, WaitingMessage};
use crate::omp::bridge::Directive;
use crate::text::Untrusted;

/// All that a session has beside its history file. The default is that of an idle one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Carryover {
    /// Its turn goes on, with no new prompt unless there is a message.
    pub is_mid_turn: bool,
    /// What the model gets next.
    pub message: Option<Prompt>,
    pub follow_ups: Vec<Prompt>,
    /// Tells the model what has been ended.
    pub note: Option<String>,
    /// They count towards the limit on calls for one prompt.
    pub calls_of_prompt: u64,
}

impl Carryover {
    pub fn has_work(&self) -> bool {
        self.is_mid_turn || self.message.is_some()
    }

    /// Messages that the model is to get next are joined into one, while they fit.
    pub fn keep(&mut self, message: Prompt, delivery: Delivery) -> Delivery {
        if !self.has_work() {
            self.message = Some(message);
            return Delivery::Prompt;
        }
        let joined = match &self.message {
            _ if delivery == Delivery::FollowUp => None,
            Some(earlier) => format!("{earlier}\n\n{message}").parse().ok(),
            None => Some(message.clone()),
        };
        if joined.is_some() {
            self.message = joined;
            return Delivery::Steer;
        }
        self.follow_ups.push(message);
        Delivery::FollowUp
    }

    /// Puts it before the messages that are kept already.
    pub fn keep_first(&mut self, message: Prompt) {
        if let Some(earlier) = self.message.replace(message) {
            self.keep(earlier, Delivery::Steer);
        }
    }

    /// Oldest first.
    pub fn messages(&self) -> impl Iterator<Item = (Delivery, &Prompt)> {
        let next = self.message.iter().map(|message| (self.next_delivery(), message));
        next.chain(self.follow_ups.iter().map(|message| (Delivery::FollowUp, message)))
    }

    pub fn waiting_messages(&self) -> Vec<WaitingMessage> {
        self.messages().map(|(delivery, message)| shown(delivery, message)).collect()
    }

    /// `cut_off` may be empty, since omp does not know of a command that has detached itself.
    pub fn note_ended_work(&mut self, cut_off: &[Untrusted]) {
        let list: String = cut_off.iter().map(|work| format!("\n- {work}")).collect();
        self.note = Some(format!(
            "This session was stopped for a while. All that was still running has been ended, background commands \
             included, and will give no result. Start again only what you still need.{list}"
        ));
    }

    fn next_delivery(&self) -> Delivery {
        if self.is_mid_turn { Delivery::Steer } else { Delivery::Prompt }
    }
}

impl Session {
    /// Once omp is ready: gives it the first prompt, or goes on from where the session was parked.
    pub(super) fn take_up_work(&mut self) {
        let mut carryover = std::mem::take(&mut self.options.carryover);
        if let Some(prompt) = self.options.prompt.take() {
            carryover.keep_first(prompt);
        }
        let delivery = carryover.next_delivery();
        let turn_started_at = self.snapshot.turn_started_at;
        if let Some(note) = carryover.note {
            self.tell_bridge(Directive::Note(note));
        }
        if let Some(message) = &carryover.message {
            self.deliver(Ticket::START, message, delivery);
        } else {
            if carryover.is_mid_turn {
                self.go_on_without_prompt();
            }
            self.mark_started();
            self.callers.answer(Ticket::START, Ok(Reply::Done));
        }
        if carryover.is_mid_turn {
            self.snapshot.turn_started_at = turn_started_at;
            self.meter.resume_prompt(carryover.calls_of_prompt);
        }
        if let Some(turn) = self.phase.turn_mut() {
            for message in carryover.follow_ups {
                turn.outbox.push_follow_up(message);
            }
        }
    }

    fn go_on_without_prompt(&mut self) {
        self.keep_turn_alive();
        if let Some(turn) = self.phase.turn_mut() {
            turn.agent_loop = AgentLoop::Working;
        }
        self.ask_to_go_on();
    }

    /// omp cannot go on by itself from a conversation that ends with the model's own words.
    pub(super) fn on_go_on_answered(&mut self, outcome: &Outcome) {
        let Some(turn) = self.phase.turn_unless_stopping() else { return };
        if outcome.is_err() {
            turn.agent_loop = AgentLoop::Resting;
            let text = &Prompt::continuation();
            self.write_prompt(OutgoingPrompt { text, delivery: Delivery::Steer, sender: None, is_logged: false });
        }
    }
}
