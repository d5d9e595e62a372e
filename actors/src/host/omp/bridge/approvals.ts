// Keeps omp's approval gate binding, extends it to subagents, and tells lemon-omp which call each dialog is about.

import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { areFunctions, shared } from "./channel.ts";
import type { ApprovalMode } from "./protocol.d.ts";
import { layersOf, override, read } from "./settings.ts";
import type { Agent, Fields, Layer, Pattern, Session, Settings, ToolCallEvent, Ui } from "./types.ts";

const MODE = "tools.approvalMode";
const MODES: ApprovalMode[] = ["yolo", "write", "always-ask"];
const POLICIES = ["allow", "prompt", "deny"];
const MAX_COMPARED_BYTES = 1 << 20;
const UNANSWERED =
  "The tool did not run, because its request for approval got no answer: it expired, was withdrawn, or had nobody to go to.";

/** `order` goes from the loosest to the strictest. Undefined where no value is one of its words. */
function strictest<Word extends string>(order: Word[], values: unknown[]): Word | undefined {
  const words = values.map((value) => String(value).trim().toLowerCase());
  return order.findLast((word) => words.includes(word));
}

/** Tables are merged across omp's files, so it may hold more than was set. */
function includesAll(table: unknown, wanted: unknown): boolean {
  return Object.entries(wanted as Fields).every(([tool, policy]) => ((table as Fields)[tool] ?? null) === policy);
}

/**
 * A workspace may add to the user's rules, and may neither allow anything nor take a rule away. In a mode that asks, the
 * same holds for later changes of the user's file, since a worker can write its copy of that.
 */
export function dropWorkspaceAllowances(settings: Settings): true {
  const { user: edited, workspace } = layersOf(settings);
  if (!shared.usersRules || shared.mode === "yolo") shared.usersRules = structuredClone(edited);
  const user = shared.usersRules;
  const own = user.tools?.approval ?? {};
  const added = workspace.tools?.approval ?? {};
  const later = edited.tools?.approval ?? {};
  const policies: Fields = {};
  for (const tool of Object.keys({ ...own, ...added, ...later })) {
    const restriction = strictest(POLICIES.slice(1), [added[tool], later[tool]]);
    policies[tool] = strictest(POLICIES, [own[tool], restriction]) ?? null;
  }
  override(settings, "tools.approval", policies, includesAll);

  const list = (layer: Layer): Pattern[] => (Array.isArray(layer.bash?.patterns) ? layer.bash.patterns : []);
  const fresh = list(edited).filter((pattern) => !list(user).some((it) => isDeepStrictEqual(it, pattern)));
  const only = (policy: string): Pattern[] =>
    [...list(workspace), ...fresh].filter((pattern) => strictest(POLICIES, [pattern?.approval]) === policy);
  shared.overridesPatterns ||= !isDeepStrictEqual(list(user), list(edited));
  // Once they are overridden, later edits of the user's get through only from here.
  shared.overridesPatterns ||= workspace.bash === null || workspace.bash?.patterns !== undefined;
  if (shared.overridesPatterns) {
    // The first match wins.
    override(settings, "bash.patterns", [...only("deny"), ...list(user), ...only("prompt")]);
  }
  return true;
}

export function holdMode(settings: Settings, mode: ApprovalMode): true {
  override(settings, MODE, mode);
  return true;
}

/** Unless the caller chose the mode, the strictest of the floor, the user's and the workspace's applies. */
export function settleMode(settings: Settings, isChosen: boolean): ApprovalMode | undefined {
  const layers = isChosen ? [] : Object.values(layersOf(settings));
  const candidates = [read(settings, MODE), ...layers.flatMap((layer) => layer.tools?.approvalMode ?? [])];
  // omp takes a misspelt mode for yolo.
  if (!candidates.every((candidate) => strictest(MODES, [candidate]))) return undefined;
  const mode = strictest(MODES, candidates);
  if (mode) holdMode(settings, mode);
  return mode;
}

/**
 * For the moment before a tool call of the agent with these settings, as omp may have read the workspace's files again.
 * It throws, and so blocks the call, where the rules or the mode cannot be held.
 */
export function holdApprovals(settings: Settings | undefined): void {
  if (!shared.settings || !shared.mode) throw new Error("the approval mode is not known");
  // Subagents have their rules from the main agent.
  dropWorkspaceAllowances(shared.settings);
  if (settings && read(settings, MODE) !== shared.mode) holdMode(settings, shared.mode);
}

export function canGate({ session: { extensionRunner } }: Agent): boolean {
  return areFunctions(extensionRunner.hasUI, extensionRunner.getUIContext);
}

/** omp runs subagents with no dialogs. This gives one those of the main agent. */
export function lendDialogs({ session: { extensionRunner } }: Agent, ui: Ui): true {
  extensionRunner.hasUI = () => true;
  extensionRunner.getUIContext = () => ui;
  return true;
}

/** omp says "denied by user" of every dialog that ends without approval, even one that nobody answered. */
export function explainUnanswered({ extensionRunner }: Session): void {
  const ui = extensionRunner.getUIContext();
  const select = ui.select.bind(ui);
  ui.select = async (title, options, ...rest) => {
    const choice = await select(title, options, ...rest);
    if (choice === undefined && isDeepStrictEqual(options, ["Approve", "Deny"])) throw new Error(UNANSWERED);
    return choice;
  };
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

  begin(call: ToolCallEvent): void {
    const key = keyOf(call);
    const isTaken = this.open.has(key);
    this.open.set(key, isTaken ? "ambiguous" : (call.input ?? {}));
  }

  rewrite(call: ToolCallEvent, input: Fields): void {
    if (this.argumentsOf(call)) this.open.set(keyOf(call), input);
  }

  argumentsOf(call: ToolCallEvent): Fields | undefined {
    const input = this.open.get(keyOf(call));
    return input === "ambiguous" ? undefined : input;
  }

  clear(): void {
    this.open.clear();
  }
}

function keyOf(call: ToolCallEvent): string {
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
