// Tool calls: the scripts' hooks around each, the scripts' own tools, and calls that lemon-omp asks for.

import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import * as ai from "@oh-my-pi/pi-ai";
import { holdApprovals } from "./approvals.ts";
import { areFunctions, causeOf, hook, isUsed, shared, tell } from "./channel.ts";
import { blocksOf, fromChat, textOf } from "./messages.ts";
import type { CallTool, ToolResult as CallToolResult, ScriptTool, ToolCall } from "./protocol.d.ts";
import type { Transcript } from "./transcript.ts";
import type { Api, Fields, Session, Settings, Tool, ToolResult } from "./types.ts";

/** A tool's result as scripts see it. */
interface ScriptResult {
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
  const holdsTheGate = sample?.runner === session.extensionRunner && sample.execute === execute;
  if (!holdsTheGate || !areFunctions(ai.validateToolArguments)) return false;

  wrapper.execute = async function (this: Tool, id, input, signal, ...rest) {
    const { subagent, calls, hidden } = shared.agents.get(this.runner) ?? { subagent: "(unnamed)" };
    if (hidden?.has(this.name) && !id.startsWith(OUR_ID_PREFIX))
      throw new Error(`The tool ${this.name} is not available.`);
    // A call may have waited since its `tool_call` event, and some of omp's agents load no extension to send one to.
    const run = async (input: Fields): Promise<ToolResult> => {
      const context = rest[1] as { settings?: Settings } | undefined;
      holdApprovals(context?.settings ?? this.runner.sessionSettings);
      return execute.call(this, id, input, signal, ...rest);
    };
    if (!isUsed("run-tool-call", "execute-tool", "tool-result-message")) return run(input);
    const given = JSON.parse(JSON.stringify(input));
    let last: ToolResult | undefined;
    const proceed = async (rewritten: Fields): Promise<ScriptResult> => {
      const checked = isDeepStrictEqual(rewritten, given) ? input : validated(this, id, rewritten);
      calls?.rewrite({ toolName: this.name, toolCallId: id }, checked);
      last = await run(checked).catch(failure);
      return { content: textOf(last.content), "error?": !!last.isError };
    };
    const call = { id, name: this.name, arguments: given };
    const result = await hook<ScriptResult, Fields>("run-tool-call", [call], { signal, subagent, proceed }).catch(
      (error) => {
        throw new Error(
          `${last ? "The tool ran, but its result is withheld" : "The tool was denied"}: ${causeOf(error)}`,
        );
      },
    );
    const content = last && textOf(last.content) === result.content ? last.content : blocksOf(result.content);
    return { ...last, content, isError: !!result["error?"] };
  };
  return true;
}

function validated(tool: Tool, id: string, input: unknown): Fields {
  return ai.validateToolArguments(tool, { type: "toolCall", id, name: tool.name, arguments: input });
}

export function registerTools(pi: Api, tools: ScriptTool[], subagent: () => string | undefined): void {
  for (const tool of tools) {
    async function execute(_: string, input: Fields, signal?: AbortSignal): Promise<ToolResult> {
      const result = await hook<ScriptResult>("own-tool", [tool.name, input], { signal, subagent: subagent() });
      return { content: blocksOf(result.content), isError: !!result["error?"] };
    }
    const { name, description, parameters } = tool;
    pi.registerTool({ name, description, parameters, label: name, loadMode: "essential", execute });
  }
}

/** How the ids of the calls that lemon-omp asks for begin. */
const OUR_ID_PREFIX = `call_${randomUUID().slice(0, 8)}`;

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

export async function callTool(
  session: Session,
  transcript: Transcript | undefined,
  request: CallTool,
  signal: AbortSignal,
): Promise<CallToolResult> {
  const tool = session.getToolByName(request.name);
  const args = request.arguments ?? {};
  if (!tool) throw new Error(`the session has no tool ${request.name}`);
  const id = OUR_ID_PREFIX + randomUUID().slice(0, 8);
  const input = validated(tool, id, args);
  tell({ toolStart: { toolCallId: id, toolName: tool.name, args } });
  const running = tool.execute(id, input, signal);
  const result = await running.then((it) => (input.async ? it : inForeground(session, it, signal))).catch(failure);
  const isError = !!result.isError;
  tell({ toolEnd: { toolCallId: id, toolName: tool.name, result, isError } });
  if (request.record && !signal.aborted) {
    const tool_calls: ToolCall[] = [{ id, function: { name: tool.name, arguments: JSON.stringify(args) } }];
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
