//! WebSocket, HTTP, tokens and TLS.

use tokio_tungstenite::tungstenite::Message;

use crate::prelude::*;

fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}")
}

#[test]
fn a_client_written_for_lemon_approves_over_the_websocket() {
    let mut world = World::default().with("LEMON_CONTROL_PLANE_OPERATOR_TOKEN", "lemons");
    let mut wire = Wire::open_websocket(&world.listen());
    for auth in [json!(null), json!({"token": ""}), json!({"token": "wrong"})] {
        assert_eq!(wire.ask("connect", json!({"auth": auth}))["error"]["code"], "UNAUTHORIZED");
    }
    let mut wire = wire
        .connect(json!({"role": "operator", "auth": {"token": "lemons"}, "client": {"name": "lemon", "version": "1"}}));
    let Stream::WebSocket(socket) = &mut wire.stream else { panic!() };
    socket.send(Message::binary(&b"{}"[..])).unwrap();
    wire.write_line(&"x".repeat(2 << 20));
    for refusal in [wire.read(), wire.read()] {
        assert_eq!([&refusal["id"], &refusal["error"]["code"]], ["unknown", "INVALID_REQUEST"]);
    }
    let too_long =
        wire.ask("omp.sessions.start", json!({"cwd": world.repo, "prompt": "x".repeat(524_289)}))["error"].take();
    assert_eq!([&too_long["code"], &too_long["details"]["field"]], ["INVALID_PARAMS", "prompt"]);

    let start = json!({"cwd": world.repo, "prompt": script([Step::bash("touch ran"), Step::say("Done.")]), "approvalMode": "write"});
    let id = wire.call("omp.sessions.start", start)["session"]["id"].as_str().unwrap().to_owned();
    let wait = wire.request("omp.sessions.wait", json!({"ids": [id]}));
    let asked = wire.next(|frame| frame["event"] == "exec.approval.requested")["payload"].take();
    let key = format!("omp:operator:{id}");
    assert_eq!(
        [&asked["tool"], &asked["sessionKey"], &asked["action"]["type"], &asked["action"]["ompSession"]],
        ["omp:bash", &key, "omp_tool", &id]
    );
    assert_eq!(asked["expiresAtMs"].as_u64().unwrap() - asked["requestedAtMs"].as_u64().unwrap(), 600_000);
    assert_eq!(wire.call("exec.approvals.get", json!({}))["pending"][0]["id"], asked["approvalId"]);

    let answer = |decision: &str, key: &str| json!({"approvalId": asked["approvalId"], "decision": decision, "expectedSessionKey": key, "expectedRunId": id});
    assert_eq!(wire.ask("exec.approval.resolve", answer("maybe", &key))["error"]["code"], "INVALID_REQUEST");
    assert_eq!(
        wire.ask("exec.approval.resolve", answer("approve_once", "other"))["error"]["details"]["reason"],
        "mismatch"
    );
    for replayed in [false, true] {
        let resolved = wire.call("exec.approval.resolve", answer("approveOnce", &key));
        assert_eq!(
            (&resolved["decision"], &resolved["outcome"], &resolved["replayed"]),
            (&json!("approve_once"), &json!("approved"), &json!(replayed))
        );
    }
    assert_eq!(wire.next(|frame| frame["event"] == "exec.approval.resolved")["payload"]["decision"], "approve_once");
    for reason in ["approval_requested", "approval_resolved"] {
        wire.next(|frame| frame["payload"]["reason"] == reason);
    }
    assert_eq!((&wire.reply(&wait)["payload"]["reason"], world.repo.join("ran").exists()), (&json!("settled"), true));
}

