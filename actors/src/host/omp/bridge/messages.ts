// Between omp's messages and OpenAI's, one for one.

import { shared } from "./channel.ts";
import type { ChatMessage, Part, Role, ToolCall } from "./protocol.d.ts";
import type { Block, Message, Model } from "./types.ts";

export function blocksOf(content: Message["content"]): Block[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

export function textOf(content: Message["content"]): string {
  return blocksOf(content)
    .flatMap((block) => (block.type === "text" ? [block.text] : []))
    .join("\n");
}

function showsReasoning(): boolean {
  return shared.manifest.options["send-reasoning?"] === true;
}

function toParts(block: Block): Part[] {
  if (block.type === "text") return [{ type: "text", text: block.text }];
  if (block.type !== "image") return [];
  return [{ type: "image_url", image_url: { url: `data:${block.mimeType};base64,${block.data}` } }];
}

/** lemon-omp does not need the `type`, but scripts see it. */
function toToolCalls(block: Block): (ToolCall & { type: "function" })[] {
  if (block.type !== "toolCall") return [];
  return [
    { id: block.id, type: "function", function: { name: block.name, arguments: JSON.stringify(block.arguments) } },
  ];
}

export function toChat(message: Message): ChatMessage {
  const blocks = blocksOf(message.content);
  const parts = blocks.flatMap(toParts);
  const calls = blocks.flatMap(toToolCalls);
  const thoughts = blocks.flatMap((block) => (block.type === "thinking" && showsReasoning() ? [block.thinking] : []));
  const text = textOf(blocks) || (message.role === "assistant" ? null : "");
  return {
    role: message.role === "toolResult" ? "tool" : (message.role as Role),
    content: parts.some((part) => part.type === "image_url") ? parts : text,
    tool_calls: calls.length ? calls : undefined,
    tool_call_id: message.toolCallId,
    reasoning_content: thoughts.join("\n") || undefined,
  };
}

/** Equal for equal messages, whatever order a script has put their keys in. */
function identity(message: ChatMessage): string {
  const keys =
    "role content type text image_url url tool_calls id function name arguments tool_call_id reasoning_content";
  return JSON.stringify(message, keys.split(" "));
}

export function noUsage(): NonNullable<Message["usage"]> {
  const counts = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  return { ...counts, totalTokens: 0, cost: { ...counts, total: 0 } };
}

function toBlock(part: Part): Block {
  if (part.type === "text") return part;
  const [, mimeType, data] = /^data:([^;,]+);base64,(.*)$/s.exec(part.image_url.url) ?? [];
  if (!data) throw new Error("an image must be a data: URL in base64");
  return { type: "image", mimeType, data };
}

/** A message that is one of `originals` is that very one, with its signatures and details. */
export function fromChat(messages: ChatMessage[], model: Model | undefined, originals: Message[] = []): Message[] {
  const known = Map.groupBy(originals, (message) => identity(toChat(message)));
  const toolNames = new Map(
    messages.flatMap(({ tool_calls }) => tool_calls ?? []).map((call) => [call.id, call.function.name]),
  );
  return messages.map((message, index) => {
    const original = known.get(identity(message))?.shift();
    if (original) return original;
    const { role, tool_calls: calls = [], reasoning_content: thinking } = message;
    const toolCallId = message.tool_call_id ?? undefined;
    const content =
      typeof message.content === "string" ? blocksOf(message.content) : (message.content ?? []).map(toBlock);
    // omp tells messages apart by their times.
    const timestamp = Date.now() - messages.length + index;
    if (role === "user" || role === "developer") return { role, content, timestamp };
    if (role === "tool") {
      return {
        role: "toolResult",
        toolCallId,
        toolName: toolNames.get(toolCallId ?? ""),
        content,
        isError: false,
        timestamp,
      };
    }
    if (role !== "assistant") throw new Error(`a message cannot have the role ${role}`);
    if (thinking) content.unshift({ type: "thinking", thinking, thinkingSignature: "reasoning_content" });
    for (const { id, function: call } of calls) {
      content.push({ type: "toolCall", id, name: call.name, arguments: JSON.parse(call.arguments) });
    }
    const maker = { api: model?.api, provider: model?.provider, model: model?.id };
    return { role, content, ...maker, usage: noUsage(), stopReason: calls.length ? "toolUse" : "stop", timestamp };
  });
}
