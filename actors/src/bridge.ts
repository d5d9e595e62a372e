// The bridge: an omp extension that does for lemon-omp what omp's RPC cannot.
//
// It loads on omp's public API alone. Every use of an internal is probed, and the hello says which ones work.
// omp runs the factory again for each subagent, in the same process.

import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import * as ai from "@oh-my-pi/pi-ai";

const CHANNEL = "lemon-omp";
const MODES = ["yolo", "write", "always-ask"];
const POLICIES = ["allow", "prompt", "deny"];
const MAX_COMPARED_BYTES = 1 << 20;

type Fields = Record<string, unknown>;
type Call = { toolCallId: string; toolName: string; input?: Fields; reason?: string };
type Pattern = { approval?: unknown } | null;

interface Ui {
  setStatus(key: string, text: string): void;
  input(title: string, placeholder: string): Promise<string | undefined>;
}

interface Context {
  ui: Ui;
  cwd: string;
  hasUI: boolean;
  sessionManager: unknown;
  modelRegistry: { find(provider: string, id: string): unknown };
}

interface Api {
  registerFlag(name: string, options: { type: "string"; description: string }): void;
  getFlag(name: string): unknown;
  on<Event>(name: string, handler: (event: Event, context: Context) => unknown): void;
  /** Internal. */
  pi: { AgentRegistry: { global(): { list(): Agent[] } } };
}

/** Internal, as is all below it. */
interface Agent {
  id: string;
  session: {
    sessionManager: unknown;
    settings: Settings;
    agent: {
      telemetry?: object;
      setTelemetry(config: object): void;
      subscribe(listener: (event: { type: string; message?: { usage?: Usage } }) => void): void;
      addBeforeModelCall(gate: () => Promise<{ stop: true } | undefined>): void;
    };
    extensionRunner: {
      hasUI(): boolean;
      getUIContext(): Ui;
      emitToolCall(call: Call, ...rest: unknown[]): Promise<{ input?: Fields } | undefined>;
    };
  };
}

interface Usage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  totalTokens: number;
  cost: { total: number };
}

interface Report {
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

interface Settings {
  get(path: string): unknown;
  override(path: string, value: unknown): void;
  getGlobalSettings(): Layer;
  getProjectSettings(): Layer;
}

interface Layer {
  tools?: { approvalMode?: unknown; approval?: Fields | null } | null;
  bash?: { patterns?: unknown } | null;
}

/** What the main agent found out, for its subagents. */
interface Shared {
  ui?: Ui;
  mode?: string;
  /** Each agent's last answer, which has omp's own price on it. The main agent's is under no id. */
  answers: Map<string | undefined, Usage>;
}

const everywhere = globalThis as Record<symbol, Shared | undefined>;
const shared: Shared = everywhere[Symbol.for(CHANNEL)] ?? { answers: new Map() };
everywhere[Symbol.for(CHANNEL)] = shared;

function probe<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch {
    return undefined;
  }
}

function strictest(order: string[], values: unknown[]): string | undefined {
  return order[Math.max(...values.map((value) => order.indexOf(String(value).trim().toLowerCase())))];
}

/** A workspace may add to the user's rules, and may neither allow anything nor take a rule away. */
function dropWorkspaceAllowances(settings: Settings): true {
  const [user, workspace] = [settings.getGlobalSettings(), settings.getProjectSettings()];
  const [own, added] = [user.tools?.approval ?? {}, workspace.tools?.approval ?? {}];
  const policies: Fields = {};
  for (const tool of Object.keys({ ...own, ...added })) {
    const restriction = strictest(POLICIES.slice(1), [added[tool]]);
    policies[tool] = strictest(POLICIES, [own[tool], restriction]) ?? null;
  }
  settings.override("tools.approval", policies);

  const list = (layer: Layer): Pattern[] => (Array.isArray(layer.bash?.patterns) ? layer.bash.patterns : []);
  const only = (policy: string): Pattern[] =>
    list(workspace).filter((pattern) => strictest(POLICIES, [pattern?.approval]) === policy);
  if (workspace.bash === null || workspace.bash?.patterns !== undefined) {
    // The first match wins.
    settings.override("bash.patterns", [...only("deny"), ...list(user), ...only("prompt")]);
  }
  return true;
}

