//! Batches, the repositories that they can start in, and the set-up command.

use crate::prelude::*;

fn ids(results: &Value) -> Vec<String> {
    results["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|result| result["session"]["id"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn eight_isolated_workers_edit_one_repository_at_once_and_all_merge() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "8");
    world.sh("git config branch.autoSetupMerge always; seq 100 > shared; git add .; git commit -qm Shared");
    let task = |n: usize| {
        let edit = Step::bash(&format!("sed -i 's/^{n}0$/worker {n}/' shared; echo {n} > file{n}"));
        format!("{}\n", json!({"prompt": script([edit.gated(&n.to_string()), Step::say(&format!("Done {n}."))])}))
    };
    world.write("../tasks.jsonl", (1..=8).map(task).collect::<String>());
    let running = world.spawn(&["start-many", "--json", "--isolate", "--wait", "--tasks", "../tasks.jsonl"]);
    (1..=8).for_each(|n| world.model.reach(&n.to_string()));
    (1..=8).for_each(|n| world.model.open(&n.to_string()));
    let waited = Ran::from(running).ok().json();
    assert_eq!(
        (&waited["usage"]["totalTokens"], &waited["usage"]["cost"]),
        (&json!(16 * TOKENS_PER_CALL), &json!(0.072))
    );
    assert!((0..8).all(|index| waited["sessions"][index]["result"] == format!("Done {}.", index + 1)));
    assert_eq!(world.sh("git status --porcelain"), "");

    let merging: Vec<_> = ids(&waited).iter().map(|id| world.spawn(&["merge", id])).collect();
    merging.into_iter().for_each(|merge| _ = Ran::from(merge).ok());
    assert_eq!(world.sh("grep -c worker shared; cat file? | xargs; git status --porcelain"), "8\n1 2 3 4 5 6 7 8");
    world.cli(&["stop"]).ok();
    world.cli(&["prune", "--yes"]).ok().says("removed 8 worktrees");
    assert_eq!(world.sh("git branch --format='%(refname:short)'"), "main");
}

#[test]
fn a_batch_is_checked_whole_before_anything_starts() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "2");
    let batch =
        |tasks: Value| world.cli_with_input(&["start-many", "--json", "--tasks", "-"], tasks.to_string().as_bytes());
    let bad_tasks = [
        (json!({"prompt": "B", "cwd": "missing"}), 1),
        (json!({"prompt": "B", "cwd": "~", "isolate": true}), 1),
        (json!({"prompt": "B", "thinking": "hard"}), 2),
        (json!({"promt": "B"}), 2),
    ];
    for (bad, status) in bad_tasks {
        let details = batch(json!(["A", bad])).exits(status).says("task 2: ").error()["details"].take();
        assert_eq!((&details["code"], &details["index"]), (&json!("OMP_INVALID_TASK"), &json!(1)));
    }
    assert_eq!(code(batch(json!(["A", "B", "C"])), 1), "OMP_TOO_MANY_SESSIONS");
    batch(json!(vec!["A"; 9])).exits(1).says("1 to 8 tasks");
    world.cli_with_input(&["start-many", "--tasks", "-"], b"\"A\"\n{\"prompt\": \"B\",}").exits(2).says("line 2");
    assert_eq!(world.json(&["list", "--all"]).json()["sessions"], json!([]));
}

#[test]
fn one_failed_start_leaves_the_others_running_and_any_returns_with_the_first() {
    let world = World::default();
    let (slow, fast) = (script([Step::say("Slow").gated("never")]), script([Step::say("Fast.")]));
    let tasks = json!({"isolate": true, "tasks": [slow, {"prompt": "Bad", "model": "nope"}, {"prompt": fast, "isolate": false}]});
    world.write("../tasks.json", format!("\u{feff}{tasks:#}\n\n").replace('\n', "\r\n"));
    let results = world.json(&["start-many", "--tasks", "../tasks.json"]).exits(1).json()["results"].take();
    assert_eq!((&results[1]["index"], &results[1]["error"]["code"]), (&json!(1), &json!("OMP_STARTUP_FAILED")));
    assert_eq!([0, 2].map(|index| results[index]["session"]["worktree"].is_object()), [true, false]);
    assert_eq!(world.sh("git worktree list | wc -l"), "2", "the failed start's worktree is gone");

    let [slow, fast] = [0, 2].map(|index| results[index]["session"]["id"].as_str().unwrap());
    let first = world.json(&["wait", "--any", slow, fast, fast]).ok().json();
    assert_eq!([&first["sessions"][0]["status"], &first["sessions"][1]["status"]], ["running", "idle"]);
    world.cli(&["wait", slow, fast, "--timeout", "10ms"]).exits(124).says("1 of 2 done").says("$0.0045");
    assert_eq!(world.show(slow).status, Status::Running);
}

#[test]
fn a_folder_that_cannot_be_isolated_says_why() {
    let world = World::default();
    world.sh("mkdir ../plain; git init -q ../empty; git clone -q --bare . ../bare; git clone -q . ../named; git -C ../named branch lemon-omp");
    let cases = [
        ("../plain", "OMP_NOT_A_GIT_REPO", "not in a Git repository"),
        ("../empty", "OMP_NOT_A_GIT_REPO", "no commit"),
        ("../bare", "OMP_NOT_A_GIT_REPO", "bare repository"),
        ("../named", "OMP_WORKTREE_FAILED", "a branch named lemon-omp"),
    ];
    for (folder, expected, cause) in cases {
        assert_eq!(code(world.json(&["start", "--isolate", "--cwd", folder, "Hello"]).says(cause), 1), expected);
    }
    world.cli(&["worktrees"]).says("no kept worktrees");
    world.cli(&["stop"]).ok();
    let world = world.with("PATH", omp_folder(OMP_VERSION));
    world.cli(&["start", "--isolate", "Hello"]).exits(1).says("git is not installed");
    world.cli(&["discover"]).ok();
}

