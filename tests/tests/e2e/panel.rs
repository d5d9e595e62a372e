//! The terminal panel, in tmux.

use crate::prelude::*;
use crate::web::three_tasks;

fn panel(world: &World) -> Process {
    world.inhabitants().into_iter().find(|process| process.command.trim_end().ends_with(" tui")).unwrap()
}

/// Opens the detail view of the session with this title.
fn open(tmux: &Tmux, title: &str) {
    eventually(title, || {
        let screen = tmux.screen();
        let row = |text: &str| screen.lines().position(|line| line.contains(text));
        match row(title)?.cmp(&row("›")?) {
            std::cmp::Ordering::Equal => return Some(()),
            std::cmp::Ordering::Less => tmux.press("Up"),
            std::cmp::Ordering::Greater => tmux.press("Down"),
        };
        let marked = |screen: &str| screen.lines().position(|line| line.contains('›'));
        eventually("the selection moves", || (marked(&tmux.screen()) != marked(&screen)).then_some(()));
        None
    });
    tmux.press("Enter").see("Enter back");
}

#[test]
#[ignore = "needs tmux"]
fn the_panel_starts_approves_steers_configures_reviews_merges_and_resumes() {
    let world = World::default();
    let tasks @ [greet, remove, look] = three_tasks(&world);
    let tmux = Tmux::open(&world, "");
    tmux.see("No sessions yet").press("?").see("approve it once").press("q");
    for (started, task) in tasks.iter().enumerate() {
        tmux.press("N Tab Tab BTab")
            .write(task)
            .see("approval mode: write · isolate: on")
            .press("Enter")
            .see(&format!("omp {0}▶ {0}!", started + 1));
        tmux.see("started omp_");
    }
    world.cli(&["status", "--short"]).ok().says("omp 3▶ 3!");
    open(&tmux, look);
    tmux.see("a approve once").press("a").see("idle (completed)").press("End").see("</script>inert 漢字");
    assert_ne!(tmux.run(&["display-message", "-p", "#{pane_title}"]).trim(), "owned");
    tmux.press("} v").see("Subagent Scout").press("End").see("Result submitted.").press("q Enter").see("STATUS");
    open(&tmux, remove);
    tmux.see("rm README.md")
        .see("n deny")
        .press("n")
        .see("1 denied")
        .see("idle (completed)")
        .press("Enter")
        .see("STATUS");
    open(&tmux, greet);
    tmux.see("a approve once").press("a");
    world.model.reach("steered");
    tmux.press("s").write("Also say hello").press("Enter").see("sent as a steer");
    world.model.open("steered");
    tmux.see("idle (completed)")
        .press("End")
        .see("Hello, as steered.")
        .press("Home m")
        .see("no listed price")
        .write("free");
    tmux.see("› mock/vendor/free [free]").press("Enter").see("it now uses mock/vendor/free");
    tmux.press("D").see("+hello").press("M").see("merged ");
    assert_eq!(world.read("greeting"), "hello\n");

    tmux.press("f")
        .write(world.model.assign("Take your time", [Step::say("Slow").gated("never")]))
        .press("Enter")
        .see("sent as a prompt");
    tmux.press("R")
        .write("Take your time")
        .press("Enter")
        .see("sent as a redirect")
        .press("c")
        .see("cancelled the turn");
    tmux.press("x").see("closed omp_").press("d").see("lemon, isolated").press("Enter").see("started omp_").see("of 4");
    tmux.run(&["resize-window", "-x", "150", "-y", "12"]);
    tmux.see("ACTIVITY").press("r").see("refreshed");
    tmux.run(&["resize-window", "-x", "150", "-y", "40"]);
    tmux.press("q").see("ended 0").see(" icanon");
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
fn the_badge_starts_no_daemon_and_the_panel_needs_a_terminal() {
    let world = World::default();
    assert_eq!(world.cli(&["status", "--short"]).ok().stdout, "");
    world.cli(&["tui"]).exits(1).says("needs a terminal");
    assert!(!world.state.exists());
}
