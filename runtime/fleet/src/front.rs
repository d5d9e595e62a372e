//! The front door: for each operation, where it goes. The table of operations has checked the scope by then.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use lemon_omp_actors::relay::{Relay, Relayed};
use lemon_omp_actors::{Gap, Handle};
use lemon_omp_protocol::api::params::*;
use lemon_omp_protocol::api::{Event, Handler, Operation, Result, Scope, Slug, View, run_by_name};
use serde_json::value::RawValue;
use tokio::sync::broadcast;

use super::Fleet;

pub struct Front {
    pub fleet: Arc<Fleet>,
    /// The caller, on this host alone.
    pub here: Handle,
    /// The same, but allowed to read: a caller that may only write must still find its session.
    pub own: Handle,
    pub view: View,
}

impl Relay for Fleet {
    fn call<'a>(
        self: Arc<Self>,
        here: Handle,
        method: &'a str,
        params: &'a RawValue,
    ) -> BoxFuture<'a, Result<Box<RawValue>>> {
        let standing = here.standing();
        let (view, own) = (standing.view.clone(), self.operator.standing_in(standing.as_reader()));
        Box::pin(async move { run_by_name(&Front { fleet: self, here, own, view }, method, params).await })
    }

    fn events(&self) -> broadcast::Receiver<Relayed> {
        self.new_listener.notify_one();
        self.relayed.subscribe()
    }

    fn recap(self: Arc<Self>, here: Handle, host: Option<Slug>, gap: Gap) -> BoxFuture<'static, Vec<Event>> {
        Box::pin(async move { self.recap_of_others(&here, host, gap).await })
    }
}

macro_rules! routes {
    (
        here: $($local:ident($local_params:ty)),*;
        to_the_session: $($routed:ident($routed_params:ty)),*;
        to_the_session_if_named: $($optional:ident($optional_params:ty)),*;
        $($name:ident($params:ty) => $way:ident;)*
    ) => {
        impl Handler for Front {
            fn scopes(&self) -> &[Scope] {
                self.here.scopes()
            }
            $(async fn $local(&self, params: $local_params) -> Result<<$local_params as Operation>::Output> {
                self.here.call(params).await
            })*
            $(async fn $routed(&self, mut params: $routed_params) -> Result<<$routed_params as Operation>::Output> {
                let home = self.locate(&params.id).await?;
                params.id = home.id.clone().into();
                self.call_at(&home, params).await
            })*
            $(async fn $optional(&self, mut params: $optional_params) -> Result<<$optional_params as Operation>::Output> {
                let Some(id) = &mut params.id else { return self.here.call(params).await };
                let home = self.locate(id).await?;
                *id = home.id.clone().into();
                self.call_at(&home, params).await
            })*
            $(async fn $name(&self, params: $params) -> Result<<$params as Operation>::Output> {
                self.$way(params).await
            })*
        }
    };
}

routes! {
    here: health(Health), status(GetStatus), shutdown(Shutdown), backup(Backup),
        models(Models), discover(Discover), prune(Prune),
        bridge(CheckBridge), open(Open), updates(GetUpdates), answer(AnswerRequest), render(Render),
        reload(Reload), trust(Trust), distrust(Distrust), settings(GetSettings),
        create_token(CreateToken), tokens(ListTokens), revoke_token(RevokeToken);
    to_the_session: send(SendMessage), configure(Configure), subagent(ReadSubagent),
        diff(Diff), bundle(Bundle), read_bundle(ReadBundle), merge(Merge), discard(Discard),
        set_mode(SetMode), rename(Rename), resolve_path(ResolvePath), transcript(GetTranscript), append(Append),
        set_transcript(SetTranscript), say(Say), call_tool(CallTool), complete(Complete),
        ask_client(AskClient), ask_permission(AskPermission);
    to_the_session_if_named: evaluate(Evaluate), handle_method(HandleMethod);
    get(Get) => get_anywhere;
    cancel(Cancel) => cancel_anywhere;
    close(Close) => close_anywhere;
    log(Log) => log_anywhere;
    wait(Wait) => wait_anywhere;
    start(Start) => start_anywhere;
    start_many(StartMany) => start_many_anywhere;
    resume(Resume) => resume_anywhere;
    hosts(ListHosts) => all_hosts;
    list(List) => list_all;
    cost(Cost) => total_cost;
    worktrees(ListWorktrees) => all_worktrees;
    approvals(GetApprovals) => all_approvals;
    approval_history(ApprovalHistory) => all_approval_history;
    resolve(Resolve) => resolve_anywhere;
    revoke_grant(RevokeGrant) => revoke_anywhere;
}
