//! A client of the control plane that shares no code with the product's.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::Path;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

pub struct Wire {
    pub stream: Stream,
    /// Frames that came while another was awaited.
    passed: VecDeque<Value>,
    requests: u64,
}

pub enum Stream {
    Socket(BufReader<UnixStream>),
    WebSocket(Box<WebSocket<TcpStream>>),
}

impl Wire {
    /// With no handshake.
    pub fn open(socket: &Path) -> Self {
        let stream = UnixStream::connect(socket).expect("the daemon listens");
        stream.set_read_timeout(Some(crate::PATIENCE)).unwrap();
        Self { stream: Stream::Socket(BufReader::new(stream)), passed: VecDeque::new(), requests: 0 }
    }

    /// With no handshake.
    pub fn open_websocket(address: &str) -> Self {
        let stream = TcpStream::connect(address).expect("the daemon listens");
        stream.set_read_timeout(Some(crate::PATIENCE)).and(stream.set_nodelay(true)).unwrap();
        let (socket, _) = tungstenite::client(format!("ws://{address}/ws"), stream).unwrap();
        Self { stream: Stream::WebSocket(Box::new(socket)), passed: VecDeque::new(), requests: 0 }
    }

    pub fn connect(mut self, params: Value) -> Self {
        self.request("connect", params);
        assert_eq!(self.read()["type"], "hello-ok");
        self
    }

    pub fn write_line(&mut self, line: &str) {
        match &mut self.stream {
            Stream::Socket(stream) => stream.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap(),
            Stream::WebSocket(socket) => socket.send(Message::text(line)).unwrap(),
        }
    }

    /// `None` once the daemon has closed the connection.
    pub fn read_text(&mut self) -> Option<String> {
        match &mut self.stream {
            Stream::Socket(stream) => stream.lines().next().map(|line| line.expect("a frame comes")),
            Stream::WebSocket(socket) => match socket.read() {
                Ok(Message::Text(text)) => Some(text.to_string()),
                Ok(_) => self.read_text(),
                Err(tungstenite::Error::Io(error)) if error.kind() == std::io::ErrorKind::WouldBlock => {
                    panic!("no frame came")
                }
                Err(_) => None,
            },
        }
    }

    pub fn read(&mut self) -> Value {
        serde_json::from_str(&self.read_text().expect("the connection is open")).unwrap()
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
