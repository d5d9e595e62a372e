//! One task's state, and the one `match` on stage and event.

use serde::{Deserialize, Serialize};

use super::messages;
use super::stage::*;
use crate::api::{CheckVerdict, Code, Error, Prompt, Remedy, Result, counted, limits};
use crate::text::Untrusted;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    stage: Stage,
    reason: Option<Untrusted>,
    work: Option<Work>,
    /// Of `work`, with the command that gave it.
    verdict: Option<(CheckVerdict, Untrusted)>,
    repairs: u32,
    max_repairs: u32,
    /// A person's messages, which wait for its next turn.
    inbox: Vec<Prompt>,
    /// Those that the running turn began with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    in_turn: Vec<Prompt>,
    has_prerequisites: bool,
    has_run: bool,
    is_cut_off: bool,
    is_out_of_budget: bool,
    /// The merge queue has sent it back, so from now on its work is judged as merged into the target.
    was_sent_back: bool,
    /// Its last turn has completed, and only the check of that is missing.
    lacks_only_check: bool,
    /// Nobody has asked to pay for a repair: it was just made of a session, or a person wants only its check.
    is_without_repairs: bool,
}

impl Progress {
    pub fn new(max_repairs: u32, has_prerequisites: bool) -> Self {
        let mut progress = Self {
            stage: Stage::Running,
            reason: None,
            work: None,
            verdict: None,
            repairs: 0,
            max_repairs,
            inbox: Vec::new(),
            in_turn: Vec::new(),
            has_prerequisites,
            has_run: false,
            is_cut_off: false,
            is_out_of_budget: false,
            was_sent_back: false,
            lacks_only_check: false,
            is_without_repairs: false,
        };
        progress.begin_turn(Turn::default());
        progress
    }

    /// For a session that became a task only after it had ended.
    pub fn after_turn(max_repairs: u32, end: TurnEnd) -> Self {
        let mut progress = Self { has_run: true, is_without_repairs: true, ..Self::new(max_repairs, false) };
        progress.end_turn(end);
        progress
    }

    pub fn stage(&self) -> &Stage {
        &self.stage
    }

    pub fn reason(&self) -> Option<&Untrusted> {
        self.reason.as_ref()
    }

    pub fn work(&self) -> Option<&Work> {
        self.work.as_ref()
    }

    /// While a turn may be changing the work, nothing is known of it.
    pub fn verdict(&self) -> Option<&(CheckVerdict, Untrusted)> {
        self.verdict.as_ref().filter(|_| !self.is_being_worked_on())
    }

    pub fn repairs(&self) -> u32 {
        self.repairs
    }

    pub fn max_repairs(&self) -> u32 {
        self.max_repairs
    }

    pub fn has_run(&self) -> bool {
        self.has_run
    }

    pub fn was_sent_back(&self) -> bool {
        self.was_sent_back
    }

    pub fn is_being_worked_on(&self) -> bool {
        matches!(self.stage, Stage::Waiting(_) | Stage::Starting(_) | Stage::Running | Stage::Checking { .. })
    }

    /// Whether the tasks that come after it may start.
    pub fn has_delivered(&self) -> bool {
        matches!(self.stage, Stage::Ready | Stage::Landing { .. } | Stage::Landed { .. })
    }

    pub fn has_landed(&self) -> bool {
        matches!(self.stage, Stage::Landed { .. })
    }

    pub fn is_landing(&self) -> bool {
        matches!(self.stage, Stage::Landing { .. })
    }

