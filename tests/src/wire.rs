//! A client of the daemon's socket that shares no code with the product's.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use serde_json::{Value, json};

pub struct Wire {
    pub stream: BufReader<UnixStream>,
    /// Frames that came while another was awaited.
    passed: VecDeque<Value>,
    requests: u64,
}

impl Wire {
    /// With no handshake.
    pub fn open(socket: &Path) -> Self {
        let stream = UnixStream::connect(socket).expect("the daemon listens");
        stream.set_read_timeout(Some(crate::PATIENCE)).unwrap();
        Self { stream: BufReader::new(stream), passed: VecDeque::new(), requests: 0 }
    }

    pub fn connect(mut self, params: Value) -> Self {
        self.request("connect", params);
        assert_eq!(self.read()["type"], "hello-ok");
        self
    }

    pub fn write_line(&mut self, line: &str) {
        self.stream.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn read(&mut self) -> Value {
        let mut line = String::new();
        self.stream.read_line(&mut line).expect("a frame comes");
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("not a frame: {line:?}"))
    }

    /// Returns its id.
    pub fn request(&mut self, method: &str, params: Value) -> String {
        self.requests += 1;
        let id = self.requests.to_string();
        self.write_line(&json!({"type": "req", "id": id, "method": method, "params": params}).to_string());
        id
    }

    pub fn next(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(frame) = self.passed.iter().position(&wanted).and_then(|at| self.passed.remove(at)) {
                return frame;
            }
            let frame = self.read();
            self.passed.push_back(frame);
        }
    }

    /// The whole `res` frame.
    pub fn reply(&mut self, id: &str) -> Value {
        self.next(|frame| frame["type"] == "res" && frame["id"] == id)
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        self.reply(&id)
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut reply = self.ask(method, params);
        assert_eq!(reply["ok"], true, "{method}: {reply}");
        reply["payload"].take()
    }
}
