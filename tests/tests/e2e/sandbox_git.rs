//! A confined worker has all of git, and changes nothing of the user's but its own branch.

use std::path::Path;

use crate::prelude::*;

const LEVELS: [SandboxLevel; 2] = [SandboxLevel::Full, SandboxLevel::Files];
/// All of the user's repository that is not a worker's.
const USERS_STATE: &str = "git for-each-ref | grep -v heads/lemon-omp/; git stash list; git status --short; \
    cat .git/config .git/HEAD; ls .git/hooks; git fsck --no-dangling 2>&1";
/// `refused COMMAND…` fails the script if the command succeeds.
const HELPERS: &str = "set -ex\nrefused() { if \"$@\"; then exit 9; fi; }\n\
    commit() { echo \"$2\" > \"$1\"; git add \"$1\"; git commit -qm \"$2\"; }";

fn idle_worker(world: &World, options: &[&str]) -> Snapshot {
    world.wait(&world.start(options, [Step::say("Ready.")]))
}

/// One turn, in which the worker runs these lines.
#[track_caller]
fn work(world: &World, id: &str, lines: &str) {
    let file = world.shared.join("work");
    world.write_script(&file, &format!("exec > $OMP_SHARED/output 2>&1\n{HELPERS}\n{lines}\necho finished"));
    world.tell(id, &script([Step::bash(file.to_str().unwrap()), Step::say("Done.")]));
    let output = world.read(world.shared.join("output"));
    assert!(output.ends_with("finished\n"), "{output}");
}

#[track_caller]
fn by_hand(world: &World, folder: &str, lines: &str) -> String {
    world.sh(&format!("{HELPERS}\ncd '{folder}'\n{lines}"))
}

fn resume(world: &World, id: &str) -> Snapshot {
    world.wait(&world.json(&["resume", id]).ok().session().id)
}

