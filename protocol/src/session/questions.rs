//! The model's questions. They come from the bridge's `ask` tool and never as omp's dialogs, so none can pass for an
//! approval. Only a person answers one: when the time is up, the session is parked with the question still open.

use std::time::Duration;

use super::{Deadline, Reply, Session, Ticket};
use crate::api::results::ToolResult;
use crate::api::{
    AfterAnswer, Entry, Error, GivenAnswer, LaterQuestion, Park, ParkCause, Question, QuestionId, QuestionOption,
    SendMode, answers_as_message, limits,
};
use crate::omp::bridge::AskedQuestion;
use crate::text::Untrusted;

/// How long a task that nobody attends may hold its slot for an answer.
const UNATTENDED_PATIENCE: Duration = Duration::from_secs(60);

pub const QUESTION_WITHDRAWN: &str = "The question was withdrawn";

const NOBODY_TO_ASK: &str = "Nobody can be asked here. Choose what is safest, and say in your answer what you chose.";
const ONE_IS_OPEN: &str = "An earlier question has no answer yet. Ask this one after that answer has come.";
const NO_ANSWER_YET: &str = "The user has not answered yet. The answer will come in a message.";

#[derive(Debug, Default)]
pub(super) struct Questions {
    /// The bridge's dialog, while the tool call waits.
    dialog: Option<String>,
    is_overdue: bool,
    asked: u128,
}

impl Questions {
    pub fn note_overdue(&mut self) {
        self.is_overdue = true;
    }
}

impl Session {
    pub(super) fn on_questions(&mut self, dialog: String, asked: Vec<AskedQuestion>) {
        if self.phase.is_closing() || self.phase.turn_unless_stopping().is_none() {
            self.dismiss(dialog);
            return;
        }
        if self.snapshot.question.is_some() {
            self.end_tool_call(dialog, Err(ONE_IS_OPEN.to_owned()));
            return;
        }
        let question = match self.first_question(asked) {
            Ok(question) => question,
            Err(flaw) => return self.end_tool_call(dialog, Err(flaw)),
        };
        if self.patience().is_none() {
            self.count_as_declined(&question.text);
            self.end_tool_call(dialog, Err(NOBODY_TO_ASK.to_owned()));
            return;
        }
        self.questions.dialog = Some(dialog);
        self.put_question(question);
    }

    /// With the others to follow. The error tells the model what to mend.
    fn first_question(&mut self, asked: Vec<AskedQuestion>) -> Result<Question, String> {
        if !(1..=limits::QUESTIONS).contains(&asked.len()) {
            return Err(format!("Ask 1 to {} questions in one call.", limits::QUESTIONS));
        }
        let mut questions = Vec::new();
        for question in asked {
            self.questions.asked += 1;
            questions.push(bounded(QuestionId::nth(self.options.seed, self.questions.asked), question)?);
        }
        let first = questions.remove(0);
        Ok(first.put(Vec::new(), questions, self.now.unix_ms))
    }

    /// How long omp is kept running for an answer. `None` where questions are declined at once.
    fn patience(&self) -> Option<Duration> {
        let timeout = self.options.approval_timeout;
        if self.options.closes_after_turn {
            Some(timeout.map_or(UNATTENDED_PATIENCE, |timeout| timeout.min(UNATTENDED_PATIENCE)))
        } else {
            timeout
        }
    }

    fn put_question(&mut self, question: Question) {
        self.log(question.entry());
        self.snapshot.question = Some(question);
        self.questions.is_overdue = false;
        self.set_deadline(Deadline::Question, self.patience().unwrap_or_default());
        self.changed();
    }

