//! A supervisor with something in it, and for each operation a way to get ready for one call.
//!
//! At scale 1 it has 4 open sessions and 20 ended ones, a transcript of 20 messages, 100 files of which a worker changes
//! 10, and prompts of 400 bytes. Real omp answers what only it can; a stand-in spares the other operations its boot.

use lemon_omp_tests::{Step, World, eventually, script};
use serde_json::{Value, json};

/// Gives the result as JSON text, and panics on an error. A session that is closing by itself may refuse a close.
pub type Invoke<'a> = Box<dyn FnMut(&str, Value) -> String + 'a>;

pub struct Stage<'a> {
    pub world: &'a World,
    admin: Invoke<'a>,
    scale: usize,
    /// Of real omp, with one subagent.
    pub real: Value,
    pub stored: Value,
    /// A stand-in's, in a worktree with changes.
    pub isolated: Value,
    lasting: Vec<Value>,
    /// The task that a case has set going.
    moving: Option<Value>,
    count: usize,
}

impl<'a> Stage<'a> {
    pub fn new(world: &'a World, admin: Invoke<'a>, scale: usize) -> Self {
        (0..100 * scale).for_each(|number| world.write(format!("src/{number}.txt"), format!("{number}\n").repeat(200)));
        world.write(".lemon/init.scm", "(define answer 42)");
        world.sh("git add . && git commit -qm Files");
        let (real, stored, isolated, lasting, count) = Default::default();
        let mut stage = Self { world, admin, scale, real, stored, isolated, lasting, moving: None, count };
        for _ in 0..20 * scale {
            stage.settled(stage.task("Hello"));
            stage.tidy();
        }
        let steps = [Step::subagent("Helper", [Step::hand_back("Helped.")]), Step::stream(100 * scale)];
        let [real, ended] =
            [(); 2].map(|()| stage.settled(json!({"cwd": world.repo, "prompt": script(steps.clone())})));
        stage.stored = stage.call("omp.sessions.close", json!({"id": ended}))["session"]["ompSessionId"].take();
        stage.call("omp.sessions.setTranscript", json!({"id": real, "messages": stage.messages(20)}));
        (stage.real, stage.isolated) = (real, stage.changed());
        stage.lasting = (2..4 * scale).map(|_| stage.settled(stage.task("Hello"))).collect();
        stage.lasting.extend([stage.real.clone(), stage.isolated.clone()]);
        stage
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        serde_json::from_str(&(self.admin)(method, params)).unwrap()
    }

    /// Closes what a case has opened.
    pub fn tidy(&mut self) {
        if let Some(task) = self.moving.take() {
            self.call("omp.sessions.wait", json!({"ids": [task]}));
        }
        let open = self.call("omp.sessions.list", json!({"includeEnded": false, "limit": 100}))["sessions"].take();
        for id in open.as_array().unwrap().iter().map(|session| &session["id"]) {
            if !self.lasting.contains(id) {
                self.call("omp.sessions.close", json!({"id": id}));
            }
        }
    }

    pub fn text(&self) -> String {
        "Some words of a prompt. ".repeat(17 * self.scale)
    }

    fn messages(&self, count: usize) -> Value {
        let message =
            |number: usize| json!({"role": (["user", "assistant"][number % 2]), "content": "Some words. ".repeat(30)});
        (0..count * self.scale).map(message).collect()
    }

    pub fn task(&self, verb: &str) -> Value {
        json!({"cwd": self.world.repo, "model": "stand/in", "prompt": format!("{verb} {}", self.text())})
    }

    pub fn started(&mut self, task: Value) -> Value {
        self.call("omp.sessions.start", task)["session"]["id"].take()
    }

    pub fn working(&mut self) -> Value {
        let id = self.started(self.task("hold"));
        // No event tells that the turn has begun, and a cancel before that needs more than a stand-in can do.
        for _ in 0..10 {
            std::thread::sleep(std::time::Duration::from_millis(2));
            self.call("omp.cost", json!({}));
        }
        id
    }

    pub fn settled(&mut self, task: Value) -> Value {
        let id = self.started(task);
        self.call("omp.sessions.wait", json!({"ids": [id]}));
        id
    }

    pub fn fresh_name(&mut self) -> String {
        self.count += 1;
        format!("name{}", self.count)
    }

    pub fn changed(&mut self) -> Value {
        let mut task = self.task("Hello");
        task["isolate"] = json!(true);
        let (id, name) = (self.settled(task), self.fresh_name());
        let folder = self.call("omp.sessions.get", json!({"id": id}))["session"]["cwd"].take();
        (0..10 * self.scale)
            .for_each(|number| self.world.write(format!("{}/src/{number}.txt", folder.as_str().unwrap()), &name));
        id
    }