    /// The state after `event`. A person's request is refused where it does not fit; a job's result that is out of date
    /// changes nothing. `label` names the task in a refusal.
    pub fn after(&self, event: Event, label: &str) -> Result<Self> {
        let mut next = self.clone();
        if matches!(event, Event::Reply(_) | Event::Retry | Event::Land(_)) {
            next.is_without_repairs = false;
        }
        match (self.stage.clone(), event) {
            (Stage::Waiting(turn), Event::Unblocked) => next.stage = Stage::Starting(turn),
            (Stage::Starting(turn), Event::Blocked) => next.stage = Stage::Waiting(turn),
            (Stage::Starting(turn), Event::Started) => {
                next.in_turn = turn.messages;
                next.has_run = true;
                next.stage = Stage::Running;
            }
            (Stage::Starting(turn), Event::NotStarted(cause)) => {
                next.is_cut_off = !turn.begins;
                next.keep_messages(turn);
                next.rest(Stage::Failed, format!("it could not start: {cause}"));
            }
            (Stage::Running, Event::TurnEnded(end)) => next.end_turn(end),
            (Stage::Checking { turn_failure }, Event::Assessed(assessment)) => next.judge(assessment, turn_failure),
            (Stage::Checking { turn_failure }, Event::NotAssessed(cause)) => {
                next.verdict = None;
                next.lacks_only_check = turn_failure.is_none();
                next.rest(Stage::Failed, format!("its work could not be checked: {cause}"));
            }
            (Stage::Landing { .. }, Event::Landing(note)) => next.reason = Some(note),
            (Stage::Landing { .. }, Event::LeftQueue(fate)) => next.leave_queue(fate),
            (Stage::Landed { commit, .. }, Event::Examined(worktree)) => {
                next.stage = Stage::Landed { commit, worktree }
            }

            (Stage::Landing { .. }, Event::Reply(_) | Event::Retry | Event::Recheck | Event::Drop(_)) => {
                return Err(refusal(label, "is landing").hint("wait until it has left the merge queue"));
            }
            (Stage::Landed { .. }, Event::Reply(_) | Event::Retry | Event::Recheck) => {
                return Err(refusal(label, "has landed").hint("add a new task"));
            }
            (_, Event::Reply(message)) => next.take_reply(message, label)?,
            (Stage::Ready | Stage::Conflict | Stage::Failed | Stage::Dropped, Event::Retry) => next.retry(),
            (Stage::Ready | Stage::Conflict | Stage::Failed, Event::Recheck) => {
                next.is_without_repairs = true;
                next.repairs = 0;
                next.rest(Stage::Checking { turn_failure: None }, String::new());
            }
            (Stage::Dropped, Event::Recheck) => {
                return Err(refusal(label, "was dropped").hint("send it a message, or retry it"));
            }
            (_, Event::Retry | Event::Recheck) => {
                return Err(refusal(label, "has not finished").hint("wait for it, or close it first"));
            }
            (Stage::Ready, Event::Land(since)) => {
                next.rest(Stage::Landing { since }, "waiting in the merge queue".to_owned());
            }
            (Stage::Landing { .. } | Stage::Landed { .. }, Event::Land(_)) => {}
            (_, Event::Land(_)) => return Err(self.not_ready(label)),
            (Stage::Checking { .. } | Stage::Ready | Stage::Conflict | Stage::Failed, Event::Touched(end)) => {
                next.end_turn(TurnEnd { is_out_of_budget: self.is_out_of_budget, ..end });
            }
            (
                Stage::Checking { .. } | Stage::Ready | Stage::Conflict | Stage::Failed | Stage::Dropped,
                Event::Merged(commit),
            ) => {
                next.rest(Stage::Landed { commit, worktree: Leftover::Kept }, "it was merged by hand".to_owned());
            }
            (Stage::Landed { .. } | Stage::Dropped, Event::Drop(_)) => {}
            (stage, Event::Drop(reason)) => {
                if let Stage::Waiting(turn) | Stage::Starting(turn) = stage {
                    next.keep_messages(turn);
                }
                if self.is_being_worked_on() {
                    next.verdict = None;
                }
                next.rest(Stage::Dropped, reason.to_string());
            }
            (
                _,
                Event::Unblocked
                | Event::Started
                | Event::NotStarted(_)
                | Event::TurnEnded(_)
                | Event::Assessed(_)
                | Event::NotAssessed(_)
                | Event::Landing(_)
                | Event::LeftQueue(_)
                | Event::Examined(_)
                | Event::Touched(_)
                | Event::Blocked
                | Event::Merged(_),
            ) => {}
        }
        Ok(next)
    }

