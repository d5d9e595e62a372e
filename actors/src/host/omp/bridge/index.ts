// The bridge: an omp extension that does for lemon-omp what omp's RPC cannot.
//
// It loads on omp's public API alone. Every use of an internal is probed, and the hello says which ones work.
// omp runs the factory again for each subagent, in the same process.

import * as ai from "@oh-my-pi/pi-ai";
import {
  Calls,
  canGate,
  dropWorkspaceAllowances,
  explainUnanswered,
  holdApprovals,
  lendDialogs,
  replacedText,
  settleMode,
  watchRewrites,
} from "./approvals.ts";
import { type AgentState, areFunctions, ask, causeOf, outcomeOf, probe, shared, tell } from "./channel.ts";
import { serveClient } from "./client.ts";
import { readContextAbove } from "./context.ts";
import { serveDirectives } from "./directives.ts";
import { wrapModelCalls } from "./models.ts";
import { attachToolNotes } from "./notes.ts";
import type { Ability, Announcement, Argument, Hello } from "./protocol.d.ts";
import { applyProvider, rebindModel } from "./provider.ts";
import { dropAskIfDisabled, registerAsk } from "./questions.ts";
import { openSettings } from "./settings.ts";
import { registerTools, wrapTools } from "./tools.ts";
import { Transcript } from "./transcript.ts";
import type { Agent, Api, Context, Session, ToolCallEvent } from "./types.ts";
import { countCalls, gateCalls, gateCompaction, mayCompact } from "./usage.ts";
import { guardWorkspace, holdWorkspace } from "./workspace.ts";

export default async function bridge(pi: Api): Promise<void> {
  await guardWorkspace(pi);
  const isMain = !shared.context;
  const state: AgentState = { calls: new Calls(), hidden: new Set() };
  let agent: Agent | undefined;
  let transcript: Transcript | undefined;
  let hasDialogs = isMain;
  let gatesCompaction = false;
  let gatesCalls = false;
  let wrapsCalls = false;

  // As in omp, a subagent has no `ask`: it reports to the main agent, which can ask.
  if (isMain) registerAsk(pi);
  registerTools(pi, shared.manifest.tools, () => state.subagent);
  shared.firstOptions ??= shared.manifest.options;
  if (process.env.LEMON_OMP_MODELS) {
    const { useGateway } = await import("./gateway/client.ts");
    await useGateway(pi, "");
  } else {
    applyProvider(pi, shared.firstOptions);
  }
  attachToolNotes(pi);
  if (isMain && shared.hasClient) serveClient(pi);

  function start(context: Context): void {
    const agents = probe(() => pi.pi.AgentRegistry.global().list());
    const self = agents?.find((it) => it.session?.sessionManager === context.sessionManager);
    shared.context ??= context;
    if (self && self.session !== agent?.session) {
      state.subagent = isMain ? undefined : self.id;
      probe(() => shared.agents.set(self.session.extensionRunner, state));
      probe(() => watchRewrites(self, state.calls));
      gatesCalls = !!probe(() => gateCalls(self, state.subagent));
      gatesCompaction = !!probe(() => gateCompaction(pi, self, state.subagent));
      wrapsCalls = !!probe(() => wrapModelCalls(self, state, () => transcript?.store(false)));
    }
    agent = self && { id: self.id, session: self.session };
    const { ui } = shared.context;
    if (!isMain) hasDialogs = !!probe(() => self && lendDialogs(self, ui));
  }

  async function greet(context: Context): Promise<void> {
    const session = agent?.session as Session;
    shared.settings = session?.settings;
    // Where this fails no mode can be read, and the hello says so.
    await outcomeOf(() => openSettings(session.settings));
    await outcomeOf(() => readContextAbove(pi, session));
    await dropAskIfDisabled(pi, session?.settings);
    probe(() => explainUnanswered(session));
    shared.mode = probe(() => settleMode(session.settings, pi.getFlag("lemon-bridge") === "chosen"));
    transcript = wrapsCalls ? probe(() => new Transcript(pi, session)) : undefined;
    const can: Record<Ability, unknown> = {
      transcript,
      tools: probe(() => wrapTools(session)),
      completions: probe(() => areFunctions(ai.completeSimple, context.models.resolve)),
      modelHooks: wrapsCalls && gatesCalls && areFunctions(ai.createAssistantMessageEventStream),
      settings: shared.mode,
    };
    const hello: Hello = {
      mode: shared.mode,
      filtersRules: !!probe(() => dropWorkspaceAllowances(session.settings)),
      gatesSubagents: !!probe(() => agent && shared.mode && canGate(agent)),
      countsCalls: !!probe(() => agent && countCalls(agent, context)),
      gatesCalls,
      abilities: (Object.keys(can) as Ability[]).filter((ability) => can[ability]),
    };
    tell({ hello });
    serveDirectives(pi, session, transcript as Transcript);
  }

  pi.on("session_start", async (_, context) => {
    const isFirst = !shared.context;
    start(context);
    if (!gatesCompaction) {
      pi.on("session_before_compact", async () => ({ cancel: !(await mayCompact(state.subagent)) }));
    }
    if (isFirst) await greet(context);
    if (shared.manifest.options["base-url"]) await rebindModel(pi, context);
  });

  for (const event of ["agent_end", "session_switch", "session_shutdown"]) {
    pi.on(event, () => transcript?.store(true));
  }

  pi.on<ToolCallEvent>("tool_call", (call, context) => {
    state.calls.begin(call);
    // A subagent may have been revived with no start.
    if (!hasDialogs) start(context);
    try {
      if (!agent && shared.mode !== "yolo") throw new Error("this subagent cannot be made to ask");
      holdApprovals(agent?.session.settings);
      const reason = holdWorkspace(call);
      if (reason) return { block: true, reason };
    } catch (error) {
      return { block: true, reason: `The tool did not run, because approvals cannot be enforced: ${causeOf(error)}` };
    }
  });

  pi.on("turn_end", () => state.calls.clear());

  // omp's dialog names no call. lemon-omp answers these one at a time, so the next dialog belongs to this one.
  pi.on<ToolCallEvent>("tool_approval_requested", async (call, context) => {
    if (!hasDialogs) return;
    const input = state.calls.argumentsOf(call);
    // `i` is the model's own remark on the call, which the tool never sees.
    const named = input && Object.entries(input).filter(([name]) => name !== "i");
    const announcement: Announcement = {
      tool: call.toolName,
      id: call.toolCallId,
      cwd: context.cwd,
      subagent: state.subagent,
      reason: call.reason,
      arguments: named?.map(([name, value]): Argument => ({ name, json: JSON.stringify(value ?? null) })),
      replaces: call.toolName === "write" ? probe(() => replacedText(input?.path, context.cwd)) : undefined,
    };
    await ask("announcement", announcement);
  });

  // Last: with this flag on its command line, an omp that failed to load the bridge refuses to start.
  pi.registerFlag("lemon-bridge", { type: "string", description: "Set by lemon-omp: `chosen` or `default`" });
}
