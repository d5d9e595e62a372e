//! `discover` and `resume`.

use std::path::Path;

use lemon_omp_protocol::api::{ApprovalMode, LastStatus, Source, StoredSession};

use crate::prelude::*;

fn discover(world: &World, cwd: &str) -> Vec<StoredSession> {
    serde_json::from_value(world.json(&["discover", "--cwd", cwd]).ok().json()["sessions"].take()).unwrap()
}

fn omp_id(session: &Snapshot) -> &str {
    session.omp_session_id.as_ref().unwrap()
}

/// A file as omp writes it, with one finished turn and no exit marker.
fn stored(world: &World, folder: &Path, id: &str, cwd: &Path) {
    let message = |id: &str, parent: Value, message: Value| json!({"type": "message", "id": id, "parentId": parent, "message": message});
    let usage =
        json!({"input": 1, "output": 1, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 2, "cost": {"total": 9}});
    let lines = [
        json!({"type": "session", "version": 3, "id": id, "timestamp": "2026-01-01T00:00:00.000Z", "cwd": cwd}),
        message("a", Value::Null, json!({"role": "user", "content": "An old question"})),
        message(
            "b",
            json!("a"),
            json!({"role": "assistant", "content": [], "stopReason": "stop", "provider": "mock", "model": "big", "usage": usage}),
        ),
    ];
    world.write(
        folder.join(format!("2026-01-01T00-00-00-000Z_{id}.jsonl")),
        lines.map(|line| format!("{line}\n")).concat(),
    );
}

#[test]
fn a_daemon_killed_mid_turn_leaves_a_session_that_continues_in_its_worktree() {
    let world = World::default();
    let first_half = format!("echo one > half; /bin/sleep {}", world.nap());
    // The step after the cut is reached whether or not omp adds an aborted answer as it reopens the file.
    let second_half = Step::bash("test -e half && echo two > other-half");
    let id = world
        .start(&["--isolate"], [Step::bash(&first_half), second_half.clone(), second_half, Step::say("Finished.")]);
    world.await_sleepers(1);
    let path = world.show(&id).cwd;
    kill_daemon(&world);

    world.cli(&["list", "--all"]).says("failed (interrupted)");
    let [found] = &discover(&world, ".")[..] else { panic!() };
    assert_eq!(
        (found.interrupted, found.active_elsewhere, &found.live_id, &found.worktree.as_ref().unwrap().path),
        (true, false, &None, &path)
    );
    let resumed = world.json(&["resume", &found.omp_session_id[..18].to_uppercase(), "--continue"]).ok().session();
    assert_eq!((&resumed.cwd, omp_id(&resumed), *resumed.id == id), (&path, &*found.omp_session_id, false));
    assert_eq!(world.wait(&resumed.id).result.as_deref(), Some("Finished."));
    assert!(world.model.calls().pop().unwrap().mentions("finish what is still undone"));
    world.cli(&["merge", &resumed.id]).ok();
    assert_eq!(world.sh("cat half other-half"), "one\ntwo");
}

#[test]
fn a_resume_keeps_the_base_the_mode_and_the_commit_and_cannot_be_doubled() {
    let world = World::default();
    let work = [Step::bash("echo a > a; git add a; git commit -qm A"), Step::say("Done.")];
    let first = world.run(&["--isolate", "--approval-mode", "yolo"], work);
    world.sh(
        "git commit -q --allow-empty -m Later; git reflog expire --expire=now --all; git worktree add -q ../linked",
    );
    let racing = [".", "../linked"].map(|cwd| world.spawn(&["resume", "--json", "--cwd", cwd, omp_id(&first)]));
    let [mut won, mut lost] = racing.map(Ran::from);
    if won.code != 0 {
        std::mem::swap(&mut won, &mut lost);
    }
    assert_eq!(code(lost, 1), "OMP_SESSION_IN_USE");
    let resumed = won.ok().session();
    assert_eq!(
        (resumed.status, resumed.approval_mode, resumed.usage.total_tokens),
        (Status::Idle, Some(ApprovalMode::Yolo), 0)
    );
    assert!(worker(&world)[2].command.contains("--approval-mode yolo"));
    assert_eq!(discover(&world, ".")[0].live_id.as_ref(), Some(&resumed.id));

    let worktree = world.json(&["close", &resumed.id]).session().worktree.unwrap();
    assert_eq!((worktree.base, worktree.kept, worktree.commits), (first.worktree.unwrap().base, Some(true), Some(1)));
}