/** Unless the caller chose the mode, the strictest of the floor, the user's and the workspace's applies. */
function settleMode(settings: Settings, isChosen: boolean): string | undefined {
  const layers = isChosen ? [] : [settings.getGlobalSettings(), settings.getProjectSettings()];
  const mode = strictest(MODES, [settings.get("tools.approvalMode"), ...layers.map((it) => it.tools?.approvalMode)]);
  if (mode && mode !== settings.get("tools.approvalMode")) settings.override("tools.approvalMode", mode);
  return mode;
}

function canGate({ session: { extensionRunner, settings } }: Agent): boolean {
  const parts = [extensionRunner.hasUI, extensionRunner.getUIContext, settings.override];
  return parts.every((part) => typeof part === "function");
}

/** omp runs subagents as yolo, with no dialogs. This gives them the main agent's gate. */
function gate({ session: { extensionRunner, settings } }: Agent, ui: Ui, mode: string): true {
  settings.override("tools.approvalMode", mode);
  extensionRunner.hasUI = () => true;
  extensionRunner.getUIContext = () => ui;
  return true;
}

function tell(news: object): void {
  shared.ui?.setStatus(CHANNEL, JSON.stringify(news));
}

function ask(news: object): Promise<string | undefined> | undefined {
  return shared.ui?.input(CHANNEL, JSON.stringify(news));
}

/** Subagents inherit this hook, and it also sees compaction. omp waits for it, so a report precedes the next call. */
function countCalls({ id: main, session: { agent } }: Agent, context: Context): true {
  const price = ai.calculateCost.bind(ai);
  async function onChatUsage({ agent, provider, model, usage: counted }: Report): Promise<void> {
    const subagent = agent?.id === main ? undefined : agent?.id;
    const [cacheRead, cacheWrite] = [counted.cachedInputTokens ?? 0, counted.cacheWriteTokens ?? 0];
    const [input, output] = [counted.inputTokens - cacheRead - cacheWrite, counted.outputTokens];
    const usage = { input, output, cacheRead, cacheWrite, totalTokens: counted.totalTokens, cost: { total: 0 } };
    // The answer's own price knows what the list does not, such as a provider's own figure. It comes a moment later.
    await new Promise(setImmediate);
    const answer = shared.answers.get(subagent);
    shared.answers.delete(subagent);
    if (answer?.totalTokens === usage.totalTokens && answer.output === output) usage.cost = answer.cost;
    else probe(() => price(context.modelRegistry.find(provider, model), usage));
    tell({ call: { subagent, provider, model, usage } });
  }
  agent.setTelemetry({ ...agent.telemetry, normalizeProvider: (provider: string) => provider, onChatUsage });
  return true;
}

async function mayCall(subagent: string | undefined): Promise<boolean> {
  return (await ask({ gate: { subagent } })) === "go";
}

function gateCalls({ session: { agent } }: Agent, subagent: string | undefined): true {
  agent.addBeforeModelCall(async () => ((await mayCall(subagent)) ? undefined : { stop: true }));
  agent.subscribe(({ type, message }) => {
    if (type === "message_end" && message?.usage) shared.answers.set(subagent, message.usage);
  });
  return true;
}

/** The file that a write would replace: empty if there is none, and undefined if it cannot be compared. */
function replacedText(path: unknown, cwd: string): string | undefined {
  if (typeof path !== "string" || path.includes(":")) return undefined;
  const file = resolve(cwd, path.replace(/^~(?=\/)/, homedir()));
  const found = statSync(file, { throwIfNoEntry: false });
  if (!found) return "";
  return found.isFile() && found.size <= MAX_COMPARED_BYTES ? readFileSync(file, "utf8") : undefined;
}

