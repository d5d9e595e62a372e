//! Errors, with hints that name commands and flags.

use lemon_omp_present::format::{BAD, BUSY, paint};
use lemon_omp_protocol::api::{Details, Error, Remedy};

pub fn describe(error: &Error) -> String {
    let mut text = format!("{} {error}", paint(BAD.bold(), "error:"));
    if let Some(hint) = reworded(error).details.hint {
        text += &format!("\n{} {hint}", paint(BUSY.bold(), "hint:"));
    }
    text
}

pub fn reworded(error: &Error) -> Error {
    let mut error = error.clone();
    reword(&mut error.details);
    error
}

pub fn reword(details: &mut Details) {
    let id = details.id.as_deref().unwrap_or("ID");
    if let Some(hint) = details.remedy.and_then(|remedy| as_commands(remedy, id)) {
        details.hint = Some(hint.into());
    }
}

fn as_commands(remedy: Remedy, id: &str) -> Option<String> {
    let fetch = format!("`lemon-omp fetch {id} --branch NAME` makes a branch of all the work, for `git merge`");
    let hint = match remedy {
        Remedy::CheckSession => &format!("check `lemon-omp show {id}` before you ask again"),
        Remedy::CheckSessions => "check `lemon-omp list --all` before you ask again",
        Remedy::CheckConfiguration => "nothing was rolled back; `lemon-omp show` has what is in effect",
        Remedy::CheckWorktrees => "check `lemon-omp worktrees` and `git status`",
        Remedy::CheckOmp => "`lemon-omp doctor` checks omp and its models",
        Remedy::ListSessions => "`lemon-omp list --all` lists them",
        Remedy::ListStoredSessions => "`lemon-omp discover` lists them",
        Remedy::ListSubagents => &format!("`lemon-omp show {id}` lists them"),
        Remedy::ListWorktrees => "`lemon-omp worktrees` lists the kept ones",
        Remedy::ListApprovals => "`lemon-omp approvals` lists what is pending",
        Remedy::ListGrants => "`lemon-omp grant list` lists them",
        Remedy::ListTokens => "`lemon-omp token list` lists them",
        Remedy::ListModels => "`lemon-omp models` lists the models",
        Remedy::ReviewTasks => {
            "`lemon-omp review` shows the tasks; one that has failed takes `send`, `retry`, or `retry --only-check` if you have mended it yourself"
        }
        Remedy::RetryTask => "`lemon-omp retry` goes on with it, with a new budget",
        Remedy::ListHosts => "`lemon-omp hosts` shows the fleet",
        Remedy::NameOfferedWorkspace => {
            "`lemon-omp hosts` lists them; LEMON_OMP_WORKSPACES gives a host its workspaces"
        }
        Remedy::ResumeSession => "`lemon-omp discover` lists the sessions that `lemon-omp resume` can reopen",
        Remedy::UseOpenSession => &format!("talk to it with `lemon-omp send {id}`, or close it first"),
        Remedy::QueueOrFreeSlot => "add --queue, close a session, or raise max_sessions in config.toml",
        Remedy::QueueOrFreeRoom => {
            "free some, add --queue to wait for it, or lower min_free_memory or min_free_disk in config.toml"
        }
        Remedy::QueueForHost => "add --queue to wait for one",
        Remedy::QueueBatch => "with --queue it may have more",
        Remedy::WaitForQueue => "wait, or raise max_queued in config.toml",
        Remedy::Isolate => "start with --isolate to give a worker a worktree",
        Remedy::CommitOrDoNotIsolate => "commit once, or leave out --isolate",
        Remedy::InitOrDoNotIsolate => "run `git init` and commit, or leave out --isolate",
        Remedy::MendOrDoNotIsolate => "mend that, or leave out --isolate",
        Remedy::GiveCheckout => "give a checkout as --cwd",
        Remedy::GiveThatFolder => "give that folder as --cwd",
        Remedy::GiveCheckoutAndIsolate => "add --isolate, and give the checkout to go on from as --cwd",
        Remedy::NameAnotherBranch => "give another name with --branch, or delete that branch on the remote",
        Remedy::AllowSetupFiles => "read the diff; if it holds no secret, add --with-setup-files",
        Remedy::DiffOnlyNames => "use --stat, or git in the worktree",
        Remedy::DiscoverOrDiscard => {
            &format!("if you moved it, run `lemon-omp discover` in it; otherwise `lemon-omp discard {id}`")
        }
        Remedy::RestoreBranchOrFetch => &format!("make it again; or {fetch}"),
        Remedy::RestoreCommitOrFetch => &format!("check that commit out again; or {fetch}"),
        Remedy::Other => return None,
    };
    Some(hint.to_owned())
}
