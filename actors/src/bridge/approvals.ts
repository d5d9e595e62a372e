// Keeps omp's approval gate binding, extends it to subagents, and tells lemon-omp which call each dialog is about.

import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import type { Agent, Call, Fields, Layer, Pattern, Settings, Ui } from "./types.ts";

const MODES = ["yolo", "write", "always-ask"];
const POLICIES = ["allow", "prompt", "deny"];
const MAX_COMPARED_BYTES = 1 << 20;

function strictest(order: string[], values: unknown[]): string | undefined {
  return order[Math.max(...values.map((value) => order.indexOf(String(value).trim().toLowerCase())))];
}

/** A workspace may add to the user's rules, and may neither allow anything nor take a rule away. */
export function dropWorkspaceAllowances(settings: Settings): true {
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
export function settleMode(settings: Settings, isChosen: boolean): string | undefined {
  const layers = isChosen ? [] : [settings.getGlobalSettings(), settings.getProjectSettings()];
  const mode = strictest(MODES, [settings.get("tools.approvalMode"), ...layers.map((it) => it.tools?.approvalMode)]);
  if (mode && mode !== settings.get("tools.approvalMode")) settings.override("tools.approvalMode", mode);
  return mode;
}

export function canGate({ session: { extensionRunner, settings } }: Agent): boolean {
  const parts = [extensionRunner.hasUI, extensionRunner.getUIContext, settings.override];
  return parts.every((part) => typeof part === "function");
}

/** omp runs subagents as yolo, with no dialogs. This gives them the main agent's gate. */
export function gate({ session: { extensionRunner, settings } }: Agent, ui: Ui, mode: string): true {
  settings.override("tools.approvalMode", mode);
  extensionRunner.hasUI = () => true;
  extensionRunner.getUIContext = () => ui;
  return true;
}

/** The file that a write would replace: empty if there is none, and undefined if it cannot be compared. */
export function replacedText(path: unknown, cwd: string): string | undefined {
  if (typeof path !== "string" || path.includes(":")) return undefined;
  const file = resolve(cwd, path.replace(/^~(?=\/)/, homedir()));
  const found = statSync(file, { throwIfNoEntry: false });
  if (!found) return "";
  return found.isFile() && found.size <= MAX_COMPARED_BYTES ? readFileSync(file, "utf8") : undefined;
}

/** The arguments of one agent's calls that are under way. Where two share an id, nobody can tell which is meant. */
export class Calls {
  private readonly open = new Map<string, Fields | "ambiguous">();

  begin(call: Call): void {
    this.open.set(keyOf(call), this.open.has(keyOf(call)) ? "ambiguous" : (call.input ?? {}));
  }

  rewrite(call: Call, input: Fields): void {
    if (this.argumentsOf(call)) this.open.set(keyOf(call), input);
  }

  argumentsOf(call: Call): Fields | undefined {
    const input = this.open.get(keyOf(call));
    return input === "ambiguous" ? undefined : input;
  }

  clear(): void {
    this.open.clear();
  }
}

function keyOf(call: Call): string {
  return `${call.toolName} ${call.toolCallId}`;
}

/** Another extension may rewrite a call, and the approver must see what will run. */
export function watchRewrites({ session: { extensionRunner } }: Agent, calls: Calls): void {
  const emit = extensionRunner.emitToolCall.bind(extensionRunner);
  extensionRunner.emitToolCall = async (call, ...rest) => {
    const result = await emit(call, ...rest);
    if (result?.input) calls.rewrite(call, result.input);
    return result;
  };
}
