//! Sessions on the web page, and what it does when things move or fail.

use crate::prelude::*;

pub const HOSTILE: &str = "<script>document.title='owned'</script>\u{1b}]0;owned\u{7}\u{1b}[2J\u{202e}inert 漢字";

/// The prompts of three workers: one to approve, one to deny, and one with a subagent and a hostile answer.
pub fn three_tasks(world: &World) -> [&'static str; 3] {
    let child = Step::subagent("Scout", [Step::hand_back("Nothing odd here.")]);
    world.model.assign("Also say hello", [Step::say("Hello, as steered.")]);
    [
        world
            .model
            .assign("Add a greeting", [Step::bash("echo hello > greeting"), Step::say("Half-way.").gated("steered")]),
        world.model.assign("Remove the README", [Step::bash("rm README.md"), Step::say("I was denied.")]),
        world.model.assign("Look around", [child, Step::say(HOSTILE), Step::say(HOSTILE)]),
    ]
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_starts_approves_steers_configures_merges_and_resumes_sessions() {
    let world = World::default();
    let [greet, remove, _] = three_tasks(&world);
    let scout = [Step::bash("echo early-find"), Step::hand_back("Nothing odd here.").gated("scouted")];
    let look = world.model.assign("Scout it", [Step::subagent("Scout", scout), Step::say(HOSTILE), Step::say(HOSTILE)]);
    let mut browser = Browser::visit(&world);
    browser.see("main", "No tasks yet").audit("empty").click("text=New task").click("[value=session]");
    browser.fill("[name=message]", &format!("{greet}\n\n{remove}\n \n{look}")).fill("[name=workspace]", "/no/such");
    browser.step(json!(["select", "[name=approval_mode]", "write"])).click("[name=isolate]").click("[name=parallel]");
    browser.click("text=Browse omp models").fill("[name=search]", "mock big").press("Enter").miss("text=mock/unpriced");
    browser.click("li:has-text('mock/big') >> text=Use").see("[name=isolate]:checked", "").step(json!(["reload"]));
    browser.click("button:has-text('Start')").see("#receipt", "task 1").audit("new");
    browser.has("document.querySelector('[name=model]').value", json!("mock/big"));
    browser.fill("[name=workspace]", world.repo.to_str().unwrap());
    browser.step(json!(["doubleClick", "button:has-text('Start')"])).see("#receipt", "task 3: omp_").see(".entry", "");
    let ids: Vec<String> =
        serde_json::from_value(browser.evaluate("[...document.querySelectorAll('.entry')].map(it => it.id)")).unwrap();
    assert_eq!((ids.len(), world.json(&["list"]).json()["sessions"].as_array().unwrap().len()), (3, 3));
    eventually("the title counts all three", || {
        browser.evaluate("document.title").as_str()?.starts_with("(3) Needs you").then_some(())
    });
    browser.audit("batch").go("/omp/new").see("[value=session]:checked", "");
    let kept = "['model', 'message', 'parallel'].map(name => new FormData(document.forms.new).get(name))";
    browser.has(kept, json!(["mock/big", "", null]));

    browser.go("/omp").see(".approval", "rm README.md").audit("busy");
    browser.press_on(".approval:has-text('rm README.md') >> button:text-is('Deny')", "Enter");
    browser.see("#receipt", "denied the request of “Remove the README”").miss(".approval:has-text('rm README.md')");
    browser.has("document.activeElement.id", json!("approvals"));
    browser.click(".approval:has-text('Scout') >> button:text-is('Approve')");

    browser.go(&format!("/omp/tasks/{}?whole=true", ids[0])).fill("#message", "Also say hello");
    browser.click(".approval:has-text('echo hello > greeting') >> button:text-is('Approve')").click("#message");
    browser.see("#unfinished", "Half-way.").miss(".approval");
    browser.has("[document.activeElement.id, document.activeElement.value]", json!(["message", "Also say hello"]));
    browser.press("Control+Enter").see("#receipt", "sent as a steer").has("message.value", json!(""));
    browser.fill("#message", world.model.assign("And then wave", [Step::say("Waved.")])).click("#follow-up");
    browser.see(".waiting", "And then wave").audit("running");
    world.model.open("steered");
    browser.see("#transcript", "Waved.").see(".pill", "idle (completed)").miss(".waiting").see("#facts", "Sandbox");
    browser.click("#worktree summary").see("#worktree", "git merge ").click("#configure summary").audit("session");
    browser.click("text=Browse omp models").see("main", "no listed price").audit("models");
    browser.click("[name=free]").click("button:text-is('Search')").miss("text=mock/big").click("text=Switch");
    browser.see("#facts", "mock/vendor/free").see(".file .added", "hello");
    browser.click("button:text-is('Merge')").see("#receipt", "merged ");
    assert_eq!((&*world.read("greeting"), world.wait(&ids[1]).approvals.denied), ("hello\n", 1));

    browser.go(&format!("/omp/tasks/{}", ids[2])).click("text=Transcript tail").see("#messages", "Scout");
    world.model.open("scouted");
    browser.see("#messages", "Nothing odd here.").audit("subagent").go(&format!("/omp/tasks/{}", ids[2]));
    browser.see("#transcript", "<script>document.title='owned'</script>inert 漢字");
    browser.has("[/[\\u001b\\u202e]/.test(document.body.textContent), document.scripts.length]", json!([false, 1]));

    world.cli(&["close", &ids[0]]).ok();
    browser.go("/omp/history").see("main", "isolated on").audit("history");
    let stored = "article:has-text('Add a greeting')";
    browser.fill(&format!("{stored} [name=message]"), world.model.assign("Once more", [Step::fail(400)]));
    browser.click(&format!("{stored} button")).see(".note.bad", "400").see("#earlier", "Waved.").audit("failed");
    browser.click("text=Close…").click("text=Close it").see(".pill", "closed");
    browser.go(&format!("/omp/tasks/{}", ids[0])).see("#transcript", "Once more").see("#transcript", "Waved.");
    browser.click("text=Discard…").audit("discard").click("text=Discard for good").see("#receipt", "removed");
    assert!(!std::path::Path::new(&world.show(&ids[0]).cwd).exists());
}

#[test]
#[ignore = "needs Chromium"]
fn a_draft_outlasts_a_stopped_and_a_killed_daemon_and_a_resume_has_its_history() {
    let world = World::default();
    let id = world.start(&[], [Step::bash("echo first-step"), Step::say("Slow").gated("never")]);
    world.model.reach("never");
    let mut browser = Browser::visit(&world);
    browser.go(&format!("/omp/tasks/{id}")).fill("#message", "Half a thought");
    let daemon = world.daemon();
    daemon.signal(Signal::SIGSTOP);
    browser.see("#offline", "does not answer").audit("offline");
    daemon.signal(Signal::SIGCONT);
    browser.miss("#offline");

    kill_daemon(&world);
    browser.see("#offline", "does not answer").click("#send").see("#receipt", "outcome is unknown");
    world.cli(&["list"]).ok();
    browser.see(".pill", "failed").miss("#offline").has("message.value", json!("Half a thought"));
    browser.step(json!(["reload"])).see(".pill", "failed").has("message.value", json!("Half a thought"));

    browser.click("text=Resume…").audit("resume").click("text=Continue interrupted work");
    browser.see("#transcript", "Your last turn was cut off").see("#earlier", "echo first-step");
    browser.click("text=Close…").click("text=Close it").see(".pill", "closed");
    browser.fill("#message", world.model.assign("One thing more", [Step::say("Reopened.")])).click("#send");
    browser.see("#transcript", "Reopened.");
}

/// Clicks the button in the same instant that an update first makes `condition` hold, and says whether a form was sent.
fn click_as_it_moves(browser: &mut Browser, condition: &str, button: &str, cause: impl FnOnce()) -> Value {
    browser.miss("[aria-disabled]").evaluate(&format!(
        "window.wasSent = new Promise(done => new MutationObserver((_, observer) => {{
            if (!({condition})) return;
            observer.disconnect();
            const button = document.querySelector({button:?});
            button.click();
            done(button.form.hasAttribute('aria-busy'));
        }}).observe(document.body, {{childList: true, subtree: true}})); 0"
    ));
    cause();
    browser.evaluate("wasSent")
}