#[test]
fn a_submodule_a_linked_worktree_and_a_subfolder_each_merge_back_where_they_came_from() {
    let world = World::default();
    world.sh("git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib lib; mkdir deep; touch deep/x; git add .; git commit -qm Lib");
    world.sh("git -C lib checkout -q --detach; git worktree add -qb linked '../linked é'");
    for (cwd, checkout) in [("lib", "lib"), ("../linked é", "../linked é"), ("deep", "deep")] {
        let session = world.run(&["--isolate", "--cwd", cwd], [Step::write("made", cwd), Step::say("Done.")]);
        world.cli(&["merge", &session.id]).ok();
        assert_eq!(world.read(format!("{checkout}/made")), cwd);
    }
}

#[test]
fn slow_git_work_for_one_worker_delays_no_other() {
    let world = World::default();
    world.sh("git worktree add -q ../slow; cd ../slow; echo '* filter=slow' > .gitattributes; git add .; git commit -qm Slow");
    world.sh(&format!("git config filter.slow.smudge '/bin/sleep {}; cat'", world.nap()));
    let slow = world.spawn(&["start", "--json", "--isolate", "--cwd", "../slow", "Hello"]);
    world.await_sleepers(1);
    assert_eq!(world.run(&["--isolate"], [Step::say("Quick.")]).worktree.unwrap().kept, Some(false));
    let daemon = world.daemon();
    daemon.signal(Signal::SIGTERM);
    daemon.signal(Signal::SIGINT);
    Ran::from(slow).exits(1);
    eventually("the daemon is gone", || (!daemon.is_alive()).then_some(()));
}

#[test]
fn git_work_past_its_time_limit_fails_the_start_and_leaves_nothing() {
    let world = World::default().with("LEMON_OMP_GIT_TIMEOUT_MS", "2000");
    world.sh(&format!("echo '* filter=slow' > .gitattributes; git add .; git commit -qm Slow; git config filter.slow.smudge '/bin/sleep {}'", world.nap()));
    world.cli(&["start", "--isolate", "Hello"]).exits(1).says("took longer").says("LEMON_OMP_GIT_TIMEOUT_MS");
    assert_eq!((world.sleepers(), &*world.sh("git branch --list 'lemon-omp/*'")), (vec![], ""));
}

#[test]
fn what_the_setup_made_stays_out_of_the_diff_the_merge_and_the_history() {
    let world = World::default();
    let setup = format!(
        "cp \"$MAIN_CHECKOUT/.env\" .; echo SECRET > token; echo a > edited; echo local >> README.md; setsid /bin/sleep {} &",
        world.nap()
    );
    let world = world.with("LEMON_OMP_WORKTREE_SETUP", setup);
    world.write(".env", "SECRET\n");
    let untouched = world.run(&["--isolate"], [Step::bash("cat .env token"), Step::say("Read.")]);
    assert_eq!(
        (untouched.worktree.unwrap().kept, untouched.recent_tools[0].is_error, world.sleepers()),
        (Some(false), false, vec![])
    );

    for commit in ["true", "git add -f .; git commit -qm Everything"] {
        let id = world
            .run(
                &["--isolate"],
                [Step::bash(&format!("echo $PWD > edited; {commit}; echo $PWD > new")), Step::say("Done.")],
            )
            .id;
        let files = world.json(&["diff", "--stat", &id]).ok().json()["files"].take();
        assert_eq!(files.as_array().unwrap().iter().map(|file| &file["path"]).collect::<Vec<_>>(), ["edited", "new"]);
        world.cli(&["merge", &id]).ok();
        assert_eq!(
            (&*world.sh("git log --oneline -SSECRET; git status --porcelain"), &*world.read("README.md")),
            ("", "one\ntwo\nthree\n")
        );
        world.cli(&["prune", "--yes"]).ok().says("removed 1 worktree");
    }
}

#[test]
fn a_failed_setup_fails_the_start_with_its_output() {
    let world = World::default().with("LEMON_OMP_WORKTREE_SETUP", "echo installing; echo no such package >&2; exit 3");
    assert_eq!(
        code(world.json(&["start", "--isolate", "Hello"]).says("installing\\nno such package"), 1),
        "OMP_WORKTREE_FAILED"
    );
    assert_eq!((world.model.calls().len(), &*world.sh("git branch --list 'lemon-omp/*'")), (0, ""));
}

#[test]
fn a_close_ends_the_setup_and_a_discard_does_not_wait_for_it() {
    let world = World::default();
    let setup = format!("/bin/sleep {}", world.nap());
    let world = world.with("LEMON_OMP_WORKTREE_SETUP", setup);
    let id = world.cli(&["start", "--queue", "--isolate", "Hello"]).ok().stdout.trim().to_owned();
    world.await_sleepers(1);
    world.cli(&["discard", &id]).exits(1).says("still works in");
    let closed = world.json(&["close", &id]).ok().session();
    assert_eq!((world.sleepers(), closed.worktree.unwrap().kept), (vec![], Some(false)));
}
