//! Counting model calls, and stopping them at a limit.
//!
//! A confined worker's calls pass the gateway, which asks before each request to a provider and reports it. Nothing that
//! such a worker says is counted. The bridge also asks before each call, where a turn can end with its history whole.
//!
//! With no gateway, the bridge's reports are counted. Where it cannot make them, calls are counted from omp's frames, and
//! a call past the limit is cut off as it begins.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{DailyLimit, Deadline, Effect, Reply, RequestId, Session, Ticket};
use crate::api::{Code, Dollars, LimitKind, ModelCall, SandboxLevel, Usage, limits};
use crate::omp::bridge::CallReport;
use crate::omp::catalog::is_free;
use crate::text::Untrusted;

/// A stream that is aborted reports no usage, so at a limit the calls under way get this long to finish.
const WIND_DOWN: Duration = Duration::from_secs(120);
const MAX_IN_FLIGHT: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Meter {
    calls: u64,
    calls_of_prompt: u64,
    /// The agents that have been let through, and have not yet reported. `None` is the main one.
    in_flight: BTreeSet<Option<Untrusted>>,
    /// Likewise for compaction. A report does not say which of an agent's two calls it is for.
    compacting: BTreeSet<Option<Untrusted>>,
    /// Those that the gateway has under way.
    requests: BTreeSet<RequestId>,
    /// Those that a provider has served since the last prompt.
    requests_of_prompt: u64,
    is_winding_down: bool,
    is_out_of_time: bool,
    daily_limit: DailyLimit,
}

impl Meter {
    pub fn after(earlier_calls: u64) -> Self {
        Self { calls: earlier_calls, ..Self::default() }
    }

    pub fn resume_prompt(&mut self, calls_of_prompt: u64) {
        self.calls_of_prompt = calls_of_prompt;
        self.requests_of_prompt = calls_of_prompt;
    }

    pub fn take_back_call(&mut self) {
        self.calls_of_prompt = self.calls_of_prompt.saturating_sub(1);
    }

    pub fn has_calls_under_way(&self) -> bool {
        !self.in_flight.is_empty() || !self.compacting.is_empty()
    }

    pub fn set_daily_limit(&mut self, limit: DailyLimit) {
        self.daily_limit = limit;
    }

    fn is_under_way(&self, agent: &Option<Untrusted>) -> bool {
        self.in_flight.contains(agent) || self.compacting.contains(agent)
    }

    /// Of an agent's two calls, its own counts as the first to end.
    fn end_call(&mut self, agent: &Option<Untrusted>) {
        if self.in_flight.contains(agent) {
            self.in_flight.remove(agent);
        } else {
            self.compacting.remove(agent);
        }
    }

    fn forget_calls(&mut self) {
        self.in_flight.clear();
        self.compacting.clear();
    }

    pub fn calls_of_prompt(&self) -> u64 {
        self.calls_of_prompt.max(self.requests_of_prompt)
    }
}

impl Session {
    /// For what omp says of a call.
    pub(super) fn count_call(&mut self, call: CallReport) {
        let was_spent = self.spent_limit().is_some();
        let was_let_through = self.meter.is_under_way(&call.subagent);
        self.meter.end_call(&call.subagent);
        if self.snapshot.sandbox == SandboxLevel::Off {
            self.record_call(call);
            // Some of omp's agents load no extension, and so never ask.
            if let Some(limit) = self.spent_limit().filter(|_| was_spent && !was_let_through) {
                self.wind_down(limit);
            }
        }
        self.stop_if_wound_down();
    }

    pub(super) fn admit_request(&mut self, ticket: Ticket, request: RequestId, agent: Option<Untrusted>) {
        let requests = self.meter.requests_of_prompt + self.meter.requests.len() as u64;
        let Some(limit) = self.limit_after(requests) else {
            self.meter.requests.insert(request);
            return self.callers.answer(ticket, Ok(Reply::Done));
        };
        let refusal = Code::BudgetExceeded.error(format!("No call was made, because of {}", limit.in_words()));
        self.callers.answer(ticket, Err(refusal));
        // A turn that has ended with its last allowed call was not stopped by that limit.
        if limit != LimitKind::Turns || self.phase.turn().is_some() {
            self.meter.end_call(&agent);
            self.wind_down(limit);
        }
    }

    pub(super) fn count_request(&mut self, request: RequestId, report: CallReport) {
        self.meter.requests.remove(&request);
        if report.usage != Usage::default() {
            self.meter.requests_of_prompt += 1;
        }
        self.record_call(report);
        self.stop_if_wound_down();
    }

    /// One that has cost nothing gets no row.
    fn record_call(&mut self, call: CallReport) {
        if call.usage != Usage::default() {
            self.add_row(call);
        }
        if let Some(limit) = self.spent_limit() {
            self.note_limit(limit);
        }
    }

    fn add_row(&mut self, call: CallReport) {
        let CallReport { subagent, provider, model, mut usage, is_estimate, is_subscription } = call;
        if is_estimate {
            usage.estimated_tokens = usage.total_tokens;
        }
        if is_subscription {
            usage.subscription_tokens = usage.total_tokens;
            usage.cost = Dollars::default();
        } else if usage.cost == Dollars::default() && !is_free(&provider, &model) {
            usage.unpriced_tokens = usage.total_tokens;
            if self.snapshot.usage.unpriced_tokens == 0 {
                self.notice(&format!(
                    "{provider}/{model} has no listed price, so its calls count towards no cost limit"
                ));
            }
        }
        self.meter.calls += 1;
        self.snapshot.usage += usage;
        self.effects.push(Effect::ModelCall(ModelCall {
            number: self.meter.calls,
            at: self.now.unix_ms,
            agent: subagent,
            provider: provider.line(limits::NAME),
            model: model.line(limits::NAME),
            usage,
        }));
        self.changed();
    }