#[test]
#[ignore = "needs Chromium"]
fn a_queue_shows_what_it_holds_and_no_click_lands_on_a_row_that_has_just_moved() {
    let world = World::default().with_stand_in().with("LEMON_OMP_MAX_SESSIONS", "1");
    world.add_tasks([world.shell_task("unread", "echo work > work.txt")]);
    world.settles_as("unread", TaskState::Ready, "");
    world.cli(&["pause"]).ok();
    let task = |number| world.shell_task(&format!("later-{number}"), &format!("echo {number} > later.txt"));
    let queued = world.add_tasks((0..205).map(task));
    let mut browser = Browser::visit(&world);
    browser.see("#troubles", "the queue is paused").see("[aria-label='To review']", "unread");
    browser.see("h2", "Waiting 205").miss("text=later-204").audit("queue");

    let (first, second) = (&queued[0].id, &queued[1].id);
    let is_gone = format!("!document.querySelector('#close-{first}')");
    let close_first = || drop(world.cli(&["close", first]).ok());
    assert_eq!(click_as_it_moves(&mut browser, &is_gone, &format!("#close-{second} button"), close_first), false);
    browser.click(&format!("#close-{second} button")).see("#receipt", "closed later-1");

    browser.fill("[name=search]", "LATER-204 queued").miss("text=later-3").click("text=later-204");
    browser.see("#prompt", "echo 204 > later.txt").see("#facts", "stand/in").audit("queued");
    let session = world.cli(&["start", "--queue", "--model", "stand/in", "A queued session's words"]).ok().stdout;
    browser
        .go(&format!("/omp/tasks/{}", session.trim()))
        .see("#prompt", "A queued session's words")
        .see("#facts", "stand/in");
}

