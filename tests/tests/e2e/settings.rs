//! Flags, the environment and `config.toml`.

use crate::prelude::*;

fn max_sessions(world: &World) -> Value {
    let slots = world.json(&["status"]).ok().json()["maxSessions"].take();
    world.cli(&["stop"]).ok();
    slots
}

/// Settings need no omp, and asking it for its version is slow.
fn without_omp() -> World {
    World::default().with("LEMON_OMP_BIN", "/nowhere/omp")
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let world = without_omp();
    assert_eq!(max_sessions(&world), 4);
    world.write(world.state.join("config.toml"), "max_sessions = 5");
    assert_eq!(max_sessions(&world), 5);
    let world = world.with("LEMON_OMP_MAX_SESSIONS", "6");
    assert_eq!(max_sessions(&world), 6);
    let daemon = world.spawn(&["serve", "--max-sessions", "7"]);
    eventually("the daemon listens", || world.socket().exists().then_some(()));
    assert_eq!(max_sessions(&world), 7);
    Ran::from(daemon).ok();
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let world = without_omp();
    for text in ["\u{feff}# café\r\n\r\nmax_sessions = 9\r\n", "LEMON_OMP_MAX_SESSIONS = \" 9\"  # as in the shell"] {
        world.write(world.state.join("config.toml"), text);
        assert_eq!(max_sessions(&world), 9);
    }
}

#[test]
fn a_bad_value_or_an_unknown_key_stops_the_start_and_names_itself() {
    let world = without_omp().with("LEMON_OMP_MAX_SESSIONS", "2");
    let files = [
        ("max_sesions = 3", "unknown key \"max_sesions\""),
        ("max_sessions = 0", "max_sessions in"),
        ("approvals = \"always\"", "must be bridge or decline"),
        ("idle_timeout_ms = true", "idle_timeout_ms in"),
        ("max_sessions = 3\nLEMON_OMP_MAX_SESSIONS = 3", "the same setting"),
        ("\nbin = /usr/bin/omp", "line 2"),
    ];
    for (text, cause) in files {
        world.write(world.state.join("config.toml"), text);
        for command in ["serve", "list", "doctor"] {
            world.cli(&[command]).exits(1).says(cause).says("config.toml");
        }
    }
    world.write(world.state.join("config.toml"), "");
    world.with("LEMON_OMP_IDLE_TIMEOUT_MS", "30m").cli(&["list"]).exits(1).says("LEMON_OMP_IDLE_TIMEOUT_MS is \"30m\"");
}

#[test]
fn an_unusable_session_folder_falls_back_to_the_files() {
    let world = World::default().with("LEMON_OMP_SESSION_DIR", "README.md/below-a-file");
    world.write(world.state.join("config.toml"), "session_dir = \"~/kept here\"");
    world.run(&[], [Step::say("Hello.")]);
    assert_eq!(world.home.join("kept here").read_dir().unwrap().count(), 1);
}