    /// A closed session whose worktree is kept. Earlier ones are removed, so that they do not pile up.
    pub fn kept(&mut self) -> Value {
        for earlier in self.call("omp.worktrees.list", json!({}))["worktrees"].as_array().unwrap() {
            let discard = self.confirmed("omp.worktrees.discard", json!({"id": earlier["id"]}));
            self.call("omp.worktrees.discard", discard);
        }
        let id = self.changed();
        self.call("omp.sessions.close", json!({"id": id}));
        id
    }

    pub fn confirmed(&mut self, method: &str, mut params: Value) -> Value {
        params["confirm"] = self.call(method, params.clone())["confirm"].take();
        params
    }

    pub fn approval(&mut self) -> Value {
        let (mut task, name) = (self.task("ask"), self.fresh_name());
        task["prompt"] = json!(format!("ask {name} {}", self.text()));
        self.started(task);
        eventually("it asks", || {
            self.call("exec.approvals.get", json!({}))["pending"].get(0).map(|row| row["id"].clone())
        })
    }

    fn asking(&mut self) -> Value {
        let id = self.started(self.task("question"));
        eventually("it asks", || {
            self.call("omp.sessions.get", json!({"id": id}))["session"]["question"].is_object().then_some(())
        });
        id
    }

    fn one_new_task(&mut self) -> Value {
        let mut task = self.task("Hello");
        task["name"] = json!(self.fresh_name());
        self.moving = Some(task["name"].clone());
        json!({"tasks": [task]})
    }

    /// A stand-in changes nothing, so its task fails.
    fn failed_task(&mut self) -> Value {
        let tasks = self.one_new_task();
        let id = self.call("omp.tasks.add", tasks)["tasks"][0]["id"].take();
        self.call("omp.sessions.wait", json!({"ids": [id]}));
        id
    }

    fn ready_task(&mut self) -> Value {
        let id = self.kept();
        self.call("omp.tasks.get", json!({"id": id}));
        self.moving = Some(id.clone());
        id
    }

    fn on_real(&self, mut params: Value) -> Value {
        params["id"] = self.real.clone();
        params
    }

    fn trusted(&mut self) -> Value {
        self.confirmed("omp.scripts.trust", json!({"cwd": self.world.repo}))
    }
}

fn nothing(_: &mut Stage) -> Value {
    json!({})
}

fn real(stage: &mut Stage) -> Value {
    json!({"id": stage.real})
}

