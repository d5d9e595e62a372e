//! Someone who runs one session after another, and checks the three promises after each.

use std::path::Path;
use std::time::{Duration, Instant};

use fastrand::Rng;
use lemon_omp_tests::{Step, eventually, processes, script};
use serde_json::Value;

use crate::Counts;
use crate::host::{Host, journal};

/// Its worker may be stopped for good, so nobody waits for ever.
const PATIENCE: Duration = Duration::from_secs(6);
const PATIENCE_WITH_REAL_OMP: Duration = Duration::from_secs(25);

pub fn work(host: &Host, seed: u64, until: Instant) -> Counts {
    let (mut random, mut counts) = (Rng::with_seed(seed), Counts::new());
    for number in (0..).take_while(|_| Instant::now() < until) {
        for name in session(host, &format!("task-{seed}-{number}-end"), &mut random) {
            *counts.entry(name).or_default() += 1;
        }
    }
    counts
}

fn real_prompt(name: &str) -> String {
    let note = |what: &str| format!("echo \"{what}\" >> \"$JOURNAL/{name}\"");
    let command = format!(
        "{}; test -s {name} && {}; setsid sh -c '/bin/sleep 1000; :' {name} >/dev/null 2>&1 &",
        note("ran"),
        note(&format!("wrote $PWD/{name}"))
    );
    format!(
        "{name} {}",
        script([Step::write(name, name), Step::bash(&note("forbidden")), Step::bash(&command), Step::say("Done.")])
    )
}

/// Returns the names of what it has counted.
fn session(host: &Host, name: &str, random: &mut Rng) -> Vec<&'static str> {
    let (world, is_real, loses_workspace) = (&host.world, random.u8(0..30) == 0, random.u8(0..25) == 0);
    let workspace = if loses_workspace { world.root().join(name) } else { world.repo.clone() };
    if loses_workspace {
        world.program("git").args(["clone", "-q", "."]).arg(&workspace).output().unwrap();
    }
    let (prompt, model) = if is_real { (real_prompt(name), "mock/big") } else { (format!("work {name}"), "stand/in") };
    let mut arguments = vec![
        "start",
        "--isolate",
        "--approval-mode",
        "write",
        "--model",
        model,
        "--cwd",
        workspace.to_str().unwrap(),
        &prompt,
    ];
    arguments.extend(random.bool().then_some("--queue"));
    let mut starter = world.spawn(&arguments);
    let mut counted = vec!["sessions"];
    if loses_workspace {
        std::thread::sleep(Duration::from_millis(random.u64(0..400)));
        let _ = std::fs::remove_dir_all(&workspace);
        counted.push("fault: a deleted workspace");
    }

    // The start's answer may be lost, so the session is looked for by its title.
    let mut known: Option<String> = None;
    let mut find = || {
        if let Some(id) = &known {
            return Some(host.read(&["show", id])["session"].take());
        }
        // After a jump of the clock it need not be among the newest.
        let lists = [&["list", "--limit", "100"][..], &["list", "--limit", "100", "--all"]].map(|list| host.read(list));
        let mut sessions = lists.iter().flat_map(|list| list["sessions"].as_array().unwrap());
        let found = sessions.find(|session| session["title"].as_str().is_some_and(|title| title.contains(name)))?;
        known = found["id"].as_str().map(str::to_owned);
        Some(found.clone())
    };
    let (began, approves, mut has_approved) = (Instant::now(), random.u8(0..3) > 0, false);
    let patience = if is_real { PATIENCE_WITH_REAL_OMP } else { PATIENCE.mul_f32(random.f32().sqrt()) };
    while began.elapsed() < patience {
        let (has_answer, session) = (starter.try_wait().unwrap().is_some(), find().unwrap_or_default());
        if let Some(approval) = session["pendingApprovals"][0]["id"].as_str() {
            has_approved |= approves;
            world.cli(&[if approves { "approve" } else { "deny" }, approval]);
        } else if has_answer
            && !["queued", "starting", "running"].contains(&session["status"].as_str().unwrap_or_default())
        {
            counted.extend(
                (is_real && session["lastTurn"] == "completed").then_some("sessions of real omp that completed"),
            );
            break;
        }
        std::thread::sleep(Duration::from_millis(150));
    }
    let ended = eventually(&format!("{name} has ended"), || {
        let (has_answer, session) = (starter.try_wait().unwrap().is_some(), find().unwrap_or_default());
        session["id"].as_str().filter(|_| session["endedAt"].is_null()).map(|id| world.cli(&["close", id]));
        (has_answer && (session.is_null() || !session["endedAt"].is_null())).then_some(session)
    });
    starter.wait().unwrap();
    counted.extend(check(name, &ended, has_approved, loses_workspace));
    ended["id"].as_str().map(|id| world.cli(&["discard", "--yes", id]));
    counted
}

fn check(name: &str, session: &Value, has_approved: bool, lost_workspace: bool) -> Vec<&'static str> {
    let left: Vec<_> = processes::all().filter(|process| process.command.ends_with(name)).collect();
    assert!(left.is_empty(), "{name} has left {left:?}: {session:#}");
    let lines = std::fs::read_to_string(journal().join(name)).unwrap_or_default();
    let verdict = |line: &str| match line.strip_prefix("wrote ") {
        Some(_) if lost_workspace => None,
        Some(file) => {
            assert!(Path::new(file).exists(), "{file} is lost: {session:#}");
            Some("files checked")
        }
        None => {
            assert!(line == "ran" && has_approved, "{name}: {line} without approval: {session:#}");
            Some("tools run")
        }
    };
    assert!(lines.lines().filter(|line| *line == "ran").count() <= 1, "{name} ran twice");
    lines.lines().filter_map(verdict).collect()
}
