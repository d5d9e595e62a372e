//! `publish`, with a real remote, and the real `gh` and `glab` against a forge on loopback.

use crate::prelude::*;

/// A bare repository beside the checkout, which git reaches in place of `url`.
fn add_remote(world: &World, name: &str, url: &str) {
    let bare = world.root().join(format!("{name}.git"));
    let bare = bare.display();
    world.sh(&format!(
        "git clone -q --bare . {bare}; git config url.{bare}.insteadOf {url}; git remote add {name} {url}; git fetch -q {name}"
    ));
}

fn on_remote(world: &World, name: &str, command: &str) -> String {
    world.sh(&format!("git -C ../{name}.git {command}"))
}

/// Somebody else pushes a commit that writes this file.
fn colleague_pushes(world: &World, branch: &str, file: &str) {
    world.sh(&format!(
        "cd ..; rm -rf colleague; git clone -q -b {branch} origin.git colleague; cd colleague
         echo theirs > {file}; git add .; git commit -qm Theirs; git push -q"
    ));
}

fn add(world: &World, mut task: Value) {
    task["cwd"] = json!(world.repo);
    world.wire().call("omp.tasks.add", json!({"tasks": [task]}));
}

#[track_caller]
fn await_state(world: &World, name: &str, state: &str) {
    let mut wire = world.wire();
    eventually(&format!("{name} is {state}"), || {
        (wire.call("omp.tasks.get", json!({"id": name}))["task"]["state"] == state).then_some(())
    });
}

