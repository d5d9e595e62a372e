//! A supervision tree for omp coding agents, as a library.
//!
//! ```no_run
//! use lemon_omp_actors::api::params::{Start, Wait};
//! use lemon_omp_actors::{Config, Supervisor, keeper};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     keeper::enter();
//!     tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
//!         let supervisor = Supervisor::start(Config::new("/var/lib/my-bot/omp")).await?;
//!         let omp = supervisor.operator();
//!         let started = omp.call(Start::new("/src/app".parse()?, "Fix the parser".parse()?)).await?;
//!         let ids = vec![started.session.id.clone().into()];
//!         let waited = omp.call(Wait { ids, mode: None, timeout_ms: None }).await?;
//!         println!("{}", waited.sessions[0].summary());
//!         Ok(supervisor.shutdown().await?)
//!     })
//! }
//! ```

mod address;
mod admission;
mod catalog;
mod clock;
mod config;
mod dispatch;
mod driver;
#[cfg(feature = "faults")]
mod faults;
pub mod folders;
mod history;
mod invocation;
mod janitor;
pub mod keeper;
mod ledger;
mod omp;
mod root;
mod supervisor;
mod tasks;
mod tree;

pub use config::{Config, SessionDir};
pub use dispatch::{Events, Handle};
#[cfg(feature = "faults")]
pub use faults::Victim;
pub use lemon_omp_protocol::{api, text};
pub use supervisor::{Failure, Supervisor};
