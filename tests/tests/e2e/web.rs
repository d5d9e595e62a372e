//! The web page, in Chromium and over bare HTTP.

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
fn a_browser_starts_approves_steers_configures_reviews_merges_and_resumes() {
    let world = World::default().with("LEMON_OMP_DAILY_COST", "0.08");
    let [greet, remove, look] = three_tasks(&world);
    let mut browser = Browser::visit(&world);
    browser.see("main", "No sessions yet").audit("empty").click("text=New session");
    browser.fill("#prompt", &format!("{greet}\n\n{remove}\n \n{look}")).fill("[name=cwd]", "/no/such/folder");
    browser.step(json!(["select", "[name=approval_mode]", "write"])).click("[name=isolate]").click("[name=parallel]");
    browser.click("text=Browse omp models").click("li:has-text('mock/big') >> text=Use");
    browser.see("[name=isolate]:checked", "");
    browser.click("button:text-is('Start')").see("#receipt", "task 1").audit("new");
    browser.fill("[name=cwd]", world.repo.to_str().unwrap()).step(json!(["doubleClick", "button:text-is('Start')"]));
    browser.see("#receipt", "task 3: omp_").step(json!(["reload"]));
    let ids: Vec<String> =
        serde_json::from_value(browser.evaluate("[...document.querySelectorAll('.worker')].map(it => it.id)")).unwrap();
    assert_eq!((ids.len(), world.json(&["list"]).json()["sessions"].as_array().unwrap().len()), (3, 3));
    eventually("the title counts all three", || {
        browser.evaluate("document.title").as_str()?.starts_with("(3) Needs you").then_some(())
    });
    browser
        .audit("batch")
        .click(".approval:has-text('Scout') >> button:text-is('Approve')")
        .go("/omp")
        .see(".approval", "rm README.md")
        .audit("busy");
    browser.click(".approval:has-text('rm README.md') >> button:text-is('Deny')").see("#receipt", "denied");

    browser.click(&format!("#{} .task", ids[0])).fill("#message", "Also say hello");
    browser
        .click(".approval:has-text('echo hello > greeting') >> button:text-is('Approve')")
        .click("#message")
        .see("#unfinished", "Half-way.");
    assert_eq!(
        browser.evaluate("[document.activeElement.id, document.activeElement.value]"),
        json!(["message", "Also say hello"])
    );
    browser.step(json!(["press", "Control+Enter"])).see("#receipt", "sent as a steer");
    world.model.open("steered");
    browser.see("#transcript", "Hello, as steered.").see(".pill", "idle (completed)").see("#worktree", "git merge ");
    browser
        .click("#configure summary")
        .audit("session")
        .click("text=Browse omp models")
        .see("main", "no listed price")
        .audit("models");
    browser
        .click("[name=free]")
        .click("button:text-is('Search')")
        .step(json!(["miss", "text=mock/big"]))
        .click("text=Switch");
    browser
        .see("#facts", "mock/vendor/free")
        .click("text=Review the diff")
        .see(".patch .added", "+hello")
        .audit("diff");
    browser.click("button:text-is('Merge')").see("#receipt", "merged ");
    assert_eq!((&*world.read("greeting"), world.wait(&ids[1]).approvals.denied), ("hello\n", 1));

    browser
        .go(&format!("/omp/sessions/{}", ids[2]))
        .see("#transcript", "<script>document.title='owned'</script>inert 漢字");
    assert_eq!(
        browser.evaluate("[/[\\u001b\\u202e]/.test(document.body.textContent), document.scripts.length]"),
        json!([false, 1])
    );
    world.wait(&ids[2]);
    browser.click("text=Transcript tail").see(".messages", "Result submitted.").audit("subagent");

    browser
        .go(&format!("/omp/sessions/{}", ids[0]))
        .click("text=Close session")
        .click("text=Resume…")
        .see("main", "isolated on")
        .audit("history");
    let stored = "article:has-text('Add a greeting')";
    browser
        .fill(&format!("{stored} [name=text]"), world.model.assign("Once more", [Step::fail(400)]))
        .click(&format!("{stored} button"));
    browser.see(".note.bad", "400").audit("failed").click("text=Close session").see(".pill", "closed");
    browser.go("/omp/cost").see(".chart", "Daily limit $0.08").see("table", "mock/big").audit("cost");
    browser
        .go("/omp")
        .audit("ended")
        .click("text=Review")
        .click("text=Discard…")
        .audit("discard")
        .click("text=Discard for good")
        .see("#receipt", "removed");
    assert!(!std::path::Path::new(&world.show(&ids[0]).cwd).exists());
}

