//! The jobs of a task's turn: queueing its session, and following that to its end.

use std::sync::Arc;

use lemon_omp_protocol::task::{Event, Turn, TurnEnd, Work};

use super::context::Context;
use super::reopening::{Reopener, continue_conversation};
use super::view::state_in_turn;
use super::{Arguments, Brief, TaskRecord};
use crate::api::{Code, ExitReason, LimitKind, Prompt, Result, SessionId, Snapshot, TurnOutcome};
use crate::host::git::{Origin, WorktreeRecord, mergeable};
use crate::host::omp::Plan;
use crate::host::{Config, clock};
use crate::text::Untrusted;

/// It queues each turn once, however often it is run.
pub async fn start(context: &Context, record: &TaskRecord, turn: &Turn) -> Result<Event> {
    let Arguments { admission, board, ledger, .. } = &context.arguments;
    let id = record.id.clone();
    if ledger.run(move |store| store.queued_turn(&id)).await? >= record.turn {
        return Ok(Event::Started);
    }
    // Before the target's tip is read, so that one which lands meanwhile is in one of the two.
    let earlier = context.backlog.unlanded_before(record);
    if turn.begins && !earlier.iter().all(|earlier| earlier.progress.has_delivered()) {
        return Ok(Event::Blocked);
    }
    let earlier: Vec<_> = earlier.iter().filter_map(|earlier| earlier.progress.work().cloned()).collect();
    let reopener = Reopener { admission, board, ledger };
    let Brief { session: first, mut plan } = context.brief(&record.id).await?;
    let mut config = Config::clone(&context.config_of(record));
    plan.restrict(&mut config);
    let config = Arc::new(config);

    let mut session = reopener.ended(&record.id).await?.unwrap_or_else(|| first.clone().queued_again(clock::unix_ms()));
    session.approval_mode = session.approval_mode.max(record.floor);
    if turn.renews_budget {
        session.budget = first.budget.beyond(session.usage);
        session.ran_ms = 0;
    }
    plan.origin = prepare_worktree(context, record, turn, &earlier, &mut session).await?;
    if turn.begins {
        session.omp_session_id = None;
    }
    let goes_on = continue_conversation(&config, &mut session, &mut plan).await;
    let whole_prompt = plan.prompt.take();
    if goes_on && plan.origin.is_some() {
        plan.earlier_prompts = whole_prompt.as_deref().unwrap_or_default().to_owned();
    }
    if !goes_on && whole_prompt.is_none() {
        return Err(Code::SessionNotFound.error("its prompt is no longer on record").hint("add a new task"));
    }
    let plan = Plan {
        prompt: Some(joined(whole_prompt.iter().filter(|_| !goes_on).chain(&turn.instruction).chain(&turn.messages))?),
        is_queued: true,
        task_turn: Some(record.turn),
        ..plan
    };
    reopener.queue(config, session, plan).await?;
    Ok(Event::Started)
}

fn joined<'a>(messages: impl Iterator<Item = &'a Prompt>) -> Result<Prompt> {
    let texts: Vec<&str> = messages.map(|message| &**message).collect();
    texts.join("\n\n").try_into().map_err(|rule| Code::InvalidParams.error(format!("the text for its turn {rule}")))
}

/// Points the session at its worktree. Returns where that is to come from, if it has none.
async fn prepare_worktree(
    context: &Context,
    record: &TaskRecord,
    turn: &Turn,
    earlier: &[Work],
    session: &mut Snapshot,
) -> Result<Option<Origin>> {
    let config = context.config_of(record);
    let Some(worktree) = context.worktree_of(record).await? else {
        let origin = fresh_origin(context, record, earlier, record.origin.clone()).await?;
        let path = origin.place(&config, &record.id).await?;
        settle_in(session, &WorktreeRecord::new(session, origin.clone(), path));
        return Ok(Some(origin));
    };
    if !worktree.is_usable().await {
        let message = format!("its worktree {} is gone or was never finished", worktree.path);
        return Err(Code::NoWorktree.error(message).hint("discard it, and retry it"));
    }
    let mut origin = worktree.origin.clone();
    if turn.begins {
        origin = fresh_origin(context, record, earlier, origin).await?;
        if let Some(branch) = context.arguments.janitor.rewind(&config, &worktree, &origin).await? {
            session.add_notice(&format!("Its earlier work is on the branch {branch}").into());
        }
    }
    settle_in(session, &WorktreeRecord { origin, ..worktree });
    Ok(None)
}

