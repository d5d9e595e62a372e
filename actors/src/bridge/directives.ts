// Carries out what lemon-omp asks of the main agent.

import { ask, type Manifest, outcomeOf, shared, tell } from "./channel.ts";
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

  const actions: Record<string, (argument: never) => unknown> = {
    adopt(manifest: Manifest): void {
      adopting = outcomeOf(() => adopt(manifest));
    },
    setMode(mode: string): void {
      session.settings.override("tools.approvalMode", mode);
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
    pendingWork: () => ({
      pending: session.hasPendingAsyncWork() || session.isStreaming || !!session.hasPostPromptWork,
    }),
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
