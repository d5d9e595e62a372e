//! Stopping at a point from which another omp can go on, with no step lost and none repeated.
//!
//! Such a point is the gate before a model call of the main agent, a wait between two retries or for background
//! commands, and idleness. The turn does not end: it is handed over.

use std::path::PathBuf;

use super::phase::Phase;
use super::turn::AgentLoop;
use super::{Carryover, Effect, Session, Ticket};
use crate::api::{Delivery, Park, Prompt};
use crate::queue::Fault;
use crate::text::Untrusted;

/// What a parked session leaves for its next run.
#[derive(Clone, Debug, PartialEq)]
pub struct Handover {
    /// omp names it at once, but makes it only with the model's first answer.
    pub session_file: Option<PathBuf>,
    /// For the case that the file is there.
    pub with_history: Carryover,
    /// For the case that it is not: what the model was told is to be said again.
    pub without_history: Carryover,
    /// The tools and subagents that were ended with omp, in words.
    pub cut_off: Vec<Untrusted>,
}

#[derive(Debug, Default)]
pub(super) struct Parking {
    wish: Option<Park>,
    /// The main agent has been refused a call for it, so its loop is ending.
    has_refused_call: bool,
    /// omp waits to try a failed call again.
    is_between_retries: bool,
    /// As of the last gate, omp had results of background work that the model had not got.
    are_results_due: bool,
    /// omp is being ended, and the turn stays as it is.
    is_leaving: bool,
    /// What was under way as it began to leave. omp reports the end of the tools that it aborts.
    cut_off: Vec<Untrusted>,
    has_had_answer: bool,
    /// Every message that was taken before the first answer.
    first_messages: Vec<Prompt>,
}

impl Parking {
    /// Whether the end of omp's loop is our doing, and so no end of the turn.
    pub fn holds_turn(&self) -> bool {
        self.has_refused_call || self.is_leaving
    }

    pub fn is_wished(&self) -> bool {
        self.wish.is_some()
    }

    pub fn is_leaving(&self) -> bool {
        self.is_leaving
    }

    pub fn has_had_answer(&self) -> bool {
        self.has_had_answer
    }

    pub fn note_message(&mut self, message: &Prompt) {
        if !self.has_had_answer {
            self.first_messages.push(message.clone());
        }
    }

    pub fn note_retry(&mut self) {
        self.is_between_retries = true;
    }

    pub fn note_turn_end(&mut self) {
        self.has_refused_call = false;
        self.is_between_retries = false;
    }
}

impl Session {
    pub(super) fn on_park(&mut self, park: Park) {
        if park.replaces(self.parking.wish.as_ref()) {
            self.parking.wish = Some(park);
        }
        if matches!(self.phase, Phase::Booting { .. }) {
            self.leave();
        } else if self.phase.turn().is_some_and(|turn| turn.awaits_background_work()) {
            self.ask_for_pending_work();
        }
    }

    /// It gives up the tools, the subagents and the model call that are under way. The model is told.
    pub(super) fn cut_off_and_leave(&mut self) {
        if !self.parking.is_wished() || !self.can_hand_over_turn() {
            return;
        }
        if self.meter.has_calls_under_way() {
            self.notice("A model call was cut off; the provider may bill it, though it is not counted here");
        }
        self.leave();
    }

    /// Takes back a park for a hold that has been lifted, unless it is too late.
    pub(super) fn keep_running(&mut self) {
        if !self.parking.holds_turn() {
            self.parking.wish.take_if(|wish| wish.is_for_hold());
        }
    }

    /// In place of the failure of a turn that nobody attends.
    pub(super) fn park_for(&mut self, fault: Fault) {
        self.parking.wish = Some(fault.park(self.snapshot.model.as_deref()));
        self.effects.push(Effect::Fault(fault));
        self.leave();
    }

    pub(super) fn note_answer(&mut self) {
        if !self.parking.has_had_answer {
            self.parking.has_had_answer = true;
            self.effects.push(Effect::FirstAnswer);
        }
    }

