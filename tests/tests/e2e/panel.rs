//! The terminal panel, in tmux.

use crate::prelude::*;

const HOSTILE: &str = "<b>\u{1b}]0;owned\u{7}\u{1b}[2J\u{202e}&#27;]0;owned&#7;</b>inert 漢字";

fn panel(world: &World) -> Process {
    world.inhabitants().into_iter().find(|process| process.command.trim_end().ends_with(" tui")).unwrap()
}

#[test]
#[ignore = "needs tmux"]
fn the_panel_starts_approves_steers_configures_reviews_merges_and_resumes() {
    let world = World::default();
    let child = Step::subagent("Scout", [Step::hand_back("Nothing odd here.")]);
    let greeting = [Step::bash("echo hello > greeting"), Step::say("Half-way.").gated("steered")];
    let look =
        world.model.assign("Look around", [Step::bash("rm README.md"), child, Step::say(HOSTILE), Step::say(HOSTILE)]);
    let greet = world.model.assign("Add a greeting", greeting);
    let tmux = Tmux::open(&world, "");
    tmux.see("No tasks or sessions yet").press("?").see("approve it once").press("q");
    for (started, task) in [look, greet].iter().enumerate() {
        tmux.press("N Tab Tab BTab").write(task).see("approval mode: write · isolate: on").press("Enter");
        tmux.see(&format!("omp {0}▶ {0}!", started + 1)).see("started omp_");
    }
    world.cli(&["status", "--short"]).ok().says("omp 2▶ 2!");

    tmux.select(look).press("Enter").see("rm README.md").see("n deny").press("n").see("asks to run task");
    tmux.press("End").see("a approve once").press("a").see("idle (completed)").see("</b>inert 漢字");
    assert_ne!(tmux.run(&["display-message", "-p", "#{pane_title}"]).trim(), "owned");
    tmux.press("4").see("1 approved, 1 denied");
    tmux.press("1 } v").see("Subagent Scout").miss("Reading…").press("End").see("Result submitted.").press("q Enter");

    tmux.see("STATUS").select(greet).press("Enter").see("a approve once").press("a");
    world.model.reach("steered");
    let steer = world.model.assign("Also say hello", [Step::say("Hello, as steered.")]);
    tmux.press("s").write(steer).press("Enter").see("sent as a steer").see("waiting to be read").see(steer);
    world.model.open("steered");
    tmux.see("idle (completed)").see("Hello, as steered.").press("m").see("no listed price").write("free mock");
    tmux.see("› mock/vendor/free [free]").press("Enter").see("it now uses mock/vendor/free");
    tmux.press("D").see("+hello").press("M Enter").see("Merge “Add a greeting”").press("e y").miss("Are you sure?");
    assert!(!world.repo.join("greeting").exists());
    tmux.press("M y").see("merged ");
    assert_eq!(world.read("greeting"), "hello\n");

    let slow = world.model.assign("Take your time", [Step::say("Slow").gated("never")]);
    tmux.press("1 f").write(slow).press("Enter").see("sent as a prompt");
    tmux.press("R").write(slow).press("Enter").see("sent as a redirect").see_line(&["running", "tokens"]);
    tmux.press("c")
        .see("Cancel the turn of “Add a greeting”")
        .press("y")
        .see("cancelled the turn")
        .see("idle (aborted)");
    tmux.press("x y")
        .see("closed “Add a greeting”")
        .press("d")
        .see("lemon, isolated")
        .press("Enter")
        .see("started omp_");
    tmux.press("Enter").see("── resumed").press("Home").see("> Add a greeting").press("Enter");
    tmux.resize(150, 40).see("ACTIVITY").press("r").see("refreshed").press("q").see("ended 0").see(" icanon");
}

