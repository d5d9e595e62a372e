//! How the daemon comes and goes.

use crate::prelude::*;

fn daemons(world: &World) -> usize {
    world.inhabitants().iter().filter(|process| process.command.contains(" serve")).count()
}

#[test]
fn of_ten_commands_that_race_one_starts_the_daemon_and_says_so() {
    let world = World::default();
    let racing: Vec<_> = (0..10).map(|_| world.spawn(&["list", "--json"])).collect();
    let announcements = racing
        .into_iter()
        .map(|command| Ran::from(command).ok())
        .filter(|ran| ran.stderr.contains("started the lemon-omp daemon"));
    assert_eq!((announcements.count(), daemons(&world)), (1, 1));
}

#[test]
fn stop_ends_the_daemon_and_never_starts_one() {
    let world = World::default();
    world.cli(&["stop"]).ok().says("no daemon is running");
    assert!(!world.state.exists());
    let daemon = world.daemon();
    world.cli(&["serve"]).exits(1).says("already running");
    world.cli(&["stop"]).ok();
    assert!(!world.socket().exists());
    eventually("the daemon is gone", || (!daemon.is_alive()).then_some(()));
}

#[test]
fn with_a_url_no_daemon_is_started() {
    let (host, client) = (World::default(), World::default());
    let client = client.with("LEMON_OMP_URL", format!("unix://{}", host.socket().display()));
    assert_eq!(client.json(&["list"]).exits(1).error()["code"], "CONTROL_PLANE_UNAVAILABLE");
    assert_eq!((host.daemon(), client.state.exists()), (client.daemon(), false));
}

#[test]
fn a_deep_state_folder_works() {
    let world = World::default();
    let deep = world.root().join("deep ".repeat(40)).join("é".repeat(100));
    world.with("LEMON_OMP_STATE_DIR", deep).run(&[], [Step::say("Down here.")]);
}

#[test]
fn the_daemon_holds_no_pipe_of_the_command_that_started_it() {
    let world = World::default();
    world.sh(&format!("'{}' list 7>&1 | cat", built("lemon-omp").display()));
    assert_eq!(daemons(&world), 1);
}

#[test]
fn a_daemon_on_demand_exits_once_it_has_no_worker_and_no_client() {
    let world = World::default().with("LEMON_OMP_DAEMON_IDLE_TIMEOUT_MS", "300");
    let id = world.start(&[], [Step::bash("sleep 1"), Step::say("Outlasted it.")]);
    let daemon = world.daemon();
    eventually("the turn ends with no client", || (world.model.calls().len() == 2).then_some(()));
    assert_eq!((world.wait(&id).status, world.daemon()), (Status::Idle, daemon.clone()));
    world.cli(&["close", &id]).ok();
    eventually("the daemon exits", || (!daemon.is_alive()).then_some(()));
}

#[test]
fn a_signal_shuts_down_in_order_and_a_second_skips_the_grace() {
    for (signals, got_term) in [(&[Signal::SIGTERM][..], true), (&[Signal::SIGINT, Signal::SIGTERM], false)] {
        let world =
            World::default().with_wrapper("trap 'touch got-term' TERM\nomp \"$@\"\nwhile :; do /bin/sleep 1; done");
        let daemon = world.spawn(&["serve"]);
        eventually("the daemon listens", || world.socket().exists().then_some(()));
        let id = world.start(&[], [Step::say("Slow").gated("never")]);
        let mut wire = world.wire();
        let wait = wire.request("omp.sessions.wait", json!({"ids": [id]}));
        wire.call("health", json!({}));
        signals.iter().for_each(|each| signal(&daemon, *each));
        let waited = wire.reply(&wait);
        assert_eq!(waited["payload"]["sessions"][0]["exit"]["reason"], "shutdown", "{waited:#}");
        Ran::from(daemon).ok();
        assert_eq!((world.inhabitants(), world.repo.join("got-term").exists()), (vec![], got_term));
    }
}

