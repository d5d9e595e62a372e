//! A crash of any actor ends at most one session, and ends it properly.

use lemon_omp_actors::api::params::{AddTasks, Close, Get, GetTask, Land, List, Models, Start, Wait};
use lemon_omp_actors::api::{Code, Result, SessionId};
use lemon_omp_actors::{Config, Failure, Handle, Launch, Launcher, Supervisor, Worker};
use lemon_omp_tests::{crash, crash_in_session};

use crate::prelude::*;

async fn start(world: &World, omp: &Handle, steps: impl IntoIterator<Item = Step>) -> Result<SessionId> {
    let params = Start::new(world.repo.to_str().unwrap().parse().unwrap(), script(steps).parse().unwrap());
    Ok(omp.call(Start { isolate: Some(true), ..params }).await?.session.id.clone())
}

async fn wait(omp: &Handle, id: &SessionId) -> std::sync::Arc<Snapshot> {
    omp.call(Wait { ids: vec![id.clone().into()], mode: None, timeout_ms: Some(90_000) })
        .await
        .unwrap()
        .sessions
        .remove(0)
}

async fn until_asleep(world: &World) {
    while world.sleepers().is_empty() {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn a_crash_of_a_driver_or_an_invocation_ends_that_session_alone() {
    let world = World::default();
    let supervisor = Supervisor::start(world.config()).await.unwrap();
    let omp = supervisor.operator();
    let other = start(&world, &omp, [Step::say("Unharmed.").gated("later")]).await.unwrap();
    for victim in ["driver", "invocation"] {
        let work = format!("echo work > WORK.md; setsid /bin/sleep {}", world.nap());
        // The second round fits only if the first gave its slot back.
        let id = start(&world, &omp, [Step::bash(&work)]).await.unwrap();
        until_asleep(&world).await;
        let (ended, _) = tokio::join!(wait(&omp, &id), crash_in_session(&supervisor, victim, &id));
        assert_eq!((ended.status, ended.exit.as_ref().unwrap().reason), (Status::Failed, ExitReason::Stopped));
        assert_eq!((world.sleepers(), ended.worktree.as_ref().unwrap().kept), (vec![], Some(true)));
        assert_paid_for(&ended, 1);
    }
    world.model.open("later");
    assert_eq!(wait(&omp, &other).await.result.as_deref(), Some("Unharmed."));
    supervisor.shutdown().await.unwrap();
    assert_eq!(world.json(&["list", "--all"]).json()["sessions"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn a_crash_of_a_permanent_actor_ends_no_session_and_loses_no_slot() {
    let world = World::default();
    let supervisor = Supervisor::start(world.config()).await.unwrap();
    let omp = supervisor.operator();
    let first = start(&world, &omp, [Step::say("Unharmed.").gated("later")]).await.unwrap();
    let strike_all = async {
        for victim in ["admission", "ledger", "catalog"] {
            crash(&supervisor, victim).await;
        }
    };
    let ((), second, models) =
        tokio::join!(strike_all, start(&world, &omp, [Step::say("Too.")]), omp.call(Models::default()));
    assert_eq!(models.unwrap().models.len(), 3);
    crash(&supervisor, "admission").await;
    assert_eq!(start(&world, &omp, []).await.unwrap_err().code(), Some(Code::TooManySessions));

    world.model.open("later");
    assert_eq!(wait(&omp, &first).await.result.as_deref(), Some("Unharmed."));
    let ((), closed) = tokio::join!(crash(&supervisor, "janitor"), omp.call(Close { id: second.unwrap().into() }));
    assert_eq!(closed.unwrap().session.worktree.as_ref().unwrap().kept, Some(false));
    start(&world, &omp, []).await.unwrap();
    assert_eq!(omp.call(List::default()).await.unwrap().sessions.len(), 3);
    assert_eq!(omp.call(Get { id: first.into() }).await.unwrap().session.status, Status::Idle);
    supervisor.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_crash_of_the_tasks_actor_or_the_janitor_in_a_check_only_runs_that_check_again() {
    let world = World::default().with_stand_in();
    let mut config = world.config();
    config.omp = world.environment["LEMON_OMP_BIN"].clone().into();
    let supervisor = Supervisor::start(config).await.unwrap();
    let omp = supervisor.operator();
    let mut task = world.shell_task("a", "echo once >> a");
    task["check"] = json!(format!("! rm $OMP_SHARED/hang || /bin/sleep {}", world.nap()));
    let crash_in_check = async |victim| {
        let began = std::time::Instant::now();
        while world.sleepers().is_empty() {
            assert!(began.elapsed() < PATIENCE, "no check has begun");
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        crash(&supervisor, victim).await;
        omp.call(Wait { ids: vec!["a".parse().unwrap()], mode: None, timeout_ms: None }).await.unwrap();
        assert!(world.sleepers().is_empty());
        omp.call(GetTask { id: "a".parse().unwrap() }).await.unwrap().task
    };

    world.sh("touch $OMP_SHARED/hang");
    omp.call(AddTasks { tasks: vec![serde_json::from_value(task).unwrap()], idempotency_key: None }).await.unwrap();
    assert_eq!(crash_in_check("tasks").await.state, TaskState::Ready);
    world.sh("touch $OMP_SHARED/hang");
    omp.call(Land { ready: Some(true), ..Land::default() }).await.unwrap();
    assert_eq!(crash_in_check("janitor").await.state, TaskState::Landed);
    assert_eq!(world.sh("cat a; git worktree list | wc -l"), "once\n1");
    supervisor.shutdown().await.unwrap();
}

struct Panicking;

impl Launcher for Panicking {
    fn launch(&self, _: Launch) -> Result<Worker> {
        panic!("this launcher always does");
    }
}

#[tokio::test]
async fn a_panic_ends_its_session_and_frees_the_slot_and_the_worktree() {
    let world = World::default();
    let supervisor = Supervisor::start_with(world.config(), std::sync::Arc::new(Panicking)).await.unwrap();
    let omp = supervisor.operator();
    for _ in 0..=world.config().limits.max_sessions {
        assert_eq!(start(&world, &omp, []).await.unwrap_err().code(), Some(Code::StartupFailed));
    }
    supervisor.shutdown().await.unwrap();
    assert_eq!(world.sh("git worktree list | wc -l"), "1");
}

#[tokio::test]
async fn a_sixth_crash_in_a_minute_shuts_the_tree_down_in_order() {
    let world = World::default();
    let supervisor = Supervisor::start(world.config()).await.unwrap();
    let id = start(&world, &supervisor.operator(), [Step::say("Slow").gated("never")]).await.unwrap();
    for _ in 0..6 {
        crash(&supervisor, "ledger").await;
    }
    assert!(matches!(supervisor.stopped().await, Err(Failure::GaveUp(_))));
    assert_eq!(world.show(&id).exit.unwrap().reason, ExitReason::Shutdown);
}

#[tokio::test]
async fn a_supervisor_needs_a_keeper_and_a_state_folder_of_its_own() {
    let world = World::default();
    assert!(matches!(Supervisor::start(Config::new(&world.state)).await, Err(Failure::NoKeeper)));
    let first = Supervisor::start(world.config()).await.unwrap();
    assert!(matches!(Supervisor::start(world.config()).await, Err(Failure::InUse(_))));
    first.shutdown().await.unwrap();
    Supervisor::start(world.config()).await.unwrap().shutdown().await.unwrap();
}