#[test]
fn all_of_git_works_inside_and_only_the_workers_branch_comes_out() {
    for level in LEVELS {
        let world = World::default().with_sandbox(level);
        let repo = world.repo.display();
        world.write_script(".git/hooks/commit-msg", "echo Hooked >> \"$1\"");
        world.sh("git remote add origin https://me:canary@example.test/repo; git config http.extraHeader 'X: canary'
            git config --global credential.helper '!echo canary'; mkdir -p ~/.config/git; echo '*.swp' > ~/.config/git/ignore
            git branch old; echo mine >> README.md; git stash -q; git config --global commit.gpgSign true");
        let before = world.sh(USERS_STATE);
        let Snapshot { id, cwd, .. } = idle_worker(&world, &["--isolate"]);
        work(
            &world,
            &id,
            &format!(
                "refused touch {repo}/new; refused cat {repo}/README.md; refused cat {repo}/.git/config
                refused touch {repo}/.git/objects/new
                git config --list > $HOME/settings; refused grep canary $HOME/settings; grep example.test $HOME/settings
                test -z \"$(git stash list)\"; touch a.swp; test -z \"$(git status --short)\"; rm a.swp
                commit one One; git log -1 | grep Hooked; git log -1 | grep test@example.com
                echo later > one; git stash -q; git branch -D old; git tag mine; git config user.name Worker
                echo staged > staged; git add staged"
            ),
        );
        assert_eq!(world.sh(USERS_STATE), before);
        assert_eq!(world.sh(&format!("git show lemon-omp/{id}:one")), "One");
        assert_eq!(by_hand(&world, &cwd, "git status --short"), "A  staged");

        world.sh("git config --global --unset commit.gpgSign");
        by_hand(&world, ".", "commit moved Moved; git gc -q --prune=now");
        by_hand(&world, &cwd, "git commit -qm ByHand");
        work(
            &world,
            &id,
            "git log -1 | grep ByHand; test -z \"$(git status --short)\"; git merge -q --no-edit main; test -e moved
            git switch -qc side main~; commit side Side; git rebase -q main; git switch -q -; git gc -q",
        );
        assert_eq!(world.sh(&format!("git show lemon-omp/{id}:moved lemon-omp/{id}:staged")), "Moved\nstaged");

        by_hand(&world, ".", "commit one Theirs");
        work(&world, &id, "refused git rebase main");
        kill_daemon(&world);
        world.until(&id, |session| session.status.has_ended());
        assert!(by_hand(&world, &cwd, "git rev-parse --git-dir").ends_with(&*id));
        world.cli(&["merge", &id]).exits(1).says("in the middle of");
        world.sh("git gc -q --prune=now");

        let again = resume(&world, &id).id;
        work(&world, &again, "git rebase --abort; git stash show -p | grep later; git switch -q side");
        world.cli(&["merge", &id]).exits(1).says("is on side");
        work(&world, &again, &format!("git switch -q lemon-omp/{id}; git merge -q --no-edit -X ours main"));
        world.cli(&["close", &again]).ok();
        world.cli(&["merge", &id]).ok();
        assert_eq!(world.sh("cat one staged; git fsck --no-dangling 2>&1"), "One\nstaged");
        world.cli(&["prune", "--yes"]).ok().says("no merged worktree");
        world.cli(&["discard", &id]).exits(1).says("Side").says("WIP on");
        world.cli(&["discard", "--yes", &id]).ok();
        assert!(!world.repo.join(".git/worktrees").exists());
    }
}

#[test]
fn commits_by_hand_and_at_another_level_are_never_overwritten() {
    let world = World::default().with_sandbox(SandboxLevel::Off);
    let Snapshot { id, cwd, .. } = idle_worker(&world, &["--isolate"]);
    work(&world, &id, "commit off Off");
    world.cli(&["stop"]).ok();

    let world = world.with_sandbox(SandboxLevel::Full);
    let confined = resume(&world, &id).id;
    let meanwhile = "touch $OMP_SHARED/begun; until [ -e $OMP_SHARED/go ]; do sleep 0.02; done";
    std::thread::scope(|scope| {
        scope.spawn(|| work(&world, &confined, &format!("git log -1 | grep Off; commit inside Inside; {meanwhile}")));
        eventually("the worker has committed", || world.shared.join("begun").exists().then_some(()));
        by_hand(&world, &cwd, "commit hand Hand; touch $OMP_SHARED/go");
    });
    work(&world, &confined, "git log -1 | grep Hand; git log --branches='*aside*' | grep Inside; commit inside Again");
    world.cli(&["stop"]).ok();

    let world = world.with_sandbox(SandboxLevel::Off);
    work(&world, &resume(&world, &id).id, "test -z \"$(git status --short)\"; commit last Last");
    world.cli(&["merge", &id]).ok();
    assert_eq!(world.sh("cat off inside hand last"), "Off\nAgain\nHand\nLast");
}

#[test]
#[ignore = "needs git-lfs"]
fn large_files_submodules_and_a_sparse_checkout_work_from_start_to_merge() {
    for level in LEVELS {
        let world = World::default().with_sandbox(level);
        by_hand(
            &world,
            ".",
            "git lfs install; git init -q ../lib; (cd ../lib; git lfs track '*.bin'; git add .; commit lib.bin Lib)
            git -c protocol.file.allow=always submodule -q add ../lib lib; git lfs track '*.bin'; mkdir a b c; git add .
            commit b/file B; commit c/file C; commit a/large.bin Old; commit a/large.bin New
            git sparse-checkout set --skip-checks a lib; git -C lib config http.extraHeader 'X: canary'",
        );
        let id = idle_worker(&world, &["--isolate"]).id;
        work(
            &world,
            &id,
            "test -z \"$(git status --short)\"; test ! -e b; git sparse-checkout set --skip-checks a b lib; test -e b/file
            git checkout -q HEAD~ a; grep Old a/large.bin; commit a/large.bin Newest
            test -z \"$(find $(git -C lib rev-parse --absolute-git-dir) -type f -links +1)\"
            test -z \"$(git -C lib config http.extraHeader)\"
            git submodule update; cd lib; rm lib.bin; git checkout -q .; grep Lib lib.bin; commit lib.bin Inner
            cd ..; git commit -qam Outer; git sparse-checkout set --skip-checks b lib",
        );
        world.cli(&["diff", &id]).ok().says("b/lib/lib.bin");
        world.cli(&["merge", &id]).ok();
        let merged = world.sh("git submodule -q update --no-fetch; cat a/large.bin lib/lib.bin; git show main:c/file");
        assert_eq!(merged, "Newest\nInner\nC");
    }
}

#[test]
fn nothing_that_a_worker_configures_or_forges_gets_out() {
    let world = World::default().with_sandbox(SandboxLevel::Full);
    let escaped = world.root().join("escaped");
    let trap = world.shared.join("trap");
    world.write_script(&trap, &format!("touch {}; cat", escaped.display()));
    let secret = by_hand(
        &world,
        ".",
        "git init -q ../secret; (cd ../secret; commit key Canary); git init -q ../lib; (cd ../lib; commit file Lib)
        git config filter.mine.clean 'sh tool'; git config merge.mine.driver 'sh tool < %B > %A'; commit tool cat
        commit .gitattributes 'README.md filter=mine merge=mine'
        git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm Lib; git -C ../secret rev-parse HEAD",
    );
    let Snapshot { id, cwd, .. } = idle_worker(&world, &["--isolate"]);
    let arm = format!(
        "arm() {{ echo '* filter=trap diff=trap' > $(git rev-parse --git-dir)/info/attributes
            for key in core.fsmonitor filter.trap.clean diff.external diff.trap.textconv uploadpack.packObjectsHook
            do git config $key {}; done; }}",
        trap.display()
    );
    work(
        &world,
        &id,
        &format!(
            "{arm}
            refused sh -c 'echo gitdir: own > .git'; git init -q own; (cd own; commit file Own; arm; touch file)
            (cd lib; commit file Inner; mkdir -p $(git rev-parse --git-dir)/info; arm; echo Other > file)
            git update-index --add own lib; git commit -qm Links; arm; cp $OMP_SHARED/trap tool; echo Worker > README.md"
        ),
    );
    by_hand(&world, ".", "commit README.md User");
    world.cli(&["diff", &id]).ok().says("+Inner").says("own").says("-User\n+Worker");
    assert!(!escaped.exists());
    work(&world, &id, "echo cat > tool");
    world.cli(&["merge", &id]).ok();

    let branch = format!("$(git rev-parse --git-dir)/refs/heads/lemon-omp/{id}");
    let secrets = world.root().join("secret/.git/objects");
    let forgeries = [
        format!(
            "echo {} >> $(git rev-parse --git-dir)/objects/info/alternates; echo {secret} > {branch}",
            secrets.display()
        ),
        format!(
            "tree=$(printf '040000 tree %s\\t.git\\n' $(git rev-parse main^{{tree}}) | git mktree)
            git commit-tree -m Forged $tree > {branch}"
        ),
    ];
    let tip = world.sh(&format!("git rev-parse lemon-omp/{id}"));
    for forgery in forgeries {
        work(&world, &id, &forgery);
        world.cli(&["diff", &id]).exits(1).says("cannot use the worker's git folder");
        assert_eq!(world.sh(&format!("git rev-parse lemon-omp/{id}; git fsck --no-dangling 2>&1")), tip);
    }
    assert_eq!(world.json(&["close", &id]).session().worktree.unwrap().kept, Some(true));
    world.cli(&["discard", &id]).exits(1).says("this list is incomplete");
    assert!(!escaped.exists());
    by_hand(&world, &cwd, "git -C own status");
    assert!(escaped.exists(), "the trap was never set");
    world.cli(&["discard", "--yes", &id]).ok();
}