#[test]
#[ignore = "needs gh"]
fn a_task_becomes_one_commit_and_one_pull_request_and_never_replaces_anothers_commit() {
    let world = World::default();
    // Below, a hook stands in for a colleague who pushes.
    let origin = world.root().join("origin.git");
    let mut world = world.with_writable(origin);
    let forge = MockForge::start(&mut world);
    add_remote(&world, "origin", "https://github.test/acme/app.git");
    world.sh("echo private > diary && git add diary && git commit -qm Unpushed");
    let steps =
        [Step::bash("echo one > parser; git add .; git commit -qm wip").gated("work"), Step::say("Ask @ann.\n/merge")];
    let prompt = world.model.assign("Fix the parser for (@bob)", steps);
    add(&world, json!({"name": "parser", "prompt": prompt, "check": "test -s parser"}));
    await_state(&world, "parser", "working");
    world.cli(&["publish", "parser"]).exits(1).says("state is working");
    world.model.open("work");
    await_state(&world, "parser", "ready");

    // A refused push and a refused pull request each leave what the next try can go on from.
    world.write_script(".git/hooks/pre-push", "echo not on a Friday; exit 1");
    world.cli(&["publish", "parser"]).exits(1).says("not on a Friday");
    world.sh("rm .git/hooks/pre-push");
    forge.refuse_next_opening("Drafts are not supported");
    world.cli(&["publish", "parser", "--draft"]).exits(1).says("lemon/parser is on origin").says("Drafts are not");
    let published =
        world.cli(&["publish", "nobody", "parser"]).exits(1).says("is up to date; opened https://forge.test");
    published.says("left out: 1 commit").says("no session nobody");

    assert_eq!(on_remote(&world, "origin", "log --format=%an:%s lemon/parser"), {
        "Test:parser: Fix the parser for (@\u{200b}bob)\nTest:Start"
    });
    assert_eq!(on_remote(&world, "origin", "diff --name-only main lemon/parser"), "parser");
    let [pull] = &forge.requests()[..] else { panic!("{:?}", forge.requests()) };
    assert_eq!([&pull["repository"], &pull["head"], &pull["base"]], ["acme/app", "acme:lemon/parser", "main"]);
    assert_eq!(pull["title"], "parser: Fix the parser for (@\u{200b}bob)");
    let body = pull["body"].as_str().unwrap();
    for part in ["\n    Ask @ann.\n    /merge\n", "has not run on this branch", "\n    test -s parser\n", "$0.0"] {
        assert!(body.contains(part), "no {part:?} in {body}");
    }

    // After a reply it replaces its own commit, on the remote's new tip.
    forge.edit(1, "body", &format!("Looks good.\n{body}"));
    colleague_pushes(&world, "main", "theirs");
    let reply = world.model.assign("Make it two", [Step::write("parser", "two\n"), Step::say("It is two now.")]);
    world.wire().call("omp.tasks.send", json!({"id": "parser", "message": reply}));
    await_state(&world, "parser", "ready");
    let refs = world.sh("git for-each-ref refs/heads refs/remotes/origin/main");
    let again = world.json(&["publish", "parser"]).ok().json()["published"][0].take();
    assert_eq!([&again["pushed"], &again["pullRequest"]["opened"]], [true, false]);
    assert_eq!(on_remote(&world, "origin", "rev-parse lemon/parser^"), on_remote(&world, "origin", "rev-parse main"));
    assert_eq!(on_remote(&world, "origin", "show lemon/parser:parser"), "two");
    assert_eq!(world.sh("git for-each-ref refs/heads refs/remotes/origin/main"), refs);
    let [pull] = &forge.requests()[..] else { panic!("{:?}", forge.requests()) };
    let body = pull["body"].as_str().unwrap();
    assert!(body.starts_with("Looks good.") && body.contains("two now") && body.matches("@ann").count() == 1, "{body}");

    // Killed when the remote has taken its commit, it still knows that for its own.
    colleague_pushes(&world, "main", "more");
    world.write_script("../origin.git/hooks/post-receive", &format!("rm \"$0\"; exec /bin/sleep {}", world.nap()));
    let cut_short = world.spawn(&["publish", "parser"]);
    world.await_sleepers(1);
    kill_daemon(&world);
    assert_ne!(Ran::from(cut_short).code, 0);
    world.cli(&["publish", "parser"]).ok();

    // Another's commit stays, whether it came before our look at the remote or after it.
    colleague_pushes(&world, "main", "still-more");
    world.write_script(
        ".git/hooks/commit-msg",
        &format!("git --git-dir {}/origin.git branch -f lemon/parser main", world.root().display()),
    );
    world.cli(&["publish", "parser"]).exits(1).says("stale info");
    world.sh("rm .git/hooks/commit-msg");
    colleague_pushes(&world, "lemon/parser", "review");
    world.cli(&["publish", "parser"]).exits(1).says("was not pushed for this task").says("--branch");
    assert_eq!(on_remote(&world, "origin", "show lemon/parser:review"), "theirs");
    world.cli(&["publish", "parser", "--branch", "main"]).exits(1).says("target");
    world.cli(&["publish", "parser", "--branch", "second", "--push-only"]).ok();
    world.cli(&["publish", "parser", "--branch", "lemon"]).exits(1).says("remote rejected");
    world.cli(&["publish", "parser", "--push-only"]).ok().says("second on origin is up to date");

    on_remote(&world, "origin", "branch -f main second");
    world.cli(&["publish", "parser"]).exits(1).says("origin/main has all its work already");
    colleague_pushes(&world, "main", "parser");
    world.cli(&["publish", "parser"]).exits(1).says("conflict with origin/main: parser");
    assert_eq!(forge.requests().len(), 1);
}

#[test]
fn neither_a_failed_check_nor_a_secret_nor_a_private_base_is_published() {
    let world = World::default().with("LEMON_OMP_WORKTREE_SETUP", "echo key=1 > secrets; echo cache > cache");
    world.sh("git switch -qc private; echo private > diary; git add .; git commit -qm Private; git switch -q main");
    let edits = world.model.assign("Edit", [Step::bash("echo more >> secrets; echo new > feature")]);
    add(&world, json!({"name": "edit", "prompt": edits, "base": world.sh("git rev-parse private")}));
    add(&world, json!({"name": "red", "prompt": edits, "check": "false", "repairs": 0}));
    await_state(&world, "edit", "ready");
    await_state(&world, "red", "failed");

    world.cli(&["publish", "edit"]).exits(1).says("git remote add");
    world.sh("git init -q --bare ../backup.git; git remote add backup ../backup.git");
    world.cli(&["publish", "edit"]).exits(1).says("backup has no branch main");
    world.sh("git push -q backup main");
    world.cli(&["publish", "edit", "--remote", "origin"]).exits(1).says("its remotes: backup");
    world.cli(&["publish", "edit", "--branch", "a..b"]).exits(1).says("no branch named");
    let refused = world.cli(&["publish", "red", "edit"]).exits(1);
    refused.says("state is failed").says("check").says("files of the set-up: secrets").says("--with-setup-files");
    assert_eq!(on_remote(&world, "backup", "branch --format='%(refname:short)'"), "main");

    world.cli(&["publish", "edit", "--with-setup-files"]).ok().says("names no known forge").says("left out: 1 commit");
    assert_eq!(on_remote(&world, "backup", "diff --name-only main lemon/edit"), "feature\nsecrets");
}