#[test]
fn http_needs_a_token_and_refuses_other_origins() {
    let mut world = World::default();
    let address = world.listen();
    let reader = bearer(&world.token("reader", &["--scope", "read"]));
    let post =
        |method: &str, headers: &[&str], body: &str| http(&address, &format!("POST /rpc/{method}"), headers, body);
    assert_eq!(http(&address, "GET /healthz", &[], "").json(), json!({"ok": true}));
    assert_eq!(post("omp.sessions.list", &[&reader], "").json(), json!({"sessions": [], "next": null}));
    let huge = format!("{{\"id\": \"{}\"}}", "x".repeat(6 << 20));
    let cases: [(&str, &[&str], &str, u16, &str); 8] = [
        ("health", &[], "", 401, "UNAUTHORIZED"),
        ("health", &[&reader, "Origin: https://example.com"], "", 403, "FORBIDDEN"),
        ("health", &[&reader, "Origin: null"], "", 403, "FORBIDDEN"),
        ("omp.shutdown", &[&reader], "", 403, "FORBIDDEN"),
        ("nothing", &[&reader], "", 404, "METHOD_NOT_FOUND"),
        ("omp.sessions.get", &[&reader], "{\n  \"id\": \"omp_1\"\n}", 404, "NOT_FOUND"),
        ("omp.sessions.get", &[&reader], "id=1", 400, "INVALID_REQUEST"),
        ("omp.sessions.get", &[&reader], &huge, 400, "INVALID_REQUEST"),
    ];
    for (method, headers, body, status, code) in cases {
        let answer = post(method, headers, body);
        assert_eq!((answer.status, &answer.json()["error"]["code"]), (status, &json!(code)), "{method} {headers:?}");
    }
    assert_eq!(http(&address, "GET /ws", &["Origin: https://example.com", "Upgrade: websocket"], "").status, 403);
}

#[test]
fn a_token_is_stored_hashed_and_revoking_it_drops_its_connections() {
    let mut world = World::default();
    let address = world.listen();
    let (doomed, other) = (world.token("doomed", &[]), world.token("other", &[]));
    assert_eq!(code(world.json(&["token", "create", "other"]), 1), "OMP_NAME_TAKEN");
    assert_eq!(world.sh(&format!("grep -rla {doomed} $LEMON_OMP_STATE_DIR || true")), "");
    assert!(!world.json(&["token", "list"]).ok().says("doomed").stdout.contains(&doomed));
    let [mut dropped, mut kept] =
        [&doomed, &other].map(|token| Wire::open_websocket(&address).connect(json!({"auth": {"token": token}})));
    assert_eq!(kept.ask("omp.tokens.create", json!({"name": "more"}))["error"]["code"], "FORBIDDEN");
    world.cli(&["token", "revoke", "doomed"]).ok();
    assert_eq!((dropped.read_text(), http(&address, "POST /rpc/health", &[&bearer(&doomed)], "").status), (None, 401));
    kept.call("health", json!({}));
}

#[test]
fn a_bots_token_acts_for_its_own_conversations_only() {
    let mut world = World::default().with("LEMON_OMP_BIN", built("examples/stand-in"));
    let address = world.listen();
    let [bot, rival] = ["bot", "bo"].map(|name| bearer(&world.token(name, &["--owner", name])));
    let call = |method: &str, headers: &[&str], body: Value| {
        http(&address, &format!("POST /rpc/omp.sessions.{method}"), headers, &body.to_string()).json()
    };
    let started = call("start", &[&bot, "Lemon-Owner: one"], json!({"cwd": world.repo, "prompt": "Hello"}));
    assert_eq!(started["session"]["owner"], json!({"kind": "agent", "sessionKey": "bot/one"}));
    world.cli(&["start", "The operator's"]).ok();
    for has_ended in [false, true] {
        let callers: [&[&str]; 5] = [
            &[&bot],
            &[&bot, "Lemon-Owner: one"],
            &[&bot, "Lemon-Owner: on"],
            &[&rival],
            &[&rival, "Lemon-Owner: ../bot/one"],
        ];
        assert_eq!(
            callers.map(|headers| call("list", headers, json!({}))["sessions"].as_array().unwrap().len()),
            [1, 1, 0, 0, 0],
            "{has_ended}"
        );
        call("close", &[&bot], json!({"id": started["session"]["id"]}));
    }
    let mut wire =
        Wire::open_websocket(&address).connect(json!({"auth": {"token": bot.rsplit(' ').next()}, "events": false}));
    for (owner, count) in [("one", 1), ("two", 0)] {
        wire.write_line(&json!({"type": "req", "id": "1", "method": "omp.sessions.list", "owner": owner}).to_string());
        assert_eq!(wire.read()["payload"]["sessions"].as_array().unwrap().len(), count);
    }
}

