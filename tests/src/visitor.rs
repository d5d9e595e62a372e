//! The web page's own requests, made without a browser.

use std::net::TcpStream;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, Message};

use crate::{Answer, PATIENCE, World, http};

pub struct Visitor {
    /// `127.0.0.1:PORT`
    pub address: String,
    pub token: String,
}

impl World {
    /// The address of a new link, and its path.
    pub fn web_link(&self) -> (String, String) {
        let link = self.cli(&["web"]).ok().stdout;
        let (address, path) = link.trim().strip_prefix("http://").unwrap().split_once('/').unwrap();
        (address.to_owned(), format!("/{path}"))
    }
}

impl Visitor {
    pub fn log_in(world: &World) -> Self {
        let (address, path) = world.web_link();
        let token = http(&address, &format!("POST {path}"), &[&format!("Origin: http://{address}")], "").body;
        Self { address, token }
    }

    /// The parts of a page as HTML, from the first until one holds `text`.
    #[track_caller]
    pub fn page(&self, address: &str, text: &str) -> String {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let (mut socket, _) = tungstenite::client(format!("ws://{}/omp/live", self.address), stream).unwrap();
        socket.send(Message::text(json!({"token": self.token, "address": address}).to_string())).unwrap();
        let began = std::time::Instant::now();
        let mut html = String::new();
        while !html.contains(text) {
            let message = socket.read().ok().filter(|_| began.elapsed() < PATIENCE);
            let Some(Message::Text(message)) = message else { panic!("{address} never showed {text:?}: {html}") };
            let update: Value = serde_json::from_str(&message).unwrap();
            html.extend(update["parts"].as_array().unwrap().iter().map(|part| part[1].as_str().unwrap()));
        }
        html
    }

    pub fn submit(&self, action: &str, fields: &[(&str, &str)]) -> Answer {
        let headers = [format!("Origin: http://{}", self.address), format!("Authorization: Bearer {}", self.token)];
        self.submit_with(&[&headers[0], &headers[1]], action, fields)
    }

    /// A name such as `file"; filename="a.md` makes its field a file.
    pub fn submit_with(&self, headers: &[&str], action: &str, fields: &[(&str, &str)]) -> Answer {
        let part = |(name, value): &(&str, &str)| {
            format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
        };
        let body: String = fields.iter().map(part).chain(["--edge--\r\n".to_owned()]).collect();
        let headers = [headers, &["Content-Type: multipart/form-data; boundary=edge"]].concat();
        http(&self.address, &format!("POST /omp/do/{action}"), &headers, &body)
    }
}
