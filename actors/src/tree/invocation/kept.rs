//! Messages for a session that is back in the queue. They wait in its plan.

use std::sync::Arc;

use lemon_omp_protocol::session::Carryover;

use super::Context;
use crate::api::{Code, Delivery, Prompt, Result, SendMode, Update};
use crate::text::Untrusted;

const MAX_FOLLOW_UPS: usize = 64;

/// A redirect counts as a steer: nothing is under way that it could stop.
pub(super) fn add_message(context: &Context, message: Prompt, mode: SendMode) -> Result<Delivery> {
    if context.session.snapshot().queued_follow_ups >= MAX_FOLLOW_UPS {
        let refusal = Code::Rejected.error(format!("{MAX_FOLLOW_UPS} messages are already waiting"));
        return Err(refusal.hint("wait until the session runs again"));
    }
    let delivery = if mode == SendMode::FollowUp { Delivery::FollowUp } else { Delivery::Steer };
    context.publisher.tell_client(Update::Prompted(true));
    Ok(change_carryover(context, |carryover| carryover.keep(message, delivery)))
}

/// From then on it waits only for a slot.
pub(super) fn add_answer(context: &Context, message: Option<Prompt>) {
    if let Some(message) = message {
        change_carryover(context, |carryover| carryover.keep_first(message));
    }
    context.publisher.update(|session| {
        session.parked = None;
        session.activity = Some(Untrusted::new("Waiting for a slot"));
    });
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