#[test]
fn an_idempotency_key_does_the_work_once_across_connections_and_restarts() {
    let world = World::default();
    let prompt = script([Step::say("Once.")]);
    let mut lost = world.wire();
    lost.request(
        "omp.sessions.start",
        json!({"cwd": world.repo, "prompt": prompt, "isolate": false, "idempotencyKey": "k"}),
    );
    lost.next(|frame| frame["payload"]["reason"] == "started");
    drop(lost);
    let again = json!({"cwd": world.repo, "prompt": prompt, "isolate": false, "idempotencyKey": "k"});
    let id = world.wire().call("omp.sessions.start", again.clone())["session"]["id"].as_str().unwrap().to_owned();
    world.wait(&id);
    let racing = [0, 1].map(|_| world.spawn(&["send", "--json", "--idempotency-key", "s", &id, "More"]));
    assert_eq!(racing.map(|send| Ran::from(send).ok().json()["delivery"].take()), ["prompt", "prompt"]);
    world.wait(&id);
    world.cli(&["send", "--idempotency-key", "s", &id, "Something else"]).exits(1).says("another request");
    kill_daemon(&world);
    assert_eq!(world.wire().call("omp.sessions.start", again)["session"]["id"], id);
    assert_eq!(
        (world.model.calls().len(), world.json(&["list", "--all"]).json()["sessions"].as_array().unwrap().len()),
        (2, 1)
    );
}

#[test]
fn a_key_whose_request_was_cut_short_stays_unknown_and_a_refused_one_is_free() {
    let world = World::default();
    let nap = world.nap();
    let world = world.with_wrapper(&format!("/bin/sleep {nap}")).with("LEMON_OMP_MAX_SESSIONS", "1");
    let start = |key: &str| world.spawn(&["start", "--json", "--idempotency-key", key, "Hello"]);
    let cut_short = start("first");
    world.await_sleepers(1);
    assert_eq!(code(start("second").into(), 1), "OMP_TOO_MANY_SESSIONS");
    kill_daemon(&world);
    assert_eq!([code(cut_short.into(), 3), code(start("first").into(), 3)], ["OMP_OUTCOME_UNKNOWN"; 2]);
    let second = start("second");
    world.await_sleepers(1);
    world.cli(&["stop"]).ok();
    assert_eq!(code(second.into(), 1), "OMP_STARTUP_FAILED");
}

#[test]
fn the_command_line_reaches_a_daemon_over_tls_and_checks_its_certificate() {
    let host = World::default();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    host.write("cert.pem", made.cert.pem());
    host.write("key.pem", made.signing_key.serialize_pem());
    // The refusal comes before anything is bound.
    host.cli(&["serve", "--listen", "0.0.0.0:0"]).exits(1).says("--behind-tls-proxy");
    let mut host = host.with("LEMON_OMP_TLS_CERT", "cert.pem").with("LEMON_OMP_TLS_KEY", "key.pem");
    let client = World::default().without_sandbox_settings().with("LEMON_OMP_URL", format!("wss://{}", host.listen()));
    client.cli(&["list"]).exits(1).says("certificate");
    let client = client.with("SSL_CERT_FILE", host.repo.join("cert.pem"));
    assert_eq!(client.json(&["list"]).exits(1).error()["code"], "UNAUTHORIZED");
    let client = client.with("LEMON_OMP_TOKEN", host.token("laptop", &[]));
    let run = ["run", "--cwd", host.repo.to_str().unwrap(), &script([Step::say("From afar.")])];
    assert_eq!(client.cli(&run).ok().stdout, "From afar.\n");
    assert_eq!((host.model.calls().len(), client.state.exists()), (1, false));
}

