//! Reviewing and landing tasks in the terminal panel.

use crate::prelude::*;

const ANSWER: &str = "## Summary\n\nThe **guard** is gone.\n\n| file | lines |\n|---|--:|\n| schema.sql | 2 |\n\n\
                      ```\nid    int\nname  text\n```";

#[test]
#[ignore = "needs tmux"]
fn a_nights_board_becomes_landed_work_with_a_comment_and_a_repair_on_the_way() {
    let world = World::default().with_stand_in();
    world.write("schema.sql", "-- drop guard\ncreate table users (id int);\n");
    world.sh("git add . && git commit -qm Schema");
    let edit = "echo 'create table people (id int);' > schema.sql; echo '<p>hi</p>' > 'ü x.html'; seq 1 900";
    let prompt = world.model.assign("Rename the table", [Step::bash(edit), Step::say(ANSWER)]);
    // The check of `docs` holds the merge queue until the test lets it go.
    let gate = "while [ -e $OMP_SHARED/hold ]; do sleep 0.05; done";
    let mut docs = world.shell_task("docs", "echo docs > docs.txt");
    docs["check"] = json!(gate);
    let check = "echo looking at the schema; ! grep -q TODO schema.sql";
    world.add_tasks([
        json!({"cwd": world.repo, "name": "schema", "prompt": prompt, "check": check}),
        docs,
        world.shell_task("idle", "true"),
        world.shell_task("extra", "echo extra > extra.txt"),
    ]);
    world.settle(&["schema", "docs", "idle", "extra"]);

    let tmux = Tmux::open(&world, "");
    tmux.see("Needs you 1").see("To review 3").see_line(&["schema", "ready", "passed", "+2 -2", "$0.0"]);
    tmux.press("g").see("idle · sh true").see("changed nothing").press("X").see("Discard idle?").press("y");
    tmux.see("discarded idle").see("dropped").press("g").see("schema · Rename the table");
    tmux.see("schema.sql │     2").see("name  text").see("The guard is gone.").see("sandbox ");
    tmux.press("Home").see("> Rename the table").see("▸ bash").press("o").see("▾ bash").see("903 lines");
    tmux.press("o").see("▸ bash").press("2").see("looking at the schema");

    tmux.press("D").see("ü x.html  +1 -0").see("1 --- drop guard");
    let painted = tmux.run(&["capture-pane", "-p", "-e"]);
    let removed = painted.lines().find(|line| line.contains("drop")).unwrap();
    assert!(removed.contains("[31m") || removed.contains("38;5;1m"), "{removed:?}");
    // The reply breaks the check, and the repair mends it.
    let comment =
        world.model.assign("Keep this guard", [Step::bash("echo '-- TODO' >> schema.sql"), Step::say("Noted.")]);
    world
        .model
        .assign("looking at the schema", [Step::bash("sed -i 's/TODO/drop guard/' schema.sql"), Step::say("Mended.")]);
    tmux.press("Right Down Down i").see("Comment on removed line 1 of schema.sql").write(comment).press("Enter");
    tmux.see("┃ Keep this guard").see("not sent yet: 1 comment").press("s").see("with 1 comment").press("Enter");
    tmux.see("sent as a prompt").miss("not sent yet").press("1").see("Mended.").see_line(&["ready", "check passed"]);
    assert!(world.model.last_call().mentions("schema.sql, removed line 1:"));
    assert_eq!(world.task("schema").repairs, 1);

    tmux.see("its work has changed since you read the diff").press("Enter L").see("has changed since it was reviewed");
    tmux.press("D").see("2 files, +2 -1").press("L").see("Land schema?").press("y").see("merge queue: 1 of 1 landed");
    assert_eq!(world.read("schema.sql"), "create table people (id int);\n-- drop guard\n");

    world.write(world.shared.join("hold"), "");
    tmux.press("Enter Home Space").see("1 marked").press("*").see("2 marked").press("L").see("Land 2 tasks?");
    tmux.see("docs for main").press("y").see("merge queue: 0 of 2 landed").see("docs, extra: landing");
    std::fs::remove_file(world.shared.join("hold")).unwrap();
    tmux.see("merge queue: 2 of 2 landed").see("Done 4");
    assert_eq!(world.sh("cat docs.txt extra.txt"), "docs\nextra");
}

#[test]
#[ignore = "needs tmux"]
fn a_held_queue_says_why_takes_a_task_from_the_form_and_no_key_hits_a_row_that_has_moved() {
    let world = World::default().with_stand_in();
    world.sh("git clone -q . ../other");
    world.cli(&["pause"]).ok();
    let mut elsewhere = world.shell_task("elsewhere", "touch elsewhere");
    elsewhere["cwd"] = json!(world.root().join("other"));
    world.add_tasks([world.shell_task("first", "touch first"), world.shell_task("second", "touch second"), elsewhere]);
    let tmux = Tmux::open(&world, "");
    tmux.see("held: the queue is paused").see("Waiting 3").press("F").see("2 hidden").see_line(&["›", "elsewhere"]);
    tmux.press("Escape").miss("hidden");

    tmux.press("N")
        .write("sh touch third")
        .press("C-t")
        .see("New task in")
        .press("Tab")
        .write("no name")
        .press("Enter");
    tmux.see("invalid value 'no name'").press("C-w C-w").write("third").press("Tab").write("test -e second");
    tmux.press("Tab Tab").write("second").press("Tab Tab").write("stand/in").press("Enter");
    tmux.see("added third, to be checked with: test -e second").select("third").press("Enter");
    tmux.see("> sh touch third").see("stand/in").press("Enter");

    tmux.select("second").press("c").see("Cancel second?");
    world.cli(&["cancel", "first"]).ok();
    tmux.see("Done 1").see_line(&["›", "second"]);
    world.cli(&["unpause"]).ok();
    tmux.see("To review 3").miss("held:").press("y").see("nothing was done: second has changed meanwhile");
    tmux.press("x").see("Drop second?").press("y").see("dropped second").see("Done 2");
    tmux.press("T").see("Retry second?").press("y").see("To review 3").press("C").see("Check second again?").press("y");
    tmux.see("checking second again").see_line(&["second", "ready"]);

    world.sh("git clone -q --bare . ../origin.git; git remote add origin ../origin.git; git fetch -q origin");
    world.settles_as("second", TaskState::Ready, "");
    tmux.press("r").see("refreshed").press("P").see("Publish second?").press("y").see("pushed lemon/second to origin");
}

#[test]
#[ignore = "needs tmux"]
fn a_diff_of_20_000_lines_has_its_files_listed_folded_and_coloured() {
    let world = World::default().with_stand_in();
    let command = "for file in a b; do seq -f 'let number = %g;' 10000 > $file.rs; done";
    world.add_tasks([world.shell_task("big", command)]);
    world.settle(&["big"]);
    let tmux = Tmux::open(&world, "");
    tmux.press("D").see("2 files, +20000 -0").see("  b.rs  +10000 -0");
    eventually("a keyword has its colour", || {
        let painted = tmux.run(&["capture-pane", "-p", "-e"]);
        (painted.contains("[35m") || painted.contains("38;5;5m")).then_some(())
    });
    tmux.press("End").see("10000 +let number = 10000;").see("file 2 of 2: b.rs");
    tmux.press("O").see("▸ a.rs").see("›▸ b.rs").press("Left o").see("▾ a.rs").see("1 +let number = 1;");
    tmux.resize(20, 6).press("1 2 3 4 ? q + Escape").resize(80, 24).see("4 Details");
}
