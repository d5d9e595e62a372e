// The way to lemon-omp, and what all agents of this process share.

import { readFileSync, rmSync } from "node:fs";
import type { Calls } from "./approvals.ts";
import type {
  Answers,
  ApprovalMode,
  FromBridge,
  JobStep,
  Options,
  Order,
  Outcome,
  Point,
  Setup,
} from "./protocol.d.ts";
import type { Context, Layer, Registry, Runner, Settings, Usage } from "./types.ts";
import type { Workspace } from "./workspace.ts";

const CHANNEL = "lemon-omp";

export interface AgentState {
  subagent?: string;
  calls: Calls;
  /** The tools that a script has taken out of the last request. */
  hidden: Set<string>;
}

interface Shared extends Setup {
  /** As they were when omp started. */
  firstOptions?: Options;
  /** This and the next are the main agent's. */
  context?: Context;
  settings?: Settings;
  registry?: Registry;
  /** As they are outside any workspace. */
  userSettings?: Settings;
  mode?: ApprovalMode;
  overridesPatterns?: boolean;
  /** As they were when the mode began to ask. */
  usersRules?: Layer;
  workspace?: Workspace;
  /** Each agent's last answer, which has omp's own price on it. The main agent's is under no id. */
  answers: Map<string | undefined, Usage>;
  agents: WeakMap<Runner, AgentState>;
  jobs: number;
  toolNotes?: Set<string>;
}

/** The file may hold an API key, so it goes once it is read. */
function readSetup(): Setup {
  const file = process.env.LEMON_OMP_BRIDGE_SETUP;
  if (!file) return { manifest: { hooks: [], tools: [], commands: [], settings: [], options: {} }, hasClient: false };
  delete process.env.LEMON_OMP_BRIDGE_SETUP;
  const setup: Setup = JSON.parse(readFileSync(file, "utf8"));
  rmSync(file);
  return setup;
}

const everywhere = globalThis as Record<symbol, Shared | undefined>;
export const shared: Shared = everywhere[Symbol.for(CHANNEL)] ?? {
  answers: new Map(),
  agents: new WeakMap(),
  jobs: 0,
  ...readSetup(),
};
everywhere[Symbol.for(CHANNEL)] = shared;

/** For a use of omp's internals, which this version may lack. Undefined where it fails. */
export function probe<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch {
    return undefined;
  }
}

export function areFunctions(...parts: unknown[]): boolean {
  return parts.every((part) => typeof part === "function");
}

export function tell(message: FromBridge): void {
  shared.context?.ui.setStatus(CHANNEL, JSON.stringify(message));
}

type Payload<Name extends string> = Extract<FromBridge, Record<Name, unknown>>[Name];

/** Undefined where the dialog is dismissed. */
export async function ask<Name extends keyof Answers>(
  name: Name,
  payload: Payload<Name>,
  signal?: AbortSignal,
): Promise<Answers[Name] | undefined> {
  const answer = await shared.context?.ui.input(CHANNEL, JSON.stringify({ [name]: payload }), { signal });
  return answer === undefined ? undefined : JSON.parse(answer);
}

export function causeOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export async function outcomeOf(work: () => unknown): Promise<Outcome> {
  try {
    return { Ok: (await work()) ?? null };
  } catch (error) {
    return { Err: causeOf(error) };
  }
}

export function isUsed(...points: Point[]): boolean {
  return points.some((point) => shared.manifest.hooks.includes(point));
}

interface HookOptions<Argument> {
  signal?: AbortSignal;
  subagent?: string;
  /** The built-in behaviour, which the script may run any number of times. */
  proceed?(argument: Argument): Promise<unknown>;
}

/** Runs an extension point. It throws unless the script has answered. */
export async function hook<Value, Argument = never>(
  point: Point,
  args: unknown[],
  { signal, subagent, proceed }: HookOptions<Argument>,
): Promise<Value> {
  shared.jobs += 1;
  const job = `b${shared.jobs}`;
  let order: Order = { begin: { point, arguments: args, subagent } };
  for (;;) {
    const step: JobStep | undefined = await ask("hook", [job, order], signal);
    if (!step) {
      tell({ hook: [job, "cancel"] });
      throw new Error("the script was cancelled");
    }
    if (!("proceed" in step)) return valueIn(step.done) as Value;
    const [argument] = step.proceed as [Argument];
    order = { resume: await outcomeOf(() => proceed?.(argument)) };
  }
}

function valueIn(outcome: Outcome): unknown {
  if ("Ok" in outcome) return outcome.Ok;
  throw new Error(outcome.Err);
}