#[test]
fn resume_with_isolate_works_on_a_copy_and_leaves_the_checkout_alone() {
    let world = World::default();
    let first = world.run(&[], [Step::say("Remember me.")]);
    let files = || world.sh(&format!("cksum $LEMON_OMP_STATE_DIR/sessions/*{}.jsonl", omp_id(&first)));
    let before = files();
    let resumed =
        world.json(&["resume", "--isolate", omp_id(&first), &script([Step::bash("touch made")])]).ok().session();
    world.wait(&resumed.id);
    assert_eq!(
        (Path::new(&resumed.cwd).join("made").exists(), world.repo.join("made").exists(), files()),
        (true, false, before)
    );
    assert!(omp_id(&resumed) != omp_id(&first) && world.model.calls().pop().unwrap().mentions("Remember me."));
}

#[test]
fn a_session_whose_worktree_is_gone_or_not_ours_gets_a_new_one_in_its_own_repository() {
    let world = World::default();
    let first = world.run(&["--isolate"], [Step::say("Untouched.")]);
    assert_eq!(discover(&world, ".")[0].worktree, None);
    world.sh("git init -q ../other; git -C ../other commit -q --allow-empty -m Other; git switch -qc elsewhere");
    let steps = script([Step::bash("cat README.md && echo theirs > README.md")]);
    let ways = [(omp_id(&first), ".", false), (&*first.id, "../other", false), (&first.id[4..12], "/", true)];
    for (reference, cwd, has_impostor) in ways {
        if has_impostor {
            std::fs::create_dir_all(&first.cwd).unwrap();
        }
        let ran = world.cli(&["resume", "--cwd", cwd, reference, &steps]).ok().says("works in a new one");
        let resumed = world.wait(ran.stdout.trim());
        let worktree = resumed.worktree.unwrap();
        assert_eq!((Path::new(&worktree.repo), worktree.into.as_deref()), (&*world.repo, Some("main")));
        assert!(worktree.path != first.cwd && !resumed.recent_tools[0].is_error);
        world.cli(&["close", &resumed.id]).ok();
    }
    assert_eq!(world.sh("git status --short; git -C ../other status --short"), "");
}

#[test]
fn a_resume_keeps_the_budget_and_the_fallback_model_unless_told_otherwise() {
    let world = World::default();
    let options = ["--max-cost", "2", "--max-turns", "9", "--fallback-model", "mock/vendor/free"];
    let first = world.run(&options, [Step::say("Done.")]);
    let refused_by_big = Step { fails: Some(Fails::OnModel("big".to_owned())), ..Step::fail(404) };
    let resumed =
        world.json(&["resume", "--cwd", "/", "--max-turns", "5", &first.id, &script([refused_by_big])]).ok().session();
    assert_eq!((&resumed.cwd, resumed.budget.max_cost), (&first.cwd, first.budget.max_cost));
    assert_eq!(resumed.budget.max_turns.unwrap().get(), 5);
    assert_eq!(world.wait(&resumed.id).model.as_deref(), Some("mock/vendor/free"));
}

#[test]
fn a_worktree_with_no_record_is_reused_and_kept() {
    let world = World::default();
    let first = world.run(&["--isolate"], [Step::write("a", "a"), Step::say("Done.")]);
    world.cli(&["stop"]).ok();
    world.forget_ledger();
    world.sh(&format!("rm {}/a", first.cwd));
    let id = world.json(&["resume", omp_id(&first)]).ok().session().id;
    let worktree = world.json(&["close", &id]).session().worktree.unwrap();
    assert_eq!((worktree.path, worktree.base, worktree.kept), (first.cwd, None, Some(true)));
}