    /// The limits that a new prompt does not lift.
    pub(super) fn spent_limit(&self) -> Option<LimitKind> {
        if let Some(limit) = self.snapshot.budget.is_spent_by(self.snapshot.usage) {
            Some(limit)
        } else if self.meter.is_out_of_time {
            Some(LimitKind::Time)
        } else if let DailyLimit::Reached(limit) = self.meter.daily_limit {
            Some(limit)
        } else {
            None
        }
    }

    pub(super) fn limit_on_next_call(&self) -> Option<LimitKind> {
        self.limit_after(self.meter.calls_of_prompt())
    }

    fn limit_after(&self, calls_of_prompt: u64) -> Option<LimitKind> {
        let max_turns = self.snapshot.budget.max_turns.or(self.options.manifest.options.max_turns);
        let is_out_of_turns = max_turns.is_some_and(|most| calls_of_prompt >= most.get());
        self.spent_limit().or(is_out_of_turns.then_some(LimitKind::Turns))
    }

    pub(super) fn has_limit_on_usage(&self) -> bool {
        let budget = &self.snapshot.budget;
        budget.max_cost.is_some() || budget.max_tokens.is_some() || self.meter.daily_limit != DailyLimit::None
    }

    /// A caller's own model call counts as one of the last prompt's.
    pub(super) fn admit_completion(&mut self) -> Result<(), LimitKind> {
        if let Some(limit) = self.limit_on_next_call() {
            return Err(limit);
        }
        self.meter.calls_of_prompt += 1;
        Ok(())
    }

    pub(super) fn meter_new_prompt(&mut self) {
        self.meter.resume_prompt(0);
        self.snapshot.limit = self.spent_limit();
    }

    /// Returns whether the call may start.
    pub(super) fn admit_call(&mut self) -> bool {
        if let Some(limit) = self.limit_on_next_call() {
            self.wind_down(limit);
            return false;
        }
        self.meter.calls_of_prompt += 1;
        !self.phase.is_stopping() && !self.meter.is_winding_down
    }

    pub(super) fn on_gate(&mut self, dialog: String, agent: Option<Untrusted>, are_results_due: bool) {
        self.meter.in_flight.remove(&agent);
        let is_parking = agent.is_none() && self.parks_at_gate(are_results_due);
        let is_admitted = if is_parking { false } else { self.admit_call() };
        if is_admitted && self.meter.in_flight.len() < MAX_IN_FLIGHT {
            self.meter.in_flight.insert(agent);
        }
        self.answer_bridge(dialog, &is_admitted);
    }

    pub(super) fn on_compaction_gate(&mut self, dialog: String, agent: Option<Untrusted>) {
        // The call that is under way may be the turn's last, and then no limit has stopped anything.
        let is_passed_over = self.meter.in_flight.contains(&agent) && self.limit_on_next_call().is_some();
        self.meter.compacting.remove(&agent);
        let is_admitted = if is_passed_over { false } else { self.admit_call() };
        if is_admitted && self.meter.compacting.len() < MAX_IN_FLIGHT {
            self.meter.compacting.insert(agent);
        }
        self.answer_bridge(dialog, &is_admitted);
    }

    /// An agent that has ended has no call under way, whether or not it reported the last.
    pub(super) fn on_agent_gone(&mut self, agent: Option<Untrusted>) {
        self.meter.in_flight.remove(&agent);
        self.meter.compacting.remove(&agent);
        self.stop_if_wound_down();
    }

    pub(super) fn on_time_up(&mut self) {
        if let Some(fault) = self.fault_that_took_the_time() {
            self.park_for(fault);
            return;
        }
        self.meter.is_out_of_time = true;
        self.meter.forget_calls();
        self.meter.requests.clear();
        self.wind_down(LimitKind::Time);
        self.abort_directives();
    }

    fn note_limit(&mut self, limit: LimitKind) {
        if self.snapshot.limit != Some(limit) {
            self.snapshot.limit = Some(limit);
            self.notice(&format!("Reached {}; the work is kept", limit.in_words()));
            self.publish_if_due();
            self.effects.push(Effect::LimitHit(limit));
        }
    }

    /// Starts no more calls, and stops the turn once those under way have ended.
    fn wind_down(&mut self, limit: LimitKind) {
        self.note_limit(limit);
        if self.phase.turn().is_some() && !self.meter.is_winding_down {
            self.meter.is_winding_down = true;
            self.set_deadline(Deadline::WindDown, WIND_DOWN);
        }
        self.stop_if_wound_down();
    }

    fn stop_if_wound_down(&mut self) {
        if self.meter.is_winding_down && !self.meter.has_calls_under_way() && self.meter.requests.is_empty() {
            self.begin_stop();
        }
    }

    pub(super) fn is_winding_down(&self) -> bool {
        self.meter.is_winding_down
    }

    pub(super) fn meter_turn_end(&mut self) {
        self.clear_deadline(Deadline::WindDown);
        self.meter.is_winding_down = false;
        self.meter.forget_calls();
    }
}
