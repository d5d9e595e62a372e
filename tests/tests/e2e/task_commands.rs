//! The commands on tasks, as a person types them.

use crate::prelude::*;

#[test]
fn a_markdown_backlog_is_added_reviewed_landed_and_cleared_away() {
    let world = World::default();
    world.model.assign("Write the good file", [Step::write("good.txt", "good\n"), Step::say("It is written.")]);
    world.model.assign("Write the bad file", [Step::write("bad.txt", "bad\n"), Step::say("All is well.")]);
    let backlog = "# Tonight\n\n- [x] Old work\n- [ ] Write the good file\n  name: good\n\
        - [ ] Write the bad file\n  - name: bad\n  - check: `seq 100; test ! -e bad.txt`\n\
        - [ ] Build on it\n  name: next\n  after: bad\n- [ ] And on that\n  name: last\n  after: next\n";
    world.write("../todo.md", backlog.replace("after: next", "after: nxt"));
    let add = ["add", "--tasks", "../todo.md", "--check", "test -e good.txt", "--repairs", "0"];
    world.cli(&add).exits(1).says("todo.md, line 12").says("nxt");
    world.write("../todo.md", backlog);
    let added = world.cli(&add).ok().says("3 tasks, to be checked with: test -e good.txt");
    assert_eq!(added.stdout.lines().filter(|line| line.starts_with("omp_")).count(), 4);

    world.cli(&["wait", "good"]).ok().says("lemon-omp land good");
    world.cli(&["wait", "good", "bad", "next"]).exits(1).says("for bad, which has failed");
    world.cli(&["review"]).ok().says("> All is well.").says("lemon-omp retry bad").says("lemon-omp land --ready");
    let shown = world.cli(&["show", "bad"]).ok().says("it fails the check").says("lemon-omp show --check bad");
    assert!(shown.stdout.contains(" 100\n") && !shown.stdout.contains(" 50\n"), "{shown:?}");
    assert_eq!(world.cli(&["show", "--check", "bad"]).ok().stdout.lines().count(), 100);
    world.cli(&["diff", "--stat", "good", "bad", "next"]).exits(1).says("good.txt").says("bad.txt").says("not begun");
    assert_eq!(world.json(&["cost", "good"]).ok().json()["calls"], 2);

    world.cli(&["land", "good", "bad"]).exits(1).says("task bad is not ready");
    let landed = world.cli(&["land", "--ready"]).ok();
    landed.says(&format!("as {}", world.sh("git rev-parse --short=12 HEAD")));
    world.cli(&["land", "--ready"]).ok().says("no task is ready");

    let closed = world.json(&["close", "nothing", "last"]).exits(1).json()["results"].take();
    assert_eq!(closed[0]["error"]["code"], "NOT_FOUND");
    assert_eq!(closed[1]["session"]["status"], "closed");
    world.cli(&["discard", "bad", "next"]).exits(1).says("bad.txt").says("nothing was removed");
    world.cli(&["discard", "bad", "bad", "next", "--yes"]).ok().says("dropped next");
    assert_eq!(world.json(&["review"]).ok().json(), json!({"tasks": []}));
}

#[test]
fn a_file_in_json_has_the_keys_of_a_task_and_the_flags_are_their_defaults() {
    let world = World::default().with("LEMON_OMP_BIN", built("examples/stand-in"));
    let add = |tasks: Value| {
        world.cli_with_input(&["add", "--json", "--tasks", "-", "--repairs", "5"], tasks.to_string().as_bytes())
    };
    add(json!([{"prompt": "hold", "isolate": false}])).exits(2).says("always isolated");
    add(json!([{"prompt": "hold", "chek": "true"}])).exits(2).says("chek");
    let tasks = json!({"isolate": true, "tasks": [
        {"prompt": "Hello", "name": "one", "repairs": 1},
        {"prompt": "Hello", "name": "two", "after": "one", "check": "true"},
        {"prompt": "Hello", "after": ["one", "two"]},
    ]});
    let tasks = add(tasks).ok().json()["tasks"].take();
    assert_eq!([&tasks[0]["maxRepairs"], &tasks[1]["maxRepairs"]], [1, 5]);
    assert_eq!((&tasks[1]["after"], &tasks[1]["checkCommand"]), (&json!([tasks[0]["id"]]), &json!("true")));
    assert_eq!(tasks[2]["after"], json!([tasks[0]["id"], tasks[1]["id"]]));

    world.cli(&["wait", "one"]).exits(1).says("it changed nothing");
    world.cli(&["discard", "one", "--yes"]).ok().says("dropped one");
    world.cli(&["add", "--name", "slow", "hold"]).ok().says("unchecked");
    eventually("it is listed by its name", || world.cli(&["list"]).stdout.contains("slow: hold").then_some(()));
    world.cli(&["pause"]).ok();
    assert!(world.cli(&["review"]).ok().stdout.starts_with("held: "));
}
