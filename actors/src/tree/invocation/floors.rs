//! Keeps a session's approval mode from being loosened under the work that a caller with a floor has given it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use crate::api::{ApprovalMode, Class, Error, Result, Snapshot};
use crate::host::lock;
use crate::host::omp::BindingFloor;

/// One lock covers taking a floor and changing the mode, so neither slips past the other.
#[derive(Default)]
pub struct Floors(Mutex<State>);

#[derive(Default)]
struct State {
    by_floor: BTreeMap<ApprovalMode, Work>,
    /// The snapshot shows it only once omp has acknowledged it.
    last_asked_mode: Option<ApprovalMode>,
    /// Its omp has loaded code of the workspace that nobody has trusted, and which no mode binds.
    runs_untrusted_code: bool,
}

/// What the callers with one floor have left unfinished.
#[derive(Default)]
struct Work {
    caller: String,
    /// The operations that are under way.
    calls: usize,
    /// How many turns must end before all that those operations left is done.
    turns: u8,
}

impl State {
    fn strictest(&self) -> Option<(&ApprovalMode, &Work)> {
        self.by_floor.iter().rfind(|(_, work)| work.calls > 0 || work.turns > 0)
    }
}

impl Floors {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    /// Refuses where the session's mode is looser than `floor`. Each floor that is taken must be released.
    pub fn take(&self, session: &Snapshot, floor: ApprovalMode, caller: &str) -> Result<()> {
        let mut state = self.state();
        let shown = session.approval_mode.unwrap_or(ApprovalMode::Yolo);
        let mode = state.last_asked_mode.map_or(shown, |asked| asked.min(shown));
        if mode < floor {
            return Err(too_loose(session, mode, floor));
        }
        if state.runs_untrusted_code {
            return Err(Class::Forbidden
                .error(format!("{} runs its workspace's untrusted code, which your floor cannot bind", session.id))
                .hint("omp.sessions.setMode starts it afresh without that code, once its tools have finished"));
        }
        let work = state.by_floor.entry(floor).or_default();
        work.calls += 1;
        caller.clone_into(&mut work.caller);
        Ok(())
    }

    /// The floor goes on binding until this many turns have ended.
    pub fn release(&self, floor: ApprovalMode, turns: u8) {
        if let Some(work) = self.state().by_floor.get_mut(&floor) {
            work.calls -= 1;
            work.turns = work.turns.max(turns);
        }
    }

    pub fn runs_untrusted_code(&self) -> bool {
        self.state().runs_untrusted_code
    }

    pub(super) fn set_runs_untrusted_code(&self, does: bool) {
        self.state().runs_untrusted_code = does;
    }

    pub(super) fn end_turn(&self) {
        for work in self.state().by_floor.values_mut() {
            work.turns = work.turns.saturating_sub(1);
        }
    }

    /// The strictest floor of any caller whose work is unfinished.
    pub fn floor(&self) -> Option<ApprovalMode> {
        self.state().strictest().map(|(floor, _)| *floor)
    }

    /// As the next supervisor must have them. An operation that is under way may leave work for the turn.
    pub fn binding(&self) -> Vec<BindingFloor> {
        let mut floors = Vec::new();
        for (floor, work) in &self.state().by_floor {
            let turns = work.turns.max(u8::from(work.calls > 0));
            if turns > 0 {
                floors.push(BindingFloor { floor: *floor, caller: work.caller.clone(), turns });
            }
        }
        floors
    }

    pub fn restore(&self, floors: &[BindingFloor]) {
        for BindingFloor { floor, caller, turns } in floors.iter().cloned() {
            self.state().by_floor.insert(floor, Work { caller, calls: 0, turns });
        }
    }

    /// For when it is certain that omp did not take this mode.
    pub fn forget_mode(&self, mode: ApprovalMode) {
        let mut state = self.state();
        if state.last_asked_mode == Some(mode) {
            state.last_asked_mode = None;
        }
    }

    /// To be called just before omp is asked for this mode.
    pub fn allow_mode(&self, mode: ApprovalMode) -> Result<()> {
        let mut state = self.state();
        if let Some((floor, Work { caller, .. })) = state.strictest().filter(|(floor, _)| mode < **floor) {
            return Err(Class::Forbidden
                .error(format!("the session has unfinished work from {caller}, whose floor is {floor}"))
                .hint("let the turn that does that work end, or cancel it, and then set the mode"));
        }
        state.last_asked_mode = Some(mode);
        Ok(())
    }
}

fn too_loose(session: &Snapshot, mode: ApprovalMode, floor: ApprovalMode) -> Error {
    Class::Forbidden
        .error(format!("{} has the approval mode {mode}, which is looser than your floor, {floor}", session.id))
        .hint(format!("set its mode to {floor} with omp.sessions.setMode, or start a session of your own"))
}