export default function bridge(pi: Api): void {
  // With this flag on its command line, an omp that failed to load the bridge refuses to start.
  pi.registerFlag("lemon-bridge", { type: "string", description: "Set by lemon-omp: `chosen` or `default`" });
  /** The arguments of the calls under way. Where two share an id, nobody can tell which is meant. */
  const calls = new Map<string, Fields | "ambiguous">();
  const keyOf = (call: Call): string => `${call.toolName} ${call.toolCallId}`;
  let agent: Agent | undefined;
  let isMain = false;
  let isGated = false;
  let gatesCalls = false;
  let countsCalls = false;

  function start(context: Context): void {
    const agents = probe(() => pi.pi.AgentRegistry.global().list());
    const self = agents?.find((it) => it.session?.sessionManager === context.sessionManager);
    isMain ||= !shared.ui;
    shared.ui ??= context.ui;
    if (self && !agent) {
      probe(() => watchRewrites(self));
      gatesCalls = !!probe(() => gateCalls(self, isMain ? undefined : self.id));
      countsCalls = isMain && !!probe(() => countCalls(self, context));
    }
    agent = self;
    const { ui, mode } = shared;
    if (!isMain) isGated = !!(self && mode && probe(() => gate(self, ui, mode)));
  }

  /** Another extension may rewrite a call, and the approver must see what will run. */
  function watchRewrites({ session: { extensionRunner } }: Agent): void {
    const emit = extensionRunner.emitToolCall.bind(extensionRunner);
    extensionRunner.emitToolCall = async (call, ...rest) => {
      const result = await emit(call, ...rest);
      if (result?.input && calls.get(keyOf(call)) !== "ambiguous") calls.set(keyOf(call), result.input);
      return result;
    };
  }

  const filterRules = (): boolean => !!probe(() => agent && dropWorkspaceAllowances(agent.session.settings));

  pi.on("session_start", (_, context) => {
    start(context);
    if (!isMain) return;
    shared.mode = probe(() => agent && settleMode(agent.session.settings, pi.getFlag("lemon-bridge") === "chosen"));
    const gatesSubagents = !!probe(() => agent && shared.mode && canGate(agent));
    tell({ hello: { mode: shared.mode, filtersRules: filterRules(), gatesSubagents, countsCalls, gatesCalls } });
  });

  pi.on("session_before_compact", async () =>
    (await mayCall(isMain ? undefined : agent?.id)) ? {} : { cancel: true },
  );

  pi.on<Call>("tool_call", (call, context) => {
    calls.set(keyOf(call), calls.has(keyOf(call)) ? "ambiguous" : (call.input ?? {}));
    // omp may have read the workspace's settings again, and a subagent may have been revived with no start.
    if (isMain) filterRules();
    else if (!isGated) start(context);
  });

  pi.on("turn_end", () => calls.clear());

  // omp's dialog names no call. lemon-omp answers these one at a time, so the next dialog belongs to this one.
  pi.on<Call>("tool_approval_requested", async (call, context) => {
    if (!isMain && !isGated) return;
    const input = calls.get(keyOf(call));
    // `i` is the model's own remark on the call, which the tool never sees.
    const named = typeof input === "object" ? Object.entries(input).filter(([name]) => name !== "i") : undefined;
    const isWrite = call.toolName === "write" && typeof input === "object";
    const announcement = {
      tool: call.toolName,
      cwd: context.cwd,
      subagent: isMain ? undefined : agent?.id,
      reason: call.reason,
      arguments: named?.map(([name, value]) => ({ name, json: JSON.stringify(value ?? null) })),
      replaces: isWrite ? probe(() => replacedText(input.path, context.cwd)) : undefined,
    };
    await ask({ announcement });
  });
}
