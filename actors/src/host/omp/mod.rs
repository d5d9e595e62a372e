//! Finding omp, asking it about itself, and starting it.

mod bridge;
mod confine;
pub mod gateway;
mod home;
mod installed;
mod launcher;
mod plan;
mod recipe;
mod stamp;
mod storage;
pub mod workspace_code;

pub use bridge::check as check_bridge;
pub use installed::Installed;
pub use launcher::{KeeperLauncher, Launch, Launcher, Process, Stdin, Worker, launch};
pub use plan::{BindingFloor, Plan};
pub use recipe::Recipe;
pub use stamp::stamp;

use crate::api::{Code, Error};

fn unwritable(path: &std::path::Path) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Code::StartupFailed.error(format!("cannot write {}: {error}", path.display()))
}
