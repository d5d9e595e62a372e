//! The data and the decisions of lemon-omp. Nothing here does I/O or reads a clock.
//!
//! - [`omp`]: what omp writes and reads.
//! - [`api`]: our own operations, events and errors.
//! - [`network`]: which hosts a sandbox may reach.
//! - [`project`]: a repository's own settings.
//! - [`publishing`]: what a pull request says, and where it goes.
//! - [`queue`]: whose task gets the next slot.
//! - [`sandbox`]: what a confined program may touch.
//! - [`session`]: every rule about one session, as a state machine.
//! - [`task`]: every rule about one task, likewise.
//! - [`stored`]: how records are kept, so that later versions can read them.

pub mod api;
pub mod attachment;
pub mod mentions;
pub mod network;
pub mod omp;
pub mod project;
pub mod publishing;
pub mod queue;
pub mod sandbox;
pub mod session;
pub mod setting;
pub mod stored;
pub mod task;
pub mod text;
