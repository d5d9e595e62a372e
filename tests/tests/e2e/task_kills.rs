//! The daemon is killed at one step of checking or landing after another. A step is a run of git or of the check.
//!
//! `KILL_STRIDE` says how many steps lie between two that are tried, and `tests/fault-run` tries them all.

use super::merge_queue::assert_every_tip_was_checked;
use crate::prelude::*;

const NAMES: [&str; 3] = ["first", "second", "clash"];

/// Counts a step, and kills the daemon at the chosen one. Only this world's daemon has its id in that file.
const STEP: &str = r#"[ -e "$HOME/fuse" ] || exit 0
echo >> "$HOME/steps"
[ "$(wc -l < "$HOME/steps")" -ge "$(cat "$HOME/fuse")" ] && rm "$HOME/fuse" 2>/dev/null && kill -9 "$(cat "$HOME/daemon")"
exit 0"#;

fn world() -> World {
    let world = World::default().with_stand_in();
    let git = world.sh("command -v git");
    world.write_script(world.home.join("bin/step"), STEP);
    // Only the daemon's git has this option.
    let wrapper = format!("case \"$*\" in *--no-optional-locks*) step 2>/dev/null;; esac\nexec {git} \"$@\"");
    world.write_script(world.home.join("bin/git"), &wrapper);
    let path = format!("{}/bin:{}", world.home.display(), world.environment["PATH"]);
    let world = world.with("PATH", path);
    world.set_project(
        "repairs = 0\ncheck = 'step; test ! -e first -o ! -e clash && git rev-parse HEAD >> $HOME/checked'\n",
    );
    world
}

fn light_fuse(world: &World, steps: u64) {
    world.write(world.home.join("daemon"), world.daemon().pid.to_string());
    world.write(world.home.join("fuse"), steps.to_string());
}

/// Any command starts the next daemon. One that the kill cuts off is simply given again.
fn until_at_rest(world: &World) -> Vec<Task> {
    eventually("the tasks are at rest", || {
        let review = world.cli(&["call", "omp.tasks.review", r#"{"all": true}"#]);
        let tasks: Vec<Task> =
            serde_json::from_value((review.code == 0).then(|| review.json())?["tasks"].take()).unwrap();
        tasks.iter().all(|task| task.needs_person || task.state.is_over()).then_some(tasks)
    })
}

/// Returns whether the daemon was killed.
fn has_blown(world: &World) -> bool {
    std::fs::remove_file(world.home.join("fuse")).is_err()
}

fn add(world: &World, names: &[&str]) {
    let tasks =
        names.iter().map(|name| world.shell_task(name, &format!("echo {name} >> {name}; echo $$ >> $HOME/turns")));
    world.add_tasks(tasks);
}

/// Tries steps until there are no more.
fn at_each_step(run: impl Fn(u64) -> bool) {
    let stride = std::env::var("KILL_STRIDE").map_or(37, |stride| stride.parse().unwrap());
    let seed: u64 = std::env::var("SEED").map_or(7, |seed| seed.parse().unwrap());
    let steps = (1 + seed % stride..).step_by(stride as usize);
    let kills = steps.inspect(|step| println!("a kill at step {step}")).take_while(|step| run(*step)).count();
    println!("{kills} kills");
    assert!(kills > 0);
}

#[test]
fn a_kill_at_any_step_of_a_check_loses_no_work_and_repeats_no_turn() {
    at_each_step(|step| {
        let world = world();
        // The fuse is lit by the worker, as its last deed.
        let command = format!("echo work >> first; echo $$ >> $HOME/turns; echo {step} > $HOME/fuse");
        world.write(world.home.join("daemon"), world.daemon().pid.to_string());
        world.add_tasks([world.shell_task("first", &command)]);
        let task = until_at_rest(&world).remove(0);
        let was_killed = has_blown(&world);
        // A kill before the end of its turn is stored leaves it interrupted.
        let is_interrupted = task.reason.as_deref().is_some_and(|reason| reason.contains("interrupted"));
        assert!(is_interrupted || (task.state == TaskState::Ready && task.check.as_str() == "passed"), "{task:#?}");
        assert_eq!(world.sh("wc -l < $HOME/turns; git worktree list | wc -l"), "1\n2");
        world.cli(&["diff", "first"]).ok().says("+work");
        was_killed
    });
}

#[test]
fn a_kill_at_any_step_of_a_landing_lands_nothing_twice_or_unchecked_and_loses_nothing() {
    at_each_step(|step| {
        let world = world();
        add(&world, &NAMES);
        world.settle(&NAMES);
        world.sh("rm $HOME/checked");
        light_fuse(&world, step);
        world.land_ready();
        let tasks = until_at_rest(&world);
        let was_killed = has_blown(&world);

        let state_of = |name| tasks.iter().find(|task| task.label() == name).unwrap().state;
        assert_eq!(NAMES.map(state_of), [TaskState::Landed, TaskState::Landed, TaskState::Failed], "{tasks:#?}");
        assert_eq!(world.sh("git log --format=%s | cut -d: -f1 | xargs"), "second first Settings Start");
        assert_eq!(world.sh("cat first second; git status --short; wc -l < $HOME/turns"), "first\nsecond\n3");
        assert_every_tip_was_checked(&world);
        world.cli(&["diff", "clash"]).ok().says("+clash");
        assert_eq!(world.sh("git worktree list | grep -c merge- || true"), "0");
        was_killed
    });
}
