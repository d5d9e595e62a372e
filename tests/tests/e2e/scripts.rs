//! Init files, the script process and the REPL, when things go wrong too.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use crate::prelude::*;

fn script_process(world: &World) -> Option<Process> {
    world.inhabitants().into_iter().find(|process| process.command.ends_with("lisp-host"))
}

#[test]
fn nothing_is_started_without_an_init_file_or_a_repl() {
    let world = World::default();
    world.cli(&["settings"]).ok().says("max-turns");
    world.cli(&["run", "/settings"]).ok().says("- send-reasoning? = 'default");
    world.cli(&["reload"]).ok().says("no init file");
    assert_eq!((script_process(&world), world.model.calls().len()), (None, 0));
    assert_eq!(world.cli_with_input(&["repl"], b"(displayln \"hi\")\n(+ 1 2)").ok().stdout, "hi\n3\n");
    world.cli(&["repl", "-e", "(cwd)"]).exits(1).says("there is no current session");
    world.cli(&["repl", "-e", "(doc 'say)"]).ok().says("The model does not see it");
    assert!(script_process(&world).is_some());
}

#[test]
fn an_error_names_its_line_and_a_broken_file_keeps_the_last_good_definitions() {
    let world = World::default().with_init("(define a 1)\n\n(define b (car a))");
    world.cli(&["start", "Hello"]).exits(1).says("init.scm:3: ").says("car");
    let write = |code: &str| world.write(world.state.join("init.scm"), code);
    write(
        "\u{feff}; A comment\r(define-command (good text) \"\" \"gr\u{fc}n\")\r\n(define-command (bad text) \"\"\r\n  (call-tool 'nope (hash)))\r\n",
    );
    world.cli(&["run", "/bad"]).exits(1).says("init.scm:3: the session has no tool nope");
    let broken = [
        ("(define a 1)\n(define b (", "init.scm:2: "),
        ("\n\n(undefined 1)", "init.scm:3: "),
        ("\n(define tools 1)", "init.scm:2: tools is an extension point"),
        ("\n(advise! 'nope 'before 'a car)", "init.scm:2: nope is not an extension point"),
        (
            "(define a '(1))\n;; Too soon.\n(say \"early\")",
            "init.scm:3: a primitive cannot be used while an init file loads",
        ),
    ];
    for (code, error) in broken {
        write(code);
        world.cli(&["reload"]).exits(1).says(error);
    }
    world.cli(&["stop"]).ok();
    world.cli(&["run", "/good"]).ok().says("gr\u{fc}n").says("The last good definitions stay");
    std::fs::remove_file(world.state.join("init.scm")).unwrap();
    world.cli(&["run", "/good"]).ok().says("There is no script.");
}

#[test]
fn a_projects_file_runs_only_as_it_was_trusted_and_only_for_that_project() {
    let world = World::default().with_init("(define greeting \"Hello\")");
    let write = |word: &str| {
        world.write(".lemon/init.scm", format!("(define-command (hi text) \"\" (string-append greeting \" {word}\"))"))
    };
    write("one");
    world.cli(&["run", "/hi"]).ok().says("There is no script.").says("not loaded until you run `lemon-omp trust`");
    world.cli(&["trust"]).exits(1).says("│ (define-command").says("--yes");
    let shown = world.wire().call("omp.scripts.trust", json!({"cwd": world.repo}));
    write("two");
    assert_eq!(
        world.wire().ask("omp.scripts.trust", json!({"cwd": world.repo, "confirm": shown["confirm"]}))["ok"],
        false
    );
    world.cli(&["trust", "--yes"]).ok();
    write("three");
    world.cli(&["stop"]).ok();
    world.cli(&["run", "--isolate", "/hi"]).ok().says("Hello two").says("has changed");
    world.sh("mkdir ../elsewhere");
    world.cli(&["run", "--cwd", "../elsewhere", "/hi"]).ok().says("There is no script.");
    world.cli(&["trust", "--revoke"]).ok();
    world.cli(&["run", "/hi"]).ok().says("There is no script.");
}

