//! How commands behave in a shell.

use std::io::{BufRead, BufReader};

use crate::prelude::*;

#[test]
fn ctrl_c_on_watch_wait_or_log_leaves_the_turn_alone() {
    let world = World::default();
    let id = world.start(&[], [Step::say("Finished.").gated("later")]);
    world.model.reach("later");
    let mut watching = world.spawn(&["watch", "--json", &id]);
    let mut lines = BufReader::new(watching.stdout.take().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<Snapshot>(&line.unwrap()).unwrap());
    assert_eq!(lines.next().unwrap().status, Status::Running);
    for command in [&["watch", &id][..], &["wait", &id], &["log", "--follow", &id]] {
        let child = world.spawn(command);
        world.show(&id);
        signal(&child, Signal::SIGINT);
        Ran::from(child).exits(-2);
    }
    world.model.open("later");
    assert_eq!(lines.last().unwrap().result.as_deref(), Some("Finished."));
    Ran::from(watching).ok();
    let waited = world.json(&["wait", &id]).ok().json();
    assert_eq!(waited.as_object().unwrap().keys().collect::<Vec<_>>(), ["sessions", "reason", "usage"]);
}

#[test]
fn ctrl_c_on_run_cancels_and_closes_also_while_omp_starts() {
    for is_early in [false, true] {
        let world = World::default();
        let running = world.spawn(&["run", "--keep", "--json", &script([Step::say("Slow").gated("never")])]);
        match is_early {
            true => eventually("omp is spawned", || {
                world.inhabitants().into_iter().find(|process| process.name == "worker-keeper").map(drop)
            }),
            false => world.model.reach("never"),
        }
        signal(&running, Signal::SIGINT);
        let session = Ran::from(running).exits(4).session();
        assert_eq!((session.status, session.last_turn), (Status::Closed, Some(TurnOutcome::Aborted)));
    }
}

#[test]
fn a_prompt_may_come_from_stdin_and_keep_leaves_the_session_open() {
    let world = World::default();
    let session = world
        .cli_with_input(&["run", "--json", "--keep", "-"], "\u{feff}Café,\r\nplease\r\n".as_bytes())
        .ok()
        .session();
    assert_eq!((session.status, session.title.as_deref()), (Status::Idle, Some("Café, please")));
    assert!(world.model.calls()[0].mentions("Café,\nplease"));
    world.cli(&[]).ok().says(&session.id);
}

#[test]
fn bad_usage_exits_2_and_starts_no_daemon() {
    let world = World::default();
    world.write("long.log", "x".repeat(512 << 10));
    let cases: [(&[&str], &str); 7] = [
        (&["run", " "], "must not be blank"),
        (&["run", "--attach", "long.log", "Hello"], "the limit is 524288"),
        (&["start", "--thinking", "hard", "Hello"], "possible values"),
        (&["send", "--follow-up", "--redirect", "omp_1", "Hello"], "cannot be used with"),
        (&["resume", "abcd", "--continue", "Hello"], "cannot be used with"),
        (&["configure", "omp_1"], "--model"),
        (&["call", "health", "{"], "not JSON"),
    ];
    for (command, cause) in cases {
        world.cli(command).exits(2).says(cause);
        assert_eq!(world.json(command).exits(2).error()["code"], "INVALID_PARAMS");
    }
    assert!(!world.state.exists());
}

#[test]
fn a_failure_names_its_cause_and_its_cure() {
    let world = World::default();
    world.cli(&["list"]).ok();
    insta::assert_snapshot!(world.cli(&["show", "omp_0"]).exits(1).stderr, @r"
    error: no session omp_0
    hint: `lemon-omp list --all` lists them
    ");
    assert_eq!(world.json(&["start", "--cwd", "missing", "Hello"]).exits(1).error()["details"]["field"], "cwd");
    assert_eq!(world.json(&["call", "omp.nothing"]).exits(1).error()["code"], "METHOD_NOT_FOUND");
    assert_eq!(world.cli(&["call", "omp.sessions.list", "{\n}"]).ok().json(), json!({"sessions": [], "next": null}));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly_and_run_still_closes_its_session() {
    let world = World::default();
    world.cli(&["list"]).ok();
    for command in [&["run", "--json", "Hello"][..], &["list", "--all"], &["log", "omp_"], &["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Ran::from(world.command(command).stdout(writer).spawn().unwrap()).ok().stderr, "");
    }
    assert_eq!(world.show("omp_").status, Status::Closed);
    world.cli(&["completions", "zsh"]).ok().says("start-many");
}

#[test]
fn tables_line_up_and_have_colour_only_on_a_terminal() {
    let world = World::default().with("TERM", "xterm");
    for folder in ["日本語", "plain"] {
        world.write(format!("{folder}/file"), "");
        world.cli(&["run", "--cwd", folder, "Task"]).ok();
    }
    let piped = world.cli(&["list", "--all"]).ok().stdout;
    let task_columns: Vec<_> = piped.lines().map(|line| line.replace("日本語", "123456").len()).collect();
    assert_eq!(
        (task_columns.len(), task_columns[1], task_columns[2], piped.contains('\x1b')),
        (3, task_columns[0], task_columns[0], false)
    );

    let terminal = nix::pty::openpty(None, None).unwrap();
    Ran::from(world.command(&["list", "--all"]).stdout(terminal.slave).spawn().unwrap()).ok();
    assert!(
        BufReader::new(std::fs::File::from(terminal.master))
            .lines()
            .nth(1)
            .unwrap()
            .unwrap()
            .contains("\x1b[32mclosed")
    );
}
