//! A worktree is removed only if it holds no work, of whatever kind.

use std::path::Path;

use lemon_omp_protocol::api::Worktree;

use crate::prelude::*;

/// The repository is prepared with one shell line, and the worker runs another.
fn after(world: &World, prepare: &str, work: &str) -> Worktree {
    world.sh(prepare);
    let file = world.shared.join("work");
    world.write_script(&file, &format!("set -e\n{work}"));
    let session = world.run(&["--isolate"], [Step::bash(file.to_str().unwrap()), Step::say("Done.")]);
    assert!(!session.recent_tools[0].is_error, "{}", world.cli(&["log", &session.id]).stdout);
    session.worktree.unwrap()
}

const SUBMODULE: &str = "git init -q ../lib && git -C ../lib commit -q --allow-empty -m Lib && \
                         git -c protocol.file.allow=always submodule add -q ../lib lib && git commit -qm Lib";
const EMPTY_SUBMODULE: &str = "git init -q $OMP_SHARED/lib && git -C $OMP_SHARED/lib commit -q --allow-empty -m Lib && \
    git -c protocol.file.allow=always submodule add -q $OMP_SHARED/lib lib && git commit -qm Lib && git submodule -q deinit lib";
const COMMIT: &str = "echo work > new; git add new; git commit -qm Work";

macro_rules! kept {
    ($world:expr; $($name:ident: $prepare:expr, $work:expr => $reason:expr;)*) => {$(
        #[test]
        fn $name() {
            let world = $world;
            let worktree = after(&world, $prepare, &$work);
            assert!(worktree.reason.as_ref().is_some_and(|reason| reason.contains($reason)), "{worktree:#?}");
            assert!(worktree.kept == Some(true) && Path::new(&worktree.path).exists());
            world.sh(&format!("git rev-parse --verify {}", worktree.branch));
            if stringify!($name).starts_with("an_ignored_file") {
                world.cli(&["prune"]).exits(1).says("nothing was removed");
            } else {
                world.cli(&["prune", "--yes"]).ok().says("no merged worktree");
            }
            world.cli(&["discard", worktree.name()]).exits(1).says("nothing was removed");
            world.cli(&["worktrees"]).ok().says(worktree.name());
        }
    )*};
}

macro_rules! removed {
    ($($name:ident: $prepare:expr, $work:expr;)*) => {$(
        #[test]
        fn $name() {
            let world = World::default();
            let worktree = after(&world, $prepare, $work);
            assert!(worktree.kept == Some(false) && !Path::new(&worktree.path).exists(), "{worktree:#?}");
            assert_eq!(world.sh("git branch --list 'lemon-omp/*'; git worktree list | tail -n +2"), "");
        }
    )*};
}

kept! {
    World::default();
    an_edit_is_kept: "", "echo more >> README.md" => "1 uncommitted file";
    a_commit_is_kept: "", COMMIT => "1 commit";
    an_ignored_file_is_kept: "", "echo KEY=1 > .env" => "git ignores";
    a_file_that_status_is_told_not_to_list_is_kept: "git config status.showUntrackedFiles no", "echo work > new" => "1 uncommitted file";
    a_changed_mode_is_kept: "git config core.fileMode false", "chmod +x README.md" => "git ignores or does not list";
    an_edit_that_an_fsmonitor_hides_is_kept: "git config core.fsmonitor 'printf token\\\\0; true'", "git status; git status; echo work >> README.md" => "1 uncommitted file";
    a_file_in_a_submodule_that_is_not_checked_out_is_kept: EMPTY_SUBMODULE, "echo work > lib/new" => "does not list";
    a_checked_out_submodule_is_kept: EMPTY_SUBMODULE, "git -c protocol.file.allow=always submodule update -q --init; git submodule deinit -q lib" => "modules";
    a_staged_edit_whose_file_is_restored_is_kept: "", "cp README.md ~/old; echo work >> README.md; git add README.md; cp ~/old README.md" => "staged";
    a_commit_on_a_detached_head_is_kept: "", format!("git checkout -q --detach; {COMMIT}; git checkout -q -") => "reflog";
    a_commit_that_was_reset_away_is_kept: "git config core.logAllRefUpdates false", format!("{COMMIT}; git reset -q --hard HEAD~") => "reflog";
    a_commit_whose_reflog_was_cleared_is_kept: "", format!("{COMMIT}; git reset -q --hard HEAD~; git reflog expire --expire=now --all") => "reflog";
    a_commit_on_another_branch_is_kept: "", "git checkout -qb other; git commit -q --allow-empty -m Work" => "own branch";
    a_ref_of_the_worktrees_own_is_kept: "", "git update-ref refs/worktree/saved $(git commit-tree -m Work HEAD^{tree})" => "refs of its own";
    a_stash_is_kept: "", "echo work >> README.md; git stash -q" => "stash";
    a_half_done_merge_is_kept: "git branch side $(git commit-tree -p HEAD -m Side HEAD^{tree})", "git merge -q --no-ff --no-commit side" => "MERGE_HEAD";
    what_a_process_saves_as_it_is_stopped_is_kept: "",
        "setsid sh -c 'trap \"sleep 0.2; echo result > saved; exit\" TERM; touch ~/ready; while :; do sleep 0.05; done' >/dev/null 2>&1 &\nuntil [ -e ~/ready ]; do sleep 0.01; done"
        => "1 uncommitted file";
}

