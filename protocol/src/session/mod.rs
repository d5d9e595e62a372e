//! Every rule about one session, with no I/O.
//!
//! Give each [`Input`] to [`Session::handle`] with the time, carry out [`Session::take_effects`] in order, and send
//! [`Input::Wake`] at [`Session::next_deadline`].
//!
//! `phase` has the states, and `table` what each event does in each.

mod announcements;
mod answers;
mod approvals;
mod budget;
mod callers;
mod carryover;
mod client;
mod configure;
mod deadlines;
mod describe;
mod directives;
mod ending;
mod fallback;
mod interface;
mod messages;
mod outage;
mod outbox;
mod parking;
mod phase;
mod publish;
mod questions;
mod requests;
mod scripts;
mod settling;
mod silence;
mod startup;
mod state;
mod stop;
mod subagents;
mod table;
mod tools;
mod turn;
mod unsent;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub use approvals::Approval;
pub use carryover::Carryover;
use deadlines::Deadline;
pub use ending::{Ending, conclude, parked};
pub use interface::{Command, DailyLimit, Effect, History, Input, Now, Reply, RequestId, SessionOptions, Ticket};
pub use parking::Handover;
use phase::Phase;
pub use questions::QUESTION_WITHDRAWN;
use table::PhaseEvent;
pub use unsent::unsent_message;

use crate::api::{Decision, Entry, Error, ExitReason, Snapshot, Update, limits};
use crate::text::Untrusted;

#[derive(Debug)]
pub struct Session {
    snapshot: Snapshot,
    options: SessionOptions,
    now: Now,
    spawned_at: Instant,
    deadlines: BTreeMap<Deadline, Instant>,
    effects: Vec<Effect>,
    publisher: publish::Publisher,
    requests: requests::Requests,
    callers: callers::Callers,
    omp: state::OmpState,
    phase: Phase,
    /// omp has taken the first prompt, or there was none.
    has_started: bool,
    silence: silence::Silence,
    /// Rises with each sign of life in a turn, which makes an earlier question to omp stale.
    epoch: u64,
    children: subagents::Children,
    announcements: announcements::Announcements,
    approvals: approvals::OpenApprovals,
    questions: questions::Questions,
    meter: budget::Meter,
    directives: directives::Directives,
    jobs: scripts::Jobs,
    parking: parking::Parking,
    outage: outage::Outage,
    /// The callers whose requests wait for the client's answer.
    client_requests: Vec<Ticket>,
}

impl Session {
    /// Call it as omp is spawned.
    pub fn new(snapshot: Snapshot, options: SessionOptions, now: Now) -> Self {
        let mut deadlines = BTreeMap::from([(Deadline::Startup, now.instant + startup::STARTUP_TIMEOUT)]);
        if let Some(max_time_ms) = snapshot.budget.max_time_ms
            && let left = Duration::from_millis(max_time_ms.get().saturating_sub(snapshot.ran_ms))
            && let Some(at) = now.instant.checked_add(left)
        {
            deadlines.insert(Deadline::TimeUp, at);
        }
        let meter = budget::Meter::after(options.earlier_calls);
        Self {
            snapshot,
            options,
            now,
            spawned_at: now.instant,
            deadlines,
            effects: Vec::new(),
            publisher: Default::default(),
            requests: Default::default(),
            callers: Default::default(),
            omp: Default::default(),
            phase: Phase::Booting { is_ready: false, missed_manifest: false },
            has_started: false,
            silence: Default::default(),
            epoch: 0,
            children: Default::default(),
            announcements: Default::default(),
            approvals: Default::default(),
            questions: Default::default(),
            meter,
            directives: Default::default(),
            jobs: Default::default(),
            parking: Default::default(),
            outage: Default::default(),
            client_requests: Vec::new(),
        }
    }

    pub fn handle(&mut self, input: Input, now: Now) {
        self.now = now;
        match input {
            Input::Frame(frame) => {
                self.note_frame(&frame);
                self.on_event(PhaseEvent::Omp(frame));
            }
            Input::Command(ticket, command) => {
                let too_late = Error::not_ready(&self.snapshot.id, "did not get to the request in time");
                self.callers.admit(ticket, now.instant, too_late);
                self.on_event(PhaseEvent::Caller(ticket, command));
            }
            Input::DailyLimit(limit) => self.meter.set_daily_limit(limit),
            Input::RequestEnded(request, report) => self.count_request(request, report),
            Input::CallerLeft(ticket) => self.on_event(PhaseEvent::CallerLeft(ticket)),
            Input::Manifest(manifest) => self.on_event(PhaseEvent::Scripts(manifest)),
            Input::Script(job, step) => self.on_event(PhaseEvent::Job(job, step)),
            Input::Park(park) => self.on_event(PhaseEvent::Park(park)),
            Input::CutOff => self.cut_off_and_leave(),
            Input::KeepRunning => self.keep_running(),
            Input::Wake => self.on_wake(),
            Input::InputClosed => self.on_event(PhaseEvent::InputClosed),
            Input::OutputEnded => self.on_event(PhaseEvent::OutputEnded),
        }
        self.release_question_if_due();
        self.park_if_safe();
        self.update_idle_deadline();
        self.update_probe_deadline();
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        self.publish_if_due();
        self.effects.extend(self.callers.take_answers());
        std::mem::take(&mut self.effects)
    }

    fn end(&mut self, reason: ExitReason, error: Option<Untrusted>) {
        if !self.phase.is_closing() {
            self.begin_closing();
            self.effects.push(Effect::End(reason, error));
        }
    }

    fn begin_closing(&mut self) {
        if !self.phase.is_closing() {
            let ran_until = self.outage.began().filter(|_| self.parking.is_leaving()).unwrap_or(self.now.instant);
            self.snapshot.ran_ms += (ran_until - self.spawned_at).as_millis() as u64;
        }
        let ended = Error::not_running(&self.snapshot.id);
        self.refuse_deferred(&ended);
        self.phase.close();
        self.withdraw_approvals(Decision::Expired);
        self.withdraw_question();
        self.withdraw_client_requests(&ended);
        self.cancel_jobs();
        self.deadlines.clear();
        // omp may yet take in a message that it has been sent, so those are reported when its output ends.
        if !self.parking.is_leaving()
            && let Some(turn) = self.phase.turn_mut()
        {
            let follow_ups = turn.outbox.take_all_follow_ups();
            self.report_not_sent(follow_ups, "the session ended");
        }
        self.changed();
    }

    fn log(&mut self, entry: Entry) {
        self.effects.push(Effect::Log(entry));
    }

    /// For the snapshot, the client and the log alike.
    fn notice(&mut self, text: &str) {
        let text = Untrusted::new(text).head(limits::ERROR);
        self.snapshot.add_notice(&text);
        self.tell_client(|| Update::Notice(text.clone()));
        self.log(Entry::Notice { text });
        self.changed();
    }
}
