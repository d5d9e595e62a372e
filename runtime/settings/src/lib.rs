//! The daemon's settings. One table gives each its key in `config.toml`, its variable and its flag; a flag beats the
//! environment, and the environment beats the file.

mod assignment;
pub mod endpoint;
pub mod environment;
mod file;
mod flags;
mod inputs;
pub mod options;
mod reader;
mod settings;
mod state_dir;
mod table;
pub mod value;

pub use flags::Flags;
pub use inputs::Inputs;
pub use reader::SettingsReader;
pub use settings::{DaemonSettings, FleetSettings, NetworkSettings};
pub use state_dir::StateDir;