// A confined worker cannot do the first two, and the rest would stay in its private git folder.
kept! {
    World::default().with_sandbox(SandboxLevel::Off);
    a_locked_worktree_is_kept: "", "git worktree lock ." => "locked";
    a_worktree_with_no_git_file_is_kept: "", "rm .git" => "does not list";
    an_edit_under_assume_unchanged_is_kept: "", "git update-index --assume-unchanged README.md; echo work >> README.md" => "does not list";
    an_edit_that_a_clean_filter_strips_is_kept:
        "git config filter.strip.clean 'grep -v output'; echo '*.md filter=strip' > .gitattributes; git add .; git commit -qm Filter",
        "echo output >> README.md; git add README.md" => "does not list";
    a_stash_in_the_users_repository_is_kept: "", "echo work >> README.md; git stash -q" => "stash";
    a_commit_in_the_real_reflog_is_kept: "git config core.logAllRefUpdates false", format!("{COMMIT}; git reset -q --hard HEAD~") => "reflog";
}

removed! {
    a_worktree_that_was_only_read_is_removed: "", "cat README.md; git status; git log; git diff";
    an_edit_that_was_undone_is_removed: "", "echo more >> README.md; git checkout -q README.md; touch new; rm new; mkdir empty";
    an_untouched_worktree_beside_a_dirty_checkout_with_a_stash_is_removed: "echo a >> README.md; git stash -q; echo b >> README.md", "test $(wc -l < README.md) = 3";
    an_untouched_sparse_worktree_is_removed: "mkdir a b; touch a/1 b/2; git add .; git commit -qm Two; git sparse-checkout set a", "test -e a/1 -a ! -e b/2";
    an_untouched_worktree_with_a_submodule_and_a_link_is_removed: &format!("ln -s /nowhere link; git add link; {SUBMODULE}"), "test -L link";
    the_repositorys_hooks_neither_run_nor_stop_a_start:
        "for hook in post-checkout reference-transaction post-index-change; do printf '#!/bin/sh\\nexit 1\\n' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done", "true";
}

#[test]
fn a_worktree_is_checked_on_every_way_of_ending() {
    type Ending = fn(&World);
    let endings: [Ending; 4] = [
        |world| worker(world)[2].signal(Signal::SIGKILL),
        |world| worker(world)[1].signal(Signal::SIGKILL),
        |world| _ = world.cli(&["stop"]).ok(),
        |world| kill_daemon(world),
    ];
    let world = World::default();
    for end in endings {
        let id = world.start(&["--isolate"], [Step::say("Untouched.")]);
        let path = world.wait(&id).cwd;
        assert_eq!(path, format!("{}/lemon-omp-worktrees/{id}", world.home.display()));
        end(&world);
        let worktree = world.until(&id, |session| session.status.has_ended()).worktree.unwrap();
        assert_eq!(
            (worktree.kept, worktree.branch, Path::new(&path).exists()),
            (Some(false), format!("lemon-omp/{id}"), false)
        );
    }
}

#[test]
fn without_the_keepers_proof_a_worktree_is_kept() {
    let world = World::default();
    let id = world.start(&["--isolate"], [Step::say("Untouched.")]);
    world.wait(&id);
    let [outer, inner, _] = worker(&world);
    outer.signal(Signal::SIGSTOP);
    inner.signal(Signal::SIGKILL);
    outer.signal(Signal::SIGKILL);
    let ended = world.until(&id, |session| session.status.has_ended());
    assert!(ended.worktree.unwrap().reason.unwrap().contains("may still run"));
}

#[test]
fn a_worktree_that_another_session_works_in_is_kept() {
    let world = World::default();
    let id = world.start(&["--isolate"], [Step::say("Untouched.")]);
    let guest = world.start(&["--cwd", &world.wait(&id).cwd], [Step::say("Visiting.")]);
    assert!(world.json(&["close", &id]).session().worktree.unwrap().reason.unwrap().contains(&guest));
    assert_eq!(code(world.json(&["discard", "--yes", &id]), 1), "OMP_SESSION_IN_USE");
}
