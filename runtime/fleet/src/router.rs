//! For each operation, where it goes. The table of operations has checked the scope by then.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use lemon_omp_actors::fleet::{Gap, LocalCaller, Relay, Relayed};
use lemon_omp_protocol::api::params::*;
use lemon_omp_protocol::api::{DynHandler, Event, Handler, Operation, Result, Scope, Slug};
use tokio::sync::broadcast;

use crate::state::Fleet;

/// Takes one caller's operations to the hosts that they concern.
pub struct Router {
    pub fleet: Arc<Fleet>,
    pub caller: LocalCaller,
}

impl Relay for Fleet {
    fn handler(self: Arc<Self>, caller: LocalCaller) -> Box<dyn DynHandler> {
        Box::new(Router { fleet: self, caller })
    }

    fn subscribe(&self) -> broadcast::Receiver<Relayed> {
        let receiver = self.relayed.subscribe();
        self.new_subscriber.notify_one();
        receiver
    }

    fn recap(self: Arc<Self>, caller: LocalCaller, host: Option<Slug>, gap: Gap) -> BoxFuture<'static, Vec<Event>> {
        Box::pin(async move {
            match host {
                Some(host) => self.recap_of(&host, &caller, &gap).await,
                None => self.recap_of_all(&caller, &gap).await,
            }
        })
    }
}

type Output<O> = Result<<O as Operation>::Output>;

macro_rules! routes {
    (
        here: $($local:ident($local_params:ty)),*;
        to_the_session: $($routed:ident($routed_params:ty)),*;
        to_the_session_if_named: $($optional:ident($optional_params:ty)),*;
        $($name:ident($params:ty) => $route:ident;)*
    ) => {
        impl Handler for Router {
            fn scopes(&self) -> &[Scope] {
                self.caller.scopes()
            }
            $(async fn $local(&self, params: $local_params) -> Output<$local_params> {
                self.caller.call(params).await
            })*
            $(async fn $routed(&self, mut params: $routed_params) -> Output<$routed_params> {
                let location = self.locate(&params.id).await?;
                params.id = location.reference();
                self.call_at(&location, params).await
            })*
            $(async fn $optional(&self, mut params: $optional_params) -> Output<$optional_params> {
                let Some(id) = &params.id else { return self.caller.call(params).await };
                let location = self.locate(id).await?;
                params.id = Some(location.reference());
                self.call_at(&location, params).await
            })*
            $(async fn $name(&self, params: $params) -> Output<$params> {
                self.$route(params).await
            })*
        }
    };
}

routes! {
    here: health(Health), status(GetStatus), shutdown(Shutdown), restart(Restart), backup(Backup),
        models(Models), discover(Discover), prune(Prune), forward_port(ForwardPort),
        bridge(CheckBridge), sandbox(CheckSandbox), open(Open), updates(GetUpdates), answer(AnswerRequest), render(Render),
        reload(Reload), trust(Trust), distrust(Distrust), settings(GetSettings),
        create_token(CreateToken), tokens(ListTokens), revoke_token(RevokeToken);
    to_the_session: get_task(GetTask), send_to_task(SendToTask),
        send(SendMessage), configure(Configure), brief(GetBrief), subagent(ReadSubagent),
        diff(Diff), bundle(Bundle), read_bundle(ReadBundle), merge(Merge), publish(Publish), discard(Discard),
        set_mode(SetMode), rename(Rename), resolve_path(ResolvePath), transcript(GetTranscript), append(Append),
        set_transcript(SetTranscript), say(Say), call_tool(CallTool), complete(Complete),
        answer_question(AnswerQuestion), ask_client(AskClient), ask_permission(AskPermission);
    to_the_session_if_named: evaluate(Evaluate), handle_method(HandleMethod);
    get(Get) => get_anywhere;
    cancel(Cancel) => cancel_anywhere;
    close(Close) => close_anywhere;
    log(Log) => log_anywhere;
    wait(Wait) => wait_anywhere;
    start(Start) => start_anywhere;
    start_many(StartMany) => start_many_anywhere;
    resume(Resume) => resume_anywhere;
    add_tasks(AddTasks) => add_anywhere;
    review(Review) => review_all;
    watch_tasks(WatchTasks) => watch_anywhere;
    retry(Retry) => retry_anywhere;
    land(Land) => land_anywhere;
    hosts(ListHosts) => all_hosts;
    pause(Pause) => hold_everywhere;
    unpause(Unpause) => hold_everywhere;
    list(List) => list_all;
    cost(Cost) => total_cost;
    worktrees(ListWorktrees) => all_worktrees;
    approvals(GetApprovals) => all_approvals;
    approval_history(ApprovalHistory) => all_approval_history;
    resolve(Resolve) => resolve_anywhere;
    revoke_grant(RevokeGrant) => revoke_anywhere;
}
