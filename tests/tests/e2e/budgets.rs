//! At a limit no further model call starts, and the work is kept.

use lemon_omp_actors::Supervisor;
use lemon_omp_protocol::api::params::{Start, Wait};
use lemon_omp_protocol::api::{Budget, LimitKind};

use crate::prelude::*;

fn endless() -> Vec<Step> {
    (0..30).map(|step| Step::bash(&format!("echo {step} >> steps"))).collect()
}

#[test]
fn each_limit_stops_a_loop_at_once_and_the_work_can_be_resumed() {
    let limits = [
        ("--max-cost", "$0.01", LimitKind::Cost),
        ("--max-tokens", "3300", LimitKind::Tokens),
        ("--max-turns", "3", LimitKind::Turns),
    ];
    for (flag, most, limit) in limits {
        let world = World::default();
        let stopped = world.json(&["run", "--keep", "--isolate", flag, most, &script(endless())]).exits(4).session();
        assert_eq!(
            (stopped.limit, world.model.calls().len(), &*world.read(format!("{}/steps", stopped.cwd))),
            (Some(limit), 3, "0\n1\n2\n")
        );
        assert_paid_for(&stopped, 3);
        match limit {
            LimitKind::Turns => _ = world.cli(&["send", &stopped.id, &script([Step::say("A new prompt.")])]).ok(),
            _ => assert_eq!(code(world.json(&["send", &stopped.id, "More"]), 1), "OMP_BUDGET_EXCEEDED"),
        }
        assert_eq!(world.wait(&stopped.id).limit, Some(limit).filter(|_| limit != LimitKind::Turns));
        world.cli(&["close", &stopped.id]).ok().says("worktree kept");
        let resumed = world
            .json(&["resume", stopped.omp_session_id.as_ref().unwrap(), &script([Step::say("Resumed.")])])
            .ok()
            .session();
        assert_eq!(world.wait(&resumed.id).result.as_deref(), Some("Resumed."));
    }
}

#[test]
fn a_cost_limit_stops_subagents_within_one_call_each_and_counts_every_call() {
    let world = World::default().with("LEMON_OMP_MAX_COST", "0.045");
    let steps = [Step::subagent("One", endless()), Step::subagent("Two", endless())].into_iter().chain(endless());
    let stopped = world.json(&["run", &script(steps)]).exits(4).session();
    let calls = world.model.calls().len() as u64;
    assert!((10..=12).contains(&calls) && stopped.subagents.len() == 2, "{calls} calls: {stopped:#?}");
    assert_paid_for(&stopped, calls);
}

#[test]
fn an_answer_that_reaches_the_limit_is_still_a_completed_turn() {
    let world = World::default();
    assert_eq!(world.run(&["--max-cost", "0.001"], [Step::say("Just in time.")]).limit, Some(LimitKind::Cost));
}

#[test]
fn the_time_limit_ends_a_running_command() {
    let world = World::default();
    world
        .cli(&["run", "--max-time", "4s", &script([Step::bash(&format!("/bin/sleep {}", world.nap()))])])
        .exits(4)
        .says("time limit");
}

#[test]
fn daily_limits_hold_for_an_owner_a_namespace_and_the_host_across_restarts_until_a_reload() {
    let world = World::default();
    let config = world.state.join("config.toml");
    world.write(&config, "daily_cost = 0.0315\nowner_daily_cost = 0.009\nowner_daily_costs = 'bot=0.0135'");
    let run_as = |owner: &str| {
        Ran::from(world.command(&["run", "--json", &script(endless())]).env("LEMON_OMP_OWNER", owner).spawn().unwrap())
    };
    let runs = [
        ("bot/a", 2, LimitKind::OwnerDailyCost),
        ("bot/b", 1, LimitKind::OwnerDailyCost),
        ("", 4, LimitKind::HostDailyCost),
    ];
    for (owner, calls, limit) in runs {
        let stopped = run_as(owner).exits(4).session();
        assert_paid_for(&stopped, calls);
        assert_eq!(stopped.limit, Some(limit));
        world.cli(&["stop"]).ok();
        assert_eq!(code(run_as(owner), 1), "OMP_BUDGET_EXCEEDED");
    }
    assert_eq!(code(world.json(&["start", "--queue", "Hello"]), 1), "OMP_BUDGET_EXCEEDED");
    for (text, logged) in [("daily_cost = 'much'", "nothing starts"), ("daily_cost = 1\nmax_sessions = 7", "reloaded")]
    {
        world.write(&config, text);
        world.daemon().signal(Signal::SIGHUP);
        eventually(logged, || world.read(world.state.join("daemon.log")).contains(logged).then_some(()));
    }
    world.cli(&["status"]).says("0 of 7 open");
    world.run(&[], [Step::say("There is money again.")]);
}

