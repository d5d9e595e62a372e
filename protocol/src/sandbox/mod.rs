//! What a confined program may touch.

mod policy;
mod secrets;
mod settings;

pub use policy::{Access, MODELS_ADDRESS, Mount, PROXY_ADDRESS, Policy};
pub use secrets::{is_named_like_secret, without_login, without_secrets};
pub use settings::{SandboxSettings, VariablePattern};
