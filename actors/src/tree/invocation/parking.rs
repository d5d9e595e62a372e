//! From a running omp back into the queue. It shares the first steps of the ending, and publishes no end.

use std::sync::Arc;

use lemon_omp_protocol::queue::Fault;
use lemon_omp_protocol::session::{self, Ending, Handover};

use super::ending::{self, Remains};
use super::{Context, Progress, history};
use crate::api::{Entry, ExitReason, Park, Update};
use crate::host::omp::{Installed, Plan};
use crate::host::{blocking, clock, folders};
use crate::text::Untrusted;

/// A shell's exit statuses.
const NOT_EXECUTABLE: i32 = 126;
const NOT_FOUND: i32 = 127;

/// `plan` is the one that this run began with. An error is the ending that must follow instead.
pub(super) async fn run(
    context: Context,
    park: Park,
    fault: Option<Fault>,
    plan: Arc<Plan>,
    remains: Remains,
) -> Result<(), Ending> {
    let has_run = remains.recorder.is_some();
    let mut ending = Ending::from(ExitReason::Stopped);
    let report = ending::sweep(&context, &mut ending, remains).await;
    if ending.reason == ExitReason::OutOfMemory {
        return Err(ending);
    }
    // Two omps must never share a history, and without the handover a message could be lost.
    if !report.swept || (has_run && !context.publisher.has_handover()) {
        return Err(Ending { error: Some(Untrusted::new("omp could not be stopped in good order")), ..ending });
    }
    let plan = match context.publisher.take_handover() {
        Some(handover) => next_plan(&context, &plan, *handover, !report.signals.is_empty()).await,
        None => plan.once_more(),
    };
    enqueue(&context, park, Plan { fault, ..plan }).await;
    Ok(())
}

/// For an unattended session whose omp has exited before it was ready. That is the task's own failure, such as an
/// unknown model, unless omp cannot even say its version.
pub(super) async fn run_if_omp_is_broken(context: Context, plan: Arc<Plan>, remains: Remains) -> Result<(), Ending> {
    let mut ending = Ending::from(ExitReason::Exited);
    let report = ending::sweep(&context, &mut ending, remains).await;
    if !report.swept || ending.reason == ExitReason::OutOfMemory {
        return Err(ending);
    }
    let config = &context.session.config;
    let version = async { Installed::find(config).await?.version(config).await };
    let problem = match version.await {
        Err(problem) => problem.message,
        // It has been put back meanwhile.
        Ok(_) if matches!(ending.code, Some(NOT_EXECUTABLE | NOT_FOUND)) && plan.fault.is_none() => {
            ending.stderr.clone().unwrap_or_default()
        }
        Ok(_) => return Err(ending),
    };
    let fault = Fault::of_omp(&problem);
    context.root.send(Progress::Fault(fault.clone()));
    enqueue(&context, fault.park(None), Plan { fault: Some(fault), ..plan.once_more() }).await;
    Ok(())
}

async fn next_plan(context: &Context, plan: &Plan, handover: Handover, had_leftovers: bool) -> Plan {
    let Handover { session_file, mut with_history, without_history, cut_off } = handover;
    let session = context.session.snapshot();
    let Some(file) = history::file_to_resume(&context.session, plan, session_file).await else {
        return plan.going_on(&session, None, without_history);
    };
    if had_leftovers || !cut_off.is_empty() {
        with_history.note_ended_work(&cut_off);
        context.publisher.log_notice("What was still running has been ended; the model will be told".to_owned());
    }
    plan.going_on(&session, Some(file), with_history)
}

/// The ledger has it before anyone hears of it, unless the ledger is failing.
async fn enqueue(context: &Context, park: Park, plan: Plan) {
    let Context { session, publisher, recorder, root, .. } = context;
    tracing::info!(session = %session.id, cause = %park.cause, "parked");
    let text = Untrusted::from(format!("Parked: {}", park.reason));
    publisher.log(Entry::Notice { text: text.clone() }, clock::unix_ms());
    publisher.tell_client(Update::Notice(text));
    let parked = Arc::new(session::parked(&session.snapshot(), park, &plan.carryover, clock::unix_ms()));
    publisher.set_plan(Arc::new(plan));
    if let Err(error) = recorder.save(parked.clone()).await {
        tracing::warn!(session = %session.id, %error, "cannot store a parked session yet");
    }
    let proof = context.keeper_record();
    blocking(move || folders::discard_file(&proof)).await;
    publisher.publish_parked(parked);
    root.send(Progress::Parked);
}
