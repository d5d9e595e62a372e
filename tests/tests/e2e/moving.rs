//! Removal and transfer lose nothing: nested repositories, moved and deleted ones, shallow hosts and large files.

use std::path::Path;

use super::merging::worked;
use crate::prelude::*;

#[test]
fn a_nested_repository_is_never_pruned_and_discard_names_its_commits() {
    let world = World::default();
    for (folder, outer) in [("app", "git add -A; git commit -qm Link"), ("build/app", "true")] {
        let inner = "git init -q; seq 9 > main.c; git add .; git commit -qm Inner";
        let (id, path) =
            worked(&world, &format!("mkdir -p {folder}; (cd {folder}; {inner}); echo {folder} > outer; {outer}"));
        world.cli(&["merge", &id]).ok();
        assert_eq!(world.sh("git ls-tree -r HEAD | grep -c ^160000 || true"), "0");
        world.cli(&["prune", "--yes"]).ok().says("no merged worktree");
        world.cli(&["discard", &id]).exits(1).says(&format!("{folder}: ")).says("Inner");
        assert!(Path::new(&path).join(folder).join("main.c").exists());
    }
}

#[test]
fn a_repository_that_is_renamed_or_moved_is_followed_and_a_new_clone_is_not_taken_for_it() {
    let moves = [
        ("mv $R/deep/app $R/deep/renamed", "deep/renamed", false),
        ("mv $R/deep $R/other; git clone -q $R/other/app $R/deep/app", "other/app", false),
        ("mkdir -p $R/far/a/b; mv $R/deep/app $R/far/a/b/c", "far/a/b/c", true),
    ];
    for (movement, new_place, must_be_shown) in moves {
        let world = World::default();
        world.sh("git clone -q . ../deep/app");
        let [merged, discarded] = ["a", "b"].map(|name| {
            world.run(&["--isolate", "--cwd", "../deep/app"], [Step::write(name, name), Step::say("Done.")])
        });
        world.sh(&format!("R=..; {movement}"));
        let checkout = world.root().join(new_place);
        if must_be_shown {
            world.cli(&["diff", &merged.id]).exits(1).says("lemon-omp discover");
            world.cli(&["resume", &merged.id]).exits(1).says("lemon-omp discover");
            world.cli(&["discover", "--cwd", checkout.to_str().unwrap()]).ok();
        }
        world.cli(&["worktrees"]).ok().says(&merged.id).says(new_place);
        assert_eq!(world.show(&merged.id).worktree.unwrap().kept, Some(true));
        let resumed =
            world.json(&["resume", &merged.id, &script([Step::bash("git add a; git commit -qm A")])]).ok().session();
        assert!(!world.wait(&resumed.id).recent_tools[0].is_error, "{movement}");
        world.cli(&["merge", &merged.id]).ok();
        world.cli(&["discard", "--yes", &discarded.id]).ok();
        assert_eq!((&*world.read(checkout.join("a")), Path::new(&discarded.cwd).exists()), ("a", false));
        assert!(!world.root().join("deep/app/a").exists());
    }
}

#[test]
fn a_deleted_repositorys_worktree_is_kept_until_it_is_discarded_and_a_copy_is_not_merged_into() {
    let world = World::default();
    world.sh("git clone -q . ../app");
    let session = world.run(&["--isolate", "--cwd", "../app"], [Step::write("only-copy", ""), Step::say("Done.")]);
    world.sh("cp -r ../app ../backup; rm -rf ../app");
    world.cli(&["merge", &session.id]).exits(1).says("is gone").says(&session.cwd);
    world.cli(&["worktrees"]).ok().says("its repository is gone");
    world.cli(&["prune", "--yes"]).ok().says("no merged worktree");
    world.cli(&["discard", "--yes", &session.id]).ok().says("only-copy").says("may be the only copy");
    world.cli(&["worktrees"]).ok().says("no kept worktrees");
    assert!(!Path::new(&session.cwd).exists());
    assert!(world.read(world.state.join("daemon.log")).contains("removed a worktree"));
}

#[test]
fn a_fetch_from_a_shallow_host_takes_only_whole_history() {
    let world = World::default();
    world.sh("git clone -q . ../laptop; git commit -qm Two --allow-empty; git commit -qm Three --allow-empty; git clone -q --depth 1 file://$PWD ../host");
    let id = world.run(&["--isolate", "--cwd", "../host"], [Step::write("a", "a"), Step::say("Done.")]).id;
    let objects = || world.sh("cd ../laptop; git fsck --strict; git count-objects -v; git branch");
    let before = objects();
    world.cli(&["fetch", "--cwd", "../laptop", &id]).exits(1).says("nothing was fetched").says("git fetch");
    assert_eq!(objects(), before);
    world.sh("git -C ../laptop fetch -q");
    world.cli(&["fetch", "--cwd", "../laptop", &id]).ok();
    assert_eq!(world.sh(&format!("cd ../laptop; git gc -q; git fsck --strict; git show lemon-omp/{id}:a")), "a");
}

#[test]
#[ignore = "needs git-lfs"]
fn a_fetch_brings_the_content_of_large_files() {
    let world = World::default();
    world.sh("git lfs install >/dev/null; git lfs track '*.bin'; git add .; git commit -qm Lfs; git clone -q . ../laptop; git -C ../laptop remote remove origin");
    let (id, path) =
        worked(&world, "head -c 3000000 /dev/urandom > one.bin; git add .; git commit -qm One; echo two > two.bin");
    world.cli(&["fetch", "--cwd", "../laptop", &id]).ok();
    world.sh(&format!("cd ../laptop; git switch -q lemon-omp/{id}; cmp one.bin {path}/one.bin; grep -x two two.bin"));
    world.cli(&["merge", &id]).ok();
    world.sh(&format!("cmp one.bin {path}/one.bin; rm -r .git/lfs/objects/*"));
    world.cli(&["fetch", "--cwd", "../laptop", "--branch", "again", &id]).exits(1).says("LFS object");
}
