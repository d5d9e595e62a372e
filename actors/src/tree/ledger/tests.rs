use tempfile::TempDir;

use super::database::{Database, Durability};
use super::{Claim, Store};
use crate::api::limits::DAY_MS;
use crate::api::{Dollars, Entry, Grouping, LogEntry, Millis, ModelCall, SessionId, Snapshot, Status, Usage, View};
use crate::host::omp::Plan;

const MINUTE_MS: Millis = 60 * 1000;

struct Rig {
    database: Database,
    _folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { database: Database::open(folder.path().to_owned()).unwrap(), _folder: folder }
    }

    #[track_caller]
    fn query<T>(&mut self, query: impl FnOnce(&mut Store) -> rusqlite::Result<T>) -> T {
        self.database.query(Durability::Unsynced, query).unwrap()
    }

    fn save(&mut self, session: &Snapshot) {
        self.query(|store| store.save_session(session, &[], None));
    }

    fn nanos_spent(&mut self, view: &View, since: Millis) -> u64 {
        let rows = self.query(|store| store.cost(view, since, Grouping::Model));
        rows.iter().map(|row| row.usage.cost.nanos()).sum()
    }
}

fn session(number: u64, owner: &str) -> Snapshot {
    let starting = Snapshot::starting(SessionId::from_random(number << 32), "/repo".to_owned(), number);
    Snapshot { owner: owner.parse().ok().into(), ..starting }
}

fn ended(session: Snapshot) -> Snapshot {
    Snapshot { status: Status::Closed, ended_at: Some(DAY_MS), ..session }
}

fn call(number: u64, at: Millis, nanos: u64) -> ModelCall {
    let usage = Usage { cost: Dollars::from_nanos(nanos), total_tokens: 1, ..Usage::default() };
    ModelCall { number, at, agent: None, provider: "a".to_owned().into(), model: "b".to_owned().into(), usage }
}

fn entry(seq: u64, bytes: usize) -> LogEntry {
    LogEntry { seq, at: 0, entry: Entry::Answer { text: "a".repeat(bytes).into() } }
}

#[test]
fn a_call_that_is_written_twice_counts_once() {
    let mut rig = Rig::new();
    let session = session(1, "");
    rig.query(|store| store.save_calls(&session, &[call(1, 0, 5)]));
    rig.query(|store| store.save_calls(&session, &[call(1, 0, 5), call(2, 0, 7)]));
    assert_eq!(rig.nanos_spent(&View::Everything, 0), 12);
}

#[test]
fn cost_since_a_moment_is_exact_within_its_hour() {
    let mut rig = Rig::new();
    let calls = [call(1, 10 * MINUTE_MS, 1), call(2, 30 * MINUTE_MS, 10), call(3, 70 * MINUTE_MS, 100)];
    rig.query(|store| store.save_calls(&session(1, ""), &calls));
    for (since_minutes, nanos) in [(0, 111), (30, 110), (31, 100), (60, 100), (71, 0)] {
        assert_eq!(rig.nanos_spent(&View::Everything, since_minutes * MINUTE_MS), nanos, "{since_minutes}");
    }
}

#[test]
fn the_queries_see_the_owners_that_the_view_sees() {
    let mut rig = Rig::new();
    let sessions: Vec<_> =
        ["", "bot", "bot/1", "bottle", "b_t/1"].iter().zip(1..).map(|(owner, n)| ended(session(n, owner))).collect();
    for session in &sessions {
        rig.save(session);
        rig.query(|store| store.save_calls(session, &[call(1, 0, 1)]));
    }
    let key = |text: &str| text.parse().unwrap();
    for view in [View::Everything, View::Namespace(key("bot")), View::Namespace(key("b_t")), View::Only(key("bot"))] {
        let expected: Vec<_> =
            sessions.iter().rev().filter(|session| view.sees(&session.owner)).map(|it| &it.id).collect();
        let listed = rig.query(|store| store.ended_sessions(&view, &(DAY_MS, None), 10));
        assert_eq!(listed.iter().map(|session| &session.id).collect::<Vec<_>>(), expected, "{view:?}");
        assert_eq!(rig.nanos_spent(&view, 0), expected.len() as u64, "{view:?}");
    }
}