    pub(super) fn on_person_answer(&mut self, ticket: Ticket, answer: GivenAnswer) {
        let question = match self.snapshot.open_question(Some(&answer.question)) {
            Ok(question) => question.clone(),
            Err(too_late) => return self.callers.answer(ticket, Err(too_late)),
        };
        if self.parking.holds_turn() {
            self.callers.answer(ticket, Err(Error::not_ready(&self.snapshot.id, "is being parked")));
            return;
        }
        self.log(answer.entry());
        match question.after(answer.text, self.now.unix_ms) {
            AfterAnswer::Ask(next) => self.put_question(next),
            AfterAnswer::TellModel(answers) => match self.close_question() {
                Some(dialog) => self.end_tool_call(dialog, Ok(answers)),
                None => return self.steer_with_answers(ticket, &answers),
            },
        }
        self.callers.answer(ticket, Ok(Reply::Done));
    }

    /// They have come after the tool call has ended, and before the next model call.
    fn steer_with_answers(&mut self, ticket: Ticket, answers: &str) {
        match answers_as_message(answers) {
            Ok(message) => self.on_send(ticket, message, SendMode::Steer),
            Err(error) => self.callers.answer(ticket, Err(error)),
        }
    }

    /// After each input. A session is parked between two steps, so first the tool call must end.
    pub(super) fn release_question_if_due(&mut self) {
        let is_due = self.questions.is_overdue || self.parking.is_wished();
        if is_due && self.can_move_turn() {
            self.release_question();
        }
    }

    /// Ends the tool call, and keeps the question open.
    pub(super) fn release_question(&mut self) {
        if let Some(dialog) = self.questions.dialog.take() {
            self.end_tool_call(dialog, Ok(NO_ANSWER_YET.to_owned()));
        }
    }

    /// The model must then not be called again before it has the answer.
    pub(super) fn is_question_released(&self) -> bool {
        self.snapshot.question.is_some() && self.questions.dialog.is_none()
    }

    /// It outranks any other cause, after which the session would go on by itself.
    pub(super) fn park_for_question(&self) -> Option<Park> {
        let reason = Untrusted::new("it waits for an answer");
        self.snapshot.question.is_some().then_some(Park { cause: ParkCause::Question, reason, until: None })
    }

    /// For a turn that has ended or is being stopped.
    pub(super) fn withdraw_question(&mut self) {
        if self.snapshot.question.is_none() || self.parking.is_leaving() {
            return;
        }
        self.log(Entry::Notice { text: Untrusted::new(QUESTION_WITHDRAWN) });
        if let Some(dialog) = self.close_question() {
            self.dismiss(dialog);
        }
    }

    /// omp takes the dialog back when it aborts the tool call.
    pub(super) fn on_dialog_withdrawn(&mut self, dialog: &str) {
        if self.questions.dialog.take_if(|ours| ours == dialog).is_some() {
            self.withdraw_question();
        }
    }

    /// Returns the dialog that still waits.
    fn close_question(&mut self) -> Option<String> {
        self.snapshot.question = None;
        self.clear_deadline(Deadline::Question);
        self.changed();
        self.questions.dialog.take()
    }

    fn end_tool_call(&mut self, dialog: String, outcome: Result<String, String>) {
        let is_error = outcome.is_err();
        let (Ok(content) | Err(content)) = outcome;
        self.answer_bridge(dialog, &ToolResult { content, is_error });
    }
}

/// An option stays on one line, so that it cannot pass for two.
fn bounded(id: QuestionId, asked: AskedQuestion) -> Result<LaterQuestion, String> {
    if asked.options.len() > limits::OPTIONS {
        return Err(format!("A question takes at most {} options.", limits::OPTIONS));
    }
    let is_blank = |text: &Untrusted| text.trim().is_empty();
    if is_blank(&asked.question) || asked.options.iter().any(|option| is_blank(&option.label)) {
        return Err("Each question needs a text, and each option a label.".to_owned());
    }
    let mut options = Vec::new();
    for (index, option) in (0..).zip(asked.options) {
        let description = option.description.and_then(Untrusted::unless_blank);
        options.push(QuestionOption {
            label: option.label.line(limits::OPTION_LABEL),
            description: description.map(|text| text.line(limits::OPTION_DESCRIPTION)),
            recommended: asked.recommended == Some(index),
        });
    }
    Ok(LaterQuestion { id, text: asked.question.head(limits::QUESTION), options, multi: asked.multi == Some(true) })
}
