//! The daemon is killed at one step of checking or landing after another. A step is a run of git or of the check.
//!
//! `KILL_STRIDE` says how many steps lie between two that are tried, and `tests/fault-run` tries them all.

use super::merge_queue::assert_every_tip_was_checked;
use crate::prelude::*;

const NAMES: [&str; 3] = ["first", "second", "clash"];

/// Counts a step. At the chosen one it waits while the test kills the daemon, which a confined check cannot reach.
const STEP: &str = r#"cd "$OMP_SHARED"
[ -e fuse ] || exit 0
echo >> steps
[ "$(wc -l < steps)" -ge "$(cat fuse)" ] && mv fuse blown 2>/dev/null || exit 0
while [ -e blown ]; do sleep 0.01; done"#;

fn world() -> World {
    let world = World::default().with_stand_in();
    let git = world.sh("command -v git");
    world.write_script(world.shared.join("bin/step"), STEP);
    // Only the daemon's git has this option.
    let wrapper = format!("case \"$*\" in *--no-optional-locks*) step 2>/dev/null;; esac\nexec {git} \"$@\"");
    world.write_script(world.shared.join("bin/git"), &wrapper);
    let path = format!("{}/bin:{}", world.shared.display(), world.environment["PATH"]);
    let world = world.with("PATH", path);
    world.set_project(
        "repairs = 0\ncheck = 'step; test ! -e first -o ! -e clash && git rev-parse HEAD >> $OMP_SHARED/checked'\n",
    );
    world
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

/// Kills the daemon if the fuse blows before the tasks are at rest. Returns them, and whether it did.
fn with_kill(world: &World, begin: impl FnOnce() + Send) -> (Vec<Task>, bool) {
    let daemon = world.daemon();
    let blown = world.shared.join("blown");
    std::thread::scope(|threads| {
        let work = threads.spawn(|| {
            begin();
            until_at_rest(world)
        });
        let is_killed = eventually("the fuse blows, or all is done", || match blown.exists() {
            true => Some(true),
            false => work.is_finished().then_some(false),
        });
        if is_killed {
            daemon.signal(Signal::SIGKILL);
        }
        world.sh("cd $OMP_SHARED; rm -f fuse blown");
        (work.join().unwrap(), is_killed)
    })
}

fn add(world: &World, names: &[&str]) {
    let tasks = names
        .iter()
        .map(|name| world.shell_task(name, &format!("echo {name} >> {name}; echo $$ >> $OMP_SHARED/turns")));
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
        let command = format!("echo work >> first; echo $$ >> $OMP_SHARED/turns; echo {step} > $OMP_SHARED/fuse");
        let (mut tasks, was_killed) = with_kill(&world, || _ = world.add_tasks([world.shell_task("first", &command)]));
        let task = tasks.remove(0);
        // A kill before the end of its turn is stored leaves it interrupted.
        let is_interrupted = task.reason.as_deref().is_some_and(|reason| reason.contains("interrupted"));
        assert!(is_interrupted || (task.state == TaskState::Ready && task.check.as_str() == "passed"), "{task:#?}");
        assert_eq!(world.sh("wc -l < $OMP_SHARED/turns; git worktree list | wc -l"), "1\n2");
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
        world.sh("rm $OMP_SHARED/checked");
        let (tasks, was_killed) = with_kill(&world, || {
            world.write(world.shared.join("fuse"), step.to_string());
            world.land_ready();
        });

        let state_of = |name| tasks.iter().find(|task| task.label() == name).unwrap().state;
        assert_eq!(NAMES.map(state_of), [TaskState::Landed, TaskState::Landed, TaskState::Failed], "{tasks:#?}");
        assert_eq!(world.sh("git log --format=%s | cut -d: -f1 | xargs"), "second first Settings Start");
        assert_eq!(world.sh("cat first second; git status --short; wc -l < $OMP_SHARED/turns"), "first\nsecond\n3");
        assert_every_tip_was_checked(&world);
        world.cli(&["diff", "clash"]).ok().says("+clash");
        assert_eq!(world.sh("git worktree list | grep -c merge- || true"), "0");
        was_killed
    });
}
