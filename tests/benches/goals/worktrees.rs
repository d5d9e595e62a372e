//! What isolation adds to a start, in a repository of 10,000 files and 50 MB.

use std::time::Instant;

use lemon_omp_tests::{World, eventually};

use crate::{median, milliseconds, report};

const ROUNDS: usize = 9;

pub fn run() {
    // omp's own start varies by more than all that is measured here, so the clock stops as it is spawned.
    let world = World::default().with_wrapper("touch \"$OMP_SHARED/spawned\"; exit 1");
    for number in 0..10_000u64 {
        let line = |line: u64| format!("{:049x}\n", (number * 100 + line).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        world.write(format!("src/{}/{number}.txt", number / 100), (0..100).map(line).collect::<String>());
    }
    world.sh("git -c gc.auto=0 add . && git -c gc.auto=0 commit -qm Files && git gc -q");
    world.cli(&["list"]).ok();
    let marker = world.shared.join("spawned");
    let until_spawned = |options: &[&str]| {
        world.sh("sync");
        let (began, start) = (Instant::now(), world.spawn(&[&["start"], options, &["Hello"]].concat()));
        eventually("omp is spawned", || std::fs::remove_file(&marker).ok());
        let took = began.elapsed().as_secs_f64() * 1e3;
        lemon_omp_tests::Ran::from(start).exits(1);
        took
    };
    let bare = || {
        world.sh("sync");
        let took = milliseconds(world.program("git").args(["worktree", "add", "-q", "-b", "bare", "../bare"]));
        world.sh("git worktree remove ../bare; git branch -qD bare");
        took
    };
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [until_spawned(&["--isolate"]) - until_spawned(&[]), bare()]).collect();
    let [added, git] = [0, 1].map(|who| median(rounds.iter().map(|round| round[who])));
    let result = format!("{added:.0} ms, {:.2}x", added / git);
    report(
        "what `--isolate` adds to a start",
        result,
        format!("`git worktree add` {git:.0} ms"),
        "at most 1.5x",
        added <= 1.5 * git,
    );
}