    fn rest(&mut self, stage: Stage, reason: String) {
        self.stage = stage;
        self.reason = Untrusted::from(reason).line(limits::ERROR).unless_blank();
    }

    /// It takes the messages that wait.
    fn begin_turn(&mut self, mut turn: Turn) {
        self.lacks_only_check = false;
        turn.begins |= !self.has_run;
        turn.messages.append(&mut self.inbox);
        self.reason = None;
        self.stage = if turn.begins && self.has_prerequisites { Stage::Waiting(turn) } else { Stage::Starting(turn) };
    }

    fn keep_messages(&mut self, turn: Turn) {
        self.inbox.splice(..0, turn.messages);
    }

    fn end_turn(&mut self, end: TurnEnd) {
        self.lacks_only_check = false;
        self.is_cut_off = end.is_cut_off;
        self.is_out_of_budget = end.is_out_of_budget;
        let in_turn = std::mem::take(&mut self.in_turn);
        if end.failure.is_some() && end.had_no_answer {
            self.inbox.splice(..0, in_turn);
        }
        if end.failure.is_none() && !self.inbox.is_empty() && !end.is_out_of_budget {
            self.repairs = 0;
            return self.begin_turn(Turn::default());
        }
        self.rest(Stage::Checking { turn_failure: end.failure }, end.loose_ends.join(", "));
    }

    fn judge(&mut self, Assessment { work, finding }: Assessment, turn_failure: Option<Untrusted>) {
        let is_same_work = work.as_ref().map(|work| &work.tree) == self.work.as_ref().map(|work| &work.tree);
        if !is_same_work || turn_failure.is_none() {
            self.verdict = None;
        }
        self.work = work;
        if let Some(failure) = turn_failure {
            return self.rest(Stage::Failed, failure.to_string());
        }
        match finding {
            Finding::Unfinished(cause) => self.repair(messages::unfinished(&cause), Stage::Failed, cause.to_string()),
            _ if self.work.is_none() => self.rest(Stage::Failed, "it changed nothing".to_owned()),
            Finding::Conflict(conflict) => self.repair_conflict(&conflict),
            Finding::Checked(run) if run.failure.is_some() => self.repair_failure(&run),
            Finding::Checked(run) => {
                self.verdict = Some((CheckVerdict::Passed, run.command));
                self.become_ready();
            }
            Finding::Unchecked => self.become_ready(),
        }
    }

    /// The loose ends of its turn stay in its reason.
    fn become_ready(&mut self) {
        if !self.inbox.is_empty() {
            let unsent = counted(self.inbox.len() as u64, "message");
            let cause = if self.is_out_of_budget { "its budget was spent" } else { "its turn failed" };
            return self.rest(Stage::Failed, format!("{cause} before {unsent} reached it"));
        }
        let mut remarks = Vec::new();
        if self.repairs > 0 {
            remarks.push(format!("after {}", counted(self.repairs.into(), "repair")));
        }
        remarks.extend(self.reason.as_deref().map(str::to_owned));
        self.rest(Stage::Ready, remarks.join(", "));
    }

    fn leave_queue(&mut self, fate: Fate) {
        match fate {
            Fate::Landed { commit, note } => {
                self.rest(
                    Stage::Landed { commit, worktree: Leftover::Unexamined },
                    note.unwrap_or_default().to_string(),
                );
            }
            Fate::Changed => {
                let remark = "not landed, because its files had changed since its last check";
                self.rest(Stage::Checking { turn_failure: None }, remark.to_owned());
            }
            Fate::Returned(cause) => self.rest(Stage::Ready, format!("not landed: {cause}")),
            Fate::Conflict(conflict) => {
                self.was_sent_back = true;
                self.repair_conflict(&conflict);
            }
            Fate::Failed(run) => {
                self.was_sent_back = true;
                self.repair_failure(&run);
            }
        }
    }