#[test]
#[ignore = "needs Chromium"]
fn a_turn_that_ends_under_a_finger_closes_nothing_and_a_need_is_notified() {
    let world = World::default().with_stand_in();
    let id = world.cli(&["start", "--model", "stand/in", "hold"]).ok().stdout.trim().to_owned();
    let mut browser = Browser::visit(&world);
    browser.step(json!(["look", 375, 700, "light"])).go(&format!("/omp/tasks/{id}")).see("button", "Cancel turn");
    browser.evaluate("window.aim = document.querySelector('[id^=cancel-] button').getBoundingClientRect(); 0");
    world.cli(&["cancel", &id]).ok();
    browser.miss("text=Cancel turn");
    browser
        .has("document.elementFromPoint(aim.x + aim.width / 2, aim.y + aim.height / 2).closest('form')", json!(null));
    browser.evaluate("document.documentElement.style.fontSize = '200%'");
    assert_eq!(browser.ask(json!(["audit"])), json!([]), "with large text");

    browser.go("/omp").see("h1", "Board").evaluate(
        "document.hasFocus = () => false;
         window.told = new Promise(done => window.Notification = class {
             static permission = 'granted';
             static requestPermission = async () => 'granted';
             constructor(title, {body}) { done(body) }
         }); 0",
    );
    browser.click("#notify").see("#notify[aria-pressed=true]", "");
    world.cli(&["start", "--model", "stand/in", "ask nicely"]).ok();
    browser.has("told", json!("ask nicely: needs approval"));
}

#[test]
#[ignore = "needs Chromium"]
fn each_days_cost_is_a_figure_and_cached_and_unpriced_tokens_have_their_own() {
    let world = World::default().with("LEMON_OMP_DAILY_COST", "50");
    world.run(&[], [Step { input_tokens: Some(5000), cached_tokens: Some(4321), ..Step::say("From the cache.") }]);
    world.run(&["--model", "mock/unpriced"], [Step::say("For who knows what.")]);
    let report = world.json(&["cost"]).json();
    let usage: lemon_omp_protocol::api::Usage = serde_json::from_value(report["usage"].clone()).unwrap();
    assert!(usage.cache_read == 4321 && usage.unpriced_tokens > 0, "{usage:?}");
    let mut browser = Browser::visit(&world);
    browser.go("/omp/cost").see(".heading", "daily limit of $50.00").see("#days td:last-child", &usage.price());
    browser.see("#models tr:has-text('mock/big')", "4,321").see("#models tr:has-text('mock/unpriced') td", "unpriced");
    browser.has("document.querySelector('.bar-of-day rect').getAttribute('width')", json!("100.00%")).audit("cost");
}

#[test]
fn the_form_takes_all_that_add_does_and_an_error_is_shown_as_it_is_written() {
    let world = World::default().with_stand_in();
    world.cli(&["pause"]).ok();
    let visitor = Visitor::log_in(&world);
    let repo = world.repo.to_str().unwrap();
    let list = "\u{feff}- [ ] sh true\r\n  name: one\r\n- [x] done already\r\n- [ ] sh true\r\n  name: two\r\n";
    let options =
        [("model", "stand/in"), ("check", "true"), ("repairs", "5"), ("cost_limit", "$2"), ("time_limit", "30m")];
    let file = [("workspace", repo), ("file\"; filename=\"night.md", list)];
    assert_eq!(visitor.submit("start", &[&file[..], &options].concat()).json()["page"], "/omp");
    let third = [("workspace", repo), ("message", "sh true"), ("name", "three"), ("after", "one, two")];
    assert_eq!(visitor.submit("start", &[&third[..], &options].concat()).status, 200);
    let [one, three] = ["one", "three"].map(|name| world.task(name));
    assert_eq!((one.max_repairs, one.check_command.as_deref(), three.after.len()), (5, Some("true"), 2));
    let page = visitor.page("/omp/tasks/three", "Budget");
    assert!(page.contains("$2.00, 30m00s") && page.contains("stand/in"), "{page}");

    let refusal = |fields: &[(&str, &str)]| visitor.submit("start", fields).json()["html"].as_str().unwrap().to_owned();
    let outside = world.root().join("outside");
    world.write(outside.join("file"), "");
    let error = refusal(&[("workspace", outside.to_str().unwrap()), ("message", "Hello")]);
    assert!(error.contains(outside.to_str().unwrap()) && !error.contains("--"), "{error}");
    assert!(refusal(&[("workspace", "src/app"), ("message", "Hello")]).contains("begins with / or ~"));
    assert!(refusal(&[("workspace", repo), ("message", "Hello"), ("time_limit", "30")]).contains("time limit: "));
    assert_eq!(world.review().len(), 3);
}
