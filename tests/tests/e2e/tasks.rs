//! A task keeps one id through its checks, repairs, replies and retries.

use lemon_omp_protocol::api::CheckVerdict;

use crate::prelude::*;

fn real_task(world: &World, name: &str, steps: impl IntoIterator<Item = Step>) -> Value {
    let prompt = format!("Do the work named {name}");
    json!({"cwd": world.repo, "name": name, "prompt": world.model.assign(&prompt, steps)})
}

fn with(mut task: Value, key: &str, value: impl Into<Value>) -> Value {
    task[key] = value.into();
    task
}

fn refusal(world: &World, method: &str, params: Value) -> String {
    let answer = world.wire().ask(method, params);
    answer["error"]["message"].as_str().unwrap_or_else(|| panic!("it was not refused: {answer}")).to_owned()
}

#[test]
fn a_repair_and_a_reply_go_on_in_the_same_conversation_and_are_paid_under_one_id() {
    let world = World::default();
    world.write(".env", "a secret");
    let steps = [
        Step::bash("echo wrong > answer; mkdir build; echo right > build/answer"),
        Step::say("First try."),
        Step::bash("echo right > answer"),
        Step::say("Mended."),
        Step::bash("echo more > other"),
        Step::say("Added more."),
    ];
    // The ignored file would let it pass, if the check saw the worker's folder.
    let check = "cat build/answer answer | grep -q right || { echo 'expected right, see @.env'; exit 3; }";
    let id = world.add_tasks([with(real_task(&world, "sum", steps), "check", check)]).remove(0).id;
    let task = world.settles_as("sum", TaskState::Ready, "after 1 repair");
    assert_eq!((task.check, task.answer.as_deref()), (CheckVerdict::Passed, Some("Mended.")));
    let repair = world.model.last_call();
    assert!(repair.mentions("First try.") && repair.mentions("exit status 3") && repair.mentions("    expected right"));
    assert!(!repair.mentions("a secret"));

    world.wire().call("omp.tasks.send", json!({"id": "sum", "message": "Add more"}));
    let session = world.wait("sum");
    assert_eq!(session.id, id);
    assert_paid_for(&session, 6);
    let task = world.task("sum");
    assert_eq!((task.state, task.diff.unwrap().files, task.usage), (TaskState::Ready, 2, session.usage));
    world.cli(&["log", "sum"]).ok().says("First try.").says("The check failed").says("Added more.");
    assert_eq!(world.json(&["cost", "--by", "session"]).json()["rows"][0]["calls"], 6);

    world.land_ready();
    assert!(world.settles_as("sum", TaskState::Landed, "").worktree_kept);
    assert_eq!(
        world.sh("git log -1 --format='%an|%s|%b'"),
        format!("Test|sum: Do the work named sum|First try.\n\nAdded more.\n\nTask: {id}")
    );
    world.cli(&["prune", "--yes"]).ok().says("build/");
    assert_eq!(world.sh("git worktree list | wc -l; git branch | wc -l"), "1\n1");
}

#[test]
fn after_a_crash_a_task_is_interrupted_and_a_retry_continues_it() {
    let world = World::default();
    let steps = [Step::bash("echo one >> steps"), Step::say("Thinking").gated("crash"), Step::say("Done.")];
    world.add_tasks([real_task(&world, "cut", steps)]);
    world.model.reach("crash");
    kill_daemon(&world);
    let task = world.settles_as("cut", TaskState::Failed, "interrupted");
    assert_eq!(task.diff.unwrap().files, 1);
    world.model.open("crash");
    world.wire().call("omp.tasks.retry", json!({"failed": true}));
    assert_eq!(world.settles_as("cut", TaskState::Ready, "").check, CheckVerdict::Unchecked);
    assert!(world.model.last_call().mentions("Your last turn was cut off"));
    world.cli(&["diff", "--stat", "cut"]).ok().says("+1  -0  steps");
}

#[test]
fn repairs_stay_inside_the_budget_and_a_retry_brings_a_new_one() {
    let world = World::default();
    let steps = [Step::bash("touch a"), Step::say("Done."), Step::bash("touch b"), Step::say("Done now.")];
    let task = with(real_task(&world, "poor", steps), "budget", json!({"maxCost": 2.5 * DOLLARS_PER_CALL}));
    world.add_tasks([with(task, "check", "test -e b")]);
    world.settles_as("poor", TaskState::Failed, "cost limit");
    assert_eq!(world.model.calls().len(), 3);
    assert!(refusal(&world, "omp.tasks.send", json!({"id": "poor", "message": "Go on"})).contains("spent its budget"));
    world.wire().call("omp.tasks.retry", json!({"ids": ["poor"]}));
    assert_eq!(world.settles_as("poor", TaskState::Ready, "").check, CheckVerdict::Passed);
}

