//! An ACP client that shares no code with the product's.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::World;

pub struct Editor {
    pub agent: Child,
    output: BufReader<ChildStdout>,
    requests: u64,
    /// Every session update so far.
    pub updates: Vec<Value>,
    /// The other notifications.
    pub notifications: Vec<Value>,
    pub session: Value,
}

impl Editor {
    pub fn start(world: &World, options: &[&str]) -> Self {
        let mut agent = world
            .command(&[&["acp"], options].concat())
            .stdin(Stdio::piped())
            .stderr(Stdio::inherit())
            .spawn()
            .unwrap();
        let (output, (requests, updates, notifications, session)) =
            (BufReader::new(agent.stdout.take().unwrap()), Default::default());
        let mut editor = Self { agent, output, requests, updates, notifications, session };
        assert_eq!(editor.call("initialize", json!({"protocolVersion": 1}))["protocolVersion"], 1);
        editor
    }

    /// With a new session in the repository.
    pub fn open(world: &World, options: &[&str]) -> Self {
        let mut editor = Self::start(world, options);
        editor.session = editor.call("session/new", json!({"cwd": world.repo, "mcpServers": []}))["sessionId"].take();
        editor
    }

    pub fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.agent.stdin.as_ref().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) {
        self.requests += 1;
        self.write(json!({"id": self.requests, "method": method, "params": params}));
    }

    #[track_caller]
    pub fn read(&mut self) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        let mut message: Value = serde_json::from_str(&line).expect("the agent goes on");
        match message["method"].as_str() {
            Some("session/update") => self.updates.push(message["params"]["update"].take()),
            Some(_) if message["id"].is_null() => self.notifications.push(message.clone()),
            _ => {}
        }
        message
    }

    /// The next response, or request of the agent's.
    #[track_caller]
    pub fn next_message(&mut self) -> Value {
        loop {
            let message = self.read();
            if !message["id"].is_null() {
                return message;
            }
        }
    }

    #[track_caller]
    pub fn result(&mut self) -> Value {
        let mut response = self.next_message();
        assert!(response["result"].is_object(), "{response:#}");
        response["result"].take()
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params);
        self.result()
    }

    pub fn begin(&mut self, text: &str) {
        self.request("session/prompt", json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]}));
    }

    /// Returns the stop reason.
    #[track_caller]
    pub fn prompt(&mut self, text: &str) -> Value {
        self.begin(text);
        self.result()["stopReason"].take()
    }

    pub fn cancel(&mut self) {
        self.write(json!({"method": "session/cancel", "params": {"sessionId": self.session}}));
    }

    /// Answers the next request for permission, and returns its parameters.
    #[track_caller]
    pub fn choose(&mut self, option: &str) -> Value {
        let mut request = self.next_message();
        assert_eq!(request["method"], "session/request_permission", "{request:#}");
        self.write(json!({"id": request["id"], "result": {"outcome": {"outcome": "selected", "optionId": option}}}));
        request["params"].take()
    }

    pub fn of_kind(&self, kind: &str) -> Vec<&Value> {
        self.updates.iter().filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub fn text(&self, kind: &str) -> String {
        self.of_kind(kind).iter().filter_map(|chunk| chunk["content"]["text"].as_str()).collect()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        drop(self.agent.stdin.take());
        let _ = (std::io::copy(&mut self.output, &mut std::io::sink()), self.agent.wait());
    }
}
