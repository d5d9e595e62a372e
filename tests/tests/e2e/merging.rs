//! `diff`, `merge`, `worktrees`, `discard` and `prune`.

use std::path::Path;

use crate::prelude::*;

/// A closed session's id, and its worktree.
pub fn worked(world: &World, line: &str) -> (String, String) {
    let session = world.run(&["--isolate"], [Step::bash(line), Step::say("Done.")]);
    (session.id.to_string(), session.cwd)
}

/// All that a refusal must leave as it is, on both sides.
fn state(world: &World, worktree: &str) -> String {
    world.sh(&format!("for side in . '{worktree}'; do (cd \"$side\"; git rev-parse HEAD; git status --short --ignored; git diff HEAD; ls -A); done"))
}

#[test]
fn diff_shows_committed_hidden_and_new_work_and_touches_nothing() {
    let world = World::default();
    let work = "echo a > committed; git add .; git commit -qm A; echo b > 'new é'; printf '\\0' > binary; git rm -q --cached .gitignore; \
                git update-index --assume-unchanged README.md; echo four >> README.md; git init -q nested; touch nested/x .env";
    let (id, path) = worked(&world, work);
    let untouched = || world.sh(&format!("cksum .git/worktrees/{id}/index; git count-objects"));
    let before = untouched();
    let stat = world.cli(&["diff", "--stat", &id]).ok().says("left out: the files in nested/");
    insta::assert_snapshot!(stat.stdout, @r"
        +1  -0  README.md
    binary      binary
        +1  -0  committed
        +1  -0  new é
    4 files, +3 -0
    ");
    std::fs::remove_file(format!("{path}/binary")).unwrap();
    world.write("../patch", world.cli(&["diff", &id]).ok().stdout);
    assert_eq!(untouched(), before);
    world.sh("git apply ../patch; test -e committed -a -e 'new é'; grep four README.md");
    assert_eq!(code(world.json(&["diff", &world.run(&[], [Step::say("Shared.")]).id]), 1), "OMP_NO_WORKTREE");
}

#[test]
fn merge_commits_the_rest_with_the_users_hooks_and_spares_unrelated_work() {
    let world = World::default();
    let (id, path) = worked(
        &world,
        "mkdir a; echo a > a/a; git add a; git commit -qm A; rm -r a; ln -s README.md a; mv README.md README; mkdir README.md; echo b > README.md/b",
    );
    for hook in ["pre-commit", "pre-merge-commit"] {
        world.write_script(
            format!(".git/hooks/{hook}"),
            &format!("test -e $OMP_SHARED/allow-{hook} || {{ echo {hook} says no; exit 1; }}"),
        );
    }
    world.sh("echo mine > untracked; echo more >> .gitignore");
    let before = state(&world, &path);
    assert_eq!(code(world.json(&["merge", &id]).says("pre-commit says no"), 1), "OMP_MERGE_REFUSED");
    assert_eq!(state(&world, &path), before);
    world.sh("touch $OMP_SHARED/allow-pre-commit");
    world.cli(&["merge", &id, "-m", "-Move it"]).exits(1).says("pre-merge-commit says no");
    assert_eq!(state(&world, &path), before);
    world.sh("touch $OMP_SHARED/allow-pre-merge-commit");
    world.cli(&["merge", &id, "-m", "Take it"]).ok().says("into main");
    assert_eq!(
        world.sh("git log --topo-order --format=%s; cat README.md/b; git status --short"),
        "Take it\nTake it\nA\nStart\nb\n M .gitignore\n?? untracked"
    );
    assert_eq!(world.sh(&format!("git -C '{path}' status --short")), "");
    world.cli(&["merge", &id]).ok().says("nothing to merge");
}

#[test]
fn merge_refuses_and_leaves_both_sides_as_they_were() {
    let world = World::default();
    let (id, path) = worked(
        &world,
        "sed -i s/two/worker/ README.md; mkdir folder; echo a > folder/new; echo worker > .env; git add -f .env",
    );
    let cases = [
        (
            "sed -i s/two/user/ README.md; git commit -qam User",
            "OMP_MERGE_CONFLICT",
            "README.md",
            "git reset -q --hard HEAD~",
        ),
        ("echo four >> README.md", "OMP_MERGE_REFUSED", "README.md", "git checkout -q ."),
        ("echo mine > .env", "OMP_MERGE_REFUSED", ": .env", "rm .env"),
        ("echo mine > folder", "OMP_MERGE_REFUSED", ": folder", "rm folder"),
        ("touch staged; git add staged", "OMP_MERGE_REFUSED", "staged", "git rm -qf staged"),
        ("git branch -m renamed", "OMP_MERGE_REFUSED", "main is gone", "git branch -m main"),
        ("git -C $W checkout -qb elsewhere", "OMP_MERGE_REFUSED", "is on elsewhere", "git -C $W checkout -q -"),
        (
            "git merge -q --no-ff --no-commit $(git commit-tree -p HEAD -m Side HEAD^{tree})",
            "OMP_MERGE_REFUSED",
            "in the middle",
            "git merge --abort",
        ),
    ];
    for (obstacle, expected, cause, cure) in cases {
        world.sh(&format!("W='{path}'; {obstacle}"));
        let before = state(&world, &path);
        assert_eq!(code(world.json(&["merge", &id]).says(cause), 1), expected, "{obstacle}");
        assert_eq!(state(&world, &path), before, "{obstacle}");
        world.sh(&format!("W='{path}'; {cure}"));
    }
    world.cli(&["merge", &id]).ok();
}

#[test]
fn merge_and_discard_wait_for_the_worker() {
    let world = World::default();
    let id = world.start(&["--isolate"], [Step::write("a", "a"), Step::say("Slow").gated("later")]);
    world.model.reach("later");
    world.cli(&["diff", &id]).ok().says("+a");
    world.cli(&["merge", &id]).exits(1).says("still working");
    world.model.open("later");
    world.wait(&id);
    world.cli(&["merge", &id]).ok();
    assert_eq!(code(world.json(&["discard", "--yes", &id]), 1), "OMP_SESSION_IN_USE");
    world.cli(&["prune", "--yes"]).ok().says("no merged worktree");
}

#[test]
fn discard_lists_every_loss_and_removes_only_what_was_listed() {
    let world = World::default();
    let work = "echo a > a; git add a; git commit -qm Dropped; git reset -q --hard HEAD~; git commit -q --allow-empty -m Kept; \
                touch new .env; mkdir build; touch build/out; git update-index --skip-worktree README.md; echo x >> README.md";
    let (id, path) = worked(&world, work);
    let listed = world.json(&["discard", &id]).exits(1).json();
    let loss = &listed["worktrees"][0];
    assert_eq!((&loss["uncommitted"], &loss["ignored"]), (&json!(["README.md", "new"]), &json!([".env", "build/"])));
    assert!(
        ["Dropped", "Kept"].iter().all(|subject| loss["commits"].to_string().contains(subject))
            && !loss["commits"].to_string().contains("Start")
    );

    world.write(format!("{path}/build/later"), "");
    let stale = json!({"id": id, "confirm": listed["confirm"]}).to_string();
    assert_eq!(code(world.json(&["call", "omp.worktrees.discard", &stale]), 1), "OMP_WORKTREE_CHANGED");
    for (answer, is_kept) in [("\n", true), ("yes\n", false)] {
        let terminal = nix::pty::openpty(None, None).unwrap();
        nix::unistd::write(&terminal.master, answer.as_bytes()).unwrap();
        Ran::from(world.command(&["discard", &id]).stdin(terminal.slave).spawn().unwrap())
            .says("[y/N]")
            .exits(is_kept.into());
        assert_eq!((Path::new(&path).exists(), world.show(&id).worktree.unwrap().kept), (is_kept, Some(is_kept)));
    }
    assert_eq!(world.sh("git branch --list 'lemon-omp/*'"), "");
}

#[test]
fn prune_takes_only_what_is_merged_however_it_was_merged() {
    let world = World::default();
    let [(merged, _), (squashed, _), (changed, changed_path), (open, _)] = ["a", "b", "c", "d"]
        .map(|name| worked(&world, &format!("echo {name} > {name}; git add .; git commit -qm {name}; touch .env")));
    world.cli(&["merge", &merged]).ok();
    world.cli(&["merge", &changed]).ok();
    world.sh(&format!("git merge -q --squash lemon-omp/{squashed}; git commit -qm Squash; echo later > a; git commit -qam Later; echo more >> {changed_path}/c"));
    let kept = world.json(&["worktrees"]).json()["worktrees"].take();
    assert_eq!(
        kept.as_array().unwrap().iter().map(|worktree| &worktree["merged"]).collect::<Vec<_>>(),
        [true, true, false, false]
    );
    assert!(kept[0]["bytes"].as_u64().unwrap() > 0 && kept[0]["reason"] == "1 commit");
    world.cli(&["prune"]).exits(1).says(".env");
    world.cli(&["prune", "--yes"]).ok().says("removed 2 worktrees");
    let mut left = [changed, open].map(|id| format!("lemon-omp/{id}"));
    left.sort();
    assert_eq!(world.sh("git branch --format='%(refname:short)' --list 'lemon-omp/*'"), left.join("\n"));
}

#[test]
fn a_worktree_that_the_user_has_damaged_or_removed_is_still_dealt_with() {
    let world = World::default();
    let [(no_folder, folder), (no_link, link), (by_hand, hand)] =
        ["a", "b", "c"].map(|name| worked(&world, &format!("touch {name}; git add .; git commit -qm {name}")));
    world.sh(&format!("rm -r {folder} {link}/.git; git worktree remove {hand}; git branch -qD lemon-omp/{by_hand}"));
    assert!(!world.cli(&["worktrees"]).ok().says("its folder is gone").stdout.contains(&by_hand));
    for id in [no_folder, no_link] {
        world.cli(&["merge", &id]).ok();
        world.cli(&["discard", "--yes", &id]).ok().says("loses nothing");
    }
    assert_eq!(world.sh("ls; git worktree list | wc -l"), "README.md\na\nb\n1");
}