#[test]
fn both_histories_are_found_by_any_spelling_of_the_path_and_go_on_in_place() {
    let world = World::default().with("LEMON_OMP_SESSION_DIR", "omp");
    world.sh("mkdir -p '../my app.v2/café'; ln -s '../my app.v2/café' link");
    let theirs = world.cli(&["run", "--json", "--cwd", "link", "In omp's own folder"]).ok().session();
    assert!(!world.state.join("sessions").exists());
    world.cli(&["stop"]).ok();
    let world = world.with("LEMON_OMP_SESSION_DIR", "");
    world.cli(&["run", "--cwd", "link", "In ours"]).ok();

    let files =
        || world.sh("find ~/.omp/agent/sessions $LEMON_OMP_STATE_DIR/sessions -type f -printf '%p %s %T@\\n' | sort");
    let before = files();
    for spelling in ["link", "link/", "../my app.v2/./café/../café"] {
        let found = discover(&world, spelling);
        let summary: Vec<_> = found
            .iter()
            .map(|session| (session.source, session.title.as_deref().unwrap(), session.last_status))
            .collect();
        assert_eq!(
            summary,
            [
                (Source::Lemon, "In ours", LastStatus::Completed),
                (Source::Omp, "In omp's own folder", LastStatus::Completed)
            ]
        );
    }
    assert_eq!((discover(&world, "."), files()), (vec![], before.clone()));
    assert_eq!(
        world.sh("grep -h '^{\"type\":\"title\"' $LEMON_OMP_STATE_DIR/sessions/*.jsonl | grep -c 'In ours'"),
        "1"
    );

    world.cli(&["resume", omp_id(&theirs)]).exits(1).says("belongs to another folder");
    let resumed = world.json(&["resume", "--cwd", "link", omp_id(&theirs), "More"]).ok().session();
    assert_paid_for(&world.wait(&resumed.id), 1);
    assert_eq!((files().lines().count(), discover(&world, "link")[0].source), (before.lines().count(), Source::Omp));
}

#[test]
fn history_that_omps_variables_have_moved_is_found() {
    let moves = [
        ("PI_CODING_AGENT_DIR", "ROOT/agent", "agent/sessions/x"),
        ("PI_CONFIG_DIR", ".other", "home/.other/agent/sessions/x"),
        ("OMP_PROFILE", "work", "home/.omp/profiles/work/agent/sessions/x"),
        ("XDG_DATA_HOME", "ROOT/data", "data/omp/sessions/x"),
        ("PI_CODING_AGENT_SESSION_DIR", "ROOT/flat", "flat"),
    ];
    for (variable, value, folder) in moves {
        let world = World::default();
        stored(&world, &world.root().join(folder), "abcd", &world.repo);
        let value = value.replace("ROOT", world.root().to_str().unwrap());
        assert_eq!(discover(&world.with(variable, value), ".").len(), 1, "{variable}");
    }
}

#[test]
fn prefixes_pages_hints_and_damaged_files() {
    let world = World::default();
    let folder = world.state.join("sessions");
    for id in ["abcd", "abcd-1", "abcd-2"] {
        stored(&world, &folder, id, &world.repo);
    }
    stored(&world, &folder.join("a-subagent"), "child", &world.repo);
    world.write(folder.join("2026_broken-1.jsonl"), "{\"type\":\"title\",\"title\":\"\"}\n{\"type\":\"sess");
    world.write(folder.join("2026_empty.jsonl"), "");
    world.sh("cd $LEMON_OMP_STATE_DIR/sessions; mkfifo pipe.jsonl; touch -d '1 hour ago' *-1.jsonl; printf '{\"type\":\"mess' | tee -a *_abcd-2.jsonl");

    let page = world.json(&["discover", "--limit", "2"]).json();
    assert_eq!(
        (page["sessions"].as_array().unwrap().len(), &page["next"], page["damaged"].as_array().unwrap().len()),
        (2, &json!(2), 2)
    );
    assert_eq!(
        [&page["sessions"][0]["activeElsewhere"], &page["sessions"][0]["title"]],
        [&json!(true), &json!("An old question")]
    );
    let rest = world.json(&["discover", "--offset", "2"]).json();
    assert_eq!(
        [&rest["sessions"][0]["ompSessionId"], &rest["sessions"][0]["activeElsewhere"]],
        [&json!("abcd-1"), &json!(false)]
    );

    assert_eq!(code(world.json(&["resume", "abcd-"]).says("ambiguous"), 1), "OMP_INVALID_PARAMS");
    assert_eq!(code(world.json(&["resume", "ffff"]), 1), "OMP_SESSION_NOT_FOUND");
    world.cli(&["resume", "broken"]).exits(1).says("2026_broken-1.jsonl is damaged");
    assert_eq!(world.json(&["list", "--all"]).json()["sessions"], json!([]));
    for id in ["ABCD", "abcd-2"] {
        let resumed = world.json(&["resume", id]).ok().session();
        assert_eq!((omp_id(&resumed), resumed.notices[0].contains("another omp")), (&*id.to_lowercase(), true));
    }
}
