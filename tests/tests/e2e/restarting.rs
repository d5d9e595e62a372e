//! `restart`, and the SIGTERM of a reboot.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr};

use crate::prelude::*;

/// A `restart` that is under way.
struct Restart {
    command: Child,
    notes: BufReader<ChildStderr>,
}

impl Restart {
    fn begin(world: &World) -> Self {
        let mut command = world.spawn(&["restart"]);
        let notes = BufReader::new(command.stderr.take().unwrap());
        Self { command, notes }
    }

    #[track_caller]
    fn says(&mut self, text: &str) {
        let mut heard = String::new();
        while !heard.contains(text) {
            assert_ne!(self.notes.read_line(&mut heard).unwrap(), 0, "no {text:?} in {heard}");
        }
    }

    fn finish(self) -> Ran {
        self.command.into()
    }
}

/// Starts the daemon from a path of its own, which an upgrade can replace.
fn install(world: &World) -> PathBuf {
    let path = world.root().join("installed-lemon-omp");
    std::os::unix::fs::symlink(built("lemon-omp"), &path).unwrap();
    world.sh(&format!("'{}' list", path.display()));
    path
}

fn upgrade(world: &World, path: &Path, script: &str) {
    std::fs::remove_file(path).unwrap();
    world.write_script(path, script);
}

/// A tool call that notes its name in `steps`, and runs until the file `go` exists.
fn slow_step(name: &str) -> Step {
    Step::bash(&format!("echo {name} >> steps; until [ -e go ]; do /bin/sleep 0.05; done"))
}

fn until_step(world: &World, name: &str) {
    let has_begun = || std::fs::read_to_string(world.repo.join("steps")).is_ok_and(|steps| steps.contains(name));
    eventually("the tool runs", || has_begun().then_some(()));
}

fn only_running(world: &World) -> String {
    let list = world.json(&["list"]).json();
    let running = list["sessions"].as_array().unwrap().iter().find(|session| session["status"] == "running");
    running.unwrap()["id"].as_str().unwrap().to_owned()
}

#[test]
fn sessions_go_on_under_the_new_program_and_its_settings_and_their_followers_see_only_a_delay() {
    let world = World::default().with_init("(define loaded #true)").with("LEMON_OMP_SANDBOX_ENV", "CALLERS_KEY");
    let installed = install(&world);
    let daemon = world.daemon();
    let idle = world.start(&[], [Step::say("Early.")]);
    world.wait(&idle);
    let steps = [slow_step("one"), Step::bash("echo two $CALLERS_KEY >> steps"), Step::say("Finished.")];
    let run = world.command(&["run", &script(steps)]).env("CALLERS_KEY", "Xyzzy").spawn().unwrap();
    until_step(&world, "one");
    let id = only_running(&world);
    let [wait, log, watch] = [&["wait", &id][..], &["log", "--follow", &id], &["watch", &id]].map(|it| world.spawn(it));

    upgrade(&world, &installed, &format!("export UPGRADED=yes; exec '{}' \"$@\"", built("lemon-omp").display()));
    world.write(world.state.join("config.toml"), "metrics_listen = 0");
    let mut restart = Restart::begin(&world);
    restart.says(&format!("waiting for {id}: it is running bash"));
    assert_eq!(code(world.json(&["start", "Hello"]), 1), "OMP_RESTARTING");
    world.write("go", "");
    restart.finish().ok().says(&format!("(pid {})", daemon.pid)).says(&format!("{idle} is idle"));

    assert_eq!(Ran::from(run).ok().stdout, "Finished.\n");
    Ran::from(wait).ok().says("Finished.");
    Ran::from(watch).ok().says("Finished.");
    assert_eq!(Ran::from(log).ok().stdout, world.cli(&["log", &id]).stdout);
    assert_eq!(world.read("steps"), "one\ntwo Xyzzy\n");
    assert_paid_for(&world.show(&id), 3);
    assert_eq!(world.model.calls().len(), 4);
    assert_eq!(world.sh("grep -rl Xyzzy $LEMON_OMP_STATE_DIR $HOME $TMPDIR || true"), "");

    assert!(daemon.environment().contains(&"UPGRADED=yes".to_owned()));
    assert!(world.read(world.state.join("daemon.log")).contains("metrics=http://"));
    world.cli(&["serve"]).exits(1).says("already running");
    assert_eq!(world.sh(&format!("ps -o stat= --ppid {} | grep Z || true", daemon.pid)), "");
    for worker in daemon.descendants() {
        let files = world.sh(&format!("ls -l /proc/{}/fd || true", worker.pid));
        assert!(!files.contains("handover") && !files.contains("daemon.lock"), "{files}");
    }
    assert_eq!(world.tell(&idle, &script([Step::say("Late.")])).result.as_deref(), Some("Late."));
    assert!(world.model.last_call().mentions("Early."));
}