#[test]
fn a_policy_that_loops_hangs_or_is_killed_denies_the_tool_and_harms_no_worker() {
    let world = World::default().with_init(
        r#"(set! script-time-limit 1)
           (advise! 'execute-tool 'before 'policy
             (lambda (name arguments)
               (let ([command (ref arguments 'command)])
                 (cond [(ends-with? command "loop") (let spin () (spin))]
                       [(ends-with? command "hang") (time/sleep-ms 600000)]
                       [(ends-with? command "kill") (request-permission (hash 'title "wait"))]))))"#,
    );
    let id = world.start(&[], ["loop", "hang", "kill", "fine"].map(|name| Step::bash(&format!("touch {name}"))));
    world.approvals(&id, 1);
    script_process(&world).unwrap().signal(Signal::SIGKILL);
    let session = world.wait(&id);
    assert_eq!((&*world.sh("ls"), session.last_turn), ("README.md\nfine", Some(TurnOutcome::Completed)));
    let call = world.model.last_call();
    for (at, cause) in [(3, "ran for more than 1 s"), (5, "could not be interrupted"), (7, "the script process ended")]
    {
        assert!(
            call.messages[at].1.contains("The tool was denied") && call.messages[at].1.contains(cause),
            "{}",
            call.messages[at].1
        );
    }
    assert!(call.messages[3].1.contains("init.scm:"));
    assert_eq!(session.pending_approvals, []);
}

#[test]
fn a_hook_that_waits_holds_up_no_other_session() {
    let world = World::default().with_init("(advise! 'execute-tool 'around 'pass (lambda (next name arguments) (with-handler (lambda (error) (deny \"no\")) (next name arguments))))");
    let first = world.start(&[], [Step::bash("touch first; until [ -e second ]; do sleep 0.05; done")]);
    eventually("it runs", || world.repo.join("first").exists().then_some(()));
    let second = world.start(&[], [Step::bash("touch second; until [ -e last ]; do sleep 0.05; done")]);
    assert_eq!(world.wait(&first).last_turn, Some(TurnOutcome::Completed));
    world
        .cli(&["repl", "-e", "(transduce '(1) (mapping (lambda (x) (cwd))) (into-list))"])
        .exits(1)
        .says("inside transduce");
    world.cli(&["reload"]).ok();
    world.write("last", "");
    assert_eq!(world.wait(&second).notices, []);
}

#[test]
fn eval_is_for_the_operator_alone() {
    let world = World::default().with_init("(advise! 'prompt 'around 'tidy (lambda (next text) (next (trim text))))");
    let eval = format!("/eval (open-output-file \"{}/evaluated\")", world.repo.display());
    let mut owner = world.command(&["run", &eval]);
    Ran::from(owner.env("LEMON_OMP_OWNER", "chat").output().unwrap()).exits(1).says("/eval is for the operator only");
    let mut owner = world.command(&["run", &format!(" {eval}")]);
    Ran::from(owner.env("LEMON_OMP_OWNER", "chat").output().unwrap()).exits(1).says("/eval is for the operator only");
    world.cli(&["stop"]).ok();

    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut config = world.config();
        config.script_host = Some(built("lemon-omp"));
        let supervisor = lemon_omp_actors::Supervisor::start(config).await.unwrap();
        let tool = lemon_omp_actors::chat::Tool {
            omp: supervisor.operator(),
            cwd: world.repo.to_str().unwrap().parse().unwrap(),
        };
        let arguments = json!({"action": "start", "prompt": eval, "wait": true}).to_string();
        assert!(
            tool.call(&arguments, |_| {}, std::future::pending()).await.text.contains("/eval is for the operator only")
        );
        supervisor.shutdown().await.unwrap();
    });
    assert!(!world.repo.join("evaluated").exists());
    world.cli(&["run", &eval]).ok();
    assert!(world.repo.join("evaluated").exists());
}

#[test]
fn nrepl_interrupts_a_loop_is_private_and_refuses_workers() {
    use std::os::unix::fs::PermissionsExt;
    // A sandbox would keep the socket out of the worker's reach, and this is about the daemon's own refusal.
    let world = World::default().with_sandbox(SandboxLevel::Off);
    let socket = world.state.join("run/nrepl.sock");
    let probe = format!(
        "bun -e 'const s = require(\"net\").connect(\"{}\"); s.write(\"d2:op8:describee\"); s.on(\"data\", () => {{ console.log(\"answered\"); s.end() }}).on(\"error\", error => console.log(error.code)).on(\"close\", () => console.log(\"closed\"))'",
        socket.display()
    );
    let told = world.output_of(&[], &probe);
    assert!(told.contains("closed") && !told.contains("answered"), "{told}");
    // Bun reports no `connect` for a peer that hangs up at once, so only its error tells that from a socket out of reach.
    assert!(!["ENOENT", "EACCES", "ECONNREFUSED"].iter().any(|code| told.contains(code)), "{told}");
    assert!(world.sh(&probe).contains("answered"));
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let mut stream = UnixStream::connect(socket).unwrap();
    let mut exchange = |request: &str, awaited: &str| {
        request.as_bytes().chunks(7).for_each(|piece| stream.write_all(piece).unwrap());
        let mut heard = String::new();
        while !heard.contains(awaited) {
            let mut byte = [0];
            stream.read_exact(&mut byte).unwrap();
            heard.push(byte[0].into());
        }
    };
    let eval = |id: u8, code: &str| format!("d4:code{}:{code}2:id1:{id}2:op4:evale", code.len());
    exchange(&eval(1, "(set! script-time-limit 1000) (define kept 7) 'set"), "5:value3:set");
    let marker = world.repo.join("looping");
    exchange(&eval(2, &format!("(open-output-file {marker:?}) (let spin () (spin))")), "");
    eventually("it loops", || marker.exists().then_some(()));
    exchange("d2:id1:32:op9:interrupte", "11:interrupted");
    exchange(&eval(4, "(* kept 6)"), "5:value2:42");
    exchange("d2:op4:nopee", "unknown-op");
}

#[test]
fn a_session_that_a_script_opens_as_a_client_ends_with_that_call() {
    let world = World::default();
    let open = format!(r#"(operation "omp.client.open" (hash 'cwd "{}"))"#, world.repo.display());
    world.cli(&["repl", "-e", &open]).ok();
    let id = world.json(&["list", "--all"]).json()["sessions"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!(world.until(&id, |session| session.status.has_ended()).status, Status::Closed);
}