    /// At the main agent's gate. Returns whether its call is refused, so that the session can be parked.
    pub(super) fn parks_at_gate(&mut self, are_results_due: bool) -> bool {
        self.parking.is_between_retries = false;
        self.parking.are_results_due = are_results_due;
        let must_leave = self.can_leave_turn() || self.is_question_released();
        // A limit ends the turn, and says so.
        if must_leave && self.limit_on_next_call().is_none() {
            self.parking.has_refused_call = true;
        }
        self.parking.holds_turn()
    }

    /// The model has answered, and only its commands still run.
    pub(super) fn park_during_background_commands(&mut self) {
        self.parking.are_results_due = false;
        if self.can_leave_turn() {
            self.leave();
        }
    }

    /// After each input.
    pub(super) fn park_if_safe(&mut self) {
        let is_safe = match &self.phase {
            Phase::Idle => self.is_at_leisure(),
            Phase::Turn(turn) if self.parking.has_refused_call => turn.agent_loop != AgentLoop::Working,
            Phase::Turn(_) => self.parking.is_between_retries && self.can_leave_turn(),
            Phase::Booting { .. } | Phase::Stopping(..) | Phase::Closing(_) => false,
        };
        if is_safe {
            self.leave();
        }
    }

    fn can_leave_turn(&self) -> bool {
        self.parking.is_wished() && !self.parking.are_results_due && self.can_move_turn()
    }

    /// A subagent's work would be paid for again.
    pub(super) fn can_move_turn(&self) -> bool {
        let has_subagents = self.snapshot.subagents.iter().any(|subagent| subagent.ended_at.is_none());
        !has_subagents && self.can_hand_over_turn()
    }

    /// A script's job cannot be taken up by another omp.
    fn can_hand_over_turn(&self) -> bool {
        let Phase::Turn(turn) = &self.phase else { return false };
        !turn.is_held() && !self.has_slow_directives() && !self.is_winding_down()
    }

    fn leave(&mut self) {
        let Some(park) = self.park_for_question().or(self.parking.wish.clone()) else { return };
        if self.phase.is_closing() {
            return;
        }
        self.release_question();
        self.parking.is_leaving = true;
        self.parking.cut_off = self.work_under_way();
        // The next run answers whoever waits for the start.
        self.callers.forget(Ticket::START);
        self.begin_closing();
        self.effects.push(Effect::Park(park));
    }

    /// At the end of omp's output, since until then it may take in a message.
    pub(super) fn hand_over(&mut self) {
        let handover = match &self.phase {
            Phase::Closing(before) if matches!(**before, Phase::Booting { .. }) => None,
            _ => Some(Box::new(self.handover())),
        };
        self.effects.push(Effect::HandOver(handover));
    }

    fn handover(&mut self) -> Handover {
        let mut with_history = Carryover { calls_of_prompt: self.meter.calls_of_prompt(), ..Carryover::default() };
        let mut without_history = Carryover::default();
        // A turn that was being cancelled does not go on.
        if let Some(turn) = self.phase.turn_unless_stopping() {
            with_history.is_mid_turn = true;
            for message in std::mem::take(&mut self.parking.first_messages) {
                without_history.keep(message, Delivery::Steer);
            }
            if let Some(message) = turn.take_message_from_script() {
                with_history.is_mid_turn = false;
                with_history.keep(message, Delivery::Prompt);
            }
            for written in turn.outbox.take_all_written() {
                if let Ok(message) = written.text.parse() {
                    with_history.keep(message, Delivery::Steer);
                }
            }
            while let Some(message) = turn.outbox.take_follow_up() {
                with_history.keep(message.clone(), Delivery::FollowUp);
                without_history.keep(message, Delivery::FollowUp);
            }
        }
        let session_file = self.omp.session_file().cloned();
        Handover { session_file, with_history, without_history, cut_off: std::mem::take(&mut self.parking.cut_off) }
    }

    fn work_under_way(&self) -> Vec<Untrusted> {
        let tools = self.snapshot.active_tools.iter().map(|tool| match &tool.intent {
            Some(intent) => format!("{}: {intent}", tool.name),
            None => tool.name.to_string(),
        });
        let running = self.snapshot.subagents.iter().filter(|subagent| subagent.ended_at.is_none());
        let subagents = running.map(|subagent| format!("the subagent {}", subagent.id));
        tools.chain(subagents).map(Untrusted::from).collect()
    }
}
