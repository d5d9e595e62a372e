// Carries out what lemon-omp asks of the main agent.

import { holdMode } from "./approvals.ts";
import { ask, type Manifest, outcomeOf, probe, shared, tell } from "./channel.ts";
import { type ChatMessage, fromChat } from "./messages.ts";
import { complete, type Question } from "./models.ts";
import { callTool, registerTools, type Wish } from "./tools.ts";
import type { Transcript } from "./transcript.ts";
import type { Api, Session } from "./types.ts";

type Directive = Record<string, never>;

/** lemon-omp sends nothing that needs an internal which the hello did not name. */
export function serveDirectives(pi: Api, session: Session, transcript: Transcript): void {
  let running = new AbortController();
  let adopting: Promise<unknown> = Promise.resolve();

  async function adopt(manifest: Manifest): Promise<void> {
    const before = shared.manifest;
    shared.manifest = manifest;
    if (JSON.stringify(manifest.tools) === JSON.stringify(before.tools)) return;
    await adopting;
    const others = pi.getActiveTools().filter((name) => !before.tools.some((tool) => tool.name === name));
    registerTools(pi, manifest.tools, () => undefined);
    await pi.setActiveTools([...others, ...manifest.tools.map((tool) => tool.name)]);
  }

  /** omp gives a background job new details with each piece of its output. */
  const seenDetails = new WeakSet<object>();
  function takeSignsOfOutput(): boolean {
    const details = probe(() => session.asyncJobManager.getRunningJobs().flatMap((job) => job.latestDetails ?? []));
    const unseen = (details ?? []).filter((it) => !seenDetails.has(it));
    for (const it of unseen) seenDetails.add(it);
    return unseen.length > 0;
  }

  const actions: Record<string, (argument: never) => unknown> = {
    adopt(manifest: Manifest): void {
      adopting = outcomeOf(() => adopt(manifest));
    },
    setMode(mode: string): void {
      holdMode(session.settings, mode);
      shared.mode = mode;
    },
    transcript: () => ({ messages: transcript.read() }),
    append: (messages: ChatMessage[]) => transcript.append(fromChat(messages, shared.context?.model)),
    replace: (messages: ChatMessage[]) => transcript.replace(messages),
    async callTool(wish: Wish): Promise<object> {
      const { signal } = running;
      await adopting;
      return callTool(session, transcript, wish, signal);
    },
    complete: (question: Question) => complete(question, running.signal),
    pendingWork(): object {
      const { isStreaming, isCompacting, isRetrying, hasPostPromptWork } = session;
      const signs = [session.hasPendingAsyncWork(), isStreaming, isCompacting, isRetrying, hasPostPromptWork];
      return { pending: signs.some(Boolean), hasPrinted: takeSignsOfOutput() };
    },
    abort(): void {
      running.abort();
      running = new AbortController();
    },
  };

  async function listen(): Promise<void> {
    for (;;) {
      for (const [number, directive] of ((await ask({ listening: {} })) ?? []) as [number | null, Directive][]) {
        const [[name, argument]] = Object.entries(directive);
        void outcomeOf(() => actions[name](argument)).then(
          (outcome) => number !== null && tell({ done: [number, outcome] }),
        );
      }
    }
  }

  pi.on("before_agent_start", async () => void (await adopting));
  // It ends with omp's stdin.
  listen().catch(() => {});
}
