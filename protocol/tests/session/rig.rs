use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use lemon_omp_protocol::api::script::Order;
use lemon_omp_protocol::api::*;
use lemon_omp_protocol::omp::Decoder;
use lemon_omp_protocol::omp::bridge::{CompletionRequest, Directive};
use lemon_omp_protocol::session::*;
use serde_json::{Value, json};

pub const FILE: &str = "/history/real.jsonl";

pub struct Rig {
    session: Session,
    decoder: Decoder,
    now: Now,
    /// Laid over every `get_state` reply.
    pub state: Value,
    /// What the bridge says when it is asked for that.
    pub pending_work: Value,
    /// The directives that the bridge has got and not answered, each as its number and itself.
    pub directives: VecDeque<Value>,
    has_said_hello: bool,
    dialogs: u64,
    pub snapshot: Snapshot,
    pub written: Vec<Value>,
    pub unanswered: VecDeque<Value>,
    pub answers: BTreeMap<Ticket, Result<Reply>>,
    pub published: Vec<Reason>,
    pub log: Vec<Entry>,
    pub other_effects: Vec<Effect>,
    pub tickets: u64,
}

pub fn assistant(text: &str, stop_reason: &str) -> Value {
    let usage = json!({"input": 1000, "output": 100, "totalTokens": 1100, "cost": {"total": 0.0045000000000000005}});
    json!({"type": "message_end", "message": {"role": "assistant", "content": [{"type": "text", "text": text}], "stopReason": stop_reason, "usage": usage}})
}

pub fn user() -> Value {
    json!({"type": "message_end", "message": {"role": "user", "content": "…"}})
}

pub fn bare(kind: &str) -> Value {
    json!({"type": kind})
}

/// What the bridge tells, and does not wait for an answer to.
pub fn bridge(message: Value) -> Value {
    json!({"type": "extension_ui_request", "statusKey": "lemon-omp", "statusText": message.to_string()})
}

/// What the bridge asks, in a dialog with this id.
pub fn bridge_dialog(id: &str, message: Value) -> Value {
    json!({"type": "extension_ui_request", "id": id, "title": "lemon-omp", "placeholder": message.to_string()})
}

pub fn approval_dialog(id: &str) -> Value {
    let title = "Allow tool: bash\nCommand: short";
    json!({"type": "extension_ui_request", "id": id, "method": "select", "title": title, "options": ["Approve", "Deny"]})
}

pub fn delta(text: &str) -> Value {
    json!({"type": "message_update", "assistantMessageEvent": {"type": "text_delta", "contentIndex": 0, "delta": text}})
}

pub fn retry(attempt: u32) -> Value {
    json!({"type": "auto_retry_start", "attempt": attempt, "maxAttempts": 10, "errorMessage": "500 down"})
}

pub fn lifecycle(id: &str, status: &str) -> Value {
    json!({"type": "subagent_lifecycle", "payload": {"id": id, "status": status}})
}

pub fn completion() -> Command {
    let request = CompletionRequest { messages: Vec::new(), system: None, model: None };
    Command::Direct(Directive::Complete(request).into())
}

pub fn end(is_terminal: bool) -> Value {
    json!({"type": "agent_end", "isTerminal": is_terminal})
}

pub fn backgrounded_call() -> [Value; 2] {
    let result = json!({"details": {"async": {"state": "running", "jobId": "bg_1"}}});
    [
        json!({"type": "tool_execution_start", "toolCallId": "t", "toolName": "bash"}),
        json!({"type": "tool_execution_end", "toolCallId": "t", "toolName": "bash", "result": result}),
    ]
}

impl Rig {
    /// omp has just been spawned.
    pub fn spawned(options: SessionOptions) -> Self {
        Self::with_budget(options, Budget::default())
    }

    pub fn with_budget(options: SessionOptions, budget: Budget) -> Self {
        Self::at_level(SandboxLevel::Off, options, budget)
    }

    pub fn at_level(level: SandboxLevel, options: SessionOptions, budget: Budget) -> Self {
        let now = Now { instant: Instant::now(), unix_ms: 1_000_000 };
        let mut snapshot = Snapshot::starting(SessionId::from_random(0), "/work".to_owned(), now.unix_ms);
        snapshot.title = Some("Task".to_owned().into());
        snapshot.budget = budget;
        snapshot.sandbox = level;
        Self {
            session: Session::new(snapshot.clone(), options, now),
            decoder: Decoder::default(),
            now,
            state: json!({}),
            pending_work: json!({"pending": true}),
            directives: VecDeque::new(),
            has_said_hello: false,
            dialogs: 0,
            snapshot,
            written: Vec::new(),
            unanswered: VecDeque::new(),
            answers: BTreeMap::new(),
            published: Vec::new(),
            log: Vec::new(),
            other_effects: Vec::new(),
            tickets: 0,
        }
    }

