// The way to lemon-omp, and what all agents of this process share.

import { readFileSync, rmSync } from "node:fs";
import type { Calls } from "./approvals.ts";
import type { Context, Fields, Registry, Runner, Settings, Usage } from "./types.ts";

const CHANNEL = "lemon-omp";

export interface Manifest {
  hooks: string[];
  tools: { name: string; description: string; parameters: Fields }[];
  options: Fields & { model?: string | null };
}

export interface AgentState {
  subagent?: string;
  calls: Calls;
  /** The tools that a script has taken out of the last request. */
  hidden: Set<string>;
}

interface Shared {
  manifest: Manifest;
  /** As they were when omp started. */
  firstOptions?: Manifest["options"];
  hasClient: boolean;
  /** This and the next are the main agent's. */
  context?: Context;
  settings?: Settings;
  registry?: Registry;
  /** As they are outside any workspace. */
  userSettings?: Settings;
  mode?: string;
  overridesPatterns?: boolean;
  /** Each agent's last answer, which has omp's own price on it. The main agent's is under no id. */
  answers: Map<string | undefined, Usage>;
  agents: WeakMap<Runner, AgentState>;
  jobs: number;
}

/** The file may hold an API key, so it goes once it is read. */
function readSetup(): Partial<Shared> {
  const file = process.env.LEMON_OMP_BRIDGE_SETUP;
  if (!file) return {};
  delete process.env.LEMON_OMP_BRIDGE_SETUP;
  const setup = JSON.parse(readFileSync(file, "utf8"));
  rmSync(file);
  return setup;
}

const everywhere = globalThis as Record<symbol, Shared | undefined>;
export const shared: Shared = everywhere[Symbol.for(CHANNEL)] ?? {
  manifest: { hooks: [], tools: [], options: {} },
  hasClient: false,
  answers: new Map(),
  agents: new WeakMap(),
  jobs: 0,
  ...readSetup(),
};
everywhere[Symbol.for(CHANNEL)] = shared;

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

export function tell(news: object): void {
  shared.context?.ui.setStatus(CHANNEL, JSON.stringify(news));
}

/** Undefined where the dialog is dismissed. */
export async function ask(news: object, signal?: AbortSignal): Promise<unknown> {
  const answer = await shared.context?.ui.input(CHANNEL, JSON.stringify(news), { signal });
  return answer === undefined ? undefined : JSON.parse(answer);
}

export type Outcome = { Ok: unknown } | { Err: string };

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

export function isUsed(...points: string[]): boolean {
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
  point: string,
  args: unknown[],
  { signal, subagent, proceed }: HookOptions<Argument>,
): Promise<Value> {
  const job = `b${++shared.jobs}`;
  let order: object = { begin: { point, arguments: args, subagent } };
  for (;;) {
    const step = (await ask({ hook: [job, order] }, signal)) as { proceed: [Argument] } | { done: Outcome } | undefined;
    if (!step) {
      tell({ hook: [job, "cancel"] });
      throw new Error("the script was cancelled");
    }
    if ("done" in step) {
      if ("Err" in step.done) throw new Error(step.done.Err);
      return step.done.Ok as Value;
    }
    order = { resume: await outcomeOf(() => proceed?.(step.proceed[0])) };
  }
}