#[test]
fn nothing_is_parked_for_settings_or_a_program_that_could_not_take_over() {
    let world = World::default().with_stand_in();
    world.cli(&["restart"]).ok().says("no daemon is running");
    let installed = install(&world);
    let id = world.cli(&["start", "--model", "stand/in", "hold"]).ok().stdout.trim().to_owned();
    let refuses = |cause: &str| {
        assert_eq!(code(world.json(&["restart"]).says(cause), 1), "OMP_RESTART_REFUSED");
        assert_eq!(world.show(&id).status, Status::Running);
    };

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = [
        ("max_sesions = 2".to_owned(), "unknown key"),
        (format!("listen = {}", taken.local_addr().unwrap().port()), "cannot listen"),
        ("listen = 0\ntls_cert = 'cert.pem'".to_owned(), "TLS needs both"),
    ];
    for (text, cause) in settings {
        world.write(world.state.join("config.toml"), text);
        refuses(cause);
    }
    world.write(world.state.join("config.toml"), "");

    let ledger = rusqlite::Connection::open(world.state.join("ledger.db")).unwrap();
    let version: u32 = ledger.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    ledger.pragma_update(None, "user_version", version + 1).unwrap();
    refuses("a newer lemon-omp wrote it");
    ledger.pragma_update(None, "user_version", version).unwrap();

    for (script, cause) in [("echo a library is missing >&2; exit 127", "a library is missing"), ("", "does not run")] {
        upgrade(&world, &installed, script);
        refuses(cause);
    }
    std::fs::remove_file(&installed).unwrap();
    refuses("No such file");
}

#[test]
fn a_program_that_fails_only_after_its_rehearsal_is_reported_and_one_that_is_gone_is_done_without() {
    let world = World::default();
    let installed = install(&world);
    let real = built("lemon-omp");
    upgrade(&world, &installed, &format!("rm \"$0\"; exec '{}' \"$@\"", real.display()));
    world.cli(&["restart"]).ok();
    assert!(world.read(world.state.join("daemon.log")).contains("going on with the old one"));

    world.write_script(&installed, &format!("case \"$*\" in *rehearse*) exec '{}' \"$@\";; esac", real.display()));
    world.cli(&["restart"]).exits(1).says("did not come back");
    world.cli(&["list"]).ok().says("started the lemon-omp daemon");
}

#[test]
fn a_turn_that_is_late_ends_as_interrupted_with_its_work_kept_and_stop_calls_a_restart_off() {
    let world = World::default();
    let work = || Step::bash(&format!("echo work > work; /bin/sleep {}", world.nap()));
    let late = world.start(&["--isolate"], [work()]);
    world.await_sleepers(1);
    let worktree = world.show(&late).cwd;
    let wait = world.spawn(&["wait", &late]);
    world.cli(&["restart", "--timeout", "1s"]).ok().says(&format!("{late} was interrupted")).says("kept");
    Ran::from(wait).exits(1).says("interrupted");
    assert_eq!((world.read(format!("{worktree}/work")), world.sleepers()), ("work\n".to_owned(), vec![]));

    let stopped = world.start(&["--queue"], [work()]);
    world.await_sleepers(1);
    let mut restart = Restart::begin(&world);
    restart.says(&stopped);
    world.cli(&["stop"]).ok();
    restart.says("did not come back");
    restart.finish().exits(1);
    assert_eq!(world.inhabitants(), []);
    assert!(world.show(&stopped).interrupted);
}

