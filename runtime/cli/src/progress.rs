//! Live rows at the foot of a terminal, one for each session. Elsewhere they are not drawn, and only
//! approvals and questions are printed.

use std::collections::BTreeSet;
use std::io::{IsTerminal, stderr};
use std::sync::Arc;
use std::time::Duration;

use lemon_omp_client::{Client, EventReceiver};
use lemon_omp_present::question;
use lemon_omp_protocol::api::params::{AnswerQuestion, GetApprovals, Resolve};
use lemon_omp_protocol::api::{
    ApprovalId, ApprovalRequest, Event, QuestionId, Result, SessionId, Snapshot, Status, Usage,
};
use lemon_omp_protocol::text::Untrusted;

use crate::approver::{self, Terminal};
use crate::format;
use crate::hints;
use crate::screen::{Screen, print_to_stderr, write_to_stderr};
use crate::table::{Cell, lay_out, width_of};

/// More would scroll off a small terminal, where they could not be redrawn.
const MAX_ROWS: usize = 20;
const LATEST_CHARACTERS: usize = 40;
const CLOCK: Duration = Duration::from_secs(1);

pub struct LiveRows {
    screen: Screen,
    client: Client,
    sessions: Vec<Arc<Snapshot>>,
    is_visible: bool,
    drawn: usize,
    terminal: Option<Terminal>,
    /// The approvals that have been printed.
    told: BTreeSet<ApprovalId>,
    told_questions: BTreeSet<QuestionId>,
    prompt: Option<OpenPrompt>,
}

#[derive(Clone)]
enum Subject {
    Approval(ApprovalId),
    Question(SessionId, QuestionId),
}

/// What the terminal is being asked about.
struct OpenPrompt {
    subject: Subject,
    /// The lines that wait for its answer.
    held_notes: Vec<String>,
}

impl LiveRows {
    /// With a terminal, approvals and questions are asked there. With none, the command to answer each is printed.
    pub fn new(screen: Screen, client: Client, sessions: Vec<Arc<Snapshot>>, terminal: Option<Terminal>) -> Self {
        let is_visible =
            !screen.json && stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self {
            screen,
            client,
            sessions,
            is_visible,
            drawn: 0,
            terminal,
            told: BTreeSet::new(),
            told_questions: BTreeSet::new(),
            prompt: None,
        }
    }

