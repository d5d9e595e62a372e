//! The catalog owns what omp says of itself: its version and its models, cached for each executable and environment,
//! and what the bridge can do on it.
//!
//! All who ask the same while a fetch runs share it. Its crash costs the cache.

mod cache;

use std::sync::Arc;

use cache::{Cache, Key, Lookup};
use lemon_omp_protocol::omp::catalog::Catalog as Models;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use super::actor::{Address, Part, Tasks};
use crate::api::Result;
use crate::api::results::BridgeReport;
use crate::host::Config;
use crate::host::omp::{self, Installed};
use crate::text::Untrusted;

#[derive(Clone, Default)]
pub struct Catalog(Address<CatalogMsg>);

enum CatalogMsg {
    /// From callers. Answered from the cache, or when the fetch ends.
    Version(Key, Arc<Config>, RpcReplyPort<Result<Untrusted>>),
    Models(Key, Arc<Config>, RpcReplyPort<Result<Arc<Models>>>),
    Bridge(Key, Arc<Config>, RpcReplyPort<Result<BridgeReport>>),
    /// From the fetches.
    VersionFetched(Key, Result<Untrusted>),
    ModelsFetched(Key, Result<Arc<Models>>),
    BridgeChecked(Key, Result<BridgeReport>),
}

type Question<T> = fn(Key, Arc<Config>, RpcReplyPort<Result<T>>) -> CatalogMsg;

impl Catalog {
    pub fn part(&self) -> Part {
        Part::actor::<CatalogActor>("catalog", &self.0, ())
    }

    pub async fn version(&self, omp: &Installed, config: &Arc<Config>) -> Result<Untrusted> {
        self.ask(CatalogMsg::Version, omp, config).await
    }

    pub async fn models(&self, omp: &Installed, config: &Arc<Config>) -> Result<Arc<Models>> {
        self.ask(CatalogMsg::Models, omp, config).await
    }

    pub async fn check_bridge(&self, omp: &Installed, config: &Arc<Config>) -> Result<BridgeReport> {
        self.ask(CatalogMsg::Bridge, omp, config).await
    }

    async fn ask<T: Send + 'static>(&self, question: Question<T>, omp: &Installed, config: &Arc<Config>) -> Result<T> {
        let key = Key { omp: omp.clone(), environment_digest: config.environment_digest() };
        self.0.ask(|reply| question(key.clone(), config.clone(), reply)).await
    }
}

#[derive(Default)]
struct CatalogActor;

struct State {
    tasks: Tasks,
    version: Cache<Untrusted>,
    models: Cache<Arc<Models>>,
    bridge: Cache<BridgeReport>,
}

impl Actor for CatalogActor {
    type Msg = CatalogMsg;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<CatalogMsg>, (): ()) -> Result<State, ActorProcessingErr> {
        Ok(State {
            tasks: Tasks::new(myself.get_cell()),
            version: Cache::new(|_| true),
            // Someone with no model is about to set one up, and will ask again.
            models: Cache::new(|models| !models.is_empty()),
            // It also depends on omp's settings and extensions, which may be mended at any time.
            bridge: Cache::new(|_| false),
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<CatalogMsg>,
        message: CatalogMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            CatalogMsg::Version(key, config, caller) => {
                if state.version.request(&key, caller) == Lookup::MustFetch {
                    state.tasks.pipe(&myself, async move {
                        let version = key.omp.version(&config).await;
                        CatalogMsg::VersionFetched(key, version)
                    });
                }
            }
            CatalogMsg::Models(key, config, caller) => {
                if state.models.request(&key, caller) == Lookup::MustFetch {
                    state.tasks.pipe(&myself, async move {
                        let models = key.omp.models(&config).await;
                        CatalogMsg::ModelsFetched(key, models.map(Arc::new))
                    });
                }
            }
            CatalogMsg::Bridge(key, config, caller) => {
                if state.bridge.request(&key, caller) == Lookup::MustFetch {
                    state.tasks.pipe(&myself, async move {
                        let report = omp::check_bridge(&config, &key.omp).await;
                        CatalogMsg::BridgeChecked(key, report)
                    });
                }
            }
            CatalogMsg::VersionFetched(key, result) => state.version.fill(key, result),
            CatalogMsg::ModelsFetched(key, result) => state.models.fill(key, result),
            CatalogMsg::BridgeChecked(key, result) => state.bridge.fill(key, result),
        }
        Ok(())
    }
}