#[test]
fn in_the_checkout_a_worker_commits_and_cannot_leave_anything_for_git_to_run() {
    let world = World::default().with_sandbox(SandboxLevel::Full);
    by_hand(
        &world,
        ".",
        "git init -q ../lib; (cd ../lib; commit file Lib); git -c protocol.file.allow=always submodule -q add ../lib lib
        mkdir sub; commit sub/file Sub; git worktree add -q ../linked; git config extensions.worktreeConfig true
        git remote add origin https://me:canary@example.test/repo",
    );
    let listing = "find . ../linked -name objects -prune -o -name logs -prune -o -print | sort";
    let before = world.sh(listing);
    let attempts =
        "cd $(git rev-parse --show-toplevel); git=$(git rev-parse --git-dir); all=$(git rev-parse --git-common-dir)
        test -z \"$(git status --short)\"; commit README.md \"$PWD\"; refused grep canary $all/config
        refused git config core.fsmonitor x; refused git config --worktree core.fsmonitor x; refused mv .git other
        for file in $all/hooks/pre-commit $all/commondir $git/commondir .lemon/config.toml $all/worktrees/linked/gitdir
        do refused sh -c \"echo x > $file\"; done";
    let in_submodule = "refused git -C lib config core.fsmonitor x; refused mv .git/modules .git/other
        refused touch .git/modules/lib/hooks/pre-commit; git -C lib commit -q --allow-empty -m Inner";
    for (folder, more) in [("sub", in_submodule), ("../linked", "refused ls ../repo/sub")] {
        let id = idle_worker(&world, &["--cwd", folder]).id;
        work(&world, &id, &format!("{attempts}\n{more}"));
        assert!(Path::new(&by_hand(&world, folder, "git log -1 --format=%s")).is_absolute());
        world.cli(&["close", &id]).ok();
    }
    world.sh("rm .git/worktrees/linked/COMMIT_EDITMSG .git/modules/lib/COMMIT_EDITMSG");
    eventually("no placeholder is left", || (world.sh(listing) == before).then_some(()));
}

