//! Takes the place of `fleet` in a build without that feature.

use lemon_omp_actors::{Handle, Supervisor};
use lemon_omp_protocol::api::{Result, Slug, failure};
use lemon_omp_settings as settings;

pub enum FleetConnection {}

impl FleetConnection {
    pub async fn open(settings: &settings::FleetSettings, _: Option<Slug>) -> Result<Option<Self>> {
        if settings.servers.is_some() {
            return Err(failure("this lemon-omp cannot join a fleet").hint("build it with the feature `fleet`"));
        }
        Ok(None)
    }

    pub async fn try_settings(settings: &settings::FleetSettings, name: Option<Slug>) -> Result<()> {
        Self::open(settings, name).await.map(drop)
    }

    pub async fn join(self, _: &Supervisor) -> Result<Handle> {
        match self {}
    }
}
