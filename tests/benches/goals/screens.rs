//! The web page and the panel, with 1,000 tasks.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::time::{Duration, Instant};

use lemon_omp_protocol::api::TaskState;
use lemon_omp_tests::{Browser, World, project};
use nix::pty::{Winsize, openpty};
use serde_json::json;

use crate::streaming::cpu_ms;
use crate::{median, report};

/// Of the 1,000, those that are ready. They are all drawn, while the queue shows only its head.
const READY: usize = 200;

pub fn run() {
    let world = World::default().with_stand_in();
    let task = |number| world.shell_task(&format!("task-{number}"), &format!("echo {number} > file-{number}"));
    // The project's own sources make a diff with real code in it.
    let sources = format!(
        "cat $(find {} -name '*.rs' | sort) | head -20000 | split -l 500 --additional-suffix .rs",
        project().join("actors").display()
    );
    world.sh(&format!("mkdir $OMP_SHARED/large; cd $OMP_SHARED/large; {sources}"));
    world.add_tasks([world.shell_task("large", "cp $OMP_SHARED/large/* .")].into_iter().chain((1..READY).map(task)));
    world.settles_as("large", TaskState::Ready, "");
    for number in 1..READY {
        world.settles_as(&format!("task-{number}"), TaskState::Ready, "");
    }
    world.cli(&["pause"]).ok();
    world.add_tasks((READY..1000).map(task));
    page(&world);
    panel(&world);
}

/// The median time from the start of a visit to the first frame in which `condition` holds.
fn until_painted(browser: &mut Browser, path: &str, condition: &str) -> f64 {
    let painted = format!(
        "new Promise(done => {{
            const look = () => {condition} ? setTimeout(() => done(performance.now())) : requestAnimationFrame(look);
            requestAnimationFrame(look);
        }})"
    );
    median((0..9).map(|_| browser.go(path).evaluate(&painted).as_f64().unwrap()))
}

fn page(world: &World) {
    let mut browser = Browser::visit(world);
    let usable = until_painted(&mut browser, "/omp", "document.querySelector('.entry')");
    browser.has("document.querySelectorAll('input[name=task]').length", json!(READY));
    let whole = until_painted(&mut browser, "/omp?whole=true", "document.querySelector('.entry')");
    let beside = format!("with the whole queue drawn too: {whole:.0} ms");
    report(
        "the board with 1,000 tasks, loaded and painted",
        format!("{usable:.0} ms"),
        beside,
        "under 200 ms",
        usable < 200.0,
    );

    let [first, all, coloured] = [".added", ".file:last-child .block:last-child .added", ".file:last-child .keyword"]
        .map(|selector| {
            until_painted(&mut browser, "/omp/tasks/large", &format!("document.querySelector('{selector}')"))
        });
    let beside = format!("all its lines after {all:.0} ms, and in colour after {coloured:.0} ms");
    report(
        "a diff of 20,000 lines, to its first screen",
        format!("{first:.0} ms"),
        beside,
        "under 500 ms",
        first < 500.0,
    );
}

pub struct Panel {
    child: Child,
    terminal: File,
}

impl Panel {
    /// At 160 by 50.
    pub fn open(world: &World) -> Self {
        let pty = openpty(&Winsize { ws_row: 50, ws_col: 160, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        let mut command = world.command(&["tui"]);
        // SAFETY: a plain system call. With no terminal of the benchmark's to ask, the panel takes the size of this one.
        unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        let child = command.stdin(pty.slave.try_clone().unwrap()).stdout(pty.slave).spawn().unwrap();
        let mut panel = Self { child, terminal: File::from(pty.master) };
        panel.press("", "");
        panel
    }

    /// Until the end of the frame that holds `shown`. Each frame ends by hiding the cursor.
    pub fn press(&mut self, key: &str, shown: &str) -> Duration {
        let (began, mut seen, mut bytes) = (Instant::now(), String::new(), [0; 1 << 16]);
        self.terminal.write_all(key.as_bytes()).unwrap();
        while !seen.split_once(shown).is_some_and(|(_, rest)| rest.contains("\x1b[?25l")) {
            let count = self.terminal.read(&mut bytes).unwrap();
            seen += &String::from_utf8_lossy(&bytes[..count]);
        }
        began.elapsed()
    }
}

impl Drop for Panel {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn panel(world: &World) {
    let mut panel = Panel::open(world);
    let draw = median((0..199).map(|_| panel.press("j", "").as_secs_f64() * 1e3));
    std::thread::sleep(Duration::from_millis(100));
    let before = cpu_ms(panel.child.id() as i32);
    std::thread::sleep(Duration::from_secs(5));
    let beside = format!("{:.1} ms of CPU in 5 idle seconds", cpu_ms(panel.child.id() as i32) - before);
    report("the panel, from a key to its frame", format!("{draw:.1} ms"), beside, "under 5 ms", draw < 5.0);
}
