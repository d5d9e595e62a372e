//! The library inside another program.

use lemon_omp_actors::api::params::{Close, Discover, GetApprovals, List, Resolve, Start, Wait};
use lemon_omp_actors::api::{ApprovalMode, Choice, Decision, Event};
use lemon_omp_actors::{Config, Events, Supervisor};
use lemon_omp_tests::{crash, crash_in_session};

use crate::prelude::*;

fn start(world: &World, steps: impl IntoIterator<Item = Step>) -> Start {
    Start::new(world.repo.to_str().unwrap().parse().unwrap(), script(steps).parse().unwrap())
}

async fn next_about_approvals(events: &mut Events) -> Event {
    loop {
        match events.next().await {
            Event::Session(_) => {}
            event => return event,
        }
    }
}

#[tokio::test]
async fn two_supervisors_share_a_process_and_nothing_else() {
    let worlds = [World::default(), World::default()];
    let [first, second] =
        [Supervisor::start(worlds[0].config()).await.unwrap(), Supervisor::start(worlds[1].config()).await.unwrap()];
    let id = second
        .operator()
        .call(start(&worlds[1], [Step::say("Second.").gated("later")]))
        .await
        .unwrap()
        .session
        .id
        .clone();
    first.operator().call(start(&worlds[0], [])).await.unwrap();
    assert_eq!(first.operator().call(List::default()).await.unwrap().sessions.len(), 1);
    first.shutdown().await.unwrap();
    worlds[1].model.open("later");
    let waited = second.operator().call(Wait { ids: vec![id.into()], mode: None, timeout_ms: None }).await.unwrap();
    assert_eq!(waited.sessions[0].result.as_deref(), Some("Second."));
    second.shutdown().await.unwrap();
}

#[test]
fn by_default_omp_gets_none_of_the_hosts_own_variables() {
    // Cargo sets many in this process.
    assert!(std::env::vars().count() > Config::new("/state").environment.len());
    let names: Vec<_> = Config::new("/state").environment.into_keys().map(|name| name.into_string().unwrap()).collect();
    assert!(
        names.iter().all(|name| ["PATH", "HOME", "LANG", "LC_", "TZ", "PI_", "OMP_"]
            .iter()
            .any(|allowed| name.starts_with(allowed))),
        "{names:?}"
    );
}

#[tokio::test]
async fn history_with_no_owner_is_the_operators_unless_the_host_shares_it() {
    let world = World::default();
    world.cli(&["run", "The operator's"]).ok();
    world.cli(&["stop"]).ok();
    for is_unowned in [false, true] {
        let supervisor = Supervisor::start(world.config()).await.unwrap();
        for (host, sees) in [(supervisor.operator(), false), (supervisor.operator().sharing_history(), is_unowned)] {
            let discover = Discover { cwd: world.repo.to_str().unwrap().parse().unwrap(), limit: None, offset: None };
            let host = host.run_in(discover.cwd.clone()).await;
            assert_eq!(
                host.for_owner(&"chat".parse().unwrap()).unwrap().call(discover).await.unwrap().sessions.len(),
                usize::from(sees)
            );
        }
        supervisor.shutdown().await.unwrap();
        world.forget_ledger();
    }
}

#[tokio::test]
async fn an_approval_outlives_a_crash_of_the_approvals_actor_and_not_of_its_driver() {
    let world = World::default();
    let supervisor = Supervisor::start(world.config()).await.unwrap();
    let omp = supervisor.operator().with_min_approval_mode(ApprovalMode::Write);
    let mut events = omp.events();
    let id = omp
        .call(start(&world, [Step::bash("touch approved"), Step::bash("touch never")]))
        .await
        .unwrap()
        .session
        .id
        .clone();
    let Event::ApprovalRequested(first) = next_about_approvals(&mut events).await else { panic!() };
    for victim in ["approvals", "monitor", "notifier"] {
        crash(&supervisor, victim).await;
    }
    assert_eq!(omp.call(GetApprovals {}).await.unwrap().pending.len(), 1);
    omp.call(Resolve::new(first.approval_id.clone(), Choice::ApproveOnce)).await.unwrap();
    next_about_approvals(&mut events).await;
    next_about_approvals(&mut events).await;
    assert!(crash_in_session(&supervisor, "driver", &id).await);
    assert!(
        matches!(next_about_approvals(&mut events).await, Event::ApprovalResolved(resolved) if resolved.decision == Decision::Expired)
    );
    supervisor.shutdown().await.unwrap();
    assert_eq!(world.sh("ls"), "README.md\napproved");
}

#[tokio::test]
async fn a_slot_that_has_just_been_freed_goes_to_the_queue_and_not_to_a_newcomer() {
    let world = World::default();
    let mut config = world.config();
    config.omp = built("examples/stand-in");
    config.limits.max_sessions = 1;
    let supervisor = Supervisor::start(config).await.unwrap();
    let omp = supervisor.operator();
    let task = || Start::new(world.repo.to_str().unwrap().parse().unwrap(), "hold".parse().unwrap());
    let holder = omp.call(task()).await.unwrap().session;
    omp.call(Start { queue: Some(true), ..task() }).await.unwrap();

    let keep_asking = async {
        loop {
            let refusal = omp.call(task()).await.expect_err("a newcomer took the slot");
            assert_eq!(refusal.details.hint.as_deref(), Some("queue the task, or close a session"));
            if omp.call(List::default()).await.unwrap().queue.is_empty() {
                break;
            }
        }
    };
    let (closed, ()) = tokio::join!(omp.call(Close { id: holder.id.clone().into() }), keep_asking);
    closed.unwrap();
    supervisor.shutdown().await.unwrap();
}