#[test]
#[ignore = "needs gh, glab and micromamba"]
fn a_branch_in_a_fork_is_proposed_to_the_targets_upstream_on_either_forge() {
    let mut world = World::default();
    let path = format!("{}:{}", installed("tests/clients/install", "glab").display(), world.environment["PATH"]);
    world = world.with("PATH", path);
    let forge = MockForge::start(&mut world);
    forge.stand_for_gitlab(&world, "code.test");
    add_remote(&world, "upstream", "https://code.test/acme/tools/app.git");
    add_remote(&world, "origin", "https://code.test/me/app.git");
    on_remote(&world, "upstream", "branch -m main trunk");
    world.sh("git config branch.main.remote upstream; git config branch.main.merge refs/heads/trunk");
    let prompt = world.model.assign("Write the docs", [Step::write("docs", "Read me.\n")]);
    add(&world, json!({"name": "docs", "prompt": prompt, "check": "test -s docs"}));
    await_state(&world, "docs", "ready");

    let publish = ["publish", "docs", "--remote", "origin", "--forge", "gitlab", "--draft"];
    world.cli(&publish).ok().says("opened https://forge.test/acme/tools/app/1");
    assert_eq!(on_remote(&world, "origin", "show lemon/docs:docs"), "Read me.");
    assert_eq!(on_remote(&world, "upstream", "branch --format='%(refname:short)'"), "trunk");
    forge.edit(1, "description", "Mine.");
    world.cli(&publish).ok().says("see https://forge.test/acme/tools/app/1");
    let [request] = &forge.requests()[..] else { panic!("{:?}", forge.requests()) };
    assert_eq!([&request["title"], &request["target_branch"]], ["Draft: docs: Write the docs", "trunk"]);
    let description = request["description"].as_str().unwrap();
    assert!(description.starts_with("Mine.") && description.contains("Passed on exactly these files"), "{description}");

    add_remote(&world, "hub", "https://code.test/acme/app.git");
    world.sh("git config branch.main.remote hub; git config branch.main.merge refs/heads/main; git config remote.pushDefault origin");
    world.command(&["publish", "docs"]).env("GH_HOST", "code.test").spawn().map(Ran::from).unwrap().ok();
    let pull = &forge.requests()[1];
    assert_eq!([&pull["repository"], &pull["head"]], ["acme/app", "me:lemon/docs"]);
}

#[test]
#[ignore = "needs git-lfs"]
fn a_later_task_is_published_without_the_earlier_ones_work_and_with_its_large_files() {
    let world = World::default();
    world.sh("git lfs install; git lfs track '*.bin'; git add .; git commit -qm LFS");
    world.sh("git clone -q --bare . ../origin.git; git remote add origin file://$PWD/../origin.git");
    let first = world.model.assign("Begin", [Step::write("first", "1\n")]);
    let second = world.model.assign("Go on", [Step::bash("cp first second.bin")]);
    add(&world, json!({"name": "first", "prompt": first}));
    add(&world, json!({"name": "second", "prompt": second, "after": ["first"]}));
    await_state(&world, "second", "ready");

    world.write_script(".git/hooks/commit-msg", "echo name a ticket; exit 1");
    world.cli(&["publish", "second"]).exits(1).says("nothing was published, because the commit-msg hook failed: name");
    world.sh("rm .git/hooks/commit-msg");
    world.cli(&["publish", "second"]).ok().says("left out: 1 commit").says("no check has run");
    assert_eq!(on_remote(&world, "origin", "diff --name-only main lemon/second"), "second.bin");
    assert_eq!(world.sh("cat ../origin.git/lfs/objects/*/*/*"), "1");
    assert_eq!(world.sh("git worktree list | wc -l"), "3", "the hooks' worktree is gone");
}