#[test]
fn a_queued_task_that_is_late_loses_its_tool_call_and_goes_on_knowing_that() {
    let world = World::default();
    let work = Step::bash(&format!("echo work >> steps; /bin/sleep {}", world.nap()));
    let id = world.start(&["--queue"], [work, Step::say("Done.")]);
    world.await_sleepers(1);
    world.cli(&["restart", "--timeout", "1s"]).ok().says(&format!("{id} goes on"));
    let done = world.wait(&id);
    assert_eq!((done.result.as_deref(), done.interrupted), (Some("Done."), false));
    assert_eq!((world.read("steps"), world.sleepers()), ("work\n".to_owned(), vec![]));
    assert!(world.model.last_call().mentions("has been ended"));
    assert_paid_for(&done, 2);
}

#[test]
fn an_editor_keeps_its_running_prompt_and_one_that_it_sends_meanwhile_waits() {
    let world = World::default();
    let mut busy = Editor::open(&world, &["--approval-mode", "always-ask"]);
    let mut idle = Editor::open(&world, &[]);
    busy.begin(&script([Step::bash("echo one >> steps"), Step::bash("echo two >> steps"), Step::say("Finished.")]));
    let id = eventually("the turn runs", || (!world.model.calls().is_empty()).then(|| only_running(&world)));
    let approval = world.approvals(&id, 1).remove(0);

    let mut restart = Restart::begin(&world);
    restart.says(&format!("waiting for {id}: bash needs `lemon-omp approve {approval}`"));
    idle.begin(&script([Step::say("Delayed.")]));
    busy.choose("allow_once");
    restart.finish().ok();
    busy.choose("allow_once");

    assert_eq!([&busy.result()["stopReason"], &idle.result()["stopReason"]], ["end_turn"; 2]);
    assert_eq!([busy.text("agent_message_chunk"), idle.text("agent_message_chunk")], ["Finished.", "Delayed."]);
    assert_eq!((world.read("steps"), world.model.calls().len()), ("one\ntwo\n".to_owned(), 4));
    assert_eq!(world.json(&["list", "--all"]).json()["sessions"].as_array().unwrap().len(), 2);

    busy.agent.kill().unwrap();
    world.until(&id, |session| session.status == Status::Closed);
}

