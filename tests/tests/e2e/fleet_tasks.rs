//! Tasks in a fleet, each asked for through another host than its own.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::prelude::*;

/// The last entry of the session's key in the bucket. One that marks a deletion has no `data`.
fn entry(nats: &Nats, id: &str) -> Value {
    let request = json!({"last_by_subj": format!("$KV.lemon_omp.sessions.{id}.state")});
    nats.request("$JS.API.STREAM.MSG.GET.KV_lemon_omp", &request.to_string())["message"].take()
}

fn await_record(nats: &Nats, id: &str, status: &str, host: &str) {
    eventually(&format!("{id} is recorded as {status} on {host}"), || {
        let record: Value =
            serde_json::from_slice(&BASE64_STANDARD.decode(entry(nats, id)["data"].as_str()?).ok()?).ok()?;
        let text = record["session"].to_string();
        (text.contains(&format!(r#""status":"{status}""#)) && text.contains(&format!(r#""host":"{host}""#)))
            .then_some(())
    });
}

fn add(door: &World, options: &[&str]) -> Value {
    door.json(&[&["add"], options].concat()).ok().json()["tasks"][0].take()
}

#[test]
#[ignore = "needs nats-server"]
fn a_task_is_parked_repaired_and_landed_on_its_own_host() {
    let nats = Nats::start(1, "");
    let hosts = ["a", "b"].map(|name| nats.host(name).with("LEMON_OMP_APPROVAL_TIMEOUT_MS", "200"));
    let [a, b] = &hosts;
    assemble(&hosts);
    let steps = [
        Step::ask("Tabs?", &["yes", "no"]),
        Step::write("first.txt", "one\n"),
        Step::say("Done."),
        Step::write("second.txt", "two\n"),
        Step::say("Mended."),
    ];
    let check = "until test -e $OMP_SHARED/go-on; do /bin/sleep 0.1; done; test -e second.txt";
    let options = ["--workspace", "app", "--on", "b", "--name", "far", "--check", check];
    let far = add(a, &[&options[..], &[&script(steps)]].concat());
    let id = far["id"].as_str().unwrap();
    add(a, &["--name", "near", &script([Step::write("near.txt", "near\n"), Step::say("Done.")])]);

    a.cli(&["wait", "far"]).exits(5).says("Tabs?");
    await_record(&nats, id, "queued", "b");
    assert_eq!(a.json(&["hosts"]).ok().json()["queued"], 0);
    a.cli(&["answer", "far", "no"]).ok();
    // Its session has ended by then, and the wait must go on all the same.
    eventually("its check runs", || (a.json(&["show", "far"]).json()["task"]["state"] == "checking").then_some(()));
    a.cli(&["wait", "far", "--timeout", "200ms"]).exits(124);
    b.write(b.shared.join("go-on"), "");
    a.cli(&["wait", "far", "near"]).ok().says("after 1 repair");
    assert_eq!([a, b].map(|host| host.model.calls().len()), [2, 5]);
    assert_eq!(a.json(&["cost", "far"]).ok().json()["calls"], 5);
    a.cli(&["review"]).ok().says(" in a:").says(" in b:");
    let here = a.json(&["review", "--cwd", "."]).ok().json()["tasks"].take();
    assert_eq!((&here[0]["name"], &here[1]), (&json!("near"), &Value::Null));

    a.cli(&["land", "--ready"]).ok().says("far landed").says("near landed");
    assert_eq!([a, b].map(|host| host.sh("ls *.txt")), ["near.txt", "first.txt\nsecond.txt"]);
}

#[test]
#[ignore = "needs nats-server"]
fn names_and_batches_span_the_fleet_and_a_retried_task_keeps_its_record() {
    let nats = Nats::start(1, "");
    let hosts = ["a", "b"].map(|name| nats.stand_in_host(name).with("LEMON_OMP_FLEET_BEAT_MS", "600"));
    let [a, b] = &hosts;
    assemble(&hosts);
    let on_b = ["--workspace", "app", "--on", "b"];
    let slow = add(a, &[&on_b[..], &["--name", "slow", "hold"]].concat());
    let id = slow["id"].as_str().unwrap();
    await_record(&nats, id, "running", "b");
    a.cli(&["add", "--name", "slow", "Hello"]).exits(1).says("on another host");
    a.cli(&["add", "--after", "slow", "Hello"]).exits(1).says("which is on b");
    let follower = add(a, &["--workspace", "app", "--after", "slow", "Hello"]);
    assert_eq!((&follower["host"], &follower["after"]), (&json!("b"), &json!([id])));
    let apart = json!([{"prompt": "Hello", "on": "a"}, {"prompt": "Hello", "on": "b"}]).to_string();
    a.cli_with_input(&["add", "--workspace", "app", "--tasks", "-"], apart.as_bytes()).exits(1).says("no one host");

    a.cli(&["close", "slow"]).ok();
    eventually("its record is deleted", || entry(&nats, id)["data"].is_null().then_some(()));
    a.cli(&["retry", "slow"]).ok();
    await_record(&nats, id, "running", "b");

    let keyed = [&on_b[..], &["--name", "idle", "--idempotency-key", "once", "Hello"]].concat();
    let idle = add(a, &keyed)["id"].take();
    assert_eq!(add(b, &keyed)["id"], idle);
    a.cli(&["wait", "idle"]).exits(1);
    assert_eq!(a.json(&["retry", "--failed"]).ok().json()["tasks"][0]["id"], idle);
    a.cli(&["wait", "idle"]).exits(1);
    a.cli(&["close", "idle"]).ok();
    let namesake = add(a, &["--name", "idle", "hold"]);
    assert_eq!(b.show("idle").id.to_string(), namesake["id"].as_str().unwrap());

    // That one ended later, so by now the first deletion of `slow` has been purged too.
    eventually("an ended session's key is purged", || entry(&nats, idle.as_str().unwrap()).is_null().then_some(()));
    await_record(&nats, id, "running", "b");

    kill_daemon(b);
    a.await_others(&["unreachable"]);
    assert_eq!(a.json(&["review"]).ok().json()["unreachable"], json!(["b"]));
    a.cli(&["land", "--ready"]).exits(1).says("no answer from b");
}
