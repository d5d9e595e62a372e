// The shapes of omp's objects, as far as the bridge uses them.

export type Fields = Record<string, unknown>;
export type ToolCallEvent = { toolCallId: string; toolName: string; input?: Fields; reason?: string };
export type Pattern = { approval?: unknown } | null;

export interface Ui {
  select(title: string, options: unknown[], ...rest: unknown[]): Promise<string | undefined>;
  setStatus(key: string, text: string): void;
  input(title: string, placeholder: string, options?: { signal?: AbortSignal }): Promise<string | undefined>;
}

export interface Model {
  provider: string;
  id: string;
  api: string;
  baseUrl: string;
  compat?: Fields;
  compatConfig?: Fields;
  headers?: Record<string, string>;
  resolveHeaders?(): Promise<Record<string, string> | undefined>;
}

type Origin = { kind: string } | undefined;
export type StoredCredential = { credential: { type: string; access?: string; expires?: number } };

export interface ModelRegistry {
  authStorage: {
    /** This and the next two are gone in 18.3, which has the two after them. */
    reload(): Promise<void>;
    getCredentialOrigin?(provider: string): Origin;
    listStoredCredentials?(provider: string): StoredCredential[];
    credentials?: { reload(): Promise<void>; list(provider: string): StoredCredential[] };
    keys?: { source(provider: string): Origin };
  };
  find(provider: string, id: string): Model | undefined;
  getApiKey(model: Model): Promise<string | undefined>;
  getAvailable(): Model[];
  getDiscoverableProviders(): string[];
  refreshProvider(name: string, strategy: string): Promise<void>;
  registerProvider(name: string, provider: object): void;
  /** What it returns gives the key, and a fresh one or another account's after a refusal. */
  resolver(model: Model, sessionId?: string): (attempt: unknown) => Promise<string | undefined>;
}

export interface Context {
  ui: Ui;
  cwd: string;
  model?: Model;
  models: { resolve(selector: string): Model | undefined };
  sessionManager: unknown;
  modelRegistry: ModelRegistry;
}

export interface Api {
  registerFlag(name: string, options: { type: "string"; description: string }): void;
  getFlag(name: string): unknown;
  on<Event>(name: string, handler: (event: Event, context: Context) => unknown): void;
  registerTool(tool: object): void;
  registerProvider(name: string, provider: object): void;
  setModel(model: Model): Promise<unknown>;
  getThinkingLevel(): unknown;
  setThinkingLevel(level: unknown): void;
  getActiveTools(): string[];
  setActiveTools(names: string[]): Promise<void>;
  /** Internal. */
  pi: {
    VERSION: string;
    AgentRegistry: { global(): { list(): Agent[] } };
    convertToLlm(messages: Message[]): Message[];
    Settings: { instance: Settings };
    LspTool: unknown;
    ModelRegistry: new (authStorage: unknown) => ModelRegistry;
    discoverAuthStorage(): Promise<unknown>;
    loadCliExtensionProviders(registry: ModelRegistry, settings: Settings, cwd: string): Promise<void>;
  };
}

export type Block =
  | { type: "text"; text: string }
  | { type: "thinking"; thinking: string; thinkingSignature?: string }
  | { type: "image"; data: string; mimeType: string }
  | { type: "toolCall"; id: string; name: string; arguments: Fields };

export interface Message {
  role: string;
  content: string | Block[];
  timestamp: number;
  toolCallId?: string;
  toolName?: string;
  isError?: boolean;
  api?: string;
  provider?: string;
  model?: string;
  usage?: Usage;
  stopReason?: string;
  errorMessage?: string;
  errorStatus?: number;
  providerPayload?: { items?: Fields[] };
  providerMetadata?: { screenshot?: Fields };
}

export interface Usage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  totalTokens: number;
  cost: { total: number };
}

export interface ToolResult {
  content: Block[];
  isError?: boolean;
  details?: FileDetails & { perFileResults?: FileDetails[]; async?: { state: string; jobId: string } };
}

export interface FileDetails {
  path?: string;
  oldText?: string;
  newText?: string;
}