pub type Case = (&'static str, fn(&mut Stage) -> Value);

pub const CASES: &[Case] = &[
    ("health", nothing),
    ("omp.status", nothing),
    ("omp.hosts", nothing),
    ("omp.bridge", |_| json!({})),
    ("omp.sandbox", |_| json!({})),
    ("omp.models", |stage| (stage.call("omp.models", json!({})), json!({})).1),
    ("omp.cost", nothing),
    ("omp.sessions.list", nothing),
    ("omp.sessions.get", real),
    ("omp.sessions.wait", |stage| json!({"ids": stage.lasting})),
    ("omp.sessions.log", real),
    ("omp.sessions.discover", |stage| json!({"cwd": stage.world.repo})),
    ("omp.sessions.start", |stage| stage.task("Hello")),
    ("omp.sessions.startMany", |stage| json!({"tasks": vec![stage.task("Hello"); 8]})),
    ("omp.sessions.resume", |stage| json!({"cwd": stage.world.repo, "ompSessionId": stage.stored})),
    ("omp.sessions.send", |stage| json!({"id": stage.settled(stage.task("Hello")), "message": stage.text()})),
    ("omp.sessions.answer", |stage| json!({"id": stage.asking(), "answer": "1"})),
    ("omp.sessions.cancel", |stage| json!({"id": stage.working()})),
    ("omp.sessions.close", |stage| json!({"id": stage.settled(stage.task("Hello"))})),
    ("omp.sessions.configure", |stage| stage.on_real(json!({"model": "mock/big"}))),
    ("omp.sessions.subagent", |stage| stage.on_real(json!({"subagentId": "Helper"}))),
    ("omp.sessions.setMode", |stage| stage.on_real(json!({"approvalMode": "yolo"}))),
    ("omp.sessions.rename", |stage| stage.on_real(json!({"title": "A title"}))),
    ("omp.sessions.resolvePath", |stage| stage.on_real(json!({"path": "src/../README.md"}))),
    ("omp.sessions.port", |stage| stage.on_real(json!({"port": 5173}))),
    ("omp.sessions.append", |stage| stage.on_real(json!({"messages": stage.messages(2)}))),
    ("omp.sessions.setTranscript", |stage| stage.on_real(json!({"messages": stage.messages(20)}))),
    ("omp.sessions.transcript", real),
    ("omp.sessions.say", |stage| stage.on_real(json!({"text": stage.text()}))),
    ("omp.sessions.callTool", |stage| stage.on_real(json!({"name": "read", "arguments": {"path": "src/0.txt"}}))),
    ("omp.sessions.complete", |stage| stage.on_real(json!({"prompt": stage.text()}))),
    ("omp.client.updates", nothing),
    ("omp.client.open", |stage| json!({"cwd": stage.world.repo, "model": "stand/in"})),
    ("omp.sessions.diff", |stage| json!({"id": stage.isolated})),
    ("omp.sessions.bundle", |stage| json!({"id": stage.isolated, "have": [stage.world.sh("git rev-parse HEAD")]})),
    (
        "omp.sessions.readBundle",
        |stage| json!({"id": stage.isolated, "bundle": stage.call("omp.sessions.bundle", json!({"id": stage.isolated}))["bundle"]}),
    ),
    ("omp.sessions.merge", |stage| json!({"id": stage.kept()})),
    ("omp.tasks.publish", |stage| {
        stage.world.sh("git init -q --bare ../remote.git; git config remote.origin.url ../remote.git");
        stage.world.sh("git push -q origin main");
        let task = json!({"id": stage.kept()});
        stage.call("omp.tasks.get", task.clone());
        task
    }),
    ("omp.worktrees.list", nothing),
    ("omp.worktrees.discard", |stage| {
        let id = stage.kept();
        stage.confirmed("omp.worktrees.discard", json!({"id": id}))
    }),
    ("omp.worktrees.prune", |stage| {
        let id = stage.kept();
        stage.call("omp.sessions.merge", json!({"id": id}));
        stage.confirmed("omp.worktrees.prune", json!({}))
    }),
    ("omp.tasks.add", |stage| stage.one_new_task()),
    ("omp.tasks.review", nothing),
    ("omp.tasks.get", |stage| json!({"id": stage.ready_task()})),
    ("omp.tasks.watch", |stage| json!({"ids": [stage.failed_task()]})),
    ("omp.tasks.send", |stage| json!({"id": stage.failed_task(), "message": stage.text()})),
    ("omp.tasks.retry", |stage| json!({"ids": [stage.failed_task()]})),
    ("omp.tasks.land", |stage| json!({"ids": [stage.ready_task()]})),
    ("exec.approval.resolve", |stage| json!({"approvalId": stage.approval(), "decision": "approve_once"})),
    ("exec.approvals.get", |stage| (stage.approval(), json!({})).1),
    ("exec.approvals.history", nothing),
    ("exec.approvals.revoke", |stage| {
        let id = stage.approval();
        stage.call("exec.approval.resolve", json!({"approvalId": id, "decision": "approve_global"}));
        json!({"grantId": stage.call("exec.approvals.get", json!({}))["approvals"][0]["id"]})
    }),
    ("omp.tokens.create", |stage| json!({"name": stage.fresh_name()})),
    ("omp.backup", |stage| json!({"file": stage.world.root().join(stage.fresh_name())})),
    ("omp.queue.pause", |_| json!({"provider": "unused"})),
    ("omp.queue.unpause", nothing),
    ("omp.tokens.list", nothing),
    ("omp.tokens.revoke", |stage| {
        let token = json!({"name": stage.fresh_name()});
        stage.call("omp.tokens.create", token.clone());
        token
    }),
    ("omp.scripts.eval", |stage| (stage.call("omp.scripts.eval", json!({"code": "1"})), json!({"code": "(+ 1 2)"})).1),
    ("omp.scripts.settings", nothing),
    ("omp.scripts.render", |stage| {
        stage.on_real(json!({"events": vec![json!({"text": "A chunk"}); 10 * stage.scale]}))
    }),
    ("omp.scripts.handle", |stage| {
        stage.call("omp.scripts.eval", json!({"code": "(define (handle method params) params)"}));
        json!({"method": "_echo", "params": {"text": stage.text()}})
    }),
    ("omp.scripts.reload", nothing),
    ("omp.scripts.trust", |stage| stage.trusted()),
    ("omp.scripts.distrust", |stage| {
        let trust = stage.trusted();
        stage.call("omp.scripts.trust", trust);
        json!({"cwd": stage.world.repo})
    }),
];
