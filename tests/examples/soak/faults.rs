//! The faults. Signals go only to the soak's own daemons and to their descendants.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::{Duration, Instant};

use fastrand::Rng;
use lemon_omp_tests::processes::Process;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::Counts;
use crate::host::{Host, journal};

const KEEPER: &str = "worker-keeper";

pub struct Rain {
    random: Rng,
    /// The outer halves of the keepers that have lost a half. No keeper survives the loss of both.
    struck: BTreeSet<i32>,
}

/// `None` if it has gone meanwhile.
fn signal(process: &Process, signal: Signal) -> Option<()> {
    process.is_alive().then(|| kill(Pid::from_raw(process.pid), signal).ok())?
}

impl Rain {
    pub fn with_seed(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), struck: BTreeSet::new() }
    }

    pub fn fall(&mut self, hosts: &[Host], until: Instant) -> Counts {
        let mut counts = Counts::new();
        while Instant::now() < until {
            let host = &hosts[self.random.usize(..hosts.len())];
            if let Some(fault) = self.strike(host) {
                *counts.entry(fault).or_default() += 1;
                self.pause(1000);
            }
            self.pause(20);
        }
        counts
    }

    fn pause(&mut self, most_ms: u64) {
        std::thread::sleep(Duration::from_millis(self.random.u64(..most_ms)));
    }

    fn strike(&mut self, host: &Host) -> Option<&'static str> {
        let (daemon, world) = (host.daemon(), &host.world);
        let (how, kills) = if self.random.bool() { (Signal::SIGKILL, 0) } else { (Signal::SIGSTOP, 1) };
        let mut pick = |wanted: &dyn Fn(&Process) -> bool| {
            self.random.choice(daemon.descendants().into_iter().filter(wanted).collect::<Vec<_>>())
        };
        let (omp, lisp) =
            (pick(&|it| it.command.contains("--mode rpc")), pick(&|it| it.command.ends_with("lisp-host")));
        let outer = pick(&|it| it.name == KEEPER && it.parent == daemon.pid);
        match self.random.u8(0..100) {
            0..30 => signal(&omp?, how).map(|()| ["fault: SIGKILL of omp", "fault: SIGSTOP of omp"][kills]),
            choice @ 30..66 => {
                let outer = outer.filter(|outer| !self.struck.contains(&outer.pid))?;
                let inner = outer.children().into_iter().find(|child| child.name == KEEPER)?;
                self.struck.insert(outer.pid);
                signal(if choice % 2 == 0 { &outer } else { &inner }, how)
                    .map(|()| ["fault: SIGKILL of half a keeper", "fault: SIGSTOP of half a keeper"][kills])
            }
            66..69 => signal(&lisp?, how)
                .map(|()| ["fault: SIGKILL of the script process", "fault: SIGSTOP of the script process"][kills]),
            69..77 if host.is_mortal => {
                signal(&daemon, how)?;
                self.pause(1500);
                signal(&daemon, Signal::SIGCONT);
                Some(["fault: SIGKILL of the daemon", "fault: SIGSTOP of the daemon"][kills])
            }
            77..79 => {
                let filler = std::env::temp_dir().join("filler");
                let _ = std::fs::File::create(&filler).and_then(|mut file| {
                    std::io::copy(&mut std::io::repeat(1), &mut std::io::BufWriter::new(&mut file))
                });
                self.pause(1500);
                std::fs::remove_file(filler).ok().map(|()| "fault: a full disk")
            }
            79..83 => {
                let limit = |most: u64| {
                    world
                        .program("prlimit")
                        .args([format!("--pid={}", daemon.pid), format!("--nofile={most}:")])
                        .output()
                        .ok()
                };
                limit(self.random.u64(10..30))?;
                self.pause(1500);
                limit(1024).map(|_| "fault: no descriptors")
            }
            83..87 if host.is_mortal => {
                let offset = self.random.choice(["+0", "+2h", "-2h", "+3d", "-3d"])?;
                std::fs::write(journal().join("next"), offset)
                    .and_then(|()| std::fs::rename(journal().join("next"), journal().join("clock")))
                    .unwrap();
                Some("fault: a jump of the clock")
            }
            87..90 => {
                let (omp, aside) = (&world.environment["LEMON_OMP_BIN"], world.root().join("aside"));
                std::fs::rename(omp, &aside).unwrap();
                self.pause(300);
                assert!(world.program("cp").arg(&aside).arg(omp).status().unwrap().success());
                Some("fault: omp replaced on disk")
            }
            90..95 => {
                let mut client = UnixStream::connect(world.socket()).ok()?;
                let frames = concat!(
                    r#"{"type":"req","id":"1","method":"connect"}"#,
                    "\n",
                    r#"{"type":"req","id":"2","method":"omp.worktrees.list"}"#,
                    "\n{\"type"
                );
                client.write_all(frames.as_bytes()).ok().map(|()| "fault: a client that vanishes")
            }
            95.. => {
                let mut editor = world.command(&["acp", "--model", "stand/in"]).stdin(Stdio::piped()).spawn().unwrap();
                let request = serde_json::json!({"jsonrpc": "2.0", "id": 1, "method": "session/new", "params": {"cwd": world.repo, "mcpServers": []}});
                let _ = writeln!(editor.stdin.as_ref().unwrap(), "{request}");
                self.pause(200);
                editor.kill().and_then(|()| editor.wait()).ok().map(|_| "fault: an editor that is killed")
            }
            _ => None,
        }
    }
}
