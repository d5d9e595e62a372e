// What the bridge and the gateway say to lemon-omp, and hear from it. Generated from protocol/src/omp/; do not edit.
// To write it anew: UPDATE_DOCS=1 cargo test -p lemon-omp-protocol --lib
// biome-ignore-all format: generated

/** What needs omp's internals, and is refused where they are missing. */
export type Ability = "transcript" | "tools" | "completions" | "modelHooks" | "settings";

/** The call that omp's next approval dialog is about. Its text is raw. */
export interface Announcement {
  tool?: string;
  id?: string | null;
  cwd?: string;
  subagent?: string | null;
  reason?: string | null;
  /** Absent where the bridge cannot be sure of them. */
  arguments?: Array<Argument> | null;
  /** For a write, the file's present text. */
  replaces?: string | null;
}

/** What lemon-omp answers to each message that waits for an answer. */
export interface Answers {
  listening: Array<NumberedDirective>;
  hook: JobStep;
  /** Whether the call may start. */
  gate: boolean;
  /** The dialog is only dismissed. */
  announcement: null;
  questions: ToolResult;
}

/** From the loosest to the strictest: ask for nothing, for commands, or for commands and writes. */
export type ApprovalMode = "yolo" | "write" | "always-ask";

export interface Argument {
  name: string;
  json: string;
}

export interface AskedOption {
  label: string;
  description?: string | null;
}

/** As the model wrote it. */
export interface AskedQuestion {
  question: string;
  options?: Array<AskedOption>;
  multi?: boolean | null;
  /** An option's index, from 0. */
  recommended?: number | null;
}

/** A model call that has ended. */
export interface CallReport {
  subagent?: string | null;
  provider?: string;
  model?: string;
  usage?: ReportedUsage;
  /** The provider did not report all of that. */
  isEstimate?: boolean;
  /** It was made with a log-in, and not with a key. */
  isSubscription?: boolean;
}

export interface CallTool {
  /** A session's id, or any prefix that only one session has; `omp_` may be left out. */
  id: string;
  /** At most 128 bytes. */
  name: string;
  arguments?: unknown;
  /** Appends the call and its result to the transcript. */
  record?: boolean | null;
}

export interface ChatMessage {
  role: Role;
  /** A list of parts where there is an image. */
  content?: Content | null;
  tool_calls?: Array<ToolCall>;
  tool_call_id?: string | null;
  /** Only where `send-reasoning?` is `#true`. */
  reasoning_content?: string | null;
}

export interface Completion {
  /** Raw. */
  text: string;
}

export interface CompletionRequest {
  messages: Array<ChatMessage>;
  system?: string | null;
  /** A model, best as `provider/id`: at most 128 bytes. */
  model?: string | null;
}

export type Content =
  | string
  | Array<Part>;

export type Directive =
  | { adopt: Manifest }
  | { setMode: ApprovalMode }
  | { transcript: Record<string, never> }
  | { append: Array<ChatMessage> }
  | { replace: Array<ChatMessage> }
  | { callTool: CallTool }
  | { complete: CompletionRequest }
  /** Ends those two. */
  | { abort: Record<string, never> }
  /** Answered with [`PendingWork`]. */
  | { pendingWork: Record<string, never> }
  /** Adds text for the model to the conversation, and begins no turn. */
  | { note: string }
  /** Adds text for the model to the next result of a tool. */
  | { toolNote: string }
  /** Runs omp's loop from where the conversation ends, with no prompt. */
  | { goOn: Record<string, never> };

/** What the `Ok` of a `done` holds, for each directive whose result is read. */
export interface DirectiveResults {
  transcript: Messages;
  callTool: ToolResult;
  complete: Completion;
  pendingWork: PendingWork;
}

/** What a tool call does to one file. Its texts are raw. */
export interface FileChange {
  toolCallId: string;
  path: string;
  /** Null for a new file. */
  oldText?: string | null;
  newText: string;
}

/** Each is an object whose one key says which. */
export type FromBridge =
  | { hello: Hello }
  | { call: CallReport }
  /** The end of the directive with this number. */
  | { done: [number, Outcome] }
  /** Of a call that we asked for, which omp does not report. */
  | { toolStart: ToolStart }
  | { toolEnd: ToolEnd }
  /** This and the next are only for a client. */
  | { progress: ToolUpdate }
  | { change: FileChange }
  /** From here on, each waits for an answer. This one's is a list of directives. */
  | { listening: Record<string, never> }
  /** To the job with this name. A cancel waits for nothing. */
  | { hook: [string, Order] }
  | { announcement: Announcement }
  /** The model has called `ask`. The answer is that tool's result. */
  | { questions: Array<AskedQuestion> }
  /** An agent is about to call the model. */
  | { gate: { subagent?: string | null; compaction?: boolean; resultsDue?: boolean } };

export type FromGateway =
  /** Before each request to a provider, with an estimate. One call makes several where omp tries again. */
  | { mayRequest: CallReport }
  /** What that request has cost so far. */
  | { tally: CallReport }
  /** What it has cost in the end. That is nothing if the provider turned it down. */
  | { served: CallReport }
  /** For the worker. */
  | { output: string }
  | { end: Record<string, never> };

