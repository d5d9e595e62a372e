//! The web page and the panel, with 200 sessions.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::time::{Duration, Instant};

use lemon_omp_tests::{Browser, World, built};
use nix::pty::{Winsize, openpty};

use crate::streaming::cpu_ms;
use crate::{median, report};

pub fn run() {
    let world =
        World::default().with("LEMON_OMP_BIN", built("examples/stand-in")).with("LEMON_OMP_MAX_SESSIONS", "200");
    for number in 0..200 {
        let id = world.cli(&["start", &format!("Task number {number} of the benchmark")]).ok().stdout;
        world.wait(id.trim());
    }
    page(&world);
    panel(&world);
}

fn page(world: &World) {
    let mut browser = Browser::visit(world);
    let painted = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))";
    let usable = median((0..9).map(|_| browser.go("/omp").evaluate(painted).as_f64().unwrap()));
    assert_eq!(browser.evaluate("document.querySelectorAll('.worker').length"), 200);
    let server = browser.evaluate("performance.getEntriesByType('navigation')[0].responseEnd").as_f64().unwrap();
    report(
        "the web page, loaded and painted",
        format!("{usable:.0} ms"),
        format!("its HTML has arrived after {server:.0} ms"),
        "under 300 ms",
        usable < 300.0,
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
