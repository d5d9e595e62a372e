//! The whole tree on paused time, through random orders of commands, frames, deadlines and crashes.
//!
//! `PROPTEST_CASES` says how many cases to run. Each is named by its seed, and `SEED` is the first.

use std::collections::{BTreeSet, VecDeque};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use fastrand::Rng;
use lemon_omp_actors::api::{Code, Result, SessionId};
use lemon_omp_actors::{Config, Handle, Launch, Launcher, Supervisor, Worker};
use lemon_omp_tests::{crash, crash_in_session};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::prelude::*;

const SLOTS: usize = 2;
const CASES_FOR_EACH_TREE: u64 = 100;
const STORED: &str = "aaaa-stored";

/// In place of each omp, the test gets the far ends of its stdin and stdout.
struct FakeLauncher(mpsc::Sender<Launched>);

struct Launched {
    session: String,
    stdin: UnixStream,
    stdout: UnixStream,
}

impl Launcher for FakeLauncher {
    fn launch(&self, launch: Launch) -> Result<Worker> {
        let (our_stdin, stdin) = UnixStream::pair().unwrap();
        let (our_stdout, stdout) = UnixStream::pair().unwrap();
        self.0.send(Launched { session: launch.session().unwrap().to_string(), stdin, stdout }).unwrap();
        Ok(Worker::from_streams(our_stdin, our_stdout).unwrap())
    }
}

/// An omp that is played move by move.
struct Omp {
    session: String,
    history: Value,
    stdin: UnixStream,
    stdout: Option<UnixStream>,
    unread: Vec<u8>,
    unanswered: VecDeque<Value>,
}

impl Omp {
    fn say(&mut self, frame: Value) -> bool {
        self.stdout.as_ref().is_some_and(|mut stdout| stdout.write_all(format!("{frame}\n").as_bytes()).is_ok())
    }

    fn answer(&mut self, success: bool) {
        if let Some(request) = self.unanswered.pop_front() {
            let data = json!({"sessionId": self.history, "sessionFile": "/history/file"});
            self.say(json!({"type": "response", "id": request["id"], "command": request["type"], "success": success, "data": data}));
        }
    }
}

struct Case<'a> {
    random: Rng,
    supervisor: &'a Supervisor,
    cwd: &'a std::path::Path,
    spawned: &'a mpsc::Receiver<Launched>,
    omps: Vec<Omp>,
    calls: JoinSet<Result<Value>>,
    /// Each prompt, and each dialog's answer, that an omp has had.
    heard: BTreeSet<String>,
    /// The dialogs that the test has said yes to.
    approved: BTreeSet<String>,
    paid_calls: u64,
    crashes: u32,
}

async fn call(handle: Handle, method: &str, params: Value) -> Result<Value> {
    let answer = handle.call_json(method, &serde_json::value::to_raw_value(&params).unwrap()).await?;
    Ok(serde_json::from_str(answer.get()).unwrap())
}

/// Paused time moves only when nothing else can.
async fn settle() {
    sleep(Duration::from_millis(1)).await;
}

