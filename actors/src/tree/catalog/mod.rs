//! The catalog owns what omp says of itself: its version and its models, cached for each executable and environment,
//! and what the bridge can do on it.
//!
//! All who ask the same while a fetch runs share it. Its crash costs the cache.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lemon_omp_protocol::omp::catalog::Catalog as Models;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use tokio::time::Instant;

use crate::Config;
use crate::api::results::BridgeReport;
use crate::api::{Code, Result, limits};
use crate::keeper::Program;
use crate::tasks::Tasks;
use crate::text::Untrusted;
use crate::tree::Tree;

const FETCH_TIMEOUT: Duration = Duration::from_secs(20);
const KEPT_FOR: Duration = Duration::from_secs(10 * 60);

pub enum CatalogMsg {
    /// From callers, with the omp to ask. Answered from the cache, or when the fetch ends.
    Version(PathBuf, Arc<Config>, RpcReplyPort<Result<Untrusted>>),
    Models(PathBuf, Arc<Config>, RpcReplyPort<Result<Arc<Models>>>),
    Bridge(PathBuf, Arc<Config>, RpcReplyPort<Result<BridgeReport>>),
    /// From the fetches.
    VersionFetched(Key, Result<Untrusted>),
    ModelsFetched(Key, Result<Arc<Models>>),
    BridgeChecked(Key, Result<BridgeReport>),
    #[cfg(feature = "faults")]
    Panic,
}

pub struct Catalog;

pub struct State {
    tasks: Tasks,
    version: Cache<Untrusted>,
    models: Cache<Arc<Models>>,
    bridge: Cache<BridgeReport>,
}

impl Actor for Catalog {
    type Msg = CatalogMsg;
    type State = State;
    type Arguments = Arc<Tree>;

    async fn pre_start(&self, myself: ActorRef<CatalogMsg>, _: Arc<Tree>) -> Result<State, ActorProcessingErr> {
        Ok(State {
            tasks: Tasks::new(myself.get_cell()),
            version: Cache::new(),
            models: Cache::new(),
            bridge: Cache::new(),
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<CatalogMsg>,
        message: CatalogMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            CatalogMsg::Version(omp, config, reply) => {
                let key = Key::new(&omp, &config);
                if state.version.must_fetch(&key, reply) {
                    state.tasks.spawn(async move {
                        _ = myself.cast(CatalogMsg::VersionFetched(key, version(&config, omp).await))
                    });
                }
            }
            CatalogMsg::Models(omp, config, reply) => {
                let key = Key::new(&omp, &config);
                if state.models.must_fetch(&key, reply) {
                    state.tasks.spawn(async move {
                        _ = myself.cast(CatalogMsg::ModelsFetched(key, models(&config, omp).await))
                    });
                }
            }
            CatalogMsg::Bridge(omp, config, reply) => {
                let key = Key::new(&omp, &config);
                if state.bridge.must_fetch(&key, reply) {
                    state.tasks.spawn(async move {
                        let report = crate::omp::check_bridge(&config, omp).await;
                        _ = myself.cast(CatalogMsg::BridgeChecked(key, report));
                    });
                }
            }
            // It also depends on omp's settings and extensions, which may be mended at any time.
            CatalogMsg::BridgeChecked(key, result) => state.bridge.fill(key, result, |_| false),
            CatalogMsg::VersionFetched(key, result) => state.version.fill(key, result, |_| true),
            // Someone with no model is about to set one up, and will ask again.
            CatalogMsg::ModelsFetched(key, result) => state.models.fill(key, result, |models| !models.is_empty()),
            #[cfg(feature = "faults")]
            CatalogMsg::Panic => panic!("injected fault"),
        }
        Ok(())
    }
}

/// All that an answer depends on. The environment holds the keys, which decide the models.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    omp: PathBuf,
    modified: Option<SystemTime>,
    environment_digest: String,
}

impl Key {
    fn new(omp: &std::path::Path, config: &Config) -> Self {
        let modified = omp.metadata().and_then(|file| file.modified()).ok();
        Self { omp: omp.to_owned(), modified, environment_digest: config.environment_digest() }
    }
}

struct Cache<T> {
    values: HashMap<Key, (Instant, T)>,
    waiting: HashMap<Key, Vec<RpcReplyPort<Result<T>>>>,
}

impl<T: Clone + Send + 'static> Cache<T> {
    fn new() -> Self {
        Self { values: HashMap::new(), waiting: HashMap::new() }
    }

    fn must_fetch(&mut self, key: &Key, reply: RpcReplyPort<Result<T>>) -> bool {
        self.values.retain(|_, (at, _)| at.elapsed() < KEPT_FOR);
        if let Some((_, value)) = self.values.get(key) {
            let _ = reply.send(Ok(value.clone()));
            return false;
        }
        let waiting = self.waiting.entry(key.clone()).or_default();
        waiting.push(reply);
        waiting.len() == 1
    }

    fn fill(&mut self, key: Key, result: Result<T>, is_worth_keeping: impl Fn(&T) -> bool) {
        for reply in self.waiting.remove(&key).unwrap_or_default() {
            let _ = reply.send(result.clone());
        }
        if let Some(value) = result.ok().filter(is_worth_keeping) {
            self.values.insert(key, (Instant::now(), value));
        }
    }
}

async fn version(config: &Config, omp: PathBuf) -> Result<Untrusted> {
    let output = fetch(config, omp, &["--version"]).await?;
    let text = String::from_utf8_lossy(&output);
    Ok(Untrusted::new(text.trim().trim_start_matches("omp/")).line(limits::NAME))
}

async fn models(config: &Config, omp: PathBuf) -> Result<Arc<Models>> {
    let output = fetch(config, omp, &["models", "--json"]).await?;
    Models::parse(&output).map(Arc::new).ok_or_else(|| {
        Code::CatalogFailed
            .error("`omp models --json` printed no list of models")
            .hint("run it yourself to see what it says")
    })
}

async fn fetch(config: &Config, omp: PathBuf, arguments: &[&str]) -> Result<Vec<u8>> {
    let program = Program::new(config, omp, &crate::folders::run_dir(&config.state_dir)).arguments(arguments);
    let output =
        program.run(&[], FETCH_TIMEOUT).await.map_err(|error| error.to_string()).and_then(|output| output.success());
    output.map_err(|cause| {
        Code::CatalogFailed
            .error(format!("`omp {}` failed: {cause}", arguments.join(" ")))
            .hint("run it yourself to see why")
    })
}
