//! Takes the place of `fleet` in a build without that feature.

use std::sync::Arc;

use lemon_omp_actors::{Handle, Supervisor};
use lemon_omp_protocol::api::failure;
use lemon_omp_protocol::api::{Result, Slug};
use lemon_omp_settings as settings;

pub enum Applicant {}
pub type Membership = Applicant;

impl Applicant {
    pub async fn connect(settings: &settings::Fleet, _: Option<Slug>) -> Result<Option<Self>> {
        if settings.servers.is_some() {
            return Err(failure("this lemon-omp cannot join a fleet").hint("build it with the feature `fleet`"));
        }
        Ok(None)
    }

    pub async fn join(self, _: Arc<Supervisor>) -> Result<Membership> {
        match self {}
    }

    pub fn operator(&self) -> Handle {
        match *self {}
    }

    pub async fn leave(self) {}
}
