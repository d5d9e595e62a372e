//! No process is left behind, and none that is not ours is touched.

use std::process::Child;

use crate::prelude::*;

const WAYS: usize = 13;

/// A worker that has detached processes in every way that we know, beside one that is none of its business.
struct Scene {
    id: String,
    bystander: Child,
    world: World,
}

impl Scene {
    fn new() -> Self {
        let world = World::default();
        let nap = format!("/bin/sleep {}", world.nap());
        let hopper = format!("[ -e {} ] && setsid -f \"$0\" {}", world.root().display(), world.nap());
        world.write_script("hop", &hopper);
        world.sh("cp /bin/sh './a) R 1 (b'");
        let ways = [
            format!("{nap} &"),
            format!("nohup {nap} &"),
            format!("setsid {nap} &"),
            format!("( ( {nap} & ) & )"),
            format!("setsid sh -c 'trap \"\" TERM HUP INT; {nap}' &"),
            format!("(cd / && env -i setsid {nap} &)"),
            format!("setsid sh -c 'trap \"\" TERM; while [ -e README.md ]; do {nap}; done' &"),
            format!("setsid sh -c 'trap \"setsid {nap} & exit\" TERM; {nap} & wait' &"),
            format!("setsid sh -c '{nap} & kill -STOP $$; wait' &"),
            format!("setsid './a) R 1 (b' -c '{nap}; true' &"),
            format!("setsid sh -c 'sh -c \"sh -c \\\"setsid {nap}; true\\\"; true\"; true' &"),
            format!("./hop {}", world.nap()),
        ];
        world.write_script("detach", &format!("exec </dev/null >/dev/null 2>&1\n{}", ways.join("\n")));
        // It has the same user, folder, environment and program as the others.
        let bystander = world.program("/bin/sleep").arg("600").spawn().unwrap();
        let id = world.start(&[], [Step::background(&nap), Step::bash("./detach"), Step::bash(&nap)]);
        world.await_sleepers(WAYS);
        Self { id, bystander, world }
    }

    #[track_caller]
    fn assert_swept(mut self) -> Snapshot {
        let session = self.world.until(&self.id, |session| session.status.has_ended());
        let daemon = self.world.daemon();
        let mut ours = vec![daemon.pid, self.bystander.id() as i32];
        // The gateway stays for the next worker. The world's end checks that it leaves too.
        for keeper in daemon.children().iter().filter(|keeper| keeper.descendants().iter().any(Process::is_gateway)) {
            ours.extend(keeper.descendants().iter().chain([keeper]).map(|process| process.pid));
        }
        let left =
            || self.world.inhabitants().into_iter().filter(|process| !ours.contains(&process.pid)).collect::<Vec<_>>();
        assert_eq!(left().into_iter().filter(|process| process.name != "worker-keeper").collect::<Vec<_>>(), []);
        eventually("the keeper has exited", || left().is_empty().then_some(()));
        assert_eq!((self.bystander.try_wait().unwrap(), &session.notices[..]), (None, &[][..]));
        self.bystander.kill().unwrap();
        self.bystander.wait().unwrap();
        session
    }
}

#[test]
fn close_leaves_no_process() {
    let scene = Scene::new();
    scene.world.cli(&["close", &scene.id]).ok();
    assert_eq!(scene.world.sleepers(), []);
    assert_eq!(code(scene.world.json(&["close", &scene.id]), 1), "OMP_SESSION_NOT_RUNNING");
    let session = scene.assert_swept();
    assert_eq!((session.status, session.last_turn), (Status::Closed, Some(TurnOutcome::Aborted)));
}

#[test]
fn killing_omp_leaves_no_process() {
    let scene = Scene::new();
    worker(&scene.world)[2].signal(Signal::SIGKILL);
    scene.world.cli(&["wait", &scene.id]).exits(1).says("omp was killed by signal 9");
    let exit = scene.assert_swept().exit.unwrap();
    assert_eq!((exit.reason, exit.code), (ExitReason::Crashed, Some(137)));
}

#[test]
fn killing_either_half_of_the_keeper_leaves_no_process() {
    for half in 0..2 {
        let scene = Scene::new();
        worker(&scene.world)[half].signal(Signal::SIGKILL);
        assert_eq!(scene.assert_swept().status, Status::Failed);
    }
}

#[test]
fn killing_both_halves_of_the_keeper_leaves_no_process() {
    let scene = Scene::new();
    let [outer, inner, _] = worker(&scene.world);
    // Stopped first, so that it has no moment to sweep.
    inner.signal(Signal::SIGSTOP);
    outer.signal(Signal::SIGKILL);
    inner.signal(Signal::SIGKILL);
    eventually("no sleeper is left", || scene.world.sleepers().is_empty().then_some(()));
    scene.world.until(&scene.id, |session| session.status.has_ended());
    let Scene { mut bystander, .. } = scene;
    assert_eq!(bystander.try_wait().unwrap(), None);
    bystander.kill().unwrap();
    bystander.wait().unwrap();
}

#[test]
fn a_stopped_half_of_the_keeper_does_not_hold_up_a_close() {
    for half in 0..2 {
        let scene = Scene::new();
        worker(&scene.world)[half].signal(Signal::SIGSTOP);
        scene.world.cli(&["close", &scene.id]).ok();
        scene.assert_swept();
    }
}

#[test]
fn killing_the_daemon_leaves_no_process_even_with_omp_frozen() {
    let scene = Scene::new();
    worker(&scene.world)[2].signal(Signal::SIGSTOP);
    kill_daemon(&scene.world);
    eventually("only the bystander is left", || (scene.world.inhabitants().len() == 1).then_some(()));
    let session = scene.assert_swept();
    assert_eq!(
        (session.status, session.interrupted, session.exit.unwrap().reason),
        (Status::Failed, true, ExitReason::Stopped)
    );
}

#[test]
fn stopping_the_daemon_leaves_no_process() {
    let scene = Scene::new();
    scene.world.cli(&["stop"]).ok().says("1 open session");
    assert_eq!(scene.world.inhabitants().len(), 1);
    assert_eq!(scene.assert_swept().exit.unwrap().reason, ExitReason::Shutdown);
}

#[test]
fn a_kill_by_name_misses_the_keeper() {
    let world = World::default();
    world.start(&[], [Step::say("Hello.")]);
    for half in &worker(&world)[..2] {
        assert_eq!([&half.name, &half.command], ["worker-keeper"; 2]);
    }
}

#[test]
fn an_omp_that_lingers_gets_sigterm_and_then_sigkill() {
    let world = World::default().with_wrapper("trap 'touch got-term' TERM\nomp \"$@\"\nwhile :; do /bin/sleep 1; done");
    let session = world.run(&[], [Step::say("Hello.")]);
    assert_eq!((session.exit.unwrap().code, world.repo.join("got-term").exists()), (Some(137), true));
}
