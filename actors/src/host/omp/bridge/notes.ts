// What the model is told beside a tool's result, such as that the tool's connection was refused.

import { shared } from "./channel.ts";
import { blocksOf, textOf } from "./messages.ts";
import type { Api, ToolResult } from "./types.ts";

const MAX_NOTES = 8;

/** The failures that never reach the proxy, by how programs word them. Each is explained once. */
const unexplained = new Map([
  [
    /ECONNREFUSED|connection refused|(couldn't|could not) connect to server/i,
    "This sandbox has a loopback of its own. To reach a service on the host's, the user must add " +
      '"localhost:PORT" to network_allow in lemon-omp\'s config.toml, for the next session.',
  ],
  [
    /ENETUNREACH|EAI_AGAIN|network is unreachable|failure in name resolution|could not resolve host/i,
    "This sandbox has no DNS and no direct route. Its only way out is the HTTP proxy in $HTTPS_PROXY, " +
      "which takes CONNECT to any port.",
  ],
]);

export function keepToolNote(text: string): void {
  shared.toolNotes ??= new Set();
  if (shared.toolNotes.size < MAX_NOTES) shared.toolNotes.add(text);
}

function explainDirectConnections(output: string): void {
  for (const [failure, note] of unexplained) {
    if (!failure.test(output)) continue;
    unexplained.delete(failure);
    keepToolNote(note);
  }
}

/** Nobody knows which tool made a connection, so the notes go with the next result of any agent. */
export function attachToolNotes(pi: Api): void {
  if (!process.env.SANDBOX_NETWORK) return;
  pi.on<ToolResult & { toolName: string }>("tool_result", (result) => {
    if (result.toolName === "bash") explainDirectConnections(textOf(result.content));
    const notes = shared.toolNotes;
    if (!notes) return;
    shared.toolNotes = undefined;
    return { content: [...result.content, ...blocksOf(`\n${[...notes].join("\n")}`)] };
  });
}
