// The model's `ask` tool, with the parameters of omp's own.
//
// omp has that one only in its mode `rpc-ui`, which also changes the shell's variables, the system prompt and when MCP
// servers are loaded. Its dialogs lose the options' descriptions, and its timeout chooses for the person.

import { ask, probe } from "./channel.ts";
import { blocksOf } from "./messages.ts";
import type { AskedQuestion } from "./protocol.d.ts";
import { read } from "./settings.ts";
import type { Api, Settings, ToolResult } from "./types.ts";

const NAME = "ask";

const DESCRIPTION = `Asks the user to decide something, and returns the answer.

The user may be away for hours. Look in the code, its docs and its history first, and where several choices would do, \
take the usual one and say so. Ask only when the choice is the user's to make and a wrong guess would waste the work. \
Then ask here, rather than guess or end your turn with a question.

Put related questions in one call. Give each 2 to 5 options with short labels, or none for an open question. Add no \
"Other": the user can always answer in their own words.`;

const option = {
  type: "object",
  properties: {
    label: { type: "string" },
    description: { type: "string", description: "What follows from this choice" },
  },
  required: ["label"],
};

const question = {
  type: "object",
  properties: {
    question: { type: "string" },
    options: { type: "array", items: option },
    multi: { type: "boolean", description: "Several options may be chosen" },
    recommended: { type: "integer", description: "The index of the option that you would choose, from 0" },
  },
  required: ["question"],
};

async function execute(_: string, input: { questions: AskedQuestion[] }, signal?: AbortSignal): Promise<ToolResult> {
  const result = await ask("questions", input.questions, signal);
  if (!result) throw new Error("The question was withdrawn, and has no answer.");
  return { content: blocksOf(result.content), isError: result.isError };
}

export function registerAsk(pi: Api): void {
  pi.registerTool({
    name: NAME,
    label: NAME,
    description: DESCRIPTION,
    parameters: {
      type: "object",
      properties: { questions: { type: "array", items: question } },
      required: ["questions"],
    },
    loadMode: "essential",
    // It changes nothing, so no mode wants it approved.
    approval: "read",
    // The calls that follow it in the same step wait for it.
    concurrency: "exclusive",
    execute,
  });
}

/** omp's own switch for its tool holds for this one too. Its settings cannot be read yet when tools are registered. */
export async function dropAskIfDisabled(pi: Api, settings: Settings): Promise<void> {
  if (probe(() => read(settings, "ask.enabled")) !== false) return;
  await pi.setActiveTools(pi.getActiveTools().filter((name) => name !== NAME));
}
