//! A session's client: opening a session as one, hearing from it, and the requests that go to it.

use std::collections::BTreeMap;

use lemon_omp_protocol::omp::bridge::{Announcement, Argument};
use lemon_omp_protocol::session::{Command, Reply, Ticket};
use serde::{Deserialize, Serialize};

use super::Caller;
use super::resume::{Copies, draft_resume};
use super::start::{Draft, is_isolated};
use crate::api::params::{AnswerRequest, AskClient, AskPermission, GetUpdates, Open, Resume};
use crate::api::results::{Answer, Done, OneSession, Permission, Updates};
use crate::api::{Class, Code, Data, Decision, PermissionKind, PermissionOption, PermissionOutcome, Result, Scope};
use crate::host::git::Origin;
use crate::text::Untrusted;
use crate::tree::invocation::LiveSession;

/// `omp.client.open`
pub async fn open(caller: &Caller, params: Open) -> Result<OneSession> {
    let Open { cwd, omp_session_id, model, thinking, approval_mode, isolate, base, budget, fallback_model } = params;
    let mut draft = match omp_session_id {
        Some(id) => {
            let resume = Resume { model, thinking, approval_mode, budget, fallback_model, ..Resume::new(cwd, id) };
            draft_resume(caller, resume, Copies::Followed).await?
        }
        None => {
            let mut draft = Draft::new(caller, &cwd).await?;
            draft.set_mode(caller, approval_mode);
            draft.set_budget(caller, budget, fallback_model)?;
            draft.plan.model = model;
            draft.plan.thinking = thinking;
            if is_isolated(isolate, base.as_ref())? {
                let origin = Origin::of(&caller.config, &draft.session.cwd, base.as_ref()).await?;
                draft.isolate_from(caller, origin).await?;
            }
            draft
        }
    };
    if ![Scope::Read, Scope::Approvals].iter().all(|scope| caller.scopes.contains(scope)) {
        return Err(Class::Forbidden.error("a client also needs the scopes read and approvals"));
    }
    draft.client = Some(caller.client.link(draft.session.id.clone()));
    Ok(OneSession { session: draft.launch(caller).await? })
}

/// `omp.client.updates`
pub async fn updates(caller: &Caller, _: GetUpdates) -> Result<Updates> {
    Ok(Updates { updates: caller.client.take().await? })
}

/// `omp.client.answer`
pub async fn answer(caller: &Caller, params: AnswerRequest) -> Result<Done> {
    let live = caller.find_open_in_any_mode(&params.id).await?;
    if !live.client.as_ref().is_some_and(|client| client.leads_to(&caller.client)) {
        return Err(Class::Forbidden.error("only the session's client can answer its requests"));
    }
    let outcome = params.error.map_or(Ok(params.result.unwrap_or_default()), Err);
    live.command(Command::ClientAnswer(Ticket(params.request_id), outcome)).await.map(|_| Done::OK)
}

/// `omp.sessions.request`
pub async fn ask_client(caller: &Caller, AskClient { id, method, params }: AskClient) -> Result<Answer> {
    let live = caller.find_open(&id).await?;
    if live.client.as_ref().is_some_and(|client| !client.leads_to(&caller.client)) {
        // An editor runs `terminal/create` and writes files without asking anyone.
        caller.require_no_floor("a request to another caller's client")?;
    }
    let request = Command::AskClient(method, params.unwrap_or_default());
    Ok(Answer { result: live.command(request).await?.into_data()? })
}

/// `omp.sessions.requestPermission`
pub async fn ask_permission(caller: &Caller, params: AskPermission) -> Result<Permission> {
    let live = caller.find_open(&params.id).await?;
    let options = params.options.unwrap_or_else(PermissionOption::defaults);
    let chosen = match live.client {
        Some(_) => from_client(&live, &params.tool_call, &options).await?,
        None => from_approver(&live, &params.tool_call, &options).await?,
    };
    Ok(Permission {
        outcome: if chosen.is_some() { PermissionOutcome::Selected } else { PermissionOutcome::Cancelled },
        option_id: chosen.map(|option| option.option_id.clone()),
        kind: chosen.map(|option| option.kind),
    })
}

async fn from_client<'a>(
    live: &LiveSession,
    tool_call: &Data,
    options: &'a [PermissionOption],
) -> Result<Option<&'a PermissionOption>> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Question<'a> {
        tool_call: &'a Data,
        options: &'a [PermissionOption],
    }
    #[derive(Deserialize)]
    struct Response {
        outcome: Permission,
    }
    let method = "session/request_permission".parse().map_err(|rule| Code::RequestFailed.error(rule))?;
    let answer = live.command(Command::AskClient(method, Data::of(&Question { tool_call, options }))).await?;
    let Permission { outcome, option_id, .. } = answer.into_data()?.read::<Response>()?.outcome;
    Ok(options
        .iter()
        .find(|option| outcome == PermissionOutcome::Selected && Some(&option.option_id) == option_id.as_ref()))
}

async fn from_approver<'a>(
    live: &LiveSession,
    tool_call: &Data,
    options: &'a [PermissionOption],
) -> Result<Option<&'a PermissionOption>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ProposedCall {
        tool_call_id: Option<Untrusted>,
        title: Option<String>,
        raw_input: Option<Data>,
    }
    let call: ProposedCall = tool_call.read()?;
    let input =
        call.raw_input.map(|input| input.read().unwrap_or_else(|_| BTreeMap::from([("input".to_owned(), input)])));
    let arguments = input.into_iter().flatten().map(|(name, value)| Argument { name, json: value.json().to_string() });
    let announcement = Announcement {
        tool: call.title.unwrap_or_else(|| "a script's request".to_owned()),
        id: call.tool_call_id,
        cwd: live.snapshot().cwd.clone(),
        arguments: Some(arguments.collect()),
        ..Announcement::default()
    };
    // A lasting approval is a grant of ours, which covers just this call; a script's "always" may cover more.
    let kind = match live.command(Command::AskPerson(Box::new(announcement))).await? {
        Reply::Decided(decision) if decision.approves() => Some(PermissionKind::AllowOnce),
        Reply::Decided(Decision::Deny) => Some(PermissionKind::RejectOnce),
        _ => None,
    };
    Ok(options.iter().find(|option| Some(option.kind) == kind))
}
