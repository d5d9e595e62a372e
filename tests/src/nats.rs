//! Real NATS servers on a loopback address of their own, and a line to them that can be cut.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tempfile::TempDir;

use crate::{World, built, eventually};

pub struct Nats {
    pub addresses: Vec<SocketAddr>,
    pub monitors: Vec<SocketAddr>,
    servers: Vec<Option<Child>>,
    folder: TempDir,
}

impl Nats {
    /// `more` is added to each server's configuration.
    pub fn start(count: usize, more: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        // No other test binds to it, so a port that was free stays free.
        let [.., high, middle, low] = folder.path().metadata().unwrap().ino().to_be_bytes();
        let ip = std::net::Ipv4Addr::new(127, high | 128, middle, low);
        let listeners: Vec<_> = (0..3 * count).map(|_| TcpListener::bind((ip, 0)).unwrap()).collect();
        let mut addresses: Vec<_> = listeners.into_iter().map(|listener| listener.local_addr().unwrap()).collect();
        let (monitors, routes) = (addresses.split_off(2 * count), addresses.split_off(count));
        let all: Vec<_> = routes.iter().map(|route| format!("nats://{route}")).collect();
        for (number, address) in addresses.iter().enumerate() {
            let cluster = format!("cluster {{ name: test, listen: \"{}\", routes: {all:?} }}", routes[number]);
            let config = format!(
                "server_name: n{number}\nlisten: \"{address}\"\nhttp: \"{}\"\njetstream {{ store_dir: n{number} }}\n{}\n{more}\n",
                monitors[number],
                if count > 1 { &cluster } else { "" }
            );
            std::fs::write(folder.path().join(format!("{number}.conf")), config).unwrap();
        }
        let mut nats = Self { addresses, monitors, servers: (0..count).map(|_| None).collect(), folder };
        (0..count).for_each(|number| nats.revive(number));
        nats
    }

    pub fn revive(&mut self, number: usize) {
        let mut command = Command::new("nats-server");
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap())).current_dir(&self.folder);
        let server = command.args(["-c", &format!("{number}.conf")]).stderr(Stdio::null()).spawn();
        self.servers[number] = Some(server.expect("nats-server is installed"));
        eventually("NATS listens", || TcpStream::connect(self.addresses[number]).ok());
    }

    pub fn kill(&mut self, number: usize) {
        if let Some(mut server) = self.servers[number].take() {
            let _ = (server.kill(), server.wait());
        }
    }

    /// A page of a server's monitor, such as `/varz`.
    pub fn report(&self, number: usize, page: &str) -> serde_json::Value {
        let mut stream = TcpStream::connect(self.monitors[number]).unwrap();
        write!(stream, "GET {page} HTTP/1.0\r\n\r\n").unwrap();
        let answer = std::io::read_to_string(stream).unwrap();
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    /// A request of the test's own, such as to JetStream's API.
    pub fn request(&self, subject: &str, payload: &str) -> serde_json::Value {
        let mut stream = TcpStream::connect(self.addresses[0]).unwrap();
        write!(stream, "CONNECT {{}}\r\nSUB answer 1\r\nPUB {subject} answer {}\r\n{payload}\r\n", payload.len())
            .unwrap();
        let lines = BufReader::new(stream).lines().map(Result::unwrap);
        serde_json::from_str(&lines.skip_while(|line| !line.starts_with("MSG")).nth(1).unwrap()).unwrap()
    }

    /// A host that has the workspace `app`, and has not been started yet.
    pub fn host(&self, name: &str) -> World {
        World::default().in_fleet(name, &self.addresses)
    }

    pub fn stand_in_host(&self, name: &str) -> World {
        self.host(name).with("LEMON_OMP_BIN", built("examples/stand-in"))
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        (0..self.servers.len()).for_each(|number| self.kill(number));
    }
}

impl World {
    pub fn in_fleet(self, name: &str, servers: &[SocketAddr]) -> Self {
        let (urls, workspace) =
            (servers.iter().map(|at| format!("nats://{at}")), format!("app={}", self.repo.display()));
        self.with("LEMON_OMP_NATS", urls.collect::<Vec<_>>().join(","))
            .with("LEMON_OMP_HOST_NAME", name)
            .with("LEMON_OMP_WORKSPACES", workspace)
            .with("LEMON_OMP_FLEET_BEAT_MS", "1000")
    }

    #[track_caller]
    pub fn await_metric(&self, line: &str) {
        let log = self.read(self.state.join("daemon.log"));
        let address = log.split("metrics=http://").nth(1).unwrap().split_whitespace().next().unwrap();
        eventually(line, || crate::http(address, "GET /metrics", &[], "").body.contains(line).then_some(()));
    }

    /// Until this host sees the others in these states, in the order of their names.
    #[track_caller]
    pub fn await_others(&self, states: &[&str]) {
        eventually(&format!("the others are {states:?}"), || {
            let list = self.json(&["hosts"]).ok().json();
            let seen = list["hosts"].as_array().unwrap()[1..].iter().map(|host| host["state"].as_str().unwrap());
            seen.eq(states.iter().copied()).then_some(())
        });
    }
}

/// Starts these hosts, and waits until each sees all.
#[track_caller]
pub fn assemble(hosts: &[World]) {
    hosts.iter().for_each(|host| _ = host.cli(&["status"]).ok());
    hosts.iter().for_each(|host| host.await_others(&vec!["up"; hosts.len() - 1]));
}

/// While it is cut it swallows everything and closes nothing, as a dead switch does.
pub struct Line {
    pub address: SocketAddr,
    is_cut: Arc<AtomicBool>,
}

impl Line {
    pub fn to(server: SocketAddr) -> Self {
        let (listener, is_cut) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicBool::new(false)));
        let line = Self { address: listener.local_addr().unwrap(), is_cut: is_cut.clone() };
        std::thread::spawn(move || {
            for near in listener.incoming().flatten().filter(|_| !is_cut.load(Ordering::Relaxed)) {
                let Ok(far) = TcpStream::connect(server) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (from, to, is_cut) = (from.try_clone().unwrap(), to.try_clone().unwrap(), is_cut.clone());
                    std::thread::spawn(move || carry(from, to, &is_cut));
                }
            }
        });
        line
    }

    pub fn set_cut(&self, is_cut: bool) {
        self.is_cut.store(is_cut, Ordering::Relaxed);
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, is_cut: &AtomicBool) {
    let (mut bytes, mut has_lost_some) = (vec![0; 1 << 16], false);
    let _ = to.set_nodelay(true);
    while let Ok(count @ 1..) = from.read(&mut bytes) {
        if is_cut.load(Ordering::Relaxed) {
            has_lost_some = true;
        } else if has_lost_some || to.write_all(&bytes[..count]).is_err() {
            break;
        }
    }
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}