#[test]
fn after_a_kill_the_next_daemon_lists_all_sessions_and_has_its_slots() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "1");
    let closed = world.run(&[], [Step::say("Early.")]);
    let killed = world.start(&[], [Step::bash("true"), Step::say("Slow").gated("never")]);
    world.model.reach("never");
    eventually("the ledger has the first call", || {
        world.sh("grep -ac toolEnd $LEMON_OMP_STATE_DIR/ledger.db-wal || true").ne("0").then_some(())
    });
    let waiting = world.spawn(&["wait", "--json", &killed]);
    kill_daemon(&world);
    Ran::from(waiting).exits(1);

    let failed = world.show(&killed);
    assert_eq!((failed.status, failed.interrupted, world.show(&closed.id)), (Status::Failed, true, closed.clone()));
    assert_paid_for(&failed, 1);
    let newest = world.run(&[], [Step::say("There is room.")]);
    let page = world.json(&["list", "--all", "--limit", "2"]).json();
    assert_eq!(
        [&page["sessions"][0]["id"], &page["sessions"][1]["id"], &page["next"]],
        [&*newest.id, &killed, &killed]
    );
    let rest = world.json(&["list", "--all", "--before", &killed]).json();
    assert_eq!((&rest["sessions"][0]["id"], &rest["next"]), (&json!(closed.id), &Value::Null));
    world.cli(&["show", "omp_"]).exits(1).says("ambiguous");
    assert_eq!(world.show(&closed.id[4..14]).id, closed.id);
}

#[test]
fn a_ledger_from_a_newer_version_or_a_damaged_one_is_refused_untouched() {
    let world = World::default();
    world.cli(&["list"]).ok();
    world.cli(&["stop"]).ok();
    let ledger = world.state.join("ledger.db");
    let mut newer = std::fs::read(&ledger).unwrap();
    // SQLite's user_version.
    newer[63] = 99;
    for (bytes, cause) in [(newer, "a newer lemon-omp wrote it"), (vec![b'x'; 8192], "restore it from a backup")] {
        world.write(&ledger, &bytes);
        world.cli(&["start", "Hello"]).exits(1).says(cause);
        assert!(std::fs::read(&ledger).unwrap() == bytes);
    }
}

#[test]
fn a_daemon_that_loses_its_state_folder_or_socket_ends_its_worker_keeps_the_work_and_says_why() {
    // `rm` fails if the ending worker makes its history folder again meanwhile.
    let losses = [
        "rm -r state || true",
        "mv state old; mkdir -p state/run; touch state/run/daemon.sock",
        "rm state/run/daemon.sock",
    ];
    for loss in losses {
        let world = World::default();
        let daemon = world.spawn(&["serve"]);
        eventually("the daemon listens", || world.socket().exists().then_some(()));
        let work = format!("echo work > work; /bin/sleep {}", world.nap());
        let worktree = world.show(&world.start(&["--isolate"], [Step::bash(&work)])).cwd;
        world.await_sleepers(1);

        world.sh(&format!("cd ..; {loss}"));
        Ran::from(daemon).exits(1).says("was removed, renamed or replaced");
        assert_eq!(world.inhabitants(), [], "{loss}");
        assert_eq!(world.read(format!("{worktree}/work")), "work\n");
        assert_eq!(world.socket().exists(), loss.contains("touch"), "what took the socket's place stays");
    }
}

#[test]
fn a_worker_ignores_no_signal_though_the_command_that_started_the_daemon_did() {
    for begin in ["list", "serve >/dev/null 2>&1 &"] {
        let world = World::default()
            .with_wrapper("grep SigIgn /proc/$$/status | cut -f2 > $OMP_SHARED/ignored\nexec omp \"$@\"");
        world.sh(&format!("trap '' INT QUIT HUP USR1; '{}' {begin}", built("lemon-omp").display()));
        eventually("the daemon listens", || world.socket().exists().then_some(()));
        world.run(&[], [Step::say("Done.")]);
        let mask = world.read(world.shared.join("ignored"));
        // Signals 32 and 33 are the C library's own.
        assert_eq!(u64::from_str_radix(mask.trim(), 16).unwrap().trailing_zeros().min(31), 31, "{mask}");
    }
}