export interface Prompt {
  systemPrompt?: string[];
  messages: Message[];
  tools?: { name: string }[];
}

export interface StreamEvent {
  type: string;
  reason?: string;
  message?: Message;
  error?: Message;
  /** The answer so far. */
  partial?: Message;
  contentIndex?: number;
  delta?: string;
}

export interface Stream extends AsyncIterable<StreamEvent> {
  push(event: StreamEvent): void;
  result(): Promise<Message>;
}

export interface StreamOptions {
  signal?: AbortSignal;
  apiKey?: unknown;
  sessionId?: string;
  /** This and the next are ours, for the gateway's client. */
  subagent?: string;
  wantsChunks?: boolean;
  onSseEvent?(event: { data: string }, ...rest: unknown[]): void;
}

/** Internal, as is all below it. */
export interface Agent {
  id: string;
  session: Session;
}

export interface Session {
  isStreaming: boolean;
  isCompacting: boolean;
  isRetrying?: boolean;
  hasPostPromptWork?: boolean;
  hasPendingAsyncWork(): boolean;
  messages: Message[];
  settings: Settings;
  extensionRunner: Runner;
  abortCompaction(): void;
  refreshBaseSystemPrompt(): Promise<void>;
  sendCustomMessage(message: { customType: string; content: string; display: boolean }): Promise<unknown>;
  yieldQueue: { has(kind: string): boolean };
  getToolByName(name: string): Tool | undefined;
  settleInFlightMessagePersistence(): Promise<void>;
  asyncJobManager: {
    acknowledgeDeliveries(ids: string[]): void;
    cancel(id: string): void;
    getRunningJobs(): { type: string; latestDetails?: object }[];
    hasPendingDeliveries(): boolean;
    getJob(id: string): { promise: Promise<void>; status: string; resultText?: string; errorText?: string };
  };
  sessionManager: {
    getSessionId(): string;
    appendMessage(message: Message): void;
    appendResetBoundary(): void;
    ensureOnDisk(): Promise<void>;
    flush(): Promise<void>;
  };
  agent: {
    telemetry?: object;
    continue(): Promise<void>;
    setTelemetry(config: object): void;
    subscribe(listener: (event: { type: string; message?: Message }) => void): void;
    addBeforeModelCall(gate: (prompt: Prompt, signal?: AbortSignal) => Promise<{ stop: true } | undefined>): void;
    streamFn(model: Model, prompt: Prompt, options: StreamOptions): Stream | Promise<Stream>;
    buildSideRequestContext(...parts: unknown[]): Promise<Prompt>;
    replaceMessages(messages: Message[]): void;
  };
}

export interface Runner {
  sessionSettings?: Settings;
  hasUI(): boolean;
  getUIContext(): Ui;
  emit(event: { type: string }): Promise<unknown>;
  emitToolCall(call: ToolCallEvent, ...rest: unknown[]): Promise<{ input?: Fields } | undefined>;
  emitContext(messages: Message[]): Promise<Message[]>;
}

export interface Tool {
  name: string;
  runner: Runner;
  execute(id: string, input: Fields, signal?: AbortSignal, ...rest: unknown[]): Promise<ToolResult>;
}

export interface Report {
  agent?: { id?: string };
  provider: string;
  model: string;
  usage: {
    inputTokens: number;
    outputTokens: number;
    totalTokens: number;
    cachedInputTokens?: number;
    cacheWriteTokens?: number;
  };
}

export interface Registry {
  lookup(name: string): Setting | undefined;
}

export interface Setting {
  get(settings: Settings): unknown;
  override(settings: Settings, value: unknown): void;
}

export interface Settings {
  /** This and the next are gone in 18.3. */
  get(path: string): unknown;
  override(path: string, value: unknown): void;
  constructor: { loadReadOnly(options: { cwd: string; agentDir: string }): Promise<Settings> };
  getAgentDir(): string;
  /** This and the next are missing in 17. */
  getGlobalSettings(): Layer;
  getProjectSettings(): Layer;
}

export interface Layer {
  tools?: { approvalMode?: unknown; approval?: Fields | null } | null;
  bash?: { patterns?: unknown } | null;
}
