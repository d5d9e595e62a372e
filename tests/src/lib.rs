//! What the end-to-end tests and the benchmarks share.

mod browser;
mod confinement;
mod crashing;
mod editor;
mod forge;
mod http;
mod nats;
mod port;
pub mod processes;
mod site;
mod tasks;
mod tmux;
mod visitor;
mod wire;
mod world;

use std::time::{Duration, Instant};

pub use browser::Browser;
pub use crashing::{crash, crash_in_session};
pub use editor::Editor;
pub use forge::MockForge;
pub use http::{Answer, http};
pub use lemon_omp_scripted_model::*;
pub use nats::{Line, Nats, assemble};
pub use site::{FAR_HOSTS, Site};
pub use tmux::Tmux;
pub use visitor::Visitor;
pub use wire::{Stream, Wire};
pub use world::{NEWER_OMP, OLDER_OMP, OMP_VERSION, Ran, World, built, installed, omp_folder, project};

/// How long a test waits for something that must happen, on however busy a machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// For conditions that send no event, such as a process or a file appearing.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "it never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