    pub fn boot(mut self) -> Self {
        self.hear([json!({"type": "ready", "supportedProtocolVersions": [1, 2]})]);
        self.answer_all();
        self
    }

    /// It is idle, and its bridge can do everything. The others count calls from omp's frames.
    pub fn with_full_bridge(options: SessionOptions, budget: Budget) -> Self {
        let hello = json!({
            "mode": "yolo", "filtersRules": true, "gatesSubagents": true, "countsCalls": true, "gatesCalls": true,
            "abilities": ["transcript", "tools", "completions", "modelHooks", "settings"],
        });
        let mut rig = Self::with_budget(options, budget);
        rig.hear([bridge(json!({"hello": hello}))]);
        rig.listen();
        rig.boot()
    }

    pub fn running_with(options: SessionOptions) -> Self {
        let mut rig = Self::spawned(options).boot();
        rig.start_turn();
        rig
    }

    pub fn start_turn(&mut self) {
        self.send("go", SendMode::Steer);
        self.answer_all();
        self.hear([bare("agent_start"), user()]);
        self.written.clear();
    }

    pub fn idle() -> Self {
        Self::spawned(SessionOptions { idle_timeout: Some(Duration::from_secs(60)), ..SessionOptions::default() })
            .boot()
    }

    /// omp has accepted a prompt and said nothing since.
    pub fn prompted() -> Self {
        let mut rig = Self::idle();
        rig.send("go", SendMode::Steer);
        rig.answer_all();
        rig
    }

    pub fn running() -> Self {
        let mut rig = Self::prompted();
        rig.hear([bare("agent_start"), bare("turn_start"), user()]);
        rig.written.clear();
        rig
    }

    pub fn input(&mut self, input: Input) {
        self.session.handle(input, self.now);
        let mut was_directed = false;
        for effect in self.session.take_effects() {
            match effect {
                Effect::Write(id, request) => {
                    let line: Value = serde_json::from_slice(&request.encode(&id).unwrap()).unwrap();
                    if id.starts_with("listening") {
                        self.directives
                            .extend(serde_json::from_str::<Vec<Value>>(line["value"].as_str().unwrap()).unwrap());
                        was_directed = true;
                        continue;
                    }
                    self.unanswered.extend((line["type"] != "extension_ui_response").then(|| line.clone()));
                    self.written.push(line);
                }
                Effect::Answer(ticket, answer) => {
                    assert!(self.answers.insert(ticket, answer).is_none(), "answered twice")
                }
                Effect::Publish(event) => {
                    self.published.push(event.reason);
                    self.snapshot = Snapshot::clone(&event.session);
                }
                Effect::Log(entry) => self.log.push(entry),
                other => self.other_effects.push(other),
            }
        }
        if was_directed {
            self.listen();
        }
    }

    fn listen(&mut self) {
        self.dialogs += 1;
        let id = format!("listening {}", self.dialogs);
        self.hear([bridge_dialog(&id, json!({"listening": {}}))]);
    }

    /// A completion is paid for as it ends.
    pub fn answer_directive(&mut self) {
        let directed = self.directives.pop_front().expect("a directive is waiting");
        if directed[1].get("complete").is_some() {
            let usage = assistant("", "stop")["message"]["usage"].take();
            self.hear([bridge(json!({"call": {"provider": "mock", "model": "big", "usage": usage}}))]);
        }
        self.hear([bridge(json!({"done": [directed[0], {"Ok": self.pending_work}]}))]);
    }

    pub fn hear_bytes(&mut self, bytes: &[u8]) {
        let mut frames = Vec::new();
        self.decoder.feed(bytes, &mut frames);
        for frame in frames {
            self.input(Input::Frame(frame));
        }
    }

    pub fn hear(&mut self, frames: impl IntoIterator<Item = Value>) {
        for frame in frames {
            self.has_said_hello |= frame["statusText"].as_str().is_some_and(|text| text.contains("hello"));
            if frame["type"] == "ready" && !self.has_said_hello {
                let abilities = ["settings", "completions"];
                let hello =
                    json!({"mode": "yolo", "filtersRules": true, "gatesSubagents": true, "abilities": abilities});
                self.hear([bridge(json!({"hello": hello}))]);
                self.listen();
            }
            self.hear_bytes(format!("{frame}\n").as_bytes());
        }
    }

    pub fn command(&mut self, command: Command) -> Ticket {
        self.tickets += 1;
        self.input(Input::Command(Ticket(self.tickets), command));
        Ticket(self.tickets)
    }

    pub fn send(&mut self, text: &str, mode: SendMode) -> Ticket {
        self.command(Command::Send(text.parse().unwrap(), mode))
    }

