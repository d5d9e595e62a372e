// What a confined omp and the gateway send each other. lemon-omp passes it on unread.

import * as ai from "@oh-my-pi/pi-ai";
import * as symbols from "@oh-my-pi/pi-ai/utils/block-symbols";
import { parseStreamingJsonThrottled } from "@oh-my-pi/pi-utils";
import { noUsage } from "../messages.ts";
import type { Block, Fields, Message, Model, Prompt, StreamEvent } from "../types.ts";

export interface Call {
  provider: string;
  model: string;
  prompt: Prompt;
  options?: Fields;
  /** Also send the provider's own events. */
  wantsChunks?: boolean;
}

export interface ListedProvider {
  name: string;
  /** Of its address, only this. */
  host: string;
  models: (Fields & { api: string })[];
}

export interface Failure {
  failure: string;
  status?: number;
}

/** One line of a call's answer. */
export type Line = (StreamEvent & { block?: Block }) | { chunk: { data: string } } | Failure;

/** The options that only shape a request. No other may come from inside. */
export const OPTIONS = `acceptEmptyResponse anthropicPrefixMismatchBehavior antigravityEndpointMode
  cacheRetention disableReasoning forceReasoningOff frequencyPenalty hideThinkingSummary include
  initiatorOverride kimiApiFormat maxRetryDelayMs maxTokens metadata minP openrouterVariant presencePenalty promptCache
  promptCacheKey reasoning repetitionPenalty serviceTier sessionId statefulResponses stopSequences
  streamFirstEventTimeoutMs streamIdleTimeoutMs syntheticApiFormat taskBudget temperature textVerbosity thinkingBudgets
  toolChoice toolNamespacesInfo topK topP`.split(/\s+/);

const TOOL_FIELDS = "name description parameters strict deferLoading customFormat customWireName native".split(" ");

export function pick(source: object | undefined, names: string[]): Fields {
  const entries = names.map((name) => [name, (source as Fields | undefined)?.[name]]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

/** omp marks messages and blocks with symbols, which JSON drops. They decide, for one, what a provider caches. */
const MARKS = Object.entries<unknown>(symbols).filter(
  (entry): entry is [string, symbol] => typeof entry[1] === "symbol",
);
type Marked = { marks?: string[]; content?: unknown } & Record<symbol, unknown>;

function withMarksNamed(part: object): object {
  const marked = part as Marked;
  const marks = MARKS.filter(([, mark]) => marked[mark] === true).map(([name]) => name);
  const content = Array.isArray(marked.content) ? marked.content.map(withMarksNamed) : marked.content;
  // A tool's details are for the screen, and can be large.
  return { ...part, content, details: undefined, marks: marks.length ? marks : undefined };
}

function restoreMarks(part: object): void {
  const marked = part as Marked;
  if (marked.marks) {
    for (const [name, mark] of MARKS) if (marked.marks.includes(name)) marked[mark] = true;
    delete marked.marks;
  }
  if (Array.isArray(marked.content)) marked.content.forEach(restoreMarks);
}

export function packPrompt(prompt: Prompt): Prompt {
  const tools = prompt.tools?.map((tool) => {
    const fields = pick(tool, TOOL_FIELDS);
    return typeof fields.parameters === "function" ? { ...fields, parameters: ai.toolWireSchema(tool) } : fields;
  });
  return { ...prompt, messages: prompt.messages.map(withMarksNamed), tools } as Prompt;
}

export function unpackPrompt(prompt: Prompt): Prompt {
  prompt.messages.forEach(restoreMarks);
  return prompt;
}

/** omp repeats the whole answer in each event. Here a block is sent as it begins and ends, and only deltas between. */
export function packEvent({ partial, ...event }: StreamEvent): Line {
  if (event.type === "start") return { ...event, partial: partial && { ...partial, content: [] } };
  const block = partial?.content[event.contentIndex ?? -1] as Block | undefined;
  if (!block || event.delta !== undefined) return event;
  return { ...event, block: event.type.endsWith("_start") ? emptied(block) : block };
}

/** The provider may be ahead of the event, and have filled the block already. */
function emptied(block: Block): Block {
  if (block.type === "text") return { ...block, text: "" };
  if (block.type === "thinking") return { ...block, thinking: "" };
  return block.type === "toolCall" ? { ...block, arguments: {} } : block;
}

export function emptyAnswer({ api, provider, id }: Pick<Model, "api" | "provider" | "id">): Message {
  const usage = noUsage();
  return { role: "assistant", content: [], api, provider, model: id, usage, stopReason: "stop", timestamp: Date.now() };
}

/** Puts the answer back into the events. */
export class Answer {
  message: Message;
  #arguments = new Map<Block, { json: string; parsedLength: number }>();

  constructor(model: Model) {
    this.message = emptyAnswer(model);
  }

  unpack({ block, ...event }: StreamEvent & { block?: Block }): StreamEvent {
    if (event.type === "done" || event.type === "error") return event;
    if (event.partial) this.message = event.partial;
    const blocks = this.message.content as Block[];
    const index = event.contentIndex ?? 0;
    // Some kinds of block come with no event, and are only in the last one.
    while (block && blocks.length < index) blocks.push({ type: "text", text: "" });
    if (block) blocks[index] = block;
    if (event.delta !== undefined && blocks[index]) this.#append(blocks[index], event.delta);
    return { ...event, partial: this.message };
  }

  #append(block: Block, delta: string): void {
    if (block.type === "text") block.text += delta;
    if (block.type === "thinking") block.thinking += delta;
    if (block.type !== "toolCall") return;
    const before = this.#arguments.get(block) ?? { json: "", parsedLength: 0 };
    const json = before.json + delta;
    const parsed = parseStreamingJsonThrottled(json, before.parsedLength);
    this.#arguments.set(block, { json, parsedLength: parsed?.parsedLen ?? before.parsedLength });
    if (parsed) block.arguments = parsed.value;
    symbols.setStreamingPartialJson(block, json);
  }
}

export async function* linesOf(stream: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let unfinished = "";
  for await (const bytes of stream) {
    const lines = decoder.decode(bytes, { stream: true }).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    yield* lines;
  }
}