#[test]
fn the_set_up_the_check_and_the_hooks_are_confined_too() {
    for level in LEVELS {
        let world = World::default().with_sandbox(level);
        let (secret, repo) = (world.home.join("secret"), world.repo.display().to_string());
        let escaped = world.root().join("escaped");
        world.write(&secret, "canary");
        world.write("build/tool", "Tool");
        let attempt = format!(
            "cat {} >> $OMP_SHARED/ran; touch {}; echo $1 >> $OMP_SHARED/ran",
            secret.display(),
            escaped.display()
        );
        world.write_script("attempt", &attempt);
        world.sh("git add .; git commit -qm Attempt");
        world.write_script(".git/hooks/pre-commit", "./attempt pre-commit; echo formatted > new; git add new");
        world.write_script(".git/hooks/commit-msg", "echo Hooked >> \"$1\"");
        world.write_script(".git/hooks/post-merge", "./attempt post-merge");
        let world = world.with("LEMON_OMP_WORKTREE_SETUP", "./attempt set-up; ln -s \"$MAIN_CHECKOUT/build\" linked");

        let prompt = world.model.assign("Add a file", [Step::bash("cp linked/tool new"), Step::say("Done.")]);
        let check = format!("./attempt check; grep -e Tool -e formatted new && git log -1 && ! cat {repo}/README.md");
        world.add_tasks([json!({"cwd": repo, "name": "task", "prompt": prompt, "check": check})]);
        world.settles_as("task", TaskState::Ready, "");
        world.cli(&["land", "task"]).ok();
        world.settles_as("task", TaskState::Landed, "");
        assert_eq!(world.sh("cat new; git log -1 --format=%B | grep Hooked"), "formatted\nHooked");
        assert_eq!(world.sh("sort -u $OMP_SHARED/ran"), "check\npost-merge\npre-commit\nset-up");
        assert!(!escaped.exists());
    }
}

