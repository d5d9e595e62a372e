// What lemon-omp has to say to the model about a running tool, such as that its connection was refused.

import { shared } from "./channel.ts";
import { blocksOf } from "./messages.ts";
import type { Api, ToolResult } from "./types.ts";

const MAX_NOTES = 8;

export function keepToolNote(text: string): void {
  shared.toolNotes ??= new Set();
  if (shared.toolNotes.size < MAX_NOTES) shared.toolNotes.add(text);
}

/** Nobody knows which tool made a connection, so the notes go with the next result of any agent. */
export function attachToolNotes(pi: Api): void {
  pi.on<ToolResult>("tool_result", (result) => {
    const notes = shared.toolNotes;
    if (!notes) return;
    shared.toolNotes = undefined;
    return { content: [...result.content, ...blocksOf(`\n${[...notes].join("\n")}`)] };
  });
}