    /// Keeps the rows current until `work` is done.
    pub async fn during<T>(&mut self, events: &mut EventReceiver, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            if let Some(result) = self.step(events, &mut work).await {
                return result;
            }
        }
    }

    /// Keeps asking while this session, as a wait has returned it, is parked on a question. False if nobody can answer here.
    pub async fn until_answered(&mut self, events: &mut EventReceiver, session: Arc<Snapshot>) -> bool {
        self.update(session);
        while self.sessions.iter().any(|session| session.is_parked_on_question()) {
            if self.terminal.is_none() || self.client.is_closed() {
                return false;
            }
            self.step(events, tokio::time::sleep(CLOCK)).await;
        }
        true
    }

    /// `None` if something else has happened before `work` is done.
    async fn step<T>(&mut self, events: &mut EventReceiver, work: impl Future<Output = T>) -> Option<T> {
        self.end_stale_prompt();
        self.tell_of_approvals().await;
        self.tell_of_questions().await;
        self.draw();
        tokio::select! {
            result = work => return Some(result),
            Some(event) = events.recv() => self.apply(event),
            Some((subject, line)) = self.typed_line() => {
                self.end_prompt();
                if let Err(error) = self.submit(subject, line).await {
                    self.note(&hints::describe(&error));
                }
            }
            () = tokio::time::sleep(CLOCK), if self.is_visible => {}
        }
        None
    }

    fn apply(&mut self, event: Event) {
        if let Event::Session(event) = event {
            self.update(event.session);
        }
    }

    fn update(&mut self, session: Arc<Snapshot>) {
        let Some(row) = self.sessions.iter_mut().find(|row| row.id == session.id) else { return };
        if row.updated_at <= session.updated_at {
            *row = session;
        }
    }

    /// `None` at once if nothing is being asked.
    async fn typed_line(&self) -> Option<(Subject, Option<String>)> {
        let prompt = self.prompt.as_ref()?;
        let line = self.terminal.as_ref()?.line().await;
        Some((prompt.subject.clone(), line))
    }

    async fn submit(&mut self, subject: Subject, line: Option<String>) -> Result<()> {
        match subject {
            Subject::Approval(id) => {
                let choice = approver::choice(&line.unwrap_or_default());
                self.client.call(Resolve::new(id, choice)).await?;
            }
            Subject::Question(session, id) => {
                // Unless this line answers it, it is put again.
                self.told_questions.remove(&id);
                let Some(line) = line else {
                    print_to_stderr("");
                    self.terminal = None;
                    return Ok(());
                };
                let Ok(answer) = line.parse() else { return Ok(()) };
                self.client.call(AnswerQuestion { answer: Some(answer), ..AnswerQuestion::to(&session, &id) }).await?;
                self.told_questions.insert(id);
            }
        }
        Ok(())
    }

    fn pending_approvals(&self) -> Vec<ApprovalId> {
        let approvals = self.sessions.iter().flat_map(|session| &session.pending_approvals);
        approvals.map(|approval| approval.id.clone()).collect()
    }

    fn end_stale_prompt(&mut self) {
        let Some(prompt) = &self.prompt else { return };
        let is_pending = match &prompt.subject {
            Subject::Approval(id) => self.pending_approvals().contains(id),
            Subject::Question(_, id) => self.sessions.iter().any(|session| session.open_question(Some(id)).is_ok()),
        };
        if !is_pending {
            print_to_stderr("(no longer pending)");
            self.end_prompt();
        }
    }

    async fn tell_of_questions(&mut self) {
        let asking: Vec<_> = self.sessions.iter().filter(|session| session.question.is_some()).cloned().collect();
        for session in asking {
            let Some(asked) = &session.question else { continue };
            // A wait returns for one that is parked, and its command then shows the question.
            let is_shown_later = self.terminal.is_none() && session.is_parked_on_question();
            if self.prompt.is_some() || is_shown_later || !self.told_questions.insert(asked.id.clone()) {
                continue;
            }
            self.erase();
            print_to_stderr(&question::describe(&session.id, asked));
            match &self.terminal {
                Some(terminal) => {
                    terminal.ask_for_answer(asked).await;
                    self.open_prompt(Subject::Question(session.id.clone(), asked.id.clone()));
                }
                None => print_to_stderr(&question::command(&session.id, asked)),
            }
        }
    }

    fn open_prompt(&mut self, subject: Subject) {
        self.prompt = Some(OpenPrompt { subject, held_notes: Vec::new() });
    }

    async fn tell_of_approvals(&mut self) {
        for id in self.pending_approvals() {
            if self.prompt.is_some() {
                return;
            }
            let is_new = self.told.insert(id.clone());
            if is_new && let Some(request) = self.whole_request(&id).await {
                self.tell_of(&request).await;
            }
        }
    }

    /// The snapshot has only the start of a long call. `None` if it is over, or this caller may not answer it.
    async fn whole_request(&self, id: &ApprovalId) -> Option<Arc<ApprovalRequest>> {
        let approvals = self.client.call(GetApprovals {}).await.ok()?;
        let row = approvals.pending.into_iter().find(|row| row.id == *id)?;
        Some(row.request)
    }

    async fn tell_of(&mut self, request: &ApprovalRequest) {
        self.erase();
        print_to_stderr(&approver::describe(request));
        match &self.terminal {
            Some(terminal) => {
                terminal.ask(request).await;
                self.open_prompt(Subject::Approval(request.approval_id.clone()));
            }
            None => print_to_stderr(&approver::commands(request)),
        }
    }

    fn end_prompt(&mut self) {
        let Some(prompt) = self.prompt.take() else { return };
        for note in prompt.held_notes {
            self.screen.note(&note);
        }
    }

    /// A line that stays, above the rows.
    pub fn note(&mut self, text: &str) {
        if let Some(prompt) = &mut self.prompt {
            prompt.held_notes.push(text.to_owned());
            return;
        }
        self.erase();
        self.screen.note(text);
        self.draw();
    }

    fn draw(&mut self) {
        if !self.is_visible || self.prompt.is_some() {
            return;
        }
        let is_shown = |session: &&Arc<Snapshot>| {
            self.sessions.len() <= MAX_ROWS || matches!(session.status, Status::Starting | Status::Running)
        };
        let mut rows: Vec<_> =
            self.sessions.iter().filter(is_shown).take(MAX_ROWS).map(|session| row(session)).collect();
        rows.extend(total_row(&self.sessions));
        self.erase();
        // A line that fills the last column may wrap, and could then not be erased.
        let width = width_of(stderr()).unwrap_or(80) - 1;
        for line in lay_out(&rows, Some(width)) {
            self.screen.note(&line);
            self.drawn += 1;
        }
    }

    fn erase(&mut self) {
        if self.drawn > 0 {
            write_to_stderr(&format!("\r\x1b[{}A\x1b[J", self.drawn));
            self.drawn = 0;
        }
    }
}

impl Drop for LiveRows {
    fn drop(&mut self) {
        self.end_prompt();
        self.erase();
    }
}

pub fn row(session: &Snapshot) -> Vec<Cell> {
    let is_busy = session.status.is_busy();
    let mut latest = format::gist(session);
    if is_busy
        && session.active_tools.is_empty()
        && let Some(text) = &session.last_text
    {
        latest = Untrusted::from(format!("{latest}: {}", text.tail(LATEST_CHARACTERS)));
    }
    let elapsed = if is_busy { format::age(session.started_at) } else { format::run_time(session) };
    vec![
        Cell::new(&session.id),
        Cell::new(session.state()).style(format::state_style(session)),
        Cell::number(elapsed),
        Cell::number(format::grouped(session.usage.total_tokens)),
        Cell::number(session.usage.price()),
        Cell::prose(&latest),
    ]
}

/// Only for several sessions.
pub fn total_row(sessions: &[Arc<Snapshot>]) -> Option<Vec<Cell>> {
    let total: Usage = sessions.iter().map(|session| session.usage).sum();
    let done = sessions.iter().filter(|session| !session.status.is_busy()).count();
    let cells = [
        Cell::new("total"),
        Cell::new(format!("{done} of {} done", sessions.len())),
        Cell::new(""),
        Cell::number(format::grouped(total.total_tokens)),
        Cell::number(total.price()),
    ];
    (sessions.len() > 1).then(|| cells.into_iter().map(|cell| cell.style(format::BOLD)).collect())
}