#[test]
fn past_the_limits_on_connections_and_requests_the_refusal_is_quick() {
    let mut world = World::default().with("LEMON_OMP_BIN", built("examples/stand-in"));
    let address = world.listen();
    let connect = json!({"auth": {"token": world.token("many", &[])}, "events": false});
    let id = world.cli(&["start", "hold"]).ok().stdout.trim().to_owned();
    let mut wires: Vec<_> = (0..512).map(|_| Wire::open_websocket(&address).connect(connect.clone())).collect();
    assert_eq!(http(&address, "GET /healthz", &[], "").status, 503);
    (0..256).for_each(|_| _ = wires[0].request("omp.sessions.wait", json!({"ids": [id]})));
    assert_eq!(wires[0].ask("health", json!({}))["error"]["details"]["code"], "OMP_UNAVAILABLE");
    world.cli(&["list"]).ok();
    wires.clear();
    eventually("there is room again", || (http(&address, "GET /healthz", &[], "").status == 200).then_some(()));
}

#[test]
fn a_websocket_that_is_never_read_slows_no_worker_and_costs_little_memory() {
    let mut world = World::default().with("LEMON_OMP_BIN", built("examples/stand-in"));
    let address = world.listen();
    let mut deaf = Wire::open_websocket(&address).connect(json!({"auth": {"token": world.token("deaf", &[])}}));
    let (daemon, mut wire) = (world.daemon().pid, Wire::open(&world.socket()).connect(json!({"events": false})));
    let id =
        wire.call("omp.sessions.start", json!({"cwd": world.repo, "prompt": "é".repeat(200)}))["session"]["id"].take();
    let mut resident_kib_after = |events: usize| {
        (0..events).for_each(|_| _ = wire.call("omp.sessions.configure", json!({"id": id, "thinking": "low"})));
        processes::status(daemon, "RssAnon").unwrap().trim_end_matches(" kB").parse::<usize>().unwrap()
    };
    // Each event is over 1 KiB.
    let (early, late) = (resident_kib_after(4000), resident_kib_after(8000));
    assert!(late < early + 2000, "{early} KiB grew to {late}");
    wire.call("omp.sessions.close", json!({"id": id}));
    while deaf.read()["payload"]["reason"] != "exited" {}
}

#[test]
fn a_key_gives_its_answer_or_is_free_again_though_the_ledger_failed_to_store_that() {
    let world = World::default().with("LEMON_OMP_BIN", built("examples/stand-in")).with("LEMON_OMP_MAX_SESSIONS", "1");
    world.cli(&["list"]).ok();
    let ledger = rusqlite::Connection::open(world.state.join("ledger.db")).unwrap();
    for change in ["UPDATE", "DELETE"] {
        let failure = "BEGIN SELECT RAISE(FAIL, 'disk full'); END";
        ledger.execute_batch(&format!("CREATE TRIGGER no_{change} BEFORE {change} ON idempotency {failure}")).unwrap();
    }
    let start = |key: &str| world.json(&["start", "--idempotency-key", key, "Hello"]);
    let id = start("done").ok().session().id;
    assert_eq!(start("done").ok().session().id, id);
    assert_eq!(code(start("refused"), 1), "OMP_TOO_MANY_SESSIONS");

    ledger.execute_batch("DROP TRIGGER no_UPDATE; DROP TRIGGER no_DELETE").unwrap();
    world.cli(&["close", &id]).ok();
    assert_ne!(start("refused").ok().session().id, id);
    assert_eq!(start("done").ok().session().id, id);
    world.cli(&["stop"]).ok();
    assert_eq!(start("done").ok().session().id, id);
}

#[test]
fn every_waiting_reader_of_a_clients_updates_hears_the_end() {
    let world = World::default();
    let mut client = world.wire();
    let id = client.call("omp.client.open", json!({"cwd": world.repo}))["session"]["id"].take();
    let readers = [(); 12].map(|()| client.request("omp.client.updates", json!({})));
    client.call("omp.sessions.close", json!({"id": id}));
    let pages = readers.map(|reader| client.reply(&reader)["payload"]["updates"].take());
    assert_eq!(pages.iter().filter(|page| page.to_string().contains(r#""status":"closed""#)).count(), 1, "{pages:?}");
}
