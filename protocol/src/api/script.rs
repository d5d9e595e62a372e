//! What scripts define, and what the supervisor and the process that runs them say to each other.
//!
//! Each run of an extension point is a *job*. Where its advice reaches the built-in behaviour, the job asks whoever
//! began it to [proceed](JobStep::Proceed), and waits to be [resumed](Order::Resume) with the result.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::words;
use super::{Data, ModelSelector, SessionId};
use crate::text::Untrusted;

words! {
    /// All but the last two are extension points.
    Point {
        OnSessionStart = "on-session-start",
        Commands = "commands",
        Prompt = "prompt",
        ParsePrompt = "parse-prompt",
        RunCommand = "run-command",
        Run = "run",
        SystemPrompt = "system-prompt",
        Tools = "tools",
        BuildRequest = "build-request",
        CallModel = "call-model",
        OnChunk = "on-chunk",
        RunToolCall = "run-tool-call",
        ExecuteTool = "execute-tool",
        ToolResultMessage = "tool-result-message",
        StopReason = "stop-reason",
        RenderEvent = "render-event",
        Handle = "handle",
        OwnTool = "own-tool",
        Evaluation = "evaluation",
    }
}

/// The commands that there are with no script. The session itself answers the first.
pub const SETTINGS_COMMAND: &str = "settings";
pub const EVAL_COMMAND: &str = "eval";

/// The name after a leading slash.
pub fn command_name(message: &str) -> Option<&str> {
    message.strip_prefix('/')?.split(char::is_whitespace).next()
}

/// Name, default and documentation of each setting that [`Options`] holds.
pub const SETTINGS: [(&str, &str, &str); 9] = [
    (
        "model",
        "#false",
        "The provider/id for sessions that start without one. `custom/ID` is an OpenAI-compatible model at `base-url`.",
    ),
    ("base-url", "#false", "The address of the provider of `model`, in place of omp's."),
    ("api-key", "#false", "The key for the provider of `model`, in place of omp's."),
    (
        "send-reasoning?",
        "'default",
        "`#true` shows the model's reasoning in the transcript. `#false` keeps omp from sending it back to the model.",
    ),
    ("max-turns", "#false", "The most model calls for one prompt, where the session has no such limit."),
    ("bash-timeout", "#false", "The most seconds that a command may run."),
    ("output-limit", "#false", "The kilobytes of a tool's output, such as bash's, that the model sees."),
    ("read-limit", "#false", "The lines that the read tool returns unless the model asks for a range."),
    ("script-time-limit", "10", "The seconds that a script may compute without waiting for a primitive."),
];

/// Where one is not set, omp's own setting applies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "kebab-case")]
pub struct Options {
    pub model: Option<ModelSelector>,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    #[serde(rename = "send-reasoning?")]
    pub send_reasoning: Option<bool>,
    pub max_turns: Option<NonZeroU64>,
    pub bash_timeout: Option<NonZeroU64>,
    pub output_limit: Option<NonZeroU64>,
    pub read_limit: Option<NonZeroU64>,
    pub script_time_limit: Option<NonZeroU64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Setting {
    pub name: Untrusted,
    /// As Lisp writes it, or `(secret)`.
    pub value: Untrusted,
    pub doc: Untrusted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScriptCommand {
    pub name: Untrusted,
    pub description: Untrusted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ScriptTool {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Data,
}

/// All that the scripts of one scope have defined. It holds the API key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Manifest {
    /// The points that are redefined or advised. No other is called.
    pub hooks: Vec<Point>,
    pub tools: Vec<ScriptTool>,
    pub commands: Vec<ScriptCommand>,
    pub settings: Vec<Setting>,
    pub options: Options,
}

impl Manifest {
    /// Without the scripts' `api-key` and `base-url`, and without the settings, which list the latter.
    pub fn without_provider(&self) -> Self {
        let options = Options { api_key: None, base_url: None, ..self.options.clone() };
        Self { options, settings: Vec::new(), ..self.clone() }
    }
}

impl Default for Manifest {
    fn default() -> Self {
        let setting = |(name, value, doc)| Setting {
            name: Untrusted::new(name),
            value: Untrusted::new(value),
            doc: Untrusted::new(doc),
        };
        let command = |(name, description)| ScriptCommand {
            name: Untrusted::new(name),
            description: Untrusted::new(description),
        };
        let commands = [
            (SETTINGS_COMMAND, "List the settings with their values"),
            (EVAL_COMMAND, "Evaluate Lisp in this session"),
        ];
        Self {
            hooks: Vec::new(),
            tools: Vec::new(),
            commands: commands.map(command).into(),
            settings: SETTINGS.map(setting).into(),
            options: Options::default(),
        }
    }
}

impl Manifest {
    pub fn uses(&self, points: &[Point]) -> bool {
        points.iter().any(|point| self.hooks.contains(point))
    }

    pub fn has_command_for(&self, message: &str) -> bool {
        command_name(message).is_some_and(|name| self.commands.iter().any(|command| &*command.name == name))
    }
}

/// What a job gets back for something that it waited for, and what it ends with.
pub type Outcome = Result<Data, Untrusted>;

/// To a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Order {
    Begin {
        point: Point,
        arguments: Data,
        subagent: Option<Untrusted>,
    },
    Resume(Outcome),
    /// Whatever it waits for fails, now and from now on.
    Cancel,
}

/// From a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum JobStep {
    /// With a list of arguments.
    Proceed(Data),
    Done(Outcome),
}

/// The checkout whose own init file is loaded after the state folder's. Each has an interpreter to itself.
pub type ScriptScope = Option<String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InitFile {
    pub path: String,
    pub text: String,
}

/// One line of the script process's input.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ToScripts {
    /// A job that replaces the scope's interpreter if the files load. Unless forced, it skips those that are loaded.
    Load {
        job: String,
        scope: ScriptScope,
        files: Vec<InitFile>,
        is_forced: bool,
    },
    Unload(ScriptScope),
    Order {
        job: String,
        scope: ScriptScope,
        session: Option<SessionId>,
        order: Order,
    },
    /// To a [`FromScripts::Call`].
    Reply {
        job: String,
        outcome: Outcome,
    },
    Ping,
}

/// One line of its output.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FromScripts {
    /// It comes before the end of the job that changed it.
    Manifest(ScriptScope, Box<Manifest>),
    Step {
        job: String,
        step: JobStep,
    },
    /// An operation, run as the operator.
    Call {
        job: String,
        method: String,
        params: Data,
    },
    /// What a job other than an evaluation printed, or the error of one that nobody waits for.
    Output(Untrusted),
    Pong,
}