#[test]
fn a_retry_begins_on_the_target_as_it_is_now_and_keeps_the_first_attempt_on_a_branch() {
    let world = World::default().with_stand_in();
    let task = world.shell_task(
        "again",
        "ls > seen; test -e fixed || { git add seen; git commit -qm First; touch loose key; echo key >> .gitignore; }",
    );
    world.add_tasks([with(with(task, "check", "test -e fixed"), "repairs", 0)]);
    world.settles_as("again", TaskState::Failed, "it fails the check (exit status 1)");
    assert!(refusal(&world, "omp.tasks.land", json!({"ids": ["again"]})).contains("is not ready"));
    world.sh("touch fixed; git add fixed; git commit -qm Fix");

    world.wire().call("omp.tasks.retry", json!({"ids": ["again"]}));
    assert_eq!(world.settles_as("again", TaskState::Ready, "").diff.unwrap().files, 1);
    let attempt = world.sh("git branch --list '*-attempt-*' --format='%(refname)'");
    assert_eq!(
        world.sh(&format!("git ls-tree --name-only {attempt} loose; git log -1 --format=%s {attempt}~")),
        "loose\nFirst"
    );
    world.land_ready();
    world.settles_as("again", TaskState::Landed, "");
    assert_eq!(world.read("seen"), "README.md\nfixed\nkey\nseen\n");
    assert!(!world.repo.join("key").exists());
}

#[test]
fn a_check_has_a_time_limit_keeps_its_output_and_leaves_nothing_behind() {
    let world = World::default().with_stand_in();
    let check = format!("echo began; setsid /bin/sleep {0} & /bin/sleep {0}", world.nap());
    world.set_project(&format!("check = '{check}'\ncheck_timeout = '1s'\nrepairs = 0\n"));
    world.add_tasks([world.shell_task("slow", "touch a")]);
    world.settles_as("slow", TaskState::Failed, "longer than 1s");
    assert_eq!(world.wire().call("omp.tasks.get", json!({"id": "slow"}))["checkOutput"], "began");
    assert!(world.sleepers().is_empty());
    assert_eq!(world.sh("git worktree list | wc -l"), "2");
}

#[test]
fn closing_a_task_stops_its_check_and_keeps_its_work() {
    let world = World::default().with_stand_in();
    world.add_tasks([with(world.shell_task("slow", "touch a"), "check", format!("/bin/sleep {}", world.nap()))]);
    world.await_sleepers(1);
    world.cli(&["close", "slow"]).ok();
    eventually("the check and its worktree are gone", || (world.sh("git worktree list | wc -l") == "2").then_some(()));
    assert!(world.sleepers().is_empty());
    assert_eq!(world.settles_as("slow", TaskState::Dropped, "closed").check, CheckVerdict::Unchecked);
    world.cli(&["diff", "--stat", "slow"]).ok().says("1 file");
}

#[test]
fn a_task_starts_only_after_all_that_it_names_and_lands_only_after_them() {
    let world = World::default().with_stand_in();
    let after = |task, names: &[&str]| with(task, "after", names);
    world.add_tasks([
        after(world.shell_task("last", "cat one two > both; echo changed > one"), &["second", "first"]),
        world.shell_task("first", "echo 1 > one"),
        world.shell_task("second", "test -e $OMP_SHARED/allowed && echo 2 > two"),
    ]);
    world.settles_as("second", TaskState::Failed, "it changed nothing");
    world.settles_as("last", TaskState::Waiting, "for second, which has failed");
    assert_eq!(world.wire().call("omp.sessions.log", json!({"id": "last", "follow": true}))["more"], false);
    world.cli(&["show", "last"]).ok().says("second");

    world.write(world.shared.join("allowed"), "");
    world.wire().call("omp.tasks.retry", json!({"failed": true}));
    assert_eq!(world.settles_as("last", TaskState::Ready, "").diff.unwrap().files, 2);
    world.sh(&format!("echo >> {}/README.md", world.show("second").cwd));
    world.cli(&["retry", "--only-check", "second"]).ok();
    world.settles_as("second", TaskState::Ready, "");
    world.settles_as("last", TaskState::Ready, "second has changed since");
    assert!(refusal(&world, "omp.tasks.land", json!({"ids": ["last", "first"]})).contains("comes after second"));
    world.cli(&["merge", "last"]).exits(1).says("which has not landed");
    world.land_ready();
    assert!(world.settle(&["first", "second", "last"]).iter().all(|task| task.state == TaskState::Landed));
    assert_eq!(
        world.sh("cat both one; git log --format=%s | cut -d: -f1"),
        "1\n2\nchanged\nlast\nsecond\nfirst\nStart"
    );

    world.cli(&["diff", "last"]).exits(1).says("it has landed");
    world.cli(&["add", "README.md"]).exits(2).says("--tasks");

    let cycle = [after(world.shell_task("hen", "true"), &["egg"]), after(world.shell_task("egg", "true"), &["hen"])];
    assert!(refusal(&world, "omp.tasks.add", json!({"tasks": cycle})).contains("hen after egg after hen"));
    assert_eq!(world.review().len(), 3);
}