#[test]
#[ignore = "needs tmux"]
fn a_key_approves_only_a_request_that_was_on_the_screen_whole() {
    let world = World::default();
    let long = format!("touch second{}", "\n# filler".repeat(40));
    let id = world.start(
        &["--approval-mode", "write"],
        [Step::bash("touch first"), Step::bash(&long), Step::bash("touch third"), Step::say("Done.")],
    );
    let tmux = Tmux::open(&world, "");
    tmux.see("needs approval").press("a a").see("only just appeared").see("a approve once").press("a");
    tmux.see("scroll to its end").press("a").see("there is more of this request");
    assert_eq!(world.sh("ls"), "README.md\nfirst");

    // The key is on its way while someone else answers, and the next request takes the place of this one.
    tmux.press("End").see("a approve once");
    panel(&world).signal(Signal::SIGSTOP);
    tmux.press("a");
    world.cli(&["deny", &world.approvals(&id, 1)[0]]).ok();
    world.until(&id, |session| session.pending_approvals.iter().any(|pending| pending.details.contains("third")));
    panel(&world).signal(Signal::SIGCONT);
    tmux.see("command: touch third").see("a approve once");
    assert_eq!(world.show(&id).approvals.approved, 1);
    tmux.see("a approve once").press("a").see("idle (completed)");
    assert_eq!(world.sh("ls"), "README.md\nfirst\nthird");
}

#[test]
#[ignore = "needs tmux"]
fn the_panel_has_no_colour_if_asked_outlives_its_daemon_and_gives_the_terminal_back_at_a_signal() {
    let world = World::default().with("NO_COLOR", "1");
    world.start(&[], [Step::say("Slow").gated("never")]);
    let tmux = Tmux::open(&world, "");
    let painted = tmux.see("running").run(&["capture-pane", "-p", "-e"]);
    assert!(painted.contains("\u{1b}[1") && !painted.contains("[36m") && !painted.contains("38;5"), "{painted:?}");
    kill_daemon(&world);
    tmux.see("the daemon is gone");
    world.cli(&["list"]).ok();
    tmux.see("failed");
    panel(&world).signal(Signal::SIGTERM);
    tmux.see("ended 0").see(" icanon");
}

#[test]
#[ignore = "needs tmux"]
fn a_draft_outlasts_a_refusal_its_session_and_a_daemon_that_restarts_stops_and_dies() {
    let world = World::default().with_stand_in();
    world.add_tasks([world.shell_task("notes", "echo \"$TOLD\" >> notes")]);
    world.settle(&["notes"]);
    let id = world.cli(&["start", "--model", "stand/in", "Hello"]).ok().stdout.trim().to_owned();
    let tmux = Tmux::open(&world, "");
    tmux.select("Hello").press("Enter s").write("Too late");
    world.cli(&["close", &id]).ok();
    tmux.see("closed").press("Enter").see("has stored no conversation").see("│ Too late");
    tmux.press("Escape").see("not sent yet: “Too late”").press("Enter");

    tmux.select("notes").press("Enter s").write("sh touch more").see("Reply to notes");
    world.cli(&["restart"]).ok();
    let daemon = world.daemon();
    let stopped_at = std::time::Instant::now();
    daemon.signal(Signal::SIGSTOP);
    tmux.see("the daemon does not answer");
    let waited = stopped_at.elapsed();
    daemon.signal(Signal::SIGCONT);
    assert!(waited.as_secs() < 15, "{waited:?}");
    tmux.miss("the daemon does not answer");
    kill_daemon(&world);
    tmux.see("the daemon is gone").press("Enter").see("connection to the daemon was lost").see("│ sh touch more");
    world.cli(&["list"]).ok();
    tmux.miss("the daemon is gone").press("Enter").see("sent as a prompt").see("> sh touch more");
    tmux.see_line(&["ready", "1 file +3"]).press("Home").see("── completed");
    assert_eq!(tmux.screen().matches("> sh echo").count(), 2, "a turn is shown twice");
    tmux.press("Enter q").see("Close the panel?").press("y").see("ended 0");
}

#[test]
fn the_badge_starts_no_daemon_and_the_panel_needs_a_terminal() {
    let world = World::default();
    assert_eq!(world.cli(&["status", "--short"]).ok().stdout, "");
    world.cli(&["tui"]).exits(1).says("needs a terminal");
    assert!(!world.state.exists());
}
