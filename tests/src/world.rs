//! One test's own machine: a home, a repository, a state folder, real omp and the scripted model.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{LazyLock, Mutex};

use lemon_omp_actors::Config;
use lemon_omp_protocol::api::Snapshot;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::processes::{self, Process};
use crate::{Model, Step, Wire, eventually, script};

pub const OMP_VERSION: &str = lemon_omp_protocol::omp::TESTED_OMP;
/// The bridge is also tested on these two.
pub const OLDER_OMP: &str = "17.3.5";
pub const NEWER_OMP: &str = "18.3.4";

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A file that this run of cargo has built, such as `lemon-omp`.
pub fn built(name: &str) -> PathBuf {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{} is not built; run `cargo test` on the whole workspace", path.display());
    path
}

/// Installs that version the first time.
pub fn omp_folder(version: &str) -> PathBuf {
    let installer = if version == NEWER_OMP { "tests/clients/install-newer-omp" } else { "deploy/install-omp" };
    installed(installer, version)
}

/// The folder that an installer of this project prints.
pub fn installed(installer: &str, what: &str) -> PathBuf {
    static INSTALLED: LazyLock<Mutex<HashMap<String, PathBuf>>> = LazyLock::new(Mutex::default);
    let install = || {
        let ran = Ran::from(Command::new(project().join(installer)).arg(what).output().unwrap());
        PathBuf::from(ran.ok().stdout.trim())
    };
    INSTALLED.lock().unwrap().entry(what.to_owned()).or_insert_with(install).clone()
}

#[derive(Debug)]
pub struct Ran {
    /// Negative for a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let signal = std::os::unix::process::ExitStatusExt::signal(&output.status).unwrap_or(0);
        Self {
            code: output.status.code().unwrap_or(-signal),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl From<Child> for Ran {
    fn from(child: Child) -> Self {
        child.wait_with_output().unwrap().into()
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("stdout is not JSON: {self:#?}"))
    }

    #[track_caller]
    pub fn session(&self) -> Snapshot {
        serde_json::from_value(self.json()["session"].take()).unwrap()
    }

    /// The error object that `--json` prints.
    #[track_caller]
    pub fn error(&self) -> Value {
        let last = self.stderr.lines().last().and_then(|line| serde_json::from_str::<Value>(line).ok());
        last.unwrap_or_else(|| panic!("stderr is not JSON: {self:#?}"))["error"].take()
    }
}

pub struct World {
    pub model: Model,
    pub home: PathBuf,
    /// Has one commit, with `README.md` and a `.gitignore` for `.env` and `build/`.
    pub repo: PathBuf,
    pub state: PathBuf,
    /// The test, its workers and its checks can all write here, and know it as `$OMP_SHARED`. A daemon that is
    /// started on demand keeps a variable of that name.
    pub shared: PathBuf,
    /// All that commands get: nothing is inherited, so no credential can reach omp.
    pub environment: BTreeMap<String, String>,
    /// The folder on the `PATH` that has real omp.
    omp: PathBuf,
    root: TempDir,
}

impl Default for World {
    fn default() -> Self {
        Self::with_omp(OMP_VERSION)
    }
}

impl World {
    pub fn with_omp(version: &str) -> Self {
        let root =
            tempfile::Builder::new().prefix("lemon").tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap();
        let [home, repo, state, shared, temp] =
            ["home", "repo", "state", "shared", "tmp"].map(|name| root.path().join(name));
        let model = Model::start(Vec::new()).unwrap();
        let omp = omp_folder(version);
        let text = |path: &Path| path.to_str().unwrap().to_owned();
        let environment = [
            ("PATH", format!("{}:{}", omp.display(), std::env::var("PATH").unwrap())),
            ("HOME", text(&home)),
            ("TMPDIR", text(&temp)),
            ("LEMON_OMP_STATE_DIR", text(&state)),
        ];
        let environment = environment.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        fs::create_dir(temp).unwrap();
        fs::create_dir(&shared).unwrap();
        let mut world = Self { model, home, repo, state, shared: shared.clone(), environment, omp, root }
            .with_runners_sandbox()
            .with_writable(&shared)
            .with_for_workers("OMP_SHARED", &shared)
            .with_for_workers("AWS_EC2_METADATA_DISABLED", "true")
            .with_for_workers("GIT_CONFIG_NOSYSTEM", "1");
        // Bun's optimising compiler takes a third of a short-lived omp's CPU. Benchmarks measure omp as users run it.
        if cfg!(debug_assertions) {
            world = world.with_for_workers("BUN_JSC_useDFGJIT", "0");
        }
        world.omp_settings("");
        world.write(
            world.home.join(".gitconfig"),
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
        );
        world.write("README.md", "one\ntwo\nthree\n");
        world.write(".gitignore", ".env\nbuild/\n");
        world.sh("git init -q && git add . && git commit -qm Start");
        world
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// More lines for omp's `config.yml`.
    pub fn omp_settings(&self, yaml: &str) {
        self.model.configure(&self.home.join(".omp/agent"), yaml).unwrap();
    }

    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.insert(name.to_owned(), value.as_ref().to_str().unwrap().to_owned());
        self
    }