impl Case<'_> {
    async fn ask(&self, method: &str, params: Value) -> Value {
        call(self.supervisor.operator(), method, params).await.unwrap()
    }

    fn begin(&mut self, method: &'static str, params: Value) {
        self.calls.spawn(call(self.supervisor.operator(), method, params));
    }

    async fn open_sessions(&self) -> Vec<Value> {
        serde_json::from_value(self.ask("omp.sessions.list", json!({"includeEnded": false})).await["sessions"].take())
            .unwrap()
    }

    /// Each omp reads its stdin, and exits at its end.
    async fn listen(&mut self) {
        while let Ok(Launched { session, stdin, stdout }) = self.spawned.try_recv() {
            let history = self.ask("omp.sessions.get", json!({"id": session})).await["session"]["ompSessionId"].take();
            stdin.set_nonblocking(true).unwrap();
            let history = if history.is_null() { json!(session) } else { history };
            let mut omp =
                Omp { session, history, stdin, stdout: Some(stdout), unread: Vec::new(), unanswered: VecDeque::new() };
            let hello = json!({"hello": {"mode": "yolo", "filtersRules": true}}).to_string();
            omp.say(json!({"type": "extension_ui_request", "statusKey": "lemon-omp", "statusText": hello}));
            omp.say(json!({"type": "ready"}));
            self.omps.push(omp);
        }
        for omp in &mut self.omps {
            if !omp.stdin.read_to_end(&mut omp.unread).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                omp.stdout = None;
            }
            for request in serde_json::Deserializer::from_slice(&std::mem::take(&mut omp.unread)).into_iter::<Value>() {
                let request = request.unwrap();
                let dialog = request["id"].as_str().filter(|_| request["type"] == "extension_ui_response");
                if let Some(name) = request["message"].as_str().or(dialog) {
                    assert!(self.heard.insert(name.to_owned()), "{name} was sent twice");
                    assert!(request["value"] != "Approve" || self.approved.contains(name), "nobody approved {name}");
                }
                omp.unanswered.extend(dialog.is_none().then_some(request));
            }
        }
        self.omps.retain(|omp| omp.stdout.is_some());
    }

    async fn command(&mut self, name: String) {
        let sessions = self.open_sessions().await;
        let session = self.random.choice(&sessions).cloned().unwrap_or_default();
        let id = &session["id"];
        match self.random.u8(if id.is_null() { 0..3 } else { 0..13 }) {
            choice @ 0..2 => {
                self.begin("omp.sessions.start", json!({"cwd": self.cwd, "prompt": name, "queue": choice == 0}))
            }
            2 => self.begin("omp.sessions.resume", json!({"cwd": self.cwd, "ompSessionId": STORED, "prompt": name})),
            choice @ 3..6 => {
                let mode = ["steer", "followUp", "redirect"][usize::from(choice - 3)];
                self.begin("omp.sessions.send", json!({"id": id, "message": name, "mode": mode}));
            }
            6 => self.begin("omp.sessions.cancel", json!({"id": id})),
            7 => self.begin("omp.sessions.close", json!({"id": id})),
            8 => self.begin("omp.sessions.configure", json!({"id": id, "model": "a/b", "thinking": "low"})),
            9 => self.begin("omp.sessions.wait", json!({"ids": [id]})),
            choice => {
                let pending = &session["pendingApprovals"][0];
                let dialog = pending["details"].as_str().and_then(|details| details.lines().last());
                self.approved.extend(dialog.filter(|_| choice > 10).map(str::to_owned));
                self.begin(
                    "exec.approval.resolve",
                    json!({"approvalId": pending["id"], "decision": if choice > 10 { "approve_once" } else { "deny" }}),
                );
            }
        }
    }

    fn frame(&mut self, name: String) {
        let Some(omp) = self.random.choice(0..self.omps.len()).map(|at| &mut self.omps[at]) else { return };
        match self.random.u8(0..30) {
            0..12 => (0..5).for_each(|_| omp.answer(true)),
            12..14 => omp.answer(true),
            14 => omp.answer(false),
            15..17 => _ = omp.say(json!({"type": "agent_start"})),
            17..19 => _ = omp.say(json!({"type": "message_end", "message": {"role": "user"}})),
            choice @ 19..23 => {
                let reason = ["stop", "toolUse", "error", "stop"][usize::from(choice - 19)];
                let answer =
                    json!({"role": "assistant", "stopReason": reason, "usage": {"totalTokens": TOKENS_PER_CALL}});
                self.paid_calls += u64::from(omp.say(json!({"type": "message_end", "message": answer})));
            }
            choice @ 23..26 => _ = omp.say(json!({"type": "agent_end", "isTerminal": choice > 23})),
            26..29 => {
                let title = format!("Allow tool: bash\n{name}");
                omp.say(json!({"type": "extension_ui_request", "id": name, "method": "select", "title": title, "options": ["Approve", "Deny"]}));
            }
            _ => omp.stdout = None,
        }
    }

    async fn crash(&mut self) {
        let session = self.random.choice(&self.omps).map(|omp| omp.session.parse().unwrap());
        self.crashes += 1;
        let part = match (self.random.u8(0..12), session) {
            (0..2, Some(id)) => return self.crash_reader("invocation", &id).await,
            (2..4, Some(id)) => return self.crash_reader("driver", &id).await,
            (4..6, _) => "ledger",
            (6..8, _) => "approvals",
            (8, _) => self.random.choice(["janitor", "monitor", "scripts", "spares"]).unwrap(),
            _ => "admission",
        };
        crash(self.supervisor, part).await;
    }

    async fn crash_reader(&self, name: &str, session: &SessionId) {
        // What a dead reader had not read is lost with it, as the real omp's last words would be.
        settle().await;
        crash_in_session(self.supervisor, name, session).await;
        // Its tasks hold the streams a moment longer, and what is said into them then is lost too.
        settle().await;
    }

    async fn tokens(&self) -> u64 {
        self.ask("omp.cost", json!({})).await["usage"]["totalTokens"].as_u64().unwrap()
    }

    async fn close_all(&mut self) {
        for _ in 0..100 {
            settle().await;
            self.listen().await;
            let sessions = self.open_sessions().await;
            while let Some(answered) = self.calls.try_join_next() {
                let _ = answered.unwrap();
            }
            if sessions.is_empty() && self.calls.is_empty() {
                return;
            }
            sessions.iter().for_each(|session| self.begin("omp.sessions.close", json!({"id": session["id"]})));
            sleep(Duration::from_millis(500)).await;
        }
        panic!("{} callers have no answer, and these are open: {:#?}", self.calls.len(), self.open_sessions().await);
    }

    async fn run(&mut self) {
        let before = self.tokens().await;
        for number in 0..self.random.u8(10..80) {
            self.listen().await;
            match self.random.u8(0..40) {
                0..11 => self.command(format!("message {number}")).await,
                11..28 => self.frame(format!("dialog {number}")),
                28..35 => settle().await,
                35..38 => sleep(Duration::from_secs(self.random.choice([1, 2, 2, 2, 16, 16, 61, 601]).unwrap())).await,
                _ if self.crashes < 4 => self.crash().await,
                _ => {}
            }
            for _ in 0..self.random.u8(0..6) {
                tokio::task::yield_now().await;
            }
        }
        self.close_all().await;
        assert_eq!(self.ask("exec.approvals.get", json!({})).await["pending"], json!([]));
        assert_eq!(self.tokens().await - before, self.paid_calls * TOKENS_PER_CALL);

        // Every slot and the lease can be had again, and no more than that.
        self.begin("omp.sessions.resume", json!({"cwd": self.cwd, "ompSessionId": STORED}));
        (1..SLOTS).for_each(|_| self.begin("omp.sessions.start", json!({"cwd": self.cwd, "prompt": "last"})));
        settle().await;
        assert_eq!(self.open_sessions().await.len(), SLOTS);
        let extra =
            call(self.supervisor.operator(), "omp.sessions.start", json!({"cwd": self.cwd, "prompt": "extra"})).await;
        assert_eq!(extra.unwrap_err().code(), Some(Code::TooManySessions));
        self.close_all().await;
    }
}