#[test]
fn a_service_restarts_in_place_and_at_sigterm_parks_only_the_tasks_that_nobody_attends() {
    let world = World::default().with_stand_in();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    world.write("settings.toml", "");
    let daemon = world.spawn(&["serve", "--config", "settings.toml", "--listen", &port]);
    eventually("the daemon listens", || world.socket().exists().then_some(()));
    let over_network = |token: &str, arguments: &[&str]| {
        let mut command = world.command(arguments);
        command.env("LEMON_OMP_URL", format!("ws://127.0.0.1:{port}")).env("LEMON_OMP_TOKEN", token);
        Ran::from(command.spawn().unwrap())
    };

    let steps = [slow_step("one"), Step::bash("echo two >> steps").gated("second"), Step::say("Done.").gated("last")];
    let task = world.start(&["--queue", "--approval-mode", "always-ask"], steps);
    let approve = |id: &str| world.cli(&["approve", &world.approvals(id, 1)[0]]).ok();
    let bound = world.token("bound", &["--min-approval-mode", "always-ask"]);
    let assert_floor_holds = || {
        let loosen = json!({"id": task, "approvalMode": "yolo"}).to_string();
        world.cli(&["call", "omp.sessions.setMode", &loosen]).exits(1).says("unfinished work from token bound");
    };
    approve(&task);
    until_step(&world, "one");
    over_network(&bound, &["configure", &task, "--thinking", "off"]).ok();

    let admin = world.token("admin", &["--scope", "read,admin"]);
    std::thread::scope(|scope| {
        let restart = scope.spawn(|| over_network(&admin, &["restart"]));
        eventually("the restart begins", || (world.json(&["status"]).json()["draining"] == true).then_some(()));
        world.write("go", "");
        restart.join().unwrap().ok().says(&format!("(pid {})", daemon.id())).says(&format!("{task} goes on"));
    });
    world.model.reach("second");
    assert_floor_holds();
    world.cli(&["serve"]).exits(1).says("already running");

    let attended = world.cli(&["start", "--model", "stand/in", "hold"]).ok().stdout.trim().to_owned();
    signal(&daemon, Signal::SIGTERM);
    assert!(world.wait(&attended).interrupted);
    world.model.open("second");
    approve(&task);
    Ran::from(daemon).ok();
    assert_eq!((world.inhabitants(), world.model.calls().len()), (vec![], 2));

    world.cli(&["list"]).ok();
    world.model.reach("last");
    assert_floor_holds();
    world.model.open("last");
    let done = world.wait(&task);
    assert_eq!((done.result.as_deref(), world.read("steps")), (Some("Done."), "one\ntwo\n".to_owned()));
    assert_paid_for(&done, 3);
}

#[test]
fn a_task_is_checked_after_a_restart_with_the_variables_of_the_command_that_added_it() {
    let world = World::default().with("LEMON_OMP_SANDBOX_ENV", "CALLERS_KEY");
    let [steps, go] = ["steps", "go"].map(|name| world.shared.join(name));
    let check = format!(
        "echo check >> {}; until [ -e {} ]; do /bin/sleep 0.05; done; [ $CALLERS_KEY ]",
        steps.display(),
        go.display()
    );
    let task =
        json!({"cwd": world.repo, "prompt": script([Step::write("new", "text"), Step::say("Done.")]), "check": check});
    let mut add = world.command(&["call", "omp.tasks.add", &json!({"tasks": [task]}).to_string()]);
    let added = Ran::from(add.env("CALLERS_KEY", "Xyzzy").spawn().unwrap()).ok().json();
    let id = added["tasks"][0]["id"].as_str().unwrap();
    eventually("the check runs", || steps.exists().then_some(()));
    let wait = world.spawn(&["wait", id]);

    world.cli(&["restart"]).ok();
    world.write(go, "");
    Ran::from(wait).ok();
    let review = world.cli(&["call", "omp.tasks.review", "{}"]).ok().json();
    assert_eq!((&review["tasks"][0]["state"], world.model.calls().len()), (&json!("ready"), 2), "{review:#}");
    assert_eq!(world.read(steps), "check\ncheck\n");
}

#[test]
#[ignore = "needs nats-server"]
fn a_host_restarts_within_its_fleet_and_followers_on_another_host_see_only_a_delay() {
    let nats = Nats::start(1, "");
    let hosts = ["a", "b"].map(|name| nats.host(name));
    let [a, b] = &hosts;
    assemble(&hosts);
    let id = a.start(&["--workspace", "app", "--on", "b"], [slow_step("one"), Step::say("Finished.")]);
    until_step(b, "one");
    let [wait, log] = [&["wait", &id][..], &["log", "--follow", &id]].map(|command| a.spawn(command));

    let mut restart = Restart::begin(b);
    restart.says(&id);
    b.write("go", "");
    restart.finish().ok();
    Ran::from(wait).ok().says("Finished.");
    Ran::from(log).ok().says("Parked").says("completed");
    assert_eq!((b.read("steps"), b.model.calls().len()), ("one\n".to_owned(), 2));
}