    /// Answers the oldest request with these fields.
    pub fn reply(&mut self, fields: Value) {
        let request = self.unanswered.pop_front().expect("a request is waiting");
        let mut reply = json!({"id": request["id"], "type": "response", "command": request["type"], "success": true});
        reply.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.hear([reply]);
    }

    pub fn refuse(&mut self, reason: &str) {
        self.reply(json!({"success": false, "error": reason}));
    }

    pub fn answer(&mut self) {
        let mut data = json!({"sessionId": "abc", "sessionName": "Task", "sessionFile": FILE, "model": {"provider": "mock", "id": "big"}});
        data.as_object_mut().unwrap().extend(self.state.as_object().unwrap().clone());
        self.reply(if self.unanswered[0]["type"] == "get_state" { json!({"data": data}) } else { json!({}) });
    }

    pub fn answer_all(&mut self) {
        while !self.unanswered.is_empty() || !self.directives.is_empty() {
            if self.unanswered.is_empty() { self.answer_directive() } else { self.answer() }
        }
    }

    /// omp answers every question meanwhile, and says nothing else.
    pub fn live_through_seconds(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.pass_seconds(1);
            self.answer_all();
        }
    }

    /// How often the log has this message as said, and how often as not sent.
    pub fn fates(&self, message: &str) -> (usize, usize) {
        let is_said = |entry: &&Entry| matches!(entry, Entry::Message { text, .. } if **text == *message);
        let is_unsent = |entry: &&Entry| matches!(entry, Entry::Notice { text } if text.contains("not sent") && text.ends_with(&format!(": {message}")));
        (self.log.iter().filter(is_said).count(), self.log.iter().filter(is_unsent).count())
    }

    /// Wakes the session at each deadline on the way, and at no other time.
    pub fn pass(&mut self, time: Duration) {
        let until = self.now.instant + time;
        while let Some(deadline) = self.session.next_deadline().filter(|deadline| *deadline <= until) {
            self.now.instant = self.now.instant.max(deadline);
            self.input(Input::Wake);
        }
        self.now = Now { instant: until, unix_ms: self.now.unix_ms + time.as_millis() as u64 };
    }

    pub fn pass_seconds(&mut self, seconds: u64) {
        self.pass(Duration::from_secs(seconds));
    }

    pub fn written_types(&self) -> Vec<&str> {
        self.written.iter().map(|line| line["type"].as_str().unwrap()).collect()
    }

    pub fn prompts(&self) -> Vec<&str> {
        self.written.iter().filter_map(|line| line["message"].as_str()).collect()
    }

    pub fn error(&self, ticket: Ticket) -> &Error {
        self.answers[&ticket].as_ref().unwrap_err()
    }

    /// What the bridge was answered in this dialog.
    pub fn answer_to(&self, dialog: &str) -> Option<Value> {
        let line = self.written.iter().find(|line| line["id"] == dialog)?;
        Some(serde_json::from_str(line["value"].as_str().unwrap()).unwrap())
    }

    pub fn has_aborted(&self) -> bool {
        self.written_types().contains(&"abort")
    }

    pub fn activity(&self) -> &str {
        self.snapshot.activity.as_deref().unwrap_or_default()
    }

    pub fn logged_notices(&self) -> Vec<&str> {
        let notices = self.log.iter().filter_map(|entry| match entry {
            Entry::Notice { text } => Some(&**text),
            _ => None,
        });
        notices.collect()
    }

    fn effects<'a, T>(&'a self, pick: impl Fn(&'a Effect) -> Option<T>) -> Vec<T> {
        self.other_effects.iter().filter_map(pick).collect()
    }

    pub fn updates(&self) -> Vec<Update> {
        self.effects(|effect| if let Effect::Update(update) = effect { Some(update.clone()) } else { None })
    }

    pub fn approvals(&self) -> Vec<Approval> {
        self.effects(|effect| if let Effect::Approval(approval) = effect { Some(approval.clone()) } else { None })
    }

    pub fn ledger(&self) -> Vec<&ModelCall> {
        self.effects(|effect| if let Effect::ModelCall(call) = effect { Some(call) } else { None })
    }

    pub fn limits_hit(&self) -> Vec<LimitKind> {
        self.effects(|effect| if let Effect::LimitHit(limit) = effect { Some(*limit) } else { None })
    }

    /// What the scripts were told, each with its job.
    pub fn orders(&self) -> Vec<(String, Order)> {
        self.effects(|effect| match effect {
            Effect::Script(job, order) => Some((job.clone(), order.clone())),
            _ => None,
        })
    }

    pub fn has_settled(&self) -> bool {
        self.published.contains(&Reason::Settled)
    }

    pub fn ending(&self) -> Option<(ExitReason, Option<&str>)> {
        self.other_effects.iter().find_map(|effect| match effect {
            Effect::End(reason, error) => Some((*reason, error.as_deref())),
            _ => None,
        })
    }
}
