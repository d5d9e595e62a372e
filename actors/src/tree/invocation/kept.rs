//! Messages for a session that is back in the queue. They wait in its plan.

use std::sync::Arc;

use lemon_omp_protocol::session::{Carryover, QUESTION_WITHDRAWN};

use super::{Context, Progress};
use crate::api::{AfterAnswer, Code, Delivery, GivenAnswer, Prompt, Result, SendMode, Update, answers_as_message};
use crate::host::clock;
use crate::text::Untrusted;

const MAX_FOLLOW_UPS: usize = 64;

/// A redirect counts as a steer: nothing is under way that it could stop, but for a question.
pub(super) fn add_message(context: &Context, message: Prompt, mode: SendMode) -> Result<Delivery> {
    if context.session.snapshot().queued_follow_ups >= MAX_FOLLOW_UPS {
        let refusal = Code::Rejected.error(format!("{MAX_FOLLOW_UPS} messages are already waiting"));
        return Err(refusal.hint("wait until the session runs again"));
    }
    let delivery = if mode == SendMode::FollowUp { Delivery::FollowUp } else { Delivery::Steer };
    context.publisher.tell_client(Update::Prompted(true));
    let delivery = change_carryover(context, |carryover| carryover.keep(message, delivery));
    if mode == SendMode::Redirect && context.session.awaits_answer() {
        context.publisher.log_notice(QUESTION_WITHDRAWN.to_owned());
        close_question(context);
    }
    Ok(delivery)
}

/// After the last answer it waits only for a slot.
pub(super) fn add_answer(context: &Context, given: GivenAnswer) -> Result<()> {
    let Context { session, publisher, .. } = context;
    let now = clock::unix_ms();
    let question = session.snapshot().open_question(Some(&given.question))?.clone();
    match question.after(given.text.clone(), now) {
        AfterAnswer::Ask(next) => {
            publisher.log(given.entry(), now);
            publisher.log(next.entry(), now);
            publisher.update(|session| {
                session.question = Some(next);
                session.updated_at = now.max(session.updated_at);
            });
        }
        AfterAnswer::TellModel(answers) => {
            let message = answers_as_message(&answers)?;
            publisher.log(given.entry(), now);
            change_carryover(context, |carryover| carryover.keep_first(message));
            close_question(context);
        }
    }
    Ok(())
}

/// Admission may then give it a slot.
fn close_question(Context { publisher, root, .. }: &Context) {
    publisher.update(|session| {
        session.question = None;
        session.parked = None;
        session.activity = Some(Untrusted::new("Waiting for a slot"));
        session.updated_at = clock::unix_ms().max(session.updated_at);
    });
    root.send(Progress::Parked);
}

fn change_carryover<T>(Context { publisher, .. }: &Context, change: impl FnOnce(&mut Carryover) -> T) -> T {
    let mut plan = publisher.plan().unwrap_or_default().with_prompt_carried();
    let outcome = change(&mut plan.carryover);
    let plan = Arc::new(plan);
    publisher.set_plan(plan.clone());
    publisher.update(|session| {
        session.waiting_messages = plan.carryover.waiting_messages();
        session.queued_follow_ups = plan.carryover.follow_ups.len();
    });
    outcome
}
