//! Several daemons and a real nats-server, while all goes well.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lemon_omp_actors::api::params::List;
use lemon_omp_actors::fleet::{Duty, LocalHost};
use lemon_omp_actors::{Failure, Supervisor};

use crate::prelude::*;

fn on(host: &str) -> [&str; 4] {
    ["--workspace", "app", "--on", host]
}

fn ids(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|session| session["id"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs nats-server"]
fn a_session_is_started_through_one_approved_through_a_second_watched_from_a_third_and_fetched() {
    let nats = Nats::start(1, "");
    let hosts = ["a", "b", "c"].map(|name| nats.host(name));
    let [a, b, c] = &hosts;
    assemble(&hosts);
    let (mut watcher, mut watcher_at_home) = (c.wire(), b.wire());
    let steps =
        [Step::bash("echo one > one.txt && git add . && git commit -qm One && echo two > two.txt"), Step::say("Done.")];
    let id = a.start(&[&on("b")[..], &["--isolate", "--approval-mode", "write"]].concat(), steps);
    assert!(hosts.iter().all(|host| host.show(&id[4..10]).host.as_deref() == Some("b")));

    let asked = watcher.next(|frame| frame["event"] == "exec.approval.requested")["payload"].take();
    let approval = asked["approvalId"].as_str().unwrap();
    a.cli(&["approvals"]).ok().says("echo one > one.txt");
    c.cli(&["approve", approval]).ok();
    assert_eq!(code(a.json(&["deny", approval]), 1), "OMP_APPROVAL_CONFLICT");
    let settled = watcher.next(|frame| frame["payload"]["reason"] == "settled")["payload"]["session"].take();
    assert_eq!((&settled["host"], &settled["result"]), (&json!("b"), &json!("Done.")));
    assert_eq!(watcher_at_home.next(|frame| frame["payload"]["reason"] == "settled")["payload"]["session"], settled);
    assert_paid_for(&a.wait(&id), 2);
    assert_eq!([a, b, c].map(|host| host.model.calls().len()), [0, 2, 0]);
    c.cli(&["log", &id]).ok().says("Done.");
    c.cli(&["diff", &id]).ok().says("+two");
    c.cli(&["approvals", "--history"]).ok().says(approval);
    assert_eq!(c.json(&["cost", "--by", "host"]).ok().json()["rows"][0]["key"], "b");

    // One checkout has the base, and one shares no history with the worker's.
    c.sh(&format!("git fetch -q {}; git checkout -q FETCH_HEAD", b.repo.display()));
    a.sh("git commit -q --amend -m Other");
    let branch = c.json(&["fetch", &id]).ok().json()["branch"].as_str().unwrap().to_owned();
    a.cli(&["fetch", &id]).ok().says(&branch);
    for host in [a, c] {
        assert_eq!(host.sh(&format!("git show {branch}:two.txt; git log -1 --format=%s {branch}^")), "two\nOne");
        host.sh("git fsck --strict");
    }
    let worktree = c.show(&id).cwd;
    assert_eq!(b.sh(&format!("git -C {worktree} status --porcelain; git for-each-ref refs/lemon-omp")), "?? two.txt");
    b.write(format!("{worktree}/two.txt"), "three");
    c.cli(&["fetch", &id]).ok();
    assert_eq!(c.sh(&format!("git show {branch}:two.txt")), "three");
    c.sh(&format!("git checkout -q {branch}; git commit -qm Mine --allow-empty; git checkout -q --detach"));
    c.cli(&["fetch", &id]).exits(1).says("--branch");
    assert_eq!(c.sh(&format!("git log -1 --format=%s {branch}")), "Mine");

    let history = c.json(&["close", &id]).ok().session().omp_session_id.unwrap();
    assert_eq!(a.json(&["worktrees"]).ok().json()["worktrees"][0]["id"], id);
    let resumed = a.json(&["resume", &history, &script([Step::say("Again.")])]).ok().session();
    assert_eq!((resumed.host.as_deref(), &resumed.cwd), (Some("b"), &worktree));
    assert_eq!(c.wait(&resumed.id).result.as_deref(), Some("Again."));
    assert!(b.model.last_call().mentions("echo one"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_start_goes_where_its_needs_are_met_and_there_is_room() {
    let nats = Nats::start(1, "");
    let hosts = [("a", "arch=x86"), ("b", "arch=arm, gpu=yes"), ("c.example", "arch=arm")].map(|(name, labels)| {
        nats.stand_in_host(name).with("LEMON_OMP_LABELS", labels).with("LEMON_OMP_MAX_SESSIONS", "1")
    });
    let [a, b, c] = &hosts;
    assemble(&hosts);
    c.cli(&["hosts"]).ok().says("arch=arm gpu=yes");
    let start = |door: &World, options: &[&str]| door.json(&[&["start", "hold", "--workspace"], options].concat());
    for unmet in [&["other"][..], &["app", "--on", "d"], &["app", "--on", "a", "--label", "gpu=yes", "--queue"]] {
        assert_eq!(code(start(a, unmet), 1), "OMP_NO_HOST");
    }
    let keyed = ["app", "--label", "arch=arm", "--label", "gpu=yes", "--idempotency-key", "once"];
    let first = start(a, &keyed).ok().session();
    assert_eq!((first.host.as_deref(), &start(c, &keyed).ok().session().id), (Some("b"), &first.id));
    let second = start(b, &["app", "--label", "arch=arm"]).ok().session();
    assert_eq!(second.host.as_deref(), Some("c.example"));
    assert_eq!(code(start(a, &["app", "--label", "arch=arm"]), 1), "OMP_TOO_MANY_SESSIONS");
    let local = a.json(&["start", "hold"]).ok().session();
    assert_eq!(local.host.as_deref(), Some("a"));

    let [withdrawn, waiting] =
        [(); 2].map(|()| a.json(&["start", "--workspace", "app", "--queue", "Hello"]).ok().session());
    assert_eq!((b.show(&waiting.id).status, b.show(&waiting.id).host), (Status::Queued, None));
    assert_eq!(code(b.json(&["send", &waiting.id, "Hurry"]), 1), "OMP_SESSION_NOT_READY");
    c.cli(&["cancel", &withdrawn.id]).ok();
    let (mut paged, mut before) = (Vec::new(), Vec::new());
    loop {
        let options: Vec<_> =
            ["list", "--all", "--limit", "2"].into_iter().chain(before.iter().map(String::as_str)).collect();
        let page = b.json(&options).ok().json();
        paged.extend(ids(&page["sessions"]).into_iter().map(str::to_owned));
        let Some(next) = page["next"].as_str() else { break };
        before = vec!["--before".to_owned(), next.to_owned()];
    }
    assert_eq!(paged, [&waiting, &withdrawn, &local, &second, &first].map(|session| session.id.to_string()));
    let wait = b.spawn(&["--json", "wait", &waiting.id]);
    a.cli(&["close", &second.id]).ok();
    assert_eq!(Ran::from(wait).ok().json()["sessions"][0]["host"], "c.example");
    assert_eq!(
        (a.show(&withdrawn.id).status, c.read(c.shared.join("prompts"))),
        (Status::Closed, "hold\nHello\n".to_owned())
    );

    c.cli(&["stop", "--drain"]).ok();
    a.await_others(&["up", "left"]);
    assert_eq!(a.json(&["list"]).ok().json().get("unreachable"), None);
    a.cli(&["cost"]).ok().says("no answer from c.example");
}

#[test]
#[ignore = "needs nats-server"]
fn owners_scopes_and_floors_hold_across_hosts() {
    let nats = Nats::start(1, "");
    let mut hosts = ["a", "b"].map(|name| nats.stand_in_host(name).with("LEMON_OMP_MAX_SESSIONS", "1"));
    let address = hosts[0].listen();
    assemble(&hosts);
    let [a, b] = &hosts;
    let connect = |name, options: &[&str]| {
        Wire::open_websocket(&address).connect(json!({"auth": {"token": a.token(name, options)}}))
    };
    let mut owner = connect("owner", &["--owner", "bot", "--min-approval-mode", "always-ask"]);
    let (mut stranger, mut reader) =
        (connect("stranger", &["--owner", "other"]), connect("reader", &["--scope", "read"]));
    let start =
        |queue| json!({"workspace": "app", "on": "b", "prompt": "ask SECRET", "approvalMode": "yolo", "queue": queue});
    let [open, queued] = [false, true].map(|queue| owner.call("omp.sessions.start", start(queue))["session"].take());
    assert_eq!((&open["approvalMode"], &open["owner"]["sessionKey"]), (&json!("always-ask"), &json!("bot")));
    let approval = owner.next(|frame| frame["event"] == "exec.approval.requested")["payload"]["approvalId"].take();

    let answer = json!({"approvalId": approval, "decision": "approve_once"});
    assert_eq!(stranger.ask("exec.approval.resolve", answer.clone())["error"]["code"], "NOT_FOUND");
    assert_eq!(reader.ask("exec.approval.resolve", answer.clone())["error"]["code"], "FORBIDDEN");
    assert_eq!(reader.ask("omp.sessions.start", start(true))["error"]["code"], "FORBIDDEN");
    let mut bound = connect("bound", &["--workspace", "another"]);
    let message = json!({"id": open["id"], "message": "Hello"});
    for (method, params) in [("omp.sessions.start", start(false)), ("omp.sessions.send", message)] {
        assert!(bound.ask(method, params)["error"].to_string().contains("bound to: the workspace another"), "{method}");
    }
    for id in [&open["id"], &queued["id"]].map(|id| id.as_str().unwrap()).into_iter().flat_map(|id| [id, &id[..10]]) {
        for method in ["get", "close", "cancel", "log", "wait", "diff", "bundle", "send"] {
            let params = json!({"id": id, "ids": [id], "message": "Hello"});
            assert_eq!(
                stranger.ask(&format!("omp.sessions.{method}"), params)["error"]["code"],
                "NOT_FOUND",
                "{method}"
            );
        }
        assert_eq!(reader.ask("omp.sessions.close", json!({"id": id}))["error"]["code"], "FORBIDDEN");
    }
    assert_eq!(stranger.call("omp.sessions.list", json!({}))["sessions"], json!([]));
    assert_eq!(stranger.call("exec.approvals.get", json!({}))["pending"], json!([]));
    owner.call("exec.approval.resolve", answer);
    b.cli(&["approvals", "--history"]).ok().says("approved by token owner");
    owner.call("omp.sessions.close", json!({"id": open["id"]}));
    let queued = queued["id"].as_str().unwrap();
    a.approvals(queued, 1);
    assert_eq!(a.show(queued).approval_mode.unwrap().as_str(), "always-ask");
    // Events come in order, so any of the owner's would be before this one.
    let own = stranger.call("omp.sessions.start", json!({"cwd": a.repo, "prompt": "Hello"}))["session"]["id"].take();
    assert_eq!(stranger.next(|frame| frame["type"] == "event")["payload"]["session"]["id"], own);
}

#[test]
#[ignore = "needs nats-server"]
fn the_lowest_daily_limit_holds_for_all_hosts_together() {
    let nats = Nats::start(1, "");
    let hosts = [
        nats.host("a").with("LEMON_OMP_FLEET_DAILY_COST", format!("{}", DOLLARS_PER_CALL * 3.0)),
        nats.host("b").with("LEMON_OMP_METRICS_LISTEN", "127.0.0.1:0"),
    ];
    let [a, b] = &hosts;
    assemble(&hosts);
    assert_paid_for(&a.run(&[], [Step::bash("true"), Step::say("Done.")]), 2);
    b.await_metric(r#"lemon_omp_actor_restarts_total{host="b",actor="fleet_queue"} 0"#);
    let steps = [Step::bash("true").gated("told"), Step::bash("true"), Step::say("Too much.")];
    let id = b.start(&[], steps);
    b.await_metric(r#"lemon_omp_budget_used_ratio{host="b",budget="fleet"} 0.66"#);
    b.model.open("told");
    let stopped = b.wait(&id);
    assert_paid_for(&stopped, 1);
    assert_eq!(stopped.limit.unwrap().as_str(), "fleet_daily_cost");
    for host in &hosts {
        eventually("each refuses", || {
            let refused = host.json(&["start", "--queue", "--workspace", "app", "Hello"]);
            (refused.code == 1).then(|| refused.says("the fleet's daily cost limit is reached"))
        });
    }
}

#[test]
#[ignore = "needs nats-server"]
fn what_is_larger_than_the_servers_limit_arrives_whole() {
    let nats = Nats::start(1, "max_payload: 8192");
    let hosts = ["a", "b"].map(|name| nats.stand_in_host(name));
    let [a, b] = &hosts;
    assemble(&hosts);
    let (mut wire, prompt) = (a.wire(), format!("ask {}", "é".repeat(8000)));
    for queue in [false, true] {
        let start = json!({"workspace": "app", "on": "b", "prompt": prompt, "queue": queue, "isolate": true});
        let id = wire.call("omp.sessions.start", start)["session"]["id"].as_str().unwrap().to_owned();
        let asked = wire.next(|frame| frame["event"] == "exec.approval.requested");
        assert!(asked["payload"]["action"]["details"].as_str().unwrap().contains(&prompt[4..]));
        let worktree = a.show(&id).cwd;
        b.sh(&format!("head -c 3000000 /dev/urandom | base64 > {worktree}/large"));
        assert_eq!(a.cli(&["diff", &id]).ok().stdout, b.cli(&["diff", &id]).ok().stdout);
        a.cli(&["fetch", &id, "--branch", &id]).ok();
        assert_eq!(a.sh(&format!("git rev-parse {id}:large")), b.sh(&format!("git hash-object {worktree}/large")));
    }
    assert_eq!(b.read(b.shared.join("prompts")), format!("{prompt}\n{prompt}\n"));
}

#[test]
#[ignore = "needs nats-server"]
fn tls_and_a_password_are_used_and_a_bad_setting_is_refused_at_the_start() {
    let (keys, made) = (World::default(), rcgen::KeyPair::generate().unwrap());
    let certificate = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().self_signed(&made).unwrap();
    keys.write("cert.pem", certificate.pem());
    keys.write("key.pem", made.serialize_pem());
    let folder = keys.repo.display();
    let config = format!(
        "tls {{ cert_file: '{folder}/cert.pem', key_file: '{folder}/key.pem', ca_file: '{folder}/cert.pem', verify: true }}\nauthorization {{ user: u, password: 's@cret' }}"
    );
    let nats = Nats::start(1, &config);
    let line = Line::to(nats.addresses[0]);
    let host = |name, password| nats.host(name).with("LEMON_OMP_NATS", format!("tls://u:{password}@{}", line.address));
    let trusting = |name, password| {
        let files = [("CA", "cert.pem"), ("CERT", "cert.pem"), ("KEY", "key.pem")];
        files.into_iter().fold(host(name, password), |host, (what, file)| {
            host.with(&format!("LEMON_OMP_NATS_{what}"), keys.repo.join(file))
        })
    };
    host("a", "s%40cret").cli(&["serve"]).exits(1).says("certificate");
    let refused = trusting("a", "wr0ng").cli(&["serve"]).exits(1).says("authorization");
    assert!(!refused.stderr.contains("wr0ng"));
    let hosts = ["a", "b"].map(|name| trusting(name, "s%40cret"));
    assemble(&hosts);
    trusting("a", "s%40cret").cli(&["serve"]).exits(1).says("already has a host named a");
    trusting("", "s%40cret").cli(&["serve"]).exits(1).says("--host-name");
}

#[test]
#[ignore = "needs nats-server, Chromium and tmux"]
fn the_web_page_and_the_panel_follow_a_session_of_another_host() {
    let nats = Nats::start(1, "");
    let hosts = ["a", "b"].map(|name| nats.stand_in_host(name));
    let [a, b] = &hosts;
    assemble(&hosts);
    let (mut browser, panel) = (Browser::visit(a), Tmux::open(a, ""));
    let id = b.json(&["start", "ask far-away"]).ok().session().id;
    panel.see("needs approval");
    browser.see("main", "far-away").see(".entry", "b:").click("button[value=approve_once]");
    assert_eq!(b.wait(&id).approvals.approved, 1);
    b.add_tasks([b.shell_task("remote", "echo there > there.txt")]);
    browser.click("[aria-label='To review'] a:has-text('remote')").see(".file .added", "there");
    browser.click("text=Land on").see("#heading", "landed").go("/omp").see(".entry", "far-away");
    assert_eq!(b.read("there.txt"), "there\n");
    kill_daemon(b);
    panel.see("unreachable");
    browser.see(".entry", "unreachable").go("/omp").see("main", "no answer from b").audit("fleet");
}

#[test]
fn one_host_needs_no_nats_for_workspaces_and_fetch() {
    let world = World::default().with("LEMON_OMP_BIN", built("examples/stand-in"));
    world.write(world.state.join("config.toml"), "[workspaces]\napp = '../repo'\n[labels]\ngpu = true\n");
    world.cli(&["hosts"]).ok().says("gpu=true");
    assert_eq!(code(world.json(&["start", "--workspace", "app", "--label", "gpu=no", "Hello"]), 1), "OMP_NO_HOST");
    let session = world.json(&["start", "--workspace", "app", "--isolate", "Hello"]).ok().session();
    assert_eq!((session.host, &*session.repo), (None, world.repo.to_str().unwrap()));
    world.write(format!("{}/new.txt", session.cwd), "new");
    world.cli(&["fetch", &session.id]).exits(1).says("--branch");
    world.cli(&["fetch", &session.id, "--branch", "copy"]).ok();
    assert_eq!(world.sh("git show copy:new.txt"), "new");
}

#[test]
#[ignore = "needs nats-server"]
fn a_tokens_floor_and_daily_limit_hold_on_a_host_that_does_not_know_the_token() {
    let nats = Nats::start(1, "");
    let mut hosts =
        ["a", "b"].map(|name| nats.host(name).with("LEMON_OMP_OWNER_DAILY_COST", DOLLARS_PER_CALL.to_string()));
    let address = hosts[0].listen();
    assemble(&hosts);
    let [a, b] = &hosts;
    let connect = |token: &str, owner: Option<&str>| {
        Wire::open_websocket(&address).connect(json!({"auth": {"token": token}, "owner": owner}))
    };
    let bot = a.token("bot", &["--owner", "bot"]);
    let task = json!({"workspace": "app", "on": "b", "prompt": script([Step::say("Done.")])});
    let id = connect(&bot, Some("first")).call("omp.sessions.start", task)["session"]["id"].take();
    a.wait(id.as_str().unwrap());
    for host in [a, b] {
        eventually("each refuses", || {
            let mut start = host.command(&["start", "--json", "--queue", "--model", "none/none", "Hello"]);
            let ran = Ran::from(start.env("LEMON_OMP_OWNER", "bot/second").spawn().unwrap());
            ran.stderr.contains("OMP_BUDGET_EXCEEDED").then_some(())
        });
    }

    let mut strict = connect(&a.token("strict", &["--min-approval-mode", "write"]), None);
    let bash = json!({"id": id, "name": "bash", "arguments": {"command": "true"}});
    assert_eq!(strict.ask("omp.sessions.callTool", bash)["error"]["code"], "FORBIDDEN");
}

#[test]
#[ignore = "needs nats-server"]
fn owners_take_turns_in_the_fleets_queue_in_the_order_that_the_list_gives() {
    let nats = Nats::start(1, "");
    let host = nats.stand_in_host("a").with("LEMON_OMP_MAX_SESSIONS", "1");
    let blocker = host.json(&["start", "hold"]).ok().session().id;
    let tasks = [("ann", "Ann 1"), ("ann", "Ann 2"), ("bob", "Bob 1"), ("bob", "Bob 2")];
    let [ann_1, ann_2, bob_1, bob_2] = tasks.map(|(owner, prompt)| {
        let mut start = host.command(&["start", "--json", "--workspace", "app", "--queue", prompt]);
        Ran::from(start.env("LEMON_OMP_OWNER", owner).spawn().unwrap()).ok().session().id
    });
    assert_eq!(host.wire().call("omp.sessions.list", json!({}))["queue"], json!([ann_1, bob_1, ann_2, bob_2]));

    host.cli(&["close", &blocker]).ok();
    host.cli(&["wait", &ann_1, &ann_2, &bob_1, &bob_2]).ok();
    assert_eq!(host.read(host.shared.join("prompts")), "hold\nAnn 1\nBob 1\nAnn 2\nBob 2\n");
}

#[tokio::test]
async fn a_duty_that_keeps_panicking_is_restarted_until_the_supervisor_gives_up_and_is_finished_before_the_ledger() {
    let world = World::default();
    let supervisor = Supervisor::start(world.config()).await.unwrap();
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = runs.clone();
    let run = move || {
        let earlier_runs = counted.fetch_add(1, Ordering::Relaxed);
        async move { assert!(earlier_runs >= 6, "a crash on purpose") }
    };
    let (report, mut reported) = tokio::sync::mpsc::unbounded_channel();
    let operator = supervisor.operator();
    let finish = move || {
        let report = report.clone();
        let operator = operator.clone();
        async move { report.send(operator.call(List::default()).await.is_ok()).unwrap() }
    };
    LocalHost::of(&supervisor).add_duty(Duty::new("fleet_test", run).finished_by(finish));

    assert!(matches!(supervisor.stopped().await, Err(Failure::GaveUp(_))));
    assert_eq!(runs.load(Ordering::Relaxed), 7);
    assert_eq!(reported.try_recv(), Ok(true), "the ledger answers the finishing step");
}
