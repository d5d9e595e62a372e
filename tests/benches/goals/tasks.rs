//! How many runs of the check a landing takes, and how long a review of many tasks does.

use std::time::Instant;

use lemon_omp_protocol::api::TaskState;
use lemon_omp_tests::World;

use crate::{figure, median, milliseconds, report};

/// Each task passes alone. One that makes `bad` fails once the target has `strict`.
const CHECK: &str = "echo >> $OMP_SHARED/checks; test ! -e bad -o ! -e strict";

fn ready_tasks(count: usize, settings: &str, bad: Option<usize>) -> (World, Vec<String>) {
    let world = World::default().with_stand_in();
    world.set_project(settings);
    let names: Vec<_> = (0..count).map(|number| format!("task-{number}")).collect();
    let file = |number| if Some(number) == bad { "bad".to_owned() } else { format!("file-{number}") };
    world.add_tasks(
        (0..count).map(|number| world.shell_task(&names[number], &format!("echo {number} > {}", file(number)))),
    );
    for name in &names {
        world.settles_as(name, TaskState::Ready, "");
    }
    (world, names)
}

/// The runs of the check, and the seconds.
fn land_twenty(bad: Option<usize>) -> (usize, f64) {
    let (world, _) = ready_tasks(20, &format!("check = '{CHECK}'\nrepairs = 0\n"), bad);
    world.sh("rm $OMP_SHARED/checks; touch strict; git add strict; git commit -qm Strict");
    let began = Instant::now();
    world.cli(&["land", "--ready"]).exits(bad.map_or(0, |_| 1));
    let seconds = began.elapsed().as_secs_f64();
    let landed = world.review().iter().filter(|task| task.state == TaskState::Landed).count();
    assert_eq!(landed, 20 - bad.iter().count());
    (world.read(world.shared.join("checks")).len(), seconds)
}

pub fn land() {
    let (runs, seconds) = land_twenty(None);
    report(
        "runs of the check to land 20 good tasks",
        format!("{runs}, in {seconds:.1} s"),
        String::new(),
        "at most 3",
        runs <= 3,
    );
    let tries = [0, 6, 13, 19].map(|bad| land_twenty(Some(bad)).0);
    let most = tries.into_iter().max().unwrap();
    let beside = format!("with it first, 7th, 14th and last: {tries:?}");
    report("the same with one bad task among them", most.to_string(), beside, "at most 12", most <= 12);
}

pub fn review() {
    let (world, _) = ready_tasks(1000, "", None);
    let once = || milliseconds(&mut world.command(&["review"]));
    let mut first_looks = Vec::new();
    let mut later_looks = Vec::new();
    for round in 0..5 {
        world.sh(&format!("touch moved-{round}; git add .; git commit -qm Moved"));
        first_looks.push(once());
        later_looks.extend([once(), once(), once()]);
    }
    for (measure, looks) in
        [("`review` of 1,000 tasks", later_looks), ("the first one after the target has moved", first_looks)]
    {
        let took = median(looks);
        report(measure, format!("{} ms", figure(took)), String::new(), "under 100 ms", took < 100.0);
    }
}
