//! Under a service manager, and from the package.

use std::os::unix::net::UnixDatagram;

use crate::prelude::*;

#[test]
fn systemd_hears_of_readiness_and_of_life_only_while_the_tree_answers() {
    let world = World::default();
    let path = world.root().join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = || {
        let mut message = [0; 64];
        manager.recv(&mut message).map(|length| String::from_utf8_lossy(&message[..length]).trim().to_owned())
    };
    let mut daemon = world.program("sh");
    daemon.args(["-c", "WATCHDOG_PID=$$ exec \"$0\" serve"]).arg(built("lemon-omp"));
    let daemon =
        daemon.env("NOTIFY_SOCKET", &path).env("WATCHDOG_USEC", "60000").env("JOURNAL_STREAM", "1:1").spawn().unwrap();
    assert_eq!([hear().unwrap(), hear().unwrap(), hear().unwrap()], ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);

    // With the database locked, the ledger is stuck on the start's first write until SQLite gives up.
    let lock = rusqlite::Connection::open(world.state.join("ledger.db")).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let starting = world.spawn(&["run", "Xyzzy"]);
    manager.set_read_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
    eventually("the watchdog starves", || hear().err());
    drop(lock);
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(hear().unwrap(), "WATCHDOG=1");
    Ran::from(starting).ok();

    signal(&daemon, Signal::SIGTERM);
    while hear().unwrap() != "STOPPING=1" {}
    let log = Ran::from(daemon).ok().stderr;
    assert!(
        log.starts_with("<6>listening") && log.lines().all(|line| line.starts_with('<')) && !log.contains("Xyzzy"),
        "{log}"
    );
}

#[test]
#[ignore = "needs root and systemd-analyze"]
fn the_installed_package_has_sound_units_and_runs_a_session_for_an_unprivileged_user() {
    let world = World::default();
    let package = world.sh(&format!(
        "strip -o ../stripped '{}'; '{}' .. ../stripped",
        built("lemon-omp").display(),
        project().join("deploy/build-deb").display()
    ));
    let mut trial = world.program("unshare");
    trial
        .arg("--mount")
        .arg(project().join("tests/installed-package"))
        .arg(package)
        .arg(omp_folder(OMP_VERSION).join("../.."))
        .arg(world.home.join(".omp"));
    let ran =
        Ran::from(trial.arg(script([Step::bash("id -un > who"), Step::say("Installed.")])).output().unwrap()).ok();
    insta::assert_snapshot!(ran.stdout, @r"
    --replace --skip-cache /etc/apparmor.d/lemon-omp
      userns,
    2
    660 lemon-omp
    Installed.
    lemon-omp
    hint: the system service is for the group lemon-omp: join it, and log in again
    ");
}
