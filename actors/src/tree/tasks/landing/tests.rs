use lemon_omp_protocol::task::{CheckRun, Progress};

use super::*;
use crate::api::{Owner, Snapshot};
use crate::host::git::{Origin, Repository};

fn task(number: u64, owner: Owner, setup: Option<&str>) -> Arc<TaskRecord> {
    let session = Snapshot { owner, ..Snapshot::starting(SessionId::from_random(number << 32), String::new(), 0) };
    let origin = Origin {
        repository: Repository { common_dir: "/repo/.git".to_owned() },
        checkout: "/repo".to_owned(),
        head_ref: Some("refs/heads/main".to_owned()),
        base: String::new(),
        is_pinned: false,
        subfolder: String::new(),
        setup: None,
    };
    let mut task = TaskRecord::new(&session, origin, Progress::new(0, false));
    task.project.setup = setup.map(str::to_owned);
    Arc::new(task)
}

#[test]
fn what_a_check_says_of_the_target_holds_only_for_tasks_with_the_same_owner_and_settings() {
    let guest = Owner::Agent { session_key: "guest".parse().unwrap() };
    let waiting = [
        task(1, Owner::Operator, None),
        task(2, guest, None),
        task(3, Owner::Operator, Some("npm ci")),
        task(4, Owner::Operator, None),
    ];
    let failure = Some(Untrusted::new("exit status 1"));
    let run = CheckRun { command: Untrusted::new("test"), failure, output: Untrusted::new("secret"), merged: None };
    let setback = Some((vec![waiting[0].id.clone()], Setback::TargetIsRed(run)));
    let tried = Tried { fates: Vec::new(), setback, known_good: Some("older".to_owned()) };

    let mut line = Line::default();
    let returned: Vec<_> = line.settle(&waiting[..1], &waiting, Ok(tried)).fates.into_iter().map(|it| it.0).collect();
    assert_eq!(returned, [waiting[0].id.clone(), waiting[3].id.clone()]);
    let is_known = waiting.map(|task| line.known_good(&[task]).is_some());
    assert_eq!(is_known, [true, false, false, true]);
}
