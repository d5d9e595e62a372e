//! A model on loopback that answers from a script inside the prompt, in each [`Format`].
//!
//! The newest user message that holds a [`script`] is answered one [`Step`] for each call. Every call that finishes
//! reports [`TOKENS_PER_CALL`], which on `mock/big` costs [`DOLLARS_PER_CALL`].

mod formats;
mod server;
mod step;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use formats::Format;
pub use step::{Fails, Step, script};
use tokio::sync::{oneshot, watch};

pub const TOKENS_PER_CALL: u64 = 1100;
pub const DOLLARS_PER_CALL: f64 = 0.0045;
const PATIENCE: Duration = Duration::from_secs(90);

/// One request, as the model received it.
#[derive(Clone, Debug)]
pub struct ModelRequest {
    pub format: Format,
    pub model: String,
    /// Role and text.
    pub messages: Vec<(String, String)>,
    /// It got an error, and cost nothing.
    pub failed: bool,
    /// It was served, but its stream ended before its usage.
    pub was_cut: bool,
    /// The whole request.
    pub body: serde_json::Value,
    pub authorization: String,
}

impl ModelRequest {
    pub fn roles(&self) -> Vec<&str> {
        self.messages.iter().map(|(role, _)| &**role).collect()
    }

    pub fn tools(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["function"]["name"].as_str())
            .collect()
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.messages.iter().any(|(_, said)| said.contains(text))
    }
}

/// The answer to every call, whatever the script says.
#[derive(Clone, Debug)]
pub struct Outage {
    pub status: u16,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl Outage {
    /// omp gives up on it at once if `retry_after` is above its setting `retry.maxDelayMs`, which is 5 minutes.
    pub fn usage_limit(retry_after: Duration) -> Self {
        Self { status: 429, message: "You have reached your usage limit".to_owned(), retry_after: Some(retry_after) }
    }
}

#[derive(Default)]
struct Journal {
    calls: Vec<ModelRequest>,
    reached: BTreeSet<String>,
    opened: BTreeSet<String>,
    /// Prompts in plain words, and the script that each stands for.
    assigned: Vec<(String, String)>,
    outage: Option<Outage>,
    refreshes: usize,
}

struct Shared {
    journal: watch::Sender<Journal>,
    /// The answer to a conversation with no script.
    fallback: Vec<Step>,
}

/// Serves until it is dropped.
pub struct Model {
    port: u16,
    shared: Arc<Shared>,
    _running: oneshot::Sender<()>,
}

impl Model {
    pub fn start(fallback: Vec<Step>) -> std::io::Result<Self> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let shared = Arc::new(Shared { journal: watch::Sender::default(), fallback });
        let (running, stopped) = oneshot::channel();
        let model = Self { port: listener.local_addr()?.port(), shared: shared.clone(), _running: running };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    served = server::serve(listener, shared) => served.expect("the model serves"),
                    _ = stopped => {}
                }
            });
        });
        Ok(model)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    /// Makes omp's settings folder know this model alone, and keeps omp from looking for others on the network.
    pub fn configure(&self, agent_dir: &Path, more_settings: &str) -> std::io::Result<()> {
        let model = |id: &str, reasoning: bool, input: f64, output: f64| {
            let cost = serde_json::json!({"input": input, "output": output, "cacheRead": 0, "cacheWrite": 0});
            serde_json::json!({"id": id, "name": id, "reasoning": reasoning, "input": ["text", "image"], "contextWindow": 200_000, "maxTokens": 8000, "cost": cost})
        };
        // JSON is YAML.
        let models = serde_json::json!({"providers": {"mock": {
            "baseUrl": self.url(),
            "api": "openai-completions",
            "apiKey": "none",
            "models": [model("big", true, 3.0, 15.0), model("vendor/free", false, 0.0, 0.0), model("unpriced", false, 0.0, 0.0)],
        }}});
        std::fs::create_dir_all(agent_dir)?;
        std::fs::write(agent_dir.join("models.yml"), models.to_string())?;
        std::fs::write(
            agent_dir.join("config.yml"),
            format!("{}modelRoles:\n  default: mock/big\n{more_settings}", offline_settings()),
        )
    }

    /// Plays `steps` for a message that holds `prompt`, and returns that prompt.
    pub fn assign<'a>(&self, prompt: &'a str, steps: impl IntoIterator<Item = Step>) -> &'a str {
        self.shared.journal.send_modify(|journal| journal.assigned.push((prompt.to_owned(), script(steps))));
        prompt
    }

    /// `None` ends it.
    pub fn set_outage(&self, outage: Option<Outage>) {
        self.shared.journal.send_modify(|journal| journal.outage = outage);
    }

    pub fn calls(&self) -> Vec<ModelRequest> {
        self.shared.journal.borrow().calls.clone()
    }

    /// How often a client has posted a token to `oauth/token`, below [`url`](Self::url).
    pub fn refreshes(&self) -> usize {
        self.shared.journal.borrow().refreshes
    }

    #[track_caller]
    pub fn last_call(&self) -> ModelRequest {
        self.shared.journal.borrow().calls.last().expect("the model was called").clone()
    }

    /// Blocks until a call waits at this gate.
    pub fn reach(&self, gate: &str) {
        let mut journal = self.shared.journal.subscribe();
        let reached = async {
            tokio::time::timeout(PATIENCE, journal.wait_for(|journal| journal.reached.contains(gate))).await.is_ok()
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().expect("a runtime");
        assert!(runtime.block_on(reached), "no call reached the gate {gate:?}");
    }

    pub fn open(&self, gate: &str) {
        self.shared.journal.send_modify(|journal| _ = journal.opened.insert(gate.to_owned()));
    }
}

/// By default omp checks for updates, and looks for models at local ports, cloud metadata and its providers' sites.
fn offline_settings() -> String {
    let providers: Vec<_> = include_str!("providers.txt").split_whitespace().collect();
    format!("startup:\n  checkUpdate: false\ndisabledProviders: [{}]\n", providers.join(", "))
}