fn run_tree(seeds: impl Iterator<Item = u64>) {
    let folder = tempfile::tempdir().unwrap();
    let cwd = &folder.path().canonicalize().unwrap();
    let (sender, spawned) = mpsc::channel();
    std::fs::create_dir(cwd.join("sessions")).unwrap();
    std::fs::write(cwd.join("sessions/one.jsonl"), json!({"type": "session", "id": STORED, "cwd": cwd}).to_string())
        .unwrap();
    let mut config = Config::new(cwd);
    config.environment.clear();
    config.omp = "/bin/true".into();
    config.keeper = Some("/bin/true".into());
    config.limits.max_sessions = SLOTS;
    // These omps call no model, so only their frames can tell of a cost.
    config.sandbox.level = Some(SandboxLevel::Off);
    tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap().block_on(async {
        let supervisor = Supervisor::start_with(config, Arc::new(FakeLauncher(sender))).await.unwrap();
        for seed in seeds {
            let (omps, calls, heard, approved, paid_calls, crashes) = Default::default();
            let random = Rng::with_seed(seed);
            let mut case = Case {
                random,
                supervisor: &supervisor,
                cwd,
                spawned: &spawned,
                omps,
                calls,
                heard,
                approved,
                paid_calls,
                crashes,
            };
            let ran = futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(case.run())).await;
            assert!(ran.is_ok(), "the seed {seed} fails");
            // Out of the window in which the root counts crashes.
            sleep(Duration::from_secs(61)).await;
        }
        supervisor.shutdown().await.unwrap();
    });
}

#[test]
fn whatever_the_order_all_are_answered_nothing_is_left_or_sent_twice_and_the_ledger_is_exact() {
    let cases: u64 = std::env::var("PROPTEST_CASES").map_or(300, |count| count.parse().unwrap());
    let first_seed: u64 = std::env::var("SEED").map_or(0, |seed| seed.parse().unwrap());
    let end = first_seed + cases;
    println!("seeds {first_seed} to {end}");
    std::thread::scope(|threads| {
        for thread in 0..2 {
            let firsts = (first_seed..end).step_by(CASES_FOR_EACH_TREE as usize).skip(thread).step_by(2);
            threads.spawn(move || firsts.for_each(|first| run_tree(first..end.min(first + CASES_FOR_EACH_TREE))));
        }
    });
}