#[test]
fn a_name_is_one_unfinished_tasks_and_a_check_is_not_for_a_caller_with_a_floor() {
    let mut world = World::default().with_stand_in();
    let address = world.listen();
    let first = world.add_tasks([world.shell_task("same", "touch a")]).remove(0);
    let again = json!({"tasks": [world.shell_task("same", "touch b")]});
    assert!(refusal(&world, "omp.tasks.add", again).contains("is named same already"));
    world.cli(&["close", "same"]).ok();
    let second = world.add_tasks([world.shell_task("same", "touch b")]).remove(0);
    assert_ne!(first.id, second.id);
    assert_eq!(world.settles_as("same", TaskState::Ready, "").id, second.id);

    let token = world.token("bot", &["--owner", "bot", "--min-approval-mode", "write"]);
    let mut bot = Wire::open_websocket(&address).connect(json!({"auth": {"token": token}}));
    let checked = with(world.shell_task("mine", "touch c"), "check", "true");
    assert!(
        bot.ask("omp.tasks.add", json!({"tasks": [checked]}))["error"]["message"].as_str().unwrap().contains("floor")
    );
    assert_eq!(bot.call("omp.tasks.review", json!({"all": true}))["tasks"], json!([]));
    assert_eq!(bot.call("omp.tasks.land", json!({"ready": true}))["tasks"], json!([]));
    assert_eq!(bot.ask("omp.tasks.land", json!({"ids": ["same"]}))["error"]["code"], "NOT_FOUND");
}

#[test]
fn the_kept_worktrees_of_plain_sessions_are_reviewed_and_landed_as_tasks() {
    let world = World::default().with_stand_in();
    let run = |prompt| world.json(&["run", "--isolate", "--model", "stand/in", prompt]).ok().session().id;
    let (waiting, merged) = (run("sh touch a"), run("sh touch b"));
    world.cli(&["merge", &merged]).ok();
    let states: Vec<_> =
        world.review().into_iter().map(|task| (task.id, task.state, task.check, task.merges)).collect();
    let unchecked = CheckVerdict::Unchecked;
    assert_eq!(
        states,
        [(waiting.clone(), TaskState::Ready, unchecked, Some(true)), (merged, TaskState::Landed, unchecked, None)]
    );
    world.land_ready();
    world.settles_as(&waiting, TaskState::Landed, "");
    assert_eq!(world.sh("git log -1 --format=%s; ls a"), "sh touch a\na");
}

#[test]
fn a_task_that_is_closed_in_its_turn_keeps_its_cost() {
    let world = World::default();
    world.add_tasks([real_task(&world, "cut", [Step::bash("touch a"), Step::say("Thinking").gated("close")])]);
    world.model.reach("close");
    world.cli(&["close", "cut"]).ok();
    // The call that was cut off adds an estimate.
    let reported = |task: Task| task.usage.total_tokens - task.usage.estimated_tokens;
    eventually("its cost is told", || (reported(world.task("cut")) == TOKENS_PER_CALL).then_some(()));
}

#[test]
fn a_set_up_that_fails_without_the_work_too_costs_no_repair_and_a_retry_only_checks() {
    let world = World::default().with_stand_in().with_sandbox(SandboxLevel::Off);
    world.set_project("setup = 'test ! -e $OMP_SHARED/offline'\ncheck = 'true'\n");
    world.add_tasks([world.shell_task("a", "touch a $OMP_SHARED/offline")]);
    world.settles_as("a", TaskState::Failed, "could not be checked");
    world.sh("rm $OMP_SHARED/offline");
    world.wire().call("omp.tasks.retry", json!({"failed": true}));
    assert_eq!(world.settles_as("a", TaskState::Ready, "").usage.total_tokens, TOKENS_PER_CALL);
}
