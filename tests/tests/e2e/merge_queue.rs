//! Only a commit that has passed the check becomes the target's tip.

use crate::prelude::*;

/// Notes each run. It fails on a file named `bad`, and on `left` and `right` together.
const CHECK: &str = "git rev-parse HEAD >> $OMP_SHARED/checked; test ! -e bad && test ! -e left -o ! -e right";

fn project(more_settings: &str) -> World {
    let world = World::default().with_stand_in();
    world.set_project(&format!("check = '{CHECK}'\n{more_settings}"));
    world
}

/// Adds them, and waits until all are ready.
#[track_caller]
fn ready(world: &World, tasks: &[(&str, &str)]) {
    world.add_tasks(tasks.iter().map(|(name, command)| world.shell_task(name, command)));
    for (name, _) in tasks {
        world.settles_as(name, TaskState::Ready, "");
    }
    world.sh("rm $OMP_SHARED/checked");
}

#[track_caller]
pub fn assert_every_tip_was_checked(world: &World) {
    let checked = world.read(world.shared.join("checked"));
    let tips = world.sh("git reflog main --format='%H %gs' | grep 'by lemon-omp' | cut -d' ' -f1");
    assert!(!tips.is_empty() && tips.lines().all(|tip| checked.contains(tip)), "{tips}\n{checked}");
}

#[test]
fn good_tasks_land_with_one_check_and_their_worktrees_go() {
    let world = World::default().with_stand_in().with("LEMON_OMP_NOTIFY", "cat >> $OMP_SHARED/notified");
    world.set_project(&format!("check = '{CHECK}'"));
    ready(&world, &[("a", "touch a"), ("b", "touch b; git add b; git commit -qm wip; touch b2"), ("c", "touch c")]);
    world.sh("echo mine >> README.md; touch untracked");
    world.land_ready();
    assert!(world.settle(&["a", "b", "c"]).iter().all(|task| task.state == TaskState::Landed && !task.worktree_kept));
    assert_eq!(world.sh("cat $OMP_SHARED/checked"), world.sh("git rev-parse main"));
    let told =
        |state| world.sh(&format!("grep task_settled $OMP_SHARED/notified | grep -c '\"state\":\"{state}\"' || true"));
    eventually("each was told once as ready and once as landed", || {
        (["ready", "landed"].map(told) == ["3", "3"]).then_some(())
    });
    assert_eq!(world.sh("git log --format='%an %s' -4 | cut -d: -f1"), "Test c\nTest b\nTest a\nTest Settings");
    assert_eq!(
        world.sh("git status --short; git worktree list | wc -l; git branch | wc -l"),
        " M README.md\n?? untracked\n1\n1"
    );
}

#[test]
fn a_conflict_and_a_joint_failure_go_back_to_their_workers_and_return_to_ready() {
    let world = project("");
    let resolve = "git commit -qam Mine; git merge main; echo both > README.md; git commit -qam Resolved";
    let clash = format!("case $TOLD in *'conflicts with main'*) {resolve};; *) echo clash > README.md;; esac");
    let right = "case $TOLD in *'merged into main'*) mv right elsewhere;; *) touch right;; esac";
    let tasks = [
        ("edit", "echo edit > README.md"),
        ("left", "touch left"),
        ("clash", &clash),
        ("right", right),
        ("stubborn", "echo stubborn > README.md"),
        ("good", "touch good"),
    ];
    ready(&world, &tasks);
    world.land_ready();
    for name in ["edit", "left", "good"] {
        world.settles_as(name, TaskState::Landed, "");
    }
    world.settles_as("clash", TaskState::Ready, "after 1 repair");
    world.settles_as("right", TaskState::Ready, "after 1 repair");
    world.settles_as("stubborn", TaskState::Conflict, "in README.md after 2 repairs");
    assert_eq!([world.task("stubborn").merges, world.task("clash").merges], [Some(false), Some(true)]);
    assert_eq!(world.sh("cat README.md; ls | xargs"), "edit\nREADME.md good left");

    world.land_ready();
    world.settle(&["clash", "right"]);
    assert_eq!(world.sh("cat README.md; ls | xargs; git log --merges"), "both\nREADME.md elsewhere good left");
    assert_every_tip_was_checked(&world);

    world.sh(&format!("cd {}; git commit -qam Mine; git merge -q -X ours --no-edit main", world.show("stubborn").cwd));
    world.cli(&["retry", "--only-check", "stubborn"]).ok();
    world.settles_as("stubborn", TaskState::Ready, "");
}

