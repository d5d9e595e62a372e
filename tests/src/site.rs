//! A small web server on the host's loopback: a package mirror, a local service, or the host's own proxy.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// Set aside for documentation, and so they count as public. A test names them only behind a [`Site`] that is the
/// host's proxy, so nothing is sent there.
pub const FAR_HOSTS: [&str; 2] = ["198.51.100.71", "198.51.100.72"];

pub struct Site {
    pub port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// `page` gets the path, also of a request that has a whole URL.
    pub fn serve(page: impl Fn(&str) -> Option<Vec<u8>> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), heads: Arc::default() };
        let shared = Arc::new((page, site.heads.clone()));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                std::thread::spawn(move || answer(stream, &shared.0, &shared.1));
            }
        });
        site
    }

    pub fn saying(text: &'static str) -> Self {
        Self::serve(move |_| Some(text.into()))
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The heads of the requests so far that hold this text.
    pub fn requests_with(&self, text: &str) -> Vec<String> {
        self.heads.lock().unwrap().iter().filter(|head| head.contains(text)).cloned().collect()
    }
}

fn answer(mut stream: TcpStream, page: &impl Fn(&str) -> Option<Vec<u8>>, heads: &Mutex<Vec<String>>) -> Option<()> {
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    loop {
        let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let head = lines.collect::<Vec<_>>().join("\n");
        let target = head.split(' ').nth(1)?;
        heads.lock().unwrap().push(head.clone());
        if head.starts_with("CONNECT ") {
            // The tunnel leads to this same site.
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
            continue;
        }
        let path = target.strip_prefix("http://").map_or(Some(target), |rest| Some(&rest[rest.find('/')?..]))?;
        let (status, body) = page(path).map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
        let kind = if path.ends_with('/') { "text/html" } else { "application/octet-stream" };
        let head = format!("HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n", body.len());
        stream.write_all(&[head.into_bytes(), body].concat()).ok()?;
    }
}