    fn repair_conflict(&mut self, conflict: &Conflict) {
        let cause = format!("it conflicts with {} in {}", conflict.catch_up.target, conflict.files.join(", "));
        self.repair(messages::conflict(conflict), Stage::Conflict, cause);
    }

    fn repair_failure(&mut self, run: &CheckRun) {
        self.verdict = Some((CheckVerdict::Failed, run.command.clone()));
        let how = run.failure.as_deref().unwrap_or_default();
        let cause = match &run.merged {
            Some(merged) => format!("merged into {}, it fails the check ({how})", merged.target),
            None => format!("it fails the check ({how})"),
        };
        self.repair(messages::failed_check(run), Stage::Failed, cause);
    }

    /// Sends it back to its worker, or with no round left has it rest in `otherwise`.
    fn repair(&mut self, message: Prompt, otherwise: Stage, cause: String) {
        if self.is_out_of_budget {
            self.rest(otherwise, format!("{cause}, and its budget is spent"));
        } else if self.repairs < self.max_repairs && !self.is_without_repairs {
            self.repairs += 1;
            self.begin_turn(Turn { instruction: Some(message), ..Turn::default() });
            let round = format!("repair {} of {}: {cause}", self.repairs, self.max_repairs);
            self.reason = Some(Untrusted::from(round).line(limits::ERROR));
        } else if self.repairs == 0 {
            self.rest(otherwise, cause);
        } else {
            self.rest(otherwise, format!("{cause} after {}", counted(self.repairs.into(), "repair")));
        }
    }

    fn take_reply(&mut self, message: Prompt, label: &str) -> Result<()> {
        let due = match &self.stage {
            Stage::Waiting(turn) | Stage::Starting(turn) => &turn.messages[..],
            _ => &[],
        };
        let waiting_bytes: usize = self.inbox.iter().chain(due).map(|waiting| waiting.len()).sum();
        if waiting_bytes + message.len() > Prompt::MAX_BYTES {
            return Err(refusal(label, "has too much text waiting for it").hint("send this after its next turn"));
        }
        match &mut self.stage {
            Stage::Waiting(_) | Stage::Starting(_) | Stage::Running => self.inbox.push(message),
            _ if self.is_out_of_budget => {
                let error = Code::BudgetExceeded.error(format!("task {label} has spent its budget; nothing was sent"));
                return Err(error.remedy(Remedy::RetryTask));
            }
            _ => {
                self.repairs = 0;
                self.inbox.push(message);
                self.begin_turn(Turn::default());
            }
        }
        // One that has not begun gets it with its prompt.
        if let Stage::Waiting(turn) = &mut self.stage {
            turn.messages.append(&mut self.inbox);
        }
        Ok(())
    }

    fn retry(&mut self) {
        self.repairs = 0;
        if self.stage == Stage::Failed && self.lacks_only_check {
            return self.end_turn(TurnEnd { is_out_of_budget: self.is_out_of_budget, ..TurnEnd::default() });
        }
        let goes_on = self.stage == Stage::Failed && (self.is_cut_off || !self.inbox.is_empty());
        let renews_budget = self.is_out_of_budget || !goes_on;
        self.is_out_of_budget = false;
        if goes_on {
            let instruction = self.inbox.is_empty().then(Prompt::continuation);
            return self.begin_turn(Turn { renews_budget, instruction, ..Turn::default() });
        }
        self.work = None;
        self.verdict = None;
        self.was_sent_back = false;
        self.begin_turn(Turn { begins: true, renews_budget, ..Turn::default() });
    }

    fn not_ready(&self, label: &str) -> Error {
        let why = match &self.reason {
            Some(reason) if !self.is_being_worked_on() => format!("is not ready ({reason})"),
            _ => "has not finished".to_owned(),
        };
        refusal(label, &why).remedy(Remedy::ReviewTasks)
    }
}

fn refusal(label: &str, why: &str) -> Error {
    Code::TaskNotReady.error(format!("task {label} {why}"))
}