#[test]
fn no_worker_is_blamed_for_a_target_that_is_red_by_itself_or_for_the_users_own_edits() {
    let world = project("");
    ready(&world, &[("a", "touch a"), ("edit", "echo edit > README.md")]);
    world.sh("touch bad; git add bad; git commit -qm Break");
    world.land_ready();
    for name in ["a", "edit"] {
        assert_eq!(world.settles_as(name, TaskState::Ready, "main fails the check by itself").repairs, 0);
    }
    world.sh("git rm -q bad; git commit -qm Mend; echo mine > README.md");
    world.land_ready();
    world.settles_as("a", TaskState::Landed, "");
    world.settles_as("edit", TaskState::Ready, "uncommitted work");
    assert_eq!(world.read("README.md"), "mine\n");
}

#[test]
fn a_target_that_moves_during_the_check_is_checked_again_and_need_not_be_checked_out() {
    let world = World::default().with_stand_in();
    let pause = "while test -e $OMP_SHARED/pause; do touch $OMP_SHARED/paused; sleep 0.02; done";
    world.set_project(&format!("target = 'main'\nmerge = 'merge'\ncheck = '{pause}; {CHECK}'\n"));
    world.sh("git switch -qc elsewhere");
    ready(&world, &[("a", "touch a; git add a; git commit -qm 'My own words'")]);
    world.sh("touch $OMP_SHARED/pause");
    world.land_ready();
    eventually("the check has begun", || world.shared.join("paused").exists().then_some(()));
    world
        .sh("git update-ref refs/heads/main $(git commit-tree -p main -m Meanwhile main^{tree}); rm $OMP_SHARED/pause");
    world.settles_as("a", TaskState::Landed, "");
    assert_eq!(
        world.sh("git log -1 --format=%s main^1; git log -1 --format=%s main^2; ls"),
        "Meanwhile\nMy own words\nREADME.md"
    );
    assert_eq!(world.sh("wc -l < $OMP_SHARED/checked"), "2");
    assert_every_tip_was_checked(&world);
}

#[test]
fn a_hook_that_refuses_the_files_sends_the_task_back_and_one_that_refuses_the_message_does_not() {
    let world = project("");
    let untidy = "case $TOLD in *'no tabs'*) echo tidy > a;; *) echo tab > a;; esac";
    ready(&world, &[("a", untidy), ("b", "touch b"), ("c", "touch c")]);
    world.write_script(".git/hooks/pre-commit", "no-such-linter");
    world.land_ready();
    assert_eq!(world.settles_as("a", TaskState::Ready, "no-such-linter").repairs, 0);
    world.settle(&["b", "c"]);

    world.write_script(".git/hooks/pre-commit", "! grep -qs tab a || { echo 'no tabs'; exit 1; }");
    world.write_script(".git/hooks/commit-msg", "! grep -q ^c: \"$1\"");
    world.land_ready();
    world.settles_as("b", TaskState::Landed, "");
    world.settles_as("a", TaskState::Ready, "after 1 repair");
    assert_eq!(world.settles_as("c", TaskState::Ready, "commit-msg hook failed").repairs, 0);
}

#[test]
fn the_queue_outlives_the_daemon_and_a_stopped_check_is_no_verdict() {
    let world = World::default().with_stand_in();
    world.set_project(&format!("check = 'test ! -e $OMP_SHARED/hang || /bin/sleep {}; {CHECK}'\n", world.nap()));
    ready(&world, &[("a", "touch a")]);
    world.sh("touch $OMP_SHARED/hang");
    world.land_ready();
    world.await_sleepers(1);
    world.cli(&["stop"]).ok();
    world.sh("rm $OMP_SHARED/hang; test ! -e a");
    assert_eq!(world.settles_as("a", TaskState::Landed, "").repairs, 0);
    assert_every_tip_was_checked(&world);
}

#[test]
fn work_that_has_changed_since_its_check_is_checked_and_marked_anew_before_it_lands() {
    let world = project("");
    ready(&world, &[("a", "touch a")]);
    world.sh(&format!("touch {}/.lemon/init.scm", world.show("a").cwd));
    world.land_ready();
    assert_eq!(&*world.settles_as("a", TaskState::Ready, "its files had changed").marked[0], ".lemon/init.scm");
}
