// Carries out what lemon-omp asks of the main agent.

import { holdMode } from "./approvals.ts";
import { ask, outcomeOf, probe, shared, tell } from "./channel.ts";
import { fromChat } from "./messages.ts";
import { complete } from "./models.ts";
import { keepToolNote } from "./notes.ts";
import { addNote, areResultsDue, goOn } from "./parking.ts";
import type { Directive, DirectiveResults, Manifest, NumberedDirective, PendingWork } from "./protocol.d.ts";
import { callTool, registerTools } from "./tools.ts";
import type { Transcript } from "./transcript.ts";
import type { Api, Session } from "./types.ts";

type ResultOf<Name> = Name extends keyof DirectiveResults
  ? DirectiveResults[Name] | Promise<DirectiveResults[Name]>
  : void | Promise<void>;

/** A function for each directive, under its name. */
type Handlers = { [Each in Directive as keyof Each]: (argument: Each[keyof Each]) => ResultOf<keyof Each> };

/** lemon-omp sends nothing that needs an internal which the hello did not name. */
export function serveDirectives(pi: Api, session: Session, transcript: Transcript): void {
  let running = new AbortController();
  let adopting: Promise<unknown> = Promise.resolve();
  let noting: Promise<unknown> = Promise.resolve();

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

  const handlers: Handlers = {
    adopt(manifest) {
      adopting = outcomeOf(() => adopt(manifest));
    },
    setMode(mode) {
      holdMode(session.settings, mode);
      shared.mode = mode;
    },
    transcript: () => ({ messages: transcript.read() }),
    append: (messages) => transcript.append(fromChat(messages, shared.context?.model)),
    replace: (messages) => transcript.replace(messages),
    async callTool(request) {
      const { signal } = running;
      await adopting;
      return callTool(session, transcript, request, signal);
    },
    complete: (request) => complete(request, running.signal),
    pendingWork(): PendingWork {
      const { isStreaming, isCompacting, isRetrying, hasPostPromptWork } = session;
      const isAtWork = [isStreaming, isCompacting, isRetrying, hasPostPromptWork].some(Boolean);
      const hasJobs = session.hasPendingAsyncWork();
      const onlyCommands = hasJobs && !isAtWork && !areResultsDue(session);
      return { pending: isAtWork || hasJobs, hasPrinted: takeSignsOfOutput(), onlyCommands };
    },
    note(text) {
      noting = outcomeOf(() => addNote(session, text));
    },
    toolNote: keepToolNote,
    async goOn() {
      await Promise.all([adopting, noting]);
      goOn(session);
    },
    abort() {
      running.abort();
      running = new AbortController();
    },
  };

  async function carryOut([number, directive]: NumberedDirective): Promise<void> {
    const [[name, argument]] = Object.entries(directive);
    const outcome = await outcomeOf(() => handlers[name as keyof Handlers](argument as never));
    if (number !== null) tell({ done: [number, outcome] });
  }

  async function listen(): Promise<void> {
    for (;;) {
      const directives = (await ask("listening", {})) ?? [];
      // Not awaited: a slow one must not hold up the abort that ends it.
      for (const directive of directives) void carryOut(directive);
    }
  }

  pi.on("before_agent_start", async () => {
    await adopting;
  });
  // It ends with omp's stdin.
  listen().catch(() => {});
}