    /// Puts a shell script in omp's place. It can reach the real one as `omp`.
    pub fn with_wrapper(self, body: &str) -> Self {
        let path = self.root().join("wrapped-omp");
        self.write_script(&path, body);
        let packages = self.omp.parent().unwrap().to_owned();
        self.with_readable(packages).with_readable(&path).with("LEMON_OMP_BIN", path)
    }

    /// The stand-in runs the sessions whose model is `stand/in`, and real omp the others.
    pub fn with_stand_in(self) -> Self {
        let stand_in = built("examples/stand-in");
        self.with_readable(&stand_in).with_wrapper(&format!(
            "unset LD_PRELOAD\ncase \"$*\" in *stand/in*) exec '{}' \"$@\";; esac\nexec omp \"$@\"",
            stand_in.display()
        ))
    }

    /// The lines of all the prompts that the stand-in has got.
    pub fn prompts(&self) -> Vec<String> {
        fs::read_to_string(self.shared.join("prompts")).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// A relative path is in the repository.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn write_script(&self, path: impl AsRef<Path>, body: &str) {
        // By a child: a descriptor of ours, copied by another test's fork, would make the file busy when it is run.
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        self.sh(&format!("cat > '{}' <<'END_OF_SCRIPT'\n#!/bin/sh\n{body}\nEND_OF_SCRIPT", path.display()));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.repo.join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment).current_dir(&self.repo);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: it makes only async-signal-safe calls.
        unsafe { command.pre_exec(lemon_omp_actors::keeper::reset_signals) };
        command
    }

    /// Runs in the repository, must succeed, and gives its trimmed output.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        Ran::from(self.program("sh").args(["-ec", line]).output().unwrap()).ok().stdout.trim_end().to_owned()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(built("lemon-omp"));
        command.args(arguments);
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    pub fn cli(&self, arguments: &[&str]) -> Ran {
        self.spawn(arguments).into()
    }

    pub fn cli_with_input(&self, arguments: &[&str], input: &[u8]) -> Ran {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.into()
    }

    pub fn json(&self, arguments: &[&str]) -> Ran {
        self.cli(&[&["--json"], arguments].concat())
    }

    /// Returns the session's id.
    #[track_caller]
    pub fn start(&self, options: &[&str], steps: impl IntoIterator<Item = Step>) -> String {
        self.cli(&[&["start"], options, &[&script(steps)]].concat()).ok().stdout.trim().to_owned()
    }

    /// Runs a turn that completes, and closes its session.
    #[track_caller]
    pub fn run(&self, options: &[&str], steps: impl IntoIterator<Item = Step>) -> Snapshot {
        self.json(&[&["run"], options, &[&script(steps)]].concat()).ok().session()
    }

    /// What the model was told of the command's output.
    pub fn output_of(&self, options: &[&str], command: &str) -> String {
        self.run(options, [Step::bash(command), Step::say("Done.")]);
        self.model.last_call().messages.pop().unwrap().1
    }

    /// The session when its turn has ended, however it did.
    #[track_caller]
    pub fn wait(&self, id: &str) -> Snapshot {
        let mut waited = self.json(&["wait", id, "--timeout", "90s"]).json();
        assert_eq!(waited["reason"], "settled", "{waited:#}");
        serde_json::from_value(waited["sessions"][0].take()).unwrap()
    }

    #[track_caller]
    pub fn show(&self, id: &str) -> Snapshot {
        self.json(&["show", id]).ok().session()
    }

    /// For a supervisor in the test's own process, with two slots.
    pub fn config(&self) -> Config {
        let mut config = Config::new(&self.state);
        config.environment = self.environment.iter().map(|(name, value)| (name.into(), value.into())).collect();
        config.keeper = Some(built("lemon-omp"));
        config.limits.max_sessions = 2;
        config.sandbox = self.sandbox_settings();
        config
    }

