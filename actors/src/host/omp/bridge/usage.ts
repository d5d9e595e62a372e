// Reports each model call, and asks before the next.

import * as ai from "@oh-my-pi/pi-ai";
import { areFunctions, ask, hook, isUsed, probe, shared, tell } from "./channel.ts";
import { textOf } from "./messages.ts";
import { areResultsDue } from "./parking.ts";
import type { CallReport, ReportedUsage } from "./protocol.d.ts";
import { isSubscription } from "./provider.ts";
import type { Agent, Api, Context, Report } from "./types.ts";

export function reportCall(call: CallReport): void {
  const registry = shared.context?.modelRegistry;
  tell({ call: { ...call, isSubscription: probe(() => registry && isSubscription(registry, call.provider ?? "")) } });
}

/** Subagents inherit this hook, and it also sees compaction. omp waits for it, so a report precedes the next call. */
export function countCalls({ id: main, session: { agent } }: Agent, context: Context): true {
  const price = ai.calculateCost.bind(ai);
  async function onChatUsage({ agent, provider, model, usage: counted }: Report): Promise<void> {
    const subagent = agent?.id === main ? undefined : agent?.id;
    const cacheRead = counted.cachedInputTokens ?? 0;
    const cacheWrite = counted.cacheWriteTokens ?? 0;
    const usage: ReportedUsage = {
      input: counted.inputTokens - cacheRead - cacheWrite,
      output: counted.outputTokens,
      cacheRead,
      cacheWrite,
      totalTokens: counted.totalTokens,
      cost: { total: 0 },
    };
    // The answer's own price knows what the list does not, such as a provider's own figure. It comes a moment later.
    await new Promise(setImmediate);
    const answer = shared.answers.get(subagent);
    shared.answers.delete(subagent);
    if (answer?.totalTokens === counted.totalTokens && answer.output === counted.outputTokens) usage.cost = answer.cost;
    else probe(() => price(context.modelRegistry.find(provider, model), usage));
    reportCall({ subagent, provider, model, usage });
  }
  agent.setTelemetry({ ...agent.telemetry, normalizeProvider: (provider: string) => provider, onChatUsage });
  return true;
}

export async function mayCall(subagent: string | undefined, resultsDue: boolean): Promise<boolean> {
  return (await ask("gate", { subagent, resultsDue })) === true;
}

export async function mayCompact(subagent: string | undefined): Promise<boolean> {
  return (await ask("gate", { subagent, compaction: true })) === true;
}

/**
 * A handler of `session_before_compact` would turn off omp's compaction in the background. So this asks at two steps
 * that come before the model call, and fails the step where the answer is no.
 */
export function gateCompaction(pi: Api, { session }: Agent, subagent: string | undefined): boolean {
  const { agent, extensionRunner: runner } = session;
  if (!areFunctions(runner.emit, agent.buildSideRequestContext, session.abortCompaction)) return false;
  async function admit(): Promise<void> {
    if (await mayCompact(subagent)) return;
    // Or omp would try its next method.
    session.abortCompaction();
    throw new Error("a limit of the session is reached");
  }

  // omp emits only what has a handler, and ignores what a handler throws.
  pi.on("session.compacting", () => {});
  const emit = runner.emit.bind(runner);
  runner.emit = (event) => (event.type === "session.compacting" ? admit().then(() => emit(event)) : emit(event));

  // A handoff in the background emits nothing. One in the foreground has been admitted above.
  const build = agent.buildSideRequestContext.bind(agent);
  agent.buildSideRequestContext = async (...parts) => {
    if (!session.isCompacting) await admit();
    return build(...parts);
  };
  return true;
}

export function gateCalls({ session }: Agent, subagent: string | undefined): true {
  const { agent } = session;
  let calls = 0;
  let text = "";
  async function isStoppedByScript(signal?: AbortSignal): Promise<boolean> {
    if (subagent || calls === 0 || !isUsed("stop-reason")) return false;
    return !!(await hook("stop-reason", [{ calls, text, "more?": true }], { signal }));
  }
  agent.addBeforeModelCall(async (_, signal) => {
    if (await isStoppedByScript(signal)) return { stop: true };
    const isAdmitted = await mayCall(subagent, areResultsDue(session));
    return isAdmitted ? undefined : { stop: true };
  });
  agent.subscribe(({ type, message }) => {
    if (type === "agent_end") calls = 0;
    if (type !== "message_end" || !message?.usage) return;
    shared.answers.set(subagent, message.usage);
    calls += 1;
    text = textOf(message.content);
  });
  return true;
}
