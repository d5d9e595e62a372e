//! The metrics, and what deploy/ makes of them.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::prelude::*;

pub fn with_metrics(world: World) -> (World, String) {
    let world = world.with("LEMON_OMP_METRICS_LISTEN", "0").with("LEMON_OMP_DAILY_COST", "0.09");
    world.cli(&["list"]).ok();
    let address = world
        .read(world.state.join("daemon.log"))
        .split("metrics=http://")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap()
        .to_owned();
    (world, address)
}

/// A turn with an approval, whose worktree is kept and whose leftover process needs SIGKILL.
fn work(world: &World) -> String {
    let line = format!("touch made; setsid /bin/sh -c 'trap \"\" TERM; /bin/sleep {}' >/dev/null 2>&1 &", world.nap());
    let id = world.start(&["--isolate", "--approval-mode", "write"], [Step::bash(&line), Step::say("Xyzzy.")]);
    world.cli(&["approve", &world.approvals(&id, 1)[0]]).ok();
    world.wait(&id);
    world.await_sleepers(1);
    world.cli(&["close", &id]).ok();
    id
}

#[test]
fn the_metrics_agree_with_the_ledger_and_hold_nothing_of_a_session() {
    let (world, address) = with_metrics(World::default());
    let id = work(&world);
    // This makes a task of the kept worktree.
    world.cli(&["review"]).ok();
    world.start(&[], [Step::say("Slow").gated("never")]);
    let text = http(&address, "GET /metrics", &[], "").body;
    let expected = [
        r#"cost_microdollars_total{provider="mock",model="big"} 9000"#,
        r#"tokens_total{provider="mock",model="big"} 2200"#,
        r#"workers{status="running"} 1"#,
        r#"workers{status="queued"} 0"#,
        r#"turns_total{outcome="completed"} 1"#,
        r#"turns_total{outcome="error"} 0"#,
        r#"kill_escalations_total{signal="SIGKILL"} 1"#,
        r#"actor_restarts_total{actor="ledger"} 0"#,
        r#"checks_total{result="failed"} 0"#,
        r#"landings_total{outcome="conflict"} 0"#,
        r#"tasks{state="ready"} 1"#,
        r#"tasks{state="failed"} 0"#,
        "kept_worktrees 1",
        "start_seconds_count 2",
        "approval_wait_seconds_count 1",
        r#"turn_seconds_bucket{le="+Inf"} 1"#,
    ];
    for line in expected {
        assert!(text.contains(&format!("\nlemon_omp_{line}\n")), "no {line} in {text}");
    }
    assert!(
        text.contains(r#"budget_used_ratio{budget="host"} 0.1"#) || text.contains(r#"{budget="host"} 0.0999"#),
        "{text}"
    );
    assert!(![&id, world.root().to_str().unwrap(), "Xyzzy"].iter().any(|secret| text.contains(secret)));
    assert_eq!(
        ["GET /healthz", "GET /ws", "POST /rpc/health"].map(|request| http(&address, request, &[], "").status),
        [200, 404, 404]
    );
}

#[test]
fn the_queues_age_counts_from_when_a_task_was_last_queued() {
    let (world, address) = with_metrics(World::default().with("LEMON_OMP_BIN", built("examples/stand-in")));
    world.cli(&["add", "--name", "slow", "stream 20"]).ok();
    world.cli(&["wait", "slow"]).exits(1);
    world.cli(&["pause"]).ok();
    let before_retry = std::time::Instant::now();
    world.cli(&["retry", "slow"]).ok();
    let text = eventually("it is in the queue", || {
        Some(http(&address, "GET /metrics", &[], "").body).filter(|text| text.contains("\nlemon_omp_queue_depth 1\n"))
    });
    let age = text.lines().find_map(|line| line.strip_prefix("lemon_omp_queue_age_seconds ")).unwrap();
    assert!(age.parse::<f64>().unwrap() <= before_retry.elapsed().as_secs_f64(), "{age}");
}

#[test]
#[ignore = "needs Prometheus"]
fn promtool_passes_the_configuration_and_sees_each_alert_fire() {
    let (world, folder) = (World::default(), project().join("deploy/prometheus"));
    world.sh(&format!("cd '{}'; promtool check config prometheus.yml; promtool check rules rules.yml; promtool test rules rules.test.yml", folder.display()));
    let tested = world.read(folder.join("rules.test.yml"));
    for alert in world.read(folder.join("rules.yml")).lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(tested.contains(&format!("- alertname: {alert}\n")), "{alert} is not tested");
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn a_real_prometheus_has_data_for_every_query_of_the_dashboard_and_every_rule() {
    struct Running(std::process::Child);
    impl Drop for Running {
        fn drop(&mut self) {
            let _ = (self.0.kill(), self.0.wait());
        }
    }
    let nats = Nats::start(1, "");
    let (world, address) = with_metrics(nats.host("a"));
    let deploy = |file: &str| world.read(project().join("deploy").join(file));
    let config = deploy("prometheus/prometheus.yml").replace("127.0.0.1:9464", &address).replace("15s", "200ms");
    world.write("../prometheus.yml", config + "global: {evaluation_interval: 200ms}\n");
    world.write("../rules.yml", deploy("prometheus/rules.yml"));
    let options =
        ["--config.file=../prometheus.yml", "--storage.tsdb.path=../tsdb", "--web.listen-address=127.0.0.1:0"];
    let mut prometheus = Running(world.program("prometheus").args(options).spawn().unwrap());
    let mut log = BufReader::new(prometheus.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let api = log.find(|line| line.contains("Listening on")).unwrap().rsplit("address=").next().unwrap().to_owned();
    let has_data = |query: &str| {
        let body = format!("query={}", query.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>());
        let answer = http(&api, "POST /api/v1/query", &["Content-Type: application/x-www-form-urlencoded"], &body);
        (answer.status == 200
            && answer.json()["data"]["result"][0]["value"][1].as_str().is_some_and(|value| value != "NaN"))
        .then_some(())
    };
    eventually("the first scrape", || has_data("lemon_omp_slots"));
    eventually("the host selector has its label", || has_data(r#"lemon_omp_slots{host="a"}"#));
    work(&world);

    let dashboard: Value = serde_json::from_str(&deploy("grafana/dashboard.json")).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"].as_str().unwrap().replace("$instance", ".*").replace("$__range", "1d");
        eventually(&query, || has_data(&query));
    }
    let rules = deploy("prometheus/rules.yml");
    for name in rules
        .split(|character: char| !(character.is_alphanumeric() || "_:".contains(character)))
        .filter(|word| word.contains("lemon_omp_"))
    {
        eventually(name, || has_data(name));
    }
    eventually("the ledger's figure", || has_data("sum(lemon_omp_cost_microdollars_total) == 9000"));
    let mut promtool = world.program("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    promtool.stdin.take().unwrap().write_all(http(&address, "GET /metrics", &[], "").body.as_bytes()).unwrap();
    Ran::from(promtool).ok();
}
