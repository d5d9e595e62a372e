// What only an editor shows: the files that a tool changes, and its output so far.

import { resolve } from "node:path";
import { replacedText } from "./approvals.ts";
import { probe, tell } from "./channel.ts";
import { textOf } from "./messages.ts";
import type { Api, FileDetails, ToolCallEvent, ToolResult } from "./types.ts";

const PROGRESS_INTERVAL_MS = 200;

export function serveClient(pi: Api): void {
  function tellChange(toolCallId: string, cwd: string, { path, oldText, newText }: FileDetails): void {
    if (path && newText !== undefined) tell({ change: { toolCallId, path: resolve(cwd, path), oldText, newText } });
  }

  pi.on<ToolCallEvent>("tool_call", ({ toolCallId, toolName, input }, { cwd }) => {
    const oldText = toolName === "write" ? probe(() => replacedText(input?.path, cwd)) : undefined;
    if (oldText === undefined || typeof input?.content !== "string") return;
    tellChange(toolCallId, cwd, { path: String(input.path), oldText: oldText || undefined, newText: input.content });
  });

  pi.on<ToolCallEvent & ToolResult>("tool_result", ({ toolCallId, toolName, details }, { cwd }) => {
    if (toolName === "write" || !details) return;
    for (const file of details.perFileResults ?? [details]) tellChange(toolCallId, cwd, file);
  });

  // Each update holds all the output so far, so only the latest of an interval is worth telling.
  const latest = new Map<string, string>();
  pi.on<ToolCallEvent & { partialResult?: ToolResult }>(
    "tool_execution_update",
    ({ toolCallId: id, partialResult }) => {
      const output = textOf(partialResult?.content ?? "");
      if (!output) return;
      if (latest.size === 0) setTimeout(tellProgress, PROGRESS_INTERVAL_MS).unref();
      latest.set(id, output);
    },
  );
  pi.on<ToolCallEvent>("tool_execution_end", ({ toolCallId }) => {
    latest.delete(toolCallId);
  });

  function tellProgress(): void {
    for (const [id, output] of latest) tell({ progress: { id, output } });
    latest.clear();
  }
}
