//! What to do about an error, where each front end has its own way to do it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The error's `hint` says the same in words that name no flag or button. More may be added, so treat
/// one that you do not know as `other`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    CheckSession,
    CheckSessions,
    CheckConfiguration,
    CheckWorktrees,
    CheckOmp,
    ListSessions,
    ListStoredSessions,
    ListSubagents,
    ListWorktrees,
    ListApprovals,
    ListGrants,
    ListTokens,
    ListModels,
    ListHosts,
    NameOfferedWorkspace,
    ReviewTasks,
    RetryTask,
    ResumeSession,
    UseOpenSession,
    QueueOrFreeSlot,
    QueueOrFreeRoom,
    QueueForHost,
    QueueBatch,
    WaitForQueue,
    Isolate,
    CommitOrDoNotIsolate,
    InitOrDoNotIsolate,
    MendOrDoNotIsolate,
    GiveCheckout,
    GiveThatFolder,
    GiveCheckoutAndIsolate,
    NameAnotherBranch,
    AllowSetupFiles,
    DiffOnlyNames,
    DiscoverOrDiscard,
    RestoreBranchOrFetch,
    RestoreCommitOrFetch,
    // One that a newer version knows.
    #[serde(other)]
    Other,
}

impl Remedy {
    /// For a bot, an editor or a form.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::CheckSession => "check the session before you ask again",
            Self::CheckSessions => "check the list of sessions before you ask again",
            Self::CheckConfiguration => "nothing was rolled back; the session shows what is in effect",
            Self::CheckWorktrees => "check the list of worktrees, and `git status`",
            Self::CheckOmp => "have the operator check omp and its models",
            Self::ListSessions => "list the sessions, the ended ones too",
            Self::ListStoredSessions => "discover the stored sessions to see their ids",
            Self::ListSubagents => "the session lists its subagents",
            Self::ListWorktrees => "list the kept worktrees",
            Self::ListApprovals => "list the approvals that are pending",
            Self::ListGrants => "list the grants",
            Self::ListTokens => "list the tokens",
            Self::ListModels => "list the models",
            Self::ListHosts => "list the fleet's hosts",
            Self::NameOfferedWorkspace => "list the hosts, and name a workspace and labels that one of them has",
            Self::ReviewTasks => "review the tasks; one that has failed takes a message or a retry",
            Self::RetryTask => "retry it, which goes on with a new budget",
            Self::ResumeSession => "resume it to go on",
            Self::UseOpenSession => "send the message to that session, or close it first",
            Self::QueueOrFreeSlot => "queue the task, or close a session",
            Self::QueueOrFreeRoom => "free some, or queue the task to wait for it",
            Self::QueueForHost => "queue the task to wait for one",
            Self::QueueBatch => "a batch that is queued may have more",
            Self::WaitForQueue => "wait until some queued tasks have started",
            Self::Isolate => "only an isolated session has a worktree",
            Self::CommitOrDoNotIsolate => "commit once, or do not isolate the session",
            Self::InitOrDoNotIsolate => "run `git init` and commit, or do not isolate the session",
            Self::MendOrDoNotIsolate => "mend that, or do not isolate the session",
            Self::GiveCheckout => "give a checkout as the folder to work in",
            Self::GiveThatFolder => "give that as the folder to work in",
            Self::GiveCheckoutAndIsolate => "isolate it anew, and give the checkout to go on from as the folder",
            Self::NameAnotherBranch => "publish it to another branch, or delete that one on the remote",
            Self::AllowSetupFiles => "read the diff; if it holds no secret, publish it with the set-up's files",
            Self::DiffOnlyNames => "ask only for the list of files, or use git in the worktree",
            Self::DiscoverOrDiscard => {
                "if you moved it, discover the sessions in its new place; otherwise discard the worktree"
            }
            Self::RestoreBranchOrFetch => "make the branch again, or fetch the work and merge it with git",
            Self::RestoreCommitOrFetch => "check that commit out again, or fetch the work and merge it with git",
            Self::Other => "",
        }
    }
}
