//! One daemon, run as a service manager would, with its own world.

use std::path::PathBuf;
use std::process::Child;
use std::sync::Mutex;

use lemon_omp_tests::processes::{self, Process};
use lemon_omp_tests::{World, eventually};
use serde_json::Value;

const INIT: &str = r#"
(define (on-session-start) (say "Started."))
(advise! 'execute-tool 'before 'policy
  (lambda (name arguments) (when (string-contains? (or (ref arguments 'command) "") "forbidden") (error "no"))))"#;

pub struct Host {
    pub world: World,
    pub is_mortal: bool,
    daemon: Mutex<Child>,
}

pub fn journal() -> PathBuf {
    std::env::var_os("JOURNAL").expect("JOURNAL names a folder").into()
}

fn serve(world: &World, is_mortal: bool) -> Child {
    let mut command = world.command(&["serve"]);
    if is_mortal {
        let library = world.sh("ls /usr/lib/*/faketime/libfaketimeMT.so.1");
        command.env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", journal().join("clock"));
        command
            .env("FAKETIME_CACHE_DURATION", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .env("FAKETIME_DISABLE_SHM", "1");
    }
    let log =
        std::fs::File::options().append(true).create(true).open(journal().join(format!("daemon-{is_mortal}.log")));
    command.stderr(log.unwrap()).spawn().unwrap()
}

impl Host {
    pub fn start(is_mortal: bool) -> Self {
        let world = World::default()
            .with_stand_in()
            .with_init(INIT)
            .with_for_workers("JOURNAL", journal())
            .with_writable(journal());
        let url = format!("unix:{}", world.socket().display());
        let world =
            world.with("LEMON_OMP_URL", url).with("LEMON_OMP_MAX_SESSIONS", "4").with("LEMON_OMP_MIN_FREE_DISK", "0");
        std::fs::write(journal().join("clock"), "+0").unwrap();
        Self { daemon: Mutex::new(serve(&world, is_mortal)), world, is_mortal }
    }

    /// Starts it again if it has ended.
    pub fn daemon(&self) -> Process {
        let mut daemon = self.daemon.lock().unwrap();
        eventually("the daemon runs", || {
            if let Some(status) = daemon.try_wait().unwrap() {
                assert!(self.is_mortal, "the steady daemon has ended: {status}");
                *daemon = serve(&self.world, true);
            }
            Process::find(daemon.id() as i32)
        })
    }

    /// Asks until a command that only reads gets its answer.
    pub fn read(&self, arguments: &[&str]) -> Value {
        eventually(&format!("{arguments:?} is answered"), || {
            self.daemon();
            Some(self.world.json(arguments)).filter(|ran| ran.code == 0).map(|ran| ran.json())
        })
    }

    pub fn check_that_nothing_is_left(&self) {
        eventually("no session is open", || match self.read(&["list"])["sessions"][0]["id"].as_str() {
            Some(id) => {
                self.world.cli(&["close", id]);
                None
            }
            None => Some(()),
        });
        assert_eq!(self.read(&["approvals"])["pending"], serde_json::json!([]));
        let left = || {
            let (daemon, mut left) = (self.daemon(), self.world.inhabitants());
            // The script process and the two halves of its keeper may stay. The gateway must leave by itself.
            let mut above =
                left.iter().find(|process| process.command.ends_with("lisp-host")).map(|process| process.pid);
            while let Some(at) = left.iter().position(|process| Some(process.pid) == above) {
                above = Some(left.remove(at).parent);
            }
            left.retain(|process| process.pid != daemon.pid);
            left
        };
        let is_clear = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            eventually("no process is left", || left().is_empty().then_some(()))
        }));
        assert!(is_clear.is_ok(), "{:#?}", left());
    }

    pub fn size(&self) -> (u64, usize) {
        let pid = self.daemon().pid;
        let memory = processes::status(pid, "RssAnon").unwrap().trim_end_matches(" kB").parse().unwrap();
        (memory, std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let daemon = self.daemon.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner());
        let _ = (daemon.kill(), daemon.wait());
    }
}
