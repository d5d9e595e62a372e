//! The catalog owns what omp says of itself: its version and its models, cached for each executable, and what the
//! bridge can do on it.
//!
//! One fetch of each kind runs at a time, and all who ask meanwhile share it. Its crash costs the cache.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lemon_omp_protocol::omp::catalog::Catalog as Models;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use tokio::time::Instant;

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
    Version(PathBuf, RpcReplyPort<Result<Untrusted>>),
    Models(PathBuf, RpcReplyPort<Result<Arc<Models>>>),
    Bridge(PathBuf, RpcReplyPort<Result<BridgeReport>>),
    /// From the fetches.
    VersionFetched(Result<Untrusted>),
    ModelsFetched(Result<Arc<Models>>),
    BridgeChecked(Result<BridgeReport>),
    #[cfg(feature = "faults")]
    Panic,
}

pub struct Catalog;

pub struct State {
    tree: Arc<Tree>,
    tasks: Tasks,
    version: Cache<Untrusted>,
    models: Cache<Arc<Models>>,
    bridge: Cache<BridgeReport>,
}

impl Actor for Catalog {
    type Msg = CatalogMsg;
    type State = State;
    type Arguments = Arc<Tree>;

    async fn pre_start(&self, myself: ActorRef<CatalogMsg>, tree: Arc<Tree>) -> Result<State, ActorProcessingErr> {
        Ok(State {
            tree,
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
        let tree = state.tree.clone();
        match message {
            CatalogMsg::Version(omp, reply) => {
                if state.version.must_fetch(&omp, reply) {
                    state
                        .tasks
                        .spawn(async move { _ = myself.cast(CatalogMsg::VersionFetched(version(&tree, omp).await)) });
                }
            }
            CatalogMsg::Models(omp, reply) => {
                if state.models.must_fetch(&omp, reply) {
                    state
                        .tasks
                        .spawn(async move { _ = myself.cast(CatalogMsg::ModelsFetched(models(&tree, omp).await)) });
                }
            }
            CatalogMsg::Bridge(omp, reply) => {
                if state.bridge.must_fetch(&omp, reply) {
                    state.tasks.spawn(async move {
                        let report = crate::omp::check_bridge(&tree.config, omp).await;
                        _ = myself.cast(CatalogMsg::BridgeChecked(report));
                    });
                }
            }
            // It also depends on omp's settings and extensions, which may be mended at any time.
            CatalogMsg::BridgeChecked(result) => state.bridge.fill(result, |_| false),
            CatalogMsg::VersionFetched(result) => state.version.fill(result, |_| true),
            // Someone with no model is about to set one up, and will ask again.
            CatalogMsg::ModelsFetched(result) => state.models.fill(result, |models| !models.is_empty()),
            #[cfg(feature = "faults")]
            CatalogMsg::Panic => panic!("injected fault"),
        }
        Ok(())
    }
}

struct Cache<T> {
    executable: Option<(PathBuf, Option<SystemTime>)>,
    value: Option<(Instant, T)>,
    waiting: Vec<RpcReplyPort<Result<T>>>,
}

impl<T: Clone + Send + 'static> Cache<T> {
    fn new() -> Self {
        Self { executable: None, value: None, waiting: Vec::new() }
    }

    fn must_fetch(&mut self, omp: &std::path::Path, reply: RpcReplyPort<Result<T>>) -> bool {
        let executable = Some((omp.to_owned(), omp.metadata().and_then(|file| file.modified()).ok()));
        if let Some((_, value)) =
            self.value.as_ref().filter(|(at, _)| self.executable == executable && at.elapsed() < KEPT_FOR)
        {
            let _ = reply.send(Ok(value.clone()));
            return false;
        }
        self.waiting.push(reply);
        let is_first = self.waiting.len() == 1;
        if is_first {
            (self.executable, self.value) = (executable, None);
        }
        is_first
    }

    fn fill(&mut self, result: Result<T>, is_worth_keeping: impl Fn(&T) -> bool) {
        for reply in self.waiting.drain(..) {
            let _ = reply.send(result.clone());
        }
        self.value = result.ok().filter(is_worth_keeping).map(|value| (Instant::now(), value));
    }
}

async fn version(tree: &Tree, omp: PathBuf) -> Result<Untrusted> {
    let output = fetch(tree, omp, &["--version"]).await?;
    let text = String::from_utf8_lossy(&output);
    Ok(Untrusted::new(text.trim().trim_start_matches("omp/")).line(limits::NAME))
}

async fn models(tree: &Tree, omp: PathBuf) -> Result<Arc<Models>> {
    let output = fetch(tree, omp, &["models", "--json"]).await?;
    Models::parse(&output).map(Arc::new).ok_or_else(|| {
        Code::CatalogFailed
            .error("`omp models --json` printed no list of models")
            .hint("run it yourself to see what it says")
    })
}

async fn fetch(tree: &Tree, omp: PathBuf, arguments: &[&str]) -> Result<Vec<u8>> {
    let program =
        Program::new(&tree.config, omp, &crate::folders::run_dir(&tree.config.state_dir)).arguments(arguments);
    let output =
        program.run(&[], FETCH_TIMEOUT).await.map_err(|error| error.to_string()).and_then(|output| output.success());
    output.map_err(|cause| {
        Code::CatalogFailed
            .error(format!("`omp {}` failed: {cause}", arguments.join(" ")))
            .hint("run it yourself to see why")
    })
}
