//! The gateway: an omp outside every sandbox, which holds the keys and makes the model calls of confined workers.
//!
//! A worker posts each call to its [`Door`]. The door passes it over a [`Link`] to the gateway, and has the session's
//! [`Meter`] admit and count each request that the gateway makes for it.

mod call;
mod door;
mod link;
mod order;
mod selector;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

pub use call::Meter;
pub use door::Door;
use futures_util::future::BoxFuture;
pub use link::Link;
pub use order::{Kind, Order};

use super::{Recipe, bridge, home, unwritable};
use crate::api::{Data, Name, Result};
use crate::host::sandbox::{Confined, Sandbox};
use crate::host::{Config, ids};

/// Whoever keeps the gateways running.
pub trait Gateways: Send + Sync {
    /// It starts one, unless one of that kind runs.
    fn connect(&self, kind: Kind, order: Arc<Order>) -> BoxFuture<'_, Result<Link>>;
}

/// One worker's right to call models.
pub struct Pass {
    gateways: Arc<dyn Gateways>,
    /// Part of the door's address, since at the level `files` anyone on the host can connect there.
    secret: Name,
}

impl Pass {
    pub fn new(gateways: Arc<dyn Gateways>) -> Result<Self> {
        Ok(Self { gateways, secret: ids::named("door", 16)? })
    }

    /// Tells the worker where its door is, and any omp that it starts how to use that. It blocks.
    pub(super) fn furnish(&self, sandbox: &mut Sandbox, config: &Config, recipe: &Recipe) -> Result<()> {
        sandbox.set_variable("LEMON_OMP_MODELS", format!("http://{}/{}", sandbox.models_address(), self.secret));
        let client = bridge::folder(&config.state_dir).join("gateway/client.ts");
        // omp lends its own packages only along relative imports. For any other, bun would download the latest.
        let depth = sandbox.home_inside().join(home::AGENT_DIR).join("extensions").components().count();
        let relative = format!("{}{}", vec![".."; depth].join("/"), client.display());
        let loader = format!("export {{ default }} from {};\n", Data::of(&relative).json());
        let agent_dir = sandbox.home().join(home::AGENT_DIR);
        write_loader(&agent_dir.join("extensions"), &loader).map_err(unwritable(&agent_dir))?;
        let Some(model) = &recipe.model else { return Ok(()) };
        selector::defer(&agent_dir, model).map_err(unwritable(&agent_dir))
    }

    pub(super) fn open_door(self, confined: Arc<Confined>, config: Arc<Config>, recipe: &Recipe) -> Door {
        Door::open(self, confined, Order::new(config, recipe))
    }
}

fn write_loader(extensions: &Path, loader: &str) -> io::Result<()> {
    fs::create_dir_all(extensions)?;
    // A file of that name would be a link to the user's own.
    File::create_new(extensions.join("lemon-omp-models.ts"))?.write_all(loader.as_bytes())
}
