//! A supervision tree for omp coding agents, as a library.
//!
//! Start a [`Supervisor`], and take a [`Handle`] for each conversation. [`Handle::call`] runs any operation: the
//! types in [`api::params`] name them. [`chat`] offers the same to a bot's own model, as one tool.
//!
//! ```no_run
//! use lemon_omp_actors::api::params::{Resolve, Start};
//! use lemon_omp_actors::api::{ApprovalMode, Choice, Event};
//! use lemon_omp_actors::{Config, Supervisor, keeper};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     keeper::enter();
//!     tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
//!         let supervisor = Supervisor::start(Config::new("/var/lib/my-bot/omp")).await?;
//!         let omp = supervisor.operator().for_owner(&"chat:42".parse()?)?.with_min_approval_mode(ApprovalMode::Write);
//!         let mut events = omp.events();
//!         omp.call(Start::new("/src/app".parse()?, "Fix the parser".parse()?)).await?;
//!         loop {
//!             match events.next().await {
//!                 Event::ApprovalRequested(request) => {
//!                     println!("{}", request.describe());
//!                     omp.call(Resolve::new(request.approval_id.clone(), Choice::Deny)).await?;
//!                 }
//!                 Event::Session(event) if !event.session.status.is_busy() => break println!("{}", event.session.summary()),
//!                 _ => {}
//!             }
//!         }
//!         Ok(supervisor.shutdown().await?)
//!     })
//! }
//! ```
//!
//! The library prints nothing and installs nothing global, so several supervisors can share a process if each has a
//! state folder of its own. omp gets none of the host's environment but what [`Config::environment`] lists.

mod address;
mod admission;
mod approvals;
mod catalog;
pub mod chat;
mod checkout;
mod client;
mod clock;
mod config;
mod dispatch;
mod driver;
#[cfg(feature = "faults")]
mod faults;
pub mod folders;
mod history;
#[doc(hidden)]
pub mod ids;
mod invocation;
mod janitor;
pub mod keeper;
mod keys;
mod ledger;
mod monitor;
mod notifier;
mod observe;
mod omp;
mod retention;
mod root;
mod scripts;
mod source;
mod spares;
mod supervisor;
mod tasks;
mod tree;

pub use config::{Config, Limits, SessionDir};
pub use dispatch::{Events, Handle};
#[cfg(feature = "faults")]
pub use faults::{Pretender, Victim};
pub use lemon_omp_protocol::{api, text};
pub use supervisor::{Failure, Supervisor};
#[doc(hidden)]
pub use {admission::spend::Spent, dispatch::Gap, dispatch::relay, source::Reading, source::Source};
