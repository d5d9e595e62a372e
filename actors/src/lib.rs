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
//!         let omp = omp.bound_to(vec!["/src/app".parse()?]).await?;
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

pub mod fleet;
mod host;
mod operations;
mod supervisor;
mod tree;

pub use host::omp::{Launch, Launcher, Worker};
pub use host::source::{Reading, Source};
pub use host::{Config, Limits, SessionDir, folders, ids, keeper};
pub use lemon_omp_protocol::sandbox::SandboxSettings;
pub use lemon_omp_protocol::{api, text};
pub use operations::{Events, Handle, RestartHandover, Successor, chat};
pub use supervisor::{Failure, Supervisor};
pub use tree::root::Child;
