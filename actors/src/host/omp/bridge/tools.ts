// Tool calls: the scripts' hooks around each, the scripts' own tools, and calls that lemon-omp asks for.

import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import * as ai from "@oh-my-pi/pi-ai";
import { holdApprovals } from "./approvals.ts";
import { areFunctions, causeOf, hook, isUsed, type Manifest, shared, tell } from "./channel.ts";
import { blocksOf, fromChat, textOf } from "./messages.ts";
import type { Transcript } from "./transcript.ts";
import type { Api, Fields, Session, Settings, Tool, ToolResult } from "./types.ts";

interface Verdict {
  content: string;
  "error?"?: boolean;
}

function failure(error: unknown): ToolResult {
  return { content: blocksOf(causeOf(error)), isError: true };
}

/** Every tool of every agent is of the class that holds omp's approval gate, so the hooks go around that gate. */
export function wrapTools(session: Session): boolean {
  const sample = session.getToolByName("read") ?? session.getToolByName("bash");
  const wrapper: Tool = Object.getPrototypeOf(sample);
  const { execute } = wrapper;
  if (
    sample?.runner !== session.extensionRunner ||
    sample.execute !== execute ||
    !areFunctions(ai.validateToolArguments)
  )
    return false;

  wrapper.execute = async function (this: Tool, id, input, signal, ...rest) {
    const { subagent, calls, hidden } = shared.agents.get(this.runner) ?? { subagent: "(unnamed)" };
    if (hidden?.has(this.name) && !id.startsWith(OURS)) throw new Error(`The tool ${this.name} is not available.`);
    // A call may have waited since its `tool_call` event, and some of omp's agents load no extension to send one to.
    const run = async (input: Fields): Promise<ToolResult> => {
      const context = rest[1] as { settings?: Settings } | undefined;
      holdApprovals(context?.settings ?? this.runner.sessionSettings);
      return execute.call(this, id, input, signal, ...rest);
    };
    if (!isUsed("run-tool-call", "execute-tool", "tool-result-message")) return run(input);
    let last: ToolResult | undefined;
    const proceed = async (rewritten: Fields): Promise<Verdict> => {
      const checked = isDeepStrictEqual(rewritten, given) ? input : validated(this, id, rewritten);
      calls?.rewrite({ toolName: this.name, toolCallId: id }, checked);
      last = await run(checked).catch(failure);
      return { content: textOf(last.content), "error?": !!last.isError };
    };
    const given = JSON.parse(JSON.stringify(input));
    const call = { id, name: this.name, arguments: given };
    const verdict = await hook<Verdict, Fields>("run-tool-call", [call], { signal, subagent, proceed }).catch(
      (error) => {
        throw new Error(
          `${last ? "The tool ran, but its result is withheld" : "The tool was denied"}: ${causeOf(error)}`,
        );
      },
    );
    const content = last && textOf(last.content) === verdict.content ? last.content : blocksOf(verdict.content);
    return { ...last, content, isError: !!verdict["error?"] };
  };
  return true;
}

function validated(tool: Tool, id: string, input: unknown): Fields {
  return ai.validateToolArguments(tool, { type: "toolCall", id, name: tool.name, arguments: input });
}

export function registerTools(pi: Api, tools: Manifest["tools"], subagent: () => string | undefined): void {
  for (const tool of tools) {
    async function execute(_: string, input: Fields, signal?: AbortSignal): Promise<ToolResult> {
      const verdict = await hook<Verdict>("own-tool", [tool.name, input], { signal, subagent: subagent() });
      return { content: blocksOf(verdict.content), isError: !!verdict["error?"] };
    }
    pi.registerTool({ ...tool, label: tool.name, loadMode: "essential", execute });
  }
}

/** How the ids of the calls that lemon-omp asks for begin. */
const OURS = `call_${randomUUID().slice(0, 8)}`;

/** omp moves a slow command to the background, but whoever asked for this one wants its result. */
async function inForeground(
  { asyncJobManager: jobs }: Session,
  result: ToolResult,
  signal: AbortSignal,
): Promise<ToolResult> {
  const { state, jobId = "" } = result.details?.async ?? {};
  if (state !== "running") return result;
  jobs.acknowledgeDeliveries([jobId]);
  signal.addEventListener("abort", () => jobs.cancel(jobId));
  const job = jobs.getJob(jobId);
  await job.promise;
  return { content: blocksOf(job.resultText ?? job.errorText ?? job.status), isError: job.status !== "completed" };
}

export interface Wish {
  name: string;
  arguments: Fields | null;
  record: boolean | null;
}

export async function callTool(
  session: Session,
  transcript: Transcript | undefined,
  wish: Wish,
  signal: AbortSignal,
): Promise<object> {
  const [tool, args] = [session.getToolByName(wish.name), wish.arguments ?? {}];
  if (!tool) throw new Error(`the session has no tool ${wish.name}`);
  const id = OURS + randomUUID().slice(0, 8);
  const input = validated(tool, id, args);
  tell({ toolStart: { toolCallId: id, toolName: tool.name, args } });
  const running = tool.execute(id, input, signal);
  const result = await running.then((it) => (input.async ? it : inForeground(session, it, signal))).catch(failure);
  const isError = !!result.isError;
  tell({ toolEnd: { toolCallId: id, toolName: tool.name, result, isError } });
  if (wish.record && !signal.aborted) {
    const tool_calls = [{ id, function: { name: tool.name, arguments: JSON.stringify(args) } }];
    const [asked, answered] = fromChat(
      [
        { role: "assistant", tool_calls },
        { role: "tool", tool_call_id: id },
      ],
      shared.context?.model,
    );
    await transcript?.append([asked, { ...answered, content: result.content, isError }]);
  }
  return { content: textOf(result.content), isError };
}
