//! A fleet that loses hosts, lines and NATS servers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::prelude::*;

#[test]
#[ignore = "needs nats-server"]
fn a_host_that_is_cut_off_works_on_shows_as_unreachable_and_catches_up() {
    let nats = Nats::start(1, "");
    let line = Line::to(nats.addresses[0]);
    let hosts =
        [nats.host("a").with("LEMON_OMP_METRICS_LISTEN", "127.0.0.1:0"), nats.host("b").in_fleet("b", &[line.address])];
    assemble(&hosts);
    let [a, b] = &hosts;
    let mut watcher = a.wire();
    let id = a.start(
        &["--workspace", "app", "--on", "b", "--approval-mode", "write"],
        [Step::bash("true"), Step::say("Done.")],
    );
    let approval = a.approvals(&id, 1).remove(0);
    let wait = a.spawn(&["--json", "wait", &id]);

    line.set_cut(true);
    assert_eq!(code(a.json(&["send", &id, "Lost"]), 3), "OMP_OUTCOME_UNKNOWN");
    watcher.next(|frame| frame["payload"]["session"]["unreachable"] == true);
    assert_eq!(code(a.json(&["send", &id, "Never sent"]), 1), "OMP_HOST_UNREACHABLE");
    a.cli(&["list"]).ok().says("unreachable").says("no answer from b");
    a.cli(&["approve", &approval]).exits(1).says("no answer from b");
    for command in ["list", "cost", "approvals", "worktrees"] {
        assert_eq!(a.json(&[command]).ok().json()["unreachable"], json!(["b"]));
    }
    a.await_metric(r#"lemon_omp_fleet_hosts{host="a",state="unreachable"} 1"#);

    b.await_others(&["unreachable"]);
    b.cli(&["approve", &approval]).ok();
    assert_paid_for(&b.wait(&id), 2);
    let meanwhile = b.run(&["--workspace", "app"], [Step::say("Alone.")]);

    line.set_cut(false);
    assert_eq!(Ran::from(wait).ok().json()["sessions"][0]["result"], "Done.");
    let resolved = watcher.next(|frame| frame["event"] == "exec.approval.resolved");
    assert_eq!(resolved["payload"]["decision"], "approve_once");
    watcher.next(|frame| frame["payload"]["session"]["id"] == *meanwhile.id && frame["payload"]["reason"] == "exited");
    assert_eq!(a.json(&["cost"]).ok().json()["calls"], 3);
    assert!(!a.show(&id).unreachable && !b.model.last_call().mentions("Never sent"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_task_whose_host_has_died_is_interrupted_and_not_run_again() {
    let nats = Nats::start(1, "");
    let hosts = [
        nats.stand_in_host("a").with("LEMON_OMP_FLEET_GIVE_UP", "1s").with("LEMON_OMP_MAX_SESSIONS", "1"),
        nats.stand_in_host("b"),
    ];
    let [a, b] = &hosts;
    assemble(&hosts);
    let blocker = a.json(&["start", "hold"]).ok().session().id;
    let id = a.json(&["start", "--workspace", "app", "--queue", "hold once"]).ok().session().id;
    a.until(&id, |session| session.status == Status::Running);
    kill_daemon(b);
    a.cli(&["close", &blocker]).ok();
    let lost = a.wait(&id);
    assert_eq!((lost.status, lost.interrupted, lost.unreachable), (Status::Failed, true, true));
    assemble(&hosts);
    let known = a.show(&id);
    assert_eq!((known.status, known.interrupted, known.unreachable), (Status::Failed, true, false));
    assert_eq!((a.prompts(), b.prompts()), (vec!["hold".to_owned()], vec!["hold once".to_owned()]));
}

#[test]
#[ignore = "needs nats-server"]
fn a_message_may_be_repeated_or_lost_and_a_claim_that_came_to_nothing_is_not_run() {
    let nats = Nats::start(1, "");
    let hosts = ["a", "b"].map(|name| nats.stand_in_host(name).with("LEMON_OMP_MAX_SESSIONS", "1"));
    assemble(&hosts);
    let blockers = hosts.each_ref().map(|host| host.json(&["start", "hold"]).ok().session().id);
    let [lost, claimed, repeated] = ["Lost", "Claimed", "Repeated"]
        .map(|prompt| hosts[0].json(&["start", "--workspace", "app", "--queue", prompt]).ok().session().id);
    let read = |stream, query: Value| {
        nats.request(&format!("$JS.API.STREAM.MSG.GET.{stream}"), &query.to_string())["message"].take()
    };

    let lane = read("lemon_omp_tasks", json!({"seq": 1}))["subject"].take();
    assert_eq!(nats.request("$JS.API.STREAM.PURGE.lemon_omp_tasks", r#"{"seq":2}"#)["purged"], 1);
    (0..10).for_each(|_| assert!(nats.request(lane.as_str().unwrap(), &repeated)["seq"].is_number()));
    // As a daemon leaves it that dies between its claim and its ledger.
    let key = format!("$KV.lemon_omp.sessions.{claimed}.state");
    let record = BASE64_STANDARD.decode(read("KV_lemon_omp", json!({"last_by_subj": key}))["data"].as_str().unwrap());
    nats.request(&key, &String::from_utf8(record.unwrap()).unwrap().replace(r#""host":null"#, r#""host":"b""#));

    blockers.iter().for_each(|id| _ = hosts[0].cli(&["close", id]).ok());
    let [lost, claimed, repeated] = [lost, claimed, repeated].map(|id| hosts[0].wait(&id));
    assert_eq!([lost.last_turn, repeated.last_turn], [Some(TurnOutcome::Completed); 2]);
    assert_eq!((claimed.status, claimed.interrupted), (Status::Failed, true));
    let is_empty = || nats.request("$JS.API.STREAM.INFO.lemon_omp_tasks", "")["state"]["messages"] == 0;
    eventually("every message is settled", || is_empty().then_some(()));
    let mut started: Vec<_> = hosts.iter().flat_map(World::prompts).collect();
    started.sort();
    assert_eq!(started, ["Lost", "Repeated", "hold", "hold"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_host_starts_without_nats_and_the_queue_outlives_the_server_and_every_daemon() {
    let mut nats = Nats::start(1, "");
    let hosts = [nats.stand_in_host("a").with("LEMON_OMP_MAX_SESSIONS", "1")];
    let [a] = &hosts;
    a.cli(&["start", "hold"]).ok();
    let id = a.json(&["start", "--workspace", "app", "--queue", "Later"]).ok().session().id;
    nats.kill(0);
    kill_daemon(a);
    a.cli(&["run", "--workspace", "app", "Alone"]).ok();
    a.cli(&["hosts"]).ok().says("not connected");
    assert_eq!(code(a.json(&["start", "--workspace", "app", "--queue", "Refused"]), 1), "OMP_HOST_UNREACHABLE");
    nats.revive(0);
    eventually("it has run", || (a.json(&["show", &id]).stdout.contains(r#""status":"closed""#)).then_some(()));
    assert_eq!(a.prompts(), ["hold", "Alone", "Later"]);
}

#[test]
#[ignore = "needs nats-server"]
fn of_a_thousand_tasks_none_starts_twice_and_none_is_lost_while_a_server_and_a_host_die_and_one_is_cut_off() {
    const TASKS: usize = 1000;
    let mut nats = Nats::start(3, "");
    let lines: Vec<_> = nats.addresses.iter().map(|server| Line::to(*server)).collect();
    // The costs that a stand-in reports count only outside a sandbox.
    let host = |name: &str| nats.stand_in_host(name).with_sandbox(SandboxLevel::Off);
    let mut hosts: Vec<_> = (0..9).map(|number| host(&format!("h{number}"))).collect();
    hosts.push(host("h9").in_fleet("h9", &lines.iter().map(|line| line.address).collect::<Vec<_>>()));
    assemble(&hosts);
    let door = &hosts[0];
    // Each third waits for a lock, so that work is left for every fault, however long this thread takes.
    let locks = ["0", "1", "2"].map(|name| door.shared.join(name));
    let [first, second, last] = locks.each_ref().map(|path| {
        let lock = File::create(path).unwrap();
        lock.lock().unwrap();
        lock
    });
    let task = |number: usize| {
        let lock = locks[number * locks.len() / TASKS].display();
        format!("\"sh flock -s {lock} sleep 1 #{number}\"\n")
    };
    door.write("../tasks", (0..TASKS).map(task).collect::<String>());
    let results =
        door.json(&["start-many", "--workspace", "app", "--queue", "--tasks", "../tasks"]).ok().json()["results"]
            .take();
    let ids: Vec<_> =
        results.as_array().unwrap().iter().map(|result| result["session"]["id"].as_str().unwrap()).collect();

    let release_and_await = |third: File, count: usize| {
        let started = || hosts.iter().map(|host| host.prompts().len()).sum::<usize>();
        let goal = started() + count;
        third.unlock().unwrap();
        eventually("more tasks have started", || (started() >= goal).then_some(()));
    };
    release_and_await(first, 60);
    let streams = nats.report(0, "/jsz?streams=true")["account_details"][0]["stream_detail"].take();
    let bucket = streams.as_array().unwrap().iter().find(|stream| stream["name"] == "KV_lemon_omp").unwrap();
    nats.kill(bucket["cluster"]["leader"].as_str().unwrap()[1..].parse().unwrap());
    release_and_await(second, 100);
    kill_daemon(&hosts[1]);
    lines.iter().for_each(|line| line.set_cut(true));
    release_and_await(last, 100);
    door.await_others(&["unreachable", "up", "up", "up", "up", "up", "up", "up", "unreachable"]);
    lines.iter().for_each(|line| line.set_cut(false));
    assemble(&hosts);

    let waited = door.json(&[&["wait", "--timeout", "5m"], &ids[..]].concat()).json();
    assert_eq!(waited["reason"], "settled");
    let mut starts = BTreeMap::new();
    for (number, host) in hosts.iter().enumerate() {
        for prompt in host.prompts() {
            assert_eq!(starts.insert(prompt.clone(), format!("h{number}")), None, "{prompt} started twice");
        }
    }
    let sessions: Vec<Snapshot> = serde_json::from_value(waited["sessions"].clone()).unwrap();
    let (completed, cut_short): (Vec<_>, Vec<_>) =
        sessions.iter().partition(|session| session.last_turn == Some(TurnOutcome::Completed));
    assert!(
        completed.iter().all(|session| session.host.as_deref() == Some(&starts[&**session.title.as_ref().unwrap()]))
    );
    assert!(
        cut_short.len() <= 4
            && cut_short.iter().all(|session| session.host.as_deref() == Some("h1") && session.interrupted),
        "{cut_short:#?}"
    );
    assert_eq!((sessions.len(), starts.values().collect::<BTreeSet<_>>().len()), (TASKS, hosts.len()));

    eventually("all have closed", || (door.json(&["list"]).ok().json()["sessions"] == json!([])).then_some(()));
    let in_ledger = |host: &World| {
        let ledger = rusqlite::Connection::open(host.state.join("ledger.db")).unwrap();
        ledger.query_row("SELECT sum(cost) FROM calls", [], |row| row.get::<_, u64>(0)).unwrap()
    };
    let (cost, total) = (door.json(&["cost"]).ok().json(), Dollars::from_nanos(hosts.iter().map(in_ledger).sum()));
    assert_eq!((&cost["usage"]["cost"], cost.get("unreachable")), (&json!(total), None));
    assert!(cost["calls"].as_u64().unwrap() >= completed.len() as u64);
}