fn settle_in(session: &mut Snapshot, worktree: &WorktreeRecord) {
    session.cwd = worktree.origin.cwd_in(&worktree.path);
    session.worktree = Some(worktree.worktree());
}

/// On the target as it is now, with the work of all that the task comes after.
async fn fresh_origin(context: &Context, record: &TaskRecord, earlier: &[Work], origin: Origin) -> Result<Origin> {
    let origin = Origin { setup: record.project.setup.clone(), ..origin };
    let was_just_added = record.turn == 1 && record.after.is_empty();
    if was_just_added || origin.is_pinned {
        return Ok(origin);
    }
    let config = context.config_of(record);
    let gone = || Code::WorktreeFailed.error(format!("its target, {}, is gone", origin.target_name()));
    let tip = origin.target(&config).await?.ok_or_else(gone)?;
    let base = mergeable::combine(&config, &origin.repository, tip, earlier).await?;
    Ok(Origin { base, ..origin })
}

/// The session's last state. It does not return for one that the next supervisor is to go on with.
pub async fn follow(context: &Context, id: &SessionId) -> Result<Arc<Snapshot>> {
    let Some(live) = context.arguments.board.get(id) else {
        let wanted = id.clone();
        return match context.arguments.ledger.run(move |store| store.session(&wanted)).await? {
            Some(session) if session.status.has_ended() => Ok(Arc::new(session)),
            Some(_) => std::future::pending().await,
            None => Err(Code::SessionNotFound.error("its session is not on record")),
        };
    };
    let mut changes = live.watch_snapshot();
    let mut shown = None;
    loop {
        let session = changes.borrow_and_update().clone();
        if session.status.has_ended() {
            return Ok(session);
        }
        let now = Some((state_in_turn(&session, None), session.parked.is_some()));
        if now != shown {
            shown = now;
            context.backlog.records.send_modify(|_| {});
        }
        // The sender is in `live`, so this cannot fail.
        if changes.changed().await.is_err() {
            return Ok(live.snapshot());
        }
    }
}

/// What a session's end means for its task.
pub fn end_of(session: &Snapshot) -> TurnEnd {
    let outcome = session.outcome();
    let has_completed = outcome == Some(TurnOutcome::Completed) && !session.interrupted;
    let exit = session.exit.as_ref().map(|exit| exit.reason);
    let lost_its_supervisor = matches!(exit, Some(ExitReason::Stopped | ExitReason::Shutdown));
    let is_interrupted = lost_its_supervisor || (session.interrupted && exit != Some(ExitReason::Closed));
    let failure = match (session.limit, &session.error) {
        _ if has_completed => None,
        (Some(limit), _) => Some(format!("it reached {}", limit.in_words())),
        (None, Some(error)) if is_interrupted => Some(format!("interrupted: {error}")),
        (None, Some(error)) if session.turns == 0 => {
            Some(format!("{error}; if an option of it is wrong, close it and add it again"))
        }
        (None, Some(error)) => Some(error.to_string()),
        (None, None) if is_interrupted => Some("interrupted".to_owned()),
        (None, None) => Some("its turn was cancelled".to_owned()),
    };
    let budget = &session.budget;
    TurnEnd {
        is_cut_off: !has_completed && (is_interrupted || session.limit.is_some()),
        is_out_of_budget: session.limit == Some(LimitKind::Time) || budget.is_spent_by(session.usage).is_some(),
        had_no_answer: false,
        failure: failure.map(Untrusted::from),
        loose_ends: session.loose_ends(),
    }
}