#[test]
fn a_late_write_does_not_reopen_an_ended_session() {
    let mut rig = Rig::new();
    rig.save(&ended(session(1, "")));
    rig.save(&session(1, ""));
    assert!(rig.query(|store| store.unfinished_sessions()).is_empty());
}

#[test]
fn a_task_keeps_its_plan_until_it_runs_and_one_with_no_plan_is_never_run() {
    let mut rig = Rig::new();
    let task = |status| Snapshot { status, ..session(1, "") };
    let plan = Plan { prompt: "Work".parse().ok(), ..Plan::default() };
    rig.query(|store| store.save_session(&task(Status::Queued), &[], Some(&plan)));
    for (status, has_plan) in [(Status::Queued, true), (Status::Starting, true), (Status::Running, false)] {
        rig.save(&task(status));
        assert_eq!(rig.query(|store| store.unfinished_sessions())[0].plan.is_some(), has_plan, "{status}");
    }
    rig.save(&task(Status::Queued));
    assert_eq!(rig.query(|store| store.unfinished_sessions())[0].session.status, Status::Starting);
}

#[test]
fn a_transcript_comes_in_pages_with_no_gap() {
    let mut rig = Rig::new();
    let session = session(1, "");
    let entries: Vec<_> = (1..=5).map(|seq| entry(seq, 400 << 10)).collect();
    rig.query(|store| store.save_session(&session, &entries, None));
    let (first, is_all) = rig.query(|store| store.log_page(&session.id, 0, 4));
    assert_eq!((&first[..], is_all), (&entries[..3], false));
    let (rest, is_all) = rig.query(|store| store.log_page(&session.id, 3, 4));
    assert_eq!((&rest[..], is_all), (&entries[3..4], true));
}

#[test]
fn expiry_takes_the_transcript_and_leaves_the_cost() {
    let mut rig = Rig::new();
    let session = ended(session(1, ""));
    rig.query(|store| store.save_calls(&session, &[call(1, 0, 5)]));
    rig.query(|store| store.save_session(&session, &[entry(1, 1)], None));
    for (cutoff, entries) in [(DAY_MS, 1), (DAY_MS + 1, 0)] {
        rig.query(|store| store.expire(cutoff));
        assert_eq!(rig.query(|store| store.log_page(&session.id, 0, 9)).0.len(), entries);
    }
    assert_eq!(rig.nanos_spent(&View::Everything, 0), 5);
}

#[test]
fn an_unreadable_session_is_set_aside_and_keeps_its_owner() {
    let mut rig = Rig::new();
    let session = session(1, "bot");
    rig.save(&session);
    rig.query(|store| store.connection.execute("UPDATE sessions SET snapshot = '{'", []));
    assert_eq!(rig.query(|store| store.unfinished_sessions())[0].session.owner, session.owner);
    assert_eq!(rig.query(|store| store.count_set_aside()), 1);
}

#[test]
fn a_key_stays_with_its_first_claim_until_that_claim_frees_it() {
    let mut rig = Rig::new();
    let claim = |name: &str| Claim {
        owner: String::new(),
        key: "key".into(),
        request: String::new(),
        claim: name.into(),
        answer: None,
    };
    assert_eq!(rig.query(|store| store.claim_key(&claim("first"), 0)).claim, "first");
    rig.query(|store| store.settle_key(&claim("second")));
    assert_eq!(rig.query(|store| store.claim_key(&claim("second"), 0)).claim, "first");
    rig.query(|store| store.settle_key(&claim("first")));
    assert_eq!(rig.query(|store| store.claim_key(&claim("second"), 0)).claim, "second");
}