export interface FunctionCall {
  name: string;
  /** A JSON object, as text. */
  arguments: string;
}

export interface GatewaySetup {
  /** Whether to load the user's extensions, for the providers that they add. */
  extensions: boolean;
  /** The scripts' `base-url` and `api-key`, with the `model` whose provider they are for. */
  provider: Options;
}

/** What the bridge can do on this omp. */
export interface Hello {
  /** The approval mode in effect. */
  mode?: ApprovalMode | null;
  /** A workspace's own allow rules are taken out. */
  filtersRules?: boolean;
  gatesSubagents?: boolean;
  /** It reports every model call. */
  countsCalls?: boolean;
  /** It asks before each. */
  gatesCalls?: boolean;
  abilities?: Array<Ability>;
}

export interface Image {
  url: string;
}

/** From a job. */
export type JobStep =
  /** With a list of arguments. */
  | { proceed: unknown }
  | { done: Outcome };

/** All that the scripts of one scope have defined. It holds the API key. */
export interface Manifest {
  /** The points that are redefined or advised. No other is called. */
  hooks: Array<Point>;
  tools: Array<ScriptTool>;
  commands: Array<ScriptCommand>;
  settings: Array<Setting>;
  options: Options;
}

export interface Messages {
  messages: Array<ChatMessage>;
}

/** With the number that its `done` is to have, or with none if it has no answer. */
export type NumberedDirective = [number | null, Directive];

/** Where one is not set, omp's own setting applies. */
export interface Options {
  /** A model, best as `provider/id`: at most 128 bytes. */
  model?: string | null;
  "base-url"?: string | null;
  "api-key"?: string | null;
  "send-reasoning?"?: boolean | null;
  "max-turns"?: number | null;
  "bash-timeout"?: number | null;
  "output-limit"?: number | null;
  "read-limit"?: number | null;
  "script-time-limit"?: number | null;
}

/** To a job. */
export type Order =
  | { begin: { point: Point; arguments: unknown; subagent?: string | null } }
  | { resume: Outcome }
  /** Whatever it waits for fails, now and from now on. */
  | "cancel";

export type Outcome =
  | { Ok: unknown }
  | { Err: string };

export type Part =
  | { type: "text"; text: string }
  | { type: "image_url"; image_url: Image };

export interface PendingWork {
  /** omp is at work, or has something under way that can make it go on with no prompt. */
  pending: boolean;
  /** A background command has printed something since the last time that this was asked. */
  hasPrinted?: boolean;
  /** Commands that still run are all that is pending. */
  onlyCommands?: boolean;
}

/** All but the last two are extension points. */
export type Point = "on-session-start" | "commands" | "prompt" | "parse-prompt" | "run-command" | "run" | "system-prompt" | "tools" | "build-request" | "call-model" | "on-chunk" | "run-tool-call" | "execute-tool" | "tool-result-message" | "stop-reason" | "render-event" | "handle" | "own-tool" | "evaluation";

export interface ReportedCost {
  /** US dollars. Held as whole billionths, so that sums are exact; a negative amount reads as zero. */
  total?: number | null;
}

/** The usage of one call, as omp words it. */
export interface ReportedUsage {
  input?: number | null;
  output?: number | null;
  cacheRead?: number | null;
  cacheWrite?: number | null;
  totalTokens?: number | null;
  cost?: ReportedCost;
}

export type Role = "user" | "developer" | "assistant" | "tool";

export interface ScriptCommand {
  name: string;
  description: string;
}

export interface ScriptTool {
  name: string;
  description: string;
  /** A JSON Schema. */
  parameters: unknown;
}

export interface Setting {
  name: string;
  /** As Lisp writes it, or `(secret)`. */
  value: string;
  doc: string;
}

/** What the bridge reads as omp starts. */
export interface Setup {
  manifest: Manifest;
  hasClient: boolean;
}

export type ToGateway =
  /** First, and once. */
  | { setup: GatewaySetup }
  /** This and the next each begin an exchange. */
  | { list: Record<string, never> }
  /** `body` is as the worker has sent it. Calls share a provider's state only if they have the same `worker`. */
  | { call: { worker: string; body: string } }
  /** The yes to `mayRequest`. */
  | { admit: Record<string, never> }
  | { abort: Record<string, never> };

export interface ToolCall {
  id: string;
  function: FunctionCall;
}

export interface ToolEnd {
  toolCallId?: string;
  toolName?: string;
  isError?: boolean;
  result?: unknown;
}

export interface ToolResult {
  /** Raw, as the model gets it. */
  content: string;
  isError: boolean;
}

export interface ToolStart {
  toolCallId?: string;
  toolName?: string;
  intent?: string | null;
  args?: unknown;
}

/** What has changed of one tool call. */
export interface ToolUpdate {
  id?: string;
  /** This and the next two come as it starts. */
  name?: string | null;
  subject?: string | null;
  arguments?: unknown;
  /** All of it so far. */
  output?: string | null;
  /** Set as it ends. */
  isError?: boolean | null;
}