    /// Starts the daemon on a free port, and returns `127.0.0.1:PORT`.
    pub fn listen(&mut self) -> String {
        self.environment.insert("LEMON_OMP_LISTEN".to_owned(), "127.0.0.1:0".to_owned());
        self.cli(&["list"]).ok();
        self.read(self.state.join("daemon.log"))
            .rsplit("://")
            .next()
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .to_owned()
    }

    #[track_caller]
    pub fn token(&self, name: &str, options: &[&str]) -> String {
        self.cli(&[&["token", "create", name], options].concat()).ok().stdout.trim().to_owned()
    }

    /// The ids of the session's approvals, once this many are pending.
    #[track_caller]
    pub fn approvals(&self, id: &str, count: usize) -> Vec<String> {
        let waiting = self.until(id, |session| session.pending_approvals.len() == count || !session.status.is_busy());
        assert_eq!(waiting.pending_approvals.len(), count, "{}", self.cli(&["log", id]).stdout);
        waiting.pending_approvals.iter().map(|pending| pending.id.to_string()).collect()
    }

    /// The state folder's `init.scm`.
    pub fn with_init(self, code: &str) -> Self {
        self.write(self.state.join("init.scm"), code);
        self
    }

    /// What the REPL prints for code that succeeds.
    #[track_caller]
    pub fn lisp(&self, code: &str) -> String {
        self.cli(&["repl", "-e", code]).ok().stdout.trim_end().to_owned()
    }

    /// Sends a message, and waits for its turn.
    #[track_caller]
    pub fn tell(&self, id: &str, message: &str) -> Snapshot {
        self.cli(&["send", id, message]).ok();
        self.wait(id)
    }

    /// The next daemon begins an empty one. None may be running.
    pub fn forget_ledger(&self) {
        self.sh("cd $LEMON_OMP_STATE_DIR; rm ledger.db* has-ledger");
    }

    pub fn socket(&self) -> PathBuf {
        self.state.join("run/daemon.sock")
    }

    pub fn wire(&self) -> Wire {
        self.cli(&["list"]).ok();
        Wire::open(&self.socket()).connect(json!({}))
    }

    /// Follows the session's events until one fits.
    #[track_caller]
    pub fn until(&self, id: &str, fits: impl Fn(&Snapshot) -> bool) -> Snapshot {
        let mut wire = self.wire();
        let mut payload = wire.call("omp.sessions.get", json!({"id": id}));
        loop {
            let session: Snapshot = serde_json::from_value(payload["session"].take()).unwrap();
            if fits(&session) {
                return session;
            }
            assert!(!session.status.has_ended(), "it ended first: {session:#?}");
            payload = wire.next(|frame| frame["payload"]["session"]["id"] == id)["payload"].take();
        }
    }

    pub fn daemon(&self) -> Process {
        Process::find(self.json(&["status"]).ok().json()["pid"].as_i64().unwrap() as i32).unwrap()
    }

    /// A number of seconds that no other world sleeps for, so that `/bin/sleep` with it can be found.
    pub fn nap(&self) -> String {
        format!("600.{}", std::os::unix::fs::MetadataExt::ino(&self.root().metadata().unwrap()))
    }

    pub fn sleepers(&self) -> Vec<Process> {
        let command = format!("/bin/sleep {}", self.nap());
        processes::all().filter(|process| process.command == command).collect()
    }

    #[track_caller]
    pub fn await_sleepers(&self, count: usize) {
        eventually(&format!("{count} sleepers"), || (self.sleepers().len() >= count).then_some(()));
    }

    /// Every process that has this world's variables, sleeps for its nap, or is in a sandbox that shows a part of it.
    pub fn inhabitants(&self) -> Vec<Process> {
        let marks = [format!("HOME={}", self.home.display()), format!("OMP_SHARED={}", self.shared.display())];
        let is_marked = |process: &Process| process.environment().iter().any(|variable| marks.contains(variable));
        let nap = self.nap();
        processes::all()
            .filter(|process| process.command.contains(&nap) || is_marked(process) || process.has_mount(&self.shared))
            .collect()
    }
}

/// Every test also checks the first promise.
impl Drop for World {
    fn drop(&mut self) {
        self.environment.retain(|name, _| !["LEMON_OMP_URL", "LEMON_OMP_TOKEN", "LEMON_OMP_OWNER"].contains(&&**name));
        let stopped = self.cli(&["stop"]);
        if std::thread::panicking() {
            eprintln!("daemon.log:\n{}", fs::read_to_string(self.state.join("daemon.log")).unwrap_or_default());
        } else {
            stopped.ok();
            eventually("no process is left", || self.inhabitants().is_empty().then_some(()));
        }
    }
}