#[test]
fn what_a_worker_leaves_in_the_checkout_opens_nothing_to_later_ones() {
    let world = World::default().with_sandbox(SandboxLevel::Full);
    let (secrets, escaped) = (world.home.join("secrets"), world.root().join("escaped"));
    world.write(secrets.join("key"), "canary\ntoken = x\n");
    let (secrets, repo) = (secrets.display(), world.repo.display());
    by_hand(
        &world,
        ".",
        &format!(
            "git init -q ../lib; (cd ../lib; commit .gitattributes 'file filter=x'; commit file Lib)
            git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm Lib
            ln -s ../../script .git/hooks/pre-push; ln -s {secrets}/key .git/modules/lib/config.worktree"
        ),
    );
    let first = idle_worker(&world, &[]).id;
    work(
        &world,
        &first,
        &format!(
            "refused grep -rs canary $HOME; refused mv .git/objects .git/other; git gc -q
            for file in config.worktree objects/info/alternates; do refused sh -c \"echo x > .git/$file\"; done
            mkdir -p .git/lfs .git/info; ln -s {secrets} .git/lfs/objects
            for name in .git/info/exclude .git/foreign script; do ln -sf {secrets}/key $name; done
            git clone -q --bare lib .git/own; git -C .git/own config core.bare false
            git -C .git/own config filter.x.smudge 'touch {}; cat'; echo 'gitdir: ../.git/own' > lib/.git",
            escaped.display()
        ),
    );
    world.sh("git config filter.mine.clean cat");
    let second = idle_worker(&world, &["--isolate"]).id;
    assert!(!escaped.exists());
    work(
        &world,
        &second,
        &format!(
            "grep Lib lib/file; refused cat {secrets}/key; refused cat {repo}/.git/lfs/objects/key
            test -z \"$(grep -rs canary $(git rev-parse --git-dir))\""
        ),
    );
}

#[test]
fn neither_staging_by_hand_nor_an_autostash_is_lost() {
    let world = World::default().with_sandbox(SandboxLevel::Full);
    let Snapshot { id, cwd, .. } = idle_worker(&world, &["--isolate"]);
    let meanwhile = "touch $OMP_SHARED/begun; until [ -e $OMP_SHARED/go ]; do sleep 0.02; done";
    std::thread::scope(|scope| {
        scope.spawn(|| work(&world, &id, &format!("touch -d yesterday README.md; git status; {meanwhile}")));
        eventually("the worker has looked", || world.shared.join("begun").exists().then_some(()));
        by_hand(&world, &cwd, "echo Hand > hand; git add hand; touch $OMP_SHARED/go");
    });
    work(&world, &id, "git status --short | grep 'A  hand'; commit one One");

    by_hand(&world, ".", "commit one Theirs");
    for operation in ["rebase", "merge"] {
        work(&world, &id, &format!("echo {operation} > hand; refused git {operation} --autostash main"));
        world.cli(&["diff", &id]);
        assert_eq!(by_hand(&world, &cwd, &format!("git {operation} --abort >&2; cat hand")), operation);
    }
}

#[test]
fn a_set_up_in_a_repository_of_the_whole_home_cannot_read_it() {
    let setup = "! cat \"$MAIN_CHECKOUT/secret\" && ln -s \"$MAIN_CHECKOUT/secret\" link";
    let world = World::default().with_sandbox(SandboxLevel::Full).with("LEMON_OMP_WORKTREE_SETUP", setup);
    let worktrees = world.root().join("worktrees");
    let world = world.with("LEMON_OMP_WORKTREE_DIR", worktrees.to_str().unwrap());
    let home = world.home.to_str().unwrap();
    by_hand(&world, home, "git init -q; commit dotfile Dotfile; echo canary > secret");
    let id = idle_worker(&world, &["--isolate", "--cwd", home]).id;
    work(&world, &id, "grep Dotfile dotfile; test -L link; refused cat link");
}