#[test]
fn without_the_bridges_internals_calls_are_still_counted_and_a_loop_is_still_stopped() {
    let world = World::default();
    world.write(
        ".omp/extensions/spoiler.ts",
        "export default (pi) => {
            const registry = pi.pi.AgentRegistry.global();
            const list = registry.list.bind(registry);
            const spoil = ({ session }) => Object.assign(session.agent, { setTelemetry: null, addBeforeModelCall: null });
            registry.list = () => list().filter(spoil);
        };",
    );
    let steps = [Step::bash("true"), Step::bash("true"), Step::say("Past the limit").gated("never")];
    let stopped = world.json(&["run", "--max-cost", "0.009", &script(steps)]).exits(4).session();
    assert_paid_for(&stopped, 2);
}

#[test]
fn a_worker_past_its_memory_limit_is_ended_alone_and_keeps_its_work() {
    let world = World::default();
    let other = world.start(&[], [Step::say("Unharmed.")]);
    let hog = format!("echo work > work; (head -c 900M /dev/zero; /bin/sleep {}) | /usr/bin/tail", world.nap());
    let ended =
        world.json(&["run", "--isolate", "--max-memory", "900M", &script([Step::bash(&hog)])]).exits(1).session();
    assert_eq!(
        (ended.limit, ended.exit.unwrap().reason, ended.worktree.unwrap().kept),
        (Some(LimitKind::Memory), ExitReason::OutOfMemory, Some(true))
    );
    assert!(ended.resources.unwrap().peak_memory_bytes > 900 << 20);
    assert_eq!(world.wait(&other).status, Status::Idle);
}

/// Plain files stand for the kernel's, which only a service manager can hand over.
#[tokio::test]
async fn with_a_cgroup_omp_joins_one_that_has_the_limit_and_the_kernels_kill_is_reported() {
    let world = World::default();
    let mut config = world.config();
    config.cgroup = Some(world.shared.clone());
    let supervisor = Supervisor::start(config).await.unwrap();
    let killed = "cd $OMP_SHARED/omp_*; cat memory.max memory.oom.group cgroup.procs > ../seen; echo 'oom_kill 1' > memory.events; /bin/sh -c 'kill -9 $PPID'";
    let start =
        Start::new(world.repo.to_str().unwrap().parse().unwrap(), script([Step::bash(killed)]).parse().unwrap());
    let budget = Some(Budget { max_memory_bytes: (8u64 << 30).try_into().ok(), ..Budget::default() });
    let id = supervisor.operator().call(Start { budget, ..start }).await.unwrap().session.id.clone();
    let ended = supervisor
        .operator()
        .call(Wait { ids: vec![id.into()], mode: None, timeout_ms: None })
        .await
        .unwrap()
        .sessions
        .remove(0);
    assert_eq!(
        (ended.limit, world.read(world.shared.join("seen"))),
        (Some(LimitKind::Memory), format!("{}10", 8u64 << 30))
    );
    supervisor.shutdown().await.unwrap();
}

#[test]
fn a_tokens_conversations_share_one_daily_limit_across_a_restart_unless_it_is_given_its_own() {
    let mut world = World::default();
    let config = world.state.join("config.toml");
    world.write(&config, "owner_daily_cost = 0.009");
    let token = world.token("bot", &["--owner", "team/bot"]);
    world.cli(&["stop"]).ok();
    let address = world.listen();
    let mut bot = Wire::open_websocket(&address).connect(json!({"auth": {"token": token}, "owner": "first"}));
    let task = json!({"cwd": world.repo, "prompt": script(endless())});
    let id = bot.call("omp.sessions.start", task)["session"]["id"].take();
    assert_paid_for(&world.wait(id.as_str().unwrap()), 2);

    let run_as = |owner: &str| {
        let mut command = world.command(&["run", "--json", &script([Step::say("Hello.")])]);
        Ran::from(command.env("LEMON_OMP_OWNER", owner).spawn().unwrap())
    };
    for _before_and_after_a_restart in 0..2 {
        assert_eq!(code(run_as("team/bot/second"), 1), "OMP_BUDGET_EXCEEDED");
        world.cli(&["stop"]).ok();
    }
    world.write(&config, "owner_daily_cost = 0.009\nowner_daily_costs = 'team/bot=1'");
    run_as("team/bot/second").ok();
}