#[test]
#[ignore = "needs Chromium"]
fn an_open_page_keeps_its_draft_through_a_killed_daemon_and_offers_to_continue() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "1");
    let id = world.start(&[], [Step::bash("true"), Step::say("Slow").gated("never")]);
    world.model.reach("never");
    world.start(&["--queue"], []);
    let mut browser = Browser::visit(&world);
    browser.see("h2", "Queued").audit("queue").click(".rows >> text=Cancel").see("h2", "Ended");
    browser.go(&format!("/omp/sessions/{id}")).fill("#message", "Half a thought");
    kill_daemon(&world);
    browser.see("#offline", "does not answer").click("button:text-is('Steer')").see("#receipt", "outcome is unknown");
    assert_eq!(browser.evaluate("message.value"), "Half a thought");
    world.cli(&["list"]).ok();
    browser.see(".pill", "failed").step(json!(["miss", "#offline"]));
    browser
        .click("text=Resume…")
        .click("text=Continue interrupted work")
        .see("#transcript", "Your last turn was cut off");
    browser
        .click("text=Close session")
        .fill("#reply-text", world.model.assign("One thing more", [Step::say("Reopened.")]))
        .click("text=Send reply")
        .see("#transcript", "Reopened.");
    browser.click("text=Log out").see("h1", "Log in from the terminal").audit("login");
    world.cli(&["token", "list"]).says("no tokens");
}

#[test]
fn a_link_works_once_and_only_our_own_pages_can_send_a_form_which_runs_once() {
    let world = World::default();
    let id = world.run(&[], [Step::say("Done.")]).id;
    let link = world.cli(&["web"]).ok().stdout;
    let (address, path) = link.trim().strip_prefix("http://").unwrap().split_once('/').unwrap();
    let (log_in, origin) = (format!("GET /{path}"), format!("Origin: http://{address}"));
    assert_eq!(http(address, &log_in, &["Host: rebound.example"], "").status, 403);
    let head = http(address, &log_in, &[], "").head;
    assert!(head.contains("; httponly; samesite=lax") && head.contains("script-src 'self';"), "{head}");
    assert_eq!([http(address, &log_in, &[], "").status, http(address, "GET /omp", &[], "").status], [401; 2]);

    let cookie = format!("Cookie: other=1; {}", head.split("set-cookie: ").nth(1).unwrap().split(';').next().unwrap());
    assert!(http(address, "GET /omp", &[&cookie], "").body.contains(&*id));
    let form = format!(
        "operation=start&parallel=true&nonce=1&back=//elsewhere.example&text=Hello&cwd={}",
        world.repo.display()
    );
    let post = |headers: &[&str], form: &str| http(address, "POST /omp/do", headers, form);
    let refused = [&[&*cookie][..], &[&cookie, "Origin: http://127.0.0.1:1"], &[&cookie, "Origin: null"], &[&origin]];
    assert_eq!(refused.map(|headers| post(headers, &form).status), [403, 403, 403, 401]);
    assert_eq!([0; 2].map(|_| post(&[&cookie, &origin], &form).status), [303; 2]);
    assert!(post(&[&cookie, &origin], &form.replace("Hello", "")).head.contains("location: /omp?receipt="));
    assert_eq!(world.json(&["list"]).json()["sessions"].as_array().unwrap().len(), 1);
    Ran::from(world.command(&["web"]).env("LEMON_OMP_OWNER", "bot").output().unwrap()).exits(1).says("admin");
}

#[test]
fn behind_a_proxy_links_and_cookies_are_for_its_address() {
    let mut world = World::default().with("LEMON_OMP_WEB_URL", "https://build.example.com");
    let address = world.listen();
    let link = world.cli(&["web"]).ok().stdout;
    let log_in = format!("GET {}", link.trim().strip_prefix("https://build.example.com").unwrap());
    assert_eq!(http(&address, &log_in, &["Host: other.example.com"], "").status, 403);
    assert!(http(&address, &log_in, &["Host: build.example.com"], "").head.contains("; secure"));
}
